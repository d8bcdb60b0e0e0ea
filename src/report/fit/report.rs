//! Gathers what the report of a fit is made from.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Agreement, Context, Result, RotationScale, Uncertainty, Warning};

use crate::model_file::Model;
use crate::pipeline::{Colouring, Prepared};

/// The summary, warnings, tables and figures of a fit.
#[derive(Clone, Copy)]
pub struct FitReport<'a> {
    pub(super) model: &'a Model,
    pub(super) data: &'a Prepared<'a>,
    pub(super) uncertainty: Option<&'a Uncertainty>,
    pub(super) agreement: Option<&'a Agreement>,
    pub(super) colouring: Option<&'a Colouring>,
    /// Names for the rows in a figure, in place of the data's ids.
    pub(super) row_names: &'a [String],
    /// The width in pixels, if the rows are images.
    pub(super) image_width: Option<usize>,
    /// A warning about the imputed cells, if those are written.
    pub(crate) imputation_warning: Option<&'a Warning>,
}

impl<'a> FitReport<'a> {
    /// Makes the report on `model`, which was fitted to `data`. `uncertainty` is the result of [`Model::resample`].
    pub fn new(
        model: &'a Model,
        data: &'a Prepared<'a>,
        uncertainty: Option<&'a Uncertainty>,
    ) -> Self {
        Self {
            model,
            data,
            uncertainty,
            agreement: None,
            colouring: None,
            row_names: &[],
            image_width: None,
            imputation_warning: None,
        }
    }

    /// Adds the result of [`Model::agreement`].
    #[must_use]
    pub fn with_agreement(self, agreement: Option<&'a Agreement>) -> Self {
        Self { agreement, ..self }
    }

    /// Colours the scores by these groups. The default is the data's first categorical column.
    #[must_use]
    pub fn with_colouring(self, colouring: Option<&'a Colouring>) -> Self {
        Self { colouring, ..self }
    }

    /// Names the rows in a biplot. The default is the data's ids.
    #[must_use]
    pub fn with_row_names(self, row_names: &'a [String]) -> Self {
        Self { row_names, ..self }
    }

    /// Declares that the rows are images of this width, which adds a figure of latent traversals.
    #[must_use]
    pub fn with_image_width(self, image_width: Option<usize>) -> Self {
        Self { image_width, ..self }
    }

    /// Computes the scores of the rows. A covariance matrix has none.
    pub(super) fn scores(&self, context: &Context) -> Result<Option<Mat<f64>>> {
        if self.data.preparation.covariance {
            Ok(None)
        } else {
            self.model.scores(self.data, context).map(Some)
        }
    }

    /// Returns the scale of the loadings that were rotated, and the alternative, as values of the
    /// setting `rotate_on`: `slopes` for raw loadings, or `standardized`.
    ///
    /// Returns `None` if the model is not rotated, or if the fit offers no such choice.
    pub(super) fn rotation_scales(&self) -> Option<(&'static str, &'static str)> {
        self.model.rotated()?;
        match self.model.fit.traits().rotation_scale {
            RotationScale::Slopes => Some(("slopes", "standardized")),
            RotationScale::Standardized(_) => Some(("standardized", "slopes")),
            _ => None,
        }
    }
}
