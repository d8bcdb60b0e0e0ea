//! Principal component analysis.
//!
//! Model: y = b + Vu + noise. Objective: the residual sum of squares, which the leading eigenvectors
//! of the covariance minimise. It is consistent under any i.i.d. additive noise of finite variance,
//! because the covariance is then Σₓ + σ²I. Unequal noise variances tilt it towards the noisy columns.
//!
//! Where cells are missing the covariance is estimated first, and a row's scores are their expected
//! values under probabilistic PCA, given its observed cells.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::covariance::{Gaps, MomentOptions, Moments};
use super::factor_model::{FactorModel, empty_rows, for_each_incomplete_row, set_row};
use super::influence::{Diagonal, LoadingChanges, MatrixKind};
use super::spectrum::Spectrum;
use super::{likelihood, sparse_spectrum};
use crate::core::{
    Accepts, Context, Data, Draws, Error, ErrorKind, Estimator, Fit, Fitted, Guess, Influence,
    Observation, Offers, Perturbations, Place, Profile, Report, Result, Settings, Size, Stop,
    Stored, Table, TableRows, WarningKind, declared_settings, settings, stored_parts, typed_fit,
};
use crate::numerics::linalg;
use crate::numerics::vector::dot;
use crate::papers;
use crate::subspace::{SubspaceFit, predictors};
use crate::words::counted;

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
        /// Whether to centre the columns. If false, second moments about zero are used, with the
        /// number of rows as their divisor.
        intercept as Intercept: bool = true,
        /// Whether to scale the scores to unit variance.
        whiten as Whiten: bool = false,
        /// How the covariance is estimated when cells are missing. `em` uses Gaussian maximum
        /// likelihood by the EM algorithm, but changes to `pairwise` if that would be too slow.
        /// `pairwise` uses, for each pair of columns, the rows in which both are observed.
        /// `em-always` uses the EM algorithm however long it takes.
        gaps: Gaps = Gaps::Em,
    }
}

typed_fit!(Pca => PcaFit);

/// Eigenvalues this close, relatively, do not determine their eigenvectors.
const TIE_TOLERANCE: f64 = 1e-9;

/// Above this size of its shorter side, a dense table of mostly zeros is quicker to fit in sparse
/// form.
const MIN_SIZE_FOR_SPARSE: usize = 600;

/// In scoring a row with missing cells, the noise variance is at least this fraction of the leading
/// eigenvalue.
const MIN_NOISE_FRACTION: f64 = 1e-12;

impl Estimator for Pca {
    declared_settings!();

    fn name(&self) -> &str {
        "pca"
    }

    fn summary(&self) -> &str {
        "leading eigenvectors of the covariance"
    }

    fn assumes(&self) -> &str {
        "It assumes additive noise with the same finite variance in every column. It is \
            then consistent, whatever the distribution of the noise."
    }

    fn citation(&self) -> &str {
        papers::PEARSON
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("gaps", "em")
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_missing().with_covariance().with_sparse()
    }

    fn defaults_to_full_rank(&self) -> bool {
        true
    }

    fn offers(&self) -> Offers {
        Offers::DECODE_AND_LIKELIHOOD
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.gaps.guesses(data)
    }

    fn memory(&self, size: Size) -> f64 {
        let extra = if size.missing { Moments::memory(size) } else { 0.0 };
        size.baseline_memory(self.accepts()) + extra
    }

    fn joint_likelihood(&self) -> Option<Observation> {
        Some(Observation::Gaussian(1.0))
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let divisor =
            if data.is_covariance() { 1 } else { data.rows() - usize::from(self.intercept) };
        if rank > divisor && !data.is_covariance() {
            return Err(Error::too_few_directions(divisor, rank));
        }
        let Decomposition { spectrum, centre, mut report } = match data.missing_cells() {
            0 => self.decompose_complete(data, rank, context)?,
            _ => self.decompose_incomplete(data, rank, context)?,
        };
        let Spectrum { squares, vectors, residual } = spectrum;

        let rounding = rounding_level(data, squares[0]);
        let directions = squares[..rank].iter().filter(|&&square| square > rounding).count();
        if directions < rank {
            return Err(Error::too_few_directions(directions, rank));
        }

        let kept: f64 = squares[..rank].iter().sum();
        report.record("variance_explained", kept / (kept + residual));
        for first in
            (0..rank).filter(|&a| squares[a] - squares[a + 1] <= TIE_TOLERANCE * squares[a])
        {
            let (kind, what) = if first + 1 == rank {
                (WarningKind::NotIdentified, "the subspace is")
            } else {
                (WarningKind::TiedComponents, "those two components are")
            };
            let detail =
                format!("eigenvalues {} and {} tie, so {what} not unique", first + 1, first + 2);
            report.warn(kind, Place::Whole, detail);
        }

        let variances: Vec<f64> =
            squares[..rank].iter().map(|square| square / divisor as f64).collect();
        let deviations: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        Ok(Box::new(PcaFit {
            subspace: SubspaceFit::on_axes(vectors, &deviations, centre, report),
            variances,
            total_variance: (kept + residual) / divisor as f64,
            whiten: self.whiten,
            has_posterior_scores: true,
            matrix: Some(MatrixKind::Moments(self.moment_options())),
        }))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        PcaFit::load(saved)
    }
}

/// The spectrum of the data about a centre, and how its computation ended.
struct Decomposition {
    spectrum: Spectrum,
    centre: Vec<f64>,
    report: Report,
}

impl Pca {
    fn moment_options(&self) -> MomentOptions {
        MomentOptions { intercept: self.intercept, correlation: false, gaps: self.gaps }
    }

    /// Decomposes complete `data`, as a covariance matrix, a sparse table or a dense one.
    fn decompose_complete(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Decomposition> {
        let centre = data.centre(self.intercept);
        let spectrum = if data.is_covariance() {
            Spectrum::from_covariance(data.values(), rank, context)?
        } else if data.sparse().is_some()
            || (data.rows().min(data.columns()) > MIN_SIZE_FOR_SPARSE
                && data.sparse_fill().is_some())
        {
            let (spectrum, report) =
                sparse_spectrum::compute(data.to_sparse(), &centre, rank, context)?;
            return Ok(Decomposition { spectrum, centre, report });
        } else {
            Spectrum::from_data(data, &centre, rank, context)?
        };
        let report = Report::new(spectrum.residual, Stop::Exact, 0);
        Ok(Decomposition { spectrum, centre, report })
    }

    /// Decomposes `data` with missing cells, from an estimate of the scatter matrix that the
    /// complete table would have.
    fn decompose_incomplete(
        &self,
        data: &Data<'_>,
        rank: usize,
        context: &Context,
    ) -> Result<Decomposition> {
        let scarce: Vec<usize> =
            (0..data.columns()).filter(|&j| data.summaries()[j].observed < 2).collect();
        if !scarce.is_empty() {
            let detail =
                "all but one of the cells are missing, and `pca` needs each column's variance";
            return Err(Error::new(ErrorKind::MissingCells, detail).at(Place::columns(scarce)));
        }
        data.require_dense_memory("`pca` with missing cells", 1.0, context)?;
        let mut moments = Moments::new(data, self.moment_options(), context)?;
        if !moments.undefined_pairs.is_empty() {
            let detail = format!(
                "{} of these share too few rows to give a covariance, and `pca` needs every pair",
                counted(moments.undefined_pairs.len(), "pair")
            );
            return Err(
                Error::new(ErrorKind::MissingCells, detail).at(moments.place_of_undefined_pairs())
            );
        }
        moments.matrix *= (data.rows() - usize::from(self.intercept)) as f64;
        let spectrum = Spectrum::from_covariance(moments.matrix.as_ref(), rank, context)?;
        let mut report = Report::new(spectrum.residual, Stop::Exact, 0);
        moments.record_convergence(&mut report);
        report.guesses = self.guesses(data);
        report.warn_of_unscored(empty_rows(data));
        Ok(Decomposition { spectrum, centre: moments.means, report })
    }
}

/// The largest squared singular value of the centred `data` that rounding error alone could
/// produce, given the leading one, `largest_square`. A component at or below it is numerically
/// zero.
fn rounding_level(data: &Data<'_>, largest_square: f64) -> f64 {
    let d = data.columns() as f64;
    if data.is_covariance() || data.missing_cells() > 0 {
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
    /// Whether a row with missing cells gets posterior means. Earlier formats used least squares.
    #[serde(default)]
    has_posterior_scores: bool,
    /// The matrix that was fitted. A fit that was loaded has no data, and so no use for it.
    #[serde(skip)]
    matrix: Option<MatrixKind>,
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

    /// The maximum-likelihood loadings and noise variance of probabilistic PCA. The noise variance
    /// is the mean of the d − k discarded eigenvalues, or 0 if there are none.
    fn probabilistic_pca(&self) -> (Mat<f64>, f64) {
        let (d, k) = self.subspace.basis.shape();
        let unexplained = self.total_variance - self.variances.iter().sum::<f64>();
        let noise = (unexplained / (d - k).max(1) as f64).max(0.0);
        (self.loadings_given_noise(noise), noise)
    }

    /// The noise variance σ² of probabilistic PCA for scoring and the likelihood. It is the mean of
    /// the discarded eigenvalues or, at full rank, the smallest eigenvalue.
    fn noise_variance(&self) -> f64 {
        let (d, k) = self.subspace.basis.shape();
        // At full rank any noise up to the least variance gives the same covariance.
        if k == d { self.variances[k - 1] } else { self.probabilistic_pca().1 }
    }

    /// The m × k coordinates of the centred `rows` on the eigenvectors.
    ///
    /// In a row with missing cells, [`Target::Row`] first replaces those cells by their conditional
    /// means under probabilistic PCA, and [`Target::Signal`] replaces every cell by the conditional
    /// mean of its noise-free part. Least squares on few cells would be unstable, and is used only
    /// if `has_posterior_scores` is false.
    fn coordinates(&self, rows: &Data<'_>, target: Target) -> Result<Mat<f64>> {
        let mut coordinates = self.subspace.coordinates(rows)?;
        if !self.has_posterior_scores || rows.missing_cells() == 0 {
            return Ok(coordinates);
        }
        let noise = self.noise_variance().max(MIN_NOISE_FRACTION * self.variances[0]);
        let loadings = self.loadings_given_noise(noise);
        let means = self.intercepts();
        let model = FactorModel::with_equal_noise(self.report(), loadings, noise, means);
        let basis = &self.subspace.basis;
        for_each_incomplete_row(rows, |i, row| {
            if row.iter().all(|y| y.is_nan()) {
                return;
            }
            let scores = model.score(row);
            let cell = |j: usize| {
                if target == Target::Signal || row[j].is_nan() {
                    model.signal(&scores, j)
                } else {
                    row[j] - means[j]
                }
            };
            let centred: Vec<f64> = (0..row.len()).map(cell).collect();
            let coordinate = |a: usize| dot(basis.col_as_slice(a), &centred);
            set_row(&mut coordinates, i, &(0..basis.ncols()).map(coordinate).collect::<Vec<f64>>());
        });
        Ok(coordinates)
    }

    /// The maximum-likelihood loadings of probabilistic PCA at this `noise` variance: each
    /// eigenvector times the square root of its eigenvalue minus the noise.
    fn loadings_given_noise(&self, noise: f64) -> Mat<f64> {
        let lengths: Vec<f64> =
            self.variances.iter().map(|variance| (variance - noise).max(0.0).sqrt()).collect();
        linalg::scale_columns(self.subspace.basis.as_ref(), &lengths)
    }
}

/// What is projected on to the basis, for a row with missing cells.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// The complete row, whose scores these are.
    Row,
    /// The row without its noise, which predicts the missing cells best.
    Signal,
}

impl Fit for PcaFit {
    stored_parts!(subspace; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let mut scores = self.coordinates(rows, Target::Row)?;
        if self.whiten {
            for (a, variance) in self.variances.iter().enumerate() {
                scores.col_as_slice_mut(a).iter_mut().for_each(|score| *score /= variance.sqrt());
            }
        }
        Ok(scores)
    }

    fn reconstruct(&self, rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        let coordinates = self.coordinates(rows, Target::Signal)?;
        Ok(Fitted::from_factors(&coordinates, None, &self.subspace.basis, self.intercepts(), |x| x))
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        let SubspaceFit { basis, loadings, .. } = &self.subspace;
        predictors(latents, if self.whiten { loadings } else { basis }.as_ref(), self.intercepts())
    }

    /// The log-likelihood under probabilistic PCA.
    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        let d = self.intercepts().len();
        let noise = self.noise_variance();
        if noise <= f64::EPSILON * d as f64 * self.total_variance {
            return Err(Error::data("the components leave no noise, so rows have no likelihood"));
        }
        let loadings = self.loadings_given_noise(noise);
        let noise = vec![noise; d];
        likelihood::factor_log_likelihood(
            rows,
            loadings.as_ref(),
            &noise,
            self.intercepts(),
            context,
        )
    }

    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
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

    fn influence(
        &self,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        let loadings = self.subspace.loadings.as_ref();
        let changes = LoadingChanges::new(
            loadings,
            self.matrix,
            Diagonal::Fitted,
            data,
            perturbations,
            context,
        )?;
        let influence =
            Influence::new(changes.loadings).up_to_rotation().allowing_for_standardizing();
        Ok(Influence { is_spectral: true, ..influence })
    }

    /// Draws from probabilistic PCA, in which every column's noise variance is the mean of the other eigenvalues.
    fn draw(&self, rows: usize, _: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let (loadings, noise) = self.probabilistic_pca();
        let latents = linalg::random_normal(rows, loadings.ncols(), rng);
        Ok(Draws::from_signal(latents, loadings, None, |signal, j| {
            signal + self.intercepts()[j] + noise.sqrt() * rng.sample::<f64, _>(StandardNormal)
        }))
    }
}

impl Stored for PcaFit {
    fn is_valid(&self) -> bool {
        self.subspace.is_valid()
            && self.basis().is_some_and(|basis| basis.ncols() == self.variances.len())
            && self.variances.iter().all(|&variance| variance > 0.0)
    }
}
