//! The low-rank model's parameters, and the rules that join them.

use std::f64::consts::PI;
use std::ops::Bound;

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{Error, Result, choices, linalg, settings};

use crate::models::distributions::Shape;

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
    /// E[y | x], for all but ordered levels.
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
        /// Columns, d.
        dim: usize = 10 => 1..=100_000,
        /// Latents, k.
        rank: usize = 2 => 1..=100_000,
        /// The form of V. `cosine`: unit columns cos(πm(j + ½)/d) for m = 1..k. `random`: orthonormal, new in each replicate.
        /// `angle`: d = 2, k = 1, at `angle`. `ramp`: k = 1, evenly spaced over `slopes`. `fan`: k = 2, row j at angle πj/d
        /// with lengths cycling through `slopes`. `given`: `loadings`. `scattered`: rows in random directions, new in each replicate,
        /// with lengths cycling through `slopes`.
        subspace: Subspace = Subspace::Cosine,
        /// The direction of `angle`, in degrees.
        angle: f64 = 30.0,
        /// The lengths used by `ramp`, `fan` and `scattered`.
        slopes: Vec<f64> = vec![0.5, 2.0],
        /// V itself, as d rows of k numbers, for `given`.
        loadings: Vec<Vec<f64>> = Vec::new(),
        /// The latents' distribution before scaling. With variance 1: gaussian, uniform, laplace, student-t (5 degrees of
        /// freedom), skewed (a centred exponential), binary (±1). Otherwise: bimodal (−0.5 with probability 0.8 or else 2, plus
        /// N(0, 0.3²); variance 1.09), contaminated (N(0, 1) with probability 0.9 or else N(0, 10²); variance 10.9), cauchy (scale 1).
        latent: Shape = Shape::Gaussian,
        /// The latents' scales, cycled over the k of them.
        factor_sd: Vec<f64> = vec![1.0] => (Bound::Excluded(0.0), Bound::Unbounded),
        /// The intercepts b, cycled over the columns.
        intercepts: Vec<f64> = vec![0.0],
        /// `additive`: x + noise. `multiplicative`: x(1 + noise). `bernoulli-mean`, `poisson-mean`: x is the mean.
        /// `bernoulli-logit`, `poisson-log`: x is the natural parameter. `negative-binomial-log`: x is the log mean.
        /// `ordinal-logit`: levels from 0, where y is above level c with logit x plus the c-th of the `thresholds`.
        observation: Response = Response::Additive,
        /// For `ordinal-logit`, falling.
        thresholds: Vec<f64> = vec![2.5, 0.8, -0.8, -2.5],
        /// For `negative-binomial-log`: the φ of the variance μ + φμ².
        dispersion: f64 = 0.5 => 1e-6..=1e6,
        /// The noise's distribution, from the same choices as `latent`.
        noise: Shape = Shape::Gaussian,
        /// The noise's scale: one number, or the ends of an even spread over the columns, or one for each column.
        noise_sd: Vec<f64> = vec![1.0] => 0.0..,
        /// The share of cells missing, completely at random.
        missing: f64 = 0.0 => 0.0..1.0,
        /// Above 1, each cell gets a weight, log-uniform with this ratio of largest to smallest, and noise of variance ∝ 1/weight.
        weight_spread: f64 = 1.0 => 1.0..=1e12,
    }
}

fn cycled(list: &[f64], index: usize) -> f64 {
    list[index % list.len()]
}

impl LowRank {
    /// V, unless it is random.
    pub(crate) fn fixed_directions(&self) -> Option<Mat<f64>> {
        let d = self.dim as f64;
        let entry = |j: usize, a: usize| match self.subspace {
            Subspace::Cosine | Subspace::Random | Subspace::Scattered => {
                (PI * (a + 1) as f64 * (j as f64 + 0.5) / d).cos() * (2.0 / d).sqrt()
            }
            Subspace::Angle => [self.angle.to_radians().cos(), self.angle.to_radians().sin()][j],
            Subspace::Ramp => self.spread(&self.slopes, j),
            Subspace::Fan => {
                cycled(&self.slopes, j) * [(PI * j as f64 / d).cos(), (PI * j as f64 / d).sin()][a]
            }
            Subspace::Given => self.loadings[j][a],
        };
        (!matches!(self.subspace, Subspace::Random | Subspace::Scattered))
            .then(|| Mat::from_fn(self.dim, self.rank, entry))
    }

    /// The most that a row of a random V can measure.
    pub(crate) fn row_length(&self, column: usize) -> f64 {
        if self.subspace == Subspace::Scattered { cycled(&self.slopes, column).abs() } else { 1.0 }
    }

    pub(crate) fn latent_scale(&self, latent: usize) -> f64 {
        cycled(&self.factor_sd, latent)
    }

    pub(crate) fn intercept(&self, column: usize) -> f64 {
        cycled(&self.intercepts, column)
    }

    pub(crate) fn noise_scale(&self, column: usize) -> f64 {
        self.spread(&self.noise_sd, column)
    }

    pub(crate) fn has_missing_cells(&self) -> bool {
        self.missing > 0.0
    }

    pub(crate) fn has_weights(&self) -> bool {
        self.weight_spread > 1.0
    }

    /// Column j's value from a list of one, of the two ends, or of all.
    fn spread(&self, list: &[f64], j: usize) -> f64 {
        match *list {
            [first, last] => first + (last - first) * j as f64 / (self.dim - 1) as f64,
            _ => cycled(list, j),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (d, k, subspace) = (self.dim, self.rank, self.subspace);
        let must = |holds: bool, name: &str, detail: &str| {
            if holds { Ok(()) } else { Err(Error::setting(name, detail)) }
        };
        let lists = [&self.slopes, &self.factor_sd, &self.intercepts, &self.noise_sd];
        for (name, list) in ["slopes", "factor_sd", "intercepts", "noise_sd"].iter().zip(lists) {
            must(!list.is_empty(), name, "must be a list of one or more numbers")?;
        }
        let spreads = |list: &[f64]| list.len() <= 2 || list.len() == d;
        let lengths = format!("must have 1, 2 or {d} numbers");
        let is_whole = self.loadings.len() == d && self.loadings.iter().all(|row| row.len() == k);
        let noisy = matches!(self.observation, Response::Additive | Response::Multiplicative);
        let are_falling = !self.thresholds.is_empty() && self.thresholds.is_sorted_by(|a, b| a > b);
        must(are_falling, "thresholds", "must be one or more numbers, each below the one before")?;
        must(k < d, "rank", &format!("must be below `dim`, which is {d}"))?;
        must(d * k <= 10_000_000, "rank", "times `dim` must be at most 10000000")?;
        match subspace {
            Subspace::Angle => {
                must((d, k) == (2, 1), "subspace", "`angle` needs dim = 2 and rank = 1")
            }
            Subspace::Ramp if k > 1 => must(false, "subspace", "`ramp` needs rank = 1"),
            Subspace::Ramp => must(spreads(&self.slopes), "slopes", &lengths),
            Subspace::Fan => must(k == 2, "subspace", "`fan` needs rank = 2"),
            Subspace::Given => {
                must(is_whole, "loadings", &format!("must be {d} rows of {k} numbers"))
            }
            Subspace::Cosine | Subspace::Random | Subspace::Scattered => Ok(()),
        }?;
        let is_used = subspace == Subspace::Given || self.loadings.is_empty();
        must(is_used, "loadings", "is used only with subspace = \"given\"")?;
        must(spreads(&self.noise_sd), "noise_sd", &lengths)?;
        must(
            noisy || !self.has_weights(),
            "weight_spread",
            "needs additive or multiplicative noise",
        )?;
        let directions = self.fixed_directions();
        if let Some(Err(error)) = directions
            .as_ref()
            .map(|directions| linalg::orthonormal_basis(directions.as_ref(), "the matrix"))
        {
            return Err(Error::setting("subspace", error.to_string()));
        }
        self.check_means(directions.as_ref())
    }

    /// Clipping a mean into its range would silently break the low rank, so it must lie there already.
    fn check_means(&self, directions: Option<&Mat<f64>>) -> Result<()> {
        let largest = match self.observation {
            Response::BernoulliMean => 1.0,
            Response::PoissonMean => f64::INFINITY,
            _ => return Ok(()),
        };
        let (low, high) = self.latent.support();
        for j in 0..self.dim {
            let reach = |a: usize| match directions.map(|v| v[(j, a)] * self.latent_scale(a)) {
                Some(0.0) => (0.0, 0.0),
                Some(slope) => ((slope * low).min(slope * high), (slope * low).max(slope * high)),
                None => {
                    let most = high.max(-low) * self.latent_scale(a) * self.row_length(j);
                    (-most, most)
                }
            };
            let (least, most) = (0..self.rank)
                .map(reach)
                .fold((self.intercept(j), self.intercept(j)), |ends, by| {
                    (ends.0 + by.0, ends.1 + by.1)
                });
            if least < 0.0 || most > largest {
                let detail = format!(
                    "column {}'s mean ranges from {least:.3} to {most:.3}, outside 0 to {largest}; use a bounded `latent`, and adjust `intercepts` or `factor_sd`",
                    j + 1
                );
                return Err(Error::setting("observation", detail));
            }
        }
        Ok(())
    }
}
