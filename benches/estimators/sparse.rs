//! The estimators that fit sparse tables.

use std::cell::LazyCell;

use criterion::{Criterion, SamplingMode, Throughput};
use latentkit::{Absent, Catalogue, Context, Data, Settings, Sparse};
use rand::RngExt;

/// Simulates a table that stores about one cell in thirty, with counts from 1 whose mean has rank 2.
fn table((n, d): (usize, usize), absent: Absent) -> Sparse<'static> {
    let mut rng = Context::default().rng(0);
    let mut uniform_factors = |count: usize| -> Vec<[f64; 2]> {
        (0..count).map(|_| [rng.random(), rng.random()]).collect()
    };
    let rows = uniform_factors(n);
    let columns = uniform_factors(d);
    let cell = |(i, j): (usize, usize)| {
        let signal = rows[i][0] * columns[j][0] + rows[i][1] * columns[j][1];
        rng.random_bool(0.01 + 0.05 * signal)
            .then(|| (i as u32, j as u32, (1.0 + 4.0 * signal + rng.random::<f64>()).floor()))
    };
    let cells = (0..n).flat_map(|i| (0..d).map(move |j| (i, j))).filter_map(cell).collect();
    Sparse::from_cells((n, d), cells, absent).expect("each cell is listed once")
}

/// The throughput counts the expected number of stored entries.
pub fn bench(criterion: &mut Criterion) {
    let context = Context::default().with_threads(1);
    let ridge = Settings::default().with("ridge", "2");
    let cases = [
        ("pca", Settings::default(), Absent::Zero),
        ("poisson", ridge.clone(), Absent::Zero),
        ("wlra", ridge, Absent::Missing),
    ];
    for (name, settings, absent) in cases {
        let estimator =
            Catalogue::default().build(name, &settings).expect("the estimator is known");
        let mut group = criterion.benchmark_group(format!("{name}/sparse"));
        group.sampling_mode(SamplingMode::Flat);
        for (n, d) in [(2_000, 1_000), (20_000, 1_000)] {
            let table = LazyCell::new(|| table((n, d), absent));
            group.throughput(Throughput::Elements((0.035 * (n * d) as f64) as u64));
            group.bench_function(format!("{n}x{d}"), |bencher| {
                let data = Data::from_sparse(&table).expect("the table is valid");
                bencher.iter(|| estimator.fit_with(&data, 2, &context).expect("the fit succeeds"));
            });
        }
    }
}
