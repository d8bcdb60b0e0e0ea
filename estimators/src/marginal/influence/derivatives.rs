//! The first and second derivatives of the marginal log-likelihood at a fit, with its latent held fixed.

use faer::{Mat, MatRef};

use super::latent_tangents::LatentTangents;
use crate::core::{Context, Perturbations, Result};
use crate::influence::require_affordable;
use crate::likelihood::Family;
use crate::marginal::adaptive::Integrator;
use crate::marginal::approximate::Objective;
use crate::marginal::fit::MarginalFit;
use crate::marginal::grid::{GridLikelihood, GridPosterior};
use crate::marginal::latent::{GridPrior, WeightedNodes};
use crate::marginal::parameters::design_matrix;
use crate::marginal::patterns::Patterns;
use crate::marginal::rule::Rule;
use crate::marginal::scoring;
use crate::numerics::linalg;

/// The information on a grid is cheap while the product of nodes, coefficients and distinct rows is at most
/// this. Its finite differences take one pass over the nodes and rows for each coefficient.
const CHEAP_GRID_NODES: usize = 100_000_000;
/// One cell under adaptive quadrature costs about as much as this many evaluations of a grid node.
const GRID_NODES_PER_CELL: usize = 600;
/// On a grid the scores of all distinct rows are held at once, and may have this many entries.
const MAX_GRID_SCORES: usize = 1 << 25;

/// The Hessian of an approximate objective takes a pass over this many rows for each parameter. So it is
/// used up to these numbers of columns and parameters. With more columns the approximations are close to the
/// likelihood, whose derivatives then serve.
const MAX_DIFFERENCED_ROWS: usize = 10_000;
const MAX_DIFFERENCED_COLUMNS: usize = 50;
const MAX_DIFFERENCED_PARAMETERS: usize = 400;

/// The derivatives in the p parameters of the columns.
pub(super) struct Derivatives {
    /// The observed information of all rows.
    pub information: Mat<f64>,
    /// For each perturbation, the change in the p scores, and then in the posterior means of the functions of
    /// any [`LatentTangents`].
    pub sums: Mat<f64>,
}

/// A fit with the distinct rows of its data.
pub(super) struct FittedPatterns<'a> {
    pub fit: &'a MarginalFit,
    pub patterns: &'a Patterns,
    pub point: &'a [f64],
    pub tangents: Option<&'a LatentTangents>,
}

impl FittedPatterns<'_> {
    pub(super) fn derivatives(
        &self,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Derivatives> {
        let mut derivatives = match self.fit.columns().grid_family() {
            _ if self.uses_approximation() => self.of_approximation(perturbations, context)?,
            Some(family) if self.uses_grid() => self.on_grid(family, perturbations, context)?,
            _ => self.by_adaptive_quadrature(perturbations, context)?,
        };
        derivatives.information *= self.patterns.rows as f64;
        Ok(derivatives)
    }

    /// The length of the vector that is summed over the rows.
    fn length(&self) -> usize {
        self.point.len() + self.tangents.map_or(0, LatentTangents::function_count)
    }

    /// The functions of the tangents at the `nodes`, of which a normal latent has none.
    fn functions(&self, nodes: MatRef<'_, f64>) -> Mat<f64> {
        self.tangents
            .map_or_else(|| Mat::zeros(nodes.nrows(), 0), |tangents| tangents.functions(nodes))
    }

    /// Sums over the rows the vector that `write` gives for a row's pattern. An empty row has zeros.
    fn sum(
        &self,
        perturbations: &Perturbations,
        context: &Context,
        write: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Mat<f64> {
        perturbations.sum(self.length(), context, |row, vector| {
            if let Some(pattern) = self.patterns.pattern_of_row[row] {
                write(pattern as usize, vector);
            }
        })
    }

    fn uses_approximation(&self) -> bool {
        self.fit.is_approximate()
            && self.fit.layout().columns <= MAX_DIFFERENCED_COLUMNS
            && self.point.len() <= MAX_DIFFERENCED_PARAMETERS
    }

    /// The derivatives of the approximation that the fit maximised.
    fn of_approximation(
        &self,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Derivatives> {
        let Self { fit, patterns, point, .. } = *self;
        require_affordable(0.0, 2.0 * (size_of_val(point) * patterns.len()) as f64)?;
        let columns = fit.columns();
        let objective =
            |rows| Objective::new(fit.approximation, &columns, rows, fit.layout(), context);
        let sample = patterns.systematic_sample(MAX_DIFFERENCED_ROWS);
        let information = objective(sample.as_ref().unwrap_or(patterns)).hessian(point)?;
        let scores = objective(patterns).scores(point)?;
        let sums = self.sum(perturbations, context, |p, vector| {
            faer::RowMut::from_slice_mut(vector).copy_from(scores.row(p));
        });
        Ok(Derivatives { information, sums })
    }

    /// Whether to work on the fit's quadrature grid, in place of adaptive quadrature.
    ///
    /// The fit must have been made on that grid. With Q nodes, rank k, d columns and P patterns, the grid
    /// must then be either cheap, Q(k + 1)dP ≤ [`CHEAP_GRID_NODES`], or the faster way, Q(k + 1) ≤
    /// [`GRID_NODES_PER_CELL`]. This is the project's own heuristic.
    fn uses_grid(&self) -> bool {
        let layout = self.fit.layout();
        let latent = &self.fit.distribution;
        let nodes_per_cell = latent.weights.len() * layout.block_size();
        let is_cheap = nodes_per_cell * layout.columns * self.patterns.len() <= CHEAP_GRID_NODES;
        !latent.is_adaptive
            && (is_cheap || nodes_per_cell <= GRID_NODES_PER_CELL)
            && self.length() * self.patterns.len() <= MAX_GRID_SCORES
    }

    /// By Fisher's identity, a column's scores are the posterior means of (observed − fitted) × (1, u).
    fn on_grid(
        &self,
        family: Family,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Derivatives> {
        let Self { patterns, point, .. } = *self;
        let layout = self.fit.layout();
        let (nodes, weights) = self.fit.latent_distribution();
        let design = design_matrix(nodes);
        let predictors = layout.predictors(point, nodes);
        let fitted = Mat::from_fn(nodes.nrows(), point.len(), |q, r| {
            let (j, c) = layout.locate(r);
            family.mean(predictors[(q, j)]) * design[(q, c)]
        });
        let functions = faer::concat![[fitted, self.functions(nodes), design]];
        let posterior =
            GridPosterior::new(family, layout.coefficients(point), nodes, weights, patterns);
        let means = posterior.expectations(functions.as_ref(), context);
        let sums = self.sum(perturbations, context, |p, vector| {
            let (wanted, design) =
                means[p * functions.ncols()..][..functions.ncols()].split_at(vector.len());
            vector.copy_from_slice(wanted);
            for (r, score) in vector[..point.len()].iter_mut().enumerate() {
                let (j, c) = layout.locate(r);
                *score = patterns.values[(j, p)] * design[c] - patterns.exposure(j, p) * *score;
            }
        });
        let prior =
            &GridPrior::Fixed(WeightedNodes { nodes: nodes.to_owned(), weights: weights.to_vec() });
        let information = GridLikelihood { family, patterns, layout, prior, context }
            .observed_information(point)?;
        Ok(Derivatives { information, sums })
    }

    fn by_adaptive_quadrature(
        &self,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Derivatives> {
        let Self { fit, patterns, point, .. } = *self;
        let columns = fit.columns();
        let rule = if fit.distribution.is_adaptive { fit.distribution.rule } else { Rule::Sobol };
        let integrand = scoring::integrand(fit, &columns, patterns, point)?;
        let mut integrator = Integrator::for_fitted(&integrand, rule, context);
        let sigma_points = if rule == Rule::Exact { patterns.sigma_points()? } else { None };
        let information = if let Some(sigma_points) = &sigma_points {
            let condensed = scoring::integrand(fit, &columns, sigma_points, point)?;
            Integrator::for_fitted(&condensed, rule, context)
                .information_for_standard_errors(&condensed)?
        } else {
            integrator.information_for_standard_errors(&integrand)?
        };
        let sums = self.sum(perturbations, context, |p, vector| {
            let (scores, means) = vector.split_at_mut(point.len());
            integrator.with_row_scores(&integrand, p, scores, |nodes, weights| {
                let means = faer::ColMut::from_slice_mut(means).as_mat_mut();
                linalg::multiply(means, self.functions(nodes).transpose(), weights.as_mat());
            });
        });
        Ok(Derivatives {
            information: information.submatrix(0, 0, point.len(), point.len()).to_owned(),
            sums,
        })
    }
}
