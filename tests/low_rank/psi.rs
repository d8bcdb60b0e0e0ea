use std::f64::consts::LN_2;

use latentkit::faer::{Mat, mat};
use latentkit::{NoiseMixture, Observation, Psi};

use crate::common::{latentkit, read_numbers};
use crate::{Draws, assert_near, line};

fn contaminated() -> NoiseMixture {
    NoiseMixture::new(&[0.9, 0.1], &[], &[0.3, 3.0]).unwrap()
}

fn exact(observation: Observation, signal: [f64; 2], degrees: f64) -> f64 {
    let psi = Psi::new(observation, &signal).unwrap().at(line(degrees).as_ref()).unwrap();
    assert_eq!(psi.standard_error, None);
    psi.value
}

fn maxima(psi: &Psi) -> Vec<f64> {
    psi.curve(&[1.0, 0.0], &[0.0, 1.0], 60).unwrap().maxima
}

/// Ψ averaged over a normal factor along the line at 30 degrees.
fn averaged(observation: Observation, deviation: f64) -> Psi {
    let nodes: Vec<f64> = (-60..=60).map(|i| 0.1 * f64::from(i)).collect();
    let signals = Mat::from_fn(nodes.len(), 2, |i, j| deviation * nodes[i] * line(30.0)[(j, 0)]);
    let weights: Vec<f64> = nodes.iter().map(|u| (-0.5 * u * u).exp()).collect();
    Psi::averaged(observation, signals.as_ref(), &weights).unwrap()
}

#[test]
fn gaussian_noise_is_constant_at_zero_and_greatest_on_the_signal() {
    assert!(maxima(&Psi::new(Observation::Gaussian(2.0), &[0.0, 0.0]).unwrap()).is_empty());
    assert_eq!(maxima(&Psi::new(Observation::Gaussian(2.0), &[-1.0, 1.0]).unwrap()), [135.0]);
    let single = Observation::Mixture(NoiseMixture::new(&[1.0], &[], &[2.0]).unwrap());
    assert_near(
        exact(single, [1.0, 3.0], 20.0),
        exact(Observation::Gaussian(2.0), [1.0, 3.0], 20.0),
        1e-9,
    );
}

#[test]
fn the_values_at_zero_match_their_references() {
    for degrees in [1.0, 10.0, 22.5, 44.0, 45.0_f64] {
        let t = degrees.to_radians().tan();
        let wanted = -2.0 * LN_2 - (1.0 + t + t * t) / (1.0 + t);
        assert_near(exact(Observation::Laplace(1.0), [0.0; 2], degrees), wanted, 1e-12);
    }
    for (degrees, wanted) in
        [(10.0, -0.505371), (22.5, -0.616999), (45.0, -LN_2), (1e-6, -0.5 * LN_2), (90.0, -LN_2)]
    {
        assert_near(exact(Observation::Logistic, [0.0; 2], degrees), wanted, 1e-6);
    }
    for (degrees, wanted) in [(0.0, -0.48), (45.0, -0.78)] {
        assert_near(exact(Observation::Mixture(contaminated()), [0.0; 2], degrees), wanted, 0.01);
    }
}

#[test]
fn the_mixture_quadrature_matches_draws_with_a_grid_search_for_the_score() {
    let mut draws = Draws::new(1);
    let noise = contaminated();
    let v = line(35.0);
    let best = |_| {
        let y = [1.0 + draws.contaminated(), -0.5 + draws.contaminated()];
        let ends = [y[0] / v[(0, 0)], y[1] / v[(1, 0)]];
        let at = |u: f64| (0..2).map(|j| noise.log_density(y[j] - u * v[(j, 0)])).sum::<f64>();
        (0..=150)
            .map(|i| at(ends[0] + (ends[1] - ends[0]) * f64::from(i) / 150.0))
            .fold(f64::MIN, f64::max)
    };
    let mean = (0..10_000).map(best).sum::<f64>() / 10_000.0;
    assert_near(exact(Observation::Mixture(noise), [1.0, -0.5], 35.0), mean, 0.05);
}

#[test]
fn monte_carlo_agrees_with_exact_values_within_its_error() {
    // A third column, fitted perfectly by a second direction, adds a known constant.
    let v = line(25.0);
    let directions = mat![[v[(0, 0)], 0.0], [v[(1, 0)], 0.0], [0.0, 1.0]];
    let additive = [
        (Observation::Laplace(0.5), 0.0),
        (Observation::Mixture(contaminated()), contaminated().log_density(0.0)),
    ];
    for (observation, constant) in additive {
        let drawn = Psi::new(observation.clone(), &[1.0, 2.0, 0.0])
            .unwrap()
            .at(directions.as_ref())
            .unwrap();
        let error = drawn.standard_error.unwrap();
        assert!(error < 0.02);
        assert_near(drawn.value, exact(observation, [1.0, 2.0], 25.0) + constant, 4.0 * error);
    }
    // On the diagonal, the best chance for d fair coins is their share of heads.
    let coins = |d: usize| {
        Psi::new(Observation::Logistic, &vec![0.0; d])
            .unwrap()
            .at(Mat::ones(d, 1).as_ref())
            .unwrap()
    };
    let by_heads = |d: u32| -> f64 {
        let chance = |h: u32| {
            (0..h).map(|i| f64::from(d - i) / f64::from(i + 1)).product::<f64>()
                / f64::from(d).exp2()
        };
        (1..d).map(|h| 2.0 * chance(h) * f64::from(h) * (f64::from(h) / f64::from(d)).ln()).sum()
    };
    assert_near(coins(9).value, by_heads(9), 1e-9);
    assert_near(coins(30).value, by_heads(30), 4.0 * coins(30).standard_error.unwrap());
}

#[test]
fn averaged_over_the_signal_it_gives_the_population_limits() {
    for (deviation, wanted) in [(1.0, 9.179), (2.0, 19.825), (3.0, 24.671)] {
        assert_near(maxima(&averaged(Observation::Laplace(1.0), deviation))[0], wanted, 2e-3);
    }
    assert_near(maxima(&averaged(Observation::Poisson, 1.0))[0], 26.79, 0.01);
}

#[test]
fn the_command_writes_the_curve_and_says_where_the_maximum_lies() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| latentkit(folder.path(), line.split(' '));
    let out = run("psi laplace --signal 1.732,1 --out laplace").succeeded().out;
    assert!(out.contains("0.000° and 90.000°") && out.contains("not consistent"), "{out}");
    let table = read_numbers(&folder.path().join("laplace/psi.csv"), 1);
    assert_eq!((table.nrows(), table[(90, 0)]), (2 * 361, 45.0));
    assert_near(table[(90, 1)], -2.0 * LN_2 - 1.5, 1e-12);
    assert!(folder.path().join("laplace/figure.svg").exists());

    let out = run("psi gaussian --signal -1,2,2").succeeded().out;
    assert!(
        out.contains("constant") && out.contains("109.471°") && out.contains("own line"),
        "{out}"
    );
    assert!(
        run("psi laplace --signal 1,2,2 --draws 200 --steps 12").succeeded().out.contains("Monte")
    );

    run("psi laplace --out laplace").refused(&["already contains"]);
    run("psi poisson --scale 2").refused(&["--scale"]);
    run("psi poisson --signal 400,1").refused(&["within"]);
    run("psi logistic --signal 1").refused(&["at least 2"]);
    run("psi laplace --scale 0").refused(&["scale"]);
    run("psi laplace --steps 0").refused(&["steps"]);
    run("psi mixture --proportions 0.5,0.6 --deviations 1,2").refused(&["proportions"]);
}
