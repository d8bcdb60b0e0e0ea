//! The standard errors of a fit, with the reasons for any that are blank.

use faer::{Mat, MatRef};

use super::operations::variances;
use crate::core::{Changes, Estimate, ParameterLabel, Table, TableRows, Warning};

/// The standard errors of a fit's loadings and of its other parameters. NaN stands for a blank.
#[derive(Clone, Debug)]
pub struct StandardErrors {
    loadings: Mat<f64>,
    parameters: Vec<(ParameterLabel, f64)>,
    is_robust: bool,
    reasons: Vec<String>,
    pub(super) warning: Option<Warning>,
}

impl StandardErrors {
    /// The errors that follow from the `loading_changes`, and from the `changes` of the other parameters.
    /// A variable without `loadings` is not in the model, and has none.
    pub(super) fn new(
        loadings: MatRef<'_, f64>,
        loading_changes: MatRef<'_, f64>,
        changes: &Changes,
        is_robust: bool,
    ) -> Self {
        let (d, k) = loadings.shape();
        let loading_variances = variances(loading_changes);
        let error = |j: usize, a: usize| {
            if loadings.row(j).norm_max() > 0.0 {
                loading_variances[a * d + j].sqrt()
            } else {
                f64::NAN
            }
        };
        let labelled = |(label, variance): (&ParameterLabel, f64)| {
            (label.clone(), if label.is_on_bound { f64::NAN } else { variance.sqrt() })
        };
        let mut reasons = Vec::new();
        if changes.labels.iter().any(|label| label.is_on_bound) {
            reasons.push("a variance or a dispersion is on its lower bound".to_owned());
        }
        Self {
            loadings: Mat::from_fn(d, k, error),
            parameters: changes
                .labels
                .iter()
                .zip(variances(changes.parameters.as_ref()))
                .map(labelled)
                .collect(),
            is_robust,
            reasons,
            warning: None,
        }
    }

    /// Blanks for the loadings of so many `columns` at this `rank`, with the `reason`.
    #[doc(hidden)]
    pub fn unknown(columns: usize, rank: usize, reason: String) -> Self {
        Self {
            loadings: Mat::full(columns, rank, f64::NAN),
            parameters: Vec::new(),
            is_robust: true,
            reasons: vec![reason],
            warning: None,
        }
    }

    /// Blanks the errors of these `components`.
    pub(super) fn blank(&mut self, components: &[usize], reason: String) {
        components.iter().for_each(|&a| self.loadings.col_mut(a).fill(f64::NAN));
        self.reasons.push(reason);
    }

    pub(super) fn blank_all(&mut self, reason: String) {
        self.loadings.as_mut().fill(f64::NAN);
        self.parameters.iter_mut().for_each(|(_, error)| *error = f64::NAN);
        self.reasons = vec![reason];
    }

    /// The d × k standard errors of the loadings.
    pub fn loadings(&self) -> MatRef<'_, f64> {
        self.loadings.as_ref()
    }

    /// The standard error of an `estimate` of the same fit, on the same axes.
    pub fn of(&self, estimate: &Estimate) -> Option<f64> {
        let variable = estimate.variable.filter(|&j| j < self.loadings.nrows())?;
        let error = match estimate.component {
            Some(a) if estimate.name == "loadings" && a < self.loadings.ncols() => {
                self.loadings[(variable, a)]
            }
            Some(_) => return None,
            None => {
                let is_wanted = |label: &ParameterLabel| {
                    label.variable == variable && label.name == estimate.name
                };
                self.parameters.iter().find(|(label, _)| is_wanted(label))?.1
            }
        };
        error.is_finite().then_some(error)
    }

    /// Whether any loading has a standard error.
    pub fn has_any(&self) -> bool {
        self.loadings.col_iter().any(|column| column.iter().any(|error| error.is_finite()))
    }

    /// Whether they are sandwich errors, and not those that the fit's own model implies.
    pub fn is_robust(&self) -> bool {
        self.is_robust
    }

    /// Why some are blank.
    pub fn reasons(&self) -> &[String] {
        &self.reasons
    }

    /// The warning that the model fits poorly, if its own errors disagree with the robust ones.
    pub fn warning(&self) -> Option<&Warning> {
        self.warning.as_ref()
    }

    /// The table `standard_errors`, with a column for each component and then for each other kind of parameter.
    pub fn table(&self) -> Table {
        let (d, k) = self.loadings.shape();
        let mut headings = Table::components(k);
        let mut values = self.loadings.clone();
        for (label, error) in &self.parameters {
            let Some(heading) = &label.heading else { continue };
            let column = headings.iter().position(|known| known == heading).unwrap_or_else(|| {
                headings.push(heading.clone());
                values.resize_with(d, headings.len(), |_, _| f64::NAN);
                headings.len() - 1
            });
            values[(label.variable, column)] = *error;
        }
        Table::from_matrix("standard_errors", TableRows::Variables, headings, values)
    }
}
