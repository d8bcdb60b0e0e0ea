//! What stands between two affine layers of the encoder: bends, curves or a coupling.

use std::ops::Range;

use faer::Mat;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::bend::{self, Bend, Bends};
use super::coupling::{Coupled, Coupling};
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterRanges;

/// Where the corners of a curve start, in standard deviations, and how wide.
const CORNERS: [f64; 4] = [-1.5, 1.5, -0.5, 0.5];
const CORNER_WIDTH: f64 = 0.5;

/// The bounds on those widths in training.
const CURVE_WIDTHS: (f32, f32) = (0.05, 3.0);

/// An invertible map of the units.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Nonlinearity {
    /// One corner in each unit.
    Bends(Vec<Bend>),
    /// Several bends of each unit in turn, each at a place of its own: a smooth, rising curve of any shape.
    Curves(Vec<Vec<Bend>>),
    Coupling(Coupling),
}

/// Each of these starts as the identity.
impl Nonlinearity {
    pub(super) fn bends(units: usize, width: f64) -> Self {
        Self::Bends(vec![Bend { strength: 0.0, width, centre: 0.0 }; units])
    }

    pub(super) fn curves(units: usize) -> Self {
        let straight = |centre| vec![Bend { strength: 0.0, width: CORNER_WIDTH, centre }; units];
        Self::Curves(CORNERS.map(straight).into())
    }

    pub(super) fn coupling(units: usize, rng: &mut impl Rng) -> Self {
        Self::Coupling(Coupling::identity(units, rng))
    }
}

impl Nonlinearity {
    /// Its layers of bends, in the order of their use.
    fn stack(&self) -> &[Vec<Bend>] {
        match self {
            Self::Bends(bends) => std::slice::from_ref(bends),
            Self::Curves(stack) => stack,
            Self::Coupling(_) => &[],
        }
    }

    pub(super) fn apply(&self, values: &mut Mat<f64>) {
        if let Self::Coupling(coupling) = self {
            coupling.apply(values);
        }
        self.stack().iter().for_each(|bends| bend::apply_all(bends, values));
    }

    /// The same, and the sum over the rows of the logarithm of its determinant.
    pub(super) fn apply_with_log_determinant(&self, values: &mut Mat<f64>) -> f64 {
        if let Self::Coupling(coupling) = self {
            return coupling.apply(values);
        }
        let through = |bends: &Vec<Bend>| {
            let total = bend::log_slopes(bends, values);
            bend::apply_all(bends, values);
            total
        };
        self.stack().iter().map(through).sum()
    }

    pub(super) fn undo(&self, values: &mut Mat<f64>) {
        if let Self::Coupling(coupling) = self {
            coupling.undo(values);
        }
        self.stack().iter().rev().for_each(|bends| bend::undo_all(bends, values));
    }

    pub(super) fn is_whole(&self, units: usize) -> bool {
        let fits =
            |bends: &Vec<Bend>| bends.len() == units && bends.iter().all(|b| b.is_invertible());
        match self {
            Self::Coupling(coupling) => coupling.is_whole(units),
            _ => self.stack().iter().all(fits),
        }
    }
}

/// A [`Nonlinearity`] as a layer in training.
pub(super) struct Trainable {
    /// The parameters that slow down once the layer is old.
    pub settling: Range<usize>,
    form: Form,
}

enum Form {
    Bends(Bends),
    /// The layers of bends, and the values between them.
    Curves(Vec<Bends>, Vec<Batch>),
    Coupling(Coupled),
}

impl Trainable {
    pub(super) fn new(
        ranges: &mut ParameterRanges,
        shape: &Nonlinearity,
        (capacity, units): (usize, usize),
    ) -> Self {
        let start = ranges.length;
        let form = match shape {
            Nonlinearity::Bends(_) => Form::Bends(Bends::new(ranges, units, false)),
            Nonlinearity::Curves(stack) => Form::Curves(
                stack.iter().map(|_| Bends::new(ranges, units, true)).collect(),
                stack[1..].iter().map(|_| Batch::new(capacity, units)).collect(),
            ),
            Nonlinearity::Coupling(coupling) => {
                Form::Coupling(Coupled::new(ranges, coupling, (capacity, units)))
            }
        };
        let settling = match &form {
            Form::Bends(bends) => bends.strengths.clone(),
            _ => start..ranges.length,
        };
        Self { settling, form }
    }

    pub(super) fn read(&self, parameters: &[f32]) -> Nonlinearity {
        match &self.form {
            Form::Bends(bends) => Nonlinearity::Bends(bends.read(parameters)),
            Form::Curves(stack, _) => {
                Nonlinearity::Curves(stack.iter().map(|bends| bends.read(parameters)).collect())
            }
            Form::Coupling(coupled) => Nonlinearity::Coupling(coupled.read(parameters)),
        }
    }

    /// Writes the `values` of the shape that it was made for.
    pub(super) fn write(&self, values: &Nonlinearity, parameters: &mut [f32]) {
        if let (Form::Coupling(coupled), Nonlinearity::Coupling(coupling)) = (&self.form, values) {
            coupled.write(coupling, parameters);
        }
        self.stack()
            .iter()
            .zip(values.stack())
            .for_each(|(layer, bends)| layer.write(bends, parameters));
    }

    fn stack(&self) -> &[Bends] {
        match &self.form {
            Form::Bends(bends) => std::slice::from_ref(bends),
            Form::Curves(stack, _) => stack,
            Form::Coupling(_) => &[],
        }
    }

    /// Keeps a lone corner's width between the two `shares` of its unit's standard deviation. A curve's have their own.
    pub(super) fn confine(&self, parameters: &mut [f32], spreads: &[f32], shares: (f32, f32)) {
        let shares = if matches!(self.form, Form::Curves(..)) { CURVE_WIDTHS } else { shares };
        self.stack().iter().for_each(|bends| bends.confine(parameters, spreads, shares));
    }

    pub(super) fn forward(&mut self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        match &mut self.form {
            Form::Bends(bends) => bends.forward(parameters, inputs, outputs),
            Form::Curves(stack, between) => {
                let mut from = inputs;
                for (bends, into) in stack.iter().zip(between.iter_mut().chain([outputs])) {
                    bends.forward(parameters, from, into);
                    from = into;
                }
            }
            Form::Coupling(coupled) => coupled.forward(parameters, inputs, outputs),
        }
    }

    /// As [`Bends::backward`].
    pub(super) fn backward(
        &mut self,
        parameters: &[f32],
        by_outputs: &Batch,
        inputs: &mut Batch,
        gradient: &mut [f32],
    ) {
        match &mut self.form {
            Form::Bends(bends) => bends.backward(parameters, by_outputs, inputs, gradient),
            Form::Curves(stack, between) => {
                let mut above = by_outputs;
                for (bends, below) in
                    stack.iter().rev().zip(between.iter_mut().rev().chain([inputs]))
                {
                    bends.backward(parameters, above, below, gradient);
                    above = below;
                }
            }
            Form::Coupling(coupled) => coupled.backward(parameters, by_outputs, inputs, gradient),
        }
    }
}
