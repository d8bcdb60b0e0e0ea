//! Each influence function against refits, and the cases that have no standard errors.

use latentkit::faer::{Mat, MatRef};
use latentkit::{
    Data, ErrorKind, Jackknife, Rotation, Sample, StandardErrors, WarningKind, congruence, linalg,
};
use latentkit_estimators::standard_deviations;

use super::common::{latentkit, read_json, read_numbers};
use super::{draw, estimator, one_thread};

pub const FACTORS: &str =
    "dim = 7; rank = 2; factor_sd = [3.0, 1.8]; noise_sd = [0.5, 1.0]; intercepts = [1, 2]";
pub const ITEMS: &str =
    "dim = 8; rank = 1; subspace = 'ramp'; slopes = [1.0, 2.0]; intercepts = [-0.7, 0.5]";
const SOURCES: &str = "model = 'sources'; dim = 3; condition = 3";

/// The `values`, each column divided by its standard deviation.
pub fn standardized(values: MatRef<'_, f64>) -> Mat<f64> {
    let deviations = standard_deviations(&Data::new(values).unwrap()).unwrap();
    Mat::from_fn(values.nrows(), values.ncols(), |i, j| values[(i, j)] / deviations[j])
}

/// The columns of `loadings` in the order and with the signs of those of `target`.
pub fn matched(loadings: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Mat<f64> {
    let pairs = congruence(target, loadings).unwrap().pairs;
    Mat::from_fn(target.nrows(), target.ncols(), |j, a| {
        loadings[(j, pairs[a].1)] * pairs[a].2.signum()
    })
}

/// The relative error of the first rows' influences, against half the difference between a fit that has the
/// row twice and one that lacks it.
fn error_against_refits(words: &str, sample: &Sample, standardize: bool) -> f64 {
    let estimator = estimator(words);
    let context = one_thread();
    let (n, d) = sample.values().shape();
    let k = sample.rank().unwrap();
    let with_rows = |rows: &[usize], work: &mut dyn FnMut(&Data<'_>)| {
        let select = |all: MatRef<'_, f64>| Mat::from_fn(rows.len(), d, |i, j| all[(rows[i], j)]);
        let mut values = select(sample.values());
        if standardize {
            values = standardized(values.as_ref());
        }
        let weights = sample.weights().map(select);
        let data = Data::new(values.as_ref()).unwrap();
        work(
            &weights
                .as_ref()
                .map_or(data.clone(), |weights| data.with_weights(weights.as_ref()).unwrap()),
        );
    };
    let all: Vec<usize> = (0..n).collect();
    let mut linearised = None;
    with_rows(&all, &mut |data| {
        let fit = estimator.fit_with(data, k, &context).unwrap();
        let linearise = if standardize { Jackknife::for_standardized } else { Jackknife::new };
        linearised =
            Some((fit.loadings().unwrap().to_owned(), linearise(&*fit, data, &context).unwrap()));
    });
    let (loadings, jackknife) = linearised.unwrap();
    let root = jackknife.covariance_root().unwrap();
    let basis = linalg::orthonormal_basis(loadings.as_ref(), "the fit").unwrap();
    // Any basis of the refitted subspace becomes the one whose difference from the loadings is orthogonal to them.
    let refit = |rows: &[usize]| {
        let mut found = Mat::new();
        with_rows(rows, &mut |data| {
            found = estimator.fit_with(data, k, &context).unwrap().loadings().unwrap().to_owned();
        });
        if !jackknife.is_of_subspace_only() {
            return matched(found.as_ref(), loadings.as_ref());
        }
        let other = linalg::orthonormal_basis(found.as_ref(), "the refit").unwrap();
        &other * (other.transpose() * &loadings)
    };
    let bits = |i: usize| sample.values().row(i).iter().map(|y| y.to_bits()).collect::<Vec<u64>>();
    let mut squared_error = 0.0;
    let mut squared_size = 0.0;
    // Equal rows share a perturbation, and the perturbations are in the order of first appearance.
    let first_rows = (0..n).filter(|&i| (0..i).all(|earlier| bits(earlier) != bits(i)));
    for (column, row) in first_rows.take(3).enumerate() {
        let copies = (0..n).filter(|&i| bits(i) == bits(row)).count() as f64;
        let mut stated = Mat::from_fn(d, k, |j, a| root[(a * d + j, column)] / copies.sqrt());
        let without: Vec<usize> = (0..n).filter(|&i| i != row).collect();
        let mut found = (refit(&[&all[..], &[row]].concat()) - refit(&without)) * 0.5;
        if jackknife.is_of_subspace_only() {
            stated = &stated - &basis * (basis.transpose() * &stated);
            found = &found - &basis * (basis.transpose() * &found);
        }
        squared_error += (&found - stated).squared_norm_l2();
        squared_size += found.squared_norm_l2();
    }
    (squared_error / squared_size).sqrt()
}

/// Checks each of the (estimator, scenario) `cases` on `n` rows, and reports all that exceed the `tolerance`.
#[track_caller]
fn assert_match_refits(cases: &[(&str, &str)], n: usize, standardize: bool, tolerance: f64) {
    let errors: Vec<f64> = cases
        .iter()
        .map(|(words, scenario)| error_against_refits(words, &draw(scenario, n, 0), standardize))
        .collect();
    println!("{errors:.4?}");
    assert!(errors.iter().all(|&error| error < tolerance), "{errors:.4?}");
}

#[test]
fn second_moment_influences_match_refits() {
    let missing = &format!("{FACTORS}; missing = 0.2");
    let ratings =
        "dim = 7; rank = 2; factor_sd = [4, 2.5]; observation = 'ordinal-logit'; missing = 0.1";
    let cases = [
        ("pca", FACTORS),
        ("pca intercept=false", FACTORS),
        ("pca", missing),
        ("pca gaps=pairwise", missing),
        ("variance-ignoring tolerance=1e-10", FACTORS),
        ("variance-ignoring tolerance=1e-10 correlation=false", FACTORS),
        ("variance-ignoring tolerance=1e-10 scores=least-squares", FACTORS),
        ("variance-ignoring tolerance=1e-10", missing),
        ("variance-ignoring tolerance=1e-10 gaps=pairwise", missing),
        ("variance-ignoring tolerance=1e-10 polychoric=true", ratings),
        ("hetero-pca tolerance=1e-10", FACTORS),
        ("hetero-pca iterations=0", FACTORS),
        ("hetero-pca iterations=300 deflate=false", FACTORS),
    ];
    assert_match_refits(&cases, 1500, false, 0.005);
    assert_match_refits(&cases, 1500, true, 0.005);
}

#[test]
fn ica_influences_match_refits() {
    let noisy = "dim = 6; rank = 2; latent = 'laplace'; factor_sd = [4, 3]; noise_sd = [0.3, 1]";
    let cases = [
        ("fastica contrast=logcosh", SOURCES),
        ("fastica contrast=cube", SOURCES),
        ("fastica contrast=exp algorithm=deflation starts=1", SOURCES),
        ("fastica contrast=logcosh", noisy),
        ("fastica contrast=logcosh correlation=true", noisy),
    ];
    assert_match_refits(&cases, 3000, false, 0.005);
    assert_match_refits(&cases, 3000, true, 0.005);
}

#[test]
fn joint_likelihood_influences_match_refits() {
    let weighted = &format!("{FACTORS}; weight_spread = 10");
    let missing = &format!("{FACTORS}; missing = 0.1");
    let binary = &format!("{ITEMS}; observation = 'bernoulli-logit'");
    let counts =
        "dim = 8; rank = 2; factor_sd = [1.5, 1]; intercepts = 2; observation = 'poisson-log'";
    let cases = [
        ("wlra tolerance=1e-15", weighted.as_str()),
        ("wlra tolerance=1e-15 ridge=3 intercept=false", weighted),
        ("wlra tolerance=1e-15 ridge=2 posterior=true", missing),
        ("logistic tolerance=1e-15 ridge=5", binary),
        ("poisson tolerance=1e-15 ridge=2 offset=none", counts),
    ];
    // A refit has another n, and so a ridge of another weight. The influence holds n fixed.
    assert_match_refits(&cases, 1000, false, 0.05);
}

#[test]
fn marginal_influences_match_refits() {
    let binary = &format!("{ITEMS}; observation = 'bernoulli-logit'; missing = 0.1");
    let ratings = &format!("{ITEMS}; observation = 'ordinal-logit'");
    let counts = "dim = 6; rank = 2; factor_sd = [1.5, 1]; intercepts = 1; observation = 'negative-binomial-log'";
    let marginal =
        |family: &str| format!("marginal latent=normal prior=none tolerance=1e-9 family={family}");
    let cases = [
        (&*marginal("bernoulli"), binary.as_str()),
        (&marginal("ordinal"), ratings),
        (&marginal("negative-binomial offset=none"), counts),
        (&marginal("gaussian"), FACTORS),
    ];
    let approximate = [
        (&*marginal("ordinal approximation=laplace"), ratings.as_str()),
        (&marginal("poisson offset=none approximation=variational"), counts),
    ];
    assert_match_refits(&approximate, 600, false, 0.005);
    assert_match_refits(&cases, 600, false, 0.005);
    assert_match_refits(&cases[3..], 600, true, 0.005);
}

fn errors(words: &str, scenario: &str, n: usize, rank: usize) -> latentkit::Result<StandardErrors> {
    let sample = draw(scenario, n, 0);
    let data = Data::new(sample.values())?;
    let fit = estimator(words).fit_with(&data, rank, &one_thread())?;
    Jackknife::new(&*fit, &data, &one_thread())?.standard_errors(None)
}

fn blank_components(errors: &StandardErrors) -> Vec<bool> {
    errors.loadings().col_iter().map(|column| column.has_nan()).collect()
}

#[test]
fn tied_axes_are_blank_until_a_rotation_fixes_them() {
    let tied = "dim = 8; rank = 3; factor_sd = [5, 2, 2]";
    assert_eq!(blank_components(&errors("pca", tied, 5000, 3).unwrap()), [false, true, true]);
    assert_eq!(blank_components(&errors("pca", tied, 5000, 2).unwrap()), [false, true]);
    let gaussian = "model = 'sources'; dim = 3; gaussian_sources = 2";
    assert_eq!(
        blank_components(&errors("fastica contrast=logcosh", gaussian, 5000, 3).unwrap()),
        [false, true, true]
    );

    let blocks = "dim = 6; rank = 2; subspace = 'given'; loadings = [[2, 0], [2, 0], [2, 0], [0, 2], [0, 2], [0, 2]]";
    let sample = draw(blocks, 2000, 0);
    let data = Data::new(sample.values()).unwrap();
    let pca = estimator("pca");
    let fit = pca.fit_with(&data, 2, &one_thread()).unwrap();
    let jackknife = Jackknife::new(&*fit, &data, &one_thread()).unwrap();
    assert!(!jackknife.standard_errors(None).unwrap().has_any());
    let rotated = Rotation::Varimax.apply_to_fit(&*pca, &*fit, &data, &one_thread()).unwrap();
    assert!(rotated.standard_errors(&*fit, &jackknife).unwrap().loadings().is_all_finite());
}

#[test]
fn irregular_estimates_have_no_errors_and_say_why() {
    let cauchy = errors("pca", "noise = 'cauchy'", 5000, 2).unwrap();
    assert!(!cauchy.has_any() && cauchy.reasons().len() == 1);
    let kind = |words: &str, scenario: &str| errors(words, scenario, 300, 1).unwrap_err().kind();
    let heywood =
        "dim = 3; rank = 1; subspace = 'given'; loadings = [[1], [1], [1]]; noise_sd = [0, 1, 1]";
    let on_bound = (0..6).filter(|&seed| {
        let sample = draw(heywood, 300, seed);
        let data = Data::new(sample.values()).unwrap();
        let fit = estimator("variance-ignoring").fit_with(&data, 1, &one_thread()).unwrap();
        let is_on_bound = fit
            .report()
            .warnings
            .iter()
            .any(|warning| warning.kind() == WarningKind::VarianceFloor);
        let refusal = Jackknife::new(&*fit, &data, &one_thread()).err().map(|error| error.kind());
        assert_eq!(refusal, is_on_bound.then_some(ErrorKind::Numerical));
        is_on_bound
    });
    assert!(on_bound.count() > 0);
    assert_eq!(kind("laplace", FACTORS), ErrorKind::Unsupported);
    assert_eq!(kind("wlra", FACTORS), ErrorKind::Unsupported);
    assert_eq!(kind("pca", "dim = 400"), ErrorKind::Unsupported);
}

#[test]
fn a_wrong_model_gets_robust_errors_and_a_warning() {
    let words = "marginal family=gaussian latent=normal";
    let right = errors(words, FACTORS, 3000, 2).unwrap();
    assert!(!right.is_robust() && right.warning().is_none());
    let wrong =
        errors(words, &format!("{FACTORS}; latent = 'laplace'; noise = 'laplace'"), 3000, 2)
            .unwrap();
    assert!(wrong.is_robust());
    assert_eq!(wrong.warning().unwrap().kind(), WarningKind::PoorFit);
}

#[test]
fn a_right_model_seldom_gets_that_warning_on_few_rows() {
    let items = "observation = 'bernoulli-logit'; subspace = 'scattered'; dim = 24; rank = 2; slopes = [1, 1.5]";
    let fits = (70..90).filter_map(|n| errors("marginal latent=normal", items, n, 2).ok());
    let warned: Vec<bool> = fits.map(|errors| errors.warning().is_some()).collect();
    assert!(warned.len() > 15 && !warned.contains(&true), "{warned:?}");
}

#[test]
fn the_command_writes_the_errors_of_the_rotated_loadings() {
    let folder = tempfile::tempdir().unwrap();
    let sample = draw(FACTORS, 500, 0);
    let line = |row: latentkit::faer::RowRef<'_, f64>| {
        row.iter().map(f64::to_string).collect::<Vec<_>>().join(",")
    };
    let rows: Vec<String> = sample.values().row_iter().map(line).collect();
    std::fs::write(folder.path().join("y.csv"), format!("a,b,c,d,e,f,g\n{}\n", rows.join("\n")))
        .unwrap();
    let arguments = "fit pca y.csv --rank 2 --standardize --rotate varimax --out fit";
    latentkit(folder.path(), arguments.split(' ')).unwarned();

    let values = standardized(sample.values());
    let data = Data::new(values.as_ref()).unwrap();
    let pca = estimator("pca");
    let fit = pca.fit_with(&data, 2, &one_thread()).unwrap();
    let rotated = Rotation::Varimax.apply_to_fit(&*pca, &*fit, &data, &one_thread()).unwrap();
    let jackknife = Jackknife::for_standardized(&*fit, &data, &one_thread()).unwrap();
    let wanted = rotated.standard_errors(&*fit, &jackknife).unwrap();
    let written = read_numbers(&folder.path().join("fit/standard_errors.csv"), 1);
    assert!((written - wanted.loadings()).norm_max() < 1e-6);
    assert!(folder.path().join("fit/unrotated_standard_errors.csv").exists());
    assert_eq!(
        read_json(&folder.path().join("fit/report.json"))["standard_errors"]["kind"],
        "robust"
    );
}
