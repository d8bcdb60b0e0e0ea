//! Poisson PCA.
//!
//! Model: yᵢⱼ is a Poisson count of mean exp(xᵢⱼ), where X = offsets + 1bᵀ + UVᵀ. Objective: half the
//! deviance, plus (ridge/2)(‖U‖² + ‖V‖²). It is not consistent at a fixed number of columns, though
//! the bias fades as the counts grow.

use super::exponential::{self, JointSettings};
use super::fit::LowRankFit;
use super::solver::{Goal, solver_memory};
use crate::families::Family;
use crate::interface::{
    Accepts, COUNT, Context, Data, Method, Observation, Offset, POSITIVE, Result, Ridge, Size,
    estimator, settings,
};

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
        intercept as Intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²): a number, `auto` (grows as √n) or `held-out` (chosen on held-out cells).
        ridge as Ridge: Ridge = Ridge::Auto => 0.0..,
        /// Added to each row's log means: `none`, `row-totals` (their logarithm) or the name of a column.
        offset as Offset: Offset = Offset::None,
        /// Starting points: the first from a singular value decomposition, the rest random.
        starts: usize = 8 => COUNT,
        /// Converged when a Newton step would gain less than this share of the objective.
        tolerance: f64 = 1e-10 => POSITIVE,
        /// The most iterations of each start.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

estimator!(Poisson => LowRankFit);

impl Method for Poisson {
    type Fit = LowRankFit;

    const NAME: &'static str = "poisson";
    const SUMMARY: &'static str = "low-rank log means for counts, by joint maximum likelihood";
    const ASSUMES: &'static str = "Independent Poisson counts whose log means have low rank. Not consistent: the error of the subspace does not vanish as rows are added.";

    fn takes(&self) -> Accepts {
        Family::Poisson.accepts().with_weights()
    }

    fn law(&self) -> Option<Observation> {
        (self.offset == Offset::None).then_some(Observation::Poisson)
    }

    fn extra_memory(&self, size: Size) -> f64 {
        solver_memory(size, self.starts)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, ridge, starts, ref offset, .. } = *self;
        let goal = Goal { tolerance: self.tolerance, iterations: self.max_iterations };
        let settings = JointSettings { intercept, ridge, starts, goal, offset };
        exponential::fit(Family::Poisson, settings, data, rank, context)
    }
}
