//! What Laplace's and the variational approximation need of a family: the derivatives of a cell's loss
//! ℓ, and their expectations under a normal predictor.
//!
//! A loss is a negative log-likelihood. A family states the terms of one cell by implementing
//! [`ConvexCell`], and the vector kernels here evaluate them down a column. *Auxiliary parameters* are a
//! column's thresholds, dispersion or noise scale.

use faer::MatMut;
use pulp::Simd;

use super::normal_expectation;
use crate::numerics::lanes::{LANES, Lanes};
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// The numbers that a family derives from a cell's value, once for all predictors.
pub(super) type CellConstants = [f64; 4];

/// The derivatives in a parameter that a cell does not depend on.
pub(super) const NO_DEPENDENCE: Derivatives = Derivatives { loss: 0.0, slope: 0.0, curvature: 0.0 };

/// The terms of one cell that depend on its predictor x. A kernel computes only those that it reads.
pub(super) struct CellTerms {
    /// ℓ, ℓ′ and ℓ″.
    pub cell: Derivatives,
    /// ℓ‴.
    pub third: f64,
    /// The derivatives of ℓ, ℓ′ and ℓ″ in each of the cell's auxiliary parameters.
    pub by_auxiliary: [Derivatives; 2],
}

/// The part of a cell's loss that depends on the auxiliary parameters, and not on the predictor.
pub(super) struct FixedTerms {
    pub loss: f64,
    pub by_auxiliary: [f64; 2],
    /// Which of the column's auxiliary parameters the cell's two are.
    pub indices: [Option<usize>; 2],
}

impl FixedTerms {
    /// The terms in a column whose one auxiliary parameter has this `derivative`.
    pub(super) fn with_one_parameter(loss: f64, derivative: f64) -> Self {
        Self { loss, by_auxiliary: [derivative, 0.0], indices: [Some(0), None] }
    }
}

/// A family whose loss is convex in the predictor, so that a row's posterior has one mode.
///
/// The loss of a count y leaves out ln y!. The methods that take `S` must be `#[inline(always)]` and
/// free of branches, so that they vectorise.
pub(super) trait ConvexCell: Sync {
    /// Whether [`Self::terms`] gives expectations itself. Otherwise they are found by quadrature.
    const HAS_CLOSED_FORM: bool = false;

    #[inline(always)]
    fn constants(&self, y: f64) -> CellConstants {
        [y, 0.0, 0.0, 0.0]
    }

    /// The terms at the predictor `x`. A family with a closed form averages them over a normal
    /// predictor of that mean and this `variance`, and any other is given a variance of 0.
    fn terms<S: Simd>(&self, constants: CellConstants, x: f64, variance: f64) -> CellTerms;

    fn fixed_terms(&self, _y: f64) -> FixedTerms {
        FixedTerms { loss: 0.0, by_auxiliary: [0.0; 2], indices: [None; 2] }
    }
}

/// The Poisson loss eˣ − yx. Under a normal predictor of variance s, the expectation of eˣ is exp(x + s/2).
pub(super) struct LogLinear;

impl ConvexCell for LogLinear {
    const HAS_CLOSED_FORM: bool = true;

    #[inline(always)]
    fn terms<S: Simd>(&self, [y, ..]: CellConstants, x: f64, variance: f64) -> CellTerms {
        let mean = simd::exp::<S>(x + 0.5 * variance);
        CellTerms {
            cell: Derivatives { loss: mean - y * x, slope: mean - y, curvature: mean },
            third: mean,
            by_auxiliary: [NO_DEPENDENCE; 2],
        }
    }
}

/// Some cells of one column. The slices have one length, which is a multiple of [`LANES`].
#[derive(Clone, Copy)]
pub(crate) struct ColumnCells<'a> {
    pub values: &'a [f64],
    /// 1 for an observed cell, and 0 for a missing one, whose outputs are all 0.
    pub observed: &'a [f64],
    /// The mean x and the variance s of each predictor, under its row's approximate posterior.
    pub predictors: &'a [f64],
    pub variances: &'a [f64],
    /// Whether the terms are averaged over that distribution, or else taken at its mean.
    pub is_averaged: bool,
}

/// The outputs of [`ColumnKernels::add_losses`], with one entry for each cell.
pub(crate) struct CellLosses<'a> {
    pub losses: &'a mut [f64],
    pub slopes: &'a mut [f64],
    pub curvatures: &'a mut [f64],
}

/// The kernels of a [`ConvexCell`], in a form that can be chosen at run time.
pub(crate) trait ColumnKernels: Sync {
    /// Adds each cell's ℓ to its row's loss, and writes its ℓ′ and ℓ″. The loss lacks the terms that
    /// [`Self::auxiliary_scores`] adds.
    fn add_losses(&self, cells: ColumnCells<'_>, outputs: CellLosses<'_>);

    /// Writes ½sℓ‴, the derivative in x of the log determinant in Laplace's approximation.
    fn determinant_slopes(&self, cells: ColumnCells<'_>, slopes: &mut [f64]);

    /// Adds the part of each cell's loss that is free of the predictor to `losses`, and writes the
    /// derivatives of its row's objective in the auxiliary parameters to a row of `scores`.
    ///
    /// For averaged cells they are those of Eℓ. Otherwise they are those of ℓ − cℓ′ + ½sℓ″, where c is
    /// the cell's entry of `shifts` and allows for the movement of the mode.
    fn auxiliary_scores(
        &self,
        cells: ColumnCells<'_>,
        shifts: &[f64],
        losses: &mut [f64],
        scores: MatMut<'_, f64>,
    );
}

impl<C: ConvexCell> ColumnKernels for C {
    fn add_losses(&self, cells: ColumnCells<'_>, outputs: CellLosses<'_>) {
        add_losses(self, cells, outputs);
    }

    fn determinant_slopes(&self, cells: ColumnCells<'_>, slopes: &mut [f64]) {
        determinant_slopes(self, cells, slopes);
    }

    fn auxiliary_scores(
        &self,
        cells: ColumnCells<'_>,
        shifts: &[f64],
        losses: &mut [f64],
        scores: MatMut<'_, f64>,
    ) {
        auxiliary_scores(self, cells, shifts, losses, scores);
    }
}

/// Sixteen consecutive cells of a column.
struct Tile {
    constants: [Lanes; 4],
    observed: Lanes,
    predictors: Lanes,
    variances: Lanes,
    is_averaged: bool,
}

impl Tile {
    #[inline(always)]
    fn new(family: &impl ConvexCell, cells: ColumnCells<'_>, index: usize) -> Self {
        let values = Lanes::load(cells.values, index);
        let mut constants = [Lanes::ZERO; 4];
        for lane in 0..LANES {
            for (all, constant) in constants.iter_mut().zip(family.constants(values[lane])) {
                all[lane] = constant;
            }
        }
        Self {
            constants,
            observed: Lanes::load(cells.observed, index),
            predictors: Lanes::load(cells.predictors, index),
            variances: Lanes::load(cells.variances, index),
            is_averaged: cells.is_averaged,
        }
    }

    /// For each observed cell, the `N` numbers that `select` takes from its terms and its lane, averaged
    /// over the predictor if the tile asks for that.
    #[inline(always)]
    fn evaluate<S: Simd, C: ConvexCell, const N: usize>(
        &self,
        family: &C,
        select: impl Fn(CellTerms, usize) -> [f64; N],
    ) -> [Lanes; N] {
        let mut deviations = Lanes::ZERO;
        let mut variances = Lanes::ZERO;
        let mut nodes = &[normal_expectation::Node { value: 0.0, weight: 1.0 }][..];
        if self.is_averaged && C::HAS_CLOSED_FORM {
            variances = self.variances;
        } else if self.is_averaged {
            for lane in 0..LANES {
                // Rounding can leave a variance just below 0.
                deviations[lane] = self.variances[lane].abs().sqrt();
            }
            nodes = normal_expectation::rule_for(deviations.0.into_iter().fold(0.0, f64::max));
        }
        let [first, second, third, fourth] = &self.constants;
        let mut sums = [Lanes::ZERO; N];
        for node in nodes {
            for lane in 0..LANES {
                let constants = [first[lane], second[lane], third[lane], fourth[lane]];
                let x = simd::fma::<S>(deviations[lane], node.value, self.predictors[lane]);
                let selected = select(family.terms::<S>(constants, x, variances[lane]), lane);
                let weight = node.weight * self.observed[lane];
                for output in 0..N {
                    sums[output][lane] =
                        simd::fma::<S>(weight, selected[output], sums[output][lane]);
                }
            }
        }
        sums
    }
}

#[pulp::with_simd(add_losses = simd::arch())]
#[inline(always)]
fn add_losses_with<S: Simd, C: ConvexCell>(
    _: S,
    family: &C,
    cells: ColumnCells<'_>,
    outputs: CellLosses<'_>,
) {
    for index in 0..cells.values.len() / LANES {
        let [losses, slopes, curvatures] = Tile::new(family, cells, index).evaluate::<S, C, 3>(
            family,
            #[inline(always)]
            |CellTerms { cell, .. }, _| [cell.loss, cell.slope, cell.curvature],
        );
        (Lanes::load(outputs.losses, index) + losses).store(outputs.losses, index);
        slopes.store(outputs.slopes, index);
        curvatures.store(outputs.curvatures, index);
    }
}

#[pulp::with_simd(determinant_slopes = simd::arch())]
#[inline(always)]
fn determinant_slopes_with<S: Simd, C: ConvexCell>(
    _: S,
    family: &C,
    cells: ColumnCells<'_>,
    slopes: &mut [f64],
) {
    for index in 0..cells.values.len() / LANES {
        let tile = Tile::new(family, cells, index);
        let [third] = tile.evaluate::<S, C, 1>(
            family,
            #[inline(always)]
            |terms, _| [terms.third],
        );
        (third * tile.variances * 0.5).store(slopes, index);
    }
}

#[pulp::with_simd(auxiliary_scores = simd::arch())]
#[inline(always)]
fn auxiliary_scores_with<S: Simd, C: ConvexCell>(
    _: S,
    family: &C,
    cells: ColumnCells<'_>,
    shifts: &[f64],
    losses: &mut [f64],
    scores: MatMut<'_, f64>,
) {
    let mut scores = scores;
    scores.fill(0.0);
    for index in 0..cells.values.len() / LANES {
        let tile = Tile::new(family, cells, index);
        let is_at_mode = f64::from(!cells.is_averaged);
        let slope_factors = Lanes::load(shifts, index) * -is_at_mode;
        let curvature_factors = tile.variances * (0.5 * is_at_mode);
        let by_auxiliary = tile.evaluate::<S, C, 2>(
            family,
            #[inline(always)]
            |terms, lane| {
                let mut scores = [0.0; 2];
                for (score, by) in scores.iter_mut().zip(&terms.by_auxiliary) {
                    *score = by.loss
                        + slope_factors[lane] * by.slope
                        + curvature_factors[lane] * by.curvature;
                }
                scores
            },
        );
        for lane in (0..LANES).filter(|&lane| tile.observed[lane] > 0.0) {
            let i = index * LANES + lane;
            let fixed = family.fixed_terms(cells.values[i]);
            losses[i] += fixed.loss;
            for (slot, parameter) in fixed.indices.into_iter().enumerate() {
                if let Some(r) = parameter {
                    scores[(i, r)] = by_auxiliary[slot][lane] + fixed.by_auxiliary[slot];
                }
            }
        }
    }
}
