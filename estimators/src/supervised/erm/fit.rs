//! A trained network, as it is stored and applied.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use super::training::Trained;
use super::white::White;
use crate::core::{
    Accepts, Context, Data, Fit, FitTraits, Report, Result, Stop, Stored, Table, stored_parts,
};
use crate::supervised::affine::{Affine, ordering};
use crate::supervised::examples::Task;
use crate::supervised::head::{Head, mean};

/// A fitted [`Erm`](super::Erm), or any of the estimators that turn its representation.
///
/// [`Fit::transform`] gives the latents of new rows, and [`Fit::predict`] their labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErmFit {
    report: Report,
    encoder: Encoder,
    /// The second step's map of the encoder's output.
    unmixing: Option<Affine>,
    head: Head,
}

impl ErmFit {
    /// The network as it was trained, or else with `unmixing` after it and a head fitted anew.
    pub(super) fn new(
        trained: &Trained,
        unmixing: Option<Affine>,
        report: Report,
        context: &Context,
    ) -> Result<Self> {
        let encoded = (trained.encoder.clone(), &trained.representation);
        Self::with_head(trained, encoded, unmixing, report, context)
    }

    /// The fit whose latents are `unmixing` times the `white` values, at variance 1 and in
    /// descending order of their weight in the labels.
    pub(super) fn oblique(
        trained: &Trained,
        white: White,
        unmixing: MatRef<'_, f64>,
        report: Report,
        context: &Context,
    ) -> Result<Self> {
        let standardised = Affine::about(unmixing, &vec![0.0; unmixing.ncols()])
            .then_each(|latent| (unmixing.row(latent).norm_l2().recip(), 0.0));
        let map = white.map.then(&standardised);
        let head = Head::fit(&map.apply(white.encoded.as_ref()), &trained.examples, context)?.0;
        let map = map.then(&ordering(&head.by_weight(&trained.examples)?));
        Self::with_head(trained, (white.encoder, &white.encoded), Some(map), report, context)
    }

    fn with_head(
        trained: &Trained,
        (encoder, representation): (Encoder, &Mat<f64>),
        unmixing: Option<Affine>,
        mut report: Report,
        context: &Context,
    ) -> Result<Self> {
        let examples = &trained.examples;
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
        head.record(components, examples, &mut report)?;
        Ok(Self { report, encoder, unmixing, head })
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

    fn traits(&self) -> FitTraits {
        FitTraits { classifies: self.head.classifies, ..FitTraits::default() }
    }

    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        Ok(vec![self.head.table()])
    }
}

impl Stored for ErmFit {
    fn is_valid(&self) -> bool {
        let fits = |width: usize| match &self.unmixing {
            Some(map) => map.takes(width) && self.head.takes(map.outputs()),
            None => self.head.takes(width),
        };
        self.encoder.scaling.is_whole()
            && !self.encoder.layers.is_empty()
            && self.encoder.width().is_some_and(fits)
    }
}
