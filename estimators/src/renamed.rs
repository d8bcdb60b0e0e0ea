//! Forwards each renamed method to its new name. Call the new name: this file is deleted once no caller is left.
#![allow(dead_code, missing_docs, clippy::all)]

use std::ops::Range;

use faer::{Mat, MatRef};
use rand::rngs::ChaCha8Rng;

use crate::core::*;

impl<'a> Data<'a> {
    // DEPRECATED from_summaries
    #[inline(always)]
    pub(crate) fn surveyed(
        values: MatRef<'a, f64>,
        summaries: Vec<ColumnSummary>,
        scatter: Mat<f64>,
    ) -> Result<Self> {
        Self::from_summaries(values, summaries, scatter)
    }
    // DEPRECATED cached_summary
    #[inline(always)]
    pub fn survey(&self) -> CachedSummary {
        Self::cached_summary(self)
    }
    // DEPRECATED with_cached_summary
    #[inline(always)]
    pub fn again(values: MatRef<'a, f64>, cached: CachedSummary) -> Result<Self> {
        Self::with_cached_summary(values, cached)
    }
    // DEPRECATED sparse_fill
    #[inline(always)]
    pub(crate) fn thin(&self) -> Option<Absent> {
        Self::sparse_fill(self)
    }
    // DEPRECATED to_sparse
    #[inline(always)]
    pub(crate) fn listed(&self) -> Sparse<'a> {
        Self::to_sparse(self)
    }
    // DEPRECATED require_dense_memory
    #[inline(always)]
    pub(crate) fn permit_dense(&self, purpose: &str, copies: f64, context: &Context) -> Result<()> {
        Self::require_dense_memory(self, purpose, copies, context)
    }
}

impl<'a> Sparse<'a> {
    // DEPRECATED is_worthwhile
    #[inline(always)]
    pub fn suits(shape: (usize, usize), entries: usize) -> bool {
        Self::is_worthwhile(shape, entries)
    }
    // DEPRECATED stored_values
    #[inline(always)]
    pub fn listed(&self) -> &[f64] {
        Self::stored_values(self)
    }
    // DEPRECATED row_entries
    #[inline(always)]
    pub fn cells_of(&self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        Self::row_entries(self, i)
    }
    // DEPRECATED dense_rows
    #[inline(always)]
    pub fn write_out(&self, rows: Range<usize>) -> Vec<f64> {
        Self::dense_rows(self, rows)
    }
    // DEPRECATED map_stored
    #[inline(always)]
    pub fn map_listed(&mut self, change: impl Fn(usize, usize, f64) -> f64) {
        Self::map_stored(self, change)
    }
    // DEPRECATED select_rows
    #[inline(always)]
    pub fn of_rows(&self, rows: &[usize]) -> Sparse<'static> {
        Self::select_rows(self, rows)
    }
    // DEPRECATED select_columns
    #[inline(always)]
    pub fn of_columns(&self, columns: &[usize]) -> Sparse<'static> {
        Self::select_columns(self, columns)
    }
    // DEPRECATED filter_entries
    #[inline(always)]
    pub(crate) fn keeping(&self, keep: impl FnMut(usize, usize) -> bool) -> Sparse<'static> {
        Self::filter_entries(self, keep)
    }
    // DEPRECATED column_range
    #[inline(always)]
    pub(crate) fn slab(&self, columns: Range<usize>) -> Sparse<'static> {
        Self::column_range(self, columns)
    }
    // DEPRECATED with_hidden
    #[inline(always)]
    pub(crate) fn hiding(&self, block: Block) -> Sparse<'static> {
        Self::with_hidden(self, block)
    }
    // DEPRECATED from_dense
    #[inline(always)]
    pub(crate) fn of_dense(
        values: MatRef<'_, f64>,
        weights: Option<MatRef<'_, f64>>,
        absent: Absent,
    ) -> Sparse<'static> {
        Self::from_dense(values, weights, absent)
    }
}

impl ColumnSummary {
    // DEPRECATED merge
    #[inline(always)]
    pub(crate) fn absorb(&mut self, other: &Self) {
        Self::merge(self, other)
    }
}

impl<'a> ColumnEntry<'a> {
    // DEPRECATED parse
    #[inline(always)]
    pub(crate) fn of(text: &'a str) -> Self {
        Self::parse(text)
    }
}

impl Context {
    // DEPRECATED notify
    #[inline(always)]
    pub fn tell(&self, notice: Notice<'_>) {
        Self::notify(self, notice)
    }
}

impl Error {
    // DEPRECATED with_numerical_rank
    #[inline(always)]
    pub(crate) fn with_directions(self, rank: usize) -> Self {
        Self::with_numerical_rank(self, rank)
    }
    // DEPRECATED numerical_rank
    #[inline(always)]
    pub fn directions(&self) -> Option<usize> {
        Self::numerical_rank(self)
    }
}

impl Table {
    // DEPRECATED from_matrix
    #[inline(always)]
    pub fn of(name: &str, rows: TableRows, headings: Vec<String>, values: Mat<f64>) -> Self {
        Self::from_matrix(name, rows, headings, values)
    }
}

impl Draws {
    // DEPRECATED from_signal
    #[inline(always)]
    pub fn of(
        latents: Mat<f64>,
        loadings: Mat<f64>,
        offsets: Option<Vec<f64>>,
        observe: impl FnMut(f64, usize) -> f64,
    ) -> Self {
        Self::from_signal(latents, loadings, offsets, observe)
    }
}

impl Estimate {
    // DEPRECATED from_matrix
    #[inline(always)]
    pub fn of_matrix(name: &str, matrix: MatRef<'_, f64>) -> Vec<Self> {
        Self::from_matrix(name, matrix)
    }
    // DEPRECATED from_variables
    #[inline(always)]
    pub fn of_variables(name: &str, values: impl IntoIterator<Item = f64>) -> Vec<Self> {
        Self::from_variables(name, values)
    }
}

impl Fitted {
    // DEPRECATED scatter_columns
    #[inline(always)]
    pub(crate) fn widened(self, kept: &[usize], count: usize) -> Self {
        Self::scatter_columns(self, kept, count)
    }
}

impl dyn Estimator + '_ {
    // DEPRECATED with_guesses_for
    #[inline(always)]
    pub fn settled(&self, data: &Data<'_>) -> Result<Option<Box<dyn Estimator>>> {
        Self::with_guesses_for(self, data)
    }
    // DEPRECATED for_column_subset
    #[inline(always)]
    pub(crate) fn narrowed(
        &self,
        kept: &[usize],
        columns: usize,
    ) -> Result<Option<Box<dyn Estimator>>> {
        Self::for_column_subset(self, kept, columns)
    }
}

impl Profile {
    // DEPRECATED has_missingness
    #[inline(always)]
    pub fn has_gaps(&self, columns: usize) -> bool {
        Self::has_missingness(self, columns)
    }
    // DEPRECATED apply_missingness
    #[inline(always)]
    pub fn blank(&self, values: &mut Mat<f64>, rng: &mut ChaCha8Rng) {
        Self::apply_missingness(self, values, rng)
    }
    // DEPRECATED draw_latents
    #[inline(always)]
    pub(crate) fn latents(
        &self,
        rows: usize,
        loadings: MatRef<'_, f64>,
        rng: &mut ChaCha8Rng,
    ) -> Result<(Mat<f64>, Mat<f64>)> {
        Self::draw_latents(self, rows, loadings, rng)
    }
    // DEPRECATED draw_offsets
    #[inline(always)]
    pub(crate) fn offsets(&self, rows: usize, rng: &mut ChaCha8Rng) -> Option<Vec<f64>> {
        Self::draw_offsets(self, rows, rng)
    }
}

impl NoiseMixture {
    // DEPRECATED from_components
    #[inline(always)]
    pub(crate) fn of(components: impl Iterator<Item = (f64, f64, f64)>) -> Self {
        Self::from_components(components)
    }
    // DEPRECATED min_deviation
    #[inline(always)]
    pub(crate) fn narrowest(&self) -> f64 {
        Self::min_deviation(self)
    }
    // DEPRECATED max_root_mean_square
    #[inline(always)]
    pub(crate) fn widest(&self) -> f64 {
        Self::max_root_mean_square(self)
    }
    // DEPRECATED shifted_and_scaled
    #[inline(always)]
    pub(crate) fn mapped(&self, shift: f64, factor: f64) -> Self {
        Self::shifted_and_scaled(self, shift, factor)
    }
    // DEPRECATED convolved
    #[inline(always)]
    pub(crate) fn blurred(&self, added: f64) -> Self {
        Self::convolved(self, added)
    }
    // DEPRECATED m_step
    #[inline(always)]
    pub(crate) fn updated(
        &self,
        statistics: &[f64],
        free_means: bool,
        floor: f64,
        relaxation: f64,
    ) -> Self {
        Self::m_step(self, statistics, free_means, floor, relaxation)
    }
    // DEPRECATED is_valid
    #[inline(always)]
    pub(crate) fn is_whole(&self) -> bool {
        Self::is_valid(self)
    }
}

impl Fitted {
    pub(crate) fn factored(
        rows: (&Mat<f64>, Option<&[f64]>),
        columns: (&Mat<f64>, &[f64]),
        mean: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self::from_factors(rows.0, rows.1, columns.0, columns.1, mean)
    }
}
