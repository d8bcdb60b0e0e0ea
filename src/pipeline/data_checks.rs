//! Runs the checks for mistakes in the data, and reports what they find under the user's own names.

use latentkit_estimators::checks::{self, Suspicion};
use latentkit_estimators::{Context, Data, Domain, Fit, Result, Warning, coarse_ranges};

use super::prepared::Prepared;
use crate::table::Category;

impl Prepared<'_> {
    /// Checks data that is to be fitted for likely mistakes, such as missing-value codes, and
    /// returns an interval that contains each column's values, or no intervals if the data is
    /// invalid.
    ///
    /// A finding is a warning or an error, as [`refuse_or_describe`](Self::refuse_or_describe)
    /// decides. `is_scale_free` says that the fit does not depend on the units of the columns. It
    /// also records whether cells are missing, and the categories of each binary or ordinal column.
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

    /// Checks new rows for likely mistakes and for categories that the fitted data lacked, and
    /// records whether cells are missing. With `as_is`, findings that would be errors are ignored.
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

    /// Returns the text of each finding that is only a warning. The first finding that is an error
    /// is returned as one, unless `as_is` is set, which ignores all such findings.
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

    /// Returns a warning if consecutive `rows` are serially dependent. `fit` is their fit, if they
    /// have been fitted, and `has_error_bars` says that the result assumes independent rows.
    ///
    /// There is no warning if frequency weights have repeated the rows. Nor is there one if they
    /// are sorted by a grouping column, unless `has_error_bars`.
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
