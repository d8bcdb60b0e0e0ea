//! Varimax and oblimin rotations towards simple structure.
//!
//! Both minimise a quartic criterion Q(Λ) over Λ = LT with T orthogonal, or Λ = LT⁻ᵀ with T of unit
//! columns, by gradient projection from several starts. Neither changes the subspace or the fit.

mod apply;
mod criterion;
mod jacobian;
mod kind;
mod moments;
mod rotated;
mod search;

pub use kind::Rotation;
pub use rotated::Rotated;
