//! The response patterns: the distinct rows of the data, with their frequencies. Ten binary columns have at most 1,024.

use faer::{ColRef, Mat, MatRef};

use crate::core::{Context, Result, Sparse, blocks};
use crate::likelihood::Family;
use crate::numerics::distinct_rows::DistinctRows;
use crate::numerics::linalg::{self, Eigen};

/// The rows of a matrix that [`gram`] forms at a time.
const GRAM_BLOCK_ROWS: usize = 256;

/// P distinct rows, in an order that does not depend on the order of the data's rows.
pub(super) struct Patterns {
    /// The d × P values, with 0 for a missing cell.
    pub values: Mat<f64>,
    /// The P × d values of a table that stays sparse, which only an approximate fit can use. There are
    /// then no `values`, `constants` or `hashes`, and each row is a pattern.
    pub sparse: Option<Sparse<'static>>,
    /// Each cell's exposure, which is the exponential of its row's offset, or 0 if the cell is missing.
    /// It is d × P, or 1 × P if no cell is missing.
    pub exposures: Mat<f64>,
    /// The proportion of the rows that have each pattern.
    pub proportions: Vec<f64>,
    /// For an exponential family, the terms of each pattern's log-likelihood that no parameter affects.
    pub constants: Vec<f64>,
    /// A hash of each pattern, which seeds its random nodes.
    pub hashes: Vec<u64>,
    /// The number of rows that have an observed cell.
    pub rows: usize,
    /// The pattern of each row of the data, or `None` if it has no observed cell.
    pub pattern_of_row: Vec<Option<u32>>,
}

impl Patterns {
    /// Collapses the rows of `values`, with their `offsets`, to distinct patterns, and drops rows that have
    /// no observed cell. With a `family`, the `constants` include its log base measure, which only
    /// quadrature on a grid needs.
    pub(super) fn new(
        family: Option<Family>,
        values: MatRef<'_, f64>,
        offsets: Option<&[f64]>,
        context: &Context,
    ) -> Self {
        let (n, d) = values.shape();
        let offsets = offsets.map_or_else(|| vec![0.0; n], <[f64]>::to_vec);
        let DistinctRows { groups, group_of_row } =
            DistinctRows::new(&[values, ColRef::from_slice(&offsets).as_mat()], context);
        let mut order: Vec<usize> = (0..groups.len()).collect();
        order.retain(|&g| values.row(groups[g].first_row).iter().any(|y| !y.is_nan()));
        order.sort_unstable_by_key(|&g| groups[g].hash);
        let mut pattern_of_group = vec![None; groups.len()];
        for (p, &g) in order.iter().enumerate() {
            pattern_of_group[g] = Some(p as u32);
        }
        let groups: Vec<_> = order.iter().map(|&g| groups[g]).collect();

        let mut cells = Mat::from_fn(d, groups.len(), |j, p| values[(groups[p].first_row, j)]);
        let offset = |p: usize| offsets[groups[p].first_row];
        let exposure_rows = if cells.has_nan() { d } else { 1 };
        let exposures = Mat::from_fn(exposure_rows, groups.len(), |j, p| {
            if cells[(j, p)].is_nan() { 0.0 } else { offset(p).exp() }
        });
        let log_base_measure = |y: f64| family.map_or(0.0, |family| family.log_base_measure(y));
        let mut constants = Vec::with_capacity(groups.len());
        for p in 0..groups.len() {
            let pattern = cells.col_as_slice_mut(p);
            pattern.iter_mut().filter(|y| y.is_nan()).for_each(|y| *y = 0.0);
            constants.push(pattern.iter().map(|&y| y * offset(p) + log_base_measure(y)).sum());
        }
        let rows = groups.iter().map(|group| group.count).sum();
        Self {
            values: cells,
            sparse: None,
            exposures,
            proportions: groups.iter().map(|group| group.count as f64 / rows as f64).collect(),
            constants,
            hashes: groups.iter().map(|group| group.hash).collect(),
            rows,
            pattern_of_row: group_of_row.iter().map(|&g| pattern_of_group[g]).collect(),
        }
    }

    /// `n` complete rows of `d` columns with these `offsets`, each as a pattern of its own. There are no
    /// `values`, `constants` or `hashes`, so they serve only a fit that has the cells in another form.
    pub(super) fn without_values(n: usize, d: usize, offsets: Option<&[f64]>) -> Self {
        Self {
            values: Mat::zeros(d, 0),
            sparse: None,
            exposures: Mat::from_fn(1, n, |_, i| offsets.map_or(1.0, |offsets| offsets[i].exp())),
            proportions: vec![(n as f64).recip(); n],
            constants: Vec::new(),
            hashes: Vec::new(),
            rows: n,
            pattern_of_row: (0..n as u32).map(Some).collect(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.proportions.len()
    }

    pub(super) fn columns(&self) -> usize {
        self.values.nrows()
    }

    /// The row of `exposures` that holds those of column `j`.
    pub(super) fn exposure_row(&self, j: usize) -> usize {
        j.min(self.exposures.nrows() - 1)
    }

    pub(super) fn exposure(&self, j: usize, pattern: usize) -> f64 {
        self.exposures[(self.exposure_row(j), pattern)]
    }

    pub(super) fn is_observed(&self, j: usize, pattern: usize) -> bool {
        self.exposure(j, pattern) > 0.0
    }

    /// Whether no cell is missing.
    pub(super) fn is_complete(&self) -> bool {
        self.exposures.nrows() == 1
    }

    /// The proportion of the rows in which column `j` is observed.
    pub(super) fn observed_proportion(&self, j: usize) -> f64 {
        self.mean(|p| f64::from(self.is_observed(j, p)))
    }

    /// The offset of the rows that have this `pattern`, which is the log of their exposure.
    pub(super) fn offset(&self, pattern: usize) -> f64 {
        match self.exposures.col_as_slice(pattern).iter().find(|&&exposure| exposure > 0.0) {
            Some(&exposure) if exposure != 1.0 => exposure.ln(),
            _ => 0.0,
        }
    }

    /// The mean over the rows of a `value` that is given for each pattern.
    pub(super) fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        self.proportions.iter().enumerate().map(|(p, proportion)| proportion * value(p)).sum()
    }

    /// The mean over the rows of xxᵀ, where a pattern p has the vector x of this `length` with entries `entry(p, r)`.
    pub(super) fn mean_outer_product(
        &self,
        length: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Mat<f64> {
        let roots: Vec<f64> = self.proportions.iter().map(|proportion| proportion.sqrt()).collect();
        gram(self.len(), length, &|p, r| entry(p, r) * roots[p])
    }

    /// The n × `width` matrix in which each row of the data has the entries of its pattern, and an empty row has NaN.
    pub(super) fn expand_to_rows(
        &self,
        width: usize,
        entry: impl Fn(usize, usize) -> f64,
    ) -> Mat<f64> {
        Mat::from_fn(self.pattern_of_row.len(), width, |i, c| {
            self.pattern_of_row[i].map_or(f64::NAN, |p| entry(p as usize, c))
        })
    }

    /// 2d equally weighted sigma points, mean ± √(dλ) w for each eigenpair (λ, w) of the rows' covariance.
    /// They have the rows' mean and covariance, which are sufficient for a Gaussian model. `None` if cells
    /// are missing, or if there are at most 2d patterns.
    pub(super) fn sigma_points(&self) -> Result<Option<Self>> {
        let d = self.columns();
        if !self.is_complete() || self.len() <= 2 * d {
            return Ok(None);
        }
        let means: Vec<f64> = (0..d).map(|j| self.mean(|p| self.values[(j, p)])).collect();
        let covariance = self.mean_outer_product(d, |p, j| self.values[(j, p)] - means[j]);
        let Eigen { values, vectors } = linalg::symmetric_eigen(covariance.as_ref())?;
        let distance = |p: usize| (d as f64 * values[p / 2].max(0.0)).sqrt() * [1.0, -1.0][p % 2];
        Ok(Some(Self {
            values: Mat::from_fn(d, 2 * d, |j, p| means[j] + distance(p) * vectors[(j, p / 2)]),
            sparse: None,
            exposures: Mat::ones(1, 2 * d),
            proportions: vec![0.5 / d as f64; 2 * d],
            constants: vec![0.0; 2 * d],
            hashes: vec![0; 2 * d],
            rows: self.rows,
            pattern_of_row: Vec::new(),
        }))
    }

    /// A systematic sample of `size` rows, or `None` if there are no more patterns than that.
    pub(super) fn systematic_sample(&self, size: usize) -> Option<Self> {
        if self.len() <= size {
            return None;
        }
        let mut kept = Vec::new();
        let mut proportions = Vec::new();
        let mut cumulative = 0.5_f64;
        for (p, proportion) in self.proportions.iter().enumerate() {
            let before = cumulative.floor();
            cumulative += proportion * size as f64;
            if cumulative.floor() > before {
                kept.push(p);
                proportions.push((cumulative.floor() - before) / size as f64);
            }
        }
        let select =
            |all: &Mat<f64>| Mat::from_fn(all.nrows(), kept.len(), |j, p| all[(j, kept[p])]);
        Some(Self {
            values: select(&self.values),
            sparse: None,
            exposures: select(&self.exposures),
            proportions,
            constants: kept.iter().map(|&p| self.constants[p]).collect(),
            hashes: kept.iter().map(|&p| self.hashes[p]).collect(),
            rows: size,
            pattern_of_row: Vec::new(),
        })
    }
}

/// AᵀA for the matrix A that has these entries. A itself is never formed whole.
pub(super) fn gram(rows: usize, columns: usize, entry: &dyn Fn(usize, usize) -> f64) -> Mat<f64> {
    let mut sum = Mat::zeros(columns, columns);
    for block in blocks(0..rows, GRAM_BLOCK_ROWS) {
        let part = Mat::from_fn(block.len(), columns, |i, j| entry(block.start + i, j));
        linalg::add_lower_gram(sum.as_mut(), part.as_ref());
    }
    linalg::mirror_lower(&mut sum);
    sum
}
