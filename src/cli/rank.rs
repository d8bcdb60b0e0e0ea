//! `latentkit rank`, which recommends a rank or a ridge penalty.

use std::path::PathBuf;

use latentkit_estimators::Catalogue;

use super::failure::Outcome;
use super::flags::{DataFlags, EstimatorFlags};
use super::terminal::{self, with_progress};
use crate::output::OutputFolder;
use crate::pipeline::{RankRequest, RankSearch};

/// Recommend a rank (the number of factors or components) for your data
///
/// The command also shows the results of parallel analysis and the cross-validated loss on held-out
/// cells, so that you can compare them with the recommendation.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  latentkit rank variance-ignoring survey.csv --out survey-rank")]
pub(super) struct Arguments {
    #[command(flatten)]
    estimator: EstimatorFlags,
    /// A new or empty folder for the table, the report and the figure. Without it, the results are
    /// only printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Try every rank up to K. By default, the search stops when two further ranks bring no
    /// improvement
    #[arg(long, value_name = "K")]
    max_rank: Option<usize>,
    /// The number of cross-validation folds [default: 5]
    #[arg(long, value_name = "F")]
    folds: Option<usize>,
    /// Also choose the penalty `ridge` by cross-validation at the recommended rank. The candidates
    /// come from a default grid, or from a list such as --choose-ridge=0.5,1,2
    #[arg(long, value_name = "LIST", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    choose_ridge: Option<Vec<f64>>,
    /// With --choose-ridge, choose the penalty at rank K instead of comparing ranks
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    #[command(flatten)]
    data: DataFlags,
}

/// Compares the candidate ranks or ridges, prints the warnings and the summary, and writes the
/// report if `--out` is given.
pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let flags = &arguments.estimator;
    let context = &flags.context();
    let request = RankRequest {
        estimator: flags.name.clone(),
        settings: flags.settings(estimators)?,
        source: flags.source(&arguments.data),
        search: RankSearch {
            max_rank: arguments.max_rank,
            folds: arguments.folds,
            ridges: arguments.choose_ridge.clone(),
            rank: arguments.rank,
        },
    };
    let prepared = request.prepare(estimators, context)?;
    // An unusable folder is refused before the search.
    if let Some(folder) = &arguments.out {
        OutputFolder::claim(folder)?;
    }

    let output = with_progress(context, "choosing", |context| prepared.search(context))?;
    let report = output.report();
    report.warnings().iter().for_each(|warning| terminal::warn(warning));
    if let Some(folder) = &arguments.out {
        report.write(folder)?;
    }
    terminal::print(&report.text())
}
