//! Data like a user's own: draws from a saved model, which is then the truth.

use std::fs;
use std::path::Path;

use latentkit_estimators::{
    Catalogue, Context, Draws, Error, ErrorKind, Fit, Profile, Result, Settings, linalg,
    model_format, settings,
};
use rand::rngs::ChaCha8Rng;
use serde::Deserialize;

use super::data_model::{DataModel, Draw, TEST_ROWS, declared_parameters};
use super::sample::Sample;
use crate::hash::StableHash;

settings! {
    /// Draws from a model that `fit` saved.
    pub(crate) struct Saved {
        /// The model.json, or its folder, from the study file's own folder.
        file: String = String::new(),
        /// Blank cells as rows of the fitted data had them.
        missing: bool = false,
    }
}

impl Saved {
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// Without its file it stands in the list of models, and draws nothing.
impl DataModel for Saved {
    declared_parameters!();

    fn name(&self) -> &str {
        "saved"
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

    fn opened(&self, folder: &Path, estimators: &Catalogue) -> Result<Option<Box<dyn DataModel>>> {
        let path = Some(folder.join(&self.file))
            .filter(|path| !path.is_dir())
            .unwrap_or_else(|| folder.join(&self.file).join("model.json"));
        let open = || {
            let bytes =
                fs::read(&path).map_err(|error| Error::new(ErrorKind::Path, error.to_string()))?;
            let file = model_format::open(&bytes)?;
            let fit = estimators
                .get(file["estimator"].as_str().unwrap_or_default())?
                .load(&file["fit"].to_string())?;
            let profile = Profile::deserialize(&file["profile"]).unwrap_or_default();
            let (shape, revision) = (
                fit.draw(1, &profile, &mut Context::default().rng(0))?.loadings.shape(),
                StableHash::new()
                    .text(&format!("{}{}", file["fit"], file["profile"]))
                    .hexadecimal(),
            );
            Ok(Opened { parameters: self.clone(), fit, profile, shape, revision })
        };
        let opened = open().map_err(|error: Error| {
            Error::setting("file", format!("{}: {error}", path.display()))
        })?;
        if self.missing && !opened.profile.has_missingness(opened.shape.0) {
            return Err(Error::setting(
                "missing",
                "the model's data had no missing cells, or it was saved without their pattern",
            ));
        }
        Ok(Some(Box::new(opened)))
    }
}

struct Opened {
    parameters: Saved,
    fit: Box<dyn Fit>,
    profile: Profile,
    shape: (usize, usize),
    revision: String,
}

impl Opened {
    fn rows(&self, n: usize, has_gaps: bool, rng: &mut ChaCha8Rng) -> Result<Sample> {
        let Draws { mut values, latents, loadings, offsets, .. } =
            self.fit.draw(n, &self.profile, rng)?;
        if has_gaps {
            self.profile.apply_missingness(&mut values, rng);
        }
        let sample = Sample::new(values)
            .with_basis(linalg::orthonormal_basis(loadings.as_ref(), "the model's loadings")?)
            .with_latents(latents)
            .with_loadings(loadings);
        Ok(offsets.into_iter().fold(sample, Sample::with_offsets))
    }
}

impl DataModel for Opened {
    fn name(&self) -> &str {
        "saved"
    }

    fn columns(&self) -> usize {
        self.shape.0
    }

    fn rank(&self) -> usize {
        self.shape.1
    }

    fn parameters(&self) -> Settings {
        self.parameters.parameters()
    }

    fn revision(&self) -> String {
        self.revision.clone()
    }

    fn sample(&self, draw: &Draw) -> Result<Sample> {
        let sample = self.rows(draw.n, self.parameters.missing, &mut draw.rng(0))?;
        Ok(if draw.latents {
            sample.with_held_out(self.rows(TEST_ROWS, false, &mut draw.rng(1))?)
        } else {
            sample
        })
    }
}
