//! Chosen cells of a table, and their fitted values.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::words::{counted, quoted};
use latentkit_estimators::{Context, Domain, Error, ErrorKind, Notice, Result};

use super::prepared::Prepared;
use super::source::of_companion;
use crate::model_file::Model;
use crate::output::write_csv;
use crate::table::labels::LabelIndex;
use crate::table::{self, Ids, Options};

/// Cells to be predicted, by the labels of their rows and columns.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    labels: [Ids; 2],
    /// The row of the file and the variable, where the data has them.
    places: Vec<[Option<u32>; 2]>,
}

/// The place of a column that the data had, and the fit was not given.
const PASSED_OVER: u32 = u32::MAX;

/// The rows and the columns of a table by label. Those without labels go by their numbers from 1.
struct Directory([LabelIndex; 2]);

impl Directory {
    fn of(data: &Prepared<'_>) -> Result<Self> {
        let (frame, mut rows) = (&data.values, HashMap::new());
        if let Some(i) = (0..frame.all_rows).find(|&i| rows.insert(frame.id(i), i).is_some()) {
            return Err(frame.refusal(format!(
                "two rows have the id {}, so a cell cannot name one",
                quoted(&frame.id(i))
            )));
        }
        let names = data
            .variables()
            .iter()
            .cloned()
            .zip(0..)
            .chain(frame.passed_over.iter().map(|name| (name.clone(), PASSED_OVER as usize)));
        let numbered = names.clone().filter(|_| !data.preparation.named);
        Ok(Self(
            [
                rows,
                numbered
                    .map(|(name, j)| (name.trim_start_matches('V').to_owned(), j))
                    .chain(names)
                    .collect(),
            ]
            .map(LabelIndex::new),
        ))
    }

    fn find(&self, labels: [&str; 2]) -> [Option<u32>; 2] {
        [0, 1].map(|side| self.0[side].find(labels[side]).map(|at| at as u32))
    }
}

/// Where the lines of a list have a cell's row and its column.
struct ListLayout {
    /// The number of names, if the first line is a header.
    header: Option<usize>,
    places: [usize; 2],
}

impl ListLayout {
    /// From the `first` line, for data that was read with `options`.
    fn of(first: &[String], options: &Options, directory: &Directory) -> Self {
        let is_word = |text: &str| text.parse::<f64>().is_err();
        let find = |wanted: &String| {
            first.iter().position(|name| name.eq_ignore_ascii_case(wanted) && is_word(name))
        };
        let sides = if options.transpose { [1, 0] } else { [0, 1] };
        if let Some([Some(row), Some(column)]) =
            options.long.as_ref().map(|names| sides.map(|side| find(&names[side])))
        {
            return Self { header: Some(first.len()), places: [row, column] };
        }
        // pandas heads its index with a blank.
        let places = if first[0].is_empty() { [1, 2] } else { [0, 1] };
        let labels = places.map(|at| first.get(at).map_or("", String::as_str));
        let is_header = directory.find(labels) == [None; 2]
            && labels.iter().all(|label| !label.is_empty() && is_word(label));
        Self {
            header: is_header.then_some(first.len()),
            places: if is_header { places } else { [0, 1] },
        }
    }
}

impl Cells {
    /// The cells of `data` with these labels of their row and their column.
    pub fn new<'a>(
        labels: impl IntoIterator<Item = [&'a str; 2]>,
        data: &Prepared<'_>,
    ) -> Result<Self> {
        let (mut cells, directory) = (Self::default(), Directory::of(data)?);
        labels.into_iter().for_each(|labels| cells.push(labels, &directory));
        Ok(cells)
    }

    fn push(&mut self, labels: [&str; 2], directory: &Directory) {
        self.labels.iter_mut().zip(labels).for_each(|(all, label)| all.push(label));
        self.places.push(directory.find(labels));
    }

    /// Reads a text file that opens each line with a row and a column of `data`, which was read with `options`.
    ///
    /// A header that has the names of a long table's row and column finds them wherever they stand.
    #[doc(hidden)]
    pub fn read(
        path: &Path,
        (data, options): (&Prepared<'_>, &Options),
        context: &Context,
    ) -> Result<Self> {
        let (mut cells, directory, mut layout) = (Self::default(), Directory::of(data)?, None);
        let refusal =
            |text: &str| Error::new(ErrorKind::Data, format!("{}: {text}", path.display()));
        let take = |line: usize, fields: &[String]| {
            let is_first = layout.is_none();
            let layout = layout.get_or_insert_with(|| ListLayout::of(fields, options, &directory));
            if !(is_first && layout.header.is_some()) {
                // R leaves the heading of its row names out.
                let shift =
                    usize::from(layout.header.is_some_and(|names| fields.len() == names + 1));
                let labels =
                    layout.places.map(|at| fields.get(at + shift).map_or("", String::as_str));
                if labels.contains(&"") {
                    return Err(table::Refusal(format!(
                        "line {line} does not name both a row and a column"
                    )));
                }
                cells.push(labels, &directory);
            }
            Ok(())
        };
        let options = Options { separator: None, ..of_companion(data, options) };
        table::pairs::read(path, &options, take).map_err(|fault| refusal(&fault.0))?;

        let (all, unseen) = (
            cells.places.len(),
            [0, 1].map(|side| cells.places.iter().filter(|at| at[side].is_none()).count()),
        );
        if all == 0 {
            return Err(refusal("it lists no cells"));
        } else if unseen == [all; 2] {
            return Err(refusal(
                "none of its rows or columns is in the data; each line opens with a row's id or number, and then a column's name or number",
            ));
        }
        let remark = match layout {
            Some(ListLayout { header: Some(_), places: [row, column] }) => {
                format!(
                    "after a header, the row in field {} and the column in field {}",
                    row + 1,
                    column + 1
                )
            }
            _ => "no header".to_owned(),
        };
        let text = format!(
            "read {}: {}; {remark}; {} in rows and {} in columns that the data lacks, which add nothing of their own",
            path.display(),
            counted(all, "cell"),
            unseen[0],
            unseen[1]
        );
        context.notify(if 2 * unseen[0].max(unseen[1]) > all {
            Notice::Warning(&text)
        } else {
            Notice::Note(&text)
        });
        Ok(cells)
    }

    /// Writes `row,column,fitted` as CSV.
    pub fn write_csv(&self, fitted: &[f64], out: &mut dyn Write) -> io::Result<()> {
        let labels = |at: usize| self.labels.iter().map(|all| all.get(at).to_owned()).collect();
        write_csv(
            out,
            &["row", "column", "fitted"],
            labels,
            MatRef::from_column_major_slice(fitted, fitted.len(), 1),
        )
    }
}

impl Model {
    /// The fitted values of some `cells` of `rows`, in their own units; NaN in a row that cannot be scored.
    ///
    /// A row or a column that `rows` lacks adds nothing of its own. So does a row without any observed cell.
    pub fn fitted_cells(
        &self,
        rows: &Prepared<'_>,
        cells: &Cells,
        context: &Context,
    ) -> Result<Vec<f64>> {
        let fitted = self.on(rows, |data| self.fit.reconstruct(data, context))?;
        let ((m, d), preparation) = (fitted.shape(), &rows.preparation);
        let (fitted, mut kept) = (fitted.with_unseen(), vec![None; rows.values.all_rows]);
        (0..m).for_each(|i| {
            kept[rows.values.origin(i)] = Some(if rows.values.observed_in(i) == 0 { m } else { i })
        });
        let value = |&[row, column]: &[Option<u32>; 2]| {
            let Some(i) = row.map_or(Some(m), |row| kept[row as usize]) else { return f64::NAN };
            match column.map(|j| j as usize) {
                Some(j) if j >= d => f64::NAN,
                Some(j) => preparation.restore(j, fitted.cell(i, j)),
                // An unseen column has no scale of its own.
                None if preparation.scales.is_some() => {
                    (0..d).map(|j| preparation.restore(j, fitted.cell(i, j))).sum::<f64>()
                        / d as f64
                }
                None => preparation.restore(d, fitted.cell(i, d)),
            }
        };
        Ok(cells.places.iter().map(value).collect())
    }

    /// What to know before trusting these `fitted` values of `cells`.
    pub fn warnings_for_cells(&self, cells: &Cells, fitted: &[f64]) -> Vec<String> {
        let preparation = &self.description.preparation;
        let ends = preparation
            .ranges
            .iter()
            .enumerate()
            .flat_map(|(j, range)| [range.0, range.1].map(|y| preparation.restore(j, y)));
        let (low, high) = ends
            .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), y| (low.min(y), high.max(y)));
        let has_range = self.accepts().domain == Domain::Real && high > low;
        let kinds: [(&dyn Fn(f64) -> bool, &str); 2] = [
            (
                &f64::is_nan,
                "left blank, since the column was not among the most variable, or the row could not be scored (set `ridge`, or lower the rank)",
            ),
            (
                &|x| has_range && (x - low.midpoint(high)).abs() > high - low,
                "fitted far outside the range of the data; raise `ridge`, or lower the rank",
            ),
        ];
        let warning = |(is_one, what): (&dyn Fn(f64) -> bool, &str)| {
            let first = fitted.iter().position(|&x| is_one(x))?;
            let ([row, column], count) = (
                cells.labels.each_ref().map(|all| quoted(all.get(first))),
                fitted.iter().filter(|&&x| is_one(x)).count(),
            );
            Some(format!(
                "{} from row {row}, column {column}: {what}",
                counted(count, "listed cell")
            ))
        };
        kinds.into_iter().filter_map(warning).collect()
    }
}
