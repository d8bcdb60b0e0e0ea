//! The posterior of each row's scores, given the columns: the E step.

use std::ops::Range;

use pulp::Simd;

use super::cells::Cells;
use super::gaussian::{Conditioner, Independent, Moments};
use super::likelihood::{Likelihood, Signal, Site};
use crate::core::Context;
use crate::numerics::indexed::{Quad, cut, dots, gather, scatter};
use crate::numerics::lanes::triangle;
use crate::numerics::shifted::parts_of;
use crate::simd;

/// A new row and its cells' sites are updated in turn so many times.
const SITE_UPDATES: usize = 25;

/// What the rows need to know of the columns.
///
/// A row's vector is r = (u, a, 1) and a column's is c = (v, 1, b), so that a cell less its column's centre is r·c plus noise.
#[derive(Clone)]
pub(super) struct Model {
    pub rank: usize,
    pub likelihood: Likelihood,
    pub centres: Vec<f64>,
    pub columns: Moments,
    /// At the typical weight. Under heavy tails these are squared scales, and under a family dispersions.
    pub noise_variances: Vec<f64>,
    pub row_intercept_variance: f64,
}

/// What a pass over the rows adds up.
pub(super) struct Totals {
    /// The columns' normal equations, with each cell weighted by its precision.
    pub equations: Moments,
    /// Each column's sum of squares, weighted likewise.
    pub squares: Vec<f64>,
    /// The sum of the moments of the rows that have cells.
    pub rows: Moments,
    /// The terms of the evidence's lower bound that belong to the rows and to the sites.
    pub bound: f64,
}

impl Model {
    pub fn width(&self) -> usize {
        self.rank + 2
    }

    fn row_prior(&self) -> Independent {
        let mut means = vec![0.0; self.width()];
        let mut deviations = vec![1.0; self.width()];
        deviations[self.rank] = self.row_intercept_variance.sqrt();
        deviations[self.rank + 1] = 0.0;
        means[self.rank + 1] = 1.0;
        Independent { means, deviations }
    }

    /// Each cell's site when nothing is known of its row.
    pub fn first_sites(&self, cells: &Cells<'_>) -> Vec<Site> {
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

    /// Updates every row and the `sites` of its cells, and adds up what the columns' update needs.
    pub fn expect(&self, cells: &Cells<'_>, sites: &mut [Site], context: &Context) -> Totals {
        let parts = parts_of(&cells.table);
        let length = |rows: &Range<usize>| rows.clone().map(|i| cells.table.span(i).len()).sum();
        let spans: Vec<Range<usize>> = parts.iter().map(|rows| 0..length(rows)).collect();
        let work = parts.into_iter().zip(cut(sites, 1, &spans));
        let mut parts = context.map(work, |(rows, (_, own))| add_up(self, cells, rows, own));
        let mut totals = parts.remove(0);
        for part in &parts {
            totals.equations.add(&part.equations);
            totals.rows.add(&part.rows);
            totals.squares.iter_mut().zip(&part.squares).for_each(|(sum, term)| *sum += term);
            totals.bound += part.bound;
        }
        totals
    }

    /// The numbers that `summarise` makes of each row's number and posterior, one row after another.
    pub fn each_row(
        &self,
        cells: &Cells<'_>,
        context: &Context,
        summarise: impl Fn(usize, &Moments) -> Vec<f64> + Sync,
    ) -> Vec<f64> {
        let sites = self.first_sites(cells);
        context
            .map(parts_of(&cells.table), |rows| solve(self, cells, rows, &sites, &summarise))
            .concat()
    }
}

/// The work space of one row.
struct RowSolver<'a> {
    model: &'a Model,
    cells: &'a Cells<'a>,
    prior: Independent,
    conditioner: Conditioner,
    equations: Moments,
    posterior: Moments,
    /// Each cell's precision, and that times its centred value.
    precisions: Vec<f64>,
    weighted_values: Vec<f64>,
    /// Each cell's first two moments of the signal.
    signals: Vec<f64>,
    signal_squares: Vec<f64>,
    partial: Vec<Quad>,
}

impl<'a> RowSolver<'a> {
    fn new(model: &'a Model, cells: &'a Cells<'a>) -> Self {
        Self {
            model,
            cells,
            prior: model.row_prior(),
            conditioner: Conditioner::default(),
            equations: Moments::zeros(1, model.width()),
            posterior: Moments::zeros(1, model.width()),
            precisions: Vec::new(),
            weighted_values: Vec::new(),
            signals: Vec::new(),
            signal_squares: Vec::new(),
            partial: Vec::new(),
        }
    }

    #[inline(always)]
    fn weigh(&mut self, i: usize, sites: &[Site]) {
        self.precisions.clear();
        self.weighted_values.clear();
        let weights = self.cells.weights[self.cells.table.span(i)].iter().zip(sites);
        for ((j, _), (weight, site)) in self.cells.row(i).zip(weights) {
            let precision = weight * site.precision / self.model.noise_variances[j];
            self.precisions.push(precision);
            self.weighted_values.push(precision * (site.value - self.model.centres[j]));
        }
    }

    /// Updates the posterior of row `i`, and then its cells' `sites`. Returns its divergence from the prior.
    #[inline(always)]
    fn update<S: Simd>(&mut self, i: usize, sites: &mut [Site]) -> f64 {
        let columns = &self.model.columns;
        let indices = self.cells.table.row(i).0;
        self.weigh(i, sites);
        self.equations.clear();
        gather::<S>(&mut self.equations.matrices, indices, &self.precisions, &columns.matrices);
        gather::<S>(&mut self.equations.vectors, indices, &self.weighted_values, &columns.vectors);
        let divergence =
            self.conditioner.condition(&self.prior, &self.equations, &mut self.posterior, 0);
        if self.model.likelihood != Likelihood::Normal {
            self.update_sites::<S>(i, sites);
            self.weigh(i, sites);
        }
        divergence
    }

    #[inline(always)]
    fn update_sites<S: Simd>(&mut self, i: usize, sites: &mut [Site]) {
        let model = self.model;
        let indices = self.cells.table.row(i).0;
        // E (r·c)² is the inner product of the two second moments, in which each packed off-diagonal entry counts twice.
        let doubled = &mut self.equations.matrices;
        doubled.copy_from_slice(&self.posterior.matrices);
        for ((a, b), entry) in triangle(model.width()).zip(doubled.iter_mut()) {
            *entry *= if a == b { 1.0 } else { 2.0 };
        }
        let columns = &model.columns;
        let means = &self.posterior.vectors;
        dots::<S>((&mut self.signals, &mut self.partial), indices, means, &columns.vectors);
        dots::<S>(
            (&mut self.signal_squares, &mut self.partial),
            indices,
            doubled,
            &columns.matrices,
        );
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

#[pulp::with_simd(add_up = simd::arch())]
#[inline(always)]
fn add_up_with<S: Simd>(
    _: S,
    model: &Model,
    cells: &Cells<'_>,
    rows: Range<usize>,
    mut sites: &mut [Site],
) -> Totals {
    let d = model.centres.len();
    let mut solver = RowSolver::new(model, cells);
    let mut totals = Totals {
        equations: Moments::zeros(d, model.width()),
        squares: vec![0.0; d],
        rows: Moments::zeros(1, model.width()),
        bound: 0.0,
    };
    for i in rows.filter(|&i| !cells.table.span(i).is_empty()) {
        let indices = cells.table.row(i).0;
        let (own, rest) = sites.split_at_mut(indices.len());
        sites = rest;
        totals.bound -= solver.update::<S>(i, own);
        let RowSolver { posterior, precisions, weighted_values, .. } = &solver;
        scatter::<S>(&mut totals.equations.matrices, indices, precisions, &posterior.matrices);
        scatter::<S>(&mut totals.equations.vectors, indices, weighted_values, &posterior.vectors);
        totals.rows.add(posterior);
        for ((&j, site), weighted) in indices.iter().zip(&*own).zip(weighted_values) {
            totals.squares[j as usize] += weighted * (site.value - model.centres[j as usize]);
            totals.bound += model.likelihood.bound(*site);
        }
    }
    totals
}

#[pulp::with_simd(solve = simd::arch())]
#[inline(always)]
fn solve_with<S: Simd>(
    _: S,
    model: &Model,
    cells: &Cells<'_>,
    rows: Range<usize>,
    first_sites: &[Site],
    summarise: &dyn Fn(usize, &Moments) -> Vec<f64>,
) -> Vec<f64> {
    let rounds = if model.likelihood == Likelihood::Normal { 1 } else { SITE_UPDATES };
    let mut solver = RowSolver::new(model, cells);
    let mut summaries = Vec::new();
    let mut sites = Vec::new();
    for i in rows {
        sites.clear();
        sites.extend_from_slice(&first_sites[cells.table.span(i)]);
        for _ in 0..rounds {
            solver.update::<S>(i, &mut sites);
        }
        summaries.extend(summarise(i, &solver.posterior));
    }
    summaries
}
