//! A stalled consumer loses nothing.

use std::sync::Arc;
use std::time::Duration;

use k10top::backend::Scope;
use k10top::catalog::Presets;
use k10top::host::Host;
use k10top::metrics::Ledger;
use k10top::model::{Header, Mode};
use k10top::plan::{Context, Recipe};
use k10top::sampler::{Inbox, Mailbox, Placement, Sampler, Setup, Timing};

use crate::support::scripted::{Script, Scripted};

fn start(script: Script, presets: &[&str], count: u64) -> (Sampler, Inbox) {
    let (root, _) = crate::scripted(4);
    let (host, backend) = (Arc::new(Host::read(root.path()).unwrap()), Arc::new(Scripted(script)));
    let cpus = host.topology.ids();
    let context =
        Context { host: &host, backend: &*backend, cpus: &cpus, scope: &Scope::Cpus, mode: Mode::User, clocks: true };
    let recipes = (0..).zip(presets).map(|(id, name)| {
        let mut recipe = Recipe::new(&context, &Presets::default().get(name).unwrap(), &[]).unwrap();
        recipe.plan.id = id;
        Arc::new(recipe)
    });
    let (recipes, (mailbox, inbox)) = (recipes.collect(), Mailbox::new().unwrap());
    let header = Header { machine: host.describe(&cpus), ..Header::default() };
    let timing = Timing { interval: Duration::from_millis(2), count: Some(count), ..Timing::default() };
    let setup = Setup {
        host,
        backend,
        header,
        recipes,
        timing,
        placement: Placement::default(),
        followed: None,
        polled_process: None,
        mailboxes: vec![mailbox],
    };
    (Sampler::start(setup).unwrap(), inbox)
}

#[test]
fn a_stalled_consumer_gets_merged_samples_with_every_count() {
    static READS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    let script: Script = |cpu, event, _| {
        READS.fetch_add(((cpu, event.config[0]) == (3, 0xC0)).into(), std::sync::atomic::Ordering::Relaxed);
        // These are few for a busy CPU, so it is one that counts user mode only.
        1000
    };
    let (mut sampler, mut inbox) = start(script, &["ipc", "branch"], 200);
    crate::support::eventually("the last tick", || READS.load(std::sync::atomic::Ordering::Relaxed) == 200);
    assert!(!sampler.finish().unwrap());
    inbox.take();
    let mut ledger = Ledger::default();
    let samples = std::iter::from_fn(|| inbox.pop()).filter_map(|message| ledger.apply(&message)).count();
    assert!(samples < 40, "{samples}");
    for account in &ledger.accounts {
        assert_eq!(account.rows[0].count(&account.scheme, &account.total, 0).unwrap().get(), Some(4 * 100 * 1000));
    }
}
