//! The moves that leave X as it is: R → RT and C → CT⁻ᵀ.
//!
//! Only the penalties curve the objective along them, so gradient steps would crawl there. They are made exactly instead.

use faer::{Mat, MatRef};

use super::problem::Problem;
use crate::core::Result;
use crate::numerics::linalg::{self, Cholesky, Eigen, product, scale_columns};

/// T, and T⁻ᵀ.
pub(super) struct Balance([Mat<f64>; 2]);

/// A component below this share of the largest, in squares, has all but vanished, and is left alone.
const VANISHED: f64 = 1e-10;

impl Balance {
    /// The move from `point` to the least penalties. Without any, it centres the scores and gives U and V equal Gram matrices.
    pub fn at(problem: &Problem<'_>, point: &[f64]) -> Result<Self> {
        let (form, (rows, columns), width) = (problem.form, problem.sides(point), problem.stride);
        let (k, identity) = (form.rank, Mat::<f64>::identity(width, width));
        let gram = |vectors| product(problem.matrix(vectors).transpose(), problem.matrix(vectors));
        let first = [gram(rows), gram(columns)];
        let mut balance = Self([identity.clone(), identity.clone()]);
        let grams = |balance: &Self| {
            [0, 1].map(|side| {
                let turn = balance.0[side].as_ref();
                product(turn.transpose(), product(first[side].as_ref(), turn).as_ref())
            })
        };
        // Takes `means` from the leading places of one side, and gives them to the other side's intercepts.
        let shift = |balance: &mut Self, side: usize, from: usize, means: &[f64]| {
            let (one, mut step) = (k + 1 - side, [identity.clone(), identity.clone()]);
            for (&mean, a) in means.iter().zip(from..) {
                (step[side][(one, a)], step[1 - side][(a, one)]) = (-mean, mean);
            }
            balance.follow_with(step);
        };

        let pull = form
            .intercept_ridge
            .filter(|_| form.ridge > 0.0)
            .map_or(0.0, |weight| weight / form.ridge);
        for side in
            (0..2).filter(|&side| k > 0 && [form.intercept, form.intercept_ridge.is_some()][side])
        {
            let grams = grams(&balance);
            let (own, other, one) = (&grams[side], &grams[1 - side], k + 1 - side);
            // The columns' intercepts are penalised about their mean, and the rows' about 0.
            let spread = |a: usize, b: usize| match side {
                0 => other[(a, b)] - other[(a, k)] * other[(b, k)] / other[(k, k)],
                _ => other[(a, b)],
            };
            let normal = Mat::from_fn(k, k, |a, b| {
                pull * spread(a, b) + if a == b { own[(one, one)] } else { 0.0 }
            });
            let mut means = Mat::from_fn(k, 1, |a, _| own[(a, one)] - pull * spread(a, one));
            if let Some(factor) = Cholesky::new(normal) {
                factor.solve(means.as_mut());
                shift(&mut balance, side, 0, means.col_as_slice(0));
            }
        }
        if form.intercept && form.intercept_ridge.is_some() {
            let [rows, _] = grams(&balance);
            shift(&mut balance, 0, k, &[rows[(k, k + 1)] / rows[(k + 1, k + 1)]]);
        }
        let [rows, columns] = grams(&balance);
        if let Some(blocks) = equalising([&rows, &columns].map(|gram| gram.submatrix(0, 0, k, k)))?
        {
            balance.follow_with(blocks.map(|block| {
                Mat::from_fn(width, width, |a, b| {
                    if a < k && b < k { block[(a, b)] } else { identity[(a, b)] }
                })
            }));
        }
        Ok(balance)
    }

    fn follow_with(&mut self, step: [Mat<f64>; 2]) {
        self.0 = [0, 1].map(|side| product(self.0[side].as_ref(), step[side].as_ref()));
    }

    /// Moves a point, or a difference of points.
    pub fn move_point(&self, problem: &Problem<'_>, point: &mut [f64]) {
        turn(problem, point, [&self.0[0], &self.0[1]]);
    }

    /// Moves a difference of gradients.
    pub fn move_slopes(&self, problem: &Problem<'_>, slopes: &mut [f64]) {
        turn(problem, slopes, [&self.0[1], &self.0[0]]);
        problem.hold_fixed(slopes);
    }
}

fn turn(problem: &Problem<'_>, point: &mut [f64], turns: [&Mat<f64>; 2]) {
    let (rows, columns) = problem.sides_mut(point);
    let mut before = Vec::new();
    for (vectors, turn) in [rows, columns].into_iter().zip(turns) {
        for block in vectors.chunks_mut(256 * problem.stride) {
            (*block).clone_into(&mut before);
            linalg::multiply(problem.matrix_mut(block), problem.matrix(&before), turn.as_ref());
        }
    }
}

/// A and A⁻ᵀ, such that UA and VA⁻ᵀ have the same diagonal Gram matrix. `None` if either side is all zeros.
fn equalising(grams: [MatRef<'_, f64>; 2]) -> Result<Option<[Mat<f64>; 2]>> {
    let sizes = grams.map(|gram| gram.diagonal().column_vector().sum());
    if sizes.contains(&0.0) {
        return Ok(None);
    }
    let k = grams[0].nrows();
    let [rows, columns] = [0, 1].map(|side| {
        Mat::from_fn(k, k, |a, b| {
            grams[side][(a, b)] + if a == b { VANISHED * sizes[side] } else { 0.0 }
        })
    });
    let powers =
        |values: &[f64], power: f64| values.iter().map(|x| x.powf(power)).collect::<Vec<f64>>();
    let Eigen { values, vectors } = linalg::symmetric_eigen(columns.as_ref())?;
    let roots = [0.5, -0.5].map(|power| scale_columns(vectors.as_ref(), &powers(&values, power)));
    // Through a root of the rows' matrix, since the product of both would lose the small components to rounding.
    let Eigen { values, vectors } = linalg::symmetric_eigen(rows.as_ref())?;
    let root = scale_columns(vectors.as_ref(), &powers(&values, 0.5));
    let axes = linalg::thin_svd(product(root.transpose(), roots[0].as_ref()).as_ref())?;
    Ok(Some([(0, -0.5), (1, 0.5)].map(|(side, power)| {
        scale_columns(
            product(roots[side].as_ref(), axes.right.as_ref()).as_ref(),
            &powers(&axes.values, power),
        )
    })))
}
