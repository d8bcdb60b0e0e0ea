use latentkit::faer::Mat;
use latentkit::{Context, Fit, Mixture, Pca, Place, Stop, WarningKind};

use crate::common::{assert_close, case, expected, row};
use crate::{Draws, assert_near, cells, cosine, data, error, objective, warning};

fn contaminated(seed: u64, n: usize) -> Mat<f64> {
    Draws::new(seed).rows(n, &cosine(10, 2), 10.0_f64.sqrt(), |draws, x| x + draws.contaminated())
}

fn known() -> Mixture {
    Mixture::default().proportions(vec![0.9, 0.1]).deviations(vec![0.3, 3.0])
}

#[test]
fn under_contamination_it_beats_pca_and_learns_the_noise() {
    let truth = cosine(10, 2);
    let mut errors = [0.0; 3];
    for seed in 0..8 {
        let y = contaminated(seed, 1000);
        let learned = Mixture::default().fit(&data(&y), 2).unwrap();
        assert!(
            learned.report().stop.is_ok() && learned.report().warnings.is_empty(),
            "{:?}",
            learned.report()
        );
        assert_close(row(learned.noise().proportions()), row(&[0.9, 0.1]), 0.03);
        assert_near(learned.noise().deviations()[0], 0.27, 0.03);
        errors[0] += error(&learned, truth.as_ref());
        errors[1] += error(&known().fit(&data(&y), 2).unwrap(), truth.as_ref());
        errors[2] += error(&Pca::default().fit(&data(&y), 2).unwrap(), truth.as_ref());
    }
    assert!(2.5 * errors[0].max(errors[1]) < errors[2], "{errors:?}");
}

#[test]
fn one_component_is_pca() {
    let y = contaminated(10, 200);
    let pca = Pca::default().fit(&data(&y), 2).unwrap();
    let fit = Mixture::default().components(1).fit(&data(&y), 2).unwrap();
    let variance = objective(&pca) / 2000.0;
    assert!(error(&fit, pca.basis().unwrap()) < 1e-8);
    assert_near(fit.noise().deviations()[0], variance.sqrt(), 1e-8);
    assert_near(objective(&fit), 1000.0 * ((std::f64::consts::TAU * variance).ln() + 1.0), 1e-6);
}

#[test]
fn em_never_raises_its_objective() {
    let y = contaminated(11, 300);
    let weights = Draws::new(12).weights((300, 10));
    let variants = [
        Mixture::default(),
        Mixture::default().components(3).free_means(true),
        known(),
        Mixture::default().ridge(2.0).intercept(false),
    ];
    for rows in [data(&y), data(&y).with_weights(weights.as_ref()).unwrap()] {
        for mixture in &variants {
            let fit = mixture.clone().starts(1).fit(&rows, 2).unwrap();
            let history = fit.history();
            assert!(history.len() > 5 && history[history.len() - 1] < history[0]);
            assert!(history.is_sorted_by(|before, after| after <= before), "{mixture:?}");
            // On the floor, rows have too many minima for a fresh search to find them all again.
            if fit.report().stop.is_ok() {
                assert_near(objective(&fit) / history[history.len() - 1], 1.0, 0.01);
            }
        }
    }
}

#[test]
fn free_means_find_one_sided_contamination() {
    let one_sided = |draws: &mut Draws, x| {
        x + if draws.chance(0.9) { 0.3 * draws.normal() } else { 4.0 + draws.normal() }
    };
    let y = Draws::new(13).rows(600, &cosine(30, 2), 5.0, one_sided);
    for (intercept, means) in [(true, [-0.4, 3.6]), (false, [0.0, 4.0])] {
        let fit =
            Mixture::default().free_means(true).intercept(intercept).fit(&data(&y), 2).unwrap();
        let noise = fit.noise();
        assert_close(row(noise.means()), row(&means), 0.1);
        assert_close(row(noise.proportions()), row(&[0.9, 0.1]), 0.01);
        let mean =
            noise.proportions()[0] * noise.means()[0] + noise.proportions()[1] * noise.means()[1];
        assert!(!intercept || mean.abs() < 1e-12);
    }
}

#[test]
fn planted_outliers_are_flagged_and_little_else() {
    let mut y = Draws::new(14).rows(300, &cosine(24, 2), 5.0, |draws, x| x + 0.2 * draws.normal());
    let planted: Vec<_> = cells(y.shape()).filter(|(i, j)| (5 * i + j) % 41 == 0).collect();
    planted.iter().for_each(|&cell| y[cell] += if cell.0 % 2 == 0 { 3.0 } else { -5.0 });
    let fit = Mixture::default().fit(&data(&y), 2).unwrap();
    let flagged: Vec<_> =
        fit.outlying_cells(&data(&y)).unwrap().iter().map(|cell| (cell.row, cell.column)).collect();
    assert!(
        planted.iter().all(|cell| flagged.contains(cell)) && flagged.len() <= planted.len() + 8
    );
    let table = fit
        .tables(&data(&y), &Context::default())
        .unwrap()
        .into_iter()
        .find(|table| table.name == "outlying_cells")
        .unwrap();
    assert_eq!(table.values.nrows(), flagged.len());
}

#[test]
fn exact_data_collapses_on_to_the_floor_and_says_so() {
    let y = case("exact_rank1");
    let fit = Mixture::default().floor(0.1).intercept(false).fit(&data(&y), 1).unwrap();
    warning(&fit, WarningKind::VarianceFloor);
    assert_eq!(fit.report().stop, Stop::Diverging);
    assert_close(
        fit.reconstruct(&data(&y), &Context::default()).unwrap().into_matrix().as_ref(),
        expected("mix_collapse", "fitted").as_ref(),
        1e-8,
    );
}

#[test]
fn tiny_data_gives_the_same_fit_in_its_own_units() {
    let base = case("mix_base");
    let tiny = case("mix_tiny");
    let [fit, small] =
        [&base, &tiny].map(|y| Mixture::default().intercept(false).fit(&data(y), 1).unwrap());
    let factor = expected("mix_tiny", "factor")[(0, 0)];
    assert_close(row(small.noise().proportions()), row(fit.noise().proportions()), 1e-9);
    assert_close(
        (row(small.noise().deviations()) / factor).as_ref(),
        row(fit.noise().deviations()),
        1e-9,
    );
    let fitted =
        small.reconstruct(&data(&tiny), &Context::default()).unwrap().into_matrix() / factor;
    assert_close(
        fitted.as_ref(),
        fit.reconstruct(&data(&base), &Context::default()).unwrap().into_matrix().as_ref(),
        1e-9,
    );
    assert_near(
        objective(&fit) - objective(&small),
        expected("mix_tiny", "loglik_shift")[(0, 0)],
        1e-6,
    );
}

#[test]
fn an_ill_formed_mixture_is_refused_by_its_setting() {
    let y = contaminated(15, 30);
    let wrong = [
        (known().proportions(vec![0.9, 0.3]), "proportions"),
        (known().proportions(vec![1.0]), "proportions"),
        (known().deviations(vec![0.3, 0.0]), "deviations"),
        (known().deviations(Vec::new()), "deviations"),
        (known().means(vec![1.0]), "means"),
        (known().free_means(true), "free_means"),
        (Mixture::default().components(9), "components"),
        (Mixture::default().floor(0.0), "floor"),
    ];
    for (mixture, name) in wrong {
        assert_eq!(
            mixture.fit(&data(&y), 2).unwrap_err().place(),
            &Place::Setting(name.to_owned())
        );
    }
}
