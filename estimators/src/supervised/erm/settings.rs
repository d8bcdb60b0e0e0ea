//! The settings of the ERM estimators.

use crate::core::{COUNT, POSITIVE, settings};
use crate::supervised::examples::Task;

/// The limit on the units in all hidden layers together, which keeps the weights within a gigabyte or so.
pub(super) const MAX_UNITS: u32 = 16_384;

/// Declares an estimator with the network's settings, and any of its own after them. The first rule
/// lists the network's settings, and the second expands them.
macro_rules! network_settings {
    ($(#[$attribute:meta])* pub struct $name:ident { $($own:tt)* }) => {
        network_settings! { [$(#[$attribute])*] $name [$($own)*]
            /// `regression`, `classification`, or `auto`: classification if every target is 0 or 1.
            task: Task = Task::Auto,
            /// The widths of the hidden layers before the representation, whose width is the rank; at most 16384 in all.
            widths: Vec<usize> = vec![100] => 1..=MAX_UNITS,
            /// The slope of the leaky ReLUs below 0.
            slope: f64 = 0.5 => 0.0..=1.0,
            /// Passes over the training rows. Unset, 1000 in regression and 200 in classification, or more on few rows.
            epochs: Option<usize> = None => 1..=1_000_000,
            /// The first learning rate. Unset, 0.01 in regression and 0.05 in classification.
            learning_rate: Option<f64> = None => POSITIVE,
            /// The epochs after which the learning rate is halved, again and again. Unset, 50, or if `epochs` is unset too, at least 500 steps.
            halve_every: Option<usize> = None => 1..,
            /// Rows in a batch. A last batch under a quarter of this joins the one before.
            batch_size: usize = 512 => 2..,
            /// Nesterov momentum.
            momentum: f64 = 0.9 => 0.0..1.0,
            /// Weight decay, on every parameter.
            weight_decay: f64 = 5e-4 => 0.0..,
            /// The share of the rows set aside to choose the best epoch. At 0 the training rows choose it.
            validation: f64 = 0.2 => 0.0..1.0,
            /// Train on standardised columns and targets, so that their units do not matter.
            standardize: bool = true,
            /// The standard deviation that `standardize` gives regression targets. The paper's have about 25.
            target_scale: f64 = 25.0 => POSITIVE,
        }
    };
    (
        [$($attribute:tt)*] $name:ident [$($own:tt)*]
        $(#[doc = $help:literal] $field:ident: $type:ty = $default:expr $(=> $range:expr)?,)*
    ) => {
        settings! {
            $($attribute)*
            pub struct $name { $(#[doc = $help] $field: $type = $default $(=> $range)?,)* $($own)* }
        }

        impl $name {
            /// The settings that the network's training depends on, without those of the second step.
            pub(super) fn network_settings(&self) -> Erm {
                Erm { $($field: Clone::clone(&self.$field),)* }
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
        starts: usize = 2 => COUNT,
        /// FastICA's tolerance.
        tolerance: f64 = 1e-8 => POSITIVE,
        /// The most iterations of one FastICA start. It stops sooner if it stalls.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

network_settings! {
    /// The basis of [`Erm`]'s representation in which each task uses the fewest latents.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, ErmSparse, Fit, faer::{Mat, mat}, mcc};
    /// let z = Mat::from_fn(350, 2, |i, a| (i % 5 + a * (i % 7)) as f64);
    /// let head = mat![[1.0, 0.0, -2.0, 0.0, 3.0, 0.0, 1.0], [0.0, 1.0, 0.0, 2.0, 0.0, -1.0, 1.0]];
    /// let (x, y) = (&z * mat![[1.0, 2.0], [1.0, -1.0]], &z * head);
    /// let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    /// let latents = ErmSparse::default().fit(&data, 2)?.transform(&data)?;
    /// assert!(mcc(z.as_ref(), latents.as_ref())?.mcc > 0.99);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct ErmSparse {
        /// Random starts of the search for the sparsest head.
        starts: usize = 30 => COUNT,
    }
}

network_settings! {
    /// The basis of [`Erm`]'s representation in which the rows fill the smallest box.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, ErmSupport, Fit, faer::{Mat, mat}, mcc};
    /// // Every other row lies on the box's diagonal, so the latents are correlated.
    /// let z = Mat::from_fn(700, 2, |i, a| (i / 2 / [1, 1 + 6 * (i % 2)][a] % 7) as f64);
    /// let (x, y) = (&z * mat![[1.0, 2.0], [1.0, -1.0]], &z * mat![[1.0, 0.5], [-1.0, 1.0]]);
    /// let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    /// let latents = ErmSupport::default().fit(&data, 2)?.transform(&data)?;
    /// assert!(mcc(z.as_ref(), latents.as_ref())?.mcc > 0.99);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct ErmSupport {
        /// Random starts of the search for the smallest box.
        starts: usize = 3 => COUNT,
    }
}
