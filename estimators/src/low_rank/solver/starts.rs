//! Starting points.

use faer::Mat;

use super::columns::Columns;
use super::problem::Problem;
use super::tiles::Tile;
use crate::core::Result;
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

/// The first start comes from a singular value decomposition, and the rest are random.
///
/// Only the columns are ever drawn, so the order of the rows cannot matter.
pub(crate) struct Starts {
    pub spectral: Columns,
    /// The lengths that balance the loadings against the scores, under a ridge.
    lengths: Vec<f64>,
}

/// With weights, a symmetric table can put the decomposition exactly on a saddle. This much noise moves it off.
const NUDGE: f64 = 1e-3;

impl Starts {
    /// `working(tile, j)` is a rough guess at column j of X, to be `centred` if it is not already.
    ///
    /// If the loss is the squared error and each weight is a row's times a column's, this is all but the optimum.
    pub(crate) fn new(
        problem: &Problem<'_>,
        centred: bool,
        working: impl Fn(&Tile<'_>, usize) -> Lanes + Sync,
    ) -> Result<Self> {
        let (tiles, context, k) = (problem.tiles, problem.context, problem.rank);
        let d = tiles.columns;
        let weights = &tiles.column_weights;
        let mut intercepts = vec![0.0; d];
        if centred {
            intercepts = tiles.column_sums(context, |tile, j| tile.weights[j] * working(tile, j));
            intercepts.iter_mut().zip(weights).for_each(|(sum, weight)| *sum /= weight);
        }

        let rows = (tiles.len() * LANES).max(k);
        let mut weighted = vec![0.0; rows * d];
        let parts = weighted.chunks_mut(tiles.part_length() * LANES * d);
        context.map(tiles.parts.iter().zip(parts), |(part, into)| {
            for (tile, into) in part.tiles().zip(into.chunks_mut(LANES * d)) {
                for (j, &intercept) in intercepts.iter().enumerate() {
                    let (w, y) = (tile.weights[j] * tile.margin.counts, working(&tile, j));
                    let cells = Lanes::from_fn(|l| w[l].sqrt() * (y[l] - intercept));
                    into[j..].iter_mut().step_by(d).zip(cells.0).for_each(|(x, cell)| *x = cell);
                }
            }
        });
        let weighted = faer::MatRef::from_row_major_slice(&weighted, rows, d);
        let Spectrum { squares, vectors, .. } = Spectrum::of(weighted, &vec![0.0; d], k, context)?;

        let unweighted = Mat::from_fn(d, k, |j, a| vectors[(j, a)] / weights[j].sqrt());
        let mean_weight = tiles.weight / (tiles.rows * d as f64);
        let length = |square: f64| match problem.ridge > 0.0 {
            true => (square / mean_weight).max(1.0).powf(0.25),
            false => 1.0,
        };
        let lengths: Vec<f64> = squares[..k].iter().map(|&square| length(square)).collect();
        let mut directions = linalg::orthonormalise(unweighted.as_ref());
        if !tiles.is_uniform {
            let nudge = linalg::random_normal(d, k, &mut context.rng(0));
            directions +=
                linalg::scale_columns(nudge.as_ref(), &vec![NUDGE / (d as f64).sqrt(); k]);
        }
        let loadings = on_axes(&directions, &lengths);
        Ok(Self { spectral: Columns { loadings, intercepts }, lengths })
    }

    /// Start number `index`.
    pub(crate) fn get(&self, problem: &Problem<'_>, index: usize) -> Columns {
        if index == 0 {
            return self.spectral.clone();
        }
        let mut rng = problem.context.rng(index as u64);
        let draws = linalg::random_normal(problem.tiles.columns, problem.rank, &mut rng);
        Columns { loadings: on_axes(&draws, &self.lengths), ..self.spectral.clone() }
    }
}

fn on_axes(directions: &Mat<f64>, lengths: &[f64]) -> Mat<f64> {
    linalg::scale_columns(linalg::orthonormalise(directions.as_ref()).as_ref(), lengths)
}
