use latentkit::faer::Mat;
use latentkit::{Context, Data, FastIca, Fit, Pca, Stop, WarningKind, subspace_error};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use crate::common::assert_close;
use crate::{fit, logcosh, recovery, sources, variants};

/// Returns a random mixture and its sources. The first `clear` sources are alternately uniform and
/// exponential, and the rest are Gaussian.
fn mixture(n: usize, clear: usize, gaussian: usize) -> (Mat<f64>, Mat<f64>) {
    let d = clear + gaussian;
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let truth = Mat::from_fn(n, d, |_, a| match a {
        a if a >= clear => rng.sample(StandardNormal),
        a if a % 2 == 0 => rng.random::<f64>(),
        _ => rng.sample(Exp1),
    });
    let mixing = Mat::from_fn(d, d, |_, _| rng.sample::<f64, _>(StandardNormal));
    (&truth * mixing, truth)
}

#[test]
fn every_variant_recovers_white_sources_when_only_one_is_gaussian() {
    let (y, truth) = mixture(5000, 4, 1);
    for ica in variants() {
        let found = fit(&ica, &y, 5, 0).unwrap();
        assert!(recovery(&found, &y, &truth) > 0.99, "{ica:?}");
        assert!(found.report().warnings.iter().all(|w| w.kind() != WarningKind::GaussianSources));
        let s = sources(&found, &y);
        let identity = Mat::<f64>::identity(5, 5);
        assert_close((s.transpose() * &s / 5000.0).as_ref(), identity.as_ref(), 1e-9);
        assert_close((found.unmixing() * found.mixing()).as_ref(), identity.as_ref(), 1e-9);
        let fitted = found
            .reconstruct(&Data::new(y.as_ref()).unwrap(), &Context::default())
            .unwrap()
            .into_matrix();
        assert_close(fitted.as_ref(), y.as_ref(), 1e-9);
    }
}

/// At a symmetric fixed point, sign(κₐ) E g(sₐ) s_b is symmetric in a and b.
#[test]
fn the_default_tolerance_reaches_a_fixed_point_even_with_gaussian_directions() {
    for gaussian in [0, 4] {
        let (y, _) = mixture(2000, 4, gaussian);
        let k = y.ncols();
        let found = fit(&logcosh(), &y, k, 0).unwrap();
        assert_eq!(found.report().stop, Stop::Converged);
        let s = sources(&found, &y);
        let mean = |f: &dyn Fn(usize) -> f64| (0..2000).map(f).sum::<f64>() / 2000.0;
        let cross = |a: usize, b: usize| mean(&|i| s[(i, a)].tanh() * s[(i, b)]);
        let kappa = |a: usize| cross(a, a) - mean(&|i| s[(i, a)].cosh().powi(-2));
        let signed = Mat::from_fn(k, k, |a, b| kappa(a).signum() * cross(a, b));
        assert_close(signed.as_ref(), signed.transpose(), 1e-7);

        let excess: Vec<f64> =
            (0..k).map(|a| (mean(&|i| s[(i, a)].cosh().ln()) - 0.374_567_207_5).abs()).collect();
        assert!(excess.is_sorted_by(|a, b| a >= b));
        assert!((found.report().objective.unwrap() + excess.iter().sum::<f64>()).abs() < 1e-8);
    }
}

#[test]
fn order_and_signs_do_not_depend_on_the_seed_or_the_row_order() {
    let (y, _) = mixture(3000, 5, 0);
    for ica in [FastIca::default(), logcosh()] {
        let reference = fit(&ica, &y, 5, 0).unwrap();
        for seed in 1..4 {
            let other = fit(&ica, &y.reverse_rows().to_owned(), 5, seed).unwrap();
            assert_close(other.mixing(), reference.mixing(), 1e-6);
        }
    }
}

#[test]
fn an_unreachable_tolerance_ends_in_an_early_stall() {
    let (y, truth) = mixture(1000, 3, 3);
    for ica in variants() {
        let ica = ica.starts(1).tolerance(1e-300).max_iterations(30_000);
        let found = fit(&ica, &y, 6, 0).unwrap();
        assert_eq!(found.report().stop, Stop::Stalled, "{ica:?}");
        assert!(found.report().iterations < 3000, "{ica:?}");
        assert!(recovery(&found, &y, &truth.subcols(0, 3).to_owned()) > 0.95);
    }
}

#[test]
fn fewer_components_span_the_leading_principal_components() {
    let (y, _) = mixture(1000, 6, 0);
    let pca = Pca::default().fit(&Data::new(y.as_ref()).unwrap(), 3).unwrap();
    for ica in [FastIca::default().correlation(false), logcosh()] {
        let found = fit(&ica, &y, 3, 0).unwrap();
        assert!(subspace_error(found.basis().unwrap(), pca.basis().unwrap()).unwrap() < 1e-9);
    }
}

#[test]
fn a_large_fit_has_the_same_bits_on_any_number_of_threads() {
    let (y, truth) = mixture(40_000, 8, 0);
    for ica in [FastIca::default(), logcosh()] {
        let on = |threads| {
            let context = Context::default().with_threads(threads);
            ica.fit_with(&Data::new(y.as_ref()).unwrap(), 8, &context).unwrap()
        };
        let one = on(1);
        assert_eq!(one.unmixing(), on(3).unmixing());
        assert!(recovery(&one, &y, &truth) > 0.999);
    }
}

#[test]
fn starts_stop_early_only_by_default_and_where_the_sources_are_clear() {
    let (_, clear) = mixture(20_000, 4, 0);
    let automatic = logcosh();
    let full = logcosh().starts(5);
    let [early, all] = [&automatic, &full].map(|ica| fit(ica, &clear, 4, 0).unwrap());
    assert_eq!((early.report().starts, all.report().starts), (1, 5));
    assert_close(early.loadings().unwrap(), all.loadings().unwrap(), 1e-6);
    let rows = Data::new(clear.as_ref()).unwrap();
    let shared = automatic.fit_with(&rows, 4, &Context::default().with_threads(3)).unwrap();
    assert_eq!(shared.loadings(), early.loadings());

    let (_, unclear) = mixture(20_000, 2, 4);
    assert_eq!(fit(&automatic, &unclear, 6, 0).unwrap().report().starts, 5);
}
