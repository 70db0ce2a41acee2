//! Each row of the table under criterion, to follow one cost from change to change.

#[allow(dead_code, reason = "criterion has its own view of noise")]
mod workloads;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};

use workloads::ROWS;

fn rows(criterion: &mut Criterion) {
    for row in ROWS {
        let mut group = criterion.benchmark_group(row.id);
        for (side, workload) in row.sides() {
            for threads in 1..=row.bounds.len() {
                group.bench_function(BenchmarkId::new(side, threads), |bencher| {
                    bencher.iter_custom(|calls| {
                        let tally = workload.run(threads, calls).unwrap_or_else(|fault| panic!("{fault}"));
                        Duration::from_nanos(((tally.nanos_per_call() * calls as f64) as u64).max(1))
                    });
                });
            }
        }
        group.finish();
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = rows
}
criterion_main!(benches);
