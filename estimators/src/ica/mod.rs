//! Independent component analysis.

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
