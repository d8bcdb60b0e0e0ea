//! The groups that the rows in a figure are coloured by.

use std::path::Path;

use latentkit_estimators::words::significant;
use latentkit_estimators::{Context, Result};

use super::frame::Frame;
use super::prepared::Prepared;
use crate::table::{Category, Options};

/// Numbers with more distinct values than this are binned by their quantiles.
const MAX_DISTINCT_NUMBERS: usize = 12;

/// The number of those bins.
const QUANTILE_BINS: usize = 5;

/// A group for each row of a table.
#[derive(Clone, Debug)]
pub struct Colouring {
    /// The name of the grouping variable.
    pub(crate) name: String,
    /// The name of each group.
    pub(crate) levels: Vec<String>,
    /// Each row's position in `levels`, if it is in a group.
    pub(crate) codes: Vec<Option<usize>>,
}

impl Colouring {
    /// Groups the rows by the first categorical text column of `data` that has from 2 to n / 2
    /// levels, for n rows. Returns `None` if there is no such column.
    pub(crate) fn from_first_category(data: &Prepared<'_>) -> Option<Self> {
        let useful_sizes = 2..=data.values.file_rows / 2;
        let mut categories = data.values.sheet.categories.iter();
        let first = categories.find(|category| useful_sizes.contains(&category.levels.len()))?;
        Some(Self::from_category(first))
    }

    fn from_category(Category { name, levels, codes }: &Category) -> Self {
        Self {
            name: name.clone(),
            levels: levels.clone(),
            codes: codes.iter().map(|code| code.map(usize::from)).collect(),
        }
    }

    /// Groups the rows of `data`, which was read with `options`, by a column of the file at `path`.
    ///
    /// If `column` is given, `path` must be the data's own file, and that column is used. Otherwise
    /// the first categorical column of the file is used, or else its first numeric one.
    #[doc(hidden)]
    pub fn read(
        path: &Path,
        column: Option<&str>,
        data: &Prepared<'_>,
        options: &Options,
        context: &Context,
    ) -> Result<Self> {
        let mut own_options = Options { encode_classes: true, ..data.companion_options(options) };
        if let Some(column) = column {
            let categories = &data.values.sheet.categories;
            if let Some(category) = categories.iter().find(|category| category.name == column) {
                return Ok(Self::from_category(category));
            }
            own_options.columns = vec![column.to_owned()];
            own_options.chosen_by = Some("colour");
            own_options.skip = options.skip;
            own_options.sheet.clone_from(&options.sheet);
        }
        // How this table is read is of no interest, so nobody listens to its notes.
        let mut table = Frame::read(path, &own_options, &Context::default())?;
        table.densify()?;
        table.align_rows_with(&data.values, context)?;
        let Some(category) = table.sheet.categories.first() else {
            let values: Vec<f64> = table.sheet.column(0).collect();
            return Ok(Self::from_numbers(&table.names()[0], &values));
        };
        // Aligning the rows leaves a category in the order of its file.
        let mut colouring = Self::from_category(category);
        colouring.codes =
            (0..table.file_rows).map(|i| colouring.codes[table.file_row(i)]).collect();
        Ok(colouring)
    }

    /// Makes a group of the rows for each distinct word, in sorted order. A row whose word is
    /// `None` is in no group.
    pub fn from_words(name: &str, words: &[Option<String>]) -> Self {
        let mut levels: Vec<String> = words.iter().flatten().cloned().collect();
        levels.sort();
        levels.dedup();
        let codes = words.iter().map(|word| levels.binary_search(word.as_ref()?).ok()).collect();
        Self { name: name.to_owned(), levels, codes }
    }

    /// Makes a group of the rows for each distinct value, or for each quintile if there are more
    /// than 12 distinct values. A row with NaN is in no group.
    pub fn from_numbers(name: &str, values: &[f64]) -> Self {
        let mut sorted: Vec<f64> = values.iter().copied().filter(|y| !y.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        let mut upper_bounds = sorted.clone();
        upper_bounds.dedup();
        let levels = if upper_bounds.len() > MAX_DISTINCT_NUMBERS {
            let quantile = |bin: usize| sorted[bin * sorted.len() / QUANTILE_BINS - 1];
            upper_bounds = (1..=QUANTILE_BINS).map(quantile).collect();
            upper_bounds.dedup();
            upper_bounds.iter().map(|&bound| format!("up to {}", significant(bound, 3))).collect()
        } else {
            upper_bounds.iter().map(f64::to_string).collect()
        };
        let group = |y: &f64| upper_bounds.iter().position(|bound| y <= bound);
        Self { name: name.to_owned(), levels, codes: values.iter().map(group).collect() }
    }
}
