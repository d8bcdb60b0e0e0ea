//! Marginal maximum likelihood.
//!
//! Model: given a latent u drawn from G, the cells of a row are independent, each with its column's family at the
//! predictor bⱼ + vⱼ·u. Objective: −Σᵢ log ∫ Πⱼ pⱼ(yᵢⱼ | bⱼ + vⱼ·u) dG(u). No parameter belongs to
//! a single row, which is what makes joint maximum likelihood inconsistent. With G standard normal
//! this is item-response theory or factor analysis, consistent only if the latent is normal. With G
//! learned from a sieve that grows with n, it can be consistent where the model is identified: Poisson
//! mixtures are, while a fixed number of binary columns in general pins V down only to a set.

use super::approximation::Approximation;
use super::family_setting::{Families, FamilyProposal};
use super::fit::{MarginalFit, RotateOn};
use super::latent::MarginalLatent;
use super::model::{MAX_EXACT_PILOT_COLUMNS, Task};
use super::slope_prior::SlopePrior;
use super::solution::Criteria;
use super::varying_columns::VaryingColumns;
use super::{approximate, checks, choice, warnings};
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Estimator, Fit, Guess, MAX_MIXTURE_COMPONENTS, Offers,
    Offset, POSITIVE, Result, Settings, Size, Stored, declared_settings, settings, typed_fit,
};
use crate::influence::MAX_PARAMETERS;
use crate::likelihood::MarginalFamily;
use crate::papers;

settings! {
    /// Marginal maximum likelihood for items, counts and measurements: the latent is integrated out.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Marginal, MarginalLatent, faer::Mat};
    /// // Three items that agree more often than chance.
    /// let counts = [20, 5, 5, 5, 5, 5, 5, 20];
    /// let rows: Vec<usize> = (0..8).flat_map(|pattern| vec![pattern; counts[pattern]]).collect();
    /// let y = Mat::from_fn(rows.len(), 3, |i, j| (rows[i] >> j & 1) as f64);
    /// let fit = Marginal::default().latent(MarginalLatent::Normal).fit(&Data::new(y.as_ref())?, 1)?;
    /// assert!(fit.report().stop.is_ok() && fit.slopes()[(0, 0)] > 1.0);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Marginal {
        /// The distribution of a cell given the latent variables. `auto` decides from each column's
        /// values whether it contains item responses, counts or measurements, and tests counts for
        /// overdispersion. `by-column` is like `auto`, but does not test for overdispersion. A
        /// single family applies to every column. A list gives one family for each column, or a
        /// default with exceptions, as in `ordinal,age:gaussian`.
        family as ByColumn: Families = Families::each([MarginalFamily::Auto]),
        /// The distribution of the latent variables. `normal` is the standard normal distribution.
        /// `learned` estimates their joint distribution from the data, for ranks up to 3.
        /// `independent` assumes that they are independent, and estimates the density of each.
        /// `auto` is `normal` unless `learned` fits the data clearly better. It is always `normal`
        /// with Gaussian columns.
        latent: MarginalLatent = MarginalLatent::Auto,
        /// The standard deviation of a normal prior on the slopes of item and count columns. `none`
        /// uses no prior, which gives maximum likelihood. `auto` uses a weak prior only if the data
        /// alone does not determine the slopes.
        prior: SlopePrior = SlopePrior::Auto => POSITIVE,
        /// How the integral over the latent variables is computed. `none` integrates numerically.
        /// `laplace` uses the Laplace approximation, and `variational` uses a variational
        /// approximation. Both approximations need normal latents. They suit tables with hundreds
        /// of columns or more, and keep a wide sparse table in sparse form. With few columns they
        /// are biased, however many rows there are.
        approximation: Approximation = Approximation::None,
        /// A known term that is added to the log means of each row in a model of counts. `none`
        /// adds nothing, and `row-totals` adds the logarithm of the row's total count. The name of
        /// a column adds that column's values, which must be on the log scale.
        offset as Offset: Offset = Offset::None,
        /// The number of Gaussian components in the noise distribution of the `mixture` family.
        components: usize = 2 => 1..=MAX_MIXTURE_COMPONENTS as u32,
        /// The matrix to which a rotation criterion is applied. `slopes` uses the raw slopes.
        /// `standardized` uses the standardised loadings, as the R packages mirt and psych do.
        /// `auto` is `standardized`.
        rotate_on: RotateOn = RotateOn::Auto,
        /// The number of starting points, of which the best fit is kept. The first comes from a
        /// factor analysis of the columns' correlations, and the others are random perturbations of
        /// it. With `auto`, that factor analysis is run many times, and each of its promising
        /// solutions becomes a starting point.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The fit has converged when its estimated distance from the optimum is below this number
        /// of standard errors. The threshold is 100 times larger if the latent distribution is
        /// estimated or if the integration is by quasi-Monte Carlo, and 1,000 times larger if both apply.
        tolerance: f64 = 1e-4 => POSITIVE,
        /// The maximum number of quasi-Newton iterations from each starting point.
        max_iterations as IterationLimit: usize = 5000 => 1..,
        /// The maximum number of quadrature nodes in the integral over the latent variables of one
        /// row. The fit gives a warning if more nodes were needed.
        max_nodes: usize = 40_000 => 1..=10_000_000,
    }
}

typed_fit!(Marginal => MarginalFit);

/// The standard deviation of the prior on the slopes in cross-validation's fits. Ranks above the true one
/// leave slopes undetermined, and the losses of all ranks must come from one estimator.
const DEVIATION_IN_FOLDS: f64 = 1.0;

/// The number of quadrature nodes that the memory estimate assumes at ranks 1, 2, and 3 or more.
const TYPICAL_NODES: [f64; 3] = [200.0, 2000.0, 8000.0];

impl Estimator for Marginal {
    declared_settings!();

    fn name(&self) -> &str {
        "marginal"
    }

    fn summary(&self) -> &str {
        "marginal maximum likelihood for items, counts and measurements, with a normal or learned latent"
    }

    fn assumes(&self) -> &str {
        "It assumes that the cells follow the stated families, and are independent given \
            the latent variables. With `latent=normal` it is consistent if the latent \
            variables are normal, or if all columns are of the Gaussian family. With `latent=learned` (ranks 1 to 3) or `latent=independent` \
            it converges for other latent distributions too, provided that the columns \
            identify the model. A few binary columns are not enough."
    }

    fn citation(&self) -> &str {
        match self.approximation {
            Approximation::None => papers::MARGINAL_LIKELIHOOD,
            Approximation::Laplace => papers::LAPLACE_APPROXIMATION,
            Approximation::Variational => papers::VARIATIONAL_APPROXIMATION,
        }
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("prior", "none").with("approximation", "none")
    }

    fn accepts(&self) -> Accepts {
        let accepts = self.family.accepts();
        if self.approximation.is_none() { accepts } else { accepts.with_sparse() }
    }

    fn offers(&self) -> Offers {
        Offers::DECODE_AND_LIKELIHOOD
    }

    /// An estimate of the peak bytes: the baseline for the data, the columns' values at the quadrature
    /// nodes and rows, each row's posterior, and eight dense information matrices.
    fn memory(&self, size: Size) -> f64 {
        if !self.approximation.is_none() && size.columns > MAX_EXACT_PILOT_COLUMNS {
            return size.baseline_memory(self.accepts()) + approximate::memory(size);
        }
        let [n, d, k] = [size.rows, size.columns, size.rank].map(|count| count as f64);
        let nodes = TYPICAL_NODES[size.rank.clamp(1, TYPICAL_NODES.len()) - 1];
        let parameters = (d * (k + 2.0)).min(MAX_PARAMETERS as f64);
        let for_columns = d * (3.0 * nodes + n);
        let for_rows = n * (k + 4.0).powi(2);
        let for_information = 8.0 * parameters.powi(2);
        size.baseline_memory(self.accepts())
            + size_of::<f64>() as f64 * (for_columns + for_rows + for_information)
    }

    /// Values for the settings `family`, `latent` and `prior` that are left as `auto`, chosen once so that
    /// fits of all ranks are comparable. If `data` is refused the list is empty, and fitting it will give
    /// the error.
    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        let context = Context::default().with_threads(1);
        let choose = |task: Task<'_>, proposal: FamilyProposal, varying: &VaryingColumns| {
            let proposal = choice::choose_families_for_any_rank(task, proposal)?;
            let mut guesses = Vec::from_iter(proposal.guess(data, &varying.kept));
            if self.latent == MarginalLatent::Auto {
                let reason = "all ranks are compared under the same latent distribution";
                guesses.push(Guess::new("latent", MarginalLatent::Normal, reason));
            }
            let has_discrete =
                proposal.families.iter().any(|family| !family.description().is_continuous);
            if self.prior == SlopePrior::Auto && has_discrete {
                let reason = "too high a rank leaves slopes undetermined";
                guesses.push(Guess::new("prior", DEVIATION_IN_FOLDS, reason));
            }
            Ok(guesses)
        };
        self.on_varying_columns(data, 1, &context, choose).unwrap_or_default()
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let fit = self.on_varying_columns(data, rank, context, |task, proposal, varying| {
            // Choose each column's family, and collapse the rows to response patterns.
            let (model, families) = choice::choose_families(task, proposal)?;
            // Choose the start, the prior and the latent, and maximise the marginal likelihood.
            let (optimum, other_guesses) = choice::maximise_likelihood(&model, self.starts.0)?;
            // Check the optimum, and state it in the units and the columns of the data.
            let family_guess = families.guess(data, &varying.kept);
            let mut report = warnings::report(&model, &optimum, family_guess.is_none())?;
            report.guesses = family_guess.into_iter().chain(other_guesses).collect();
            let mut fit = MarginalFit::new(report, optimum, task.offset.clone(), self.rotate_on)?;
            fit.approximation = self.approximation;
            Ok(fit.with_constant_columns(varying))
        })?;
        Ok(Box::new(fit))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        MarginalFit::load(saved)
    }
}

impl Marginal {
    /// A family for each column, in their order.
    #[must_use]
    pub fn families(self, families: impl IntoIterator<Item = MarginalFamily>) -> Self {
        Self { family: Families::each(families), ..self }
    }

    /// Checks the settings, and runs `work` on the non-constant columns of `data`, with the families
    /// proposed for those columns. Column indices in an error from `work` are converted to indices in the
    /// whole table.
    fn on_varying_columns<T>(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
        work: impl FnOnce(Task<'_>, FamilyProposal, &VaryingColumns) -> Result<T>,
    ) -> Result<T> {
        let offset = self.offset.as_fitted(data);
        let proposal = self.family.propose(data, &offset)?;
        checks::refuse_settings(&proposal.families, self.latent, rank, &offset)?;
        self.approximation.check_latent(self.latent)?;
        let varying = VaryingColumns::new(data, rank)?;
        let table;
        let values;
        let selected = match data.sparse() {
            _ if !varying.has_constants() => None,
            Some(whole) if !self.approximation.is_none() => {
                table = whole.select_columns(&varying.kept);
                Some(Data::from_sparse(&table)?)
            }
            _ => {
                values = varying.select(data.values());
                Some(Data::new(values.as_ref())?)
            }
        };
        let offsets = self.offset.resolve(data)?;
        let task = Task {
            data: selected.as_ref().unwrap_or(data),
            offset: &offset,
            offsets: offsets.as_deref(),
            rank,
            components: self.components,
            latent: self.latent,
            prior: self.prior,
            approximation: self.approximation,
            criteria: Criteria::new(self.tolerance, self.max_iterations, self.max_nodes),
            context,
        };
        work(task, proposal.select(&varying.kept), &varying)
            .map_err(|error| varying.expand_error(error))
    }
}
