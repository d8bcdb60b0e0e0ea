//! The families that joint maximum likelihood shares, and overdispersed counts.

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::cell_law::{AtNodes, CellLaw};
use crate::likelihood::Family;
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

/// A law with no parameter of its own. Its loss leaves out the likelihood of a perfect fit.
pub(crate) struct OneParameter(pub Family);

impl CellLaw for OneParameter {
    fn width(&self) -> usize {
        0
    }

    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>) {
        self.0.at_nodes(y, nodes.x, nodes.losses);
    }

    fn guide(&self, y: f64, x: f64) -> Derivatives {
        self.0.at_one(y, x)
    }

    fn suited_to(&self, y: f64) -> Option<f64> {
        self.0.is_log_linear().then(|| self.0.link(y + 0.5))
    }

    fn means(&self, x: &mut [f64], _: &[f64]) {
        self.0.means_and_cumulants(x, &mut vec![0.0; x.len()]);
    }

    fn score(&self, y: f64, mean: f64) -> f64 {
        if self.0.is_log_linear() { POISSON.score(y, mean) } else { y }
    }

    fn score_moments(&self, x: f64, mean: f64) -> (f64, f64) {
        match self.0.is_log_linear() {
            true => POISSON.score_moments(x, mean),
            false => (self.0.mean(x), self.0.variance(self.0.mean(x))),
        }
    }

    fn noise(&self, mean: f64) -> f64 {
        self.0.response_noise(mean)
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        self.0.draw(x, rng)
    }
}

/// Counts of mean μ = eˣ and variance μ + φμ². Its own parameter is √φ, so that φ = 0 is an ordinary point.
///
/// Less that of a perfect Poisson fit, the loss is (y + 1/φ) ln(1 + φμ) − y ln(μ/y) − y − Σᵢ ln(1 + iφ), over i < y.
#[derive(Clone, Copy)]
pub(crate) struct NegativeBinomial {
    root: f64,
    dispersion: f64,
}

const POISSON: NegativeBinomial = NegativeBinomial::new(0.0);

/// Log means are cut off here, so that their squares are finite.
const LARGEST_LOG_MEAN: f64 = 200.0;

/// ln(1 + t)/t and its slope, from t, ln(1 + t) and 1/(1 + t).
#[inline(always)]
fn log_ratio(t: f64, log: f64, inverse: f64) -> (f64, f64) {
    let (mut series, mut slope) = (0.0, 0.0);
    for power in (1..9).rev() {
        slope = f64::from(power) / f64::from(power + 1) - t * slope;
        series = 1.0 / f64::from(power) - t * series;
    }
    let over_t = 1.0 / t;
    if t < 0.01 { (series, -slope) } else { (log * over_t, (inverse - log * over_t) * over_t) }
}

impl NegativeBinomial {
    pub(crate) const fn new(root: f64) -> Self {
        Self { root, dispersion: root * root }
    }

    /// Σᵢ ln(1 + iφ) over i < `y`, and its slope in φ. All but the first terms are summed by Euler and Maclaurin.
    fn rising(&self, y: f64) -> (f64, f64) {
        const SUMMED: f64 = 16.0;
        let (phi, mut product, mut slope) = (self.dispersion, 1.0, 0.0);
        for i in (1..y.min(SUMMED) as u32).map(f64::from) {
            (product, slope) = (product * (1.0 + i * phi), slope + i / (1.0 + i * phi));
        }
        let up_to = |i: f64| {
            let (t, log, inverse) = (i * phi, (i * phi).ln_1p(), 1.0 / (1.0 + i * phi));
            let ((ratio, ratio_slope), a) = (log_ratio(t, log, inverse), phi * inverse);
            let ends = a / 12.0 - a.powi(3) / 360.0 + a.powi(5) / 1260.0;
            let ends_slope = (1.0 / 12.0 - a * a / 120.0 + a.powi(4) / 252.0) * inverse * inverse;
            (
                i * (ratio - 1.0 + log) - 0.5 * log + ends,
                i * i * (ratio_slope + inverse) - 0.5 * i * inverse + ends_slope,
            )
        };
        let [from, to] = if y > SUMMED { [up_to(SUMMED), up_to(y)] } else { [(0.0, 0.0); 2] };
        (product.ln() + to.0 - from.0, slope + to.1 - from.1)
    }

    /// The terms of the loss that depend on x, and their slope in φ.
    #[inline(always)]
    fn at<S: Simd>(&self, (y, log_y): (f64, f64), x: f64) -> (Derivatives, f64) {
        let x = if x < LARGEST_LOG_MEAN { x } else { LARGEST_LOG_MEAN };
        let mean = simd::exp::<S>(x);
        let t = self.dispersion * mean;
        let inverse = 1.0 / (1.0 + t);
        let (ratio, ratio_slope) = log_ratio(t, simd::ln::<S>(1.0 + t), inverse);
        let cell = Derivatives {
            loss: (y * t + mean) * ratio - y * (x - log_y + 1.0),
            slope: (mean - y) * inverse,
            curvature: mean * (1.0 + self.dispersion * y) * inverse * inverse,
        };
        (cell, mean * (y * inverse + mean * ratio_slope))
    }

    /// Twice the log-likelihood that `y` loses at `mean`.
    pub(crate) fn deviance(&self, y: f64, mean: f64) -> f64 {
        let loss = |mean: f64| self.guide(y, mean.max(f64::MIN_POSITIVE).ln()).loss;
        2.0 * (loss(mean) - loss(y))
    }
}

impl CellLaw for NegativeBinomial {
    fn width(&self) -> usize {
        1
    }

    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>) {
        overdispersed(*self, y, nodes);
    }

    fn guide(&self, y: f64, x: f64) -> Derivatives {
        self.at::<pulp::Scalar>((y, y.max(1.0).ln()), x).0
    }

    fn suited_to(&self, y: f64) -> Option<f64> {
        Some((y + 0.5).ln())
    }

    fn means(&self, x: &mut [f64], levels: &[f64]) {
        OneParameter(Family::Poisson).means(x, levels);
    }

    /// Bounded, since the correlations of counts themselves rest on a few large ones.
    fn score(&self, y: f64, mean: f64) -> f64 {
        -(-y / mean).exp()
    }

    fn score_moments(&self, x: f64, mean: f64) -> (f64, f64) {
        let generating = |power: f64| {
            let poisson = -Family::Poisson.mean(x) * (-power / mean).exp_m1();
            let t = self.dispersion * poisson;
            (-poisson * log_ratio(t, t.ln_1p(), 0.0).0).exp()
        };
        (-generating(1.0), generating(2.0) - generating(1.0).powi(2))
    }

    /// That of a log-normal count with the same variance.
    fn noise(&self, mean: f64) -> f64 {
        (mean.recip() + self.dispersion).ln_1p().sqrt()
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let gamma = rand_distr::Gamma::new(self.dispersion.recip(), self.dispersion);
        let factor = gamma
            .ok()
            .filter(|_| self.dispersion > f64::EPSILON)
            .map_or(1.0, |law| rng.sample(law));
        Family::Poisson.draw(x + factor.ln(), rng)
    }
}

#[pulp::with_simd(overdispersed = simd::arch())]
#[inline(always)]
fn overdispersed_with<S: Simd>(_: S, law: NegativeBinomial, y: f64, nodes: AtNodes<'_>) {
    let ((rising, rising_slope), log_y) = (law.rising(y), y.max(1.0).ln());
    for ((x, loss), own) in nodes.x.iter_mut().zip(nodes.losses).zip(nodes.own) {
        let (cell, slope) = law.at::<S>((y, log_y), *x);
        (*x, *own) = (cell.slope, 2.0 * law.root * (slope - rising_slope));
        *loss += cell.loss - rising;
    }
}
