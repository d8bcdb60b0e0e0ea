//! The groups that the rows of a figure are coloured by.

use std::path::Path;

use latentkit_estimators::words::significant;
use latentkit_estimators::{Context, Result};

use super::frame::Frame;
use super::prepared::Prepared;
use super::source::of_companion;
use crate::table::{Category, Options};

/// A group for each row of a table.
#[derive(Clone, Debug)]
pub struct Colouring {
    pub(crate) name: String,
    pub(crate) levels: Vec<String>,
    pub(crate) codes: Vec<Option<usize>>,
}

/// Numbers with more distinct values than this are cut into fifths.
const MOST_LEVELS: usize = 12;

impl Colouring {
    /// By the first text column of `data` that has a few repeated words.
    pub(crate) fn of_first_category(data: &Prepared<'_>) -> Option<Self> {
        let is_few =
            |category: &&Category| (2..=data.values.all_rows / 2).contains(&category.levels.len());
        data.values.sheet.categories.iter().find(is_few).map(Self::of_category)
    }

    fn of_category(Category { name, levels, codes }: &Category) -> Self {
        Self {
            name: name.clone(),
            levels: levels.clone(),
            codes: codes.iter().map(|code| code.map(usize::from)).collect(),
        }
    }

    /// By the `column` of the table `from`, or else by its first. Rows are matched to those of `data` as targets are.
    #[doc(hidden)]
    pub fn read(
        from: &Path,
        column: Option<&str>,
        (data, options): (&Prepared<'_>, &Options),
        context: &Context,
    ) -> Result<Self> {
        if let Some(category) =
            data.values.sheet.categories.iter().find(|category| column == Some(&category.name))
        {
            return Ok(Self::of_category(category));
        }
        let (columns, skip) =
            (column.map(str::to_owned).into_iter().collect(), column.and(options.skip));
        let mut table = Frame::read(
            from,
            &Options {
                columns,
                chosen_by: column.and(Some("--colour")),
                skip,
                sheet: column.and(options.sheet.clone()),
                encode_classes: true,
                ..of_companion(data, options)
            },
            &Context::default(),
        )?;
        table.write_out()?;
        table.follow(&data.values, context)?;
        let mut colouring = match table.sheet.categories.first() {
            Some(category) => Self::of_category(category),
            None => {
                return Ok(Self::of_numbers(
                    &table.names()[0],
                    &table.sheet.column(0).collect::<Vec<f64>>(),
                ));
            }
        };
        colouring.codes = (0..table.all_rows).map(|i| colouring.codes[table.origin(i)]).collect();
        Ok(colouring)
    }

    /// By a word for each row that has one.
    pub fn of_words(name: &str, words: &[Option<String>]) -> Self {
        let mut levels: Vec<String> = words.iter().flatten().cloned().collect();
        levels.sort();
        levels.dedup();
        let codes = words.iter().map(|word| levels.binary_search(word.as_ref()?).ok()).collect();
        Self { name: name.to_owned(), levels, codes }
    }

    /// By a number for each row, NaN for none.
    pub fn of_numbers(name: &str, values: &[f64]) -> Self {
        let mut sorted: Vec<f64> = values.iter().copied().filter(|y| !y.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        let mut tops: Vec<f64> = sorted.chunk_by(|a, b| a == b).map(|run| run[0]).collect();
        let is_cut = tops.len() > MOST_LEVELS;
        if is_cut {
            tops = (1..=5).map(|fifth| sorted[fifth * sorted.len() / 5 - 1]).collect();
            tops.dedup();
        }
        let level = |top: &f64| {
            if is_cut { format!("up to {}", significant(*top, 3)) } else { top.to_string() }
        };
        let codes = values.iter().map(|y| tops.iter().position(|top| y <= top)).collect();
        Self { name: name.to_owned(), levels: tops.iter().map(level).collect(), codes }
    }
}
