use latentkit::faer::{Mat, mat};
use latentkit::{latent_r2, mcc, principal_angles, r2, subspace_error};
use proptest::prelude::*;

use crate::common::{assert_close, case, expected, row, seeded};
use crate::normal;

#[test]
fn tiny_and_near_right_angles_keep_their_digits() {
    for name in ["angle_small", "angle_mixed"] {
        let both = case(name);
        let angles = principal_angles(both.subcols(0, 2), both.subcols(2, 2)).unwrap();
        assert_close(row(&angles), expected(name, "angles").as_ref(), 1e-14);
    }
}

#[test]
fn a_deficient_basis_is_refused() {
    let both = case("angle_deficient");
    let error = subspace_error(both.subcols(0, 2), both.subcols(2, 2)).unwrap_err();
    assert_eq!(error.to_string(), "the first basis has 2 columns but rank 1");
}

#[test]
fn mcc_matches_exactly_and_names_dead_components() {
    for (name, constant) in [
        ("mcc_greedy", vec![]),
        ("mcc_tiny", vec![]),
        ("mcc_constant", vec![1]),
        ("mcc_zero", vec![1]),
    ] {
        let both = case(name);
        let matching = mcc(both.subcols(0, 2), both.subcols(2, 2)).unwrap();
        assert_close(row(&[matching.mcc]), expected(name, "mcc").as_ref(), 1e-12);
        assert_eq!(matching.constant, constant);
    }
}

#[test]
fn r2_is_averaged_over_columns() {
    let truth = mat![[1.0, 0.0], [2.0, 0.0], [3.0, 3.0]];
    let predicted = mat![[1.0, 1.0], [2.0, 1.0], [4.0, 1.0]];
    assert!((r2(truth.as_ref(), predicted.as_ref()).unwrap() - 0.25).abs() < 1e-15);
}

#[test]
fn latent_r2_sees_through_a_linear_map_and_earns_nothing_by_overfitting() {
    let latents = normal(200, 4, 1);
    let mixed = &latents * normal(4, 4, 2);
    assert!(latent_r2(latents.as_ref(), mixed.as_ref()).unwrap() > 1.0 - 1e-12);
    assert!(mcc(latents.as_ref(), mixed.as_ref()).unwrap().mcc < 0.9);
    assert!(latent_r2(latents.as_ref(), normal(200, 50, 3).as_ref()).unwrap() < 0.0);
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn subspace_error_is_the_norm_of_the_projectors_difference(seed in 0..1000_u64, rank in 1..4_usize) {
        let a = normal(8, rank, seed);
        let b = normal(8, rank, seed + 1);
        let projector = |m: &Mat<f64>| {
            let q = m.qr().compute_thin_Q();
            &q * q.transpose()
        };
        let wanted = (projector(&a) - projector(&b)).singular_values().unwrap()[0];
        prop_assert!((subspace_error(a.as_ref(), b.as_ref()).unwrap() - wanted).abs() < 1e-12);
    }

    #[test]
    fn mcc_ignores_order_sign_scale_and_shift(seed in 0..1000_u64, shift in 0..4_usize, power in -30..30_i32) {
        let truth = normal(50, 4, seed);
        let estimate = Mat::from_fn(50, 4, |i, j| (truth[(i, (j + shift) % 4)] + 3.0) * (j as f64 - 1.5) * 10.0_f64.powi(power));
        prop_assert!(mcc(truth.as_ref(), estimate.as_ref()).unwrap().mcc > 1.0 - 1e-12);
    }
}
