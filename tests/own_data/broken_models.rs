//! Data on which the optimum is right and the conclusion is not, and the checks that say so.

use std::sync::{Arc, Mutex};

use latentkit::faer::Mat;
use latentkit::{Catalogue, Context, Domain, FitReport, Frame, Model, Notice, Settings, Source};
use rand::RngExt;
use rand_distr::Exp1;

use crate::common::case;
use crate::support::{Desk, Simulated, csv};

#[test]
fn wild_rows_are_named_by_their_lines() {
    let y = case("spikes");
    let mut order: Vec<usize> = (0..y.nrows()).collect();
    order.sort_by(|&a, &b| y.row(b).norm_l2().total_cmp(&y.row(a).norm_l2()));
    let lines: Vec<String> = order[..3].iter().map(|i| format!("line {}", i + 2)).collect();
    let desk = Desk::new().with_cases(&["spikes"]);
    for line in
        ["fastica spikes.csv --rank 4", "pca spikes.csv --rank 2", "wlra spikes.csv --rank 1"]
    {
        desk.fit(line).warned(&[&lines[0], &lines[1], "far from the rest"]);
    }
    desk.fit("fastica spikes.csv --rank 4").warned(&[&lines[2], "these 3 rows"]);
}

#[test]
fn dependent_rows_make_error_bars_too_sure() {
    let desk = Desk::new().with_cases(&["drift"]);
    desk.fit("fastica drift.csv --rank 3 --bootstrap 40")
        .warned(&["neighbouring rows are dependent", "bootstrap"]);
    desk.fit("pca drift.csv --rank 1").warned(&["neighbouring rows are dependent"]);
    desk.run("rank pca drift.csv").warned(&["neighbouring rows are dependent"]);
}

#[test]
fn rare_events_zero_counts_and_rows_sorted_by_group_are_no_alarm() {
    let scatter = |i: usize, j: usize| ((i * i * (j + 3) + 7 * j) % 1009) as f64;
    let rare = Mat::from_fn(3000, 3, |i, j| if j == 0 { f64::from(i == 7) } else { scatter(i, j) });
    let mut rng = Context::default().rng(0);
    let cover = Mat::from_fn(40, 12, |_, _| [0.0, 0.0, 3.0, 4.0, 5.0][rng.random_range(0..5)]);
    let groups: String = (0..90)
        .map(|i| {
            format!(
                "{},{},{}\n",
                ["x", "y", "z"][i / 30],
                scatter(i, 0) + 3e3 * (i / 30) as f64,
                scatter(i, 1) + 3e3 * (i / 30) as f64
            )
        })
        .collect();
    let desk = Desk::new()
        .with("rare.csv", csv(rare.as_ref()))
        .with("cover.csv", csv(cover.as_ref()))
        .with("groups.csv", format!("group,a,b\n{groups}"));
    for line in ["pca rare.csv", "poisson cover.csv", "pca groups.csv"] {
        let said = desk.fit(&format!("{line} --rank 1")).err;
        assert!(!said.contains("neighbouring") && !said.contains("--missing"), "{said}");
    }
}

#[test]
fn heaps_name_the_flag_that_blanks_them() {
    let mut centred = Simulated::easy().values;
    (0..200).step_by(8).for_each(|i| centred[(i, 2)] = 0.0);
    let desk = Desk::new()
        .with_cases(&["zero-for-missing", "absentees", "sentinel-99"])
        .with("centred.csv", csv(centred.as_ref()));
    desk.fit("pca zero-for-missing.csv --rank 1").warned(&["--missing=0"]);
    desk.fit("wlra zero-for-missing.csv --rank 1 --missing=0").unwarned();
    desk.fit("pca centred.csv --rank 1").warned(&["column `x3`:", "--missing=0"]);
    desk.run("fit pca sentinel-99.csv --rank 2 --standardize").refused(&["--missing=-99"]);
    desk.fit("marginal absentees.csv --rank 1 --set latent=normal")
        .warned(&["rows are all 0", "expects"]);
}

#[test]
fn an_exposure_that_was_not_logged_is_named() {
    let mut logged = case("exposure");
    logged.col_mut(10).iter_mut().for_each(|days| *days = days.ln());
    let desk = Desk::new().with_cases(&["exposure"]).with("logged.csv", csv(logged.as_ref()));
    for estimator in ["marginal --set latent=normal", "poisson"] {
        desk.run(&format!("fit {estimator} exposure.csv --rank 1 --set offset=days"))
            .refused(&["`days`", "logarithm"]);
    }
    desk.fit("marginal logged.csv --rank 1 --set latent=normal --set offset=x11 --out a")
        .unwarned();
    assert!((desk.reported("a", "objective") - 5314.178).abs() < 1e-3);
}

#[test]
fn patterns_with_counts_are_recognised_and_can_be_counted() {
    let desk =
        Desk::new().with_cases(&["patterns"]).with("bad.csv", "a,b,freq\n0,1,2\n1,1,-1\n1,0,4\n");
    desk.run("fit marginal patterns.csv --rank 1 --set latent=normal")
        .refused(&["--frequencies freq"]);
    desk.fit("marginal patterns.csv --rank 1 --set latent=normal --frequencies freq --out a")
        .unwarned();
    assert!((desk.reported("a", "objective") - 3161.297).abs() < 1e-3);
    assert_eq!(desk.run("transform a patterns.csv").out, desk.text("a/scores.csv"));
    desk.run("fit pca bad.csv --rank 1 --frequencies freq").refused(&["line 3", "`freq`", "-1"]);
}

#[test]
fn a_mis_keyed_item_is_named() {
    let desk = Desk::new().with_cases(&["miskeyed"]);
    for estimator in ["marginal --set latent=normal", "logistic"] {
        desk.fit(&format!("{estimator} miskeyed.csv --rank 1"))
            .warned(&["column `q8`:", "reverse-keyed item"]);
    }
}

#[test]
fn a_component_of_pure_rounding_is_named() {
    let y = case("ica_avg_ref");
    let rounded = Mat::from_fn(y.nrows(), y.ncols(), |i, j| {
        format!("{:.2}", 1.2345 * y[(i, j)]).parse().unwrap()
    });
    let (desk, d) = (Desk::new().with("eeg.csv", csv(rounded.as_ref())), y.ncols());
    for flag in ["", "--standardize"] {
        desk.fit(&format!("fastica eeg.csv --rank {d} {flag}"))
            .warned(&["rounding", &format!("rank {}", d - 1)]);
    }
}

/// All the warnings in `trials` fits of data from the estimator's own model.
fn false_alarms(name: &str, settings: &Settings, domain: Domain, trials: u64) -> Vec<String> {
    let (estimator, said) =
        (Catalogue::default().build(name, settings).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let heard = said.clone();
    let context = Context::default().with_threads(1).with_notices(move |notice| {
        if let Notice::Warning(text) = notice {
            heard.lock().unwrap().push(text.to_owned());
        }
    });
    for seed in 0..trials {
        let (n, d, k) = (
            [60, 200, 1000][seed as usize % 3],
            [8, 12, 20, 30][seed as usize % 4],
            1 + seed as usize % 5 / 3,
        );
        let mut values = Simulated::new(seed, (n, d, k), domain, |_| 0.7).values;
        if name == "fastica" {
            // With under a few hundred rows, any source rightly gets the warning that it looks Gaussian.
            let mut rng = context.clone().with_seed(seed).rng(0);
            let sources = Mat::<f64>::from_fn(n.max(300), k, |_, _| rng.sample(Exp1));
            values =
                Mat::from_fn(sources.nrows(), k, |i, j| sources.row(i).sum() + sources[(i, j)]);
        }
        let data = Source::new(Frame::new(values.as_ref())).prepare(&*estimator, &context).unwrap();
        let model = Model::fit(estimator.clone(), &data, k, &context).unwrap();
        said.lock().unwrap().extend(FitReport::new(&model, &data, None).warnings());
    }
    said.lock().unwrap().clone()
}

fn check_false_alarms(trials: u64) {
    let (plain, normal) = (Settings::default(), Settings::default().with("latent", "normal"));
    let real =
        ["pca", "variance-ignoring", "wlra", "fastica"].map(|name| (name, &plain, Domain::Real));
    let discrete = [
        ("logistic", &plain, Domain::Binary),
        ("poisson", &plain, Domain::Counts),
        ("marginal", &normal, Domain::Binary),
        ("marginal", &normal, Domain::Counts),
    ];
    for (name, settings, domain) in real.into_iter().chain(discrete) {
        let alarms = false_alarms(name, settings, domain, trials);
        println!("{name}, {domain:?}: {} in {trials}", alarms.len());
        assert!(alarms.len() as u64 <= trials / 50, "{name}: {alarms:#?}");
    }
}

#[test]
fn data_from_the_model_seldom_gets_a_warning() {
    check_false_alarms(60);
}

#[test]
#[ignore = "the figure in docs/defaults.md; it takes minutes"]
fn measure_false_alarms() {
    check_false_alarms(1000);
}
