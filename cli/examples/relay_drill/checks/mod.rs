//! Behaviour that only the real brokers can confirm. Each check has a pipeline of its own.

mod access;
mod delivery;
mod waiting;

use crate::report::Report;
use crate::site::Site;

pub async fn run(site: &Site, report: &Report) -> anyhow::Result<()> {
    let tell = |claim: &str, result: anyhow::Result<()>| match result {
        Ok(()) => report.verdict(true, claim),
        Err(error) => report.verdict(false, format!("{claim}: {error:#}")),
    };
    let (intact, refused, drained, tls, logins, wrong, shut) = tokio::join!(
        delivery::events_pass_through(site),
        delivery::refused_events_wait(site),
        delivery::sigterm_drains(site),
        access::tls_works(site),
        access::logins_work(site),
        access::wrong_settings_are_named(site),
        waiting::shut_class_causes_no_redelivery(site),
    );
    tell("body, headers and id pass through, in order, and /metrics is served", intact);
    tell("unroutable, nacked and oversized events wait in the log, and block nothing else", refused);
    tell("SIGTERM drains, and a restart with other priorities neither loses nor replays", drained);
    tell("TLS works with both brokers, and fails with an unknown authority or no client certificate", tls);
    tell("NATS takes a password, a token, an nkey and a .creds file, and none is logged", logins);
    tell("a wrong address, login, stream or queue is named, and no password is", wrong);
    tell("a class that is shut for twice the ack deadline causes no redelivery", shut);
    // Alone, since an alarm stops the whole broker.
    let alarm = waiting::alarm_causes_no_redelivery(site).await;
    tell("nor does a memory alarm of that length, with events in hand", alarm);
    Ok(())
}
