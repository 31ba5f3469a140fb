//! The real binary on a terminal, with counters behind it.

use crate::model::{NOBODY, enabled, only_the_watchdog_counts, public_copy};
use crate::on;
use crate::support::pty::Pty;
use crate::support::{Background, ok, sh};

#[test]
fn keys_swap_columns_and_registers_without_a_tick() {
    on("-c k10 -w", || {
        // No tick comes within this test.
        let mut pty = Pty::start("$K -I 10m", (80, 24));
        pty.see("IPC");
        for (key, column, code) in [
            ("3", "IC MPKI", 0x81),
            ("4", "L2 MPKI", 0x0F7E),
            ("5", "stalled", 0xD1),
        ] {
            pty.press(key, column);
            assert!(
                (0..4).all(|cpu| enabled(cpu).contains(&code)),
                "{:x?}",
                enabled(0)
            );
        }
        let before = pty.process.descriptors();
        for _ in 0..100 {
            pty.press("3", "IC MPKI");
            pty.press("5", "stalled");
        }
        assert_eq!(pty.process.descriptors(), before);
        pty.press("0", "released");
        assert!(only_the_watchdog_counts());
        let perf = sh(
            "perf stat -x, -e rc0,rc1,rc2 sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'",
        );
        assert_eq!(perf.err.matches(",100.00,").count(), 3, "{perf:?}");
    });
}

#[test]
fn slots_can_be_edited_watched_and_saved() {
    for backend in ["perf", "msr"] {
        on(&format!("-c zen2 -w -k backend={backend}"), || {
            let _spinner = Background::spinner(1);
            ok("wrmsr -a 0xc001020a 0x4300c4");
            let mut pty = Pty::start(
                &format!("XDG_CONFIG_HOME=/tmp/config $K --backend {backend} -I 200ms"),
                (110, 30),
            );
            pty.see("1.50");
            pty.press("jjs", "other program");
            pty.press("\x1b[Fw", "M/s");
            pty.until("the foreign slot's rate", |pty| {
                pty.line("other program").contains("M/s")
            });
            let free = enabled(1).len();
            pty.send(if backend == "perf" { "k\r" } else { "kkkk\r" });
            pty.press("ex_ret_brn:cmask=1", "ex_ret_brn:cmask=1  ");
            pty.press("\r", "custom");
            pty.until("the new event", |_| {
                (0..4).all(|cpu| {
                    enabled(cpu).contains(&0x0100_00C2) && enabled(cpu).len() == free + 1
                })
            });
            pty.see("ex_ret_brn:cmask=…");
            pty.press("S", "Save these");
            pty.press("mine\r", "saved as");
            assert!(ok("XDG_CONFIG_HOME=/tmp/config $K presets mine").contains("0x0C2 c1"));
            pty.until("the cursor on it", |pty| {
                pty.text()
                    .lines()
                    .any(|line| line.contains("│▸") && line.contains("0x0C2 c1"))
                    || {
                        let last = pty.line("other program").contains('▸');
                        pty.send(if last { "\x1b[H" } else { "j" });
                        pty.pump_for(10, 30);
                        false
                    }
            });
            pty.send("x");
            pty.until("the cleared slot", |_| !enabled(1).contains(&0x0100_00C2));
        });
    }
}

#[test]
fn cores_stand_under_their_nodes_and_a_user_gets_the_remedy() {
    on("-c k10 -w --sockets 2", || {
        let mut pty = Pty::start("$K -P usage", (80, 24));
        pty.see("unhalted");
        let text = pty.text();
        let places = ["node0 ", "cpu1 ", "node1 ", "cpu2 "].map(|id| text.find(id).unwrap());
        assert!(places.is_sorted(), "{text}");
        let mut pty = Pty::start(&format!("{NOBODY} {}", public_copy()), (80, 24));
        pty.see("/tmp/k10top");
        pty.press("3", "cannot count ic-miss");
        assert!(pty.line("▐").contains("▐1 usage▌"));
    });
}

#[test]
fn a_large_machine_runs_live_under_a_low_soft_limit() {
    on("-c zen4 -n 64 --sockets 2 --threads 2", || {
        let _spinner = Background::spinner(37);
        let mut pty = Pty::start("prlimit --nofile=256: $K -I 1s", (80, 24));
        pty.until("the busy CPU", |pty| {
            pty.text()
                .lines()
                .skip(6)
                .take(8)
                .any(|line| line.contains('█'))
                && pty.line("▸all").contains("1.50")
        });
        assert!(
            pty.process.descriptors() > 256 && !pty.text().contains("error"),
            "{}",
            pty.text()
        );
    });
}
