//! Keeps the columns that turn out to be variables once all rows are read, and reports those that are set aside.

use std::collections::HashSet;

use latentkit_estimators::Remedy;
use latentkit_estimators::words::{counted, listed, quoted};

use super::coding::Coding;
use super::column_type::{ColumnCounts, ColumnType, TypeContext};
use super::columns::{ColumnPlan, ColumnRole};
use super::error::ReadErrorKind::{Empty, Mismatch};
use super::error::{ReadError, Result, guess_warning, input_warning};
use super::labelled::{Category, Ids, OwnedTable};
use super::levels::{LevelCodes, Vocabulary, WordColumn, require_no_undeclared_items};
use super::number::Decimal;
use super::options::Options;

/// In fewer rows than this, a variable may run 1, 2, 3 by chance.
const MIN_NUMBERED_ROWS: usize = 10;

/// In fewer rows than this, the last may be the sum of the others by chance.
const MIN_ROWS_FOR_TOTALS: usize = 6;

/// What was learned about each column of the file while its rows were read.
pub struct ColumnSummaries<'a> {
    pub counts: &'a [ColumnCounts],
    /// Empty unless levels were declared.
    pub level_codes: &'a [LevelCodes],
    pub vocabulary: &'a Vocabulary,
    pub decimal: Option<Decimal>,
}

/// The columns that were read, grouped by whether they are kept and why not.
#[derive(Default)]
struct ClassifiedColumns<'a> {
    /// The positions in the matrix of the columns to keep, in ascending order.
    kept: Vec<usize>,
    /// How many of those hold words for yes and no.
    boolean_count: usize,
    /// The names of the columns that are set aside, by cause.
    text: Vec<&'a str>,
    empty: Vec<&'a str>,
    row_numbers: Vec<&'a str>,
    /// The position in the file of the first column of row numbers, and the number that it starts at.
    first_row_numbers: Option<(usize, usize)>,
    /// The text columns that may be questionnaire items.
    word_columns: Vec<WordColumn<'a>>,
}

/// Reduces `table`, which has every column that `plan` reads, to its variables.
///
/// `plan` has the name and the role of each column of the file. Columns of text, empty ones and row
/// numbers are set aside with a remark, and words for yes and no become 1 and 0. Categorical
/// columns are kept as codes if the options ask for classes. It fails on a stray word among
/// numbers, and in data for a fit on questionnaire items whose levels were not declared.
pub fn select(
    mut table: OwnedTable,
    plan: &ColumnPlan,
    summaries: &ColumnSummaries<'_>,
    options: &Options,
) -> Result<OwnedTable> {
    if table.rows == 0 {
        return Err(ReadError::new(Empty, "the file has no rows of data"));
    }
    let read_columns = plan.read_columns();
    let mut classified = ClassifiedColumns::default();
    for (position, &j) in read_columns.iter().enumerate() {
        let is_kept = classified.classify_column(&mut table, position, j, plan, summaries, options);
        if is_kept.map_err(|error| error.at_item(plan.label(j)))? {
            classified.kept.push(position);
        }
    }
    if options.fitted_as.is_some() {
        let stems: HashSet<&str> = classified
            .kept
            .iter()
            .filter_map(|&position| plan.stem(read_columns[position]))
            .collect();
        require_no_undeclared_items(&classified.word_columns, &stems)?;
    }
    if let Some(order) = &plan.order {
        let positions = order.iter().filter_map(|j| read_columns.binary_search(j).ok());
        classified.kept =
            positions.filter(|position| classified.kept.binary_search(position).is_ok()).collect();
    }
    table.keep_columns(&classified.kept);
    if options.encode_classes
        && !table.categories.is_empty()
        && (classified.kept.is_empty() || plan.order.is_some())
    {
        classified
            .text
            .retain(|name| table.categories.iter().all(|category| category.name != *name));
        table.append_categories();
    }

    table.remarks.extend_from_slice(&plan.remarks);
    if classified.boolean_count > 0 {
        table.remarks.push(format!(
            "yes and no read as 1 and 0 in {}",
            counted(classified.boolean_count, "column")
        ));
    }
    classified.report_ids(&mut table, plan, options);
    classified.report_set_aside(&mut table, plan);
    warn_of_unlabelled_totals(&mut table);
    Ok(table)
}

impl<'a> ClassifiedColumns<'a> {
    /// Infers the type of column `j` of the file, which is at `position` in the matrix, and returns
    /// whether to keep it as a variable.
    ///
    /// A kept column of words is recoded in place. One that is not kept is recorded as text, empty
    /// or row numbers, and if it is categorical it is added to the table's categories.
    fn classify_column(
        &mut self,
        table: &mut OwnedTable,
        position: usize,
        j: usize,
        plan: &'a ColumnPlan,
        summaries: &ColumnSummaries<'_>,
        options: &Options,
    ) -> Result<bool> {
        if matches!(plan.roles[j], ColumnRole::Key(_)) {
            return Ok(true);
        }
        let counts = &summaries.counts[j];
        if let Some(codes) = summaries.level_codes.get(j)
            && let Some(values) = codes.values(counts.has_only_booleans(table.rows))?
        {
            for (cell, value) in table.column_mut(position).zip(values) {
                *cell = value;
            }
            table.codings.insert(position, Coding::from_words(summaries.vocabulary.labels.clone()));
            return Ok(true);
        }

        let name = plan.names[j].as_str();
        let is_selected = plan.roles[j] == ColumnRole::Selected;
        let decimal = summaries.decimal;
        let context = TypeContext {
            rows: table.rows,
            is_selected,
            allows_classes: options.encode_classes,
            decimal,
        };
        let column_type = counts.infer_type(&context, table.column(position))?;
        let may_be_row_numbers =
            !is_selected && options.id.as_deref() != Some("none") && table.columns() > 1;
        match column_type {
            ColumnType::Empty if options.transpose || (options.is_triangle && plan.named[j]) => {
                return Ok(true);
            }
            ColumnType::Empty if plan.named[j] => self.empty.push(name),
            ColumnType::Empty => {}
            ColumnType::Text | ColumnType::Categorical(_) => {
                self.text.push(name);
                if let Some(words) = counts.recurring_words() {
                    self.word_columns.push(WordColumn { name, words, stem: plan.stem(j) });
                }
                if let ColumnType::Categorical(levels) = column_type {
                    let codes = table
                        .column(position)
                        .map(|y| (!y.is_nan()).then(|| counts.level(y) as u8))
                        .collect();
                    table.categories.push(Category { name: name.to_owned(), levels, codes });
                }
            }
            ColumnType::Numeric
                if may_be_row_numbers
                    && holds_row_numbers(table, position)
                    && !plan.is_in_series(j) =>
            {
                self.first_row_numbers.get_or_insert((j, table.values()[position] as usize));
                self.row_numbers.push(name);
            }
            ColumnType::BinaryWords(values) => {
                for cell in table.column_mut(position).filter(|cell| !cell.is_nan()) {
                    *cell = values[counts.level(*cell)];
                }
                self.boolean_count += 1;
                return Ok(true);
            }
            ColumnType::Numeric | ColumnType::Boolean => {
                if decimal == Some(Decimal::Comma)
                    && look_like_multiple_choices(table.column(position))
                {
                    let detail = format!(
                        "{} is read with decimal commas, but looks like lists of choices such as 1,3",
                        plan.label(j)
                    );
                    table.warnings.push(guess_warning(detail, Remedy::DropColumns));
                }
                self.boolean_count += usize::from(column_type == ColumnType::Boolean);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reports which column labels the rows, and warns of any that was set aside only because it counts them.
    ///
    /// It also records the name of the id column, and uses a column of row numbers as the ids if
    /// the table has none.
    fn report_ids(&self, table: &mut OwnedTable, plan: &ColumnPlan, options: &Options) {
        let warning = |j: usize, reason: &str| {
            let detail = format!("{} {reason}, so it is not a variable", plan.label(j));
            guess_warning(detail, Remedy::option_value("id", "none"))
        };
        if let Some(j) = plan.roles.iter().position(|&role| role == ColumnRole::Id) {
            table.id_name = plan.named[j].then(|| plan.names[j].clone());
            table.remarks.push(format!("ids from {}", plan.label(j)));
            // R and pandas write their row numbers under a blank name, so only a table without names is in doubt.
            if options.id.is_none()
                && !plan.named.contains(&true)
                && table.ids.as_ref().is_some_and(Ids::are_sequential)
            {
                table.warnings.push(warning(j, "has no name and counts the rows"));
            }
        }
        if let Some((j, first)) = self.first_row_numbers {
            table.warnings.push(warning(j, "counts the rows"));
            table.ids.get_or_insert_with(|| (first..first + table.rows).collect());
        }
    }

    /// Adds a remark for each cause for which columns are not variables.
    fn report_set_aside(self, table: &mut OwnedTable, plan: &ColumnPlan) {
        let names_with = |role: ColumnRole| -> Vec<&str> {
            (0..plan.roles.len())
                .filter(|&j| plan.roles[j] == role)
                .map(|j| plan.names[j].as_str())
                .collect()
        };
        for (cause, names) in [
            ("set aside as text", self.text),
            ("set aside as ids", names_with(ColumnRole::OtherId)),
            ("set aside as row numbers", self.row_numbers),
            ("set aside as empty", self.empty),
            ("not used", names_with(ColumnRole::Unused)),
        ] {
            if !names.is_empty() {
                table.remarks.push(format!("{cause}: {}", listed(&names)));
            }
        }
    }
}

/// Returns whether numbers that were read with decimal commas look like answers to a
/// multiple-choice question, such as `1,3` for the choices 1 and 3.
///
/// By our own heuristic, there must be at least 8 fractional values, and each of the first 1000
/// must read as `a,b` with 1 ≤ a < b ≤ 19, or with b = 1, as `,10` does. b must vary, which
/// excludes halves.
fn look_like_multiple_choices(cells: impl Iterator<Item = f64>) -> bool {
    const MAX_SAMPLE: usize = 1000;
    const MIN_SAMPLE: usize = 8;
    const MAX_CHOICE: f64 = 19.0;
    let second_choice = |y: f64| {
        let second: f64 = y.to_string().split_once('.')?.1.parse().ok()?;
        (y > 1.0 && (second > y || second == 1.0) && second <= MAX_CHOICE).then_some(second)
    };
    let choices: Option<Vec<f64>> =
        cells.filter(|y| y.fract() > 0.0).take(MAX_SAMPLE).map(second_choice).collect();
    choices.is_some_and(|choices| {
        choices.len() >= MIN_SAMPLE && choices.iter().any(|&choice| choice != choices[0])
    })
}

/// Returns whether column `j` runs 0, 1, 2, … or 1, 2, 3, … over enough rows.
fn holds_row_numbers(table: &OwnedTable, j: usize) -> bool {
    let first = table.values()[j];
    table.rows >= MIN_NUMBERED_ROWS
        && (first == 0.0 || first == 1.0)
        && table.column(j).zip(0_u32..).all(|(y, i)| y == first + f64::from(i))
}

/// Warns if the last row is the sum of the others in every column. Without a label it may be data, so it is kept.
fn warn_of_unlabelled_totals(table: &mut OwnedTable) {
    let last = table.rows - 1;
    let is_sum = |j: usize| {
        let above = || table.column(j).take(last).filter(|y| !y.is_nan());
        let sum: f64 = above().sum();
        (table.row(last)[j] - sum).abs() <= 1e-6 * sum.abs() && above().all(|y| y != sum)
    };
    if table.rows >= MIN_ROWS_FOR_TOTALS
        && table.columns() > 1
        && table.codings.is_empty()
        && (0..table.columns()).all(is_sum)
    {
        let place =
            table.line(last).map_or("the last row".to_owned(), |line| format!("line {line}"));
        table.warnings.push(input_warning(format!(
            "{place} is the sum of the rows above it; if it contains totals, remove it"
        )));
    }
}

/// Fails if `table` has no columns, or not as many as the options expect.
pub fn require_column_count(table: &OwnedTable, options: &Options) -> Result<()> {
    let count = table.columns();
    if count == 0 {
        let detail = format!(
            "no column of numbers was found ({}), so the answers are words or the file was misread",
            table.summary()
        );
        let layout_remedies = ["separator", "skip", options.columns_option()].map(Remedy::option);
        return Err(ReadError::new(Empty, detail)
            .with_remedies([Remedy::GiveLevels])
            .with_remedies(layout_remedies));
    }
    if let Some(expected) = &options.expected
        && expected.names.len() != count
    {
        let detail = format!(
            "it has {} ({}) where {} are needed, starting with {}",
            counted(count, "column"),
            listed(&table.names),
            expected.names.len(),
            quoted(expected.names.first().map_or("", String::as_str))
        );
        return Err(ReadError::new(Mismatch, detail).with_remedies([Remedy::option("columns")]));
    }
    Ok(())
}
