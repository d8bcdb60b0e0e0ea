use latentkit::faer::Mat;
use latentkit::{ErrorKind, FastIca, Fit, Input, Place, Remedy, Stop, Warning, WarningKind};

use crate::common::{assert_close, case};
use crate::{fit, recovery, sources, variants};

fn warning(fit: &dyn Fit, kind: WarningKind) -> &Warning {
    let found = fit.report().warnings.iter().find(|warning| warning.kind() == kind);
    found.unwrap_or_else(|| panic!("no {kind:?} in {:?}", fit.report()))
}

#[test]
fn a_single_start_escapes_the_spurious_solution_for_every_seed() {
    let y = case("ica_base");
    let truth = case("ica_sources");
    for (ica, seed) in variants().flat_map(|ica| (0..100).map(move |seed| (ica.clone(), seed))) {
        let found = fit(&ica.clone().starts(1), &y, 3, seed).unwrap();
        assert_eq!(found.report().stop, Stop::Converged);
        assert!(recovery(&found, &y, &truth) > 0.9999, "{ica:?}, seed {seed}");
    }
}

#[test]
fn plain_tiny_and_average_referenced_data_give_the_sources_without_a_warning() {
    for name in ["ica_base", "ica_tiny", "ica_avg_ref"] {
        let y = case(name);
        let found = fit(&FastIca::default(), &y, 3, 0).unwrap();
        assert!(recovery(&found, &y, &case("ica_sources")) > 0.9999, "{name}");
        assert_eq!(found.report().warnings, [], "{name}");
    }
}

#[test]
fn more_components_than_the_rank_are_refused() {
    let y = case("ica_avg_ref");
    let shifted = Mat::from_fn(y.nrows(), 4, |i, j| 0.1 * y[(i, j)] + 1e9);
    for y in [y.subrows(0, 4).to_owned(), y, shifted] {
        let error = fit(&FastIca::default(), &y, 4, 0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rank);
        assert!(error.to_string().contains("rank 3, and 4"), "{error}");
    }
}

#[test]
fn a_direction_of_print_rounding_is_named_with_its_size() {
    let found = fit(&FastIca::default(), &case("ica_avg_ref_rounded"), 4, 0).unwrap();
    let message = warning(&found, WarningKind::NearlySingular).to_string();
    assert!(message.contains("direction 4") && message.contains("e-6"), "{message}");
}

#[test]
fn gaussian_sources_get_a_warning() {
    for ica in variants().chain([FastIca::default()]) {
        let found = fit(&ica, &case("ica_gaussian"), 3, 0).unwrap();
        let message = warning(&found, WarningKind::GaussianSources).to_string();
        assert!(message.contains("components 1 to 3"), "{message}");
    }
}

#[test]
fn a_table_with_channels_in_its_rows_is_advised_to_be_transposed() {
    let y = case("ica_base").transpose().to_owned();
    let found = fit(&FastIca::default(), &y, 1, 0).unwrap();
    assert_eq!(warning(&found, WarningKind::Input).remedies(), [Remedy::Transpose]);
}

#[test]
fn one_iteration_is_not_convergence() {
    for ica in variants() {
        let found = fit(&ica.max_iterations(1), &case("ica_base"), 3, 0).unwrap();
        assert_eq!((found.report().stop, found.report().iterations), (Stop::IterationLimit, 1));
        assert!(warning(&found, WarningKind::NotConverged).to_string().contains("last change"));
    }
}

#[test]
fn units_and_a_constant_column_hide_no_direction() {
    let y = case("ica_base");
    let plain = sources(&fit(&FastIca::default(), &y, 3, 0).unwrap(), &y);
    let rescaled = Mat::from_fn(y.nrows(), 4, |i, j| match j {
        3 => 14.62,
        _ => (y[(i, j)] + 1e6) * [1e-20, 1.0, 1e20][j],
    });
    let found = fit(&FastIca::default(), &rescaled, 3, 0).unwrap();
    assert_eq!(
        *warning(&found, WarningKind::ConstantColumns).place(),
        Place::Columns(Input::Values, vec![3])
    );
    let magnitudes = |m: &Mat<f64>| Mat::from_fn(m.nrows(), 3, |i, a| m[(i, a)].abs());
    assert_close(
        magnitudes(&sources(&found, &rescaled)).as_ref(),
        magnitudes(&plain).as_ref(),
        1e-6,
    );
}
