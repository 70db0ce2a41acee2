//! Each row of the table under criterion, to follow one cost from change to change.

mod workloads;

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};

use workloads::{ROWS, THREADS};

fn rows(criterion: &mut Criterion) {
    for row in ROWS {
        let mut group = criterion.benchmark_group(row.id);
        for (side, set_up) in [("tidegate", row.ours), (row.peer_name, row.peer)] {
            let workload = set_up();
            for threads in THREADS {
                group.bench_function(BenchmarkId::new(side, threads), |bencher| {
                    bencher.iter_custom(|calls| {
                        let tally = workload.run(threads, calls).unwrap_or_else(|fault| panic!("{fault}"));
                        Duration::from_nanos((tally.nanos_per_call() * calls as f64) as u64)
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
