//! `latentkit study plan`, which works out a study's theory and runs no replicate.

use std::path::PathBuf;

use latentkit_studies::{Plan, Registry, RunOptions};

use super::selection::StudyChoice;
use super::signals::Interruption;
use crate::cli::failure::Outcome;
use crate::cli::terminal;
use crate::report::PlanReport;

/// Predict the results of a study from asymptotic theory, without running any replicates
///
/// For each estimator, the command gives the large-sample limit of its error, its variance, its
/// efficiency and the sample size needed to reach a target error. If the study has `model =
/// "saved"`, it simulates from a model that you fitted, so the command gives sample sizes for data
/// like your own.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  latentkit study plan unequal-noise
  latentkit study plan mine.toml --error 0.02 --out plan")]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: StudyChoice,
    /// The target mean error, for which the required sample size is computed
    #[arg(long, value_name = "E", default_value_t = Plan::DEFAULT_ERROR, allow_negative_numbers = true)]
    error: f64,
    /// The folder for theory.csv. It must be new or empty, or contain an earlier plan. Without it,
    /// the results are only printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The number of scenarios to compute in parallel. The results do not depend on it [default:
    /// all cores]
    #[arg(long, value_name = "T", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
}

pub(super) fn run(arguments: &Arguments, registry: &Registry) -> Outcome {
    let study = arguments.selection.study(registry)?;
    if let Some(out) = &arguments.out {
        PlanReport::claim_folder(out)?;
    }
    let mut options = RunOptions::default();
    options.threads = arguments.threads.map_or(0, usize::from);
    options.allow_commands = arguments.selection.allow_commands;
    let interruption = Interruption::watch(&options.cancel);
    let plan = study.plan(arguments.error, &options);
    interruption.end_if_signalled(None);
    let plan = plan?;
    let report = PlanReport::new(&plan);
    if let Some(out) = &arguments.out {
        report.write(out)?;
    }
    terminal::print(&report.text())
}
