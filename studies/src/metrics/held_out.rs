//! Latents and labels, on rows that no estimator has seen.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Agreement, Result, accuracy, latent_r2, mcc, mcc_spearman, r2};

use super::metric::{BuiltIn, Goal, MetricKind, Scored};

const HELD_OUT: BuiltIn = BuiltIn { needs_held_out: true, ..BuiltIn::SHARE };

pub(super) static MCC: BuiltIn = BuiltIn {
    name: "mcc",
    kind: MetricKind::LatentCorrelation,
    label: "MCC",
    goal: Some(Goal::One),
    score: |scored| of_latents(scored, |truth, scores| Ok(mcc(truth, scores)?.mcc)),
    ..HELD_OUT
};

pub(super) static MCC_INDEPENDENT: BuiltIn = BuiltIn {
    name: "mcc_independent",
    kind: MetricKind::LatentCorrelation,
    label: "MCC on independent latents",
    goal: Some(Goal::One),
    score: |scored| {
        let rows = scored.sample.independent()?;
        let latents = rows.latents()?;
        Some(scored.scores_of(rows).and_then(|scores| Ok(mcc(latents, scores.as_ref())?.mcc)))
    },
    ..HELD_OUT
};

pub(super) static MCC_SPEARMAN: BuiltIn = BuiltIn {
    name: "mcc_spearman",
    kind: MetricKind::LatentCorrelation,
    label: "MCC by ranks",
    goal: Some(Goal::One),
    score: |scored| of_latents(scored, |truth, scores| Ok(mcc_spearman(truth, scores)?.mcc)),
    ..HELD_OUT
};

/// It sees no truth, and is here to be held against the metrics that do.
pub(super) static AGREEMENT: BuiltIn = BuiltIn {
    name: "agreement",
    kind: MetricKind::RefitAgreement,
    label: "agreement of refits",
    score: |Scored { estimator, fit, data, context, .. }| {
        Some(Agreement::of(*estimator, *fit, data, REFITS, context).map(|found| found.mean()))
    },
    ..BuiltIn::SHARE
};

const REFITS: usize = 2;

pub(super) static LATENT_R2: BuiltIn = BuiltIn {
    name: "latent_r2",
    label: "latent R²",
    range: (f64::MIN, 1.0),
    score: |scored| of_latents(scored, latent_r2),
    ..HELD_OUT
};

pub(super) static R2: BuiltIn = BuiltIn {
    name: "r2",
    label: "label R²",
    range: (f64::MIN, 1.0),
    score: |scored| of_labels(scored, false, r2),
    ..HELD_OUT
};

pub(super) static ACCURACY: BuiltIn = BuiltIn {
    name: "accuracy",
    label: "label accuracy",
    score: |scored| of_labels(scored, true, |labels, chances| Ok(accuracy(labels, chances))),
    ..HELD_OUT
};

type Comparison = fn(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<f64>;

fn of_latents(scored: &Scored<'_>, compare: Comparison) -> Option<Result<f64>> {
    let latents = scored.sample.held_out()?.latents()?;
    Some(scored.held_out_scores()?.and_then(|scores| compare(latents, scores)))
}

fn of_labels(scored: &Scored<'_>, binary: bool, compare: Comparison) -> Option<Result<f64>> {
    let labels = scored.sample.held_out()?.targets()?;
    let are_binary = labels.col_iter().all(|task| task.iter().all(|&y| y == 0.0 || y == 1.0));
    (are_binary == binary).then_some(())?;
    Some(
        scored
            .held_out_predictions()?
            .and_then(|predictions| compare(labels, predictions.as_ref())),
    )
}
