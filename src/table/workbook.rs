//! Turns one sheet of an Excel workbook into text, which is then read by the rules for any other.

use std::io::{Cursor, Read};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use latentkit_estimators::words::{listed, quoted};

use super::options::Options;
use super::records::Stream;
use super::refusal::{Refusal, Result, refuse};
use super::source::Text;

fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal(format!(
        "this zip file is not a readable .xlsx workbook ({cause}); unpack it, or save the sheet as CSV"
    ))
}

/// The sheet's rows as lines of tab-separated fields, so that a line's number is its row's.
pub fn read(mut input: Stream<'_>, options: &Options) -> Result<Text<'static>> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let unpacked = zip::ZipArchive::new(Cursor::new(&bytes))
        .map_err(unreadable)?
        .decompressed_size()
        .unwrap_or(0);
    options.require_memory(unpacked as f64 / 4.0, || "unpacking this workbook".to_owned())?;
    let mut book = Xlsx::new(Cursor::new(&bytes)).map_err(unreadable)?;

    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let sheets =
        sheets.filter(|sheet| options.sheet.is_some() || sheet.visible == SheetVisible::Visible);
    let mut names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    let mut has_cells = |name: &String| {
        book.worksheet_cells_reader(name).ok().is_none_or(|mut cells| {
            std::iter::from_fn(|| cells.next_cell().transpose())
                .any(|cell| !cell.is_ok_and(|cell| *cell.get_value() == DataRef::Empty))
        })
    };
    names.retain(|name| options.sheet.is_some() || has_cells(name));
    let name = match (&options.sheet, &names[..]) {
        (Some(wanted), _) => names
            .iter()
            .find(|name| name.to_lowercase() == wanted.to_lowercase())
            .or(wanted.parse().ok().and_then(|at: usize| names.get(at.checked_sub(1)?))),
        (None, []) => return refuse("the workbook holds no rows: it is empty"),
        (None, [name]) => Some(name),
        (None, _) => None,
    };
    let name = name.ok_or_else(|| {
        Refusal(format!("give `--sheet` one of this workbook's sheets: {}", listed(&names)))
    })?;

    let (mut reader, mut cells) =
        (book.worksheet_cells_reader(name).map_err(unreadable)?, Vec::new());
    while let Some(cell) = reader.next_cell().map_err(unreadable)? {
        let ((row, column), is_all_read) = (
            cell.get_position(),
            [&options.columns, &options.drop, &options.targets].into_iter().all(Vec::is_empty),
        );
        let text = text_of(cell.get_value());
        if matches!(cell.get_value(), DataRef::Error(_))
            && text != "#N/A"
            && is_all_read
            && !options.missing.contains(&text)
        {
            let place = format!("sheet {}, line {}, column {}", quoted(name), row + 1, column + 1);
            return refuse(format!(
                "{place}: the formula gives {text}; correct it, declare it missing with `--missing`, or leave the column out with `--drop`"
            ));
        }
        cells.extend((!text.is_empty()).then_some((row as usize, column as usize, text)));
    }
    cells.sort_by_key(|cell| (cell.0, cell.1));
    let (first, last) = cells
        .iter()
        .fold((usize::MAX, 0), |(first, last), cell| (first.min(cell.1), last.max(cell.1)));
    let rows = cells.last().map_or(0, |cell| cell.0 + 1);
    options.require_memory(rows as f64 * last.saturating_sub(first) as f64, || {
        format!("a sheet of {rows} rows")
    })?;
    let (mut head, mut line) = (Vec::new(), 0);
    for row in cells.chunk_by(|a, b| a.0 == b.0) {
        let mut fields = vec![""; last + 1 - first];
        row.iter().for_each(|cell| fields[cell.1 - first] = &cell.2);
        head.extend("\n".repeat(row[0].0 - line).bytes().chain(fields.join("\t").bytes()));
        line = row[0].0;
    }
    Ok(Text {
        head,
        rest: None,
        size: None,
        is_sheet: true,
        remarks: vec![format!("sheet {}", quoted(name))],
    })
}

fn text_of(cell: &DataRef<'_>) -> String {
    let word = |text: &str| match text.replace(['\t', '\n', '\r'], " ").trim() {
        text if text.starts_with('"') => format!("\"{}\"", text.replace('"', "\"\"")),
        text => text.to_owned(),
    };
    match cell {
        DataRef::DateTime(time) if time.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                .replace(" 00:00:00", "")
        }
        DataRef::SharedString(text) => word(text),
        other => word(&calamine::Data::from(other.clone()).to_string()),
    }
}
