//! Metrics of a fit's estimated latents and predicted labels.
//!
//! All but `AGREEMENT` compare them with the truth on held-out rows, which no estimator has seen.
//! `AGREEMENT` compares the fit with refits of the same training data.

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Agreement, Result, accuracy, latent_r2, mcc, mcc_spearman, r2};

use super::loadings::population_mcc;
use super::metric::{BuiltIn, Goal, MetricKind, OfLoadings, Scored, Target};

const HELD_OUT: BuiltIn = BuiltIn { needs_held_out: true, ..BuiltIn::DEFAULTS };

/// The mean absolute correlation of true and estimated latents, under the best one-to-one matching.
pub(super) static MCC: BuiltIn = BuiltIn {
    name: "mcc",
    kind: MetricKind::LatentCorrelation,
    label: "MCC",
    goal: Some(Goal::One),
    score: |scored| compare_latents(scored, |truth, scores| Ok(mcc(truth, scores)?.mcc)),
    of_loadings: Some(OfLoadings { target: Target::Mixing, value: population_mcc }),
    ..HELD_OUT
};

/// The MCC on rows whose latents are independent, where correlation between latents cannot inflate it.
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

/// The MCC with Spearman's rank correlation in place of Pearson's.
pub(super) static MCC_SPEARMAN: BuiltIn = BuiltIn {
    name: "mcc_spearman",
    kind: MetricKind::LatentCorrelation,
    label: "MCC by ranks",
    goal: Some(Goal::One),
    score: |scored| compare_latents(scored, |truth, scores| Ok(mcc_spearman(truth, scores)?.mcc)),
    ..HELD_OUT
};

/// The agreement of the fit with refits under other seeds. It uses no truth, so a study can test how well
/// it predicts the metrics that do.
pub(super) static AGREEMENT: BuiltIn = BuiltIn {
    name: "agreement",
    kind: MetricKind::RefitAgreement,
    label: "agreement of refits",
    score: |Scored { estimator, fit, data, context, .. }| {
        Some(Agreement::new(*estimator, *fit, data, REFITS, context).map(|found| found.mean()))
    },
    ..BuiltIn::DEFAULTS
};

/// The number of refits behind `agreement`. Each costs as much as the fit itself.
const REFITS: usize = 2;

/// How well the true latents are predicted by a linear regression on the estimated ones.
pub(super) static LATENT_R2: BuiltIn = BuiltIn {
    name: "latent_r2",
    label: "latent R²",
    range: (f64::MIN, 1.0),
    score: |scored| compare_latents(scored, latent_r2),
    ..HELD_OUT
};

/// The R² of the predicted labels, unless all the labels are 0 or 1.
pub(super) static R2: BuiltIn = BuiltIn {
    name: "r2",
    label: "label R²",
    range: (f64::MIN, 1.0),
    score: |scored| compare_labels(scored, false, r2),
    ..HELD_OUT
};

/// The fraction of labels that are predicted correctly, if all the labels are 0 or 1.
pub(super) static ACCURACY: BuiltIn = BuiltIn {
    name: "accuracy",
    label: "label accuracy",
    score: |scored| {
        compare_labels(scored, true, |labels, probabilities| Ok(accuracy(labels, probabilities)))
    },
    ..HELD_OUT
};

type Comparison = fn(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<f64>;

/// Applies `compare` to the true and the estimated latents of the held-out rows. It is `None` if
/// the sample has no held-out latents.
fn compare_latents(scored: &Scored<'_>, compare: Comparison) -> Option<Result<f64>> {
    let latents = scored.sample.held_out()?.latents()?;
    Some(scored.held_out_scores()?.and_then(|scores| compare(latents, scores)))
}

/// Applies `compare` to the true and the predicted labels of the held-out rows. It is `None` if
/// there are no such labels, or if `binary` is not the same as whether they are all 0 or 1.
fn compare_labels(scored: &Scored<'_>, binary: bool, compare: Comparison) -> Option<Result<f64>> {
    let labels = scored.sample.held_out()?.targets()?;
    let are_binary = labels.col_iter().all(|task| task.iter().all(|&y| y == 0.0 || y == 1.0));
    if are_binary != binary {
        return None;
    }
    let predictions = scored.held_out_predictions()?;
    Some(predictions.and_then(|predictions| compare(labels, predictions.as_ref())))
}
