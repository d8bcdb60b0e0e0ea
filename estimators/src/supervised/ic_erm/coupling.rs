//! The affine coupling: half of the units shift and stretch the other half.

use faer::{Mat, MatRef};
use pulp::Simd;
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::simd;
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::dense::Dense;
use crate::supervised::engine::linear::ParameterRanges;
use crate::supervised::engine::register::{Register, registers, registers_mut};
use crate::supervised::perceptron::{Activation, Perceptron};

/// (a, b) ↦ (a, (b + t(a)) exp s(a)), with a the first half of the units.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Coupling {
    /// a ↦ (t, s)
    pub conditioner: Perceptron,
}

/// The sizes of a and of b among `units`.
fn halves(units: usize) -> (usize, usize) {
    (units / 2, units - units / 2)
}

impl Coupling {
    /// The identity, with hidden units drawn at random so that their inputs have variance 1.
    pub(super) fn identity(units: usize, rng: &mut impl Rng) -> Self {
        let (kept, moved) = halves(units);
        let widths = [kept, units + 2, 2 * moved];
        let mut conditioner = Perceptron::random(&widths, (Activation::Tanh, 3.0_f64.sqrt()), rng);
        conditioner.layers[1] = conditioner.layers[1].then_each(|_| (0.0, 0.0));
        Self { conditioner }
    }

    /// Replaces each b by `change` of it, its t and its s, and returns the sum of all s.
    fn change(&self, values: &mut Mat<f64>, change: impl Fn(f64, f64, f64) -> f64) -> f64 {
        let (kept, moved) = halves(values.ncols());
        let terms = self.conditioner.apply(MatRef::subcols(values.as_ref(), 0, kept));
        for unit in 0..moved {
            for (i, b) in values.col_as_slice_mut(kept + unit).iter_mut().enumerate() {
                *b = change(*b, terms[(i, unit)], terms[(i, moved + unit)]);
            }
        }
        terms.subcols(moved, moved).sum()
    }

    /// Maps the rows, and returns the sum of their log determinants.
    pub(super) fn apply(&self, values: &mut Mat<f64>) -> f64 {
        self.change(values, |b, t, s| (b + t) * s.exp())
    }

    pub(super) fn undo(&self, values: &mut Mat<f64>) {
        self.change(values, |b, t, s| b * (-s).exp() - t);
    }

    pub(super) fn is_whole(&self, units: usize) -> bool {
        let (kept, moved) = halves(units);
        self.conditioner.maps(kept, 2 * moved)
    }
}

/// A [`Coupling`] as a layer in training.
pub(super) struct Coupled {
    conditioner: Dense,
    units: usize,
}

impl Coupled {
    pub(super) fn new(
        ranges: &mut ParameterRanges,
        shape: &Coupling,
        (capacity, units): (usize, usize),
    ) -> Self {
        Self { conditioner: Dense::new(ranges, &shape.conditioner, capacity), units }
    }

    pub(super) fn read(&self, parameters: &[f32]) -> Coupling {
        Coupling { conditioner: self.conditioner.read(parameters) }
    }

    pub(super) fn write(&self, coupling: &Coupling, parameters: &mut [f32]) {
        self.conditioner.write(&coupling.conditioner, parameters);
    }

    pub(super) fn forward(&mut self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        let (kept, _) = halves(self.units);
        self.conditioner.input().copy_from(inputs, kept);
        self.conditioner.forward(parameters);
        outputs.copy_from(inputs, self.units);
        forward(halves(self.units), self.conditioner.output(), outputs);
    }

    /// As [`Bends::backward`](super::bend::Bends::backward).
    pub(super) fn backward(
        &mut self,
        parameters: &[f32],
        by_outputs: &Batch,
        inputs: &mut Batch,
        gradient: &mut [f32],
    ) {
        let (kept, _) = halves(self.units);
        backward(halves(self.units), by_outputs, self.conditioner.output(), inputs);
        self.conditioner.backward(parameters, gradient);
        for unit in 0..kept {
            let parts = by_outputs.unit(unit).iter().zip(self.conditioner.input().unit(unit));
            for (total, (direct, through)) in inputs.unit_mut(unit).0.iter_mut().zip(parts) {
                *total = direct + through;
            }
        }
    }
}

#[pulp::with_simd(forward = simd::arch())]
#[inline(always)]
fn forward_with<S: Simd>(
    simd: S,
    (kept, moved): (usize, usize),
    terms: &Batch,
    values: &mut Batch,
) {
    for unit in 0..moved {
        let [shifts, logs] = [unit, moved + unit].map(|term| registers::<S>(terms.unit(term)));
        let values = registers_mut::<S>(values.unit_mut(kept + unit).0);
        for (b, (&t, &s)) in values.iter_mut().zip(shifts.iter().zip(logs)) {
            *b = ((Register(simd, *b) + Register(simd, t)) * Register(simd, s).exp()).1;
        }
    }
}

/// Replaces each b, t and s by the derivative by it, which includes the objective's −s.
#[pulp::with_simd(backward = simd::arch())]
#[inline(always)]
fn backward_with<S: Simd>(
    simd: S,
    (kept, moved): (usize, usize),
    by_outputs: &Batch,
    terms: &mut Batch,
    inputs: &mut Batch,
) {
    for unit in 0..moved {
        let (values, _) = inputs.unit_mut(kept + unit);
        values.iter_mut().zip(terms.unit(unit)).for_each(|(b, t)| *b += t);
        let (logs, live) = terms.unit_mut(moved + unit);
        let given = registers::<S>(by_outputs.unit(kept + unit)).iter().zip(registers::<S>(live));
        let cells = registers_mut::<S>(values).iter_mut().zip(registers_mut::<S>(logs));
        for ((shifted, s), (&above, &live)) in cells.zip(given) {
            let by_shifted = Register(simd, above) * Register(simd, *s).exp();
            *s = (by_shifted * Register(simd, *shifted) - Register(simd, live)).1;
            *shifted = by_shifted.1;
        }
        terms.unit_mut(unit).0.copy_from_slice(values);
    }
}
