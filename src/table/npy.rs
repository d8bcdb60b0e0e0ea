//! Reads a NumPy array of one or two dimensions.

use std::fmt::Display;
use std::io::{self, BufReader};

use latentkit_estimators::words::quoted;
use npyz::half::f16;
use npyz::{Deserialize, NpyFile, Order};

use super::columns::{ColumnPlan, ColumnRole};
use super::error::ReadErrorKind::{Empty, Malformed, TooLarge, Unsupported};
use super::error::{ReadError, Result};
use super::input::peek;
use super::labelled::{Ids, OwnedTable};
use super::options::{MAX_COLUMNS, Options};
use super::records::Stream;
use super::storage::Storage;

type Array<'a> = NpyFile<BufReader<Stream<'a>>>;

/// Reads the array in `input`, which holds `size` bytes if that is known. A vector becomes one column.
pub fn read(input: Stream<'_>, size: Option<u64>, options: &Options) -> Result<OwnedTable> {
    let (start, input) = peek(input)?;
    if !has_simple_header(&start) {
        return Err(damaged_header());
    }
    let array = NpyFile::new(BufReader::new(input)).map_err(|_| damaged_header())?;
    let (rows, columns) = match *array.shape() {
        [rows] => (rows as usize, 1),
        [rows, columns] => (rows as usize, columns as usize),
        ref shape => {
            let detail =
                format!("the array has {} dimensions; reshape it to rows × columns", shape.len());
            return Err(ReadError::new(Unsupported, detail));
        }
    };
    let cells = rows as f64 * columns as f64;
    if rows == 0 || columns == 0 || columns > MAX_COLUMNS {
        let detail = format!(
            "the array is {rows} × {columns}; it needs a row, and from 1 to {MAX_COLUMNS} columns"
        );
        return Err(ReadError::new(if columns > MAX_COLUMNS { TooLarge } else { Empty }, detail));
    } else if size.is_some_and(|bytes| (bytes as f64) < cells) {
        return Err(truncated());
    }
    let is_column_major = array.order() == Order::Fortran;
    let copies = if is_column_major { 2.0 } else { 1.0 };
    options.require_memory(cells * copies, || format!("an array of {rows} × {columns}"))?;

    // An array holds nothing but variables, so only the user can name a column of ids.
    let plan = ColumnPlan::new(None, columns, &[], options)?;
    let id_column = plan.roles.iter().position(|&role| role == ColumnRole::Id);
    let mut cells = Cells {
        values: Vec::with_capacity(rows * columns),
        ids: Ids::default(),
        rows,
        columns,
        is_column_major,
        id_column,
    };
    let dtype = array.dtype().descr().trim_matches(['\'', '<', '>', '|', '=']).to_owned();
    match dtype.as_str() {
        "f8" => cells.read::<f64>(array, f64::from),
        "f4" => cells.read::<f32>(array, f64::from),
        "f2" => cells.read::<f16>(array, f64::from),
        "b1" => cells.read::<bool>(array, f64::from),
        "i8" => cells.read::<i64>(array, |y| y as f64),
        "i4" => cells.read::<i32>(array, f64::from),
        "i2" => cells.read::<i16>(array, f64::from),
        "i1" => cells.read::<i8>(array, f64::from),
        "u8" => cells.read::<u64>(array, |y| y as f64),
        "u4" => cells.read::<u32>(array, f64::from),
        "u2" => cells.read::<u16>(array, f64::from),
        "u1" => cells.read::<u8>(array, f64::from),
        other => {
            let detail = format!(
                "the array's type, {}, is not real, integer or boolean; convert it with `.astype(float)` before saving",
                quoted(other)
            );
            Err(ReadError::new(Unsupported, detail))
        }
    }?;
    let mut values = cells.values;
    if is_column_major {
        values = (0..rows).flat_map(|i| values[i..].iter().step_by(rows)).copied().collect();
    }
    let mut table = OwnedTable {
        storage: Storage::Dense(values),
        rows,
        ids: id_column.map(|_| cells.ids),
        remarks: vec![format!("a NumPy array of {dtype}")],
        ..OwnedTable::default()
    };
    table.apply_plan(plan);
    if dtype == "f2" {
        table.replace_missing_codes(&options.missing, |code| f16::from_f64(code).into());
    }
    Ok(table)
}

/// The cells of an array, in the order of the file.
struct Cells {
    values: Vec<f64>,
    /// The cells of the id column as text, since a large integer has no exact `f64`.
    ids: Ids,
    rows: usize,
    columns: usize,
    is_column_major: bool,
    id_column: Option<usize>,
}

impl Cells {
    /// Reads all cells of `array`, whose elements have the type `T`.
    fn read<T: Deserialize + Display>(
        &mut self,
        array: Array<'_>,
        to_f64: impl Fn(T) -> f64,
    ) -> Result<()> {
        for cell in array.data::<T>().map_err(|_| damaged_header())? {
            let cell = cell.map_err(|error| {
                if error.kind() == io::ErrorKind::UnexpectedEof {
                    truncated()
                } else {
                    error.into()
                }
            })?;
            if let Some(id_column) = self.id_column {
                let index = self.values.len();
                let column =
                    if self.is_column_major { index / self.rows } else { index % self.columns };
                if column == id_column {
                    self.ids.push(&cell.to_string());
                }
            }
            self.values.push(to_f64(cell));
        }
        Ok(())
    }
}

/// Returns whether the header at the `start` of a file is one short line without nested brackets,
/// as a plain array's is.
///
/// npyz accepts a header of any length, and its parser's time doubles with each nested bracket.
fn has_simple_header(start: &[u8]) -> bool {
    // After the magic string come the major version at byte 6, and the header's length from byte 8.
    let [_, _, _, _, _, _, version, _, length_low, length_high, rest @ ..] = start else {
        return false;
    };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let length = usize::from(u16::from_le_bytes([*length_low, *length_high]));
    // Later versions have two more bytes of length, which must be zero.
    let has_short_length = *version == 1 || line.starts_with(&[0, 0]);
    has_short_length
        && length <= line.len() + 1
        && line.iter().filter(|byte| b"([{".contains(byte)).count() <= 2
}

fn damaged_header() -> ReadError {
    ReadError::new(
        Malformed,
        "the header of the .npy file is damaged, or the file contains a structured array",
    )
}

fn truncated() -> ReadError {
    ReadError::new(Malformed, "the .npy file is cut short: it ends before its array does")
}
