//! The [`DataModel`] trait, which simulates a data set with its true latent structure, and the
//! request [`Draw`].

use std::path::Path;

use latentkit_estimators::{Catalogue, Error, ErrorKind, Estimator, Result, Setting, Settings};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::population::Population;
use super::sample::Sample;

/// The number of held-out rows that the built-in models draw, and that a program is asked for.
pub(crate) const HELD_OUT_ROWS: usize = 5000;

/// What a data model is asked for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Draw {
    /// The number of rows.
    pub n: usize,
    /// The seed of the rows.
    pub seed: u64,
    /// The seed of random true parameters. It changes with the replicate but not with n.
    pub truth_seed: u64,
    /// Whether the true latents and held-out rows will be used. The rest must not depend on this.
    pub latents: bool,
}

impl Draw {
    /// A request of which only the `truth_seed` matters.
    pub(super) fn of_truth(truth_seed: u64) -> Self {
        Self { n: 1, seed: truth_seed, truth_seed, latents: false }
    }

    /// A generator for the rows, seeded by `seed`. Each `stream` number gives an independent
    /// sequence, which is the same on every platform.
    pub fn rng(&self, stream: u64) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(stream);
        rng
    }

    /// The random stream for true parameters.
    pub fn truth_rng(&self) -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(self.truth_seed)
    }
}

/// A way of generating data with a known latent structure.
///
/// Implement the first four methods to bring your own into a study.
pub trait DataModel: Send + Sync {
    /// The name in study files.
    fn name(&self) -> &str;

    /// The number of columns, d. A model that does not know it in advance returns 0, and the
    /// columns and the rank are then read from each data set.
    fn columns(&self) -> usize;

    /// The number of latents, which is the rank that estimators are asked for.
    fn rank(&self) -> usize;

    /// One data set. It must depend on `draw` and on the model's parameters only.
    fn sample(&self, draw: &Draw) -> Result<Sample>;

    /// One line on what it generates.
    fn summary(&self) -> &str {
        ""
    }

    /// The current value of every parameter.
    fn parameters(&self) -> Settings {
        Settings::default()
    }

    /// Describes each parameter. The default takes the names, types and default values from
    /// [`parameters`](Self::parameters), and gives no range or help text.
    fn describe(&self) -> Vec<Setting> {
        Setting::inferred(&self.parameters())
    }

    /// Returns a copy of the model in which `parameters` replace the current values; see
    /// [`Settings::apply`]. It is called only if `parameters` is not empty. The default refuses
    /// them all, so a model that has parameters must override it.
    fn configured(&self, parameters: &Settings) -> Result<Box<dyn DataModel>> {
        parameters.refuse_all()?;
        Err(Error::new(ErrorKind::Unsupported, format!("`{}` has no parameters", self.name())))
    }

    /// The subspace error that `estimator` tends to as n grows, where that can be computed.
    fn limit(&self, _estimator: &dyn Estimator) -> Option<f64> {
        None
    }

    /// The limit of the subspace error when the columns grow in proportion to the rows, at the ratio that
    /// this model has with `n` rows.
    fn proportional_limit(&self, _estimator: &dyn Estimator, _n: usize) -> Option<f64> {
        None
    }

    /// The exact moments, patterns and information of a built-in model.
    #[doc(hidden)]
    fn population(&self) -> Option<&dyn Population> {
        None
    }

    /// The parameters that have no effect, given the values of the others.
    fn inactive_parameters(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// The bytes that drawing this many `rows` takes, with their truth.
    fn memory(&self, rows: usize) -> f64 {
        default_memory(rows, self.columns(), self.rank())
    }

    /// Identifies the version of the code, as [`Estimator::revision`] does.
    fn revision(&self) -> String {
        String::new()
    }

    /// Reads the files that the parameters name, relative to `folder`, and returns the model that is ready to
    /// draw. A model that needs no files returns `None`.
    fn load_files(
        &self,
        _folder: &Path,
        _estimators: &Catalogue,
    ) -> Result<Option<Box<dyn DataModel>>> {
        Ok(None)
    }
}

/// A rough estimate of the bytes needed to draw n rows of d columns at rank k.
///
/// It counts 2n(d + k) + 8d(k + 4) numbers of eight bytes. That allows for the values, weights or
/// noise, latents and a few arrays of loadings.
pub(crate) fn default_memory(rows: usize, columns: usize, rank: usize) -> f64 {
    let [n, d, k] = [rows, columns, rank].map(|count| count as f64);
    8.0 * (2.0 * n * (d + k) + 8.0 * d * (k + 4.0))
}

/// The methods of [`DataModel`] that follow from `settings!`. The model supplies `check`, for the
/// rules that join several parameters.
macro_rules! declared_parameters {
    () => {
        fn parameters(&self) -> latentkit_estimators::Settings {
            latentkit_estimators::Settings::of(self)
        }

        fn describe(&self) -> Vec<latentkit_estimators::Setting> {
            <Self as latentkit_estimators::Declared>::described().to_vec()
        }

        fn configured(
            &self,
            parameters: &latentkit_estimators::Settings,
        ) -> latentkit_estimators::Result<Box<dyn $crate::DataModel>> {
            let model = latentkit_estimators::Declared::updated(self, parameters)?;
            model.check()?;
            Ok(Box::new(model))
        }
    };
}

pub(crate) use declared_parameters;

/// The names in those (name, flag) pairs whose flag is set.
pub(crate) fn flagged_names<const N: usize>(pairs: [(&'static str, bool); N]) -> Vec<&'static str> {
    pairs.into_iter().filter_map(|(name, flag)| flag.then_some(name)).collect()
}
