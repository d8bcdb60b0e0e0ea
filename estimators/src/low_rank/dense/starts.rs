//! The spectral start of the dense solver.

use faer::{Mat, MatRef};

use super::problem::Problem;
use super::tiles::Tile;
use crate::core::Result;
use crate::low_rank::shared::Starts;
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

/// Makes the starting loadings and intercepts from a weighted singular value decomposition of a working
/// response.
///
/// `working_response(tile, j)` approximates column j of the low-rank matrix X in one block of rows. If
/// `centre` is set, its weighted column means are subtracted and become the intercepts, which are
/// otherwise 0. Under the squared error, with each weight a row's factor times a column's, the first
/// start is nearly the optimum.
pub(crate) fn spectral_starts(
    problem: &Problem<'_>,
    centre: bool,
    working_response: impl Fn(&Tile<'_>, usize) -> Lanes + Sync,
) -> Result<Starts> {
    let &Problem { tiles, rank, context, .. } = problem;
    let d = tiles.columns;
    let intercepts =
        if centre { tiles.column_means(context, &working_response) } else { vec![0.0; d] };

    // The centred response times the square roots of the weights, row by row.
    let rows = (tiles.len() * LANES).max(rank);
    let mut weighted = vec![0.0; rows * d];
    let outputs = weighted.chunks_mut(tiles.part_length() * LANES * d);
    context.map(tiles.parts.iter().zip(outputs), |(part, output)| {
        for (tile, output) in part.tiles().zip(output.chunks_mut(LANES * d)) {
            for (j, &intercept) in intercepts.iter().enumerate() {
                let w = tile.weights[j] * tile.rows.counts;
                let y = working_response(&tile, j);
                let cells = Lanes::from_fn(|l| w[l].sqrt() * (y[l] - intercept));
                for (entry, cell) in output[j..].iter_mut().step_by(d).zip(cells.0) {
                    *entry = cell;
                }
            }
        }
    });
    let weighted = MatRef::from_row_major_slice(&weighted, rows, d);
    let Spectrum { squares, vectors, .. } =
        Spectrum::compute(weighted, &vec![0.0; d], rank, context)?;

    let unweighted = Mat::from_fn(d, rank, |j, a| vectors[(j, a)] / tiles.column_weights[j].sqrt());
    let mut axes = linalg::orthonormalise(unweighted.as_ref());
    if !tiles.is_uniform {
        Starts::perturb(&mut axes, context);
    }
    // A ridge is least when the loadings and the scores each have the square root of the singular value.
    let mean_weight = tiles.weight / (tiles.rows * d as f64);
    let length = |square: &f64| {
        if problem.ridge > 0.0 { (square / mean_weight).max(1.0).powf(0.25) } else { 1.0 }
    };
    let lengths = squares[..rank].iter().map(length).collect();
    let mut starts = Starts::new(&linalg::orthonormalise(axes.as_ref()), lengths, intercepts);
    if squares[rank] > 0.0 {
        starts.gap = squares[rank - 1] / squares[rank];
    }
    Ok(starts)
}
