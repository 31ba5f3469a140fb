//! Parsers for the values of options. Each error says what to write instead.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::catalog::Chip;
use crate::model::{Level, Mode};
use crate::output::Format;

const LEAST_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

#[derive(Clone, Debug)]
pub struct CpuList(pub Vec<u32>);

pub(super) fn cpu_list(text: &str) -> Result<CpuList, String> {
    Some(crate::text::parse_list(text)?)
        .filter(|cpus| !cpus.is_empty())
        .map(CpuList)
        .ok_or_else(|| "name a CPU, as in 0-3,8".into())
}

pub(super) fn chip(text: &str) -> Result<&'static Chip, String> {
    Chip::named(text)
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    // A capital M alone is months to humantime, and minutes to anyone timing a benchmark.
    let time = humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|_| "write a number with a unit, such as 250ms, 30s or 2m")?;
    Some(time)
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or_else(|| "it must be above zero and at most a year".into())
}

pub(super) fn interval(text: &str) -> Result<Duration, String> {
    let time =
        if text.trim().parse::<f64>().is_ok() { duration(&format!("{}ms", text.trim())) } else { duration(text) }?;
    Some(time)
        .filter(|time| *time >= LEAST_INTERVAL)
        .ok_or_else(|| "the least interval is 10ms, and a bare number is in ms".into())
}

fn one_of<T: Copy + Send + Sync + 'static>(
    values: Vec<T>,
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let parser = PossibleValuesParser::new(values.iter().map(|&value| name(value)));
    parser.map(move |text| {
        *values.iter().find(|&&value| name(value).eq_ignore_ascii_case(&text)).expect("it is a possible value")
    })
}

pub(super) fn mode() -> impl TypedValueParser<Value = Mode> {
    one_of(vec![Mode::All, Mode::User, Mode::Kernel], Mode::name)
}

pub(super) fn level() -> impl TypedValueParser<Value = Level> {
    one_of(vec![Level::Cpu, Level::Core, Level::L3, Level::Node, Level::Socket], Level::name)
}

pub(super) fn formats(more: &[Format]) -> impl TypedValueParser<Value = Format> + use<> {
    let name = |format| ["table", "csv", "json", "prometheus", "markdown"][format as usize];
    one_of([&[Format::Table, Format::Csv, Format::Json], more].concat(), name)
}
