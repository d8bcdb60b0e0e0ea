//! The marginal distribution of one column, in as much detail as classifying a table needs.

use super::summaries::ColumnSummary;

/// A rating scale has at most this many levels, as one from 0 to 10 does.
pub(crate) const MAX_RATING_LEVELS: usize = 11;

/// A column is underdispersed if its dispersion index is below 1 by this much, and by this many standard errors.
const MIN_UNDERDISPERSION: f64 = 0.2;
const UNDERDISPERSION_Z_SCORE: f64 = 4.0;

/// A distinct value of a column, and the number of cells that hold it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Level {
    pub value: f64,
    pub frequency: usize,
}

/// The marginal distribution of a column: the levels and moments of its observed cells.
#[derive(Clone, Debug)]
pub(super) struct Margin {
    pub summary: ColumnSummary,
    /// The distinct values in ascending order, or `None` once there are more than [`MAX_RATING_LEVELS`].
    pub levels: Option<Vec<Level>>,
    pub has_only_integers: bool,
    /// The sum of the squared deviations from the mean. It is complete only for integers.
    squares: f64,
    /// The sum of the cubed deviations from the mean. It is complete only for integers.
    cubes: f64,
}

impl Margin {
    /// The distribution of a column with this `summary`, before any cell is added.
    pub fn new(summary: ColumnSummary) -> Self {
        Self {
            summary,
            levels: Some(Vec::with_capacity(MAX_RATING_LEVELS + 1)),
            has_only_integers: true,
            squares: 0.0,
            cubes: 0.0,
        }
    }

    /// Adds the observed ones of these `cells`, until the column is surely continuous.
    pub fn add_cells(&mut self, cells: impl Iterator<Item = f64>) {
        // Small counts are the usual cells of a column that must be read in full, so they are tallied first.
        let mut tally = [0; 1 << u8::BITS];
        for value in cells.filter(|value| !value.is_nan()) {
            let count = value as u8;
            if f64::from(count) == value {
                tally[usize::from(count)] += 1;
            } else {
                self.add(value, 1);
                if self.is_surely_continuous() {
                    return;
                }
            }
        }
        for (count, frequency) in
            tally.into_iter().enumerate().filter(|&(_, frequency)| frequency > 0)
        {
            self.add(count as f64, frequency);
        }
    }

    /// Adds `frequency` cells that hold `value`.
    pub fn add(&mut self, value: f64, frequency: usize) {
        let deviation = value - self.summary.mean;
        self.has_only_integers &= value.fract() == 0.0;
        self.squares += frequency as f64 * deviation.powi(2);
        self.cubes += frequency as f64 * deviation.powi(3);
        if let Some(levels) = &mut self.levels {
            add_level(levels, Level { value, frequency });
            if levels.len() > MAX_RATING_LEVELS {
                self.levels = None;
            }
        }
    }

    /// Whether the cells so far have a non-integer and over `MAX_RATING_LEVELS` distinct values.
    /// The column is then continuous, and the rest need not be read.
    pub fn is_surely_continuous(&self) -> bool {
        self.levels.is_none() && !self.has_only_integers
    }

    /// Whether every value is a non-negative integer.
    pub fn has_count_values(&self) -> bool {
        self.has_only_integers && self.summary.min >= 0.0
    }

    /// The variance over the mean, which is at least 1 for any mixture of Poisson distributions.
    pub fn dispersion_index(&self) -> f64 {
        self.variance() / self.summary.mean
    }

    /// Whether the values are non-negative integers whose variance is too far below their mean for
    /// counts. The dispersion index must be below 1 by more than `MIN_UNDERDISPERSION`, and by more
    /// than `UNDERDISPERSION_Z_SCORE` times its standard error √(2/n) under a Poisson distribution.
    pub fn is_underdispersed(&self) -> bool {
        let standard_error = (2.0 / self.summary.observed as f64).sqrt();
        self.has_count_values()
            && self.dispersion_index()
                < 1.0 - (UNDERDISPERSION_Z_SCORE * standard_error).max(MIN_UNDERDISPERSION)
    }

    /// The standard deviation over the mean.
    pub fn coefficient_of_variation(&self) -> f64 {
        self.variance().sqrt() / self.summary.mean
    }

    pub fn skewness(&self) -> f64 {
        self.cubes / self.summary.observed as f64 / self.variance().powf(1.5)
    }

    fn variance(&self) -> f64 {
        self.squares / self.summary.observed as f64
    }
}

/// Adds `level` to an ascending frequency table.
pub(super) fn add_level(levels: &mut Vec<Level>, level: Level) {
    let place = levels.partition_point(|known| known.value < level.value);
    match levels.get_mut(place) {
        Some(known) if known.value == level.value => known.frequency += level.frequency,
        _ => levels.insert(place, level),
    }
}
