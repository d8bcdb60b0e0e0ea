//! What the networks are built from: batches, layers, losses and optimisers, in f32.
//!
//! A batch stores each unit's values side by side, so that every layer but the matrix products is
//! one vector loop per unit. A backward pass overwrites each activation with the loss's derivative
//! by it, which halves the memory that a step touches. No step allocates.

pub(super) mod batch;
pub(super) mod batch_norm;
pub(super) mod dense;
pub(super) mod elimination;
pub(super) mod epochs;
pub(super) mod linear;
pub(super) mod loss;
pub(super) mod optimiser;
pub(super) mod register;
pub(super) mod whitener;
