//! Poisson PCA.
//!
//! Model: yᵢⱼ is a Poisson count of mean exp(xᵢⱼ), where X = offsets + 1bᵀ + UVᵀ. Objective: half the
//! deviance, plus (ridge/2)(‖U‖² + ‖V‖²). It is not consistent at a fixed number of columns, though
//! the bias fades as the counts grow.

use pulp::Simd;
use statrs::function::factorial::ln_factorial;

use super::exponential::{self, ExponentialFamily, Options};
use super::fit::{Family, LowRankFit};
use super::ridge::Ridge;
use super::solver::{Cell, Goal, Likelihood};
use crate::interface::estimator::{Method, estimator};
use crate::interface::settings::rules::{at_least_one, count, positive};
use crate::numerics::{deviance, simd};
use crate::{Accepts, Context, Data, Domain, Offset, Result, settings};

settings! {
    /// Poisson PCA: low-rank log means for counts, by penalised joint maximum likelihood.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Poisson, faer::mat};
    /// let y = mat![[1.0, 1.0], [2.0, 4.0], [3.0, 9.0], [4.0, f64::NAN]];
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Poisson::default().ridge(0.0.into()).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data)?[(3, 1)] - 16.0).abs() < 1e-3);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Poisson {
        /// Fit an intercept for each column.
        intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²): a number, `auto` (grows as √n) or `held-out` (chosen on held-out cells).
        ridge: Ridge = Ridge::Auto => Ridge::is_valid,
        /// Added to each row's log means: `none`, `row-totals` (their logarithm) or the name of a column.
        offset: Offset = Offset::None,
        /// Starting points: the first from a singular value decomposition, the rest random.
        starts: usize = 8 => count,
        /// Converged when a Newton step would gain less than this share of the objective.
        tolerance: f64 = 1e-10 => positive,
        /// The most iterations of each start.
        max_iterations: usize = 1000 => at_least_one,
    }
}

estimator!(Poisson => LowRankFit);

impl Method for Poisson {
    type Fit = LowRankFit;

    const NAME: &'static str = "poisson";
    const SUMMARY: &'static str = "low-rank log means for counts, by joint maximum likelihood";
    const ASSUMES: &'static str = "Independent Poisson counts whose log means have low rank. Not consistent: the error of the subspace does not vanish as rows are added.";

    fn takes(&self) -> Accepts {
        Accepts::default().only(Domain::Counts).with_missing().with_weights().with_offsets()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, ridge, starts, ref offset, .. } = *self;
        let goal = Goal { tolerance: self.tolerance, iterations: self.max_iterations };
        exponential::fit(
            &Counts,
            Options { intercept, ridge, starts, goal, offset },
            data,
            rank,
            context,
        )
    }
}

pub(super) struct Counts;

/// Log means are cut off here, far above any count, so that sums of means cannot overflow.
const LARGEST_LOG_MEAN: f64 = 200.0;

impl Likelihood for Counts {
    const GRAIN: f64 = 1e-2;
    const SATURATES: bool = true;

    #[inline(always)]
    fn cell<S: Simd>(&self, y: f64, x: f64) -> Cell {
        let x = if x < LARGEST_LOG_MEAN { x } else { LARGEST_LOG_MEAN };
        let (mean, gap) = (simd::exp::<S>(x), x - simd::ln::<S>(if y > 0.0 { y } else { 1.0 }));
        // The loss is y(eᵍ − 1 − g), which near a perfect fit keeps its digits only as a series.
        let tail = 1.0 / 24.0 + gap * (1.0 / 120.0 + gap * (1.0 / 720.0 + gap * (1.0 / 5040.0)));
        let series = y * gap * gap * (0.5 + gap * (1.0 / 6.0 + gap * tail));
        let is_near = (y > 0.0) & (gap.abs() < 0.02);
        let loss = if is_near { series } else { mean - y - y * gap };
        Cell { loss, slope: mean - y, curvature: mean }
    }
}

impl ExponentialFamily for Counts {
    const FAMILY: Family = Family::Poisson;

    fn mean(x: f64) -> f64 {
        x.min(LARGEST_LOG_MEAN).exp()
    }

    fn link(mean: f64) -> f64 {
        mean.ln()
    }

    fn variance(mean: f64) -> f64 {
        mean
    }

    fn deviance(y: f64, mean: f64) -> f64 {
        deviance::poisson(y, mean)
    }

    fn guess(y: f64) -> f64 {
        (y + 0.5).ln()
    }

    fn saturated(y: f64) -> f64 {
        if y > 0.0 { y * y.ln() - y - ln_factorial(y as u64) } else { 0.0 }
    }
}
