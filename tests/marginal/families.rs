//! Ordinal, overdispersed and continuous columns, alone and mixed, at low and high rank.

use latentkit::MarginalFamily::{self, *};
use latentkit::faer::linalg::solvers::Solve;
use latentkit::faer::{Mat, Side};
use latentkit::{
    Context, ErrorKind, Fit, Input, Jackknife, Marginal, MarginalFit, Offset, Place, Remedy,
    TableRows, WarningKind, check_conformance, subspace_error,
};
use statrs::distribution::{self as textbook, Continuous, Discrete};

use crate::common::assert_close;
use crate::{
    Sampler, cosine_slopes, data, fit, fit_statistics, log_likelihood, normal, refusal, table,
    warning,
};

const ALL: [MarginalFamily; 7] =
    [Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian, Laplace, Mixture];

fn mixed(families: &[MarginalFamily], d: usize) -> Marginal {
    normal().families(families.iter().copied().cycle().take(d))
}

/// The log-likelihood of `y` from the fit's tables and textbook densities, on an even grid of this `spacing`.
fn reference_log_likelihood(found: &MarginalFit, y: &Mat<f64>, spacing: f64) -> f64 {
    let tables = found.tables(&data(y), &Context::default()).unwrap();
    let families = found.families();
    let k = found.slopes().ncols();
    let table_values = |name: &str| &tables.iter().find(|table| table.name == name).unwrap().values;
    let density = |j: usize, y: f64, signal: f64| {
        let x = found.intercepts()[j] + signal;
        let gaussian = |variance: f64| textbook::Normal::new(x, variance.sqrt()).unwrap().pdf(y);
        let above = |c: usize| match c {
            0 => 1.0,
            5 => 0.0,
            _ => 1.0 / (1.0 + (-signal - table_values("thresholds")[(j, c - 1)]).exp()),
        };
        match families[j] {
            Bernoulli => (x * y).exp() / (1.0 + x.exp()),
            Ordinal => above(y as usize - 1) - above(y as usize),
            Poisson => textbook::Poisson::new(x.exp()).unwrap().pmf(y as u64),
            NegativeBinomial => {
                let size = table_values("dispersions")[(j, 0)].recip();
                textbook::NegativeBinomial::new(size, size / (size + x.exp()))
                    .unwrap()
                    .pmf(y as u64)
            }
            Laplace => {
                textbook::Laplace::new(x, (table_values("noise_variances")[(j, 0)] / 2.0).sqrt())
                    .unwrap()
                    .pdf(y)
            }
            Mixture => table_values("noise")
                .row_iter()
                .map(|component| component[0] * gaussian(component[1]))
                .sum(),
            _ => gaussian(table_values("noise_variances")[(j, 0)]),
        }
    };
    let side = 2 * (5.5 / spacing) as usize + 1;
    let nodes = Mat::from_fn(side.pow(k as u32), k, |q, a| {
        spacing * ((q / side.pow(a as u32) % side) as f64 - (side / 2) as f64)
    });
    let (signals, mut sums) = (&nodes * found.slopes().transpose(), vec![0.0; y.nrows()]);
    for q in (0..nodes.nrows()).filter(|&q| nodes.row(q).norm_l2() < 5.5) {
        let weight: f64 =
            nodes.row(q).iter().map(|&u| spacing * textbook::Normal::standard().pdf(u)).product();
        for (i, sum) in sums.iter_mut().enumerate() {
            let observed = (0..y.ncols()).filter(|&j| !y[(i, j)].is_nan());
            *sum +=
                weight * observed.map(|j| density(j, y[(i, j)], signals[(q, j)])).product::<f64>();
        }
    }
    sums.iter().map(|sum| sum.ln()).sum()
}

#[test]
fn the_likelihood_of_mixed_columns_matches_a_plain_integral() {
    for (families, limit) in [(&ALL[..5], 1e-3), (&ALL[..], 0.2)] {
        let mut sampler = Sampler::new(1);
        let y = sampler.table(300, &cosine_slopes(7, 1), families);
        let y = sampler.with_missing(y, 0.1);
        let found = fit(&mixed(families, 7), &y, 1).unwrap();
        assert_eq!((found.family(), found.report().stop.is_ok()), (ByColumn, true));
        let difference = log_likelihood(&found) - reference_log_likelihood(&found, &y, 0.02);
        assert!(difference.abs() < limit, "{difference}");
    }
}

#[test]
fn the_stated_errors_of_random_nodes_are_their_real_ones() {
    let y = Sampler::new(2).table(150, &cosine_slopes(9, 3), &[Ordinal]);
    let by_seed = |seed| {
        normal()
            .family(Ordinal)
            .fit_with(&data(&y), 3, &Context::default().with_threads(1).with_seed(seed))
            .unwrap()
    };
    let fits: Vec<MarginalFit> = (0..12).map(by_seed).collect();
    let stated =
        |name: &str| fits.iter().map(|found| found.report().statistics[name]).sum::<f64>() / 12.0;
    let spread = |value: &dyn Fn(&MarginalFit) -> f64| {
        let mean = fits.iter().map(value).sum::<f64>() / 12.0;
        fits.iter().map(|found| (value(found) - mean).powi(2)).sum::<f64>() / 11.0
    };
    // Two of these axes are too close for their errors to be reported, but the errors still serve as units.
    let root = Jackknife::new(&fits[0], &data(&y), &Context::default())
        .unwrap()
        .covariance_root()
        .unwrap();
    let errors = Mat::from_fn(9, 3, |j, a| root.row(9 * a + j).norm_l2());
    let moves = (0..27).map(|at| {
        spread(&|found| found.slopes()[(at / 3, at % 3)].abs() / errors[(at / 3, at % 3)])
    });
    let ratios = [
        (moves.sum::<f64>() / 27.0).sqrt() / stated("integration_error"),
        spread(&log_likelihood).sqrt() / stated("log_likelihood_error"),
    ];
    assert!(
        ratios.iter().all(|ratio| (0.4..2.0).contains(ratio)) && stated("integration_error") < 0.1,
        "{ratios:?}"
    );
    let difference = log_likelihood(&fits[0]) - reference_log_likelihood(&fits[0], &y, 0.5);
    assert!(difference.abs() < 4.0 * stated("log_likelihood_error"), "{difference}");
}

#[test]
fn gaussian_columns_have_the_likelihood_of_factor_analysis() {
    for proportion in [0.0, 0.15] {
        let mut sampler = Sampler::new(3);
        let y = sampler.table(200, &cosine_slopes(12, 4), &[Gaussian]);
        let y = sampler.with_missing(
            Mat::from_fn(200, 12, |i, j| 100.0 + (j + 1) as f64 * y[(i, j)]),
            proportion,
        );
        let found = fit(&Marginal::default().family(Gaussian), &y, 4).unwrap();
        assert!(found.report().guesses[0].to_string().starts_with("normal, guessed"));
        let mut covariance = found.slopes() * found.slopes().transpose();
        let unique = found.unique_variances(&data(&y)).unwrap().unwrap();
        (0..12).for_each(|j| covariance[(j, j)] += unique[j]);
        let row_log_likelihood = |i: usize| {
            let seen: Vec<usize> = (0..12).filter(|&j| !y[(i, j)].is_nan()).collect();
            let factor =
                Mat::from_fn(seen.len(), seen.len(), |a, b| covariance[(seen[a], seen[b])])
                    .llt(Side::Lower)
                    .unwrap();
            let residual =
                Mat::from_fn(seen.len(), 1, |a, _| y[(i, seen[a])] - found.intercepts()[seen[a]]);
            let constant: f64 = (0..seen.len())
                .map(|a| (std::f64::consts::TAU * factor.L()[(a, a)].powi(2)).ln())
                .sum();
            -0.5 * (constant + (residual.transpose() * factor.solve(&residual))[(0, 0)])
        };
        assert!(
            (log_likelihood(&found) - (0..200).map(row_log_likelihood).sum::<f64>()).abs() < 1e-6
        );
        assert_eq!(fit_statistics(&found, &y)["degrees_of_freedom"], 24.0);

        // A score is the regression of the latent on the observed cells.
        let seen: Vec<usize> = (0..12).filter(|&j| !y[(1, j)].is_nan()).collect();
        let slopes = Mat::from_fn(seen.len(), 4, |at, a| found.slopes()[(seen[at], a)]);
        let seen_covariance =
            Mat::from_fn(seen.len(), seen.len(), |a, b| covariance[(seen[a], seen[b])]);
        let weights = seen_covariance.llt(Side::Lower).unwrap().solve(&slopes);
        let residuals =
            Mat::from_fn(1, seen.len(), |_, at| y[(1, seen[at])] - found.intercepts()[seen[at]]);
        let scores = found.transform(&data(&y)).unwrap();
        assert_close(scores.subrows(1, 1), (residuals * &weights).as_ref(), 1e-9);
        let explained = weights.transpose() * &slopes;
        let deviations = Mat::from_fn(1, 4, |_, a| (1.0 - explained[(a, a)]).sqrt());
        let stated = found.score_deviations(&data(&y)).unwrap();
        assert_close(stated.subrows(1, 1), deviations.as_ref(), 1e-9);
    }
}

#[test]
fn a_fit_does_not_depend_on_threads_the_order_of_rows_or_the_names_of_levels() {
    let slopes = cosine_slopes(14, 4);
    let marginal = mixed(&ALL, 14);
    let y = Sampler::new(4).table(600, &slopes, &ALL);
    let one = fit(&marginal, &y, 4).unwrap();
    let two = marginal.fit_with(&data(&y), 4, &Context::default().with_threads(2)).unwrap();
    assert_eq!(one.save().unwrap(), two.save().unwrap());
    assert_eq!(fit(&marginal, &y.reverse_rows().to_owned(), 4).unwrap().slopes(), one.slopes());
    let truth = Mat::from_fn(14, 4, |j, a| {
        slopes[(j, a)] * if [2, 3].contains(&(j % 7)) { 0.5 } else { 1.0 }
    });
    assert!(subspace_error(truth.as_ref(), one.slopes()).unwrap() < 0.35);

    let y = Sampler::new(4).table(300, &slopes, &[Ordinal]);
    let other = Mat::from_fn(300, 14, |i, j| y[(299 - i, j)].powi(2) - 7.5);
    let [first, second] = [&y, &other].map(|y| fit(&normal().family(Ordinal), y, 4).unwrap());
    assert_eq!(first.slopes(), second.slopes());
    let alone = y.subrows(7, 1).to_owned();
    assert_eq!(
        first.transform(&data(&alone)).unwrap().row(0),
        second.transform(&data(&other)).unwrap().row(292)
    );
}

#[test]
fn continuous_fits_follow_their_units() {
    for family in [Gaussian, Laplace, Mixture] {
        let y = Sampler::new(5).table(400, &cosine_slopes(6, 1), &[family]);
        let moved = Mat::from_fn(400, 6, |i, j| 1e-7 * (y[(i, j)] + 1000.0 * j as f64));
        let [plain, small] = [&y, &moved].map(|y| fit(&normal().family(family), y, 1).unwrap());
        assert_close((small.slopes() * 1e7).as_ref(), plain.slopes(), 0.02);
        assert!(
            (log_likelihood(&small) - log_likelihood(&plain) - 2400.0 * 1e7_f64.ln()).abs() < 0.5
        );
    }
}

#[test]
fn two_levels_are_a_binary_item_and_no_dispersion_is_poisson() {
    let y = Sampler::new(6).table(500, &cosine_slopes(8, 2), &[Bernoulli]);
    let [binary, ordinal] =
        [Bernoulli, Ordinal].map(|family| fit(&normal().family(family), &y, 2).unwrap());
    assert_close(ordinal.slopes(), binary.slopes(), 1e-3);
    assert!((fit_statistics(&ordinal, &y)["m2"] - fit_statistics(&binary, &y)["m2"]).abs() < 0.01);

    let y = Sampler::new(6).table(300, &cosine_slopes(8, 1), &[Poisson]);
    let [poisson, wider] =
        [Poisson, NegativeBinomial].map(|family| fit(&normal().family(family), &y, 1).unwrap());
    assert!((0.0..8.0).contains(&(log_likelihood(&wider) - log_likelihood(&poisson))));
    let at_zero =
        table(&wider, &y, "dispersions").values.col(0).iter().position(|&phi| phi < 1e-6).unwrap();
    assert!(
        warning(&wider, WarningKind::VarianceFloor)
            .to_string()
            .starts_with(&format!("column {}", at_zero + 1))
    );
    let jackknife = Jackknife::new(&wider, &data(&y), &latentkit::Context::default()).unwrap();
    assert!(jackknife.standard_errors(None).unwrap().table().values[(at_zero, 2)].is_nan());
}

#[test]
fn each_columns_family_can_be_guessed_and_the_guess_is_said() {
    let families = [Bernoulli, Ordinal, NegativeBinomial, Gaussian];
    let found = fit(
        &normal().family(ByColumn),
        &Sampler::new(7).table(300, &cosine_slopes(4, 1), &families),
        1,
    )
    .unwrap();
    assert_eq!(found.families(), families);
    assert_eq!(found.report().guesses[0].value, "bernoulli,ordinal,negative-binomial,gaussian");

    let ratings = Sampler::new(7).table(300, &cosine_slopes(4, 1), &[Ordinal]);
    refusal(&mixed(&families, 3), &ratings, 1, &["3 families", "4 columns"]);
    refusal(&mixed(&[Ordinal, Bernoulli], 4), &ratings, 1, &["column 2", "`bernoulli`"]);
    refusal(
        &mixed(&[Ordinal, Poisson], 4).offset(Offset::RowTotals),
        &ratings,
        1,
        &["every column"],
    );
}

#[test]
fn hard_columns_are_named() {
    let ordinal = normal().family(Ordinal);
    let gaussian = normal().family(Gaussian);
    let ratings = Sampler::new(8).table(400, &cosine_slopes(6, 1), &[Ordinal]);
    let changed = |value: &dyn Fn(usize) -> f64| {
        Mat::from_fn(400, 6, |i, j| if j == 2 { value(i) } else { ratings[(i, j)] })
    };
    for unused in [3.0, 5.0] {
        let y = changed(&|i| if ratings[(i, 2)] == unused { 4.0 } else { ratings[(i, 2)] });
        let found = fit(&ordinal, &y, 1).unwrap();
        assert_eq!(
            warning(&found, WarningKind::Input).place(),
            &Place::Columns(Input::Values, vec![2])
        );
        assert!(table(&found, &y, "thresholds").values[(2, 3)].is_nan());
        assert!(found.row_warnings(&data(&ratings)).unwrap()[0].to_string().contains("column 3"));
    }
    for family in [Ordinal, Gaussian, Laplace, Mixture] {
        let found = fit(&normal().family(family), &changed(&|_| 2.0), 1).unwrap();
        assert_eq!(
            warning(&found, WarningKind::ConstantColumns).place(),
            &Place::Columns(Input::Values, vec![2])
        );
    }
    let error = refusal(&ordinal, &changed(&|i| i as f64), 1, &["column 3"]);
    assert_eq!(error.remedies(), [Remedy::set("family", "gaussian")]);
    assert_eq!(
        refusal(&gaussian, &ratings, 4, &["column 1", "too few columns"]).kind(),
        ErrorKind::Rank
    );
    assert!(
        warning(
            &fit(&ordinal, &ratings.subcols(0, 4).to_owned(), 2).unwrap(),
            WarningKind::NotIdentified
        )
        .detail()
        .contains("rank 2")
    );

    let repeated = changed(&|i| ratings[(i, 0)]);
    assert_eq!(
        warning(&fit(&ordinal, &repeated, 1).unwrap(), WarningKind::NoFiniteOptimum).place(),
        &Place::Columns(Input::Values, vec![0, 2])
    );
    assert_eq!(
        warning(&fit(&gaussian, &repeated, 1).unwrap(), WarningKind::VarianceFloor).place(),
        &Place::Columns(Input::Values, vec![0, 2])
    );
}

#[test]
fn a_pair_that_shares_more_than_the_latent_is_the_worst_and_fails_the_test() {
    for family in [Ordinal, Gaussian, NegativeBinomial] {
        let mut sampler = Sampler::new(9);
        let slopes = Mat::from_fn(8, 2, |j, a| [1.3, f64::from(j == 2 || j == 5)][a]);
        let y = sampler.table(2000, &slopes, &[family]);
        let found = fit(&normal().family(family), &y, 1).unwrap();
        let pairs = table(&found, &y, "residual_pairs");
        assert!(matches!(&pairs.rows, TableRows::Pairs(pairs) if pairs[0] == (2, 5)), "{family:?}");
        assert!(
            pairs.values[(0, 2)] > 2.0 * pairs.values[(1, 2)].abs(),
            "{family:?}: {:?}",
            pairs.values
        );
        assert!(fit_statistics(&found, &y).get("p_value").is_none_or(|&p| p < 1e-6));
    }
}

#[test]
fn a_pair_is_correlated_over_the_rows_that_have_both() {
    let y = Sampler::new(10).table(300, &cosine_slopes(4, 1), &[Gaussian]);
    let y =
        Mat::from_fn(300, 4, |i, j| if j == 1 && y[(i, 0)] < 0.0 { f64::NAN } else { y[(i, j)] });
    let pairs = table(&fit(&normal().family(Gaussian), &y, 1).unwrap(), &y, "residual_pairs");
    let both: Vec<usize> = (0..300).filter(|&i| y[(i, 0)] >= 0.0).collect();
    let [first, second] = [0, 1].map(|j| Mat::from_fn(both.len(), 1, |at, _| y[(both[at], j)]));
    assert!(matches!(&pairs.rows, TableRows::Pairs(pairs) if pairs[0] == (0, 1)));
    assert!(
        (pairs.values[(0, 0)] - latentkit::mcc(first.as_ref(), second.as_ref()).unwrap().mcc).abs()
            < 1e-12
    );
}

#[test]
fn offsets_give_no_factor_to_columns_that_take_none() {
    let mut sampler = Sampler::new(11);
    let offsets = sampler.normal(300, 1);
    let noise = sampler.normal(300, 6);
    let counts = sampler.counts(Mat::zeros(300, 6), |i| 1.0 + offsets[(i, 0)]);
    let y =
        Mat::from_fn(
            300,
            6,
            |i, j| if j % 2 == 0 { counts[(i, j)] } else { 50.0 + 10.0 * noise[(i, j)] },
        );
    let rows = data(&y).with_offsets(offsets.col_as_slice(0)).unwrap();
    let search = latentkit::CrossValidation::default().through_rank(1).patience(0);
    let found = search.ranks(&mixed(&[Poisson, Gaussian], 6), &rows, &Context::default()).unwrap();
    assert_eq!(found.recommended().rank, 0);
}

#[test]
fn the_gaussian_family_conforms() {
    check_conformance(&normal().family(Gaussian)).unwrap();
}

#[test]
fn the_search_over_noise_variances_ends_where_the_general_one_does() {
    // The shapes take a full decomposition, subspace iteration, and the rows in place of the correlations.
    for (n, d) in [(200, 10), (300, 40), (40, 240)] {
        let y = Sampler::new(12).table(n, &cosine_slopes(d, 2), &[Gaussian]);
        let complete = fit(&normal().family(Gaussian), &y, 2).unwrap();
        // A row with one cell, at its column's mean, hardly moves the fit but needs the general search.
        let mut incomplete = y.clone();
        incomplete.resize_with(
            n + 1,
            d,
            |_, j| if j == 0 { complete.intercepts()[0] } else { f64::NAN },
        );
        let general = fit(&normal().family(Gaussian), &incomplete, 2).unwrap();
        let context = Context::default().with_threads(1);
        let [own, other] =
            [&complete, &general].map(|fit| fit.log_likelihood(&data(&y), &context).unwrap());
        assert!(complete.report().stop.is_ok() && (own - log_likelihood(&complete)).abs() < 1e-6);
        assert!((0.0..0.05).contains(&(own - other)), "{n} × {d}: {own} {other}");
    }
}
