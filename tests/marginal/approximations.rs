//! Laplace's and the variational approximation.

use latentkit::faer::Mat;
use latentkit::{
    Absent, Approximation, Context, Data, ErrorKind, Fit, Marginal, MarginalFamily, MarginalFit,
    MarginalLatent, Offset, Sparse, subspace_error,
};

use crate::{Sampler, cosine_slopes, data, fit, linear_slopes, log_likelihood, normal};

const BOTH: [Approximation; 2] = [Approximation::Laplace, Approximation::Variational];

fn approximate_value(fit: &MarginalFit) -> f64 {
    let statistics = &fit.report().statistics;
    assert!(!statistics.contains_key("log_likelihood") && !statistics.contains_key("aic"));
    *statistics.get("laplace_approximation").or(statistics.get("evidence_lower_bound")).unwrap()
}

/// The point of `range` at which a function with one peak is largest, by ternary search.
fn argmax(mut range: [f64; 2], f: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..60 {
        let third = (range[1] - range[0]) / 3.0;
        if f(range[0] + third) < f(range[1] - third) {
            range[0] += third;
        } else {
            range[1] -= third;
        }
    }
    range[0]
}

#[test]
fn the_poisson_objectives_and_scores_follow_their_definitions() {
    let y = Sampler::new(1).table(40, &linear_slopes(5, 1.0, 2.5), &[MarginalFamily::Poisson]);
    for approximation in BOTH {
        let marginal = normal().family(MarginalFamily::Poisson).approximation(approximation);
        let found = fit(&marginal, &y, 1).unwrap();
        let scores = found.transform(&data(&y)).unwrap();
        let deviations = found.score_deviations(&data(&y)).unwrap();
        let mut total = 0.0;
        for i in 0..y.nrows() {
            // E log p(y | u) − E u²/2 under u ~ N(mean, deviation²).
            let joint = |mean: f64, deviation: f64| {
                let cell = |j: usize| {
                    let slope = found.slopes()[(j, 0)];
                    let x = found.intercepts()[j] + slope * mean;
                    let log_factorial: f64 =
                        (1..=y[(i, j)] as u32).map(|c| f64::from(c).ln()).sum();
                    y[(i, j)] * x - (x + 0.5 * (slope * deviation).powi(2)).exp() - log_factorial
                };
                (0..5).map(cell).sum::<f64>() - 0.5 * (mean * mean + deviation * deviation)
            };
            let best_mean = |deviation: f64| argmax([-5.0, 5.0], |mean| joint(mean, deviation));
            let bound =
                |deviation: f64| joint(best_mean(deviation), deviation) + deviation.ln() + 0.5;
            let (mean, deviation) = if approximation == Approximation::Laplace {
                let mode = best_mean(0.0);
                let sides = joint(mode + 1e-3, 0.0) + joint(mode - 1e-3, 0.0);
                let deviation = 1e-3 / (2.0 * joint(mode, 0.0) - sides).sqrt();
                total += joint(mode, 0.0) + deviation.ln();
                (mode, deviation)
            } else {
                let deviation = argmax([0.01, 1.0], bound);
                total += bound(deviation);
                (best_mean(deviation), deviation)
            };
            assert!((scores[(i, 0)] - mean).abs() < 1e-5);
            assert!((deviations[(i, 0)] - deviation).abs() < 1e-5);
        }
        assert!((approximate_value(&found) - total).abs() < 1e-4, "{approximation:?}");
    }
}

#[test]
fn on_many_columns_every_family_comes_near_the_exact_fit() {
    use MarginalFamily::*;
    let mixed = [Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian];
    let models: [&[MarginalFamily]; 7] = [
        &[Bernoulli],
        &[Ordinal],
        &[Poisson],
        &[NegativeBinomial],
        &[Gaussian],
        &[Laplace],
        &mixed,
    ];
    for families in models {
        let mut sampler = Sampler::new(2);
        let y = sampler.table(150, &linear_slopes(40, 0.6, 1.6), families);
        let y = sampler.with_missing(y, 0.1);
        let marginal = normal().families(families.iter().copied().cycle().take(40)).starts(1);
        let exact = fit(&marginal, &y, 1).unwrap();
        for approximation in BOTH.into_iter().skip(usize::from(families == [Laplace])) {
            let found = fit(&marginal.clone().approximation(approximation), &y, 1).unwrap();
            let label = format!("{families:?} {approximation:?} {:?}", found.report());
            assert!(found.report().stop.is_ok(), "{label}");
            let gap = log_likelihood(&exact) - approximate_value(&found);
            let least = if approximation == Approximation::Laplace { -2.0 } else { -1e-3 };
            assert!((least..2.0).contains(&gap), "{gap} {label}");
            assert!((found.slopes() - exact.slopes()).norm_max() < 0.05, "{label}");

            let context = Context::default();
            let [ours, theirs] = [&found, &exact]
                .map(|fit| fit.reconstruct(&data(&y), &context).unwrap().into_matrix());
            assert!((ours - &theirs).norm_l2() < 0.03 * theirs.norm_l2(), "{label}");
            let at_estimates = found.log_likelihood(&data(&y), &context).unwrap();
            assert!((at_estimates - log_likelihood(&exact)).abs() < 0.5, "{label}");
        }
    }
}

/// 2¹⁸ rows hold each pattern of ten items in its true proportion, so the fit is the limit as n grows.
#[test]
fn on_ten_items_the_slopes_tend_to_their_known_biased_limits() {
    let slopes = linear_slopes(10, 0.5, 2.0);
    let mut patterns = Vec::new();
    let mut cumulative = 0.0;
    for pattern in 0..1024_usize {
        for u in (-40..=40).map(|step| 0.2 * f64::from(step)) {
            let probability = |j: usize| {
                let logit = [-1.5, 1.0][j % 2] + slopes[(j, 0)] * u;
                1.0 / (1.0 + if pattern >> j & 1 == 1 { -logit } else { logit }.exp())
            };
            let weight = 0.2 * (-0.5 * u * u).exp() / std::f64::consts::TAU.sqrt();
            cumulative += weight * (0..10).map(probability).product::<f64>();
        }
        patterns.resize((cumulative * f64::from(1 << 18)).round() as usize, pattern);
    }
    let y = Mat::from_fn(patterns.len(), 10, |i, j| (patterns[i] >> j & 1) as f64);
    for (approximation, limits) in BOTH.into_iter().zip([[0.0206, 1.8964], [0.0073, 1.9601]]) {
        let found = fit(&normal().approximation(approximation), &y, 1).unwrap();
        let error = subspace_error(slopes.as_ref(), found.slopes()).unwrap();
        assert!((error - limits[0]).abs() < 2e-4, "{error}");
        assert!((found.slopes()[(9, 0)] - limits[1]).abs() < 1e-3, "{:?}", found.slopes());
    }
}

#[test]
fn a_wide_sparse_table_has_the_fit_of_its_dense_form() {
    let mut sampler = Sampler::new(3);
    let signal = sampler.normal(100, 2) * cosine_slopes(320, 2).transpose() * 0.5;
    let offsets: Vec<f64> = (0..100).map(|i| f64::from(i % 5) * 0.3 - 2.0).collect();
    let mut y = sampler.counts(signal, |i| offsets[i]);
    y.col_mut(7).fill(0.0);
    let cells = (0..100).flat_map(|i| (0..320).map(move |j| (i, j)));
    let cells: Vec<_> =
        cells.map(|(i, j)| (i as u32, j as u32, y[(i, j)])).filter(|cell| cell.2 > 0.0).collect();
    let table = Sparse::from_cells(y.shape(), cells, Absent::Zero).unwrap();
    let forms = [Data::from_sparse(&table).unwrap(), data(&y)];
    let forms = forms.map(|form| form.with_offsets(&offsets).unwrap());
    let marginal = Marginal::default().approximation(Approximation::Variational);
    let [sparse, dense] = forms.each_ref().map(|form| marginal.fit(form, 2).unwrap());
    assert_eq!(sparse.family(), MarginalFamily::Poisson);
    assert!(sparse.report().stop.is_ok() && sparse.slopes()[(7, 0)] == 0.0);
    assert!((approximate_value(&sparse) - approximate_value(&dense)).abs() < 1e-3);
    let scores = forms.each_ref().map(|form| sparse.transform(form).unwrap());
    assert!((&scores[0] - &scores[1]).norm_max() < 1e-8);
    let by_totals = marginal.offset(Offset::RowTotals).family(MarginalFamily::NegativeBinomial);
    assert!(by_totals.fit(&Data::from_sparse(&table).unwrap(), 1).unwrap().report().stop.is_ok());
}

#[test]
fn intervals_cover_where_the_columns_are_many() {
    let slopes = linear_slopes(15, 0.6, 1.4);
    for approximation in BOTH {
        let marginal =
            normal().family(MarginalFamily::Poisson).approximation(approximation).starts(1);
        let mut covered = 0;
        for seed in 0..60 {
            let y = Sampler::new(seed).table(150, &slopes, &[MarginalFamily::Poisson]);
            let found = fit(&marginal, &y, 1).unwrap();
            let errors = found.standard_errors(&data(&y)).unwrap();
            let error = |j: usize| (found.slopes()[(j, 0)] - 0.5 * slopes[(j, 0)]) / errors[(j, 0)];
            covered += (0..15).filter(|&j| error(j).abs() < 1.96).count();
        }
        assert!((820..=880).contains(&covered), "{covered} of 900");
    }
}

#[test]
fn a_model_that_has_no_approximation_is_refused() {
    let y = Sampler::new(4).table(100, &cosine_slopes(6, 1), &[MarginalFamily::Laplace]);
    let laplace = normal().approximation(Approximation::Laplace);
    let variational = normal().approximation(Approximation::Variational);
    for marginal in [
        laplace.clone().family(MarginalFamily::Laplace),
        laplace.clone().family(MarginalFamily::Mixture),
        variational.clone().family(MarginalFamily::Mixture),
        laplace.latent(MarginalLatent::Learned),
        variational.latent(MarginalLatent::Independent),
    ] {
        assert_eq!(fit(&marginal, &y, 1).unwrap_err().kind(), ErrorKind::Setting);
    }
}
