//! The optimisers. Both work on a flat parameter vector, and know nothing of layers.

use pulp::Simd;

use crate::numerics::simd;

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
