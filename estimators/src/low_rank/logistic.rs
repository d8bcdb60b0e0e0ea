//! Logistic PCA.
//!
//! Model: yᵢⱼ is 1 with probability 1/(1 + exp(−xᵢⱼ)), where X = 1bᵀ + UVᵀ. Objective: half the
//! deviance, plus (ridge/2)(‖U‖² + ‖V‖²). It is not consistent: every row brings its own scores, and
//! their errors do not average out. Without a ridge ordinary data has no finite optimum.

use pulp::Simd;

use super::exponential::{self, ExponentialFamily, Options};
use super::fit::{Family, LowRankFit};
use super::ridge::Ridge;
use super::solver::{Cell, Goal, Likelihood};
use crate::interface::estimator::{Method, estimator};
use crate::interface::settings::rules::{at_least_one, count, positive};
use crate::numerics::{deviance, simd};
use crate::{Accepts, Context, Data, Domain, Offset, Result, settings};

settings! {
    /// Logistic PCA: low-rank logits for binary data, by penalised joint maximum likelihood.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Logistic, faer::Mat};
    /// let y = Mat::from_fn(40, 10, |i, j| ((i + j) % 2) as f64);
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Logistic::default().ridge(1.0.into()).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data)?[(0, 1)] - 0.95).abs() < 1e-5);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Logistic {
        /// Fit an intercept for each column.
        intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²): a number, `auto` (grows as √n) or `held-out` (chosen on held-out cells).
        ridge: Ridge = Ridge::Auto => Ridge::is_valid,
        /// Starting points: the first from a singular value decomposition, the rest random.
        starts: usize = 8 => count,
        /// Converged when a Newton step would gain less than this share of the objective.
        tolerance: f64 = 1e-10 => positive,
        /// The most iterations of each start.
        max_iterations: usize = 1000 => at_least_one,
    }
}

estimator!(Logistic => LowRankFit);

impl Method for Logistic {
    type Fit = LowRankFit;

    const NAME: &'static str = "logistic";
    const SUMMARY: &'static str = "low-rank logits for binary data, by joint maximum likelihood";
    const ASSUMES: &'static str = "Independent binary cells whose logits have low rank. Not consistent: the error of the subspace does not vanish as rows are added.";

    fn takes(&self) -> Accepts {
        Accepts::default().only(Domain::Binary).with_missing().with_weights()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, ridge, starts, tolerance, max_iterations: iterations } = *self;
        let goal = Goal { tolerance, iterations };
        let options = Options { intercept, ridge, starts, goal, offset: &Offset::None };
        exponential::fit(&Bernoulli, options, data, rank, context)
    }
}

pub(super) struct Bernoulli;

impl Likelihood for Bernoulli {
    const GRAIN: f64 = 1e-2;
    const SATURATES: bool = true;

    #[inline(always)]
    fn cell<S: Simd>(&self, y: f64, x: f64) -> Cell {
        // In terms of the odds of the less likely outcome, nothing overflows or cancels.
        let sign = 1.0 - 2.0 * y;
        let (against, odds) = (sign * x, simd::exp::<S>(-x.abs()));
        let likelier = 1.0 / (1.0 + odds);
        let lost_to_rounding = (odds - ((1.0 + odds) - 1.0)) * likelier;
        let (excess, miss) =
            if against > 0.0 { (against, likelier) } else { (0.0, odds * likelier) };
        Cell {
            loss: excess + simd::ln::<S>(1.0 + odds) + lost_to_rounding,
            slope: sign * miss,
            curvature: odds * likelier * likelier,
        }
    }
}

impl ExponentialFamily for Bernoulli {
    const FAMILY: Family = Family::Bernoulli;

    fn mean(x: f64) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }

    fn link(mean: f64) -> f64 {
        (mean / (1.0 - mean)).ln()
    }

    fn variance(mean: f64) -> f64 {
        mean * (1.0 - mean)
    }

    /// A probability that has rounded to 0 or 1 is taken to be one rounding error away.
    fn deviance(y: f64, mean: f64) -> f64 {
        deviance::bernoulli(y, mean)
    }

    fn guess(y: f64) -> f64 {
        4.0 * y - 2.0
    }

    fn saturated(_: f64) -> f64 {
        0.0
    }
}
