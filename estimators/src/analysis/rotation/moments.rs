//! The loadings' fourth moments, through which a rotation's criterion costs the same for any number of variables.
//!
//! The criterion Q is that of varimax or oblimin, a quartic in the pattern Λ, which holds the
//! rotated loadings λ.

use faer::{Mat, MatRef};

use super::kind::Rotation;
use crate::core::blocks;
use crate::numerics::gram::{BLOCK_ROWS, Centre, GramSum};
use crate::numerics::lane_products::PackedMatrix;
use crate::numerics::lanes::{LANES, Lanes, lane_dot, lower_triangle, packed_index};
use crate::numerics::linalg;

/// The parts of the criterion's gradient with respect to the pattern Λ that the search needs.
pub(super) struct PatternGradient {
    /// The k × k matrix Λᵀ ∂Q/∂Λ, from which both projected gradients follow.
    pub product: Mat<f64>,
    /// Each factor's mean of λ⁴.
    pub fourth_powers: Vec<f64>,
}

/// Means over the variables, where z is the packed lower triangle of the outer product of a variable's
/// loadings.
pub(super) struct FourthMoments {
    /// The mean of z (z, 1)ᵀ.
    fourth: PackedMatrix,
    /// The mean of z.
    second: Vec<f64>,
}

/// The sums for a block of rotated factors, with one factor in each vector lane.
struct FactorBlock {
    /// The factors' columns of the matrix that multiplies the loadings.
    columns: Vec<Lanes>,
    /// The mean of (z, 1) λ².
    weighted: Vec<Lanes>,
    /// The mean of λ⁴.
    fourth_powers: Lanes,
}

impl FourthMoments {
    /// Accumulates the moments of `loadings` as a Gram matrix, a block of variables at a time.
    pub(super) fn new(loadings: MatRef<'_, f64>) -> Self {
        let (d, k) = loadings.shape();
        let pairs = packed_index(k, 0);
        let mut gram = GramSum::new(pairs + 1);
        let origin = vec![0.0; pairs + 1];
        for rows in blocks(0..d, BLOCK_ROWS) {
            let mut products = Vec::with_capacity(rows.len() * (pairs + 1));
            for j in rows.clone() {
                let row: Vec<f64> = loadings.row(j).iter().copied().collect();
                for a in 0..k {
                    products.extend(row[..=a].iter().map(|other| row[a] * other));
                }
                products.push(1.0);
            }
            let products = MatRef::from_row_major_slice(&products, rows.len(), pairs + 1);
            gram.add(products, Centre::OfColumns(&origin));
        }
        let means = gram.finish() / d as f64;
        let fourth = PackedMatrix::new(pairs, pairs + 1, |i, j| means[(i, j)]);
        Self { fourth, second: means.col_as_slice(pairs)[..pairs].to_vec() }
    }

    /// Computes Λᵀ ∂Q/∂Λ and each factor's mean of λ⁴ at the pattern Λ = loadings × `transform`,
    /// from the moments alone.
    pub(super) fn pattern_gradient(
        &self,
        rotation: Rotation,
        transform: MatRef<'_, f64>,
    ) -> PatternGradient {
        let k = transform.ncols();
        let pairs = self.second.len();
        let factor_blocks: Vec<FactorBlock> = blocks(0..k, LANES)
            .map(|factors| self.factor_block(transform.get(.., factors)))
            .collect();
        // Varimax needs the mean of z, and oblimin the mean of z Σ λ² over all factors.
        let sum_over_factors = |pair: usize| {
            factor_blocks.iter().fold(Lanes::ZERO, |sum, block| sum + block.weighted[pair]).sum()
        };
        let shared = match rotation {
            Rotation::Varimax => self.second.clone(),
            Rotation::Oblimin => (0..pairs).map(sum_over_factors).collect(),
        };
        // Each factor's column of Lᵀ ∂Q/∂Λ is a packed symmetric matrix times its column of the transform.
        let mut products = vec![vec![Lanes::ZERO; k]; factor_blocks.len()];
        for (FactorBlock { columns, weighted, .. }, product) in
            factor_blocks.iter().zip(&mut products)
        {
            let scale = match rotation {
                Rotation::Varimax => weighted[pairs],
                Rotation::Oblimin => Lanes::splat(1.0),
            };
            for (pair, (i, j)) in lower_triangle(k).enumerate() {
                let entry = scale * shared[pair] - weighted[pair];
                product[i] += entry * columns[j];
                if i != j {
                    product[j] += entry * columns[i];
                }
            }
        }
        let unrotated = Mat::from_fn(k, k, |i, a| products[a / LANES][i][a % LANES]);
        PatternGradient {
            product: linalg::product(transform.transpose(), unrotated.as_ref()),
            fourth_powers: factor_blocks
                .iter()
                .flat_map(|block| block.fourth_powers.0)
                .take(k)
                .collect(),
        }
    }

    /// Computes the means over the variables of zλ², λ² and λ⁴, for the at most sixteen factors
    /// whose columns are in `transform`.
    ///
    /// A squared rotated loading is λ² = z·s, where s is the packed outer product of the factor's
    /// column, with its off-diagonal entries doubled.
    fn factor_block(&self, transform: MatRef<'_, f64>) -> FactorBlock {
        let (k, factors) = transform.shape();
        let columns: Vec<Lanes> = (0..k)
            .map(|i| Lanes::from_fn(|a| if a < factors { transform[(i, a)] } else { 0.0 }))
            .collect();
        let mut outer = Vec::with_capacity(self.second.len());
        for (i, &entry) in columns.iter().enumerate() {
            outer.extend(columns[..i].iter().map(|&other| entry * 2.0 * other));
            outer.push(entry * entry);
        }
        let mut weighted = vec![Lanes::ZERO; outer.len() + 1];
        self.fourth.multiply(&outer, &mut weighted);
        FactorBlock { fourth_powers: lane_dot(&outer, &weighted), columns, weighted }
    }
}
