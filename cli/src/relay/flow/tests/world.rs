//! Replicas of the real pumps and the real engine, between the models, on a paused clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use tidegate::{Engine, ManualClock, Priority};
use tokio::sync::watch;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep, timeout};

use super::dice::{Dice, Nature};
use super::log::{Log, ModelConsumer};
use super::rabbit::{CHANNELS, ModelBroker, Rabbit};
use crate::relay::flow::depths::{Depths, READING_EXPIRY, READING_INTERVAL};
use crate::relay::flow::gate::{Gate, LinkState};
use crate::relay::flow::pace::RefusalBudget;
use crate::relay::flow::ports::Destination;
use crate::relay::flow::publisher::Publisher;
use crate::relay::flow::pump::{Pump, Shared, Shutdown};
use crate::relay::flow::window::{Window, keep_refilled};
use crate::relay::routes::Route;
use crate::relay::tally::Tallies;

pub const MAX_DEPTH: u32 = 150;
const LATENCY_TARGET: Duration = Duration::from_secs(1);

pub struct World {
    pub dice: Rc<Dice>,
    pub rabbit: Rc<Rabbit>,
    pub types: Vec<(Priority, &'static str, Rc<Log>)>,
    pub queue: Rc<Queue>,
    /// For what the relay must do whatever the law decides.
    pub is_law_off: Cell<bool>,
    sent: RefCell<Vec<(Nature, Instant)>>,
}

/// The watched queue's consumer.
#[derive(Default)]
pub struct Queue {
    /// Events a second. `None` for no limit.
    pub capacity: Cell<Option<usize>>,
    pub deepest: Cell<usize>,
    /// When each event was first consumed.
    pub arrived: RefCell<BTreeMap<u64, Instant>>,
    consumed: Cell<usize>,
}

pub struct Replica {
    pub shutdown: Shutdown,
    pub engine: Engine,
    pumps: JoinSet<()>,
    link: watch::Sender<LinkState<ModelBroker>>,
    publisher: Arc<Publisher<ModelBroker>>,
    recorder: PrometheusRecorder,
    _chores: JoinSet<()>,
}

/// Runs `test` in a world with one event type for each priority and exchange given.
pub fn run(seed: u64, types: &[(Priority, &'static str)], test: impl AsyncFnOnce(&World)) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let world = World {
            dice: Rc::new(Dice::new(seed)),
            rabbit: Rc::default(),
            types: types.iter().map(|&(priority, exchange)| (priority, exchange, Log::new())).collect(),
            queue: Rc::default(),
            is_law_off: Cell::new(false),
            sent: RefCell::default(),
        };
        tokio::task::spawn_local(consume(world.rabbit.clone(), world.queue.clone()));
        test(&world).await;
    });
}

async fn consume(rabbit: Rc<Rabbit>, queue: Rc<Queue>) {
    const STEPS_PER_SECOND: usize = 50;
    loop {
        sleep(Duration::from_secs(1) / STEPS_PER_SECOND as u32).await;
        let taken = rabbit.taken.borrow();
        let waiting = &taken[queue.consumed.get()..];
        queue.deepest.set(queue.deepest.get().max(waiting.len()));
        for (sequence, _) in
            waiting.iter().take(queue.capacity.get().map_or(usize::MAX, |it| it / STEPS_PER_SECOND))
        {
            queue.arrived.borrow_mut().entry(*sequence).or_insert_with(Instant::now);
            queue.consumed.set(queue.consumed.get() + 1);
        }
    }
}

impl World {
    /// Returns the events' sequences.
    pub fn send(&self, kind: usize, nature: Nature, count: usize) -> Vec<u64> {
        let sent = &mut *self.sent.borrow_mut();
        let sequences: Vec<u64> = (sent.len() as u64..).take(count).collect();
        for &sequence in &sequences {
            sent.push((nature, Instant::now()));
            self.types[kind].2.append(sequence, nature);
        }
        sequences
    }

    /// The longest that one of these took from the log to the consumer. `Duration::MAX` if one is missing.
    pub fn slowest(&self, sequences: &[u64]) -> Duration {
        let (sent, arrived) = (self.sent.borrow(), self.queue.arrived.borrow());
        let took = |sequence: &u64| {
            arrived.get(sequence).map_or(Duration::MAX, |at| *at - sent[*sequence as usize].1)
        };
        sequences.iter().map(took).max().unwrap_or_default()
    }

    pub fn all_of(&self, nature: Nature) -> Vec<u64> {
        (0..)
            .zip(self.sent.borrow().iter())
            .filter(|(_, sent)| sent.0 == nature)
            .map(|(index, _)| index)
            .collect()
    }

    pub fn duplicates(&self) -> usize {
        self.rabbit.taken.borrow().len() - self.queue.arrived.borrow().len()
    }

    pub fn replica(&self) -> Replica {
        let clock = ManualClock::new();
        let builder = Engine::builder().clock(clock.clone()).latency_target(LATENCY_TARGET);
        let (engine, mut controller) = builder.shadow(self.is_law_off.get()).build_manual().unwrap();
        let sensor = engine.sensor("queue", READING_EXPIRY).unwrap();
        let depths = Depths::new([MAX_DEPTH, MAX_DEPTH]);
        let windows = Priority::ALL.map(|priority| Window::new(priority, Some(MAX_DEPTH)));
        let mut chores = JoinSet::new();
        chores.spawn_local(keep_refilled(windows.to_vec(), depths.clone()));
        let (rabbit, queue, readings) = (self.rabbit.clone(), self.queue.clone(), depths.clone());
        chores.spawn_local(async move {
            let mut tick_at = Duration::ZERO;
            loop {
                let depth = (rabbit.taken.borrow().len() - queue.consumed.get()) as u32;
                sensor.level(depth.into(), MAX_DEPTH.into()).unwrap();
                readings.record(0, depth, Instant::now());
                readings.record(1, if rabbit.is_full.get() { 10 } else { 0 }, Instant::now());
                if clock.now() >= tick_at {
                    tick_at = clock.now() + controller.tick();
                }
                sleep(READING_INTERVAL).await;
                clock.advance(READING_INTERVAL);
            }
        });
        let (publisher, recorder) = (self.connect(), PrometheusBuilder::new().build_recorder());
        let (link, tallies) =
            (watch::Sender::new(LinkState::Usable(publisher.clone())), Tallies::new(&recorder));
        let shared = Shared { depths, budget: RefusalBudget::default(), shutdown: Shutdown::default() };
        let mut pumps = JoinSet::new();
        for (kind, &(priority, exchange, ref log)) in self.types.iter().enumerate() {
            let subject = format!("type{kind}");
            let (routing_key, min_rate, max_rate, burst) = Default::default();
            let route = Route { priority, exchange: exchange.into(), routing_key, min_rate, max_rate, burst };
            let class = route.class(&engine, &subject).unwrap();
            let gate = Gate { class, window: windows[priority as usize].clone(), link: link.subscribe() };
            let to =
                Destination { subject: subject.into(), exchange: exchange.into(), routing_key: "".into() };
            let (rabbit, dice) = (self.rabbit.clone(), self.dice.clone());
            let consumer = ModelConsumer { log: log.clone(), rabbit, dice, request: None };
            let seed = self.dice.number(0..usize::MAX) as u64;
            pumps.spawn_local(
                Pump::new(consumer, gate, to, tallies.of(priority).clone(), &shared, seed).run(),
            );
        }
        chores.spawn_local(async move {
            let _kept = shared.budget;
            std::future::pending().await
        });
        Replica { shutdown: shared.shutdown, engine, pumps, link, publisher, recorder, _chores: chores }
    }

    #[expect(
        clippy::arc_with_non_send_sync,
        reason = "the pump takes an `Arc`, and the model has one thread"
    )]
    fn connect(&self) -> Arc<Publisher<ModelBroker>> {
        let broker =
            ModelBroker { rabbit: self.rabbit.clone(), dice: self.dice.clone(), is_connected: true.into() };
        Arc::new(Publisher::new(broker, CHANNELS))
    }
}

impl Replica {
    pub fn lose_link(&self) {
        self.publisher.broker().is_connected.set(false);
        self.link.send_replace(LinkState::Lost);
    }

    pub fn block_link(&self) {
        self.link.send_replace(LinkState::Blocked);
    }

    pub fn mend_link(&mut self, world: &World) {
        if !self.publisher.broker().is_connected.get() {
            self.publisher = world.connect();
        }
        self.link.send_replace(LinkState::Usable(self.publisher.clone()));
    }

    pub fn stuck_types(&self) -> usize {
        let page = self.recorder.handle().render();
        let series = page.lines().filter(|line| line.starts_with("tidegate_relay_stuck_types"));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
    }

    /// Drains, and abandons what is left after `patience`.
    pub async fn stop(mut self, patience: Duration) {
        self.shutdown.drain.cancel();
        sleep(patience).await;
        self.shutdown.abandon.cancel();
        let ending = async {
            while let Some(ended) = self.pumps.join_next().await {
                ended.unwrap();
            }
        };
        timeout(Duration::from_secs(2), ending).await.expect("a pump outlives the shutdown");
    }
}

/// As with `kill -9`. An assertion that failed in one of its pumps fails the test.
impl Drop for Replica {
    fn drop(&mut self) {
        while let Some(ended) = self.pumps.try_join_next() {
            assert!(ended.is_ok() || std::thread::panicking(), "{ended:?}");
        }
    }
}
