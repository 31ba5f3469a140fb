//! `k10top presets`.

use serde_json::{Value, json};

use super::session::{Machinery, Session};
use crate::catalog::Chip;
use crate::cli::{Counting, Presets};
use crate::model::control::Control;
use crate::model::{Plan, PlanEvent};
use crate::output::Grid;
use crate::plan::{Failure, Recipe};
use crate::text::wrap;

/// A plan, and the `config` of each of its events.
type Planned = Result<(Plan, Vec<Option<u64>>), Failure>;

fn plan(session: &Session, name: &str) -> Planned {
    let (preset, extras) = session.choice(name)?;
    let recipe = Recipe::new(&session.context(), &preset, &extras)?;
    // Another machine's kernel would give the codes of the events that it publishes.
    let assumed: Vec<String> =
        session.host.pmus.iter().filter(|pmu| pmu.is_assumed()).flat_map(|pmu| pmu.event_names()).collect();
    let config = |(index, event): (usize, &PlanEvent)| {
        recipe.config(index).filter(|_| !assumed.iter().any(|name| event.spec.contains(name)))
    };
    Ok((recipe.nominal_plan(), recipe.plan.events.iter().enumerate().map(config).collect()))
}

fn describe(session: &Session, name: &str, plan: &Planned) -> anyhow::Result<Value> {
    let preset = session.presets.get(name).map_err(Failure::from)?;
    let mut entry =
        json!({"name": preset.name(), "available": plan.is_ok(), "title": preset.title, "about": preset.about});
    match plan {
        Err(failure) => entry["reason"] = failure.to_string().into(),
        Ok((plan, configs)) => {
            let events = plan.events.iter().zip(configs).map(|(event, config)| json!({"name": event.name, "spec": event.spec, "config": config, "counted": event.shown}),
            );
            let metrics = plan.metrics.iter().map(|metric| json!({"name": metric.name, "formula": metric.formula, "about": metric.about, "counted": metric.shown}));
            (entry["turns"], entry["notes"]) = (plan.turns().into(), plan.notes.clone().into());
            (entry["events"], entry["metrics"]) = (events.collect(), metrics.collect());
        }
    }
    Ok(entry)
}

pub(super) fn run(options: &Presets, machinery: &Machinery) -> anyhow::Result<u8> {
    let counting =
        Counting { event: options.event.clone(), preset_file: options.preset_file.clone(), ..Counting::default() };
    if options.matrix {
        return matrix(options, machinery, &counting);
    }
    let session = Session::new(machinery, &counting, options.chip)?;
    if let Some(name) = &options.name {
        return explain(options, &session, name);
    }
    let (mut grid, mut entries) = (Grid::new(["key", "name", "title", "here"]), Vec::new());
    for (key, name) in (1..).zip(session.presets.names()) {
        let plan = plan(&session, name);
        let here = match plan.as_ref().map(|plan| plan.0.turns()) {
            Ok(1) => "yes".into(),
            Ok(turns) => format!("yes, in {turns} turns"),
            Err(failure) => format!("no: {failure}"),
        };
        entries.push(describe(&session, name, &plan)?);
        let title = session.presets.get(name).map_err(Failure::from)?.title.clone();
        grid.push([if key <= 9 { key.to_string() } else { String::new() }, name.into(), title, here]);
    }
    options.listing.print(&entries.into(), ("", &grid, ""))
}

fn explain(options: &Presets, session: &Session, name: &str) -> anyhow::Result<u8> {
    let (preset, plan) = (session.presets.get(name).map_err(Failure::from)?, plan(session, name));
    if let Err(mistake @ Failure::Mistake(_)) = plan {
        return Err(mistake.into());
    }
    let paragraph = |text: &str, indent: &str| {
        wrap(text, 78 - indent.len()).iter().map(|line| format!("{indent}{line}\n")).collect::<String>()
    };
    let before = format!("{}: {}\n{}\n", preset.name(), preset.title, paragraph(&preset.about, ""));
    let (mut grid, mut after) = (Grid::new(["event", "spec", "code"]), String::new());
    match &plan {
        Err(failure) => {
            after = format!(
                "\n{}",
                paragraph(&format!("It cannot be counted on {}: {failure}", session.host.chip.title), "")
            )
        }
        Ok((plan, configs)) => {
            for (event, config) in plan.events.iter().zip(configs) {
                grid.push([
                    event.name.clone(),
                    event.spec.clone(),
                    config
                        .map(|config| event.code.map_or(format!("config {config:#x}"), |code| Control(code).describe()))
                        .unwrap_or_default(),
                ]);
            }
            after.extend(
                plan.metrics.iter().map(|metric| {
                    format!("\n{} = {}\n{}", metric.name, metric.formula, paragraph(&metric.about, "    "))
                }),
            );
            after.extend(plan.notes.iter().map(|note| format!("\n{}", paragraph(&format!("Note: {note}"), ""))));
        }
    }
    options.listing.print(&json!([describe(session, name, &plan)?]), (&before, &grid, &after))
}

/// How many turns each preset takes on each chip, beside the watchdog.
fn matrix(options: &Presets, machinery: &Machinery, counting: &Counting) -> anyhow::Result<u8> {
    let sessions = Chip::all()
        .iter()
        .map(|chip| Session::new(machinery, counting, Some(chip)))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let (mut grid, mut table) =
        (Grid::new(["preset"].into_iter().chain(Chip::all().iter().map(|chip| chip.name.as_str()))), json!({}));
    for name in sessions[0].presets.names() {
        let turns: Vec<Option<u16>> =
            sessions.iter().map(|session| plan(session, name).ok().map(|plan| plan.0.turns())).collect();
        table[name] = Chip::all().iter().zip(&turns).map(|(chip, turns)| (chip.name.clone(), json!(turns))).collect();
        grid.push(
            [name.to_owned()]
                .into_iter()
                .chain(turns.iter().map(|turns| turns.map(|turns| turns.to_string()).unwrap_or_default())),
        );
    }
    options.listing.print(&table, ("", &grid, ""))
}
