//! The variational E step: the posterior of each row's scores, given that of the columns.
//!
//! A cell's signal is its entry of the low-rank matrix. Its site is a Gaussian pseudo-observation of the
//! signal, with a value and a precision, which replaces the cell's likelihood so that the row's
//! posterior is Gaussian.

use std::ops::Range;

use pulp::Simd;

use super::cells::ObservedCells;
use super::distribution::{CellDistribution, Signal, Site};
use super::gaussian::{DiagonalGaussian, GaussianUpdate, Moments};
use crate::core::Context;
use crate::numerics::indexed::partition_rows;
use crate::numerics::indexed::{Quad, dots, gather, scatter, split_rows_mut};
use crate::numerics::lanes::lower_triangle;
use crate::simd;

/// The posterior of a new row and the sites of its cells are updated alternately this many times.
const SITE_UPDATES: usize = 25;

/// The posterior of the columns and the noise parameters, which together determine the posterior of a row.
///
/// A row's vector is r = (u, a, 1) and a column's is c = (v, 1, b), so that a cell minus its column's centre
/// is r·c plus noise.
#[derive(Clone)]
pub(super) struct ColumnModel {
    pub rank: usize,
    pub likelihood: CellDistribution,
    pub centres: Vec<f64>,
    pub columns: Moments,
    /// The variances at the median weight. They are squared scales under Student's t, and dispersions under a family.
    pub noise_variances: Vec<f64>,
    pub row_intercept_variance: f64,
}

/// The expected sufficient statistics that the E step accumulates for the M step.
pub(super) struct SufficientStatistics {
    /// The columns' normal equations, with each cell weighted by its precision.
    pub equations: Moments,
    /// Each column's sum of squares, weighted likewise.
    pub squares: Vec<f64>,
    /// The sum of the moments of the rows that have cells.
    pub rows: Moments,
    /// The terms of the evidence lower bound that belong to the rows and to the sites.
    pub elbo: f64,
}

impl ColumnModel {
    /// Returns the length of a row's or a column's vector.
    pub fn width(&self) -> usize {
        self.rank + 2
    }

    /// Returns the prior of (u, a, 1): standard normal scores, a normal row intercept, and a constant.
    fn row_prior(&self) -> DiagonalGaussian {
        let mut means = vec![0.0; self.width()];
        let mut deviations = vec![1.0; self.width()];
        deviations[self.rank] = self.row_intercept_variance.sqrt();
        deviations[self.rank + 1] = 0.0;
        means[self.rank + 1] = 1.0;
        DiagonalGaussian { means, deviations }
    }

    /// Computes each cell's site as if its row's scores were zero.
    pub fn initial_sites(&self, cells: &ObservedCells<'_>) -> Vec<Site> {
        let total_variance = |j: usize| {
            self.noise_variances[j]
                + (0..self.rank).map(|a| self.columns.entry(j, a, a)).sum::<f64>()
        };
        let variances: Vec<f64> = (0..self.centres.len()).map(total_variance).collect();
        let mut sites = Vec::with_capacity(cells.len());
        for i in 0..cells.shape().0 {
            sites.extend(cells.row(i).map(|(j, y)| {
                let signal =
                    Signal { mean: self.centres[j], variance: 0.0, offset: cells.offset(i) };
                self.likelihood.site(y, signal, variances[j])
            }));
        }
        sites
    }

    /// Updates every row and the `sites` of its cells, and accumulates the sufficient statistics.
    pub fn e_step(
        &self,
        cells: &ObservedCells<'_>,
        sites: &mut [Site],
        context: &Context,
    ) -> SufficientStatistics {
        let parts = partition_rows(&cells.table);
        let length = |rows: &Range<usize>| rows.clone().map(|i| cells.table.span(i).len()).sum();
        let spans: Vec<Range<usize>> = parts.iter().map(|rows| 0..length(rows)).collect();
        let work = parts.into_iter().zip(split_rows_mut(sites, 1, &spans));
        let mut parts =
            context.map(work, |(rows, (_, sites))| accumulate(self, cells, rows, sites));
        let mut statistics = parts.remove(0);
        for part in &parts {
            statistics.equations.add(&part.equations);
            statistics.rows.add(&part.rows);
            statistics.squares.iter_mut().zip(&part.squares).for_each(|(sum, term)| *sum += term);
            statistics.elbo += part.elbo;
        }
        statistics
    }

    /// Computes the posterior of each row from scratch, calls `summarise` with the row's index and moments,
    /// and concatenates the results.
    pub fn map_row_posteriors(
        &self,
        cells: &ObservedCells<'_>,
        context: &Context,
        summarise: impl Fn(usize, &Moments) -> Vec<f64> + Sync,
    ) -> Vec<f64> {
        let sites = self.initial_sites(cells);
        context
            .map(partition_rows(&cells.table), |rows| {
                summarise_rows(self, cells, rows, &sites, &summarise)
            })
            .concat()
    }
}

/// The work space for computing the posterior of one row at a time.
struct RowSolver<'a> {
    model: &'a ColumnModel,
    cells: &'a ObservedCells<'a>,
    prior: DiagonalGaussian,
    gaussian_update: GaussianUpdate,
    equations: Moments,
    posterior: Moments,
    /// The precision of each cell of the row.
    precisions: Vec<f64>,
    /// Each cell's precision times its centred pseudo-observation.
    weighted_values: Vec<f64>,
    /// The posterior mean of each cell's signal.
    signals: Vec<f64>,
    /// The posterior mean square of each cell's signal.
    signal_squares: Vec<f64>,
    partial: Vec<Quad>,
}

impl<'a> RowSolver<'a> {
    fn new(model: &'a ColumnModel, cells: &'a ObservedCells<'a>) -> Self {
        Self {
            model,
            cells,
            prior: model.row_prior(),
            gaussian_update: GaussianUpdate::default(),
            equations: Moments::zeros(1, model.width()),
            posterior: Moments::zeros(1, model.width()),
            precisions: Vec::new(),
            weighted_values: Vec::new(),
            signals: Vec::new(),
            signal_squares: Vec::new(),
            partial: Vec::new(),
        }
    }

    /// Sets each cell's entry of `precisions` in row `i` to weight × site precision / noise variance,
    /// and its entry of `weighted_values` to that times (site value − column centre).
    #[inline(always)]
    fn compute_precisions(&mut self, i: usize, sites: &[Site]) {
        self.precisions.clear();
        self.weighted_values.clear();
        let weights = self.cells.weights[self.cells.table.span(i)].iter().zip(sites);
        for ((j, _), (weight, site)) in self.cells.row(i).zip(weights) {
            let precision = weight * site.precision / self.model.noise_variances[j];
            self.precisions.push(precision);
            self.weighted_values.push(precision * (site.value - self.model.centres[j]));
        }
    }

    /// Updates the posterior of row `i` and then its `sites`. Returns the Kullback-Leibler divergence of the
    /// posterior from the prior.
    #[inline(always)]
    fn update<S: Simd>(&mut self, i: usize, sites: &mut [Site]) -> f64 {
        let columns = &self.model.columns;
        let indices = self.cells.table.row(i).0;
        self.compute_precisions(i, sites);
        self.equations.clear();
        gather::<S>(&mut self.equations.matrices, indices, &self.precisions, &columns.matrices);
        gather::<S>(&mut self.equations.vectors, indices, &self.weighted_values, &columns.vectors);
        let divergence =
            self.gaussian_update.condition(&self.prior, &self.equations, &mut self.posterior, 0);
        if self.model.likelihood != CellDistribution::Normal {
            self.update_sites::<S>(i, sites);
            self.compute_precisions(i, sites);
        }
        divergence
    }

    /// Updates the `sites` of row `i` from the current posterior of their signals.
    #[inline(always)]
    fn update_sites<S: Simd>(&mut self, i: usize, sites: &mut [Site]) {
        let model = self.model;
        let indices = self.cells.table.row(i).0;
        // E (r·c)² is the inner product of the two second moments, in which each packed
        // off-diagonal entry counts twice.
        let doubled = &mut self.equations.matrices;
        doubled.copy_from_slice(&self.posterior.matrices);
        for ((a, b), entry) in lower_triangle(model.width()).zip(doubled.iter_mut()) {
            *entry *= if a == b { 1.0 } else { 2.0 };
        }
        let columns = &model.columns;
        let means = &self.posterior.vectors;
        dots::<S>(&mut self.signals, &mut self.partial, indices, means, &columns.vectors);
        dots::<S>(&mut self.signal_squares, &mut self.partial, indices, doubled, &columns.matrices);
        let weights = &self.cells.weights[self.cells.table.span(i)];
        let offset = self.cells.offset(i);
        for (at, (j, y)) in self.cells.row(i).enumerate() {
            let variance = (self.signal_squares[at] - self.signals[at].powi(2)).max(0.0);
            let signal = Signal { mean: model.centres[j] + self.signals[at], variance, offset };
            let site = model.likelihood.site(y, signal, model.noise_variances[j] / weights[at]);
            sites[at] = model.likelihood.damped(sites[at], site);
        }
    }
}

/// Runs the E step on a range of `rows`: updates the `sites` of their cells, and returns their
/// sufficient statistics. Rows without cells are skipped.
#[pulp::with_simd(accumulate = simd::arch())]
#[inline(always)]
fn accumulate_with<S: Simd>(
    _: S,
    model: &ColumnModel,
    cells: &ObservedCells<'_>,
    rows: Range<usize>,
    mut sites: &mut [Site],
) -> SufficientStatistics {
    let d = model.centres.len();
    let mut solver = RowSolver::new(model, cells);
    let mut statistics = SufficientStatistics {
        equations: Moments::zeros(d, model.width()),
        squares: vec![0.0; d],
        rows: Moments::zeros(1, model.width()),
        elbo: 0.0,
    };
    for i in rows.filter(|&i| !cells.table.span(i).is_empty()) {
        let indices = cells.table.row(i).0;
        let (row_sites, rest) = sites.split_at_mut(indices.len());
        sites = rest;
        statistics.elbo -= solver.update::<S>(i, row_sites);
        let RowSolver { posterior, precisions, weighted_values, .. } = &solver;
        scatter::<S>(&mut statistics.equations.matrices, indices, precisions, &posterior.matrices);
        scatter::<S>(
            &mut statistics.equations.vectors,
            indices,
            weighted_values,
            &posterior.vectors,
        );
        statistics.rows.add(posterior);
        for ((&j, site), weighted) in indices.iter().zip(&*row_sites).zip(weighted_values) {
            statistics.squares[j as usize] += weighted * (site.value - model.centres[j as usize]);
            statistics.elbo += model.likelihood.elbo_term(*site);
        }
    }
    statistics
}

/// Computes the posteriors of a range of `rows`, and concatenates what `summarise` returns for each.
#[pulp::with_simd(summarise_rows = simd::arch())]
#[inline(always)]
fn summarise_rows_with<S: Simd>(
    _: S,
    model: &ColumnModel,
    cells: &ObservedCells<'_>,
    rows: Range<usize>,
    initial_sites: &[Site],
    summarise: &dyn Fn(usize, &Moments) -> Vec<f64>,
) -> Vec<f64> {
    let rounds = if model.likelihood == CellDistribution::Normal { 1 } else { SITE_UPDATES };
    let mut solver = RowSolver::new(model, cells);
    let mut summaries = Vec::new();
    let mut sites = Vec::new();
    for i in rows {
        sites.clear();
        sites.extend_from_slice(&initial_sites[cells.table.span(i)]);
        for _ in 0..rounds {
            solver.update::<S>(i, &mut sites);
        }
        summaries.extend(summarise(i, &solver.posterior));
    }
    summaries
}
