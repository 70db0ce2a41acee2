//! A bulk campaign lands on a pipeline that is 60 % busy.

use std::cell::Cell;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::Value;
use tidegate::Priority;
use tokio::time::{sleep, timeout};

use crate::Scale;
use crate::ledger::Entry;
use crate::process::PATIENCE;
use crate::replica::Replica;
use crate::report::Report;
use crate::rig::{MAX_DEPTH, Rig};
use crate::site::Site;

const MAX_CRITICAL_P99: Duration = Duration::from_secs(1);
const MIN_BUSY: f64 = 0.85;
/// Above this the engine shuts out critical events too.
const DEPTH_BOUND: u32 = 4 * MAX_DEPTH;
/// However the machine stalls: beyond that depth, each of two replicas has at most its windows under way,
/// which are a third of the depth that stops each priority.
const DEPTH_BOUND_WITH_STALLS: u32 = DEPTH_BOUND + 2 * (4 + 2 + 1) * MAX_DEPTH / 3;
/// Long enough for the rates to be released, so that the campaign meets open gates.
const CALM: Duration = Duration::from_secs(5);
/// In a short drill the other events stop after this long. On a slow machine they would rightly keep the
/// campaign waiting for ever.
const SHORT_LIVE: Duration = Duration::from_secs(17);
const DEPTH_INTERVAL: Duration = Duration::from_millis(50);

struct Figures {
    landing: Duration,
    /// Until the last bulk event reached the consumer.
    backlog: Duration,
    critical_p50: Duration,
    critical_p99: Duration,
    normal_p99: Duration,
    busy: f64,
    deepest: u32,
    duplicates: usize,
    /// Bulk events that a typical critical one waited for, while most of the campaign was still to come.
    waited_for: usize,
}

pub async fn run(site: &Site, scale: Scale, report: &Report) -> anyhow::Result<()> {
    let on = measure(site, scale, true, report).await?;
    let off = if scale.compares { Some(measure(site, scale, false, report).await?) } else { None };
    let (events, capacity) = (scale.campaign_events(), scale.capacity);
    report.figure(format!("{events} bulk events, for a consumer that takes {capacity} a second"));
    let row = |name: &str, cell: &dyn Fn(&Figures) -> String| {
        report.figure(format!(
            "{name:<24}{:>14}{:>15}",
            cell(&on),
            off.as_ref().map_or("not run".into(), cell)
        ));
    };
    let seconds = |time: Duration| format!("{:.2} s", time.as_secs_f64());
    report.figure(format!("{:<24}{:>14}{:>15}", "", "throttles on", "throttles off"));
    row("critical p50", &|run| seconds(run.critical_p50));
    row("critical p99", &|run| seconds(run.critical_p99));
    row("normal p99", &|run| seconds(run.normal_p99));
    row("consumer busy", &|run| format!("{:.1} %", 100.0 * run.busy));
    row("deepest queue", &|run| run.deepest.to_string());
    row("campaign landed in", &|run| seconds(run.landing));
    row("campaign delivered in", &|run| seconds(run.backlog));
    row("duplicates", &|run| run.duplicates.to_string());
    // `measure` has waited for each of them.
    report.figure("every event arrived");
    let waited_for = on.waited_for;
    report.verdict(
        waited_for <= DEPTH_BOUND as usize,
        format!("critical events overtake the backlog: the median one waits for {waited_for} bulk events"),
    );
    let bound = if scale.is_timed { DEPTH_BOUND } else { DEPTH_BOUND_WITH_STALLS };
    report.verdict(on.deepest <= bound, format!("the queue never holds more than {bound}"));
    if !scale.is_timed {
        return Ok(());
    }
    report.verdict(
        on.critical_p99 <= MAX_CRITICAL_P99,
        format!("critical p99 is {MAX_CRITICAL_P99:?} or less"),
    );
    report.verdict(on.busy >= MIN_BUSY, format!("the consumer is {} % busy or more", 100.0 * MIN_BUSY));
    Ok(())
}

async fn measure(site: &Site, scale: Scale, is_throttled: bool, report: &Report) -> anyhow::Result<Figures> {
    let rig = Rig::new(site).await?;
    let mut settings = rig.settings(site);
    settings.is_throttled = is_throttled;
    let replicas = settings.two_replicas(site).await?;
    let _consumer = rig.consume(Some(scale.capacity));
    // A pipeline that has run for a while knows its event types.
    rig.producer.land_every_type().await;
    rig.ledger.all_arrive(PATIENCE).await?;

    let campaign = async {
        sleep(CALM).await;
        let started = Instant::now();
        let has_landed = Cell::new(false);
        let landing = async {
            rig.producer.land(Priority::Bulk, scale.campaign_events(), scale.campaign_types).await;
            has_landed.set(true);
            Ok(started.elapsed())
        };
        let traced = (site.trace && is_throttled).then_some((&replicas[0], report));
        let (landing, deepest) = tokio::try_join!(landing, follow_backlog(&rig, &has_landed, traced))?;
        anyhow::Ok((started, landing, deepest))
    };
    let (mut campaign, live_for) = (pin!(campaign), if scale.is_timed { Duration::MAX } else { SHORT_LIVE });
    let (started, landing, deepest) =
        match rig.producer.live(scale.capacity, timeout(live_for, &mut campaign)).await {
            Ok(ended) => ended?,
            Err(_) => campaign.await?,
        };
    rig.ledger.all_arrive(PATIENCE).await?;

    let entries = rig.ledger.entries();
    let bulk = entries.iter().filter(|entry| entry.priority == Priority::Bulk);
    let ended = bulk.filter_map(|entry| entry.arrived).max().context("no bulk event arrived")?;
    let served =
        entries.iter().filter(|entry| entry.arrived.is_some_and(|at| (started..=ended).contains(&at)));
    let latency = |priority, share| percentile(&entries, priority, started, share);
    Ok(Figures {
        landing,
        backlog: ended - started,
        critical_p50: latency(Priority::Critical, 0.5)?,
        critical_p99: latency(Priority::Critical, 0.99)?,
        normal_p99: latency(Priority::Normal, 0.99)?,
        busy: served.count() as f64 / (f64::from(scale.capacity) * (ended - started).as_secs_f64()),
        deepest,
        duplicates: rig.ledger.duplicates(),
        waited_for: bulk_waited_for(&entries, started)?,
    })
}

/// Returns the queue's greatest depth, once every bulk event has arrived.
async fn follow_backlog(
    rig: &Rig,
    has_landed: &Cell<bool>,
    traced: Option<(&Replica, &Report)>,
) -> anyhow::Result<u32> {
    let started = Instant::now();
    let (mut last_left, mut changed_at) = (0, started);
    let (mut deepest, mut seconds_traced) = (0, 0);
    loop {
        sleep(DEPTH_INTERVAL).await;
        let (depth, left) = (rig.depth().await?, rig.ledger.missing(Priority::Bulk));
        deepest = deepest.max(depth);
        if has_landed.get() && left == 0 {
            return Ok(deepest);
        }
        if left != last_left {
            (last_left, changed_at) = (left, Instant::now());
        }
        ensure!(
            changed_at.elapsed() < PATIENCE,
            "{left} bulk events are left, and none came in {PATIENCE:?}"
        );
        if let Some((replica, report)) = traced
            && started.elapsed().as_secs() >= seconds_traced
        {
            let (critical, engine) =
                (rig.ledger.missing(Priority::Critical), describe_engine(replica).await?);
            report.figure(format!(
                "{seconds_traced:>3} s  depth {depth:>4} (most {deepest})  bulk left {left:>5}  \
                 critical on the way {critical:>3}  {engine}"
            ));
            seconds_traced += 1;
        }
    }
}

async fn describe_engine(replica: &Replica) -> anyhow::Result<String> {
    let snapshot: Value = serde_json::from_str(&replica.get("/snapshot").await?)?;
    let classes = snapshot["classes"].as_array().context("a snapshot without classes")?;
    let lowest_rate = |priority: Priority| {
        let ours = classes.iter().filter(|class| class["priority"] == priority.as_str());
        format!("{:.1e}", ours.filter_map(|class| class["rate"].as_f64()).fold(f64::NAN, f64::min))
    };
    let signal = &snapshot["signal"];
    Ok(format!(
        "lowest rates {}  {} {}",
        Priority::ALL.map(lowest_rate).join(" "),
        signal["mode"],
        signal["cause"]
    ))
}

/// A count, not a time, so a slow machine does not change it.
fn bulk_waited_for(entries: &[Entry], since: Instant) -> anyhow::Result<usize> {
    let of = |priority| entries.iter().filter(move |entry| entry.priority == priority && entry.sent >= since);
    let mut arrivals: Vec<Instant> = of(Priority::Bulk).filter_map(|entry| entry.arrived).collect();
    arrivals.sort();
    let before = |moment: Instant| arrivals.partition_point(|at| *at < moment);
    let early = of(Priority::Critical).filter(|entry| before(entry.sent) < arrivals.len() / 2);
    let mut counts: Vec<usize> =
        early.filter_map(|entry| Some(before(entry.arrived?) - before(entry.sent))).collect();
    counts.sort_unstable();
    counts.get(counts.len() / 2).copied().context("no critical event was sent during the campaign")
}

/// Of the time from the producer to the end of the consumer's work, for events sent from `since` on.
fn percentile(entries: &[Entry], priority: Priority, since: Instant, share: f64) -> anyhow::Result<Duration> {
    let ours = entries.iter().filter(|entry| entry.priority == priority && entry.sent >= since);
    let mut latencies: Vec<Duration> = ours.filter_map(|entry| Some(entry.arrived? - entry.sent)).collect();
    latencies.sort();
    let rank = (share * latencies.len() as f64).ceil() as usize;
    latencies.get(rank.saturating_sub(1)).copied().with_context(|| format!("no {priority} event was sent"))
}
