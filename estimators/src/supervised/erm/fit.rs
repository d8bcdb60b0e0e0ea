//! A trained network, as it is stored and applied.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::training::Trained;
use crate::interface::estimator::Stored;
use crate::supervised::Task;
use crate::supervised::affine::{Affine, Scaling, by_blocks, map_cells};
use crate::supervised::head::{Head, mean};
use crate::{Accepts, Context, Data, Fit, Report, Result, Table};

/// The network up to its representation, in double precision and with its batch norms folded in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Encoder {
    pub scaling: Scaling,
    /// A leaky ReLU follows each.
    pub layers: Vec<Affine>,
    pub slope: f64,
}

impl Encoder {
    /// The width of the representation, if the layers fit together.
    fn width(&self) -> Option<usize> {
        let through = |width, layer: &Affine| layer.takes(width).then(|| layer.outputs());
        self.layers.iter().try_fold(self.scaling.columns(), through)
    }

    pub(super) fn encode(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        by_blocks(rows, self.width().unwrap_or(0), |block| {
            self.layers.iter().fold(self.scaling.apply(block), |values, layer| {
                let mut values = layer.apply(values.as_ref());
                map_cells(&mut values, |_, value| value.max(self.slope * value));
                values
            })
        })
    }
}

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
        let head = match &unmixed {
            Some(components) => Head::fit(components, examples, context)?,
            None => trained.head.clone(),
        };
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
    fn report(&self) -> &Report {
        &self.report
    }

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Accepts::default().check_new_rows("erm", rows, self.encoder.scaling.columns())?;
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

    fn save(&self) -> Result<String> {
        self.to_json()
    }
}

impl Stored for ErmFit {
    fn is_whole(&self) -> bool {
        let fits = |width: usize| {
            self.unmixing.iter().all(|map| map.takes(width) && map.outputs() == width)
                && self.head.map.takes(width)
        };
        self.encoder.scaling.is_whole()
            && !self.encoder.layers.is_empty()
            && self.encoder.width().is_some_and(fits)
    }
}
