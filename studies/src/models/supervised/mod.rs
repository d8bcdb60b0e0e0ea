//! Independent latents, mixed by a network and labelled by linear tasks (Ahuja et al., 2022).

mod latents;
mod mixing;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, choices, linalg, settings};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::data_model::{DataModel, Draw, TEST_ROWS, declared_parameters, idle_among};
use super::sample::Sample;
use latents::Latent;
use mixing::{Activation, Mixing};

choices! {
    /// The kind of the labels.
    pub(crate) enum LabelKind {
        Regression,
        Classification,
    }
}

choices! {
    /// Where the factor in front of Γ comes from.
    pub(crate) enum Scales {
        /// The code that the authors released, which their figures come from.
        Code,
        /// The paper's text.
        Text,
    }
}

choices! {
    /// The entries of Γ.
    pub(crate) enum HeadWeights {
        Random,
        Ones,
    }
}

settings! {
    /// x = g(z) and labels from cΓz, with a g and a Γ that are new in each replicate.
    pub(crate) struct Supervised {
        /// Latents, and columns.
        dim: usize = 16 => 1..=500,
        /// Label columns. Unset, as many as `dim`.
        tasks: Option<usize> = None => 1..=1000,
        /// `regression`: y = cΓz + noise. `classification`: y is 0 or 1 with logit cΓz.
        task: LabelKind = LabelKind::Regression,
        /// The latents' shape: binary, uniform, laplace, gaussian, correlated (uniform, but dependent) or polynomial.
        latent: Latent = Latent::Binary,
        /// Every latent's mean. With the default standard deviation, binary latents are 0 or 1.
        latent_mean: f64 = 0.5 => -1e6..=1e6,
        /// Every latent's standard deviation.
        latent_sd: f64 = 0.5 => 1e-6..=1e6,
        /// The correlation of the Gaussian copula that joins correlated latents.
        correlation: f64 = 0.7 => 0.0..1.0,
        /// The coefficients of t, t², … in the log density of polynomial latents, on [−1, 1] before they are scaled.
        log_density: Vec<f64> = vec![-3.0, 0.0, 4.0] => -20.0..=20.0,
        /// Square layers in g. Each is the best conditioned of 2000 with uniform entries and unit columns.
        layers: usize = 2 => 1..=20,
        /// Between the layers: `leaky-relu`, of slope 0.2, or `twist`, which turns each pair of coordinates by ln(1 + its squared length).
        activation: Activation = Activation::LeakyRelu,
        /// Γ's entries: `random` (standard normal) or `ones`.
        head: HeadWeights = HeadWeights::Random,
        /// c in regression and in classification: 50/√d and √(10/d) as in the authors' `code`, or 1 and 10 as in their `text`.
        scales: Scales = Scales::Code,
        /// The standard deviation of the normal noise on regression labels.
        noise_sd: f64 = 1.0 => 0.0..=1e12,
    }
}

impl DataModel for Supervised {
    declared_parameters!();

    fn name(&self) -> &str {
        "supervised"
    }

    fn summary(&self) -> &str {
        "x = g(z): latents under an invertible network, labelled by linear or logistic tasks"
    }

    fn columns(&self) -> usize {
        self.dim
    }

    fn rank(&self) -> usize {
        self.dim
    }

    fn idle(&self) -> Vec<&'static str> {
        idle_among([
            ("correlation", self.latent != Latent::Correlated || self.dim == 1),
            ("log_density", self.latent != Latent::Polynomial),
            ("activation", self.layers == 1),
            ("noise_sd", self.task == LabelKind::Classification),
        ])
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let mut truth = draw.truth_rng();
        let mixing = Mixing::draw(self.dim, self.layers, self.activation, &mut truth)?;
        let weights =
            Mat::from_fn(self.dim, self.tasks.unwrap_or(self.dim), |_, _| match self.head {
                HeadWeights::Random => self.factor() * truth.sample::<f64, _>(StandardNormal),
                HeadWeights::Ones => self.factor(),
            });
        let rows = |n: usize, stream: u64| self.rows(&mixing, &weights, n, &mut draw.rng(stream));
        Ok(match draw.latents {
            true => rows(draw.n, 0).with_held_out(rows(TEST_ROWS, 1)),
            false => rows(draw.n, 0),
        })
    }
}

impl Supervised {
    fn check(&self) -> Result<()> {
        if self.log_density.len() > 20 {
            return Err(Error::setting("log_density", "must be at most 20 numbers"));
        }
        if self.activation == Activation::Twist && self.dim < 2 {
            return Err(Error::setting(
                "activation",
                "`twist` turns pairs, so `dim` must be at least 2",
            ));
        }
        Ok(())
    }

    /// c
    fn factor(&self) -> f64 {
        let d = self.dim as f64;
        match (self.scales, self.task) {
            (Scales::Code, LabelKind::Regression) => 50.0 / d.sqrt(),
            (Scales::Code, LabelKind::Classification) => (10.0 / d).sqrt(),
            (Scales::Text, LabelKind::Regression) => 1.0,
            (Scales::Text, LabelKind::Classification) => 10.0,
        }
    }

    /// n rows, given the d × k `weights` cΓᵀ.
    fn rows(&self, mixing: &Mixing, weights: &Mat<f64>, n: usize, rng: &mut ChaCha8Rng) -> Sample {
        let standard = self.latent.draw((n, self.dim), self.correlation, &self.log_density, rng);
        let latents =
            Mat::from_fn(n, self.dim, |i, j| self.latent_mean + self.latent_sd * standard[(i, j)]);
        let signal = linalg::product(latents.as_ref(), weights.as_ref());
        let label = |i: usize, j: usize| match self.task {
            LabelKind::Regression => {
                signal[(i, j)] + self.noise_sd * rng.sample::<f64, _>(StandardNormal)
            }
            LabelKind::Classification => {
                f64::from(rng.random::<f64>() < 1.0 / (1.0 + (-signal[(i, j)]).exp()))
            }
        };
        let targets = Mat::from_fn(n, weights.ncols(), label);
        Sample::new(mixing.apply(latents.as_ref())).with_targets(targets).with_latents(latents)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRAW: Draw = Draw { n: 4000, seed: 1, truth_seed: 2, latents: true };

    fn summing() -> Supervised {
        Supervised::default().dim(4).tasks(Some(1)).head(HeadWeights::Ones)
    }

    #[test]
    fn regression_labels_follow_either_reading_of_the_scales() {
        for (scales, factor) in [(Scales::Code, 25.0), (Scales::Text, 1.0)] {
            let sample = summing().scales(scales).sample(&DRAW).unwrap();
            for part in [&sample, sample.held_out().unwrap()] {
                let (z, y) = (part.latents().unwrap(), part.targets().unwrap());
                assert!(z.row_iter().all(|row| row.iter().all(|&z| z == 0.0 || z == 1.0)));
                let squares: f64 =
                    (0..z.nrows()).map(|i| (y[(i, 0)] - factor * z.row(i).sum()).powi(2)).sum();
                assert!((squares / z.nrows() as f64 - 1.0).abs() < 0.08);
            }
        }
    }

    #[test]
    fn class_labels_have_the_stated_logits() {
        let sample = summing().task(LabelKind::Classification).sample(&DRAW).unwrap();
        let (z, y) = (sample.latents().unwrap(), sample.targets().unwrap());
        let labels: Vec<f64> =
            (0..DRAW.n).filter(|&i| z.row(i).sum() == 1.0).map(|i| y[(i, 0)]).collect();
        let share = labels.iter().sum::<f64>() / labels.len() as f64;
        assert!((share - 1.0 / (1.0 + (-2.5_f64.sqrt()).exp())).abs() < 0.04);
    }

    #[test]
    fn the_held_out_rows_share_the_mixing() {
        let sample = summing().sample(&DRAW).unwrap();
        let held_out = sample.held_out().unwrap();
        let first = sample.latents().unwrap().row(0);
        let twin = held_out.latents().unwrap().row_iter().position(|row| row == first).unwrap();
        assert!((sample.values().row(0) - held_out.values().row(twin)).norm_max() < 1e-14);
    }
}
