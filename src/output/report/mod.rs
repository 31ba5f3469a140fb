//! A recording as one HTML page with no script and no link. Its size and memory do not grow with the recording.

mod buckets;
mod charts;

use std::fmt::Write;
use std::sync::Arc;

use buckets::Buckets;

use super::stream::closing_sheets;
use super::{Grid, timestamp};
use crate::metrics::{Ledger, Subject};
use crate::model::{Header, Mark, Message, seconds};
use crate::record::Flaw;
use crate::text::{self, plain};

/// More marks than this would hide the charts.
const MAX_MARKS: usize = 100;

fn escaped(text: &str) -> String {
    plain(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn table(grid: &Grid, class: &str) -> String {
    let row = |(at, cells): (usize, Vec<&str>)| {
        let tag = if at == 0 { "th" } else { "td" };
        format!("<tr>{}\n", cells.iter().map(|cell| format!("<{tag}>{}", escaped(cell))).collect::<String>())
    };
    format!(
        "<div class=scroll><table class={class}>{}</table></div>\n",
        grid.cells().map(Iterator::collect).enumerate().map(row).collect::<String>()
    )
}

#[derive(Default)]
pub struct Report {
    ledger: Ledger,
    buckets: Buckets,
    marks: Vec<Mark>,
    /// Of several recordings in one file, the first gives the title and the facts.
    first_header: Option<Arc<Header>>,
}

impl Report {
    pub fn take(&mut self, message: &Message) {
        match (self.ledger.apply(message), message) {
            (Some(account), Message::Sample(sample)) => self.buckets.add(&self.ledger, account, sample),
            (_, Message::Mark(mark)) if self.marks.len() < MAX_MARKS => self.marks.push(mark.clone()),
            (_, Message::Header(header)) if self.first_header.is_none() => self.first_header = Some(header.clone()),
            _ => {}
        }
    }

    pub fn render(&self, flaw: Option<Flaw>) -> String {
        let (header, style) =
            (self.first_header.clone().unwrap_or_default(), include_str!("../../../assets/report.css"));
        let title = escaped(header.target.as_ref().unwrap_or(&header.machine.host));
        let mut page = format!(
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content=\"width=device-width\">\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>k10top: {title}</title><style>\n{style}</style>\n<h1>k10top report: {title}</h1>\n"
        );
        if let Some(flaw) = flaw {
            let _ = writeln!(page, "<p>Note: {}.", flaw.warning());
        }
        for cause in self.ledger.causes().iter() {
            let _ = writeln!(page, "<p>Note: {}.", escaped(&cause.explain()));
        }
        let machine = &header.machine;
        let mut facts = Grid::new(["chip", "CPUs", "host", "kernel", "counted with", "started", "length"]);
        facts.push([
            machine.model.clone(),
            text::list(&machine.cpus.iter().map(|cpu| cpu.id).collect::<Vec<_>>()),
            machine.host.clone(),
            machine.kernel.clone(),
            format!("{}, {}", header.backend, header.mode.label()),
            timestamp(&header, 0).to_string(),
            text::time(seconds(self.buckets.end)),
        ]);
        if let Some(exit) = self.ledger.exit {
            facts.rows[0].push("exit status".into());
            facts.rows[1].push(exit.status.to_string());
        }
        page += &table(&facts, "facts");
        if self.buckets.end > 0 {
            page += "<h2>Usage by CPU</h2><p>Stronger colour is busier. Hatched parts were not measured.\n";
            page += &charts::heat_map(&self.ledger, &self.buckets, &self.marks);
            self.summary(&mut page);
            self.charts(&mut page);
        }
        page
    }

    fn summary(&self, page: &mut String) {
        *page += "<h2>Summary</h2><p>~ marks an estimate, and * a sum that lacks some CPUs, processes or samples.\n";
        for account in &self.ledger.accounts {
            let mut grid = Grid::default();
            for sheet in closing_sheets(&self.ledger).filter(|sheet| std::ptr::eq(sheet.account, account)) {
                let metrics = sheet.metrics_grid();
                if grid.rows.is_empty() {
                    grid.push(["phase", "counted for"].into_iter().chain(metrics.rows[0].iter().map(String::as_str)));
                }
                let phase = [sheet.phase.unwrap_or("whole run").to_owned(), text::time(seconds(sheet.tally.span))];
                grid.push(phase.into_iter().chain(metrics.rows[1].clone()));
                if sheet.phase.is_none() {
                    let plan = &account.scheme.plan;
                    let _ = writeln!(
                        page,
                        "<h3>{} <small>{}, {}</small></h3>",
                        escaped(&plan.preset),
                        escaped(&plan.title),
                        plan.mode.label()
                    );
                    let details = table(&metrics, "numbers") + &table(&sheet.counts_grid(), "numbers");
                    let _ = writeln!(
                        page,
                        "{}<details><summary>Each row, and the counts</summary>{details}</details>",
                        table(&grid, "numbers")
                    );
                }
            }
        }
    }

    fn charts(&self, page: &mut String) {
        for (index, account) in self.ledger.accounts.iter().enumerate().filter(|(_, account)| account.total.samples > 0)
        {
            let plan = &account.scheme.plan;
            let band = if plan.has_target() {
                ""
            } else {
                " The line is the whole machine; for ratios, the band spans its rows."
            };
            let _ = writeln!(
                page,
                "<h2>{}: {}</h2><p>{}{band}",
                escaped(&plan.preset),
                escaped(&plan.title),
                escaped(&plan.about)
            );
            // The heat map has the CPUs' usage.
            for column in account.scheme.columns.iter().filter(|column| column.subject != Subject::Usage || index == 0)
            {
                let _ = writeln!(page, "<h3>{} <small>{}</small></h3>", escaped(&column.name), escaped(&column.about));
                *page += &charts::chart(account, index, column, &self.buckets, &self.marks);
            }
        }
    }
}
