//! Sums over the rows' posteriors: the objective, its gradient, the observed information, and scores.

use faer::{Mat, MatRef};

use super::hermite::Ladder;
use super::row::{Integrand, RowPosterior};
use crate::interface::{Context, split};
use crate::marginal::patterns::Patterns;
use crate::marginal::posterior::Functions;
use crate::numerics::linalg;

/// A row's order is high enough when the next moves its log-likelihood by less than this.
pub(super) const ROW_ACCURACY: f64 = 1e-6;

/// The integrals of all patterns, each on its own rule.
pub(crate) struct Integral<'a> {
    ladder: Ladder,
    levels: Vec<usize>,
    context: &'a Context,
}

/// Means over the rows.
pub(super) struct Sums {
    /// Less that of a perfect fit of every cell.
    pub log_likelihood: f64,
    /// Of minus the log-likelihood, in the coefficients and then the bumps' roots.
    pub gradient: Vec<f64>,
    /// (k + 1) × (k + 1): the posterior second moments of (1, u).
    pub moments: Mat<f64>,
}

impl<'a> Integral<'a> {
    /// Every pattern starts at the lowest order.
    pub(crate) fn new(integrand: Integrand<'_>, most_nodes: usize, context: &'a Context) -> Self {
        Self {
            ladder: Ladder::new(integrand.width() - 1, most_nodes),
            levels: vec![0; integrand.patterns.len()],
            context,
        }
    }

    /// Folds `add` over parts of the `chosen` patterns, in parallel. The parts come back in order.
    fn fold<T: Send>(
        &self,
        chosen: &[usize],
        most: usize,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, usize) + Sync,
    ) -> Vec<T> {
        self.context.map(split(chosen.len(), 1 << 13, most), |part| {
            let mut total = empty();
            chosen[part].iter().for_each(|&p| add(&mut total, p));
            total
        })
    }

    fn all(&self) -> Vec<usize> {
        (0..self.levels.len()).collect()
    }

    fn posterior(&self, integrand: Integrand<'_>, p: usize) -> RowPosterior {
        integrand.posterior(p, &integrand.placement(p), self.ladder.rule(self.levels[p]))
    }

    /// The mean number of nodes of a row.
    pub(crate) fn nodes(&self, patterns: &Patterns) -> f64 {
        patterns.mean(|p| self.ladder.rule(self.levels[p]).log_weights.len() as f64)
    }

    /// Raises each pattern's order until it has `accuracy`.
    ///
    /// Returns whether any rose, the mean error left, and the log-likelihood on the orders that checked it.
    pub(crate) fn refine(&mut self, integrand: Integrand<'_>, accuracy: f64) -> (bool, f64, f64) {
        let Integrand { patterns, family, .. } = integrand;
        let check = |all: &mut Vec<_>, p: usize| {
            let (level, gap, fine) = integrand.confirmed(p, &self.ladder, self.levels[p], accuracy);
            let saturated: f64 = (0..patterns.columns())
                .filter(|&j| patterns.exposure(j, p) > 0.0)
                .map(|j| family.saturated(patterns.values[(j, p)]))
                .sum();
            all.push((level, gap, fine.log_likelihood + saturated));
        };
        let checked = self.fold(&self.all(), 64, Vec::new, check).concat();
        let levels: Vec<usize> = checked.iter().map(|row| row.0).collect();
        let has_risen = std::mem::replace(&mut self.levels, levels) != self.levels;
        (
            has_risen,
            patterns.mean(|p| checked[p].1),
            patterns.rows as f64 * patterns.mean(|p| checked[p].2),
        )
    }

    pub(super) fn sums(&self, integrand: Integrand<'_>) -> Sums {
        let (patterns, width) = (integrand.patterns, integrand.width());
        let roots = integrand.bumps.map_or(&[][..], |bumps| &bumps.roots);
        let empty = || Sums {
            log_likelihood: 0.0,
            gradient: vec![0.0; integrand.coefficients.len() + roots.len()],
            moments: Mat::zeros(width, width),
        };
        let add = |sums: &mut Sums, p: usize| {
            let (row, share) = (self.posterior(integrand, p), patterns.shares[p]);
            let weighted = Mat::from_fn(row.weights.len(), width, |q, c| {
                share * row.weights[q] * row.design[(q, c)]
            });
            let scores = linalg::product(weighted.transpose(), row.slopes.as_ref());
            let (by_column, by_root) = sums.gradient.split_at_mut(integrand.coefficients.len());
            for (j, column) in by_column
                .chunks_mut(width)
                .enumerate()
                .filter(|(j, _)| patterns.exposure(*j, p) > 0.0)
            {
                column
                    .iter_mut()
                    .zip(scores.col_as_slice(j))
                    .for_each(|(sum, score)| *sum += score);
            }
            for ((sum, root), pull) in
                by_root.iter_mut().zip(roots).zip(row.means(row.ratios.as_ref()))
            {
                *sum -= 2.0 * share * root * pull;
            }
            linalg::multiply_add(
                sums.moments.as_mut(),
                1.0,
                weighted.transpose(),
                row.design.as_ref(),
            );
            sums.log_likelihood += share * row.log_likelihood;
        };
        let total = self.fold(&self.all(), 16, empty, add).into_iter().reduce(|mut total, part| {
            total.log_likelihood += part.log_likelihood;
            total.gradient.iter_mut().zip(&part.gradient).for_each(|(sum, part)| *sum += part);
            total.moments += part.moments;
            total
        });
        total.unwrap_or_else(empty)
    }

    /// (k + 1) × (k + 1) for each column: the mean information that known latents would give.
    pub(super) fn complete_information(&self, integrand: Integrand<'_>) -> Vec<Mat<f64>> {
        let (patterns, width) = (integrand.patterns, integrand.width());
        let empty = || Mat::zeros(width * width, patterns.columns());
        let add = |sums: &mut Mat<f64>, p: usize| {
            *sums += patterns.shares[p] * curvatures(integrand, &self.posterior(integrand, p), p)
        };
        let total = self
            .fold(&self.all(), 16, empty, add)
            .into_iter()
            .fold(empty(), |total, part| total + part);
        (0..total.ncols())
            .map(|j| {
                MatRef::from_column_major_slice(total.col_as_slice(j), width, width).to_owned()
            })
            .collect()
    }

    /// The mean observed information of a row, over every `stride`-th pattern.
    ///
    /// By Louis's identity it is the information that known latents would give, less the posterior variance of their score.
    pub(crate) fn information(&self, integrand: Integrand<'_>, stride: usize) -> Mat<f64> {
        let (patterns, width, count) =
            (integrand.patterns, integrand.width(), integrand.coefficients.len());
        let roots = integrand.bumps.map_or(&[][..], |bumps| &bumps.roots);
        let size = count + roots.len();
        let add = |sum: &mut Mat<f64>, p: usize| {
            let (row, share) = (self.posterior(integrand, p), patterns.shares[p]);
            let scores = Mat::from_fn(row.weights.len(), size, |q, r| match r.checked_sub(count) {
                Some(m) => -2.0 * roots[m] * row.ratios[(q, m)],
                None if patterns.exposure(r / width, p) > 0.0 => {
                    row.slopes[(q, r / width)] * row.design[(q, r % width)]
                }
                None => 0.0,
            });
            let (means, scales) = (
                row.means(scores.as_ref()),
                row.weights.iter().map(|w| (share * w).sqrt()).collect::<Vec<f64>>(),
            );
            let centred =
                Mat::from_fn(scales.len(), size, |q, r| scales[q] * (scores[(q, r)] - means[r]));
            linalg::multiply_add(sum.as_mut(), -1.0, centred.transpose(), centred.as_ref());

            let known = curvatures(integrand, &row, p);
            for (r, c) in (0..count).flat_map(|r| (0..width).map(move |c| (r, c))) {
                sum[(r, r - r % width + c)] += share * known[(r % width * width + c, r / width)];
            }
            let by_root =
                Mat::from_fn(scales.len(), roots.len(), |q, m| scales[q] * scores[(q, count + m)]);
            let mut of_roots = sum.submatrix_mut(count, count, roots.len(), roots.len());
            linalg::multiply_add(of_roots.as_mut(), 1.0, by_root.transpose(), by_root.as_ref());
            for (m, pull) in row.means(row.ratios.as_ref()).into_iter().enumerate() {
                of_roots[(m, m)] -= 2.0 * share * pull;
            }
        };
        let (chosen, empty) = ((0..patterns.len()).step_by(stride).collect::<Vec<usize>>(), || {
            Mat::zeros(size, size)
        });
        let total =
            self.fold(&chosen, 4, empty, add).into_iter().fold(empty(), |total, part| total + part);
        total / chosen.iter().map(|&p| patterns.shares[p]).sum::<f64>()
    }

    /// For each `chosen` pattern, the posterior means of the `functions` of Q × k nodes and Q × d cell means.
    pub(crate) fn expectations(
        &self,
        integrand: Integrand<'_>,
        chosen: &[usize],
        functions: &Functions<'_>,
    ) -> Vec<Vec<f64>> {
        let Integrand { patterns, .. } = integrand;
        let add = |all: &mut Vec<Vec<f64>>, p: usize| {
            let (row, exposure) =
                (integrand.confirmed(p, &self.ladder, 0, ROW_ACCURACY).2, patterns.offset(p).exp());
            let means = Mat::from_fn(row.weights.len(), patterns.columns(), |q, j| {
                (row.slopes[(q, j)] + patterns.values[(j, p)]) / exposure
            });
            all.push(row.means(
                functions(row.design.subcols(1, integrand.width() - 1), means.as_ref()).as_ref(),
            ));
        };
        self.fold(chosen, 64, Vec::new, add).concat()
    }
}

/// (k + 1)² × d: the posterior mean of each observed cell's curvature times (1, u)(1, u)ᵀ.
fn curvatures(integrand: Integrand<'_>, row: &RowPosterior, p: usize) -> Mat<f64> {
    let width = integrand.width();
    let products = Mat::from_fn(width * width, row.weights.len(), |r, q| {
        row.weights[q] * row.design[(q, r / width)] * row.design[(q, r % width)]
    });
    let observed: Vec<f64> = (0..row.slopes.ncols())
        .map(|j| f64::from(integrand.patterns.exposure(j, p) > 0.0))
        .collect();
    linalg::scale_columns(
        linalg::product(products.as_ref(), row.curvatures.as_ref()).as_ref(),
        &observed,
    )
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::families::Family;
    use crate::marginal::latent::Sieve;
    use crate::numerics::minimise::gradient_error;

    #[test]
    fn the_gradient_and_the_information_match_finite_differences() {
        let context = Context::default().with_threads(1);
        let mut rng = context.rng(0);
        for (family, most, is_learned) in [
            (Family::Poisson, 30, false),
            (Family::Poisson, 30, true),
            (Family::Bernoulli, 1, false),
        ] {
            let y = Mat::from_fn(12, 4, |i, j| {
                if (i + j) % 7 == 0 { f64::NAN } else { f64::from(rng.random_range(0..=most)) }
            });
            let offsets: Vec<f64> = (0..12).map(|i| 0.3 * f64::from(i % most)).collect();
            let (patterns, sieve) =
                (Patterns::of(family, y.as_ref(), Some(&offsets)), Sieve::for_rows(10, 2));
            let mut point: Vec<f64> = (0..12).map(|_| rng.random_range(-0.7..0.7)).collect();
            point.extend(if is_learned { sieve.normal_roots() } else { Vec::new() });
            let at = |point: &[f64], with_information: bool| {
                let bumps = is_learned.then(|| sieve.with_roots(&point[12..]));
                let integrand = Integrand {
                    family,
                    patterns: &patterns,
                    coefficients: &point[..12],
                    bumps: bumps.as_ref(),
                };
                let mut integral = Integral::new(integrand, 5000, &context);
                integral.levels.fill(5);
                (
                    integral.sums(integrand),
                    with_information.then(|| integral.information(integrand, 1)),
                )
            };
            let error = gradient_error(&point, &mut |x, gradient| {
                let sums = at(x, false).0;
                gradient.copy_from_slice(&sums.gradient);
                -sums.log_likelihood
            });
            assert!(error < 1e-6, "{error}");
            let information = at(&point, true).1.unwrap();
            for r in [1, 6, point.len() - 3] {
                let error = gradient_error(&point, &mut |x, gradient| {
                    gradient.copy_from_slice(information.col_as_slice(r));
                    at(x, false).0.gradient[r]
                });
                assert!(error < 1e-4, "{r}: {error}");
            }
        }
    }
}
