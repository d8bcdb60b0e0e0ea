//! Microaggregation: a sample is summarised by the means of groups of its sorted values.
//!
//! New values can be drawn from the summary, and none of the original values can be read from it.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

/// Each published mean or pattern stands for at least this many rows.
pub(super) const MIN_GROUP_SIZE: usize = 10;

/// This many groups describe a distribution closely enough.
const MAX_GROUPS: usize = 100;

/// Sorts the finite `values`, splits them into at most [`MAX_GROUPS`] equal groups of at least
/// [`MIN_GROUP_SIZE`], and returns the groups' means. A sample too small for two groups gives its
/// mean alone, and an empty one gives nothing.
pub(crate) fn group_means(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let groups = (sorted.len() / MIN_GROUP_SIZE).clamp(1, MAX_GROUPS).min(sorted.len());
    let mean = |group: usize| {
        let members = &sorted[group * sorted.len() / groups..(group + 1) * sorted.len() / groups];
        members.iter().sum::<f64>() / members.len() as f64
    };
    (0..groups).map(mean).collect()
}

/// The continuous distribution that some [`group_means`] stand for.
///
/// Every group has the same probability. An inner one is uniform about its mean, out to half the way to its nearer
/// neighbour. An outer one is an exponential tail with its mean, which starts half way to its neighbour.
pub(super) struct GroupedDistribution<'a> {
    means: &'a [f64],
}

impl<'a> GroupedDistribution<'a> {
    /// Returns `None` if there are no means.
    pub fn new(means: &'a [f64]) -> Option<Self> {
        (!means.is_empty()).then_some(Self { means })
    }

    /// Half the width of an inner `group`, or the signed scale of an outer one's tail.
    fn width(&self, group: usize) -> f64 {
        let half_distance = |other: &f64| 0.5 * (self.means[group] - other);
        let below = self.means[..group].last().map(half_distance);
        let above = self.means.get(group + 1).map(half_distance);
        match (below, above) {
            (Some(below), Some(above)) => below.abs().min(above.abs()),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => 0.0,
        }
    }

    /// Whether `group` is the first or the last.
    fn is_outer(&self, group: usize) -> bool {
        group == 0 || group + 1 == self.means.len()
    }

    /// Draws one value: picks a group uniformly, and then draws from that group's distribution.
    pub fn draw(&self, rng: &mut ChaCha8Rng) -> f64 {
        let group = rng.random_range(0..self.means.len() as u64) as usize;
        let deviate = if self.is_outer(group) {
            rng.sample::<f64, _>(Exp1) - 1.0
        } else {
            rng.random_range(-1.0..1.0)
        };
        self.means[group] + self.width(group) * deviate
    }

    /// Returns a sampler of this distribution scaled to mean 0 and variance 1. It is normal if the means are all equal.
    pub fn standardised_sampler(self) -> impl Fn(&mut ChaCha8Rng) -> f64 + 'a {
        let count = self.means.len() as f64;
        let mean = self.means.iter().sum::<f64>() / count;
        let second_moment = |group: usize| {
            // An exponential of scale w has variance w², and a uniform on ±w has w²/3.
            let within = self.width(group).powi(2) / if self.is_outer(group) { 1.0 } else { 3.0 };
            (self.means[group] - mean).powi(2) + within
        };
        let deviation = ((0..self.means.len()).map(second_moment).sum::<f64>() / count).sqrt();
        move |rng| {
            if deviation.is_normal() {
                (self.draw(rng) - mean) / deviation
            } else {
                rng.sample(StandardNormal)
            }
        }
    }
}
