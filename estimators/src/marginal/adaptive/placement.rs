//! Where a row's nodes go: on the Gaussian that matches its posterior under a normal latent, at the mode.

use super::prior::Prior;
use crate::likelihood::CellLikelihood;
use crate::marginal::columns::Columns;
use crate::marginal::patterns::Patterns;
use crate::numerics::linalg::solve_small;

/// Newton's method has found the mode when it could gain less than this in log density.
const AT_MODE: f64 = 1e-7;

/// Random nodes need not sit on the mode, and a first step that is shorter than this, in posterior deviations, is the last.
const NEAR_MODE: f64 = 1.0;
const MOST_STEPS: usize = 100;

/// A model, and the patterns whose likelihoods it is to integrate.
pub(crate) struct Integrand<'a> {
    pub columns: &'a Columns,
    pub patterns: &'a Patterns,
    /// Each column's intercept and k slopes in turn.
    pub coefficients: &'a [f64],
    pub own: &'a [f64],
    pub laws: Vec<Box<dyn CellLikelihood>>,
    pub prior: Prior,
}

/// A standard node z goes to `centre` + z × `spread`.
#[derive(Clone)]
pub(super) struct Placement {
    pub centre: Vec<f64>,
    /// k × k and lower triangular, by rows.
    pub spread: Vec<f64>,
}

impl Placement {
    pub(super) fn identity(k: usize) -> Self {
        Self {
            centre: vec![0.0; k],
            spread: (0..k * k).map(|at| f64::from(at % (k + 1) == 0)).collect(),
        }
    }

    /// The Gaussian about `centre` whose precision has this Cholesky `factor`.
    pub(super) fn of_precision(centre: Vec<f64>, factor: &[f64]) -> Self {
        let (k, mut spread) = (centre.len(), vec![0.0; factor.len()]);
        for (a, b) in (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let known: f64 = (b..a).map(|c| factor[a * k + c] * spread[c * k + b]).sum();
            spread[a * k + b] = (f64::from(a == b) - known) / factor[a * k + a];
        }
        Self { centre, spread }
    }

    /// This placement of nodes that `first` has moved.
    pub(super) fn after(&self, first: &Self) -> Self {
        let k = self.centre.len();
        let times_spread =
            |row: &[f64], b: usize| (b..k).map(|a| row[a] * self.spread[a * k + b]).sum::<f64>();
        Self {
            centre: (0..k).map(|b| self.centre[b] + times_spread(&first.centre, b)).collect(),
            spread: (0..k * k)
                .map(|at| times_spread(&first.spread[at / k * k..], at % k))
                .collect(),
        }
    }

    pub(super) fn log_determinant(&self) -> f64 {
        self.spread.iter().step_by(self.centre.len() + 1).product::<f64>().ln()
    }
}

impl<'a> Integrand<'a> {
    /// `None` if the columns' `own` parameters are out of range.
    pub(crate) fn new(
        columns: &'a Columns,
        patterns: &'a Patterns,
        [coefficients, own]: [&'a [f64]; 2],
        prior: Prior,
    ) -> Option<Self> {
        Some(Self { columns, patterns, coefficients, own, laws: columns.likelihoods(own)?, prior })
    }

    /// k + 1
    pub(super) fn width(&self) -> usize {
        self.coefficients.len() / self.columns.len()
    }

    /// How many parameters there are.
    pub(super) fn count(&self) -> usize {
        self.coefficients.len() + self.own.len() + self.prior.count()
    }

    /// The observed cells of pattern `p`: the column, the value and what the row adds to the predictor.
    pub(super) fn cells(&self, p: usize) -> impl Iterator<Item = (usize, f64, f64)> {
        let offset = self.patterns.offset(p);
        let cells = self.patterns.values.col_as_slice(p).iter().zip(0..);
        cells.filter(move |&(_, j)| self.patterns.is_observed(j, p)).map(move |(&y, j)| {
            (j, y, if offset != 0.0 && self.columns[j].takes_offsets() { offset } else { 0.0 })
        })
    }

    /// Minus the log posterior at `u`. Writes its gradient, and the lower triangle of its Hessian.
    ///
    /// When `is_first`, each loss that would mislead is expanded about a predictor that suits its cell.
    fn expand(
        &self,
        p: usize,
        u: &[f64],
        is_first: bool,
        [gradient, hessian]: [&mut [f64]; 2],
    ) -> f64 {
        let (k, mut cost) = (u.len(), 0.5 * u.iter().map(|u| u * u).sum::<f64>());
        gradient.copy_from_slice(u);
        hessian.fill(0.0);
        hessian.iter_mut().step_by(k + 1).for_each(|entry| *entry = 1.0);
        for (j, y, offset) in self.cells(p) {
            let (law, column) = (&self.laws[j], &self.coefficients[j * (k + 1)..][..=k]);
            let v = &column[1..];
            let x = offset + column[0] + v.iter().zip(u).map(|(v, u)| v * u).sum::<f64>();
            let about = if is_first { law.initial_predictor(y) } else { None };
            let cell = law.surrogate_loss(y, about.unwrap_or(x));
            cost += about.map_or(cell.loss, |_| f64::INFINITY);
            let slope = cell.slope + cell.curvature * (x - about.unwrap_or(x));
            for (a, (entry, row)) in gradient.iter_mut().zip(hessian.chunks_mut(k)).enumerate() {
                *entry += slope * v[a];
                let factor = cell.curvature * v[a];
                row[..=a].iter_mut().zip(v).for_each(|(entry, v)| *entry += factor * v);
            }
        }
        cost
    }

    /// The placement of pattern `p`, by Newton's method from `start` or from nothing. It may be only `near` the mode.
    pub(super) fn placement(&self, p: usize, start: Option<&[f64]>, near: bool) -> Placement {
        let k = self.width() - 1;
        let mut mode = start.map_or_else(|| vec![0.0; k], <[f64]>::to_vec);
        let (mut gradient, mut hessian) = (vec![0.0; k], vec![0.0; k * k]);
        let (mut step, mut trial, mut factor) =
            (gradient.clone(), gradient.clone(), Placement::identity(k).spread);
        let mut cost = self.expand(p, &mode, start.is_none(), [&mut gradient, &mut hessian]);
        for steps in 0..MOST_STEPS {
            step.copy_from_slice(&gradient);
            if !solve_small(&mut hessian, &mut step, 0.0) {
                break;
            }
            factor.copy_from_slice(&hessian);
            let square: f64 = step.iter().zip(&gradient).map(|(s, g)| s * g).sum();
            if cost.is_finite()
                && square < if near && steps == 0 { NEAR_MODE.powi(2) } else { AT_MODE }
            {
                mode.iter_mut().zip(&step).for_each(|(u, step)| *u -= step);
                break;
            }
            let lower = (0..30).find_map(|halvings| {
                (0..k).for_each(|a| trial[a] = mode[a] - step[a] / f64::from(1 << halvings));
                Some(self.expand(p, &trial, false, [&mut gradient, &mut hessian]))
                    .filter(|&lower| lower < cost)
            });
            let Some(lower) = lower else { break };
            cost = lower;
            mode.copy_from_slice(&trial);
        }
        Placement::of_precision(mode, &factor)
    }
}
