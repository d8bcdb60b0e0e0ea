//! On data from a known model.

use latentkit::faer::Mat;
use latentkit::{Context, Fit, Marginal, MarginalFit, Stop, check_conformance, subspace_error};

use crate::common::assert_close;
use crate::{Sampler, data, fit, learned, linear_slopes, log_likelihood, normal};

fn error(fit: &MarginalFit, slopes: &Mat<f64>) -> f64 {
    subspace_error(fit.basis().unwrap(), slopes.as_ref()).unwrap()
}

/// d × k slopes with orthogonal columns of descending length, and their largest entries positive.
fn orthogonal_slopes(d: usize, k: usize) -> Mat<f64> {
    let wave =
        |j: usize, a: usize| (std::f64::consts::PI * a as f64 * (j as f64 + 0.5) / d as f64).cos();
    Mat::from_fn(d, k, |j, a| 1.2 * wave(j, a))
}

#[test]
fn learning_a_clustered_latent_removes_the_bias_of_assuming_it_normal() {
    let mut sampler = Sampler::new(0);
    let slopes = linear_slopes(10, 0.5, 2.0);
    let signal = sampler.clustered(100_000) * slopes.transpose();
    let y = sampler.binary(signal);
    assert!((error(&fit(&normal(), &y, 1).unwrap(), &slopes) - 0.346).abs() < 0.02);
    let learned = fit(&Marginal::default(), &y, 1).unwrap();
    assert_eq!(learned.report().stop, Stop::Converged);
    assert!(error(&learned, &slopes) < 0.025);
    let (nodes, weights) = learned.latent_distribution();
    let upper: f64 = (0..weights.len()).filter(|&q| nodes[(q, 0)] > 0.7).map(|q| weights[q]).sum();
    assert!((upper - 0.2).abs() < 0.01);
}

#[test]
fn the_table_of_a_learned_latent_keeps_the_convention_and_gives_the_likelihood() {
    let mut sampler = Sampler::new(1);
    let skewed = Mat::from_fn(400, 2, |i, a| [(i % 2) as f64, (i % 3 / 2) as f64][a] * 2.0 - 1.0);
    let y = sampler.binary(skewed * orthogonal_slopes(10, 2).transpose());
    let found = fit(&learned(), &y, 2).unwrap();
    let tables = found.tables(&data(&y), &Context::default()).unwrap();
    let table = tables.iter().find(|table| table.name == "latent_distribution").unwrap();
    assert_eq!(table.columns, ["u1", "u2", "weight"]);
    let nodes = table.values.subcols(0, 2);
    let weights = table.values.col(2);

    let design = Mat::from_fn(nodes.nrows(), 3, |q, c| if c < 2 { nodes[(q, c)] } else { 1.0 });
    let moments = design.transpose() * weights.as_diagonal() * &design;
    assert_close(moments.as_ref(), Mat::<f64>::identity(3, 3).as_ref(), 1e-10);
    let axes = found.slopes().transpose() * found.slopes();
    assert!(axes[(0, 1)].abs() < 1e-10 && axes[(0, 0)] >= axes[(1, 1)]);

    let logits = nodes * found.slopes().transpose();
    let probability = |i: usize, j: usize, q: usize| {
        1.0 / (1.0 + ((1.0 - 2.0 * y[(i, j)]) * (logits[(q, j)] + found.intercepts()[j])).exp())
    };
    let at_node = |i, q: usize| weights[q] * (0..10).map(|j| probability(i, j, q)).product::<f64>();
    let total: f64 =
        (0..400).map(|i| (0..nodes.nrows()).map(|q| at_node(i, q)).sum::<f64>().ln()).sum();
    assert!((total - log_likelihood(&found)).abs() < 1e-7);
    assert!(total > log_likelihood(&fit(&normal(), &y, 2).unwrap()));
}

#[test]
fn rank_three_is_recovered_with_the_same_bits_on_any_number_of_threads() {
    let mut sampler = Sampler::new(2);
    let slopes = orthogonal_slopes(9, 3);
    let signal = sampler.normal(30_000, 3) * slopes.transpose();
    let y = sampler.binary(signal);
    let found = fit(&normal(), &y, 3).unwrap();
    assert_eq!(found.report().stop, Stop::Converged);
    assert!(error(&found, &slopes) < 0.15);
    let threaded = normal().fit_with(&data(&y), 3, &Context::default().with_threads(3)).unwrap();
    assert_eq!(found.slopes(), threaded.slopes());
}

#[test]
fn standard_errors_at_rank_two_match_the_spread_over_replicates() {
    const REPLICATES: usize = 100;
    let mut sampler = Sampler::new(3);
    let slopes = orthogonal_slopes(8, 2);
    let mut estimates = Vec::new();
    let mut stated = Mat::<f64>::zeros(8, 3);
    for _ in 0..REPLICATES {
        let signal = sampler.normal(4000, 2) * slopes.transpose();
        let y = sampler.binary(signal);
        let found = fit(&normal(), &y, 2).unwrap();
        let sign = |a: usize| found.slopes()[(0, a)].signum();
        let estimate =
            |j, c| if c < 2 { sign(c) * found.slopes()[(j, c)] } else { found.intercepts()[j] };
        estimates.push(Mat::from_fn(8, 3, estimate));
        if estimates.len() <= 10 {
            stated += found.standard_errors(&data(&y)).unwrap() / 10.0;
        }
    }
    let ratios = Mat::from_fn(8, 3, |j, c| {
        let mean = estimates.iter().map(|e| e[(j, c)]).sum::<f64>() / REPLICATES as f64;
        let squares: f64 = estimates.iter().map(|e| (e[(j, c)] - mean).powi(2)).sum();
        (squares / (REPLICATES - 1) as f64).sqrt() / stated[(j, c)]
    });
    // A standard deviation from 100 draws has a relative standard error of 0.07.
    assert_close(ratios.as_ref(), Mat::<f64>::ones(8, 3).as_ref(), 0.28);
    assert!((ratios.sum() / 24.0 - 1.0).abs() < 0.08);
}

#[test]
fn further_starts_agree_on_an_ordinary_test() {
    let mut sampler = Sampler::new(4);
    let signal = sampler.normal(1000, 2) * orthogonal_slopes(8, 2).transpose();
    let found = fit(&normal().starts(3), &sampler.binary(signal), 2).unwrap();
    assert_eq!((found.report().starts, found.report().starts_agreeing), (3, 3));
}

#[test]
fn the_bernoulli_family_with_a_normal_latent_conforms() {
    check_conformance(&normal().family(latentkit::MarginalFamily::Bernoulli)).unwrap();
}
