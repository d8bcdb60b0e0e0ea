//! The invertible nonlinear layer that stands between two affine layers of the encoder.
//!
//! A kink is the smoothed corner of a leaky ReLU. A coupling is an affine coupling layer, in which
//! half of the units shift and scale the other half.

use std::ops::Range;

use faer::Mat;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::coupling::{Coupling, TrainableCoupling};
use super::smooth_relu::{self, SmoothRelu, TrainableRelus, WidthBounds};
use crate::supervised::engine::batch::Batch;
use crate::supervised::engine::linear::ParameterLayout;

/// The initial centres and width of the kinks of a monotone curve, in standard deviations.
const CURVE_CENTRES: [f64; 4] = [-1.5, 1.5, -0.5, 0.5];
const CURVE_WIDTH: f64 = 0.5;

/// The bounds on those widths during training.
const CURVE_WIDTH_BOUNDS: WidthBounds = WidthBounds { min: 0.05, max: 3.0 };

/// An invertible map of the units. The stored form has no tag, so its shape tells the variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Nonlinearity {
    /// One smooth leaky ReLU for each unit.
    SmoothRelus(Vec<SmoothRelu>),
    /// A composition of several such layers with their kinks at different centres, which gives each
    /// unit a smooth, increasing function of flexible shape.
    MonotoneCurves(Vec<Vec<SmoothRelu>>),
    Coupling(Coupling),
}

impl Nonlinearity {
    /// A layer of smooth leaky ReLUs with kinks of this `width`, which starts as the identity.
    pub(super) fn smooth_relus(units: usize, width: f64) -> Self {
        Self::SmoothRelus(vec![SmoothRelu { strength: 0.0, width, centre: 0.0 }; units])
    }

    /// A layer of monotone curves, which starts as the identity.
    pub(super) fn monotone_curves(units: usize) -> Self {
        let layer = |centre| vec![SmoothRelu { strength: 0.0, width: CURVE_WIDTH, centre }; units];
        Self::MonotoneCurves(CURVE_CENTRES.map(layer).into())
    }

    /// A coupling layer, which starts as the identity.
    pub(super) fn coupling(units: usize, rng: &mut impl Rng) -> Self {
        Self::Coupling(Coupling::identity(units, rng))
    }

    /// The layers of smooth leaky ReLUs in the order of their application. A coupling has none.
    fn relu_layers(&self) -> &[Vec<SmoothRelu>] {
        match self {
            Self::SmoothRelus(layer) => std::slice::from_ref(layer),
            Self::MonotoneCurves(layers) => layers,
            Self::Coupling(_) => &[],
        }
    }

    /// Maps the rows of `values` in place.
    pub(super) fn apply(&self, values: &mut Mat<f64>) {
        if let Self::Coupling(coupling) = self {
            coupling.apply(values);
        }
        self.relu_layers().iter().for_each(|layer| smooth_relu::apply(layer, values));
    }

    /// Maps the rows in place, and returns the Jacobian's log determinant, summed over the rows.
    pub(super) fn apply_with_log_determinant(&self, values: &mut Mat<f64>) -> f64 {
        if let Self::Coupling(coupling) = self {
            return coupling.apply(values);
        }
        let mut log_determinant = 0.0;
        for layer in self.relu_layers() {
            log_determinant += smooth_relu::log_determinant(layer, values);
            smooth_relu::apply(layer, values);
        }
        log_determinant
    }

    pub(super) fn apply_inverse(&self, values: &mut Mat<f64>) {
        if let Self::Coupling(coupling) = self {
            coupling.apply_inverse(values);
        }
        self.relu_layers().iter().rev().for_each(|layer| smooth_relu::apply_inverse(layer, values));
    }

    /// Whether a layer read from a file is an invertible map of `units` units.
    pub(super) fn is_valid(&self, units: usize) -> bool {
        if let Self::Coupling(coupling) = self {
            return coupling.is_valid(units);
        }
        self.relu_layers()
            .iter()
            .all(|layer| layer.len() == units && layer.iter().all(|relu| relu.is_invertible()))
    }
}

/// The trainable form of a [`Nonlinearity`].
pub(super) struct TrainableNonlinearity {
    /// The parameters whose learning rate is reduced once newer layers have been added.
    pub slowed_when_old: Range<usize>,
    kind: Kind,
}

enum Kind {
    SmoothRelus(TrainableRelus),
    /// `hidden` holds the values between each of the `layers` and the next.
    MonotoneCurves {
        layers: Vec<TrainableRelus>,
        hidden: Vec<Batch>,
    },
    Coupling(TrainableCoupling),
}

impl TrainableNonlinearity {
    /// Allocates a layer with the architecture of `shape`, for batches of up to `capacity` rows. It
    /// extends `layout` to reserve space for its parameters in the flat parameter vector.
    pub(super) fn new(
        layout: &mut ParameterLayout,
        shape: &Nonlinearity,
        capacity: usize,
        units: usize,
    ) -> Self {
        let start = layout.length;
        let kind = match shape {
            Nonlinearity::SmoothRelus(_) => {
                Kind::SmoothRelus(TrainableRelus::new(layout, units, false))
            }
            Nonlinearity::MonotoneCurves(layers) => Kind::MonotoneCurves {
                layers: layers.iter().map(|_| TrainableRelus::new(layout, units, true)).collect(),
                hidden: layers[1..].iter().map(|_| Batch::new(capacity, units)).collect(),
            },
            Nonlinearity::Coupling(coupling) => {
                Kind::Coupling(TrainableCoupling::new(layout, coupling, capacity, units))
            }
        };
        let slowed_when_old = match &kind {
            Kind::SmoothRelus(layer) => layer.strengths.clone(),
            _ => start..layout.length,
        };
        Self { slowed_when_old, kind }
    }

    /// Reads the layer out of `parameters` in double precision.
    pub(super) fn read(&self, parameters: &[f32]) -> Nonlinearity {
        match &self.kind {
            Kind::SmoothRelus(layer) => Nonlinearity::SmoothRelus(layer.read(parameters)),
            Kind::MonotoneCurves { layers, .. } => Nonlinearity::MonotoneCurves(
                layers.iter().map(|layer| layer.read(parameters)).collect(),
            ),
            Kind::Coupling(layer) => {
                Nonlinearity::Coupling(Coupling { conditioner: layer.conditioner.read(parameters) })
            }
        }
    }

    /// Writes `source`, which must have the architecture of this layer, into `parameters`.
    pub(super) fn write(&self, source: &Nonlinearity, parameters: &mut [f32]) {
        if let (Kind::Coupling(layer), Nonlinearity::Coupling(coupling)) = (&self.kind, source) {
            layer.conditioner.write(&coupling.conditioner, parameters);
        }
        for (layer, relus) in self.relu_layers().iter().zip(source.relu_layers()) {
            layer.write(relus, parameters);
        }
    }

    /// The layers of smooth leaky ReLUs in the order of their application. A coupling has none.
    fn relu_layers(&self) -> &[TrainableRelus] {
        match &self.kind {
            Kind::SmoothRelus(layer) => std::slice::from_ref(layer),
            Kind::MonotoneCurves { layers, .. } => layers,
            Kind::Coupling(_) => &[],
        }
    }

    /// Clamps each kink's width to `bounds`, given the standard `deviations` of the layer's inputs.
    /// Monotone curves ignore `bounds` and use wider ones of their own.
    pub(super) fn clamp_widths(
        &self,
        parameters: &mut [f32],
        deviations: &[f32],
        bounds: WidthBounds,
    ) {
        let is_curve = matches!(self.kind, Kind::MonotoneCurves { .. });
        let bounds = if is_curve { CURVE_WIDTH_BOUNDS } else { bounds };
        for layer in self.relu_layers() {
            layer.clamp_widths(parameters, deviations, bounds);
        }
    }

    /// Applies the layer to the batch `inputs` and writes `outputs`. It keeps the intermediate
    /// values that the backward pass needs.
    pub(super) fn forward(&mut self, parameters: &[f32], inputs: &Batch, outputs: &mut Batch) {
        match &mut self.kind {
            Kind::SmoothRelus(layer) => smooth_relu::forward(layer, parameters, inputs, outputs),
            Kind::MonotoneCurves { layers, hidden } => {
                let mut inputs = inputs;
                for (layer, outputs) in layers.iter().zip(hidden.iter_mut().chain([outputs])) {
                    smooth_relu::forward(layer, parameters, inputs, outputs);
                    inputs = outputs;
                }
            }
            Kind::Coupling(layer) => layer.forward(parameters, inputs, outputs),
        }
    }

    /// Overwrites `inputs` with the gradient with respect to them, and writes that of the
    /// parameters into `gradient`. Both include the term of minus this layer's log determinant.
    pub(super) fn backward(
        &mut self,
        parameters: &[f32],
        output_gradient: &Batch,
        inputs: &mut Batch,
        gradient: &mut [f32],
    ) {
        match &mut self.kind {
            Kind::SmoothRelus(layer) => {
                smooth_relu::backward(layer, parameters, output_gradient, inputs, gradient);
            }
            Kind::MonotoneCurves { layers, hidden } => {
                let mut output_gradient = output_gradient;
                let layer_inputs = hidden.iter_mut().rev().chain([inputs]);
                for (layer, inputs) in layers.iter().rev().zip(layer_inputs) {
                    smooth_relu::backward(layer, parameters, output_gradient, inputs, gradient);
                    output_gradient = inputs;
                }
            }
            Kind::Coupling(layer) => layer.backward(parameters, output_gradient, inputs, gradient),
        }
    }
}
