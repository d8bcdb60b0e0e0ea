//! The numerics shared by the estimators. Nothing here knows of a statistical model.

pub(crate) mod centred;
pub(crate) mod columns;
pub(crate) mod krylov;
pub(crate) mod linalg;
pub(crate) mod minimise;
pub(crate) mod simd;
pub(crate) mod stored;
