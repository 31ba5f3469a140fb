//! Parsers for the values of options. Each error says what to write instead.

use std::ops::Deref;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::model::{Level, Mode};
use crate::output::Format;
use crate::text::parse_list;

const MIN_INTERVAL: Duration = Duration::from_millis(10);
const A_YEAR: Duration = Duration::from_hours(366 * 24);

/// CPU numbers in rising order. clap would take a bare `Vec` for an option that is given several
/// times.
#[derive(Clone, Debug)]
pub struct CpuList(Vec<u32>);

impl Deref for CpuList {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        &self.0
    }
}

pub(super) fn cpu_list(text: &str) -> Result<CpuList, String> {
    let cpus = parse_list(text)?;
    if cpus.is_empty() {
        return Err("name a CPU, as in 0-3,8".into());
    }
    Ok(CpuList(cpus))
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    // A capital M alone is months to humantime, and minutes to anyone timing a benchmark.
    let time = humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| "write a number with a unit, such as 250ms, 30s or 2m")?;
    if time.is_zero() || time > A_YEAR {
        return Err("it must be above zero and at most a year");
    }
    Ok(time)
}

pub(super) fn interval(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let is_bare_number = text.parse::<f64>().is_ok();
    let time = if is_bare_number {
        duration(&format!("{text}ms"))?
    } else {
        duration(text)?
    };
    if time < MIN_INTERVAL {
        return Err("the least interval is 10ms, and a bare number is in ms");
    }
    Ok(time)
}

fn one_of<T: Copy + Send + Sync + 'static>(
    values: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let parser = PossibleValuesParser::new(values.iter().map(|&value| name(value)));
    parser.map(move |text| {
        let found = values
            .iter()
            .find(|&&value| name(value).eq_ignore_ascii_case(&text));
        *found.expect("it is a possible value")
    })
}

/// Which privilege levels are counted.
pub(super) fn mode() -> impl TypedValueParser<Value = Mode> {
    one_of(&[Mode::All, Mode::User, Mode::Kernel], Mode::name)
}

/// What CPUs are grouped by.
pub(super) fn level() -> impl TypedValueParser<Value = Level> {
    one_of(
        &[
            Level::Cpu,
            Level::Core,
            Level::L3,
            Level::Node,
            Level::Socket,
        ],
        Level::name,
    )
}

/// The formats in which a stream is printed.
pub(super) fn stream_format() -> impl TypedValueParser<Value = Format> {
    one_of(
        &[Format::Table, Format::Csv, Format::Json, Format::Prometheus],
        Format::name,
    )
}

/// The formats of a result or list that is printed once, unlike a stream.
pub(super) fn page_format() -> impl TypedValueParser<Value = Format> {
    one_of(
        &[Format::Table, Format::Csv, Format::Json, Format::Markdown],
        Format::name,
    )
}
