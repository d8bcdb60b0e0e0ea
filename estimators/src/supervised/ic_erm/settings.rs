//! The settings of IC-ERM.

use super::dependence::FEATURES;
use crate::core::{Auto, Interval, POSITIVE, Size, choices, settings};
use crate::supervised::examples::Task;
use crate::supervised::memory;

/// No encoder is deeper than this.
const DEPTH_BOUND: u32 = 64;

choices! {
    /// The nonlinearity between the affine layers of [`IcErm`]'s encoder.
    pub enum EncoderLayer {
        /// Whichever of the others gains most on the validation rows.
        Auto,
        /// A smooth leaky ReLU in each unit, with learned slopes.
        Bends,
        /// A smooth monotone function in each unit, composed of several smooth leaky ReLUs.
        Curves,
        /// Affine coupling layers, in which half of the units shift and scale the other half.
        Couplings,
    }
}

settings! {
    /// An invertible encoder trained to predict the targets from independent components.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, IcErm, faer::Mat, mcc};
    /// let z = Mat::from_fn(1147, 2, |i, a| (i % [31, 37][a]) as f64 / 15.0 - 1.0);
    /// let leaky = |h: f64| h.max(0.2 * h);
    /// let x = Mat::from_fn(1147, 2, |i, j| leaky(z[(i, 0)] + [0.8, -0.6][j] * z[(i, 1)]));
    /// let y = Mat::from_fn(1147, 1, |i, _| z[(i, 0)] + z[(i, 1)]);
    /// let data = Data::new(x.as_ref())?.with_targets(y.as_ref())?;
    /// let fit = IcErm::default().fit(&data, 2)?;
    /// let latents = fit.transform(&data)?;
    /// assert!(mcc(z.as_ref(), latents.as_ref())?.mcc > 0.99);
    /// assert!((fit.inverse_transform(&Data::new(latents.as_ref())?)? - &x).norm_max() < 1e-9);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct IcErm {
        /// The kind of prediction task: `regression` or `classification`. `auto` is
        /// `classification` if the targets are classes or are all 0 or 1, and `regression`
        /// otherwise.
        task: Task = Task::Auto,
        /// The weight λ of the independence term in the objective, relative to the prediction loss.
        lambda: f64 = 1.0 => 1e-6..=1e6,
        /// Whether the labels are used to train the encoder. If false, the encoder is trained on
        /// the observations alone, and only the final linear predictor is fitted to the labels.
        labels: bool = true,
        /// Whether to use the variant for a single task. It assumes that the latents all have the
        /// same distribution, and that their sum predicts the target.
        single_task: bool = false,
        /// The kind of nonlinear layer in the encoder. `bends` uses smooth leaky ReLUs, `curves`
        /// uses monotone functions, and `couplings` uses affine coupling layers. `auto` chooses by
        /// the objective on the validation rows.
        layer: EncoderLayer = EncoderLayer::Auto,
        /// The number of nonlinear layers in the encoder. If it is not set, it is chosen by the
        /// objective on the validation rows, up to `max_depth`.
        depth: Option<usize> = None => ..=DEPTH_BOUND,
        /// The maximum number of nonlinear layers that is tried when `depth` is not set.
        max_depth: usize = 12 => 1..=DEPTH_BOUND,
        /// The improvement that justifies a deeper encoder. The validation objective must fall by
        /// at least `tolerance` × `lambda` × k, where k is the number of latents. A larger
        /// improvement is required if the latents are discrete.
        tolerance: f64 = 0.004 => 0.0..,
        /// The number of training runs, of which the one with the lowest validation objective is
        /// kept. `auto` makes one run, and up to three more if that run fails. A run has failed if
        /// its latents are dependent, or if the labels are not linear in them.
        starts: Auto<usize> = Auto(None) => 1..=1000,
        /// The number of training epochs after each layer is added. If it is not set, it is enough
        /// for 1000 gradient steps, and at least 15.
        epochs: Option<usize> = None => 1..=1_000_000,
        /// The peak learning rate of the Adam optimiser.
        learning_rate: f64 = 0.05 => POSITIVE,
        /// The number of rows in a mini-batch.
        batch_size: usize = 256 => 2..,
        /// The standard deviation of the noise that is added to the standardised latents during
        /// training. It must be positive if the latents are discrete.
        noise: f64 = 0.05 => 0.0..1.0,
        /// When the rank is below the number of columns, an autoencoder reduces the dimension.
        /// These are the widths of the hidden layers on each side of its bottleneck.
        autoencoder_widths: Vec<usize> = vec![96, 96] => 1..=2048,
        /// The number of random starting points for the autoencoder that reduces the dimension. The
        /// best two are trained further, and the validation rows decide between them.
        autoencoder_starts: usize = 8 => 1..=1000,
        /// The number of gradient steps, of 128 rows each, from each starting point of the
        /// autoencoder. The default is 5000 steps. That number is adjusted so that training makes
        /// between 10 and 300 passes over the rows.
        autoencoder_steps: Option<usize> = None => 1..=100_000_000,
        /// The fraction of the rows that is held out to choose the depth and the training run, and
        /// to measure the dependence between the latents.
        validation: f64 = 0.2 => Interval::open(0.0, 1.0),
    }
}

impl IcErm {
    /// The largest number of nonlinear layers in the encoder: `depth` if it is set, or else
    /// `max_depth`.
    pub(super) fn depth_limit(&self) -> usize {
        self.depth.unwrap_or(self.max_depth)
    }

    /// The number of starts that run whatever their outcome.
    pub(super) fn first_starts(&self) -> usize {
        self.starts.0.unwrap_or(1)
    }

    /// Estimates the bytes that training needs beyond those of any fit.
    pub(super) fn training_memory(&self, size: Size) -> f64 {
        let layers = |widths: &[usize]| memory::layer_bytes(widths, self.batch_size, size.rows);
        // Each nonlinear layer stands between two affine ones, and a coupling has a small network of its own.
        let encoder = layers(&vec![size.rank; 2 * self.depth_limit() + 2]);
        let widths = [&[size.columns], self.autoencoder_widths.as_slice(), &[size.rank]].concat();
        let autoencoders = if size.rank < size.columns { self.autoencoder_starts } else { 0 };
        let hsic_gram = size_of::<f64>() as f64 * (FEATURES as f64 * size.rank as f64).powi(2);
        let parallel_runs = size.threads.clamp(1, self.first_starts()) as f64;
        parallel_runs * (memory::example_bytes(size) + encoder)
            + autoencoders as f64 * layers(&widths)
            + hsic_gram
    }

    /// The weight of the task loss in the objective task loss / λ − log density of x. It is 1/λ, or
    /// 0 if `labels` is off.
    pub(super) fn label_weight(&self) -> f64 {
        if self.labels { self.lambda.recip() } else { 0.0 }
    }
}
