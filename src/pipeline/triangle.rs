//! A covariance or correlation matrix as papers print it: one triangle, perhaps without its diagonal.

use latentkit_estimators::Context;
use latentkit_estimators::faer::Mat;

use super::frame::Frame;
use crate::table::LabelledTable;

/// Makes the table square and symmetric, where its labels and its blanks show how.
pub(super) fn complete_covariance(frame: &mut Frame<'_>, context: &Context) {
    let sheet = &mut frame.sheet;
    sheet.storage.dense_mut();
    let Some((names, [rows, columns])) = places(sheet) else { return };
    let d = names.len();
    let mut matrix = Mat::full(d, d, f64::NAN);
    // An upper triangle that was typed without its blanks has slid to the left.
    let filled = |i: usize| sheet.row(i).iter().take_while(|y| !y.is_nan()).count();
    let has_slid = d > 2 && sheet.rows == d && (0..d).all(|i| filled(i) == d - i);
    for (i, &row) in rows.iter().enumerate() {
        sheet
            .row(i)
            .iter()
            .zip(&columns[if has_slid { i } else { 0 }..])
            .for_each(|(&y, &column)| matrix[(row, column)] = y);
    }
    let lacks_diagonal = (0..d).all(|j| matrix[(j, j)].is_nan())
        && !matrix.col_iter().flat_map(|column| column.iter()).any(|y| y.abs() > 1.0);
    let is_triangle = d > 1 && matrix[(0, d - 1)].is_nan() != matrix[(d - 1, 0)].is_nan();
    let may_lack_diagonal =
        is_triangle && sheet.ids.is_none() && (0..d).all(|j| matrix[(j, j)] < 1.0);
    if lacks_diagonal {
        matrix.diagonal_mut().fill(1.0);
    }
    *sheet.storage.dense_mut() = (0..d * d)
        .map(|at| (at / d, at % d))
        .map(|(i, j)| matrix[if matrix[(i, j)].is_nan() { (j, i) } else { (i, j) }])
        .collect();
    if rows.iter().copied().ne(0..d) {
        (sheet.lines, sheet.ids) = (Vec::new(), Some(names.iter().collect()));
    }
    (sheet.rows, sheet.named, sheet.names, sheet.id_name) =
        (d, sheet.named || sheet.ids.is_some(), names, None);
    frame.all_rows = d;
    if lacks_diagonal {
        frame.caution(&format!("the diagonal is absent and every entry lies within ±1, so this is taken for the correlations of {d} variables"), context);
    } else if may_lack_diagonal {
        frame.caution("the triangle's edge is taken for the variances; if these are correlations without their diagonal, name the rows and the columns", context);
    }
}

/// The variables, and which of them each row and each column stands for.
fn places(sheet: &LabelledTable<'_>) -> Option<(Vec<String>, [Vec<usize>; 2])> {
    let (m, d) = (sheet.rows, sheet.columns());
    let ids: Option<Vec<String>> =
        sheet.ids.as_ref().map(|ids| (0..m).map(|i| ids.get(i).to_owned()).collect());
    let in_order =
        |names: Vec<String>| (m == d).then(|| (names, [(0..d).collect(), (0..d).collect()]));
    let Some(ids) = ids else { return in_order(sheet.names.clone()) };
    // Under the headings 1, 2, 3, … the rows are called "1. Worry", or by name alone.
    let is_numbered = sheet
        .names
        .iter()
        .zip(1..)
        .all(|(name, j): (_, usize)| name.trim_matches(['(', ')', '.']) == j.to_string());
    if !sheet.named || is_numbered {
        let first = usize::from(m == d && is_numbered && ids[0].starts_with("2."));
        let names = sheet.names[..first].iter().chain(&ids).cloned().collect();
        return (m == d || m == d + 1)
            .then(|| (names, [(first..first + m).collect(), (0..d).collect()]));
    }
    let (mut names, place) = (sheet.names.clone(), |names: &[String], id: &String| {
        names.iter().position(|name| name == id)
    });
    match ids.iter().filter(|id| place(&names, id).is_none()).collect::<Vec<_>>()[..] {
        [] => {}
        [new] if d > 1 && new == &ids[0] && ids.get(1) == names.first() => {
            names.insert(0, new.clone())
        }
        [new] if d > 1 && new == &ids[m - 1] && (m > d || ids[0] != names[0]) => {
            names.push(new.clone())
        }
        _ => return in_order(names),
    }
    let found = [&ids, &sheet.names]
        .map(|labels| labels.iter().filter_map(|label| place(&names, label)).collect());
    (m + 1 >= names.len()).then_some((names, found))
}
