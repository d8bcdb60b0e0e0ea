//! Hard and bad inputs.

use latentkit::faer::Mat;
use latentkit::{ErrorKind, Input, Place, Remedy, Stop, WarningKind, r2};

use crate::common::{assert_close, case};
use crate::{ALL, fit, fit_sample, rows, simulate, warning, warns};

/// The inputs and the targets of a table with 65 rows.
fn small() -> (Mat<f64>, Mat<f64>) {
    let table = case("mlp_65_rows");
    (table.subcols(0, 3).to_owned(), table.subcols(3, 3).to_owned())
}

/// A copy of `matrix` in which row i of `column` is `value(i)`.
fn with_column(matrix: &Mat<f64>, column: usize, value: impl Fn(usize) -> f64) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| {
        if j == column { value(i) } else { matrix[(i, j)] }
    })
}

#[track_caller]
fn refusal(name: &str, settings: &str, x: &Mat<f64>, y: &Mat<f64>) -> latentkit::Error {
    fit(name, settings, x, y).err().expect("the input is refused")
}

#[test]
fn a_last_batch_of_one_row_neither_breaks_training_nor_changes_predictions() {
    let (x, y) = small();
    // All 65 rows train, or 52 of them: either way one row is left over.
    for settings in ["batch_size=32 validation=0", "batch_size=17"] {
        let fit = fit("erm", settings, &x, &y).unwrap();
        let together = fit.predict(&rows(&x)).unwrap();
        assert!(r2(y.as_ref(), together.as_ref()).unwrap() > 0.9);
        let alone = fit.predict(&rows(&x.subrows(64, 1).to_owned())).unwrap();
        assert_close(alone.as_ref(), together.subrows(64, 1), 1e-12);
    }
}

#[test]
fn units_and_offsets_do_not_matter() {
    let (x, y) = small();
    let moved = with_column(&x, 1, |i| 1e9 + 1e3 * x[(i, 1)]);
    let rescaled = with_column(&y, 0, |i| 1e-20 * y[(i, 0)]);
    for (name, settings) in [("erm", "epochs=5"), ("ic-erm", "depth=0 epochs=5")] {
        let expected = fit(name, settings, &x, &y).unwrap().predict(&rows(&x)).unwrap();
        let found = fit(name, settings, &moved, &rescaled).unwrap().predict(&rows(&moved)).unwrap();
        assert_close(
            with_column(&found, 0, |i| 1e20 * found[(i, 0)]).as_ref(),
            expected.as_ref(),
            1e-2,
        );
    }
}

#[test]
fn a_constant_target_is_named() {
    let (x, y) = small();
    for name in ALL {
        let error = refusal(name, "", &x, &with_column(&y, 2, |_| 14.62));
        assert_eq!(error.place(), &Place::Columns(Input::Targets, vec![2]));
    }
}

#[test]
fn the_task_is_recognised_and_can_be_set() {
    let (x, y) = small();
    let labels = Mat::from_fn(65, 3, |i, j| f64::from(y[(i, j)] > 0.0));
    let is_classified = |settings: &str, y: &Mat<f64>| {
        fit("erm", settings, &x, y).unwrap().report().statistics.contains_key("validation_accuracy")
    };
    assert!(is_classified("", &labels) && !is_classified("", &y));
    assert!(!is_classified("task=regression", &labels));
    let error = refusal("erm", "task=classification", &x, &y);
    assert_eq!(error.place(), &Place::Cells(Input::Targets, vec![(0, 0)]));
    let coded = with_column(&labels, 1, |i| labels[(i, 1)] + 1.0);
    let regression = fit("erm", "", &x, &coded).unwrap();
    let warning = warning(&*regression, WarningKind::Input);
    assert_eq!(warning.remedies(), [Remedy::ReadAsClasses, Remedy::set("task", "regression")]);
}

#[test]
fn too_few_or_repeated_tasks_lie_outside_the_theory() {
    let (x, y) = small();
    let outside =
        |y: &Mat<f64>| warns(&*fit("erm", "epochs=1", &x, y).unwrap(), WarningKind::OutsideTheory);
    assert!(!outside(&y));
    assert!(outside(&y.subcols(0, 2).to_owned()));
    assert!(outside(&with_column(&y, 2, |i| y[(i, 0)] - y[(i, 1)])));
}

#[test]
fn collinear_and_constant_columns_are_refused() {
    let (x, y) = small();
    for (bad, columns) in [
        (with_column(&x, 2, |i| 3.0 * x[(i, 0)] + 1.0), vec![0, 2]),
        (with_column(&x, 1, |_| 14.62), vec![1]),
    ] {
        assert_eq!(refusal("erm-ica", "", &bad, &y).kind(), ErrorKind::Rank);
        assert_eq!(
            refusal("ic-erm", "", &bad, &y).place(),
            &Place::Columns(Input::Values, columns)
        );
    }
}

#[test]
fn too_few_rows_are_refused() {
    let (x, y) = small();
    for (name, n) in [("erm", 2), ("ic-erm", 20)] {
        let error = refusal(name, "", &x.subrows(0, n).to_owned(), &y.subrows(0, n).to_owned());
        assert_eq!(error.kind(), ErrorKind::Data);
        assert!(error.to_string().starts_with(&format!("{n} rows are too few")), "{error}");
    }
}

#[test]
fn an_overflowing_loss_is_named_and_never_returned() {
    let (x, y) = small();
    for name in ALL {
        let error = refusal(name, "learning_rate=1e30", &x, &y);
        assert_eq!(error.place(), &Place::Setting("learning_rate".to_owned()), "{name}: {error}");
    }
}

#[test]
fn training_that_has_hardly_moved_is_not_called_converged() {
    let (x, y) = small();
    for (name, settings) in
        [("erm", "learning_rate=1e-7"), ("erm", "epochs=3"), ("ic-erm", "epochs=3")]
    {
        assert_eq!(
            fit(name, settings, &x, &y).unwrap().report().stop,
            Stop::IterationLimit,
            "{name} {settings}"
        );
    }
}

#[test]
fn ic_erm_refuses_what_its_form_rules_out() {
    let (x, y) = small();
    assert_eq!(refusal("ic-erm", "single_task=true", &x, &y).kind(), ErrorKind::Setting);
    let one = y.subcols(0, 1).to_owned();
    assert_eq!(
        refusal("ic-erm", "single_task=true labels=false", &x, &one).kind(),
        ErrorKind::Setting
    );
}

#[test]
fn a_search_that_ends_at_its_limit_names_max_depth() {
    let sample = simulate(2000, "dim = 4\nlayers = 4\nlatent = 'uniform'");
    let fit = fit_sample("ic-erm", "max_depth=1", &sample, 4);
    assert_eq!(fit.report().stop, Stop::IterationLimit);
    let advises_depth = |warning: &latentkit::Warning| {
        warning.kind() == WarningKind::NotConverged
            && warning.remedies() == [Remedy::increase("max_depth")]
    };
    assert!(fit.report().warnings.iter().any(advises_depth));
}

#[test]
fn erm_sparse_refuses_fewer_tasks_than_latents_and_warns_of_few() {
    let (x, y) = small();
    let error = refusal("erm-sparse", "epochs=5", &x, &y.subcols(0, 2).to_owned());
    assert_eq!(error.kind(), ErrorKind::Data);
    assert_eq!(error.remedies(), [Remedy::LowerRank, Remedy::use_estimator(&["ic-erm"])]);
    assert!(warns(&*fit("erm-sparse", "", &x, &y).unwrap(), WarningKind::OutsideTheory));
    let few = fit("erm-support", "epochs=5", &x, &y.subcols(0, 2).to_owned()).unwrap();
    assert!(warns(&*few, WarningKind::OutsideTheory));
}
