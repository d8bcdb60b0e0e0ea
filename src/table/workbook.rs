//! Converts one sheet of an Excel workbook to tab-separated text, whose layout is then found like that of any other.
//!
//! A numeric cell is marked as one, so that the rules for decimal marks do not apply to it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};
use std::path::Path;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use latentkit_estimators::Remedy;
use latentkit_estimators::words::{counted, listed, quoted};

use super::error::ReadErrorKind::{Ambiguous, Empty, InvalidCell, InvalidOption, Malformed};
use super::error::{ReadError, Result};
use super::field::{TYPED_NUMBER, UNCALCULATED, uncalculated_formula};
use super::input::Text;
use super::levels::Vocabulary;
use super::options::Options;
use super::records::Stream;
use super::workbook_layout::{Archive, Layout, Range, column_letters};

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

/// A cell is isolated if more than this many empty rows or columns separate it from the others.
const MAX_EMPTY_RUN: u32 = 1000;

/// Isolated cells are an error only if less than this fraction of the rectangle around all cells is filled.
const MIN_FILLED_FRACTION: f64 = 0.01;

/// The memory of a [`Cell`] without its text, in values of `f64`.
const CELL_SIZE: f64 = 8.0;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// A cell that is not empty. Its row and column count from 0.
struct Cell {
    row: u32,
    column: u32,
    text: String,
}

impl Cell {
    fn position(&self) -> (u32, u32) {
        (self.row, self.column)
    }
}

/// Formats a position as a spreadsheet does, as in `B2`.
fn reference((row, column): (u32, u32)) -> String {
    format!("{}{}", column_letters(column), u64::from(row) + 1)
}

fn unreadable(cause: impl std::fmt::Display) -> ReadError {
    let detail = format!(
        "this zip file is not a readable .xlsx workbook ({cause}); unpack it, or save the sheet as CSV"
    );
    ReadError::new(Malformed, detail)
}

/// Converts the chosen sheet of the workbook in `input` to tab-separated text, in which line i is
/// row i of the sheet. Merged ranges are filled, and hidden cells are read like the others.
pub fn to_text(mut input: Stream<'_>, options: &Options) -> Result<Text<'static>> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let mut archive = Archive::new(Cursor::new(&bytes[..])).map_err(unreadable)?;
    // Reading takes about twice the size of the XML.
    let xml_bytes = archive.decompressed_size().unwrap_or(0);
    options.require_memory(xml_bytes as f64 / 4.0, || "unpacking this workbook".to_owned())?;
    let mut workbook = Xlsx::new(Cursor::new(&bytes[..])).map_err(unreadable)?;
    let sheet = choose_sheet(&mut workbook, options.sheet.as_deref())?;
    let layout = Layout::read(&mut archive, &sheet).map_err(unreadable)?;

    let sheet_label = format!("sheet {}", quoted(&sheet));
    let in_sheet = |error: ReadError| error.in_part(&sheet_label);
    let mut remarks = vec![sheet_label.clone()];
    let mut cells =
        read_cells(&mut workbook, &sheet, &layout, options, &mut remarks).map_err(in_sheet)?;
    require_no_isolated_cell(&cells).map_err(in_sheet)?;

    let last_row = cells.last().map_or(0, |cell| cell.row);
    let columns: BTreeSet<u32> = cells.iter().map(|cell| cell.column).collect();
    let first_column = columns.first().copied().unwrap_or(0);
    let last_column = columns.last().copied().unwrap_or(0);
    let width = (last_column - first_column) as usize + 1;
    let area = (f64::from(last_row) + 1.0) * width as f64;
    options
        .require_memory(area, || format!("a sheet up to {}", reference((last_row, last_column))))?;
    let filled_ranges = fill_merged_ranges(&mut cells, &layout.merged, last_column, options)?;
    if filled_ranges > 0 {
        remarks.push(format!(
            "{} filled with the first cell's value",
            counted(filled_ranges, "merged range")
        ));
    }
    remarks.extend(describe_hidden_cells(&layout, &cells, &columns));
    Ok(Text {
        head: join_cells(&cells, first_column, width),
        remarks,
        is_from_workbook: true,
        ..Text::default()
    })
}

/// Returns the name of the sheet that `wanted` stands for, as a name or a position, in the workbook
/// at `path`. Returns `None` if there is no such sheet, which reading the workbook then reports.
pub fn sheet_name(path: &Path, wanted: &str) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    let mut workbook = Xlsx::new(Cursor::new(&bytes[..])).ok()?;
    choose_sheet(&mut workbook, Some(wanted)).ok()
}

/// Returns the name of the `wanted` sheet, or else of the only visible one that has cells. A
/// position counts visible sheets.
fn choose_sheet(workbook: &mut Workbook<'_>, wanted: Option<&str>) -> Result<String> {
    let sheets =
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let visible = sheets.clone().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let visible: Vec<String> = visible.map(|sheet| sheet.name.clone()).collect();
    let not_chosen = |kind| {
        // An option names only the data's sheet, and this form serves every file.
        let detail = format!(
            "name one of this workbook's sheets ({}) after the file, as in FILE#SHEET",
            listed(&visible)
        );
        ReadError::new(kind, detail)
    };
    if let Some(wanted) = wanted {
        let by_name = sheets
            .map(|sheet| &sheet.name)
            .find(|name| name.to_lowercase() == wanted.to_lowercase());
        let by_position =
            wanted.parse::<usize>().ok().and_then(|position| visible.get(position.checked_sub(1)?));
        return by_name.or(by_position).cloned().ok_or_else(|| not_chosen(InvalidOption));
    }
    match visible.iter().filter(|name| may_have_cells(workbook, name)).collect::<Vec<_>>()[..] {
        [] => Err(ReadError::new(Empty, "the workbook contains no rows: it is empty")),
        [only] => Ok(only.clone()),
        _ => Err(not_chosen(Ambiguous)),
    }
}

/// Returns whether `sheet` has a value or a formula. A damaged sheet counts too, so that reading it reports the damage.
fn may_have_cells(workbook: &mut Workbook<'_>, sheet: &str) -> bool {
    let Ok(mut reader) = workbook.worksheet_cells_reader(sheet) else { return true };
    loop {
        match reader.next_cell_with_formula_metadata() {
            Ok(None) => return false,
            Ok(Some(cell)) if cell.value == DataRef::Empty && cell.formula.is_none() => {}
            _ => return true,
        }
    }
}

/// Reads the cells of `sheet` that are not empty, in row-major order. It adds to `remarks` if times
/// were read as seconds.
///
/// If all columns are used, it fails on a formula that was never calculated, and on an error value
/// other than `#N/A` or a missing-value code. Otherwise such a cell is passed on, as its error text
/// or with the prefix [`UNCALCULATED`], since its column may be left out.
fn read_cells(
    workbook: &mut Workbook<'_>,
    sheet: &str,
    layout: &Layout,
    options: &Options,
    remarks: &mut Vec<String>,
) -> Result<Vec<Cell>> {
    // If only some columns are used, a bad cell is an error only once its column turns out to be among them.
    let uses_all_columns =
        [&options.columns, &options.drop, &options.targets].iter().all(|list| list.is_empty())
            && options.expected.is_none()
            && options.long.is_none();
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let mut cells = Vec::new();
    // These two hold positions in `cells`.
    let mut empty_formulas = Vec::new();
    let mut zero_formulas = Vec::new();
    let mut calculated_columns = BTreeSet::new();
    let mut has_durations = false;
    while let Some(record) = reader.next_cell_with_formula_metadata().map_err(unreadable)? {
        let (row, column) = record.pos;
        let text = format_value(&record.value);
        if matches!(record.value, DataRef::Error(_))
            && uses_all_columns
            && text != "#N/A"
            && !options.missing.contains(&text)
        {
            return Err(ReadError::new(InvalidCell, format!("the formula gives {text}"))
                .at_line(row as usize + 1)
                .at_item(format!("column {}", u64::from(column) + 1))
                .with_remedies([Remedy::DeclareMissing(None), Remedy::DropColumns]));
        }
        if record.formula.is_none() {
            if text.is_empty() {
                continue;
            }
        } else if record.value == DataRef::Empty {
            empty_formulas.push(cells.len());
        } else if text == "0" && layout.awaits_calculation {
            zero_formulas.push(cells.len());
        } else {
            calculated_columns.insert(column);
        }
        has_durations |= matches!(&record.value, DataRef::DateTime(time) if is_duration(time));
        cells.push(Cell { row, column, text });
    }
    // XlsxWriter stores 0 for every formula. A 0 is genuine if other formulas in its column have other values.
    zero_formulas.retain(|&index| !calculated_columns.contains(&cells[index].column));
    for index in empty_formulas.into_iter().chain(zero_formulas) {
        let reference = reference(cells[index].position());
        if uses_all_columns {
            return Err(uncalculated_formula(&reference));
        }
        cells[index].text = format!("{UNCALCULATED}{reference}");
    }
    if has_durations {
        remarks.push("times and durations read as seconds".to_owned());
    }
    cells.retain(|cell| !cell.text.is_empty());
    cells.sort_by_key(Cell::position);
    Ok(cells)
}

/// Returns whether `time` has no date. A format such as `mm:ss` shows a fraction of day 0.
fn is_duration(time: &ExcelDateTime) -> bool {
    time.is_duration() || time.as_f64() < 1.0
}

/// Formats a cell as a field of tab-separated text: a duration in seconds, and a date as in ISO 8601.
fn format_value(value: &DataRef<'_>) -> String {
    let number =
        |y: f64| if y.fract() == 0.0 { y.to_string() } else { format!("{TYPED_NUMBER}{y}") };
    let single_field = |text: &str| match text.replace(['\t', '\n', '\r'], " ").trim() {
        text if text.starts_with('"') => format!("\"{}\"", text.replace('"', "\"\"")),
        text => text.to_owned(),
    };
    match value {
        DataRef::Float(y) => number(*y),
        // A fraction of a day is not exact, so it is rounded to microseconds.
        DataRef::DateTime(time) if is_duration(time) => {
            number((time.as_f64() * SECONDS_PER_DAY * 1e6).round() / 1e6)
        }
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, millisecond) = time.to_ymd_hms_milli();
            let date = format!("{year}-{month:02}-{day:02}");
            match (hour, minute, second, millisecond) {
                (0, 0, 0, 0) => date,
                (.., 0) => format!("{date} {hour:02}:{minute:02}:{second:02}"),
                _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{millisecond:03}"),
            }
        }
        DataRef::SharedString(text) => single_field(text),
        other => single_field(&calamine::Data::from(other.clone()).to_string()),
    }
}

/// Fails if over [`MAX_EMPTY_RUN`] empty rows or columns separate some cells from the others, and
/// less than [`MIN_FILLED_FRACTION`] of the rectangle around all cells is filled.
fn require_no_isolated_cell(cells: &[Cell]) -> Result<()> {
    let coordinates: [fn(&Cell) -> u32; 2] = [|cell| cell.row, |cell| cell.column];
    let occupied = coordinates
        .map(|coordinate| Vec::from_iter(cells.iter().map(coordinate).collect::<BTreeSet<u32>>()));
    let extent = |occupied: &Vec<u32>| {
        occupied.last().map_or(0.0, |last| f64::from(last - occupied[0]) + 1.0)
    };
    if cells.len() as f64 >= MIN_FILLED_FRACTION * occupied.iter().map(extent).product::<f64>() {
        return Ok(());
    }
    for (coordinate, occupied) in coordinates.into_iter().zip(&occupied) {
        if let Some([_, beyond]) =
            occupied.array_windows().find(|[near, far]| far - near > MAX_EMPTY_RUN)
        {
            let (before, after): (Vec<&Cell>, Vec<&Cell>) =
                cells.iter().partition(|cell| coordinate(cell) < *beyond);
            let isolated = if after.len() <= before.len() { after[0] } else { before[0] };
            let detail = format!(
                "it lies far from the other cells, with over {MAX_EMPTY_RUN} empty rows or columns between; clear it"
            );
            return Err(ReadError::new(InvalidCell, detail)
                .at_item(format!("cell {}", reference(isolated.position()))));
        }
    }
    Ok(())
}

/// Copies the first cell of each merged range to its other cells, up to `last_column`, and returns
/// the number of ranges in which more than one cell was set.
///
/// Words that are merged across columns are a title or a note, so they are copied only down their
/// first column.
fn fill_merged_ranges(
    cells: &mut Vec<Cell>,
    merged: &[Range],
    last_column: u32,
    options: &Options,
) -> Result<usize> {
    let vocabulary = Vocabulary::new(&options.levels);
    // For each position in a range, the index of the cell to copy there.
    let mut sources: BTreeMap<(u32, u32), usize> = BTreeMap::new();
    let mut memory = 0.0;
    let mut filled_ranges = 0;
    for Range { rows, columns } in merged {
        let left = *columns.start();
        let Ok(source) = cells.binary_search_by_key(&(*rows.start(), left), Cell::position) else {
            continue;
        };
        let text = &cells[source].text;
        let is_value = vocabulary.parse(text.as_bytes(), &[]).is_value();
        let columns = left..=if is_value { last_column.min(*columns.end()) } else { left };
        let area = rows.size_hint().0 as f64 * columns.size_hint().0 as f64;
        memory += area * (CELL_SIZE + text.len() as f64 / 8.0);
        options.require_memory(memory, || "filling the merged ranges".to_owned())?;
        if !columns.is_empty() {
            for row in rows.clone() {
                sources.extend(columns.clone().map(|column| ((row, column), source)));
            }
        }
        filled_ranges += usize::from(area > 1.0);
    }
    let copies: Vec<Cell> = sources
        .iter()
        .map(|(&(row, column), &source)| Cell { row, column, text: cells[source].text.clone() })
        .collect();
    // Some programs keep the values that a merge covered, which nobody sees.
    cells.retain(|cell| !sources.contains_key(&cell.position()));
    cells.extend(copies);
    cells.sort_by_key(Cell::position);
    Ok(filled_ranges)
}

/// Returns a remark on the hidden rows and columns that hold cells, if there are any. `columns` are
/// those that hold cells.
fn describe_hidden_cells(
    layout: &Layout,
    cells: &[Cell],
    columns: &BTreeSet<u32>,
) -> Option<String> {
    let has_cells = |row: &&u32| cells.binary_search_by_key(*row, |cell| cell.row).is_ok();
    let hidden_rows = layout.hidden_rows.iter().filter(has_cells).count();
    let is_hidden = |column: &u32| layout.hidden_columns.iter().any(|range| range.contains(column));
    let letters: Vec<String> =
        columns.iter().copied().filter(is_hidden).map(column_letters).collect();
    let mut parts = Vec::new();
    if hidden_rows > 0 {
        parts.push(counted(hidden_rows, "hidden row"));
    }
    if !letters.is_empty() {
        parts.push(format!("{} ({})", counted(letters.len(), "hidden column"), listed(&letters)));
    }
    (!parts.is_empty()).then(|| format!("{} read like the others", parts.join(" and ")))
}

/// Joins `cells` into lines of `width` fields. An empty row between them keeps its separators, as in a CSV file.
fn join_cells(cells: &[Cell], first_column: u32, width: usize) -> Vec<u8> {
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
