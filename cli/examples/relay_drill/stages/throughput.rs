//! What the throttles cost when nothing is congested: a full log, and a consumer with no limit.

use anyhow::Context;
use tidegate::Priority;

use crate::process::PATIENCE;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

const MIN_RATIO: f64 = 0.9;
/// About half a second of this consumer's work. The other stages' limit would be a hundredth of one.
const MAX_DEPTH: u32 = 5000;
/// Whether each run is throttled. They take turns, as the machine's speed drifts.
const RUNS: [bool; 6] = [false, true, true, false, false, true];

#[derive(Clone, Copy)]
struct Load {
    types_per_priority: fn(Priority) -> usize,
    events_per_type: usize,
}

/// With many types NATS sets the pace, which would hide a cost that a few busy types show.
const LOADS: [Load; 2] = [
    Load { types_per_priority: event_types, events_per_type: 12 },
    Load { types_per_priority: |_| 3, events_per_type: 5000 },
];

pub async fn run(site: &Site, report: &Report) -> anyhow::Result<()> {
    for load in LOADS {
        let (mut on, mut off) = (Vec::new(), Vec::new());
        for is_throttled in RUNS {
            let rate = events_a_second(site, load, is_throttled).await?;
            (if is_throttled { &mut on } else { &mut off }).push(rate);
        }
        let types: usize = Priority::ALL.map(load.types_per_priority).iter().sum();
        report
            .figure(format!("{types} types: {on:.0?} events a second with the throttles on, {off:.0?} off"));
        let ratio = median(on) / median(off);
        let (percent, least) = (100.0 * ratio, 100.0 * MIN_RATIO);
        report.verdict(
            ratio >= MIN_RATIO,
            format!("the relay keeps {percent:.1} % of its throughput; {least} % is needed"),
        );
    }
    Ok(())
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

/// From the first arrival to the last, with replicas that start cold.
async fn events_a_second(site: &Site, load: Load, is_throttled: bool) -> anyhow::Result<f64> {
    let rig = Rig::new(site).await?;
    for priority in Priority::ALL {
        let types = (load.types_per_priority)(priority);
        rig.producer.land(priority, types * load.events_per_type, types).await;
    }
    let _consumer = rig.consume(None);
    let mut settings = rig.settings(site);
    (settings.is_throttled, settings.max_depth) = (is_throttled, MAX_DEPTH);
    let _replicas = settings.two_replicas(site).await?;
    rig.ledger.all_arrive(PATIENCE).await?;
    let arrivals: Vec<_> = rig.ledger.entries().iter().filter_map(|entry| entry.arrived).collect();
    let (first, last) = arrivals.iter().min().zip(arrivals.iter().max()).context("nothing arrived")?;
    Ok(arrivals.len() as f64 / (*last - *first).as_secs_f64())
}
