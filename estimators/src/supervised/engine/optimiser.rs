//! The optimisers. Both work on a flat parameter vector, and know nothing of layers.

use pulp::Simd;

use crate::simd;

/// Stochastic gradient descent with Nesterov momentum and weight decay, in PyTorch's form.
pub(crate) struct Sgd {
    momentum: f32,
    weight_decay: f32,
    velocity: Vec<f32>,
}

impl Sgd {
    pub(crate) fn new(length: usize, momentum: f32, weight_decay: f32) -> Self {
        Self { momentum, weight_decay, velocity: vec![0.0; length] }
    }
}

/// Updates the velocity and the `parameters` by one step of SGD at the learning `rate`.
#[pulp::with_simd(sgd_step = simd::arch())]
#[inline(always)]
pub(crate) fn sgd_step_with<S: Simd>(
    _: S,
    sgd: &mut Sgd,
    parameters: &mut [f32],
    gradient: &[f32],
    rate: f32,
) {
    let Sgd { momentum, weight_decay, .. } = *sgd;
    for ((parameter, velocity), g) in parameters.iter_mut().zip(&mut sgd.velocity).zip(gradient) {
        let g = g + weight_decay * *parameter;
        *velocity = momentum * *velocity + g;
        *parameter -= rate * (g + momentum * *velocity);
    }
}

/// Adam's running moments of the gradient.
pub(crate) struct Adam {
    first_moments: Vec<f32>,
    second_moments: Vec<f32>,
    steps: i32,
}

/// The decay rates of the two moments. β₁ is above the usual 0.9, because the sharp kinks of the
/// leaky ReLUs make gradients noisy.
const BETA_1: f32 = 0.96;
const BETA_2: f32 = 0.999;

/// Adam's ε. It is far below any gradient that matters, since those are of order 1 per row.
const EPSILON: f32 = 1e-8;

impl Adam {
    pub(crate) fn new(length: usize) -> Self {
        Self { first_moments: vec![0.0; length], second_moments: vec![0.0; length], steps: 0 }
    }
}

/// Updates Adam's moments, and overwrites `gradient` with the direction of its step, whose entries
/// are at most of order 1.
#[pulp::with_simd(adam_direction = simd::arch())]
#[inline(always)]
pub(crate) fn adam_direction_with<S: Simd>(_: S, adam: &mut Adam, gradient: &mut [f32]) {
    adam.steps = adam.steps.saturating_add(1);
    let bias_correction = (1.0 - BETA_2.powi(adam.steps)).sqrt() / (1.0 - BETA_1.powi(adam.steps));
    let moments = adam.first_moments.iter_mut().zip(&mut adam.second_moments);
    for (g, (first, second)) in gradient.iter_mut().zip(moments) {
        *first = BETA_1 * *first + (1.0 - BETA_1) * *g;
        *second = BETA_2 * *second + (1.0 - BETA_2) * *g * *g;
        *g = bias_correction * *first / (second.sqrt() + EPSILON);
    }
}

/// Subtracts `rate` times `direction` from `parameters`.
#[pulp::with_simd(descend = simd::arch())]
#[inline(always)]
pub(crate) fn descend_with<S: Simd>(_: S, parameters: &mut [f32], direction: &[f32], rate: f32) {
    for (parameter, step) in parameters.iter_mut().zip(direction) {
        *parameter -= rate * step;
    }
}

/// The one-cycle learning rate at `step`, as a fraction of its peak. It rises linearly over the
/// first tenth of the steps, and then falls linearly to 0.
pub(crate) fn one_cycle(step: usize, total_steps: f64) -> f64 {
    const WARM_UP: f64 = 0.1;
    let progress = (step as f64 + 0.5) / total_steps;
    (progress / WARM_UP).min((1.0 - progress) / (1.0 - WARM_UP))
}
