//! `marginal` chooses its family, latent, prior and starts from the data.

use latentkit::MarginalFamily::{self, *};
use latentkit::faer::Mat;
use latentkit::{
    Context, Data, Estimator, Fit, Input, Marginal, MarginalFit, MarginalLatent, Place, Remedy,
    Rotation, SlopePrior, Stop, TableKind, TableRows, Warning, WarningKind, mcc, subspace_error,
};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gamma, StandardNormal};

use crate::common::{assert_close, case, case_path, latentkit};

fn input(name: &str) -> Mat<f64> {
    case(&format!("defaults/{name}"))
}

fn data(values: &Mat<f64>) -> Data<'_> {
    Data::new(values.as_ref()).unwrap()
}

fn fit_by(marginal: &Marginal, values: &Mat<f64>, rank: usize) -> MarginalFit {
    marginal.fit_with(&data(values), rank, &Context::default().with_threads(1)).unwrap()
}

fn fit(values: &Mat<f64>, rank: usize) -> MarginalFit {
    fit_by(&Marginal::default(), values, rank)
}

fn objective(fit: &MarginalFit) -> f64 {
    fit.report().objective.unwrap()
}

#[track_caller]
fn guess<'a>(fit: &'a MarginalFit, setting: &str) -> &'a str {
    &fit.report().guesses.iter().find(|guess| guess.setting == setting).unwrap().value
}

#[track_caller]
fn warning(fit: &MarginalFit, kind: WarningKind) -> Warning {
    let found = fit.report().warnings.iter().find(|warning| warning.kind() == kind);
    found.unwrap_or_else(|| panic!("no {kind:?} in {:?}", fit.report())).clone()
}

fn longest_slope(fit: &MarginalFit) -> f64 {
    fit.slopes().row_iter().map(|row| row.norm_l2()).fold(0.0, f64::max)
}

fn correlation(first: &Mat<f64>, second: &Mat<f64>) -> f64 {
    mcc(first.as_ref(), second.as_ref()).unwrap().mcc
}

/// A table and the slopes that it was drawn with.
struct Sample {
    values: Mat<f64>,
    slopes: Mat<f64>,
}

fn normal_latent(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

fn two_groups(rng: &mut ChaCha8Rng) -> f64 {
    0.3 * normal_latent(rng) + if rng.random_bool(0.75) { -0.55 } else { 1.65 }
}

/// Twelve columns of one `family` on one `latent`.
fn simulated(
    seed: u64,
    rows: usize,
    family: MarginalFamily,
    latent: fn(&mut ChaCha8Rng) -> f64,
) -> Sample {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let size = if matches!(family, Poisson | NegativeBinomial) { 0.4 } else { 1.0 };
    let slopes = Mat::from_fn(12, 1, |j, _| size * (0.8 + 0.1 * j as f64));
    let latents: Vec<f64> = (0..rows).map(|_| latent(&mut rng)).collect();
    let values = Mat::from_fn(rows, 12, |i, j| {
        let x = slopes[(j, 0)] * latents[i] + [-1.0, 0.0, 1.0][j % 3];
        let uniform: f64 = rng.random();
        let response = x + (uniform / (1.0 - uniform)).ln();
        let factor: f64 = rng.sample(Gamma::new(2.0, 0.5).unwrap());
        let mut count = |mean: f64| rng.sample(rand_distr::Poisson::new(mean).unwrap());
        match family {
            Bernoulli => f64::from(response > 0.0),
            Ordinal => [-2.5, -0.8, 0.8, 2.5].iter().filter(|&&cut| response > cut).count() as f64,
            Poisson => count(x.exp()),
            NegativeBinomial => count(factor * x.exp()),
            _ => x + normal_latent(&mut rng),
        }
    });
    Sample { values, slopes }
}

#[test]
fn ratings_are_graded_responses_in_any_coding() {
    let ratings = fit(&input("ratings"), 1);
    assert_eq!(ratings.family(), Ordinal);
    assert!((ratings.slopes()[(0, 0)] - 1.29).abs() < 0.005);
    for (name, mirt) in
        [("reversed", 5797.076), ("reversed.unreversed", 5797.076), ("spaced-codes", 5482.700)]
    {
        assert!((objective(&fit(&input(name), 1)) - mirt).abs() < 1e-3, "{name}");
    }
}

#[test]
fn answers_of_1_and_2_are_read_as_0_and_1() {
    let coded = input("one-two");
    let plain = Mat::from_fn(coded.nrows(), coded.ncols(), |i, j| coded[(i, j)] - 1.0);
    let [coded_fit, plain_fit] = [&coded, &plain].map(|values| fit(values, 1));
    assert_eq!(coded_fit.family(), Bernoulli);
    assert_eq!(coded_fit.slopes(), plain_fit.slopes());
    assert_eq!(coded_fit.intercepts(), plain_fit.intercepts());
    let fitted =
        coded_fit.reconstruct(&data(&coded), &Context::default()).unwrap().into_matrix()[(0, 0)];
    assert!(
        (fitted
            - 1.0
            - plain_fit.reconstruct(&data(&plain), &Context::default()).unwrap().into_matrix()
                [(0, 0)])
            .abs()
            < 1e-12
    );
    assert!((coded_fit.cell_loss(0, 2.0, 1.25) - plain_fit.cell_loss(0, 1.0, 0.25)).abs() < 1e-12);
    let refusal = coded_fit.transform(&data(&plain)).unwrap_err().to_string();
    assert!(refusal.contains("is not 1 or 2"), "{refusal}");
}

#[test]
fn overdispersed_counts_are_negative_binomial() {
    let found = fit(&input("overdispersed"), 2);
    assert_eq!(found.family(), NegativeBinomial);
    assert!(subspace_error(found.slopes(), input("overdispersed.truth").as_ref()).unwrap() < 0.21);

    // One overdispersed column would otherwise become the factor.
    let values = input("one-overdispersed");
    let found = fit(&values, 1);
    assert_eq!(found.family(), NegativeBinomial);
    let scores = found.transform(&data(&values)).unwrap();
    assert!(correlation(&scores, &input("one-overdispersed.truth")) > 0.9);
}

#[test]
fn whole_numbers_that_look_like_counts_are_scores_if_they_fit_better_so() {
    // Each column alone has a Poisson variance and some skewness, but the factor leaves far less noise.
    let sample = simulated(7, 400, Gaussian, normal_latent).values;
    let scores = Mat::from_fn(400, 12, |i, j| {
        let z = (sample[(i, j)] + 1.0 - (j % 3) as f64) / (0.8 + 0.1 * j as f64).hypot(1.0);
        (11.0 + 3.3 * z + 0.25 * z * z).round()
    });
    assert_eq!(data(&scores).classification().kind(), TableKind::Counts);
    assert_eq!(fit(&scores, 1).family(), Gaussian);

    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let latents: Vec<f64> = (0..400).map(|_| normal_latent(&mut rng)).collect();
    let counts = Mat::from_fn(400, 12, |i, _| {
        rng.sample(rand_distr::Poisson::new((2.5 + 0.3 * latents[i]).exp()).unwrap())
    });
    assert_eq!(fit(&counts, 1).family(), Poisson);
}

#[test]
fn slight_overdispersion_is_found_in_many_rows() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut values = simulated(1, 20_000, Poisson, normal_latent).values.subcols(0, 6).to_owned();
    assert_eq!(fit(&values, 1).family(), Poisson);
    // A few counts of one column are doubled.
    for count in values.col_as_slice_mut(2).iter_mut().filter(|_| rng.random_bool(0.03)) {
        *count *= 2.0;
    }
    assert_eq!(fit(&values, 1).family(), NegativeBinomial);
}

#[test]
fn the_latent_is_learned_only_on_clear_evidence() {
    let found = fit(&input("learned"), 1);
    assert_eq!([guess(&found, "latent"), guess(&found, "prior")], ["normal", "none"]);
    assert!((longest_slope(&found) - 1.77).abs() < 0.005);

    let Sample { values, slopes } = simulated(0, 4000, Bernoulli, two_groups);
    let found = fit(&values, 1);
    let normal = fit_by(&Marginal::default().latent(MarginalLatent::Normal), &values, 1);
    assert_eq!(guess(&found, "latent"), "learned");
    assert!((found.slopes() - &slopes).norm_l2() < 0.6 * (normal.slopes() - &slopes).norm_l2());
}

#[test]
fn undetermined_slopes_get_a_prior_that_the_setting_repeats() {
    let values = input("thin-items");
    let found = fit(&values, 1);
    let scores = found.transform(&data(&values)).unwrap();
    // The proportion correct gives 0.735.
    assert!(correlation(&scores, &input("thin-items.truth")) > 0.74);
    let prior = SlopePrior::Deviation(guess(&found, "prior").parse().unwrap());
    let again = fit_by(&Marginal::default().prior(prior), &values, 1);
    assert_close(again.slopes(), found.slopes(), 1e-3);

    let found = fit(&input("rare-species"), 2);
    assert_eq!(found.report().stop, Stop::Converged);
    assert!(longest_slope(&found) < 2.1);
}

#[test]
fn a_prior_does_not_depend_on_how_an_item_is_keyed() {
    let values = simulated(3, 60, Bernoulli, normal_latent).values;
    let reversed = Mat::from_fn(60, 12, |i, j| (f64::from(j % 4 == 0) - values[(i, j)]).abs());
    let [first, second] = [&values, &reversed].map(|values| fit(values, 1));
    assert_ne!(guess(&first, "prior"), "none");
    assert!((objective(&first) - objective(&second)).abs() < 1e-6);
}

#[test]
fn under_the_prior_small_samples_beat_maximum_likelihood_and_their_intervals_cover() {
    const TRIALS: u64 = 40;
    let plain = Marginal::default().prior(SlopePrior::None).latent(MarginalLatent::Normal);
    let mut wins = 0;
    let mut covered = 0;
    for seed in 0..TRIALS {
        let Sample { values, slopes } = simulated(seed, 60, Bernoulli, normal_latent);
        let found = fit(&values, 1);
        let error = found.slopes() - &slopes;
        wins +=
            u64::from(error.norm_l2() < (fit_by(&plain, &values, 1).slopes() - &slopes).norm_l2());
        let errors = found.standard_errors(&data(&values)).unwrap();
        covered += (0..12).filter(|&j| error[(j, 0)].abs() < 1.96 * errors[(j, 0)]).count();
    }
    let coverage = covered as f64 / (12 * TRIALS) as f64;
    assert!(wins >= TRIALS - 2 && (0.92..=0.995).contains(&coverage), "{wins} {coverage}");
}

#[test]
fn a_constant_column_is_left_out_and_keeps_its_place() {
    for family in [Bernoulli, Ordinal, Poisson, Gaussian] {
        let varying = simulated(4, 300, family, normal_latent).values;
        let values = Mat::from_fn(300, 13, |i, j| match j {
            2 => 1.0,
            _ => varying[(i, j - usize::from(j > 2))],
        });
        let [found, without] = [&values, &varying].map(|values| fit(values, 2));
        assert_eq!(
            warning(&found, WarningKind::ConstantColumns).place(),
            &Place::Columns(Input::Values, vec![2])
        );
        assert_eq!(objective(&found), objective(&without));
        assert_eq!(found.slopes().row(2).norm_l2(), 0.0);
        assert_eq!(found.slopes().subrows(3, 10), without.slopes().subrows(2, 10));

        let loaded = Marginal::default().load(&found.save().unwrap()).unwrap();
        let rows = data(&values);
        let difference =
            loaded.transform(&rows).unwrap() - without.transform(&data(&varying)).unwrap();
        assert!(difference.norm_max() < 1e-10);
        assert!(
            loaded
                .reconstruct(&rows, &Context::default())
                .unwrap()
                .into_matrix()
                .col(2)
                .iter()
                .all(|&mean| mean == 1.0)
        );
        let rotated = Rotation::Oblimin
            .apply_to_fit(&Marginal::default(), &*loaded, &rows, &Context::default())
            .unwrap();
        let rotated_tables = rotated.tables(&*loaded, &rows, &Context::default()).unwrap();
        for table in
            loaded.tables(&rows, &Context::default()).unwrap().iter().chain(&rotated_tables)
        {
            if table.rows == TableRows::Variables {
                assert!(table.values.nrows() == 13 && table.values[(2, 0)].is_nan());
            }
        }
    }
}

#[test]
fn the_best_of_several_optima_is_found() {
    // R's factanal reaches 7494.4, and one start from the principal components 7775.0.
    let values = input("one-start");
    assert!(objective(&fit(&values, 3)) <= 7494.4);

    let incomplete = Mat::from_fn(values.nrows(), values.ncols(), |i, j| {
        if i == 0 && j == 0 { f64::NAN } else { values[(i, j)] }
    });
    assert!(objective(&fit(&incomplete, 3)) <= 7494.4);

    let found = fit_by(&Marginal::default().family(ByColumn), &input("near-duplicates"), 1);
    assert!(objective(&found) < 1628.9);
    assert_eq!(
        warning(&found, WarningKind::VarianceFloor).place(),
        &Place::Columns(Input::Values, vec![1, 11])
    );
}

#[test]
fn ties_do_not_trap_a_robust_family() {
    let rounded = input("whole-numbers");
    let mut zero_inflated = simulated(5, 300, Gaussian, normal_latent).values;
    for (i, mut row) in zero_inflated.row_iter_mut().enumerate() {
        (0..12).filter(|j| (i + j) % 5 < 2).for_each(|j| row[j] = 0.0);
    }
    for family in [Mixture, Laplace] {
        let marginal = Marginal::default().family(family).latent(MarginalLatent::Normal);
        let found = fit_by(&marginal, &rounded, 1);
        assert_eq!(found.report().stop, Stop::Converged);
        assert!(found.report().iterations < 30 && longest_slope(&found) > 0.4, "{family:?}");
        assert_eq!(fit_by(&marginal, &zero_inflated, 1).report().stop, Stop::Converged);
    }
}

#[test]
fn the_summary_has_the_choices_and_the_rotation_of_standardised_loadings() {
    let folder = tempfile::tempdir().unwrap();
    let file = case_path("defaults/rotate-units");
    let words = ["fit", "marginal", file.to_str().unwrap(), "--rank", "3", "--rotate", "oblimin"];
    let printed = latentkit(folder.path(), words).succeeded().unwarned().out;
    // psych has these factor correlations.
    for part in ["gaussian, guessed", "Communalities\nx1 0.", "c2  0.22\nc3  0.35  0.38\n"] {
        assert!(printed.contains(part), "{printed}");
    }
    // The slope of x1 is above 7 in its own units.
    assert!(printed.contains("Strongest standardised loadings") && !printed.contains("x1 7."));
}

#[test]
fn an_excess_of_extreme_rows_is_blamed_on_the_shape_of_the_latent_too() {
    let floor: fn(&mut ChaCha8Rng) -> f64 =
        |rng| if rng.random_bool(0.2) { -6.0 } else { normal_latent(rng) };
    let values = simulated(6, 2000, Bernoulli, floor).values;
    let found = fit_by(&Marginal::default().latent(MarginalLatent::Normal), &values, 1);
    assert!(
        warning(&found, WarningKind::Heap).remedies().contains(&Remedy::set("latent", "learned"))
    );
}

#[test]
fn data_from_the_model_is_left_alone() {
    for family in [Bernoulli, Ordinal, Poisson, NegativeBinomial, Gaussian] {
        let mut as_drawn = 0;
        for seed in 0..12 {
            let values =
                simulated(seed, [300, 600][seed as usize % 2], family, normal_latent).values;
            let found = fit(&values, 1);
            assert_eq!(found.report().warnings, [], "{family:?}, seed {seed}");
            let is_plain = family == Gaussian || guess(&found, "prior") == "none";
            let is_normal = guess(&found, "latent") == "normal";
            as_drawn += usize::from(found.family() == family && is_normal && is_plain);
        }
        assert!(as_drawn >= 11, "{family:?}: {as_drawn} of 12");
    }
}

#[test]
fn folds_and_resamples_keep_the_choices() {
    for name in ["one-two", "ratings", "overdispersed"] {
        let values = input(name);
        let rows = data(&values);
        let estimator: &dyn Estimator = &Marginal::default();
        let found = estimator.fit(&rows, 1).unwrap();
        let in_resamples = estimator.with_guesses(&found.report().guesses).unwrap().unwrap();
        let in_folds = estimator.with_guesses_for(&rows).unwrap().unwrap();
        for settled in [&in_resamples, &in_folds] {
            assert_eq!(settled.fit(&rows, 1).unwrap().report().guesses, [], "{name}");
        }
        let again = in_resamples.fit(&rows, 1).unwrap();
        assert_close(again.loadings().unwrap(), found.loadings().unwrap(), 1e-2);
    }
}
