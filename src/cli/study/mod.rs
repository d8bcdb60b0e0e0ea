//! `latentkit study`, which lists, runs, merges and reports on simulation studies.

mod job_array;
mod plan;
pub(super) mod selection;
mod signals;
mod slurm;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use latentkit_estimators::Settings;
use latentkit_studies::{Registry, Results, RunOptions, Study};

use super::failure::{Failure, Outcome};
use super::terminal;
use crate::output::OutputFolder;
use crate::report::StudyReport;
use crate::text;
use selection::StudyChoice;
use signals::Interruption;

/// The progress bar's length.
const PROGRESS_STEPS: u64 = 10_000;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List the built-in studies
    List,
    /// Print a study as a TOML file that you can edit and run
    #[command(after_help = "Example:\n  latentkit study show unequal-noise > mine.toml")]
    Show {
        /// The name of a built-in study (see `latentkit study list`), or a study file
        name: PathBuf,
    },
    Plan(plan::Arguments),
    Run(RunArguments),
    /// Merge the parts (shards) of a run, and write the report for the whole run
    #[command(after_help = "Example:\n  latentkit study merge run/shard-*/ --out run/merged")]
    Merge {
        /// The folders of all the shards
        #[arg(value_name = "DIR", required = true)]
        shards: Vec<PathBuf>,
        /// The folder for the merged results
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Assume that all shards ran the same code on the same inputs, if latentkit cannot verify
        /// this
        #[arg(long)]
        assume_unchanged: bool,
    },
    /// Rebuild the summary, verdicts, figures and tables of a finished run from its replicates.csv
    #[command(after_help = "Examples:
  latentkit study report results/unequal-noise
  latentkit study report results/mine --figure width=3.3in --figure metrics=coverage --out coverage")]
    Report {
        /// The folder of a finished run
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Override a setting in the [figure] section of the study file, as in width=3.3in. Repeat
        /// the option to override several
        #[arg(long, value_name = "KEY=VALUE", value_parser = parse_figure_option)]
        figure: Vec<(String, String)>,
        /// The folder for the report. It must be new or empty, or contain an earlier report
        /// [default: the folder of the run]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    Slurm(slurm::Arguments),
}

/// Run a simulation study, and write its results, summary, verdicts, figures and report
///
/// Each replicate is saved as soon as it finishes. If the run is interrupted, the same command
/// resumes it. You can also extend a finished run with more replicates, sample sizes, estimators,
/// metrics or estimands.
///
/// If you give the folder of a run instead of a study, the command repeats that run in the --out
/// folder. It then reports whether the results agree.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  latentkit study run unequal-noise
  latentkit study run iid-noise --quick --only scenario=laplace --only scenario=cauchy
  latentkit study run results/mine --out repeated
  latentkit study run mine.toml --replicates 500 --shard 0/4 --out run/shard-0")]
pub(super) struct RunArguments {
    #[command(flatten)]
    selection: StudyChoice,
    /// The folder for the results [default: results/NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The number of replicates to run in parallel. The results do not depend on it [default:
    /// Slurm's CPUs per task, or all cores]
    #[arg(long, value_name = "T", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Split the study into N parts (shards) and run only part I, counted from 0. In a Slurm job
    /// array, `slurm/N` reads I from the array, and `slurm` reads both I and N. By default, the
    /// whole study is run
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
}

/// Parses `KEY=VALUE`.
fn parse_figure_option(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as width=3.3in")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Runs a subcommand of `study`. `launcher` is the command by which Slurm's scripts start this
/// program, or is empty for the path of the executable.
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
        Command::Plan(arguments) => plan::run(&arguments, registry),
        Command::Run(arguments) => run_study(&arguments, registry),
        Command::Merge { shards, out, assume_unchanged } => {
            write_report(&StudyReport::new(&Results::merge(&shards, &out, assume_unchanged)?), &out)
        }
        Command::Report { folder, figure, out } => {
            let results = Results::load(&folder)?;
            let changes =
                figure.iter().fold(Settings::default(), |all, (key, text)| all.with(key, text));
            let report = StudyReport::with_figure(&results, &changes)?;
            // A folder that has a report and no rows holds nothing that cannot be written again.
            let is_report = |out: &Path| {
                out.join("report.html").exists() && !out.join("manifest.json").exists()
            };
            if let Some(out) = out.as_ref().filter(|out| **out != folder && !is_report(out)) {
                OutputFolder::claim(out)?;
            }
            write_report(&report, out.as_ref().unwrap_or(&folder))
        }
        Command::Slurm(arguments) => slurm::run(&arguments, registry, launcher),
    }
}

/// Runs or resumes a study, or one shard of it, with a progress bar, and then reports on it.
///
/// SIGINT or SIGTERM cancels the run and ends the process.
fn run_study(arguments: &RunArguments, registry: &Registry) -> Outcome {
    let study = arguments.selection.study(registry)?;
    let repeated = study.repeated_folder(arguments.out.as_deref());
    if repeated.is_some() && arguments.out.is_none() {
        return Err(Failure::Input("to repeat a folder's run, give --out a new folder".to_owned()));
    }
    let mut options = RunOptions::default();
    options.shard = job_array::parse_shard(arguments.shard.as_deref())?;
    options.threads =
        arguments.threads.map(usize::from).or_else(job_array::cpus_per_task).unwrap_or(0);
    options.allow_commands = arguments.selection.allow_commands;
    options.assume_unchanged = arguments.selection.assume_unchanged;
    options.command = arguments.selection.command();
    let folder = arguments
        .out
        .clone()
        .unwrap_or_else(|| default_folder(&study, arguments.selection.quick, &options));
    options.folder = Some(folder.clone());
    let interruption = Interruption::watch(&options.cancel);

    let bar = terminal::progress_bar(PROGRESS_STEPS, study.name());
    let shared_bar = bar.clone();
    options.progress = Some(Arc::new(move |done, total| {
        shared_bar.set_position((done as f64 / total as f64 * PROGRESS_STEPS as f64) as u64)
    }));
    let results = study.run(&options);
    bar.finish_and_clear();
    interruption.end_if_signalled(results.as_ref().err().map(ToString::to_string).as_deref());
    let results = results?;
    let outcome = report_run(&results, &folder)
        .and_then(|()| repeated.map_or(Ok(()), |stored| report_repetition(&results, stored)));
    interruption.end_if_signalled(None);
    outcome
}

/// Says how much of a finished run its `folder` already held, and writes the report unless it is a shard.
fn report_run(results: &Results, folder: &Path) -> Outcome {
    let resumed = results.resumed_count();
    let total = results.replicate_count();
    if results.revised_count() > 0 {
        terminal::note(&format!(
            "the {} replicates in {} now have this study's metrics and estimands; their stored rows are unchanged",
            results.revised_count(),
            folder.display()
        ));
    } else if resumed > 0 {
        let folder = folder.display();
        terminal::note(&if resumed == total {
            format!(
                "{folder} already contained all {total} replicates of this run; nothing was run again"
            )
        } else {
            format!("resumed from the {resumed} of {total} replicates already in {folder}")
        });
    }
    match results.shard() {
        Some(shard) => terminal::print(&format!(
            "Shard {shard} is done, in {}. Join the shards with `latentkit study merge`.",
            folder.display()
        )),
        None => write_report(&StudyReport::new(results), folder),
    }
}

/// Says whether the `results` repeat the rows in the `stored` folder. Rows that differ fail the command.
fn report_repetition(results: &Results, stored: &Path) -> Outcome {
    let repetition = results.compare_with(stored)?;
    terminal::print(&format!("\n{}", text::paragraph(&repetition.to_string(), "")))?;
    match repetition.differing {
        0 => Ok(()),
        _ => Err(Failure::Other(format!("the results differ from those in {}", stored.display()))),
    }
}

/// Returns `results/NAME`, followed by `-quick` if the run is `quick` and by `-shard-I-of-N` if it
/// is a shard. Characters of the name that are unsafe in a path become `_`.
fn default_folder(study: &Study, quick: bool, options: &RunOptions) -> PathBuf {
    // The name comes from a file that may be someone else's, and must not choose the place.
    let name = study.name().replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "_");
    let shard = options
        .shard
        .map_or_else(String::new, |shard| format!("-shard-{}-of-{}", shard.index(), shard.count()));
    Path::new("results").join(format!("{name}{}{shard}", if quick { "-quick" } else { "" }))
}

/// Writes the summaries, figures and tables to `folder`, and prints the warnings and the main table.
fn write_report(report: &StudyReport<'_>, folder: &Path) -> Outcome {
    report.write(folder)?;
    report.warnings().iter().for_each(|warning| terminal::warn(warning));
    terminal::print(&report.text())?;
    terminal::note(&format!(
        "\nThe tables and figures are in {}; start with report.html.",
        folder.display()
    ));
    Ok(())
}
