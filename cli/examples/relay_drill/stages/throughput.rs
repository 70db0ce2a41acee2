//! What the throttles cost when nothing is congested: a full log, and a consumer with no limit.

use anyhow::Context;

use crate::process::PATIENCE;
use crate::report::Report;
use crate::rig::Rig;
use crate::site::Site;

const MIN_RATIO: f64 = 0.9;
const EVENTS_PER_TYPE: usize = 20;
/// Whether each run is throttled. In this order, a drift in the machine's speed favours neither.
const RUNS: [bool; 8] = [false, true, true, false, true, false, false, true];

pub async fn run(site: &Site, report: &Report) -> anyhow::Result<()> {
    let (mut on, mut off) = (Vec::new(), Vec::new());
    for is_throttled in RUNS {
        let rate = events_a_second(site, is_throttled).await?;
        (if is_throttled { &mut on } else { &mut off }).push(rate);
    }
    let mean = |rates: &[f64]| rates.iter().sum::<f64>() / rates.len() as f64;
    report.figure(format!("throttles on:  {:.0} events a second, the mean of {on:.0?}", mean(&on)));
    report.figure(format!("throttles off: {:.0} events a second, the mean of {off:.0?}", mean(&off)));
    let ratio = mean(&on) / mean(&off);
    let (percent, least) = (100.0 * ratio, 100.0 * MIN_RATIO);
    report.verdict(
        ratio >= MIN_RATIO,
        format!("the relay keeps {percent:.1} % of its throughput; {least} % is needed"),
    );
    Ok(())
}

/// From the first arrival to the last, with replicas that start cold.
async fn events_a_second(site: &Site, is_throttled: bool) -> anyhow::Result<f64> {
    let rig = Rig::new(site).await?;
    rig.producer.land_every_type(EVENTS_PER_TYPE).await;
    let _consumer = rig.consume(None);
    let mut settings = rig.settings(site);
    settings.is_throttled = is_throttled;
    let _replicas = settings.two_replicas(site).await?;
    rig.ledger.all_arrive(PATIENCE).await?;
    let arrivals: Vec<_> = rig.ledger.entries().iter().filter_map(|entry| entry.arrived).collect();
    let (first, last) = arrivals.iter().min().zip(arrivals.iter().max()).context("nothing arrived")?;
    Ok(arrivals.len() as f64 / (*last - *first).as_secs_f64())
}
