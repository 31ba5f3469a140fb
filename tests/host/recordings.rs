//! Batch output, recordings, replay and the report.

use std::io::Write;

use k10top::model::{Interval, Message};
use k10top::stream::recording::{Flaw, Reader};

use crate::support::machine::Machine;
use crate::support::pty::Pty;
use crate::support::{Stream, ok, refused, sh};
use crate::{DEMO, FIXTURE, folder};

#[test]
fn a_replay_prints_what_stat_printed() {
    let (_folder, cd) = folder();
    let machine = Machine::zen4(4).with_time_running();
    for format in ["json", "csv", "table"] {
        // More samples than one gzip member holds.
        let count = if format == "json" { 320 } else { 5 };
        let printed = ok(&format!(
            "{cd} {machine} stat -P ipc,dispatch-stalls-2 -I 10 -n {count} --by core --timestamp --format {format} --record r --force"
        ));
        assert_eq!(ok(&format!("{cd} $K replay r --format {format}")), printed);
    }
    refused(
        &format!("{cd} $K stat --record r"),
        1,
        &["exists", "--force"],
    );
    refused(&format!("{cd} $K replay r -o ./r"), 2, &["overwrite"]);
    assert_eq!(
        Stream::parse(&ok(
            "$K stat -n 2 -I 10 --record - | $K replay - --format json"
        ))
        .of("sample")
        .len(),
        2
    );
}

#[test]
fn each_earlier_format_opens_whole() {
    for (format, printed) in [
        (1, include_str!("../fixtures/format-1.json")),
        (2, include_str!("../fixtures/format-2.json")),
    ] {
        let path = FIXTURE.replace("format-1", &format!("format-{format}"));
        assert_eq!(
            Stream::parse(&ok(&format!("$K replay {path} --format json"))).lines,
            Stream::parse(printed).lines
        );
    }
}

/// All samples of a recording and its flaw, or why it is refused.
fn read_samples(bytes: &[u8]) -> anyhow::Result<(Vec<Interval>, Option<Flaw>)> {
    let mut reader = Reader::new(bytes);
    let mut samples = Vec::new();
    loop {
        match reader.read()? {
            Message::Interval(sample) => samples.push(sample),
            Message::End => return Ok((samples, reader.flaw)),
            _ => {}
        }
    }
}

/// What `zcat` would give before it fails.
fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut inflated = Vec::new();
    let _ = std::io::copy(&mut flate2::read::MultiGzDecoder::new(bytes), &mut inflated);
    inflated
}

#[test]
fn a_flipped_bit_is_never_a_silently_changed_sample() {
    let (folder, cd) = folder();
    let machine = Machine::zen4(2).with_time_running();
    ok(&format!(
        "{cd} {machine} stat -P usage -C 0 -I 10 -n 3 --record r"
    ));
    let packed = std::fs::read(folder.path().join("r")).unwrap();
    let (samples, _) = read_samples(&packed).unwrap();
    for whole in [gunzip(&packed), packed] {
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            if let Ok((found, None)) = read_samples(&flipped) {
                assert!(found == samples, "at {at}");
            }
        }
    }
}

#[test]
fn a_gunzipped_or_concatenated_recording_is_read() {
    let (_folder, cd) = folder();
    let machine = Machine::zen4(2).with_time_running();
    let [first, second] = ["a", "b"].map(|name| {
        ok(&format!(
            "{cd} {machine} stat -I 10 -n 3 --timestamp --format json --record {name}"
        ))
    });
    for unpack in [
        "zcat a",
        r"(printf '\xef\xbb\xbf'; zcat a | sed 's/$/\r\n/')",
        "zcat a | head -c -1",
    ] {
        let ran = sh(&format!("{cd} {unpack} | $K replay - --format json"));
        assert!(ran.out == first && ran.err.is_empty(), "{unpack}: {ran:?}");
    }
    let apart = Stream::parse(&(first + &second));
    for join in ["cat a b", "zcat a b", "zcat a b | gzip"] {
        let ran = sh(&format!("{cd} {join} | $K replay - --format json"));
        let joined = Stream::parse(&ran.out);
        for (kind, field) in [
            ("sample", "rows"),
            ("sample", "timestamp"),
            ("total", "rows"),
        ] {
            let fields = |stream: &Stream| {
                stream
                    .of(kind)
                    .iter()
                    .map(|line| line[field].clone())
                    .collect::<Vec<_>>()
            };
            assert!(
                fields(&joined) == fields(&apart) && ran.err.is_empty(),
                "{join}: {ran:?}"
            );
        }
    }
    refused(
        &format!("{cd} cat a {FIXTURE} | $K replay - --format json"),
        1,
        &["other CPUs", "one by one"],
    );
    refused(
        "$K replay /dev/zero --format json",
        1,
        &["not a k10top recording"],
    );
}

#[test]
fn a_recording_cut_at_any_byte_gives_every_whole_sample() {
    let whole = std::fs::read(FIXTURE).unwrap();
    let (all_samples, _) = read_samples(&whole).unwrap();
    for length in
        (0..whole.len() - 3).filter(|length| length % 23 == 0 || whole.len() - length < 40)
    {
        let inflated = gunzip(&whole[..length]);
        let lines = || {
            inflated
                .split_inclusive(|&byte| byte == b'\n')
                .filter(|line| line.ends_with(b"\n"))
        };
        let whole_samples = lines()
            .filter(|line| line.starts_with(b"{\"type\":\"sample\""))
            .count();
        // After a power loss, the file has its full length and zeros in place of what never reached
        // the disk.
        for zeros in [0, 4096] {
            match read_samples(&[&whole[..length], &vec![0; zeros]].concat()) {
                Ok((samples, flaw)) => {
                    assert!(
                        all_samples.starts_with(&samples) && samples.len() >= whole_samples,
                        "at {length}"
                    );
                    assert_eq!(flaw, Some(Flaw::CutShort), "at {length}");
                }
                Err(error) => assert_eq!(lines().count(), 0, "at {length}: {error}"),
            }
        }
    }
    let (_folder, cd) = folder();
    let ran = sh(&format!(
        "{cd} $K stat -I 10 --format json --record r >out & until [ $(wc -l <out) -gt 5 ] && [ $(zcat r 2>/dev/null | wc -l) -gt 7 ]; do sleep 0.02; done; kill -9 $!; wait; $K replay r --format json"
    ));
    // The printer and the recorder are two threads, and either may have been ahead.
    let printed = ok(&format!("{cd} head -3 out"));
    assert!(
        ran.out.starts_with(&printed) && ran.out.contains("total") && ran.err.contains("cut short"),
        "{ran:?}"
    );
}

#[test]
fn bad_recordings_are_refused_under_a_memory_cap() {
    let (folder, cd) = folder();
    let header = ok(&format!("zcat {FIXTURE} | head -1"));
    let pack = |name: &str, parts: &[(&str, usize)]| {
        let mut file = flate2::write::GzEncoder::new(
            std::fs::File::create(folder.path().join(name)).unwrap(),
            flate2::Compression::default(),
        );
        for (text, times) in parts {
            file.write_all(text.repeat(*times).as_bytes()).unwrap();
        }
    };
    pack("newer", &[("{\"type\":\"top\",\"format\":99}\n", 1)]);
    pack("line", &[(&header, 1), (&" ".repeat(1 << 20), 10)]);
    pack(
        "lines",
        &[
            (&header, 1),
            (
                &"{\"type\":\"mark\",\"time\":1,\"text\":\"\"}\n".repeat(1000),
                500,
            ),
        ],
    );
    ok(&format!(
        "{cd} echo plain text, long enough >text; cp {FIXTURE} flipped; printf XXXX | dd of=flipped bs=1 seek=1500 conv=notrunc"
    ));
    for (name, cause) in [
        ("newer", "newer k10top"),
        ("line", "longer than"),
        ("lines", "inflates"),
        ("text", "not a k10top recording"),
        ("flipped", "damaged"),
    ] {
        refused(
            &format!("{cd} ulimit -v 200000; $K report {name} -o out.html"),
            1,
            &[cause],
        );
    }
    assert!(!folder.path().join("out.html").exists());
}

#[test]
fn outputs_that_fail_or_close() {
    refused("$K stat -I 10 -o /dev/full", 1, &["No space left"]);
    let ran = sh("$K stat -P usage -I 10 | head -1; exit ${PIPESTATUS[0]}");
    assert!(
        ran.code == 0 && ran.out.lines().count() == 1 && !ran.err.contains("pipe"),
        "{ran:?}"
    );
}

#[test]
fn users_text_stays_text() {
    let (_folder, cd) = folder();
    let marks = r#"sh -c 'for mark in =1+1 "<script>" "a,\"b\"" "$(printf "\033[2Jx")"; do echo "$mark" >&$K10TOP_MARK_FD; sleep 0.01; done'"#;
    ok(&format!("{cd} $K stat --record r -o table -- {marks}"));
    let [table, csv, page] = ["cat table", "$K replay r --format csv", "$K report r -o -"]
        .map(|line| ok(&format!("{cd} {line}")));
    assert!(
        [&table, &csv, &page]
            .iter()
            .all(|text| !text.contains('\x1b') && text.contains("\\u{1b}[2Jx"))
    );
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("//"));
    let phases: Vec<String> = csv::Reader::from_reader(csv.as_bytes())
        .records()
        .map(|record| record.unwrap()[4].to_owned())
        .collect();
    assert!(phases.contains(&"'=1+1".into()) && phases.contains(&"a,\"b\"".into()));
}

#[test]
fn the_prometheus_file_is_replaced_whole_and_readable() {
    let (_folder, cd) = folder();
    let machine = Machine::zen4(2).with_time_running();
    let listing = ok(&format!(
        "{cd} umask 077; {machine} stat -e 'cpu/event=0x76,name=a\"b/' -I 10 -n 3 --format prometheus -o k.prom; stat -c '%a %n' *; cat k.prom"
    ));
    assert!(
        listing.starts_with("644 k.prom\n# HELP")
            && listing.contains(
                r#"k10top_events_total{preset="events",mode="all",row="cpu1",event="a\"b"} "#
            ),
        "{listing}"
    );
}

#[test]
fn a_replay_can_be_steered() {
    let machine = Machine::zen4(2).with_time_stopped();
    let mut pty = Pty::start(&format!("{machine} replay {DEMO}"), (100, 30));
    // There is nothing to pause before the first sample.
    pty.until("the first IPC", |pty| pty.line("all ").contains(" 1.50"));
    pty.press(" ", "paused");
    pty.see("┃");
    pty.press("}", "large code");
    pty.press("}", "large data");
    pty.press("4", "L2 MPKI");
    let at = pty.line("paused");
    pty.send("[");
    pty.until("a step back", |pty| pty.line("paused") != at);
    pty.press(" +", "2x ");
    machine.run_until(60_000);
    pty.see("end ");
    pty.send("q");
    assert_eq!(pty.finish(), Some(0));
}

#[test]
fn a_live_stream_can_be_replayed_from_a_pipe() {
    let mut piped = Pty::start(
        "sh -c '$K stat -I 50 --record - 2>/dev/null | $K replay -'",
        (80, 24),
    );
    piped.see("1x ");
    piped.send("q");
    assert_eq!(piped.finish(), Some(0));
}
