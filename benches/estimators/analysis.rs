//! Rank selection, the bootstrap and rotations, on a fit of PCA.

use criterion::{Criterion, SamplingMode, Throughput};
use latentkit::{Bootstrap, Context, CrossValidation, Data, Fit, ParallelAnalysis, Pca, Rotation};

use crate::harness::simulate;

const SCENARIO: &str = "rank = 5\nfactor_sd = [9, 8, 7, 6, 5]\nnoise_sd = [0.5, 1.5]";

pub fn bench(criterion: &mut Criterion) {
    let pca = Pca::default().whiten(true);
    let context = Context::default().with_threads(1);
    let mut group = criterion.benchmark_group("analysis");
    group.sampling_mode(SamplingMode::Flat);
    for (n, dim) in [(1000, 20), (10_000, 50)] {
        let sample = simulate(SCENARIO, n, dim);
        let data = Data::new(sample.values()).expect("the sample is finite");
        let fit = pca.fit(&data, 5).expect("the fit succeeds");
        let loadings = fit.loadings().expect("PCA has loadings");
        group.throughput(Throughput::Elements((n * dim) as u64));
        let mut time = |name: &str, work: &dyn Fn() -> bool| {
            group.bench_function(format!("{name}/{n}x{dim}"), |bencher| {
                bencher.iter(|| assert!(work()))
            });
        };
        time("ranks", &|| CrossValidation::default().ranks(&pca, &data, &context).is_ok());
        time("parallel", &|| ParallelAnalysis::new(&data, 10, &context).is_ok());
        time("bootstrap", &|| Bootstrap::default().run(&pca, &fit, &data, &context).is_ok());
        time("varimax", &|| Rotation::Varimax.apply(loadings).is_ok());
        time("oblimin", &|| Rotation::Oblimin.apply(loadings).is_ok());
    }
}
