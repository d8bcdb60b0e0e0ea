//! Turns one sheet of an Excel workbook into text, whose layout is then found as any other's is.
//!
//! A cell that holds a number is marked as one, so that no rule for the spelling of numbers bears on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use latentkit_estimators::words::{counted, listed, quoted};

use super::answers::Vocabulary;
use super::cell::{TYPED_NUMBER, UNCALCULATED, uncalculated};
use super::options::Options;
use super::records::Stream;
use super::refusal::{Refusal, Result, refuse};
use super::source::Text;
use super::workbook_layout::{Archive, Layout, Range, column_letters};

type Book<'a> = Xlsx<Cursor<&'a [u8]>>;

/// A cell is a stray if so many empty rows or columns lie between it and the others, ...
const FAR: u32 = 1000;

/// ... and under this share of the rectangle that holds them all is filled.
const LEAST_FILLED: f64 = 0.01;

/// A cell's text and its place take about the memory of so many numbers.
const NUMBERS_PER_CELL: f64 = 8.0;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// A cell that is not empty, with its row and column from 0.
struct Cell {
    row: u32,
    column: u32,
    text: String,
}

fn reference(row: u32, column: u32) -> String {
    format!("{}{}", column_letters(column), u64::from(row) + 1)
}

fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal(format!(
        "this zip file is not a readable .xlsx workbook ({cause}); unpack it, or save the sheet as CSV"
    ))
}

/// The sheet's rows as lines of tab-separated fields, so that a line's number is its row's.
pub fn read(mut input: Stream<'_>, options: &Options) -> Result<Text<'static>> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let mut archive = Archive::new(Cursor::new(&bytes[..])).map_err(unreadable)?;
    let unpacked = archive.decompressed_size().unwrap_or(0);
    options.require_memory(unpacked as f64 / 4.0, || "unpacking this workbook".to_owned())?;
    let mut book = Xlsx::new(Cursor::new(&bytes[..])).map_err(unreadable)?;
    let name = choose_sheet(&mut book, options.sheet.as_deref())?;
    let layout = Layout::read(&mut archive, &name).map_err(unreadable)?;

    let in_sheet = |fault: Refusal| Refusal(format!("sheet {}, {}", quoted(&name), fault.0));
    let mut remarks = vec![format!("sheet {}", quoted(&name))];
    let mut cells =
        read_cells(&mut book, &name, &layout, options, &mut remarks).map_err(in_sheet)?;
    require_no_stray(&cells).map_err(in_sheet)?;
    let last_row = cells.last().map_or(0, |cell| cell.row);
    let columns: BTreeSet<u32> = cells.iter().map(|cell| cell.column).collect();
    let first_column = columns.first().copied().unwrap_or(0);
    let last_column = columns.last().copied().unwrap_or(0);
    let area = (f64::from(last_row) + 1.0) * (f64::from(last_column - first_column) + 1.0);
    options
        .require_memory(area, || format!("a sheet up to {}", reference(last_row, last_column)))?;
    let merged = fill_merged(&mut cells, &layout.merged, last_column, options)?;
    if merged > 0 {
        remarks.push(format!(
            "{} filled with the first cell's value",
            counted(merged, "merged range")
        ));
    }
    remarks.extend(hidden_parts(&layout, &cells, &columns));
    let head = lines(&cells, first_column, (last_column - first_column) as usize + 1);
    Ok(Text { head, rest: None, size: None, is_sheet: true, remarks, cautions: Vec::new() })
}

/// The `wanted` sheet, or else the only visible one that has cells. Positions count the visible sheets.
fn choose_sheet(book: &mut Book<'_>, wanted: Option<&str>) -> Result<String> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let named = sheets
        .clone()
        .find(|sheet| Some(sheet.name.to_lowercase()) == wanted.map(str::to_lowercase))
        .map(|sheet| sheet.name.clone());
    let visible: Vec<String> = sheets
        .filter(|sheet| sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let mut has_cells = |name: &&String| {
        book.worksheet_cells_reader(name).ok().is_none_or(|mut cells| {
            std::iter::from_fn(|| cells.next_cell_with_formula_metadata().transpose()).any(|cell| {
                !cell.is_ok_and(|cell| cell.value == DataRef::Empty && cell.formula.is_none())
            })
        })
    };
    let found = match wanted {
        Some(wanted) => {
            let position = wanted.parse::<usize>().ok().and_then(|at| at.checked_sub(1));
            named.or_else(|| visible.get(position?).cloned())
        }
        None => match visible.iter().filter(&mut has_cells).collect::<Vec<_>>()[..] {
            [] => return refuse("the workbook holds no rows: it is empty"),
            [only] => Some(only.clone()),
            _ => None,
        },
    };
    found.ok_or_else(|| {
        Refusal(format!(
            "name one of this workbook's sheets ({}) after the file, as in FILE#SHEET; for DATA, `--sheet` does the same",
            listed(&visible)
        ))
    })
}

/// The cells of the sheet `name`, row by row.
fn read_cells(
    book: &mut Book<'_>,
    name: &str,
    layout: &Layout,
    options: &Options,
    remarks: &mut Vec<String>,
) -> Result<Vec<Cell>> {
    // Where columns are chosen, a bad cell is refused only once its column turns out to be read.
    let is_all_read =
        [&options.columns, &options.drop, &options.targets].iter().all(|it| it.is_empty())
            && options.expected.is_none()
            && options.long.is_none();
    let mut reader = book.worksheet_cells_reader(name).map_err(unreadable)?;
    let mut cells = Vec::new();
    let mut without_value = Vec::new();
    let mut zeros = Vec::new();
    let mut calculated_columns = BTreeSet::new();
    let mut has_times = false;
    while let Some(record) = reader.next_cell_with_formula_metadata().map_err(unreadable)? {
        let (row, column) = record.pos;
        let text = text_of(&record.value);
        match (&record.value, record.formula.is_some()) {
            (DataRef::Error(_), _)
                if is_all_read && text != "#N/A" && !options.missing.contains(&text) =>
            {
                return refuse(format!(
                    "line {}, column {}: the formula gives {text}; correct it, declare it missing with `--missing`, or leave the column out with `--drop`",
                    u64::from(row) + 1,
                    u64::from(column) + 1
                ));
            }
            (DataRef::Empty, true) => without_value.push(cells.len()),
            (_, true) if text == "0" && layout.awaits_calculation => zeros.push(cells.len()),
            (_, true) => drop(calculated_columns.insert(column)),
            (_, false) if text.is_empty() => continue,
            (_, false) => {}
        }
        has_times |= matches!(&record.value, DataRef::DateTime(time) if is_duration(time));
        cells.push(Cell { row, column, text });
    }
    // XlsxWriter stores 0 for every formula. A true 0 is told by the other values in its column.
    zeros.retain(|&at| !calculated_columns.contains(&cells[at].column));
    for at in without_value.into_iter().chain(zeros) {
        let place = reference(cells[at].row, cells[at].column);
        if is_all_read {
            return refuse(uncalculated(&place));
        }
        cells[at].text = format!("{UNCALCULATED}{place}");
    }
    if has_times {
        remarks.push("times and durations read as seconds".to_owned());
    }
    cells.retain(|cell| !cell.text.is_empty());
    cells.sort_by_key(|cell| (cell.row, cell.column));
    Ok(cells)
}

/// Whether `time` has no date. A format such as `mm:ss` shows a part of day 0.
fn is_duration(time: &ExcelDateTime) -> bool {
    time.is_duration() || time.as_f64() < 1.0
}

fn text_of(value: &DataRef<'_>) -> String {
    let number =
        |y: f64| if y.fract() == 0.0 { y.to_string() } else { format!("{TYPED_NUMBER}{y}") };
    let word = |text: &str| match text.replace(['\t', '\n', '\r'], " ").trim() {
        text if text.starts_with('"') => format!("\"{}\"", text.replace('"', "\"\"")),
        text => text.to_owned(),
    };
    match value {
        DataRef::Float(y) => number(*y),
        // A part of a day is not exact, so it is rounded to microseconds.
        DataRef::DateTime(time) if is_duration(time) => {
            number((time.as_f64() * SECONDS_PER_DAY * 1e6).round() / 1e6)
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let date = format!("{year}-{month:02}-{day:02}");
            match (hour, minute, second, milli) {
                (0, 0, 0, 0) => date,
                (.., 0) => format!("{date} {hour:02}:{minute:02}:{second:02}"),
                _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
            }
        }
        DataRef::SharedString(text) => word(text),
        other => word(&calamine::Data::from(other.clone()).to_string()),
    }
}

/// Refuses a cell that lies far from the table, since it would make the table mostly empty rows or columns.
fn require_no_stray(cells: &[Cell]) -> Result<()> {
    let axes: [fn(&Cell) -> u32; 2] = [|cell| cell.row, |cell| cell.column];
    let used = axes.map(|axis| Vec::from_iter(cells.iter().map(axis).collect::<BTreeSet<u32>>()));
    let span = |used: &Vec<u32>| used.last().map_or(0.0, |last| f64::from(last - used[0]) + 1.0);
    if cells.len() as f64 >= LEAST_FILLED * used.iter().map(span).product::<f64>() {
        return Ok(());
    }
    for (axis, used) in axes.into_iter().zip(&used) {
        let Some([_, beyond]) = used.array_windows().find(|[near, far]| far - near > FAR) else {
            continue;
        };
        let (before, after): (Vec<&Cell>, Vec<&Cell>) =
            cells.iter().partition(|cell| axis(cell) < *beyond);
        let stray = if after.len() <= before.len() { after[0] } else { before[0] };
        return refuse(format!(
            "cell {}: it lies far from the other cells, with over {FAR} empty rows or columns between; clear it",
            reference(stray.row, stray.column)
        ));
    }
    Ok(())
}

/// Gives the value of each merged range to all its cells, and returns how many ranges got any.
///
/// Words that are merged across columns are a title or a note, so they stay in their first column.
fn fill_merged(
    cells: &mut Vec<Cell>,
    merged: &[Range],
    last_column: u32,
    options: &Options,
) -> Result<usize> {
    let vocabulary = Vocabulary::new(&options.levels);
    let mut filled: BTreeMap<(u32, u32), usize> = BTreeMap::new();
    let mut covered = 0.0;
    let mut count = 0;
    for Range { rows, columns } in merged {
        let corner = (*rows.start(), *columns.start());
        let Ok(first) = cells.binary_search_by_key(&corner, |cell| (cell.row, cell.column)) else {
            continue;
        };
        let is_value = vocabulary.field(cells[first].text.as_bytes(), &[]).is_value();
        let columns = corner.1..=if is_value { last_column.min(*columns.end()) } else { corner.1 };
        let area = rows.size_hint().0 as f64 * columns.size_hint().0 as f64;
        covered += area * (NUMBERS_PER_CELL + cells[first].text.len() as f64 / 8.0);
        options.require_memory(covered, || "filling the merged ranges".to_owned())?;
        for row in rows.clone().filter(|_| !columns.is_empty()) {
            filled.extend(columns.clone().map(|column| ((row, column), first)));
        }
        count += usize::from(area > 1.0);
    }
    let copy = |(&(row, column), &first): (&(u32, u32), &usize)| Cell {
        row,
        column,
        text: cells[first].text.clone(),
    };
    let copies: Vec<Cell> = filled.iter().map(copy).collect();
    // Some programs keep the values that a merge covered, which nobody sees.
    cells.retain(|cell| !filled.contains_key(&(cell.row, cell.column)));
    cells.extend(copies);
    cells.sort_by_key(|cell| (cell.row, cell.column));
    Ok(count)
}

/// The remark on the hidden rows and columns that hold cells.
fn hidden_parts(layout: &Layout, cells: &[Cell], columns: &BTreeSet<u32>) -> Option<String> {
    let has_cells = |row: &&u32| cells.binary_search_by_key(*row, |cell| cell.row).is_ok();
    let rows = layout.hidden_rows.iter().filter(has_cells).count();
    let is_hidden =
        |column: &&u32| layout.hidden_columns.iter().any(|range| range.contains(column));
    let letters: Vec<String> =
        columns.iter().filter(is_hidden).map(|&it| column_letters(it)).collect();
    let mut parts = Vec::new();
    if rows > 0 {
        parts.push(counted(rows, "hidden row"));
    }
    if !letters.is_empty() {
        parts.push(format!("{} ({})", counted(letters.len(), "hidden column"), listed(&letters)));
    }
    (!parts.is_empty()).then(|| format!("{} read like the others", parts.join(" and ")))
}

/// The `cells` as lines of `width` fields. An empty row between them has its separators, as in a CSV file.
fn lines(cells: &[Cell], first_column: u32, width: usize) -> Vec<u8> {
    let empty_row = if width == 1 { "\"\"\n".to_owned() } else { "\t".repeat(width - 1) + "\n" };
    let mut next_row = cells.first().map_or(0, |cell| cell.row as usize);
    let mut text = "\n".repeat(next_row);
    for row in cells.chunk_by(|a, b| a.row == b.row) {
        let mut fields = vec![""; width];
        for cell in row {
            fields[(cell.column - first_column) as usize] = &cell.text;
        }
        text += &empty_row.repeat(row[0].row as usize - next_row);
        text += &fields.join("\t");
        text.push('\n');
        next_row = row[0].row as usize + 1;
    }
    text.into_bytes()
}
