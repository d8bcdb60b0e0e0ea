//! Reads a Matrix Market file, and the folder of one with its genes and barcodes that 10x Genomics writes.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use csv::ByteRecord;
use latentkit_estimators::Absent;
use latentkit_estimators::words::{counted, listed, quoted};

use super::cell::{Decimal, Field, decoded};
use super::options::Options;
use super::records::{Records, Separator};
use super::refusal::{Refusal, Result, refuse};
use super::sheet::Sheet;
use super::source::{self, Contents, Text};

pub fn is_matrix(text: &Text<'_>) -> bool {
    text.head
        .trim_ascii_start()
        .get(..14)
        .is_some_and(|banner| banner.eq_ignore_ascii_case(b"%%MatrixMarket"))
}

pub fn read(text: Text<'_>, options: &Options) -> Result<Sheet> {
    let mut records = Records::new(
        text.head.as_slice().chain(text.rest.unwrap_or_else(|| Box::new(&b""[..]))),
        Separator::Spaces,
        1,
    );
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
            "line 1 is {}; only a real, integer or pattern matrix can be read, and not a complex one",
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
    cells.sort_unstable_by_key(|cell| u64::from(cell.0) << 32 | u64::from(cell.1));
    let all = cells.len();
    cells.dedup_by(|next, kept| {
        ((next.0, next.1) == (kept.0, kept.1)).then(|| kept.2 += next.2).is_some()
    });
    let cautions = (all > cells.len())
        .then(|| format!("{} of a cell added to its first", counted(all - cells.len(), "repeat")));
    let (names, remarks) = (
        vec![String::new(); columns as usize],
        [text.remarks, vec!["Matrix Market".to_owned()]].concat(),
    );
    Ok(Sheet {
        rows: rows as usize,
        names,
        entries: Some((cells, absent)),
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

/// The cells × genes of a 10x folder. Its files may be gzipped, and their names may have a prefix.
pub fn read_folder(folder: &Path, options: &Options) -> Result<Sheet> {
    let files: Vec<String> = fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into())
        .collect();
    let part = |ends: &[&str], read: &mut dyn FnMut(Text<'_>) -> Result<()>| {
        let mut found = files.iter().filter(|name| {
            !name.starts_with('.')
                && ends.iter().any(|end| name.trim_end_matches(".gz").ends_with(end))
        });
        let first = found.next().filter(|first| {
            found.all(|other| other.trim_end_matches(".gz") == first.trim_end_matches(".gz"))
        });
        let name = first.ok_or_else(|| {
            Refusal(format!(
                "this is a folder, and has not the one {} of a 10x folder; name a file in it",
                ends[0]
            ))
        })?;
        let text = source::open(
            Box::new(File::open(folder.join(name))?),
            None,
            options.encoding.as_deref(),
        );
        text.and_then(|text| {
            if let Contents::Text(text) = text { read(text) } else { refuse("it is not text") }
        })
        .map_err(|fault| Refusal(format!("{name}: {}", fault.0)))
    };
    let mut sheet = Sheet::default();
    part(&["matrix.mtx"], &mut |text| read(text, options).map(|matrix| sheet = matrix))?;
    let labels = |ends: &[&str], count: usize| {
        let mut labels = Vec::new();
        part(ends, &mut |mut text| {
            text.rest
                .iter_mut()
                .try_for_each(|rest| rest.take(1 << 30).read_to_end(&mut text.head).map(drop))?;
            labels = decoded(&text.head)
                .lines()
                .filter(|line| !line.is_empty())
                .map(|line| line.split('\t').map(str::to_owned).collect::<Vec<String>>())
                .collect();
            if labels.len() == count {
                Ok(())
            } else {
                refuse(format!(
                    "it has {}, and the matrix has {count}",
                    counted(labels.len(), "name")
                ))
            }
        })
        .map(|()| labels)
    };
    let features = labels(&["features.tsv", "genes.tsv"], sheet.rows)?;
    let barcodes = labels(&["barcodes.tsv"], sheet.columns())?;
    // A symbol that several features share is told apart by their ids, whatever their order.
    let (symbol, mut uses) =
        (|fields: &Vec<String>| fields[fields.len().min(2) - 1].clone(), HashMap::new());
    features.iter().for_each(|fields| *uses.entry(symbol(fields)).or_insert(0) += 1);
    let name = |fields| {
        if uses[&symbol(fields)] > 1 {
            format!("{} {}", symbol(fields), fields[0])
        } else {
            symbol(fields)
        }
    };
    (sheet.ids, sheet.names) =
        (Some(features.iter().map(name).collect()), barcodes.iter().map(symbol).collect());
    let kinds: BTreeSet<&String> = features.iter().filter_map(|fields| fields.get(2)).collect();
    if kinds.len() > 1 {
        let kinds = listed(&kinds.into_iter().collect::<Vec<_>>());
        sheet.cautions.push(format!("features of several types ({kinds}) are all read as variables; `--columns` picks a range"));
    }
    sheet.named = true;
    sheet.transpose();
    sheet.remarks.push("a 10x folder, with the cells as rows".to_owned());
    Ok(sheet)
}
