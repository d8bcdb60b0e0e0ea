//! The checks that every estimator passes, the built-in ones and yours.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use faer::{Mat, MatRef};
use rand::RngExt;
use rand_distr::{Poisson, StandardNormal};
use serde_json::Value;

use crate::compare::{mcc, subspace_error};
use crate::core::{Accepts, Context, Data, Domain, ErrorKind, Estimator, Fit, Place, Result, Role};
use crate::numerics::linalg;

const ROWS: usize = 400;

/// The latents are uniform between ± this, which gives them a variance of about 1.
const LATENT_BOUND: f64 = 1.7;

/// The standard deviation of the noise in real-valued cells and in the targets.
const NOISE_SD: f64 = 0.1;

/// The row that is emptied in the check of missing cells.
const EMPTY_ROW: usize = 3;

/// How far apart two converged fits of equivalent data may lie.
const AGREEMENT_TOLERANCE: f64 = 1e-3;

/// How far the scores of a row alone may lie from its scores among other rows, relative to the largest score.
const SCORE_TOLERANCE: f64 = 1e-4;

/// How far the Gram matrix of a basis may lie from the identity.
const ORTHONORMALITY_TOLERANCE: f64 = 1e-10;

/// The outcome of a check. Its error says what went wrong.
type Check<T = ()> = std::result::Result<T, String>;

/// Runs every check on `estimator`, with small data of the kind that it accepts.
///
/// It must be repeatable under a seed and on any number of threads, indifferent to row order and
/// to the data's scale, honest about convergence, exact when saved and reloaded, and clear in its
/// refusals. The error has a line for each check that failed.
///
/// ```
/// latentkit_estimators::check_conformance(&latentkit_estimators::Pca::default())?;
/// # Ok::<(), String>(())
/// ```
pub fn check_conformance(estimator: &dyn Estimator) -> std::result::Result<(), String> {
    let sample = TestData::simulate(estimator.accepts());
    let fit = sample
        .fit(estimator, &one_thread())
        .map_err(|cause| format!("`{}`, ordinary data: {cause}", estimator.name()))?;
    let subject = Subject { estimator, sample, fit };
    let checks: [(&str, &dyn Fn() -> Check); 9] = [
        ("shapes", &|| subject.has_the_stated_shapes()),
        ("repeatable", &|| subject.is_repeatable()),
        ("row order", &|| subject.ignores_row_order()),
        ("scale", &|| subject.ignores_scale()),
        ("weights", &|| subject.honours_weights()),
        ("missing cells", &|| subject.handles_missing_cells()),
        ("convergence", &|| subject.reports_non_convergence()),
        ("refusals", &|| subject.refuses_bad_input()),
        ("saving", &|| subject.reloads()),
    ];
    let mut failures = Vec::new();
    for (name, check) in checks {
        let outcome =
            catch_unwind(AssertUnwindSafe(check)).unwrap_or_else(|_| Err("it panicked".to_owned()));
        if let Err(cause) = outcome {
            failures.push(format!("{}, {name}: {cause}", estimator.name()));
        }
    }
    ensure(failures.is_empty(), &failures.join("\n"))
}

/// Fails with `failure` unless the condition `holds`.
fn ensure(holds: bool, failure: &str) -> Check {
    if holds { Ok(()) } else { Err(failure.to_owned()) }
}

fn message(error: impl ToString) -> String {
    error.to_string()
}

/// The context of the checks, with one thread and a fixed seed.
fn one_thread() -> Context {
    Context::default().with_seed(7).with_threads(1)
}

/// An easy problem: two uniform factors under light noise.
#[derive(Clone)]
struct TestData {
    values: Mat<f64>,
    weights: Option<Mat<f64>>,
    targets: Option<Mat<f64>>,
    rank: usize,
}

impl TestData {
    /// Simulates data of the kind that an estimator `accepts`. The loadings are cosine waves of decreasing size.
    fn simulate(accepts: Accepts) -> Self {
        let mut rng = Context::default().rng(0);
        let (d, rank) = if accepts.targets { (3, 3) } else { (12, 2) };
        let latents =
            Mat::from_fn(ROWS, rank, |_, _| rng.random_range(-LATENT_BOUND..LATENT_BOUND));
        let loading = |j: usize, a: usize| {
            (std::f64::consts::PI * a as f64 * (j as f64 + 0.5) / d as f64).cos()
                * (1.5 - 0.2 * a as f64)
        };
        let signal = linalg::product(latents.as_ref(), Mat::from_fn(d, rank, loading).transpose());
        let values = Mat::from_fn(ROWS, d, |i, j| match (accepts.domain, signal[(i, j)]) {
            (Domain::Real, x) => x + NOISE_SD * rng.sample::<f64, _>(StandardNormal),
            (Domain::Binary, x) => f64::from(rng.random_bool(1.0 / (1.0 + (-x).exp()))),
            (Domain::Counts, x) => {
                let count =
                    Poisson::new((1.0 + x / 3.0).exp()).map_or(0.0, |counts| rng.sample(counts));
                accepts.largest.map_or(count, |largest| f64::min(count, largest.into()))
            }
        });
        let noisy_latent = |i, a| latents[(i, a)] + NOISE_SD * rng.sample::<f64, _>(StandardNormal);
        let targets = accepts.targets.then(|| Mat::from_fn(ROWS, rank, noisy_latent));
        Self { values, weights: None, targets, rank }
    }

    fn data(&self) -> Result<Data<'_>> {
        let mut data = Data::new(self.values.as_ref())?;
        if let Some(weights) = &self.weights {
            data = data.with_weights(weights.as_ref())?;
        }
        if let Some(targets) = &self.targets {
            data = data.with_targets(targets.as_ref())?;
        }
        Ok(data)
    }

    /// Fits the data, and returns the estimator's own error if that fails.
    fn try_fit(&self, estimator: &dyn Estimator, context: &Context) -> Result<Box<dyn Fit>> {
        estimator.fit_with(&self.data()?, self.rank, context)
    }

    /// Fits the data, and turns an error into the message of a failed check.
    fn fit(&self, estimator: &dyn Estimator, context: &Context) -> Check<Box<dyn Fit>> {
        self.try_fit(estimator, context).map_err(message)
    }

    /// Returns a copy in which each value is replaced by `cell(row, column, value)`.
    fn with_values(&self, cell: impl Fn(usize, usize, f64) -> f64) -> Self {
        let values =
            Mat::from_fn(ROWS, self.values.ncols(), |i, j| cell(i, j, self.values[(i, j)]));
        Self { values, ..self.clone() }
    }
}

fn scores(fit: &dyn Fit, values: MatRef<'_, f64>) -> Check<Mat<f64>> {
    Data::new(values).and_then(|rows| fit.scores(&rows, &one_thread())).map_err(message)
}

/// Whether this cell is among the tenth or so that the checks hide.
fn is_hidden(i: usize, j: usize) -> bool {
    (7 * i + 3 * j).is_multiple_of(11)
}

/// The estimator under test, with its fit of the unaltered test data.
struct Subject<'a> {
    estimator: &'a dyn Estimator,
    sample: TestData,
    fit: Box<dyn Fit>,
}

impl Subject<'_> {
    fn scores(&self, fit: &dyn Fit) -> Check<Mat<f64>> {
        scores(fit, self.sample.values.as_ref())
    }

    /// Fits the `changed` data, and checks that the result is within `AGREEMENT_TOLERANCE` of
    /// `reference`. The distance is the subspace error, or for fits that have no basis, 1 minus the
    /// mean correlation between matched scores.
    ///
    /// `rows` are the rows of the test data in the units of `changed`, in their original order.
    fn agrees(&self, reference: &dyn Fit, changed: &TestData, rows: MatRef<'_, f64>) -> Check {
        let other = changed.fit(self.estimator, &one_thread())?;
        let distance = match (reference.basis(), other.basis()) {
            (Some(a), Some(b)) => subspace_error(a, b).map_err(message)?,
            _ => {
                1.0 - mcc(self.scores(reference)?.as_ref(), scores(other.as_ref(), rows)?.as_ref())
                    .map_err(message)?
                    .mcc
            }
        };
        ensure(distance < AGREEMENT_TOLERANCE, &format!("the answer moved by {distance:.1e}"))
    }

    /// Checks that the scores are finite and n × k, that a row scores the same alone as among
    /// others, that any basis is orthonormal, and that the fit's tables can be computed.
    fn has_the_stated_shapes(&self) -> Check {
        let rank = self.sample.rank;
        let all = self.scores(self.fit.as_ref())?;
        ensure(
            all.shape() == (ROWS, rank) && all.is_all_finite(),
            "the scores are not finite and n × k",
        )?;
        let alone = scores(self.fit.as_ref(), self.sample.values.subrows(5, 1))?;
        ensure(
            (alone - all.subrows(5, 1)).norm_max() <= SCORE_TOLERANCE * all.norm_max(),
            "a row gets different scores alone than among other rows",
        )?;
        if let Some(basis) = self.fit.basis() {
            ensure(
                (linalg::product(basis.transpose(), basis) - Mat::<f64>::identity(rank, rank))
                    .norm_max()
                    < ORTHONORMALITY_TOLERANCE,
                "the basis is not orthonormal",
            )?;
        }
        self.fit
            .tables(&self.sample.data().map_err(message)?, &Context::default())
            .map(drop)
            .map_err(message)
    }

    /// Checks that the same seed on three threads gives exactly the same scores and report.
    fn is_repeatable(&self) -> Check {
        let refit = self.sample.fit(self.estimator, &one_thread().with_threads(3))?;
        let same = self.scores(refit.as_ref())? == self.scores(self.fit.as_ref())?
            && refit.report() == self.fit.report();
        ensure(same, "the same seed gave a different result on three threads")
    }

    /// Checks that a fit of the permuted rows agrees with the original fit.
    fn ignores_row_order(&self) -> Check {
        // 137 is coprime to the number of rows, so this is a permutation.
        let shuffle =
            |m: &Mat<f64>| Mat::from_fn(ROWS, m.ncols(), |i, j| m[((137 * i + 11) % ROWS, j)]);
        let shuffled = TestData {
            values: shuffle(&self.sample.values),
            targets: self.sample.targets.as_ref().map(shuffle),
            ..self.sample.clone()
        };
        self.agrees(self.fit.as_ref(), &shuffled, self.sample.values.as_ref())
    }

    /// Checks that fits of the data times 2⁻⁴⁰ and 2³⁰ agree with the original fit. Estimators of
    /// binary data and counts are exempt.
    fn ignores_scale(&self) -> Check {
        if self.estimator.accepts().domain != Domain::Real {
            return Ok(());
        }
        // Powers of two change no digit of the data.
        for power in [-40, 30] {
            let scaled = self.sample.with_values(|_, _, y| y * 2.0_f64.powi(power));
            self.agrees(self.fit.as_ref(), &scaled, scaled.values.as_ref())
                .map_err(|cause| format!("times 2^{power}: {cause}"))?;
        }
        Ok(())
    }

    /// Checks that the values of cells of weight 0 do not affect the fit, or that an estimator
    /// which accepts no weights refuses them.
    fn honours_weights(&self) -> Check {
        let weights =
            Mat::from_fn(ROWS, self.sample.values.ncols(), |i, j| f64::from(!is_hidden(i, j)));
        let weighted = TestData { weights: Some(weights), ..self.sample.clone() };
        if !self.estimator.accepts().weights {
            return ensure(
                weighted.try_fit(self.estimator, &one_thread()).is_err(),
                "weights were ignored",
            );
        }
        let reference = weighted.fit(self.estimator, &one_thread())?;
        let overwritten = weighted.with_values(|i, j, y| if is_hidden(i, j) { 1.0 } else { y });
        self.agrees(reference.as_ref(), &overwritten, self.sample.values.as_ref())
    }

    /// Checks that an estimator which accepts missing cells scores incomplete rows, and gives an
    /// empty row NaN scores and a warning. Any other estimator must return a `MissingCells` error.
    fn handles_missing_cells(&self) -> Check {
        let incomplete = self
            .sample
            .with_values(|i, j, y| if is_hidden(i, j) || i == EMPTY_ROW { f64::NAN } else { y });
        match (incomplete.try_fit(self.estimator, &one_thread()), self.estimator.accepts().missing)
        {
            (Err(error), false) => ensure(error.kind() == ErrorKind::MissingCells, &message(error)),
            (Ok(fit), true) => {
                let scores = scores(fit.as_ref(), incomplete.values.as_ref())?;
                ensure(
                    scores.nrows() == ROWS && scores.row(EMPTY_ROW).has_nan(),
                    "an empty row must keep its place, unscored",
                )?;
                ensure(
                    scores.subrows(EMPTY_ROW + 1, ROWS - EMPTY_ROW - 1).is_all_finite(),
                    "rows with a few missing cells are not scored",
                )?;
                let names_empty_row = |place: &Place| matches!(place, Place::Rows(_, rows) if rows.contains(&EMPTY_ROW));
                ensure(
                    fit.report().warnings.iter().any(|warning| names_empty_row(warning.place())),
                    "no warning names the empty row",
                )
            }
            (Err(error), true) => Err(message(error)),
            (Ok(_), false) => Err("missing cells were ignored".to_owned()),
        }
    }

    /// Checks that a fit which has not converged has a warning. If the estimator has an iteration
    /// limit, a fit of one iteration must either have such a warning or agree with the full fit.
    fn reports_non_convergence(&self) -> Check {
        let report = self.fit.report();
        ensure(
            report.stop.is_ok() || !report.warnings.is_empty(),
            "an unconverged fit has no warning",
        )?;
        if self.estimator.name_of(Role::IterationLimit).is_none() {
            return Ok(());
        }
        let one_iteration = self.estimator.with_iteration_limit(1).map_err(message)?;
        let fit = self.sample.fit(one_iteration.as_ref(), &one_thread())?;
        if !fit.report().stop.is_ok() {
            return ensure(
                !fit.report().warnings.is_empty(),
                "a fit that was stopped early has no warning",
            );
        }
        self.agrees(fit.as_ref(), &self.sample, self.sample.values.as_ref())
            .map_err(|cause| format!("one iteration is called converged, yet {cause}"))
    }

    /// Checks that the ranks 0 and d + 1, new rows of another width and a cancelled context are
    /// refused. Constant data must be refused or get a warning, and two rows must not cause a
    /// panic.
    fn refuses_bad_input(&self) -> Check {
        let d = self.sample.values.ncols();
        for rank in [0, d + 1] {
            let refusal = TestData { rank, ..self.sample.clone() }
                .try_fit(self.estimator, &one_thread())
                .err();
            ensure(
                refusal.is_some_and(|error| error.kind() == ErrorKind::Rank),
                &format!("rank {rank} is not refused"),
            )?;
        }
        ensure(
            scores(self.fit.as_ref(), self.sample.values.subcols(0, d - 1)).is_err(),
            "rows with a different number of columns are scored",
        )?;
        let cancelled = one_thread().with_cancellation(Arc::new(AtomicBool::new(true)));
        ensure(
            self.sample.try_fit(self.estimator, &cancelled).is_err(),
            "a cancelled fit kept running",
        )?;

        // Degenerate data may be fitted or refused, but not with a panic, and not in silence.
        let constant =
            self.sample.with_values(|_, _, _| 1.0).try_fit(self.estimator, &one_thread());
        ensure(
            constant.map_or(true, |fit| !fit.report().warnings.is_empty()),
            "constant data is fitted without a warning",
        )?;
        let first_two = |m: &Mat<f64>| m.subrows(0, 2).to_owned();
        let two_rows = TestData {
            values: first_two(&self.sample.values),
            targets: self.sample.targets.as_ref().map(first_two),
            ..self.sample.clone()
        };
        drop(two_rows.try_fit(self.estimator, &one_thread()));
        Ok(())
    }

    /// A saved fit must reload exactly, and a damaged one must not panic.
    fn reloads(&self) -> Check {
        let saved = match self.fit.save() {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
            saved => saved.map_err(message)?,
        };
        let loaded = match self.estimator.load(&saved) {
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
            loaded => loaded.map_err(message)?,
        };
        ensure(
            self.scores(loaded.as_ref())? == self.scores(self.fit.as_ref())?,
            "the reloaded fit gives different scores",
        )?;

        // A damaged fit may load, but then nothing that it does may panic.
        let rows = Data::new(self.sample.values.subrows(0, 4)).map_err(message)?;
        for damaged in damaged_copies(&serde_json::from_str(&saved).map_err(message)?) {
            if let Ok(fit) = self.estimator.load(&damaged.to_string()) {
                drop((
                    fit.transform(&rows),
                    fit.reconstruct(&rows, &Context::default()),
                    fit.predict(&rows),
                ));
            }
        }
        Ok(())
    }
}

/// Returns copies of `value`, each with one list shortened or emptied, or one integer changed.
fn damaged_copies(value: &Value) -> Vec<Value> {
    let mut copies = Vec::new();
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                for damaged in damaged_copies(field) {
                    let mut copy = value.clone();
                    copy[key] = damaged;
                    copies.push(copy);
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let without_first = |items: &[Value]| Value::from(items.get(1..).unwrap_or_default());
            let without_first_column = items
                .iter()
                .map(|item| item.as_array().map_or(item.clone(), |row| without_first(row)))
                .collect();
            copies = vec![without_first(items), Value::Array(Vec::new()), without_first_column];
            for damaged in damaged_copies(&items[0]) {
                let mut copy = value.clone();
                copy[0] = damaged;
                copies.push(copy);
            }
        }
        Value::Number(number) => {
            if let Some(integer) = number.as_u64() {
                copies = vec![0.into(), integer.saturating_add(1).into(), u64::MAX.into()];
            }
        }
        _ => {}
    }
    copies
}
