//! The law of a cell given its predictor x = b + v·u, which may have parameters of its own.

mod cell_law;
mod continuous;
mod counts;
mod graded;

pub(super) use cell_law::{AtNodes, CellLaw, MOST_FACTORS};
pub(super) use continuous::{GaussianNoise, LaplaceNoise, MixtureNoise};
pub(super) use counts::{NegativeBinomial, OneParameter};
pub(super) use graded::Graded;

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;
    use statrs::distribution::{Continuous, ContinuousCDF, Discrete, Laplace, Normal};

    use super::*;
    use crate::likelihood::Family;

    type Maker = fn(&[f64]) -> Box<dyn CellLaw>;
    type Density = fn(f64, f64, &[f64]) -> f64;

    fn normal(y: f64, x: f64, variance: f64) -> f64 {
        Normal::new(x, variance.sqrt()).unwrap().pdf(y)
    }

    /// Each law with its own parameters, some cells, and its density as a textbook has it.
    fn cases() -> Vec<(Maker, Vec<f64>, Vec<f64>, Density)> {
        let graded: Density = |y, x, own| {
            let cuts = [&[f64::NEG_INFINITY, 0.0], own, &[f64::INFINITY]].concat();
            let above = |cut: f64| 1.0 / (1.0 + (cut - x).exp());
            above(cuts[y as usize]) - above(cuts[y as usize + 1])
        };
        let overdispersed: Density = |y, x, own| {
            let size = own[0].powi(-2);
            let law = statrs::distribution::NegativeBinomial::new(size, size / (size + x.exp()));
            (law.unwrap().ln_pmf(y as u64) - Family::Poisson.saturated(y)).exp()
        };
        let mixed: Density = |y, x, own| {
            let odds = own[2].exp();
            let [first, second] = [0, 1].map(|c| normal(y, x, 0.01 + own[c].powi(2)));
            (first + odds * second) / (1.0 + odds)
        };
        let (counts, reals) = (vec![0.0, 1.0, 7.0, 16.0, 17.0, 40.0], vec![-2.0, 0.1, 5.0]);
        let graded_law: Maker = |own| Box::new(Graded::new(own).unwrap());
        let count_law: Maker = |own| Box::new(NegativeBinomial::new(own[0]));
        vec![
            (graded_law, vec![], vec![0.0, 1.0], graded),
            (graded_law, vec![0.7], vec![0.0, 1.0, 2.0], graded),
            (graded_law, vec![0.7, 0.9, 3.0], vec![0.0, 1.0, 2.0, 3.0, 4.0], graded),
            (count_law, vec![1.3], counts.clone(), overdispersed),
            (count_law, vec![-0.03], counts, overdispersed),
            (
                |own| Box::new(GaussianNoise::new(0.01, own[0])),
                vec![0.8],
                reals.clone(),
                |y, x, own| normal(y, x, 0.01 + own[0].powi(2)),
            ),
            (
                |own| Box::new(LaplaceNoise::new(0.01, own[0])),
                vec![0.8],
                reals.clone(),
                |y, x, own| Laplace::new(x, (0.01 + own[0].powi(2)).sqrt()).unwrap().pdf(y),
            ),
            (
                |own| Box::new(LaplaceNoise::new(0.01, own[0]).rounded_to(1.0)),
                vec![0.8],
                reals.clone(),
                |y, x, own| {
                    let law = Laplace::new(x, (0.01 + own[0].powi(2)).sqrt()).unwrap();
                    law.cdf(y + 0.5) - law.cdf(y - 0.5)
                },
            ),
            (|own| Box::new(MixtureNoise::new(0.01, own)), vec![0.5, 3.0, -2.0], reals, mixed),
        ]
    }

    /// Minus the log-likelihood, and its slopes in x and in every own parameter.
    fn at(law: &dyn CellLaw, y: f64, x: f64, count: usize) -> (f64, Vec<f64>) {
        let (mut x, mut losses, mut chances) = ([x], [0.0], [1.0]);
        let mut own = vec![0.0; law.width()];
        let nodes =
            AtNodes { x: &mut x, losses: &mut losses, chances: &mut chances, own: &mut own };
        law.at_nodes(y, nodes);
        let mut slopes = [x.to_vec(), vec![0.0; count]].concat();
        law.own_of(y).zip(own).for_each(|(r, slope)| slopes[1 + r] = slope);
        (losses[0] - chances[0].ln(), slopes)
    }

    #[test]
    fn each_law_matches_its_density_and_the_differences_of_that() {
        crate::simd::on_each_arch(|| {
            for (make, own, cells, density) in cases() {
                for (&y, x) in cells.iter().flat_map(|y| [(y, -1.2), (y, 0.4), (y, 3.1)]) {
                    let (loss, slopes) = at(&*make(&own), y, x, own.len());
                    let plain = |r: usize, step: f64| {
                        let mut point = [&[x], &own[..]].concat();
                        point[r] += step;
                        -density(y, point[0], &point[1..]).ln()
                    };
                    assert!((loss - plain(0, 0.0)).abs() < 1e-9, "{own:?} {y} {x}");
                    for (r, slope) in slopes.iter().enumerate() {
                        let gap = slope - (plain(r, 1e-4) - plain(r, -1e-4)) / 2e-4;
                        assert!(gap.abs() < 1e-5 * (1.0 + slope.abs()), "{own:?} {y} {x} {r}");
                    }
                }
            }
        });
    }

    #[test]
    fn each_guide_has_the_derivatives_that_it_states() {
        for (make, own, cells, _) in cases() {
            let law = make(&own);
            for y in cells {
                let [below, here, above] = [0.3999, 0.4, 0.4001].map(|x| law.guide(y, x));
                assert!((here.slope - (above.loss - below.loss) / 2e-4).abs() < 1e-5);
                assert!((here.curvature - (above.slope - below.slope) / 2e-4).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn draws_have_the_stated_moments() {
        let (mut rng, count) = (ChaCha8Rng::seed_from_u64(1), 40_000);
        for (make, own, ..) in cases() {
            let (law, mut mean) = (make(&own), [0.9]);
            let draws: Vec<f64> = (0..count).map(|_| law.draw(0.9, &mut rng)).collect();
            let average = |of: &dyn Fn(f64) -> f64| {
                draws.iter().map(|&y| of(y)).sum::<f64>() / f64::from(count)
            };
            law.means(&mut mean, &[0.0, 1.0, 2.0, 3.0, 4.0]);
            let (centre, variance) = law.score_moments(0.9, 3.0);
            let found = average(&|y| (law.score(y, 3.0) - centre).powi(2));
            assert!((average(&|y| y) - mean[0]).abs() < 0.06, "{own:?}");
            assert!((found / variance - 1.0).abs() < 0.06, "{own:?}");
        }
    }
}
