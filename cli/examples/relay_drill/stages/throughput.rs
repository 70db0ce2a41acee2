//! What the throttles cost when nothing is congested: a full log, and a consumer with no limit.
//!
//! A machine's speed drifts by more than the cost that is looked for. So each run with the throttles on is
//! compared only with its neighbour that has them off, and the median of many such pairs is judged.

use anyhow::Context;
use serde_json::json;
use tidegate::Priority;

use crate::nats::STREAM;
use crate::process::PATIENCE;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;
use crate::traffic::event_types;

const MIN_RATIO: f64 = 0.9;
/// About half a second of this consumer's work. The other stages' limit would be a hundredth of one.
const MAX_DEPTH: u32 = 5000;
const PAIRS: usize = 15;
/// Without this many of the pairs at each end, the rest span the true median 96 times in 100.
const OUTER_PAIRS: usize = 3;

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
        let rig = Rig::new(site).await?;
        let _consumer = rig.consume(None);
        // Not counted: it makes the consumers, which takes the disk's time whatever the throttles do.
        events_a_second(site, &rig, load, false).await?;
        let (mut on, mut off) = (Vec::new(), Vec::new());
        for pair in 0..PAIRS {
            for is_throttled in [pair % 2 == 0, pair % 2 != 0] {
                let rate = events_a_second(site, &rig, load, is_throttled).await?;
                (if is_throttled { &mut on } else { &mut off }).push(rate);
            }
        }
        let ratios = sorted(on.iter().zip(&off).map(|(on, off)| on / off).collect());
        let types: usize = Priority::ALL.map(load.types_per_priority).iter().sum();
        let [on, off] = [on, off].map(|rates| sorted(rates)[PAIRS / 2]);
        report.figure(format!("{types} types: {on:.0} events a second with the throttles on, {off:.0} off"));
        let [low, median, high] =
            [OUTER_PAIRS, PAIRS / 2, PAIRS - 1 - OUTER_PAIRS].map(|rank| 100.0 * ratios[rank]);
        let least = 100.0 * MIN_RATIO;
        report.verdict(
            median >= least,
            format!(
                "the relay keeps {median:.1} % of its throughput ({low:.0} to {high:.0}); {least} % is needed"
            ),
        );
    }
    Ok(())
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

/// From the first arrival to the last, with replicas that start cold.
async fn events_a_second(site: &Site, rig: &Rig, load: Load, is_throttled: bool) -> anyhow::Result<f64> {
    let earlier = rig.ledger.sent();
    for priority in Priority::ALL {
        let types = (load.types_per_priority)(priority);
        rig.producer.land(priority, types * load.events_per_type, types).await;
    }
    let mut settings = rig.settings(site);
    (settings.is_throttled, settings.max_depth) = (is_throttled, MAX_DEPTH);
    let [mut one, mut other] = settings.two_replicas(site).await?;
    rig.ledger.all_arrive(PATIENCE).await?;
    tokio::try_join!(one.process.terminate(), other.process.terminate())?;
    rig.nats.api(&format!("STREAM.PURGE.{STREAM}"), &json!({})).await?;
    let arrivals: Vec<_> = rig.ledger.entries()[earlier..].iter().filter_map(|entry| entry.arrived).collect();
    let (first, last) = arrivals.iter().min().zip(arrivals.iter().max()).context("nothing arrived")?;
    Ok(arrivals.len() as f64 / (*last - *first).as_secs_f64())
}
