//! A trained invertible encoder, as it is stored and applied.

use faer::Mat;
use serde::{Deserialize, Serialize};

use super::density::{GAUSSIANS, GaussianMixture};
use super::model::InvertibleModel;
use super::reduction::Reduction;
use crate::core::{
    Accepts, Context, Data, Fit, FitTraits, Report, Result, Stored, Table, TableRows, stored_parts,
};
use crate::numerics::stored;
use crate::supervised::affine::map_row_blocks;
use crate::supervised::scaling::Scaling;

/// A fitted [`IcErm`](super::IcErm).
///
/// [`Fit::transform`] gives the latents of new rows and [`Fit::predict`] their labels. The latents
/// have mean 0 and variance 1 on the training rows, and come in the order of their weight in the
/// labels. In the single-task form they are in the target's units, and their sum is the prediction.
/// [`Fit::tables`] gives the `head`, the latents' `densities` and their pairwise `dependence`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IcErmFit {
    pub(super) report: Report,
    pub(super) scaling: Scaling,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) reduction: Option<Reduction>,
    pub(super) model: InvertibleModel,
    /// The normalised HSIC of each pair of latents, on the validation rows.
    #[serde(with = "stored")]
    pub(super) dependence: Mat<f64>,
}

impl IcErmFit {
    /// The m × d observations whose latents are the m × k `latents`. With as many latents as columns
    /// it undoes [`Fit::transform`]; with fewer it gives the rows without their noise.
    pub fn inverse_transform(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        Accepts::default().check_new_rows(latents, self.rank())?;
        let mut rows = self.model.encoder.decode(latents.values())?;
        if let Some(reduction) = &self.reduction {
            rows = reduction.decode(rows);
        }
        Ok(self.scaling.apply_inverse(rows))
    }

    /// The number of latents.
    fn rank(&self) -> usize {
        self.reduction.as_ref().map_or(self.scaling.columns(), Reduction::rank)
    }

    /// The table `densities`, which has a row for each Gaussian of each latent's mixture.
    fn densities_table(&self) -> Table {
        let values = Mat::from_fn(self.rank() * GAUSSIANS, 4, |row, column| {
            let latent = row / GAUSSIANS;
            let g = row % GAUSSIANS;
            let GaussianMixture { weights, means, deviations } = self.model.density(latent);
            [(latent + 1) as f64, weights[g], means[g], deviations[g]][column]
        });
        let headings = ["component", "weight", "mean", "standard_deviation"].map(str::to_owned);
        Table::from_matrix("densities", TableRows::Numbered("gaussian"), headings.into(), values)
    }
}

impl Fit for IcErmFit {
    stored_parts!(;);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Accepts::default().check_new_rows(rows, self.scaling.columns())?;
        Ok(map_row_blocks(rows.values(), self.rank(), |block| {
            let mut values = self.scaling.apply(block);
            if let Some(reduction) = &self.reduction {
                values = reduction.encode(values.as_ref());
            }
            self.model.encoder.encode(values.as_ref())
        }))
    }

    fn predict(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        Ok(self.model.head.predict(self.transform(rows)?.as_ref()))
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        self.inverse_transform(latents)
    }

    fn traits(&self) -> FitTraits {
        FitTraits { classifies: self.model.head.is_classification, ..FitTraits::default() }
    }

    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        let rows = TableRows::Numbered("component");
        let headings = Table::components(self.rank());
        let dependence = Table::from_matrix("dependence", rows, headings, self.dependence.clone());
        Ok(vec![self.model.head.table(), self.densities_table(), dependence])
    }
}

impl Stored for IcErmFit {
    fn is_valid(&self) -> bool {
        let k = self.rank();
        self.scaling.is_valid()
            && self.reduction.as_ref().is_none_or(|map| map.is_valid(self.scaling.columns()))
            && self.model.encoder.is_valid(k)
            && self.model.head.is_valid(k)
            && [1, k].contains(&self.model.densities.len())
            && self.dependence.shape() == (k, k)
    }
}
