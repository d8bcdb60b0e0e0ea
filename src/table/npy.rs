//! Reads a NumPy array of one or two dimensions.

use std::io::{self, BufReader};

use latentkit_estimators::words::quoted;
use npyz::half::f16;
use npyz::{NpyFile, Order};

use super::columns::{Plan, Purpose};
use super::options::{MOST_COLUMNS, Options};
use super::records::Stream;
use super::refusal::{Refusal, Result, refuse};
use super::sheet::{Ids, Sheet};
use super::source::peek;
use super::storage::Storage;

const CUT_SHORT: &str = "the .npy file is cut short: it ends before its array does";

pub fn read(input: Stream<'_>, size: Option<u64>, options: &Options) -> Result<Sheet> {
    let damaged =
        || Refusal("the header of the .npy file is damaged, or the array holds records".to_owned());
    // npyz takes a header of any length, and its parser's time doubles with each nested bracket.
    let (start, input) = peek(input)?;
    let header =
        start.get(10..).unwrap_or_default().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let length =
        start.get(8..10).map_or(0, |bytes| usize::from(u16::from_le_bytes([bytes[0], bytes[1]])));
    let is_flat = header.iter().filter(|byte| b"([{".contains(byte)).count() <= 2
        && length <= header.len() + 1;
    let is_short = start.get(6) == Some(&1) || header.starts_with(&[0, 0]);
    let file = (is_flat && is_short)
        .then(|| NpyFile::new(BufReader::new(input)).ok())
        .flatten()
        .ok_or_else(damaged)?;
    let (rows, columns) = match *file.shape() {
        [rows] => (rows as usize, 1),
        [rows, columns] => (rows as usize, columns as usize),
        ref shape => {
            return refuse(format!(
                "the array has {} dimensions; reshape it to rows × columns",
                shape.len()
            ));
        }
    };
    let (cells, by_column) = (rows as f64 * columns as f64, file.order() == Order::Fortran);
    if rows == 0 || columns == 0 || columns > MOST_COLUMNS {
        return refuse(format!(
            "the array is {rows} × {columns}; it needs a row, and from 1 to {MOST_COLUMNS} columns"
        ));
    } else if size.is_some_and(|bytes| (bytes as f64) < cells) {
        return refuse(CUT_SHORT);
    }
    options.require_memory(cells * f64::from(1 + u8::from(by_column)), || {
        format!("an array of {rows} × {columns}")
    })?;

    // An array holds nothing but variables, so nothing is guessed.
    let plan = Plan::new(None, columns, &[], options)?;
    let id = plan.roles.iter().position(|&role| role == Purpose::Id);
    let code = file.dtype().descr().trim_matches(['\'', '<', '>', '|', '=']).to_owned();
    let (mut values, mut ids) = (Vec::with_capacity(rows * columns), Ids::default());
    macro_rules! cells {
        ($($code:literal $type:ty: $number:expr,)*) => {
            match code.as_str() {
                $($code => for cell in file.data::<$type>().map_err(|_| damaged())? {
                    let cell = cell.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { refuse(CUT_SHORT) } else { Err(error.into()) })?;
                    if id.is_some_and(|j| j == if by_column { values.len() / rows } else { values.len() % columns }) {
                        ids.push(&cell.to_string());
                    }
                    values.push($number(cell));
                },)*
                other => return refuse(format!("the array's type, {}, is not real, integer or boolean; convert it with `.astype(float)` before saving", quoted(other))),
            }
        };
    }
    cells! {
        "f8" f64: f64::from, "f4" f32: f64::from, "f2" f16: f64::from, "b1" bool: f64::from,
        "i8" i64: |y| y as f64, "i4" i32: f64::from, "i2" i16: f64::from, "i1" i8: f64::from,
        "u8" u64: |y| y as f64, "u4" u32: f64::from, "u2" u16: f64::from, "u1" u8: f64::from,
    }
    if by_column {
        values = (0..rows).flat_map(|i| values[i..].iter().step_by(rows)).copied().collect();
    }
    let mut sheet = Sheet {
        storage: Storage::Dense(values),
        rows,
        ids: id.map(|_| ids),
        remarks: vec![format!("a NumPy array of {code}")],
        ..Sheet::default()
    };
    sheet.keep_planned(plan);
    if code == "f2" {
        sheet.blank_out(&options.missing, |code| f16::from_f64(code).into());
    }
    Ok(sheet)
}
