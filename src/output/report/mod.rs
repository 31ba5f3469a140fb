//! A recording as one HTML page with no script and no link. Its size and memory do not grow with
//! the recording.

mod buckets;
mod chart;
mod frame;
mod heat_map;
mod html;

use std::sync::Arc;

use buckets::Buckets;
use frame::Frame;
use html::{escaped, table};

use super::Grid;
use super::sheet::{Sheet, timestamp};
use crate::analysis::{Aggregator, NodeRows, PlanTotals, Quantity};
use crate::model::{By, Header, Mark, Message, TaskLevel, seconds};
use crate::stream::recording::Flaw;
use crate::text;

/// More marks than this would hide the charts.
const MAX_MARKS: usize = 100;
const MAX_PROCESSES: usize = 20;
const STYLE: &str = include_str!("../../../assets/report.css");

pub struct Report {
    aggregator: Aggregator,
    buckets: Buckets,
    marks: Vec<Mark>,
    /// Of several recordings in one file, the first gives the title and the facts.
    first_header: Option<Arc<Header>>,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            aggregator: Aggregator::new(None, NodeRows::Without).with_tasks(),
            buckets: Buckets::default(),
            marks: Vec::new(),
            first_header: None,
        }
    }
}

impl Report {
    pub fn apply(&mut self, message: &Message) {
        self.aggregator.apply(message);
        match message {
            Message::Header(header) => {
                // The page has both the CPUs and the processes, whichever `stat` printed.
                self.aggregator.regroup(By::Cpus(header.by.level()));
                self.first_header.get_or_insert_with(|| header.clone());
            }
            Message::Interval(interval) => self.buckets.add(&self.aggregator, interval),
            Message::Mark(mark) => {
                if self.marks.len() < MAX_MARKS {
                    self.marks.push(mark.clone());
                }
            }
            Message::Plan(_)
            | Message::Counting(_)
            | Message::Run(_)
            | Message::Exit(_)
            | Message::Registers(_)
            | Message::Processes(_)
            | Message::Notice(_)
            | Message::Rewind
            | Message::Timeline(_)
            | Message::End => {}
        }
    }

    pub fn render(&self, flaw: Option<Flaw>) -> String {
        let header = self.first_header.clone().unwrap_or_default();
        let mut page = head(header.target.as_ref().unwrap_or(&header.machine.host));
        if let Some(flaw) = flaw {
            page += &format!("<p>Note: {}.\n", flaw.warning());
        }
        for cause in self.aggregator.causes().iter() {
            page += &format!("<p>Note: {}.\n", escaped(&cause.explain()));
        }
        page += &table(&self.facts(&header), "facts");
        if self.buckets.end == 0 {
            return page;
        }

        let frame = Frame {
            end: self.buckets.end,
            marks: &self.marks,
        };
        page +=
            "<h2>Usage by CPU</h2><p>Stronger colour is busier. Hatched parts were not measured.\n";
        page += &heat_map::draw(&self.aggregator, &self.buckets, &frame);
        page += "<h2>Summary</h2><p>~ marks an estimate, and * a sum that lacks some CPUs, \
                 processes or samples.\n";
        for totals in self.counted_plans() {
            page += &self.summary(totals);
        }
        if header.has_tasks {
            page += "<h2>Processes</h2><p>The busiest, with 100% for each CPU that they kept busy. \
                     Short processes of one name share a row, and rest has all that no row does.\n";
            for totals in self.counted_plans() {
                page += &self.processes(totals);
            }
        }
        for totals in self.counted_plans() {
            page += &self.charts(totals, &frame);
        }
        page
    }

    fn counted_plans(&self) -> impl Iterator<Item = &PlanTotals> {
        self.aggregator
            .plans
            .values()
            .filter(|totals| totals.total.intervals > 0)
    }

    fn facts(&self, header: &Header) -> Grid {
        let machine = &header.machine;
        let mut facts = vec![
            ("chip", machine.model.clone()),
            ("CPUs", text::list(&machine.cpu_ids())),
            ("host", machine.host.clone()),
            ("kernel", machine.kernel.clone()),
            (
                "counted with",
                format!("{}, {}", header.backend.name(), header.mode.label()),
            ),
            ("started", timestamp(header, 0).to_string()),
            ("length", text::time(seconds(self.buckets.end))),
        ];
        if let Some(exit) = self.aggregator.exit {
            facts.push(("exit status", exit.status.to_string()));
        }
        let (headings, values): (Vec<_>, Vec<_>) = facts.into_iter().unzip();
        let mut grid = Grid::new(headings);
        grid.push(values);
        grid
    }

    /// The first row in each phase and, folded away, the totals of all rows.
    fn summary(&self, totals: &PlanTotals) -> String {
        let plan = totals.plan();
        let total = Sheet::total(&self.aggregator, totals);
        let all_rows = total.metrics_grid();
        let mut by_phase = Grid::new(["phase", "counted for"]).with_texts(&all_rows.headings);
        for sheet in Sheet::closing(&self.aggregator) {
            if sheet.compiled.plan.id == plan.id {
                let name = sheet.period.phase().unwrap_or("whole run");
                let mut cells = vec![name.to_owned(), text::time(seconds(sheet.tally.span))];
                cells.append(&mut sheet.metrics_grid().rows[0]);
                by_phase.push(cells);
            }
        }
        format!(
            "<h3>{} <small>{}, {}</small></h3>\n\
             {}<details><summary>Each row, and the counts</summary>{}{}</details>\n",
            escaped(&plan.preset),
            escaped(&plan.title),
            plan.effective_mode().label(),
            table(&by_phase, "numbers"),
            table(&all_rows, "numbers"),
            table(&total.counts_grid(), "numbers"),
        )
    }

    /// The busiest of the whole run and, folded away, those of each phase.
    fn processes(&self, totals: &PlanTotals) -> String {
        let mut whole = String::new();
        let mut phases = String::new();
        for sheet in Sheet::closing(&self.aggregator) {
            if sheet.compiled.plan.id != totals.plan().id {
                continue;
            }
            let top = sheet.period.phase().is_none().then_some(MAX_PROCESSES);
            let grid = sheet.by_task(TaskLevel::Process, top).metrics_grid();
            match sheet.period.phase() {
                Some(phase) => {
                    phases += &format!("<h4>{}</h4>{}", escaped(phase), table(&grid, "numbers"));
                }
                None => whole = table(&grid, "numbers"),
            }
        }
        if let Some(cause) = totals.total.tasks.as_ref().and_then(|tasks| tasks.cause)
            && !totals.plan().events.is_empty()
        {
            whole += &format!("<p>Note: {}.\n", escaped(&cause.explain()));
        }
        if !phases.is_empty() {
            whole += &format!("<details><summary>In each phase</summary>{phases}</details>\n");
        }
        format!("<h3>{}</h3>\n{whole}", escaped(&totals.plan().preset))
    }

    fn charts(&self, totals: &PlanTotals, frame: &Frame) -> String {
        let plan = totals.plan();
        let mut section = format!(
            "<h2>{}: {}</h2><p>{}",
            escaped(&plan.preset),
            escaped(&plan.title),
            escaped(&plan.about)
        );
        if !plan.has_target() {
            section += " The line is the whole machine; for ratios, the band spans its rows.";
        }
        section += "\n";
        // Usage is much the same under every preset, so only the first has its chart.
        let is_first = self.aggregator.plans.get_index_of(&plan.id) == Some(0);
        for column in &totals.compiled.columns {
            if column.quantity != Quantity::Usage || is_first {
                section += &format!(
                    "<h3>{} <small>{}</small></h3>\n",
                    escaped(&column.name),
                    escaped(&column.about)
                );
                section += &chart::draw(totals, column, &self.buckets, frame);
            }
        }
        section
    }
}

fn head(title: &str) -> String {
    let title = escaped(title);
    format!(
        "<!doctype html><html lang=en><meta charset=utf-8>\
         <meta name=viewport content=\"width=device-width\">\n\
         <meta http-equiv=Content-Security-Policy \
         content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>k10top: {title}</title><style>\n{STYLE}</style>\n<h1>k10top report: {title}</h1>\n"
    )
}
