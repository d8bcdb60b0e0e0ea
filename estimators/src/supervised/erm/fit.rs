//! A trained network, as it is stored and applied.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use super::training::Trained;
use super::whitening::Whitening;
use crate::core::{
    Accepts, Context, Data, Fit, FitTraits, Report, Result, Stop, Stored, Table, stored_parts,
};
use crate::supervised::affine::{Affine, ScaleShift};
use crate::supervised::head::{Head, mean};

/// A fitted [`Erm`](super::Erm), or any of the estimators that change the basis of its representation.
///
/// [`Fit::transform`] gives the latents of new rows, and [`Fit::predict`] their labels. The table
/// `head` of [`Fit::tables`] holds each task's intercept and weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErmFit {
    report: Report,
    encoder: Encoder,
    /// The map from the encoder's output to the latents, if there is a second step.
    unmixing: Option<Affine>,
    head: Head,
}

impl ErmFit {
    /// Builds the fit whose latents are the trained representation, after `unmixing` if there is one.
    pub(super) fn new(
        trained: &Trained,
        unmixing: Option<Affine>,
        report: Report,
        context: &Context,
    ) -> Result<Self> {
        let encoder = trained.encoder.clone();
        Self::finish(trained, encoder, &trained.representation, unmixing, report, context)
    }

    /// Builds the fit whose latents are `unmixing` times the whitened representation. They are scaled
    /// to variance 1, and put in descending order of their weight in the labels.
    pub(super) fn from_whitened(
        trained: &Trained,
        whitening: Whitening,
        unmixing: MatRef<'_, f64>,
        report: Report,
        context: &Context,
    ) -> Result<Self> {
        let Whitening { encoder, encoded, map } = whitening;
        let to_unit_variance = |i: usize| ScaleShift::from_scale(unmixing.row(i).norm_l2().recip());
        let map = map.then(&Affine::linear(unmixing).rescale_outputs(to_unit_variance));
        let (head, _) = Head::fit(&map.apply(encoded.as_ref()), &trained.examples, context)?;
        let map = map.then(&Affine::signed_permutation(&head.canonical_order(&trained.examples)?));
        Self::finish(trained, encoder, &encoded, Some(map), report, context)
    }

    /// Builds the fit whose latents are `encoded`, the output of `encoder` for every example, after
    /// `unmixing` if there is one. It adds the head's training loss and validation scores to
    /// `report`.
    ///
    /// The network's own head is kept, unless the latents are unmixed or the targets have a one-hot
    /// group, which needs a softmax. The head is then fitted anew.
    fn finish(
        trained: &Trained,
        encoder: Encoder,
        encoded: &Mat<f64>,
        unmixing: Option<Affine>,
        mut report: Report,
        context: &Context,
    ) -> Result<Self> {
        let examples = &trained.examples;
        let unmixed = unmixing.as_ref().map(|map| map.apply(encoded.as_ref()));
        let latents = unmixed.as_ref().unwrap_or(encoded);
        let (head, stop) = if unmixing.is_none() && examples.one_hot_groups().is_empty() {
            (trained.head.clone(), Stop::Exact)
        } else {
            Head::fit(latents, examples, context)?
        };
        report.add_step("the label head", stop);
        let losses = head.losses(examples.training(latents), examples.training(&examples.targets));
        report.objective = Some(mean(&losses));
        head.record_validation(latents, examples, &mut report)?;
        Ok(Self { report, encoder, unmixing, head })
    }
}

impl Fit for ErmFit {
    stored_parts!(;);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Accepts::default().check_new_rows(rows, self.encoder.scaling.columns())?;
        let representation = self.encoder.encode(rows.values());
        Ok(match &self.unmixing {
            Some(map) => map.apply(representation.as_ref()),
            None => representation,
        })
    }

    fn predict(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.head.predict(self.transform(rows)?.as_ref()))
    }

    fn traits(&self) -> FitTraits {
        FitTraits { classifies: self.head.is_classification, ..FitTraits::default() }
    }

    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        Ok(vec![self.head.table()])
    }
}

impl Stored for ErmFit {
    fn is_valid(&self) -> bool {
        let Some(width) = self.encoder.output_width() else { return false };
        let is_head_valid = match &self.unmixing {
            Some(map) => map.is_valid(width) && self.head.is_valid(map.outputs()),
            None => self.head.is_valid(width),
        };
        self.encoder.scaling.is_valid() && !self.encoder.layers.is_empty() && is_head_valid
    }
}
