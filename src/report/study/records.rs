//! What the CSV files of a study's report share.

use latentkit_studies::design::Design;

/// Returns the headings of the fields that identify a record, and then the comma-separated `value_columns`.
/// `size_column` is the heading of the sample size, in a file that has one.
pub(super) fn header(
    design: &Design,
    size_column: Option<&str>,
    value_columns: &str,
) -> Vec<String> {
    let mut names = vec!["study", "scenario"];
    names.extend(size_column);
    names.extend(design.swept.iter().map(String::as_str));
    names.push("estimator");
    names.extend(value_columns.split(','));
    names.into_iter().map(str::to_owned).collect()
}
