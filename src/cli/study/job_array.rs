//! What a run takes from Slurm's environment variables: its shard and its threads.
//!
//! A shard is one of N parts of a study, numbered from 0, which run separately and are then merged.

use std::env;

use latentkit_studies::Shard;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::terminal;

/// The number in the environment variable `name`, if it is set to one.
fn numeric_variable(name: &str) -> Option<usize> {
    env::var(name).ok()?.parse().ok()
}

/// The number of CPUs that Slurm gave this task, or `None` if it does not say.
pub(super) fn cpus_per_task() -> Option<usize> {
    numeric_variable("SLURM_CPUS_PER_TASK")
}

/// Parses the `argument` of `--shard`. `I/N` is shard I of N, `slurm/N` takes I from the id of the
/// array task, and `slurm` takes N from the array too.
///
/// Without an argument it returns `None`, and warns if this process is a task of a job array.
pub(super) fn parse_shard(argument: Option<&str>) -> Outcome<Option<Shard>> {
    let task = numeric_variable("SLURM_ARRAY_TASK_ID");
    let Some(argument) = argument else {
        if task.is_some() {
            terminal::warn(
                "this is a task of a job array, but it runs the whole study; add `--shard slurm` to run only this task's part",
            );
        }
        return Ok(None);
    };
    if argument == "slurm" {
        return shard_within_array(task).map(Some);
    }
    match (argument.strip_prefix("slurm/"), task) {
        (Some(count), Some(task)) => Ok(Some(format!("{task}/{count}").parse()?)),
        (Some(_), None) => Err(Failure::Input(
            "--shard slurm/N needs SLURM_ARRAY_TASK_ID, which a job array sets".to_owned(),
        )),
        (None, _) => Ok(Some(argument.parse()?)),
    }
}

/// The shard of the array task with the id `task`: number (task − first id) / step, of as many
/// shards as the array has tasks.
///
/// It fails outside a job array, and if the array looks like a resubmitted part of another: its ids
/// are unevenly spaced, it has a single task, or its first id is above 1.
fn shard_within_array(task: Option<usize>) -> Outcome<Shard> {
    let Some((task, count)) = task.zip(numeric_variable("SLURM_ARRAY_TASK_COUNT")) else {
        let fault = "--shard slurm needs SLURM_ARRAY_TASK_ID and SLURM_ARRAY_TASK_COUNT, which a \
                     job array sets";
        return Err(Failure::Input(fault.to_owned()));
    };
    let first = numeric_variable("SLURM_ARRAY_TASK_MIN").unwrap_or(0);
    let last = numeric_variable("SLURM_ARRAY_TASK_MAX");
    let step = numeric_variable("SLURM_ARRAY_TASK_STEP").unwrap_or(1).max(1);
    let is_evenly_spaced =
        task >= first && last.is_none_or(|last| last.saturating_sub(first) / step + 1 == count);
    if !is_evenly_spaced || count == 1 || first > 1 {
        let cause = "--shard slurm takes the number of shards from the array, but this job looks like a resubmitted part of an array";
        return Err(Failure::Input(format!(
            "{cause}; give --shard slurm/N, with N shards numbered from 0"
        )));
    }
    Ok(Shard::new((task - first) / step, count)?)
}
