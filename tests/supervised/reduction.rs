//! `ic-erm` with more columns than latents, and on mixings that smooth leaky ReLU layers cannot invert.

use latentkit::faer::Mat;
use latentkit::{ErrorKind, Place, Remedy, WarningKind};

use crate::{fit_at, fit_sample, mcc_on, simulate, simulate_model, warning, warns};

const QUICK: &str = "autoencoder_starts=3 layer=bends";

#[test]
fn sprites_are_recovered_from_two_tasks_and_a_latent_too_many_is_named() {
    let sample = simulate_model("sprites", 4000, "side = 10");
    let fit = fit_sample("ic-erm", QUICK, &sample, 4);
    let found = mcc_on(sample.held_out().unwrap(), &*fit);
    assert!(found > 0.95 && !warns(&*fit, WarningKind::NotIdentified), "{found}");
    let warnings = fit_sample("ic-erm", QUICK, &sample, 5).report().warnings.clone();
    let too_many =
        warnings.iter().find(|warning| warning.remedies() == [Remedy::LowerRank]).unwrap();
    assert_eq!(too_many.kind(), WarningKind::NotIdentified);
    assert!(too_many.to_string().contains("may contain only 4"), "{too_many}");
}

#[test]
fn two_spare_columns_give_the_latents_and_leave_the_noise_in_doubt() {
    let sample = simulate(3000, "dim = 6\ncolumns = 8\nlatent = 'uniform'");
    let fit = fit_sample("ic-erm", QUICK, &sample, 6);
    assert!(mcc_on(sample.held_out().unwrap(), &*fit) > 0.95);
    let warnings = &fit.report().warnings;
    assert!(
        warnings.iter().any(|one| one.to_string().contains("so few more columns")),
        "{warnings:?}"
    );
}

#[test]
fn constant_pixels_are_named_and_a_rank_above_the_datas_is_refused() {
    let sample = simulate(500, "dim = 2\nlatent = 'uniform'");
    let mixed = sample.values();
    let y = sample.targets().unwrap().to_owned();
    let x = Mat::from_fn(500, 5, |i, j| {
        [mixed[(i, 0)], mixed[(i, 1)], 7.0, mixed[(i, 0)] * 2.0, 0.0][j]
    });
    let fit = fit_at(2, "ic-erm", "depth=0 epochs=5", &x, &y).unwrap();
    let constant = warning(&*fit, WarningKind::ConstantColumns);
    assert_eq!(constant.place(), &Place::Columns(latentkit::Input::Values, vec![2, 4]));
    assert_eq!(fit_at(3, "ic-erm", "", &x, &y).err().unwrap().kind(), ErrorKind::Rank);
}

#[test]
fn monotone_curves_invert_a_cubic_mixing_from_one_task() {
    let sample =
        simulate(4000, "dim = 4\ntasks = 1\nlatent = 'uniform'\nactivation = 'cubic'\nlayers = 3");
    let found =
        mcc_on(sample.held_out().unwrap(), &*fit_sample("ic-erm", "layer=curves", &sample, 4));
    assert!(found > 0.97, "{found}");
}
