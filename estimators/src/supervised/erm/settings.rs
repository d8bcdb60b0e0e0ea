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
            /// The kind of prediction task: `regression` or `classification`. `auto` is `classification` if the targets are classes or are all 0 or 1, and `regression` otherwise.
            task: Task = Task::Auto,
            /// The widths of all hidden layers but the last, which has one unit per latent. They may sum to at most 16384.
            widths: Vec<usize> = vec![100] => 1..=MAX_UNITS,
            /// The slope of the leaky ReLU activation for negative inputs.
            slope: f64 = 0.5 => 0.0..=1.0,
            /// The number of passes over the training rows. If it is not set, it is 1000 for regression and 200 for classification, or more if there are few rows.
            epochs: Option<usize> = None => 1..=1_000_000,
            /// The initial learning rate. If it is not set, it is 0.01 for regression and 0.05 for classification.
            learning_rate: Option<f64> = None => POSITIVE,
            /// The number of epochs between successive halvings of the learning rate. The default is 50. With under about 5,800 rows it is larger, unless you set `epochs`.
            halve_every: Option<usize> = None => 1..,
            /// The number of rows in a mini-batch.
            batch_size: usize = 512 => 2..,
            /// The coefficient of Nesterov momentum in stochastic gradient descent.
            momentum: f64 = 0.9 => 0.0..1.0,
            /// The coefficient of weight decay (an L2 penalty), which applies to every parameter.
            weight_decay: f64 = 5e-4 => 0.0..,
            /// The fraction of the rows that is held out to choose the best epoch. If it is 0, the training rows are used for that choice.
            validation: f64 = 0.2 => 0.0..1.0,
            /// Whether to standardise the columns and the targets for training, so that their units do not matter.
            standardize: bool = true,
            /// The standard deviation to which `standardize` scales regression targets. The targets in Ahuja et al. (2022) have a standard deviation of about 25.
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
        /// The number of random starting points for the FastICA step.
        starts: usize = 2 => COUNT,
        /// The convergence tolerance of the FastICA step.
        tolerance: f64 = 1e-8 => POSITIVE,
        /// The maximum number of FastICA iterations from each starting point. FastICA stops earlier if it makes no more progress.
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
        /// The number of random starting points in the search for the basis in which the tasks' coefficients are sparsest.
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
        /// The number of random starting points in the search for the basis in which the rows have the smallest bounding box.
        starts: usize = 3 => COUNT,
    }
}
