//! Completes a covariance or correlation matrix as papers print it: one triangle, perhaps without its diagonal.

use latentkit_estimators::Context;
use latentkit_estimators::faer::Mat;

use super::frame::Frame;
use crate::table::{LabelledTable, Storage};

/// Which variable each row and each column of a printed matrix stands for.
struct Layout {
    variables: Vec<String>,
    /// For each row, a position in `variables`.
    rows: Vec<usize>,
    /// For each column, a position in `variables`.
    columns: Vec<usize>,
}

/// Makes the table a square matrix, and fills each blank cell (i, j) from (j, i). A table whose
/// [`Layout`] cannot be inferred is left as it is.
///
/// If the diagonal is blank and all entries lie within ±1, they are taken for correlations, and the
/// diagonal is set to 1 with a warning.
pub(super) fn complete_covariance(frame: &mut Frame<'_>, context: &Context) {
    let sheet = &mut frame.sheet;
    sheet.storage.dense_mut();
    let Some(layout) = Layout::infer(sheet) else { return };
    let d = layout.variables.len();
    let mut matrix = layout.place_values(sheet);

    let is_bounded_by_one =
        !matrix.col_iter().flat_map(|column| column.iter()).any(|y| y.abs() > 1.0);
    let lacks_diagonal = is_bounded_by_one && (0..d).all(|j| matrix[(j, j)].is_nan());
    let is_triangle = d > 1 && matrix[(0, d - 1)].is_nan() != matrix[(d - 1, 0)].is_nan();
    let may_lack_diagonal =
        is_triangle && sheet.ids.is_none() && (0..d).all(|j| matrix[(j, j)] < 1.0);
    if lacks_diagonal {
        matrix.diagonal_mut().fill(1.0);
    }

    let mut values = Vec::with_capacity(d * d);
    for i in 0..d {
        for j in 0..d {
            values.push(if matrix[(i, j)].is_nan() { matrix[(j, i)] } else { matrix[(i, j)] });
        }
    }
    sheet.storage = Storage::Dense(values);
    if layout.rows.iter().copied().ne(0..d) {
        // The rows are not the file's, so messages name them and give no lines.
        sheet.lines.clear();
        sheet.ids = Some(layout.variables.iter().collect());
    }
    sheet.rows = d;
    sheet.named |= sheet.ids.is_some();
    sheet.names = layout.variables;
    sheet.id_name = None;
    frame.file_rows = d;

    if lacks_diagonal {
        let text = format!(
            "the diagonal is absent and every entry lies within ±1, so the table is read as the correlations of {d} variables"
        );
        frame.warn(&text, context);
    } else if may_lack_diagonal {
        let text = "the diagonal of the triangle is read as the variances; if these are correlations without their diagonal, name the rows and the columns";
        frame.warn(text, context);
    }
}

impl Layout {
    /// Infers from the row ids and the column names which variable each row and column stands for.
    /// Returns `None` if the shape and the labels fit neither a square matrix nor a triangle.
    ///
    /// A triangle without its diagonal may have one variable that labels a row but no column.
    fn infer(sheet: &LabelledTable<'_>) -> Option<Self> {
        let m = sheet.rows;
        let d = sheet.columns();
        let square = |variables: Vec<String>| {
            (m == d).then(|| Self { variables, rows: (0..d).collect(), columns: (0..d).collect() })
        };
        let Some(ids) = &sheet.ids else { return square(sheet.names.clone()) };
        let ids: Vec<String> = (0..m).map(|i| ids.get(i).to_owned()).collect();

        // Under the headings 1, 2, 3, … the rows are called "1. Worry", or by name alone.
        let is_number =
            |(j, name): (usize, &String)| name.trim_matches(['(', ')', '.']) == (j + 1).to_string();
        let is_numbered = sheet.names.iter().enumerate().all(is_number);
        if !sheet.named || is_numbered {
            let first_row = usize::from(m == d && is_numbered && ids[0].starts_with("2."));
            return (m == d || m == d + 1).then(|| Self {
                variables: [&sheet.names[..first_row], &ids].concat(),
                rows: (first_row..first_row + m).collect(),
                columns: (0..d).collect(),
            });
        }

        let mut variables = sheet.names.clone();
        let only_in_rows: Vec<&String> = ids.iter().filter(|id| !variables.contains(id)).collect();
        match only_in_rows[..] {
            [] => {}
            // An upper triangle without its diagonal has no column for the first variable.
            [extra] if d > 1 && extra == &ids[0] && ids.get(1) == variables.first() => {
                variables.insert(0, extra.clone());
            }
            // A lower one has none for the last.
            [extra] if d > 1 && extra == &ids[m - 1] && (m > d || ids[0] != variables[0]) => {
                variables.push(extra.clone());
            }
            _ => return square(variables),
        }
        let positions = |labels: &[String]| {
            let position = |label: &String| variables.iter().position(|name| name == label);
            labels.iter().filter_map(position).collect()
        };
        let rows = positions(&ids);
        let columns = positions(&sheet.names);
        (m + 1 >= variables.len()).then_some(Self { variables, rows, columns })
    }

    /// Puts the values of `sheet` into a square matrix, which is NaN wherever the table gives none.
    fn place_values(&self, sheet: &LabelledTable<'_>) -> Mat<f64> {
        let d = self.variables.len();
        // An upper triangle that was typed without its leading blanks is aligned to the left.
        let leading_values = |i: usize| sheet.row(i).iter().take_while(|y| !y.is_nan()).count();
        let is_left_aligned =
            d > 2 && sheet.rows == d && (0..d).all(|i| leading_values(i) == d - i);
        let mut matrix = Mat::full(d, d, f64::NAN);
        for (i, &row) in self.rows.iter().enumerate() {
            let columns = &self.columns[if is_left_aligned { i } else { 0 }..];
            for (&y, &column) in sheet.row(i).iter().zip(columns) {
                matrix[(row, column)] = y;
            }
        }
        matrix
    }
}
