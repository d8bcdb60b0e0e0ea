//! `latentkit rank`, which recommends a rank or a ridge penalty.

use std::path::PathBuf;

use latentkit_estimators::Catalogue;

use super::failure::Outcome;
use super::flags::{DataFlags, EstimatorFlags};
use super::terminal::{self, with_progress};
use crate::output::OutputFolder;
use crate::pipeline::{RankRequest, RankSearch};

/// Recommend a rank, and show parallel analysis and the cross-validated loss beside it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  latentkit rank variance-ignoring survey.csv --out survey-rank")]
pub(super) struct Arguments {
    #[command(flatten)]
    estimator: EstimatorFlags,
    /// A new or empty folder for the table, the report and the figure
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Try exactly the ranks up to K. By default the search ends once two more ranks bring no gain
    #[arg(long, value_name = "K")]
    max_rank: Option<usize>,
    /// The number of cross-validation folds [default: 5]
    #[arg(long, value_name = "F")]
    folds: Option<usize>,
    /// Also choose `ridge` at the recommended rank, from a grid or from a list such as =0.5,1,2
    #[arg(long, value_name = "LIST", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    choose_ridge: Option<Vec<f64>>,
    /// Choose the ridge at this rank, and compare no ranks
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
