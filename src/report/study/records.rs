//! What the CSV files of a study's report share.

use std::iter;

use latentkit_estimators::Result;
use latentkit_studies::design::Design;
use latentkit_studies::files::write_records;

use crate::output::OutputFolder;

pub(super) fn write_file(
    folder: &OutputFolder,
    name: &str,
    header: Vec<String>,
    records: impl Iterator<Item = Vec<String>>,
) -> Result<()> {
    folder.write_with(name, |out| write_records(out, iter::once(header).chain(records)))
}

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
