//! Small images of one shape, whose position, size and brightness are the latents.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Result, choices, linalg, settings};
use rand::RngExt;

use super::data_model::{DataModel, Draw, HELD_OUT_ROWS, declared_parameters, default_memory};
use super::distributions::BaseDistribution;
use super::sample::Sample;

const LATENTS: usize = 4;

/// The factor that multiplies the label weights Γ.
const LABEL_SCALE: f64 = 25.0;

/// The radius of a ring and the half-width of a square, in units of the sprite's size.
const EDGE: f64 = 1.3;

choices! {
    /// How brightness falls off from a sprite's centre.
    pub(crate) enum Renderer {
        Blob,
        Cone,
        Ring,
        Square,
    }
}

settings! {
    /// Images of a sprite, with labels 25 Γz + N(0, 1) from a standard normal Γ that is new in each replicate.
    ///
    /// The four latents are uniform on (0, 1). In 16ths of the image they set the centre's column and row
    /// (4 to 12) and the size (1.2 to 2.5), and the last sets the peak brightness (0.5 to 1).
    pub(crate) struct Sprites {
        /// The number of pixels along each edge of the square image.
        side: usize = 16 => 4..=64,
        /// The shape that is drawn. `blob` is a Gaussian blob whose standard deviation is the
        /// latent size. The others are a `cone`, a `ring`, and a `square` with soft edges.
        renderer: Renderer = Renderer::Blob,
        /// The standard deviation of the normal noise on each pixel.
        pixel_sd: f64 = 0.02 => 0.0..=100.0,
        /// The number of tasks, each of which is one column of labels.
        tasks: usize = 2 => 1..=1000,
    }
}

impl DataModel for Sprites {
    declared_parameters!();

    fn name(&self) -> &str {
        "sprites"
    }

    fn summary(&self) -> &str {
        "noisy images of one shape, whose position, size and brightness are four latents, \
            labelled by linear tasks"
    }

    fn columns(&self) -> usize {
        self.side * self.side
    }

    fn rank(&self) -> usize {
        LATENTS
    }

    fn memory(&self, rows: usize) -> f64 {
        default_memory(rows, self.columns() + 2 * self.tasks, LATENTS)
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let weights = BaseDistribution::Gaussian.matrix(LATENTS, self.tasks, &mut draw.truth_rng())
            * LABEL_SCALE;
        let rows = |n: usize, stream: u64| {
            let rng = &mut draw.rng(stream);
            let latents = Mat::from_fn(n, LATENTS, |_, _| rng.random::<f64>());
            let noise = BaseDistribution::Gaussian.matrix(n, self.columns(), rng);
            let values = Mat::from_fn(n, self.columns(), |i, pixel| {
                let z = std::array::from_fn(|a| latents[(i, a)]);
                self.brightness(z, pixel) + self.pixel_sd * noise[(i, pixel)]
            });
            let targets = linalg::product(latents.as_ref(), weights.as_ref())
                + BaseDistribution::Gaussian.matrix(n, self.tasks, rng);
            Sample::new(values).with_targets(targets).with_latents(latents)
        };
        let sample = rows(draw.n, 0).with_image_width(self.side);
        Ok(if draw.latents { sample.with_held_out(rows(HELD_OUT_ROWS, 1)) } else { sample })
    }
}

impl Sprites {
    /// Accepts any parameters, since each has its own range and no rule involves more than one.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The noise-free value of `pixel` for the latents `z`. Pixels are numbered along each row, from the top.
    /// The numbers here map the latents to the ranges that [`Sprites`] documents.
    fn brightness(&self, z: [f64; LATENTS], pixel: usize) -> f64 {
        let size = 1.2 + 1.3 * z[2];
        let height = 0.5 + 0.5 * z[3];
        // The distance of a pixel from the centre along one axis, in units of the size.
        let offset = |index: usize, latent: f64| {
            ((index as f64 + 0.5) * 16.0 / self.side as f64 - (4.0 + 8.0 * latent)) / size
        };
        let across = offset(pixel % self.side, z[0]);
        let down = offset(pixel / self.side, z[1]);
        let radius = across.hypot(down);
        let soft_box = |offset: f64| 1.0 / (1.0 + (2.0 * size * (offset.abs() - EDGE)).exp());
        height
            * match self.renderer {
                Renderer::Blob => (-0.5 * radius * radius).exp(),
                Renderer::Cone => (1.0 - radius / 2.0).max(0.0),
                Renderer::Ring => (-0.5 * (size * (radius - EDGE)).powi(2)).exp(),
                Renderer::Square => soft_box(across) * soft_box(down),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_has_the_centre_the_spread_and_the_mass_of_its_latents() {
        let model = Sprites::default();
        let moment = |of: fn(f64, f64) -> f64| -> f64 {
            let place = |index: usize| index as f64 + 0.5;
            let term = |pixel: usize| {
                of(place(pixel % 16), place(pixel / 16))
                    * model.brightness([0.25, 0.75, 0.0, 0.6], pixel)
            };
            (0..256).map(term).sum()
        };
        let mass = moment(|_, _| 1.0);
        assert!((mass / (0.8 * std::f64::consts::TAU * 1.44) - 1.0).abs() < 1e-4);
        assert!((moment(|x, _| x) / mass - 6.0).abs() < 1e-4);
        assert!((moment(|_, y| y) / mass - 10.0).abs() < 1e-4);
        assert!((moment(|x, _| (x - 6.0).powi(2)) / mass - 1.44).abs() < 1e-3);
    }
}
