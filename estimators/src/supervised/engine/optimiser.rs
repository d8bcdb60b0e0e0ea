//! The optimisers. Both work on a flat parameter vector, and know nothing of layers.

use pulp::Simd;

use crate::simd;

/// Stochastic gradient descent with Nesterov momentum and weight decay, in PyTorch's form.
pub(crate) struct Sgd {
    momentum: f32,
    decay: f32,
    velocity: Vec<f32>,
}

impl Sgd {
    pub(crate) fn new(length: usize, momentum: f32, decay: f32) -> Self {
        Self { momentum, decay, velocity: vec![0.0; length] }
    }

    pub(crate) fn step(&mut self, parameters: &mut [f32], gradient: &[f32], rate: f32) {
        descend(self, parameters, gradient, rate);
    }
}

#[pulp::with_simd(descend = simd::arch())]
#[inline(always)]
fn descend_with<S: Simd>(_: S, sgd: &mut Sgd, parameters: &mut [f32], gradient: &[f32], rate: f32) {
    let (momentum, decay) = (sgd.momentum, sgd.decay);
    for ((parameter, velocity), slope) in parameters.iter_mut().zip(&mut sgd.velocity).zip(gradient)
    {
        let slope = slope + decay * *parameter;
        *velocity = momentum * *velocity + slope;
        *parameter -= rate * (slope + momentum * *velocity);
    }
}

/// Adam's running moments of the gradient.
pub(crate) struct Adam {
    means: Vec<f32>,
    squares: Vec<f32>,
    steps: i32,
}

/// How slowly the two moments forget. Sharp corners make gradients noisy, so the first is high.
const DECAYS: (f32, f32) = (0.96, 0.999);

/// Far below any gradient that matters: Adam is given gradients of order 1 a row.
const LEAST_DEVIATION: f32 = 1e-8;

impl Adam {
    pub(crate) fn new(length: usize) -> Self {
        Self { means: vec![0.0; length], squares: vec![0.0; length], steps: 0 }
    }

    /// Replaces `gradient` by Adam's direction, whose entries are of order 1 at most.
    pub(crate) fn direct(&mut self, gradient: &mut [f32]) {
        self.steps = self.steps.saturating_add(1);
        direct(self, gradient);
    }
}

#[pulp::with_simd(direct = simd::arch())]
#[inline(always)]
fn direct_with<S: Simd>(_: S, adam: &mut Adam, gradient: &mut [f32]) {
    let (first, second) = DECAYS;
    let unbiasing = (1.0 - second.powi(adam.steps)).sqrt() / (1.0 - first.powi(adam.steps));
    for ((slope, mean), square) in gradient.iter_mut().zip(&mut adam.means).zip(&mut adam.squares) {
        *mean = first * *mean + (1.0 - first) * *slope;
        *square = second * *square + (1.0 - second) * *slope * *slope;
        *slope = unbiasing * *mean / (square.sqrt() + LEAST_DEVIATION);
    }
}

/// `parameters` −= `rate` · `direction`
#[pulp::with_simd(advance = simd::arch())]
#[inline(always)]
pub(crate) fn advance_with<S: Simd>(_: S, parameters: &mut [f32], direction: &[f32], rate: f32) {
    for (parameter, step) in parameters.iter_mut().zip(direction) {
        *parameter -= rate * step;
    }
}

/// The share of a cycle over which the rate rises.
const WARM_UP: f64 = 0.1;

/// The share of the peak rate after so many of a cycle's `steps` are `done`. It rises, then falls evenly to 0.
pub(crate) fn cycle(done: usize, steps: f64) -> f64 {
    let progress = (done as f64 + 0.5) / steps;
    (progress / WARM_UP).min((1.0 - progress) / (1.0 - WARM_UP))
}
