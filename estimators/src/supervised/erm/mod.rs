//! Empirical risk minimisation, alone or followed by PCA or FastICA (Ahuja et al., 2022).
//!
//! Model: x = g(z) with g invertible, and k tasks labelled from Γz. Objective: the mean squared
//! error or cross-entropy of a linear head on a network's representation. With as many tasks as
//! latents and Γ invertible, an optimal representation is a linear function of z. If z's coordinates
//! are also independent and not Gaussian, ICA of it recovers them up to order and scale.

mod fit;
mod network;
#[cfg(test)]
mod tests;
mod training;

pub use fit::ErmFit;

use super::Task;
use super::affine::Affine;
use crate::interface::estimator::{Method, estimator};
use crate::interface::settings::rules::{self, must};
use crate::{Accepts, Context, Data, Error, ErrorKind, FastIca, Fit, Pca, Place, Result, settings};

/// The most units in all hidden layers together, which keeps the weights within a gigabyte or so.
const MOST_UNITS: usize = 16_384;

/// Declares an estimator with the network's settings, and any of its own after them.
macro_rules! network_settings {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        settings! {
            $(#[$attribute])*
            pub struct $name {
                /// `regression`, `classification`, or `auto`: classification if every target is 0 or 1.
                task: Task = Task::Auto,
                /// The widths of the hidden layers before the representation, whose width is the rank.
                widths: Vec<usize> = vec![100] => |widths| must(
                    widths.iter().all(|width| (1..=MOST_UNITS).contains(width))
                        && widths.iter().sum::<usize>() <= MOST_UNITS,
                    "positive, and at most 16384 in all",
                ),
                /// The slope of the leaky ReLUs below 0.
                slope: f64 = 0.5 => |slope| must((0.0..=1.0).contains(slope), "from 0 to 1"),
                /// Passes over the training rows. Unset, 1000 in regression and 200 in classification.
                epochs: Option<usize> = None => |epochs| epochs.as_ref().map_or(Ok(()), rules::at_least_one),
                /// The first learning rate. Unset, 0.01 in regression and 0.05 in classification.
                learning_rate: Option<f64> = None => |rate| rate.as_ref().map_or(Ok(()), rules::positive),
                /// The epochs after which the learning rate is halved, again and again.
                halve_every: usize = 50 => rules::at_least_one,
                /// Rows in a batch. A last batch under a quarter of this joins the one before.
                batch_size: usize = 512 => |size| must(*size >= 2, "at least 2"),
                /// Nesterov momentum.
                momentum: f64 = 0.9 => rules::fraction,
                /// Weight decay, on every parameter.
                weight_decay: f64 = 5e-4 => rules::non_negative,
                /// The share of the rows set aside to choose the best epoch. At 0 the training rows choose it.
                validation: f64 = 0.2 => rules::fraction,
                /// Train on standardised columns and targets, so that their units do not matter.
                standardize: bool = true,
                /// The standard deviation that `standardize` gives regression targets. The paper's have about 25.
                target_scale: f64 = 25.0 => rules::positive,
                $($own)*
            }
        }

        estimator!($name => ErmFit);

        impl $name {
            /// The settings that the network's training depends on.
            fn network(&self) -> Erm {
                Erm {
                    task: self.task,
                    widths: self.widths.clone(),
                    slope: self.slope,
                    epochs: self.epochs,
                    learning_rate: self.learning_rate,
                    halve_every: self.halve_every,
                    batch_size: self.batch_size,
                    momentum: self.momentum,
                    weight_decay: self.weight_decay,
                    validation: self.validation,
                    standardize: self.standardize,
                    target_scale: self.target_scale,
                }
            }
        }
    };
}

network_settings! {
    /// A network trained to predict the targets. The latents are its last hidden layer.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Erm, Fit, faer::Mat, r2};
    /// let x = Mat::from_fn(200, 2, |i, j| ((i * (7 + 4 * j)) % 23) as f64);
    /// let y = Mat::from_fn(200, 2, |i, j| x[(i, 0)] + (j as f64 - 0.5) * x[(i, 1)]);
    /// let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    /// let fit = Erm::default().fit(&data, 2)?;
    /// assert!(r2(y.as_ref(), fit.predict(&data)?.as_ref())? > 0.99);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Erm {}
}

network_settings! {
    /// The principal components of [`Erm`]'s representation, with the head fitted anew.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, ErmPca, Fit, faer::Mat};
    /// let x = Mat::from_fn(200, 2, |i, j| ((i * (7 + 4 * j)) % 23) as f64);
    /// let y = Mat::from_fn(200, 2, |i, j| x[(i, 0)] + (j as f64 - 0.5) * x[(i, 1)]);
    /// let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    /// let scores = ErmPca::default().fit(&data, 2)?.transform(&data)?;
    /// assert!(scores.col(0).norm_l2() > scores.col(1).norm_l2());
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct ErmPca {}
}

network_settings! {
    /// The independent components of [`Erm`]'s representation, with the head fitted anew.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, ErmIca, Fit, faer::{Mat, mat}, mcc};
    /// let z = Mat::from_fn(350, 2, |i, a| (i % [5, 7][a]) as f64);
    /// let (x, y) = (&z * mat![[1.0, 2.0], [1.0, -1.0]], &z * mat![[1.0, 0.5], [-1.0, 1.0]]);
    /// let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    /// let latents = ErmIca::default().fit(&data, 2)?.transform(&data)?;
    /// assert!(mcc(z.as_ref(), latents.as_ref())?.mcc > 0.99);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct ErmIca {
        /// FastICA's random starts.
        starts: usize = 2 => rules::count,
        /// FastICA's tolerance.
        tolerance: f64 = 1e-8 => rules::positive,
        /// The most iterations of one FastICA start. It stops sooner if it stalls.
        max_iterations: usize = 2000 => rules::at_least_one,
    }
}

/// In a study the three estimators share one trained network.
const STREAM: Option<&str> = Some("erm");

impl Method for Erm {
    type Fit = ErmFit;

    const NAME: &'static str = "erm";
    const SUMMARY: &'static str = "the last hidden layer of a network trained on the labels";
    const ASSUMES: &'static str = "Observations are an invertible function of the latents, and labels are linear or logistic in them. With as many tasks as latents it recovers them up to a linear map.";
    const SHARED_STREAM: Option<&'static str> = STREAM;

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<ErmFit> {
        let trained = self.network().trained(data, rank, context)?;
        ErmFit::new(&trained, None, trained.report.clone(), context)
    }
}

impl Method for ErmPca {
    type Fit = ErmFit;

    const NAME: &'static str = "erm-pca";
    const SUMMARY: &'static str = "erm, then the principal components of its representation";
    const ASSUMES: &'static str = "As erm. Decorrelating leaves a rotation free, so it too recovers the latents only up to a linear map.";
    const SHARED_STREAM: Option<&'static str> = STREAM;

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<ErmFit> {
        let trained = self.network().trained(data, rank, context)?;
        let representation = Data::new(trained.examples.for_training(&trained.representation))?;
        let pca = Pca::default().fit_with(&representation, rank, context).map_err(collapsed)?;
        let axes = pca.basis().map(|basis| Affine::about(basis.transpose(), pca.intercepts()));
        ErmFit::new(&trained, axes, trained.report.clone(), context)
    }
}

impl Method for ErmIca {
    type Fit = ErmFit;

    const NAME: &'static str = "erm-ica";
    const SUMMARY: &'static str = "erm, then the independent components of its representation";
    const ASSUMES: &'static str = "As erm, with independent latents that are not Gaussian. With as many tasks as latents it recovers them up to order and scale.";
    const SHARED_STREAM: Option<&'static str> = STREAM;

    fn takes(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<ErmFit> {
        let trained = self.network().trained(data, rank, context)?;
        let representation = Data::new(trained.examples.for_training(&trained.representation))?;
        let ica = FastIca::default()
            .starts(self.starts)
            .tolerance(self.tolerance)
            .max_iterations(self.max_iterations)
            .fit_with(&representation, rank, context)
            .map_err(collapsed)?;

        let (mut report, second_step) = (trained.report.clone(), ica.report());
        if report.stop.is_ok() {
            report.stop = second_step.stop;
        }
        (report.starts, report.starts_agreeing) = (second_step.starts, second_step.starts_agreeing);
        report.record("ica_iterations", second_step.iterations as f64);
        for warning in &second_step.warnings {
            let detail = format!("FastICA of the representation: {warning}");
            report.warn(warning.kind(), Place::Whole, detail);
        }
        let unmixing = Affine::about(ica.unmixing(), ica.intercepts());
        ErmFit::new(&trained, Some(unmixing), report, context)
    }
}

/// Makes clear that a refusal of the second step is about the representation, and not the data.
fn collapsed(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Rank | ErrorKind::Data => Error::rank(format!(
            "the trained representation has collapsed; lower the rank or the weight decay ({error})"
        )),
        _ => error,
    }
}
