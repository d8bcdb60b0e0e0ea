//! The losses that the solver minimises, a tile at a time.

use pulp::Simd;

use super::tiles::Tile;
use crate::core::Work;
use crate::likelihood::Family;
use crate::numerics::lanes::Lanes;
use crate::numerics::smooth_loss::{Derivatives, SmoothLoss, weighted_losses};

/// The work space of one tile: each of the first four fields has an entry for each column.
pub(crate) struct Cells {
    pub fitted: Vec<Lanes>,
    /// The weighted slopes of the loss.
    pub slopes: Vec<Lanes>,
    /// The weighted curvatures, or positive stand-ins for them.
    pub curvatures: Vec<Lanes>,
    /// The fitted values of the evaluation before this one, unless the tile is `fresh`.
    pub previous: Vec<Lanes>,
    pub fresh: bool,
    /// Row sums that the loss wants added up over the data.
    pub tallies: Vec<Lanes>,
    /// For the loss to use as it likes.
    pub scratch: Vec<Lanes>,
}

/// A loss with its derivatives, on a tile.
pub(crate) trait TileLoss: Sync {
    /// Each row's weighted loss at `cells.fitted`. Fills in the slopes and curvatures.
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes;

    /// What that takes for each cell.
    fn work(&self, tile: &Tile<'_>) -> Work;

    /// The row loss below which tolerances stop being relative, so that a perfect fit can converge.
    fn grain(&self) -> f64;

    /// Whether the loss can level off towards infinity, so that steps must be limited and scores may run away.
    fn saturates(&self) -> bool {
        false
    }

    /// The curvature to expect of a cell over long steps, where the local one says too little.
    fn background_curvature(&self) -> f64 {
        0.0
    }
}

/// Half the deviance.
impl TileLoss for Family {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        let Cells { fitted, slopes, curvatures, .. } = cells;
        let cells = [tile.values, tile.weights, fitted];
        match tile.margin.is_unweighted {
            true => self.unweighted_losses(cells, slopes, curvatures),
            false => self.losses(cells, slopes, curvatures),
        }
    }

    fn work(&self, tile: &Tile<'_>) -> Work {
        self.cell_work(tile.margin.is_unweighted)
    }

    fn grain(&self) -> f64 {
        1e-2
    }

    fn saturates(&self) -> bool {
        true
    }
}

pub(crate) struct SquaredError;

impl SmoothLoss for SquaredError {
    #[inline(always)]
    fn at<S: Simd>(&self, y: f64, x: f64) -> Derivatives {
        Derivatives { loss: (x - y) * (x - y), slope: 2.0 * (x - y), curvature: 2.0 }
    }
}

impl TileLoss for SquaredError {
    fn evaluate(&self, tile: &Tile<'_>, cells: &mut Cells) -> Lanes {
        let Cells { fitted, slopes, curvatures, .. } = cells;
        weighted_losses(self, tile.values, tile.weights, fitted, slopes, curvatures)
    }

    fn work(&self, _: &Tile<'_>) -> Work {
        Work::flops(5)
    }

    /// Residuals under 10⁻⁴ of the data carry enough rounding error to hide a relative 10⁻¹².
    fn grain(&self) -> f64 {
        1e-8
    }
}
