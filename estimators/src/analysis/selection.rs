//! Chooses a rank or a ridge by the loss on held-out cells.
//!
//! A candidate's gain is the fall in held-out loss from the candidate before it.

use super::folds::{Folds, HeldOutLosses, RowLoss};
use super::scaling::deviations_or_zero;
use crate::core::{
    Context, Data, Declared, Domain, Error, ErrorKind, Estimator, Offset, Result, settings,
};

settings! {
    /// Cross-validation on cells, for any estimator that gives fitted values or a subspace.
    ///
    /// Each fold of rows is scored by a fit to the other rows, a tenth of its cells at a time being
    /// hidden and predicted from the rest. The loss is the estimator's own [`cell_loss`](crate::Fit::cell_loss).
    ///
    /// ```
    /// # use latentkit_estimators::{Context, CrossValidation, Data, Pca, faer::Mat};
    /// let y = Mat::from_fn(200, 8, |i, j| (i as f64).sin() + 0.3 * ((i * (j + 2)) as f64).cos());
    /// let data = Data::new(y.as_ref())?;
    /// let ranks = CrossValidation::default().ranks(&Pca::default(), &data, &Context::default())?;
    /// assert_eq!(ranks.recommended().rank, 1);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct CrossValidation {
        /// The number of folds of rows.
        folds: usize = 5 => 2..=100,
        /// Every rank up to this one is tried.
        through_rank: usize = 5 => 1..,
        /// Ranks above `through_rank` are tried until this many consecutive ranks bring no
        /// improvement.
        patience: usize = 2,
    }
}

/// A rank is minor if it gains less than this fraction of the mean gain of the ranks that are kept, and
/// also less than this fraction of the remaining loss.
const MINOR_FRACTION_OF_MEAN_GAIN: f64 = 1.0 / 3.0;
const MINOR_FRACTION_OF_LOSS: f64 = 0.025;

/// Differences in loss below this fraction of the baseline's are rounding, as in data without noise.
const LOSS_TOLERANCE: f64 = 1e-12;

/// One rank or one ridge, with its held-out loss.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// The rank; 0 is the model with no factor.
    pub rank: usize,
    /// The ridge, where ridges were compared.
    pub ridge: Option<f64>,
    /// The mean loss of a held-out cell.
    pub loss: f64,
    /// The standard error of the loss, over rows.
    pub standard_error: f64,
    /// The standard error of its excess over the least loss, paired by row.
    pub excess_standard_error: f64,
    /// The number of folds whose fit did not converge. They count like the others.
    pub unconverged: usize,
    /// Why each failed fold gave no fit. The model with no factor predicts those folds.
    pub failures: Vec<Error>,
}

/// The candidates in the order tried, and the one to take.
#[derive(Clone, Debug)]
pub struct Selection {
    candidates: Vec<Candidate>,
    recommended: usize,
    refusal: Option<Error>,
}

impl Selection {
    /// Every candidate tried.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// The recommended candidate. Among ranks it is the lowest whose loss is within one paired standard
    /// error of the minimum, and among ridges the one with the minimum loss.
    pub fn recommended(&self) -> &Candidate {
        &self.candidates[self.recommended]
    }

    /// The lowest rank beyond which every rank up to the recommended one is minor. A minor rank gains under a
    /// third of the mean gain of the ranks kept, and under 2.5% of the loss that is left.
    pub fn parsimonious(&self) -> &Candidate {
        let loss = |rank: usize| self.candidates[rank].loss;
        let leaves_only_minor = |&kept: &usize| {
            let threshold = (MINOR_FRACTION_OF_MEAN_GAIN * (loss(0) - loss(kept)) / kept as f64)
                .min(MINOR_FRACTION_OF_LOSS * loss(kept).abs());
            (kept..self.recommended).all(|rank| loss(rank) - loss(rank + 1) < threshold)
        };
        &self.candidates[(1..self.recommended).find(leaves_only_minor).unwrap_or(self.recommended)]
    }

    /// Each candidate's gain on the one before, as a fraction of the gain from the first to the best.
    /// It is NaN for the first.
    pub fn gain_shares(&self) -> Vec<f64> {
        let losses: Vec<f64> = self.candidates.iter().map(|candidate| candidate.loss).collect();
        let total_gain = losses[0] - losses.iter().copied().fold(f64::INFINITY, f64::min);
        let mut shares = vec![f64::NAN];
        for pair in losses.windows(2) {
            let share = (pair[0] - pair[1]) / total_gain;
            shares.push(if share.is_finite() { share } else { f64::NAN });
        }
        shares
    }

    /// Why the estimator refused the rank after the last, if that ended the search.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }
}

/// The candidates that have been tried so far.
#[derive(Default)]
struct Trials {
    candidates: Vec<Candidate>,
    /// Each candidate's losses by row, which the paired standard errors need.
    row_losses: Vec<Vec<RowLoss>>,
}

impl Trials {
    /// Adds a candidate. Its excess standard error is filled in by [`finish`](Self::finish).
    fn add(&mut self, rank: usize, ridge: Option<f64>, losses: HeldOutLosses) {
        let HeldOutLosses { rows, unconverged, failures } = losses;
        let (loss, standard_error) = mean_loss_and_error(&rows);
        self.candidates.push(Candidate {
            rank,
            ridge,
            loss: if loss.is_nan() { f64::INFINITY } else { loss },
            standard_error,
            excess_standard_error: 0.0,
            unconverged,
            failures,
        });
        self.row_losses.push(rows);
    }

    /// The index of the first candidate whose loss is the minimum, to rounding.
    fn best(&self) -> usize {
        let losses = || self.candidates.iter().map(|candidate| candidate.loss);
        let minimum = losses().fold(f64::INFINITY, f64::min);
        let scale = losses().find(|loss| loss.is_finite()).map_or(0.0, f64::abs);
        losses().position(|loss| loss <= minimum + LOSS_TOLERANCE * scale).unwrap_or(0)
    }

    /// Builds the selection, which recommends the candidate with the least loss. It fills in the
    /// standard error of each candidate's excess over that loss, paired by row. `refusal` is the
    /// error that ended the search early, if any.
    fn finish(mut self, refusal: Option<Error>) -> Selection {
        let best = self.best();
        for (candidate, rows) in self.candidates.iter_mut().zip(&self.row_losses) {
            let pairs = rows.iter().zip(&self.row_losses[best]);
            let excess: Vec<RowLoss> =
                pairs.map(|(&row, best)| RowLoss { fit: row.fit - best.fit, ..row }).collect();
            (_, candidate.excess_standard_error) = mean_loss_and_error(&excess);
        }
        Selection { candidates: self.candidates, recommended: best, refusal }
    }
}

/// The ratio estimate Σ loss / Σ weight, and its standard error with rows as the independent units.
fn mean_loss_and_error(rows: &[RowLoss]) -> (f64, f64) {
    let n = rows.len() as f64;
    let total_weight: f64 = rows.iter().map(|row| row.weight).sum();
    let mean = rows.iter().map(|row| row.fit).sum::<f64>() / total_weight;
    let influence = |row: &RowLoss| (row.fit - mean * row.weight) / total_weight;
    let squares: f64 = rows.iter().map(|row| influence(row).powi(2)).sum();
    (mean, (squares * n / (n - 1.0)).sqrt())
}

impl CrossValidation {
    /// Cross-validates the ranks from 0 upwards, and recommends the lowest whose loss is within one
    /// paired standard error of the minimum. Folds run in parallel.
    ///
    /// The search goes to `through_rank`, and beyond it until `patience` ranks in a row have not
    /// lowered the minimum. It ends earlier at the highest rank that the folds or the estimator
    /// support.
    pub fn ranks(
        &self,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Selection> {
        let mut selection = self.with_folds(estimator, data, context, |estimator, folds| {
            let mut trials = Trials::default();
            for rank in 1..=folds.max_rank() {
                if rank > self.through_rank && rank - trials.best() > self.patience {
                    break;
                }
                context.checkpoint(rank - 1, self.through_rank.max(rank))?;
                let losses = match folds.losses(estimator, rank) {
                    Err(error) if rank > 1 && error.kind() != ErrorKind::Cancelled => {
                        return Ok(trials.finish(Some(error)));
                    }
                    losses => losses?,
                };
                if rank == 1 {
                    trials.add(0, None, losses.at_rank_zero());
                }
                trials.add(rank, None, losses);
            }
            Ok(trials.finish(None))
        })?;
        // The one-standard-error rule prefers the lowest rank that is about as good as the best.
        let minimum = selection.recommended().loss;
        let is_near =
            |candidate: &Candidate| candidate.loss - minimum <= candidate.excess_standard_error;
        if let Some(rank) = selection.candidates.iter().position(is_near) {
            selection.recommended = rank;
        }
        Ok(selection)
    }

    /// Cross-validates these values of the ridge penalty at one `rank`, and recommends the one with
    /// the least loss. If `ridges` is empty, nine are spread by factors of 2 up to the size of the
    /// noise's largest singular value.
    ///
    /// The values are meant for all the rows. A fold's fit uses each times the square root of the
    /// fraction of the rows that it sees.
    pub fn ridges(
        &self,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        rank: usize,
        ridges: &[f64],
        context: &Context,
    ) -> Result<Selection> {
        if estimator.roles().ridge.is_none() {
            return Err(Error::unsupported(format!("`{}` has no ridge", estimator.name())));
        }
        self.check(estimator, data)?;
        let ridges = match ridges {
            [] => default_ridges(estimator, data, rank, context)?,
            given => given.to_vec(),
        };
        self.with_folds(estimator, data, context, |estimator, folds| {
            let mut trials = Trials::default();
            for (done, &ridge) in ridges.iter().enumerate() {
                context.checkpoint(done, ridges.len())?;
                let penalised = estimator.with_ridge(ridge * folds.training_fraction().sqrt())?;
                trials.add(rank, Some(ridge), folds.losses(penalised.as_ref(), rank)?);
            }
            Ok(trials.finish(None))
        })
    }

    /// Validates the settings and the input of [`ranks`](Self::ranks) and [`ridges`](Self::ridges)
    /// without fitting anything. It refuses an estimator that predicts labels, and data that the
    /// estimator does not accept.
    pub fn check(&self, estimator: &dyn Estimator, data: &Data<'_>) -> Result<()> {
        self.validate()?;
        if estimator.accepts().targets {
            let name = estimator.name();
            return Err(Error::unsupported(format!(
                "`{name}` predicts labels and not cells, so it cannot be cross-validated on \
                held-out cells"
            )));
        }
        estimator.accepts().check(estimator.name(), data, 1)
    }

    /// Splits `data` into folds, and calls `search` with them and with a copy of the estimator
    /// whose automatic settings are fixed at their values for the whole data.
    ///
    /// If the estimator uses the rows' log totals as offsets, the copy does not compute them, and
    /// the folds supply them without the masked cells.
    fn with_folds(
        &self,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        context: &Context,
        search: impl FnOnce(&dyn Estimator, &Folds<'_>) -> Result<Selection>,
    ) -> Result<Selection> {
        self.check(estimator, data)?;
        let fixed = estimator.with_guesses_for(data)?;
        let estimator = fixed.as_deref().unwrap_or(estimator);
        // A row with masked cells has no total, so the folds must supply the offsets themselves.
        if estimator.roles().offset == Some(Offset::RowTotals) {
            let totals = Offset::RowTotals.estimate(data)?.unwrap_or_default();
            let estimator = estimator.with_offset(Offset::None)?;
            let data = data.clone().with_offsets(&totals)?;
            return search(estimator.as_ref(), &Folds::new(&data, self.folds, true, context)?);
        }
        search(estimator, &Folds::new(data, self.folds, false, context)?)
    }
}

/// Returns nine ridge penalties, each twice the last, rounded to two digits. The largest would
/// shrink to 0 any factor that noise alone could produce.
///
/// That largest value is the spectral norm of a random matrix whose entries are as large as the
/// loss's gradient, which is about the norm of a row plus the norm of a column. For a real-valued
/// loss the gradient is measured at a pilot fit of this `rank`.
fn default_ridges(
    estimator: &dyn Estimator,
    data: &Data<'_>,
    rank: usize,
    context: &Context,
) -> Result<Vec<f64>> {
    const HALVINGS: i32 = 8;
    // The step of the central differences is this many standard deviations.
    const RELATIVE_STEP: f64 = 1e-4;
    let (n, d) = data.shape();
    let domain = estimator.accepts().domain;
    let means = data.centre(true);
    let deviations = deviations_or_zero(data);
    // The units of a real-valued loss are the estimator's own, so its gradient is measured at a fit.
    let mut pilot = None;
    if domain == Domain::Real {
        let fit = estimator.fit_with(data, rank, context)?;
        pilot = Some((fit.reconstruct(data, context)?, fit));
    }
    let gradient = |i: usize, j: usize, y: f64| match &pilot {
        Some((fitted, fit)) => {
            let step = RELATIVE_STEP * deviations[j];
            let x = fitted.cell(i, j);
            (fit.cell_loss(j, y, x + step) - fit.cell_loss(j, y, x - step)) / (2.0 * step)
        }
        None if domain == Domain::Counts => means[j].sqrt(),
        None => deviations[j],
    };
    let mut row_squares = vec![0.0; n];
    let mut column_squares = vec![0.0; d];
    data.for_each_cell(&vec![true; d], |i, j, y, weight| {
        let square = (weight * gradient(i, j, y)).powi(2);
        if square.is_finite() {
            row_squares[i] += square;
            column_squares[j] += square;
        }
    });
    // The rows and columns of a sparse table differ widely, and the fullest ones set its spectral norm.
    let typical_norm = |squares: &[f64]| match data.sparse_fill() {
        Some(_) => squares.iter().copied().fold(0.0, f64::max).sqrt(),
        None => (squares.iter().sum::<f64>() / squares.len() as f64).sqrt(),
    };
    let largest = typical_norm(&row_squares) + typical_norm(&column_squares);
    let round = |ridge: f64| format!("{ridge:.1e}").parse().unwrap_or(ridge);
    Ok((-HALVINGS..=0).map(|power| round(largest * 2.0_f64.powi(power))).collect())
}
