//! How a fit would change if its rows were reweighted: the infinitesimal jackknife.
//!
//! A smooth estimator solves Σᵢ wᵢ ψ(yᵢ; θ) = 0 with every weight wᵢ = 1. Row i's *influence* is
//! ∂θ/∂wᵢ = −A⁺ψ(yᵢ; θ), where A = Σᵢ ∂ψ/∂θ. The sum over the rows of the influences' outer products
//! is the sandwich estimate of the covariance of θ, which holds whether or not the model is right.

use faer::{Mat, MatRef};

use crate::core::context::Context;

/// Below this many additions, threads cost more than they save.
const MIN_PARALLEL_WORK: usize = 1 << 20;

/// One row's part in a perturbation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    pub row: usize,
    pub perturbation: usize,
    /// The change in the row's weight. Its square is the number of equal rows that the row stands for.
    pub weight: f64,
}

/// m changes of the rows' weights, whose effects on an estimate have the same sum of squares as the
/// rows' influences.
///
/// Where the distinct rows are few, each has a perturbation of its own. Otherwise a perturbation changes
/// many rows, with pseudo-random signs, so that the memory does not grow with the rows.
#[derive(Clone, Debug)]
pub struct Perturbations {
    /// The terms, in ascending order of their rows.
    pub(crate) terms: Vec<Term>,
    /// For each perturbation, the number of rows that it stands for.
    pub(crate) rows: Vec<f64>,
    /// For each perturbation, its number of rows if those are all equal, and otherwise 1.
    pub(crate) copies: Vec<f64>,
    pub(crate) scale_changes: Option<Mat<f64>>,
}

impl Perturbations {
    /// One perturbation for each of so many `rows`, under which an [`Influence`] holds the rows' own influences.
    pub fn of_each_row(rows: usize) -> Self {
        Self {
            terms: (0..rows).map(|row| Term { row, perturbation: row, weight: 1.0 }).collect(),
            rows: vec![1.0; rows],
            copies: vec![1.0; rows],
            scale_changes: None,
        }
    }

    /// The number of perturbations, m.
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// The `length` × m changes in the weighted sum over the rows of a vector.
    ///
    /// `write` receives a row's index and `length` zeros, and replaces them by that row's vector.
    pub fn sum(
        &self,
        length: usize,
        context: &Context,
        write: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Mat<f64> {
        let is_large = self.terms.len() * length >= MIN_PARALLEL_WORK;
        let width = self.count().div_ceil(if is_large { context.threads() } else { 1 }).max(1);
        let mut sums = Mat::zeros(length, self.count());
        // Each part owns some perturbations, and adds their terms in the order of the rows. So the
        // number of parts cannot change the result.
        let mut parts = Vec::new();
        let mut rest = sums.as_mut();
        while rest.ncols() > 0 {
            let part_width = width.min(rest.ncols());
            let (part, others) = rest.split_at_col_mut(part_width);
            parts.push((parts.len() * width, part));
            rest = others;
        }
        context.map_if(is_large, parts, |(first, mut part)| {
            let owned = first..first + part.ncols();
            let mut vector = vec![0.0; length];
            let terms = self.terms.iter().filter(|term| owned.contains(&term.perturbation));
            // The caller's next checkpoint ends cancelled work, whatever these sums are.
            for term in terms.take_while(|_| !context.is_cancelled()) {
                vector.fill(0.0);
                write(term.row, &mut vector);
                let sum = faer::reborrow::ReborrowMut::rb_mut(&mut part)
                    .col_mut(term.perturbation - first);
                faer::zip!(sum, faer::ColRef::from_slice(&vector))
                    .for_each(|faer::unzip!(sum, entry)| *sum += term.weight * entry);
            }
        });
        sums
    }

    /// The d × m changes in the logarithms of the columns' standard deviations, if the data was divided by
    /// those before it was fitted.
    pub fn scale_changes(&self) -> Option<MatRef<'_, f64>> {
        self.scale_changes.as_ref().map(Mat::as_ref)
    }
}

/// The first-order changes in a fit under some [`Perturbations`].
#[derive(Clone, Debug)]
pub struct Influence {
    pub(crate) changes: Changes,
    /// Changes whose sum of squares is the covariance that the fit's own model implies, if it has one.
    pub(crate) model_based: Option<Changes>,
    pub(crate) axes: Axes,
    /// Whether the loadings are eigenvectors, which an eigenvalue that was left out can tie with.
    pub(crate) is_spectral: bool,
    /// Whether a prior shrinks the estimate. Its variance is then below the model-based one by design.
    pub(crate) has_prior: bool,
    pub(crate) allows_for_standardizing: bool,
}

impl Influence {
    /// The influence with these dk × m changes in the `loadings`. Each column holds the d × k changes
    /// under one perturbation, component after component.
    pub fn new(loadings: Mat<f64>) -> Self {
        Self::from_changes(Changes::of_loadings(loadings), Axes::Given)
    }

    pub(crate) fn from_changes(changes: Changes, axes: Axes) -> Self {
        Self {
            changes,
            model_based: None,
            axes,
            is_spectral: false,
            has_prior: false,
            allows_for_standardizing: false,
        }
    }

    /// Says that the fit's loadings are on their principal axes, and that the changes are right only up
    /// to a rotation. The rotation that keeps the columns orthogonal is then worked out.
    #[must_use]
    pub fn up_to_rotation(self) -> Self {
        Self { axes: Axes::Principal, ..self }
    }

    /// Says that only the change in the span of the loadings is right. That serves the theory of a
    /// study, and gives no standard errors.
    #[must_use]
    pub fn of_subspace_only(self) -> Self {
        Self { axes: Axes::Arbitrary, ..self }
    }

    /// Says that the changes include the effect of any [`Perturbations::scale_changes`]. Otherwise a fit to
    /// standardised data gets no standard errors.
    #[must_use]
    pub fn allowing_for_standardizing(self) -> Self {
        Self { allows_for_standardizing: true, ..self }
    }
}

/// What fixes the axes of the loadings within their span.
#[derive(Clone, Debug)]
pub(crate) enum Axes {
    /// The changes are those of the loadings as the fit reports them.
    Given,
    /// The columns of the loadings are orthogonal.
    Principal,
    /// They are orthogonal after each row is divided by its entry here. The logarithms of those entries
    /// change by [`Changes::rotation_scales`].
    StandardizedPrincipal(Vec<f64>),
    /// Only the span is meant.
    Arbitrary,
}

/// The changes in a fit's estimates, with a column for each perturbation.
#[derive(Clone, Debug)]
pub(crate) struct Changes {
    /// dk rows, component after component.
    pub loadings: Mat<f64>,
    /// d rows for the logarithms of the deviations in the fit's [`RotationScale`](super::RotationScale),
    /// if those are estimated.
    pub rotation_scales: Option<Mat<f64>>,
    /// A row for each of the `labels`.
    pub parameters: Mat<f64>,
    pub labels: Vec<ParameterLabel>,
}

impl Changes {
    pub(crate) fn of_loadings(loadings: Mat<f64>) -> Self {
        let parameters = Mat::zeros(0, loadings.ncols());
        Self { loadings, rotation_scales: None, parameters, labels: Vec::new() }
    }
}

/// Identifies a parameter of one variable, other than a loading.
#[derive(Clone, Debug)]
pub(crate) struct ParameterLabel {
    /// The name of its [`Estimate`](super::Estimate).
    pub name: String,
    /// Its column in the table of standard errors, if it is shown there.
    pub heading: Option<String>,
    pub variable: usize,
    /// Whether it is on a bound, where it has no standard error.
    pub is_on_bound: bool,
}
