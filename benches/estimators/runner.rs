//! The study runner's own cost for each fit, with an estimator and data that cost next to nothing.

use criterion::{Criterion, Throughput};
use latentkit::faer::Mat;
use latentkit::{Context, Data, Estimator, Fit, Registry, Report, RunOptions, Stop, Study};

/// An estimator that does no work, and is its own fit.
struct Idle(Report);

impl Estimator for Idle {
    fn name(&self) -> &str {
        "idle"
    }

    fn estimate(&self, _: &Data<'_>, _: usize, _: &Context) -> latentkit::Result<Box<dyn Fit>> {
        Ok(Box::new(Self(self.0.clone())))
    }
}

impl Fit for Idle {
    fn report(&self) -> &Report {
        &self.0
    }

    fn transform(&self, rows: &Data<'_>) -> latentkit::Result<Mat<f64>> {
        Ok(Mat::zeros(rows.rows(), 1))
    }
}

pub fn bench(criterion: &mut Criterion) {
    const FITS: u64 = 20_000;
    let text = format!(
        "version = 1\nname = 'idle'\nsizes = [2]\nreplicates = {FITS}\nmetrics = ['objective']\n[[estimator]]\nname = 'idle'\n[[scenario]]\nname = 'tiny'\ndim = 2\nrank = 1"
    );
    let registry = Registry::default().with_estimator(Idle(Report::new(0.0, Stop::Exact, 0)));
    let study = Study::parse(&text, &registry).expect("the study is valid");
    criterion.benchmark_group("runner").throughput(Throughput::Elements(FITS)).bench_function(
        "fits",
        |bencher| {
            bencher.iter(|| {
                let folder = tempfile::tempdir().expect("there is a temporary folder");
                let mut options = RunOptions::default();
                options.threads = 1;
                options.folder = Some(folder.path().to_owned());
                study.run(&options).expect("the run succeeds").summary().len()
            });
        },
    );
}
