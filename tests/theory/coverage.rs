//! The coverage of the intervals that standard errors give.

use latentkit::faer::Mat;
use latentkit::{Bootstrap, Data, Jackknife, Rotation, StandardErrors, congruence};

use super::influence::{FACTORS, ITEMS, standardized};
use super::{draw, estimator, one_thread};

const Z_975: f64 = 1.959964;

/// Two groups of variables, with small cross-loadings.
const BLOCKS: &str = "dim = 8; rank = 2; subspace = 'given'; loadings = [[2, 0.2], [1.6, 0], [1.8, 0.5], [1.4, 0], \
    [0, 1.5], [0.3, 1.2], [0, 1.4], [0.4, 1.1]]";

struct Case {
    estimator: &'static str,
    scenario: String,
    rows: usize,
    rotation: Option<Rotation>,
    standardize: bool,
    /// Whether the estimator tends to the true loadings. Otherwise a large sample stands for its limit.
    is_consistent: bool,
}

fn case(estimator: &'static str, base: &str, more: &str) -> Case {
    let scenario = format!("{base}; {more}");
    Case {
        estimator,
        scenario,
        rows: 1000,
        rotation: None,
        standardize: false,
        is_consistent: false,
    }
}

/// The fractions of the intervals that cover and that are blank, and of the data sets that get a warning.
#[derive(Debug)]
struct Rates {
    covered: f64,
    blank: f64,
    warned: f64,
}

impl Case {
    /// The loadings of one data set of `n` rows with their standard errors, and the true loadings.
    fn fit(&self, n: usize, replicate: usize) -> (Mat<f64>, Option<StandardErrors>, Mat<f64>) {
        let sample = draw(&self.scenario, n, replicate);
        let truth = sample.loadings().unwrap().to_owned();
        let values = if self.standardize {
            standardized(sample.values())
        } else {
            sample.values().to_owned()
        };
        let data = Data::new(values.as_ref()).unwrap();
        let estimator = estimator(self.estimator);
        let context = one_thread();
        let fit = estimator.fit_with(&data, truth.ncols(), &context).unwrap();
        let linearise = if self.standardize { Jackknife::for_standardized } else { Jackknife::new };
        let jackknife = (n == self.rows).then(|| linearise(&*fit, &data, &context).ok()).flatten();
        let Some(rotation) = self.rotation else {
            let errors = jackknife.map(|jackknife| jackknife.standard_errors(None).unwrap());
            return (fit.loadings().unwrap().to_owned(), errors, truth);
        };
        let rotated = rotation.apply_to_fit(&*estimator, &*fit, &data, &context).unwrap();
        let errors = jackknife.map(|jackknife| rotated.standard_errors(&*fit, &jackknife).unwrap());
        (rotated.loadings().to_owned(), errors, truth)
    }

    fn rates(&self, data_sets: usize) -> Rates {
        let limit = (!self.is_consistent).then(|| self.fit(100 * self.rows, data_sets).0);
        let mut outcomes = Vec::new();
        let mut warnings = 0.0;
        for replicate in 0..data_sets {
            let (loadings, errors, truth) = self.fit(self.rows, replicate);
            let target = limit.as_ref().unwrap_or(&truth);
            warnings += f64::from(errors.as_ref().is_some_and(|errors| errors.warning().is_some()));
            for (a, own, cosine) in congruence(target.as_ref(), loadings.as_ref()).unwrap().pairs {
                for j in 0..target.nrows() {
                    let error =
                        errors.as_ref().map_or(f64::NAN, |errors| errors.loadings()[(j, own)]);
                    outcomes.push(
                        (cosine.signum() * loadings[(j, own)] - target[(j, a)]).abs() / error,
                    );
                }
            }
        }
        let blank = outcomes.iter().filter(|z| z.is_nan()).count();
        Rates {
            covered: outcomes.iter().filter(|&&z| z <= Z_975).count() as f64
                / (outcomes.len() - blank) as f64,
            blank: blank as f64 / outcomes.len() as f64,
            warned: warnings / data_sets as f64,
        }
    }
}

fn second_moment_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for name in ["pca", "variance-ignoring"] {
        for more in
            ["noise = 'student-t'; latent = 'student-t'", "latent = 'skewed'", "missing = 0.25"]
        {
            cases.push(case(name, FACTORS, more));
        }
        for rotation in [Rotation::Varimax, Rotation::Oblimin] {
            let more = "latent = 'skewed'; noise = 'laplace'";
            cases.push(Case {
                rotation: Some(rotation),
                standardize: true,
                ..case(name, BLOCKS, more)
            });
        }
    }
    let ratings =
        case("variance-ignoring polychoric=true", BLOCKS, "observation = 'ordinal-logit'");
    cases.push(Case { rotation: Some(Rotation::Oblimin), ..ratings });
    cases
}

fn ica_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for name in ["fastica", "fastica contrast=logcosh"] {
        for latent in ["laplace", "student-t", "skewed", "uniform"] {
            let sources = case(name, "model = 'sources'; dim = 3", &format!("latent = '{latent}'"));
            cases.push(Case { rows: 3000, is_consistent: true, ..sources });
        }
    }
    cases
}

fn marginal_cases() -> Vec<Case> {
    let binary = "observation = 'bernoulli-logit'";
    let skewed = "observation = 'ordinal-logit'; latent = 'skewed'";
    let consistent = |case: Case| Case { is_consistent: true, ..case };
    vec![
        consistent(case("marginal", ITEMS, binary)),
        consistent(case("marginal", ITEMS, "observation = 'ordinal-logit'; missing = 0.25")),
        case(
            "marginal family=gaussian latent=normal",
            FACTORS,
            "noise = 'student-t'; latent = 'student-t'",
        ),
        case("marginal latent=normal", ITEMS, skewed),
        consistent(case("marginal latent=learned", ITEMS, skewed)),
        consistent(case("marginal latent=learned", ITEMS, "observation = 'ordinal-logit'")),
        consistent(case("marginal", ITEMS, skewed)),
        Case {
            rotation: Some(Rotation::Oblimin),
            rows: 2000,
            ..case("marginal latent=normal", BLOCKS, binary)
        },
        Case { rows: 2000, ..consistent(case("marginal latent=independent", BLOCKS, skewed)) },
    ]
}

/// Checks that the mean coverage over the `cases` is near 95%, and that no case is far from it.
fn assert_calibrated(cases: &[Case], data_sets: usize) {
    let rates: Vec<Rates> = cases.iter().map(|case| case.rates(data_sets)).collect();
    let mean = rates.iter().map(|rates| rates.covered).sum::<f64>() / cases.len() as f64;
    assert!((0.92..=0.98).contains(&mean), "{rates:.3?}");
    assert!(rates.iter().all(|rates| rates.covered > 0.86 && rates.blank < 0.3), "{rates:.3?}");
}

#[test]
fn second_moment_intervals_cover() {
    assert_calibrated(&second_moment_cases(), 20);
}

#[test]
fn ica_intervals_cover() {
    assert_calibrated(&ica_cases(), 20);
}

#[test]
fn intervals_cover_under_a_learned_latent() {
    // The loadings of one data set err together, so a few data sets bound the coverage only loosely.
    let rates = marginal_cases()[4].rates(8);
    assert!(rates.covered > 0.8 && rates.blank == 0.0, "{rates:?}");
}

#[test]
#[ignore = "it fits 100 or 300 data sets in each case"]
fn coverage_is_between_92_and_98_percent_unless_the_estimate_is_biased() {
    let mut misses = 0;
    for case in [second_moment_cases(), ica_cases(), marginal_cases()].into_iter().flatten() {
        let data_sets = if case.estimator.starts_with("marginal") { 100 } else { 300 };
        let Rates { covered, blank, warned } = case.rates(data_sets);
        let more = case.scenario.rsplit("]; ").next().unwrap();
        println!(
            "{covered:.3} covered, {blank:.3} blank, {warned:.2} warned: {}, {:?}, {more}",
            case.estimator, case.rotation
        );
        // A learned density shrinks the slopes of an exponential latent by half a standard error at this size.
        // The errors are right there, but the intervals are off centre.
        let is_biased = ["marginal", "marginal latent=learned"].contains(&case.estimator)
            && more.contains("skewed");
        let least = if is_biased { 0.89 } else { 0.92 };
        misses += usize::from(!(least..=0.98).contains(&covered));
    }
    assert_eq!(misses, 0);
}

#[test]
fn errors_agree_with_the_bootstrap() {
    let sample = draw(&format!("{FACTORS}; latent = 'laplace'"), 1500, 0);
    let data = Data::new(sample.values()).unwrap();
    for estimator in ["pca", "variance-ignoring"].map(estimator) {
        let context = one_thread();
        let fit = estimator.fit_with(&data, 2, &context).unwrap();
        let errors = Jackknife::new(&*fit, &data, &context).unwrap().standard_errors(None).unwrap();
        let resampled =
            Bootstrap::default().replicates(999).run(&*estimator, &*fit, &data, &context).unwrap();
        let (low, high) = resampled.loading_intervals().unwrap();
        let half_widths = (high - low) / (2.0 * Z_975);
        assert!((&half_widths - errors.loadings()).norm_l2() < 0.08 * half_widths.norm_l2());
    }
}
