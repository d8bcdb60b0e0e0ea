//! The infinitesimal jackknife of one fit.

use faer::{Mat, MatRef};

use super::standard_errors::StandardErrors;
use super::{axes, diagnostics};
use crate::core::{
    Axes, AxisRotation, Changes, Context, Data, Error, Fit, Influence, Perturbations, Place,
    Remedy, Result, Table, Warning, WarningKind, memory,
};
use crate::words::significant;

/// The most parameters that get standard errors, since their information is a dense matrix.
pub(crate) const MAX_PARAMETERS: usize = 4000;

/// The most arithmetic operations that an influence function may take, which is some tens of seconds.
const MAX_OPERATIONS: f64 = 2e11;

/// The matrices of the size of the loadings' changes that exist at one time, at most.
const COPIES_OF_CHANGES: f64 = 8.0;

/// The bytes for each row that finding the distinct ones takes.
const BYTES_PER_ROW: f64 = 112.0;

/// The sampling distribution of a fit to first order, from its rows' [influences](Fit::influence).
///
/// It presumes independent rows, and nothing about their distribution.
///
/// ```
/// # use latentkit_estimators::{Context, Data, Jackknife, Pca, faer::Mat};
/// let y = Mat::from_fn(200, 3, |i, j| (i % 7) as f64 + ((i * (j + 2)) % 5) as f64);
/// let data = Data::new(y.as_ref())?;
/// let fit = Pca::default().fit(&data, 1)?;
/// let errors = Jackknife::new(&fit, &data, &Context::default())?.standard_errors(None)?;
/// assert!(errors.loadings()[(0, 0)] < 0.2);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
pub struct Jackknife {
    loadings: Mat<f64>,
    influence: Influence,
    has_heavy_tails: bool,
    disagreement: Option<diagnostics::Disagreement>,
}

impl Jackknife {
    /// Linearises the `fit` of `data`.
    ///
    /// The error has the kind `Unsupported` if the fit has no influence function, or if the input is not
    /// dense rows of a moderate width. It has the kind `Numerical` if the estimate is not regular: the
    /// fit did not converge, is on a boundary, or has a singular information matrix.
    pub fn new(fit: &dyn Fit, data: &Data<'_>, context: &Context) -> Result<Self> {
        Self::linearise(fit, data, false, context)
    }

    /// Works as [`new`](Self::new) for `data` whose columns were divided by their own standard deviations.
    pub fn for_standardized(fit: &dyn Fit, data: &Data<'_>, context: &Context) -> Result<Self> {
        Self::linearise(fit, data, true, context)
    }

    fn linearise(
        fit: &dyn Fit,
        data: &Data<'_>,
        is_standardized: bool,
        context: &Context,
    ) -> Result<Self> {
        let loadings =
            fit.loadings().ok_or_else(|| Error::unsupported("the fit has no loadings"))?;
        let (d, k) = loadings.shape();
        if data.columns() != d {
            let columns = data.columns();
            return Err(Error::data(format!(
                "the fit has {d} columns, and the data has {columns}"
            )));
        } else if data.is_covariance() {
            return Err(Error::unsupported("a covariance matrix has no rows"));
        } else if data.sparse().is_some() {
            return Err(by_bootstrap("the table is sparse"));
        } else if d * k > MAX_PARAMETERS {
            return Err(by_bootstrap(&format!("there are over {MAX_PARAMETERS} loadings")));
        }
        let limit = Perturbations::limit(data.rows(), d * k);
        let bytes =
            8.0 * COPIES_OF_CHANGES * (d * k * limit) as f64 + BYTES_PER_ROW * data.rows() as f64;
        memory::require(bytes, || "the rows' influences".to_owned())?;
        let mut perturbations = Perturbations::new(data, limit, context);
        if is_standardized {
            perturbations = perturbations.with_scale_changes(data, context);
        }

        let influence = fit.influence(data, &perturbations, context)?;
        context.checkpoint(0, 0)?;
        let changes = &influence.changes;
        if changes.loadings.nrows() != d * k || changes.loadings.ncols() < perturbations.count() {
            return Err(Error::numerical("the estimator's influence function has the wrong shape"));
        } else if !fit.report().stop.is_ok() {
            return Err(Error::numerical("the fit did not converge"));
        } else if !changes.loadings.is_all_finite() {
            return Err(singular_information());
        } else if is_standardized && !influence.allows_for_standardizing {
            return Err(by_bootstrap(
                "the influence function does not account for the standardisation of the columns",
            ));
        }
        let disagreement = influence.model_based.as_ref().and_then(|model_based| {
            diagnostics::variance_disagreement(
                changes,
                model_based,
                &perturbations,
                influence.has_prior,
            )
        });
        let has_heavy_tails = diagnostics::has_heavy_tails(changes, &perturbations);
        Ok(Self { loadings: loadings.to_owned(), influence, has_heavy_tails, disagreement })
    }

    /// The standard errors of the loadings, on the fit's own axes or after a `rotation`, and of any other
    /// parameters. It fails if the influence is that of the subspace alone.
    ///
    /// They are the model-based ones if the fit has those and the robust ones do not contradict them.
    pub fn standard_errors(&self, rotation: Option<&dyn AxisRotation>) -> Result<StandardErrors> {
        let Influence { changes, model_based, axes, is_spectral, .. } = &self.influence;
        if matches!(axes, Axes::Arbitrary) {
            return Err(by_bootstrap("the influence function is available only for the subspace"));
        }
        let loadings = self.loadings.as_ref();
        let k = loadings.ncols();
        let model_based = model_based.as_ref().filter(|_| self.disagreement.is_none());
        let is_robust = model_based.is_none();
        let changes = model_based.unwrap_or(changes);

        let mut unstable = Vec::new();
        if *is_spectral {
            unstable = axes::unstable_components(loadings, changes, axes)?;
        }
        let mut tied = Vec::new();
        let mut errors = match rotation {
            Some(rotation) => {
                let rotated = axes::rotated(loadings, changes, rotation)?;
                StandardErrors::new(loadings, rotated.as_ref(), changes, is_robust)
            }
            None => {
                let own = axes::on_own_axes(loadings, changes, axes);
                tied = axes::tied_components(loadings, &own, axes)?;
                StandardErrors::new(loadings, own.loadings.as_ref(), changes, is_robust)
            }
        };
        errors.warning = self
            .disagreement
            .filter(|found| found.shows_poor_fit)
            .map(|found| poor_fit(found.ratio));
        if is_robust && self.has_heavy_tails {
            errors.blank_all(heavy_tails().to_string());
            return Ok(errors);
        }
        if !unstable.is_empty() {
            let names = component_names(&unstable, k);
            let reason = format!(
                "the data hardly distinguishes {names} from the components that were left out"
            );
            // A rotation mixes an unstable component into all the others.
            errors.blank(
                &if rotation.is_some() { (0..k).collect() } else { unstable.clone() },
                reason,
            );
        }
        tied.retain(|a| !unstable.contains(a));
        if !tied.is_empty() {
            let names = component_names(&tied, k);
            errors.blank(
                &tied,
                format!("the axes of {names} are tied, so the data does not determine them"),
            );
        }
        Ok(errors)
    }

    /// A dk × m matrix R such that RRᵀ is the robust covariance of the loadings, taken component after
    /// component. It fails if the influences appear to have no variance.
    pub fn covariance_root(&self) -> Result<Mat<f64>> {
        if self.has_heavy_tails {
            return Err(heavy_tails());
        }
        let Changes { loadings, .. } =
            axes::on_own_axes(self.loadings(), &self.influence.changes, &self.influence.axes);
        Ok(loadings)
    }

    /// Whether only the part of the [`covariance_root`](Self::covariance_root) that leaves the span of the loadings is meant.
    pub fn is_of_subspace_only(&self) -> bool {
        matches!(self.influence.axes, Axes::Arbitrary)
    }

    fn loadings(&self) -> MatRef<'_, f64> {
        self.loadings.as_ref()
    }
}

/// Lists the headings of these `components` of a fit of rank `k`.
fn component_names(components: &[usize], k: usize) -> String {
    let names = Table::components(k);
    components.iter().map(|&a| names[a].as_str()).collect::<Vec<_>>().join(", ")
}

/// The warning that the robust variances are on average `ratio` times the model-based ones.
fn poor_fit(ratio: f64) -> Warning {
    let detail = format!(
        "the model fits poorly: the standard errors that it implies disagree with the robust ones, which are reported \
         and are {} times as large on average",
        significant(ratio.sqrt(), 3)
    );
    Warning::new(WarningKind::PoorFit, Place::Whole, detail)
}

fn heavy_tails() -> Error {
    Error::numerical(
        "a few rows carry nearly all of the variance, as happens when fourth moments are \
            infinite",
    )
}

/// The error for an input that has no standard errors for this `reason`, and can still be resampled.
fn by_bootstrap(reason: &str) -> Error {
    Error::unsupported(reason).with_remedy(Remedy::option("bootstrap"))
}

/// The error for estimating equations that do not determine their solution.
pub(crate) fn singular_information() -> Error {
    Error::numerical(
        "the information matrix is singular, so the data does not determine the estimate",
    )
}

/// Refuses an influence function that takes too many `operations`, or more `bytes` than there are.
pub(crate) fn require_affordable(operations: f64, bytes: f64) -> Result<()> {
    if operations > MAX_OPERATIONS {
        return Err(by_bootstrap("the table is too large to compute the influence of each row"));
    }
    memory::require(bytes, || "the rows' influences".to_owned())
}
