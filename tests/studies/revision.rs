//! Adding metrics and estimands to a finished folder.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use latentkit::StudyErrorKind::{BadPath, Interrupted, Mismatch, Unverified};
use latentkit::{
    Context, Data, Error, ErrorKind, Estimator, Fit, Overrides, Pca, Registry, Results, RunOptions,
    Study, StudyError,
};

use crate::{SMALL, TestDir, expect_error};

const ROW_FILES: [&str; 5] =
    ["replicates.csv", "estimates.csv", "warnings.csv", "failures.csv", "manifest.json"];

/// `study` with these further top-level `keys`.
fn with_keys(study: &str, keys: &str) -> String {
    study.replace("replicates = 4", &format!("replicates = 4\n{keys}"))
}

#[track_caller]
fn assert_same_files(dir: &TestDir, found: &str, wanted: &str) {
    for file in ROW_FILES {
        let read = |folder: &str| fs::read_to_string(dir.path(folder).join(file)).ok();
        assert_eq!(read(found), read(wanted), "{file}");
    }
}

#[test]
fn a_revised_folder_is_that_of_a_new_run_and_keeps_its_times() {
    let dir = TestDir::with(&with_keys(SMALL, "estimands = ['loadings[2,1]']"));
    dir.run_library("out", |overrides, _| overrides.sizes = Some(vec![40, 80])).unwrap();
    let timings = dir.read("out/timings.csv");
    let keys = "metrics = ['mcc', 'subspace_error', 'objective']\nestimands = ['intercepts[1]', 'loadings']";
    let wider =
        with_keys(SMALL, keys).replace("[common]", "[[estimator]]\nname = 'wlra'\n[common]");
    dir.write("study.toml", &wider);
    dir.run_library("out", |_, _| {}).unwrap();
    dir.run_library("whole", |_, _| {}).unwrap();
    assert_same_files(&dir, "out", "whole");
    let kept = dir.read("out/timings.csv");
    assert!(timings.lines().all(|line| kept.contains(line)));
}

#[test]
fn a_revision_that_would_drop_a_stored_row_is_refused() {
    let dir = TestDir::with(&with_keys(SMALL, "estimands = ['loadings']"));
    dir.run_library("out", |_, _| {}).unwrap();
    dir.run_library("kept", |overrides, _| overrides.keep_estimates = true).unwrap();
    expect_error(dir.run_library("kept", |_, _| {}), Mismatch);
    for keys in
        ["metrics = ['row_error']\nestimands = ['loadings']", "estimands = ['loadings[1,1]']", ""]
    {
        dir.write("study.toml", &with_keys(SMALL, keys));
        expect_error(dir.run_library("out", |_, _| {}), Mismatch);
    }
}

/// PCA that counts its fits. In the fit that has the number `odd_fit` it centres the data differently,
/// and in the next one it fails.
#[derive(Clone, Default)]
struct Counted {
    fits: Arc<AtomicUsize>,
    odd_fit: Option<usize>,
}

impl Estimator for Counted {
    fn name(&self) -> &str {
        "counted"
    }

    fn estimate(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> latentkit::Result<Box<dyn Fit>> {
        let number = self.fits.fetch_add(1, Ordering::Relaxed);
        if self.odd_fit.is_some_and(|odd| number == odd + 1) {
            return Err(Error::new(ErrorKind::Numerical, "a passing fault"));
        }
        Pca::default().intercept(self.odd_fit != Some(number)).estimate(data, rank, context)
    }
}

const COUNTED: &str = "version = 1\nname = 'c'\nsizes = [30, 40, 50]\nreplicates = 4\n\
                       estimator = [{ name = 'counted' }]\nscenario = [{ name = 's' }]";

/// The fits of a run, and those that verify its first and last stored replicate.
const ALL_FITS: usize = 12;
const VERIFYING_FITS: usize = 2;

/// Runs [`COUNTED`] with these `keys` on one thread, and returns the number of fits that it made.
fn run_counted(
    dir: &TestDir,
    out: &str,
    keys: &str,
    configure: impl FnOnce(&mut Counted, &mut Overrides, &mut RunOptions),
) -> Result<usize, StudyError> {
    let mut estimator = Counted::default();
    let mut overrides = Overrides::default();
    let mut options = RunOptions::default();
    options.folder = Some(dir.path(out));
    options.threads = 1;
    configure(&mut estimator, &mut overrides, &mut options);
    let registry = Registry::default().with_estimator(estimator.clone());
    Study::parse(&with_keys(COUNTED, keys), &registry)?.with(&overrides)?.run(&options)?;
    Ok(estimator.fits.load(Ordering::Relaxed))
}

#[test]
fn kept_estimates_spare_the_fits_where_they_suffice() {
    let dir = TestDir::with("");
    let run = |out: &str, keys: &str| {
        run_counted(&dir, out, keys, |_, overrides, _| overrides.keep_estimates = true).unwrap()
    };
    run("out", "");
    let distances = "'subspace_error', 'row_error', 'frobenius_error', 'mean_squared_sine'";
    let keys = format!("metrics = [{distances}]\nestimands = ['loadings']");
    assert_eq!(run("out", &keys), VERIFYING_FITS);
    run("whole", &keys);
    assert_same_files(&dir, "out", "whole");
    assert!(!Results::load(dir.path("out")).unwrap().performance().is_empty());
    assert_eq!(run("out", &format!("metrics = [{distances}, 'mcc']")), VERIFYING_FITS + ALL_FITS);
}

const TWO_METRICS: &str = "metrics = ['subspace_error', 'row_error']";

#[test]
fn an_interrupted_revision_leaves_the_folder_whole_and_carries_on() {
    let dir = TestDir::with("");
    run_counted(&dir, "out", "", |_, _, _| {}).unwrap();
    run_counted(&dir, "before", "", |_, _, _| {}).unwrap();
    let interrupted = run_counted(&dir, "out", TWO_METRICS, |_, _, options| {
        let cancel = options.cancel.clone();
        options.progress =
            Some(Arc::new(move |done, total| cancel.store(2 * done >= total, Ordering::Relaxed)));
    });
    expect_error(interrupted, Interrupted);
    assert_same_files(&dir, "out", "before");
    assert_eq!(Results::load(dir.path("out")).unwrap().rows().count(), ALL_FITS);

    let fits = run_counted(&dir, "out", TWO_METRICS, |_, _, _| {}).unwrap();
    assert_eq!(fits, 2 * VERIFYING_FITS + ALL_FITS / 2);
    run_counted(&dir, "whole", TWO_METRICS, |_, _, _| {}).unwrap();
    assert_same_files(&dir, "out", "whole");
    let count_files = |folder: &str| fs::read_dir(dir.path(folder)).unwrap().count();
    assert_eq!(count_files("out"), count_files("whole"));
}

#[test]
fn a_crash_after_the_new_manifest_loses_nothing() {
    let dir = TestDir::with("");
    let keys = "estimands = ['loadings']";
    run_counted(&dir, "out", "estimands = []", |_, _, _| {}).unwrap();
    run_counted(&dir, "whole", keys, |_, _, _| {}).unwrap();
    // A folder in the place of a CSV file ends the run once it has written its manifest.
    let obstacle = dir.path("out/estimates.csv");
    let blocked = run_counted(&dir, "out", keys, |_, _, options| {
        let obstacle = obstacle.clone();
        options.progress = Some(Arc::new(move |_, _| fs::create_dir_all(&obstacle).unwrap()));
    });
    expect_error(blocked, BadPath);
    fs::remove_dir(obstacle).unwrap();
    let measures = |folder: &str| Results::load(dir.path(folder)).unwrap().performance().len();
    assert_eq!(measures("out"), measures("whole"));
    assert_eq!(run_counted(&dir, "out", keys, |_, _, _| {}).unwrap(), VERIFYING_FITS);
    assert_same_files(&dir, "out", "whole");
}

#[test]
fn stored_values_and_failures_stand_even_if_a_fit_does_not_repeat_them() {
    let dir = TestDir::with("");
    run_counted(&dir, "out", "", |estimator, _, _| estimator.odd_fit = Some(4)).unwrap();
    let stored = dir.records("out/replicates.csv");
    expect_error(run_counted(&dir, "out", TWO_METRICS, |_, _, _| {}), Unverified);
    run_counted(&dir, "out", TWO_METRICS, |_, _, options| options.assume_unchanged = true).unwrap();
    let revised = dir.records("out/replicates.csv");
    assert!(revised.iter().step_by(2).eq(&stored));
    assert_eq!(revised.iter().filter(|row| row["status"] == "failed").count(), 2);
}
