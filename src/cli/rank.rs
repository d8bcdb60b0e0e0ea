//! `latentkit rank`

use std::path::PathBuf;

use latentkit_estimators::Catalogue;

use super::failure::{Failure, Outcome};
use super::flags::{DataFile, EstimatorFlags, failure_to_fit};
use super::terminal::{self, with_progress};
use crate::output::OutputFolder;
use crate::pipeline::RankSearch;
use crate::report::RankReport;

/// Recommend a rank, and show parallel analysis and the loss on held-out cells beside it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  latentkit rank variance-ignoring survey.csv --out survey-rank")]
pub(super) struct Arguments {
    #[command(flatten)]
    method: EstimatorFlags,
    /// A new or empty folder for the table, the report and the figure
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Try exactly the ranks up to K. By default the search ends once two more ranks bring no gain
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..))]
    max_rank: Option<u16>,
    /// The number of folds of rows
    #[arg(long, value_name = "F", default_value_t = 5, value_parser = clap::value_parser!(u8).range(2..=100))]
    folds: u8,
    /// Also choose `ridge` at the recommended rank, from a grid or from =0.5,1,2
    #[arg(long, value_name = "LIST", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    choose_ridge: Option<Vec<f64>>,
    /// Choose the ridge at this rank, and compare no ranks
    #[arg(long, value_name = "K", requires = "choose_ridge", conflicts_with = "max_rank")]
    rank: Option<usize>,
    #[command(flatten)]
    data: DataFile,
}

pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let Arguments { method, data: file, .. } = arguments;
    let (source, context) = (method.source(file), &method.context());
    let estimator = &*method.build(estimators, (file, &source), None, &[])?;
    let name = estimator.name();
    if estimator.accepts().targets {
        return Err(Failure::Input(format!(
            "`{name}` predicts labels and not cells, so held-out cells cannot choose its rank; it defaults to the number of columns"
        )));
    }
    if arguments.choose_ridge.is_some() && estimator.roles().ridge.is_none() {
        return Err(Failure::Input(format!("`{name}` has no ridge to choose")));
    }
    let data = &source.prepare(estimator, context)?;
    arguments.out.as_deref().map(OutputFolder::claim).transpose()?;

    let search = RankSearch {
        max_rank: arguments.max_rank.map(usize::from),
        folds: Some(arguments.folds.into()),
        ridges: arguments.choose_ridge.clone(),
        rank: arguments.rank,
    };
    let choice = with_progress(context, "choosing", |context| search.run(estimator, data, context))
        .map_err(|error| failure_to_fit(error, estimators))?;
    let report = RankReport::new(&choice, estimator, data);
    report.warnings().iter().for_each(|warning| terminal::warn(warning));
    arguments.out.iter().try_for_each(|folder| report.write(folder))?;
    terminal::print(&report.text())
}
