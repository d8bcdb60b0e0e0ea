//! An estimator from outside the library, with an influence function of its own.

use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Context, Data, Estimator, Fit, Influence, Perturbations, Registry, Report, Result, RunOptions,
    Stop, Study, SubspaceFit,
};

/// Uses column 0 as an instrument for one factor: each other loading is that column's mean product with it.
struct Instrument;

struct InstrumentFit(SubspaceFit);

/// Row i's term of loading `j`. Column 0 takes its own loading from column 1, which must load alike.
fn term(data: &Data<'_>, i: usize, j: usize) -> f64 {
    data.cell(i, 0) * data.cell(i, j.max(1))
}

impl Estimator for Instrument {
    fn name(&self) -> &str {
        "instrument"
    }

    fn estimate(&self, data: &Data<'_>, _: usize, _: &Context) -> Result<Box<dyn Fit>> {
        let (n, d) = data.shape();
        let mean = |j: usize| (0..n).map(|i| term(data, i, j)).sum::<f64>() / n as f64;
        let loadings = Mat::from_fn(d, 1, |j, _| mean(j));
        Ok(Box::new(InstrumentFit(SubspaceFit::new(loadings, Report::new(None, Stop::Exact, 0))?)))
    }
}

impl Fit for InstrumentFit {
    fn report(&self) -> &Report {
        self.0.report()
    }

    fn basis(&self) -> Option<MatRef<'_, f64>> {
        self.0.basis()
    }

    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        self.0.loadings()
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.0.transform(rows)
    }

    /// A row's influence on a mean is its own term less the mean, over n.
    fn influence(
        &self,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        let (n, d) = data.shape();
        let loadings = self.loadings().unwrap();
        Ok(Influence::new(perturbations.sum(d, context, |i, changes| {
            for (j, change) in changes.iter_mut().enumerate() {
                *change = (term(data, i, j) - loadings[(j, 0)]) / n as f64;
            }
        })))
    }
}

#[test]
fn an_outside_influence_function_gives_predictions_and_intervals() {
    let text = "version = 1; name = 't'; sizes = [3000]; replicates = 200; estimands = ['loadings[3,1]']; \
        [[estimator]]; name = 'instrument'; \
        [[scenario]]; name = 's'; dim = 4; rank = 1; subspace = 'given'; loadings = [[1], [1], [2], [0.5]]";
    let registry = Registry::default().with_estimator(Instrument);
    let study = Study::parse(&text.replace("; ", "\n"), &registry).unwrap();
    let results = study.run(&RunOptions::default()).unwrap();
    let summary = results.summary()[0];
    assert!((summary.mean - summary.predicted).abs() < 3.0 * summary.mcse, "{summary:?}");
    let measures = results.performance();
    let coverage = measures.iter().find(|measure| measure.key.metric == "coverage").unwrap();
    assert!((0.91..0.99).contains(&coverage.value), "{coverage:?}");
}
