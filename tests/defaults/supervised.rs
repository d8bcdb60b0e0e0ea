//! The supervised estimators on few rows, and on labels that say nothing.

use latentkit::faer::Mat;
use latentkit::{Data, Erm, Fit, Input, Place, WarningKind, mcc};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::common::case;
use crate::common::desk::Desk;

const UNRELATED: &str = "no better than chance";

#[test]
fn few_rows_get_as_many_steps_as_the_paper_took() {
    let desk = Desk::new().with_cases(&["defaults/erm-schedule"]);
    let truth = case("defaults/erm-schedule.truth");
    let line =
        "erm-ica erm-schedule.csv --rank 4 --targets erm-schedule.csv --target-columns y1:y4";
    let recovered = |folder: &str| {
        mcc(truth.as_ref(), desk.numbers(&format!("{folder}/scores.csv")).as_ref()).unwrap().mcc
    };
    let run = desk.fit(&format!("{line} --out steps"));
    assert!(run.out.contains("--set halve_every="), "{}", run.out);
    assert!(recovered("steps") > 0.99, "{}", recovered("steps"));

    desk.fit(&format!("{line} --set halve_every=50 --out epochs"));
    assert_eq!(desk.reported("epochs", "iterations"), 1000.0);
    assert!(recovered("epochs") < 0.96);
}

#[test]
fn every_estimator_notices_labels_that_are_unrelated_to_the_data() {
    let desk = Desk::new().with_cases(&["defaults/noise-labels", "defaults/noise-labels.targets"]);
    let run = |line: &str, folder: usize| {
        let input = "noise-labels.csv --targets noise-labels.targets.csv --rank 2 --no-figures";
        desk.run(&format!("fit {line} {input} --out {folder}"))
    };
    let lines = [
        "erm-support",
        "erm --set epochs=100",
        "erm --set epochs=100 --set validation=0",
        "erm-pca --set epochs=100",
        "erm-ica --set epochs=100",
        "ic-erm --set depth=0 --set autoencoder_starts=1 --set autoencoder_steps=100",
    ];
    for (folder, line) in lines.into_iter().enumerate() {
        run(line, folder).warned(&[UNRELATED]);
    }
    run("erm-sparse", lines.len()).refused(&["can be predicted"]);
}

#[test]
fn weak_or_curved_labels_are_not_taken_for_unrelated_ones() {
    let is_called_unrelated = |seed: u64, label: &dyn Fn(f64, f64) -> f64| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let x = Mat::from_fn(200, 2, |_, _| rng.random_range(-1.0..1.0));
        let y = Mat::from_fn(200, 1, |i, _| label(x[(i, 0)], rng.random_range(-1.0..1.0)));
        let data = Data::new(x.as_ref()).unwrap().with_targets(y.as_ref()).unwrap();
        let fit = Erm::default().epochs(Some(200)).fit(&data, 2).unwrap();
        fit.report().warnings.iter().any(|warning| {
            warning.kind() == WarningKind::NotIdentified
                && warning.place() == &Place::Columns(Input::Targets, vec![0])
        })
    };
    for seed in 0..8 {
        assert!(
            !is_called_unrelated(seed, &|x, noise| f64::from(0.7 * x + noise > 0.0)),
            "seed {seed}"
        );
        assert!(!is_called_unrelated(seed, &|x, noise| x.abs() + 0.1 * noise), "seed {seed}");
    }
    assert!((0..20).filter(|&seed| is_called_unrelated(seed, &|_, noise| noise)).count() >= 19);
}
