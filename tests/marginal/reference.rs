//! Against mirt's values, a plain integral and the EM algorithm.

use latentkit::faer::linalg::solvers::Solve;
use latentkit::faer::{Mat, mat};
use latentkit::{Context, Fit, MarginalFamily, MarginalFit, Offset, Stop};

use crate::common::{assert_close, row};
use crate::{Sampler, data, fit, linear_slopes, log_likelihood, normal};

/// Section 6 of the Law School Admission Test (Bock and Lieberman, 1970): the counts of the
/// patterns 00000, 00001, …, 11111.
const LSAT: [usize; 32] = [
    3, 6, 2, 11, 1, 1, 3, 4, 1, 8, 0, 16, 0, 3, 2, 15, 10, 29, 14, 81, 3, 28, 15, 80, 16, 56, 21,
    173, 11, 61, 28, 298,
];

#[test]
fn lsat_matches_mirt() {
    let rows: Vec<usize> = (0..32).flat_map(|pattern| vec![pattern; LSAT[pattern]]).collect();
    let y = Mat::from_fn(1000, 5, |i, j| (rows[i] >> (4 - j) & 1) as f64);
    let found = fit(&normal(), &y, 1).unwrap();
    assert_eq!((found.report().stop, found.family()), (Stop::Converged, MarginalFamily::Bernoulli));
    assert!((log_likelihood(&found) + 2_466.653_377).abs() < 1e-6);
    let slopes = [0.825_660, 0.722_744, 0.890_875, 0.688_368, 0.656_856];
    assert_close(found.slopes().transpose(), row(&slopes), 1e-4);
    let intercepts = [2.773_234, 0.990_201, 0.249_148, 1.284_757, 2.053_270];
    assert_close(row(found.intercepts()), row(&intercepts), 1e-4);
    let errors = mat![
        [0.258_115, 0.186_680, 0.232_764, 0.185_143, 0.209_909],
        [0.205_744, 0.090_019, 0.076_273, 0.099_038, 0.135_359],
    ];
    assert_close(found.standard_errors(&data(&y)).unwrap().transpose(), errors.as_ref(), 1e-3);
}

/// One row's Poisson likelihood times the normal density, integrated against `f` on 4,001 points.
fn integral(fit: &MarginalFit, cells: &[f64], offset: f64, f: impl Fn(f64) -> f64) -> f64 {
    let at = |u: f64| {
        let log_probability = |(j, &y): (usize, &f64)| {
            let natural = offset + fit.intercepts()[j] + fit.slopes()[(j, 0)] * u;
            y * natural - natural.exp() - (1..=y as u32).map(|m| f64::from(m).ln()).sum::<f64>()
        };
        let observed = cells.iter().enumerate().filter(|(_, y)| !y.is_nan());
        (observed.map(log_probability).sum::<f64>() - 0.5 * u * u).exp() * f(u)
    };
    (-2000..=2000).map(|q| at(f64::from(q) * 0.004)).sum::<f64>() * 0.004
        / std::f64::consts::TAU.sqrt()
}

#[test]
fn narrow_poisson_posteriors_with_offsets_and_missing_cells_match_a_plain_integral() {
    let mut sampler = Sampler::new(0);
    let offsets: Vec<f64> = (0..60).map(|i| 2.0 + 0.5 * f64::from(i % 4)).collect();
    let signal = sampler.normal(60, 1) * linear_slopes(6, 0.3, 0.9).transpose();
    let mut y = sampler.counts(signal, |i| offsets[i]);
    (0..60).step_by(3).for_each(|i| y[(i, i % 5)] = f64::NAN);
    let rows = data(&y).with_offsets(&offsets).unwrap();
    let found = normal().fit(&rows, 1).unwrap();
    assert_eq!(found.report().warnings, []);

    let scores = found.transform(&rows).unwrap();
    let deviations = found.score_deviations(&rows).unwrap();
    let fitted = found.reconstruct(&rows, &Context::default()).unwrap().into_matrix();
    let mut total = 0.0;
    for i in 0..60 {
        let cells: Vec<f64> = y.row(i).iter().copied().collect();
        let likelihood = integral(&found, &cells, offsets[i], |_| 1.0);
        let mean = |f: &dyn Fn(f64) -> f64| integral(&found, &cells, offsets[i], f) / likelihood;
        let score = mean(&|u| u);
        let first =
            mean(&|u| (offsets[i] + found.intercepts()[0] + found.slopes()[(0, 0)] * u).exp());
        assert!((scores[(i, 0)] - score).abs() < 1e-5);
        assert!((deviations[(i, 0)] - mean(&|u| (u - score).powi(2)).sqrt()).abs() < 1e-4);
        assert!((fitted[(i, 0)] / first - 1.0).abs() < 1e-5);
        total += likelihood.ln();
    }
    assert!((log_likelihood(&found) - total).abs() < 1e-4);
    assert!(found.transform(&data(&y)).unwrap_err().to_string().contains("offset"));
}

#[test]
fn offsets_move_only_the_intercepts_and_row_totals_are_offsets() {
    let mut sampler = Sampler::new(1);
    let signal = sampler.normal(300, 1) * linear_slopes(6, -0.6, 0.8).transpose();
    let y = sampler.counts(signal, |i| 1.0 + (i % 2) as f64);
    let by_totals = fit(&normal().offset(Offset::RowTotals), &y, 1).unwrap();
    let offsets: Vec<f64> = y.row_iter().map(|cells| cells.sum().ln() + 30.0).collect();
    let given = normal().fit(&data(&y).with_offsets(&offsets).unwrap(), 1).unwrap();
    assert_close(given.slopes(), by_totals.slopes(), 1e-4);
    let shifted: Vec<f64> = given.intercepts().iter().map(|b| b + 30.0).collect();
    assert_close(row(&shifted), row(by_totals.intercepts()), 1e-4);
}

#[test]
fn the_loss_of_a_cell_is_its_deviance() {
    let mut sampler = Sampler::new(2);
    let signal = sampler.normal(200, 1) * linear_slopes(5, 0.5, 1.0).transpose();
    let binary = fit(&normal(), &sampler.binary(signal.clone()), 1).unwrap();
    let counts = fit(&normal(), &sampler.counts(signal, |_| 0.0), 1).unwrap();
    let losses =
        [(&binary, 1.0, 0.25), (&binary, 0.0, 0.5), (&counts, 0.0, 3.0), (&counts, 4.0, 2.0)]
            .map(|(fit, observed, fitted)| fit.cell_loss(0, observed, fitted));
    let ln_2 = std::f64::consts::LN_2;
    assert_close(row(&losses), row(&[4.0 * ln_2, 2.0 * ln_2, 6.0, 8.0 * ln_2 - 4.0]), 1e-14);
}

/// Bock and Aitkin's EM algorithm for binary items at rank 1, on 121 fixed nodes. It returns each item's intercept and slope.
fn bock_aitkin(y: &Mat<f64>) -> Vec<[f64; 2]> {
    let nodes: Vec<f64> = (-60..=60).map(|q| 0.1 * f64::from(q)).collect();
    let mut items = vec![[0.0, 1.0]; y.ncols()];
    for _ in 0..300 {
        let probabilities = Mat::from_fn(nodes.len(), y.ncols(), |q, j| {
            1.0 / (1.0 + (-items[j][0] - items[j][1] * nodes[q]).exp())
        });
        // The E-step gives the expected number of rows at each node, and of 1s among those for each item.
        let mut posteriors = Mat::from_fn(nodes.len(), y.nrows(), |q, i| {
            let cell = |j: usize| {
                if y[(i, j)] == 1.0 { probabilities[(q, j)] } else { 1.0 - probabilities[(q, j)] }
            };
            (-0.5 * nodes[q].powi(2)).exp() * (0..y.ncols()).map(cell).product::<f64>()
        });
        posteriors.col_iter_mut().for_each(|mut posterior| posterior /= posterior.as_ref().sum());
        let rows: Vec<f64> = posteriors.row_iter().map(|node| node.sum()).collect();
        let ones = &posteriors * y;
        // The M-step is one Newton step of each item's logistic regression on the nodes.
        for (j, item) in items.iter_mut().enumerate() {
            let mut gradient = Mat::<f64>::zeros(2, 1);
            let mut information = Mat::<f64>::zeros(2, 2);
            for (q, &u) in nodes.iter().enumerate() {
                let p = probabilities[(q, j)];
                gradient += mat![[1.0], [u]] * (ones[(q, j)] - rows[q] * p);
                information += mat![[1.0, u], [u, u * u]] * (rows[q] * p * (1.0 - p));
            }
            let step = information.partial_piv_lu().solve(&gradient);
            *item = [item[0] + step[(0, 0)], item[1] + step[(1, 0)]];
        }
    }
    items
}

#[test]
fn grid_and_adaptive_quadrature_both_end_where_the_em_algorithm_does() {
    let y = Sampler::new(3).table(300, &linear_slopes(8, 0.8, 1.6), &[MarginalFamily::Bernoulli]);
    let items = bock_aitkin(&y);
    let [intercepts, slopes] =
        [0, 1].map(|c| items.iter().map(|item| item[c]).collect::<Vec<f64>>());
    // Bernoulli columns are integrated on the grid, and the same cells as ordinal columns adaptively.
    for family in [MarginalFamily::Bernoulli, MarginalFamily::Ordinal] {
        let found = fit(&normal().family(family), &y, 1).unwrap();
        assert_close(found.slopes().transpose(), row(&slopes), 1e-3);
        assert_close(row(found.intercepts()), row(&intercepts), 1e-3);
    }
}
