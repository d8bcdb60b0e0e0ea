//! The standard nodes that a row's own are made from, at rising levels.
//!
//! Sobol nodes come in two halves, each a scrambled set with its mirror image, and shifted by the row's
//! hash. So the halves' gap measures the error, and errors average out over the rows. Their law is
//! logistic, whose tails are heavier than a log-concave posterior's.

use std::sync::OnceLock;

use pulp::Simd;

use super::hermite::{Cubature, fifth_degree_rule, product_rule};
use crate::marginal::latent::sobol_points;
use crate::marginal::patterns::mix;
use crate::marginal::rule::Rule;
use crate::simd;

/// Nodes on each axis. The lowest integrates a nearly Gaussian posterior, and the information in it, exactly.
const ORDERS: [usize; 9] = [5, 7, 11, 15, 23, 33, 49, 73, 109];

/// Level 0 has this many Sobol nodes, and each next level twice as many, up to the length of the sequence.
const LEAST_NODES: usize = 32;
const SOBOL_LEVELS: usize = 14;

/// The logistic law of this scale is nearest to the standard normal, as a proposal for it.
const SCALE: f64 = 0.587;

/// Under mixture noise or a learned latent a posterior has far shoulders, so z is stretched to z + this × z³.
const STRETCH: f64 = 0.03;

/// The levels that rows may use, each built when it is first needed.
pub(super) struct Ladder {
    pub rule: Rule,
    rank: usize,
    stretch: f64,
    cubatures: Vec<OnceLock<Cubature>>,
    /// The binary digits of a quarter of the nodes, axis by axis.
    digits: Vec<OnceLock<Vec<u32>>>,
    /// The highest level to search on. The next can check it.
    pub top: usize,
}

impl Ladder {
    pub(super) fn new(rule: Rule, rank: usize, has_far_tails: bool, most_nodes: usize) -> Self {
        let allowed = match rule {
            Rule::Hermite => ORDERS[..ORDERS.len() - 1]
                .iter()
                .filter(|order| order.pow(rank as u32) <= most_nodes)
                .count(),
            Rule::Sobol => {
                (0..SOBOL_LEVELS - 1).filter(|level| LEAST_NODES << level <= most_nodes).count()
            }
            Rule::Exact => 1,
        };
        Self {
            rule,
            rank,
            stretch: if has_far_tails { STRETCH } else { 0.0 },
            cubatures: ORDERS.iter().map(|_| OnceLock::new()).collect(),
            digits: (0..SOBOL_LEVELS).map(|_| OnceLock::new()).collect(),
            top: allowed.max(1) - 1,
        }
    }

    /// The lowest level with this many Sobol `nodes`.
    pub(super) fn level_of(&self, nodes: f64) -> usize {
        ((nodes / LEAST_NODES as f64).log2().ceil() as usize).min(SOBOL_LEVELS - 1)
    }

    fn cubature(&self, level: usize) -> &Cubature {
        match self.rule {
            Rule::Exact => self.cubatures[0].get_or_init(|| fifth_degree_rule(self.rank)),
            _ => self.cubatures[level].get_or_init(|| product_rule(ORDERS[level], self.rank)),
        }
    }

    pub(super) fn size(&self, level: usize) -> usize {
        if self.rule == Rule::Sobol {
            LEAST_NODES << level
        } else {
            self.cubature(level).log_weights.len()
        }
    }

    /// Writes the Q × k `nodes` of a row with this `key`, and minus the logs of their weights.
    pub(super) fn fill(&self, level: usize, key: u64, nodes: &mut [f64], losses: &mut [f64]) {
        let size = losses.len();
        if self.rule != Rule::Sobol {
            let cubature = self.cubature(level);
            nodes
                .chunks_mut(size)
                .zip(0..)
                .for_each(|(axis, a)| axis.copy_from_slice(cubature.nodes.col_as_slice(a)));
            return losses
                .iter_mut()
                .zip(&cubature.log_weights)
                .for_each(|(loss, log)| *loss = -log);
        }
        let digits = self.digits[level].get_or_init(|| {
            let points = sobol_points(size / 4, self.rank);
            points
                .col_iter()
                .flat_map(|axis| axis.iter())
                .map(|chance| (chance * TWO_TO_32) as u32)
                .collect()
        });
        shifted(digits, (key, self.stretch), nodes, losses);
    }
}

const TWO_TO_32: f64 = (1_u64 << 32) as f64;

#[pulp::with_simd(shifted = simd::arch())]
#[inline(always)]
fn shifted_with<S: Simd>(
    _: S,
    digits: &[u32],
    row: (u64, f64),
    nodes: &mut [f64],
    losses: &mut [f64],
) {
    let ((key, stretch), size) = (row, losses.len());
    for (half, losses) in losses.chunks_mut(size / 2).enumerate() {
        let (densities, mirrored) = losses.split_at_mut(size / 4);
        densities.fill(size as f64);
        for (a, (axis, digits)) in nodes.chunks_mut(size).zip(digits.chunks(size / 4)).enumerate() {
            let shift = mix(mix(key, (2 * a + half) as u64), 1) as u32;
            let (points, images) = axis[half * size / 2..].split_at_mut(size / 4);
            for (((point, image), density), digits) in
                points.iter_mut().zip(images).zip(&mut *densities).zip(digits)
            {
                let off_centre = (f64::from((digits ^ shift).cast_signed()) + 0.5) / TWO_TO_32;
                let (below, above) = (0.5 + off_centre, 0.5 - off_centre);
                let z = SCALE * simd::ln::<S>(below / above);
                *point = z + stretch * z * z * z;
                *image = -*point;
                *density *= below * above / (SCALE + 3.0 * SCALE * stretch * z * z);
            }
        }
        for (density, mirrored) in densities.iter_mut().zip(mirrored) {
            *density = simd::ln::<S>(density.max(f64::MIN_POSITIVE));
            *mirrored = *density;
        }
    }
}
