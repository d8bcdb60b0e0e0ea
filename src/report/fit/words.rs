//! What is said of a fit: the warnings and the summary.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, listed, significant};
use latentkit_estimators::{
    Agreement, Guess, Remedy, RotationScale, Stop, Table, Uncertainty, Warning, WarningKind,
    Wording,
};

use crate::model_file::Model;
use crate::pipeline::{Colouring, Prepared};
use crate::text;

const MOST_LOADINGS: usize = 5;

/// Communalities are listed so many to a line, and for up to so many columns. Beyond that, the lowest are.
const COMMUNALITIES_A_LINE: usize = 5;
const MOST_COMMUNALITIES: usize = 40;

/// A guess that lists more words than this, one for each column, is shown by their counts.
const MOST_GUESSED_WORDS: usize = 6;

/// Below this, a component often comes back mixed with others.
const LEAST_STABILITY: f64 = 0.8;

/// Below this, a latent comes back mixed with others under another seed.
const LEAST_AGREEMENT: f64 = 0.95;

/// The tables, figures and words of a fit.
#[derive(Clone, Copy)]
pub struct FitReport<'a> {
    pub(super) model: &'a Model,
    pub(super) data: &'a Prepared<'a>,
    pub(super) uncertainty: Option<&'a Uncertainty>,
    pub(super) colouring: Option<&'a Colouring>,
    pub(super) agreement: Option<&'a Agreement>,
    /// The width of the images that the rows are.
    pub(super) image_width: Option<usize>,
    /// Warnings of the fitted values, if those are written.
    pub(crate) of_fills: &'a [Warning],
}

impl<'a> FitReport<'a> {
    /// The report on `model`, the `data` that it was fitted to, and what [`Model::resample`] found.
    pub fn new(
        model: &'a Model,
        data: &'a Prepared<'a>,
        uncertainty: Option<&'a Uncertainty>,
    ) -> Self {
        Self {
            model,
            data,
            uncertainty,
            colouring: None,
            agreement: None,
            image_width: None,
            of_fills: &[],
        }
    }

    /// Colours the scores by these groups, in place of the data's first column of categories.
    #[must_use]
    pub fn coloured(self, colouring: Option<&'a Colouring>) -> Self {
        Self { colouring, ..self }
    }

    /// Adds what [`Model::agreement`] found.
    #[must_use]
    pub fn with_agreement(self, agreement: Option<&'a Agreement>) -> Self {
        Self { agreement, ..self }
    }

    /// Takes the rows for images of this `width`, and so also draws a walk along each latent.
    #[must_use]
    pub fn of_images(self, width: Option<usize>) -> Self {
        Self { image_width: width, ..self }
    }

    /// The warnings of the fit, its rotation and its bootstrap, under the names in the user's files.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings_by_kind().into_iter().map(|(_, text)| text).collect()
    }

    /// The same, each with what it is about.
    pub fn warnings_by_kind(&self) -> Vec<(WarningKind, String)> {
        let (fit, doubts) = (&*self.model.fit, &self.model.diagnostics);
        // The bootstrap needs independent rows more than the fit does, so its warning takes the other's place.
        let of_order = self
            .uncertainty
            .and_then(|_| self.data.row_order_warning(Some(fit), &self.data.data().ok()?, true));
        let doubts = doubts
            .iter()
            .filter(|doubt| of_order.is_none() || doubt.kind() != WarningKind::DependentRows);
        let of_fit =
            fit.report().warnings.iter().chain(doubts).chain(&of_order).chain(self.of_fills);
        let mut warnings: Vec<_> =
            of_fit.map(|warning| (warning.kind(), warning.describe(self.data))).collect();
        if self.model.rotated().is_some_and(|rotation| !rotation.converged()) {
            let text = "the rotation did not converge, so simpler loadings may exist";
            warnings.push((WarningKind::NotConverged, text.to_owned()));
        }
        if let Some(names) = self.agreement.and_then(|it| below(it.by_latent(), LEAST_AGREEMENT)) {
            let text = format!(
                "the agreement of {names} is below {LEAST_AGREEMENT}: another seed gives other latents, so these are not identified"
            );
            warnings.push((WarningKind::NotIdentified, text));
        }
        warnings.extend(self.uncertainty.into_iter().flat_map(|found| self.of_bootstrap(found)));
        warnings
    }

    fn of_bootstrap(&self, uncertainty: &Uncertainty) -> Vec<(WarningKind, String)> {
        let (replicates, mut warnings) = (uncertainty.replicates(), Vec::new());
        if let [first, ..] = uncertainty.failures() {
            let text = format!(
                "{} of {replicates} resamples could not be fitted; they count as 90° in the bound and are absent from the intervals (the first: {})",
                uncertainty.failures().len(),
                first.describe(self.data)
            );
            warnings.push((WarningKind::NotConverged, text));
        }
        if let absent @ [_, ..] = uncertainty.sometimes_absent() {
            let names: Vec<&String> = absent.iter().map(|&j| &self.data.variables()[j]).collect();
            let text = format!(
                "some resamples had too little of {}, and were fitted without; those intervals rest on the others",
                listed(&names)
            );
            warnings.push((WarningKind::Input, text));
        }
        if let count @ 1.. = uncertainty.unconverged() {
            let text = format!("{count} of {replicates} resamples did not converge; they are kept");
            warnings.push((WarningKind::NotConverged, text));
        }
        if let Some(names) = below(uncertainty.stability(), LEAST_STABILITY) {
            let text = format!(
                "the stability of {names} is below {LEAST_STABILITY}: another sample would give other components"
            );
            warnings.push((WarningKind::TiedComponents, text));
        }
        warnings
    }

    /// What the rotation made simple, and the other choice, where there is one.
    pub(super) fn rotated_on(&self) -> Option<(&'static str, &'static str)> {
        self.model.rotated().and(match self.model.fit.traits().rotation_scale {
            RotationScale::Slopes => Some(("slopes", "standardized")),
            RotationScale::Standardized(_) => Some(("standardized", "slopes")),
            _ => None,
        })
    }

    /// How the fit ended and its strongest loadings, for a terminal.
    pub fn text(&self) -> String {
        let (report, description) = (self.model.fit.report(), &self.model.description);
        let stop = match report.stop {
            Stop::Exact => "exact".to_owned(),
            stop => format!("{stop} after {}", counted(report.iterations, "iteration")),
        };
        let mut facts = vec![vec!["stop".to_owned(), stop]];
        let mut state = |name: &str, value: String| facts.push(vec![name.replace('_', " "), value]);
        report
            .guesses
            .iter()
            .for_each(|guess| state(&guess.setting, briefly(guess, &self.data.wording)));
        if let Some((name, other)) = self.rotated_on() {
            state(
                "rotated on",
                self.with_advice(name, &Remedy::set("rotate_on", other), "for another rotation"),
            );
        }
        if report.starts > 1 {
            state(
                "starts",
                format!(
                    "{} of {} reached the best objective",
                    report.starts_agreeing, report.starts
                ),
            );
        }
        if let Some(objective) = report.objective {
            state("objective", significant(objective, 7));
        }
        for (name, &value) in &self.model.statistics() {
            state(
                // Plain `c2` is also the second component's heading.
                if name == "c2" { "c2 statistic" } else { name },
                match name.ends_with("_explained") {
                    true => format!("{:.1}%", 100.0 * value),
                    false if value.fract() == 0.0 && value.abs() < 1e9 => value.to_string(),
                    false => significant(value, 6),
                },
            );
        }
        if let Some(uncertainty) = self.uncertainty {
            let replicates = uncertainty.replicates();
            // At full rank the subspace is everything.
            if let Some(angle) = uncertainty
                .angle_bound()
                .filter(|_| description.rank < self.model.variables().len())
            {
                let degrees = significant(angle.to_degrees(), 3);
                state(
                    "subspace",
                    format!(
                        "within {degrees}° of its large-sample limit (95%, {replicates} resamples)"
                    ),
                );
            }
            let each: Vec<String> =
                uncertainty.stability().iter().map(|s| format!("{s:.2}")).collect();
            state("stability", each.join(" "));
        }
        match self.agreement {
            Some(found) => {
                let each: Vec<String> =
                    found.by_latent().iter().map(|r| format!("{r:.3}")).collect();
                let refits = counted(found.refits(), "refit");
                state(
                    "agreement",
                    format!("{:.3} with {refits}; by latent {}", found.mean(), each.join(" ")),
                );
            }
            None if !description.preparation.tasks.is_empty() => {
                state(
                    "agreement",
                    self.with_advice(
                        "not measured",
                        &Remedy::option_value("refits", 2),
                        "to see whether other seeds find the same latents",
                    ),
                );
            }
            None => {}
        }
        let title = format!("{} at rank {}", description.estimator, description.rank);
        let loadings = self
            .model
            .loadings()
            .map(|loadings| strongest(loadings, &description.preparation.variables));
        let paper = text::section("Cite", self.model.estimator.citation());
        let tables = [loadings, self.communalities(), self.factor_correlations()];
        let tables: String = tables.into_iter().flatten().collect();
        format!("{title}\n{}{tables}{paper}", text::columns(&facts, 2))
    }

    /// Follows `text` with the front end's wording of `remedy` and its `purpose`, if it has that remedy.
    fn with_advice(&self, text: &str, remedy: &Remedy, purpose: &str) -> String {
        match (self.data.wording)(remedy) {
            Some(advice) => format!("{text}; {advice} {purpose}"),
            None => text.to_owned(),
        }
    }

    /// The share of each column's variance that the factors explain, if the fit has standardised loadings.
    fn communalities(&self) -> Option<String> {
        let fit = &*self.model.fit;
        let RotationScale::Standardized(noise) = fit.traits().rotation_scale else { return None };
        let mut shares = Vec::new();
        for ((row, noise), name) in
            fit.loadings()?.row_iter().zip(noise).zip(self.model.variables())
        {
            let common = row.squared_norm_l2();
            shares.push((name, common / (common + noise * noise)));
        }
        let mut title = "Communalities".to_owned();
        if shares.len() > MOST_COMMUNALITIES {
            shares.sort_by(|a, b| a.1.total_cmp(&b.1));
            let median = shares[shares.len() / 2].1;
            let highest = shares[shares.len() - 1].1;
            title = format!("Lowest communalities (median {median:.2}, highest {highest:.2})");
            shares.truncate(COMMUNALITIES_A_LINE);
        }
        let entry = |(name, share): &(&String, f64)| format!("{} {share:.2}", abridged(name));
        let lines: Vec<Vec<String>> = shares
            .chunks(COMMUNALITIES_A_LINE)
            .map(|line| line.iter().map(entry).collect())
            .collect();
        Some(format!("\n{title}\n{}", text::columns(&lines, COMMUNALITIES_A_LINE)))
    }

    /// The lower triangle of the factors' correlations, after an oblique rotation.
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
            let entries = (0..a).map(|b| format!("{:.2}", correlations[(a, b)]));
            lines.push([names[a].clone()].into_iter().chain(entries).collect());
        }
        Some(format!("\nFactor correlations\n{}", text::columns(&lines, 1)))
    }
}

/// `guess` in one line. `report.json` has a long list in full.
fn briefly(guess: &Guess, wording: Wording<'_>) -> String {
    let mut words: Vec<&str> = guess.value.split(',').collect();
    if words.len() <= MOST_GUESSED_WORDS {
        return guess.worded(wording);
    }
    words.sort_unstable();
    let counts = words.chunk_by(|a, b| a == b).map(|alike| format!("{} {}", alike.len(), alike[0]));
    let mut brief = guess.clone();
    brief.value = counts.collect::<Vec<_>>().join(", ");
    brief.worded(wording)
}

fn abridged(name: &str) -> String {
    name.chars().take(24).collect()
}

/// The names of the components whose `values` are below `least`, if any are.
fn below(values: &[f64], least: f64) -> Option<String> {
    let low = values.iter().zip(1..).filter(|(value, _)| **value < least);
    let names: Vec<String> = low.map(|(_, a)| format!("c{a}")).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn strongest(loadings: MatRef<'_, f64>, variables: &[String]) -> String {
    let line = |a: usize| {
        let mut order: Vec<usize> = (0..variables.len()).collect();
        order.sort_by(|&i, &j| loadings[(j, a)].abs().total_cmp(&loadings[(i, a)].abs()));
        let entries = order
            .into_iter()
            .take(MOST_LOADINGS)
            .map(|j| format!("{} {}", abridged(&variables[j]), significant(loadings[(j, a)], 3)));
        std::iter::once(format!("c{}", a + 1)).chain(entries).collect()
    };
    let lines: Vec<Vec<String>> = (0..loadings.ncols()).map(line).collect();
    format!("\nStrongest loadings\n{}", text::columns(&lines, 1 + MOST_LOADINGS))
}
