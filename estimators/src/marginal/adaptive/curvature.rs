//! The metric that guides the steps: the best kind of information that the problem can afford.

use faer::{ColRef, Mat};

use super::integral::Integral;
use super::placement::Integrand;
use super::problem::Problem;
use crate::core::Result;
use crate::likelihood::MarginalFamily;
use crate::marginal::coefficients::pair_moves;
use crate::marginal::metric::Metric;
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, Eigen};

/// The most parameters for which the observed information is formed, and the scores' covariance.
const MOST_OBSERVED: usize = 1000;
const MOST_DENSE: usize = 3000;

/// The same under robust noise, if there are fewer rows than parameters.
const MOST_OBSERVED_ROBUST: usize = 200;

/// With this many rows for each parameter the scores' covariance is as good as the observed information, and with this many it will do.
const ROWS_EACH: (usize, usize) = (6, 2);

/// On random nodes it costs the patterns times the square of the parameters. Up to this it is cheap.
const CHEAP: usize = 30_000_000;

/// The observed information is taken over about this many patterns.
const SAMPLE: usize = 2048;

/// A row's information on a parameter counts as at least this. A learned latent has nearly flat directions.
const FLOOR: [f64; 2] = [1e-4, 1e-2];

/// The share of each parameter's own information that is added along those directions, and the most that is.
const DAMPING: f64 = 0.003;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Curvature {
    Observed,
    Scores,
    /// What known latents would give, column by column. It is the metric of the EM algorithm.
    Complete,
}

impl Curvature {
    pub(super) fn suited_to(problem: &Problem<'_>, count: usize) -> Self {
        let Problem { columns, patterns, shape, rule, .. } = *problem;
        let is_dear =
            |most: usize| rule == Rule::Sobol && patterns.len().min(SAMPLE) * count * count > most;
        // Many columns all but fix each row's latent, and then the blocks of the columns serve as well.
        let is_wide = count > MOST_OBSERVED_ROBUST.max(patterns.rows);
        let can_observe = count <= MOST_OBSERVED
            && (shape.is_normal() || rule == Rule::Hermite)
            && !is_dear(10 * CHEAP)
            && !(columns.iter().any(|column| column.is_robust()) && is_wide);
        // Overdispersed counts have scores far larger than their curvature.
        let scores_mislead = rule == Rule::Exact
            || columns.has_family(MarginalFamily::Poisson)
            || (rule == Rule::Hermite && columns.grid_family().is_some());
        let rows_each = if is_dear(CHEAP) { ROWS_EACH.1 } else { ROWS_EACH.0 };
        if can_observe && (scores_mislead || patterns.len() < rows_each * count) {
            Self::Observed
        } else if count <= MOST_DENSE && rule != Rule::Exact && patterns.rows >= ROWS_EACH.1 * count
        {
            Self::Scores
        } else {
            Self::Complete
        }
    }

    /// The metric at `point`, where the cost has this `gradient`.
    pub(super) fn metric(
        self,
        problem: &Problem<'_>,
        integral: &Integral<'_>,
        point: &[f64],
        gradient: &[f64],
    ) -> Result<Metric> {
        let model = problem.model(point)?;
        let (count, first_latent) = (point.len(), point.len() - model.prior.count());
        let stiffness = |share| {
            problem.shape.stiffness(&point[first_latent..], &gradient[first_latent..], share)
        };
        // Rough random nodes will do for a metric.
        let most = if problem.rule == Rule::Sobol { 1 } else { usize::MAX };
        let mut matrix = match self {
            Self::Complete => {
                let mut blocks = integral.complete(&model, most);
                for (r, precision) in problem.prior_precisions().into_iter().enumerate() {
                    let place = r % model.width();
                    blocks[r / model.width()][(place, place)] += precision;
                }
                return by_blocks(&model, blocks, stiffness(1.0));
            }
            Self::Observed => {
                // A sample could miss a rare level.
                let stride = if model.columns.has_family(MarginalFamily::Ordinal) {
                    1
                } else {
                    model.patterns.len().div_ceil(SAMPLE)
                };
                let mut matrix = integral.observed(&model, stride, most);
                (first_latent..count).for_each(|r| matrix[(r, r)] += 2.0);
                matrix
            }
            Self::Scores => {
                let mut matrix = integral.score_covariance(&model, most);
                let damping = if problem.shape.is_normal() { 0.0 } else { DAMPING };
                (0..first_latent).for_each(|r| {
                    matrix[(r, r)] +=
                        damping * matrix[(r, r)].min(1.0) + 0.01 / model.patterns.rows as f64
                });
                // A root's score vanishes at 0, and its curvature does not.
                for r in problem.roots() {
                    matrix[(r, r)] += (gradient[r] / point[r]).abs().min(1e6);
                }
                add_blocks(&mut matrix, first_latent, stiffness(DAMPING));
                matrix
            }
        };
        for (r, precision) in problem.prior_precisions().into_iter().enumerate() {
            matrix[(r, r)] += precision;
        }
        // Rotations leave a normal latent's likelihood alone, so they are given a curvature of 1.
        for turn in pair_moves(model.coefficients, model.width(), -1.0)
            .iter()
            .filter(|_| problem.shape.is_normal())
        {
            let (column, length) = (ColRef::from_slice(turn).as_mat(), turn.len());
            let factor = column.squared_norm_l2().max(f64::EPSILON).recip();
            linalg::multiply_add(
                matrix.submatrix_mut(0, 0, length, length),
                factor,
                column,
                column.transpose(),
            );
        }
        match self {
            Self::Observed => Metric::exactly([(
                (0..count).collect(),
                definite(&matrix, FLOOR[usize::from(count > first_latent)])?,
            )]),
            _ => Metric::of_blocks([matrix]),
        }
    }
}

/// Adds `blocks` along the diagonal of `matrix`, from the place `first`.
fn add_blocks(matrix: &mut Mat<f64>, mut first: usize, blocks: Vec<Mat<f64>>) {
    for block in blocks {
        let mut part = matrix.submatrix_mut(first, first, block.nrows(), block.nrows());
        part += &block;
        first += block.nrows();
    }
}

/// Away from the optimum some curvatures are negative, and their size still gives the scale of a step.
fn definite(matrix: &Mat<f64>, floor: f64) -> Result<Mat<f64>> {
    let Eigen { values, vectors } = linalg::symmetric_eigen(matrix.as_ref())?;
    let least = floor.max(1e-13 * values[0].abs().max(values[values.len() - 1].abs()));
    let sizes: Vec<f64> = values.iter().map(|value| value.abs().max(least)).collect();
    Ok(linalg::product(
        linalg::scale_columns(vectors.as_ref(), &sizes).as_ref(),
        vectors.transpose(),
    ))
}

/// A block for each column, one for each noise that columns share, and those of the latent.
fn by_blocks(
    model: &Integrand<'_>,
    of_columns: Vec<Mat<f64>>,
    of_latent: Vec<Mat<f64>>,
) -> Result<Metric> {
    let (width, mut blocks) = (model.width(), Vec::<(Vec<usize>, Mat<f64>)>::new());
    for (j, whole) in of_columns.into_iter().enumerate() {
        let cut = if model.columns[j].is_robust() { width } else { whole.nrows() };
        for part in [0..cut, cut..whole.nrows()].into_iter().filter(|part| !part.is_empty()) {
            let block = whole.submatrix(part.start, part.start, part.len(), part.len());
            let places: Vec<usize> = part.map(|place| model.parameter(j, place)).collect();
            match blocks
                .iter_mut()
                .take(if cut < whole.nrows() { j + 2 } else { 0 })
                .find(|known| known.0 == places)
            {
                Some(known) => known.1 += block,
                None => blocks.push((places, block.to_owned())),
            }
        }
    }
    let mut later = model.count() - model.prior.count()..;
    blocks.extend(
        of_latent.into_iter().map(|block| (later.by_ref().take(block.nrows()).collect(), block)),
    );
    let blocks = blocks.into_iter().map(|(places, block)| Ok((places, definite(&block, 1e-8)?)));
    Metric::exactly(blocks.collect::<Result<Vec<_>>>()?)
}
