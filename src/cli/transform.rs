//! `latentkit transform`

use std::path::PathBuf;

use latentkit_estimators::words::counted;
use latentkit_estimators::{Catalogue, Table, TableRows};

use super::failure::Outcome;
use super::flags::DataFile;
use super::terminal;
use crate::model_file::Model;

/// Score new rows with a saved model, as CSV on standard output
#[derive(clap::Args)]
#[command(after_help = "Columns are matched by name, and any others are ignored.\n\n\
    Example:\n  latentkit transform survey-fit/model.json new.csv > new-scores.csv")]
pub(super) struct Arguments {
    /// The model.json that `fit` wrote, or its folder
    model: PathBuf,
    /// Give a supervised model's predicted labels instead: means, or probabilities of class 1
    #[arg(long, conflicts_with = "fitted")]
    predict: bool,
    /// Give the fitted value of every cell instead, missing ones too
    #[arg(long)]
    fitted: bool,
    /// Threads to use; 0 is all cores. Results do not depend on it
    #[arg(long, value_name = "T", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=1024))]
    threads: u16,
    #[command(flatten)]
    data: DataFile,
}

pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let (model, context) = (
        Model::load(&arguments.model, estimators)?,
        &terminal::context().with_threads(arguments.threads.into()),
    );
    let rows = &model.prepare(arguments.data.source(), context)?;
    let (values, headings) = match (arguments.predict, arguments.fitted) {
        (true, _) => (model.predict(rows, context)?, model.tasks().to_vec()),
        (_, true) => (model.fitted(rows, context)?, model.variables().to_vec()),
        _ => (model.scores(rows, context)?, Table::components(model.rank())),
    };
    model.warnings_for(rows, context)?.iter().for_each(|warning| terminal::warn(warning));
    let is_blank = |&i: &usize| values.row(rows.values.origin(i)).has_nan();
    let blank: Vec<usize> = (0..rows.values.sheet.rows).filter(is_blank).collect();
    if let Some(&first) = blank.first() {
        let (count, first) = (counted(blank.len(), "row"), rows.values.place(first));
        terminal::warn(&format!("{count} could not be scored and left blank, from {first}"));
    }
    let table = Table::from_matrix("", TableRows::Observations, headings, values);
    terminal::write_results(|out| rows.write_csv(&table, out))
}
