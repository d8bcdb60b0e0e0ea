//! Estimators and data models from another crate.

use latentkit::faer::{Mat, mat};
use latentkit::{
    Context, Data, DataModel, Draw, Estimator, Fit, Registry, Report, Result, RunOptions, Sample,
    Status, Stop, Study, StudyErrorKind, SubspaceFit, check_conformance,
};

use crate::{expect_error, line_of};

/// Takes the first rows for the basis, and panics on 13 rows.
struct FirstRows;

impl Estimator for FirstRows {
    fn name(&self) -> &str {
        "first-rows"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, _: &Context) -> Result<Box<dyn Fit>> {
        assert!(data.rows() != 13, "unlucky");
        let loadings = data.values().subrows(0, rank).transpose().to_owned();
        Ok(Box::new(SubspaceFit::new(loadings, Report::new(None, Stop::Exact, 0))?))
    }
}

/// Every row is (4, 3), and the truth is the first axis.
struct Fixed;

impl DataModel for Fixed {
    fn name(&self) -> &str {
        "fixed"
    }

    fn columns(&self) -> usize {
        2
    }

    fn rank(&self) -> usize {
        1
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        Ok(Sample::new(Mat::from_fn(draw.n, 2, |_, j| [4.0, 3.0][j]))
            .with_basis(mat![[1.0], [0.0]]))
    }
}

#[test]
fn they_run_in_a_study_and_a_panic_is_a_failed_row() {
    let registry = Registry::default().with_estimator(FirstRows).with_model(Fixed);
    let text = "version = 1\nname = 'mine'\nsizes = [12, 13]\nreplicates = 1\nestimator = [{ name = 'first-rows' }]\nscenario = [{ name = 'a', model = 'fixed' }]";
    let results = Study::parse(text, &registry).unwrap().run(&RunOptions::default()).unwrap();
    let rows: Vec<_> = results.rows().collect();
    assert!((rows[0].value.unwrap() - 0.6).abs() < 1e-15);
    assert_eq!((rows[1].value, rows[1].status), (None, Status::Failed));
    assert_eq!(results.verdicts()[0].conclusion, latentkit::Conclusion::Undecided);
}

#[test]
fn the_conformance_suite_catches_a_dependence_on_row_order() {
    let failures = check_conformance(&FirstRows).unwrap_err();
    assert!(failures.contains("first-rows, row order: the answer moved"), "{failures}");
}

#[test]
fn an_estimator_may_have_a_rank_of_its_own() {
    let study = |rank: &str| {
        let text = format!(
            "version = 1\nname = 'ranks'\nsizes = [50]\nreplicates = 1\nmetrics = ['rank_selected']\n\
             [[estimator]]\nname = 'pca'\n{rank}\n[[scenario]]\nname = 'plain'\ndim = 6\nrank = 2"
        );
        Study::parse(&text, &Registry::default())
    };
    let error = |rank| {
        study(rank).unwrap().run(&RunOptions::default()).unwrap().rows().next().unwrap().value
    };
    assert_eq!([error(""), error("rank = 5")], [Some(2.0), Some(5.0)]);
    assert_eq!(line_of(&expect_error(study("rank = 0"), StudyErrorKind::InvalidStudy)), Some(8));
}
