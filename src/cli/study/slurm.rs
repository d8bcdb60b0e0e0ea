//! `latentkit study slurm`, and what a run takes from Slurm's variables.

use std::env;
use std::path::PathBuf;

use latentkit_studies::{Registry, Shard};

use super::selection::StudyChoice;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::terminal;
use crate::output::{OutputFolder, file_error};
use crate::text::shell_words;

/// Write the Slurm scripts that run a study as a job array and then merge its shards
///
/// Submit them with `sh DIR/submit.sh`. Submitting again carries on from what is saved.
#[derive(clap::Args)]
#[command(after_help = "Example:
  latentkit study slurm mine.toml --shards 40 --cpus 4 --sbatch=--time=2:00:00 --out run
  sh run/submit.sh")]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: StudyChoice,
    /// The number of tasks in the array
    #[arg(long, value_name = "N")]
    shards: usize,
    /// CPUs, and so threads, for each task
    #[arg(long, value_name = "C", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    cpus: u16,
    /// An option of sbatch, such as --sbatch=--partition=long. The merge job gets it too, unless it is about arrays, logs or CPUs
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// A new or empty folder that the nodes can reach, for the scripts, the shards and the merged run
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// The tasks that one array may have under Slurm's default `MaxArraySize`.
const LARGEST_ARRAY: usize = 1001;

/// The options that the merge job does not get.
const ARRAY_ONLY: [&str; 8] =
    ["--array", "-a", "--output", "-o", "--error", "-e", "--cpus-per-task", "-c"];

fn name_and_value(option: &str) -> (&str, &str) {
    let end = if option.starts_with("--") {
        option.find(['=', ' ']).unwrap_or(option.len())
    } else {
        option.ceil_char_boundary(2)
    };
    option.split_at(end)
}

/// `option` as a line of a script. sbatch cuts such a line at spaces and at #, unless they are quoted.
fn directive(option: &str) -> String {
    match name_and_value(option) {
        (name, value) if value.trim().contains([' ', '#', '"', '\'', '\\']) => {
            let (joint, value) = (
                if name.starts_with("--") { '=' } else { ' ' },
                value.trim_start_matches(['=', ' ']),
            );
            format!(
                "#SBATCH {name}{joint}\"{}\"\n",
                value.replace('\\', "\\\\").replace('"', "\\\"")
            )
        }
        _ => format!("#SBATCH {option}\n"),
    }
}

fn variable(name: &str) -> Option<usize> {
    env::var(name).ok()?.parse().ok()
}

pub(super) fn threads() -> Option<usize> {
    variable("SLURM_CPUS_PER_TASK")
}

/// The shard that `--shard` names.
pub(super) fn shard(argument: Option<&str>) -> Outcome<Option<Shard>> {
    let task = variable("SLURM_ARRAY_TASK_ID");
    match argument {
        Some("slurm") => {}
        Some(text) if let Some(count) = text.strip_prefix("slurm/") => {
            let task = task.ok_or_else(|| {
                Failure::Input(
                    "--shard slurm/N needs SLURM_ARRAY_TASK_ID, which a job array sets".to_owned(),
                )
            })?;
            return Ok(Some(format!("{task}/{count}").parse()?));
        }
        Some(text) => return Ok(Some(text.parse()?)),
        None => {
            if task.is_some() {
                terminal::warn(
                    "this is a task of a job array, yet it runs the whole study; `--shard slurm` would run its part",
                );
            }
            return Ok(None);
        }
    }
    let [first, last, count] =
        ["MIN", "MAX", "COUNT"].map(|name| variable(&format!("SLURM_ARRAY_TASK_{name}")));
    let (Some(task), Some(count)) = (task, count) else {
        return Err(Failure::Input("--shard slurm needs SLURM_ARRAY_TASK_ID and SLURM_ARRAY_TASK_COUNT, which a job array sets".to_owned()));
    };
    let (first, step) = (first.unwrap_or(0), variable("SLURM_ARRAY_TASK_STEP").unwrap_or(1).max(1));
    let is_even =
        task >= first && last.is_none_or(|last| last.saturating_sub(first) / step + 1 == count);
    if !is_even || count == 1 || first > 1 {
        let cause = "--shard slurm takes the number of shards from the array, and this looks like part of one, submitted again";
        return Err(Failure::Input(format!(
            "{cause}; give --shard slurm/N, with N shards numbered from 0"
        )));
    }
    Ok(Some(Shard::new((task - first) / step, count)?))
}

/// The words that start this program: the `launcher`, or without one its own path.
fn program(launcher: &[String]) -> Outcome<String> {
    if !launcher.is_empty() {
        return Ok(shell_words(launcher));
    }
    let path = env::current_exe()
        .map_err(|error| Failure::Other(format!("cannot find this program's own path: {error}")))?;
    Ok(shell_words(&[path.display().to_string()]))
}

pub(super) fn run(arguments: &Arguments, registry: &Registry, launcher: &[String]) -> Outcome {
    let study = arguments.selection.study(registry)?;
    study.require_runnable(arguments.selection.allow_commands)?;
    let (count, last) = (
        arguments.shards,
        Shard::new(arguments.shards.saturating_sub(1), arguments.shards)?.index(),
    );
    if let Some(option) = arguments
        .sbatch
        .iter()
        .find(|option| !option.starts_with('-') || option.contains(char::is_control))
    {
        return Err(Failure::Input(format!(
            "--sbatch takes one option of sbatch, such as --sbatch=--time=1:00:00, and not {option:?}"
        )));
    }
    let program = program(launcher)?;
    let absolute = std::path::absolute(&arguments.out)
        .map_err(|error| file_error("find", &arguments.out, &error))?;
    // A line of a script's header has no way to quote a line break.
    if absolute.to_str().is_none_or(|path| path.contains(char::is_control)) {
        return Err(Failure::Input(format!(
            "--out: a Slurm script cannot name the folder {absolute:?}; choose a path that is UTF-8 and has no line break or other control character"
        )));
    }
    let folder = OutputFolder::claim(&arguments.out)?;
    // Slurm reads % in a log's path as a pattern.
    let logs = absolute.display().to_string().replace('%', "%%");
    let log = |name: &str| directive(&format!("--output={logs}/log-{name}.txt"));
    let place = shell_words(&[absolute.display().to_string()]);
    let options = |is_for: fn(&str) -> bool| {
        arguments
            .sbatch
            .iter()
            .filter(|option| is_for(option))
            .map(|option| directive(option))
            .collect::<String>()
    };
    let (run, cpus) = (shell_words(&arguments.selection.command(true)), arguments.cpus);
    let vouching = if arguments.selection.assume_unchanged { " --assume-unchanged" } else { "" };
    let array_log = log(if count > LARGEST_ARRAY { "%A-%a" } else { "%a" });
    // The count is written out, so that a single task can be submitted again with --array=I.
    folder.write(
        "array.sbatch",
        format!(
            "#!/bin/sh\n#SBATCH --job-name=latentkit\n#SBATCH --array=0-{}\n#SBATCH --cpus-per-task={cpus}\n{array_log}{}\
             # An argument is added to the task's number.\nshard=$((SLURM_ARRAY_TASK_ID + ${{1:-0}}))\n\
             exec {program} {run}{vouching} \\\n    --shard \"$shard/{count}\" --out {place}/shard-\"$shard\"\n",
            last.min(LARGEST_ARRAY - 1),
            options(|_| true),
        ),
    )?;
    let for_merge = options(|option| !ARRAY_ONLY.contains(&name_and_value(option).0));
    folder.write("merge.sbatch", format!("#!/bin/sh\n#SBATCH --job-name=latentkit-merge\n{}{for_merge}exec {program} study merge {place}/shard-* --out {place}/merged{vouching}\n", log("merge")))?;
    let submit = |first: usize| {
        let range = if count > LARGEST_ARRAY {
            format!("--array=0-{} ", (last - first).min(LARGEST_ARRAY - 1))
        } else {
            String::new()
        };
        format!(
            "array=$(sbatch --parsable {range}array.sbatch {first})\narrays=\"$arrays:${{array%%;*}}\"\n"
        )
    };
    folder.write(
        "submit.sh",
        format!(
            "#!/bin/sh\n# Submits the array, and a merge that waits for it. Arguments, such as --wait, go to the merge's sbatch.\n\
             set -e\ncd {place}\narrays=\n{}sbatch --dependency=\"afterok$arrays\" --kill-on-invalid-dep=yes \"$@\" merge.sbatch\n",
            (0..count).step_by(LARGEST_ARRAY).map(submit).collect::<String>()
        ),
    )?;
    let submit = shell_words(&[folder.path().join("submit.sh").display().to_string()]);
    terminal::print(&format!(
        "Wrote the scripts for {} fits in {count} shards. Submit them with:\n  sh {submit}\nThe results will be in {}.",
        study.design().fit_count(),
        folder.path().join("merged").display()
    ))
}
