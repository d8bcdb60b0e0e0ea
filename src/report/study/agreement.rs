//! How well the agreement of refits, which needs no truth, foretells the MCC.

use std::collections::BTreeMap;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::mcc_spearman;
use latentkit_estimators::words::counted;
use latentkit_studies::{MetricInfo, MetricKind, Row};

use super::arrangement::StudyReport;
use crate::figure::{Axis, Figure, Mark, Panel, Series, colour_of};

/// Agreement from here up is called high.
const HIGH: f64 = 0.95;

/// Every fit's agreement and MCC, by estimator.
pub(super) struct Forecast<'a> {
    metric: &'a MetricInfo,
    /// In the order of the study's other figures.
    fits: Vec<(&'a str, Vec<(f64, f64)>)>,
}

impl<'a> Forecast<'a> {
    /// If the study has `agreement`, against its first kind of MCC.
    pub(super) fn of(report: &StudyReport<'a>) -> Option<Self> {
        let first = |kind| report.design.metrics.iter().find(|metric| metric.kind == kind);
        let metric = first(MetricKind::LatentCorrelation)?;
        let agreement = first(MetricKind::RefitAgreement)?;
        let values_of = |name: &'a str| {
            let keyed = |Row { key, n, replicate, value, .. }: Row<'a>| {
                Some(((key.estimator, key.scenario, key.swept, n, replicate), value?))
            };
            report.results.rows().filter(move |row| row.key.metric == name).filter_map(keyed)
        };
        let agreements: BTreeMap<_, f64> = values_of(&agreement.name).collect();
        let mut fits: BTreeMap<&str, Vec<(f64, f64)>> = BTreeMap::new();
        for (fit, value) in values_of(&metric.name) {
            if let Some(&agreement) = agreements.get(&fit) {
                fits.entry(fit.0).or_default().push((agreement, value));
            }
        }
        let mut fits: Vec<_> = fits.into_iter().collect();
        fits.sort_by_key(|(id, _)| report.design.estimators.iter().position(|other| other == id));
        (!fits.is_empty()).then_some(Self { metric, fits })
    }

    pub(super) fn words(&self) -> String {
        let all: Vec<(f64, f64)> = self.fits.iter().flat_map(|(_, own)| own).copied().collect();
        let [x, y] =
            [0, 1].map(|part| Mat::from_fn(all.len(), 1, |i, _| [all[i].0, all[i].1][part]));
        let ranks = mcc_spearman(x.as_ref(), y.as_ref())
            .ok()
            .and_then(|found| found.pairs.first().copied());
        let side = |words: &str, is_high: bool| {
            let values: Vec<f64> =
                all.iter().filter(|fit| (fit.0 >= HIGH) == is_high).map(|fit| fit.1).collect();
            let good = values.iter().filter(|&&value| value >= HIGH).count();
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            (!values.is_empty()).then(|| format!(
                "With agreement {words}, it is {HIGH} or more in {good} of {}, and {mean:.3} in the mean.",
                counted(values.len(), "fit")
            ))
        };
        let sentences = [
            Some(match ranks {
                Some((.., rho)) => format!(
                    "Agreement has a rank correlation of {rho:.2} with the {}.",
                    self.metric.label
                ),
                None => format!("Agreement against the {}.", self.metric.label),
            }),
            side(&format!("of {HIGH} or more"), true),
            side("below that", false),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub(super) fn figure(&self, title: &str) -> Figure {
        let series = self.fits.iter().enumerate().map(|(style, &(id, ref points))| Series {
            label: id.to_owned(),
            style,
            colour: Some(colour_of(id)),
            mark: Mark::Markers,
            points: points.clone(),
            band: Vec::new(),
        });
        let panel = Panel {
            x: Axis::linear("agreement of refits").at_most(1.0),
            y: Axis::linear(&self.metric.label).at_most(1.0),
            series: series.collect(),
            ..Panel::default()
        };
        let note = format!("A point for each fit. {}", self.words());
        Figure { title: title.to_owned(), note, panels: vec![panel], ..Figure::default() }
    }
}
