//! Assembles a study's figures, and applies the user's options to them.

use latentkit_studies::figure_options::{FigureOptions, Measure, Wording};

use super::agreement::AgreementSummary;
use super::arrangement::StudyReport;
use super::figure::{self, BAND_ERRORS, MAX_PANELS};
use super::measure_figure::MeasureRow;
use super::zipper;
use crate::figure::{Figure, Panel};

/// The measures that are drawn by default if no metric has a value.
const FALLBACK_MEASURES: [Measure; 3] = [Measure::Bias, Measure::EmpiricalSe, Measure::Coverage];

/// Each metric or measure gets a row of its own if that has at most this many panels.
const MAX_ROW_LENGTH: usize = 5;

impl StudyReport<'_> {
    /// Every figure that applies, each with the stem of its file name: `figure`, `zipper`,
    /// `agreement` and `time`.
    pub fn figures(&self) -> Vec<(&'static str, Figure)> {
        let agreement = AgreementSummary::new(self).map(|agreement| agreement.figure(self));
        let others = [("zipper", zipper::figure(self)), ("agreement", agreement)];
        let mut figures = vec![("figure", self.figure())];
        figures.extend(
            others
                .into_iter()
                .filter_map(|(stem, figure)| Some((stem, self.styled_alike(figure?)))),
        );
        figures.extend(self.time_figure().map(|figure| ("time", figure)));
        figures
    }

    /// Plots the results, with a panel for each scenario and metric or measure, and a curve for each estimator.
    pub fn figure(&self) -> Figure {
        let metric_count = figure::plotted_metrics(self).len();
        let mut measures = self.chosen_measures();
        if metric_count == 0 && measures.is_empty() {
            measures.extend(FALLBACK_MEASURES);
        }
        let mut measure_rows = MeasureRow::all(self, &measures);
        let total = metric_count * self.facets.len()
            + measure_rows.iter().map(MeasureRow::facet_count).sum::<usize>();
        measure_rows.truncate(MAX_PANELS);
        let max_facets = (MAX_PANELS / (metric_count + measure_rows.len()).max(1)).max(1);

        let mut rows = figure::metric_rows(self, max_facets);
        let mut notes = Vec::new();
        if metric_count > 0 {
            notes = figure::metric_notes(self, &rows.concat());
        } else {
            notes.push(format!("Bands and bars are ±{BAND_ERRORS} Monte Carlo standard errors."));
        }
        rows.extend(measure_rows.iter().map(|row| row.panels(max_facets)));
        let length = rows.first().map_or(0, Vec::len);
        let is_grid = rows.len() > 1 && rows.iter().all(|row| row.len() == length);
        let columns = if is_grid && (2..=MAX_ROW_LENGTH).contains(&length) { length } else { 0 };
        let panels: Vec<Panel> = rows.into_iter().flatten().collect();
        let shown = panels.len();
        // The curves already have the chosen colours.
        let options = FigureOptions { colours: None, ..self.options.clone() };
        Figure { columns, notes, options, ..Figure::new(&self.design.title, panels) }
            .note_if(
                measure_rows.iter().any(|row| row.is_averaged),
                "For a family of estimands, each performance measure is averaged over the family.",
            )
            .note_if(
                measure_rows.iter().any(|row| row.ideal().is_some()),
                "The grey dotted line is the nominal value.",
            )
            .note_if(shown < total, format!("Only {shown} of the {total} panels are shown."))
    }

    /// The user's label of the vertical axis, if the metric or measure of this `name` is the first that is drawn.
    /// On any other it would name the wrong quantity.
    pub(super) fn y_label_for(&self, name: &str) -> Option<&str> {
        let label = self.options.y_label.as_deref()?;
        let first = match figure::plotted_metrics(self).first() {
            Some(metric) => metric.name.as_str(),
            None => self.chosen_measures().first().unwrap_or(&FALLBACK_MEASURES[0]).name(),
        };
        (name == first).then_some(label)
    }

    /// Plots the first metric against the time of a fit. Returns `None` if the times are unknown.
    pub fn time_figure(&self) -> Option<Figure> {
        figure::time_figure(self).map(|figure| self.styled_alike(figure))
    }

    /// Gives a further `figure` the size and the look of the main one. The user's own title, caption,
    /// columns and aspect are for that one alone.
    fn styled_alike(&self, figure: Figure) -> Figure {
        let if_usual = |wording: &Option<Wording>| {
            wording.clone().filter(|wording| matches!(wording, Wording::Usual(_)))
        };
        let options = FigureOptions {
            title: if_usual(&self.options.title),
            caption: if_usual(&self.options.caption),
            columns: 0,
            aspect: None,
            colours: None,
            ..self.options.clone()
        };
        Figure { options, ..figure }
    }
}
