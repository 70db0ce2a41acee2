//! Behaviour that only the real brokers can confirm. Each check has a pipeline of its own.

mod access;
mod delivery;
mod losses;
mod streams;
mod stuck;
mod waiting;

use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, stream};

use crate::report::Report;
use crate::site::Site;

/// Most checks wait more than they work.
const AT_ONCE: usize = 6;

type Check<'a> = (&'static str, LocalBoxFuture<'a, anyhow::Result<()>>);

fn check<'a>(claim: &'static str, run: impl Future<Output = anyhow::Result<()>> + 'a) -> Check<'a> {
    (claim, run.boxed_local())
}

/// `only` picks the checks whose claim holds that text.
pub async fn run(site: &Site, only: &str, report: &Report) -> anyhow::Result<()> {
    let mut checks = vec![
        check(
            "events that max_age removes are shown before, and counted after",
            losses::expiry_is_foreseen_and_counted(site),
        ),
        check(
            "a queue that cannot be read holds back bulk events alone, and no refusal is counted",
            losses::an_unreadable_queue_holds_bulk(site),
        ),
        check(
            "a queue that only a route names may come after the start, and is then watched",
            losses::a_routes_queue_is_watched(site),
        ),
        check(
            "a second relay with another destination is refused, until the first stops",
            losses::a_rival_is_refused(site),
        ),
        check("subjects with no route are counted", losses::unrouted_subjects_are_counted(site)),
        check(
            "unreadable headers are named and counted, and hold up no other event",
            stuck::unreadable_events_are_kept_apart(site),
        ),
        check(
            "body, headers and id pass through, in order, and /metrics is served",
            delivery::events_pass_through(site),
        ),
        check(
            "unroutable, nacked and oversized events wait in the log, and block nothing else",
            delivery::refused_events_wait(site),
        ),
        check(
            "SIGTERM drains, and a restart with other priorities neither loses nor replays",
            delivery::sigterm_drains(site),
        ),
        check("good events pass 20 and 1,100 bad ones of their type", stuck::good_events_pass_bad_ones(site)),
        check("nothing is retried while a watched queue is full", stuck::a_full_queue_gets_no_retry(site)),
        check(
            "a replica that loses RabbitMQ hands its events back",
            stuck::a_cut_off_replica_hands_back(site),
        ),
        check("a watched queue that is a stream is named", stuck::a_watched_stream_is_named(site)),
        check(
            "interest retention loses nothing behind a gate that is shut at the start",
            streams::interest_keeps_events_behind_a_shut_gate(site),
        ),
        check(
            "a consumer that would lose events is refused by name, and its limits are kept to",
            streams::unfit_consumers_are_refused(site),
        ),
        check("ids do not repeat when the stream is made anew", streams::ids_outlive_the_stream(site)),
        check("a type over max_consumers is named and counted", streams::too_many_types_are_named(site)),
        check("a consumer's inactive_threshold is removed", streams::an_inherited_expiry_is_removed(site)),
        check(
            "subjects that come during a listing cause no error",
            streams::new_subjects_cause_no_error(site),
        ),
        check(
            "a second prefix on a work-queue stream is named",
            streams::a_second_prefix_on_a_work_queue_is_named(site),
        ),
        check(
            "TLS works with both brokers, and fails with an unknown authority or no client certificate",
            access::tls_works(site),
        ),
        check(
            "NATS takes a password, a token, an nkey and a .creds file, and none is logged",
            access::logins_work(site),
        ),
        check(
            "a wrong address, login, stream or queue is named, and no password is",
            access::wrong_settings_are_named(site),
        ),
        check(
            "the listed rights suffice, and a missing right to ack is named",
            access::the_listed_rights_suffice(site),
        ),
        check("max_request_batch and channel_max are kept to", access::the_brokers_limits_are_kept_to(site)),
        check(
            "a class that is shut for twice the ack deadline causes no redelivery",
            waiting::shut_class_causes_no_redelivery(site),
        ),
    ];
    for (minor, newer) in [
        (
            10,
            check(
                "a stream that expires its consumers is refused",
                streams::expiring_positions_are_refused(site),
            ),
        ),
        (
            10,
            check(
                "a stream that changes to a refused setting is shown",
                losses::a_change_for_the_worse_is_shown(site),
            ),
        ),
        (
            12,
            check(
                "delete markers and schedules are not relayed",
                streams::the_servers_notices_are_not_relayed(site),
            ),
        ),
    ] {
        if site.has_nats(2, minor) {
            checks.push(newer);
        } else if newer.0.contains(only) {
            report.figure(format!("not run before NATS 2.{minor}: {}", newer.0));
        }
    }
    // Alone, since an alarm stops the whole broker.
    let alarm = check(
        "a memory alarm of twice the ack deadline causes none, with events in hand",
        waiting::alarm_causes_no_redelivery(site),
    );
    let mut count = 0;
    for group in [checks, vec![alarm]] {
        let chosen = group.into_iter().filter(|(claim, _)| claim.contains(only));
        let mut results =
            stream::iter(chosen).map(async |(claim, run)| (claim, run.await)).buffer_unordered(AT_ONCE);
        while let Some((claim, result)) = results.next().await {
            count += 1;
            match result {
                Ok(()) => report.verdict(true, claim),
                Err(error) => report.verdict(false, format!("{claim}: {error:#}")),
            }
        }
    }
    anyhow::ensure!(count > 0, "no check has {only:?} in its claim");
    Ok(())
}
