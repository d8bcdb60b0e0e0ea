//! A metric in another program.

use latentkit_estimators::faer::{Mat, MatRef};
use latentkit_estimators::{Estimate, Result};

use super::program::{Program, finite};
use crate::files::number_text;
use crate::metrics::{Metric, Scored};
use crate::models::Sample;

impl Metric for Program {
    fn name(&self) -> &str {
        &self.spec.id
    }

    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>> {
        let (sample, fit, held_out) = (scored.sample, scored.fit, scored.sample.held_out());
        let (scores, predictions) = (
            scored.held_out_scores().and_then(Result::ok),
            scored.held_out_predictions().and_then(Result::ok),
        );
        let named = [
            ("values", self.spec.wants_data.then(|| sample.values())),
            ("latents", sample.latents().filter(|_| self.spec.wants_data)),
            ("true_basis", sample.basis()),
            ("true_loadings", sample.loadings()),
            ("true_latents", held_out.and_then(Sample::latents)),
            ("true_targets", held_out.and_then(Sample::targets)),
            ("basis", fit.basis()),
            ("loadings", fit.loadings()),
            ("scores", scores),
            ("predictions", predictions.as_ref().map(Mat::as_ref)),
        ];
        let (names, matrices): (Vec<&str>, Vec<MatRef<'_, f64>>) =
            named.into_iter().filter_map(|(name, matrix)| Some((name, matrix?))).unzip();
        let shapes = names
            .iter()
            .zip(&matrices)
            .map(|(name, matrix)| format!("matrix.{name} {} {}\n", matrix.nrows(), matrix.ncols()));
        let line = |kind: &'static str| {
            move |estimate: &Estimate| {
                format!("{kind}.{} {}\n", estimate.full_name(), number_text(estimate.value))
            }
        };
        let estimates = scored.estimates()?;
        let estimates =
            estimates.iter().filter(|estimate| estimate.component.is_none()).map(line("estimate"));
        let rank = fit.rank().map(|rank| format!("rank {rank}\n")).unwrap_or_default();
        let header: String = shapes
            .chain(sample.parameters().iter().map(line("parameter")))
            .chain(estimates)
            .collect();
        self.ask(
            (
                "score",
                &format!(
                    "n {}\ntrue_rank {}\n{rank}{header}",
                    sample.values().nrows(),
                    scored.true_rank
                ),
            ),
            &matrices,
            1,
            |lines| match lines {
                [("value", text)] => finite(text).map(Some),
                [("skip", _)] => Ok(None),
                _ => Err("it must be one line, `value` and a number, or `skip`".to_owned()),
            },
        )
    }
}
