//! What the throttles cost when nothing is congested: a full log, and a consumer with no limit.

use anyhow::Context;
use tidegate::Priority;

use crate::process::PATIENCE;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

const MIN_RATIO: f64 = 0.9;
/// Whether each run is throttled. In this order, a drift in the machine's speed favours neither.
const RUNS: [bool; 4] = [false, true, true, false];

#[derive(Clone, Copy)]
struct Load {
    types_per_priority: fn(Priority) -> usize,
    events_per_type: usize,
}

/// With many types NATS sets the pace, which would hide a cost that a few busy types show.
const LOADS: [Load; 2] = [
    Load { types_per_priority: event_types, events_per_type: 15 },
    Load { types_per_priority: |_| 3, events_per_type: 6000 },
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
        let ratio = on.iter().sum::<f64>() / off.iter().sum::<f64>();
        let (percent, least) = (100.0 * ratio, 100.0 * MIN_RATIO);
        report.verdict(
            ratio >= MIN_RATIO,
            format!("the relay keeps {percent:.1} % of its throughput; {least} % is needed"),
        );
    }
    Ok(())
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
    settings.is_throttled = is_throttled;
    let _replicas = settings.two_replicas(site).await?;
    rig.ledger.all_arrive(PATIENCE).await?;
    let arrivals: Vec<_> = rig.ledger.entries().iter().filter_map(|entry| entry.arrived).collect();
    let (first, last) = arrivals.iter().min().zip(arrivals.iter().max()).context("nothing arrived")?;
    Ok(arrivals.len() as f64 / (*last - *first).as_secs_f64())
}
