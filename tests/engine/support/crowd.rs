//! Callers who arrive at random, may wait, and leave when their time is up. They use workers with one queue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::{StreamExt, stream};
use tidegate::{Class, Entry, ManualClock, OwnedPermit, Permit, Rejected, Terms};
use tokio::sync::{mpsc, oneshot};

use super::task::Task;
use super::{Rig, secs};

/// How a caller asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Try,
    Enter,
    /// For as long as the caller stays.
    Timed,
    Backlog,
}

#[derive(Clone, Debug)]
pub struct Flow {
    pub class: Class,
    pub way: Way,
    /// Requests a second.
    pub rate: f64,
    /// So many more come together when the warm-up ends.
    pub at_once: u32,
    /// Each request has a random one. An empty range means no key.
    pub keys: Range<u64>,
    pub cost: u32,
    /// On a worker, give or take a fifth.
    pub service: Duration,
    /// The caller leaves after this long. Its work stays with the workers.
    pub stays: Duration,
    /// Whether it then waits for a second permit, and works again, while it holds the first.
    pub is_nested: bool,
}

impl Flow {
    pub fn new(class: &Class, way: Way, rate: f64, service: Duration) -> Self {
        let stays = if way == Way::Backlog { secs(100_000) } else { secs(10) };
        Self {
            class: class.clone(),
            way,
            rate,
            at_once: 0,
            keys: 0..0,
            cost: 1,
            service,
            stays,
            is_nested: false,
        }
    }

    pub fn keys(self, keys: Range<u64>) -> Self {
        Self { keys, ..self }
    }

    async fn admit(&self, key: Option<u64>) -> Result<OwnedPermit, Rejected> {
        let (class, timeout) = (&self.class, (self.way == Way::Timed).then_some(self.stays));
        match (self.way, key) {
            (Way::Try, None) => class.try_admit_n(self.cost).map(Permit::into_owned),
            (Way::Try, Some(key)) => class.try_admit_n_for(&key, self.cost).map(Permit::into_owned),
            (Way::Enter, _) => match class.enter(key, Terms::default) {
                Entry::Admitted(permit) => Ok(permit),
                Entry::Waiting(waiting) => waiting.await,
                Entry::Refused(rejected) => Err(rejected),
            },
            (_, None) => class.admit_n(self.cost, timeout).await.map(Permit::into_owned),
            (_, Some(key)) => class.admit_owned_for(&key, timeout).await,
        }
    }
}

/// What became of the requests that a flow offered after the warm-up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub offered: u32,
    pub started_within_a_second: u32,
    pub served: u32,
}

impl Tally {
    pub fn share(&self) -> f64 {
        f64::from(self.served) / f64::from(self.offered)
    }
}

#[derive(Debug)]
pub struct Report {
    pub tallies: Vec<Tally>,
    /// When each request of the whole run was admitted.
    pub starts: Vec<Duration>,
    pub most_in_flight: u64,
    /// After the warm-up.
    pub mean_in_flight: f64,
}

struct Site {
    clock: ManualClock,
    /// When each worker is next free.
    workers: BinaryHeap<Reverse<Duration>>,
    sleepers: BTreeMap<Duration, Vec<oneshot::Sender<()>>>,
    random: fastrand::Rng,
    report: Report,
}

impl Site {
    fn sleep_until(&mut self, time: Duration) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.sleepers.entry(time).or_default().push(sender);
        receiver
    }

    fn work(&mut self, service: Duration) -> oneshot::Receiver<()> {
        let start = self.workers.pop().unwrap().0.max(self.clock.now());
        let end = start + service.mul_f64(0.8 + 0.4 * self.random.f64());
        self.workers.push(Reverse(end));
        self.sleep_until(end)
    }
}

/// `counted_as` is the flow's place among the tallies, unless this is the warm-up.
async fn request(shared: &Mutex<Site>, flow: &Flow, counted_as: Option<usize>) {
    let site = || shared.lock().unwrap();
    let count =
        |add: fn(&mut Tally)| counted_as.into_iter().for_each(|at| add(&mut site().report.tallies[at]));
    let clock = site().clock.clone();
    let (came, key) = (clock.now(), (!flow.keys.is_empty()).then(|| site().random.u64(flow.keys.clone())));
    count(|tally| tally.offered += 1);
    let served = async {
        let permit = flow.admit(key).await.ok()?;
        site().report.starts.push(clock.now());
        if clock.now() - came <= secs(1) {
            count(|tally| tally.started_within_a_second += 1);
        }
        let work = site().work(flow.service);
        work.await.ok()?;
        if flow.is_nested {
            let inner = flow.admit(key).await.ok()?;
            let work = site().work(flow.service);
            work.await.ok()?;
            inner.success();
        }
        permit.success();
        Some(())
    };
    let leaves = site().sleep_until(came + flow.stays);
    if let Either::Left((Some(()), _)) = select(pin!(served), leaves).await {
        count(|tally| tally.served += 1);
    }
}

/// Offers the flows for ten seconds of warm-up and then for `time`, and gives the last callers ten seconds more.
pub fn run(rig: &mut Rig, workers: usize, flows: &[Flow], time: Duration) -> Report {
    let step = flows.iter().map(|flow| flow.service / 10).min().unwrap();
    let tallies = vec![Tally::default(); flows.len()];
    let shared = Mutex::new(Site {
        clock: rig.clock.clone(),
        workers: vec![Reverse(Duration::ZERO); workers].into(),
        sleepers: BTreeMap::new(),
        random: fastrand::Rng::with_seed(1),
        report: Report { tallies, starts: Vec::new(), most_in_flight: 0, mean_in_flight: 0.0 },
    });
    let (arrivals, mut arrived) = mpsc::unbounded_channel::<(usize, bool)>();
    let serve = |(at, is_counted): (usize, bool)| request(&shared, &flows[at], is_counted.then_some(at));
    let callers = stream::poll_fn(move |context| arrived.poll_recv(context));
    let mut callers = Task::start(callers.for_each_concurrent(None, serve));
    let mut random = fastrand::Rng::with_seed(2);
    let mut gap = |flow: &Flow| -(1.0 - random.f64()).ln() / flow.rate;
    let mut next: Vec<f64> = flows.iter().map(&mut gap).collect();
    let counted = secs(10)..secs(10) + time;
    for elapsed in (0..).map(|count| step * count).take_while(|&elapsed| elapsed < counted.end + secs(10)) {
        for (at, flow) in flows.iter().enumerate() {
            let mut callers = if elapsed == counted.start { flow.at_once } else { 0 };
            while next[at] <= elapsed.as_secs_f64() && elapsed < counted.end {
                (next[at], callers) = (next[at] + gap(flow), callers + 1);
            }
            (0..callers).for_each(|_| arrivals.send((at, counted.contains(&elapsed))).unwrap());
        }
        while callers.run() {}
        let in_flight = rig.engine.signal().in_flight;
        rig.pass(step);
        let mut site = shared.lock().unwrap();
        site.report.most_in_flight = site.report.most_in_flight.max(in_flight);
        if counted.contains(&elapsed) {
            site.report.mean_in_flight += in_flight as f64 * step.div_duration_f64(time);
        }
        while let Some(due) = site.sleepers.first_entry().filter(|first| *first.key() <= rig.clock.now()) {
            due.remove().into_iter().for_each(|sleeper| _ = sleeper.send(()));
        }
    }
    drop(callers);
    shared.into_inner().unwrap().report
}
