//! Independent component analysis.
//!
//! `fastica` states the model. Every fit first whitens the rows, and then searches for the unmixing
//! from several starting points.
//!
//! Under the adaptive contrast, a start has three steps.
//!
//! 1. Jacobi sweeps on skewness and kurtosis give the first directions. The starts alternate
//!    between these sweeps and the logcosh iteration.
//! 2. Each source's score function is estimated by score matching, and L-BFGS maximises the
//!    likelihood under those functions. This repeats until the unmixing moves by less than its
//!    standard error.
//! 3. Pairs of sources that may still be mixed are tried at several angles. The fit resumes if an
//!    angle raises their negentropy.
//!
//! Under a fixed contrast, a start also has three steps.
//!
//! 1. The fixed-point iteration runs from a random rotation. With many rows, it begins on a
//!    subsample.
//! 2. Dependent or nearly Gaussian sources make that iteration slow, or make it cycle. The
//!    symmetric algorithm then changes to L-BFGS over rotations, and deflation halves its step.
//! 3. Pairs of sources are rotated by 45°, and the iteration resumes if that raises the contrast.
//!
//! Several starts are needed because real recordings can have several fixed points. Deflation finds
//! one source at a time, so its errors in the early sources pass on to the later ones.

mod adaptive;
mod contrast;
mod diagnostics;
mod fastica;
mod fit;
mod fixed_contrast;
mod fixed_point;
mod influence;
mod quasi_newton;
mod saddle_points;
mod separation;
mod single_precision;
mod subsample;
mod unmixing;
mod whitening;

pub use contrast::IcaContrast;
pub use fastica::FastIca;
pub use fit::FastIcaFit;
pub use unmixing::IcaAlgorithm;
