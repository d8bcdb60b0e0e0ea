//! The distinct rows of the data, with their counts. Ten binary columns have at most 1,024.

use std::collections::HashMap;

use faer::{Mat, MatRef};

use crate::core::{Result, blocks};
use crate::likelihood::Family;
use crate::numerics::linalg::{self, Eigen};

/// P distinct rows, in an order that does not depend on the order of the data's rows.
pub(super) struct Patterns {
    /// d × P, with 0 for a missing cell.
    pub values: Mat<f64>,
    /// What multiplies a cell's cumulant: exp(offset), or 0 if it is missing.
    /// d × P, or 1 × P when no cell is missing.
    pub exposures: Mat<f64>,
    /// The share of the rows that each pattern has.
    pub shares: Vec<f64>,
    /// The part of each log-likelihood that no parameter moves.
    pub constants: Vec<f64>,
    /// A hash of each pattern.
    pub keys: Vec<u64>,
    /// How many rows have an observed cell.
    pub rows: usize,
    /// Each data row's pattern; `None` if it has no observed cell.
    pub of_row: Vec<Option<u32>>,
}

fn bits(value: f64) -> u64 {
    // Adding 0 turns −0 into 0.
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

impl Patterns {
    /// Only a grid needs the `constants`, and so the `family`.
    pub(super) fn new(
        family: Option<Family>,
        values: MatRef<'_, f64>,
        offsets: Option<&[f64]>,
    ) -> Self {
        let (n, d) = values.shape();
        let offset = |i: usize| offsets.map_or(0.0, |offsets| offsets[i]);
        let words = |i: usize| values.row(i).iter().copied().chain([offset(i)]).map(bits);

        // By hash: a row that shows the pattern, and how many do. A collision takes the next free key.
        let mut seen: HashMap<u64, (usize, usize, u32)> = HashMap::new();
        let mut of_row = vec![None; n];
        for i in (0..n).filter(|&i| values.row(i).iter().any(|y| !y.is_nan())) {
            let mut key = words(i).fold(1, mix);
            of_row[i] = loop {
                let next = seen.len() as u32;
                let (example, count, number) = seen.entry(key).or_insert((i, 0, next));
                if words(*example).eq(words(i)) {
                    *count += 1;
                    break Some(*number);
                }
                key = key.wrapping_add(1);
            };
        }
        let mut distinct: Vec<_> = seen.into_iter().collect();
        distinct.sort_unstable();
        let mut position = vec![0; distinct.len()];
        for (p, (_, (.., number))) in distinct.iter().enumerate() {
            position[*number as usize] = p as u32;
        }
        of_row.iter_mut().flatten().for_each(|number| *number = position[*number as usize]);

        let keys = distinct.iter().map(|pattern| pattern.0).collect();
        let (examples, counts): (Vec<usize>, Vec<usize>) =
            distinct.into_iter().map(|(_, (example, count, _))| (example, count)).unzip();
        let rows = counts.iter().sum();
        let mut cells = Mat::from_fn(d, examples.len(), |j, p| values[(examples[p], j)]);
        let height = if cells.has_nan() { d } else { 1 };
        let exposures = Mat::from_fn(height, examples.len(), |j, p| {
            if cells[(j, p)].is_nan() { 0.0 } else { offset(examples[p]).exp() }
        });
        let constant = |(p, &i): (usize, &usize)| {
            let pattern = cells.col_as_slice_mut(p);
            pattern.iter_mut().filter(|y| y.is_nan()).for_each(|y| *y = 0.0);
            pattern
                .iter()
                .map(|&y| y * offset(i) + family.map_or(0.0, |family| family.log_base_measure(y)))
                .sum()
        };
        Self {
            constants: examples.iter().enumerate().map(constant).collect(),
            values: cells,
            keys,
            exposures,
            shares: counts.iter().map(|&count| count as f64 / rows as f64).collect(),
            rows,
            of_row,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.shares.len()
    }

    pub(super) fn columns(&self) -> usize {
        self.values.nrows()
    }

    /// The row of `exposures` that serves column `j`.
    pub(super) fn exposure_row(&self, j: usize) -> usize {
        j.min(self.exposures.nrows() - 1)
    }

    pub(super) fn exposure(&self, j: usize, pattern: usize) -> f64 {
        self.exposures[(self.exposure_row(j), pattern)]
    }

    /// Whether column `j` is observed in a pattern.
    pub(super) fn is_observed(&self, j: usize, pattern: usize) -> bool {
        self.exposure(j, pattern) > 0.0
    }

    pub(super) fn is_complete(&self) -> bool {
        self.exposures.nrows() == 1
    }

    /// How many rows have column `j`.
    pub(super) fn answers(&self, j: usize) -> f64 {
        (self.rows as f64 * self.mean(|p| f64::from(self.is_observed(j, p)))).round()
    }

    /// The offset of a pattern.
    pub(super) fn offset(&self, pattern: usize) -> f64 {
        self.exposures
            .col_as_slice(pattern)
            .iter()
            .find(|&&exposure| exposure > 0.0)
            .filter(|&&exposure| exposure != 1.0)
            .map_or(0.0, |e| e.ln())
    }

    /// Evenly spaced quantiles of the rows' offsets, up to `most` of them; one if all are alike.
    pub(super) fn typical_offsets(&self, most: usize) -> Vec<f64> {
        let mut all: Vec<f64> =
            self.of_row.iter().flatten().map(|&p| self.offset(p as usize)).collect();
        all.sort_unstable_by(f64::total_cmp);
        let count = if all.first() == all.last() { 1 } else { most.clamp(8, 64) };
        (0..count)
            .filter_map(|at| all.get((2 * at + 1) * all.len() / (2 * count)).copied())
            .collect()
    }

    /// Roughly, each pattern's least posterior standard deviation under these `coefficients`.
    pub(super) fn posterior_widths(
        &self,
        family: Family,
        coefficients: &[f64],
    ) -> impl Iterator<Item = f64> {
        let k = coefficients.len() / self.columns() - 1;
        let square = |column: &[f64]| column[1..].iter().map(|slope| slope * slope).sum::<f64>();
        let squares: Vec<f64> = coefficients.chunks(k + 1).map(square).collect();
        (0..self.len()).map(move |p| {
            // A steep binary column cuts the posterior off at one side, and does not narrow it.
            let information = |(y, square): (&f64, &f64)| match family.is_log_linear() {
                true => y * square,
                false => 0.15 * square.min(4.0) / k as f64,
            };
            (1.0 + self.values.col_as_slice(p).iter().zip(&squares).map(information).sum::<f64>())
                .powf(-0.5)
        })
    }

    /// The mean over the rows of a value for each pattern.
    pub(super) fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        self.shares.iter().enumerate().map(|(p, share)| share * value(p)).sum()
    }

    /// The means of complete rows, and their covariance about those.
    pub(super) fn moments(&self) -> (Vec<f64>, Mat<f64>) {
        let means: Vec<f64> =
            (0..self.columns()).map(|j| self.mean(|p| self.values[(j, p)])).collect();
        let centred = |p: usize, j: usize| (self.values[(j, p)] - means[j]) * self.shares[p].sqrt();
        let covariance = gram((self.len(), self.columns()), &centred);
        (means, covariance)
    }

    /// 2d rows with the same mean and covariance, which is all that a normal model sees, if they are fewer.
    pub(super) fn with_same_moments(&self) -> Result<Option<Self>> {
        let d = self.columns();
        if !self.is_complete() || self.len() <= 2 * d {
            return Ok(None);
        }
        let (means, covariance) = self.moments();
        let Eigen { values, vectors } = linalg::symmetric_eigen(covariance.as_ref())?;
        let reach = |p: usize| (d as f64 * values[p / 2].max(0.0)).sqrt() * [1.0, -1.0][p % 2];
        Ok(Some(Self {
            values: Mat::from_fn(d, 2 * d, |j, p| means[j] + reach(p) * vectors[(j, p / 2)]),
            exposures: Mat::ones(1, 2 * d),
            shares: vec![0.5 / d as f64; 2 * d],
            constants: vec![0.0; 2 * d],
            keys: vec![0; 2 * d],
            rows: self.rows,
            of_row: Vec::new(),
        }))
    }

    /// A systematic sample of `size` rows, if there are more patterns than that.
    pub(super) fn thinned(&self, size: usize) -> Option<Self> {
        if self.len() <= size {
            return None;
        }
        let (mut kept, mut shares, mut passed) = (Vec::new(), Vec::new(), 0.5_f64);
        for (p, share) in self.shares.iter().enumerate() {
            let before = passed.floor();
            passed += share * size as f64;
            if passed.floor() > before {
                kept.push(p);
                shares.push((passed.floor() - before) / size as f64);
            }
        }
        let select =
            |all: &Mat<f64>| Mat::from_fn(all.nrows(), kept.len(), |j, p| all[(j, kept[p])]);
        Some(Self {
            values: select(&self.values),
            exposures: select(&self.exposures),
            shares,
            constants: kept.iter().map(|&p| self.constants[p]).collect(),
            keys: kept.iter().map(|&p| self.keys[p]).collect(),
            rows: size,
            of_row: Vec::new(),
        })
    }
}

/// AᵀA for the matrix A of this `shape` that has these entries, which is never formed whole.
pub(super) fn gram((count, d): (usize, usize), entry: &dyn Fn(usize, usize) -> f64) -> Mat<f64> {
    let mut sum = Mat::zeros(d, d);
    for block in blocks(0..count, 256) {
        let rows = Mat::from_fn(block.len(), d, |i, j| entry(block.start + i, j));
        linalg::add_lower_gram(sum.as_mut(), rows.as_ref());
    }
    linalg::mirror_lower(&mut sum);
    sum
}
