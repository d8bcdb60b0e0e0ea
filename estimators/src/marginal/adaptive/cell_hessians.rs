//! The second derivatives of the cells' losses. An exponential family has them in closed form, and any
//! other gets central differences of its first derivatives.
//!
//! A cell's *loss* is minus its log-likelihood given the latent. It depends on its column's *coefficients*,
//! the intercept and slopes, and on its *auxiliary parameters*: ordinal cut points, a dispersion, or noise
//! parameters.

use faer::Mat;

use super::integrand::{Cell, Integrand};
use super::posterior::RowPosterior;
use crate::likelihood::{CellAtNodes, CellLikelihood, Family};
use crate::numerics::lanes::packed_index;
use crate::numerics::linalg;
use crate::numerics::vector::dot;

/// A column's likelihood a step below and a step above one auxiliary parameter, where that is in range.
type Neighbours = [Option<Box<dyn CellLikelihood>>; 2];

pub(super) struct CellHessians<'a> {
    integrand: &'a Integrand<'a>,
    /// The neighbours for each auxiliary parameter of each column.
    neighbours: Vec<Vec<Neighbours>>,
}

impl<'a> CellHessians<'a> {
    /// Prepares each column's likelihood at one difference step below and above each of its auxiliary
    /// parameters.
    pub(super) fn new(integrand: &'a Integrand<'a>) -> Self {
        let mut neighbours = Vec::new();
        for (column, likelihood) in integrand.columns.iter().zip(&integrand.likelihoods) {
            let auxiliary = &integrand.layout.auxiliary(integrand.point)[column.auxiliary.clone()];
            let moved = |r: usize, sign: f64| {
                let mut auxiliary = auxiliary.to_vec();
                auxiliary[r] += sign * likelihood.difference_step();
                column.likelihood(&auxiliary)
            };
            neighbours
                .push((0..auxiliary.len()).map(|r| [moved(r, -1.0), moved(r, 1.0)]).collect());
        }
        Self { integrand, neighbours }
    }

    /// Calls `visit` for each observed cell of `row`, with three things: its column; the positions of
    /// the parameters that it depends on, among that column's coefficients and auxiliary parameters;
    /// and the posterior mean of its loss's Hessian in those.
    pub(super) fn for_each(
        &self,
        row: &RowPosterior,
        mut visit: impl FnMut(usize, &[usize], &Mat<f64>),
    ) {
        let integrand = self.integrand;
        if let Some(family) = integrand.columns.grid_family() {
            return self.for_each_in_family(family, row, visit);
        }
        let design = row.design();
        let (size, width) = design.shape();
        let predictors = linalg::product(design, integrand.layout.coefficients(integrand.point));
        let weighted_design = Mat::from_fn(size, width, |q, c| row.weights[q] * design[(q, c)]);
        let mut unused_losses = vec![0.0; size];
        let mut unused_products = vec![0.0; size];
        let mut sides = [Vec::new(), Vec::new()];
        let mut scaled = vec![0.0; size];
        let mut hessian = Mat::new();
        for Cell { column: j, value, offset } in integrand.cells(row.pattern) {
            let likelihood = &*integrand.likelihoods[j];
            let step = likelihood.difference_step();
            // The difference quotient of the derivatives between two likelihoods, with the predictors
            // shifted down and up. Its Q-long columns are for the predictor, then the auxiliary parameters.
            let mut difference = |likelihoods: [&dyn CellLikelihood; 2], shift: f64| -> Vec<f64> {
                for ((side, likelihood), shift) in
                    sides.iter_mut().zip(likelihoods).zip([-shift, shift])
                {
                    side.clear();
                    side.extend(predictors.col_as_slice(j).iter().map(|x| x + offset + shift));
                    side.resize(size * (1 + likelihood.auxiliary_per_cell()), 0.0);
                    let (predictors, auxiliary_derivatives) = side.split_at_mut(size);
                    let nodes = CellAtNodes {
                        predictors,
                        auxiliary_derivatives,
                        losses: &mut unused_losses,
                        products: &mut unused_products,
                    };
                    likelihood.evaluate(value, nodes);
                }
                sides[0]
                    .iter()
                    .zip(&sides[1])
                    .map(|(below, above)| (above - below) * (0.5 / step))
                    .collect()
            };
            let auxiliary = likelihood.auxiliary_range(value);
            let positions: Vec<usize> =
                (0..width).chain(auxiliary.clone().map(|r| width + r)).collect();
            hessian.resize_with(positions.len(), positions.len(), |_, _| 0.0);

            let by_predictor = difference([likelihood; 2], step);
            for a in 0..width {
                for ((product, curvature), u) in
                    scaled.iter_mut().zip(&by_predictor).zip(design.col(a).iter())
                {
                    *product = curvature * u;
                }
                for b in 0..=a {
                    hessian[(a, b)] = dot(&scaled, weighted_design.col_as_slice(b));
                }
            }
            for (r, neighbours) in self.neighbours[j][auxiliary].iter().enumerate() {
                for b in 0..width {
                    hessian[(width + r, b)] = dot(
                        &by_predictor[(1 + r) * size..][..size],
                        weighted_design.col_as_slice(b),
                    );
                }
                let neighbours =
                    neighbours.each_ref().map(|moved| moved.as_deref().unwrap_or(likelihood));
                let by_auxiliary = difference(neighbours, 0.0);
                for s in 0..=r {
                    hessian[(width + r, width + s)] =
                        dot(&by_auxiliary[(1 + s) * size..][..size], &row.weights);
                }
            }
            linalg::mirror_lower(&mut hessian);
            visit(j, &positions, &hessian);
        }
    }

    /// Does what [`for_each`](Self::for_each) does if all columns have this exponential `family`. A cell's
    /// Hessian is the posterior mean of Var(y | u) zzᵀ for z = (1, u), so one product gives them all.
    fn for_each_in_family(
        &self,
        family: Family,
        row: &RowPosterior,
        mut visit: impl FnMut(usize, &[usize], &Mat<f64>),
    ) {
        let design = row.design();
        let (size, width) = design.shape();
        let mut outer_products = Mat::zeros(size, packed_index(width, 0));
        for (a, b) in (0..width).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let products = outer_products.col_as_slice_mut(packed_index(a, b));
            for (q, (product, weight)) in products.iter_mut().zip(&row.weights).enumerate() {
                *product = weight * design[(q, a)] * design[(q, b)];
            }
        }
        let mut variances = row.predictor_derivatives().to_owned();
        for Cell { column: j, value, .. } in self.integrand.cells(row.pattern) {
            family.differentiate_again(value, variances.col_as_slice_mut(j));
        }
        let packed = linalg::product(outer_products.transpose(), variances.as_ref());

        let positions: Vec<usize> = (0..width).collect();
        let mut hessian = Mat::zeros(width, width);
        for Cell { column: j, .. } in self.integrand.cells(row.pattern) {
            let entries = packed.col_as_slice(j);
            for a in 0..width {
                for (b, entry) in hessian.col_as_slice_mut(a).iter_mut().enumerate() {
                    *entry = entries[packed_index(a.max(b), a.min(b))];
                }
            }
            visit(j, &positions, &hessian);
        }
    }
}
