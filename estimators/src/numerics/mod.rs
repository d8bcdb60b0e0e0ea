//! The numerics shared by the estimators. Nothing here knows of any one of them.

pub(crate) mod centred;
pub(crate) mod columns;
pub(crate) mod deviance;
pub(crate) mod krylov;
pub(crate) mod linalg;
pub(crate) mod minimise;
pub(crate) mod simd;
pub(crate) mod stored;
