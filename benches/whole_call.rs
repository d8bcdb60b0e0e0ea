//! Times one whole call of the Rust library on a table that is already in memory, for `peers/sweep.py`.
//!
//! The arguments are the operation, the estimator, the rank, a `.npy` file of values, one of targets or
//! `-`, and any settings as `name=value`. It prints the seconds of the quickest call.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use latentkit::{
    Catalogue, Context, FitRequest, Frame, RankRequest, ReadOptions, Settings, Source,
};

/// A call is repeated for about this long.
const BUDGET: Duration = Duration::from_millis(400);

const RESAMPLES: usize = 40;

fn quickest(mut work: impl FnMut() -> latentkit::Result<()>) -> latentkit::Result<Duration> {
    let started = Instant::now();
    let mut least = Duration::MAX;
    while started.elapsed() < BUDGET {
        let start = Instant::now();
        work()?;
        least = least.min(start.elapsed());
    }
    Ok(least)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [operation, estimator, rank, values, targets, assignments @ ..] = &arguments[..] else {
        return Err("usage: whole_call OPERATION ESTIMATOR RANK VALUES TARGETS [NAME=VALUE]".into());
    };
    let rank: usize = rank.parse()?;
    let mut settings = Settings::default();
    for (name, value) in assignments.iter().filter_map(|text| text.split_once('=')) {
        settings = settings.with(name, value);
    }

    let estimators = Catalogue::default();
    let context = Context::default().with_threads(1);
    let read = |path: &str| Frame::read(Path::new(path), &ReadOptions::default(), &context);
    let values = read(values)?;
    let targets = (targets != "-").then(|| read(targets)).transpose()?;
    let rows = || Source::new(Frame::new(values.matrix()));
    let fit = |bootstrap: Option<usize>| {
        let source = match &targets {
            Some(targets) => rows().with_targets(Frame::new(targets.matrix()), &[]),
            None => rows(),
        };
        let mut request = FitRequest::new(estimator, source);
        request.settings = settings.clone();
        request.rank = Some(rank);
        request.bootstrap = bootstrap;
        request.run(&estimators, &context)
    };

    let time = match operation.as_str() {
        "fit" => quickest(|| fit(None).map(drop))?,
        "bootstrap" => quickest(|| fit(Some(RESAMPLES)).map(drop))?,
        "transform" => {
            let output = fit(None)?;
            let model = output.model();
            quickest(|| model.scores(&model.prepare(rows(), &context)?, &context).map(drop))?
        }
        "rank" => quickest(|| {
            let mut request = RankRequest::new(estimator, rows());
            request.settings = settings.clone();
            request.run(&estimators, &context).map(drop)
        })?,
        other => return Err(format!("`{other}` is not an operation").into()),
    };
    println!("{}", time.as_secs_f64());
    Ok(())
}
