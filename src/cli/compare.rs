//! `latentkit compare`

use std::path::{Path, PathBuf};

use super::failure::{Failure, Outcome};
use super::input::{Dialect, File};
use super::terminal;
use crate::faer::Mat;
use crate::output::write_csv;
use crate::table::{Options, counted};
use crate::{Labels, latent_r2, mcc, principal_angles, subspace_error};

/// Measure how close two subspaces are, or two sets of latents
#[derive(clap::Args)]
#[command(
    after_help = "The result is CSV on standard output. Rows are matched by id where both files have the same ids.\n\n\
    Examples:\n  latentkit compare subspace truth/basis.csv fit/basis.csv\n  latentkit compare mcc truth/latents.csv fit/scores.csv"
)]
pub(super) struct Arguments {
    measure: Measure,
    /// The first table (for mcc, the true latents), or a folder that `fit` or `simulate` wrote
    a: PathBuf,
    /// The second table (for mcc, the estimate), or such a folder
    b: PathBuf,
    /// Use only these columns of A: names, positions and ranges
    #[arg(long, value_name = "LIST")]
    columns_a: Vec<String>,
    /// Use only these columns of B
    #[arg(long, value_name = "LIST")]
    columns_b: Vec<String>,
    #[command(flatten)]
    dialect: Dialect,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    /// The sine of the largest principal angle between the columns' spans, and every angle in radians
    Subspace,
    /// The mean absolute correlation of the columns under the best pairing, and each pair's correlation
    Mcc,
}

type Metrics = Vec<(String, f64)>;

pub(super) fn run(arguments: &Arguments) -> Outcome {
    let read = |path: &Path, columns: &[String]| {
        let usual: &[&str] = match arguments.measure {
            Measure::Subspace => &["basis.csv"],
            Measure::Mcc => &["scores.csv", "latents.csv"],
        };
        let inside = usual.iter().map(|name| path.join(name)).find(|file| file.is_file());
        let options = Options { columns: columns.to_vec(), ..arguments.dialect.options() };
        File::read(inside.as_deref().unwrap_or(path), &options)
    };
    let mut a = read(&arguments.a, &arguments.columns_a)?;
    let mut b = read(&arguments.b, &arguments.columns_b)?;
    b.follow(&a)?;
    let metrics = match arguments.measure {
        Measure::Subspace => between_subspaces(&a, &b)?,
        Measure::Mcc => between_latents(&mut a, &mut b)?,
    };
    let values = Mat::from_fn(metrics.len(), 1, |i, _| metrics[i].1);
    terminal::write_results(|out| {
        write_csv(out, &["metric", "value"], |i| vec![metrics[i].0.clone()], values.as_ref())
    })
}

fn require_finite(file: &File) -> Outcome {
    let Some(at) = file.sheet.values.iter().position(|y| !y.is_finite()) else { return Ok(()) };
    let (row, column) =
        (file.place(at / file.sheet.columns()), file.column(at % file.sheet.columns()));
    Err(file.refusal(format!("{row}, {column}: a missing or infinite cell cannot be compared")))
}

fn between_subspaces(a: &File, b: &File) -> Outcome<Metrics> {
    [a, b].into_iter().try_for_each(require_finite)?;
    let angles = principal_angles(a.matrix(), b.matrix())?;
    let mut metrics = Metrics::new();
    match subspace_error(a.matrix(), b.matrix()) {
        Ok(error) => metrics.push(("subspace_error".to_owned(), error)),
        Err(error) => {
            terminal::warn(&format!("{error}, so there are angles but no subspace error"))
        }
    }
    metrics.extend(angles.into_iter().zip(1..).map(|(angle, i)| (format!("angle_{i}"), angle)));
    Ok(metrics)
}

impl Labels for File {
    fn column(&self, _: crate::Input, index: usize) -> String {
        format!("{}, {}", self.name, File::column(self, index))
    }
}

fn between_latents(truth: &mut File, estimate: &mut File) -> Outcome<Metrics> {
    let is_scored =
        |&i: &usize| [&truth, &estimate].iter().all(|file| !file.matrix().row(i).has_nan());
    let rows: Vec<usize> = (0..truth.all_rows).filter(is_scored).collect();
    if rows.len() < truth.all_rows {
        terminal::warn(&format!(
            "{} with a blank left out",
            counted(truth.all_rows - rows.len(), "row")
        ));
        truth.take_rows(&rows);
        estimate.take_rows(&rows);
    }
    [&*truth, estimate].into_iter().try_for_each(require_finite)?;
    let matching =
        mcc(truth.matrix(), estimate.matrix()).map_err(|error| Failure::labelled(&error, truth))?;
    for &j in &matching.constant {
        estimate.caution(&format!(
            "{} never varies, so it correlates 0 with everything",
            estimate.column(j)
        ));
    }
    let unpaired = truth.sheet.columns() - matching.pairs.len();
    if unpaired > 0 {
        truth.caution(&format!("{} without a partner, counted as 0", counted(unpaired, "column")));
    }
    let mut metrics = vec![("mcc".to_owned(), matching.mcc)];
    // It needs rows enough to fit a regression on half of them.
    metrics.extend(
        latent_r2(truth.matrix(), estimate.matrix()).ok().map(|r2| ("latent_r2".to_owned(), r2)),
    );
    metrics.extend(matching.pairs.iter().map(|&(i, j, correlation)| {
        (format!("correlation {} ~ {}", truth.sheet.names[i], estimate.sheet.names[j]), correlation)
    }));
    Ok(metrics)
}
