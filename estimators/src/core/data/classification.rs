//! Whether a table holds binary items, ratings, counts or measurements.
//!
//! The table is classified as a whole, because one column often cannot tell. A rare species has
//! only the values 0, 1 and 2, as a rating does, and a test score is a whole number, as a count is.
//!
//! Counts are recognised by what every mixture of Poisson distributions has in common. Its variance
//! is at least its mean, it is skewed to the right, and its frequencies fade out without a ceiling.
//!
//! The rules are the project's own heuristics. A column is few-valued if `categories` returns its
//! levels, and many-valued otherwise. An item is a binary or ordinal column. The dispersion index
//! is the variance over the mean, and a column is underdispersed if that is significantly below 1.

use std::fmt;

use super::domain::Domain;
use super::marginal_distribution::{Level, MAX_RATING_LEVELS, Margin, add_level};

/// The level of measurement of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColumnKind {
    /// Two values, in any coding.
    Binary,
    /// A few ordered categories, in any coding.
    Ordinal,
    /// Counts of events, with no upper limit.
    Counts,
    /// Measurements, including test scores that are whole numbers.
    Continuous,
}

/// The level of measurement of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableKind {
    /// Every column is binary.
    Binary,
    /// Every column is ordinal or binary, and some are ordinal.
    Ordinal,
    /// Every column holds counts.
    Counts,
    /// Every column is continuous.
    Continuous,
    /// Any other combination.
    Mixed,
}

impl fmt::Display for TableKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Binary => "binary",
            Self::Ordinal => "ordinal",
            Self::Counts => "counts",
            Self::Continuous => "continuous",
            Self::Mixed => "mixed",
        })
    }
}

/// The kind of a table and of each of its columns. [`Data::classification`](crate::Data::classification) makes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Classification {
    columns: Vec<ColumnKind>,
    levels: Vec<Option<Vec<f64>>>,
    underdispersed: Vec<usize>,
    is_ambiguous: bool,
    has_only_count_values: bool,
}

/// A scale is bounded if counts would have put this many cells just beyond its ends. The chance of
/// seeing none is then about e⁻⁸.
const MIN_EXPECTED_BEYOND_BOUNDS: f64 = 8.0;

/// Values that are not small integers are categories only if each recurs this often on average.
const MIN_REPEATS: usize = 3;

/// Fewer whole numbers than this, not all consecutive, may be a rating scale and its codes.
const MIN_SCATTERED_LEVELS: usize = 9;

/// Among counts, a column that never is 0 needs this coefficient of variation to be one. Ages and scores have less.
const MIN_VARIATION: f64 = 0.4;

/// The dispersion index of counts is at least 1. This allows for its sampling error.
const MIN_DISPERSION: f64 = 0.75;

/// With this coefficient of variation a normal variable would be negative 5% of the time, so a
/// non-negative column that reaches it is concentrated near zero.
const MIN_VARIATION_NEAR_ZERO: f64 = 0.6;

/// Beside test scores, a column needs this coefficient of variation to be counts on its own evidence.
const MIN_VARIATION_BESIDE_SCORES: f64 = 0.9;

/// Negative binomial counts have at least two thirds of the skewness of Poisson-lognormal ones.
const MIN_SKEWNESS_RATIO: f64 = 2.0 / 3.0;

/// Sample skewness is noisy, so a rule about a group of columns needs only this share of them.
const MAJORITY: f64 = 2.0 / 3.0;

/// A ceiling rarely appears by chance, so this share of the columns with few values must have none.
const CLEAR_MAJORITY: f64 = 0.8;

/// Small counts must show their dispersion in this fraction of the columns.
const SIMPLE_MAJORITY: f64 = 0.5;

/// A test score starts near 0 if its minimum is at most this fraction of its mean.
const MAX_RELATIVE_SCORE_FLOOR: f64 = 0.25;

/// What the table as a whole suggests, which decides the columns that could be of either kind.
struct TableEvidence {
    /// Whether the columns with many values are counts, unless they are underdispersed.
    many_valued_are_counts: bool,
    /// The coefficient of variation with which a column with many values is counts on its own evidence.
    min_variation: f64,
    /// Whether the columns with few values are small counts and not items, unless they are underdispersed.
    few_valued_are_counts: bool,
}

impl TableEvidence {
    /// Draws the table-wide conclusions from the `varying` columns, those that are not constant.
    ///
    /// The many-valued columns are counts if all hold non-negative integers and a `MAJORITY` pass
    /// `has_shape_of_counts`. If any of them looks like a test score, a column needs a higher
    /// coefficient of variation to be counts on its own evidence.
    ///
    /// The few-valued columns are counts if they pass `are_small_counts`, and either some
    /// many-valued column is counts or all of those pass `may_be_counts`. Underdispersed columns
    /// are left out of that test if a `MAJORITY` of the few-valued ones are not underdispersed.
    fn new(varying: &[&Margin]) -> Self {
        let (mut few_valued, many_valued): (Vec<&Margin>, Vec<&Margin>) =
            varying.iter().partition(|margin| categories(margin).is_some());
        // A hard subtest among others is concentrated near zero too, so beside scores it takes more to be a count.
        let has_scores = many_valued.iter().any(|margin| is_score_from_zero(margin));
        let mut evidence = Self {
            many_valued_are_counts: fraction(&many_valued, has_shape_of_counts) >= MAJORITY
                && many_valued.iter().all(|margin| margin.has_count_values()),
            min_variation: if has_scores {
                MIN_VARIATION_BESIDE_SCORES
            } else {
                MIN_VARIATION_NEAR_ZERO
            },
            few_valued_are_counts: false,
        };
        let has_count_columns = many_valued.iter().any(|margin| evidence.is_large_count(margin));

        // A few items among small counts are recognised by their variance, and must not decide for the rest.
        if fraction(&few_valued, |margin| !margin.is_underdispersed()) >= MAJORITY {
            few_valued.retain(|margin| !margin.is_underdispersed());
        }
        evidence.few_valued_are_counts = (has_count_columns
            || many_valued.iter().all(|margin| may_be_counts(margin)))
            && are_small_counts(&few_valued, has_count_columns);
        evidence
    }

    /// Whether a many-valued column holds counts. Either the table's many-valued columns are counts
    /// and this one is not underdispersed, or it passes `is_clearly_counts` with a coefficient of
    /// variation of at least `min_variation`.
    fn is_large_count(&self, margin: &Margin) -> bool {
        let stands_out =
            is_clearly_counts(margin) && margin.coefficient_of_variation() >= self.min_variation;
        (self.many_valued_are_counts && !margin.is_underdispersed()) || stands_out
    }

    /// The kind of a column that varies, before the kinds of the other columns are known.
    ///
    /// A few-valued column is counts if the table's few-valued columns are and it is not
    /// underdispersed. Otherwise it is binary with two levels, and ordinal with more. A many-valued
    /// column is counts if it passes `is_large_count`, and otherwise continuous.
    fn provisional_kind(&self, margin: &Margin) -> ColumnKind {
        match categories(margin) {
            Some(_) if self.few_valued_are_counts && !margin.is_underdispersed() => {
                ColumnKind::Counts
            }
            Some([_, _]) => ColumnKind::Binary,
            Some(_) => ColumnKind::Ordinal,
            None if self.is_large_count(margin) => ColumnKind::Counts,
            None => ColumnKind::Continuous,
        }
    }
}

impl Classification {
    /// Classifies a table from the marginal distributions of its columns.
    ///
    /// Each column that varies gets its provisional kind. If a `MAJORITY` of them are then counts,
    /// so is any continuous one that passes `may_be_counts`. A constant column takes the kind of
    /// the first column that varies.
    pub(super) fn new(margins: &[Margin]) -> Self {
        let varying: Vec<&Margin> = margins.iter().filter(|margin| varies(margin)).collect();
        let evidence = TableEvidence::new(&varying);
        // The commonest species of a survey are the least skewed, and are recognised by the columns beside them.
        let is_table_of_counts =
            fraction(&varying, |margin| evidence.provisional_kind(margin) == ColumnKind::Counts)
                >= MAJORITY;
        let kind_of = |margin: &Margin| match evidence.provisional_kind(margin) {
            ColumnKind::Continuous if is_table_of_counts && may_be_counts(margin) => {
                ColumnKind::Counts
            }
            kind => kind,
        };
        // A constant column says nothing of its own kind, so it must not make the table mixed.
        let kind_of_constants =
            varying.first().map_or(ColumnKind::Continuous, |first| kind_of(first));
        let columns = margins
            .iter()
            .map(|margin| if varies(margin) { kind_of(margin) } else { kind_of_constants })
            .collect();
        let values = |levels: &Vec<Level>| levels.iter().map(|level| level.value).collect();
        Self {
            columns,
            levels: margins.iter().map(|margin| margin.levels.as_ref().map(values)).collect(),
            underdispersed: (0..margins.len())
                .filter(|&j| margins[j].is_underdispersed())
                .collect(),
            is_ambiguous: evidence.few_valued_are_counts
                && varying.iter().all(|margin| categories(margin).is_some()),
            has_only_count_values: margins.iter().all(Margin::has_count_values),
        }
    }

    /// The classification of `count` continuous columns, which is all that a covariance matrix shows.
    pub(super) fn continuous(count: usize) -> Self {
        Self {
            columns: vec![ColumnKind::Continuous; count],
            levels: vec![None; count],
            underdispersed: Vec::new(),
            is_ambiguous: false,
            has_only_count_values: false,
        }
    }

    /// The kind of the table as a whole.
    pub fn kind(&self) -> TableKind {
        let has_only = |kinds: &[ColumnKind]| self.columns.iter().all(|kind| kinds.contains(kind));
        if has_only(&[ColumnKind::Binary]) {
            TableKind::Binary
        } else if has_only(&[ColumnKind::Binary, ColumnKind::Ordinal]) {
            TableKind::Ordinal
        } else if has_only(&[ColumnKind::Counts]) {
            TableKind::Counts
        } else if has_only(&[ColumnKind::Continuous]) {
            TableKind::Continuous
        } else {
            TableKind::Mixed
        }
    }

    /// The kind of each column.
    pub fn columns(&self) -> &[ColumnKind] {
        &self.columns
    }

    /// The distinct values of a column in ascending order, if it has at most 11.
    pub fn levels(&self, column: usize) -> Option<&[f64]> {
        self.levels[column].as_deref()
    }

    /// The domain of the table for an estimator that gives each column the family of its kind.
    ///
    /// It is [`Domain::Counts`] for items and counts that are non-negative integers, and otherwise [`Domain::Real`].
    pub fn domain(&self) -> Domain {
        let is_discrete = !self.columns.contains(&ColumnKind::Continuous);
        if is_discrete && self.has_only_count_values { Domain::Counts } else { Domain::Real }
    }

    /// The columns of whole numbers from 0 whose variance is too far below their mean for counts.
    pub(crate) fn underdispersed_columns(&self) -> &[usize] {
        &self.underdispersed
    }

    /// Whether these counts are all so small that they could be ratings with a rarely used top level.
    pub fn may_be_ordinal(&self) -> bool {
        self.is_ambiguous
    }
}

fn varies(margin: &Margin) -> bool {
    margin.summary.min < margin.summary.max
}

/// The fraction of `margins` that pass `test`, or 0 if there are none.
fn fraction(margins: &[&Margin], test: impl Fn(&Margin) -> bool) -> f64 {
    margins.iter().filter(|margin| test(margin)).count() as f64 / margins.len().max(1) as f64
}

/// The levels of a column, if they are few because it has categories and not because it has few
/// rows.
///
/// There must be at most `MAX_RATING_LEVELS`. Either they are integers that span less than that, or
/// they recur `MIN_REPEATS` times on average and are not scattered. Scattered levels are at least
/// `MIN_SCATTERED_LEVELS` integers with a step of 1 and at least two larger steps between them.
fn categories(margin: &Margin) -> Option<&[Level]> {
    let levels = margin.levels.as_deref()?;
    let span = margin.summary.max - margin.summary.min;
    let are_small_integers = margin.has_only_integers && span < MAX_RATING_LEVELS as f64;
    let levels_recur = margin.summary.observed >= MIN_REPEATS * levels.len();
    // A short sample of scores or counts can have few values too, but they are scattered over a long range.
    let steps = levels.windows(2).map(|pair| pair[1].value - pair[0].value);
    let is_scattered = margin.has_only_integers
        && levels.len() >= MIN_SCATTERED_LEVELS
        && steps.clone().any(|step| step == 1.0)
        && steps.filter(|&step| step > 1.0).count() > 1;
    (are_small_integers || (levels_recur && !is_scattered)).then_some(levels)
}

/// Whether a many-valued column is distributed as counts are. It must hold non-negative integers
/// with a dispersion index of at least `MIN_DISPERSION`. It must also be concentrated near zero, or
/// have `MIN_SKEWNESS_RATIO` of the skewness of Poisson-lognormal counts of its mean and variance.
fn has_shape_of_counts(margin: &Margin) -> bool {
    let variation = margin.coefficient_of_variation();
    // The skewness of Poisson-lognormal counts is about (3 − 3w + w²) times their coefficient of
    // variation, where w is the Poisson share of the variance.
    let poisson_share = margin.dispersion_index().recip().min(1.0);
    let expected_skewness = variation * (3.0 - 3.0 * poisson_share + poisson_share.powi(2));
    let is_skewed_enough = margin.skewness() >= MIN_SKEWNESS_RATIO * expected_skewness;
    margin.has_count_values()
        && margin.dispersion_index() >= MIN_DISPERSION
        && (is_skewed_enough || is_concentrated_near_zero(margin))
}

/// Whether a many-valued column looks like counts on its own evidence: it holds integers, has the
/// minimum 0, and is concentrated near zero.
fn is_clearly_counts(margin: &Margin) -> bool {
    margin.has_count_values() && margin.summary.min == 0.0 && is_concentrated_near_zero(margin)
}

/// Whether a many-valued column looks like a test score, such as a number of right answers. It
/// holds non-negative integers, has a minimum of at most `MAX_RELATIVE_SCORE_FLOOR` times its mean,
/// and fails `has_shape_of_counts`.
fn is_score_from_zero(margin: &Margin) -> bool {
    margin.has_count_values()
        && margin.summary.min <= MAX_RELATIVE_SCORE_FLOOR * margin.summary.mean
        && !has_shape_of_counts(margin)
}

/// Whether a many-valued column passes the weaker test for counts that applies among other counts.
/// It holds non-negative integers with a dispersion index of at least `MIN_DISPERSION`, and has
/// either a 0 or a coefficient of variation of at least `MIN_VARIATION`.
fn may_be_counts(margin: &Margin) -> bool {
    margin.has_count_values()
        && margin.dispersion_index() >= MIN_DISPERSION
        && (margin.summary.min == 0.0 || margin.coefficient_of_variation() >= MIN_VARIATION)
}

/// Whether a column is concentrated near zero with a long right tail. Its coefficient of variation
/// v is at least `MIN_VARIATION_NEAR_ZERO`, and its skewness at least `MIN_SKEWNESS_RATIO` × min(v,
/// 1).
///
/// The skewness is needed because a uniform score from 0 has nearly the same coefficient of
/// variation.
fn is_concentrated_near_zero(margin: &Margin) -> bool {
    let variation = margin.coefficient_of_variation();
    variation >= MIN_VARIATION_NEAR_ZERO
        && margin.skewness() >= variation.min(1.0) * MIN_SKEWNESS_RATIO
}

/// Whether these few-valued columns are counts that happen to be small, and not items.
///
/// All must hold non-negative integers, a `CLEAR_MAJORITY` must fail `is_bounded`, and a
/// `SIMPLE_MAJORITY` must have a dispersion index of at least `MIN_DISPERSION`. `has_count_columns`
/// says whether some many-valued column of the table is counts. If none is, these columns must also
/// not all be binary, and their pooled frequencies must fail `is_bounded`.
fn are_small_counts(margins: &[&Margin], has_count_columns: bool) -> bool {
    let mut pooled = Vec::new();
    for &level in margins.iter().filter_map(|margin| categories(margin)).flatten() {
        add_level(&mut pooled, level);
    }
    let all_binary = margins.iter().all(|margin| matches!(categories(margin), Some([_, _])));
    let is_unbounded = |margin: &Margin| !categories(margin).is_some_and(is_bounded);
    let is_dispersed = |margin: &Margin| margin.dispersion_index() >= MIN_DISPERSION;
    // Beside larger counts, the columns with few values are selected for their low maxima, so their
    // pooled frequencies end abruptly even if they are counts.
    let fits_the_table = has_count_columns || (!all_binary && !is_bounded(&pooled));
    margins.iter().all(|margin| margin.has_count_values())
        && fits_the_table
        && fraction(margins, is_unbounded) >= CLEAR_MAJORITY
        && fraction(margins, is_dispersed) >= SIMPLE_MAJORITY
}

/// Whether the frequencies stop at either end more abruptly than counts could.
///
/// For any mixture of Poisson distributions, y! P(y) is log-convex in y. The two frequencies at an
/// end therefore give a lower bound on the next, as in Chao's estimator of unseen species.
///
/// The levels are bounded if the estimated frequencies just beyond the two ends, where no cell was
/// seen, sum to at least `MIN_EXPECTED_BEYOND_BOUNDS`.
fn is_bounded(levels: &[Level]) -> bool {
    let (Some(lowest), Some(highest)) = (levels.first(), levels.last()) else { return false };
    let frequency = |value: f64| {
        levels.iter().find(|level| level.value == value).map_or(0.0, |level| level.frequency as f64)
    };
    let expected_beyond = |end: f64, inner: f64| {
        let pairs = frequency(end) * (frequency(end) - 1.0);
        end / (end + 1.0) * pairs / (frequency(inner) + 1.0)
    };
    let below = expected_beyond(lowest.value, lowest.value + 1.0);
    let above = expected_beyond(highest.value, highest.value - 1.0);
    below + above >= MIN_EXPECTED_BEYOND_BOUNDS
}
