//! `latentkit transform`

use std::fs;
use std::path::{Path, PathBuf};

use super::failure::{Failure, Outcome};
use super::input::{DataFile, Inputs, component_names};
use super::terminal;
use crate::Catalogue;
use crate::model_file::Model;
use crate::table::{counted, memory};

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
    #[command(flatten)]
    data: DataFile,
}

pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let model = load(&arguments.model, estimators)?;
    let preparation = &model.description.preparation;
    let accepts = estimators.get(&model.description.estimator)?.accepts();
    let inputs = Inputs::like(preparation, accepts, &arguments.data)?;
    if preparation.covariance {
        terminal::warn(
            "the model was fitted to a covariance matrix and knows no means: the rows are taken as centred, and as standardised if that was a correlation matrix",
        );
    }
    let answer = inputs.data().and_then(|rows| match (arguments.predict, arguments.fitted) {
        (true, _) => Ok((model.fit.predict(&rows)?, preparation.tasks.clone())),
        (_, true) => Ok((model.fitted(&rows)?, preparation.variables.clone())),
        _ => Ok((model.scores(&rows)?, component_names(model.description.rank))),
    });
    let (mut values, columns) = answer.map_err(|error| inputs.failure(&error))?;
    if values.ncols() != columns.len() {
        let model = arguments.model.display();
        return Err(Failure::Input(format!(
            "{model}: the model file is damaged: its parts do not fit together"
        )));
    }

    let blank: Vec<usize> =
        (0..values.nrows()).filter(|&i| !values.row(i).is_all_finite()).collect();
    blank.iter().for_each(|&i| values.row_mut(i).fill(f64::NAN));
    if let Some(&first) = blank.first() {
        let (count, first) = (counted(blank.len(), "row"), inputs.values.place(first));
        terminal::warn(&format!("{count} could not be scored and left blank, from {first}"));
    }
    let values = inputs.by_file_row(values);
    terminal::write_results(|out| inputs.write_rows(out, &columns, values.as_ref()))
}

fn load(path: &Path, estimators: &Catalogue) -> Outcome<Model> {
    let path = if path.is_dir() { &path.join("model.json") } else { path };
    let refused = |cause: String| Failure::Input(format!("{}: {cause}", path.display()));
    let unreadable = |error| Failure::file("read", path, &error);
    // Parsed JSON takes about as many bytes as one number for each of its own.
    let size = fs::metadata(path).map_err(unreadable)?.len();
    memory::require(size as f64, memory::available(), || "reading it as a model".to_owned())
        .map_err(|refusal| refused(refusal.0))?;
    Model::from_json(&fs::read(path).map_err(unreadable)?, estimators)
        .map_err(|error| refused(error.to_string()))
}
