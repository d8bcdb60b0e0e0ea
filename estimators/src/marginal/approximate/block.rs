//! The approximate objective and its gradient on a block of rows.
//!
//! Row i has the approximate posterior N(mᵢ, Cᵢ), under which its predictor in column j has the mean
//! xᵢⱼ = bⱼ + vⱼ·mᵢ and the variance sᵢⱼ = vⱼᵀCᵢvⱼ. Both are matrix products over the whole block, and so are
//! the sums over a row's cells and over a column's. The losses ℓ, g and H are those of `posterior`.
//!
//! Laplace's objective is Σ ℓ + ‖m‖²/2 + ½ log det H, whose last term has the derivative tⱼ = ½sⱼℓⱼ‴ in xⱼ.
//! Under the variational approximation t = 0. With a = H⁻¹(g + Σ tⱼvⱼ) and rⱼ = ℓⱼ′ + tⱼ − ℓⱼ″ vⱼ·a, a row's
//! objective has the derivatives
//!
//! ```text
//! ∂/∂bⱼ = rⱼ        ∂/∂vⱼ = rⱼm + ℓⱼ″Cvⱼ − ℓⱼ′a
//! ```
//!
//! The term H⁻¹g is 0 at the solution. Keeping it cancels the first-order error of a search that stopped
//! short, so that loose searches serve while the parameters are far from their optimum.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};

use super::posterior::{CellSums, PosteriorSearch};
use crate::likelihood::{CellLosses, ColumnCells, ColumnKernels};
use crate::marginal::approximation::Approximation;
use crate::marginal::columns::Columns;
use crate::marginal::parameters::ParameterLayout;
use crate::marginal::patterns::Patterns;
use crate::numerics::lanes::{LANES, Lanes, lane_dot, lower_triangle, packed_index};
use crate::numerics::linalg;
use crate::numerics::vector::dot;

/// The most passes over a block's cells in the search for its posteriors.
const MAX_PASSES: usize = 300;

/// A search that has used half of them is accepted within this many posterior standard deviations.
const MAX_ACCEPTED_DISTANCE: f64 = 1e-3;

/// The columns' parameters, in the forms that the products need.
pub(super) struct Parameters<'a> {
    pub approximation: Approximation,
    pub columns: &'a Columns,
    pub layout: ParameterLayout,
    kernels: Vec<&'a dyn ColumnKernels>,
    /// The d × (k + 2) coefficients of a row's (1, m, offset).
    coefficients: Mat<f64>,
    /// For each column, the packed lower triangle of vvᵀ.
    slope_products: Mat<f64>,
}

impl<'a> Parameters<'a> {
    pub(super) fn new(
        approximation: Approximation,
        columns: &'a Columns,
        layout: ParameterLayout,
        kernels: Vec<&'a dyn ColumnKernels>,
        point: &[f64],
    ) -> Self {
        let mut coefficients = layout.coefficients(point).transpose().to_owned();
        coefficients.resize_with(columns.len(), layout.rank + 2, |j, _| {
            f64::from(columns[j].takes_offsets())
        });
        let slopes = layout.slopes(point);
        let pairs: Vec<_> = lower_triangle(layout.rank).collect();
        let slope_products = Mat::from_fn(columns.len(), pairs.len(), |j, r| {
            let (a, b) = pairs[r];
            slopes[(j, a)] * slopes[(j, b)]
        });
        Self { approximation, columns, layout, kernels, coefficients, slope_products }
    }

    fn slopes(&self) -> MatRef<'_, f64> {
        self.coefficients.subcols(1, self.layout.rank)
    }

    fn is_variational(&self) -> bool {
        self.approximation == Approximation::Variational
    }
}

/// Sums over rows, each weighted by its proportion of the data.
pub(super) struct Totals {
    pub objective: f64,
    /// The gradient, without the terms Σ ℓ″Cv until [`Self::finish`] adds them.
    pub gradient: Vec<f64>,
    /// For each column, a column with the packed lower triangle of Σ ℓ″C.
    weighted_covariances: Mat<f64>,
    pub information: Option<Information>,
}

/// Each column's information on its own parameters, as if the posteriors were fixed.
pub(super) struct Information {
    /// For each column, a column with the packed lower triangle of Σ w E(1, u)(1, u)ᵀ. The weight w is ℓ″,
    /// or ℓ′² in a column with thresholds, whose whole information is then a sum of outer products.
    pub coefficients: Mat<f64>,
    /// For each column, the sums of the auxiliary scores times (ℓ′, ℓ′m, the auxiliary scores).
    pub auxiliary: Vec<Mat<f64>>,
}

impl Totals {
    pub(super) fn new(parameters: &Parameters<'_>, with_information: bool) -> Self {
        let Parameters { columns, layout, .. } = *parameters;
        let size = layout.block_size();
        let information = with_information.then(|| Information {
            coefficients: Mat::zeros(packed_index(size, 0), layout.columns),
            auxiliary: columns
                .iter()
                .map(|column| Mat::zeros(column.auxiliary.len(), size + column.auxiliary.len()))
                .collect(),
        });
        Self {
            objective: 0.0,
            gradient: vec![0.0; layout.latent_start()],
            weighted_covariances: Mat::zeros(packed_index(layout.rank, 0), layout.columns),
            information,
        }
    }

    /// Completes the gradient, after the last block.
    pub(super) fn finish(&mut self, parameters: &Parameters<'_>) {
        let layout = parameters.layout;
        let slopes = parameters.slopes();
        let covariances = std::mem::replace(&mut self.weighted_covariances, Mat::new());
        for j in 0..layout.columns {
            let by_slope = &mut self.gradient[layout.slope_indices(j)];
            for (entry, (a, b)) in covariances.col(j).iter().zip(lower_triangle(layout.rank)) {
                by_slope[a] += entry * slopes[(j, b)];
                if a != b {
                    by_slope[b] += entry * slopes[(j, a)];
                }
            }
        }
    }

    /// Adds the finished totals of `other` rows.
    pub(super) fn add(&mut self, other: Self) {
        self.objective += other.objective;
        self.gradient.iter_mut().zip(other.gradient).for_each(|(sum, term)| *sum += term);
        if let (Some(sum), Some(term)) = (&mut self.information, other.information) {
            sum.coefficients += term.coefficients;
            sum.auxiliary.iter_mut().zip(term.auxiliary).for_each(|(sum, term)| *sum += term);
        }
    }
}

/// The inputs of the families' kernels. Each matrix has a row for each row of the block.
pub(super) struct Cells {
    values: Mat<f64>,
    /// It has one column of ones if no cell is missing.
    observed: Mat<f64>,
    pub predictors: Mat<f64>,
    pub variances: Mat<f64>,
}

impl Cells {
    fn column(&self, j: usize, is_averaged: bool) -> ColumnCells<'_> {
        ColumnCells {
            values: self.values.col_as_slice(j),
            observed: self.observed.col_as_slice(j.min(self.observed.ncols() - 1)),
            predictors: self.predictors.col_as_slice(j),
            variances: self.variances.col_as_slice(j),
            is_averaged,
        }
    }
}

/// The working matrices of a block. Its height is a multiple of [`LANES`], and the rows beyond the data
/// repeat the last one with a proportion of 0.
pub(super) struct Block {
    pub cells: Cells,
    proportions: Vec<f64>,
    /// Each row's (1, m, offset), and the packed lower triangle of its C.
    pub design: Mat<f64>,
    pub covariances: Mat<f64>,
    /// Each cell's ℓ′, ℓ″ and t. The last is empty under the variational approximation.
    slopes: Mat<f64>,
    curvatures: Mat<f64>,
    determinant_slopes: Mat<f64>,
    /// Each cell's v·a, and then its r.
    residuals: Mat<f64>,
    searches: Vec<PosteriorSearch>,
}

impl Block {
    /// The matrices for this many `rows` of `patterns`.
    pub(super) fn new(parameters: &Parameters<'_>, patterns: &Patterns, rows: usize) -> Self {
        let ParameterLayout { columns: d, rank: k, .. } = parameters.layout;
        let height = rows.next_multiple_of(LANES);
        let by_cell = || Mat::zeros(height, d);
        Self {
            cells: Cells {
                values: by_cell(),
                observed: Mat::ones(height, patterns.exposures.nrows()),
                predictors: by_cell(),
                variances: by_cell(),
            },
            proportions: vec![0.0; height],
            design: Mat::ones(height, k + 2),
            covariances: Mat::zeros(height, packed_index(k, 0)),
            slopes: by_cell(),
            curvatures: by_cell(),
            determinant_slopes: if parameters.is_variational() { Mat::new() } else { by_cell() },
            residuals: by_cell(),
            searches: Vec::new(),
        }
    }

    pub(super) fn height(&self) -> usize {
        self.proportions.len()
    }

    /// Copies in these `rows` of `patterns`.
    pub(super) fn load(&mut self, patterns: &Patterns, rows: Range<usize>) {
        let pattern = |i: usize| (rows.start + i).min(rows.end - 1);
        let Cells { values, observed, .. } = &mut self.cells;
        if let Some(table) = &patterns.sparse {
            values.fill(0.0);
            for i in 0..values.nrows() {
                table.row_entries(pattern(i)).for_each(|(j, y)| values[(i, j)] = y);
            }
        } else {
            let source = patterns.values.subcols(rows.start, rows.len()).transpose();
            values.subrows_mut(0, rows.len()).copy_from(source);
            for i in rows.len()..values.nrows() {
                values.row_mut(i).copy_from(source.row(rows.len() - 1));
            }
        }
        let offsets = self.design.ncols() - 1;
        for (i, proportion) in self.proportions.iter_mut().enumerate() {
            *proportion = if i < rows.len() { patterns.proportions[pattern(i)] } else { 0.0 };
            self.design[(i, offsets)] = patterns.offset(pattern(i));
            for j in 0..observed.ncols() {
                observed[(i, j)] = f64::from(patterns.is_observed(j, pattern(i)));
            }
        }
    }

    /// Finds the rows' posteriors from their `states`, which it updates. It stops when the root mean
    /// square distance to the solution is below `tolerance` posterior standard deviations, and returns
    /// whether that succeeded.
    pub(super) fn find_posteriors(
        &mut self,
        parameters: &Parameters<'_>,
        states: &mut [Lanes],
        tolerance: f64,
    ) -> bool {
        let state_length = states.len() / (self.height() / LANES);
        let search = |state| PosteriorSearch::new(state, parameters.layout.rank);
        self.searches = states.chunks(state_length).map(search).collect();
        let total_proportion: f64 = self.proportions.iter().sum();
        for pass in 1..=MAX_PASSES {
            if !self.try_step(parameters) {
                if pass == 1 {
                    return false;
                }
                continue;
            }
            let decrement = self.weighted_sum(self.searches.iter().map(|search| search.decrement));
            let distance = (decrement / total_proportion).abs().sqrt();
            if distance <= tolerance || (2 * pass > MAX_PASSES && distance < MAX_ACCEPTED_DISTANCE)
            {
                for (search, state) in self.searches.iter().zip(states.chunks_mut(state_length)) {
                    search.write_next_state(state);
                }
                if !parameters.is_variational() {
                    self.searches.iter_mut().for_each(|it| it.covariance = it.hessian.inverse());
                    self.update_variances(parameters);
                }
                return true;
            }
        }
        false
    }

    /// Evaluates all cells at the next trial states, and returns whether every row accepted its own.
    fn try_step(&mut self, parameters: &Parameters<'_>) -> bool {
        for (tile, search) in self.searches.iter_mut().enumerate() {
            search.propose();
            for (a, mean) in search.mean().iter().enumerate() {
                mean.store(self.design.col_as_slice_mut(1 + a), tile);
            }
        }
        let coefficients = parameters.coefficients.transpose();
        linalg::multiply(self.cells.predictors.as_mut(), self.design.as_ref(), coefficients);
        if parameters.is_variational() {
            self.update_variances(parameters);
        }

        let mut losses = vec![0.0; self.height()];
        for (j, kernels) in parameters.kernels.iter().enumerate() {
            let outputs = CellLosses {
                losses: &mut losses,
                slopes: self.slopes.col_as_slice_mut(j),
                curvatures: self.curvatures.col_as_slice_mut(j),
            };
            kernels.add_losses(self.cells.column(j, parameters.is_variational()), outputs);
        }
        let gradients = linalg::product(self.slopes.as_ref(), parameters.slopes());
        let hessians =
            linalg::product(self.curvatures.as_ref(), parameters.slope_products.as_ref());

        let mut are_all_accepted = true;
        for (tile, search) in self.searches.iter_mut().enumerate() {
            let sums = CellSums {
                loss: Lanes::load(&losses, tile),
                gradient: load_tile(&gradients, tile),
                hessian: load_tile(&hessians, tile),
            };
            are_all_accepted &= search.judge(sums, parameters.layout.columns);
        }
        are_all_accepted
    }

    /// Copies in the searches' covariances, and computes the predictors' variances.
    fn update_variances(&mut self, parameters: &Parameters<'_>) {
        for (tile, search) in self.searches.iter().enumerate() {
            store_tile(&search.covariance, &mut self.covariances, tile);
        }
        let multiplicities: Vec<f64> =
            lower_triangle(parameters.layout.rank).map(|(a, b)| 1.0 + f64::from(a != b)).collect();
        let counted = linalg::scale_columns(self.covariances.as_ref(), &multiplicities);
        let products = parameters.slope_products.transpose();
        linalg::multiply(self.cells.variances.as_mut(), counted.as_ref(), products);
    }

    /// The sum over the rows of their proportions times the `values`, which come a tile at a time.
    fn weighted_sum(&self, values: impl Iterator<Item = Lanes>) -> f64 {
        values
            .zip(0..)
            .map(|(value, tile)| (value * Lanes::load(&self.proportions, tile)).sum())
            .sum()
    }

    /// Adds to column j of `sums` the sum over the rows i of `factor` × proportionᵢ × `by_cell`ᵢⱼ × `by_row`ᵢ.
    fn add_column_sums(
        &self,
        sums: MatMut<'_, f64>,
        factor: f64,
        by_row: MatRef<'_, f64>,
        by_cell: &Mat<f64>,
    ) {
        let entry = |c: usize, i: usize| self.proportions[i] * by_row[(i, c)];
        let weighted = Mat::from_fn(by_row.ncols(), by_row.nrows(), entry);
        linalg::multiply_add(sums, factor, weighted.as_ref(), by_cell.as_ref());
    }

    /// Adds the rows to the `totals`, once their posteriors have been found.
    pub(super) fn accumulate(&mut self, parameters: &Parameters<'_>, totals: &mut Totals) {
        let layout = parameters.layout;
        let (objective, mode_shifts) = self.objective_and_mode_shifts(parameters);
        totals.objective += objective;
        self.shift_predictors(parameters, &mode_shifts);
        self.accumulate_auxiliary(parameters, totals);
        self.complete_residuals(parameters);

        let mut by_coefficient = layout.coefficients_mut(&mut totals.gradient);
        let design = self.design.subcols(0, layout.block_size());
        self.add_column_sums(by_coefficient.as_mut(), 1.0, design, &self.residuals);
        let by_slope = by_coefficient.subrows_mut(1, layout.rank);
        self.add_column_sums(by_slope, -1.0, mode_shifts.as_ref(), &self.slopes);
        let sums = totals.weighted_covariances.as_mut();
        self.add_column_sums(sums, 1.0, self.covariances.as_ref(), &self.curvatures);

        if let Some(information) = &mut totals.information {
            self.accumulate_information(parameters, information);
        }
    }

    /// Each row's score, which is minus the gradient of its own objective, once the posteriors have been found.
    pub(super) fn row_scores(&mut self, parameters: &Parameters<'_>) -> Mat<f64> {
        let Parameters { columns, layout, .. } = *parameters;
        let (_, mode_shifts) = self.objective_and_mode_shifts(parameters);
        self.shift_predictors(parameters, &mode_shifts);
        let mut gradients = Mat::zeros(self.height(), layout.latent_start());
        let mut losses = vec![0.0; self.height()];
        for (j, column) in columns.iter().enumerate().filter(|(_, it)| !it.auxiliary.is_empty()) {
            let cells = self.cells.column(j, parameters.is_variational());
            let first = layout.auxiliary_index(column.auxiliary.start);
            let own = gradients.subcols_mut(first, column.auxiliary.len());
            let shifts = self.residuals.col_as_slice(j);
            parameters.kernels[j].auxiliary_scores(cells, shifts, &mut losses, own);
        }
        self.complete_residuals(parameters);

        let slopes = parameters.slopes();
        for j in 0..layout.columns {
            gradients.col_mut(layout.intercept_index(j)).copy_from(self.residuals.col(j));
            for a in 0..layout.rank {
                for i in 0..self.height() {
                    let covariance =
                        |b: usize| self.covariances[(i, packed_index(a.max(b), a.min(b)))];
                    let spread: f64 =
                        (0..layout.rank).map(|b| covariance(b) * slopes[(j, b)]).sum();
                    gradients[(i, layout.slope_index(j, a))] = self.residuals[(i, j)]
                        * self.design[(i, 1 + a)]
                        + self.curvatures[(i, j)] * spread
                        - self.slopes[(i, j)] * mode_shifts[(i, a)];
                }
            }
        }
        -gradients
    }

    /// Writes each cell's v·a to `residuals`, given the rows' `mode_shifts` a.
    fn shift_predictors(&mut self, parameters: &Parameters<'_>, mode_shifts: &Mat<f64>) {
        let slopes = parameters.slopes().transpose();
        linalg::multiply(self.residuals.as_mut(), mode_shifts.as_ref(), slopes);
    }

    /// Replaces each cell's v·a in `residuals` by its r.
    fn complete_residuals(&mut self, parameters: &Parameters<'_>) {
        for j in 0..parameters.layout.columns {
            let derivatives =
                self.slopes.col_as_slice(j).iter().zip(self.curvatures.col_as_slice(j));
            for (cell, (slope, curvature)) in
                self.residuals.col_as_slice_mut(j).iter_mut().zip(derivatives)
            {
                *cell = slope - curvature * *cell;
            }
        }
        if !parameters.is_variational() {
            self.residuals += &self.determinant_slopes;
        }
    }

    /// The rows' weighted objective, with the decrease that one more step would bring, and each row's a.
    fn objective_and_mode_shifts(&mut self, parameters: &Parameters<'_>) -> (f64, Mat<f64>) {
        let mut determinant_gradients = None;
        if !parameters.is_variational() {
            for (j, kernels) in parameters.kernels.iter().enumerate() {
                let slopes = self.determinant_slopes.col_as_slice_mut(j);
                kernels.determinant_slopes(self.cells.column(j, false), slopes);
            }
            let slopes = self.determinant_slopes.as_ref();
            determinant_gradients = Some(linalg::product(slopes, parameters.slopes()));
        }
        let mut objectives = Vec::new();
        let mut mode_shifts = Mat::zeros(self.height(), parameters.layout.rank);
        for (tile, search) in self.searches.iter().enumerate() {
            let mut objective = search.objective - search.decrement * 0.5;
            let mut shift = search.newton_step.clone();
            if let Some(gradients) = &determinant_gradients {
                let gradient = load_tile(gradients, tile);
                objective += search.hessian.log_determinant() * 0.5 - lane_dot(&gradient, &shift);
                for (entry, term) in shift.iter_mut().zip(search.hessian.solve(&gradient)) {
                    *entry += term;
                }
            }
            objectives.push(objective);
            store_tile(&shift, &mut mode_shifts, tile);
        }
        (self.weighted_sum(objectives.into_iter()), mode_shifts)
    }

    /// Adds the terms of the thresholds, dispersions and noise scales, while `residuals` holds v·a.
    fn accumulate_auxiliary(&self, parameters: &Parameters<'_>, totals: &mut Totals) {
        let Parameters { columns, layout, .. } = *parameters;
        let size = layout.block_size();
        let mut losses = vec![0.0; self.height()];
        let widest = columns.iter().map(|column| column.auxiliary.len()).max().unwrap_or(0);
        let mut scores = Mat::zeros(self.height(), widest);
        let mut weighted = vec![0.0; self.height()];
        for (j, column) in columns.iter().enumerate().filter(|(_, it)| !it.auxiliary.is_empty()) {
            let cells = self.cells.column(j, parameters.is_variational());
            let own_scores = scores.subcols_mut(0, column.auxiliary.len());
            let shifts = self.residuals.col_as_slice(j);
            parameters.kernels[j].auxiliary_scores(cells, shifts, &mut losses, own_scores);
            for (position, r) in column.auxiliary.clone().enumerate() {
                let score = scores.col_as_slice(position);
                totals.gradient[layout.auxiliary_index(r)] += dot(&self.proportions, score);
                let Some(information) = &mut totals.information else { continue };
                let sums = &mut information.auxiliary[j];
                for (i, entry) in weighted.iter_mut().enumerate() {
                    *entry = self.proportions[i] * score[i];
                }
                for other in 0..column.auxiliary.len() {
                    sums[(position, size + other)] += dot(&weighted, scores.col_as_slice(other));
                }
                if column.is_item() {
                    let slopes = self.slopes.col_as_slice(j);
                    weighted.iter_mut().zip(slopes).for_each(|(entry, slope)| *entry *= slope);
                    for c in 0..size {
                        sums[(position, c)] += dot(&weighted, self.design.col_as_slice(c));
                    }
                }
            }
        }
        totals.objective += dot(&self.proportions, &losses);
    }

    /// Adds the information on the intercepts and slopes. It overwrites the curvatures.
    fn accumulate_information(
        &mut self,
        parameters: &Parameters<'_>,
        information: &mut Information,
    ) {
        for (j, column) in parameters.columns.iter().enumerate() {
            if column.is_item() && !column.auxiliary.is_empty() {
                let weights = self.curvatures.col_as_slice_mut(j).iter_mut();
                weights.zip(self.slopes.col_as_slice(j)).for_each(|(w, slope)| *w = slope * slope);
            }
        }
        let pairs: Vec<_> = lower_triangle(parameters.layout.block_size()).collect();
        let moments = Mat::from_fn(self.height(), pairs.len(), |i, r| {
            let (a, b) = pairs[r];
            let covariance =
                if b == 0 { 0.0 } else { self.covariances[(i, packed_index(a - 1, b - 1))] };
            self.design[(i, a)] * self.design[(i, b)] + covariance
        });
        let sums = information.coefficients.as_mut();
        self.add_column_sums(sums, 1.0, moments.as_ref(), &self.curvatures);
    }
}

/// The sixteen rows of `matrix` that make up this `tile`, as one entry for each column.
fn load_tile(matrix: &Mat<f64>, tile: usize) -> Vec<Lanes> {
    (0..matrix.ncols()).map(|c| Lanes::load(matrix.col_as_slice(c), tile)).collect()
}

fn store_tile(entries: &[Lanes], matrix: &mut Mat<f64>, tile: usize) {
    for (c, entry) in entries.iter().enumerate() {
        entry.store(matrix.col_as_slice_mut(c), tile);
    }
}
