//! `latentkit simulate`, which writes one simulated data set of a study.

use std::path::PathBuf;

use latentkit_estimators::faer::MatRef;
use latentkit_studies::{Overrides, Registry, Sample};

use super::failure::{Failure, Outcome};
use super::study::selection::{load, parse_count, parse_filter};
use super::terminal;
use crate::output::OutputFolder;
use crate::report::latents;

/// Simulate one data set from a study, and write it with the true values that generated it
///
/// The data set is exactly the one that `latentkit study run` draws for the same scenario, sample
/// size and replicate.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  latentkit simulate unequal-noise --only scenario=cosine --n 1000 --out sample"
)]
pub(super) struct Arguments {
    /// The name of a built-in study (see `latentkit study list`), or a study file
    #[arg(value_name = "NAME|FILE.toml")]
    study: PathBuf,
    /// The sample size, which is the number of rows to simulate
    #[arg(long, value_parser = parse_count)]
    n: usize,
    /// Choose the scenario, as in scenario=cosine, or the value of a parameter that the study
    /// varies. By default, the first scenario is used
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = parse_filter)]
    only: Vec<(String, String)>,
    /// The number of the replicate to simulate, counted from 0
    #[arg(long, value_name = "R", default_value_t = 0)]
    replicate: usize,
    /// The random seed. By default, the study's own seed is used
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Allow the scenario to run its external program. Use this only with a study file that you
    /// trust
    #[arg(long)]
    allow_commands: bool,
    /// A new or empty folder for the data and the true values
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// Draws one replicate of the first scenario that `--only` leaves, and writes its tables to
/// `--out`.
pub(super) fn run(arguments: &Arguments, registry: &Registry) -> Outcome {
    if let Some((column, _)) =
        arguments.only.iter().find(|(column, _)| column == "n" || column == "replicate")
    {
        return Err(Failure::Input(format!("--only {column}: use --{column} here")));
    }
    let mut overrides = Overrides::default();
    overrides.only.clone_from(&arguments.only);
    overrides.seed = arguments.seed;
    let study = load(&arguments.study, registry)?.with(&overrides)?;
    let folder = OutputFolder::claim(&arguments.out)?;
    let cells = &study.design().cells;
    if cells.len() > 1 {
        terminal::note(&format!(
            "using `{}`, the first of {} scenarios; choose another with --only",
            cells[0].label(),
            cells.len()
        ));
    }
    let sample = study.simulate(arguments.n, arguments.replicate, arguments.allow_commands)?;

    let written = write_sample(&sample, &folder)?;
    let (n, d) = sample.values().shape();
    terminal::print(&format!(
        "{}, replicate {}: {n} rows × {d} columns\nWrote {} to {}",
        cells[0].label(),
        arguments.replicate,
        written.join(", "),
        folder.path().display()
    ))
}

/// Writes each table that `sample` has, and a figure of its images if it has any. Returns the names of the files.
fn write_sample(sample: &Sample, folder: &OutputFolder) -> Outcome<Vec<String>> {
    let headings = |prefix: &str, matrix: MatRef<'_, f64>| {
        (1..=matrix.ncols()).map(|j| format!("{prefix}{j}")).collect::<Vec<_>>()
    };
    let mut written = Vec::new();
    let tables = [
        ("data", "x", Some(sample.values())),
        ("weights", "x", sample.weights()),
        ("targets", "y", sample.targets()),
        ("latents", "z", sample.latents()),
    ];
    for (stem, prefix, matrix) in tables {
        if let Some(matrix) = matrix {
            folder.write_csv(stem, &headings(prefix, matrix), |_| Vec::new(), matrix)?;
            written.push(format!("{stem}.csv"));
        }
    }
    if let Some(basis) = sample.basis() {
        let header = [vec!["variable".to_owned()], headings("z", basis)].concat();
        folder.write_csv("basis", &header, |j| vec![format!("x{}", j + 1)], basis)?;
        written.push("basis.csv".to_owned());
    }
    if let Some(width) = sample.image_width() {
        folder.write_figure("images", &latents::images(sample.values(), width))?;
        written.push("images.png".to_owned());
    }
    Ok(written)
}
