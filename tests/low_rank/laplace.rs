use latentkit::faer::Mat;
use latentkit::{Context, Fit, Input, Laplace, Pca, Place, Stop, WarningKind};

use crate::common::{assert_close, case, expected};
use crate::{Draws, angle, assert_near, cosine, data, error, line, objective, warning};

fn uncentred() -> Laplace {
    Laplace::default().intercept(false)
}

/// The L1 distance of the rows from the line at `angle` radians: each row slides along its better axis.
fn distance(y: &Mat<f64>, angle: f64) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    y.row_iter().map(|y| (y[1] * cosine - y[0] * sine).abs()).sum::<f64>()
        / sine.abs().max(cosine.abs())
}

#[test]
fn in_the_plane_it_matches_a_search_over_the_angle() {
    for (seed, (truth, deviation)) in
        [(30.0, 2.0), (30.0, 1.0), (50.0, 3.0), (120.0, 2.0), (170.0, 1.0)].into_iter().enumerate()
    {
        let y = Draws::new(seed as u64)
            .rows(301, &line(truth), deviation, |draws, x| x + draws.laplace());
        // The best line passes through a row.
        let angles = y.row_iter().map(|y| y[1].atan2(y[0]));
        let best = angles.min_by(|&a, &b| distance(&y, a).total_cmp(&distance(&y, b))).unwrap();
        let fit = uncentred().fit(&data(&y), 1).unwrap();
        assert_eq!(fit.report().stop, Stop::Converged);
        assert_near(objective(&fit) / distance(&y, best), 1.0, 1e-6);
        assert_near(angle(&fit), best.to_degrees().rem_euclid(180.0), 0.02);
    }
}

#[test]
fn scores_are_the_best_of_all_vertices() {
    let y = Draws::new(7).rows(150, &cosine(7, 2), 3.0, |draws, x| x + draws.laplace());
    let fit = uncentred().starts(1).fit(&data(&y), 2).unwrap();
    let v = fit.loadings().unwrap();
    let fitted = fit.reconstruct(&data(&y), &Context::default()).unwrap().into_matrix();
    for (y, fitted) in y.row_iter().zip(fitted.row_iter()) {
        let through = |(a, b): (usize, usize)| {
            let determinant = v[(a, 0)] * v[(b, 1)] - v[(a, 1)] * v[(b, 0)];
            let u = [y[a] * v[(b, 1)] - y[b] * v[(a, 1)], y[b] * v[(a, 0)] - y[a] * v[(b, 0)]];
            (0..7)
                .map(|j| (y[j] - (u[0] * v[(j, 0)] + u[1] * v[(j, 1)]) / determinant).abs())
                .sum::<f64>()
        };
        let pairs = (0..7).flat_map(|a| (0..a).map(move |b| (a, b)));
        assert_near((y - fitted).norm_l1(), pairs.map(through).fold(f64::INFINITY, f64::min), 1e-6);
    }
}

#[test]
fn under_its_own_noise_it_tends_to_the_wrong_line_while_pca_does_not() {
    let y = Draws::new(8).rows(60_000, &line(30.0), 2.0, |draws, x| x + draws.laplace());
    assert_near(
        error(&uncentred().starts(1).fit(&data(&y), 1).unwrap(), line(30.0).as_ref()),
        0.176660,
        0.01,
    );
    assert!(error(&Pca::default().fit(&data(&y), 1).unwrap(), line(30.0).as_ref()) < 0.015);
}

#[test]
fn exact_data_and_data_with_outliers_give_the_clean_matrix() {
    for (file, name, loss, tolerance) in
        [("exact_rank1", "l1_exact", 0.0, 1e-8), ("l1_outliers", "l1_outliers", 100.0, 1e-4)]
    {
        let y = case(file);
        let fit = uncentred().fit(&data(&y), 1).unwrap();
        assert!(fit.report().stop.is_ok() && fit.report().warnings.is_empty());
        assert_near(objective(&fit), loss, tolerance);
        assert_close(
            fit.reconstruct(&data(&y), &Context::default()).unwrap().into_matrix().as_ref(),
            expected(name, "fitted").as_ref(),
            tolerance,
        );
    }
}

#[test]
fn a_sentinel_value_is_named() {
    let y = case("l1_sentinel");
    let fit = uncentred().fit(&data(&y), 1).unwrap();
    assert_eq!(
        warning(&fit, WarningKind::OutlyingCells).place(),
        &Place::Cells(Input::Values, vec![(0, 0)])
    );
    assert!(objective(&fit) <= expected("l1_sentinel", "loss_at_clean")[(0, 0)] * (1.0 + 1e-6));
}
