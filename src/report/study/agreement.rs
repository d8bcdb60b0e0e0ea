//! Summarises how well the agreement between refits, which needs no ground truth, predicts the MCC.
//!
//! The MCC is the mean absolute correlation of the estimated and the true latents under the best
//! one-to-one matching. Agreement is the same measure between a fit and its refits under other
//! seeds.

use std::collections::BTreeMap;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::mcc_spearman;
use latentkit_estimators::words::counted;
use latentkit_studies::{MetricKind, Row};

use super::arrangement::StudyReport;
use crate::figure::{Axis, Figure, Mark, Panel, Point, Series};

/// An agreement or an MCC counts as high from this value up.
const HIGH: f64 = 0.95;

pub(super) struct AgreementSummary<'a> {
    /// The label of the MCC metric that agreement is compared with.
    mcc_label: &'a str,
    /// Each estimator's id with the (agreement, MCC) of its fits, in the order of the study's other figures.
    by_estimator: Vec<(&'a str, Vec<Point>)>,
}

impl<'a> AgreementSummary<'a> {
    /// Pairs each fit's agreement with its value of the study's first MCC metric. Returns `None` if no fit has both.
    pub(super) fn new(report: &StudyReport<'a>) -> Option<Self> {
        let first_metric = |kind| report.design.metrics.iter().find(|metric| metric.kind == kind);
        let mcc_metric = first_metric(MetricKind::LatentCorrelation)?;
        let agreement_metric = first_metric(MetricKind::RefitAgreement)?;
        let values_by_fit = |metric: &'a str| {
            let rows = report.results.rows().filter(move |row| row.key.metric == metric);
            rows.filter_map(|Row { key, n, replicate, value, .. }: Row<'a>| {
                Some(((key.estimator, key.scenario, key.swept, n, replicate), value?))
            })
        };
        let agreements: BTreeMap<_, f64> = values_by_fit(&agreement_metric.name).collect();
        let mut points: BTreeMap<&str, Vec<Point>> = BTreeMap::new();
        for (fit @ (estimator, ..), mcc) in values_by_fit(&mcc_metric.name) {
            if let Some(&agreement) = agreements.get(&fit) {
                points.entry(estimator).or_default().push((agreement, mcc));
            }
        }
        let mut by_estimator = Vec::from_iter(points);
        by_estimator
            .sort_by_key(|(id, _)| report.design.estimators.iter().position(|other| other == id));
        (!by_estimator.is_empty()).then_some(Self { mcc_label: &mcc_metric.label, by_estimator })
    }

    /// States the rank correlation of agreement and MCC, and the MCC of the fits with high and with low agreement.
    pub(super) fn text(&self) -> String {
        let label = self.mcc_label;
        let fits: Vec<Point> =
            self.by_estimator.iter().flat_map(|(_, fits)| fits).copied().collect();
        let agreements = Mat::from_fn(fits.len(), 1, |i, _| fits[i].0);
        let mccs = Mat::from_fn(fits.len(), 1, |i, _| fits[i].1);
        let matching = mcc_spearman(agreements.as_ref(), mccs.as_ref()).ok();
        let mut text = match matching.and_then(|matching| matching.pairs.first().copied()) {
            Some((.., rho)) => {
                format!("Agreement has a rank correlation of {rho:.2} with the {label}.")
            }
            None => format!("The rank correlation of agreement with the {label} is undefined."),
        };
        for (is_high, relation) in [(true, "at least"), (false, "below")] {
            let group = fits.iter().filter(|&&(agreement, _)| (agreement >= HIGH) == is_high);
            let mccs: Vec<f64> = group.map(|&(_, mcc)| mcc).collect();
            if !mccs.is_empty() {
                let high_count = mccs.iter().filter(|&&mcc| mcc >= HIGH).count();
                let mean = mccs.iter().sum::<f64>() / mccs.len() as f64;
                text += &format!(
                    " Where agreement is {relation} {HIGH}, the {label} has a mean of {mean:.3} and reaches {HIGH} in {high_count} of {}.",
                    counted(mccs.len(), "fit")
                );
            }
        }
        text
    }

    /// Plots each fit's MCC against its agreement.
    pub(super) fn figure(&self, report: &StudyReport<'_>) -> Figure {
        let drawn = self
            .by_estimator
            .iter()
            .enumerate()
            .filter(|(_, (id, _))| report.options.draws_estimator(id));
        let series = drawn.map(|(style, &(id, ref fits))| Series {
            colour: report.curves.iter().find(|curve| curve.id == id).map(|curve| curve.colour),
            ..Series::new(Mark::Markers, style, fits.clone())
                .with_label(report.options.legend.get(id).map_or(id, String::as_str))
        });
        let x = Axis::linear("agreement of refits").bounded_above(1.0);
        let y = Axis::linear(self.mcc_label).bounded_above(1.0);
        Figure::new(&report.design.title, vec![Panel::new("", x, y, series.collect())])
            .note("Each point is one fit.")
            .note(self.text())
    }
}
