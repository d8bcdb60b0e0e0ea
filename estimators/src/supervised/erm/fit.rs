//! A trained network, as it is stored and applied.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use super::training::Trained;
use crate::interface::{
    Accepts, Context, Data, Fit, Report, Result, Stop, Stored, Table, stored_parts,
};
use crate::supervised::affine::Affine;
use crate::supervised::examples::Task;
use crate::supervised::head::{Head, mean};

/// A fitted [`Erm`](super::Erm), [`ErmPca`](super::ErmPca) or [`ErmIca`](super::ErmIca).
///
/// [`Fit::transform`] gives the latents of new rows, and [`Fit::predict`] their labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErmFit {
    report: Report,
    encoder: Encoder,
    /// PCA's or FastICA's map of the representation.
    unmixing: Option<Affine>,
    head: Head,
}

impl ErmFit {
    /// The network as it was trained, or else with `unmixing` after it and a head fitted anew.
    pub(super) fn new(
        trained: &Trained,
        unmixing: Option<Affine>,
        mut report: Report,
        context: &Context,
    ) -> Result<Self> {
        let Trained { examples, representation, .. } = trained;
        let unmixed = unmixing.as_ref().map(|map| map.apply(representation.as_ref()));
        let (head, stop) = match &unmixed {
            Some(components) => Head::fit(components, examples, context)?,
            None if !examples.softmaxes().is_empty() => {
                Head::fit(representation, examples, context)?
            }
            None => (trained.head.clone(), Stop::Exact),
        };
        report.add_step("the label head", stop);
        let components = unmixed.as_ref().unwrap_or(representation);
        let targets = examples.for_training(&examples.targets);
        report.objective = Some(mean(&head.losses(examples.for_training(components), targets)));
        head.record(components, examples, &mut report);
        Ok(Self { report, encoder: trained.encoder.clone(), unmixing, head })
    }

    /// Whether the targets were taken as regression or as classification.
    pub fn task(&self) -> Task {
        self.head.task()
    }

    /// The tasks × k weights of the latents in the predicted means or logits.
    pub fn head_weights(&self) -> MatRef<'_, f64> {
        self.head.map.weights.as_ref()
    }

    /// Each task's intercept.
    pub fn head_intercepts(&self) -> &[f64] {
        &self.head.map.intercepts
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

    fn tables(&self, _data: &Data<'_>) -> Result<Vec<Table>> {
        Ok(vec![self.head.table()])
    }
}

impl Stored for ErmFit {
    fn is_whole(&self) -> bool {
        let fits = |width: usize| {
            self.unmixing.iter().all(|map| map.takes(width) && map.outputs() == width)
                && self.head.takes(width)
        };
        self.encoder.scaling.is_whole()
            && !self.encoder.layers.is_empty()
            && self.encoder.width().is_some_and(fits)
    }
}
