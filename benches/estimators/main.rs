//! Criterion benchmarks of every estimator over growing n and d, on one thread.
//!
//! `cargo bench -- pca` runs those whose name has `pca` in it. Throughput counts the data's cells.

mod analysis;
mod harness;
mod ica;
mod kernels;
mod low_rank;
mod marginal;
mod runner;
mod second_moment;
mod sparse;
mod supervised;

use criterion::{criterion_group, criterion_main};

criterion_group! {
    name = benches;
    config = harness::configuration();
    targets = second_moment::bench, low_rank::bench, sparse::bench, marginal::bench, ica::bench, supervised::bench, analysis::bench, runner::bench, kernels::bench, kernels::limits
}
criterion_main!(benches);
