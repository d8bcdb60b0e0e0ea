//! The reports on the outputs of the pipeline.

use latentkit_estimators::{Context, Result, WarningKind};

use super::fit::FitReport;
use super::rank::RankReport;
use crate::pipeline::{FitOutput, RankOutput};

impl FitOutput<'_> {
    /// The report, which gives the summary, `report.json`, the figures and the files.
    ///
    /// The first call computes the goodness-of-fit statistics and the standard errors.
    pub fn report(&self, context: &Context) -> Result<FitReport<'_>> {
        self.model().compute_fit_statistics(self.data(), context)?;
        self.model().compute_error_bars(self.data(), context)?;
        Ok(self.report_without_statistics())
    }

    /// The warnings of the fit and of the analyses that followed it, each with its kind.
    pub fn warnings(&self) -> Vec<(WarningKind, String)> {
        self.report_without_statistics().warnings_by_kind()
    }

    /// The report, without computing the goodness-of-fit statistics. It has them only if they were
    /// computed earlier.
    pub(crate) fn report_without_statistics(&self) -> FitReport<'_> {
        FitReport::new(self.model(), self.data(), self.uncertainty())
            .with_agreement(self.agreement())
    }
}

impl RankOutput<'_> {
    /// The report, which gives the summary, the tables, the figure and the files.
    pub fn report(&self) -> RankReport<'_> {
        RankReport::new(&self.choice, &*self.estimator, &self.data)
    }
}
