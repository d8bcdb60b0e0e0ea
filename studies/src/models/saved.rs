//! A parametric bootstrap: data drawn from a saved model, which is then the truth.

use std::any::Any;
use std::fs;
use std::path::Path;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Catalogue, Context, Data, Draws, Error, ErrorKind, Fit, Jackknife, MarginalFit, PcaFit,
    Profile, Result, Settings, linalg, model_format, settings,
};
use rand::rngs::ChaCha8Rng;
use serde::Deserialize;

use super::data_model::{DataModel, Draw, HELD_OUT_ROWS, declared_parameters};
use super::information::{NoiseScales, gaussian_bound};
use super::population::{Moments, Population, no_bound};
use super::sample::Sample;

use crate::hash::StableHash;

const NAME: &str = "saved";

/// The name of a saved model in the folder of a fit.
pub(crate) const MODEL_FILE: &str = "model.json";

settings! {
    /// Draws from a model that `fit` saved.
    pub(crate) struct Saved {
        /// The path of the saved model.json, or of its folder, relative to the folder of the study
        /// file.
        file: String = String::new(),
        /// Whether cells are made missing as often as in the data to which the model was fitted. If
        /// that data had a few common patterns of missing cells, as with test booklets, those
        /// patterns are used.
        missing: bool = false,
    }
}

/// The path of the saved model that the data `model` with these `parameters` draws from, if it does.
pub(crate) fn model_path(model: &str, parameters: &Settings) -> Option<String> {
    parameters.value("file").filter(|_| model == NAME)
}

impl Saved {
    /// Accepts any parameters, since `load_files` checks them.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Until its file is loaded, the model only lists its parameters, and draws nothing.
impl DataModel for Saved {
    declared_parameters!();

    fn name(&self) -> &str {
        NAME
    }

    fn summary(&self) -> &str {
        "draws from a model that `fit` saved, which is then the truth"
    }

    fn columns(&self) -> usize {
        0
    }

    fn rank(&self) -> usize {
        0
    }

    fn sample(&self, _: &Draw) -> Result<Sample> {
        Err(Error::setting("file", "must name a model.json"))
    }

    fn load_files(
        &self,
        folder: &Path,
        estimators: &Catalogue,
    ) -> Result<Option<Box<dyn DataModel>>> {
        let mut path = folder.join(&self.file);
        if path.is_dir() {
            path.push(MODEL_FILE);
        }
        let model = LoadedModel::read(&path, self, estimators)
            .map_err(|error| Error::setting("file", format!("{}: {error}", path.display())))?;
        if self.missing && !model.profile.has_missingness(model.columns) {
            let detail =
                "the model's data had no missing cells, or it was saved without their pattern";
            return Err(Error::setting("missing", detail));
        }
        Ok(Some(Box::new(model)))
    }
}

struct LoadedModel {
    parameters: Saved,
    fit: Box<dyn Fit>,
    profile: Profile,
    columns: usize,
    rank: usize,
    /// A hash of the parts of the file that decide the draws.
    revision: String,
}

impl LoadedModel {
    /// Loads the fit in the `model.json` at `path`, and its profile: the summary of the fitted data
    /// that simulation needs. A fit that cannot simulate data is an error.
    fn read(path: &Path, parameters: &Saved, estimators: &Catalogue) -> Result<Self> {
        let bytes =
            fs::read(path).map_err(|error| Error::new(ErrorKind::Path, error.to_string()))?;
        let file = model_format::open(&bytes)?;
        let estimator = estimators.get(file["estimator"].as_str().unwrap_or_default())?;
        let fit = estimator.load(&file["fit"].to_string())?;
        let profile = Profile::deserialize(&file["profile"]).unwrap_or_default();
        // Drawing one row gives the shape, and refuses a fit that cannot draw.
        let (columns, rank) =
            fit.draw(1, &profile, &mut Context::default().rng(0))?.loadings.shape();
        let revision =
            StableHash::new().text(&format!("{}{}", file["fit"], file["profile"])).hexadecimal();
        Ok(Self { parameters: parameters.clone(), fit, profile, columns, rank, revision })
    }

    /// Simulates `n` rows from the fit, with their true latents and loadings. With
    /// `with_missing_cells`, cells are then removed in the patterns that the fitted data had.
    fn draw_rows(
        &self,
        n: usize,
        with_missing_cells: bool,
        rng: &mut ChaCha8Rng,
    ) -> Result<Sample> {
        let Draws { mut values, latents, loadings, offsets, .. } =
            self.fit.draw(n, &self.profile, rng)?;
        if with_missing_cells {
            self.profile.apply_missingness(&mut values, rng);
        }
        let mut sample = Sample::new(values)
            .with_basis(linalg::orthonormal_basis(loadings.as_ref(), "the model's loadings")?)
            .with_latents(latents)
            .with_loadings(loadings);
        sample.offsets = offsets;
        Ok(sample)
    }
}

/// A model whose rows have the covariance LLᵀ + Ψ, for a diagonal Ψ.
struct FactorModel {
    loadings: Mat<f64>,
    noise_variances: Vec<f64>,
    scales: NoiseScales,
}

impl LoadedModel {
    /// The model as complete rows of Gaussian noise about linear factors, if it is that.
    fn as_factor_model(&self) -> Option<FactorModel> {
        if self.parameters.missing || self.fit.traits().is_robust {
            return None;
        }
        let row = self.fit.draw(1, &self.profile, &mut Context::default().rng(0)).ok()?;
        let loadings = row.loadings;
        if let Some(pca) = (&*self.fit as &dyn Any).downcast_ref::<PcaFit>() {
            let unexplained = pca.total_variance() - pca.variances().iter().sum::<f64>();
            let noise = unexplained.max(0.0) / (self.columns - self.rank).max(1) as f64;
            return Some(FactorModel {
                loadings,
                noise_variances: vec![noise; self.columns],
                scales: NoiseScales::Common,
            });
        }
        let variances = self.fit.unique_variances(&Data::new(row.values.as_ref()).ok()?).ok()??;
        let noise_variances = variances.iter().map(|variance| variance.max(0.0)).collect();
        Some(FactorModel { loadings, noise_variances, scales: NoiseScales::ByColumn })
    }
}

impl Population for LoadedModel {
    fn moments(&self, _: u64) -> Option<Moments> {
        let FactorModel { loadings, noise_variances, .. } = self.as_factor_model()?;
        let mut covariance = linalg::product(loadings.as_ref(), loadings.transpose());
        noise_variances.iter().enumerate().for_each(|(j, variance)| covariance[(j, j)] += variance);
        let means = self.fit.decode(&Data::new(Mat::zeros(1, self.rank).as_ref()).ok()?).ok()?;
        Some(Moments { means: means.row(0).iter().copied().collect(), covariance })
    }

    fn bound(&self, truth_seed: u64, effort: usize) -> Result<Mat<f64>> {
        if !(&*self.fit as &dyn Any).is::<MarginalFit>() {
            let model = self
                .as_factor_model()
                .ok_or_else(|| no_bound("the saved model has no likelihood for these rows"))?;
            return gaussian_bound(model.loadings.as_ref(), &[model.noise_variances], model.scales);
        }
        // On rows that were drawn from it, the influences of a maximum-likelihood fit are the efficient ones.
        let sample = self.draw_rows(
            effort,
            self.parameters.missing,
            &mut Draw::of_truth(truth_seed).rng(0),
        )?;
        let mut data = Data::new(sample.values())?;
        if let Some(offsets) = sample.offsets() {
            data = data.with_offsets(offsets)?;
        }
        let jackknife = Jackknife::new(&*self.fit, &data, &Context::default().with_threads(1))?;
        Ok(jackknife.covariance_root()? * (effort as f64).sqrt())
    }
}

impl DataModel for LoadedModel {
    fn name(&self) -> &str {
        NAME
    }

    fn columns(&self) -> usize {
        self.columns
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn parameters(&self) -> Settings {
        self.parameters.parameters()
    }

    fn population(&self) -> Option<&dyn Population> {
        Some(self)
    }

    fn revision(&self) -> String {
        self.revision.clone()
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let sample = self.draw_rows(draw.n, self.parameters.missing, &mut draw.rng(0))?;
        if !draw.latents {
            return Ok(sample);
        }
        Ok(sample.with_held_out(self.draw_rows(HELD_OUT_ROWS, false, &mut draw.rng(1))?))
    }
}
