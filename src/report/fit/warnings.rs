//! Collects the warnings of a fit and of the analyses that followed it.
//!
//! A component's stability is the mean absolute correlation of its scores with those of the
//! matching component in a bootstrap resample. Its agreement is the same for refits under other
//! seeds.

use latentkit_estimators::words::listed;
use latentkit_estimators::{StandardErrors, Uncertainty, Warning, WarningKind};

use super::report::FitReport;

/// A component whose bootstrap stability is below this often comes back mixed with others.
const MIN_STABILITY: f64 = 0.8;

/// A latent whose agreement with the refits is below this comes back mixed with others under another seed.
const MIN_AGREEMENT: f64 = 0.95;

impl FitReport<'_> {
    /// Lists the warnings of the fit, its rotation, its refits and its bootstrap, using the names in the user's files.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings_by_kind().into_iter().map(|(_, text)| text).collect()
    }

    /// Lists the same [`warnings`](Self::warnings), each with its kind. They include the
    /// diagnostics of the fit, a rotation that did not converge, and latents that refits do not
    /// reproduce.
    pub fn warnings_by_kind(&self) -> Vec<(WarningKind, String)> {
        let fit = &*self.model.fit;
        let mut diagnostics: Vec<&Warning> = self.model.diagnostics.iter().collect();
        // The bootstrap needs independent rows more than the fit does, so its warning about them replaces the fit's.
        let dependence = self
            .uncertainty
            .and_then(|_| self.data.row_order_warning(Some(fit), &self.data.data().ok()?, true));
        if let Some(dependence) = &dependence {
            diagnostics.retain(|warning| warning.kind() != WarningKind::DependentRows);
            diagnostics.push(dependence);
        }
        diagnostics.extend(self.imputation_warning);
        let errors = self.model.error_bars.get().and_then(|bars| bars.reported.as_ref());
        diagnostics.extend(errors.and_then(StandardErrors::warning));
        let all = fit.report().warnings.iter().chain(diagnostics);
        let mut warnings: Vec<_> =
            all.map(|warning| (warning.kind(), warning.describe(self.data))).collect();

        if self.model.rotated().is_some_and(|rotation| !rotation.converged()) {
            let text =
                "the rotation did not converge, so loadings with a simpler structure may exist";
            warnings.push((WarningKind::NotConverged, text.to_owned()));
        }
        if let Some(agreement) = self.agreement
            && let Some(latents) = components_below(agreement.by_latent(), MIN_AGREEMENT)
        {
            let text = format!(
                "the agreement of {latents} is below {MIN_AGREEMENT}: a different seed gives different latent variables, so these are not identified"
            );
            warnings.push((WarningKind::NotIdentified, text));
        }
        if let Some(uncertainty) = self.uncertainty {
            warnings.extend(self.bootstrap_warnings(uncertainty));
        }
        warnings
    }

    /// Warns of resamples that failed, lacked a column or did not converge, and of unstable components.
    fn bootstrap_warnings(&self, uncertainty: &Uncertainty) -> Vec<(WarningKind, String)> {
        let replicates = uncertainty.replicates();
        let mut warnings = Vec::new();
        if let Some(first) = uncertainty.failures().first() {
            let text = format!(
                "{} of {replicates} resamples could not be fitted; they count as 90° in the bound on the subspace, and \
                 are left out of the intervals (the first error: {})",
                uncertainty.failures().len(),
                first.describe(self.data)
            );
            warnings.push((WarningKind::NotConverged, text));
        }
        let omitted: Vec<&String> =
            uncertainty.sometimes_absent().iter().map(|&j| &self.data.variables()[j]).collect();
        if !omitted.is_empty() {
            let text = format!(
                "some resamples had too little data on {}, and were fitted without those columns, whose intervals come \
                 from the other resamples",
                listed(&omitted)
            );
            warnings.push((WarningKind::Input, text));
        }
        if uncertainty.unconverged() > 0 {
            let text = format!(
                "{} of {replicates} resamples did not converge; they are kept",
                uncertainty.unconverged()
            );
            warnings.push((WarningKind::NotConverged, text));
        }
        if let Some(components) = components_below(uncertainty.stability(), MIN_STABILITY) {
            let text = format!(
                "the stability of {components} is below {MIN_STABILITY}: a different sample would give different components"
            );
            warnings.push((WarningKind::TiedComponents, text));
        }
        warnings
    }
}

/// Lists the names of the components whose `values` are below `threshold`, if there are any.
fn components_below(values: &[f64], threshold: f64) -> Option<String> {
    let low = values.iter().zip(1..).filter(|(value, _)| **value < threshold);
    let names: Vec<String> = low.map(|(_, number)| format!("c{number}")).collect();
    (!names.is_empty()).then(|| names.join(", "))
}
