//! What each estimator recovers, on rows that it has not seen.

use latentkit::faer::Mat;
use latentkit::{Context, Data, Fit, IcErm, Stop, WarningKind, latent_r2, mcc, r2};

use crate::common::assert_close;
use crate::{fit, rows, simulate, warns};

const N: usize = 2500;

/// Rows to fit, and as many again to test on.
struct Problem {
    x: Mat<f64>,
    y: Mat<f64>,
    new_x: Mat<f64>,
    new_y: Mat<f64>,
    new_z: Mat<f64>,
}

impl Problem {
    fn new(lines: &str) -> Self {
        let sample = simulate(2 * N, lines);
        let x = sample.values();
        let y = sample.targets().unwrap();
        Self {
            x: x.subrows(0, N).to_owned(),
            y: y.subrows(0, N).to_owned(),
            new_x: x.subrows(N, N).to_owned(),
            new_y: y.subrows(N, N).to_owned(),
            new_z: sample.latents().unwrap().subrows(N, N).to_owned(),
        }
    }

    fn fit(&self, name: &str, settings: &str) -> Box<dyn Fit> {
        fit(name, settings, &self.x, &self.y).unwrap()
    }

    fn latents(&self, fit: &dyn Fit) -> Mat<f64> {
        fit.transform(&rows(&self.new_x)).unwrap()
    }

    #[track_caller]
    fn assert_mcc(&self, fit: &dyn Fit, range: std::ops::Range<f64>) {
        let found = mcc(self.new_z.as_ref(), self.latents(fit).as_ref()).unwrap().mcc;
        assert!(range.contains(&found), "MCC is {found}");
    }

    fn predictions(&self, fit: &dyn Fit) -> Mat<f64> {
        fit.predict(&rows(&self.new_x)).unwrap()
    }

    fn r2(&self, fit: &dyn Fit) -> f64 {
        r2(self.new_y.as_ref(), self.predictions(fit).as_ref()).unwrap()
    }
}

#[test]
fn erm_identifies_linearly_and_ica_then_separates() {
    let problem = Problem::new("dim = 6\ntasks = 12");
    let [erm, pca, ica] = ["erm", "erm-pca", "erm-ica"].map(|name| problem.fit(name, "epochs=300"));
    assert!(latent_r2(problem.new_z.as_ref(), problem.latents(&*erm).as_ref()).unwrap() > 0.95);
    problem.assert_mcc(&*erm, 0.0..0.9);
    problem.assert_mcc(&*ica, 0.97..1.0);
    assert!([&erm, &pca, &ica].iter().all(|fit| problem.r2(&***fit) > 0.97));
    assert_eq!((erm.report().stop, erm.report().warnings.len()), (Stop::Converged, 0));
    // Least squares does not depend on the basis of the representation, and cannot lose to SGD.
    assert_close(problem.predictions(&*pca).as_ref(), problem.predictions(&*ica).as_ref(), 1e-6);
    assert!(pca.report().objective < erm.report().objective);
}

#[test]
fn a_refitted_logistic_head_solves_its_score_equations() {
    let problem = Problem::new("dim = 4\ntask = 'classification'");
    let fit = problem.fit("erm-ica", "validation=0 epochs=30");
    let residuals = fit.predict(&rows(&problem.x)).unwrap() - &problem.y;
    let scores = fit.transform(&rows(&problem.x)).unwrap().transpose() * &residuals;
    assert!(scores.norm_max() / (N as f64) < 2e-4);
    assert!(residuals.col_iter().all(|task| task.sum().abs() / (N as f64) < 2e-4));
}

#[test]
fn ic_erm_recovers_the_latents_from_one_task() {
    for lines in
        ["latent = 'binary'", "latent = 'laplace'", "latent = 'uniform'\ntask = 'classification'"]
    {
        let problem = Problem::new(&format!("dim = 6\ntasks = 1\n{lines}"));
        let fit = problem.fit("ic-erm", "");
        problem.assert_mcc(&*fit, 0.97..1.0);
        assert!(
            warns(&*fit, WarningKind::OutsideTheory) && !warns(&*fit, WarningKind::NotIdentified)
        );
    }
}

#[test]
fn ic_erm_deepens_for_a_deeper_mixing_and_reports_what_a_shallow_encoder_leaves() {
    let problem = Problem::new("dim = 4\nlatent = 'uniform'\nlayers = 3\nlatent_mean = 0");
    let grown = problem.fit("ic-erm", "");
    let linear = problem.fit("ic-erm", "depth=0");
    problem.assert_mcc(&*grown, 0.93..1.0);
    let grown_statistics = &grown.report().statistics;
    let linear_statistics = &linear.report().statistics;
    assert!(grown_statistics["depth"] >= 2.0);
    assert!(grown_statistics["dependence"] < 0.2 * linear_statistics["dependence"]);
    assert!(warns(&*linear, WarningKind::NotIdentified));
    assert_eq!(problem.fit("ic-erm", "max_depth=1").report().stop, Stop::IterationLimit);
}

/// Undoing the rest of the mixing scores 0.690, and the first start stops there.
#[test]
fn ic_erm_notices_that_the_labels_reveal_a_hidden_rotation_and_starts_again() {
    let problem = Problem::new(
        "dim = 4\nlatent = 'uniform'\nlayers = 1\nhidden_rotation = 45\nscales = 'text'",
    );
    problem.assert_mcc(&*problem.fit("ic-erm", "starts=1"), 0.65..0.73);
    let restarted = problem.fit("ic-erm", "");
    assert!(restarted.report().starts > 1);
    problem.assert_mcc(&*restarted, 0.97..1.0);
    problem.assert_mcc(&*problem.fit("ic-erm", "labels=false"), 0.65..0.73);
}

#[test]
fn a_sound_first_start_is_the_only_one() {
    let problem = Problem::new("dim = 3\nlatent = 'uniform'\nlayers = 1");
    let [auto, one] = ["", "starts=1"].map(|settings| problem.fit("ic-erm", settings));
    assert_eq!(auto.report(), one.report());
}

#[test]
fn the_ablation_learns_nothing_from_the_labels() {
    let problem = Problem::new("dim = 4\nlatent = 'uniform'");
    let other_labels = problem.y.reverse_rows().to_owned();
    let disagreement = |settings: &str| {
        let fits =
            [&problem.y, &other_labels].map(|y| fit("ic-erm", settings, &problem.x, y).unwrap());
        1.0 - mcc(problem.latents(&*fits[0]).as_ref(), problem.latents(&*fits[1]).as_ref())
            .unwrap()
            .mcc
    };
    assert!(disagreement("depth=1 epochs=20 labels=false") < 1e-10);
    assert!(disagreement("depth=1 epochs=20") > 1e-6);
}

#[test]
fn the_single_task_form_recovers_scale_and_location_too() {
    let problem = Problem::new("dim = 4\ntasks = 1\nlatent = 'polynomial'\nhead = 'ones'");
    let fit = problem.fit("ic-erm", "single_task=true");
    let latents = problem.latents(&*fit);
    let predictions = problem.predictions(&*fit);
    assert!((0..N).all(|i| (latents.row(i).sum() - predictions[(i, 0)]).abs() < 1e-9));
    // The terms of y are 50/√d times the latents.
    let terms = 25.0 * &problem.new_z;
    let pairs = mcc(terms.as_ref(), latents.as_ref()).unwrap().pairs;
    let matched = Mat::from_fn(N, 4, |i, j| latents[(i, pairs[j].1)]);
    assert!(r2(terms.as_ref(), matched.as_ref()).unwrap() > 0.97);
}

#[test]
fn gaussian_latents_draw_a_warning() {
    let problem = Problem::new("dim = 4\nlatent = 'gaussian'\nlayers = 1");
    for name in ["erm-ica", "ic-erm"] {
        assert!(warns(&*problem.fit(name, "epochs=60"), WarningKind::GaussianSources), "{name}");
    }
}

#[test]
fn ic_erm_maps_latents_back_and_its_starts_do_not_depend_on_threads() {
    let problem = Problem::new("dim = 4\nlatent = 'uniform'");
    let data = rows(&problem.x).with_targets(problem.y.as_ref()).unwrap();
    let estimator = IcErm::default().starts(3).depth(Some(2)).epochs(Some(15));
    let [one, three] = [1, 3].map(|threads| {
        estimator.fit_with(&data, 4, &Context::default().with_threads(threads)).unwrap()
    });
    assert_eq!(one.report(), three.report());
    let latents = problem.latents(&one);
    let restored = one.inverse_transform(&Data::new(latents.as_ref()).unwrap()).unwrap();
    assert_close(restored.as_ref(), problem.new_x.as_ref(), 1e-9);
}

#[test]
fn the_objective_of_ic_erm_is_in_the_units_of_the_data() {
    let problem = Problem::new("dim = 3\ntasks = 2\nlatent = 'uniform'");
    let objective = |x: &Mat<f64>, y: &Mat<f64>| {
        fit("ic-erm", "depth=1 epochs=10 lambda=2", x, y).unwrap().report().objective.unwrap()
    };
    let increase =
        objective(&(4.0 * &problem.x), &(8.0 * &problem.y)) - objective(&problem.x, &problem.y);
    assert!(
        (increase - (2.0 * 8.0_f64.ln() + 2.0 * 3.0 * 4.0_f64.ln())).abs() < 1e-6,
        "{increase}"
    );
}
