//! The loss of an estimator on cells that it has not seen.
//!
//! The rows are dealt into folds, and each fold is scored by a fit to the others. Within a scored row,
//! a tenth of the columns at a time are hidden and predicted from the rest. So every cell is predicted
//! once, with no part in either the loadings or the score that predict it.

use rand::seq::SliceRandom;

use super::narrowed::Narrowed;
use super::rows::{RowSubset, for_one_of_many, in_whole};
use crate::core::{Context, Data, Domain, Error, ErrorKind, Estimator, Fit, Result};
use crate::second_moment::FactorModel;
use crate::subspace::SubspaceFit;

const MOST_GROUPS: usize = 10;

const STREAM: u64 = 3 << 40;

pub(super) struct Folds<'a> {
    data: &'a Data<'a>,
    /// The rows of each fold, ascending.
    members: Vec<Vec<usize>>,
    /// Each column's place in the order of hiding.
    turns: Vec<usize>,
    /// Whether the offsets are the rows' log totals, which would give away their hidden cells.
    has_totals: bool,
    context: &'a Context,
}

/// Each row's weighted loss over its observed cells, fold after fold.
pub(super) struct Losses {
    pub of_fit: Vec<f64>,
    /// The same with no factor at all.
    pub of_baseline: Vec<f64>,
    pub weights: Vec<f64>,
    pub unconverged: usize,
    /// Folds whose fit was refused, and which the baseline predicts instead.
    pub failures: Vec<Error>,
}

impl Losses {
    /// The baseline as a candidate of its own.
    pub fn baseline(&self) -> Self {
        Self {
            of_fit: self.of_baseline.clone(),
            of_baseline: Vec::new(),
            weights: self.weights.clone(),
            unconverged: 0,
            failures: Vec::new(),
        }
    }
}

/// What a fold's training rows give: a fit, and each column's value in a model without factors.
struct FoldFit {
    fit: Result<Box<dyn Fit>>,
    baseline: Vec<f64>,
    /// Whether each column's baseline is for a unit of exposure.
    are_rates: Vec<bool>,
}

impl<'a> Folds<'a> {
    pub fn new(data: &'a Data<'a>, count: usize, context: &'a Context) -> Result<Self> {
        let (n, d) = (data.rows(), data.columns());
        if data.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no cells to hold out"));
        }
        if n < count.max(4) || d < 2 {
            return Err(Error::data(format!(
                "{count} folds need at least {} rows and 2 columns, and the data is {n} by {d}",
                count.max(4)
            )));
        }
        let mut rng = context.rng(STREAM);
        let mut shuffled = |length: usize| {
            let mut order: Vec<usize> = (0..length).collect();
            order.shuffle(&mut rng);
            order
        };
        let (places, turns) = (shuffled(n), shuffled(d));
        let members = |fold: usize| (0..n).filter(|&i| places[i] % count == fold).collect();
        Ok(Self {
            data,
            members: (0..count).map(members).collect(),
            turns,
            has_totals: false,
            context,
        })
    }

    /// Declares that the data's offsets are its rows' log totals.
    pub fn with_row_totals(self) -> Self {
        Self { has_totals: true, ..self }
    }

    /// The share of the rows that each fit sees.
    pub fn training_share(&self) -> f64 {
        1.0 - 1.0 / self.members.len() as f64
    }

    /// The highest rank that leaves a hidden cell something to be predicted from.
    pub fn highest_rank(&self) -> usize {
        let (n, d) = (self.data.rows(), self.data.columns());
        (d - d.div_ceil(MOST_GROUPS)).min(n - self.members[0].len() - 1)
    }

    /// The losses of `estimator` at `rank`. It is an error only if no fold can be fitted.
    pub fn losses(&self, estimator: &dyn Estimator, rank: usize) -> Result<Losses> {
        let trained = self.context.map(&self.members, |fold| self.train(estimator, rank, fold));
        let trained = trained.into_iter().collect::<Result<Vec<FoldFit>>>()?;
        let failures: Vec<Error> =
            trained.iter().filter_map(|t| t.fit.as_ref().err().cloned()).collect();
        if let Some(error) = failures.iter().find(|error| error.kind() == ErrorKind::Cancelled) {
            return Err(error.clone());
        }
        let fits = || trained.iter().filter_map(|trained| trained.fit.as_deref().ok());
        let Some(any_fit) = fits().next() else { return Err(failures[0].clone()) };
        let scored = self.context.map(self.members.iter().zip(&trained), |(fold, trained)| {
            self.score(fold, trained, any_fit).map_err(|error| in_whole(error, fold))
        });
        let rows = scored.into_iter().collect::<Result<Vec<_>>>()?.concat();
        let [of_fit, of_baseline, weights] =
            [0, 1, 2].map(|at| rows.iter().map(|row| row[at]).collect());
        let unconverged = fits().filter(|fit| !fit.report().stop.is_ok()).count();
        Ok(Losses { of_fit, of_baseline, weights, unconverged, failures })
    }

    fn train(&self, estimator: &dyn Estimator, rank: usize, fold: &[usize]) -> Result<FoldFit> {
        let others = (0..self.data.rows()).filter(|i| fold.binary_search(i).is_err());
        let others: Vec<usize> = others.collect();
        let rows = RowSubset::of(self.data, &others);
        let training = rows.data()?;
        let (mut baseline, are_rates) =
            (baseline(estimator, &training), rates(estimator, &training));
        let fit = Narrowed::of(&rows, (estimator, rank), |estimator, rows| {
            let data = rows.data()?;
            let baseline = self::baseline(estimator, &data);
            let fit = estimator.fit_with(&data, rank, &for_one_of_many(self.context))?;
            let of_moments = estimator.accepts().covariance;
            match of_moments
                .then(|| FactorModel::of(fit.as_ref(), &data, &baseline))
                .transpose()?
                .flatten()
            {
                Some(model) => Ok(Box::new(model) as Box<dyn Fit>),
                // PCA is judged as least squares, although its own fit shrinks a row with gaps.
                None if of_moments && estimator.joint_likelihood().is_some() => {
                    least_squares(fit.as_ref(), &baseline).unwrap_or(Ok(fit))
                }
                None => able_to_fill_gaps(fit, estimator, &data, &baseline),
            }
        });
        let fit = fit.map(|fit| Box::new(fit) as Box<dyn Fit>);
        // The estimators that keep a table sparse have no robust loss.
        let is_dense = training.sparse().is_none() || !estimator.accepts().sparse;
        if let (Ok(fit), Domain::Real, true) =
            (&fit, estimator.accepts().domain, is_centred(estimator) && is_dense)
        {
            prefer_medians((&mut baseline, &are_rates), fit.as_ref(), &training);
        }
        Ok(FoldFit { fit: fit.map_err(|error| in_whole(error, &others)), baseline, are_rates })
    }

    /// For each row of `fold`: the fit's loss, the baseline's loss and the weight of its cells.
    fn score(&self, fold: &[usize], trained: &FoldFit, any_fit: &dyn Fit) -> Result<Vec<[f64; 3]>> {
        let rows = RowSubset::of(self.data, fold);
        let (data, fit) = (rows.data()?, trained.fit.as_deref().ok());
        let loss = |j, observed, fitted| fit.unwrap_or(any_fit).cell_loss(j, observed, fitted);
        let (groups, alone) = (data.columns().min(MOST_GROUPS), for_one_of_many(self.context));
        let mut totals = vec![[0.0; 3]; fold.len()];
        for group in 0..groups {
            let hidden: Vec<bool> = self.turns.iter().map(|turn| turn % groups == group).collect();
            let mut shown = rows.hiding(&hidden);
            if self.has_totals {
                shown.offsets = Some(estimated_totals(&data, &hidden, &trained.baseline));
            }
            let shown = shown.data()?;
            let (fitted, exposures) =
                (fit.map(|fit| fit.reconstruct(&shown, &alone)).transpose()?, exposures(&shown));
            data.for_each_cell(&hidden, |i, j, y, weight| {
                if weight > 0.0 {
                    let plain =
                        trained.baseline[j] * if trained.are_rates[j] { exposures[i] } else { 1.0 };
                    // A row left with too few cells falls back on the baseline, so that all ranks face the same cells.
                    let fitted =
                        fitted.as_ref().map(|fitted| fitted.cell(i, j)).filter(|x| !x.is_nan());
                    totals[i][0] += weight * loss(j, y, fitted.unwrap_or(plain));
                    totals[i][1] += weight * loss(j, y, plain);
                    totals[i][2] += weight;
                }
            });
        }
        Ok(totals)
    }
}

fn exposures(rows: &Data<'_>) -> Vec<f64> {
    (0..rows.rows()).map(|i| rows.offsets().map_or(1.0, |offsets| offsets[i].exp())).collect()
}

/// Whether each column of `rows` grows with their exposures.
fn rates(estimator: &dyn Estimator, rows: &Data<'_>) -> Vec<bool> {
    rows.offsets()
        .map_or_else(|| vec![false; rows.columns()], |_| estimator.offset_columns(rows.columns()))
}

fn is_centred(estimator: &dyn Estimator) -> bool {
    estimator.roles().intercept
}

/// The log totals of complete `rows`, judged from the cells that are not `hidden` and the usual shares of their columns.
fn estimated_totals(rows: &Data<'_>, hidden: &[bool], shares: &[f64]) -> Vec<f64> {
    let shown: f64 =
        shares.iter().zip(hidden).filter(|(_, is)| !**is).map(|(share, _)| share).sum();
    let (mut counts, whole) = (exposures(rows), shares.iter().sum::<f64>());
    rows.for_each_cell(hidden, |i, _, y, _| counts[i] -= y);
    counts.iter().map(|count| (count.round().max(0.5) * whole / shown).ln()).collect()
}

/// Replaces each mean by the weighted median where that suits the fit's loss better, as it does a robust one.
fn prefer_medians((means, are_rates): (&mut [f64], &[bool]), fit: &dyn Fit, rows: &Data<'_>) {
    for (j, mean) in means.iter_mut().enumerate().filter(|(j, _)| !are_rates[*j]) {
        let cells = (0..rows.rows())
            .map(|i| (rows.values()[(i, j)], rows.weights().map_or(1.0, |all| all[(i, j)])));
        let mut cells: Vec<(f64, f64)> =
            cells.filter(|&(y, weight)| !y.is_nan() && weight > 0.0).collect();
        cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut rest = cells.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
        let median = cells.iter().find_map(|&(y, weight)| {
            rest -= weight;
            (rest <= 0.0).then_some(y)
        });
        let loss = |at: f64| {
            cells.iter().map(|&(y, weight)| weight * fit.cell_loss(j, y, at)).sum::<f64>()
        };
        *mean = median.filter(|&median| loss(median) < loss(*mean)).unwrap_or(*mean);
    }
}

/// Each column's mean, per unit of exposure, or the mean at a natural parameter of 0 without an intercept.
fn baseline(estimator: &dyn Estimator, rows: &Data<'_>) -> Vec<f64> {
    // Half an event keeps a column that was all 0 in training from an infinite loss.
    let (origin, events, trials) = match estimator.accepts().domain {
        Domain::Real => (0.0, 0.0, 0.0),
        Domain::Binary => (0.5, 0.5, 1.0),
        Domain::Counts => (1.0, 0.5, 0.0),
    };
    let (centred, exposures) = (is_centred(estimator), exposures(rows));
    let (mut sums, are_rates) = (vec![[0.0; 4]; rows.columns()], rates(estimator, rows));
    rows.for_each_cell(&vec![true; rows.columns()], |i, j, y, weight| {
        let terms = [
            f64::from(weight > 0.0),
            weight,
            weight * y,
            weight * if are_rates[j] { exposures[i] } else { 1.0 },
        ];
        sums[j].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    });
    let mean = |[cells, weight, sum, size]: [f64; 4]| {
        let unit = weight / cells.max(1.0);
        let (sum, size) = (sum + events * unit, size + trials * unit);
        if centred && size > 0.0 { sum / size } else { origin }
    };
    sums.into_iter().map(mean).collect()
}

/// `fit`, or least squares on its subspace where it cannot score a row that has gaps.
fn able_to_fill_gaps(
    fit: Box<dyn Fit>,
    estimator: &dyn Estimator,
    rows: &Data<'_>,
    means: &[f64],
) -> Result<Box<dyn Fit>> {
    let first: Vec<bool> = (0..rows.columns()).map(|j| j == 0).collect();
    let probe = RowSubset::of(rows, &[0]).hiding(&first);
    let Err(error) = fit.reconstruct(&probe.data()?, &Context::default().with_threads(1)) else {
        return Ok(fit);
    };
    match (error.kind(), estimator.accepts().domain) {
        (ErrorKind::MissingCells | ErrorKind::Unsupported, Domain::Real) => {
            least_squares(fit.as_ref(), means).unwrap_or(Err(error))
        }
        _ => Err(error),
    }
}

/// Least squares on the subspace of `fit`, if it has one.
fn least_squares(fit: &dyn Fit, means: &[f64]) -> Option<Result<Box<dyn Fit>>> {
    let subspace = SubspaceFit::new(fit.basis()?.to_owned(), fit.report().clone())
        .and_then(|subspace| subspace.with_intercepts(means.to_vec()));
    Some(subspace.map(|subspace| Box::new(subspace) as Box<dyn Fit>))
}
