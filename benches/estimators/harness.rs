//! Times an estimator by name on data from a data model.

use std::cell::LazyCell;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use latentkit::{Catalogue, Context, Data, Registry, Sample, Settings, Study};

/// Few and short samples, since the larger fits take seconds each.
pub fn configuration() -> Criterion {
    Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
}

/// One estimator on one kind of data.
pub struct Case<'a> {
    /// The benchmark's name: the estimator's, then perhaps `/` and a variant.
    pub name: &'a str,
    pub settings: &'a [(&'a str, &'a str)],
    /// The lines of a study file's `[[scenario]]`, less its name and `dim`.
    pub scenario: &'a str,
    /// The (n, d, rank) to time.
    pub shapes: &'a [(usize, usize, usize)],
}

/// Simulates n rows of `dim` columns from the data model that `scenario` describes.
pub fn simulate(scenario: &str, n: usize, dim: usize) -> Sample {
    let text = format!(
        "version = 1\nname = 'bench'\n[[estimator]]\nname = 'pca'\n[[scenario]]\nname = 'bench'\ndim = {dim}\n{scenario}"
    );
    Study::parse(&text, &Registry::default())
        .and_then(|study| study.simulate(n, 0, false))
        .expect("the scenario is valid")
}

impl Case<'_> {
    /// Times the check of the data and the fit, on one thread, at each shape.
    pub fn bench(&self, criterion: &mut Criterion) {
        let mut settings = Settings::default();
        for (name, value) in self.settings {
            settings = settings.with(name, value);
        }
        let name = self.name.split('/').next().unwrap_or(self.name);
        let estimator = Catalogue::default()
            .build(name, &settings)
            .expect("the estimator and its settings are known");
        let context = Context::default().with_threads(1);
        let mut group = criterion.benchmark_group(self.name);
        group.sampling_mode(SamplingMode::Flat);
        for &(n, dim, rank) in self.shapes {
            // Drawn only if the filter lets this benchmark run.
            let sample = LazyCell::new(|| simulate(self.scenario, n, dim));
            group.throughput(Throughput::Elements((n * dim) as u64));
            group.bench_function(format!("{n}x{dim}"), |bencher| {
                let sample = &*sample;
                let fit = || {
                    let mut data = Data::new(sample.values())?;
                    if let Some(weights) = sample.weights() {
                        data = data.with_weights(weights)?;
                    }
                    if let Some(targets) = sample.targets()
                        && estimator.accepts().targets
                    {
                        data = data.with_targets(targets)?;
                    }
                    estimator.fit_with(&data, rank, &context)
                };
                bencher.iter(|| fit().expect("the fit succeeds"));
            });
        }
    }
}
