//! Short-lived threads that do, at random, everything that a caller can.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::audit::{Audited, End, Event, STATED_PLACES, Work, require};
use crate::entering::enter;
use crate::site::Site;

/// Permits wait for another thread until this many are handed over.
const HANDED_OVER: usize = 4;

thread_local! {
    static KEPT_UNTIL_EXIT: Cell<Option<Work>> = const { Cell::new(None) };
}

/// The payload of a panic that the soak meant.
struct Planned;

/// What all workers share.
pub struct Floor {
    pub sites: [Site; 3],
    handed_over: Mutex<VecDeque<(thread::ThreadId, Work)>>,
    pub stampede: AtomicBool,
    pub closing: AtomicBool,
    pub over: AtomicBool,
}

impl Floor {
    pub fn new(sites: [Site; 3]) -> Self {
        let [stampede, closing, over] = [false; 3].map(AtomicBool::new);
        Self { sites, handed_over: Mutex::default(), stampede, closing, over }
    }

    /// Runs one worker after another until closing time.
    pub fn keep_staffed(&self, seed: u64) {
        let mut random = Rng::with_seed(seed);
        while !self.closing.load(Relaxed) {
            let own = random.fork();
            let ending = thread::scope(|scope| scope.spawn(|| self.live(own)).join());
            require(ending.err().is_none_or(|panic| panic.is::<Planned>()), || "a worker panicked".into());
            Event::ThreadEnded.note(1);
        }
    }

    pub fn end_handed_over(&self) {
        self.handed_over.lock().expect("no panic under this lock").clear();
    }

    fn any_site(&self, random: &mut Rng) -> &Site {
        &self.sites[random.usize(..self.sites.len())]
    }

    fn live(&self, mut random: Rng) {
        let random = &mut random;
        // Thread-locals end in the order of their first use, or its reverse: try both sides of the engine's.
        if random.bool() {
            KEPT_UNTIL_EXIT.take();
        }
        let (born, life) = (Instant::now(), Duration::from_millis(random.u64(50..2000)));
        while born.elapsed() < life {
            self.act(random);
            if !self.stampede.load(Relaxed) {
                sleep(Duration::from_millis(random.u64(5..40)));
            }
        }
        let Some(work) = admit(&self.any_site(random).any_class(random), 1) else { return };
        if random.bool() {
            Event::EndedAtThreadExit.note(1);
            KEPT_UNTIL_EXIT.set(Some(work));
        } else {
            Event::EndedInPanic.note(1);
            // Unwinds as `panic!` does, with no message.
            resume_unwind(Box::new(Planned));
        }
    }

    fn act(&self, random: &mut Rng) {
        let site = self.any_site(random);
        let books = &site.any_class(random);
        match random.u32(..1000) {
            0..3 => site.replace_a_class(random),
            3..10 => meddle(books, random),
            10 => _ = site.engine.snapshot(),
            11 => site.sensor.level(random.f64(), 0.3).expect("a valid reading"),
            12..15 => site.restate(random),
            15..100 => wait(books, random),
            100..170 => reserve(books, random),
            170..200 => {
                // More at once than the stated places, so that the last one is fought over.
                let held: Vec<Work> = (0..=STATED_PLACES).filter_map(|_| admit(books, 1)).collect();
                held.into_iter().for_each(|work| work.end(any_end(random)));
            }
            200..400 => {
                // The permit that follows a run of calls is a leased one.
                books.call_flat_out(random.u64(..1000));
                admit(books, 1).into_iter().for_each(|work| self.hand_over(work, random));
            }
            400..500 => books.call_flat_out(random.u64(..3000)),
            roll => {
                let mut work = if roll < 700 { admit(books, random.u32(..4)) } else { enter(books, random) };
                if let Some(work) = work.as_mut().filter(|_| random.u8(..8) == 0) {
                    work.stand_aside(random.bool());
                }
                if !self.stampede.load(Relaxed) {
                    sleep(Duration::from_micros(random.u64(..3000)));
                }
                work.into_iter().for_each(|work| work.end(any_end(random)));
            }
        }
    }

    fn hand_over(&self, work: Work, random: &mut Rng) {
        let me = thread::current().id();
        let mut queue = self.handed_over.lock().expect("no panic under this lock");
        queue.push_back((me, work));
        let due = if queue.len() > HANDED_OVER { queue.pop_front() } else { None };
        drop(queue);
        if let Some((from, work)) = due {
            Event::EndedOnAnotherThread.note((from != me).into());
            work.end(any_end(random));
        }
    }
}

fn admit(books: &Arc<Audited>, cost: u32) -> Option<Work> {
    books.granted(books.class.try_admit_n(cost)).map(|permit| books.work(permit.into_owned()))
}

fn any_end(random: &mut Rng) -> End {
    match random.u8(..20) {
        0 => End::Overload,
        1 => End::Ignore,
        2 => End::Cancel,
        _ => End::Success,
    }
}

fn wait(books: &Arc<Audited>, random: &mut Rng) {
    // With the bucket drained first, a slow class has a real wait ahead.
    books.call_flat_out(30);
    let (since, timeout) = (Instant::now(), Duration::from_millis(random.u64(..30)));
    if let Some(permit) = books.granted(books.class.admit_blocking(random.u32(1..4), Some(timeout))) {
        Event::Waited.note((since.elapsed() > Duration::from_millis(1)).into());
        books.work(permit.into_owned()).end(any_end(random));
    }
}

fn reserve(books: &Arc<Audited>, random: &mut Rng) {
    let Some(mut reservation) = books.granted(books.class.try_reserve(random.u32(1..20))) else { return };
    for permit in (0..random.u32(..20)).map_while(|_| reservation.start()) {
        books.work(permit).end(any_end(random));
    }
}

/// What an operator might do during an incident, or a backend that fails.
fn meddle(books: &Arc<Audited>, random: &mut Rng) {
    let class = &books.class;
    match random.u8(..4) {
        0 => {
            let (rate, expiry) = ([0.0, 100.0, 1e7][random.usize(..3)], random.u64(1..200));
            class.override_rate(rate, Some(Duration::from_millis(expiry))).expect("a valid override");
        }
        // Shadow mode would pass the stated figure, as it should.
        1 => class.set_shadow(random.u8(..4) == 0 && !books.is_capped),
        2 => class.change().burst(random.bool().then(|| random.u32(1..5000))).apply().expect("a valid burst"),
        _ => (0..200).filter_map(|_| admit(books, 1)).for_each(|work| work.end(End::Overload)),
    }
}
