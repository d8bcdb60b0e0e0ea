//! `latentkit study slurm`, which writes the scripts that run a study as a job array.

use std::env;
use std::path::PathBuf;

use latentkit_studies::{Registry, Shard};

use super::selection::StudyChoice;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::terminal;
use crate::output::{OutputFolder, file_error};
use crate::text::shell_words;

/// Write Slurm scripts that run a study on a cluster
///
/// The scripts run the study as a job array, with one part (shard) in each task, and then merge the
/// shards. Submit them with `sh DIR/submit.sh`. If you submit them again, the run resumes from the
/// saved results.
#[derive(clap::Args)]
#[command(after_help = "Example:
  latentkit study slurm mine.toml --shards 40 --cpus 4 --sbatch=--time=2:00:00 --out run
  sh run/submit.sh")]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: StudyChoice,
    /// The number of shards to split the study into. Each is one task of the job array
    #[arg(long, value_name = "N")]
    shards: usize,
    /// The number of CPUs for each task, which is also its number of threads
    #[arg(long, value_name = "C", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    cpus: u16,
    /// An option to pass to sbatch, such as --sbatch=--partition=long. The merge job gets these
    /// options too, except those for arrays, logs or CPUs
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// A new or empty folder for the scripts, the shards and the merged results. The compute nodes
    /// must have access to it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// The tasks that one array may have under Slurm's default `MaxArraySize`. More shards take several arrays.
const MAX_ARRAY_SIZE: usize = 1001;

/// The options of sbatch that the merge job does not get.
const ARRAY_ONLY_OPTIONS: [&str; 8] =
    ["--array", "-a", "--output", "-o", "--error", "-e", "--cpus-per-task", "-c"];

/// Checks the study and the options, writes `array.sbatch`, `merge.sbatch` and `submit.sh` to
/// `--out`, and prints how to submit them. It submits nothing.
pub(super) fn run(arguments: &Arguments, registry: &Registry, launcher: &[String]) -> Outcome {
    let study = arguments.selection.study(registry)?;
    study.require_runnable(arguments.selection.allow_commands)?;
    let shards = Shard::new(arguments.shards.saturating_sub(1), arguments.shards)?.count();
    let is_malformed =
        |option: &&String| !option.starts_with('-') || option.contains(char::is_control);
    if let Some(option) = arguments.sbatch.iter().find(is_malformed) {
        return Err(Failure::Input(format!(
            "--sbatch takes one option of sbatch, such as --sbatch=--time=1:00:00, and not {option:?}"
        )));
    }
    let program = program_command(launcher)?;
    let absolute = std::path::absolute(&arguments.out)
        .map_err(|error| file_error("find", &arguments.out, &error))?;
    // A line of a script's header has no way to quote a line break.
    let Some(path) = absolute.to_str().filter(|path| !path.contains(char::is_control)) else {
        return Err(Failure::Input(format!(
            "--out: a Slurm script cannot name the folder {absolute:?}; choose a path that is UTF-8 and has no line break or other control character"
        )));
    };

    let scripts = Scripts {
        arguments,
        program,
        quoted_folder: shell_words(&[path.to_owned()]),
        log_folder: path.replace('%', "%%"),
        assume_unchanged: if arguments.selection.assume_unchanged {
            " --assume-unchanged"
        } else {
            ""
        },
    };
    let folder = OutputFolder::claim(&arguments.out)?;
    folder.write("array.sbatch", scripts.array())?;
    folder.write("merge.sbatch", scripts.merge())?;
    folder.write("submit.sh", scripts.submit())?;
    terminal::print(&format!(
        "Wrote the scripts for {} fits in {shards} shards. Submit them with:\n  sh {}\nThe results will be in {}.",
        study.design().fit_count(),
        shell_words(&[folder.path().join("submit.sh").display().to_string()]),
        folder.path().join("merged").display()
    ))
}

/// Returns the shell-quoted command that starts this program. That is `launcher`, such as a Python
/// interpreter with its arguments, or the path of the executable if `launcher` is empty.
fn program_command(launcher: &[String]) -> Outcome<String> {
    if !launcher.is_empty() {
        return Ok(shell_words(launcher));
    }
    let path = env::current_exe()
        .map_err(|error| Failure::Other(format!("cannot find this program's own path: {error}")))?;
    Ok(shell_words(&[path.display().to_string()]))
}

/// What the three scripts are made from.
struct Scripts<'a> {
    arguments: &'a Arguments,
    program: String,
    /// The output folder as a shell word.
    quoted_folder: String,
    /// The output folder in the path of a log, where Slurm reads % as a pattern.
    log_folder: String,
    /// The flag after a space, or nothing.
    assume_unchanged: &'a str,
}

impl Scripts<'_> {
    /// Returns the text of `array.sbatch`, the job array. A task runs the shard whose number is the
    /// task's id plus the script's argument.
    fn array(&self) -> String {
        let Self { program, quoted_folder, assume_unchanged, .. } = self;
        let Arguments { shards, cpus, sbatch, selection, .. } = self.arguments;
        let last_task = MAX_ARRAY_SIZE.min(*shards) - 1;
        let log = self.log_directive(if *shards > MAX_ARRAY_SIZE { "%A-%a" } else { "%a" });
        let options: String = sbatch.iter().map(|option| directive(option)).collect();
        let run = shell_words(&selection.command_from_any_folder());
        // The count is written out, so that a single task can be submitted again with --array=I.
        format!(
            r#"#!/bin/sh
#SBATCH --job-name=latentkit
#SBATCH --array=0-{last_task}
#SBATCH --cpus-per-task={cpus}
{log}{options}# An argument is added to the task's number.
shard=$((SLURM_ARRAY_TASK_ID + ${{1:-0}}))
exec {program} {run}{assume_unchanged} \
    --shard "$shard/{shards}" --out {quoted_folder}/shard-"$shard"
"#
        )
    }

    /// Returns the text of `merge.sbatch`, the job that merges the shards.
    fn merge(&self) -> String {
        let Self { program, quoted_folder, assume_unchanged, .. } = self;
        let log = self.log_directive("merge");
        let options: String = self
            .arguments
            .sbatch
            .iter()
            .filter(|option| !ARRAY_ONLY_OPTIONS.contains(&split_option(option).0))
            .map(|option| directive(option))
            .collect();
        format!(
"#!/bin/sh
#SBATCH --job-name=latentkit-merge
{log}{options}exec {program} study merge {quoted_folder}/shard-* --out {quoted_folder}/merged{assume_unchanged}
")
    }

    /// Returns the text of `submit.sh`, which submits as many arrays as are needed, and then a
    /// merge that waits for them.
    fn submit(&self) -> String {
        let shards = self.arguments.shards;
        let mut arrays = String::new();
        for first in (0..shards).step_by(MAX_ARRAY_SIZE) {
            let last_task = MAX_ARRAY_SIZE.min(shards - first) - 1;
            let range = if shards > MAX_ARRAY_SIZE {
                format!("--array=0-{last_task} ")
            } else {
                String::new()
            };
            arrays += &format!("array=$(sbatch --parsable {range}array.sbatch {first})\n");
            arrays += "arrays=\"$arrays:${array%%;*}\"\n";
        }
        format!(
            r#"#!/bin/sh
# Submits the array, and a merge that waits for it. Arguments, such as --wait, go to the merge's sbatch.
set -e
cd {}
arrays=
{arrays}sbatch --dependency="afterok$arrays" --kill-on-invalid-dep=yes "$@" merge.sbatch
"#,
            self.quoted_folder
        )
    }

    /// The header line that sends a job's output to the log called `name`.
    fn log_directive(&self, name: &str) -> String {
        directive(&format!("--output={}/log-{name}.txt", self.log_folder))
    }
}

/// Splits an option of sbatch into its name and the rest, which keeps any `=` or space before the value.
fn split_option(option: &str) -> (&str, &str) {
    let end = if option.starts_with("--") {
        option.find(['=', ' ']).unwrap_or(option.len())
    } else {
        option.ceil_char_boundary(2)
    };
    option.split_at(end)
}

/// Writes `option` as a header line of a script. sbatch cuts such a line at spaces and at #, unless they
/// are quoted, and its quoting is not the shell's.
fn directive(option: &str) -> String {
    let (name, value) = split_option(option);
    if !value.trim().contains([' ', '#', '"', '\'', '\\']) {
        return format!("#SBATCH {option}\n");
    }
    let separator = if name.starts_with("--") { '=' } else { ' ' };
    let escaped = value.trim_start_matches(['=', ' ']).replace('\\', "\\\\").replace('"', "\\\"");
    format!("#SBATCH {name}{separator}\"{escaped}\"\n")
}
