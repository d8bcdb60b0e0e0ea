//! A metric in another program.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Estimate, Result};

use super::answer::{Line, parse_finite};
use super::program::{Program, Request};
use crate::files::number_text;
use crate::metrics::{Metric, Scored};
use crate::models::Sample;

impl Metric for Program {
    fn name(&self) -> &str {
        &self.spec.id
    }

    /// Sends the truth and the fit's results to the program in a `score` request, with the training
    /// data if the metric asked for it. It returns the program's value, or `None` if that answers
    /// `skip`.
    fn score(&self, scored: &Scored<'_>) -> Result<Option<f64>> {
        let Scored { sample, fit, true_rank, .. } = scored;
        let scores = scored.held_out_scores().and_then(Result::ok);
        let predictions = scored.held_out_predictions().and_then(Result::ok);
        let available = [
            ("values", self.spec.wants_data.then(|| sample.values())),
            ("latents", sample.latents().filter(|_| self.spec.wants_data)),
            ("true_basis", sample.basis()),
            ("true_loadings", sample.loadings()),
            ("true_latents", sample.held_out().and_then(Sample::latents)),
            ("true_targets", sample.held_out().and_then(Sample::targets)),
            ("basis", fit.basis()),
            ("loadings", fit.loadings()),
            ("scores", scores),
            ("predictions", predictions.as_ref().map(Mat::as_ref)),
        ];

        let mut header = format!("n {}\ntrue_rank {true_rank}\n", sample.values().nrows());
        if let Some(rank) = fit.rank() {
            header += &format!("rank {rank}\n");
        }
        let mut matrices = Vec::new();
        for (name, matrix) in available {
            if let Some(matrix) = matrix {
                header += &format!("matrix.{name} {} {}\n", matrix.nrows(), matrix.ncols());
                matrices.push(matrix);
            }
        }
        let line = |prefix: &str, estimate: &Estimate| {
            format!("{prefix}.{} {}\n", estimate.full_name(), number_text(estimate.value))
        };
        for parameter in sample.parameters() {
            header += &line("parameter", parameter);
        }
        // The estimates that belong to a component are the loadings, which go as a matrix.
        for estimate in scored.estimates()?.iter().filter(|estimate| estimate.component.is_none()) {
            header += &line("estimate", estimate);
        }

        let request = Request { kind: "score", header, matrices: &matrices, expected_numbers: 1 };
        let reply = self.ask(&request, |lines| match lines {
            [Line { key: "value", value }] => parse_finite(value).map(Some),
            [Line { key: "skip", .. }] => Ok(None),
            _ => Err("it must be one line, `value` and a number, or `skip`".to_owned()),
        })?;
        Ok(reply.answer)
    }
}
