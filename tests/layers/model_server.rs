//! Chat beside a batch flood, in front of a model server that sends its head at once and then streams.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use http_body::Frame;
use http_body_util::BodyExt;
use tidegate::Priority::{self, Bulk, Critical};
use tidegate::{Engine, EngineBuilder};
use tokio::sync::mpsc::UnboundedSender;

use crate::order::{Answer, Guarded, Handler, Side};
use crate::support::{Rig, millis, piped_body};

const SLOTS: usize = 8;
const STEPS_PER_SECOND: u32 = 20;
const WARM_UP: Duration = Duration::from_secs(30);
const RUN: Duration = Duration::from_secs(400);

type Tokens = UnboundedSender<Frame<Bytes>>;

struct Caller {
    priority: Priority,
    /// `None` once its first token has come.
    leaves_at: Option<Duration>,
    answer: Answer,
    body: Option<Body>,
}

impl Caller {
    /// Ends with whether it was served.
    fn poll(&mut self, now: Duration) -> Option<bool> {
        if self.body.is_none() {
            match (&mut self.answer).now_or_never() {
                Some(None) => return Some(false),
                body => self.body = body.flatten(),
            }
        }
        while let Some(frame) = self.body.as_mut().and_then(|body| body.frame().now_or_never()) {
            match frame {
                Some(_) => self.leaves_at = None,
                None => return Some(true),
            }
        }
        self.leaves_at.is_some_and(|time| now >= time).then_some(false)
    }
}

/// The share of chat that is served, and that of the slots which are at work.
fn flood(builder: EngineBuilder, side: Side, seed: u64) -> (f64, f64) {
    let mut rig = Rig::from(builder);
    let queue = Arc::new(Mutex::new(VecDeque::<Tokens>::new()));
    let arrivals = queue.clone();
    let model = Handler(Arc::new(move |_| {
        let (tokens, body) = piped_body();
        arrivals.lock().unwrap().push_back(tokens);
        body
    }));
    let guarded = Guarded::new(&rig.engine, side, model);
    let (mut random, mut callers, mut slots) = (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new());
    let (mut chats, mut served, mut busy, mut steps) = (0.0, 0.0, 0.0, 0.0);
    while rig.clock.now() < RUN {
        let now = rig.clock.now();
        let batch_rate = if now < WARM_UP { 0.2 } else { 4.0 };
        for (priority, per_second, timeout) in [(Critical, 0.8, 5), (Bulk, batch_rate, 60)] {
            if random.f64() * f64::from(STEPS_PER_SECOND) < per_second {
                let leaves_at = Some(now + Duration::from_secs(timeout));
                callers.push(Caller {
                    priority,
                    leaves_at,
                    answer: guarded.send(priority, "any"),
                    body: None,
                });
            }
        }
        slots.retain(|(tokens, end): &(Tokens, Duration)| {
            now < *end && tokens.send(Frame::data("a".into())).is_ok()
        });
        callers.retain_mut(|caller| {
            let Some(is_served) = caller.poll(now) else { return true };
            if caller.priority == Critical && now > WARM_UP {
                (chats, served) = (chats + 1.0, served + f64::from(is_served));
            }
            false
        });
        while slots.len() < SLOTS
            && let Some(tokens) = queue.lock().unwrap().pop_front()
        {
            if !tokens.is_closed() {
                slots.push((tokens, now + millis(random.u64(1000..10_000))));
            }
        }
        if now > WARM_UP {
            (busy, steps) = (busy + slots.len() as f64, steps + 1.0);
        }
        rig.advance(Duration::from_secs(1) / STEPS_PER_SECOND);
    }
    let shares = (served / chats, busy / steps / SLOTS as f64);
    println!("{side:?}, seed {seed}: {:.3} of chat, {:.3} of the slots", shares.0, shares.1);
    shares
}

/// The means of several seeds, on either side.
fn floods(builder: fn() -> EngineBuilder) -> [(f64, f64); 2] {
    [Side::Http, Side::Client].map(|side| {
        let runs = (0..4).map(|seed| flood(builder(), side, seed));
        runs.fold((0.0, 0.0), |sum, run| (sum.0 + run.0 / 4.0, sum.1 + run.1 / 4.0))
    })
}

#[test]
fn told_the_slots_a_layer_serves_chat_and_keeps_them_at_work() {
    let shares = floods(|| Engine::builder().max_in_flight(SLOTS as u32));
    assert!(shares.iter().all(|(chat, slots)| *chat >= 0.97 && *slots >= 0.75), "{shares:?}");
}
