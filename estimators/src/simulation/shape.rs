//! A summary of a sample from which new values can be drawn, and from which none of its own can be read.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

/// Each mean is of at least so many values.
pub(super) const LEAST_GROUP: usize = 10;
const MOST_GROUPS: usize = 100;

/// The means of equal groups of the sorted finite `values`. A sample too small for two groups has its mean alone.
pub(crate) fn group_means(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sorted: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
    sorted.sort_by(f64::total_cmp);
    let groups = (sorted.len() / LEAST_GROUP).clamp(1, MOST_GROUPS).min(sorted.len());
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
pub(super) struct Shape<'a> {
    means: &'a [f64],
}

impl<'a> Shape<'a> {
    /// `None` if there are no means.
    pub fn new(means: &'a [f64]) -> Option<Self> {
        (!means.is_empty()).then_some(Self { means })
    }

    /// Half the width of an inner `group`, or the signed scale of an outer one's tail.
    fn width(&self, group: usize) -> f64 {
        let gap = |other: &f64| 0.5 * (self.means[group] - other);
        let below = group.checked_sub(1).and_then(|other| self.means.get(other)).map(gap);
        match (below, self.means.get(group + 1).map(gap)) {
            (Some(below), Some(above)) => below.abs().min(above.abs()),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => 0.0,
        }
    }

    fn is_outer(&self, group: usize) -> bool {
        group == 0 || group + 1 == self.means.len()
    }

    pub fn draw(&self, rng: &mut ChaCha8Rng) -> f64 {
        let group = rng.random_range(0..self.means.len() as u64) as usize;
        let deviate = match self.is_outer(group) {
            true => rng.sample::<f64, _>(Exp1) - 1.0,
            false => rng.random_range(-1.0..1.0),
        };
        self.means[group] + self.width(group) * deviate
    }

    /// A source of draws with mean 0 and variance 1. They are normal if the means say nothing of the shape.
    pub fn standardised(self) -> impl Fn(&mut ChaCha8Rng) -> f64 + 'a {
        let count = self.means.len() as f64;
        let mean = self.means.iter().sum::<f64>() / count;
        let square = |group: usize| {
            let within = self.width(group).powi(2) / if self.is_outer(group) { 1.0 } else { 3.0 };
            (self.means[group] - mean).powi(2) + within
        };
        let deviation = ((0..self.means.len()).map(square).sum::<f64>() / count).sqrt();
        move |rng| match deviation.is_normal() {
            true => (self.draw(rng) - mean) / deviation,
            false => rng.sample(StandardNormal),
        }
    }
}
