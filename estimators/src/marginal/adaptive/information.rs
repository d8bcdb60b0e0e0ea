//! The curvature of a row's mean cost: observed, as the scores suggest it, or as known latents would give it.

use faer::{ColRef, Mat, MatRef};

use super::integral::Integral;
use super::placement::Integrand;
use super::prior::Prior;
use super::row::{Row, inner};
use super::rules::Ladder;
use crate::core::Result;
use crate::likelihood::MarginalFamily;
use crate::likelihood::{CellAtNodes, CellLikelihood};
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, Cholesky};

/// Standard errors take about this many random nodes in all, and between these numbers for a row.
const ALL_NODES: f64 = 2e5;
const ROW_NODES: (f64, f64) = (64.0, 4096.0);

/// The information costs the nodes times the square of the parameters. Above this, it takes fewer nodes.
const MOST_WORK: f64 = 5e9;

/// With this many observed cells of smooth families for each axis, a posterior is all but Gaussian.
const CELLS_FOR_NORMALITY: f64 = 15.0;

/// The scores of this many rows go into one product.
const BATCH: usize = 128;

/// Added to each score, since products of the tiniest would be subnormal, and slow.
const TINY: f64 = 1e-100;

/// A column's law a step below and a step above each of its own parameters.
type Neighbours = Vec<[Option<Box<dyn CellLikelihood>>; 2]>;

/// The second derivatives of the cells' losses, by central differences of their slopes.
struct Differences<'a> {
    model: &'a Integrand<'a>,
    neighbours: Vec<Neighbours>,
}

impl<'a> Differences<'a> {
    fn new(model: &'a Integrand<'a>) -> Self {
        let of_column = |j: usize| {
            let own = &model.own[model.columns[j].auxiliary.clone()];
            let moved = |r: usize, sign: f64| {
                let mut own = own.to_vec();
                own[r] += sign * model.laws[j].difference_step();
                model.columns[j].likelihood(&own)
            };
            (0..own.len()).map(|r| [moved(r, -1.0), moved(r, 1.0)]).collect()
        };
        Self { model, neighbours: (0..model.columns.len()).map(of_column).collect() }
    }

    /// For each observed cell of `row`: its column, the places of its parameters among that column's
    /// coefficients and own ones, and the posterior mean of its loss's Hessian in them.
    fn for_each_cell(&self, row: &Row, mut take: impl FnMut(usize, &[usize], &Mat<f64>)) {
        let (model, size, width) = (self.model, row.weights.len(), self.model.width());
        let design = row.columns(0, width);
        let predictors = linalg::product(
            design,
            MatRef::from_column_major_slice(model.coefficients, width, model.columns.len()),
        );
        let weighted = Mat::from_fn(size, width, |q, c| row.weights[q] * design[(q, c)]);
        let (mut losses, mut chances, mut sides) =
            (vec![0.0; size], vec![0.0; size], [Vec::new(), Vec::new()]);
        let (mut curved, mut hessian) = (vec![0.0; size], Mat::new());
        for (j, y, offset) in model.cells(row.pattern) {
            let (law, step) = (&*model.laws[j], model.laws[j].difference_step());
            // Runs of Q: the derivatives of the slopes in x and in the cell's own parameters.
            let mut difference = |laws: [&dyn CellLikelihood; 2], shift: f64| -> Vec<f64> {
                for ((side, law), shift) in sides.iter_mut().zip(laws).zip([-shift, shift]) {
                    side.clear();
                    side.extend(predictors.col_as_slice(j).iter().map(|x| x + offset + shift));
                    side.resize(size * (1 + law.auxiliary_per_cell()), 0.0);
                    let (x, own) = side.split_at_mut(size);
                    law.evaluate(
                        y,
                        CellAtNodes {
                            predictors: x,
                            auxiliary_derivatives: own,
                            losses: &mut losses,
                            products: &mut chances,
                        },
                    );
                }
                sides[0]
                    .iter()
                    .zip(&sides[1])
                    .map(|(below, above)| (above - below) * (0.5 / step))
                    .collect()
            };
            let places: Vec<usize> =
                (0..width).chain(law.auxiliary_range(y).map(|r| width + r)).collect();
            hessian.resize_with(places.len(), places.len(), |_, _| 0.0);
            let in_x = difference([law; 2], step);
            for a in 0..width {
                curved
                    .iter_mut()
                    .zip(&in_x)
                    .zip(design.col(a).iter())
                    .for_each(|((product, curvature), u)| *product = curvature * u);
                (0..=a).for_each(|b| hessian[(a, b)] = inner(&curved, weighted.col_as_slice(b)));
            }
            for (r, (own, a)) in law.auxiliary_range(y).zip(width..).enumerate() {
                (0..width).for_each(|b| {
                    hessian[(a, b)] =
                        inner(&in_x[(1 + r) * size..][..size], weighted.col_as_slice(b))
                });
                let in_own = difference(
                    self.neighbours[j][own].each_ref().map(|moved| moved.as_deref().unwrap_or(law)),
                    0.0,
                );
                (0..=r).for_each(|s| {
                    hessian[(a, width + s)] = inner(&in_own[(1 + s) * size..][..size], &row.weights)
                });
            }
            linalg::mirror_lower(&mut hessian);
            take(j, &places, &hessian);
        }
    }
}

impl Integrand<'_> {
    /// Whether nine rows in ten have enough cells of smooth families for a nearly normal posterior.
    fn has_nearly_normal_posteriors(&self) -> bool {
        let enough = CELLS_FOR_NORMALITY * (self.width() - 1) as f64;
        let share = self.patterns.mean(|p| f64::from(self.cells(p).count() as f64 >= enough));
        share >= 0.9 && !self.columns.iter().any(|column| column.is_robust())
    }

    /// The place among all parameters of the one at `place` among column `j`'s.
    pub(super) fn parameter(&self, j: usize, place: usize) -> usize {
        match place.checked_sub(self.width()) {
            None => j * self.width() + place,
            Some(r) => self.coefficients.len() + self.columns[j].auxiliary.start + r,
        }
    }
}

impl Integral<'_> {
    /// The information that standard errors rest on. Laplace noise has no curvature but at its corner, and takes the scores'.
    pub(crate) fn information(mut self, model: &Integrand<'_>) -> Result<Mat<f64>> {
        let patterns = model.patterns;
        let nodes = (ALL_NODES / patterns.len() as f64).clamp(ROW_NODES.0, ROW_NODES.1);
        let work = nodes * patterns.len() as f64 * (model.count() as f64).powi(2);
        if work > MOST_WORK && model.has_nearly_normal_posteriors() {
            // What Louis's identity averages is then nearly a polynomial of degree 4 under a normal law.
            self.ladder = Ladder::new(Rule::Exact, model.width() - 1, false, usize::MAX);
        } else if self.ladder.rule == Rule::Sobol {
            (0..2).try_for_each(|_| self.adapt(model))?;
            self.allot(patterns, (nodes * MOST_WORK / work).clamp(ROW_NODES.0, nodes));
        } else {
            self.refine(model, 1e-8)?;
        }
        let information = match model.columns.has_family(MarginalFamily::Laplace) {
            true => self.score_covariance(model, usize::MAX),
            false => self.observed(model, 1, usize::MAX),
        };
        self.context.checkpoint(0, 0).map(|()| information)
    }

    /// The covariance of the rows' scores, on nodes of at most the level `most`. It is the curvature where the model holds.
    pub(super) fn score_covariance(&self, model: &Integrand<'_>, most: usize) -> Mat<f64> {
        let (unused, count) = (model.width().pow(2), model.count());
        // A 1 before each score makes their mean part of the product.
        let flush = |(sum, batch): &mut (Mat<f64>, Vec<f64>)| {
            let scores =
                MatRef::from_row_major_slice(batch, batch.len() / (unused + count), unused + count);
            linalg::add_lower_gram(sum.as_mut(), scores.subcols(unused - 1, 1 + count));
            batch.clear();
        };
        let add = |part: &mut (Mat<f64>, Vec<f64>), row: &mut Row, p: usize| {
            let (first, root) = (part.1.len(), model.patterns.shares[p].sqrt());
            part.1.resize(first + unused + count, 0.0);
            self.fill(row, model, p, most);
            row.score(model, (root, 0.0), &mut part.1[first..]);
            part.1[first + unused - 1] = root;
            if part.1.len() == BATCH * (unused + count) {
                flush(part);
            }
        };
        let mut sum = Mat::<f64>::zeros(1 + count, 1 + count);
        for mut part in
            self.fold(&self.all(), 8, || (Mat::zeros(1 + count, 1 + count), Vec::new()), add)
        {
            flush(&mut part);
            sum += part.0;
        }
        linalg::mirror_lower(&mut sum);
        Mat::from_fn(count, count, |r, s| sum[(1 + r, 1 + s)] - sum[(1 + r, 0)] * sum[(1 + s, 0)])
    }

    /// For each column, the information that known latents would give on its coefficients and own parameters.
    pub(super) fn complete(&self, model: &Integrand<'_>, most: usize) -> Vec<Mat<f64>> {
        let sizes = || model.columns.iter().map(|column| model.width() + column.auxiliary.len());
        let (empty, differences) = (
            || sizes().map(|size| Mat::zeros(size, size)).collect::<Vec<_>>(),
            Differences::new(model),
        );
        let add = |blocks: &mut Vec<Mat<f64>>, row: &mut Row, p: usize| {
            self.fill(row, model, p, most);
            differences.for_each_cell(row, |j, places, hessian| {
                linalg::add_at(&mut blocks[j], places, model.patterns.shares[p], hessian.as_ref())
            });
        };
        let mut total = empty();
        for part in self.fold(&self.all(), 16, empty, add) {
            total.iter_mut().zip(part).for_each(|(sum, block)| *sum += block);
        }
        total
    }

    /// The observed information over every `stride`-th pattern, under a normal latent or bumps.
    ///
    /// By Louis's identity it is the information that known latents would give, less the posterior variance
    /// of their score. Those nearly cancel for a narrow posterior, so a normal latent is first shifted with the
    /// parameters as its mode would be. That leaves the likelihood alone, and takes the linear part out of the score.
    pub(super) fn observed(&self, model: &Integrand<'_>, stride: usize, most: usize) -> Mat<f64> {
        let (width, d, count, differences) =
            (model.width(), model.columns.len(), model.count(), Differences::new(model));
        let (k, first_root) = (width - 1, count - model.prior.count());
        let slopes = MatRef::from_row_major_slice(model.coefficients, d, width).subcols(1, k);
        let add = |[known, lost]: &mut [Mat<f64>; 2], row: &mut Row, p: usize| {
            self.fill(row, model, p, most);
            let (share, size) = (model.patterns.shares[p], row.weights.len());
            // The Hessian in the latent, and that across the latent and the parameters.
            let (mut in_latent, mut across) =
                (Mat::<f64>::identity(k, k), Mat::<f64>::zeros(k, first_root));
            differences.for_each_cell(row, |j, places, hessian| {
                let places: Vec<usize> =
                    places.iter().map(|&place| model.parameter(j, place)).collect();
                linalg::add_at(known, &places, share, hessian.as_ref());
                let mean_slope = linalg::inner(
                    row.columns(width + j, 1).col(0),
                    ColRef::from_slice(&row.weights),
                );
                for a in 0..k {
                    (0..=a).for_each(|b| {
                        in_latent[(a, b)] += hessian[(0, 0)] * slopes[(j, a)] * slopes[(j, b)]
                    });
                    places
                        .iter()
                        .zip(0..)
                        .for_each(|(&r, at)| across[(a, r)] += hessian[(0, at)] * slopes[(j, a)]);
                    across[(a, places[1 + a])] += mean_slope;
                }
            });

            let mut scores = node_scores(model, row);
            if let (Prior::Normal, Some(factor)) = (&model.prior, Cholesky::new(in_latent)) {
                let mut pulls = row.columns(1, k).transpose().to_owned();
                linalg::multiply_add(
                    pulls.as_mut(),
                    1.0,
                    slopes.transpose(),
                    row.columns(width, d).transpose(),
                );
                factor.forward(pulls.as_mut());
                factor.forward(across.as_mut());
                linalg::multiply_add(
                    scores.subrows_mut(0, size),
                    -1.0,
                    pulls.transpose(),
                    across.as_ref(),
                );
                scores.subrows_mut(size, k).copy_from(across * share.sqrt());
            }
            let roots: Vec<f64> =
                row.weights.iter().map(|weight| (share * weight).sqrt()).collect();
            for r in 0..first_root {
                let column = &mut scores.col_as_slice_mut(r)[..size];
                let mean = inner(column, &row.weights);
                column
                    .iter_mut()
                    .zip(&roots)
                    .for_each(|(score, root)| *score = (*score - mean) * root + TINY);
            }
            let (of_columns, _, with_roots, _) = lost.split_at_mut(first_root, first_root);
            linalg::add_lower_gram(of_columns, scores.as_ref());
            if let Prior::Bumps(bumps) = &model.prior {
                // Among the roots the posterior's second moments cancel, and only its means are left.
                let mut slopes = bumps.slopes(&row.of_bumps);
                let means =
                    linalg::product(slopes.transpose(), ColRef::from_slice(&row.weights).as_mat());
                let mut of_roots = known.get_mut(first_root.., first_root..);
                linalg::multiply_add(of_roots.as_mut(), share, means.as_ref(), means.transpose());
                for (m, root) in bumps.roots.iter().enumerate() {
                    of_roots[(m, m)] += share * means[(m, 0)] / root;
                    let column = slopes.col_as_slice_mut(m).iter_mut().zip(&roots);
                    column.for_each(|(slope, root)| *slope = *slope * root + TINY);
                }
                linalg::multiply_add(with_roots, 1.0, slopes.transpose(), scores.subrows(0, size));
            }
        };
        let chosen: Vec<usize> = (0..model.patterns.len()).step_by(stride).collect();
        let parts = self.fold(&chosen, 4, || [(); 2].map(|()| Mat::zeros(count, count)), add);
        let mut total = parts
            .into_iter()
            .fold(Mat::zeros(count, count), |total, [known, lost]| total + known - lost);
        linalg::mirror_lower(&mut total);
        total / chosen.iter().map(|&p| model.patterns.shares[p]).sum::<f64>()
    }
}

/// The score that each node of `row` would have as a known latent, but for the prior's part, with room for k more rows.
fn node_scores(model: &Integrand<'_>, row: &Row) -> Mat<f64> {
    let (size, width, first_own) = (row.weights.len(), model.width(), model.coefficients.len());
    let mut scores = Mat::zeros(size + width - 1, first_own + model.own.len());
    for r in 0..first_own {
        let [slopes, design] = [width + r / width, r % width].map(|at| row.columns(at, 1).col(0));
        let column = scores.col_mut(r).subrows_mut(0, size);
        faer::zip!(column, slopes, design)
            .for_each(|faer::unzip!(score, slope, u)| *score = slope * u);
    }
    for (r, slopes) in row.own_slopes(model) {
        scores
            .col_as_slice_mut(first_own + r)
            .iter_mut()
            .zip(slopes)
            .for_each(|(score, slope)| *score += slope);
    }
    scores
}
