//! The low-rank model's parameters, and their checks.
//!
//! The model's *signal* is x = b + Vu, for intercepts b, a d × k matrix V and k independent latents
//! u. Each observed cell y is drawn given its signal.

use std::f64::consts::PI;
use std::ops::Bound;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, choices, linalg, settings};

use crate::models::distributions::BaseDistribution;

/// The most entries that V may have.
const MAX_LOADINGS: usize = 10_000_000;

choices! {
    /// The form of the d × k matrix V.
    pub(crate) enum Subspace {
        Cosine,
        Random,
        Angle,
        Ramp,
        Fan,
        Given,
        Scattered,
    }
}

choices! {
    /// How a cell is observed, given its signal x.
    pub(crate) enum Response {
        Additive,
        Multiplicative,
        BernoulliMean,
        PoissonMean,
        BernoulliLogit,
        PoissonLog,
        OrdinalLogit,
        NegativeBinomialLog,
    }
}

impl Response {
    /// Whether y is the signal with additive or multiplicative noise, and so not discrete.
    pub(crate) fn has_noise_term(self) -> bool {
        matches!(self, Self::Additive | Self::Multiplicative)
    }

    /// The conditional mean E[y | x]. It does not apply to ordinal responses.
    pub(crate) fn mean(self, signal: f64) -> f64 {
        match self {
            Self::BernoulliLogit => statrs::function::logistic::logistic(signal),
            Self::PoissonLog | Self::NegativeBinomialLog => signal.exp(),
            _ => signal,
        }
    }
}

settings! {
    /// x = b + Vu, observed through noise.
    pub(crate) struct LowRank {
        /// The number of columns, d.
        dim: usize = 10 => 1..=100_000,
        /// The number of latent variables, k.
        rank: usize = 2 => 1..=100_000,
        /// The form of the d × k loading matrix V. With `cosine`, the entry in row j and column m
        /// is cos(πm(j + ½)/d), for m = 1..k, and each column is scaled to unit length. `random`
        /// has random orthonormal columns, drawn anew in each replicate. `angle` takes its
        /// direction from the parameter `angle`, and needs d = 2 and k = 1. `ramp` has loadings
        /// evenly spaced over the range of `slopes`, and needs k = 1. `fan` puts row j at the angle
        /// πj/d, and needs k = 2. `scattered` has rows in random directions, drawn anew in each
        /// replicate. In `fan` and `scattered` the lengths of the rows cycle through `slopes`.
        /// `given` uses the matrix in `loadings`.
        subspace: Subspace = Subspace::Cosine,
        /// The direction of the loading vector in degrees, when `subspace` is `angle`.
        angle: f64 = 30.0,
        /// The lengths of the rows of the loading matrix, when `subspace` is `ramp`, `fan` or
        /// `scattered`.
        slopes: Vec<f64> = vec![0.5, 2.0],
        /// The loading matrix V, as `dim` rows of `rank` numbers, when `subspace` is `given`.
        loadings: Vec<Vec<f64>> = Vec::new(),
        /// The distribution of each latent variable before it is scaled. These have variance 1:
        /// `gaussian`, `uniform`, `laplace`, `student-t` (5 degrees of freedom), `skewed` (a
        /// centred exponential) and `binary` (±1). `bimodal` is −0.5 with probability 0.8 and
        /// otherwise 2, plus N(0, 0.3²) noise, and has variance 1.09. `contaminated` is N(0, 1)
        /// with probability 0.9 and otherwise N(0, 10²), and has variance 10.9. `cauchy` has
        /// scale 1.
        latent: BaseDistribution = BaseDistribution::Gaussian,
        /// The scales by which the latent variables are multiplied. A list that is shorter than
        /// `rank` is recycled.
        factor_sd: Vec<f64> = vec![1.0] => (Bound::Excluded(0.0), Bound::Unbounded),
        /// Makes the latents unequal in strength. The first latent's variance is multiplied by this
        /// number, the last by 1, and those between by geometrically falling amounts. If V has
        /// orthonormal columns and `factor_sd` is one number, `condition_number` is λ₁/λₖ, where λ₁
        /// ≥ … ≥ λₖ are the nonzero eigenvalues of the signal's covariance.
        condition_number: f64 = 1.0 => 1.0..=1e12,
        /// The intercepts b of the columns. A list that is shorter than `dim` is recycled.
        intercepts: Vec<f64> = vec![0.0],
        /// How a cell is generated from its signal x. `additive` gives x + noise, and
        /// `multiplicative` gives x(1 + noise). With `bernoulli-mean` and `poisson-mean`, x is the
        /// mean. With `bernoulli-logit`, x is the logit. With `poisson-log` and
        /// `negative-binomial-log`, x is the log mean. `ordinal-logit` gives levels numbered from
        /// 0, and the logit of exceeding level c is x plus the corresponding entry of `thresholds`.
        observation: Response = Response::Additive,
        /// The thresholds between the levels, in decreasing order, when `observation` is
        /// `ordinal-logit`.
        thresholds: Vec<f64> = vec![2.5, 0.8, -0.8, -2.5],
        /// The dispersion φ when `observation` is `negative-binomial-log`. A count with mean μ has
        /// variance μ + φμ².
        dispersion: f64 = 0.5 => 1e-6..=1e6,
        /// The distribution of the noise. The choices are the same as for `latent`.
        noise: BaseDistribution = BaseDistribution::Gaussian,
        /// The scale of the noise. One number applies to every column. Two numbers are the scales
        /// of the first and last columns, with the others evenly spaced between them. A list of
        /// `dim` numbers gives each column its own scale.
        noise_sd: Vec<f64> = vec![1.0] => 0.0..,
        /// The ratio of the largest noise variance to the smallest. The variances increase
        /// geometrically from the first column to the last, and the mean variance does not change.
        noise_spread: f64 = 1.0 => 1.0..=1e12,
        /// The fraction of cells that are missing completely at random.
        missing: f64 = 0.0 => 0.0..1.0,
        /// The ratio of the largest possible cell weight to the smallest. If it is above 1, each
        /// cell gets a log-uniform random weight, and its noise variance is inversely proportional
        /// to that weight.
        weight_spread: f64 = 1.0 => 1.0..=1e12,
    }
}

/// The entry at `index` of `list` repeated without end.
fn cycled(list: &[f64], index: usize) -> f64 {
    list[index % list.len()]
}

impl LowRank {
    /// The d × k matrix V, unless it is drawn for each replicate.
    pub(crate) fn fixed_directions(&self) -> Option<Mat<f64>> {
        if matches!(self.subspace, Subspace::Random | Subspace::Scattered) {
            return None;
        }
        let d = self.dim as f64;
        let entry = |j: usize, a: usize| match self.subspace {
            Subspace::Angle => [self.angle.to_radians().cos(), self.angle.to_radians().sin()][j],
            Subspace::Ramp => self.per_column(&self.slopes, j),
            Subspace::Fan => {
                cycled(&self.slopes, j) * [(PI * j as f64 / d).cos(), (PI * j as f64 / d).sin()][a]
            }
            Subspace::Given => self.loadings[j][a],
            // These are the orthonormal columns of the discrete cosine transform.
            _ => (PI * (a + 1) as f64 * (j as f64 + 0.5) / d).cos() * (2.0 / d).sqrt(),
        };
        Some(Mat::from_fn(self.dim, self.rank, entry))
    }

    /// An upper bound on the norm of the row of a random V that belongs to the data's `column`. It
    /// is 1 for an orthonormal V, and the exact norm under `scattered`.
    pub(crate) fn max_row_norm(&self, column: usize) -> f64 {
        if self.subspace == Subspace::Scattered { cycled(&self.slopes, column).abs() } else { 1.0 }
    }

    pub(crate) fn latent_scale(&self, latent: usize) -> f64 {
        let steps_from_last = (self.rank - 1 - latent) as f64;
        let exponent = steps_from_last / (self.rank - 1).max(1) as f64;
        cycled(&self.factor_sd, latent) * self.condition_number.powf(0.5 * exponent)
    }

    pub(crate) fn intercept(&self, column: usize) -> f64 {
        cycled(&self.intercepts, column)
    }

    pub(crate) fn noise_scale(&self, column: usize) -> f64 {
        self.per_column(&self.noise_sd, column) * self.noise_variance_factor(column).sqrt()
    }

    /// The term for `column` of the geometric series that `noise_spread` describes.
    fn noise_variance_factor(&self, column: usize) -> f64 {
        if self.noise_spread == 1.0 {
            return 1.0;
        }
        let d = self.dim as f64;
        let log_ratio = self.noise_spread.ln() / (d - 1.0);
        let mean = (d * log_ratio).exp_m1() / (d * log_ratio.exp_m1());
        (column as f64 * log_ratio).exp() / mean
    }

    pub(crate) fn has_missing_cells(&self) -> bool {
        self.missing > 0.0
    }

    pub(crate) fn has_weights(&self) -> bool {
        self.weight_spread > 1.0
    }

    /// The value for column `j` from a `list` of one value for all columns, of the two ends of a linear
    /// ramp, or of a value for each column.
    fn per_column(&self, list: &[f64], j: usize) -> f64 {
        match *list {
            [first, last] => first + (last - first) * j as f64 / (self.dim - 1) as f64,
            _ => cycled(list, j),
        }
    }

    /// Checks the rules that involve more than one parameter, or the length of a list.
    pub(super) fn check(&self) -> Result<()> {
        let d = self.dim;
        let lists = [
            ("slopes", &self.slopes),
            ("factor_sd", &self.factor_sd),
            ("intercepts", &self.intercepts),
            ("noise_sd", &self.noise_sd),
        ];
        for (name, list) in lists {
            require(!list.is_empty(), name, "must be a list of one or more numbers")?;
        }
        let are_decreasing =
            !self.thresholds.is_empty() && self.thresholds.is_sorted_by(|a, b| a > b);
        let detail = "must be one or more numbers, each below the one before";
        require(are_decreasing, "thresholds", detail)?;
        require(self.rank < d, "rank", &format!("must be below `dim`, which is {d}"))?;
        let detail = format!("times `dim` must be at most {MAX_LOADINGS}");
        require(d * self.rank <= MAX_LOADINGS, "rank", &detail)?;
        self.check_subspace()?;
        self.check_per_column("noise_sd", &self.noise_sd)?;
        require(
            self.observation.has_noise_term() || !self.has_weights(),
            "weight_spread",
            "needs additive or multiplicative noise",
        )?;
        let directions = self.fixed_directions();
        if let Some(directions) = &directions {
            linalg::orthonormal_basis(directions.as_ref(), "the matrix")
                .map_err(|error| Error::setting("subspace", error.to_string()))?;
        }
        self.check_means(directions.as_ref())
    }

    /// Checks that the form of V fits the dimensions, and has the parameters that it needs.
    fn check_subspace(&self) -> Result<()> {
        let Self { dim: d, rank: k, .. } = *self;
        match self.subspace {
            Subspace::Angle => {
                require(d == 2 && k == 1, "subspace", "`angle` needs dim = 2 and rank = 1")?
            }
            Subspace::Ramp => {
                require(k == 1, "subspace", "`ramp` needs rank = 1")?;
                self.check_per_column("slopes", &self.slopes)?;
            }
            Subspace::Fan => require(k == 2, "subspace", "`fan` needs rank = 2")?,
            Subspace::Given => {
                let has_shape =
                    self.loadings.len() == d && self.loadings.iter().all(|row| row.len() == k);
                return require(has_shape, "loadings", &format!("must be {d} rows of {k} numbers"));
            }
            Subspace::Cosine | Subspace::Random | Subspace::Scattered => {}
        }
        require(self.loadings.is_empty(), "loadings", "is used only with subspace = \"given\"")
    }

    /// Checks that the parameter `name` is a `list` that [`per_column`](Self::per_column) can read.
    fn check_per_column(&self, name: &str, list: &[f64]) -> Result<()> {
        require(
            list.len() <= 2 || list.len() == self.dim,
            name,
            &format!("must have 1, 2 or {} numbers", self.dim),
        )
    }

    /// Under `bernoulli-mean` and `poisson-mean`, checks that the signal is a valid probability or
    /// rate for every possible value of the latents. Clipping it would silently break the low rank.
    /// `directions` is V, unless that is random.
    fn check_means(&self, directions: Option<&Mat<f64>>) -> Result<()> {
        let upper_bound = match self.observation {
            Response::BernoulliMean => 1.0,
            Response::PoissonMean => f64::INFINITY,
            _ => return Ok(()),
        };
        let (low, high) = self.latent.support();
        for j in 0..self.dim {
            let mut minimum = self.intercept(j);
            let mut maximum = minimum;
            for a in 0..self.rank {
                let ends = match directions.map(|v| v[(j, a)] * self.latent_scale(a)) {
                    Some(0.0) => continue,
                    Some(slope) => [slope * low, slope * high],
                    None => {
                        let bound = high.max(-low) * self.latent_scale(a) * self.max_row_norm(j);
                        [-bound, bound]
                    }
                };
                minimum += ends[0].min(ends[1]);
                maximum += ends[0].max(ends[1]);
            }
            if minimum < 0.0 || maximum > upper_bound {
                let detail = format!(
                    "column {}'s mean ranges from {minimum:.3} to {maximum:.3}, outside 0 to \
                     {upper_bound}; use a bounded `latent`, and adjust `intercepts` or `factor_sd`",
                    j + 1
                );
                return Err(Error::setting("observation", detail));
            }
        }
        Ok(())
    }
}

/// Refuses the parameter `name` with `detail`, unless `condition` holds.
fn require(condition: bool, name: &str, detail: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::setting(name, detail)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_condition_number_and_the_noise_spread_are_ratios_of_variances() {
        let model = LowRank::default().rank(3).factor_sd(vec![2.0]).condition_number(81.0);
        for (a, scale) in [18.0, 6.0, 2.0].into_iter().enumerate() {
            assert!((model.latent_scale(a) - scale).abs() < 1e-12);
        }
        let model = model.dim(4).noise_sd(vec![3.0]).noise_spread(8.0);
        for (j, term) in [1.0, 2.0, 4.0, 8.0].into_iter().enumerate() {
            assert!((model.noise_scale(j).powi(2) - 9.0 * term / 3.75).abs() < 1e-12);
        }
    }
}
