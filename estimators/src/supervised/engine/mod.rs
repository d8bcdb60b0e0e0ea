//! The parts that the networks are trained with, in f32: batches, layers, losses and optimisers.
//!
//! A batch stores each unit's values contiguously, so that every layer but the matrix products is
//! one vector loop per unit. A backward pass overwrites each activation with the gradient of the
//! loss with respect to it, which halves the memory that a step touches. No step allocates.
//!
//! A network keeps all of its parameters in one flat vector, and each layer knows its own range in
//! it. A layer's `read` and `write` convert that range to and from the double-precision form.

pub(super) mod batch;
pub(super) mod batch_norm;
pub(super) mod elimination;
pub(super) mod epochs;
pub(super) mod head;
pub(super) mod linear;
pub(super) mod loss;
pub(super) mod mlp;
pub(super) mod optimiser;
pub(super) mod preconditioner;
pub(super) mod register;
