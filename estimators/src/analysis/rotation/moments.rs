//! The loadings' fourth moments, through which a rotation's criterion costs the same for any number of variables.

use faer::{Mat, MatRef};

use super::kind::Rotation;
use crate::core::blocks;
use crate::numerics::gram::{BLOCK_ROWS, Centre, GramSum};
use crate::numerics::lane_products::PackedMatrix;
use crate::numerics::lanes::{LANES, Lanes, lane_dot, lower_triangle, packed_index};
use crate::numerics::linalg;

/// Means over the variables, with z the packed triangle of a row's outer product.
pub(super) struct Moments {
    /// Of z (z, 1)ᵀ.
    fourth: PackedMatrix,
    /// Of z.
    second: Vec<f64>,
}

/// Sixteen factors, one in each lane.
struct Factors {
    columns: Vec<Lanes>,
    /// The mean of (z, 1) λ².
    weighted: Vec<Lanes>,
    /// The mean of λ⁴.
    fourths: Lanes,
}

impl Moments {
    pub(super) fn of(loadings: MatRef<'_, f64>) -> Self {
        let (d, k) = loadings.shape();
        let last = packed_index(k, 0);
        let (mut sum, zeros) = (GramSum::new(last + 1), vec![0.0; last + 1]);
        for rows in blocks(0..d, BLOCK_ROWS) {
            let mut products = Vec::with_capacity(rows.len() * zeros.len());
            for j in rows.clone() {
                let row: Vec<f64> = loadings.row(j).iter().copied().collect();
                (0..k).for_each(|a| products.extend(row[..=a].iter().map(|other| row[a] * other)));
                products.push(1.0);
            }
            let products = MatRef::from_row_major_slice(&products, rows.len(), zeros.len());
            sum.add(products, Centre::OfColumns(&zeros));
        }
        let means = sum.finish() / d as f64;
        let fourth = PackedMatrix::new(last, last + 1, |i, j| means[(i, j)]);
        Self { fourth, second: means.col_as_slice(last)[..last].to_vec() }
    }

    /// Λᵀ ∂Q/∂Λ for Λ = loadings × `on_loadings`, and each factor's mean of λ⁴.
    pub(super) fn slopes(
        &self,
        rotation: Rotation,
        on_loadings: MatRef<'_, f64>,
    ) -> (Mat<f64>, Vec<f64>) {
        let (k, last) = (on_loadings.ncols(), self.second.len());
        let tiles: Vec<Factors> =
            blocks(0..k, LANES).map(|at| self.factors(on_loadings.get(.., at))).collect();
        let all = |at: usize| tiles.iter().fold(Lanes::ZERO, |sum, tile| sum + tile.weighted[at]);
        let whole = match rotation {
            Rotation::Varimax => self.second.clone(),
            Rotation::Oblimin => (0..last).map(|at| all(at).sum()).collect(),
        };
        let mut slopes = vec![vec![Lanes::ZERO; k]; tiles.len()];
        for (Factors { columns, weighted, .. }, slopes) in tiles.iter().zip(&mut slopes) {
            let times =
                if rotation == Rotation::Varimax { weighted[last] } else { Lanes::splat(1.0) };
            for (at, (i, j)) in lower_triangle(k).enumerate() {
                let entry = times * whole[at] - weighted[at];
                slopes[i] += entry * columns[j];
                if i != j {
                    slopes[j] += entry * columns[i];
                }
            }
        }
        let slopes = Mat::from_fn(k, k, |i, a| slopes[a / LANES][i][a % LANES]);
        let fourths = tiles.iter().flat_map(|tile| tile.fourths.0).take(k).collect();
        (linalg::product(on_loadings.transpose(), slopes.as_ref()), fourths)
    }

    /// A squared loading is z·s, with s from a column of `on_loadings`.
    fn factors(&self, on_loadings: MatRef<'_, f64>) -> Factors {
        let (k, count) = on_loadings.shape();
        let columns: Vec<Lanes> = (0..k)
            .map(|i| Lanes::from_fn(|a| if a < count { on_loadings[(i, a)] } else { 0.0 }))
            .collect();
        let mut squares = Vec::with_capacity(self.second.len());
        for (i, &own) in columns.iter().enumerate() {
            squares.extend(columns[..i].iter().map(|&other| own * 2.0 * other));
            squares.push(own * own);
        }
        let mut weighted = vec![Lanes::ZERO; squares.len() + 1];
        self.fourth.multiply(&squares, &mut weighted);
        Factors { fourths: lane_dot(&squares, &weighted), columns, weighted }
    }
}
