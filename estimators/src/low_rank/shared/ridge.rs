//! The choice of the ridge: by the size of the noise, or by the loss on held-out cells.
//!
//! At a minimum, the penalty (ridge/2)(‖U‖² + ‖V‖²) equals the ridge times the sum of the singular
//! values of UVᵀ. In an n × d table whose loss has derivatives of standard deviation σ, the largest
//! singular value of the noise is about σ(√n + √d). A ridge of that size would remove a component
//! of pure noise, and the automatic ridge is a quarter of it. A fixed ridge therefore becomes
//! negligible as n grows, but the automatic ridge does not.

use crate::core::{Error, Place, Remedy, Report, Result, Ridge, WarningKind};
use crate::words::significant;

/// The fraction of the cells that is held out.
pub(crate) const HELD_OUT_FRACTION: f64 = 0.1;

/// The random stream that picks the held-out cells. It is far from the streams of the starts.
pub(crate) const HOLD_OUT_STREAM: u64 = 1 << 32;

/// [`Ridge::Fading`] for natural parameters, which is a standard normal prior on scores and loadings.
const STANDARD_NORMAL_RIDGE: f64 = 1.0;

/// The grid search tries these multiples of the automatic ridge.
const GRID_MULTIPLES: [f64; 7] = [4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0625];

/// The bracketing search doubles or halves the ridge at most this many times.
const MAX_BRACKETING_STEPS: usize = 12;

/// The bracketing search ends when a step lowers the held-out loss by less than this fraction.
const MIN_RELATIVE_GAIN: f64 = 1e-5;

/// Computes [`Ridge::Auto`] = σ(√n + √d)/4 for an n × d table. σ² is `variance`, the mean over the cells
/// of the variance of the weighted loss's derivative in the fitted value.
pub(crate) fn automatic(n: f64, d: f64, variance: f64) -> f64 {
    0.25 * variance.sqrt() * (n.sqrt() + d.sqrt())
}

/// Computes [`automatic`] with σ² = `total_variance` / (nd). A total of 0 is replaced by 1, so that
/// constant data gets a positive ridge.
pub(crate) fn automatic_from_total(n: f64, d: f64, total_variance: f64) -> f64 {
    let total_variance = if total_variance > 0.0 { total_variance } else { 1.0 };
    automatic(n, d, total_variance / (n * d))
}

/// Each ridge that was tried, with its mean loss on the held-out cells, from the largest ridge down.
pub(crate) type RidgePath = Vec<(f64, f64)>;

/// The loss on the held-out cells of one fit to the other cells.
pub(crate) struct HeldOutLoss {
    total: f64,
    weight: f64,
    has_converged: bool,
}

impl HeldOutLoss {
    /// Starts an empty sum for a fit that `has_converged` or not.
    pub(crate) fn new(has_converged: bool) -> Self {
        Self { total: 0.0, weight: 0.0, has_converged }
    }

    /// Adds the `loss` of one held-out cell.
    pub(crate) fn add(&mut self, weight: f64, loss: f64) {
        self.total += weight * loss;
        self.weight += weight;
    }
}

/// The ridge of a fit, and how held-out cells chose it, if they did.
#[derive(Default)]
pub(crate) struct RidgeChoice {
    pub ridge: f64,
    /// The ridge on the intercepts, if held-out cells chose that too.
    pub intercept_ridge: Option<f64>,
    pub path: RidgePath,
    /// The ridges on the path at which the fit did not converge.
    unconverged: Vec<f64>,
}

impl RidgeChoice {
    /// Takes `ridge` as given.
    pub(crate) fn fixed(ridge: f64) -> Self {
        Self { ridge, ..Self::default() }
    }

    /// Turns the `setting` into a number, calling `automatic` or `held_out` if it asks for them.
    pub(crate) fn resolve(
        setting: Ridge,
        automatic: impl FnOnce() -> Result<f64>,
        held_out: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        let ridge = match setting {
            Ridge::Fixed(ridge) => ridge,
            Ridge::Fading => STANDARD_NORMAL_RIDGE,
            Ridge::Auto => automatic()?,
            Ridge::HeldOut => return held_out(),
        };
        Ok(Self::fixed(ridge))
    }

    /// Tries each of the [`GRID_MULTIPLES`] of the `automatic` ridge, and chooses the one with the least
    /// mean held-out loss. `validate` fits the training cells at a ridge and returns the loss on the
    /// held-out cells.
    pub(crate) fn by_grid_search(
        automatic: f64,
        validate: impl Fn(f64) -> Result<HeldOutLoss>,
    ) -> Result<Self> {
        let mut choice = Self::default();
        for multiple in GRID_MULTIPLES {
            choice.evaluate(multiple * automatic, &validate)?;
        }
        let best = choice.path.iter().min_by(|a, b| a.1.total_cmp(&b.1));
        choice.ridge = best.map_or(automatic, |&(ridge, _)| ridge);
        Ok(choice)
    }

    /// Doubles or halves `start` while the loss falls, then interpolates a parabola through the last three ridges.
    ///
    /// This takes fewer fits than the grid, which matters on a large table.
    pub(crate) fn by_bracketing(
        start: f64,
        validate: impl Fn(f64) -> Result<HeldOutLoss>,
    ) -> Result<Self> {
        let mut choice = Self::default();
        let start_loss = choice.evaluate(start, &validate)?;
        let half_loss = choice.evaluate(start / 2.0, &validate)?;
        if start_loss < half_loss {
            choice.path.reverse();
        }
        let factor = choice.path[1].0 / choice.path[0].0;
        while let [.., (_, previous_loss), (ridge, loss)] = choice.path[..]
            && loss < previous_loss * (1.0 - MIN_RELATIVE_GAIN)
            && choice.path.len() <= MAX_BRACKETING_STEPS
        {
            choice.evaluate(ridge * factor, &validate)?;
        }
        choice.ridge = match choice.path[..] {
            [.., (_, before), (ridge, lowest), (_, after)] if after > lowest => {
                ridge * factor.powf(0.5 * (before - after) / (before - 2.0 * lowest + after))
            }
            _ => choice.path[choice.path.len() - 1].0,
        };
        choice.path.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(choice)
    }

    /// Calls `validate` at `ridge`, adds the mean held-out loss to the path and returns it. It also
    /// records whether that fit failed to converge, and returns an error if no cell was held out.
    fn evaluate(
        &mut self,
        ridge: f64,
        validate: &impl Fn(f64) -> Result<HeldOutLoss>,
    ) -> Result<f64> {
        let loss = validate(ridge)?;
        if loss.weight == 0.0 {
            let error = Error::setting("ridge", "there are too few cells to hold any out");
            return Err(error.with_remedy(Remedy::set("ridge", "auto")));
        }
        if !loss.has_converged {
            self.unconverged.push(ridge);
        }
        let mean = (loss.total / loss.weight).min(f64::MAX);
        self.path.push((ridge, mean));
        Ok(mean)
    }

    /// Warns of the ridges at which a fit to the training cells did not converge.
    pub(crate) fn warn_of_unconverged(&self, report: &mut Report) {
        if !self.unconverged.is_empty() {
            let ridges: Vec<String> =
                self.unconverged.iter().map(|&ridge| significant(ridge, 3)).collect();
            let detail = format!(
                "the held-out fits did not converge at the ridges {}, so the chosen ridge \
                    may not be the best",
                ridges.join(", ")
            );
            report.warn(WarningKind::NotConverged, Place::Setting("ridge".to_owned()), detail);
        }
    }
}
