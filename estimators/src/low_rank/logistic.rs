//! Logistic PCA.
//!
//! Model: yᵢⱼ is 1 with probability 1/(1 + exp(−xᵢⱼ)), where X = 1bᵀ + UVᵀ. Objective: half the
//! deviance, plus (ridge/2)(‖U‖² + ‖V‖²). It is not consistent: every row brings its own scores, and
//! their errors do not average out. Without a ridge ordinary data has no finite optimum.

use super::effort::STARTS;
use super::exponential::{self, JointSettings};
use super::fit::LowRankFit;
use super::posterior::posterior_memory;
use super::regularisation::FillSettings;
use super::solver::{Goal, StartPlan, solver_memory};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Method, Observation, Offset, POSITIVE, Result, Ridge,
    Size, estimator, papers, settings,
};
use crate::likelihood::Family;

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
        intercept as Intercept: bool = true,
        /// Adds (ridge/2)(‖U‖² + ‖V‖²): a number, `auto` (grows as √n), `fading` (1) or `held-out` (chosen on held-out cells).
        ridge as Ridge: Ridge = Ridge::Auto => 0.0..,
        /// Give posterior means as the fitted values. `auto` does so where `ridge=auto` meets missing cells.
        posterior: Auto<bool> [bool] = Auto(None),
        /// Starting points: the first from a singular value decomposition, the rest random. `auto` is 8, cut short where they agree.
        starts: Auto<usize> [usize] = Auto(None) => COUNT,
        /// Converged when a Newton step would gain less than this share of the objective.
        tolerance: f64 = 1e-10 => POSITIVE,
        /// The most iterations of each start.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

estimator!(Logistic => LowRankFit);

impl Method for Logistic {
    type Fit = LowRankFit;

    const NAME: &'static str = "logistic";
    const SUMMARY: &'static str = "low-rank logits for binary data, by joint maximum likelihood";
    const ASSUMES: &'static str = "Independent binary cells whose logits have low rank. Not consistent: the error of the subspace does not vanish as rows are added.";
    const CITATION: &'static str = papers::EXPONENTIAL_PCA;
    const ADDED_SETTINGS: &'static [(&'static str, &'static str)] = &[("posterior", "false")];

    fn takes(&self) -> Accepts {
        Family::Bernoulli.accepts().with_weights()
    }

    fn law(&self) -> Option<Observation> {
        Some(Observation::Logistic)
    }

    fn extra_memory(&self, size: Size) -> f64 {
        solver_memory(size, self.starts.0.unwrap_or(STARTS)) + posterior_memory(size)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        let Self { intercept, ridge, posterior, starts, tolerance, max_iterations: iterations } =
            *self;
        let (starts, goal) = (StartPlan::of(starts, STARTS), Goal { tolerance, iterations });
        let settings = JointSettings { intercept, ridge, starts, goal, offset: &Offset::None };
        exponential::fit(Family::Bernoulli, settings, data, rank, context)?.with_fills(
            FillSettings { wanted: posterior, ridge, intercept },
            data,
            context,
        )
    }
}
