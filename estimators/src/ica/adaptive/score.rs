//! A source's score function ψ = −f′/f, estimated by score matching.
//!
//! Since E[Bψ] = E[B′] for any function B, the best approximation of ψ in a basis B has the
//! coefficients (E BBᵀ)⁻¹ E B′, which need no density. The basis always holds 1, s and a sigmoid
//! like logcosh's tanh. Further sigmoids, centred on quantiles of the source, are added one at a time
//! for as long as they are significant, so that a small sample is not charged for shapes that it cannot
//! show. Every function is taken as a linear spline with knots at the histogram's edges.

use faer::{Col, Mat};

use super::histogram::{BLOCK, Grid, Histogram, normal_entropy};
use crate::numerics::linalg::{self, column_dot};

/// A function joins the basis if its squared z-score exceeds this, which allows for the search among some twenty.
const PENALTY: f64 = 6.0;

/// The functions 1, s and the first sigmoid.
const ALWAYS_INCLUDED: usize = 3;

/// The interquartile range of a standard normal.
const NORMAL_QUARTILE_RANGE: f64 = 1.349;

/// The widths of the sigmoids at the median, in robust standard deviations. The first has about the
/// shape of tanh, a wider one lets ψ fall again in heavy tails, and narrower ones suit a sharp peak.
const CENTRAL_WIDTHS: [f64; 4] = [1.25, 4.0, 0.4, 0.12];

/// The standard normal distribution function at −3, −2.5, …, 0. Local sigmoids sit at these
/// quantiles and their mirror images, each as wide as its neighbours are apart.
const TAIL_SHARES: [f64; 7] = [0.00135, 0.00621, 0.02275, 0.06681, 0.15866, 0.30854, 0.5];

/// The place in [`TAIL_SHARES`] of one standard deviation, where wide sigmoids capture skewness.
const SHOULDER: usize = 4;

/// A local sigmoid needs this many values beyond it, and two for each source, whose weights could
/// otherwise be chosen to line those values up.
const LEAST_TAIL_ROWS: usize = 16;

/// A function with less than this mean square outside the basis adds only rounding to it.
const LEAST_NOVELTY: f64 = 1e-9;

/// x / √(width² + x²), with x measured from the centre.
struct Sigmoid {
    centre: f64,
    width: f64,
}

/// The sigmoids that may join the basis of one of so many `sources`.
fn dictionary(histogram: &Histogram, sources: usize) -> Vec<Sigmoid> {
    let mirrored = TAIL_SHARES.iter().rev().skip(1).map(|share| 1.0 - share);
    let shares: Vec<f64> = TAIL_SHARES.into_iter().chain(mirrored).collect();
    let quantiles: Vec<f64> = shares.iter().map(|&share| histogram.quantile(share)).collect();
    let resolution = histogram.grid.resolution();
    let quartile_range = histogram.quantile(0.75) - histogram.quantile(0.25);
    let spread = (quartile_range / NORMAL_QUARTILE_RANGE).max(2.0 * resolution);

    let median = quantiles[TAIL_SHARES.len() - 1];
    let central = CENTRAL_WIDTHS
        .map(|width| Sigmoid { centre: median, width: (width * spread).max(2.0 * resolution) });
    let shoulders = [SHOULDER, shares.len() - 1 - SHOULDER]
        .map(|at| Sigmoid { centre: quantiles[at], width: CENTRAL_WIDTHS[0] * spread });
    let least_share = LEAST_TAIL_ROWS.max(2 * sources) as f64 / histogram.rows;
    let local = (1..shares.len() - 1)
        .filter(|&at| shares[at].min(1.0 - shares[at]) >= least_share)
        .map(|at| Sigmoid {
            centre: quantiles[at],
            width: ((quantiles[at + 1] - quantiles[at - 1]) / 2.0).max(resolution),
        });
    central.into_iter().chain(shoulders).chain(local).collect()
}

/// Forward selection among functions, by Gram-Schmidt orthogonalisation under the histogram.
struct Selection {
    /// Each function at each bin's mean, times the root of the bin's share.
    values: Mat<f64>,
    /// Each function's slope in each bin, times the same.
    slopes: Mat<f64>,
    root_shares: Vec<f64>,
    /// E BBᵀ
    gram: Mat<f64>,
    /// E B′
    mean_slopes: Col<f64>,
    /// Column j has the coefficients of what is left of function j beyond those chosen.
    remainders: Mat<f64>,
    /// The coefficients of ψ.
    coefficients: Col<f64>,
    rows: f64,
}

/// What one more function would bring.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    /// The rise in the estimate of E ψ².
    gain: f64,
    /// The square of its coefficient over that coefficient's standard error.
    squared_z: f64,
}

impl Selection {
    /// Among the functions whose values at the histogram's edges are the columns of `at_edges`.
    fn new(histogram: &Histogram, at_edges: &Mat<f64>) -> Self {
        let bins = histogram.grid.bins;
        let count = at_edges.ncols();
        let root_shares: Vec<f64> = histogram.shares.iter().map(|share| share.sqrt()).collect();
        let rises = Mat::from_fn(bins, count, |bin, j| {
            root_shares[bin] * (at_edges[(bin + 1, j)] - at_edges[(bin, j)])
        });
        let slopes = Mat::from_fn(bins, count, |bin, j| rises[(bin, j)] / histogram.width(bin));
        let values = Mat::from_fn(bins, count, |bin, j| {
            root_shares[bin] * at_edges[(bin, j)] + histogram.offsets[bin] * slopes[(bin, j)]
        });
        // Values count as spread evenly over a bin's width, which keeps ψ finite for a discrete source.
        let mut gram = linalg::product(values.transpose(), values.as_ref());
        linalg::multiply_add(gram.as_mut(), 1.0 / 12.0, rises.transpose(), rises.as_ref());
        let weights = faer::ColRef::from_slice(&root_shares);
        let mean_slopes = linalg::product(slopes.transpose(), weights.as_mat()).col(0).to_owned();
        Self {
            values,
            slopes,
            root_shares,
            gram,
            mean_slopes,
            remainders: Mat::identity(count, count),
            coefficients: Col::zeros(count),
            rows: histogram.rows,
        }
    }

    /// The functions that are not yet in the span of the basis.
    fn candidates(&self) -> Vec<Candidate> {
        // A row's influence on the coefficient of a remainder B is B′ − Bψ.
        let (bins, count) = self.values.shape();
        let mut score = linalg::product(self.values.as_ref(), self.coefficients.as_mat());
        for (score, root) in score.col_as_slice_mut(0).iter_mut().zip(&self.root_shares) {
            *score /= root.max(f64::MIN_POSITIVE);
        }
        let mut influences = self.slopes.clone();
        for j in 0..count {
            let terms = self.values.col_as_slice(j).iter().zip(&score.col_as_slice(0)[..bins]);
            for (influence, (value, score)) in influences.col_as_slice_mut(j).iter_mut().zip(terms)
            {
                *influence -= value * score;
            }
        }
        let influences = linalg::product(influences.as_ref(), self.remainders.as_ref());
        let overlaps = linalg::product(self.gram.as_ref(), self.remainders.as_ref());
        let candidate = |index: usize| {
            let remainder = self.remainders.col(index);
            let novelty = column_dot(remainder, overlaps.col(index));
            let squared_slope = column_dot(remainder, self.mean_slopes.as_ref()).powi(2);
            let variance = influences.col(index).squared_norm_l2() / self.rows;
            (novelty > LEAST_NOVELTY).then(|| Candidate {
                index,
                gain: squared_slope / novelty,
                squared_z: squared_slope / variance.max(f64::MIN_POSITIVE),
            })
        };
        (0..count).filter_map(candidate).collect()
    }

    fn include(&mut self, index: usize) {
        let remainder = self.remainders.col(index).to_owned();
        let overlap = linalg::product(self.gram.as_ref(), remainder.as_mat());
        let novelty = column_dot(remainder.as_ref(), overlap.col(0));
        let coefficient = column_dot(remainder.as_ref(), self.mean_slopes.as_ref()) / novelty;
        self.coefficients += coefficient * &remainder;
        let shared = linalg::product(overlap.transpose(), self.remainders.as_ref());
        let remainders = self.remainders.as_mut();
        linalg::multiply_add(remainders, -1.0 / novelty, remainder.as_mat(), shared.as_ref());
    }

    /// Chooses the basis, and returns the number of sigmoids in it.
    fn run(&mut self) -> usize {
        let first_sigmoid = ALWAYS_INCLUDED - 1;
        (0..first_sigmoid).for_each(|index| self.include(index));
        let mut next = self.candidates().into_iter().find(|found| found.index == first_sigmoid);
        let mut count = 0;
        while let Some(candidate) = next {
            self.include(candidate.index);
            count += 1;
            let net_gain = |found: &Candidate| found.gain * (1.0 - PENALTY / found.squared_z);
            let significant =
                self.candidates().into_iter().filter(|found| found.squared_z > PENALTY);
            next = significant.max_by(|a, b| net_gain(a).total_cmp(&net_gain(b)));
        }
        count
    }
}

/// ψ from one knot to the next.
#[derive(Clone, Copy)]
struct Segment {
    knot: f64,
    value: f64,
    slope: f64,
    /// −log f at the knot, up to a constant.
    integral: f64,
}

impl Segment {
    /// ψ(s) and −log f(s).
    #[inline(always)]
    fn at(&self, s: f64) -> (f64, f64) {
        let distance = s - self.knot;
        let score = self.value + self.slope * distance;
        (score, self.integral + 0.5 * distance * (self.value + score))
    }
}

/// The estimate for one source.
pub(super) struct ScoreFunction {
    grid: Grid,
    /// One for each bin, and one beyond each end.
    segments: Vec<Segment>,
    /// The Fisher information for location, κ = E ψ². It is 1 for a Gaussian and more for any other source.
    pub information: f64,
    /// The entropy of a standard normal less that of the source, and not below 0.
    pub negentropy: f64,
}

impl ScoreFunction {
    /// From the values of a `source` with mean 0 and variance 1, one of so many `sources`.
    pub(super) fn estimate(source: &[f64], sources: usize) -> Self {
        let histogram = Histogram::new(source);
        let edges = &histogram.edges;
        let sigmoids = dictionary(&histogram, sources);
        let mut at_edges = Mat::ones(edges.len(), 2 + sigmoids.len());
        at_edges.col_as_slice_mut(1).copy_from_slice(edges);
        for (j, Sigmoid { centre, width }) in sigmoids.iter().enumerate() {
            for (value, edge) in at_edges.col_as_slice_mut(2 + j).iter_mut().zip(edges) {
                *value = (edge - centre) / (width * width + (edge - centre).powi(2)).sqrt();
            }
        }
        let mut selection = Selection::new(&histogram, &at_edges);
        let parameters = selection.run();
        let values = linalg::product(at_edges.as_ref(), selection.coefficients.as_mat());
        let segments = segments(&histogram, values.col_as_slice(0));
        // The density that ψ defines has few parameters, and so little noise. But ψ says nothing of
        // the weights of separate modes, which the histogram has. The better of the two models counts.
        let of_model =
            normal_entropy() - log_normaliser(&segments) - parameters as f64 / histogram.rows;
        Self {
            grid: histogram.grid,
            segments,
            information: column_dot(
                selection.coefficients.as_ref(),
                selection.mean_slopes.as_ref(),
            )
            .max(1.0),
            negentropy: of_model.max(histogram.negentropy()).max(0.0),
        }
    }

    /// Replaces each value s by ψ(s), and returns the sum of −log f(s), up to a constant.
    pub(super) fn apply(&self, values: &mut [f64]) -> f64 {
        let mut places = [0; BLOCK];
        let mut sum = 0.0;
        for block in values.chunks_mut(BLOCK) {
            self.grid.locate(block, &mut places);
            for (value, &place) in block.iter_mut().zip(&places) {
                let (score, loss) = self.segments[place as usize].at(*value);
                *value = score;
                sum += loss;
            }
        }
        sum
    }
}

/// The linear spline with these `values` at the edges of the `histogram`.
fn segments(histogram: &Histogram, values: &[f64]) -> Vec<Segment> {
    let bins = histogram.grid.bins;
    let mut inner = Vec::with_capacity(bins + 2);
    let mut integral = 0.0;
    let mut mean_loss = 0.0;
    for bin in 0..bins {
        let slope = (values[bin + 1] - values[bin]) / histogram.width(bin);
        let segment = Segment { knot: histogram.edges[bin], value: values[bin], slope, integral };
        let at_mean = segment.at(segment.knot + histogram.offsets[bin]).1;
        mean_loss +=
            histogram.shares[bin] * (at_mean + slope * histogram.width(bin).powi(2) / 24.0);
        integral = segment.at(histogram.edges[bin + 1]).1;
        inner.push(segment);
    }
    // Beyond the data ψ rises at least as a Gaussian's does, so that the likelihood has a maximum.
    let below = Segment { slope: inner[0].slope.max(1.0), ..inner[0] };
    let slope = inner[bins - 1].slope.max(1.0);
    let above = Segment { knot: histogram.edges[bins], value: values[bins], slope, integral };
    // With a mean of 0, the loss keeps the digits that show the last steps of its minimisation.
    let centred = |segment: Segment| Segment { integral: segment.integral - mean_loss, ..segment };
    [below].into_iter().chain(inner).chain([above]).map(centred).collect()
}

/// The logarithm of the integral of exp(−loss). Since the loss has mean 0 over the source, that is
/// the source's cross-entropy under the fitted density.
fn log_normaliser(segments: &[Segment]) -> f64 {
    let inner = segments[1..].windows(2).map(|pair| {
        let width = pair[1].knot - pair[0].knot;
        width * (-pair[0].at(pair[0].knot + width / 2.0).1).exp()
    });
    // Mills's ratio, in a form that is right both where ψ is 0 and where it is large.
    let tail = |end: &Segment, outward: f64| {
        let score = (outward * end.value).max(0.0);
        let spread = 8.0 * end.slope / std::f64::consts::PI;
        2.0 * (-end.integral).exp() / (score + (score * score + spread).sqrt())
    };
    (tail(&segments[0], -1.0) + inner.sum::<f64>() + tail(&segments[segments.len() - 1], 1.0)).ln()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::*;

    #[test]
    fn a_logistic_source_gets_its_known_score_and_information() {
        let scale = 3.0_f64.sqrt() / PI;
        let quantile = |i: i32| (f64::from(i) / f64::from(20_000 - i)).ln() * scale;
        let source: Vec<f64> = (1..20_000).map(quantile).collect();
        let found = ScoreFunction::estimate(&source, 5);
        assert!((found.information - PI * PI / 9.0).abs() < 0.005, "{}", found.information);
        let entropy = scale.ln() + 2.0;
        assert!(
            (found.negentropy - (normal_entropy() - entropy)).abs() < 1e-3,
            "{}",
            found.negentropy
        );
        let mut points = [-2.0, -0.5, 0.3, 1.5];
        let exact = points.map(|s: f64| (0.5 * s / scale).tanh() / scale);
        found.apply(&mut points);
        assert!(points.iter().zip(exact).all(|(a, b)| (a - b).abs() < 0.05), "{points:?}");
    }
}
