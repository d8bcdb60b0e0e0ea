//! Chooses a rank or a ridge by the loss on held-out cells.

use super::held_out::{Folds, Losses};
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
        /// Beyond that, ranks are tried until this many in a row bring no gain.
        patience: usize = 2,
    }
}

/// The two bounds on a minor rank's gain; see [`Selection::parsimonious`].
const MINOR: (f64, f64) = (1.0 / 3.0, 0.025);

/// Differences in loss below this share of the baseline's are rounding, as in data without noise.
const SAME_LOSS: f64 = 1e-12;

/// One rank, or one ridge, and how it predicted.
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
    /// Folds whose fit stopped short of a solution. They count like the others.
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

    /// Of ranks, the lowest whose loss is within one paired standard error of the least.
    /// Of ridges, the one with the least loss.
    pub fn recommended(&self) -> &Candidate {
        &self.candidates[self.recommended]
    }

    /// Of ranks, the lowest beyond which every rank up to the recommended one is minor: it gains under a third of
    /// the mean gain of the ranks kept, and under 2.5% of the loss that is left.
    pub fn parsimonious(&self) -> &Candidate {
        let loss = |rank: usize| self.candidates[rank].loss;
        let leaves_only_minor = |&kept: &usize| {
            let minor =
                (MINOR.0 * (loss(0) - loss(kept)) / kept as f64).min(MINOR.1 * loss(kept).abs());
            (kept..self.recommended).all(|rank| loss(rank) - loss(rank + 1) < minor)
        };
        &self.candidates[(1..self.recommended).find(leaves_only_minor).unwrap_or(self.recommended)]
    }

    /// What each candidate gains on the one before, as a share of the gain from the first to the best. NaN for the first.
    pub fn gain_shares(&self) -> Vec<f64> {
        let losses: Vec<f64> = self.candidates.iter().map(|candidate| candidate.loss).collect();
        let whole = losses[0] - losses.iter().copied().fold(f64::INFINITY, f64::min);
        let shares = losses.windows(2).map(|pair| (pair[0] - pair[1]) / whole);
        [f64::NAN]
            .into_iter()
            .chain(shares.map(|share| if share.is_finite() { share } else { f64::NAN }))
            .collect()
    }

    /// Why the estimator refused the rank after the last, if that ended the search.
    pub fn refusal(&self) -> Option<&Error> {
        self.refusal.as_ref()
    }
}

/// The candidates so far, with each one's loss by row.
#[derive(Default)]
struct Trials {
    candidates: Vec<Candidate>,
    losses: Vec<Vec<f64>>,
    weights: Vec<f64>,
}

impl Trials {
    fn add(&mut self, rank: usize, ridge: Option<f64>, losses: Losses) {
        let Losses { of_fit, weights, unconverged, failures, .. } = losses;
        let (loss, standard_error) = mean_and_error(&of_fit, &weights);
        let loss = if loss.is_nan() { f64::INFINITY } else { loss };
        let excess_standard_error = 0.0;
        self.candidates.push(Candidate {
            rank,
            ridge,
            loss,
            standard_error,
            excess_standard_error,
            unconverged,
            failures,
        });
        self.losses.push(of_fit);
        self.weights = weights;
    }

    /// The first candidate whose loss is the least, to rounding.
    fn best(&self) -> usize {
        let losses = || self.candidates.iter().map(|candidate| candidate.loss);
        let least = losses().fold(f64::INFINITY, f64::min);
        let rounding = SAME_LOSS * losses().find(|loss| loss.is_finite()).map_or(0.0, f64::abs);
        losses().position(|loss| loss <= least + rounding).unwrap_or(0)
    }

    fn finish(mut self, refusal: Option<Error>) -> Selection {
        let best = self.best();
        for (candidate, losses) in self.candidates.iter_mut().zip(&self.losses) {
            let excess: Vec<f64> =
                losses.iter().zip(&self.losses[best]).map(|(a, b)| a - b).collect();
            candidate.excess_standard_error = mean_and_error(&excess, &self.weights).1;
        }
        Selection { candidates: self.candidates, recommended: best, refusal }
    }
}

/// The ratio Σ losses / Σ weights, and its standard error with rows as the independent units.
fn mean_and_error(losses: &[f64], weights: &[f64]) -> (f64, f64) {
    let (total, n) = (weights.iter().sum::<f64>(), losses.len() as f64);
    let mean = losses.iter().sum::<f64>() / total;
    let squares: f64 =
        losses.iter().zip(weights).map(|(l, w)| ((l - mean * w) / total).powi(2)).sum();
    (mean, (squares * n / (n - 1.0)).sqrt())
}

impl CrossValidation {
    /// Compares ranks from 0 upwards. Folds run in parallel.
    pub fn ranks(
        &self,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<Selection> {
        self.with_folds(estimator, data, context, |estimator, folds| {
            let (mut trials, mut refusal) = (Trials::default(), None);
            for rank in 1..=folds.highest_rank() {
                if rank > self.through_rank && rank - trials.best() > self.patience {
                    break;
                }
                context.checkpoint(rank - 1, self.through_rank.max(rank))?;
                let losses = match folds.losses(estimator, rank) {
                    Err(error) if rank > 1 && error.kind() != ErrorKind::Cancelled => {
                        refusal = Some(error);
                        break;
                    }
                    losses => losses?,
                };
                if rank == 1 {
                    trials.add(0, None, losses.baseline());
                }
                trials.add(rank, None, losses);
            }
            let mut selection = trials.finish(refusal);
            let least = selection.recommended().loss;
            let is_near =
                |candidate: &Candidate| candidate.loss - least <= candidate.excess_standard_error;
            selection.recommended =
                selection.candidates.iter().position(is_near).unwrap_or(selection.recommended);
            Ok(selection)
        })
    }

    /// Compares values of the ridge at one rank. With no `ridges`, nine are spread by factors
    /// of 2 up to the size of the noise's largest singular value.
    ///
    /// The values are meant for all the rows. The folds' fits, on fewer, get less in proportion to √n.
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
        let grid = if ridges.is_empty() {
            ridge_grid(estimator, data, rank, context)?
        } else {
            Vec::new()
        };
        let ridges = if ridges.is_empty() { &grid } else { ridges };
        self.with_folds(estimator, data, context, |estimator, folds| {
            let mut trials = Trials::default();
            for (done, &ridge) in ridges.iter().enumerate() {
                context.checkpoint(done, ridges.len())?;
                let penalised = estimator.with_ridge(ridge * folds.training_share().sqrt())?;
                trials.add(rank, Some(ridge), folds.losses(penalised.as_ref(), rank)?);
            }
            Ok(trials.finish(None))
        })
    }

    /// Refuses at once what [`ranks`](Self::ranks) and [`ridges`](Self::ridges) would refuse of the input.
    pub fn check(&self, estimator: &dyn Estimator, data: &Data<'_>) -> Result<()> {
        self.validate()?;
        if estimator.accepts().targets {
            let name = estimator.name();
            return Err(Error::unsupported(format!("`{name}` predicts labels and not cells")));
        }
        estimator.accepts().check(estimator.name(), data, 1)
    }

    fn with_folds(
        &self,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        context: &Context,
        search: impl FnOnce(&dyn Estimator, &Folds<'_>) -> Result<Selection>,
    ) -> Result<Selection> {
        self.check(estimator, data)?;
        let settled = estimator.with_guesses_for(data)?;
        let estimator = settled.as_deref().unwrap_or(estimator);
        // A row with hidden cells has no total, so the folds supply the offsets themselves.
        if estimator.roles().offset == Some(Offset::RowTotals) {
            let totals = Offset::RowTotals.estimate(data)?.unwrap_or_default();
            let estimator = estimator.with_offset(Offset::None)?;
            let data = data.clone().with_offsets(&totals)?;
            return search(
                estimator.as_ref(),
                &Folds::new(&data, self.folds, context)?.with_row_totals(),
            );
        }
        search(estimator, &Folds::new(data, self.folds, context)?)
    }
}

/// A ridge at the top of this grid shrinks away all that noise alone could produce: it is the largest
/// singular value of a random matrix with the size of the loss's slopes.
fn ridge_grid(
    estimator: &dyn Estimator,
    data: &Data<'_>,
    rank: usize,
    context: &Context,
) -> Result<Vec<f64>> {
    let (domain, (n, d)) = (estimator.accepts().domain, data.shape());
    let (means, deviations) = (data.centre(true), deviations_or_zero(data));
    // The units of a real-valued loss are the estimator's own, so its slopes are measured at a fit.
    let fit =
        (domain == Domain::Real).then(|| estimator.fit_with(data, rank, context)).transpose()?;
    let fitted = fit.as_ref().map(|fit| fit.reconstruct(data, context)).transpose()?;
    let slope = |i: usize, j: usize, y: f64| match fit.as_ref().zip(fitted.as_ref()) {
        Some((fit, fitted)) => {
            let (step, x) = (1e-4 * deviations[j], fitted.cell(i, j));
            (fit.cell_loss(j, y, x + step) - fit.cell_loss(j, y, x - step)) / (2.0 * step)
        }
        None if domain == Domain::Counts => means[j].sqrt(),
        None => deviations[j],
    };
    let mut squares = [vec![0.0; n], vec![0.0; d]];
    data.for_each_cell(&vec![true; d], |i, j, y, weight| {
        let square = Some((weight * slope(i, j, y)).powi(2)).filter(|square| square.is_finite());
        [i, j]
            .into_iter()
            .zip(&mut squares)
            .for_each(|(at, sums)| sums[at] += square.unwrap_or(0.0));
    });
    // The rows and columns of a sparse table differ widely, and the fullest set the size of its noise.
    let length = |sums: &Vec<f64>| match data.sparse_fill() {
        Some(_) => sums.iter().copied().fold(0.0, f64::max).sqrt(),
        None => (sums.iter().sum::<f64>() / sums.len() as f64).sqrt(),
    };
    let top: f64 = squares.iter().map(length).sum();
    let rounded = |ridge: f64| format!("{ridge:.1e}").parse().unwrap_or(ridge);
    Ok((-8..=0).map(|power| rounded(top * 2.0_f64.powi(power))).collect())
}
