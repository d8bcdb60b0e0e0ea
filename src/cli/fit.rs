//! `latentkit fit`, which fits an estimator to a file and reports the result.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use latentkit_estimators::{Catalogue, Context, Error, ErrorKind, Rotation};

use super::failure::{Failure, Outcome};
use super::flags::{DataFlags, EstimatorFlags};
use super::remedies::as_flags;
use super::terminal::{self, with_progress};
use crate::output::OutputFolder;
use crate::pipeline::{Cells, Colouring, FitRequest, Prepared};
use crate::report::{OptionalFiles, require_images};
use crate::table::file_and_sheet;

/// Fit an estimator to your data
///
/// The command prints a summary of the fit. With --out, it also writes the loadings, scores,
/// figures, report and fitted model to a folder.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  latentkit fit variance-ignoring survey.csv --rank 3 --standardize --rotate varimax --out survey-fit"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    estimator: EstimatorFlags,
    /// The number of factors or components. `latentkit rank` helps to choose it. For a supervised
    /// estimator, the default is the number of linearly independent columns
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// A new or empty folder for the results. Without it, only the summary is printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Read DATA as a covariance or correlation matrix instead of a table of observations
    #[arg(long, conflicts_with_all = ["fitted", "colour"])]
    covariance: bool,
    /// Rotate the loadings and the scores. Varimax is orthogonal, and oblimin allows correlated
    /// factors. By default, no rotation is applied
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(["varimax", "oblimin"])
        .map(|name| if name == "varimax" { Rotation::Varimax } else { Rotation::Oblimin }))]
    rotate: Option<Rotation>,
    /// Refit the model to B bootstrap resamples of the rows, to obtain 95% confidence bounds for
    /// the subspace and the loadings. By default, no bootstrap is run
    #[arg(long, value_name = "B")]
    bootstrap: Option<usize>,
    /// Repeat the fit N times with other random seeds, and report how well the estimated latent
    /// variables agree. By default, the fit is not repeated
    #[arg(long, value_name = "N")]
    refits: Option<usize>,
    /// Treat each row as an image that is WIDTH pixels wide, and draw how the image changes as each
    /// latent variable is varied
    #[arg(long, value_name = "WIDTH", requires = "out", conflicts_with = "no_figures")]
    image: Option<usize>,
    /// Also write the matrix of fitted values, and a copy of the data in which missing values are
    /// replaced by fitted values
    #[arg(long, requires = "out", conflicts_with = "targets")]
    fitted: bool,
    /// Also write cells.csv, with the fitted values of the cells listed in FILE. Each line of FILE
    /// names one row and one column
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with_all = ["targets", "covariance"])]
    cells: Option<PathBuf>,
    /// Do not draw figures
    #[arg(long)]
    no_figures: bool,
    /// Colour the points in the plot of scores by a column of DATA, or by the first column of a
    /// file that has one line for each row of DATA
    #[arg(long, alias = "color", value_name = "COLUMN|FILE", requires = "out")]
    colour: Option<String>,
    /// A table of the outcomes that a supervised estimator predicts, with one column for each
    /// prediction task
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
    /// Use only these columns of the --targets table. If that table is the same file as DATA, they
    /// are excluded from the predictors. By default, all columns are used
    #[arg(long, value_name = "LIST", requires = "targets")]
    target_columns: Vec<String>,
    /// Treat the numbers in the --targets table as class labels, such as the digits 0 to 9
    #[arg(long, requires = "targets")]
    classes: bool,
    #[command(flatten)]
    data: DataFlags,
}

/// Fits the data, runs the requested rotation, bootstrap and refits, prints the summary, and writes
/// the result files if `--out` is given.
///
/// An error of the bootstrap or of the refits is returned only after the fit has been reported.
pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let context = &arguments.estimator.context();
    let request = arguments.request(estimators)?;
    let prepared =
        request.prepare(estimators, context).map_err(|error| arguments.hint_at_rank(error))?;

    // Whatever could keep a result from being written is checked before the fit.
    arguments.check_outputs(prepared.data())?;
    let cells = arguments.read_cells(prepared.data(), context)?;
    let colouring = arguments.read_colouring(prepared.data(), context)?;
    let folder = arguments.out.as_deref().map(OutputFolder::claim).transpose()?;

    let mut output = with_progress(context, "fitting", |context| prepared.fit(context))?;
    output.rotate(context)?;
    // The fit is on disk before a long bootstrap starts, and is reported even if that fails.
    let mut scores = None;
    if let Some(folder) = &folder {
        scores = output.report_without_statistics().write_model(folder, context)?;
    }
    let resampled = with_progress(context, "bootstrap", |context| output.resample(context));
    let refitted = with_progress(context, "refitting", |context| output.refit(context));

    let mut imputation_warning = None;
    if arguments.fitted {
        imputation_warning = output.model().imputation_warning(output.data(), context)?;
    }
    let report = with_progress(context, "assessing", |context| output.report(context))?;
    let mut report = report.with_image_width(arguments.image).with_colouring(colouring.as_ref());
    report.imputation_warning = imputation_warning.as_ref();
    report.warnings().iter().for_each(|warning| terminal::warn(warning));

    let closing_line = match &folder {
        Some(folder) => {
            let optional =
                OptionalFiles { fitted: arguments.fitted, figures: !arguments.no_figures };
            report.write_analyses(folder, scores.as_ref(), optional, context)?;
            if let Some(cells) = &cells {
                let fitted = output.model().fitted_cells(output.data(), cells, context)?;
                folder.write_with("cells.csv", |out| cells.write_csv(&fitted, out))?;
            }
            format!("The results are in {}.", folder.path().display())
        }
        None => "Give --out DIR to write the loadings, scores, figures and model.".to_owned(),
    };
    terminal::print(&format!("{}\n{closing_line}", report.text()))?;
    resampled.map_err(bootstrap_failure)?;
    Ok(refitted?)
}

/// Converts an `error` of the bootstrap to a failure. Only a lack of memory counts as a fault of
/// the input, since the same data has already been fitted.
fn bootstrap_failure(error: Error) -> Failure {
    match error.kind() {
        ErrorKind::Memory => error.into(),
        _ => Failure::Other(format!("no resample could be fitted: {}", error.worded(&as_flags))),
    }
}

impl Arguments {
    /// The library's request for these flags.
    fn request(&self, estimators: &Catalogue) -> Outcome<FitRequest<'static>> {
        let mut source =
            self.estimator.source(&self.data).classes(self.classes).covariance(self.covariance);
        if let Some(path) = &self.targets {
            source = source.with_targets(path, &self.target_columns);
        }
        Ok(FitRequest {
            settings: self.estimator.settings(estimators)?,
            rank: self.rank,
            rotation: self.rotate,
            bootstrap: self.bootstrap,
            refits: self.refits,
            ..FitRequest::new(&self.estimator.name, source)
        })
    }

    /// Converts `error`, and names the command that chooses a rank if the error is that none was given.
    fn hint_at_rank(&self, error: Error) -> Failure {
        if error.kind() != ErrorKind::Rank || self.rank.is_some() {
            return error.into();
        }
        Failure::Input(format!(
            "{} (`latentkit rank {} {}` helps to choose it)",
            error.worded(&as_flags),
            self.estimator.name,
            self.data.path.display()
        ))
    }

    /// Fails if `--fitted` is given and the fitted matrix of `data` is too large, or if `--image`
    /// is given and the rows cannot be images of that width.
    fn check_outputs(&self, data: &Prepared<'_>) -> Outcome {
        if self.fitted {
            data.require_room_for_fitted()?;
        }
        if let Some(width) = self.image {
            require_images(data, width).map_err(|error| Failure::in_flag("--image", &error))?;
        }
        Ok(())
    }

    /// Reads the list of cells to predict from the file that `--cells` names, if that flag is
    /// given.
    fn read_cells(&self, data: &Prepared<'_>, context: &Context) -> Outcome<Option<Cells>> {
        let Some(path) = &self.cells else { return Ok(None) };
        Ok(Some(Cells::read(path, data, &self.data.options(), context)?))
    }

    /// Reads the groups that `--colour` names: a file if there is one of that name, and otherwise a column of the data.
    fn read_colouring(&self, data: &Prepared<'_>, context: &Context) -> Outcome<Option<Colouring>> {
        let Some(name) = self.colour.as_deref() else { return Ok(None) };
        let is_file = file_and_sheet(Path::new(name)).0.is_file();
        let path = if is_file { Path::new(name) } else { &self.data.path };
        let column = (!is_file).then_some(name);
        match Colouring::read(path, column, data, &self.data.options(), context) {
            Ok(colouring) => Ok(Some(colouring)),
            Err(error) => {
                Err(Failure::in_flag("--colour must name a file or a column of DATA", &error))
            }
        }
    }
}
