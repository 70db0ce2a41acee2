//! What a log's durations tell of the workers behind them.
//!
//! With `n` requests in flight, `c` workers do `min(n, c)` seconds of work a second, in whatever order they serve.
//! A request needs as much work in a busy stretch as in a quiet one. Too high a `c` takes the queueing of the busy
//! stretches for work, and too low a one loses some of their work. So the right `c` makes the two agree.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::SeedableRng;
use rand::seq::IndexedRandom;

use crate::sim::scenario::values::{Nanos, nanos, seconds};
use crate::sim::traffic::Random;
use crate::trace::Arrival;

/// A stretch lasts this many mean durations, so that little work crosses its ends,
const STRETCH_DURATIONS: f64 = 10.0;
/// and has this many requests on average.
const STRETCH_REQUESTS: f64 = 10.0;
const FEWEST_STRETCHES: usize = 12;
/// By this share the work of a request may differ for other reasons than a queue, besides chance.
const DRIFT: f64 = 0.06;
/// Seconds by which a log's rounding may move the end of a request.
const ROUNDING: f32 = 2e-3;
/// Workers serve in order of arrival if less than one queued request in this many ends before its turn.
const OVERTAKERS: usize = 20;

/// The numbers of workers that agree with a log.
#[derive(Clone, Copy)]
pub struct Fit {
    pub least: usize,
    /// The likeliest and the highest. `None` if the log shows no queue, so that any higher number agrees too.
    pub found: Option<(usize, usize)>,
}

/// From `at` on, this many requests are in flight.
struct Step {
    at: f64,
    in_flight: usize,
    /// The request that ended, or `None` if one came.
    ended: Option<usize>,
}

fn end(request: &Arrival) -> f64 {
    request.seconds + f64::from(request.took)
}

fn steps(requests: &[Arrival]) -> Vec<Step> {
    let step = |at: f64, ended: Option<usize>| Step { at: at - requests[0].seconds, in_flight: 0, ended };
    let starts = requests.iter().map(|request| step(request.seconds, None));
    let ends = requests.iter().enumerate().map(|(index, request)| step(end(request), Some(index)));
    let mut steps: Vec<Step> = starts.chain(ends).collect();
    steps.sort_by(|a, b| a.at.total_cmp(&b.at));
    let mut in_flight = 0;
    for step in &mut steps {
        in_flight = if step.ended.is_some() { in_flight - 1 } else { in_flight + 1 };
        step.in_flight = in_flight;
    }
    steps
}

/// When each piece of the work of `workers` begins, and its seconds.
fn work(steps: &[Step], workers: usize) -> impl Iterator<Item = (f64, f64)> {
    let pairs = steps.iter().zip(&steps[1..]);
    pairs.map(move |(step, next)| (step.at, (next.at - step.at) * step.in_flight.min(workers) as f64))
}

/// For each request, how many are in flight once it has come. Overlaps that rounding may have made do not count.
pub fn in_flight(requests: &[Arrival]) -> Vec<usize> {
    let shortened =
        |&request: &Arrival| Arrival { took: (request.took - ROUNDING).max(0.75 * request.took), ..request };
    let steps = steps(&Vec::from_iter(requests.iter().map(shortened)));
    steps.iter().filter(|step| step.ended.is_none()).map(|step| step.in_flight).collect()
}

pub fn percentile(counts: &[usize], percent: usize) -> usize {
    *counts.to_vec().select_nth_unstable(counts.len() * percent / 100).1
}

/// `None` if the log is too short to tell. Its times are right to within `blur` seconds.
pub fn fit(requests: &[Arrival], routes: usize, blur: f64) -> Option<Fit> {
    let (steps, count) = (steps(requests), requests.len() as f64);
    let span = requests[requests.len() - 1].seconds - requests[0].seconds;
    let mean = requests.iter().map(|request| f64::from(request.took)).sum::<f64>() / count;
    let length = (STRETCH_DURATIONS * mean).max(STRETCH_REQUESTS * span / count).max(blur);

    // Routes differ, and their mix may change with the load. Each weighs what it takes while few are in flight.
    let found = in_flight(requests);
    let (few, mut weights) = (percentile(&found, 50), vec![(mean, 1.0); routes]);
    for (request, _) in requests.iter().zip(&found).filter(|(_, found)| **found <= few) {
        let (sum, count) = &mut weights[request.route as usize];
        (*sum, *count) = (*sum + f64::from(request.took), *count + 1.0);
    }
    // A stretch is as busy as the requests that end in it. Going by the work in flight would pick slow ones.
    let mut served = vec![0.0; (span / length) as usize];
    for (at, request) in steps.iter().filter_map(|step| Some((step.at, step.ended?))) {
        let (sum, count) = weights[requests[request].route as usize];
        served.get_mut((at / length) as usize).into_iter().for_each(|served| *served += sum / count);
    }
    let mut stretches: Vec<usize> = (0..served.len()).filter(|&stretch| served[stretch] > 0.0).collect();
    stretches.sort_by(|&a, &b| served[a].total_cmp(&served[b]));
    let all = Some(stretches.len()).filter(|all| *all >= FEWEST_STRETCHES)?;

    // How much more work a request takes when busy, as a logarithm, and how much of that could be chance.
    let excess = |workers: usize| {
        let mut done = vec![0.0; served.len() + 1];
        work(&steps, workers).for_each(|(at, work)| done[served.len().min((at / length) as usize)] += work);
        let [quiet, busy] = [&stretches[..all / 2], &stretches[all - all / 4..]].map(|stretches| {
            let sum = |of: &dyn Fn(usize) -> f64| stretches.iter().map(|&stretch| of(stretch)).sum::<f64>();
            let ratio = sum(&|at| done[at]) / sum(&|at| served[at]);
            (ratio, sum(&|at| (done[at] - ratio * served[at]).powi(2)).sqrt() / sum(&|at| done[at]))
        });
        ((busy.0 / quiet.0).ln(), DRIFT + 2.0 * busy.1.hypot(quiet.1))
    };
    let candidates: Vec<usize> = (1..=found.into_iter().max()?).collect();
    // A service that is slower when it serves less, as under a load test, falls short with any number of workers.
    let (with_no_limit, doubt) = excess(usize::MAX);
    let is_under =
        |(excess, doubt): (f64, f64), doubts: f64| excess < with_no_limit.min(0.0) + doubts * doubt;
    let first_over =
        |doubts: f64| 1 + candidates.partition_point(|&workers| is_under(excess(workers), doubts));
    let (least, agrees, too_many) = (first_over(-1.0), first_over(0.0), first_over(1.0));
    let likeliest = if agrees > 1 && -excess(agrees - 1).0 < excess(agrees).0 { agrees - 1 } else { agrees };
    let found = (with_no_limit > doubt + DRIFT).then_some((likeliest, likeliest.max(too_many - 1)));
    Some(Fit { least: least.min(likeliest), found })
}

/// Takes out of each duration the time that it queued for one of `workers`. Rounding may leave one below zero.
pub fn remove_queueing(requests: &mut [Arrival], routes: usize, workers: usize) {
    // In order of arrival, a request starts when all but the last `workers - 1` of the earlier ones have ended.
    let (origin, mut ends) = (requests[0].seconds, BinaryHeap::<Reverse<Nanos>>::new());
    let wait = |request: &Arrival| {
        let turn = ends.peek().filter(|_| ends.len() >= workers).map_or(0.0, |turn| seconds(turn.0));
        ends.push(Reverse(nanos(end(request) - origin)));
        if ends.len() > workers {
            ends.pop();
        }
        (turn - (request.seconds - origin)).max(0.0) as f32
    };
    let waits: Vec<f32> = requests.iter().map(wait).collect();
    let queued = || requests.iter().zip(&waits).filter(|(_, wait)| **wait > 0.0);
    let overtakers = queued().filter(|(request, wait)| **wait > request.took + ROUNDING).count();
    if overtakers * OVERTAKERS <= queued().count() {
        return requests.iter_mut().zip(waits).for_each(|(request, wait)| request.took -= wait);
    }
    // They share the workers, or the clock is too coarse to tell. So a request that queued takes as long as one of
    // its route that did not, and all are scaled to the work that was done.
    let done: f64 = work(&steps(requests), workers).map(|(_, work)| work).sum();
    let (mut unqueued, mut random) = (vec![Vec::new(); routes], Random::seed_from_u64(0));
    for (request, _) in requests.iter().zip(&waits).filter(|(_, wait)| **wait == 0.0) {
        unqueued[request.route as usize].push(request.took);
    }
    for (request, _) in requests.iter_mut().zip(&waits).filter(|(_, wait)| **wait > 0.0) {
        request.took = *unqueued[request.route as usize].choose(&mut random).unwrap_or(&request.took);
    }
    let scale = done / requests.iter().map(|request| f64::from(request.took)).sum::<f64>();
    requests.iter_mut().for_each(|request| request.took *= scale as f32);
}
