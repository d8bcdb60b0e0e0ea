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
        /// `regression`, `classification`, or `auto`: classification if every target is 0 or 1.
        task: Task = Task::Auto,
        /// λ, the weight of independence against the task loss.
        lambda: f64 = 1.0 => 1e-6..=1e6,
        /// Train on the labels. Without them the encoder sees x alone, and only the head is fitted to them.
        labels: bool = true,
        /// The form for one task: the latents share one distribution, and their sum predicts the target.
        single_task: bool = false,
        /// The encoder's nonlinearity: `bends` (smooth leaky ReLUs), `curves` (monotone functions), `couplings` (affine coupling layers), or `auto`, which lets the validation objective choose.
        layer: EncoderLayer = EncoderLayer::Auto,
        /// Nonlinear layers in the encoder. Unset, the validation objective chooses up to `max_depth`.
        depth: Option<usize> = None => ..=DEPTH_BOUND,
        /// The most nonlinear layers that are tried when `depth` is unset.
        max_depth: usize = 12 => 1..=DEPTH_BOUND,
        /// A deeper encoder is kept if it lowers the validation objective by λ times this for each latent; discrete latents ask more.
        tolerance: f64 = 0.004 => 0.0..,
        /// Training runs. The one with the least validation objective is kept. `auto` makes one, and up to three more while the latents are dependent or the labels are not linear in them.
        starts: Auto<usize> = Auto(None) => 1..=1000,
        /// Epochs after each layer is added. Unset, enough for 1000 steps, and at least 15.
        epochs: Option<usize> = None => 1..=1_000_000,
        /// Adam's peak learning rate.
        learning_rate: f64 = 0.05 => POSITIVE,
        /// Rows in a batch. A last batch under a quarter of this joins the one before.
        batch_size: usize = 256 => 2..,
        /// The standard deviation of the noise on the standardised latents in training. Discrete latents need it.
        noise: f64 = 0.05 => 0.0..1.0,
        /// With fewer latents than columns, the widths of the hidden layers on each side of the autoencoder's code.
        autoencoder_widths: Vec<usize> = vec![96, 96] => 1..=2048,
        /// The autoencoder's random starts. The best two are trained on, and the validation rows choose between them.
        autoencoder_starts: usize = 8 => 1..=1000,
        /// Steps of 128 rows in each start of the autoencoder. Unset, 5000, and from 10 to 300 epochs.
        autoencoder_steps: Option<usize> = None => 1..=100_000_000,
        /// The share of the rows set aside to choose the depth and the start, and to measure dependence.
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
