//! A row's mean information under adaptive quadrature: observed, empirical or complete-data.
//!
//! A *pattern* is a distinct row. A cell's *loss* is minus its log-likelihood given the latent, and a
//! column's *auxiliary parameters* are those beyond its intercept and slopes. A *level* indexes quadrature
//! rules of rising size.

use faer::{ColRef, Mat, MatRef};

use super::cell_hessians::CellHessians;
use super::integrand::Integrand;
use super::integrator::Integrator;
use super::levels::QuadratureLevels;
use super::posterior::{Estimate, RowPosterior};
use crate::core::Result;
use crate::likelihood::MarginalFamily;
use crate::marginal::latent::LatentDensity;
use crate::marginal::rule::Rule;
use crate::numerics::linalg::{self, Cholesky};
use crate::numerics::vector::{axpy, dot};

/// Standard errors take about this many Sobol nodes in all, with `MIN_ROW_NODES` to `MAX_ROW_NODES` for a
/// typical row.
const TOTAL_NODES: f64 = 2e5;
const MIN_ROW_NODES: f64 = 64.0;
const MAX_ROW_NODES: f64 = 4096.0;

/// For standard errors, a deterministic rule's order is raised until the next order changes the row's
/// log-likelihood by at most this.
const ORDER_ACCURACY: f64 = 1e-8;

/// The information costs the nodes times the square of the parameters. Above this cost, it takes fewer nodes.
const MAX_WORK: f64 = 5e9;

/// Posteriors count as Gaussian if this proportion of the rows have enough observed cells.
const NORMAL_PROPORTION: f64 = 0.9;
/// The number of observed cells for each axis of the latent that is enough.
const NORMAL_CELLS_PER_AXIS: f64 = 15.0;

/// The scores of this many rows go into one matrix product.
const BATCH_ROWS: usize = 128;

/// The most parallel parts for the observed, the empirical and the complete-data information, in turn. Each
/// part holds matrices of its own, so larger ones get fewer.
const OBSERVED_PARTS: usize = 4;
const EMPIRICAL_PARTS: usize = 8;
const COMPLETE_DATA_PARTS: usize = 16;

/// This is added to each weighted score, since products of the tiniest would be subnormal, and slow.
const SUBNORMAL_GUARD: f64 = 1e-100;

/// The first two moments over the rows of a vector, such as the score.
pub(super) struct ScoreMoments {
    pub means: Vec<f64>,
    /// For each group of entries, the lower triangle of the mean of their outer product.
    pub products: Vec<Mat<f64>>,
    /// The weighted vectors that are not yet in the products.
    batch: Vec<f64>,
}

impl ScoreMoments {
    /// Adds the outer products of the batched vectors, within each of the `groups` of entries, to
    /// `products`, and empties the batch.
    fn flush(&mut self, groups: &[Vec<usize>]) {
        let length = self.means.len();
        let batch = MatRef::from_row_major_slice(&self.batch, self.batch.len() / length, length);
        for (product, group) in self.products.iter_mut().zip(groups) {
            if group.len() == length {
                linalg::add_lower_gram(product.as_mut(), batch);
            } else {
                let scores = Mat::from_fn(batch.nrows(), group.len(), |i, r| batch[(i, group[r])]);
                linalg::add_lower_gram(product.as_mut(), scores.as_ref());
            }
        }
        self.batch.clear();
    }
}

/// The two terms of Louis's identity, as lower triangles. The observed information is their difference.
struct LouisTerms {
    complete: Mat<f64>,
    missing: Mat<f64>,
}

impl Integrator<'_> {
    /// The information that standard errors rest on. It is the observed one, except under Laplace
    /// noise, whose loss has no curvature but at its kink.
    ///
    /// There it is the empirical information. The nodes are refined first. If the work would exceed
    /// [`MAX_WORK`], it takes a rule of degree 5 where the posteriors are nearly normal, and otherwise
    /// fewer nodes if those are Sobol nodes.
    pub(crate) fn information_for_standard_errors(
        &mut self,
        integrand: &Integrand<'_>,
    ) -> Result<Mat<f64>> {
        let patterns = integrand.patterns;
        let nodes = (TOTAL_NODES / patterns.len() as f64).clamp(MIN_ROW_NODES, MAX_ROW_NODES);
        let work = nodes * patterns.len() as f64 * (integrand.parameter_count() as f64).powi(2);
        if work > MAX_WORK
            && integrand.latent.is_normal()
            && has_nearly_normal_posteriors(integrand)
        {
            // What Louis's identity averages is then nearly a polynomial of degree 4 under a normal distribution.
            self.levels =
                QuadratureLevels::new(Rule::Exact, integrand.layout.rank, false, usize::MAX);
        } else if self.levels.rule == Rule::Sobol {
            self.adapt_twice(integrand)?;
            self.allocate(patterns, (nodes * MAX_WORK / work).clamp(MIN_ROW_NODES, nodes));
        } else {
            self.raise_orders(integrand, ORDER_ACCURACY)?;
        }
        let information = if integrand.columns.has_family(MarginalFamily::Laplace) {
            self.empirical_information(integrand, usize::MAX)
        } else {
            self.observed_information(integrand, 1, usize::MAX)
        };
        self.context.checkpoint(0, 0)?;
        Ok(information)
    }

    /// Writes the `scores` of the columns' parameters for pattern `p`, and passes the nodes of its posterior
    /// and their weights to `visit`.
    pub(crate) fn with_row_scores(
        &self,
        integrand: &Integrand<'_>,
        p: usize,
        scores: &mut [f64],
        visit: impl FnOnce(MatRef<'_, f64>, ColRef<'_, f64>),
    ) {
        let mut row = RowPosterior::default();
        self.integrate(&mut row, integrand, p);
        let gradient = row.gradient(integrand, Estimate::Plain);
        scores.iter_mut().zip(gradient).for_each(|(score, derivative)| *score = -derivative);
        visit(row.nodes(), ColRef::from_slice(&row.weights));
    }

    /// The moments over the rows of the vector of this `length` that `score` gives for each pattern.
    /// Outer products are formed within each of the `groups` of entries, which are in increasing order.
    pub(super) fn score_moments(
        &self,
        integrand: &Integrand<'_>,
        length: usize,
        groups: &[Vec<usize>],
        score: impl Fn(&mut RowPosterior, usize) -> Vec<f64> + Sync,
    ) -> ScoreMoments {
        let empty = || ScoreMoments {
            means: vec![0.0; length],
            products: groups.iter().map(|group| Mat::zeros(group.len(), group.len())).collect(),
            batch: Vec::new(),
        };
        let add = |moments: &mut ScoreMoments, row: &mut RowPosterior, p: usize| {
            let score = score(row, p);
            let proportion = integrand.patterns.proportions[p];
            axpy(&mut moments.means, proportion, &score);
            let root = proportion.sqrt();
            moments.batch.extend(score.iter().map(|entry| root * entry));
            if moments.batch.len() == BATCH_ROWS * length {
                moments.flush(groups);
            }
        };
        let mut total = empty();
        for mut part in self.fold(&self.all_patterns(), EMPIRICAL_PARTS, empty, add) {
            part.flush(groups);
            axpy(&mut total.means, 1.0, &part.means);
            total.products.iter_mut().zip(part.products).for_each(|(sum, product)| *sum += product);
        }
        total
    }

    /// The covariance of the rows' scores, on nodes of at most `max_level`.
    pub(super) fn empirical_information(
        &self,
        integrand: &Integrand<'_>,
        max_level: usize,
    ) -> Mat<f64> {
        let count = integrand.parameter_count();
        let ScoreMoments { means, products, .. } =
            self.score_moments(integrand, count, &[(0..count).collect()], |row, p| {
                self.integrate_up_to(row, integrand, p, max_level);
                row.gradient(integrand, Estimate::Plain)
            });
        Mat::from_fn(count, count, |r, s| products[0][(r.max(s), r.min(s))] - means[r] * means[s])
    }

    /// For each column, the information that known latents would give on its coefficients and auxiliary parameters.
    pub(super) fn complete_data_information(
        &self,
        integrand: &Integrand<'_>,
        max_level: usize,
    ) -> Vec<Mat<f64>> {
        let hessians = CellHessians::new(integrand);
        let empty = || -> Vec<Mat<f64>> {
            let sizes = integrand
                .columns
                .iter()
                .map(|column| integrand.layout.block_size() + column.auxiliary.len());
            sizes.map(|size| Mat::zeros(size, size)).collect()
        };
        let add = |blocks: &mut Vec<Mat<f64>>, row: &mut RowPosterior, p: usize| {
            self.integrate_up_to(row, integrand, p, max_level);
            hessians.for_each(row, |j, positions, hessian| {
                linalg::add_at(
                    &mut blocks[j],
                    positions,
                    integrand.patterns.proportions[p],
                    hessian.as_ref(),
                );
            });
        };
        let mut total = empty();
        for part in self.fold(&self.all_patterns(), COMPLETE_DATA_PARTS, empty, add) {
            total.iter_mut().zip(part).for_each(|(sum, block)| *sum += block);
        }
        total
    }

    /// The observed information over every `stride`-th pattern, on nodes of at most `max_level`, under a normal or mixture latent.
    pub(super) fn observed_information(
        &self,
        integrand: &Integrand<'_>,
        stride: usize,
        max_level: usize,
    ) -> Mat<f64> {
        let count = integrand.parameter_count();
        let hessians = CellHessians::new(integrand);
        let columns = integrand.columns.iter().enumerate();
        let column_indices: Vec<Vec<usize>> =
            columns.map(|(j, column)| integrand.layout.column_indices(j, column)).collect();
        let empty =
            || LouisTerms { complete: Mat::zeros(count, count), missing: Mat::zeros(count, count) };
        let add = |terms: &mut LouisTerms, row: &mut RowPosterior, p: usize| {
            self.integrate_up_to(row, integrand, p, max_level);
            terms.add_row(integrand, &hessians, &column_indices, row);
        };
        let chosen: Vec<usize> = (0..integrand.patterns.len()).step_by(stride).collect();
        let mut total = Mat::zeros(count, count);
        for part in self.fold(&chosen, OBSERVED_PARTS, empty, add) {
            total += part.complete;
            total -= part.missing;
        }
        linalg::mirror_lower(&mut total);
        total / chosen.iter().map(|&p| integrand.patterns.proportions[p]).sum::<f64>()
    }
}

impl LouisTerms {
    /// Adds one row's terms, weighted by its pattern's proportion of the rows: the complete-data
    /// information, and the missing information, which is the posterior variance of the complete-data
    /// score. `column_indices` gives the indices of each column's parameters.
    ///
    /// The two terms nearly cancel for a narrow posterior. So a normal latent is first reparametrised to
    /// shift with the parameters as its posterior mode would. The marginal likelihood is invariant to that,
    /// and the score loses its part that is linear in the latent.
    fn add_row(
        &mut self,
        integrand: &Integrand<'_>,
        hessians: &CellHessians<'_>,
        column_indices: &[Vec<usize>],
        row: &RowPosterior,
    ) {
        let layout = integrand.layout;
        let k = layout.rank;
        let first_latent = layout.latent_start();
        let slopes = layout.slopes(integrand.point);
        let proportion = integrand.patterns.proportions[row.pattern];
        let size = row.weights.len();
        let weights = ColRef::from_slice(&row.weights);

        // The mean Hessian of the joint loss in the latent, and across the latent and the parameters.
        let mut latent_hessian = Mat::<f64>::identity(k, k);
        let mut cross_hessian = Mat::<f64>::zeros(k, first_latent);
        hessians.for_each(row, |j, positions, hessian| {
            let indices: Vec<usize> =
                positions.iter().map(|&position| column_indices[j][position]).collect();
            linalg::add_at(&mut self.complete, &indices, proportion, hessian.as_ref());
            let mean_derivative = linalg::column_dot(row.predictor_derivatives().col(j), weights);
            for a in 0..k {
                for b in 0..=a {
                    latent_hessian[(a, b)] += hessian[(0, 0)] * slopes[(j, a)] * slopes[(j, b)];
                }
                for (position, &r) in indices.iter().enumerate() {
                    cross_hessian[(a, r)] += hessian[(0, position)] * slopes[(j, a)];
                }
                cross_hessian[(a, layout.slope_index(j, a))] += mean_derivative;
            }
        });

        let mut scores = complete_data_scores(integrand, row);
        if integrand.latent.is_normal()
            && let Some(factor) = Cholesky::new(latent_hessian)
        {
            let mut latent_gradients = row.nodes().transpose().to_owned();
            linalg::multiply_add(
                latent_gradients.as_mut(),
                1.0,
                slopes.transpose(),
                row.predictor_derivatives().transpose(),
            );
            factor.forward(latent_gradients.as_mut());
            factor.forward(cross_hessian.as_mut());
            linalg::multiply_add(
                scores.subrows_mut(0, size),
                -1.0,
                latent_gradients.transpose(),
                cross_hessian.as_ref(),
            );
            // The shift also lowers the complete-data information, by the Gram matrix of these k rows.
            scores.subrows_mut(size, k).copy_from(cross_hessian * proportion.sqrt());
        }
        let root_weights: Vec<f64> =
            row.weights.iter().map(|weight| (proportion * weight).sqrt()).collect();
        for r in 0..first_latent {
            let column = &mut scores.col_as_slice_mut(r)[..size];
            let mean = dot(column, &row.weights);
            for (score, root_weight) in column.iter_mut().zip(&root_weights) {
                *score = (*score - mean) * root_weight + SUBNORMAL_GUARD;
            }
        }
        let (among_columns, _, roots_with_columns, _) =
            self.missing.split_at_mut(first_latent, first_latent);
        linalg::add_lower_gram(among_columns, scores.as_ref());

        if let LatentDensity::Mixture(mixture) = &integrand.latent {
            // Among the roots the posterior's second moments cancel, and only its means are left.
            let mut root_scores = mixture.node_gradients(&row.mixture_workspace);
            let means = linalg::product(root_scores.transpose(), weights.as_mat());
            let mut among_roots = self.complete.get_mut(first_latent.., first_latent..);
            linalg::multiply_add(
                among_roots.as_mut(),
                proportion,
                means.as_ref(),
                means.transpose(),
            );
            for (m, root) in mixture.roots.iter().enumerate() {
                among_roots[(m, m)] += proportion * means[(m, 0)] / root;
                for (score, root_weight) in
                    root_scores.col_as_slice_mut(m).iter_mut().zip(&root_weights)
                {
                    *score = *score * root_weight + SUBNORMAL_GUARD;
                }
            }
            linalg::multiply_add(
                roots_with_columns,
                1.0,
                root_scores.transpose(),
                scores.subrows(0, size),
            );
        }
    }
}

/// For each node of `row`, the gradient of the cells' losses in the columns' parameters. Below those are k rows of zeros.
fn complete_data_scores(integrand: &Integrand<'_>, row: &RowPosterior) -> Mat<f64> {
    let layout = integrand.layout;
    let size = row.weights.len();
    let design = row.design();
    let derivatives = row.predictor_derivatives();
    let mut scores = Mat::zeros(size + layout.rank, layout.latent_start());
    for r in 0..layout.coefficient_count() {
        let (j, c) = layout.locate(r);
        faer::zip!(scores.col_mut(r).subrows_mut(0, size), derivatives.col(j), design.col(c))
            .for_each(|faer::unzip!(score, derivative, u)| *score = derivative * u);
    }
    for (r, derivatives) in row.auxiliary_derivatives(integrand) {
        axpy(&mut scores.col_as_slice_mut(layout.auxiliary_index(r))[..size], 1.0, derivatives);
    }
    scores
}

/// Whether the posteriors are nearly Gaussian, by the project's own heuristic: no column has heavy-tailed
/// noise, and at least 90% of the rows have 15 observed cells for each axis of the latent.
fn has_nearly_normal_posteriors(integrand: &Integrand<'_>) -> bool {
    let enough = NORMAL_CELLS_PER_AXIS * integrand.layout.rank as f64;
    let proportion =
        integrand.patterns.mean(|p| f64::from(integrand.cells(p).count() as f64 >= enough));
    proportion >= NORMAL_PROPORTION && !integrand.columns.has_robust_family()
}
