//! The losses that the dense solver minimises. They are evaluated on a tile, which is a block of sixteen
//! rows with one row in each SIMD lane.

use pulp::Simd;

use super::tiles::Tile;
use crate::core::Work;
use crate::likelihood::Family;
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss, weighted_losses};

/// The work space of one tile. Each of the first four fields has an entry for each column.
pub(crate) struct CellBuffers {
    pub fitted: Vec<Lanes>,
    /// The first derivatives of the weighted loss in the fitted values.
    pub slopes: Vec<Lanes>,
    /// The second derivatives, or positive surrogates for them.
    pub curvatures: Vec<Lanes>,
    /// The fitted values of the previous evaluation of this tile.
    pub previous: Vec<Lanes>,
    /// Whether this tile has not been evaluated before, so that `previous` and the derivatives belong to another.
    pub is_first_evaluation: bool,
    /// Statistics of each row that a pass sums over the data, for a loss that learns parameters of its own.
    pub tallies: Vec<Lanes>,
    /// Further work space for the loss.
    pub scratch: Vec<Lanes>,
}

/// A loss that is evaluated, with its derivatives, on a whole tile at once.
pub(crate) trait TileLoss: Sync {
    /// Returns each row's weighted loss at `cells.fitted`, and writes the slopes and the curvatures.
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut CellBuffers) -> Lanes;

    /// Counts the arithmetic that an evaluation takes for each cell.
    fn work(&self, tile: &Tile<'_>) -> Work;

    /// Returns the loss of a row below which tolerances are absolute and not relative, so that a
    /// perfect fit can converge.
    fn loss_floor(&self) -> f64;

    /// Whether the loss can approach a finite limit as a fitted value goes to ±∞, as the logistic loss
    /// does. Newton steps must then be damped, and the best scores may be infinite.
    fn saturates(&self) -> bool {
        false
    }

    /// Returns a curvature per unit weight that the columns' preconditioner adds to every cell. It is 0
    /// except for a loss with a kink, such as the absolute error, whose second derivative is near 0 in
    /// most cells.
    fn background_curvature(&self) -> f64 {
        0.0
    }
}

/// A family's loss is half its deviance.
impl TileLoss for Family {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut CellBuffers) -> Lanes {
        let CellBuffers { fitted, slopes, curvatures, .. } = cells;
        let cells = [tile.values, tile.weights, fitted];
        if tile.rows.is_unweighted {
            self.unweighted_losses(cells, slopes, curvatures)
        } else {
            self.losses(cells, slopes, curvatures)
        }
    }

    fn work(&self, tile: &Tile<'_>) -> Work {
        self.cell_work(tile.rows.is_unweighted)
    }

    fn loss_floor(&self) -> f64 {
        1e-2
    }

    fn saturates(&self) -> bool {
        true
    }
}

/// The loss (y − x)².
pub(crate) struct SquaredError;

impl SmoothLoss for SquaredError {
    #[inline(always)]
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives {
        Derivatives { loss: (x - y) * (x - y), slope: 2.0 * (x - y), curvature: 2.0 }
    }
}

impl TileLoss for SquaredError {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut CellBuffers) -> Lanes {
        let CellBuffers { fitted, slopes, curvatures, .. } = cells;
        weighted_losses(self, tile.values, tile.weights, fitted, slopes, curvatures)
    }

    fn work(&self, _: &Tile<'_>) -> Work {
        Work::flops(5)
    }

    /// Residuals under 10⁻⁴ of the data carry enough rounding error to hide a relative 10⁻¹².
    fn loss_floor(&self) -> f64 {
        1e-8
    }
}
