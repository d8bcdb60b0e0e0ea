//! Principal component analysis.
//!
//! Model: y = b + Vu + noise. Objective: the residual sum of squares, which the leading eigenvectors
//! of the covariance minimise. It is consistent under any i.i.d. additive noise of finite variance,
//! because the covariance is then Σₓ + σ²I. Unequal noise variances tilt it towards the noisy columns.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::spectrum::Spectrum;
use super::{likelihood, sparse_spectrum};
use crate::interface::{
    Accepts, Context, Data, Draws, Error, Fit, Fitted, Method, Observation, Offers, Place, Profile,
    Report, Result, Stop, Stored, Table, TableRows, WarningKind, estimator, papers, settings,
    stored_parts,
};
use crate::numerics::linalg;
use crate::subspace::{SubspaceFit, predictors};

settings! {
    /// Principal component analysis: the leading eigenvectors of the covariance.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, Fit, Pca, faer::mat};
    /// let y = mat![[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]];
    /// let fit = Pca::default().fit(&Data::new(y.as_ref())?, 1)?;
    /// assert!((fit.variances()[0] - 5.0).abs() < 1e-12);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct Pca {
        /// Centre the columns. Without it, second moments about zero are used, with divisor n.
        intercept as Intercept: bool = true,
        /// Scale the scores to unit variance.
        whiten as Whiten: bool = false,
    }
}

estimator!(Pca => PcaFit);

/// Eigenvalues this close, relatively, do not determine their eigenvectors.
const TIE: f64 = 1e-9;

/// Above this size of its shorter side, a dense table of mostly zeros is quicker to fit as a list.
const LISTED_SIZE: usize = 600;

impl Method for Pca {
    type Fit = PcaFit;

    const NAME: &'static str = "pca";
    const SUMMARY: &'static str = "leading eigenvectors of the covariance";
    const ASSUMES: &'static str = "Additive noise of equal, finite variance in every column; consistent then, whatever its distribution.";
    const CITATION: &'static str = papers::PEARSON;

    fn takes(&self) -> Accepts {
        Accepts::default().with_covariance().with_sparse()
    }

    fn law(&self) -> Option<Observation> {
        Some(Observation::Gaussian(1.0))
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<PcaFit> {
        let centre = data.centre(self.intercept);
        let divisor =
            if data.is_covariance() { 1 } else { data.rows() - usize::from(self.intercept) };
        if rank > divisor && !data.is_covariance() {
            return Err(Error::too_few_directions(divisor, rank));
        }
        let (Spectrum { squares, vectors, residual }, mut report) =
            spectrum(data, &centre, rank, context)?;

        let rounding = rounding_level(data, squares[0]);
        let directions = squares[..rank].iter().filter(|&&square| square > rounding).count();
        if directions < rank {
            return Err(Error::too_few_directions(directions, rank));
        }

        let kept: f64 = squares[..rank].iter().sum();
        report.record("variance_explained", kept / (kept + residual));
        for first in (0..rank).filter(|&a| squares[a] - squares[a + 1] <= TIE * squares[a]) {
            let (kind, what) = match first + 1 == rank {
                true => (WarningKind::NotIdentified, "the subspace is"),
                false => (WarningKind::TiedComponents, "those two components are"),
            };
            let detail =
                format!("eigenvalues {} and {} tie, so {what} not unique", first + 1, first + 2);
            report.warn(kind, Place::Whole, detail);
        }

        let variances: Vec<f64> =
            squares[..rank].iter().map(|square| square / divisor as f64).collect();
        let deviations: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        Ok(PcaFit {
            subspace: SubspaceFit::on_axes(vectors, &deviations, centre, report),
            variances,
            total_variance: (kept + residual) / divisor as f64,
            whiten: self.whiten,
        })
    }
}

/// The spectrum of `data` about `centre`, by the route that suits its form, and how that ended.
fn spectrum(
    data: &Data<'_>,
    centre: &[f64],
    rank: usize,
    context: &Context,
) -> Result<(Spectrum, Report)> {
    let spectrum = if data.is_covariance() {
        Spectrum::of_covariance(data.values(), rank, context)?
    } else if data.sparse().is_some()
        || (data.rows().min(data.columns()) > LISTED_SIZE && data.thin().is_some())
    {
        return sparse_spectrum::of(data.listed(), centre, rank, context);
    } else {
        Spectrum::given(data.known_gram(centre), data.values(), centre, rank, context)?
    };
    let report = Report::new(spectrum.residual, Stop::Exact, 0);
    Ok((spectrum, report))
}

/// The sum of squares that rounding alone, of the stored values or in the arithmetic, can leave in a direction.
fn rounding_level(data: &Data<'_>, largest_square: f64) -> f64 {
    let d = data.columns() as f64;
    if data.is_covariance() {
        return d * f64::EPSILON * largest_square;
    }
    let varying = data.summaries().iter().filter(|column| !column.is_constant());
    let magnitude = varying.map(|column| column.magnitude()).fold(0.0, f64::max);
    let n = data.rows() as f64;
    f64::EPSILON.powi(2) * ((n + d) * magnitude * magnitude + 16.0 * n.max(d) * largest_square)
}

/// A fitted [`Pca`]. Loadings are eigenvectors times standard deviations; scores are centred rows times the basis.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PcaFit {
    subspace: SubspaceFit,
    variances: Vec<f64>,
    total_variance: f64,
    whiten: bool,
}

impl PcaFit {
    /// The k leading eigenvalues of the covariance, descending.
    pub fn variances(&self) -> &[f64] {
        &self.variances
    }

    /// The sum of all d eigenvalues.
    pub fn total_variance(&self) -> f64 {
        self.total_variance
    }

    /// The d column means, or zeros without an intercept.
    pub fn intercepts(&self) -> &[f64] {
        self.subspace.intercepts()
    }

    /// The loadings and the noise variance of probabilistic PCA.
    fn with_equal_noise(&self) -> (Mat<f64>, f64) {
        let (d, k) = self.subspace.basis.shape();
        let left = self.total_variance - self.variances.iter().sum::<f64>();
        let noise = (left / (d - k).max(1) as f64).max(0.0);
        (self.loadings_above(noise), noise)
    }

    fn loadings_above(&self, noise: f64) -> Mat<f64> {
        let lengths: Vec<f64> =
            self.variances.iter().map(|variance| (variance - noise).max(0.0).sqrt()).collect();
        linalg::scale_columns(self.subspace.basis.as_ref(), &lengths)
    }
}

impl Fit for PcaFit {
    stored_parts!(subspace; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let mut scores = self.subspace.coordinates(rows)?;
        if self.whiten {
            for (a, variance) in self.variances.iter().enumerate() {
                scores.col_as_slice_mut(a).iter_mut().for_each(|score| *score /= variance.sqrt());
            }
        }
        Ok(scores)
    }

    fn reconstruct(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.subspace.reconstruct(rows)
    }

    fn fitted_with(&self, rows: &Data<'_>, context: &Context) -> Result<Fitted> {
        self.subspace.fitted_with(rows, context)
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        let SubspaceFit { basis, loadings, .. } = &self.subspace;
        predictors(latents, if self.whiten { loadings } else { basis }.as_ref(), self.intercepts())
    }

    /// That of probabilistic PCA.
    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        let (d, k) = self.subspace.basis.shape();
        // At full rank any noise up to the least variance gives the same covariance.
        let noise = if k == d { self.variances[k - 1] } else { self.with_equal_noise().1 };
        if noise <= f64::EPSILON * d as f64 * self.total_variance {
            return Err(Error::data("the components leave no noise, so rows have no likelihood"));
        }
        let loadings = self.loadings_above(noise);
        let model = (loadings.as_ref(), &vec![noise; d][..], self.intercepts());
        likelihood::of_factors(rows, model, context)
    }

    fn tables(&self, _data: &Data<'_>) -> Result<Vec<Table>> {
        let each = |of: &dyn Fn(f64) -> f64| {
            self.variances.iter().map(|&variance| of(variance)).collect::<Vec<f64>>()
        };
        let components = [
            ("variance", self.variances.clone()),
            ("standard_deviation", each(&f64::sqrt)),
            ("share", each(&|variance| variance / self.total_variance)),
        ];
        Ok(vec![
            Table::new("components", TableRows::Numbered("component"), &components),
            Table::intercepts(self.intercepts()),
        ])
    }

    /// As probabilistic PCA: every column's noise has the mean of the other eigenvalues.
    fn draw(&self, rows: usize, _: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (loadings, noise) = self.with_equal_noise();
        let latents = linalg::random_normal(rows, loadings.ncols(), rng);
        Ok(Draws::of(latents, loadings, None, |signal, j| {
            signal + self.intercepts()[j] + noise.sqrt() * rng.sample::<f64, _>(StandardNormal)
        }))
    }
}

impl Stored for PcaFit {
    const OFFERS: Offers = Offers::BOTH;

    fn is_whole(&self) -> bool {
        self.subspace.is_whole()
            && self.basis().is_some_and(|basis| basis.ncols() == self.variances.len())
            && self.variances.iter().all(|&variance| variance > 0.0)
    }
}
