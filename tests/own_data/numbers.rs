//! Inputs on which a number could be wrong without any sign of it.

use latentkit::faer::Mat;
use latentkit::{Domain, latent_r2};

use crate::common::{assert_close, case};
use crate::support::{Desk, Simulated, csv, printed};

#[test]
fn latent_r2_is_the_leave_one_out_r2_in_any_row_order() {
    let (truth, estimate) = (case("r2-classes-truth"), case("r2-classes-estimate"));
    let found = latent_r2(truth.as_ref(), estimate.as_ref()).unwrap();
    let shuffled =
        |m: &Mat<f64>| Mat::from_fn(m.nrows(), m.ncols(), |i, j| m[(i * 7 % m.nrows(), j)]);
    assert!((found - 0.90).abs() < 0.01, "{found}");
    assert!(
        (found - latent_r2(shuffled(&truth).as_ref(), shuffled(&estimate).as_ref()).unwrap()).abs()
            < 1e-12
    );

    let (z, h) = (truth.submatrix(0, 0, 12, 1), estimate.submatrix(0, 0, 12, 1));
    let miss = |out: usize| {
        let mean =
            |of: &dyn Fn(usize) -> f64| (0..12).filter(|&i| i != out).map(of).sum::<f64>() / 11.0;
        let (x, y) = (mean(&|i| h[(i, 0)]), mean(&|i| z[(i, 0)]));
        let slope = mean(&|i| (h[(i, 0)] - x) * z[(i, 0)]) / mean(&|i| (h[(i, 0)] - x).powi(2));
        (z[(out, 0)] - y - slope * (h[(out, 0)] - x)).powi(2)
    };
    let by_hand =
        1.0 - (0..12).map(miss).sum::<f64>() / (z.squared_norm_l2() - z.sum().powi(2) / 12.0);
    assert!((latent_r2(z, h).unwrap() - by_hand).abs() < 1e-9);
}

#[test]
fn rows_with_few_cells_get_conditional_means_or_a_warning() {
    let desk = Desk::new().with_cases(&["fill-dropouts", "fill-train", "fill-new"]);
    desk.fit("variance-ignoring fill-dropouts.csv --rank 2 --fitted --out a");
    let [filled, loadings, noise, means] = ["filled", "loadings", "noise_variances", "intercepts"]
        .map(|name| desk.numbers(&format!("a/{name}.csv")));
    let (y, mut covariance) = (case("fill-dropouts"), &loadings * loadings.transpose());
    (0..y.ncols()).for_each(|j| covariance[(j, j)] += noise[(j, 0)]);
    for i in (0..y.nrows()).filter(|&i| y.row(i).has_nan()) {
        use latentkit::faer::linalg::solvers::Solve;
        let (gaps, seen): (Vec<usize>, Vec<usize>) =
            (0..y.ncols()).partition(|&j| y[(i, j)].is_nan());
        let part = |rows: &[usize]| {
            Mat::from_fn(rows.len(), seen.len(), |a, b| covariance[(rows[a], seen[b])])
        };
        let expected = part(&gaps)
            * part(&seen)
                .partial_piv_lu()
                .solve(Mat::from_fn(seen.len(), 1, |a, _| y[(i, seen[a])] - means[(seen[a], 0)]));
        assert!(
            gaps.iter()
                .zip(0..)
                .all(|(&j, a)| (filled[(i, j)] - means[(j, 0)] - expected[(a, 0)]).abs() < 1e-9)
        );
    }

    desk.fit("wlra fill-train.csv --rank 2 --set ridge=0 --out b");
    for flag in ["--fitted", ""] {
        desk.run(&format!("transform b fill-new.csv {flag}")).warned(&[
            "line 2",
            "hardly determine",
            "`ridge`",
        ]);
    }
    desk.run("transform b fill-train.csv --fitted").unwarned();
}

#[test]
fn narrow_posteriors_give_the_values_of_an_adaptive_quadrature() {
    let desk = Desk::new().with_cases(&["counts-large", "counts-mixed"]);
    for (name, objective, slope, error) in
        [("large", 5162.121, 0.9779, 0.0489), ("mixed", 4889.256, 1.3105, 0.0655)]
    {
        desk.fit(&format!("marginal counts-{name}.csv --rank 1 --set latent=normal --out {name}"))
            .unwarned();
        assert!((desk.reported(name, "objective") - objective).abs() < 1e-3);
        assert!((desk.numbers(&format!("{name}/loadings.csv"))[(5, 0)] - slope).abs() < 1e-4);
        assert!(
            (desk.numbers(&format!("{name}/standard_errors.csv"))[(5, 0)] - error).abs() < 1e-4
        );
        assert_eq!(
            desk.run(&format!("transform {name} counts-{name}.csv")).out,
            desk.text(&format!("{name}/scores.csv"))
        );
    }
}

#[test]
fn tables_follow_a_rotation() {
    let items = Simulated::new(3, (800, 12, 2), Domain::Binary, |_| 0.0).values;
    let desk = Desk::new().with("items.csv", csv(items.as_ref())).with_cases(&["ica_base"]);
    desk.fit("marginal items.csv --rank 2 --set latent=normal --out plain");
    assert!(
        desk.fit("marginal items.csv --rank 2 --set latent=normal --rotate varimax --out turned")
            .out
            .contains("rotate_on=slopes")
    );
    for name in ["score_deviations", "standard_errors", "standardized_loadings"] {
        let [plain, kept, turned] = ["plain/", "turned/unrotated_", "turned/"]
            .map(|prefix| desk.text(&format!("{prefix}{name}.csv")));
        assert!(plain == kept && plain != turned, "{name}");
    }
    // An orthogonal turn keeps each row's total posterior variance.
    let total =
        |folder: &str| desk.numbers(&format!("{folder}/score_deviations.csv")).squared_norm_l2();
    assert!((total("plain") / total("turned") - 1.0).abs() < 1e-9);

    desk.fit("marginal items.csv --rank 2 --set latent=normal --rotate oblimin --out mirt");
    let simple = latentkit::Rotation::Oblimin
        .apply(desk.numbers("plain/standardized_loadings.csv").subcols(0, 2))
        .unwrap();
    assert!(
        latentkit::mcc(
            simple.loadings(),
            desk.numbers("mirt/standardized_loadings.csv").subcols(0, 2)
        )
        .unwrap()
        .mcc > 1.0 - 1e-9
    );

    desk.fit("fastica ica_base.csv --rank 2 --rotate oblimin --out ica");
    let (y, means) = (case("ica_base"), desk.numbers("ica/intercepts.csv"));
    let scores = Mat::from_fn(y.nrows(), y.ncols(), |i, j| y[(i, j)] - means[(j, 0)])
        * desk.numbers("ica/unmixing.csv");
    assert_close(scores.as_ref(), desk.numbers("ica/scores.csv").as_ref(), 1e-9);
}

#[test]
fn a_guessed_family_is_said_and_is_the_same_in_every_fold() {
    let mut items = Simulated::new(3, (200, 6, 1), Domain::Binary, |_| 0.0).values;
    items[(7, 2)] = 2.0;
    let desk = Desk::new()
        .with_cases(&["irt-code9", "irt-partial-credit"])
        .with("two.csv", csv(items.as_ref()));
    desk.run("fit marginal irt-code9.csv --rank 1 --set latent=normal").refused(&["--missing=9"]);
    let run = desk.fit("marginal irt-partial-credit.csv --rank 1 --out credit").unwarned();
    assert!(
        run.out.contains("ordinal, guessed")
            && desk.json("credit/report.json")["guesses"][0]["value"] == "ordinal"
    );

    for command in
        ["rank marginal two.csv --max-rank 1", "fit marginal two.csv --rank 1 --bootstrap 19"]
    {
        let [guessed, given] =
            ["", "--set family=bernoulli,bernoulli,ordinal,bernoulli,bernoulli,bernoulli"].map(
                |flag| desk.run(&format!("{command} --set latent=normal {flag}")).succeeded().out,
            );
        let numbers = |out: &str| {
            out.lines()
                .filter(|line| !line.contains("guessed"))
                .flat_map(str::split_whitespace)
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        assert_eq!(numbers(&guessed), numbers(&given));
    }
}

#[test]
fn a_column_that_is_empty_in_a_fold_does_not_decide_the_rank() {
    let rare = |domain, absent: f64| {
        let mut values = Simulated::new(2, (60, 12, 2), domain, |_| 0.3).values;
        values.resize_with(60, 16, |i, j| if i == 3 * j { 4.0 } else { absent });
        csv(values.as_ref())
    };
    let desk = Desk::new()
        .with("species.csv", rare(Domain::Counts, 0.0))
        .with("films.csv", rare(Domain::Real, f64::NAN));
    for (name, line) in [("a", "poisson species.csv"), ("b", "wlra films.csv")] {
        desk.run(&format!("rank {line} --max-rank 3 --out {name}")).succeeded();
        assert_eq!(desk.reported(name, "recommended_rank"), 2.0, "{line}");
    }
    desk.fit("poisson species.csv --rank 2 --bootstrap 19 --out c")
        .warned(&["too little data", "`x13`"]);
    desk.fit("wlra films.csv --rank 2 --bootstrap 19 --out d");
    for name in ["c", "d"] {
        let bootstrap = &desk.json(&format!("{name}/report.json"))["bootstrap"];
        assert!(
            bootstrap["failed"] == 0 && bootstrap["angle_bound_degrees"].as_f64().unwrap() < 45.0,
            "{bootstrap}"
        );
    }
}

#[test]
fn extreme_weights_and_units_give_the_optimum_or_say_that_they_do_not() {
    let desk = Desk::new().with_cases(&["heavy-row", "heavy-row-weights", "units-apart"]);
    desk.fit("laplace heavy-row.csv --rank 2 --weights heavy-row-weights.csv --seed 5 --out a")
        .warned(&["not converged", "1e12 times"]);
    assert_eq!(desk.json("a/report.json")["stop"], "stalled");
    for seed in 0..4 {
        let run = desk.fit(&format!(
            "variance-ignoring units-apart.csv --rank 2 --set correlation=false --set bounded=false --seed {seed} --out u{seed}"
        ));
        if desk.reported(&format!("u{seed}"), "objective") > 0.0065 {
            assert!(run.warned(&["scale", "--standardize"]).out.contains("stalled"));
        }
    }
}

#[test]
fn an_indefinite_matrix_is_named_with_its_eigenvalue() {
    Desk::new()
        .with_cases(&["cor-indefinite"])
        .fit("pca cor-indefinite.csv --covariance --rank 3")
        .warned(&["eigenvalue -0.378"]);
}

#[test]
fn many_classes_get_a_softmax_and_an_accuracy_by_row() {
    let mut table = Simulated::new(4, (600, 2, 2), Domain::Real, |_| 0.1).values;
    let class: Vec<f64> = table
        .row_iter()
        .map(|x| ((x[1].atan2(x[0]) / std::f64::consts::TAU + 0.5) * 9.99).floor())
        .collect();
    table.resize_with(600, 3, |i, _| class[i]);
    let desk = Desk::new().with("digits.csv", csv(table.as_ref()));
    for name in ["erm", "erm-ica", "ic-erm"] {
        let line =
            format!("{name} digits.csv --targets digits.csv --target-columns x3 --set epochs=30");
        desk.fit(&line).warned(&["look like class labels", "--classes"]);
        desk.fit(&format!("{line} --classes --out {name}"));
        let probabilities =
            printed(&desk.run(&format!("transform {name} digits.csv --predict")).succeeded());
        assert!(
            probabilities.ncols() == 10
                && probabilities.row_iter().all(|row| (row.sum() - 1.0).abs() < 1e-12)
        );
        let right = (0..600)
            .filter(|&i| probabilities[(i, class[i] as usize)] == probabilities.row(i).norm_max())
            .count() as f64
            / 600.0;
        let said = desk.json(&format!("{name}/report.json"))["statistics"]["validation_accuracy"]
            .as_f64()
            .unwrap();
        assert!(
            right > 0.7
                && (said - right).abs() < 0.08
                && (120.0 * said - (120.0 * said).round()).abs() < 1e-9,
            "{name}: {said} for {right}"
        );
    }
}

#[test]
fn blocks_missing_by_design_add_no_factor_and_can_be_fitted() {
    let desk = Desk::new().with_cases(&["booklets", "anchor-items"]);
    for name in ["booklets", "anchor-items"] {
        desk.run(&format!("rank variance-ignoring {name}.csv --standardize --out {name}"))
            .succeeded();
        assert_eq!(desk.reported(name, "parallel_analysis_rank"), 1.0, "{name}");
    }
    desk.fit("variance-ignoring anchor-items.csv --rank 1 --standardize --out a")
        .warned(&["16 pairs"]);
    assert!(
        desk.numbers("a/loadings.csv").col(0).iter().all(|&loading| (0.5..0.9).contains(&loading))
    );
    assert_eq!(desk.json("a/report.json")["stop"], "converged");
}

#[test]
fn loadings_that_are_not_identified_are_named() {
    // The second factor has two indicators, so only the product of their loadings is known.
    let loadings = Mat::from_fn(7, 2, |j, a| if (j >= 5) == (a == 1) { 0.7 } else { 0.0 });
    let mut matrix = &loadings * loadings.transpose();
    matrix.diagonal_mut().fill(1.0);
    let run = Desk::new()
        .with("r.csv", csv(matrix.as_ref()))
        .fit("variance-ignoring r.csv --covariance --rank 2");
    assert!(
        !run.warned(&["column `x6`, column `x7`: the loadings are not identified"])
            .err
            .contains("x5")
    );
}
