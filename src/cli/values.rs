//! Parsers for the values of options. Each error says what to write instead.

use std::ops::Deref;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::model::{By, Level, Mode, TaskLevel};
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

/// One item of `-p`.
#[derive(Clone, Debug, PartialEq)]
pub enum ProcessChoice {
    Id(i32),
    Name(String),
}

pub(super) fn process(text: &str) -> Result<ProcessChoice, &'static str> {
    let text = text.trim();
    if !text
        .trim_start_matches('-')
        .bytes()
        .all(|byte| byte.is_ascii_digit())
    {
        return Ok(ProcessChoice::Name(text.into()));
    }
    match text.parse() {
        Ok(id @ 1..) => Ok(ProcessChoice::Id(id)),
        _ => Err("give a pid from 1 up, or a process's name"),
    }
}

pub(super) fn top(text: &str) -> Result<usize, &'static str> {
    match text.trim().parse() {
        Ok(rows @ 1..) => Ok(rows),
        _ => Err("give a number of rows, from 1 up"),
    }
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

/// What a row is.
pub(super) fn by() -> impl TypedValueParser<Value = By> {
    one_of(
        &[
            By::Cpus(Level::Cpu),
            By::Cpus(Level::Core),
            By::Cpus(Level::L3),
            By::Cpus(Level::Node),
            By::Cpus(Level::Socket),
            By::Tasks(TaskLevel::Process),
            By::Tasks(TaskLevel::Thread),
        ],
        By::name,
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
