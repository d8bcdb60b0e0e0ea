//! `latentkit study`

pub(super) mod selection;
mod signals;
mod slurm;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use latentkit_studies::{Registry, Results, RunOptions, Study};

use super::failure::Outcome;
use super::terminal;
use crate::report::StudyReport;
use crate::text;
use selection::StudyChoice;
use signals::Interruption;

/// The progress bar's length.
const STEPS: u64 = 10_000;

/// Kinds of trouble named on the terminal; the report has them all.
const MOST_WARNINGS: usize = 12;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the named studies
    List,
    /// Print a study as TOML, ready to edit and run
    #[command(after_help = "Example:\n  latentkit study show unequal-noise > mine.toml")]
    Show {
        /// A named study or a study file
        name: PathBuf,
    },
    Run(RunArguments),
    /// Join the shards of a run, and report on the whole
    #[command(after_help = "Example:\n  latentkit study merge run/shard-*/ --out run/merged")]
    Merge {
        /// The folders of all the shards
        #[arg(value_name = "DIR", required = true)]
        shards: Vec<PathBuf>,
        /// The folder for the whole run
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Vouch that the shards ran the same code on the same inputs, where that cannot be verified
        #[arg(long)]
        assume_unchanged: bool,
    },
    /// Write a run's summary, verdicts, figures and tables again from its replicates.csv
    #[command(after_help = "Example:\n  latentkit study report results/unequal-noise")]
    Report {
        /// The folder of a finished run
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    Slurm(slurm::Arguments),
}

/// Run a study, and write its rows, summary, verdicts, figures and report
///
/// Each replicate is saved as it finishes. After an interruption the same command carries on, and
/// more replicates or sizes extend a finished run.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  latentkit study run unequal-noise
  latentkit study run iid-noise --quick --only scenario=laplace --only scenario=cauchy
  latentkit study run mine.toml --replicates 500 --shard 0/4 --out run/shard-0")]
pub(super) struct RunArguments {
    #[command(flatten)]
    selection: StudyChoice,
    /// The folder for the results [default: results/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replicates run at once; the rows do not depend on it [default: Slurm's CPUs per task, or all cores]
    #[arg(long, value_name = "T", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Run part I of N, counted from 0; `slurm/N` takes I from the job array, and `slurm` N too
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
}

pub(super) fn run(command: Command, registry: &Registry, launcher: &[String]) -> Outcome {
    match command {
        Command::List => {
            let row = |name: &str| {
                Ok(vec![name.to_owned(), Study::named(name, registry)?.title().to_owned()])
            };
            terminal::print(&text::columns(
                &Study::names().map(row).collect::<Outcome<Vec<_>>>()?,
                2,
            ))
        }
        Command::Show { name } => {
            let study = selection::load(&name, registry)?;
            terminal::write_results(|out| out.write_all(study.text().as_bytes()))
        }
        Command::Run(arguments) => run_study(&arguments, registry),
        Command::Merge { shards, out, assume_unchanged } => {
            let merged = if assume_unchanged {
                Results::merge_assuming_unchanged(&shards, &out)
            } else {
                Results::merge(&shards, &out)
            };
            publish(&merged?, &out)
        }
        Command::Report { folder } => publish(&Results::load(&folder)?, &folder),
        Command::Slurm(arguments) => slurm::run(&arguments, registry, launcher),
    }
}

fn run_study(arguments: &RunArguments, registry: &Registry) -> Outcome {
    let study = arguments.selection.study(registry)?;
    let mut options = RunOptions::default();
    options.shard = slurm::shard(arguments.shard.as_deref())?;
    options.threads = arguments.threads.map(usize::from).or_else(slurm::threads).unwrap_or(0);
    options.allow_commands = arguments.selection.allow_commands;
    options.assume_unchanged = arguments.selection.assume_unchanged;
    options.command = arguments.selection.command(false);
    let folder = arguments
        .out
        .clone()
        .unwrap_or_else(|| default_folder(&study, arguments.selection.quick, &options));
    options.folder = Some(folder.clone());
    let interruption = Interruption::watch(&options.cancel);

    let bar = terminal::progress_bar(STEPS, study.name());
    let moving = bar.clone();
    options.progress = Some(Arc::new(move |done, total| {
        moving.set_position((done as f64 / total as f64 * STEPS as f64) as u64)
    }));
    let results = study.run(&options);
    bar.finish_and_clear();
    interruption.end_if_signalled(results.as_ref().err().map(ToString::to_string).as_deref());
    let outcome = conclude(&results?, &folder);
    interruption.end_if_signalled(None);
    outcome
}

/// Says what a finished run found in its `folder`, and reports on it unless it is a shard.
fn conclude(results: &Results, folder: &Path) -> Outcome {
    match results.resumed() {
        (0, _) => {}
        (found, total) if found == total => terminal::note(&format!(
            "{} already held all {total} replicates of this run; nothing was run again",
            folder.display()
        )),
        (found, total) => terminal::note(&format!(
            "carried on from the {found} of {total} replicates already in {}",
            folder.display()
        )),
    }
    match results.shard() {
        Some(shard) => terminal::print(&format!(
            "Shard {shard} is done, in {}. Join the shards with `latentkit study merge`.",
            folder.display()
        )),
        None => publish(results, folder),
    }
}

fn default_folder(study: &Study, quick: bool, options: &RunOptions) -> PathBuf {
    // The name comes from a file that may be someone else's, and must not choose the place.
    let name = study.name().replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "_");
    let shard = options
        .shard
        .map_or_else(String::new, |shard| format!("-shard-{}-of-{}", shard.index(), shard.count()));
    Path::new("results").join(format!("{name}{}{shard}", if quick { "-quick" } else { "" }))
}

/// Writes everything that follows from the rows, and prints the table.
fn publish(results: &Results, folder: &Path) -> Outcome {
    let report = StudyReport::new(results);
    report.write(folder)?;
    let warnings = report.warnings();
    warnings.iter().take(MOST_WARNINGS).for_each(|warning| terminal::warn(warning));
    if let Some(more @ 1..) = warnings.len().checked_sub(MOST_WARNINGS) {
        terminal::warn(&format!("{more} more like these are listed in report.html"));
    }
    terminal::print(&report.text())?;
    terminal::note(&format!(
        "\nThe rows, tables and figures are in {}; start with report.html.",
        folder.display()
    ));
    Ok(())
}
