//! `latentkit transform`, which applies a saved model to new rows.

use std::path::PathBuf;

use latentkit_estimators::{Catalogue, Table, TableRows};

use super::failure::Outcome;
use super::flags::{DataFlags, Threads};
use super::terminal;
use crate::model_file::Model;
use crate::pipeline::Quantity;

/// Compute the scores of new rows with a saved model, and print them as CSV
#[derive(clap::Args)]
#[command(after_help = "Columns are matched by name, and any others are ignored.\n\n\
    Example:\n  latentkit transform survey-fit/model.json new.csv > new-scores.csv")]
pub(super) struct Arguments {
    /// The file model.json that `latentkit fit` wrote, or the folder that contains it
    model: PathBuf,
    /// Print a supervised model's predictions instead of the scores. These are means for numeric
    /// targets, and probabilities of class 1 for binary targets
    #[arg(long, conflicts_with = "fitted")]
    predict: bool,
    /// Print the fitted value of every cell instead of the scores, including the cells that are
    /// missing
    #[arg(long)]
    fitted: bool,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    data: DataFlags,
}

/// Loads the model, prepares the new rows as the fitted ones were, and prints their scores,
/// predictions or fitted values as CSV.
pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let quantity = match (arguments.predict, arguments.fitted) {
        (true, _) => Quantity::Predictions,
        (_, true) => Quantity::Fitted,
        _ => Quantity::Scores,
    };
    let context = &arguments.threads.context();
    let model = Model::load(&arguments.model, estimators)?;
    let rows = &model.prepare(arguments.data.source(), context)?;
    model.repeat_fit_warnings(rows, context);
    let values = model.evaluate(quantity, rows, context)?;
    let table = Table::from_matrix("", TableRows::Observations, model.headings(quantity), values);
    terminal::write_results(|out| rows.write_csv(&table, out))
}
