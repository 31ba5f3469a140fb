//! What a watched CPU notices. These are counts of interrupts and switches, not timings.

use crate::model::field;
use crate::on;
use crate::support::{Background, eventually, number, ok, within};

fn function_calls(cpu: u32) -> f64 {
    number(&crate::support::json(&format!(
        "awk '/CAL:/ {{print ${}}}' /proc/interrupts",
        cpu + 2
    )))
}

#[test]
fn a_busy_cpu_gets_one_interrupt_a_tick_and_is_not_preempted() {
    on("-c zen2 -w", || {
        let spinner = Background::spinner(1);
        let preempted = |line: &str| {
            let before = spinner.status("nonvoluntary_ctxt_switches:");
            ok(line);
            spinner.status("nonvoluntary_ctxt_switches:") - before
        };
        let alone = preempted("sleep 10");
        // The benchmark moves onto k10top's own CPU, and k10top has to get out of its way.
        let k10top = Background::start("$K stat -o /tmp/out -I 20ms");
        eventually("the first sample", || {
            std::fs::read_to_string("/tmp/out").is_ok_and(|text| text.contains("cpu3"))
        });
        ok(&format!(
            "taskset -pc {} {}",
            k10top.status("Cpus_allowed_list:"),
            spinner.pid()
        ));
        let watched = preempted("sleep 10");
        drop(k10top);
        ok(&format!("taskset -pc 1 {}", spinner.pid()));
        println!("preemptions: {watched} watched, {alone} alone");
        within("preemptions", watched <= alone + 20, watched);

        let calls = |ticks: u32| {
            let before = function_calls(1);
            ok(&format!(
                "taskset -c 0 $K stat -o /dev/null -I 20ms -n {ticks}"
            ));
            function_calls(1) - before
        };
        let short = calls(1);
        let long = calls(201);
        println!("function calls: {short} for 1 tick, {long} for 201");
        within("function calls", long <= 201.0 + 10.0, long);

        let accesses = || (field(1, "reads"), field(1, "writes"));
        let before = accesses();
        ok("for backend in perf msr; do $K stat --backend $backend -C 0,2 -I 20ms -n 20; done");
        assert_eq!(accesses(), before);
    });
}
