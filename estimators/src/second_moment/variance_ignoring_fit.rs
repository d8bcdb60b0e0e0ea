//! A fitted variance-ignoring estimator: its scores, and its predictions of missing cells.
//!
//! The model is y = b + Lu + noise, with standard normal factors u. The covariance S is fitted by
//! LLᵀ + Ψ, where the diagonal Ψ holds the noise variances. Under `polychoric` that holds for each
//! column's response, the latent normal variable whose thresholds give its categories.

use faer::{Mat, MatRef};
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::factor_model::{FactorModel, empty_rows};
use super::influence::{Diagonal, LoadingChanges, MatrixKind};
use super::likelihood;
use super::ordinal::OrdinalScale;
use crate::core::{
    Accepts, Axes, AxisRotation, Changes, Context, Data, Draws, Error, Fit, FitTraits, Fitted,
    Influence, Perturbations, Place, Profile, Remedy, Report, Result, RotationScale, Stored, Table,
    TableRows, Warning, WarningKind, choices, stored_parts,
};
use crate::numerics::linalg::{self, Svd};
use crate::subspace::SubspaceFit;
use crate::words::significant;

choices! {
    /// How a row is scored on the factors.
    pub enum FactorScores {
        /// The posterior means of the factors under LLᵀ + Ψ, given the row's observed cells.
        Regression,
        /// The least-squares coefficients of the row's observed cells on the loadings.
        LeastSquares,
    }
}

/// In a row with missing cells, a least-squares score this many standard deviations out is an
/// artefact of the missing cells.
const OUTLYING_SCORE: f64 = 8.0;

/// In the likelihood, a noise variance of 0 counts as this fraction of its column's variance. That
/// is near enough to the limit, and leaves half of the digits.
const VANISHING_NOISE: f64 = 1e-8;

/// A solver's loadings, with the means and standard deviations of the columns.
pub(super) struct Factors {
    /// The loadings, in the units of the matrix that was fitted.
    pub loadings: Mat<f64>,
    /// The columns whose noise variance is held at 0.
    pub on_bound: Vec<usize>,
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

/// The settings that decide what is made of a solver's factors.
pub(super) struct FitSettings {
    /// Whether the matrix that was fitted holds correlations.
    pub is_standardized: bool,
    pub bounded: bool,
    pub scores: FactorScores,
    pub tolerance: f64,
    pub matrix: MatrixKind,
    /// What became of the matrix's diagonal. It is `None` partway through an iteration that imputes it.
    pub diagonal: Option<Diagonal>,
}

/// A fitted [`VarianceIgnoring`](crate::VarianceIgnoring) or [`HeteroPca`](crate::HeteroPca).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VarianceIgnoringFit {
    subspace: SubspaceFit,
    noise_variances: Vec<f64>,
    #[serde(default = "scores_of_earlier_formats")]
    scores: FactorScores,
    /// Whether the correlations were fitted.
    #[serde(default)]
    is_standardized: bool,
    /// Under `polychoric`, each column's categories. The other fields are then of the normal responses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scales: Vec<OrdinalScale>,
    /// The matrix that was fitted. A fit that was loaded has no data, and so no use for it.
    #[serde(skip)]
    matrix: Option<MatrixKind>,
    #[serde(skip)]
    diagonal: Option<Diagonal>,
}

/// A saved model without the field `scores` has least-squares scores.
fn scores_of_earlier_formats() -> FactorScores {
    FactorScores::LeastSquares
}

impl VarianceIgnoringFit {
    /// Builds the fit from a solver's `factors`: scales the loadings back to the units of `data`,
    /// rotates them to their principal axes, and computes the noise variances. `scales` is empty
    /// unless the fit is polychoric.
    ///
    /// It adds to the `report` the fraction of variance explained, and warnings of Heywood cases
    /// and of rows that cannot be scored reliably.
    pub(super) fn new(
        settings: &FitSettings,
        factors: Factors,
        scales: Vec<OrdinalScale>,
        mut report: Report,
        data: &Data<'_>,
    ) -> Result<Self> {
        let is_standardized = settings.is_standardized;
        let unit = |j: usize| if is_standardized { factors.deviations[j] } else { 1.0 };
        let in_data_units = |matrix: MatRef<'_, f64>| {
            Mat::from_fn(matrix.nrows(), matrix.ncols(), |j, a| matrix[(j, a)] * unit(j))
        };
        let loadings = in_data_units(factors.loadings.as_ref());
        let noise_variances = noise_variances(settings, &factors, loadings.as_ref(), &mut report);
        let variance = |deviation: &f64| {
            if is_standardized { f64::from(*deviation > 0.0) } else { deviation * deviation }
        };
        let total: f64 = factors.deviations.iter().map(variance).sum();
        report.record("variance_explained", factors.loadings.squared_norm_l2() / total);

        // Standardised axes keep the units from rotating the scores. Least squares is defined in the
        // data's units, and so are its axes.
        let has_standardized_axes = is_standardized && settings.scores == FactorScores::Regression;
        let on_axes = if has_standardized_axes { &factors.loadings } else { &loadings };
        let Svd { left, values, .. } = linalg::principal_axes(Mat::as_ref(on_axes))?;
        let axes = if has_standardized_axes { in_data_units(left.as_ref()) } else { left };
        let mut subspace = SubspaceFit::on_axes(axes, &values, factors.means, report);
        if has_standardized_axes {
            subspace.basis = linalg::orthonormalise(subspace.basis.as_ref());
        }
        let mut fit = Self {
            subspace,
            noise_variances,
            scores: settings.scores,
            is_standardized,
            scales,
            matrix: Some(settings.matrix),
            diagonal: settings.diagonal,
        };
        fit.warn_of_rows(data)?;
        Ok(fit)
    }

    /// The d entries of diag(S − LLᵀ). One is negative only under `bounded=false`, and comes with a warning.
    pub fn noise_variances(&self) -> &[f64] {
        &self.noise_variances
    }

    /// The d column means, or zeros without an intercept.
    pub fn intercepts(&self) -> &[f64] {
        self.subspace.intercepts()
    }

    /// The d × k loadings of the standardised columns.
    pub fn standardized_loadings(&self) -> Mat<f64> {
        RotationScale::Deviations(self.deviations()).apply(self.subspace.loadings.as_ref())
    }

    /// The columns' standard deviations.
    fn deviations(&self) -> Vec<f64> {
        let columns = self.subspace.loadings.row_iter().zip(&self.noise_variances);
        columns.map(|(row, noise)| (row.squared_norm_l2() + noise).max(0.0).sqrt()).collect()
    }

    /// The Gaussian factor model that gives the regression scores. Under `polychoric` it describes
    /// the scaled conditional means that [`with_responses`](Self::with_responses) puts in place of
    /// the categories, and has their noise variances.
    fn model(&self) -> FactorModel {
        let SubspaceFit { report, loadings, .. } = &self.subspace;
        let mut noise = self.noise_variances.clone();
        for (j, scale) in self.scales.iter().enumerate() {
            noise[j] = scale.variance - loadings.row(j).squared_norm_l2();
        }
        FactorModel::new(report, loadings.as_ref(), &noise, self.intercepts())
    }

    /// Checks that `rows` suit this fit, and calls `work` on them. Under `polychoric`, each
    /// category is first replaced by the conditional mean of its response, divided by the variance
    /// of that mean.
    fn with_responses<T>(
        &self,
        rows: &Data<'_>,
        work: impl FnOnce(&Data<'_>) -> Result<T>,
    ) -> Result<T> {
        let stays_sparse = self.scales.is_empty() && self.scores == FactorScores::LeastSquares;
        let accepts = Accepts::default().with_missing();
        let accepts = if stays_sparse { accepts.with_sparse() } else { accepts };
        accepts.check_new_rows(rows, self.intercepts().len())?;
        if self.scales.is_empty() {
            return work(rows);
        }
        let (n, d) = rows.shape();
        let responses = Mat::from_fn(n, d, |i, j| self.scales[j].response(rows.cell(i, j)));
        work(&Data::new(responses.as_ref())?)
    }

    /// Under `polychoric`, replaces the predicted responses in `signals` by the cells' expected
    /// values. A response in column j has the conditional variance `uncertainty(j)`.
    fn expect_categories(&self, signals: &mut Mat<f64>, uncertainty: impl Fn(usize) -> f64) {
        for (j, scale) in self.scales.iter().enumerate() {
            let variance = uncertainty(j);
            for cell in signals.col_as_slice_mut(j) {
                *cell = scale.expected_value(*cell, variance);
            }
        }
    }

    /// The expected cells of `rows` under `polychoric`.
    fn reconstruct_categories(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        let model = self.model();
        let mut fitted = self.with_responses(rows, |rows| model.fitted_values(rows))?;
        // The covariance of the scores is WᵀL, and what they do not explain of a response remains.
        let loadings = self.subspace.loadings.as_ref();
        let covariance = linalg::product(model.score_weights().transpose(), loadings);
        let explained = linalg::product(loadings, covariance.as_ref());
        self.expect_categories(&mut fitted, |j| {
            1.0 - linalg::column_dot(explained.row(j).transpose(), loadings.row(j).transpose())
        });
        Ok(fitted)
    }

    /// The fitted values of continuous `rows`. A row with missing cells gets its conditional mean
    /// under LLᵀ + Ψ whatever the `scores` are, since least squares on few cells is unstable.
    fn reconstruct_measurements(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        if self.scores == FactorScores::Regression {
            return self.model().fitted_values(rows);
        }
        let mut fitted = self.subspace.reconstruct(rows, &Context::default())?.into_matrix();
        if rows.missing_cells() > 0 {
            let expected = self.model().fitted_values(rows)?;
            for i in (0..rows.rows()).filter(|&i| rows.values().row(i).has_nan()) {
                fitted.row_mut(i).copy_from(expected.row(i));
            }
        }
        Ok(fitted)
    }

    /// The table of each column's thresholds, under `polychoric`.
    fn thresholds_table(&self) -> Option<Table> {
        let max_thresholds = self.scales.iter().map(|scale| scale.thresholds.len()).max()?;
        let threshold = |j: usize, c: usize| self.scales[j].thresholds.get(c).copied();
        let values = Mat::from_fn(self.scales.len(), max_thresholds, |j, c| {
            threshold(j, c).unwrap_or(f64::NAN)
        });
        let headings = (1..=max_thresholds).map(|c| format!("threshold{c}")).collect();
        Some(Table::from_matrix("thresholds", TableRows::Variables, headings, values))
    }

    /// Adds warnings to the report for the rows of the training `data` whose missing cells leave
    /// them with no scores, or with outlying least-squares scores.
    fn warn_of_rows(&mut self, data: &Data<'_>) -> Result<()> {
        if data.missing_cells() == 0 {
            return Ok(());
        }
        let unscored = match self.scores {
            FactorScores::Regression => empty_rows(data),
            FactorScores::LeastSquares => {
                let scores = self.transform(data)?;
                (0..data.rows()).filter(|&i| scores[(i, 0)].is_nan()).collect()
            }
        };
        let outlying = self.row_warnings(data)?;
        self.subspace.report.warn_of_unscored(unscored);
        self.subspace.report.warnings.extend(outlying);
        Ok(())
    }

    /// The indices of the `rows` that have a missing cell, and a least-squares score beyond
    /// [`OUTLYING_SCORE`] standard deviations of a complete row's score.
    fn outlying_rows(&self, rows: &Data<'_>) -> Result<Vec<usize>> {
        let scores = self.transform(rows)?;
        let weights = linalg::pseudo_inverse(self.subspace.loadings.as_ref(), f64::EPSILON)?;
        // The variance of a complete row's score is 1 from the signal, and the rest from the noise.
        let limit = |weights: faer::RowRef<'_, f64>| {
            let columns = weights.iter().zip(&self.noise_variances);
            let noise: f64 = columns.map(|(w, noise)| w * w * noise.max(0.0)).sum();
            OUTLYING_SCORE * (1.0 + noise).sqrt()
        };
        let limits: Vec<f64> = weights.row_iter().map(limit).collect();
        let is_outlying = |&i: &usize| {
            rows.values().row(i).has_nan()
                && scores.row(i).iter().zip(&limits).any(|(u, limit)| u.abs() > *limit)
        };
        Ok((0..rows.rows()).filter(is_outlying).collect())
    }

    /// The output table of the standardised loadings times the k × k rotation `on_loadings`, or
    /// `None` unless the correlations were fitted.
    fn standardized_table(&self, on_loadings: MatRef<'_, f64>) -> Option<Table> {
        self.is_standardized.then(|| {
            let values = linalg::product(self.standardized_loadings().as_ref(), on_loadings);
            let headings = Table::components(values.ncols());
            Table::from_matrix("standardized_loadings", TableRows::Variables, headings, values)
        })
    }
}

/// Computes diag(S − LLᵀ) for the `loadings` in the data's units, clipped at 0 if the fit is
/// bounded. Adds a warning to `report` for each Heywood case, which is a noise variance that is
/// negative or on its bound of 0.
fn noise_variances(
    settings: &FitSettings,
    factors: &Factors,
    loadings: MatRef<'_, f64>,
    report: &mut Report,
) -> Vec<f64> {
    let variance = |j: usize| factors.deviations[j].powi(2);
    let mut noise: Vec<f64> =
        (0..loadings.nrows()).map(|j| variance(j) - loadings.row(j).squared_norm_l2()).collect();
    let causes = "the rank may be wrong, the rows too few, or a column nearly a copy of others";
    if settings.bounded {
        noise.iter_mut().for_each(|noise| *noise = noise.max(0.0));
        factors.on_bound.iter().for_each(|&j| noise[j] = 0.0);
    }
    if !factors.on_bound.is_empty() {
        let detail = format!("the noise variance is on its bound of 0 (a Heywood case); {causes}");
        let place = Place::columns(factors.on_bound.iter().copied());
        report.warn(WarningKind::VarianceFloor, place, detail);
    }
    for (j, &noise) in noise.iter().enumerate() {
        if variance(j) > 0.0 && noise < -4.0 * settings.tolerance * variance(j) {
            let value = significant(noise, 3);
            let detail =
                format!("the noise variance is negative, {value} (a Heywood case); {causes}");
            report.warn(WarningKind::NegativeVariance, Place::columns([j]), detail);
        }
    }
    noise
}

/// Sets the `results` to NaN for each of the `rows` that has no observed cell.
fn with_nan_in_empty_rows(mut results: Mat<f64>, rows: &Data<'_>) -> Mat<f64> {
    for i in empty_rows(rows) {
        results.row_mut(i).fill(f64::NAN);
    }
    results
}

impl Fit for VarianceIgnoringFit {
    stored_parts!(subspace; basis, loadings);

    fn transform(&self, rows: &Data<'_>) -> Result<Mat<f64>> {
        self.with_responses(rows, |rows| match self.scores {
            FactorScores::LeastSquares => self.subspace.transform(rows),
            FactorScores::Regression => {
                Ok(with_nan_in_empty_rows(self.model().transform(rows)?, rows))
            }
        })
    }

    fn reconstruct(&self, rows: &Data<'_>, _context: &Context) -> Result<Fitted> {
        let fitted = if self.scales.is_empty() {
            self.with_responses(rows, |rows| self.reconstruct_measurements(rows))?
        } else {
            self.reconstruct_categories(rows)?
        };
        Ok(with_nan_in_empty_rows(fitted, rows).into())
    }

    fn decode(&self, latents: &Data<'_>) -> Result<Mat<f64>> {
        let mut values = self.subspace.decode(latents)?;
        self.expect_categories(&mut values, |j| self.noise_variances[j]);
        Ok(values)
    }

    /// The log-likelihood under Gaussian factors and noise.
    fn log_likelihood(&self, rows: &Data<'_>, context: &Context) -> Result<f64> {
        if !self.scales.is_empty() {
            let detail = "a polychoric fit does not define a likelihood for rows";
            let remedy = Remedy::use_estimator(&["marginal"]);
            return Err(Error::unsupported(detail).with_remedy(remedy));
        }
        let floored = |(&noise, deviation): (&f64, f64)| {
            if noise == 0.0 { VANISHING_NOISE * deviation * deviation } else { noise }
        };
        let noise: Vec<f64> =
            self.noise_variances.iter().zip(self.deviations()).map(floored).collect();
        let loadings = self.subspace.loadings.as_ref();
        likelihood::factor_log_likelihood(rows, loadings, &noise, self.intercepts(), context)
    }

    fn row_warnings(&self, rows: &Data<'_>) -> Result<Vec<Warning>> {
        if self.scores == FactorScores::Regression || rows.missing_cells() == 0 {
            return Ok(Vec::new());
        }
        let outlying = self.outlying_rows(rows)?;
        if outlying.is_empty() {
            return Ok(Vec::new());
        }
        let detail = format!(
            "the few observed cells hardly determine the scores, which lie over {OUTLYING_SCORE} standard deviations out; the fitted values are shrunk, and can be used"
        );
        Ok(vec![Warning::new(WarningKind::UnscoredRows, Place::rows(outlying), detail)])
    }

    fn tables(&self, _data: &Data<'_>, _context: &Context) -> Result<Vec<Table>> {
        let k = self.subspace.loadings.ncols();
        let noise = [("noise_variance", self.noise_variances())];
        let mut tables = vec![
            Table::new("noise_variances", TableRows::Variables, &noise),
            self.thresholds_table().unwrap_or_else(|| Table::intercepts(self.intercepts())),
        ];
        tables.extend(self.standardized_table(Mat::identity(k, k).as_ref()));
        Ok(tables)
    }

    fn rotated_tables(
        &self,
        _: &Data<'_>,
        turn: &dyn AxisRotation,
        _: &Context,
    ) -> Result<Vec<Table>> {
        Ok(Vec::from_iter(self.standardized_table(turn.on_loadings().as_ref())))
    }

    fn influence(
        &self,
        data: &Data<'_>,
        perturbations: &Perturbations,
        context: &Context,
    ) -> Result<Influence> {
        if self.report().warnings.iter().any(|warning| warning.kind() == WarningKind::VarianceFloor)
        {
            let error = Error::numerical(
                "a noise variance is on its bound of 0, where the estimate is not \
                    asymptotically normal",
            );
            return Err(error.with_remedy(Remedy::option("bootstrap")));
        }
        if self.matrix.is_some() && self.diagonal.is_none() {
            let error =
                Error::unsupported("the updates of the diagonal stopped before they converged");
            return Err(error.with_remedy(Remedy::option("bootstrap")));
        }
        let loadings = self.subspace.loadings.as_ref();
        let LoadingChanges { loadings, log_deviations } = LoadingChanges::new(
            loadings,
            self.matrix,
            self.diagonal.unwrap_or(Diagonal::Ignored),
            data,
            perturbations,
            context,
        )?;
        let axes = if self.is_standardized && self.scores == FactorScores::Regression {
            Axes::StandardizedPrincipal(self.deviations())
        } else {
            Axes::Principal
        };
        let changes = Changes { rotation_scales: log_deviations, ..Changes::of_loadings(loadings) };
        let influence = Influence::from_changes(changes, axes).allowing_for_standardizing();
        Ok(Influence { is_spectral: true, ..influence })
    }

    fn traits(&self) -> FitTraits {
        let rotation_scale = if self.is_standardized {
            RotationScale::Deviations(self.deviations())
        } else {
            RotationScale::Loadings
        };
        FitTraits { rotation_scale, ..FitTraits::default() }
    }

    fn unique_variances(&self, _data: &Data<'_>) -> Result<Option<Vec<f64>>> {
        Ok(self.scales.is_empty().then(|| self.noise_variances.clone()))
    }

    /// Draws from the Gaussian factor model, in which a negative noise variance counts as 0.
    fn draw(&self, rows: usize, _: &Profile, rng: &mut ChaCha8Rng) -> Result<Draws> {
        let latents = linalg::random_normal(rows, self.subspace.loadings.ncols(), rng);
        let noise = &self.noise_variances;
        Ok(Draws::from_signal(latents, self.subspace.loadings.clone(), None, |signal, j| {
            let response = signal
                + self.intercepts()[j]
                + noise[j].max(0.0).sqrt() * rng.sample::<f64, _>(StandardNormal);
            self.scales.get(j).map_or(response, |scale| scale.observe(response))
        }))
    }
}

impl Stored for VarianceIgnoringFit {
    fn is_valid(&self) -> bool {
        let d = self.intercepts().len();
        self.subspace.is_valid()
            && self.noise_variances.len() == d
            && (self.scales.is_empty() || self.scales.len() == d)
            && self.scales.iter().all(OrdinalScale::is_valid)
    }
}
