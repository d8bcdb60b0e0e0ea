//! Formats the summary of a fit for a terminal.

use latentkit_estimators::words::{counted, significant};
use latentkit_estimators::{Guess, Remedy, RotationScale, Stop, Table};

use super::report::FitReport;
use crate::text;

/// This many of the strongest loadings are listed for each component.
const MAX_LOADINGS: usize = 5;

const COMMUNALITIES_PER_LINE: usize = 5;

/// With more variables than this, only one line of the lowest communalities is listed.
const MAX_COMMUNALITIES: usize = 40;

/// A guess that has a value for each of more columns than this is summarised by the count of each value.
const MAX_GUESSED_VALUES: usize = 6;

/// The names of variables are truncated to this many characters.
const MAX_NAME_LENGTH: usize = 24;

/// The variance of one variable under a factor model, and the part of it that the factors explain.
struct Variances {
    common: f64,
    total: f64,
}

/// One line of the summary: the name of a quantity, and its value.
/// Underscores in the name become spaces.
fn entry(name: &str, value: String) -> Vec<String> {
    vec![name.replace('_', " "), value]
}

impl FitReport<'_> {
    /// Formats the summary: how the fit ended, its statistics, its strongest loadings and the paper to cite.
    pub fn text(&self) -> String {
        let description = &self.model.description;
        let entries = [self.fit_entries(), self.resampling_entries()].concat();
        let mut text = format!(
            "{} at rank {}\n{}",
            description.estimator,
            description.rank,
            text::columns(&entries, 2)
        );
        text.extend(self.strongest_loadings());
        text.extend(self.communalities());
        text.extend(self.factor_correlations());
        text + &text::section("Cite", self.model.estimator.citation())
    }

    /// Returns the entries for the fit itself: why it stopped, the guessed settings, the objective and the statistics.
    fn fit_entries(&self) -> Vec<Vec<String>> {
        let report = self.model.fit.report();
        let stop = match report.stop {
            Stop::Exact => "exact".to_owned(),
            stop => format!("{stop} after {}", counted(report.iterations, "iteration")),
        };
        let mut entries = vec![entry("stop", stop)];
        for guess in &report.guesses {
            entries.push(entry(&guess.setting, abbreviated(guess).worded(&self.data.wording)));
        }
        if let Some((used, other)) = self.rotation_scales() {
            let remedy = Remedy::set("rotate_on", other);
            entries
                .push(entry("rotated on", self.with_advice(used, &remedy, "for another rotation")));
        }
        if report.starts > 1 {
            entries.push(entry(
                "starts",
                format!(
                    "{} of {} reached the best objective",
                    report.starts_agreeing, report.starts
                ),
            ));
        }
        if let Some(objective) = report.objective {
            entries.push(entry("objective", significant(objective, 7)));
        }
        for (name, &value) in &self.model.statistics() {
            let value = if name.ends_with("_explained") {
                format!("{:.1}%", 100.0 * value)
            } else if value.fract() == 0.0 && value.abs() < 1e9 {
                value.to_string()
            } else {
                significant(value, 6)
            };
            // Plain `c2` is also the name of the second component.
            entries.push(entry(if name == "c2" { "c2 statistic" } else { name }, value));
        }
        if let Some(bars) = self.model.error_bars.get().filter(|bars| bars.reported.is_some()) {
            let mut parts = vec![bars.kind().unwrap_or("blank")];
            parts.extend(bars.notes.iter().map(String::as_str));
            entries.push(entry("standard errors", parts.join("; ")));
        }
        entries
    }

    /// Returns the entries for the bootstrap and for the refits under other seeds.
    /// A supervised fit without refits gets the advice to run them.
    fn resampling_entries(&self) -> Vec<Vec<String>> {
        let join = |values: &[f64], decimals: usize| {
            values.iter().map(|value| format!("{value:.decimals$}")).collect::<Vec<_>>().join(" ")
        };
        let mut entries = Vec::new();
        if let Some(uncertainty) = self.uncertainty {
            // At full rank the subspace is the whole space, and has no error.
            if let Some(angle) = uncertainty.angle_bound()
                && self.model.description.rank < self.model.variables().len()
            {
                let degrees = significant(angle.to_degrees(), 3);
                let replicates = uncertainty.replicates();
                let bound = format!(
                    "within {degrees}° of its large-sample limit (95% confidence, {replicates} resamples)"
                );
                entries.push(entry("subspace", bound));
            }
            entries.push(entry("stability", join(uncertainty.stability(), 2)));
        }
        if let Some(agreement) = self.agreement {
            let refits = counted(agreement.refits(), "refit");
            let by_latent = join(agreement.by_latent(), 3);
            entries.push(entry(
                "agreement",
                format!("{:.3} with {refits}; by latent {by_latent}", agreement.mean()),
            ));
        } else if !self.model.description.preparation.tasks.is_empty() {
            let purpose = "to see whether other seeds find the same latent variables";
            entries.push(entry(
                "agreement",
                self.with_advice("not measured", &Remedy::option_value("refits", 2), purpose),
            ));
        }
        entries
    }

    /// Returns "`text`; advice `purpose`", where the advice is `remedy` as the command line or
    /// Python words it. If that front end has no wording for the remedy, it returns `text` alone.
    fn with_advice(&self, text: &str, remedy: &Remedy, purpose: &str) -> String {
        match (self.data.wording)(remedy) {
            Some(advice) => format!("{text}; {advice} {purpose}"),
            None => text.to_owned(),
        }
    }

    /// Returns each variable's common variance ‖λⱼ‖² and total variance ‖λⱼ‖² + σⱼ², from its
    /// unrotated loadings λⱼ and the standard deviation σⱼ of its noise. Returns `None` unless the
    /// fit has loadings and is rotated on the standardised scale, which needs σⱼ.
    fn variances(&self) -> Option<Vec<Variances>> {
        let fit = &*self.model.fit;
        let RotationScale::Standardized(noise_sds) = fit.traits().rotation_scale else {
            return None;
        };
        let variances = fit.loadings()?.row_iter().zip(noise_sds).map(|(loadings, noise_sd)| {
            let common = loadings.squared_norm_l2();
            Variances { common, total: common + noise_sd * noise_sd }
        });
        Some(variances.collect())
    }

    /// Tabulates each component's largest loadings in absolute value, if the fit has loadings.
    /// They are standardised where they can be, since otherwise the units decide which are largest.
    fn strongest_loadings(&self) -> Option<String> {
        let variables = self.model.variables();
        let mut all_loadings = self.model.loadings()?.to_owned();
        let mut title = "Strongest loadings";
        if let Some(variances) = self.variances() {
            title = "Strongest standardised loadings";
            for (row, variances) in all_loadings.row_iter_mut().zip(variances) {
                // A constant column has no variance, and keeps its loadings of zero.
                if variances.total > 0.0 {
                    row.iter_mut().for_each(|loading| *loading /= variances.total.sqrt());
                }
            }
        }
        let mut lines = Vec::new();
        for (a, loadings) in all_loadings.col_iter().enumerate() {
            let mut order: Vec<usize> = (0..variables.len()).collect();
            order.sort_by(|&i, &j| loadings[j].abs().total_cmp(&loadings[i].abs()));
            let mut line = vec![format!("c{}", a + 1)];
            for j in order.into_iter().take(MAX_LOADINGS) {
                line.push(format!(
                    "{:.MAX_NAME_LENGTH$} {}",
                    variables[j],
                    significant(loadings[j], 3)
                ));
            }
            lines.push(line);
        }
        Some(format!("\n{title}\n{}", text::columns(&lines, 1 + MAX_LOADINGS)))
    }

    /// Tabulates the share of each variable's variance that the factors explain, if the fit has standardised loadings.
    fn communalities(&self) -> Option<String> {
        let mut communalities = Vec::new();
        for (variances, name) in self.variances()?.iter().zip(self.model.variables()) {
            communalities.push((name, variances.common / variances.total));
        }
        let mut title = "Communalities".to_owned();
        if communalities.len() > MAX_COMMUNALITIES {
            communalities.sort_by(|a, b| a.1.total_cmp(&b.1));
            let (_, median) = communalities[communalities.len() / 2];
            let (_, highest) = communalities[communalities.len() - 1];
            title = format!("Lowest communalities (median {median:.2}, highest {highest:.2})");
            communalities.truncate(COMMUNALITIES_PER_LINE);
        }
        let entries: Vec<String> = communalities
            .iter()
            .map(|(name, value)| format!("{name:.MAX_NAME_LENGTH$} {value:.2}"))
            .collect();
        let lines: Vec<Vec<String>> =
            entries.chunks(COMMUNALITIES_PER_LINE).map(<[_]>::to_vec).collect();
        Some(format!("\n{title}\n{}", text::columns(&lines, COMMUNALITIES_PER_LINE)))
    }

    /// Tabulates the lower triangle of the factors' correlations, if the rotation was oblique.
    fn factor_correlations(&self) -> Option<String> {
        let correlations = self.model.rotated()?.correlations();
        let k = correlations.nrows();
        let is_orthogonal = (0..k).all(|a| (0..a).all(|b| correlations[(a, b)].abs() < 1e-9));
        if is_orthogonal {
            return None;
        }
        let names = Table::components(k);
        let mut lines = vec![[&[String::new()], &names[..k - 1]].concat()];
        for a in 1..k {
            let mut line = vec![names[a].clone()];
            line.extend((0..a).map(|b| format!("{:.2}", correlations[(a, b)])));
            lines.push(line);
        }
        Some(format!("\nFactor correlations\n{}", text::columns(&lines, 1)))
    }
}

/// Replaces a long list of guessed values by their counts, as in `3 gaussian, 9 ordinal`.
/// `report.json` has the full list.
fn abbreviated(guess: &Guess) -> Guess {
    let mut abbreviated = guess.clone();
    let mut values: Vec<&str> = guess.value.split(',').collect();
    if values.len() > MAX_GUESSED_VALUES {
        values.sort_unstable();
        let counts =
            values.chunk_by(|a, b| a == b).map(|equal| format!("{} {}", equal.len(), equal[0]));
        abbreviated.value = counts.collect::<Vec<_>>().join(", ");
    }
    abbreviated
}
