//! Every estimator in the catalogue passes the conformance suite, and describes its settings.

use latentkit::{
    Catalogue, Context, Data, Overrides, Registry, Rotation, Settings, Study, check_conformance,
    faer,
};

/// From here on, whatever reads faer's global thread setting panics.
fn forbid_global_threads() {
    faer::disable_global_parallelism();
}

#[test]
fn every_estimator_conforms() {
    forbid_global_threads();
    let estimators = Catalogue::default();
    let with = |name: &str, value: &str| Settings::default().with(name, value);
    let variants = [
        ("fastica", with("algorithm", "deflation")),
        ("hetero-pca", with("deflate", "false").with("signed", "false")),
        ("hetero-pca", with("iterations", "0")),
        ("marginal", with("approximation", "laplace").with("family", "bernoulli")),
        ("marginal", with("approximation", "variational").with("family", "poisson")),
    ]
    .map(|(name, settings)| estimators.build(name, &settings).unwrap());
    let all = estimators.iter().chain(variants.iter().map(|variant| &**variant));
    let failures: Vec<String> =
        all.filter_map(|estimator| check_conformance(estimator).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn no_data_model_or_rotation_reads_the_global_thread_setting() {
    forbid_global_threads();
    let mut quick = Overrides::default();
    quick.quick = true;
    for name in Study::names() {
        let study = Study::named(name, &Registry::default()).unwrap().with(&quick).unwrap();
        assert_eq!(study.simulate(50, 0, false).unwrap().values().nrows(), 50);
    }
    let y = faer::Mat::from_fn(40, 5, |i, j| ((i * i + 7 * j * i) as f64).sin());
    let data = Data::new(y.as_ref()).unwrap();
    let pca = latentkit::Pca::default();
    for rotation in [Rotation::Varimax, Rotation::Oblimin] {
        let fit = pca.fit(&data, 2).unwrap();
        assert!(rotation.apply_to_fit(&pca, &fit, &data, &Context::default()).unwrap().converged());
    }
}

#[test]
fn every_described_default_reads_back_and_every_range_is_enforced() {
    use std::ops::Bound::{Excluded, Included};
    for estimator in Catalogue::default().iter() {
        let described = estimator.describe();
        assert!(described.iter().map(|setting| &setting.name).eq(estimator.settings().names()));
        for setting in described {
            let name = format!("{} {}", estimator.name(), setting.name);
            assert!(!setting.help.is_empty(), "{name}");
            let with =
                |text: &str| estimator.configured(&setting.parse(text)).map(|e| e.settings());
            if let Some(default) = &setting.default {
                assert_eq!(with(default).unwrap(), estimator.settings(), "{name}");
            }
            for (bound, beyond) in [(setting.range.0, -1.0), (setting.range.1, 1.0)] {
                match bound {
                    Included(end) => {
                        assert!(with(&end.to_string()).is_ok(), "{name}");
                        assert!(with(&(end + beyond).to_string()).is_err(), "{name}");
                    }
                    Excluded(end) => assert!(with(&end.to_string()).is_err(), "{name}"),
                    _ => {}
                }
            }
        }
    }
}
