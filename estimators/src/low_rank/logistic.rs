//! Logistic PCA.
//!
//! Model: yᵢⱼ is 1 with probability 1/(1 + exp(−xᵢⱼ)), where X = 1bᵀ + UVᵀ. Objective: half the
//! deviance, plus (ridge/2)(‖U‖² + ‖V‖²). It is not consistent: every row brings its own scores, and
//! their errors do not average out. Without a ridge ordinary data has no finite optimum.

use super::exponential_family::{self, FamilySettings};
use super::fit::LowRankFit;
use super::imputation::ImputationSettings;
use super::memory::fit_memory;
use super::shared::{DEFAULT_STARTS, StartPlan, StoppingRule};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Estimator, Fit, Observation, Offers, Offset, POSITIVE,
    Result, Ridge, Settings, Size, Stored, declared_settings, settings, typed_fit,
};
use crate::likelihood::Family;
use crate::papers;

settings! {
    /// Logistic PCA: low-rank logits for binary data, by penalised joint maximum likelihood.
    ///
    /// ```
    /// # use latentkit_estimators::{Context, Data, Fit, Logistic, faer::Mat};
    /// let y = Mat::from_fn(40, 10, |i, j| ((i + j) % 2) as f64);
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Logistic::default().ridge(1.0).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data, &Context::default())?.into_matrix()[(0, 1)] - 0.95).abs() < 1e-5);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Logistic {
        /// Whether to fit an intercept for each column.
        intercept as Intercept: bool = true,
        /// The weight of the penalty (ridge/2)(‖U‖² + ‖V‖²) on the scores U and the loadings V. A
        /// number is used as it is, and 0 means no penalty. For this estimator, `fading` is the
        /// same as `ridge=1`. `auto` chooses a weight that grows as the square root of the number
        /// of rows. `held-out` chooses the weight that best predicts held-out cells.
        ridge as Ridge: Ridge = Ridge::Auto => 0.0..,
        /// Whether the fitted values are posterior means. `auto` is true if cells are missing and
        /// `ridge=auto`, unless the table is large and sparse.
        posterior: Auto<bool> = Auto(None),
        /// The number of starting points, of which the best fit is kept. The first comes from a
        /// singular value decomposition, and the others are random. `auto` tries up to 8, and stops
        /// early if they agree.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The fit has converged when a Newton step would improve the objective by less than this
        /// fraction of its value.
        tolerance: f64 = 1e-10 => POSITIVE,
        /// The maximum number of iterations from each starting point.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

typed_fit!(Logistic => LowRankFit);

impl Estimator for Logistic {
    declared_settings!();

    fn name(&self) -> &str {
        "logistic"
    }

    fn summary(&self) -> &str {
        "low-rank logits for binary data, by joint maximum likelihood"
    }

    fn assumes(&self) -> &str {
        "It assumes independent binary cells whose logits have low rank. It is not \
            consistent: the error of the subspace does not vanish as rows are added."
    }

    fn citation(&self) -> &str {
        papers::EXPONENTIAL_PCA
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("posterior", "false")
    }

    fn accepts(&self) -> Accepts {
        Family::Bernoulli.accepts().with_weights()
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn joint_likelihood(&self) -> Option<Observation> {
        Some(Observation::Logistic)
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts())
            + fit_memory(size, self.starts.0.unwrap_or(DEFAULT_STARTS))
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let Self { intercept, ridge, posterior, starts, tolerance, max_iterations } = *self;
        let starts = StartPlan::new(starts, DEFAULT_STARTS);
        let stopping = StoppingRule { tolerance, max_iterations };
        let settings = FamilySettings { intercept, ridge, starts, stopping, offset: &Offset::None };
        let fit = exponential_family::fit(Family::Bernoulli, settings, data, rank, context)?;
        let imputation = ImputationSettings { wanted: posterior, ridge, intercept };
        Ok(Box::new(fit.with_imputation(imputation, data, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        LowRankFit::load(saved)
    }
}
