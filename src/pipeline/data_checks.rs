//! Runs the checks for mistakes in the data, and reports what they find under the user's own names.

use latentkit_estimators::checks::{self, Suspicion};
use latentkit_estimators::{Context, Data, Domain, Fit, Result, Warning, coarse_ranges};

use super::prepared::Prepared;
use crate::table::Category;

impl Prepared<'_> {
    /// Checks the values and the layout of data that is to be fitted, and returns each column's range.
    ///
    /// `is_scale_free` says that the fit does not depend on the units of the columns.
    pub(super) fn check_for_fit(
        &mut self,
        domain: Domain,
        is_scale_free: bool,
        context: &Context,
    ) -> Result<Vec<(f64, f64)>> {
        // Standardising and recoding follow, and work on a copy of borrowed values.
        self.values.require_room_to_prepare(is_scale_free || domain == Domain::Binary)?;
        // Invalid data is left for the fit to refuse.
        let Ok(data) = self.data() else { return Ok(Vec::new()) };
        let mut suspicions = self.suspicious_values(&data, domain);
        if !self.has_repeated_rows {
            suspicions.extend(checks::check_layout(&data, self.variables(), domain, is_scale_free));
        }
        let warnings = self.refuse_or_describe(suspicions, self.preparation.as_is)?;
        let ranges = coarse_ranges(&data);
        let has_missing_cells = data.missing_cells() > 0;
        if self.preparation.counts.is_none() {
            self.preparation.categories = checks::categories(&data);
        }
        self.has_missing_cells = has_missing_cells;
        warnings.iter().for_each(|text| self.values.warn(text, context));
        Ok(ranges)
    }

    /// Checks the values of new rows, and compares their categories with those that were fitted.
    pub(super) fn check_for_scoring(
        &mut self,
        domain: Domain,
        as_is: bool,
        context: &Context,
    ) -> Result<()> {
        let will_rescale = self.preparation.scales.is_some() || domain == Domain::Binary;
        self.values.require_room_to_prepare(will_rescale)?;
        let Ok(data) = self.data() else { return Ok(()) };
        let mut suspicions = self.suspicious_values(&data, domain);
        let new_levels = checks::check_new_levels(&data, &self.preparation.categories);
        suspicions.extend(new_levels.map(Suspicion::Possible));
        let warnings = self.refuse_or_describe(suspicions, as_is)?;
        self.has_missing_cells = data.missing_cells() > 0;
        warnings.iter().for_each(|text| self.values.warn(text, context));
        Ok(())
    }

    /// Finds values that look like a mistake, such as a missing-value code.
    fn suspicious_values(&self, data: &Data<'_>, domain: Domain) -> Vec<Suspicion> {
        // Scaled or logged counts have point masses at their smallest values by construction.
        if self.preparation.counts.is_some() {
            return Vec::new();
        }
        let offset_name = self.preparation.offset.as_ref().map_or("", |(name, _)| name);
        Vec::from_iter(checks::check_values(data, domain, offset_name))
    }

    /// Returns the texts of the suspicions that are warnings. Any other is an error, unless the data is taken `as_is`.
    fn refuse_or_describe(&self, suspicions: Vec<Suspicion>, as_is: bool) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for suspicion in suspicions {
            match suspicion.into_result() {
                Ok(warning) => warnings.push(warning.describe(self)),
                Err(_) if as_is => {}
                Err(error) => return Err(error.labelled(self)),
            }
        }
        Ok(warnings)
    }

    /// Warns if neighbouring `rows` are serially dependent.
    ///
    /// There is no warning if frequency weights have repeated the rows. Nor is there one if they are
    /// sorted by a grouping column, unless the result has error bars, which assume independent rows.
    pub(crate) fn row_order_warning(
        &self,
        fit: Option<&dyn Fit>,
        rows: &Data<'_>,
        has_error_bars: bool,
    ) -> Option<Warning> {
        let sorts_rows = |Category { levels, codes, .. }: &Category| {
            levels.len() > 1 && codes.chunk_by(|a, b| a == b).count() == levels.len()
        };
        let is_sorted_by_group = self.values.sheet.categories.iter().any(sorts_rows);
        if self.has_repeated_rows || (is_sorted_by_group && !has_error_bars) {
            return None;
        }
        checks::check_row_order(fit, rows, has_error_bars)
    }
}
