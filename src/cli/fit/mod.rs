//! `latentkit fit`

mod figures;
mod files;
mod report;

use std::path::PathBuf;
use std::time::Instant;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::failure::{Failure, Outcome};
use super::input::{DataFile, Inputs, Method, Request, TargetFile, with_progress};
use super::terminal;
use crate::faer::MatRef;
use crate::model_file::{Description, Model};
use crate::output::OutputFolder;
use crate::{Bootstrap, Catalogue, Data, Estimator, Rotation, Uncertainty};

/// Fit an estimator to your data, and write its loadings, scores, report and model
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  latentkit fit variance-ignoring survey.csv --rank 3 --standardize --rotate varimax --out survey-fit"
)]
pub(super) struct Arguments {
    #[command(flatten)]
    method: Method,
    /// The number of components. For a supervised estimator it defaults to the number of columns
    #[arg(long, value_name = "K")]
    rank: Option<usize>,
    /// A new or empty folder for the results. Without it, only the summary is printed
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// DATA is a covariance or correlation matrix
    #[arg(long, conflicts_with_all = ["bootstrap", "fitted", "drop_incomplete"])]
    covariance: bool,
    /// Rotate the loadings and the scores
    #[arg(long, value_name = "NAME", conflicts_with = "targets", value_parser = PossibleValuesParser::new(["varimax", "oblimin"])
        .map(|name| if name == "varimax" { Rotation::Varimax } else { Rotation::Oblimin }))]
    rotate: Option<Rotation>,
    /// Refit B resamples of the rows, for 95% bounds on the subspace and the loadings
    #[arg(long, value_name = "B", value_parser = clap::value_parser!(u32).range(19..=100_000))]
    bootstrap: Option<u32>,
    /// Also write the fitted matrix, and the data with its gaps filled from it
    #[arg(long, requires = "out", conflicts_with = "targets")]
    fitted: bool,
    /// Draw no figures
    #[arg(long)]
    no_figures: bool,
    #[command(flatten)]
    targets: TargetFile,
    #[command(flatten)]
    data: DataFile,
}

/// A fit, with what it was fitted to and what was learned of it.
struct Results<'a> {
    inputs: &'a Inputs,
    data: Data<'a>,
    model: Model,
    seconds: f64,
    /// The number of resamples, and what they showed.
    bootstrap: Option<(usize, Uncertainty)>,
}

impl Results<'_> {
    /// The loadings that are reported: the rotated ones, if there are any.
    fn loadings(&self) -> Option<MatRef<'_, f64>> {
        let rotated = self.model.description.rotation.as_ref();
        rotated.map(|rotated| rotated.loadings()).or(self.model.fit.loadings())
    }

    fn uncertainty(&self) -> Option<&Uncertainty> {
        self.bootstrap.as_ref().map(|(_, uncertainty)| uncertainty)
    }
}

pub(super) fn run(arguments: &Arguments, estimators: &Catalogue) -> Outcome {
    let estimator = arguments.estimator(estimators)?;
    let request = Request {
        data: &arguments.data,
        targets: &arguments.targets,
        standardize: arguments.method.standardize,
        covariance: arguments.covariance,
    };
    let inputs = request.read(estimator.as_ref(), estimators)?;
    let rank = arguments.rank.unwrap_or(inputs.preparation.variables.len());
    let workers = arguments.bootstrap.map_or(0, |_| arguments.method.workers());
    let copies = workers + 2 * usize::from(arguments.fitted);
    inputs.require_memory(estimator.as_ref(), rank, (workers.max(1), copies))?;
    let folder = arguments.out.as_deref().map(OutputFolder::claim).transpose()?;

    let mut results = arguments
        .fit(estimator.as_ref(), &inputs, rank)
        .map_err(|error| inputs.failure_to_fit(&error, estimators))?;
    // The fit is on disk before a long bootstrap starts, and is reported even if that fails.
    let scores = folder.as_ref().map(|folder| files::write_fit(folder, &results)).transpose()?;
    let resampled = arguments.resample(estimator.as_ref(), &mut results);
    let warnings = report::warnings(&results);
    warnings.iter().for_each(|warning| terminal::warn(warning));

    let mut summary = report::summary(&results);
    if let (Some(folder), Some(scores)) = (&folder, scores) {
        files::write_bootstrap(folder, &results)?;
        folder.write("report.json", report::json(&results, warnings))?;
        let tables = files::write_tables(folder, &results)?;
        if arguments.fitted {
            files::write_fitted(folder, &results)?;
        }
        if !arguments.no_figures {
            figures::write(folder, &results, scores.as_ref(), &tables)?;
        }
        summary += &format!("\nThe results are in {}.", folder.path().display());
    } else {
        summary += "\nGive --out DIR to write the loadings, scores, figures and model.";
    }
    terminal::print(&summary)?;
    resampled
}

impl Arguments {
    fn estimator(&self, estimators: &Catalogue) -> Outcome<std::sync::Arc<dyn Estimator>> {
        // A rotation turns coefficients on the loadings, which is what whitened scores are.
        let implied: &[&str] = if self.rotate.is_some() { &["whiten"] } else { &[] };
        let estimator = self.method.build(estimators, implied)?;
        if self.rotate.is_some() && estimator.settings().get("whiten").as_deref() == Some("false") {
            return Err(Failure::Input(
                "--rotate needs whitened scores; leave out `whiten=false`".to_owned(),
            ));
        }
        if self.rank.is_none() && !estimator.accepts().targets {
            return Err(Failure::Input(format!(
                "--rank K is needed; `latentkit rank {} {}` helps to choose it",
                estimator.name(),
                self.data.path.display()
            )));
        }
        Ok(estimator)
    }

    fn fit<'a>(
        &self,
        estimator: &dyn Estimator,
        inputs: &'a Inputs,
        rank: usize,
    ) -> crate::Result<Results<'a>> {
        let (context, started) = (self.method.context(), Instant::now());
        let data = inputs.data()?;
        let fit =
            with_progress(&context, "fitting", |context| estimator.fit_with(&data, rank, context))?;
        let seconds = started.elapsed().as_secs_f64();
        let rotation = self.rotate.map(|rotation| rotation.of_fit(estimator, fit.as_ref(), &data));
        let description = Description {
            estimator: estimator.name().to_owned(),
            rank,
            settings: estimator.settings(),
            seed: context.seed(),
            preparation: inputs.preparation.clone(),
            rotation: rotation.transpose()?,
        };
        Ok(Results { inputs, data, model: Model { description, fit }, seconds, bootstrap: None })
    }

    fn resample(&self, estimator: &dyn Estimator, results: &mut Results<'_>) -> Outcome {
        let Some(replicates) = self.bootstrap.map(|count| count as usize) else { return Ok(()) };
        let bootstrap = Bootstrap::default()
            .replicates(replicates)
            .rotation(self.rotate)
            .standardize(self.method.standardize);
        let uncertainty = with_progress(&self.method.context(), "bootstrap", |context| {
            bootstrap.run(estimator, results.model.fit.as_ref(), &results.data, context)
        });
        let uncertainty = uncertainty.map_err(|error| {
            Failure::Other(format!(
                "no resample could be fitted: {}",
                error.describe(results.inputs)
            ))
        })?;
        results.bootstrap = Some((replicates, uncertainty));
        Ok(())
    }
}
