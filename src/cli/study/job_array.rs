//! What a run takes from Slurm's environment variables: its shard and its threads.

use std::env;

use latentkit_studies::Shard;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::terminal;

/// The number in the environment variable `name`, if it is set to one.
fn numeric_variable(name: &str) -> Option<usize> {
    env::var(name).ok()?.parse().ok()
}

pub(super) fn cpus_per_task() -> Option<usize> {
    numeric_variable("SLURM_CPUS_PER_TASK")
}

/// The shard that the `argument` of `--shard` names: `I/N`, `slurm/N` or `slurm`.
pub(super) fn parse_shard(argument: Option<&str>) -> Outcome<Option<Shard>> {
    let task = numeric_variable("SLURM_ARRAY_TASK_ID");
    let Some(argument) = argument else {
        if task.is_some() {
            terminal::warn(
                "this is a task of a job array, yet it runs the whole study; `--shard slurm` \
                 would run its part",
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

/// The shard of `task` when the job array has one task for each shard.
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
        let cause = "--shard slurm takes the number of shards from the array, and this looks like \
                     part of one, submitted again";
        return Err(Failure::Input(format!(
            "{cause}; give --shard slurm/N, with N shards numbered from 0"
        )));
    }
    Ok(Shard::new((task - first) / step, count)?)
}
