//! Standard errors from influence functions, and the theory of studies.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "../common/mod.rs"]
mod common;
mod coverage;
mod influence;
mod own_estimator;
mod plans;
mod verdicts;

use latentkit::{Catalogue, Context, Estimator, Registry, Sample, Settings, Study};

/// A study of one `scenario`, whose parameters are separated by semicolons. `top` has the other keys.
fn study(top: &str, scenario: &str) -> Study {
    let text = format!("version = 1; name = 't'; {top}; [[scenario]]; name = 's'; {scenario}");
    Study::parse(&text.replace("; ", "\n"), &Registry::default()).unwrap()
}

/// Draws `n` rows from a `scenario`. A random truth changes with the `replicate`.
fn draw(scenario: &str, n: usize, replicate: usize) -> Sample {
    let top = "sizes = [10]; replicates = 1; [[estimator]]; name = 'pca'";
    study(top, scenario).simulate(n, replicate, false).unwrap()
}

/// The estimator that `words` describe, as in `wlra ridge=0`.
fn estimator(words: &str) -> Box<dyn Estimator> {
    let mut words = words.split(' ');
    let defaults = Catalogue::default().get(words.next().unwrap()).unwrap();
    let pairs = words.map(|word| word.split_once('=').unwrap());
    let settings = pairs.fold(Settings::default(), |all, (name, value)| all.with(name, value));
    defaults.configured(&settings).unwrap()
}

fn one_thread() -> Context {
    Context::default().with_threads(1)
}
