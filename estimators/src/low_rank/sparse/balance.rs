//! The reparametrisations R → RT and C → CT⁻ᵀ, under which X = RCᵀ is invariant.
//!
//! A row of R is (u, a, 1) and a row of C is (v, 1, b), with k scores u, k loadings v, a row's intercept
//! or offset a, and a column's intercept b. A point holds R and then C.
//!
//! Only the penalties curve the objective in these directions, so gradient steps would converge slowly there.
//! The best T is computed exactly instead.

use faer::{Mat, MatRef};

use super::problem::{Problem, Side};
use crate::core::Result;
use crate::numerics::linalg::{self, Cholesky, Eigen, product, scale_columns};

/// This fraction of a Gram matrix's trace is added to its diagonal, so that a component of nearly zero
/// size does not make it singular.
const GRAM_REGULARISATION: f64 = 1e-10;

/// Vectors are transformed this many at a time, which keeps the copy of them in the cache.
const BLOCK_VECTORS: usize = 256;

/// A reparametrisation under which X is invariant.
pub(super) struct Balance {
    /// T, which multiplies the rows' vectors.
    rows: Mat<f64>,
    /// T⁻ᵀ, which multiplies the columns' vectors.
    columns: Mat<f64>,
}

/// The Gram matrices RᵀR and CᵀC.
struct Grams {
    rows: Mat<f64>,
    columns: Mat<f64>,
}

impl Balance {
    /// Finds the reparametrisation of `point` with the least penalties. Without penalties, it centres the
    /// scores and gives U and V equal Gram matrices.
    pub fn new(problem: &Problem<'_>, point: &[f64]) -> Result<Self> {
        let spec = problem.spec;
        let k = spec.rank;
        let (rows, columns) = problem.sides(point);
        let gram = |vectors| product(problem.matrix(vectors).transpose(), problem.matrix(vectors));
        let initial = Grams { rows: gram(rows), columns: gram(columns) };
        let mut balance = Self::identity(problem.stride);

        let ridge_ratio = match spec.intercept_ridge {
            Some(intercept_ridge) if spec.ridge > 0.0 => intercept_ridge / spec.ridge,
            _ => 0.0,
        };
        let has_row_intercepts = spec.intercept_ridge.is_some();
        if k > 0 && spec.intercept {
            balance.centre(Side::Rows, &initial, k, ridge_ratio);
        }
        if k > 0 && has_row_intercepts {
            balance.centre(Side::Columns, &initial, k, ridge_ratio);
        }
        if spec.intercept && has_row_intercepts {
            // The mean of the rows' intercepts goes into the columns'.
            let gram = balance.grams(&initial).rows;
            balance.shift(Side::Rows, k + 1, k, &[gram[(k, k + 1)] / gram[(k + 1, k + 1)]]);
        }
        let Grams { rows, columns } = balance.grams(&initial);
        if let Some(block) =
            equalise_grams(rows.submatrix(0, 0, k, k), columns.submatrix(0, 0, k, k))?
        {
            let mut step = Self::identity(problem.stride);
            step.rows.submatrix_mut(0, 0, k, k).copy_from(&block.rows);
            step.columns.submatrix_mut(0, 0, k, k).copy_from(&block.columns);
            balance.compose(&step);
        }
        Ok(balance)
    }

    fn identity(size: usize) -> Self {
        Self { rows: Mat::identity(size, size), columns: Mat::identity(size, size) }
    }

    /// Appends a further `step` to the reparametrisation.
    fn compose(&mut self, step: &Self) {
        self.rows = product(self.rows.as_ref(), step.rows.as_ref());
        self.columns = product(self.columns.as_ref(), step.columns.as_ref());
    }

    /// Returns what the `initial` Gram matrices become under the reparametrisation.
    fn grams(&self, initial: &Grams) -> Grams {
        let congruence = |gram: &Mat<f64>, map: &Mat<f64>| {
            product(map.transpose(), product(gram.as_ref(), map.as_ref()).as_ref())
        };
        Grams {
            rows: congruence(&initial.rows, &self.rows),
            columns: congruence(&initial.columns, &self.columns),
        }
    }

    /// Appends the step that subtracts a vector m from one `side`'s k scores or loadings, and
    /// compensates in the other side's intercepts. m minimises the penalties, and is that side's mean if
    /// the intercepts are not penalised.
    ///
    /// `initial` holds the Gram matrices before any step. `ridge_ratio` is the intercepts' ridge divided
    /// by that of U and V.
    fn centre(&mut self, side: Side, initial: &Grams, k: usize, ridge_ratio: f64) {
        let Grams { rows, columns } = self.grams(initial);
        let (gram, constant) = if side == Side::Rows { (&rows, k + 1) } else { (&columns, k) };
        // The columns' intercepts are penalised about their mean, and the rows' about 0.
        let other_scatter = |a: usize, b: usize| match side {
            Side::Rows => columns[(a, b)] - columns[(a, k)] * columns[(b, k)] / columns[(k, k)],
            Side::Columns => rows[(a, b)],
        };
        let normal_matrix = Mat::from_fn(k, k, |a, b| {
            ridge_ratio * other_scatter(a, b)
                + if a == b { gram[(constant, constant)] } else { 0.0 }
        });
        let mut means = Mat::from_fn(k, 1, |a, _| {
            gram[(a, constant)] - ridge_ratio * other_scatter(a, constant)
        });
        if let Some(factor) = Cholesky::new(normal_matrix) {
            factor.solve(means.as_mut());
            self.shift(side, constant, 0, means.col_as_slice(0));
        }
    }

    /// Appends the step that subtracts `means[a]` from entry `first + a` of every vector on one `side`,
    /// and compensates in the other side's intercepts.
    ///
    /// `constant` is the entry that holds 1 on this side, and the intercept on the other.
    fn shift(&mut self, side: Side, constant: usize, first: usize, means: &[f64]) {
        let mut step = Self::identity(self.rows.nrows());
        let (shifted, other) = match side {
            Side::Rows => (&mut step.rows, &mut step.columns),
            Side::Columns => (&mut step.columns, &mut step.rows),
        };
        for (&mean, a) in means.iter().zip(first..) {
            shifted[(constant, a)] = -mean;
            other[(a, constant)] = mean;
        }
        self.compose(&step);
    }

    /// Reparametrises `point` in place. It may also be a difference of points.
    pub fn transform_point(&self, problem: &Problem<'_>, point: &mut [f64]) {
        multiply_sides(problem, point, &self.rows, &self.columns);
    }

    /// Reparametrises a gradient of the loss, or a difference of gradients, which transforms by the inverse transpose.
    pub fn transform_gradient(&self, problem: &Problem<'_>, gradient: &mut [f64]) {
        multiply_sides(problem, gradient, &self.columns, &self.rows);
        problem.zero_fixed_entries(gradient);
    }
}

/// Multiplies the rows' vectors in `point` by `row_map` and the columns' by `column_map`, in place.
fn multiply_sides(
    problem: &Problem<'_>,
    point: &mut [f64],
    row_map: &Mat<f64>,
    column_map: &Mat<f64>,
) {
    let (rows, columns) = problem.sides_mut(point);
    let mut copy = Vec::new();
    for (vectors, map) in [(rows, row_map), (columns, column_map)] {
        for block in vectors.chunks_mut(BLOCK_VECTORS * problem.stride) {
            (*block).clone_into(&mut copy);
            linalg::multiply(problem.matrix_mut(block), problem.matrix(&copy), map.as_ref());
        }
    }
}

/// Finds the k × k matrix A for which UA and VA⁻ᵀ have the same diagonal Gram matrix. Returns `None` if U or V is zero.
fn equalise_grams(
    score_gram: MatRef<'_, f64>,
    loading_gram: MatRef<'_, f64>,
) -> Result<Option<Balance>> {
    let trace = |gram: MatRef<'_, f64>| gram.diagonal().column_vector().sum();
    if trace(score_gram) == 0.0 || trace(loading_gram) == 0.0 {
        return Ok(None);
    }
    let regularised_eigen = |gram: MatRef<'_, f64>| {
        let added = GRAM_REGULARISATION * trace(gram);
        let k = gram.nrows();
        linalg::symmetric_eigen(
            Mat::from_fn(k, k, |a, b| gram[(a, b)] + if a == b { added } else { 0.0 }).as_ref(),
        )
    };
    let scale_by_power = |matrix: &Mat<f64>, values: &[f64], power: f64| {
        scale_columns(matrix.as_ref(), &values.iter().map(|x| x.powf(power)).collect::<Vec<f64>>())
    };
    let Eigen { values, vectors } = regularised_eigen(loading_gram)?;
    let loading_root = scale_by_power(&vectors, &values, 0.5);
    let inverse_root = scale_by_power(&vectors, &values, -0.5);
    // The product of the Gram matrices would lose the small components to rounding, so that of
    // their roots is decomposed.
    let Eigen { values, vectors } = regularised_eigen(score_gram)?;
    let score_root = scale_by_power(&vectors, &values, 0.5);
    let svd = linalg::thin_svd(product(score_root.transpose(), loading_root.as_ref()).as_ref())?;
    Ok(Some(Balance {
        rows: scale_by_power(
            &product(loading_root.as_ref(), svd.right.as_ref()),
            &svd.values,
            -0.5,
        ),
        columns: scale_by_power(
            &product(inverse_root.as_ref(), svd.right.as_ref()),
            &svd.values,
            0.5,
        ),
    }))
}
