//! Two services in a row, on real sockets, with the default law and no setting.
//!
//! Time moves only when every request is answered, waits in a layer or is queued for a worker, so a busy machine makes the test
//! slower and changes nothing else.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use tidegate::Priority::{self, Bulk, Critical};
use tidegate::client::ThrottleLayer;
use tidegate::http::AdmissionLayer;
use tokio::sync::{mpsc, oneshot};
use tower::{Layer, ServiceExt};

use crate::support::{Rig, http_client, serve, until};

/// The second service finishes one request for each worker in each step: 200 a second.
const STEP: Duration = Duration::from_millis(20);
const WORKERS: usize = 4;
const HEALTHY_STEPS: usize = 150;
const FLOOD_STEPS: usize = 300;
/// With one critical request a step, the flood is three times the capacity.
const FLOOD_BULK_PER_STEP: usize = 11;
/// An answer that takes longer is a failure.
const DEADLINE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Front {
    Sheds,
    OnlyForwards,
}

enum Event {
    Queued(oneshot::Sender<()>),
    Answered { priority: Priority, step: usize, status: StatusCode },
}

async fn serve_back(rig: &Rig, trusting: bool, events: mpsc::UnboundedSender<Event>) -> String {
    let work = async move || {
        let (finish, finished) = oneshot::channel();
        events.send(Event::Queued(finish)).unwrap();
        finished.await.unwrap();
    };
    let [critical, normal, bulk] =
        Priority::ALL.map(|priority| rig.engine.class(priority.as_str(), priority).unwrap());
    let layer = AdmissionLayer::new(normal).trust_priority([critical, bulk], move |_| trusting);
    serve(Router::new().fallback(work).layer(layer)).await
}

async fn serve_front(serving: &Rig, calling: &Rig, back_url: String) -> String {
    let [critical, bulk] =
        [Critical, Bulk].map(|priority| calling.engine.class(priority.as_str(), priority).unwrap());
    let client = ThrottleLayer::new(bulk).follow_priority([critical]).send_priority().layer(http_client());
    let forward = async move || {
        let request = reqwest::Request::new(http::Method::GET, back_url.parse().unwrap());
        client.oneshot(request).await.map_or(StatusCode::SERVICE_UNAVAILABLE, |response| response.status())
    };
    let app = [Critical, Bulk].into_iter().fold(Router::new(), |app, priority| {
        let layer = AdmissionLayer::new(serving.engine.class(priority.as_str(), priority).unwrap());
        app.route(&format!("/{priority}"), get(forward.clone()).layer(layer))
    });
    serve(app).await
}

/// The share of the flood's critical requests that succeeded in time, and goodput as a share of capacity.
async fn flood(front: Front, trusting: bool) -> (f64, f64) {
    let mut rigs = [Rig::new(), Rig::new(), Rig::new()];
    rigs[1..].iter().for_each(|rig| rig.engine.set_shadow(front == Front::OnlyForwards));
    let (report, mut events) = mpsc::unbounded_channel();
    let back_url = serve_back(&rigs[0], trusting, report.clone()).await;
    let url = serve_front(&rigs[1], &rigs[2], back_url).await;
    let client = http_client();

    let mut queue = std::collections::VecDeque::<oneshot::Sender<()>>::new();
    let (mut critical, mut bulk) = (0, 0);
    let flood = HEALTHY_STEPS..HEALTHY_STEPS + FLOOD_STEPS;
    let (mut now, mut unanswered) = (0, 0);
    while now < flood.end || unanswered > 0 {
        rigs.iter_mut().for_each(|rig| rig.advance(STEP));
        let mut finishing = WORKERS.min(queue.len());
        let arrivals = match now {
            ..HEALTHY_STEPS => 2,
            _ if flood.contains(&now) => 1 + FLOOD_BULK_PER_STEP,
            _ => 0,
        };
        // The critical request takes each place among a step's arrivals in turn.
        let mut priorities = (0..arrivals).map(|place| if place == now % arrivals { Critical } else { Bulk });
        loop {
            let is_settled = || {
                while let Ok(event) = events.try_recv() {
                    match event {
                        Event::Queued(finish) => queue.push_back(finish),
                        Event::Answered { priority, step, status } => {
                            assert!(matches!(status.as_u16(), 200 | 503), "{status}");
                            unanswered -= 1;
                            if status == 200
                                && flood.contains(&step)
                                && STEP * (now - step) as u32 <= DEADLINE
                            {
                                *(if priority == Critical { &mut critical } else { &mut bulk }) += 1;
                            }
                        }
                    }
                }
                let classes = rigs.iter().flat_map(|rig| rig.engine.snapshot().classes);
                unanswered == queue.len() + classes.map(|class| class.waiters as usize).sum::<usize>()
            };
            until("all requests are at rest", is_settled).await;
            if finishing > 0 {
                finishing -= 1;
                queue.pop_front().unwrap().send(()).unwrap();
            } else if let Some(priority) = priorities.next() {
                let (response, report) = (client.get(format!("{url}/{priority}")).send(), report.clone());
                unanswered += 1;
                tokio::spawn(async move {
                    let status = response.await.map_or(StatusCode::BAD_GATEWAY, |response| response.status());
                    report.send(Event::Answered { priority, step: now, status }).unwrap();
                });
            } else {
                break;
            }
        }
        now += 1;
    }
    let shares = (
        f64::from(critical) / FLOOD_STEPS as f64,
        f64::from(critical + bulk) / (FLOOD_STEPS * WORKERS) as f64,
    );
    println!("{front:?}, trusting {trusting}: critical {:.3}, goodput {:.3}", shares.0, shares.1);
    shares
}

#[tokio::test]
async fn critical_requests_succeed_end_to_end_while_bulk_floods_the_second_service() {
    let (critical, goodput) = flood(Front::Sheds, true).await;
    assert!(critical >= 0.99 && goodput >= 0.85, "{critical}, {goodput}");
}

#[tokio::test]
async fn the_header_alone_lets_the_second_service_keep_critical_requests() {
    let (critical, goodput) = flood(Front::OnlyForwards, true).await;
    assert!(critical >= 0.99 && goodput >= 0.85, "{critical}, {goodput}");
    let (critical, _) = flood(Front::OnlyForwards, false).await;
    assert!(critical < 0.9, "{critical}");
}
