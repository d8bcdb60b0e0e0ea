//! A learned density on each axis.

use latentkit::faer::Mat;
use latentkit::{
    Fit, Marginal, MarginalFamily, MarginalLatent, WarningKind, congruence, subspace_error,
};

use crate::{Sampler, fit, log_likelihood, normal, table, warning};

fn independent() -> Marginal {
    Marginal::default().family(MarginalFamily::Ordinal).latent(MarginalLatent::Independent)
}

/// 16 × 3 slopes that are neither orthogonal nor simple.
fn slopes() -> Mat<f64> {
    1.3 * Sampler::new(1).normal(16, 3) + Mat::full(16, 3, 0.4)
}

#[test]
fn skewed_latents_fix_their_axes() {
    let mut sampler = Sampler::new(2);
    let gaussian = sampler.normal(2000, 6);
    let latents = Mat::from_fn(2000, 3, |i, a| {
        0.5 * (gaussian[(i, a)].powi(2) + gaussian[(i, 3 + a)].powi(2)) - 1.0
    });
    let y = sampler.cells(&(latents * slopes().transpose()), &[MarginalFamily::Ordinal]);
    let [found, plain] = [independent(), normal().family(MarginalFamily::Ordinal)]
        .map(|marginal| fit(&marginal, &y, 3).unwrap());
    assert!(
        found.report().stop.is_ok() && found.report().warnings.is_empty(),
        "{:?}",
        found.report()
    );
    assert!(congruence(slopes().as_ref(), found.slopes()).unwrap().mcc > 0.99);
    assert!(log_likelihood(&found) > log_likelihood(&plain) + 200.0);
    assert!(found.report().statistics["bic"] < plain.report().statistics["bic"]);

    let densities = table(&found, &y, "latent_densities").values;
    for a in 1..=3 {
        let moment = |power: i32| {
            densities.row_iter().map(|point| 0.05 * point[a] * point[0].powi(power)).sum::<f64>()
        };
        // The table ends at 4, and so lacks some of an exponential tail.
        assert!(
            (moment(0) - 1.0).abs() < 0.015 && moment(1).abs() < 0.06 && moment(3).abs() > 0.7,
            "{a}"
        );
    }
}

#[test]
fn normal_latents_get_a_warning_and_keep_their_subspace() {
    let mut errors = [0.0; 2];
    for seed in 3..9 {
        let y = Sampler::new(seed).table(1000, &slopes(), &[MarginalFamily::Ordinal]);
        let fits = [independent(), normal().family(MarginalFamily::Ordinal)]
            .map(|marginal| fit(&marginal, &y, 3).unwrap());
        assert!(
            warning(&fits[0], WarningKind::GaussianSources)
                .detail()
                .contains("too near to Gaussian")
        );
        errors.iter_mut().zip(fits).for_each(|(sum, found)| {
            *sum += subspace_error(slopes().as_ref(), found.slopes()).unwrap()
        });
    }
    assert!(errors[0] < 1.2 * errors[1], "{errors:?}");
}
