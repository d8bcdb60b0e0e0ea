//! The standard errors of a model, which are computed once, when they are first needed.

use latentkit_estimators::{
    Context, Data, Error, ErrorKind, Jackknife, Result, StandardErrors, Table,
};

use super::prepared::Prepared;
use crate::model_file::{ErrorBars, Model};

/// The standard errors of a model, and those before its rotation if it has one.
struct Linearised {
    reported: StandardErrors,
    unrotated: Option<StandardErrors>,
}

impl ErrorBars {
    /// `robust` or `model-based`, unless no loading has a standard error.
    pub(crate) fn kind(&self) -> Option<&'static str> {
        let errors = self.reported.as_ref().filter(|errors| errors.has_any())?;
        Some(if errors.is_robust() { "robust" } else { "model-based" })
    }

    /// The table `standard_errors`, and after a rotation `unrotated_standard_errors`.
    pub(super) fn tables(&self) -> Vec<Table> {
        let mut tables = Vec::from_iter(self.unrotated.as_ref().map(StandardErrors::table));
        tables.iter_mut().for_each(|table| table.name.insert_str(0, "unrotated_"));
        tables.extend(self.reported.as_ref().map(StandardErrors::table));
        tables
    }
}

impl Model {
    /// Computes the standard errors of the loadings, after any rotation, and of any other parameters. `data` is
    /// what was fitted. It fails as [`Jackknife::new`] does.
    pub fn standard_errors(
        &self,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<StandardErrors> {
        self.with_rows(data, |rows| Ok(self.linearise(rows, context)?.reported))
    }

    /// Leaves the standard errors out of the report and the tables, with this `note`, unless they are among the
    /// fit's main results. It is for a caller that needs the rest at once, and can spare their cost.
    #[doc(hidden)]
    pub fn omit_standard_errors(&self, note: &str) {
        if !self.fit.traits().has_standard_errors {
            self.error_bars.get_or_init(|| ErrorBars {
                reported: None,
                unrotated: None,
                notes: vec![note.to_owned()],
            });
        }
    }

    /// Computes the standard errors on the `data` that was fitted, unless that has been done.
    pub(crate) fn compute_error_bars(
        &self,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<&ErrorBars> {
        if let Some(known) = self.error_bars.get() {
            return Ok(known);
        }
        let bars = self.with_rows(data, |rows| {
            let mut bars = match self.linearise(rows, context) {
                Ok(Linearised { reported, unrotated }) => {
                    ErrorBars { notes: reported.reasons().to_vec(), reported: Some(reported), unrotated }
                }
                Err(error) => self.blank_error_bars(error, data)?,
            };
            let has_values = bars.reported.as_ref().is_some_and(StandardErrors::has_any);
            if has_values && data.row_order_warning(Some(&*self.fit), rows, true).is_some() {
                let note = "neighbouring rows are alike, so the rows may not be independent; unless they were merely sorted, the standard errors are too small";
                bars.notes.push(note.to_owned());
            }
            Ok(bars)
        })?;
        Ok(self.error_bars.get_or_init(|| bars))
    }

    fn linearise(&self, rows: &Data<'_>, context: &Context) -> Result<Linearised> {
        let fit = &*self.fit;
        let jackknife = if self.is_standardized() {
            Jackknife::for_standardized(fit, rows, context)?
        } else {
            Jackknife::new(fit, rows, context)?
        };
        let own = jackknife.standard_errors(None)?;
        let (reported, unrotated) = match self.rotated() {
            Some(rotated) => (rotated.standard_errors(fit, &jackknife)?, Some(own)),
            None => (own, None),
        };
        Ok(Linearised { reported, unrotated })
    }

    /// Turns the `error` that prevented standard errors into their note. An estimate that is not regular gets
    /// a table of blanks. Only a cancellation remains an error, since the fit itself stands.
    fn blank_error_bars(&self, error: Error, data: &Prepared<'_>) -> Result<ErrorBars> {
        if error.kind() == ErrorKind::Cancelled {
            return Err(error);
        }
        let reason = error.describe(data);
        let is_irregular = error.kind() == ErrorKind::Numerical;
        let blanks =
            || StandardErrors::unknown(self.variables().len(), self.rank(), reason.clone());
        let reported = is_irregular.then(blanks);
        Ok(ErrorBars { reported, unrotated: None, notes: vec![reason] })
    }
}
