//! Ways in which events could go missing with nobody the wiser.

use std::time::Duration;

use anyhow::ensure;
use lapin::options::QueueDeleteOptions;
use serde_json::json;
use tidegate::Priority::{Bulk, Critical, Normal};
use tokio::time::sleep;

use crate::nats::{NatsOptions, STREAM};
use crate::process::{PATIENCE, wait_until};
use crate::replica::Settings;
use crate::rig::{Rig, route};
use crate::site::Site;

pub async fn expiry_is_foreseen_and_counted(site: &Site) -> anyhow::Result<()> {
    const EVENTS: usize = 90;
    let rig = Rig::with_nats(site, NatsOptions::stream(json!({ "max_age": 3_600_000_000_000_u64 }))).await?;
    // Over the limit for bulk events, and under that for the others.
    rig.fill(&rig.name, 150).await?;
    rig.producer.land(Bulk, EVENTS, 3).await;
    rig.producer.land(Critical, 10, 1).await;
    let replica = Settings { max_depth: 100, ..rig.settings(site) }.replica(site).await?;
    let lost = |priority: &str, count: usize| {
        format!(r#"tidegate_relay_events_total{{priority="{priority}",outcome="lost"}} {count}"#)
    };
    let bulk = |name: &str| format!(r#"tidegate_relay_{name}{{priority="bulk"}}"#);
    replica.shows(&format!("{} {EVENTS}", bulk("backlog_events"))).await?;
    replica.shows_that(&bulk("oldest_event_age_seconds"), |age| (2.0..600.0).contains(&age)).await?;
    replica.shows_that(&bulk("retention_used_ratio"), |used| (2.0..600.0).contains(&(used * 3600.0))).await?;
    replica.shows(&lost("bulk", 0)).await?;
    rig.depth_reaches(160).await?;

    // Shortened only now, so that a slow machine cannot miss the time before the loss.
    rig.nats.change_stream(json!({ "max_age": 1_000_000_000, "duplicate_window": 1_000_000_000 })).await?;
    replica.shows(&lost("bulk", EVENTS)).await?;
    replica.shows(&format!("{} 0", bulk("backlog_events"))).await?;
    replica.shows(&lost("critical", 0)).await?;
    replica.logs("bulk events before they were relayed").await
}

pub async fn an_unreadable_queue_holds_bulk(site: &Site) -> anyhow::Result<()> {
    const EVENTS: usize = 20;
    let (rig, watched) = (Rig::new(site).await?, site.unique("watched"));
    rig.declare_queue(&watched, None).await?;
    let replica = Settings { queue: watched.clone(), ..rig.settings(site) }.replica(site).await?;
    let _consumer = rig.consume(None);
    rig.channel.queue_delete(watched.as_str().into(), QueueDeleteOptions::default()).await?;
    replica.logs("NOT_FOUND").await?;
    // Until the last good reading has expired.
    sleep(Duration::from_millis(2500)).await;
    for priority in [Bulk, Normal, Critical] {
        rig.producer.land(priority, EVENTS, 2).await;
    }
    let others = async || rig.ledger.missing(Normal) + rig.ledger.missing(Critical) == 0;
    wait_until("the other events", PATIENCE, others).await?;
    sleep(Duration::from_secs(1)).await;
    ensure!(rig.ledger.missing(Bulk) == EVENTS, "bulk events passed");
    replica.shows("tidegate_relay_unreadable_queues 1").await?;

    rig.declare_queue(&watched, None).await?;
    rig.ledger.all_arrive(PATIENCE).await?;
    replica.shows("tidegate_relay_unreadable_queues 0").await?;
    let page = replica.get("/metrics").await?;
    let is_refusal = |line: &&str| line.starts_with("tidegate_rejected_total") && !line.ends_with(" 0");
    let refusals: Vec<&str> = page.lines().filter(is_refusal).collect();
    ensure!(refusals.is_empty(), "{refusals:?}");
    Ok(())
}

pub async fn a_routes_queue_is_watched(site: &Site) -> anyhow::Result<()> {
    let (rig, named) = (Rig::new(site).await?, site.unique("named"));
    let routes = route("bulk.>", Bulk, "") + &format!("routing_key = {named:?}\n");
    let replica = Settings { routes, ..rig.settings(site) }.replica(site).await?;
    rig.producer.land(Bulk, 20, 2).await;
    replica.shows("tidegate_relay_unreadable_queues 1").await?;

    rig.declare_queue(&named, None).await?;
    let _consumer = rig.consume_from(&named, None);
    rig.ledger.all_arrive(PATIENCE).await?;
    replica.shows("tidegate_relay_unreadable_queues 0").await
}

pub async fn a_rival_is_refused(site: &Site) -> anyhow::Result<()> {
    let (rig, elsewhere) = (Rig::new(site).await?, site.unique("elsewhere"));
    rig.declare_exchange(&elsewhere).await?;
    rig.bind(&rig.name, &elsewhere).await?;
    let to = |subject: &str, exchange: &str| Settings {
        routes: route(subject, Normal, exchange),
        ..rig.settings(site)
    };
    let (mut first, _consumer) = (to("normal.>", &rig.name).replica(site).await?, rig.consume(None));
    let rival = to("normal.*", &elsewhere);
    rival.fails(site, &["another relay", "consumer_prefix", &rig.name, &elsewhere]).await?;

    // Other subjects, or other consumers, take nothing from the first.
    let mut apart = to("bulk.>", &elsewhere).replica(site).await?;
    let own_prefix = Settings { more_for_nats: "consumer_prefix = 'own'".into(), ..rival.clone() };
    ensure!(
        own_prefix.replica(site).await?.process.terminate().await?.success(),
        "its own prefix is refused"
    );
    ensure!(first.process.terminate().await?.success(), "{}", first.process.log());
    let _successor = rival.replica(site).await?;
    rig.producer.land(Normal, 10, 2).await;
    rig.producer.land(Bulk, 10, 2).await;
    rig.ledger.all_arrive(PATIENCE).await?;
    ensure!(apart.process.is_running(), "{}", apart.process.log());
    Ok(())
}

pub async fn unrouted_subjects_are_counted(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    rig.producer.land(Normal, 3, 3).await;
    rig.producer.land(Bulk, 2, 2).await;
    for (subject, unrouted) in [("normal.type0", 4), ("normal.*", 2)] {
        let settings = Settings { routes: route(subject, Normal, &rig.name), ..rig.settings(site) };
        let replica = settings.replica(site).await?;
        replica.shows(&format!("tidegate_relay_unrouted_subjects {unrouted}")).await?;
        replica.logs(r#"no route matches "bulk.type1""#).await?;
    }
    Ok(())
}

pub async fn a_change_for_the_worse_is_shown(site: &Site) -> anyhow::Result<()> {
    let rig = Rig::new(site).await?;
    let replica = rig.settings(site).replica(site).await?;
    for (threshold, is_refused) in [(3_600_000_000_000_u64, 1), (0, 0)] {
        rig.nats.change_stream(json!({ "consumer_limits": { "inactive_threshold": threshold } })).await?;
        replica.shows(&format!("tidegate_relay_stream_refused {is_refused}")).await?;
    }
    replica.logs(&format!("stream \"{STREAM}\" sets consumer_limits")).await
}
