//! The predictor plus noise. Each squared scale is a floor plus the square of an own parameter, so the floor is an ordinary point.

use std::f64::consts::{SQRT_2, TAU};

use pulp::Simd;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use super::cell_law::{AtNodes, CellLaw, STEP};
use crate::numerics::smooth_loss::Derivatives;
use crate::simd;

#[derive(Clone, Copy)]
pub(crate) struct GaussianNoise {
    root: f64,
    pub variance: f64,
}

impl GaussianNoise {
    pub(crate) fn new(floor: f64, root: f64) -> Self {
        Self { root, variance: floor + root * root }
    }
}

impl CellLaw for GaussianNoise {
    fn width(&self) -> usize {
        1
    }

    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>) {
        gaussian(*self, y, nodes);
    }

    fn guide(&self, y: f64, x: f64) -> Derivatives {
        let slope = (x - y) / self.variance;
        Derivatives { loss: 0.5 * (x - y) * slope, slope, curvature: self.variance.recip() }
    }

    fn step(&self) -> f64 {
        STEP * self.variance.sqrt()
    }

    fn noise(&self, _: f64) -> f64 {
        self.variance.sqrt()
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        x + self.variance.sqrt() * rng.sample::<f64, _>(StandardNormal)
    }
}

#[pulp::with_simd(gaussian = simd::arch())]
#[inline(always)]
fn gaussian_with<S: Simd>(_: S, law: GaussianNoise, y: f64, nodes: AtNodes<'_>) {
    let (precision, constant) = (law.variance.recip(), 0.5 * (TAU * law.variance).ln());
    for ((x, loss), own) in nodes.x.iter_mut().zip(nodes.losses).zip(nodes.own) {
        let slope = (*x - y) * precision;
        *loss += 0.5 * (*x - y) * slope + constant;
        (*x, *own) = (slope, law.root * (precision - slope * slope));
    }
}

/// A loss of `curvature` at a `residual` of 0, which turns straight beyond `corner`.
fn rounded_corner(residual: f64, curvature: f64, corner: f64) -> Derivatives {
    let stretch = (1.0 + (residual / corner).powi(2)).sqrt();
    Derivatives {
        loss: curvature * corner * corner * stretch,
        slope: curvature * residual / stretch,
        curvature: curvature / stretch.powi(3),
    }
}

/// Of density exp(−|y − x|/`scale`)/(2 `scale`).
#[derive(Clone, Copy)]
pub(crate) struct LaplaceNoise {
    root: f64,
    scale: f64,
    /// If this is not 0, the density is averaged over so much to each side of y.
    half_width: f64,
}

impl LaplaceNoise {
    pub(crate) fn new(floor: f64, root: f64) -> Self {
        Self { root, scale: (floor + root * root).sqrt(), half_width: 0.0 }
    }

    /// The law of cells that each stand for an interval of this `width`.
    pub(crate) fn rounded_to(self, width: f64) -> Self {
        Self { half_width: 0.5 * width, ..self }
    }
}

impl CellLaw for LaplaceNoise {
    fn width(&self) -> usize {
        1
    }

    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>) {
        if self.half_width > 0.0 {
            rounded_laplace(*self, y, nodes);
        } else {
            laplace(*self, y, nodes);
        }
    }

    fn guide(&self, y: f64, x: f64) -> Derivatives {
        // Rounding adds the variance of a uniform law.
        let scale = self.scale.hypot(self.half_width / 6.0_f64.sqrt());
        rounded_corner(x - y, 1.3 / (scale * scale), scale)
    }

    /// Wide, so that differences spread the corner's curvature over the nodes.
    fn step(&self) -> f64 {
        0.2 * self.scale
    }

    fn noise(&self, _: f64) -> f64 {
        SQRT_2 * self.scale
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        x + self.scale * (rng.sample::<f64, _>(Exp1) - rng.sample::<f64, _>(Exp1))
    }
}

#[pulp::with_simd(laplace = simd::arch())]
#[inline(always)]
fn laplace_with<S: Simd>(_: S, law: LaplaceNoise, y: f64, nodes: AtNodes<'_>) {
    let (rate, constant) = (law.scale.recip(), (2.0 * law.scale).ln());
    for ((x, loss), own) in nodes.x.iter_mut().zip(nodes.losses).zip(nodes.own) {
        let distance = (*x - y).abs() * rate;
        *loss += distance + constant;
        (*x, *own) = (rate.copysign(*x - y), law.root * rate * rate * (1.0 - distance));
    }
}

/// With the distance r and the half-width h in units of the scale, the interval has the probability
/// e^(−r) sinh h if r ≥ h, and 1 − e^(−h) cosh r if not.
#[pulp::with_simd(rounded_laplace = simd::arch())]
#[inline(always)]
fn rounded_laplace_with<S: Simd>(_: S, law: LaplaceNoise, y: f64, nodes: AtNodes<'_>) {
    let rate = law.scale.recip();
    let h = law.half_width * rate;
    let log_width = (2.0 * law.half_width).ln();
    for ((x, loss), own) in nodes.x.iter_mut().zip(nodes.losses).zip(nodes.own) {
        let r = (*x - y).abs() * rate;
        // Beyond the interval's end the loss goes on in a straight line.
        let inside = if r < h { r } else { h };
        let near_tail = 0.5 * simd::exp::<S>((inside - h).max(-300.0));
        let far_tail = 0.5 * simd::exp::<S>((-inside - h).max(-300.0));
        let chance = 1.0 - near_tail - far_tail;
        let by_distance = (near_tail - far_tail) / chance;
        let by_half_width = -(near_tail + far_tail) / chance;
        *loss += r - inside - simd::ln::<S>(chance) + log_width;
        *own = -law.root * rate * rate * (r * by_distance + h * by_half_width);
        *x = (rate * by_distance).copysign(*x - y);
    }
}

/// Centred Gaussians. Its own parameters are one for each variance, then each later weight's log odds to the first.
pub(crate) struct MixtureNoise {
    /// Each with its weight.
    pub components: Vec<(f64, GaussianNoise)>,
}

impl MixtureNoise {
    pub(crate) fn new(floor: f64, own: &[f64]) -> Self {
        let (roots, logits) = own.split_at(own.len().div_ceil(2));
        let odds = || [0.0].iter().chain(logits).map(|logit| logit.clamp(-100.0, 100.0).exp());
        let total: f64 = odds().sum();
        let component =
            |(odds, &root): (f64, &f64)| (odds / total, GaussianNoise::new(floor, root));
        Self { components: odds().zip(roots).map(component).collect() }
    }

    fn mean_of(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.components.iter().map(|(weight, noise)| weight * of(noise.variance)).sum()
    }
}

impl CellLaw for MixtureNoise {
    fn width(&self) -> usize {
        2 * self.components.len() - 1
    }

    fn at_nodes(&self, y: f64, nodes: AtNodes<'_>) {
        mixture(&self.components, y, nodes);
    }

    fn guide(&self, y: f64, x: f64) -> Derivatives {
        let precision = self.mean_of(|variance| variance.sqrt().recip()).powi(2);
        rounded_corner(x - y, 1.3 * precision, 1.5 / precision.sqrt())
    }

    fn step(&self) -> f64 {
        self.components.iter().map(|(_, noise)| noise.step()).fold(STEP, f64::min)
    }

    fn noise(&self, _: f64) -> f64 {
        self.mean_of(|variance| variance).sqrt()
    }

    fn draw(&self, x: f64, rng: &mut ChaCha8Rng) -> f64 {
        let mut rest: f64 = rng.random();
        let chosen = self.components.iter().find(|(weight, _)| {
            rest -= weight;
            rest < 0.0
        });
        chosen.unwrap_or(&self.components[0]).1.draw(x, rng)
    }
}

#[pulp::with_simd(mixture = simd::arch())]
#[inline(always)]
fn mixture_with<S: Simd>(_: S, components: &[(f64, GaussianNoise)], y: f64, nodes: AtNodes<'_>) {
    let (AtNodes { x, losses, own, .. }, count) = (nodes, components.len());
    let (size, (by_root, by_logit)) = (x.len(), own.split_at_mut(count * x.len()));
    // Densities are taken over the widest one's exponential, so their sum never vanishes.
    let widest = components.iter().map(|(_, noise)| noise.variance).fold(0.0, f64::max).recip();
    let (residuals, mut totals): (Vec<f64>, _) =
        (x.iter().map(|x| x - y).collect(), vec![0.0; size]);
    for ((weight, noise), densities) in components.iter().zip(by_root.chunks_mut(size)) {
        let height = weight / (TAU * noise.variance).sqrt();
        let fall = 0.5 * (widest - noise.variance.recip());
        for ((density, total), r) in densities.iter_mut().zip(&mut totals).zip(&residuals) {
            *density = height * simd::exp::<S>((fall * r * r).max(-300.0));
            *total += *density;
        }
    }
    for ((loss, total), r) in losses.iter_mut().zip(&mut totals).zip(&residuals) {
        *loss += 0.5 * widest * r * r - simd::ln::<S>(*total);
        *total = total.recip();
    }
    x.fill(0.0);
    for (c, ((weight, noise), shares)) in
        components.iter().zip(by_root.chunks_mut(size)).enumerate()
    {
        shares.iter_mut().zip(&totals).for_each(|(share, inverse)| *share *= inverse);
        if c > 0 {
            for (slope, share) in by_logit[(c - 1) * size..].iter_mut().zip(&*shares) {
                *slope = weight - share;
            }
        }
        let precision = noise.variance.recip();
        for ((share, slope), r) in shares.iter_mut().zip(&mut *x).zip(&residuals) {
            *slope += *share * precision * r;
            *share *= noise.root * precision * (1.0 - precision * r * r);
        }
    }
}
