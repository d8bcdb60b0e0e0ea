//! A table of formatted results, which the terminal, LaTeX and HTML each lay out in their own way.

use latentkit_estimators::words::significant;

use crate::text;

/// The footnote marks after a mean. They introduce the counts of unconverged and of failed fits.
pub(super) const FOOTNOTE_MARKS: [char; 2] = ['†', '‡'];

const FOOTNOTES: [&str; 2] = [
    "The number of fits that did not converge. They are included in the mean.",
    "The number of fits that failed. They are excluded from the mean.",
];

/// Rows under a common title, which may be empty.
pub(super) struct RowGroup {
    pub title: String,
    pub rows: Vec<Vec<String>>,
}

/// A table whose first column labels the rows.
pub(super) struct TextTable {
    pub caption: String,
    pub header: Vec<String>,
    pub groups: Vec<RowGroup>,
    /// The notes under the table.
    pub notes: Vec<String>,
}

impl TextTable {
    /// Makes a table without notes, leaving out the groups that have no rows.
    pub(super) fn new(
        caption: &str,
        header: &[impl AsRef<str>],
        mut groups: Vec<RowGroup>,
    ) -> Self {
        groups.retain(|group| !group.rows.is_empty());
        let header = header.iter().map(|heading| heading.as_ref().to_owned()).collect();
        Self { caption: caption.to_owned(), header, groups, notes: Vec::new() }
    }

    /// Makes a table of rows that are not grouped.
    pub(super) fn ungrouped(caption: &str, header: &[&str], rows: Vec<Vec<String>>) -> Self {
        Self::new(caption, header, vec![RowGroup { title: String::new(), rows }])
    }

    /// Makes a table of results, leaving out empty columns and explaining the footnote marks that occur.
    pub(super) fn from_results(
        caption: &str,
        header: &[impl AsRef<str>],
        groups: Vec<RowGroup>,
    ) -> Self {
        let mut table = Self::new(caption, header, groups);
        for column in (1..table.header.len()).rev() {
            if table.rows().all(|row| row[column].is_empty()) {
                table.header.remove(column);
                for row in table.groups.iter_mut().flat_map(|group| &mut group.rows) {
                    row.remove(column);
                }
            }
        }
        for (mark, footnote) in FOOTNOTE_MARKS.into_iter().zip(FOOTNOTES) {
            if table.rows().flat_map(|row| &row[1..]).any(|entry| entry.contains(mark)) {
                table.notes.push(format!("{mark} {footnote}"));
            }
        }
        table
    }

    /// The texts that name something: the subject of the caption, the headings, the titles of the
    /// groups and the first entry of each row.
    pub(super) fn labels(&self) -> Vec<&str> {
        let mut labels = Vec::from_iter(self.caption.rsplit_once(": ").map(|(subject, _)| subject));
        labels.extend(self.header.iter().map(String::as_str));
        labels.extend(self.groups.iter().map(|group| group.title.as_str()));
        labels.extend(self.rows().map(|row| row[0].as_str()));
        labels
    }

    fn rows(&self) -> impl Iterator<Item = &Vec<String>> {
        self.groups.iter().flat_map(|group| &group.rows)
    }

    /// Lays the table out for a terminal, after a blank line.
    pub(super) fn to_text(&self) -> String {
        let mut lines = vec![self.header.clone()];
        for group in &self.groups {
            if !group.title.is_empty() {
                lines.push(vec![group.title.clone()]);
            }
            for mut row in group.rows.iter().cloned() {
                row[0].insert_str(0, "  ");
                lines.push(row);
            }
        }
        let notes: String =
            self.notes.iter().map(|note| text::paragraph(note, "") + "\n").collect();
        format!("\n{}\n{}{notes}", self.caption, text::columns(&lines, 1))
    }
}

/// Formats `mean (error)`, rounded to the digits that the standard error leaves meaningful.
///
/// The error has one significant digit, or two if it would start with a 1, and the mean ends at the
/// same decimal place. If the error is zero or not finite, the mean has three significant digits.
pub(super) fn format_estimate(mean: f64, error: f64) -> String {
    if !(error > 0.0 && error.is_finite()) {
        return significant(mean, 3) + if error == 0.0 { " (0)" } else { "" };
    }
    // The error is shown with one digit, or with two if it would round to a leading 1.
    let last_place = (error / 1.95).log10().floor() as i32;
    if (-7..5).contains(&last_place) {
        let unit = 10.0_f64.powi(last_place);
        let decimals = (-last_place).max(0) as usize;
        // Adding 0 turns −0 into 0.
        let round = |value: f64| (value / unit).round() * unit + 0.0;
        return format!("{:.decimals$} ({:.decimals$})", round(mean), round(error));
    }
    let digits = (mean.abs().max(error).log10().floor() as i32 - last_place).clamp(0, 15) as usize;
    format!("{mean:.digits$e} ({error:.0e})")
}

#[cfg(test)]
mod tests {
    use super::format_estimate;

    #[test]
    fn the_standard_error_sets_the_digits() {
        assert_eq!(format_estimate(0.259_694, 0.000_31), "0.2597 (0.0003)");
        assert_eq!(format_estimate(0.259_694, 0.001_24), "0.2597 (0.0012)");
        assert_eq!(format_estimate(0.259_694, 0.001_97), "0.260 (0.002)");
        assert_eq!(format_estimate(12_345.6, 78.0), "12350 (80)");
        assert_eq!(format_estimate(-0.0001, 0.04), "0.00 (0.04)");
        assert_eq!(format_estimate(1.234e-11, 3e-13), "1.23e-11 (3e-13)");
        assert_eq!(format_estimate(0.5, f64::NAN), "0.500");
    }
}
