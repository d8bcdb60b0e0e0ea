//! Reads a NumPy array of one or two dimensions.
//!
//! The header is a Python literal, of which a numeric array needs three flat fields. Reading only
//! those keeps the time and memory spent on a damaged header bounded.

use std::io::{self, Read};

use latentkit_estimators::words::quoted;

use super::columns::{Plan, Purpose};
use super::options::{MOST_COLUMNS, Options};
use super::refusal::{Refusal, Result, refuse};
use super::sheet::{Ids, Sheet};
use super::source::Stream;
use super::{memory, variables};

const LONGEST_HEADER: usize = 1 << 16;

struct ArrayHeader {
    rows: usize,
    columns: usize,
    by_column: bool,
    big_endian: bool,
    /// NumPy's code without the byte order, such as `f8`.
    code: String,
}

pub fn read(mut input: Stream<'_>, size: Option<u64>, options: &Options) -> Result<Sheet> {
    let layout = layout(&header(&mut input)?)?;
    let ArrayHeader { rows, columns, .. } = layout;
    if rows == 0 || columns == 0 || columns > MOST_COLUMNS {
        return refuse(format!(
            "the array is {rows} × {columns}; it needs a row, and from 1 to {MOST_COLUMNS} columns"
        ));
    }
    let cells = rows as f64 * columns as f64;
    if size.is_some_and(|bytes| (bytes as f64) < cells) {
        return Err(cut_short(io::ErrorKind::UnexpectedEof.into()));
    }
    let memory = options.memory.unwrap_or_else(memory::available);
    let copies = if layout.by_column { 2.0 } else { 1.0 };
    memory::require(copies * cells, memory, || format!("an array of {rows} × {columns}"))?;
    let values = match layout.code.as_str() {
        "f8" => layout.values(input, f64::from_le_bytes),
        "f4" => layout.values(input, |bytes| f32::from_le_bytes(bytes).into()),
        "i8" => layout.values(input, |bytes| i64::from_le_bytes(bytes) as f64),
        "i4" => layout.values(input, |bytes| i32::from_le_bytes(bytes).into()),
        "i2" => layout.values(input, |bytes| i16::from_le_bytes(bytes).into()),
        "i1" => layout.values(input, |bytes| i8::from_le_bytes(bytes).into()),
        "u8" => layout.values(input, |bytes| u64::from_le_bytes(bytes) as f64),
        "u4" => layout.values(input, |bytes| u32::from_le_bytes(bytes).into()),
        "u2" => layout.values(input, |bytes| u16::from_le_bytes(bytes).into()),
        "u1" | "b1" => layout.values(input, |[byte]| byte.into()),
        other => Err(not_numbers(other)),
    }?;

    // An array holds nothing but variables, so nothing is guessed.
    let plan = Plan::new(None, columns, &[], options)?;
    let mut remarks = vec![format!("a NumPy array of {}", layout.code)];
    remarks.extend(plan.remarks.iter().cloned());
    let mut sheet = Sheet { values, rows, names: plan.names, remarks, ..Sheet::default() };
    sheet.ids = plan.roles.iter().position(|&role| role == Purpose::Id).map(|j| {
        let mut ids = Ids::default();
        sheet.column(j).for_each(|id| ids.push(&id.to_string()));
        ids
    });
    let open = || (0..columns).filter(|&j| plan.roles[j].is_read()).collect();
    sheet.keep_columns(&plan.order.unwrap_or_else(open));
    variables::require_enough(&sheet, options)?;
    Ok(sheet)
}

fn cut_short(error: io::Error) -> Refusal {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Refusal("the .npy file is cut short: it ends before its array does".to_owned())
        }
        _ => error.into(),
    }
}

fn damaged() -> Refusal {
    Refusal("the header of the .npy file is damaged".to_owned())
}

fn not_numbers(code: &str) -> Refusal {
    Refusal(format!(
        "the array's type, {}, is not f32, f64, integer or boolean; convert it with `.astype(float)` before saving",
        quoted(code)
    ))
}

fn header(input: &mut Stream<'_>) -> Result<String> {
    let mut opening = [0; 8];
    input.read_exact(&mut opening).map_err(cut_short)?;
    let mut length = [0; 4];
    let length_bytes = if opening[6] == 1 { 2 } else { 4 };
    input.read_exact(&mut length[..length_bytes]).map_err(cut_short)?;
    let length = u32::from_le_bytes(length) as usize;
    if !(1..=3).contains(&opening[6]) || length > LONGEST_HEADER {
        return Err(damaged());
    }
    let mut header = vec![0; length];
    input.read_exact(&mut header).map_err(cut_short)?;
    Ok(String::from_utf8_lossy(&header).replace('"', "'").replace(' ', ""))
}

fn layout(header: &str) -> Result<ArrayHeader> {
    let after = |key: &str| header.split_once(key).map(|(_, rest)| rest).ok_or_else(damaged);
    let until =
        |key: &str, end: char| Ok::<_, Refusal>(after(key)?.split_once(end).ok_or_else(damaged)?.0);
    if after("'descr':")?.starts_with('[') {
        return Err(not_numbers("a record"));
    }
    let description = until("'descr':'", '\'')?;
    let lengths = until("'shape':(", ')')?.split_terminator(',');
    let shape: Vec<usize> = lengths
        .map(|length| length.trim_end_matches('L').parse().map_err(|_| damaged()))
        .collect::<Result<_>>()?;
    let (rows, columns) = match shape[..] {
        [rows] => (rows, 1),
        [rows, columns] => (rows, columns),
        _ => {
            let count = shape.len();
            return refuse(format!(
                "the array has {count} dimensions; reshape it to rows × columns"
            ));
        }
    };
    let by_column = match after("'fortran_order':")? {
        order if order.starts_with("True") => true,
        order if order.starts_with("False") => false,
        _ => return Err(damaged()),
    };
    let code = description.trim_start_matches(['<', '>', '|', '=']).to_owned();
    Ok(ArrayHeader { rows, columns, by_column, big_endian: description.starts_with('>'), code })
}

impl ArrayHeader {
    /// The cells row after row, each made of `N` little-endian bytes by `value`.
    fn values<const N: usize>(
        &self,
        mut input: Stream<'_>,
        value: impl Fn([u8; N]) -> f64,
    ) -> Result<Vec<f64>> {
        const BLOCK: usize = 1 << 14;
        let count = self.rows * self.columns;
        let mut values = Vec::new();
        values.try_reserve_exact(count).or_else(|_| refuse("the array does not fit in memory"))?;
        let mut block = vec![[0; N]; BLOCK].into_boxed_slice();
        while values.len() < count {
            let block = &mut block[..BLOCK.min(count - values.len())];
            input.read_exact(block.as_flattened_mut()).map_err(cut_short)?;
            if self.big_endian {
                block.iter_mut().for_each(|bytes| bytes.reverse());
            }
            values.extend(block.iter().map(|&bytes| value(bytes)));
        }
        if !self.by_column {
            return Ok(values);
        }
        let mut by_row = Vec::new();
        by_row.try_reserve_exact(count).or_else(|_| refuse("the array does not fit in memory"))?;
        (0..self.rows).for_each(|i| by_row.extend(values[i..].iter().step_by(self.rows)));
        Ok(by_row)
    }
}
