//! Reads what calamine does not report about a sheet: its hidden rows and columns, and whether its
//! formulas have ever been calculated. The merged ranges come from the same pass over the XML.

use std::io::{BufReader, Cursor};
use std::ops::RangeInclusive;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

pub type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// A rectangle of cells. Rows and columns count from 0, here and in [`Layout`].
pub struct Range {
    pub rows: RangeInclusive<u32>,
    pub columns: RangeInclusive<u32>,
}

#[derive(Default)]
pub struct Layout {
    pub merged: Vec<Range>,
    pub hidden_rows: Vec<u32>,
    pub hidden_columns: Vec<RangeInclusive<u32>>,
    /// Whether the workbook asks to be recalculated on opening, as those do whose writer cannot calculate formulas.
    pub awaits_calculation: bool,
}

impl Layout {
    /// Reads the layout of the sheet `name`. The workbook gives a relationship id for it, which leads to its XML file.
    pub fn read(archive: &mut Archive<'_>, name: &str) -> quick_xml::Result<Self> {
        let mut layout = Self::default();
        let mut relationship = None;
        for_each_element(archive, "xl/workbook.xml", |tag, element| match tag {
            "calcPr" => layout.awaits_calculation = is_true(element, "fullCalcOnLoad"),
            "sheet" if attribute(element, "name").as_deref() == Some(name) => {
                relationship = attribute(element, "id");
            }
            _ => {}
        })?;
        let mut target = String::new();
        for_each_element(archive, "xl/_rels/workbook.xml.rels", |tag, element| {
            if tag == "Relationship" && attribute(element, "Id") == relationship {
                target = attribute(element, "Target").unwrap_or_default();
            }
        })?;
        let part = target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned);
        let mut next_row = 0;
        for_each_element(archive, &part, |tag, element| match tag {
            "row" => {
                let row = index_attribute(element, "r").unwrap_or(next_row);
                next_row = row.saturating_add(1);
                if is_true(element, "hidden") {
                    layout.hidden_rows.push(row);
                }
            }
            "col" if is_true(element, "hidden") => {
                if let (Some(first), Some(last)) =
                    (index_attribute(element, "min"), index_attribute(element, "max"))
                {
                    layout.hidden_columns.push(first..=last);
                }
            }
            "mergeCell" => {
                layout.merged.extend(attribute(element, "ref").as_deref().and_then(parse_range))
            }
            _ => {}
        })?;
        Ok(layout)
    }
}

/// Calls `visit` with each element of the XML file `part` and its tag. Does nothing if the archive lacks that file.
fn for_each_element(
    archive: &mut Archive<'_>,
    part: &str,
    mut visit: impl FnMut(&str, &BytesStart<'_>),
) -> quick_xml::Result<()> {
    let Ok(file) = archive.by_name(part) else { return Ok(()) };
    let mut reader = Reader::from_reader(BufReader::new(file));
    reader.config_mut().check_end_names = false;
    let mut buffer = Vec::new();
    loop {
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element) => {
                visit(element.local_name().as_ref(), &element);
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
        buffer.clear();
    }
}

/// Returns the value of the attribute `name`, in any namespace.
fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = element.attributes();
    let found = attributes
        .with_checks(false)
        .flatten()
        .find(|candidate| candidate.key.local_name().as_ref() == name)?;
    Some(found.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned())
}

/// Returns whether the Boolean attribute `name` is present and true.
fn is_true(element: &BytesStart<'_>, name: &str) -> bool {
    matches!(attribute(element, name).as_deref(), Some("1" | "true"))
}

/// Reads an attribute that counts from 1 as an index from 0.
fn index_attribute(element: &BytesStart<'_>, name: &str) -> Option<u32> {
    attribute(element, name)?.parse::<u32>().ok()?.checked_sub(1)
}

/// Parses a reference such as `B2:C5`.
fn parse_range(reference: &str) -> Option<Range> {
    let (first, last) = reference.split_once(':')?;
    let (top, left) = parse_cell(first)?;
    let (bottom, right) = parse_cell(last)?;
    Some(Range { rows: top..=bottom, columns: left..=right })
}

/// Parses a reference such as `B2` into its row and column.
fn parse_cell(cell: &str) -> Option<(u32, u32)> {
    let (letters, digits) = cell.split_at(cell.find(|c: char| c.is_ascii_digit())?);
    let column = letters.chars().try_fold(0_u32, |column, letter| {
        column.checked_mul(26)?.checked_add(letter.to_digit(36)? - 9)
    })?;
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}

/// Returns the letters of a column: A for 0, Z for 25, AA for 26.
pub fn column_letters(column: u32) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    match (column / 26).checked_sub(1) {
        Some(before) => format!("{}{last}", column_letters(before)),
        None => last.to_string(),
    }
}
