//! Reports the choice of a rank or a ridge: as a summary, warnings, CSV tables, `report.json` and a figure.

mod figure;
mod table;

use std::path::Path;

use latentkit_estimators::{
    Candidate, Estimator, RankCriterion, Remedy, Result, Role, Selection, Table,
};
use serde_json::json;

use crate::figure::Figure;
use crate::output::OutputFolder;
use crate::pipeline::{Prepared, RankChoice, RankComparison};

use table::tuned_value;

/// The summary, tables and figure of a [`RankChoice`].
pub struct RankReport<'a> {
    estimator: &'a dyn Estimator,
    data: &'a Prepared<'a>,
    choice: &'a RankChoice,
}

impl<'a> RankReport<'a> {
    /// Makes the report on the `choice` for `estimator` on `data`.
    pub fn new(
        choice: &'a RankChoice,
        estimator: &'a dyn Estimator,
        data: &'a Prepared<'a>,
    ) -> Self {
        Self { estimator, data, choice }
    }

    /// Lists the reasons to doubt the choice: problems with the data or the folds, and an optimum
    /// at the edge of the search.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<String> =
            self.choice.warnings.iter().map(|warning| warning.describe(self.data)).collect();
        if let Some(ranks) = &self.choice.ranks {
            let rank = ranks.recommendation.rank;
            let last_tried = ranks.held_out.candidates().len() - 1;
            // Fits above the true rank often fail, which matters only if their loss decides.
            let is_chosen_by_loss = ranks.recommendation.criterion == RankCriterion::HeldOut;
            if is_chosen_by_loss {
                warnings.extend(self.fold_warnings("rank", &ranks.held_out));
            }
            let may_be_higher = is_chosen_by_loss || rank < ranks.dimensionality.major_factors();
            if rank == last_tried && may_be_higher && ranks.held_out.refusal().is_none() {
                warnings.push(
                    "the recommended rank is the last one tried, so a higher one may be better"
                        .to_owned(),
                );
            }
        }
        if let Some(ridges) = &self.choice.ridges {
            warnings.extend(self.fold_warnings("ridge", ridges));
            if let [first, .., last] = ridges.candidates() {
                for (candidate, edge, direction) in
                    [(first, "first", "lower"), (last, "last", "higher")]
                {
                    if candidate == ridges.recommended() {
                        warnings.push(format!("the recommended ridge is the {edge} one tried, so a {direction} one may be better"));
                    }
                }
            }
        }
        warnings
    }

    /// Warns of cross-validation folds that did not converge, had an infinite loss or failed.
    /// `parameter` names what `selection` varies.
    fn fold_warnings(&self, parameter: &str, selection: &Selection) -> Vec<String> {
        let candidates = selection.candidates();
        let mut warnings = Vec::new();
        let mut warn = |is_affected: fn(&Candidate) -> bool, problem: &str| {
            let affected = candidates.iter().filter(|candidate| is_affected(candidate));
            let values: Vec<String> =
                affected.map(|candidate| tuned_value(candidate).to_string()).collect();
            if !values.is_empty() {
                warnings.push(format!("at {parameter} {} {problem}", values.join(", ")));
            }
        };
        warn(|candidate| candidate.unconverged > 0, "some folds did not converge");
        warn(|candidate| !candidate.loss.is_finite(), "some held-out cell has an infinite loss");
        if let Some(error) = candidates.iter().find_map(|candidate| candidate.failures.first()) {
            let problem = format!(
                "some folds could not be fitted, and are scored at rank 0 ({})",
                error.describe(self.data)
            );
            warn(|candidate| !candidate.failures.is_empty(), &problem);
        }
        warnings
    }

    /// Formats the candidates and the recommendation for a terminal.
    pub fn text(&self) -> String {
        let mut parts: Vec<String> = self
            .choice
            .guesses
            .iter()
            .map(|guess| format!("{}: {}\n", guess.setting, guess.worded(&self.data.wording)))
            .collect();
        if let Some(ranks) = &self.choice.ranks {
            parts.push(format!(
                "{}\n{}\n",
                table::ranks_text(ranks),
                self.rank_recommendation(ranks)
            ));
        }
        if let Some(ridges) = &self.choice.ridges {
            let best = ridges.recommended();
            let table = table::ridges_text(ridges);
            let setting = self.estimator.name_of(Role::Ridge).unwrap_or_default();
            let remedy = Remedy::set(&setting, tuned_value(best));
            let advice = (self.data.wording)(&remedy).unwrap_or_else(|| remedy.to_string());
            parts.push(format!("{table}\nRecommended at rank {}: {advice}\n", best.rank));
        }
        parts.join("\n")
    }

    /// States the recommended rank and its reason, and the ranks that the other criteria give.
    fn rank_recommendation(&self, ranks: &RankComparison) -> String {
        let rank = ranks.recommendation.rank;
        let parallel = ranks.dimensionality.parallel_analysis();
        let association = parallel.association();
        let minor_factors =
            ranks.dimensionality.significant_factors() - ranks.dimensionality.major_factors();
        let reason = match (ranks.recommendation.criterion, rank, minor_factors) {
            (RankCriterion::MajorFactors, 0, _) => {
                format!("The {association} are no larger than expected by chance.")
            }
            (RankCriterion::MajorFactors, _, 0) => {
                format!("That is the number of factors in the {association}.")
            }
            (RankCriterion::MajorFactors, ..) => {
                format!(
                    "That is the number of major factors in the {association}, which also have {minor_factors} minor."
                )
            }
            (_, 0, _) => {
                "No factor predicts held-out cells better than the column means do.".to_owned()
            }
            _ => "Higher ranks predict held-out cells little or no better.".to_owned(),
        };
        let at_least =
            if parallel.rank() == parallel.eigenvalues().len() { "at least " } else { "" };
        let held_out = ranks.held_out.recommended().rank;
        let parsimonious = ranks.held_out.parsimonious().rank;
        let alternative = if parsimonious == held_out {
            String::new()
        } else {
            format!(", or {parsimonious} if small gains are ignored")
        };
        let mut text = format!(
            "Recommended rank: {rank}. {reason}\n\
             For comparison, parallel analysis gives {at_least}{}. The held-out loss gives {held_out}{alternative}.",
            parallel.rank(),
        );
        if let Some(error) = ranks.held_out.refusal() {
            text += &format!("\nThe search ended because {}.", error.describe(self.data));
        }
        text
    }

    /// Plots the eigenvalues and the held-out losses.
    pub fn figure(&self) -> Figure {
        figure::figure(self.choice, self.estimator.name())
    }

    /// Writes the tables, the figure and `report.json` to the new or empty `folder`.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = OutputFolder::claim(folder.as_ref())?;
        for table in self.tables() {
            folder.write_csv(&table.name, &table.columns, |_| Vec::new(), table.values.as_ref())?;
        }
        folder.write("report.json", self.json())?;
        folder.write_figure("figure", &self.figure())
    }

    /// Returns the tables `rank` and `ridge`, each if that parameter was compared. Their first column is its value.
    pub fn tables(&self) -> Vec<Table> {
        table::numeric_tables(self.choice)
    }

    /// Returns the contents of `report.json`.
    fn json(&self) -> String {
        let input_warnings = self.data.warnings().map(|text| self.data.without_folders(text));
        let ranks = self.choice.ranks.as_ref();
        let parallel = ranks.map(|ranks| ranks.dimensionality.parallel_analysis());
        let report = json!({
            "estimator": self.estimator.name(),
            "rows": self.data.values.sheet.rows,
            "columns": self.data.values.sheet.columns(),
            "recommended_rank": ranks.map(|ranks| ranks.recommendation.rank),
            "criterion": ranks.map(|ranks| ranks.recommendation.criterion),
            "association": parallel.map(|parallel| parallel.association()),
            "significant_factors": ranks.map(|ranks| ranks.dimensionality.significant_factors()),
            "held_out_rank": ranks.map(|ranks| ranks.held_out.recommended().rank),
            "parsimonious_rank": ranks.map(|ranks| ranks.held_out.parsimonious().rank),
            "parallel_analysis_rank": parallel.map(|parallel| parallel.rank()),
            "recommended_ridge": self.choice.ridges.as_ref().and_then(|ridges| ridges.recommended().ridge),
            "warnings": input_warnings.chain(self.warnings()).collect::<Vec<String>>(),
            "guesses": self.choice.guesses,
            "settings": self.estimator.settings(),
            "read": self.data.frames().map(|file| self.data.without_folders(&file.summary)).collect::<Vec<_>>(),
            "program_version": env!("CARGO_PKG_VERSION"),
        });
        format!("{report:#}\n")
    }
}
