//! The rules on which estimators, inputs and options go together. None of them reads a file.
//!
//! A remedy is the advice that an error carries on how to resolve it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use latentkit_estimators::{
    Accepts, Catalogue, Domain, Error, ErrorKind, Estimator, Offset, Remedy, Result, Role, Roles,
    Settings,
};

use super::counts::Counts;
use super::source::Source;

/// Builds the estimator `name` with the user's `settings`, and fails unless it accepts the weights,
/// standardising, targets or covariance matrix that `source` has.
///
/// Standardising turns on the estimator's setting to fit correlations, and `is_rotated` its setting
/// to whiten the scores, where it has them. The user's settings take precedence over these.
pub(super) fn build_estimator(
    estimators: &Catalogue,
    name: &str,
    settings: &Settings,
    source: &Source<'_>,
    is_rotated: bool,
) -> Result<Arc<dyn Estimator>> {
    let mut implied = Settings::default();
    if source.standardize || is_rotated {
        for setting in estimators.get(name)?.describe() {
            let is_implied = match setting.role {
                Some(Role::Correlation) => source.standardize,
                Some(Role::Whiten) => is_rotated,
                _ => false,
            };
            if is_implied {
                implied = implied.with_value(&setting.name, true);
            }
        }
    }
    let estimator = estimators.build(name, &implied.overridden_by(settings))?;

    let require = |what: &str, option: &str, is_accepted: fn(Accepts) -> bool| {
        if is_accepted(estimator.accepts()) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Unsupported, format!("`{name}` does not take {what}"))
            .with_remedy(omit(option))
            .with_remedy(use_estimator_that(estimators, is_accepted)))
    };
    if source.weights.is_some() {
        require("weights", "weights", |accepts| accepts.weights)?;
    }
    if source.standardize {
        require("standardised values", "standardize", |accepts| accepts.domain == Domain::Real)?;
    }
    if source.targets.is_some() {
        require("targets", "targets", |accepts| accepts.targets)?;
    }
    if source.covariance {
        require("a covariance matrix", "covariance", |accepts| accepts.covariance)?;
    }
    Ok(estimator)
}

/// The remedy of switching to one of the `estimators` whose accepted input satisfies `is_suitable`.
fn use_estimator_that(estimators: &Catalogue, is_suitable: fn(Accepts) -> bool) -> Remedy {
    let suitable = estimators.iter().filter(|estimator| is_suitable(estimator.accepts()));
    Remedy::UseEstimator(suitable.map(|estimator| estimator.name().to_owned()).collect())
}

/// Adds the `estimators` that take missing cells to the remedies of an `error` about such cells.
pub(super) fn suggest_estimators(error: Error, estimators: &Catalogue) -> Error {
    match error.kind() {
        ErrorKind::MissingCells => {
            error.with_remedy(use_estimator_that(estimators, |accepts| accepts.missing))
        }
        _ => error,
    }
}

/// The remedy of leaving out `option`.
pub(super) fn omit(option: &str) -> Remedy {
    Remedy::OmitOption(option.to_owned())
}

/// An error for options that do not go together. Leaving out any of `options` resolves it.
pub(super) fn conflict(problem: &str, options: &[&str]) -> Error {
    Error::new(ErrorKind::Setting, problem).with_remedies(options.iter().map(|option| omit(option)))
}

/// Refuses a `count` that is given and lies outside `range`. The message calls it `what`.
pub(super) fn require_in_range(
    what: &str,
    count: Option<usize>,
    range: RangeInclusive<u32>,
) -> Result<()> {
    match count {
        Some(count) if !u32::try_from(count).is_ok_and(|count| range.contains(&count)) => {
            let (least, greatest) = range.into_inner();
            let problem = format!("{what} must be from {least} to {greatest}, and is {count}");
            Err(Error::new(ErrorKind::Setting, problem))
        }
        _ => Ok(()),
    }
}

/// The name of the column that an estimator with these `roles` takes its offsets from, if it uses one.
pub(super) fn offset_column(roles: &Roles) -> Option<&String> {
    match &roles.offset {
        Some(Offset::Column(name)) => Some(name),
        _ => None,
    }
}

impl Source<'_> {
    /// Refuses steps of preparation that contradict each other or do not suit `estimator`.
    pub(super) fn validate(&self, estimator: &dyn Estimator) -> Result<()> {
        self.counts.validate()?;
        if estimator.accepts().domain != Domain::Real {
            if self.standardize {
                return Err(conflict("only real values can be standardised", &["standardize"]));
            }
            if self.counts.changes_values() {
                let problem = "scaled totals and logarithms are real values, and this estimator fits the counts themselves";
                return Err(conflict(problem, &self.counts.transforming_options()));
            }
        }
        if self.counts != Counts::default()
            && (self.covariance
                || self.weights.is_some()
                || offset_column(&estimator.roles()).is_some())
        {
            let problem = "scaling totals, taking logarithms and selecting the most variable columns cannot be combined with a covariance matrix, weights or a column of offsets";
            return Err(conflict(problem, &[]));
        }
        if self.counts.most_variable.is_some() && self.frequencies.is_some() {
            let problem = "the most variable columns are selected with each row counted once, so frequencies would be ignored";
            return Err(conflict(problem, &["most_variable", "frequencies"]));
        }
        if self.covariance && self.drop_incomplete {
            return Err(conflict("a covariance matrix has no rows to drop", &["drop_incomplete"]));
        }
        if self.covariance && self.frequencies.is_some() {
            return Err(conflict("a covariance matrix has no rows to count", &["frequencies"]));
        }
        if let Some(columns) = self.target_columns_in_data() {
            if columns.is_empty() {
                let problem = "the targets are in the data's own file, but no column has been named as a target";
                return Err(conflict(problem, &[]).with_remedy(Remedy::option("target_columns")));
            }
            if self.options.transpose || self.options.long.is_some() {
                let problem = "the targets of a long or transposed table need a file of their own";
                return Err(conflict(problem, &[]));
            }
        }
        Ok(())
    }
}
