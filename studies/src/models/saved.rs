//! A parametric bootstrap: data drawn from a saved model, which is then the truth.

use std::fs;
use std::path::Path;

use latentkit_estimators::{
    Catalogue, Context, Draws, Error, ErrorKind, Fit, Profile, Result, Settings, linalg,
    model_format, settings,
};
use rand::rngs::ChaCha8Rng;
use serde::Deserialize;

use super::data_model::{DataModel, Draw, HELD_OUT_ROWS, declared_parameters};
use super::sample::Sample;
use crate::design::Cell;
use crate::hash::StableHash;

const NAME: &str = "saved";

/// The name of a saved model in the folder of a fit.
pub(crate) const MODEL_FILE: &str = "model.json";

settings! {
    /// Draws from a model that `fit` saved.
    pub(crate) struct Saved {
        /// The model.json, or its folder, relative to the study file's folder.
        file: String = String::new(),
        /// Give the rows the patterns of missing cells that the fitted data had.
        missing: bool = false,
    }
}

/// The path of the saved model that `cell` draws from, as it is written, if it draws from one.
pub(crate) fn model_path_in(cell: &Cell) -> Option<String> {
    cell.parameters.value("file").filter(|_| cell.model == NAME)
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
