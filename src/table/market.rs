//! Reads a Matrix Market file.

use std::mem::take;

use csv::ByteRecord;
use latentkit_estimators::Absent;
use latentkit_estimators::words::{counted, quoted};

use super::cell::{Decimal, Field, decoded};
use super::options::Options;
use super::records::{Records, Separator};
use super::refusal::{Result, refuse};
use super::sheet::Sheet;
use super::source::Text;
use super::storage::Storage;

/// What R's `writeMM` writes for `NA`.
const MISSING_IN_R: f64 = 1e308;

/// The banner is sought so far, since the entries below a displaced one would pass for a table.
const BANNER_WITHIN: usize = 1024;

/// Whether `text` has the banner. `printf` leaves one of its two percent signs, which SciPy accepts.
pub fn is_matrix(text: &Text<'_>) -> bool {
    let banner = b"%MatrixMarket";
    let mut windows = text.head.windows(banner.len()).take(BANNER_WITHIN);
    windows.any(|window| window.eq_ignore_ascii_case(banner))
}

pub fn read(mut text: Text<'_>, options: &Options) -> Result<Sheet> {
    let mut remarks = take(&mut text.remarks);
    remarks.push("Matrix Market".to_owned());
    let mut records = Records::new(text.into_stream(0), Separator::Spaces, 1);
    records.advance()?;
    let banner = decoded(records.take_line()).to_lowercase();
    let [
        _,
        "matrix",
        layout @ ("coordinate" | "array"),
        field @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
        symmetry,
    ] = banner.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return refuse(format!(
            "line 1 is {}; it must be the banner of a real, integer or pattern matrix, and not of a complex one",
            quoted(&banner)
        ));
    };
    let mirror = match symmetry {
        "general" => 0.0,
        "symmetric" | "hermitian" => 1.0,
        "skew-symmetric" => -1.0,
        _ => return refuse(format!("line 1: the symmetry {} is not known", quoted(symmetry))),
    };
    let (is_array, mut shape) = (layout == "array", [0.0; 3]);
    let shape_line =
        numbers(&mut records, &mut shape[..3 - usize::from(is_array)])?.unwrap_or(records.line);
    let is_size = |size: &f64| *size >= 1.0 && f64::from(*size as u32) == *size;
    if !shape[..2].iter().all(is_size) || (mirror != 0.0 && shape[0] != shape[1]) {
        return refuse(format!(
            "line {shape_line}: a {symmetry} matrix cannot be {} × {}",
            shape[0], shape[1]
        ));
    }
    let [rows, columns, listed] = shape;
    let stated = if !is_array {
        listed
    } else if mirror == 0.0 {
        rows * columns
    } else {
        rows * (rows + mirror) / 2.0
    };
    options.require_memory(2.0 * stated * (1.0 + mirror.abs()) + 6.0 * (rows + columns), || {
        format!("a matrix of {rows} × {columns} with {stated} entries")
    })?;

    // An array lists each column in turn: all of it, or from the diagonal down, or from below it.
    let top = |j: f64| if mirror == 0.0 { 1.0 } else { j + f64::from(mirror < 0.0) };
    let room = (stated * (1.0 + mirror.abs())).max(0.0) as usize;
    let (mut cells, mut count, mut entry) = (Vec::with_capacity(room), 0.0, [top(1.0), 1.0, 1.0]);
    while let Some(line) = numbers(
        &mut records,
        &mut entry[if is_array { 2..3 } else { 0..3 - usize::from(field == "pattern") }],
    )? {
        let [i, j, y] = entry;
        count += 1.0;
        if count > stated {
            return refuse(format!(
                "line {line}: there are more entries than the {stated} that line {shape_line} states"
            ));
        } else if !(is_size(&i) && is_size(&j) && i <= rows && j <= columns) {
            return refuse(format!(
                "line {line}: the entry ({i}, {j}) is outside the {rows} × {columns} matrix, whose indices count from 1"
            ));
        }
        cells.push((i as u32 - 1, j as u32 - 1, y));
        cells.extend((mirror != 0.0 && i != j).then_some((j as u32 - 1, i as u32 - 1, mirror * y)));
        entry = if i < rows { [i + 1.0, j, 1.0] } else { [top(j + 1.0), j + 1.0, 1.0] };
    }
    if count != stated {
        return refuse(format!(
            "line {}: the file ends after {count} of the {stated} entries that line {shape_line} states",
            records.line
        ));
    }
    let absent = options.absent.filter(|_| !is_array).unwrap_or(Absent::Zero);
    if cells.iter().any(|cell| cell.2.abs() == MISSING_IN_R) {
        cells
            .iter_mut()
            .filter(|cell| cell.2.abs() == MISSING_IN_R)
            .for_each(|cell| cell.2 = f64::NAN);
        remarks.push("1e308 read as missing, as R writes it".to_owned());
    }
    cells.sort_unstable_by_key(|cell| u64::from(cell.0) << 32 | u64::from(cell.1));
    // Repeated counts add up. Repeated observations, such as two ratings of a film, do not.
    if (absent == Absent::Missing || options.zero_is_missing())
        && let Some([(i, j, _), _]) = cells.array_windows().find(|[a, b]| (a.0, a.1) == (b.0, b.1))
    {
        return refuse(format!(
            "the entry ({}, {}) is given twice; keep one of them",
            i + 1,
            j + 1
        ));
    }
    let all = cells.len();
    cells.dedup_by(|next, kept| {
        ((next.0, next.1) == (kept.0, kept.1)).then(|| kept.2 += next.2).is_some()
    });
    let cautions = (all > cells.len())
        .then(|| format!("{} of a cell added to its first", counted(all - cells.len(), "repeat")));
    Ok(Sheet {
        rows: rows as usize,
        names: vec![String::new(); columns as usize],
        storage: Storage::Triplets(cells, absent),
        remarks,
        cautions: cautions.into_iter().collect(),
        ..Sheet::default()
    })
}

/// Fills `into` from the next line that is no comment, and returns its number.
fn numbers(records: &mut Records<'_>, into: &mut [f64]) -> Result<Option<usize>> {
    while let Some(text) = records.advance()? {
        if text[0] == b'%' {
            records.take_line();
            continue;
        } else if !text[0].is_ascii_digit()
            || !records.take_plain(Some(Decimal::Point), into, &mut Vec::new())
        {
            let mut record = ByteRecord::new();
            records.take_fields(&mut record, 4)?;
            let number = |field: &[u8]| {
                decoded(field)
                    .parse()
                    .ok()
                    .or((Field::of(field, &[]) == Field::Missing).then_some(f64::NAN))
            };
            match record.iter().map(number).collect::<Option<Vec<f64>>>() {
                Some(numbers) if numbers.len() == into.len() => into.copy_from_slice(&numbers),
                _ => {
                    return refuse(format!(
                        "line {} should hold {}",
                        records.line,
                        counted(into.len(), "number")
                    ));
                }
            }
        }
        return Ok(Some(records.line));
    }
    Ok(None)
}
