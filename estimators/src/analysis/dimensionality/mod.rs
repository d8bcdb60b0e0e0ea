//! The number of factors in a table, from the eigenvalues of its correlations.
//!
//! Held-out loss keeps every factor that is real, however small, when there are many rows, and misses
//! weak ones when scores are not shrunk. Parallel analysis misses factors that follow
//! a dominant one. So the rank is recommended in two steps: a sequential test counts the factors that
//! are not noise, and the minor ones among those are then set aside.

mod association;
mod biwhitening;
mod correlations;
mod major;
mod next_factor;
mod parallel;
mod sequential;

pub use self::association::Association;
use self::biwhitening::Biwhitened;
use self::correlations::Correlations;
pub use self::parallel::ParallelAnalysis;
use super::selection::Selection;
use crate::core::{Context, Data, Error, Estimator, Result};

/// What a recommended rank rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RankCriterion {
    /// The number of major factors among the eigenvalues.
    MajorFactors,
    /// The [parsimonious](Selection::parsimonious) rank by held-out loss.
    HeldOut,
}

/// The rank to use, and what it rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recommendation {
    /// The rank. It is 0 if the columns show no common factor.
    pub rank: usize,
    /// The criterion that suited the table.
    pub criterion: RankCriterion,
}

/// What the eigenvalues of a table say of its number of factors.
///
/// ```
/// # use latentkit_estimators::{Context, Data, Dimensionality, Pca, faer::Mat};
/// let y = Mat::from_fn(200, 6, |i, j| (i as f64).sin() + ((i * (j + 2)) as f64).cos());
/// let data = Data::new(y.as_ref())?;
/// let found = Dimensionality::new(&Pca::default(), &data, 40, &Context::default())?;
/// assert_eq!(found.major_factors(), 1);
/// # Ok::<(), latentkit_estimators::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dimensionality {
    parallel: ParallelAnalysis,
    significant: usize,
    major: usize,
    is_conclusive: bool,
}

/// With a smaller share of the cells observed, correlations rest on too few pairs to count factors.
const MIN_OBSERVED_FRACTION: f64 = 0.25;

impl Dimensionality {
    /// Counts the significant and the major factors of `data`, up to `max_factors`. The `estimator`
    /// only says whether the model has offsets and intercepts.
    ///
    /// If parallel analysis by permutation retains exactly the significant factors, all of them are
    /// major. Otherwise the major ones are those up to the last that is large and is followed by an
    /// eigenvalue gap.
    pub fn new(
        estimator: &dyn Estimator,
        data: &Data<'_>,
        max_factors: usize,
        context: &Context,
    ) -> Result<Self> {
        let offsets = estimator.roles().offset.unwrap_or_default().resolve(data)?;
        let spectrum = Spectrum::new(data, offsets.as_deref(), max_factors, context)?;
        let parallel = spectrum.parallel_analysis(max_factors, context)?;
        let factors = match &spectrum {
            Spectrum::Correlations(correlations) => {
                sequential::test_factors(correlations, max_factors, context)?
            }
            Spectrum::Biwhitened(biwhitened) => biwhitened.factors(),
        };
        let significant = factors.iter().take_while(|factor| factor.is_significant()).count();
        // The biwhitened thresholds are those of the sequential test, so agreement there says nothing.
        let is_confirmed =
            parallel.association() != Association::Biwhitened && parallel.rank() == significant;
        let major = if is_confirmed {
            significant
        } else {
            major::count_major_factors(&factors, parallel.rank(), data.columns())
        };

        let (n, d) = data.shape();
        let observed_fraction = 1.0 - data.missing_cells() as f64 / (n * d) as f64;
        let has_reached_noise = significant < factors.len();
        let is_conclusive = (has_reached_noise || major < significant)
            && observed_fraction >= MIN_OBSERVED_FRACTION
            && data.weights().is_none()
            && estimator.roles().intercept;
        Ok(Self { parallel, significant, major, is_conclusive })
    }

    /// Horn's parallel analysis of the same correlations.
    pub fn parallel_analysis(&self) -> &ParallelAnalysis {
        &self.parallel
    }

    /// The number of factors that are not noise, at the 5% level.
    pub fn significant_factors(&self) -> usize {
        self.significant
    }

    /// The number of significant factors that are not minor.
    pub fn major_factors(&self) -> usize {
        self.major
    }

    /// Whether the eigenvalues suffice to choose the rank.
    ///
    /// They do not if every factor that could be tested is major, if under a quarter of the cells
    /// are observed, or if the fit has weights or no intercepts, which correlations do not reflect.
    pub fn is_conclusive(&self) -> bool {
        self.is_conclusive
    }

    /// Recommends the number of major factors if the eigenvalues are conclusive, and otherwise the
    /// [parsimonious](Selection::parsimonious) rank of the cross-validation `held_out`.
    ///
    /// The number of major factors is also preferred if it exceeds that rank, and both the
    /// sequential test and parallel analysis give the same number.
    pub fn recommendation(&self, held_out: &Selection) -> Recommendation {
        let predictive = held_out.parsimonious().rank;
        // With few columns, least-squares scores predict hidden cells poorly even under a strong factor.
        let lacks_columns = self.major == self.significant && self.major > predictive;
        if self.is_conclusive || (lacks_columns && self.parallel.rank() == self.major) {
            Recommendation { rank: self.major, criterion: RankCriterion::MajorFactors }
        } else {
            Recommendation { rank: predictive, criterion: RankCriterion::HeldOut }
        }
    }
}

/// The matrix that the eigenvalues are taken from.
enum Spectrum {
    Correlations(Correlations),
    Biwhitened(Biwhitened),
}

impl Spectrum {
    /// Computes the matrix that suits `data`. The effect of the rows' `offsets` on counts is removed,
    /// since it is not a factor.
    fn new(
        data: &Data<'_>,
        offsets: Option<&[f64]>,
        max_factors: usize,
        context: &Context,
    ) -> Result<Self> {
        if data.is_covariance() {
            return Err(Error::unsupported(
                "a covariance matrix does not say how many rows it had",
            ));
        }
        if data.constant_columns().len() == data.columns() {
            return Err(Error::data("no column varies"));
        }
        Ok(match (Association::suited_to(data), offsets) {
            (Association::Biwhitened, _) => {
                Self::Biwhitened(Biwhitened::new(data, offsets, max_factors, context)?)
            }
            (_, Some(offsets)) => Self::Correlations(Correlations::given_offsets(data, offsets)),
            (Association::Polychoric, _) => {
                Self::Correlations(Correlations::polychoric(data, context)?)
            }
            (Association::Pearson, _) => Self::Correlations(Correlations::pearson(data)),
        })
    }

    /// Compares the leading `count` eigenvalues with those of noise.
    fn parallel_analysis(&self, count: usize, context: &Context) -> Result<ParallelAnalysis> {
        match self {
            Self::Correlations(correlations) => {
                ParallelAnalysis::by_permutation(correlations, count, context)
            }
            Self::Biwhitened(biwhitened) => Ok(biwhitened.parallel_analysis()),
        }
    }
}

impl ParallelAnalysis {
    /// Runs parallel analysis on `data`: compares the leading `count` eigenvalues of its
    /// correlations, or all if there are fewer, with those of independent columns.
    pub fn new(data: &Data<'_>, count: usize, context: &Context) -> Result<Self> {
        Spectrum::new(data, data.offsets(), count, context)?.parallel_analysis(count, context)
    }
}
