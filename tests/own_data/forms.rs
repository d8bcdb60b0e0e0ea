//! One table in each form that can be read gives one result.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::{Desk, bits, try_read};
use crate::table::Options;

const ROWS: usize = 40;
const COLUMNS: usize = 5;

/// Returns a count from 0 to 3 that follows no simple pattern.
fn cell(i: usize, j: usize) -> usize {
    (i * i * (j + 1) + 3 * i * j + j) % 41 % 4
}

fn cells() -> impl Iterator<Item = (usize, usize)> {
    (0..ROWS).flat_map(|i| (0..COLUMNS).map(move |j| (i, j)))
}

/// Returns the fields of the table, with a header and ids.
fn table() -> Vec<Vec<String>> {
    let header = ["id".to_owned()].into_iter().chain((0..COLUMNS).map(|j| format!("g{j}")));
    let row = |i| {
        [format!("r{i}")].into_iter().chain((0..COLUMNS).map(|j| cell(i, j).to_string())).collect()
    };
    [header.collect()].into_iter().chain((0..ROWS).map(row)).collect()
}

fn text(rows: &[Vec<String>]) -> String {
    rows.iter().map(|row| row.join(",") + "\n").collect()
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Writes the table as Matrix Market.
fn market(transposed: bool) -> String {
    let entry = |(i, j): (usize, usize)| if transposed { (j + 1, i + 1) } else { (i + 1, j + 1) };
    let lines: Vec<String> = cells()
        .filter(|&(i, j)| cell(i, j) > 0)
        .map(|(i, j)| format!("{} {} {}\n", entry((i, j)).0, entry((i, j)).1, cell(i, j)))
        .collect();
    let (rows, columns) = entry((ROWS - 1, COLUMNS - 1));
    format!(
        "%%MatrixMarket matrix coordinate integer general\n% made here\n{rows} {columns} {}\n{}",
        lines.len(),
        lines.concat()
    )
}

/// A workbook with a sheet for each of `sheets`. A field that opens with `#` is an error, and one that
/// opens with `<` is a cell's own XML.
pub fn workbook(sheets: &[(&str, Vec<Vec<String>>)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(
            name,
            zip::write::SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Stored),
        )
        .unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let each = |of: &dyn Fn(usize) -> String| (0..sheets.len()).map(of).collect::<String>();
    let relation = |id: &str, kind: &str, target: &str| {
        format!(
            "<Relationship Id='{id}' Type='http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}' Target='{target}'/>"
        )
    };
    add(
        "_rels/.rels",
        format!(
            "<Relationships>{}</Relationships>",
            relation("b", "officeDocument", "xl/workbook.xml")
        ),
    );
    add(
        "xl/workbook.xml",
        format!(
            "<workbook><sheets>{}</sheets></workbook>",
            each(&|s| format!("<sheet name='{}' r:id='s{s}'/>", sheets[s].0))
        ),
    );
    add(
        "xl/_rels/workbook.xml.rels",
        format!(
            "<Relationships>{}</Relationships>",
            each(&|s| relation(&format!("s{s}"), "worksheet", &format!("worksheets/{s}.xml")))
        ),
    );
    for (s, (_, rows)) in sheets.iter().enumerate() {
        let cell = |field: &String| match field.parse::<f64>() {
            Ok(_) => format!("<c><v>{field}</v></c>"),
            _ if field.starts_with('<') => field.clone(),
            _ if field.starts_with('#') => format!("<c t='e'><v>{field}</v></c>"),
            _ => format!("<c t='inlineStr'><is><t>{field}</t></is></c>"),
        };
        let rows: String = rows
            .iter()
            .map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>()))
            .collect();
        add(
            &format!("xl/worksheets/{s}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        );
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_form_gives_the_clean_files_scores_in_fit_and_in_transform() {
    let table = table();
    let line = |text: &str| vec![vec![text.to_owned()]];
    let transposed: Vec<Vec<String>> =
        (0..=COLUMNS).map(|j| table.iter().map(|row| row[j].clone()).collect()).collect();
    let long: String = cells()
        .filter(|&(i, j)| i == 0 || cell(i, j) > 0)
        .map(|(i, j)| format!("x,g{j},r{i},{}\n", cell(i, j)))
        .collect();
    let clean = text(&table);
    let note = vec![vec![String::new(), "Source: us".to_owned()]];
    let annotated = [line("A title"), vec![vec![]], table.clone(), note].concat();
    let desk = Desk::new();
    std::fs::create_dir(desk.path("tenx")).unwrap();
    let desk = desk
        .with("clean.csv", &clean)
        .with("a.csv.gz", [gzip(&clean[..100]), gzip(&clean[100..])].concat())
        .with("one.xlsx", workbook(&[("empty", Vec::new()), ("data", annotated)]))
        .with("two.xlsx", workbook(&[("notes", line("x")), ("data", table)]))
        .with("transposed.csv", text(&transposed))
        .with("long.csv", format!("batch,gene,cell,count\n{long}"))
        .with("a.mtx", market(false))
        .with("transposed.mtx.gz", gzip(market(true)))
        .with("tenx/matrix.mtx.gz", gzip(market(true)))
        .with(
            "tenx/features.tsv",
            (0..COLUMNS).map(|j| format!("E{j}\tg{j}\tGene Expression\n")).collect::<String>(),
        )
        .with(
            "tenx/barcodes.tsv.gz",
            gzip((0..ROWS).map(|i| format!("r{i}\n")).collect::<String>()),
        );
    desk.fit("pca clean.csv --rank 2 --out clean");
    let forms = [
        "a.csv.gz",
        "one.xlsx",
        "two.xlsx --sheet data",
        "transposed.csv --transpose",
        "long.csv --long cell,gene,count --absent zero",
        "tenx",
        "a.mtx",
        "transposed.mtx.gz --transpose",
    ];
    for (at, form) in forms.into_iter().enumerate() {
        desk.fit(&format!("pca {form} --rank 2 --out {at}")).unwarned();
        let scored = desk.run(&format!("transform clean {form}")).succeeded();
        for scores in [desk.numbers(&format!("{at}/scores.csv")), crate::support::printed(&scored)]
        {
            crate::common::assert_close(
                scores.as_ref(),
                desk.numbers("clean/scores.csv").as_ref(),
                1e-9,
            );
        }
        let has_labels = scored.out.contains("\nr39,")
            && desk.text(&format!("{at}/loadings.csv")).contains("\ng4,");
        assert_eq!(has_labels, !form.contains("mtx"), "{form}");
    }
    // The model knows what an absent cell is, and a new table need not have every column.
    let desk = desk
        .with("new.csv", "cell,gene,count\nr1,g3,2\nr2,other,1\n")
        .with("wide.csv", "id,g0,g1,g2,g3,g4\nr1,0,0,0,2,0\nr2,0,0,0,0,0\n");
    let [long, wide] = ["new.csv --long 1,2,3", "wide.csv"]
        .map(|form| crate::support::printed(&desk.run(&format!("transform 4 {form}")).succeeded()));
    crate::common::assert_close(long.as_ref(), wide.as_ref(), 1e-12);
    desk.run("fit pca two.xlsx --rank 1").refused(&["FILE#SHEET", "`notes`, `data`"]);
}

#[test]
fn triangles_and_arrays_of_matrix_market_are_filled_in() {
    let files = [
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2", [0.0, 1.0, 1.0, 1.0]),
        ("coordinate real skew-symmetric\n2 2 1\n2 1 .5", [0.0, -0.5, 0.5, 0.0]),
        ("array real general\n2 2\n1\n2\n3e0\n-4", [1.0, 3.0, 2.0, -4.0]),
        ("array integer symmetric\n2 2\n1\n2\n3", [1.0, 2.0, 2.0, 3.0]),
    ];
    for (text, wanted) in files {
        let mut dense = [0.0; 4];
        let table = try_read(format!("%%MatrixMarket matrix {text}"), &Options::default()).unwrap();
        let (cells, _) = table.storage.triplets().unwrap();
        cells.iter().for_each(|&(i, j, y)| dense[(2 * i + j) as usize] = y);
        assert_eq!(bits(&dense), bits(&wanted), "{text}");
    }
}

#[test]
fn a_damaged_form_is_refused_with_the_place() {
    let banner = "%%MatrixMarket matrix coordinate real general\n";
    let mut broken = table();
    broken[3][2] = "#DIV/0!".to_owned();
    let refused: [(Vec<u8>, &str, &[&str]); 11] = [
        (gzip(text(&table()))[..90].to_vec(), "", &["gzip", "cut short"]),
        (workbook(&[("s", table())])[..900].to_vec(), "", &["workbook"]),
        (workbook(&[("s", broken)]), "", &["line 4, column 3", "#DIV/0!"]),
        (format!("{banner}2 2 1\n3 1 5\n").into(), "", &["line 3", "outside"]),
        (format!("{banner}2 2 2\n1 1 5\n").into(), "", &["1 of the 2 entries"]),
        (format!("{banner}2 2 1\n1 1 5\n2 2 5\n").into(), "", &["line 4", "more entries"]),
        (format!("{banner}4000000000 4000000000 1\n1 1 5\n").into(), "", &["of memory"]),
        (banner.replace("real", "complex").into(), "", &["complex"]),
        ("u,i,r\na,x,1\nb,x,2\na,x,3\n".into(), "--long u,i,r", &["line 4:", "line 2"]),
        (b"$FL2@(#) SPSS\0\0\x02".to_vec(), "", &["SPSS", "Python"]),
        ("a,b\n1,2\n".into(), "--encoding klingon", &["--encoding", "klingon"]),
    ];
    for (bytes, flags, words) in refused {
        Desk::new()
            .with("file", bytes)
            .run(&format!("fit pca file --rank 1 {flags}"))
            .refused(words);
    }
    assert_eq!(try_read("BMI,MZ\n1,2\n3,4\n", &Options::default()).unwrap().names, ["BMI", "MZ"]);
}

#[test]
fn large_ids_stay_exact_and_half_precision_is_read() {
    let data: Vec<u8> =
        [(1_i64 << 53) + 1, 5, (1 << 53) + 3, 7].into_iter().flat_map(i64::to_le_bytes).collect();
    let table = try_read(
        crate::arrays::array("<i8", false, "(2, 2)", &data),
        &Options { id: Some("1".to_owned()), ..Options::default() },
    )
    .unwrap();
    assert_eq!(
        (table.ids.as_ref().unwrap().get(0), table.values().to_vec()),
        ("9007199254740993", vec![5.0, 7.0])
    );
    let half_precision = try_read(
        crate::arrays::array("<f2", false, "(2,)", &[0, 0x3C, 0, 0xC1]),
        &Options::default(),
    )
    .unwrap();
    assert_eq!(half_precision.values(), [1.0, -2.5]);
}
