//! The standard nodes that a row's own are mapped from, at rising levels of accuracy.
//!
//! Sobol nodes come in two independent halves. Each is a scrambled set with its antithetic image, under a
//! digital shift from the row's hash. So the difference between the halves measures the error, and errors
//! average out over the rows. The nodes are logistic, whose tails are heavier than a log-concave posterior's.

use std::sync::OnceLock;

use pulp::Simd;

use super::cubature::{Cubature, fifth_degree_rule, gauss_hermite_rule};
use crate::marginal::latent::sobol_points;
use crate::marginal::rule::Rule;
use crate::numerics::distinct_rows::mix;
use crate::simd;

/// The Gauss-Hermite nodes on each axis at each level. The lowest is exact for a Gaussian posterior and its information.
const HERMITE_ORDERS: [usize; 9] = [5, 7, 11, 15, 23, 33, 49, 73, 109];

/// Level 0 has this many Sobol nodes, and each next level twice as many, up to the length of the sequence.
const MIN_SOBOL_NODES: usize = 32;
const SOBOL_LEVELS: usize = 14;

/// The logistic distribution of this scale is the best proposal for the standard normal.
const LOGISTIC_SCALE: f64 = 0.587;

/// For posteriors with heavy tails, a logistic node z is stretched to z + this × z³.
const TAIL_STRETCH: f64 = 0.03;

const TWO_TO_32: f64 = (1_u64 << 32) as f64;

/// The rules of one kind at every level. Each is built when it is first needed.
pub(super) struct QuadratureLevels {
    pub rule: Rule,
    rank: usize,
    tail_stretch: f64,
    cubatures: [OnceLock<Cubature>; HERMITE_ORDERS.len()],
    /// For each level, the binary digits of a quarter of its Sobol nodes, axis by axis.
    sobol_digits: [OnceLock<Vec<u32>>; SOBOL_LEVELS],
    /// The highest level to search on. There is one more, which can check it.
    pub max_level: usize,
}

impl QuadratureLevels {
    /// The levels of `rule` in `rank` dimensions. `max_level` is the highest that has at most `max_nodes`
    /// nodes, or else 0. If `has_heavy_tails`, Sobol nodes are stretched by [`TAIL_STRETCH`].
    pub(super) fn new(rule: Rule, rank: usize, has_heavy_tails: bool, max_nodes: usize) -> Self {
        let usable_levels = match rule {
            Rule::Hermite => {
                let orders = &HERMITE_ORDERS[..HERMITE_ORDERS.len() - 1];
                orders.iter().filter(|order| order.pow(rank as u32) <= max_nodes).count()
            }
            Rule::Sobol => {
                (0..SOBOL_LEVELS - 1).filter(|level| MIN_SOBOL_NODES << level <= max_nodes).count()
            }
            Rule::Exact => 1,
        };
        Self {
            rule,
            rank,
            tail_stretch: if has_heavy_tails { TAIL_STRETCH } else { 0.0 },
            cubatures: Default::default(),
            sobol_digits: Default::default(),
            max_level: usable_levels.max(1) - 1,
        }
    }

    /// The deterministic rule at `level`.
    fn cubature(&self, level: usize) -> &Cubature {
        match self.rule {
            Rule::Exact => self.cubatures[0].get_or_init(|| fifth_degree_rule(self.rank)),
            _ => self.cubatures[level]
                .get_or_init(|| gauss_hermite_rule(HERMITE_ORDERS[level], self.rank)),
        }
    }

    pub(super) fn node_count(&self, level: usize) -> usize {
        if self.rule == Rule::Sobol {
            MIN_SOBOL_NODES << level
        } else {
            self.cubature(level).log_weights.len()
        }
    }

    /// Writes the column-major Q × k `nodes` of `level`, and minus the logs of their weights. Random nodes depend on the `seed`.
    pub(super) fn write_nodes(
        &self,
        level: usize,
        seed: u64,
        nodes: &mut [f64],
        minus_log_weights: &mut [f64],
    ) {
        let size = minus_log_weights.len();
        if self.rule == Rule::Sobol {
            let digits = self.sobol_digits[level].get_or_init(|| {
                let points = sobol_points(size / 4, self.rank);
                let coordinates = points.col_iter().flat_map(|axis| axis.iter());
                coordinates.map(|uniform| (uniform * TWO_TO_32) as u32).collect()
            });
            return write_sobol_nodes(digits, seed, self.tail_stretch, nodes, minus_log_weights);
        }
        let cubature = self.cubature(level);
        for (a, coordinates) in nodes.chunks_mut(size).enumerate() {
            coordinates.copy_from_slice(cubature.nodes.col_as_slice(a));
        }
        for (minus_log_weight, log_weight) in
            minus_log_weights.iter_mut().zip(&cubature.log_weights)
        {
            *minus_log_weight = -log_weight;
        }
    }
}

/// The lowest level that has at least this many Sobol `nodes`, or the last level if none has.
pub(super) fn sobol_level(nodes: f64) -> usize {
    ((nodes / MIN_SOBOL_NODES as f64).log2().ceil() as usize).min(SOBOL_LEVELS - 1)
}

/// Writes both halves of a row's column-major Q × k Sobol `nodes`, and ln(Q × proposal density) for each to
/// `minus_log_weights`.
///
/// `digits` holds Q/4 points as 32-bit fractions, axis by axis. Each half applies its own digital shift
/// from `seed`, maps each coordinate to a logistic quantile z and then to z + `stretch` × z³, and appends
/// the negatives of those points.
#[pulp::with_simd(write_sobol_nodes = simd::arch())]
#[inline(always)]
fn write_sobol_nodes_with<S: Simd>(
    _: S,
    digits: &[u32],
    seed: u64,
    stretch: f64,
    nodes: &mut [f64],
    minus_log_weights: &mut [f64],
) {
    let size = minus_log_weights.len();
    for (half, minus_log_weights) in minus_log_weights.chunks_mut(size / 2).enumerate() {
        let (densities, antithetic_densities) = minus_log_weights.split_at_mut(size / 4);
        densities.fill(size as f64);
        for (a, (axis, digits)) in nodes.chunks_mut(size).zip(digits.chunks(size / 4)).enumerate() {
            let shift = mix(mix(seed, (2 * a + half) as u64), 1) as u32;
            let (points, antithetics) = axis[half * size / 2..].split_at_mut(size / 4);
            let pairs = points.iter_mut().zip(antithetics);
            for (((point, antithetic), density), digits) in pairs.zip(&mut *densities).zip(digits) {
                let centred_uniform = (f64::from((digits ^ shift).cast_signed()) + 0.5) / TWO_TO_32;
                let below = 0.5 + centred_uniform;
                let above = 0.5 - centred_uniform;
                let z = LOGISTIC_SCALE * simd::ln::<S>(below / above);
                *point = z + stretch * z * z * z;
                *antithetic = -*point;
                *density *=
                    below * above / (LOGISTIC_SCALE + 3.0 * LOGISTIC_SCALE * stretch * z * z);
            }
        }
        for (density, antithetic) in densities.iter_mut().zip(antithetic_densities) {
            *density = simd::ln::<S>(density.max(f64::MIN_POSITIVE));
            *antithetic = *density;
        }
    }
}
