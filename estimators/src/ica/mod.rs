//! Independent component analysis.

mod adaptive;
mod contrast;
mod diagnosis;
mod fastica;
mod fit;
mod fixed_contrast;
mod fixed_point;
mod pairs;
mod quasi_newton;
mod sample;
mod single;
mod unmixing;
mod whitening;

pub use contrast::IcaContrast;
pub use fastica::FastIca;
pub use fit::FastIcaFit;
pub use unmixing::IcaAlgorithm;
