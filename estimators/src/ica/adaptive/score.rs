//! A source's score function ψ = −f′/f, estimated by score matching.
//!
//! Since E[Bψ] = E[B′] for any function B, the best approximation of ψ in a basis B has the
//! coefficients (E BBᵀ)⁻¹ E B′, which need no density. The basis always holds 1, s and a sigmoid
//! like logcosh's tanh. Further sigmoids, centred on quantiles of the source, are added one at a time
//! for as long as they are significant, so that a small sample is not charged for shapes that it cannot
//! show. Every function is taken as a linear spline with knots at the histogram's edges.
//!
//! Here s is the source, f is its density, and E is the mean over its values. The loss is −log f up
//! to a constant, which is the integral of ψ.

use faer::{Col, Mat};
use pulp::Simd;

use super::histogram::{BLOCK_VALUES, Grid, Histogram, normal_entropy};
use crate::numerics::linalg::{self, column_dot};
use crate::simd;

/// A function joins the basis if its squared z-score exceeds this, which allows for the search among some twenty.
const MIN_SQUARED_Z: f64 = 6.0;

/// The number of functions that every basis has: 1, s and the first sigmoid.
const ALWAYS_INCLUDED: usize = 3;

/// The interquartile range of a standard normal.
const NORMAL_QUARTILE_RANGE: f64 = 1.349;

/// The widths of the sigmoids at the median, in robust standard deviations. The first has about the
/// shape of tanh, a wider one lets ψ fall again in heavy tails, and narrower ones suit a sharp peak.
const CENTRAL_WIDTHS: [f64; 4] = [1.25, 4.0, 0.4, 0.12];

/// The standard normal distribution function at −3, −2.5, …, 0. Local sigmoids sit at these
/// quantiles and their mirror images, each as wide as its neighbours are apart.
const TAIL_PROBABILITIES: [f64; 7] = [0.00135, 0.00621, 0.02275, 0.06681, 0.15866, 0.30854, 0.5];

/// The index in [`TAIL_PROBABILITIES`] of one standard deviation, where wide sigmoids capture
/// skewness.
const ONE_SIGMA_INDEX: usize = 4;

/// A local sigmoid needs this many values beyond it, and two for each source, whose weights could
/// otherwise be chosen to line those values up.
const MIN_TAIL_ROWS: usize = 16;

/// A function with less than this mean square outside the basis adds only rounding to it.
const MIN_RESIDUAL_MEAN_SQUARE: f64 = 1e-9;

/// The function x / √(width² + x²), with x measured from the centre.
struct Sigmoid {
    centre: f64,
    width: f64,
}

/// Writes the `values` of `sigmoid` at these `points`.
#[pulp::with_simd(evaluate_sigmoid = simd::arch())]
#[inline(always)]
fn evaluate_sigmoid_with<S: Simd>(_: S, sigmoid: &Sigmoid, points: &[f64], values: &mut [f64]) {
    let &Sigmoid { centre, width } = sigmoid;
    for (value, point) in values.iter_mut().zip(points) {
        *value = (point - centre) / (width * width + (point - centre).powi(2)).sqrt();
    }
}

/// The sigmoids that may join the basis, for a source with this `histogram` in a model with this
/// many `sources`.
///
/// In order, they are one at the median for each of the `CENTRAL_WIDTHS`, two wide ones at the 16%
/// and 84% quantiles, and a local one at each inner quantile of `TAIL_PROBABILITIES` and their
/// mirror images that has max(`MIN_TAIL_ROWS`, 2 × `sources`) values beyond it.
fn dictionary(histogram: &Histogram, sources: usize) -> Vec<Sigmoid> {
    let mirrored = TAIL_PROBABILITIES.iter().rev().skip(1).map(|probability| 1.0 - probability);
    let probabilities: Vec<f64> = TAIL_PROBABILITIES.into_iter().chain(mirrored).collect();
    let quantiles: Vec<f64> =
        probabilities.iter().map(|&probability| histogram.quantile(probability)).collect();
    let resolution = histogram.grid.resolution();
    let quartile_range = histogram.quantile(0.75) - histogram.quantile(0.25);
    let spread = (quartile_range / NORMAL_QUARTILE_RANGE).max(2.0 * resolution);

    let median = quantiles[TAIL_PROBABILITIES.len() - 1];
    let central = CENTRAL_WIDTHS
        .map(|width| Sigmoid { centre: median, width: (width * spread).max(2.0 * resolution) });
    let shoulders = [ONE_SIGMA_INDEX, probabilities.len() - 1 - ONE_SIGMA_INDEX]
        .map(|index| Sigmoid { centre: quantiles[index], width: CENTRAL_WIDTHS[0] * spread });
    let min_probability = MIN_TAIL_ROWS.max(2 * sources) as f64 / histogram.rows;
    let local = (1..probabilities.len() - 1)
        .filter(|&index| probabilities[index].min(1.0 - probabilities[index]) >= min_probability)
        .map(|index| Sigmoid {
            centre: quantiles[index],
            width: ((quantiles[index + 1] - quantiles[index - 1]) / 2.0).max(resolution),
        });
    central.into_iter().chain(shoulders).chain(local).collect()
}

/// Forward selection among functions, by Gram-Schmidt orthogonalisation under the histogram.
struct ForwardSelection {
    /// Each function's value at each bin's mean, times the square root of the bin's proportion.
    values: Mat<f64>,
    /// Each function's slope in each bin, with the same weights.
    slopes: Mat<f64>,
    root_proportions: Vec<f64>,
    /// The Gram matrix E BBᵀ of the functions.
    gram: Mat<f64>,
    /// The mean derivatives E B′.
    mean_slopes: Col<f64>,
    /// Column j has the coefficients of function j's residual after projection on the chosen
    /// functions.
    residuals: Mat<f64>,
    /// The coefficients of ψ.
    coefficients: Col<f64>,
    rows: f64,
}

/// The benefit of adding one more function to the basis.
#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    /// The rise in the estimate of E ψ².
    gain: f64,
    /// The square of its coefficient over that coefficient's standard error.
    squared_z: f64,
}

impl ForwardSelection {
    /// Starts with an empty basis. The columns of `at_edges` are the functions' values at the
    /// histogram's edges.
    fn new(histogram: &Histogram, at_edges: &Mat<f64>) -> Self {
        let bins = histogram.grid.bins;
        let count = at_edges.ncols();
        let root_proportions: Vec<f64> = histogram.proportions.iter().map(|p| p.sqrt()).collect();
        let inverse_widths: Vec<f64> = (0..bins).map(|bin| histogram.width(bin).recip()).collect();
        let mut increments = Mat::zeros(bins, count);
        let mut slopes = Mat::zeros(bins, count);
        let mut values = Mat::zeros(bins, count);
        for j in 0..count {
            let at_edges = at_edges.col_as_slice(j);
            let increments = increments.col_as_slice_mut(j);
            let slopes = slopes.col_as_slice_mut(j);
            let values = values.col_as_slice_mut(j);
            for bin in 0..bins {
                increments[bin] = root_proportions[bin] * (at_edges[bin + 1] - at_edges[bin]);
                slopes[bin] = increments[bin] * inverse_widths[bin];
                values[bin] =
                    root_proportions[bin] * at_edges[bin] + histogram.offsets[bin] * slopes[bin];
            }
        }
        // Values count as spread evenly over a bin's width, which keeps ψ finite for a discrete source.
        let mut gram = linalg::product(values.transpose(), values.as_ref());
        linalg::multiply_add(
            gram.as_mut(),
            1.0 / 12.0,
            increments.transpose(),
            increments.as_ref(),
        );
        let weights = faer::ColRef::from_slice(&root_proportions);
        let mean_slopes = linalg::product(slopes.transpose(), weights.as_mat()).col(0).to_owned();
        Self {
            values,
            slopes,
            root_proportions,
            gram,
            mean_slopes,
            residuals: Mat::identity(count, count),
            coefficients: Col::zeros(count),
            rows: histogram.rows,
        }
    }

    /// For each function that is not yet in the span of the basis, returns the rise in E ψ² from
    /// adding it and the squared z-score of its coefficient. With B its residual after projection
    /// on the basis, the rise is (E B′)² / E B².
    fn candidates(&self) -> Vec<Candidate> {
        // A row's influence on the coefficient of a remainder B is B′ − Bψ.
        let (bins, count) = self.values.shape();
        let mut score = linalg::product(self.values.as_ref(), self.coefficients.as_mat());
        for (score, root) in score.col_as_slice_mut(0).iter_mut().zip(&self.root_proportions) {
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
        let influences = linalg::product(influences.as_ref(), self.residuals.as_ref());
        let overlaps = linalg::product(self.gram.as_ref(), self.residuals.as_ref());
        let candidate = |index: usize| {
            let residual = self.residuals.col(index);
            let mean_square = column_dot(residual, overlaps.col(index));
            let squared_slope = column_dot(residual, self.mean_slopes.as_ref()).powi(2);
            let variance = influences.col(index).squared_norm_l2() / self.rows;
            (mean_square > MIN_RESIDUAL_MEAN_SQUARE).then(|| Candidate {
                index,
                gain: squared_slope / mean_square,
                squared_z: squared_slope / variance.max(f64::MIN_POSITIVE),
            })
        };
        (0..count).filter_map(candidate).collect()
    }

    /// Adds function number `index` to the basis, updates ψ, and orthogonalises the other functions
    /// against it.
    fn include(&mut self, index: usize) {
        let residual = self.residuals.col(index).to_owned();
        let overlap = linalg::product(self.gram.as_ref(), residual.as_mat());
        let mean_square = column_dot(residual.as_ref(), overlap.col(0));
        let coefficient = column_dot(residual.as_ref(), self.mean_slopes.as_ref()) / mean_square;
        self.coefficients += coefficient * &residual;
        let projections = linalg::product(overlap.transpose(), self.residuals.as_ref());
        let residuals = self.residuals.as_mut();
        linalg::multiply_add(
            residuals,
            -1.0 / mean_square,
            residual.as_mat(),
            projections.as_ref(),
        );
    }

    /// Chooses the basis, and returns the number of sigmoids in it.
    ///
    /// It starts with 1, s and the first sigmoid. While any function has z² > `MIN_SQUARED_Z`, it
    /// adds the one with the largest gain × (1 − `MIN_SQUARED_Z` / z²). This rule is the project's
    /// own heuristic.
    fn run(&mut self) -> usize {
        let first_sigmoid = ALWAYS_INCLUDED - 1;
        (0..first_sigmoid).for_each(|index| self.include(index));
        let mut next = self.candidates().into_iter().find(|found| found.index == first_sigmoid);
        let mut count = 0;
        while let Some(candidate) = next {
            self.include(candidate.index);
            count += 1;
            let net_gain = |found: &Candidate| found.gain * (1.0 - MIN_SQUARED_Z / found.squared_z);
            let significant =
                self.candidates().into_iter().filter(|found| found.squared_z > MIN_SQUARED_Z);
            next = significant.max_by(|a, b| net_gain(a).total_cmp(&net_gain(b)));
        }
        count
    }
}

/// The linear piece of ψ from one knot to the next.
#[derive(Clone, Copy)]
struct Segment {
    knot: f64,
    value: f64,
    slope: f64,
    /// −log f at the knot, up to a constant.
    integral: f64,
}

impl Segment {
    /// Returns ψ(s) and −log f(s).
    #[inline(always)]
    fn evaluate(&self, s: f64) -> (f64, f64) {
        let distance = s - self.knot;
        let score = self.value + self.slope * distance;
        (score, self.integral + 0.5 * distance * (self.value + score))
    }
}

/// The estimated score function of one source, as a linear spline.
pub(crate) struct ScoreFunction {
    grid: Grid,
    /// One for each bin, and one beyond each end.
    segments: Vec<Segment>,
    /// The Fisher information for location, κ = E ψ². It is 1 for a Gaussian and more for any other source.
    pub information: f64,
    /// The entropy of a standard normal less that of the source, and not below 0.
    pub negentropy: f64,
}

impl ScoreFunction {
    /// Estimates ψ from the values of a `source` with mean 0 and variance 1, in a model with this
    /// many `sources`.
    pub(crate) fn estimate(source: &[f64], sources: usize) -> Self {
        let histogram = Histogram::new(source);
        let edges = &histogram.edges;
        let sigmoids = dictionary(&histogram, sources);
        let mut at_edges = Mat::ones(edges.len(), 2 + sigmoids.len());
        at_edges.col_as_slice_mut(1).copy_from_slice(edges);
        for (j, sigmoid) in sigmoids.iter().enumerate() {
            evaluate_sigmoid(sigmoid, edges, at_edges.col_as_slice_mut(2 + j));
        }
        let mut selection = ForwardSelection::new(&histogram, &at_edges);
        let parameters = selection.run();
        let values = linalg::product(at_edges.as_ref(), selection.coefficients.as_mat());
        let segments = segments(&histogram, values.col_as_slice(0));
        // The density that ψ defines has few parameters, and so little noise. But ψ says nothing of
        // the weights of separate modes, which the histogram has. The better of the two models counts.
        let model_negentropy =
            normal_entropy() - log_normaliser(&segments) - parameters as f64 / histogram.rows;
        Self {
            grid: histogram.grid,
            segments,
            information: column_dot(
                selection.coefficients.as_ref(),
                selection.mean_slopes.as_ref(),
            )
            .max(1.0),
            negentropy: model_negentropy.max(histogram.negentropy()).max(0.0),
        }
    }

    /// Replaces each value s by ψ(s), and returns the sum of −log f(s), up to a constant.
    pub(crate) fn apply(&self, values: &mut [f64]) -> f64 {
        let mut bins = [0; BLOCK_VALUES];
        let mut sum = 0.0;
        for block in values.chunks_mut(BLOCK_VALUES) {
            self.grid.locate(block, &mut bins);
            // A sum that lives across the call above is kept in memory, which is three times as slow.
            let mut block_sum = 0.0;
            for (value, &bin) in block.iter_mut().zip(&bins) {
                let (score, loss) = self.segments[bin as usize].evaluate(*value);
                *value = score;
                block_sum += loss;
            }
            sum += block_sum;
        }
        sum
    }
}

/// The linear spline ψ with these `values` at the edges of the `histogram`: a segment for each bin,
/// and one of slope at least 1 beyond each end. The constant of the loss is chosen so that its mean
/// over the source is 0.
fn segments(histogram: &Histogram, values: &[f64]) -> Vec<Segment> {
    let bins = histogram.grid.bins;
    let mut inner = Vec::with_capacity(bins + 2);
    let mut integral = 0.0;
    let mut mean_loss = 0.0;
    for bin in 0..bins {
        let slope = (values[bin + 1] - values[bin]) / histogram.width(bin);
        let segment = Segment { knot: histogram.edges[bin], value: values[bin], slope, integral };
        let at_mean = segment.evaluate(segment.knot + histogram.offsets[bin]).1;
        mean_loss +=
            histogram.proportions[bin] * (at_mean + slope * histogram.width(bin).powi(2) / 24.0);
        integral = segment.evaluate(histogram.edges[bin + 1]).1;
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
        width * (-pair[0].evaluate(pair[0].knot + width / 2.0).1).exp()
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
