//! `latentkit fit`

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use latentkit_estimators::{
    Agreement, Bootstrap, Catalogue, Context, Error, ErrorKind, Estimator, Rotation,
};

use super::failure::{Failure, Outcome};
use super::flags::{DataFile, Demand, EstimatorFlags, failure_to_fit};
use super::terminal::{self, with_progress};
use crate::model_file::Model;
use crate::output::OutputFolder;
use crate::pipeline::{Cells, Colouring, Prepared, Source};
use crate::report::{Extras, FitReport, require_images};
use crate::table::file_and_sheet;

/// Fit an estimator to your data, and write its loadings, scores, report and model
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  latentkit fit variance-ignoring survey.csv --rank 3 --standardize --rotate varimax --out survey-fit"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    method: EstimatorFlags,
    /// The number of components. For a supervised estimator it defaults to the number of columns
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// A new or empty folder for the results. Without it, only the summary is printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// DATA is a covariance or correlation matrix
    #[arg(long, conflicts_with_all = ["bootstrap", "fitted", "drop_incomplete", "frequencies", "colour"])]
    covariance: bool,
    /// Rotate the loadings and the scores
    #[arg(long, value_name = "NAME", conflicts_with = "targets", value_parser = PossibleValuesParser::new(["varimax", "oblimin"])
        .map(|name| if name == "varimax" { Rotation::Varimax } else { Rotation::Oblimin }))]
    rotate: Option<Rotation>,
    /// Refit B resamples of the rows, for 95% bounds on the subspace and the loadings
    #[arg(long, value_name = "B", value_parser = clap::value_parser!(u32).range(within(Bootstrap::OFFERED)))]
    bootstrap: Option<u32>,
    /// Fit N more times under other seeds, and report how well the latents agree
    #[arg(long, value_name = "N", conflicts_with_all = ["covariance", "rotate"], value_parser = clap::value_parser!(u32).range(within(Agreement::OFFERED)))]
    refits: Option<u32>,
    /// The rows are images of this many pixels across; also draw a walk along each latent
    #[arg(long, value_name = "WIDTH", requires = "out", conflicts_with = "no_figures")]
    image: Option<usize>,
    /// Also write the fitted matrix, and the data with its gaps filled from it
    #[arg(long, requires = "out", conflicts_with = "targets")]
    fitted: bool,
    /// Also write cells.csv: the fitted values of the cells that FILE lists, a row and a column on each line
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with_all = ["targets", "covariance"])]
    cells: Option<PathBuf>,
    /// Draw no figures
    #[arg(long)]
    no_figures: bool,
    /// Colour the scores by a column of DATA, or by the first column of a file with a line for each row
    #[arg(long, alias = "color", value_name = "COLUMN|FILE", requires = "out")]
    colour: Option<String>,
    /// A table of labels, one column a task, for the supervised estimators
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
    /// Use only these columns of the targets. They are left out of DATA if it is the same file
    #[arg(long, value_name = "LIST", requires = "targets")]
    target_columns: Vec<String>,
    /// The targets' numbers are classes, such as the digits 0 to 9
    #[arg(long, requires = "targets")]
    classes: bool,
    #[command(flatten)]
    data: DataFile,
}

fn within(counts: RangeInclusive<u32>) -> RangeInclusive<i64> {
    i64::from(*counts.start())..=i64::from(*counts.end())
}

pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let Arguments { method, rotate, fitted, .. } = arguments;
    let source =
        method.source(&arguments.data).classes(arguments.classes).covariance(arguments.covariance);
    let source = (arguments.targets.iter())
        .fold(source, |source, path| source.with_targets(path, &arguments.target_columns));
    let (estimator, context) = (arguments.estimator(estimators, &source)?, &method.context());
    let data = &source.prepare(&*estimator, context)?;
    let rank = arguments.rank.unwrap_or(data.variables().len());
    let workers = arguments.bootstrap.map_or(0, |_| context.threads());
    data.require_memory(&*estimator, rank, (workers.max(1), workers))?;
    if *fitted {
        data.require_room_for_fitted()?;
    }
    if let Some(width) = arguments.image {
        require_images(data, width).map_err(|error| Failure::Input(format!("--image: {error}")))?;
    }
    let cells = arguments
        .cells
        .as_deref()
        .map(|path| Cells::read(path, (data, &arguments.data.options()), context))
        .transpose()?;
    let colouring =
        arguments.colour.as_deref().map(|by| arguments.colouring(by, data, context)).transpose()?;
    let folder = arguments.out.as_deref().map(OutputFolder::claim).transpose()?;

    let mut model =
        with_progress(context, "fitting", |context| Model::fit(estimator, data, rank, context))
            .map_err(|error| failure_to_fit(error, estimators))?;
    rotate.iter().try_for_each(|&rotation| model.rotate(rotation, data, context))?;
    // The fit is on disk before a long bootstrap starts, and is reported even if that fails.
    let write_model = |folder| FitReport::new(&model, data, None).write_model(folder, context);
    let scores = folder.as_ref().map(write_model).transpose()?.flatten();
    let resampled = arguments.bootstrap.map(|count| {
        with_progress(context, "bootstrap", |context| model.resample(data, count as usize, context))
    });
    let refitted = arguments.refits.map(|count| {
        with_progress(context, "refitting", |context| {
            model.agreement(data, count as usize, context)
        })
    });
    let mut report = FitReport::new(&model, data, resampled.iter().flatten().next())
        .with_agreement(refitted.iter().flatten().next())
        .of_images(arguments.image)
        .coloured(colouring.as_ref());
    let of_fills = if *fitted { model.fill_warnings(data, context)? } else { Vec::new() };
    report.of_fills = &of_fills;
    report.warnings().iter().for_each(|warning| terminal::warn(warning));

    let mut last_line =
        "Give --out DIR to write the loadings, scores, figures and model.".to_owned();
    if let Some(folder) = &folder {
        let extras = Extras { fitted: *fitted, figures: !arguments.no_figures };
        report.write_rest(folder, scores.as_ref(), extras, context)?;
        if let Some(cells) = &cells {
            let fitted = model.fitted_cells(data, cells, context)?;
            model
                .warnings_for_cells(cells, &fitted)
                .iter()
                .for_each(|warning| terminal::warn(warning));
            folder.write_with("cells.csv", |out| cells.write_csv(&fitted, out))?;
        }
        last_line = format!("The results are in {}.", folder.path().display());
    }
    terminal::print(&format!("{}\n{last_line}", report.text()))?;
    let failure = |error: Error| match error.kind() {
        ErrorKind::Memory => error.into(),
        _ => Failure::Other(format!("no resample could be fitted: {error}")),
    };
    resampled.transpose().map_err(failure)?;
    Ok(refitted.transpose().map(drop)?)
}

impl Arguments {
    fn colouring(&self, by: &str, data: &Prepared<'_>, context: &Context) -> Outcome<Colouring> {
        let (path, column) = if file_and_sheet(Path::new(by)).0.is_file() {
            (Path::new(by), None)
        } else {
            (&*self.data.path, Some(by))
        };
        Colouring::read(path, column, (data, &self.data.options()), context).map_err(|error| {
            Failure::Input(format!("--colour takes a file or a column of DATA: {error}"))
        })
    }

    fn estimator(
        &self,
        estimators: &Catalogue,
        source: &Source<'_>,
    ) -> Outcome<Arc<dyn Estimator>> {
        let demands: [Demand; 2] = [
            ("--targets", self.targets.is_some(), |accepts| accepts.targets),
            ("--covariance", self.covariance, |accepts| accepts.covariance),
        ];
        let estimator =
            self.method.build(estimators, (&self.data, source), self.rotate, &demands)?;
        let (name, is_supervised) = (estimator.name(), estimator.accepts().targets);
        Err(Failure::Input(if self.rotate.is_some() && estimator.roles().whiten == Some(false) {
            "--rotate needs whitened scores; leave out `whiten=false`".to_owned()
        } else if self.rank.is_none() && !is_supervised {
            let path = self.data.path.display();
            format!("--rank K is needed; `latentkit rank {name} {path}` helps to choose it")
        } else if self.targets.is_none() && is_supervised {
            format!("`{name}` is supervised; give its labels with --targets FILE")
        } else {
            return Ok(estimator);
        }))
    }
}
