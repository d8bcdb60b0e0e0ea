//! Reads a Matrix Market file, in the coordinate or the array format.

use std::mem::take;

use csv::ByteRecord;
use latentkit_estimators::Absent;
use latentkit_estimators::words::{counted, quoted};

use super::error::ReadErrorKind::{DuplicateCell, Malformed, Unsupported};
use super::error::{ReadError, Result, input_warning};
use super::field::{Field, to_text};
use super::input::Text;
use super::labelled::OwnedTable;
use super::number::Decimal;
use super::options::Options;
use super::records::{Records, Separator};
use super::storage::{Storage, Triplet};

/// What R's `writeMM` writes for `NA`.
const MISSING_IN_R: f64 = 1e308;

/// The banner is sought in this many bytes, since the entries below a misplaced one would pass for a table.
const BANNER_SEARCH_BYTES: usize = 1024;

/// Returns whether `text` has the banner `%%MatrixMarket` near its start. One percent sign is
/// enough: `printf` drops the other, and SciPy accepts that.
pub fn has_banner(text: &Text<'_>) -> bool {
    let banner = b"%MatrixMarket";
    text.head
        .windows(banner.len())
        .take(BANNER_SEARCH_BYTES)
        .any(|window| window.eq_ignore_ascii_case(banner))
}

/// What the banner and the size line declare. Sizes are `f64`, as they are parsed, so that no product overflows.
struct Declaration {
    is_array: bool,
    /// Whether the entries have no values, and all stand for 1.
    is_pattern: bool,
    /// If only a triangle is listed, the factor that gives the other: 1 if symmetric, and −1 if skew-symmetric.
    mirror: Option<f64>,
    rows: f64,
    columns: f64,
    entries: f64,
    size_line: usize,
}

/// Reads the file as a list of cells, with unnamed columns. Unlisted cells are zero, unless the
/// options say otherwise for the coordinate format.
///
/// ±1e308 is read as missing. Repeated entries are summed with a warning if unlisted cells are
/// zero, and are otherwise an error.
pub fn read(mut text: Text<'_>, options: &Options) -> Result<OwnedTable> {
    let mut remarks = take(&mut text.remarks);
    remarks.push("Matrix Market".to_owned());
    let mut records = Records::new(text.into_stream(0), Separator::Spaces, 1);
    let declared = read_declaration(&mut records)?;
    let mut cells = read_entries(&mut records, &declared, options)?;
    let absent = options.absent.filter(|_| !declared.is_array).unwrap_or(Absent::Zero);

    if cells.iter().any(|(.., y)| y.abs() == MISSING_IN_R) {
        for (.., y) in cells.iter_mut().filter(|(.., y)| y.abs() == MISSING_IN_R) {
            *y = f64::NAN;
        }
        remarks.push("1e308 read as missing, as R writes it".to_owned());
    }
    let repeats = merge_repeats(&mut cells, absent == Absent::Zero && !options.zero_is_missing())?;
    let mut warnings = Vec::new();
    if repeats > 0 {
        warnings.push(input_warning(format!(
            "{} of a cell added to its first entry",
            counted(repeats, "repeat")
        )));
    }
    Ok(OwnedTable {
        storage: Storage::Triplets(cells, absent),
        rows: declared.rows as usize,
        names: vec![String::new(); declared.columns as usize],
        remarks,
        warnings,
        ..OwnedTable::default()
    })
}

/// Reads the banner and the size line.
fn read_declaration(records: &mut Records<'_>) -> Result<Declaration> {
    records.advance()?;
    let banner = to_text(records.take_line()).to_lowercase();
    let [
        _,
        "matrix",
        format @ ("coordinate" | "array"),
        field @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
        symmetry,
    ] = banner.split_whitespace().collect::<Vec<_>>()[..]
    else {
        let detail = format!(
            "it is {}, and must be the banner of a real, integer or pattern matrix, not of a complex one",
            quoted(&banner)
        );
        return Err(ReadError::new(Unsupported, detail).at_line(1));
    };
    let mirror = match symmetry {
        "general" => None,
        "symmetric" | "hermitian" => Some(1.0),
        "skew-symmetric" => Some(-1.0),
        _ => {
            return Err(ReadError::new(
                Malformed,
                format!("the symmetry {} is not known", quoted(symmetry)),
            )
            .at_line(1));
        }
    };
    let is_array = format == "array";
    let mut sizes = [0.0; 3];
    read_numbers(records, &mut sizes[..if is_array { 2 } else { 3 }])?;
    let size_line = records.line;
    let [rows, columns, listed] = sizes;
    if !is_index(rows) || !is_index(columns) || (mirror.is_some() && rows != columns) {
        return Err(ReadError::new(
            Malformed,
            format!("a {symmetry} matrix cannot be {rows} × {columns}"),
        )
        .at_line(size_line));
    }
    let entries = match mirror {
        _ if !is_array => listed,
        None => rows * columns,
        // A symmetric array lists its diagonal, and a skew-symmetric one does not.
        Some(sign) => rows * (rows + sign) / 2.0,
    };
    Ok(Declaration {
        is_array,
        is_pattern: field == "pattern",
        mirror,
        rows,
        columns,
        entries,
        size_line,
    })
}

/// Reads the entries as triplets that count from 0, adding the mirror image of each in a triangle.
fn read_entries(
    records: &mut Records<'_>,
    declared: &Declaration,
    options: &Options,
) -> Result<Vec<Triplet>> {
    let Declaration { mirror, rows, columns, entries, size_line, .. } = *declared;
    let cell_count = if mirror.is_some() { 2.0 * entries } else { entries };
    options.require_memory(2.0 * cell_count + 6.0 * (rows + columns), || {
        format!("a matrix of {rows} × {columns} with {entries} entries")
    })?;
    // An array lists each column in turn: all of it, or from the diagonal down, or from below the diagonal.
    let first_row = |j: f64| mirror.map_or(1.0, |sign| j + f64::from(sign < 0.0));
    // A line overwrites these parts of (row, column, value). The others keep the values that are set beforehand.
    let listed_parts = match declared {
        Declaration { is_array: true, .. } => 2..3,
        Declaration { is_pattern: true, .. } => 0..2,
        _ => 0..3,
    };
    let mut entry = [first_row(1.0), 1.0, 1.0];
    let mut cells = Vec::with_capacity(cell_count as usize);
    let mut count = 0.0;
    while read_numbers(records, &mut entry[listed_parts.clone()])? {
        let [i, j, y] = entry;
        count += 1.0;
        if count > entries {
            let detail =
                format!("there are more entries than the {entries} that line {size_line} states");
            return Err(ReadError::new(Malformed, detail).at_line(records.line));
        } else if !(is_index(i) && is_index(j) && i <= rows && j <= columns) {
            let detail = format!(
                "the entry ({i}, {j}) is outside the {rows} × {columns} matrix, whose indices count from 1"
            );
            return Err(ReadError::new(Malformed, detail).at_line(records.line));
        }
        cells.push((i as u32 - 1, j as u32 - 1, y));
        if let Some(sign) = mirror
            && i != j
        {
            cells.push((j as u32 - 1, i as u32 - 1, sign * y));
        }
        entry = if i < rows { [i + 1.0, j, 1.0] } else { [first_row(j + 1.0), j + 1.0, 1.0] };
    }
    if count != entries {
        let detail = format!(
            "the file ends after {count} of the {entries} entries that line {size_line} states"
        );
        return Err(ReadError::new(Malformed, detail).at_line(records.line));
    }
    Ok(cells)
}

/// Sorts `cells` in row-major order, sums the entries that repeat a cell, and returns how many there were.
///
/// Repeated counts add up. Repeated observations, such as two ratings of a film, do not, so they fail unless `may_add`.
fn merge_repeats(cells: &mut Vec<Triplet>, may_add: bool) -> Result<usize> {
    let position = |&(i, j, _): &Triplet| u64::from(i) << 32 | u64::from(j);
    cells.sort_unstable_by_key(position);
    if !may_add
        && let Some([(i, j, _), _]) =
            cells.array_windows().find(|[a, b]| position(a) == position(b))
    {
        let detail = format!("the entry ({}, {}) is given twice; keep one of them", i + 1, j + 1);
        return Err(ReadError::new(DuplicateCell, detail));
    }
    let count = cells.len();
    cells.dedup_by(|next, kept| {
        let is_repeat = position(next) == position(kept);
        if is_repeat {
            kept.2 += next.2;
        }
        is_repeat
    });
    Ok(count - cells.len())
}

/// Returns whether `value` is a positive integer that fits in a `u32`.
fn is_index(value: f64) -> bool {
    value >= 1.0 && f64::from(value as u32) == value
}

/// Fills `numbers` from the next line that is not a comment. Returns false at the end of the file.
fn read_numbers(records: &mut Records<'_>, numbers: &mut [f64]) -> Result<bool> {
    while let Some(&[first_byte, ..]) = records.advance()? {
        if first_byte == b'%' {
            records.take_line();
            continue;
        }
        if first_byte.is_ascii_digit()
            && records.take_numbers(Some(Decimal::Point), numbers, &mut Vec::new())
        {
            return Ok(true);
        }
        let mut record = ByteRecord::new();
        // One field more than an entry has is enough to tell that there are too many.
        records.take_fields(&mut record, 4)?;
        let parse = |field: &[u8]| {
            to_text(field)
                .parse()
                .ok()
                .or((Field::parse(field, &[]) == Field::Missing).then_some(f64::NAN))
        };
        let parsed: Option<Vec<f64>> = record.iter().map(parse).collect();
        let Some(parsed) = parsed.filter(|parsed| parsed.len() == numbers.len()) else {
            let detail = format!("it should contain {}", counted(numbers.len(), "number"));
            return Err(ReadError::new(Malformed, detail).at_line(records.line));
        };
        numbers.copy_from_slice(&parsed);
        return Ok(true);
    }
    Ok(false)
}
