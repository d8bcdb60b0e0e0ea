//! A mixture of bumps at a row's nodes.
//!
//! Where the bumps are round their centres lie on a lattice, and each is a product of one bell for each
//! axis. So a node needs an exponential for each tick of an axis, and not one for each bump.

use std::f64::consts::TAU;

use faer::{Mat, MatMut, MatRef};
use pulp::Simd;

use crate::marginal::latent::Bumps;
use crate::numerics::linalg;
use crate::simd;

/// Centres that are this near on an axis, in widths of a bump, share a tick.
const SAME_TICK: f64 = 1e-10;

/// No bump falls below this log of its height, which keeps every product a normal number.
const FLOOR: f64 = -540.0;

/// The bumps, in lines along the first axis.
pub(crate) struct Lattice {
    pub(super) roots: Vec<f64>,
    sharpness: Mat<f64>,
    /// Of a bump of weight 1.
    height: f64,
    /// Each tick's axis and place. The first axis's come first.
    ticks: Vec<(usize, f64)>,
    /// For each line, its ticks on the other axes.
    lines: Vec<Vec<usize>>,
    /// For each bump, its line and its tick on that.
    places: Vec<(usize, usize)>,
    /// L × T: the bumps' weights at those places.
    weights: Mat<f64>,
}

/// The factors of every bump at Q nodes. Its room is used again for the next row.
#[derive(Default)]
pub(super) struct Factors {
    /// Runs of Q: each tick's bell.
    bells: Vec<f64>,
    /// Q × L: the product of each line's bells.
    lines: Vec<f64>,
    /// One over the weighted sum of the bumps, each of height 1.
    inverses: Vec<f64>,
    /// Q × T
    scratch: Vec<f64>,
}

fn place_of<T>(all: &mut Vec<T>, new: T, is_same: impl Fn(&T, &T) -> bool) -> usize {
    all.iter().position(|old| is_same(old, &new)).unwrap_or_else(|| {
        all.push(new);
        all.len() - 1
    })
}

impl Lattice {
    pub(crate) fn of(bumps: &Bumps) -> Self {
        let Bumps { centres, sharpness, roots } = bumps.clone();
        let (centres, k) = (linalg::product(centres.as_ref(), sharpness.as_ref()), centres.ncols());
        let (mut ticks, mut lines) = (Vec::new(), Vec::new());
        let mut tick_of = |m: usize, a: usize| {
            place_of(&mut ticks, (a, centres[(m, a)]), |old, new| {
                old.0 == new.0 && (old.1 - new.1).abs() <= SAME_TICK
            })
        };
        let along: Vec<usize> = (0..roots.len()).map(|m| tick_of(m, 0)).collect();
        let line_of = |m| place_of(&mut lines, (1..k).map(|a| tick_of(m, a)).collect(), Vec::eq);
        let places: Vec<_> = (0..roots.len()).map(line_of).zip(along).collect();

        let mut weights = Mat::zeros(lines.len(), ticks.iter().filter(|tick| tick.0 == 0).count());
        places.iter().zip(&roots).for_each(|(&place, root)| weights[place] += root * root);
        let triangle = linalg::qr_triangle(sharpness.clone());
        let height = (0..k).map(|a| triangle[(a, a)].abs() / TAU.sqrt()).product();
        Self { roots, sharpness, height, ticks, lines, places, weights }
    }

    /// Adds minus the log density at the Q × k `nodes`, and leaves their `factors`.
    pub(super) fn add_losses(&self, nodes: &[f64], factors: &mut Factors, losses: &mut [f64]) {
        let (size, (lines, along)) = (losses.len(), self.weights.shape());
        factors.bells.resize(size * self.ticks.len(), 0.0);
        factors.lines.resize(size * lines, 0.0);
        factors.inverses.resize(size, 0.0);
        factors.scratch.resize(size * along, 0.0);
        factorise(self, nodes, factors);
        linalg::multiply(
            MatMut::from_column_major_slice_mut(&mut factors.scratch, size, along),
            MatRef::from_column_major_slice(&factors.lines, size, lines),
            self.weights.as_ref(),
        );
        sum_along(self.height, factors, losses);
    }

    /// Writes the slopes of those losses in the roots, summed with `weights`.
    pub(super) fn score(&self, factors: &mut Factors, weights: &[f64], score: &mut [f64]) {
        let (size, (lines, along)) = (weights.len(), self.weights.shape());
        weigh(factors, weights);
        let sums = linalg::product(
            MatRef::from_column_major_slice(&factors.lines, size, lines).transpose(),
            MatRef::from_column_major_slice(&factors.scratch, size, along),
        );
        for ((slope, root), &place) in score.iter_mut().zip(&self.roots).zip(&self.places) {
            *slope = -2.0 * root * sums[place];
        }
    }

    /// Q × M: those slopes at each node.
    pub(super) fn slopes(&self, factors: &Factors) -> Mat<f64> {
        let size = factors.inverses.len();
        let mut slopes = Mat::zeros(size, self.roots.len());
        for (m, (root, &(line, tick))) in self.roots.iter().zip(&self.places).enumerate() {
            let (line, bell) = (&factors.lines[line * size..], &factors.bells[tick * size..]);
            let parts = line.iter().zip(bell).zip(&factors.inverses);
            for (slope, ((line, bell), inverse)) in slopes.col_as_slice_mut(m).iter_mut().zip(parts)
            {
                *slope = -2.0 * root * (line * bell * inverse);
            }
        }
        slopes
    }
}

#[pulp::with_simd(factorise = simd::arch())]
#[inline(always)]
fn factorise_with<S: Simd>(_: S, lattice: &Lattice, nodes: &[f64], factors: &mut Factors) {
    let Factors { bells, lines, inverses: round, .. } = factors;
    let (size, k) = (round.len(), lattice.sharpness.ncols());
    let floor = FLOOR / k as f64;
    for a in 0..k {
        round.fill(0.0);
        for (axis, &factor) in nodes.chunks(size).zip(lattice.sharpness.col_as_slice(a)) {
            for (z, &u) in round.iter_mut().zip(axis) {
                *z = simd::fma::<S>(u, factor, *z);
            }
        }
        for (bell, &(axis, tick)) in bells.chunks_mut(size).zip(&lattice.ticks) {
            if axis == a {
                for (height, z) in bell.iter_mut().zip(&*round) {
                    let log = -0.5 * (z - tick) * (z - tick);
                    *height = simd::exp::<S>(if log > floor { log } else { floor });
                }
            }
        }
    }
    for (line, ticks) in lines.chunks_mut(size).zip(&lattice.lines) {
        line.fill(1.0);
        for tick in ticks {
            for (product, bell) in line.iter_mut().zip(&bells[tick * size..]) {
                *product *= bell;
            }
        }
    }
}

/// Given the weighted sums over the lines in `scratch`, sums them along the first axis.
#[pulp::with_simd(sum_along = simd::arch())]
#[inline(always)]
fn sum_along_with<S: Simd>(_: S, height: f64, factors: &mut Factors, losses: &mut [f64]) {
    let (Factors { bells, inverses: sums, scratch, .. }, size) = (factors, losses.len());
    sums.fill(0.0);
    for (across, bell) in scratch.chunks(size).zip(bells.chunks(size)) {
        for ((sum, &across), &bell) in sums.iter_mut().zip(across).zip(bell) {
            *sum = simd::fma::<S>(across, bell, *sum);
        }
    }
    for (loss, sum) in losses.iter_mut().zip(sums) {
        (*loss, *sum) = (*loss - simd::ln::<S>(height * *sum), sum.recip());
    }
}

/// Writes to `scratch` the first axis's bells, times the nodes' `weights` over their densities.
#[pulp::with_simd(weigh = simd::arch())]
#[inline(always)]
fn weigh_with<S: Simd>(_: S, factors: &mut Factors, weights: &[f64]) {
    let (Factors { bells, inverses, scratch, .. }, size) = (factors, weights.len());
    for (weighted, bell) in scratch.chunks_mut(size).zip(bells.chunks(size)) {
        let parts = bell.iter().zip(weights).zip(&*inverses);
        for (product, ((bell, weight), inverse)) in weighted.iter_mut().zip(parts) {
            *product = bell * inverse * weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::ChaCha8Rng;

    use super::*;
    use crate::marginal::latent::Sieve;

    #[test]
    fn the_factors_give_the_sum_of_the_bumps_and_its_slopes() {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        for k in 1..=3 {
            let sieve = Sieve::for_rows(2000, k);
            let mut map = linalg::random_normal(k, k, rng) * 0.3;
            map += Mat::<f64>::identity(k, k);
            let roots = linalg::random_normal(sieve.normal_roots().len(), 1, rng);
            let round = sieve.with_roots(roots.col_as_slice(0));
            let moved = round.moved(&vec![0.4; k], map.as_ref()).unwrap();
            assert_eq!(Lattice::of(&moved).ticks.len(), Lattice::of(&round).ticks.len());
            let centres = linalg::random_normal(roots.nrows(), k, rng);
            for bumps in [Bumps { centres, ..moved.clone() }, moved] {
                let (size, lattice) = (13, Lattice::of(&bumps));
                let nodes = linalg::random_normal(size, k, rng);
                let height = bumps.sharpness.determinant().abs() / TAU.powf(0.5 * k as f64);
                let each = Mat::from_fn(size, roots.nrows(), |q, m| {
                    let z = (nodes.row(q) - bumps.centres.row(m)) * &bumps.sharpness;
                    height * (-0.5 * z.squared_norm_l2()).exp()
                });
                let density = |q: usize| -> f64 {
                    bumps.roots.iter().zip(each.row(q).iter()).map(|(r, b)| r * r * b).sum()
                };

                let flat: Vec<f64> = (0..k).flat_map(|a| nodes.col_as_slice(a).to_vec()).collect();
                let weights: Vec<f64> = (0..size).map(|q| q as f64 - 3.0).collect();
                let (mut factors, mut losses) = (Factors::default(), vec![1.0; size]);
                let mut score = vec![0.0; roots.nrows()];
                lattice.add_losses(&flat, &mut factors, &mut losses);
                lattice.score(&mut factors, &weights, &mut score);
                let slopes = lattice.slopes(&factors);
                (0..size).for_each(|q| assert!((losses[q] - 1.0 + density(q).ln()).abs() < 1e-9));
                for (m, root) in bumps.roots.iter().enumerate() {
                    let slope = |q: usize| -2.0 * root * each[(q, m)] / density(q);
                    (0..size).for_each(|q| assert!((slopes[(q, m)] - slope(q)).abs() < 1e-8));
                    let sum: f64 = (0..size).map(|q| weights[q] * slope(q)).sum();
                    assert!((score[m] - sum).abs() < 1e-7);
                }
            }
        }
    }
}
