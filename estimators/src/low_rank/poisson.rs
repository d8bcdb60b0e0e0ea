//! Poisson PCA.
//!
//! Model: yᵢⱼ is a Poisson count of mean exp(xᵢⱼ), where X = offsets + 1bᵀ + UVᵀ. Objective: half the
//! deviance, plus (ridge/2)(‖U‖² + ‖V‖²). It is not consistent at a fixed number of columns, though
//! the bias fades as the counts grow.

use super::exponential_family::{self, FamilySettings};
use super::fit::{LowRankFit, NoiseModel};
use super::imputation::ImputationSettings;
use super::memory::fit_memory;
use super::sequencing_depth::choose_offset;
use super::shared::{DEFAULT_STARTS, SearchPlan, SearchSettings};
use super::sparse::{self, SparseLoss, Specification};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Estimator, Fit, Guess, Observation, Offers, Offset,
    POSITIVE, Result, Ridge, Settings, Size, Sparse, Stored, declared_settings, settings,
    typed_fit,
};
use crate::likelihood::Family;
use crate::papers;

settings! {
    /// Poisson PCA: low-rank log means for counts, by penalised joint maximum likelihood.
    ///
    /// ```
    /// # use latentkit_estimators::{Context, Data, Fit, Poisson, faer::mat};
    /// let y = mat![[1.0, 1.0], [2.0, 4.0], [3.0, 9.0], [4.0, f64::NAN]];
    /// let data = Data::new(y.as_ref())?;
    /// let fit = Poisson::default().ridge(0.0).fit(&data, 1)?;
    /// assert!((fit.reconstruct(&data, &Context::default())?.into_matrix()[(3, 1)] - 16.0).abs() < 1e-3);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Poisson {
        /// Whether to fit an intercept for each column.
        intercept as Intercept: bool = true,
        /// The weight of the penalty (ridge/2)(‖U‖² + ‖V‖²) on the scores U and the loadings V. A
        /// number is used as it is, and 0 means no penalty. For this estimator, `fading` is the
        /// same as `ridge=1`. `auto` chooses a weight that grows as the square root of the number
        /// of rows. `held-out` chooses the weight that best predicts held-out cells.
        ridge as Ridge: Ridge = Ridge::Auto => 0.0..,
        /// A known term that is added to the log means of each row. `none` adds nothing, and
        /// `row-totals` adds the logarithm of the row's total count. The name of a column adds that
        /// column's values, which must be on the log scale. `auto` chooses `row-totals` if the
        /// totals behave like sequencing depth, and `none` if they do not. If this is unclear, the
        /// fit is refused, and you must choose. With `ridge=0`, `auto` always means `none`.
        offset as Offset: Offset = Offset::Auto,
        /// Whether the fitted values are posterior means. `auto` is true if cells are missing and
        /// `ridge=auto`, unless the table is large and sparse.
        posterior: Auto<bool> = Auto(None),
        /// The number of starting points, of which the best fit is kept. The first comes from a
        /// singular value decomposition, and the others are random. `auto` tries up to 8, and stops
        /// early if they agree. On a large sparse table `auto` is 1.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The fit has converged when a Newton step would improve the objective by less than this
        /// fraction of its value. `auto` is 1e-10, or 1e-7 on a large sparse table.
        tolerance: Auto<f64> = Auto(None) => POSITIVE,
        /// The maximum number of iterations from each starting point.
        max_iterations as IterationLimit: usize = 1000 => 1..,
    }
}

typed_fit!(Poisson => LowRankFit);

const DEFAULT_TOLERANCE: f64 = 1e-10;

impl Estimator for Poisson {
    declared_settings!();

    fn name(&self) -> &str {
        "poisson"
    }

    fn summary(&self) -> &str {
        "low-rank log means for counts, by joint maximum likelihood"
    }

    fn assumes(&self) -> &str {
        "It assumes independent Poisson counts whose log means have low rank. It is not \
            consistent: the error of the subspace does not vanish as rows are added."
    }

    fn citation(&self) -> &str {
        papers::EXPONENTIAL_PCA
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("posterior", "false")
    }

    fn accepts(&self) -> Accepts {
        Family::Poisson.accepts().with_weights().with_sparse()
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn joint_likelihood(&self) -> Option<Observation> {
        matches!(self.offset, Offset::None | Offset::Auto).then_some(Observation::Poisson)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        // Input that is not counts gets no guess here, and the fit says what is wrong with it.
        let may_guess_offset =
            self.chooses_offset(data) && self.accepts().check(self.name(), data, 1).is_ok();
        let context = Context::default().with_threads(1);
        let offset = may_guess_offset.then(|| choose_offset(data, None, &context).ok()).flatten();
        let search_guesses = self.search_settings(data).guesses();
        offset.into_iter().chain(search_guesses).collect()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts())
            + fit_memory(size, self.starts.0.unwrap_or(DEFAULT_STARTS))
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        Ok(Box::new(self.run(data, rank, context)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        LowRankFit::load(saved)
    }
}

impl Poisson {
    /// Fits input that has already been checked.
    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<LowRankFit> {
        if self.chooses_offset(data) {
            let guess = choose_offset(data, Some(rank), context)?;
            let resolved = self.clone().offset(Offset::from(guess.value.clone()));
            return Ok(resolved.run(data, rank, context)?.with_guesses(vec![guess]));
        }
        let Self { intercept, ridge, .. } = *self;
        let search = self.search_settings(data).resolve(DEFAULT_TOLERANCE);
        let fit = if self.uses_sparse_solver(data) {
            self.fit_sparse(data, rank, search, context)?
        } else {
            data.require_dense_memory("`poisson` with weights or without a ridge", 4.0, context)?;
            let SearchPlan { starts, stopping } = search;
            let settings =
                FamilySettings { intercept, ridge, starts, stopping, offset: &self.offset };
            exponential_family::fit(Family::Poisson, settings, data, rank, context)?
        };
        fit.with_imputation(
            ImputationSettings { wanted: self.posterior, ridge, intercept },
            data,
            context,
        )
    }

    /// Gathers the settings of the search for a fit of `data`.
    fn search_settings(&self, data: &Data<'_>) -> SearchSettings {
        let Self { starts, tolerance, max_iterations, .. } = *self;
        let is_large_table = Sparse::is_large(data.shape()) && self.uses_sparse_solver(data);
        SearchSettings { starts, tolerance, max_iterations, is_large_table }
    }

    /// Whether the data must be tested for row totals that act as offsets: `offset` is `auto`, `data`
    /// brings no offsets, and the ridge is not fixed at 0. Plain maximum likelihood gets no automatic
    /// offsets.
    fn chooses_offset(&self, data: &Data<'_>) -> bool {
        self.offset == Offset::Auto && data.offsets().is_none() && self.ridge != Ridge::Fixed(0.0)
    }

    /// Whether the sparse solver fits `data`. It does if the ridge is not fixed at 0, and the table has
    /// no weights and is either stored as sparse or large and mostly zeros or missing. Only the dense
    /// solver can tell which rows diverge without a ridge.
    fn uses_sparse_solver(&self, data: &Data<'_>) -> bool {
        self.ridge != Ridge::Fixed(0.0) && data.sparse_fill().is_some()
    }

    /// Chooses the ridge and fits `data` with the sparse solver.
    fn fit_sparse(
        &self,
        data: &Data<'_>,
        rank: usize,
        search: SearchPlan,
        context: &Context,
    ) -> Result<LowRankFit> {
        let table = data.to_sparse();
        let offsets = self.offset.estimate(data)?;
        let intercept = self.intercept;
        let offsets = offsets.as_deref();
        let spec = Specification {
            loss: SparseLoss::Poisson,
            rank,
            intercept,
            offsets,
            ridge: 0.0,
            intercept_ridge: None,
        };
        let chosen =
            sparse::choose_ridges(&table, spec, self.ridge, false, self.max_iterations, context)?;
        let mut model =
            sparse::fit(&table, Specification { ridge: chosen.ridge, ..spec }, search, context)?;
        model.set_offset(&self.offset, data);
        model.report.record("ridge", chosen.ridge);
        model.report.guesses = self.search_settings(data).guesses();
        chosen.warn_of_unconverged(&mut model.report);
        Ok(LowRankFit::new(NoiseModel::Column(Family::Poisson), model).with_ridge_path(chosen.path))
    }
}
