//! A slow, plain solver for every smooth low-rank objective, against which the tuned solvers are checked.
//!
//! It alternates one Newton step for each row with one for each column. Under the squared error that is
//! alternating least squares, under a family it is iteratively reweighted least squares, and with the
//! responsibilities as weights it is EM for a mixture.

use std::f64::consts::TAU;

use latentkit::faer::linalg::solvers::Solve;
use latentkit::faer::{Col, Mat};
use latentkit::{Absent, Data, Fit, Logistic, Mixture, Offset, Poisson, Wlra};

use crate::sparse::listed;
use crate::{Draws, assert_near, cells, cosine, data, error, objective};

const RANK: usize = 2;
const RIDGE: f64 = 2.0;
const SWEEPS: usize = 300;

/// The loss of one cell, with its first two derivatives in the fitted value.
struct CellLoss {
    value: f64,
    slope: f64,
    curvature: f64,
}

/// Gives the loss of an observation y at the fitted value x.
type Loss = fn(f64, f64) -> CellLoss;

struct Solution {
    objective: f64,
    loadings: Mat<f64>,
}

/// Minimises Σ loss(yᵢⱼ, bⱼ + uᵢ·vⱼ) + (ridge/2)(‖U‖² + ‖V‖²) over the observed cells of `y`.
fn minimise(y: &Mat<f64>, loss: Loss) -> Solution {
    // The objective has local minima, so the search starts from the true directions.
    let start = cosine(y.ncols(), RANK);
    // A row's vector is (u, 1) and a column's is (v, b).
    let mut rows = Mat::from_fn(y.nrows(), RANK + 1, |_, a| f64::from(a == RANK));
    let mut columns =
        Mat::from_fn(y.ncols(), RANK + 1, |j, a| if a < RANK { start[(j, a)] } else { 0.0 });
    let transposed = y.transpose().to_owned();
    for _ in 0..SWEEPS {
        newton_step(&mut rows, RANK, &columns, y, loss);
        newton_step(&mut columns, RANK + 1, &rows, &transposed, loss);
    }
    let x = &rows * columns.transpose();
    let observed = cells(y.shape()).filter(|&cell| !y[cell].is_nan());
    let total: f64 = observed.map(|cell| loss(y[cell], x[cell]).value).sum();
    let loadings = columns.subcols(0, RANK).to_owned();
    let squares = rows.subcols(0, RANK).squared_norm_l2() + loadings.squared_norm_l2();
    Solution { objective: total + 0.5 * RIDGE * squares, loadings }
}

/// Takes a Newton step of length at most 1 in the first `free` entries of each of the `vectors`.
fn newton_step(vectors: &mut Mat<f64>, free: usize, others: &Mat<f64>, y: &Mat<f64>, loss: Loss) {
    let x = &*vectors * others.transpose();
    let ridge = |a: usize| if a < RANK { RIDGE } else { 0.0 };
    for i in 0..y.nrows() {
        let mut gradient = Col::from_fn(free, |a| ridge(a) * vectors[(i, a)]);
        let mut hessian = Mat::from_fn(free, free, |a, b| if a == b { ridge(a) } else { 0.0 });
        for j in (0..y.ncols()).filter(|&j| !y[(i, j)].is_nan()) {
            let CellLoss { slope, curvature, .. } = loss(y[(i, j)], x[(i, j)]);
            for a in 0..free {
                gradient[a] += slope * others[(j, a)];
                for b in 0..free {
                    hessian[(a, b)] += curvature * others[(j, a)] * others[(j, b)];
                }
            }
        }
        let step = hessian.partial_piv_lu().solve(&gradient);
        for a in 0..free {
            vectors[(i, a)] -= step[a] / step.norm_l2().max(1.0);
        }
    }
}

/// Draws a table of rank 2 whose factors have this `deviation`, with a tenth of its cells missing.
fn sample(deviation: f64, observe: fn(&mut Draws, f64) -> f64) -> Mat<f64> {
    Draws::new(1).rows(60, &cosine(12, RANK), deviation, |draws, x| {
        if draws.chance(0.1) { f64::NAN } else { observe(draws, x) }
    })
}

#[track_caller]
fn assert_matches(fit: &dyn Fit, reference: &Solution) {
    assert_near(objective(fit) / reference.objective, 1.0, 1e-6);
    assert!(error(fit, reference.loadings.as_ref()) < 2e-3);
}

#[test]
fn both_solvers_of_wlra_match_alternating_least_squares() {
    let y = sample(4.0, |draws, x| x + 0.7 * draws.normal());
    let reference = minimise(&y, |y, x| CellLoss {
        value: (y - x).powi(2),
        slope: 2.0 * (x - y),
        curvature: 2.0,
    });
    let table = listed(y.as_ref(), Absent::Missing);
    for form in [data(&y), Data::from_sparse(&table).unwrap()] {
        assert_matches(&Wlra::default().ridge(RIDGE).fit(&form, RANK).unwrap(), &reference);
    }
}

#[test]
fn both_solvers_of_poisson_match_reweighted_least_squares() {
    let y = sample(1.5, |draws, x| draws.count((0.5 + x).exp()));
    let reference = minimise(&y, |y, x| CellLoss {
        value: x.exp() - y * x + y * y.max(1.0).ln() - y,
        slope: x.exp() - y,
        curvature: x.exp(),
    });
    let poisson = Poisson::default().ridge(RIDGE).offset(Offset::None);
    let table = listed(y.as_ref(), Absent::Missing);
    for form in [data(&y), Data::from_sparse(&table).unwrap()] {
        assert_matches(&poisson.fit(&form, RANK).unwrap(), &reference);
    }
}

#[test]
fn logistic_matches_reweighted_least_squares() {
    let y = sample(6.0, |draws, x| f64::from(draws.chance(1.0 / (1.0 + (-x).exp()))));
    let reference = minimise(&y, |y, x| {
        let p = 1.0 / (1.0 + (-x).exp());
        CellLoss { value: x.exp().ln_1p() - y * x, slope: p - y, curvature: p * (1.0 - p) }
    });
    assert_matches(&Logistic::default().ridge(RIDGE).fit(&data(&y), RANK).unwrap(), &reference);
}

#[test]
fn a_known_mixture_matches_plain_em() {
    // The components are close enough for each row to have one minimum.
    const PROPORTIONS: [f64; 2] = [0.8, 0.2];
    const DEVIATIONS: [f64; 2] = [0.7, 1.4];
    let y = sample(4.0, |draws, x| x + 0.7 * draws.normal());
    let reference = minimise(&y, |y, x| {
        let mut density = 0.0;
        let mut weighted_precision = 0.0;
        for (proportion, deviation) in PROPORTIONS.into_iter().zip(DEVIATIONS) {
            let term = proportion * (-0.5 * ((y - x) / deviation).powi(2)).exp()
                / (deviation * TAU.sqrt());
            density += term;
            weighted_precision += term / deviation.powi(2);
        }
        let weight = weighted_precision / density;
        CellLoss { value: -density.ln(), slope: weight * (x - y), curvature: weight }
    });
    let mixture =
        Mixture::default().proportions(PROPORTIONS.to_vec()).deviations(DEVIATIONS.to_vec());
    assert_matches(
        &mixture.ridge(RIDGE).tolerance(1e-12).fit(&data(&y), RANK).unwrap(),
        &reference,
    );
}
