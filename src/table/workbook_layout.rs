//! What a workbook says of a sheet beside its cells, and calamine does not tell: hidden rows and
//! columns, and whether its formulas have ever been calculated. Merged ranges come from the same pass.

use std::io::{BufReader, Cursor};
use std::ops::RangeInclusive;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

pub type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// A rectangle of cells, counted from 0.
pub struct Range {
    pub rows: RangeInclusive<u32>,
    pub columns: RangeInclusive<u32>,
}

#[derive(Default)]
pub struct Layout {
    pub merged: Vec<Range>,
    /// Counted from 0.
    pub hidden_rows: Vec<u32>,
    pub hidden_columns: Vec<RangeInclusive<u32>>,
    /// Programs that write formulas without calculating them ask the spreadsheet to do it on opening.
    pub awaits_calculation: bool,
}

impl Layout {
    /// The layout of the sheet `name`.
    pub fn read(archive: &mut Archive<'_>, name: &str) -> quick_xml::Result<Self> {
        let mut layout = Self::default();
        let mut relationship = None;
        visit(archive, "xl/workbook.xml", |tag, element| match tag {
            "calcPr" => layout.awaits_calculation = is_set(element, "fullCalcOnLoad"),
            "sheet" if attribute(element, "name").as_deref() == Some(name) => {
                relationship = attribute(element, "id");
            }
            _ => {}
        })?;
        let mut target = String::new();
        visit(archive, "xl/_rels/workbook.xml.rels", |tag, element| {
            if tag == "Relationship" && attribute(element, "Id") == relationship {
                target = attribute(element, "Target").unwrap_or_default();
            }
        })?;
        let part = target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned);
        let mut next_row = 0;
        visit(archive, &part, |tag, element| match tag {
            "row" => {
                let row = position(element, "r").unwrap_or(next_row);
                next_row = row.saturating_add(1);
                if is_set(element, "hidden") {
                    layout.hidden_rows.push(row);
                }
            }
            "col" if is_set(element, "hidden") => {
                if let (Some(first), Some(last)) =
                    (position(element, "min"), position(element, "max"))
                {
                    layout.hidden_columns.push(first..=last);
                }
            }
            "mergeCell" => {
                layout.merged.extend(attribute(element, "ref").and_then(|it| range(&it)))
            }
            _ => {}
        })?;
        Ok(layout)
    }
}

/// Calls `take` with the tag of each element of the XML file `part`, if the archive has that.
fn visit(
    archive: &mut Archive<'_>,
    part: &str,
    mut take: impl FnMut(&str, &BytesStart<'_>),
) -> quick_xml::Result<()> {
    let Ok(file) = archive.by_name(part) else { return Ok(()) };
    let mut reader = Reader::from_reader(BufReader::new(file));
    reader.config_mut().check_end_names = false;
    let mut buffer = Vec::new();
    loop {
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element) => {
                take(element.local_name().as_ref(), &element);
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
        buffer.clear();
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = element.attributes();
    let found =
        attributes.with_checks(false).flatten().find(|it| it.key.local_name().as_ref() == name)?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

fn is_set(element: &BytesStart<'_>, name: &str) -> bool {
    matches!(attribute(element, name).as_deref(), Some("1" | "true"))
}

/// An attribute that counts from 1, as a position from 0.
fn position(element: &BytesStart<'_>, name: &str) -> Option<u32> {
    attribute(element, name)?.parse::<u32>().ok()?.checked_sub(1)
}

/// The range of a reference such as `B2:C5`.
fn range(reference: &str) -> Option<Range> {
    let (first, last) = reference.split_once(':')?;
    let (top, left) = row_and_column(first)?;
    let (bottom, right) = row_and_column(last)?;
    Some(Range { rows: top..=bottom, columns: left..=right })
}

fn row_and_column(cell: &str) -> Option<(u32, u32)> {
    let (letters, digits) = cell.split_at(cell.find(|c: char| c.is_ascii_digit())?);
    let column = letters.chars().try_fold(0_u32, |column, letter| {
        column.checked_mul(26)?.checked_add(letter.to_digit(36)? - 9)
    })?;
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}

/// The letters of a `column` that is counted from 0.
pub fn column_letters(column: u32) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    match (column / 26).checked_sub(1) {
        Some(before) => format!("{}{last}", column_letters(before)),
        None => last.to_string(),
    }
}
