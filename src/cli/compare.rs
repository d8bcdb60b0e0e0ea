//! `latentkit compare`, which measures how close two subspaces or two sets of latents are.

use std::path::{Path, PathBuf};

use latentkit_estimators::Context;
use latentkit_estimators::faer::Mat;

use super::failure::{Failure, Outcome};
use super::flags::Dialect;
use super::terminal;
use crate::output::{OutputFolder, write_csv};
use crate::pipeline::{Frame, compare_latents, compare_subspaces};
use crate::report::latents;
use crate::table::Options;

/// Measure how close two subspaces, or two sets of latent variables, are to each other
#[derive(clap::Args)]
#[command(
    after_help = "The result is CSV on standard output. Rows are matched by id where both files have ids.\n\n\
    Examples:\n  latentkit compare subspace truth/basis.csv fit/basis.csv\n  latentkit compare mcc truth/latents.csv fit/scores.csv"
)]
pub(super) struct Arguments {
    /// The measure to compute
    measure: Measure,
    /// The first table, or a folder that `fit` or `simulate` wrote. For mcc, it contains the true
    /// latent variables
    a: PathBuf,
    /// The second table, or a folder that `fit` or `simulate` wrote. For mcc, it contains the
    /// estimated latent variables
    b: PathBuf,
    /// Use only these columns of A, given as names, positions or ranges
    #[arg(long, value_name = "LIST")]
    columns_a: Vec<String>,
    /// Use only these columns of B, given as names, positions or ranges
    #[arg(long, value_name = "LIST")]
    columns_b: Vec<String>,
    /// A new or empty folder for a figure that plots each true latent variable against its matched
    /// estimate. This applies only to mcc
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    dialect: Dialect,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    /// Compare the column spaces of the two tables. This gives the sine of the largest principal
    /// angle, and every principal angle in radians
    Subspace,
    /// Compute the mean correlation coefficient, which is the mean absolute correlation under the
    /// best pairing of the columns. This also gives each pair's correlation, and the corresponding
    /// mean of Spearman correlations
    Mcc,
}

/// Reads both tables, matches their rows, and prints the measures as CSV. With `--out` it also
/// plots the matched latents.
pub(super) fn run(arguments: &Arguments) -> Outcome {
    if arguments.out.is_some() && matches!(arguments.measure, Measure::Subspace) {
        return Err(Failure::Input(
            "--out writes a figure of the latent variables, so it can be used only with `mcc`"
                .to_owned(),
        ));
    }
    let context = &terminal::context();
    let mut a = arguments.read(&arguments.a, &arguments.columns_a, context)?;
    let mut b = arguments.read(&arguments.b, &arguments.columns_b, context)?;
    b.align_rows_with(&a, context)?;
    let measures = match arguments.measure {
        Measure::Subspace => compare_subspaces(&a, &b, context)?,
        Measure::Mcc => {
            let (measures, matching) = compare_latents(&mut a, &mut b, context)?;
            if let Some(out) = &arguments.out {
                let figure =
                    latents::matched(a.matrix(), a.names(), b.matrix(), b.names(), &matching);
                OutputFolder::claim(out)?.write_figure("matched", &figure)?;
            }
            measures
        }
    };
    let name = |i: usize| vec![measures[i].0.clone()];
    let values = Mat::from_fn(measures.len(), 1, |i, _| measures[i].1);
    terminal::write_results(|out| write_csv(out, &["metric", "value"], name, values.as_ref()))
}

impl Arguments {
    /// Reads these `columns` of the table at `path`, or all if none is given, as a dense table. If
    /// `path` is a folder, it reads `basis.csv` for a subspace, and otherwise `scores.csv` or
    /// `latents.csv`.
    fn read(&self, path: &Path, columns: &[String], context: &Context) -> Outcome<Frame<'static>> {
        let file_names: &[&str] = match self.measure {
            Measure::Subspace => &["basis.csv"],
            Measure::Mcc => &["scores.csv", "latents.csv"],
        };
        let in_folder = file_names.iter().map(|name| path.join(name)).find(|file| file.is_file());
        let options = Options { columns: columns.to_vec(), ..self.dialect.options() };
        let mut frame = Frame::read(in_folder.as_deref().unwrap_or(path), &options, context)?;
        frame.densify()?;
        Ok(frame)
    }
}
