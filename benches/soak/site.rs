//! An engine whose classes come and go.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tidegate::{Cause, Controller, Engine, Priority, Sensor};

use crate::audit::{Audited, Event, STATED_PLACES, require};

const CLASSES: usize = 12;

/// The starved engine ticks for this long, and then misses its ticks for long enough to count as stalled.
const FED: Duration = Duration::from_secs(5);
const STARVED: Duration = Duration::from_secs(2);

/// Far longer than the few ticks that it takes to settle, on a loaded machine too.
const LONGEST_WIND_DOWN: Duration = Duration::from_secs(30);

pub struct Site {
    pub engine: Engine,
    pub sensor: Sensor,
    is_capped: bool,
    classes: Mutex<Vec<Arc<Audited>>>,
    classes_ever: AtomicU64,
}

impl Site {
    pub fn with_congestion_thread() -> Self {
        Self::new(Engine::builder().build().expect("no setting"), false)
    }

    pub fn with_stated_places() -> Self {
        Self::new(Engine::builder().max_in_flight(STATED_PLACES).build().expect("not zero"), true)
    }

    /// The operating system cannot be told to starve one thread, so the soak runs this one's loop.
    pub fn with_own_ticks() -> (Self, Controller) {
        let (engine, controller) = Engine::builder().build_manual().expect("no setting");
        (Self::new(engine, false), controller)
    }

    fn new(engine: Engine, is_capped: bool) -> Self {
        let sensor = engine.sensor("queue", Duration::from_millis(100)).expect("a new name");
        let site =
            Self { engine, sensor, is_capped, classes: Mutex::default(), classes_ever: AtomicU64::new(0) };
        *site.classes() = (0..CLASSES).map(|place| site.new_class(place)).collect();
        site
    }

    fn classes(&self) -> std::sync::MutexGuard<'_, Vec<Arc<Audited>>> {
        self.classes.lock().expect("no panic under this lock")
    }

    /// The places cover each priority with each kind of class.
    fn new_class(&self, place: usize) -> Arc<Audited> {
        let name = format!("class {}", self.classes_ever.fetch_add(1, Relaxed));
        let class = self.engine.class_builder(name, Priority::ALL[place % 3]);
        let class = match place / 3 {
            0 => class,
            1 => class.leases(false),
            2 => class.max_rate(500.0),
            _ => class.min_rate(1e6).max_rate(1e6),
        };
        Audited::new(class.build().expect("valid settings"), self.is_capped)
    }

    pub fn any_class(&self, random: &mut Rng) -> Arc<Audited> {
        Arc::clone(&self.classes()[random.usize(..CLASSES)])
    }

    /// The old class lives on until its last caller and its last permit are done.
    pub fn replace_a_class(&self, random: &mut Rng) {
        let place = random.usize(..CLASSES);
        let new = self.new_class(place);
        let old = std::mem::replace(&mut self.classes()[place], new);
        if random.bool() {
            old.class.close();
        }
    }

    /// States a figure for the whole engine, or more often takes it back.
    pub fn restate(&self, random: &mut Rng) {
        let stated = if self.is_capped || random.bool() {
            self.engine.set_max_rate((random.u8(..8) == 0).then(|| random.u32(500..50_000).into()))
        } else {
            self.engine.set_max_in_flight((random.u8(..4) == 0).then(|| random.u32(1..20)))
        };
        stated.expect("a valid figure");
    }

    pub fn tick_and_starve(&self, mut controller: Controller, over: &AtomicBool) {
        let mut fed_since = Instant::now();
        while !over.load(Relaxed) {
            let until_next = controller.tick();
            Event::Cut.note(
                (matches!(self.engine.signal().cause, Cause::Latency | Cause::Errors | Cause::Sensor(_)))
                    .into(),
            );
            if fed_since.elapsed() < FED {
                sleep(until_next);
                continue;
            }
            sleep(STARVED + 3 * until_next);
            require(self.engine.signal().stalled, || "a starved engine did not show as stalled".into());
            Event::StallSeen.note(1);
            fed_since = Instant::now();
        }
    }

    /// Once no caller is left: audits the last classes, and waits for the engine to agree that all is over.
    pub fn wind_down(&self) {
        self.classes().clear();
        let is_settled = || {
            let snapshot = self.engine.snapshot();
            snapshot.classes.is_empty() && snapshot.signal.in_flight == 0 && !snapshot.signal.stalled
        };
        let since = Instant::now();
        while !is_settled() && since.elapsed() < LONGEST_WIND_DOWN {
            sleep(Duration::from_millis(50));
        }
        // The signal shows a count below zero as zero. One permit tells the two apart.
        let probe =
            self.engine.class_builder("probe", Priority::Critical).shadow(true).build().expect("a new name");
        let permit = probe.try_admit();
        let signal = self.engine.signal();
        require(signal.in_flight == 1, || format!("one permit is out, but the engine says {signal:?}"));
        drop(permit);
    }
}
