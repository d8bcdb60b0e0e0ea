//! Files as other programs write them: headers, long tables, Matrix Market, 10x samples and encodings.

use latentkit::{Absent, Remedy};

use crate::forms::gzip;
use crate::support::{Desk, desk_with_files, printed, read_case, read_error, try_read};
use crate::table::Options;
use crate::table::ReadErrorKind::{Ambiguous, DuplicateCell, Encoding, TooLarge, Unsupported};

fn long() -> Options {
    Options { long: Some(["1", "2", "3"].map(str::to_owned)), ..Options::default() }
}

fn in_encoding(name: &str) -> Options {
    Options { encoding: Some(name.to_owned()), ..Options::default() }
}

#[test]
fn numbers_unlike_the_rest_are_a_header() {
    let table = read_case("numeric-names.csv", &Options::default()).unwrap();
    assert_eq!((table.rows, table.names[0].as_str()), (60, "5501"));
    let rows: String = (0..9).map(|i| format!("{},{},{}\n", i % 4, i % 3, 5 - i % 2)).collect();
    read_error(format!("5501,80312,917\n{rows}"), Ambiguous)
        .assert_line(1)
        .assert_remedy(Remedy::option_value("header", "yes"));
}

#[test]
fn a_column_that_a_flag_names_is_never_guessed_away() {
    let table = read_case("long-one-rating-each.csv", &long()).unwrap();
    assert_eq!((table.rows, table.storage.triplets().unwrap().0.len()), (12, 12));
    let rows: String = (1..=12).map(|i| format!("{i},{},{}\n", i * i % 7, i % 5)).collect();
    let desk = Desk::new().with("a.csv", format!("number,a,b\n{rows}"));
    desk.fit("pca a.csv --rank 1 --frequencies number --out fit");
    assert_eq!(desk.reported("fit", "rows"), 78.0);
}

#[test]
fn lines_without_a_key_are_left_out_and_counted() {
    let table = read_case("long_na.csv", &long()).unwrap();
    let warning = table.warnings[0].to_string();
    assert!(warning.contains("3 lines left out, from line 2"), "{warning}");
    assert!(table.ids.unwrap().iter().all(|id| id != "NA"));
    assert_eq!(try_read("site,ion,y\na,Na,1\na,K,2\n", &long()).unwrap().names, ["Na", "K"]);
}

#[test]
fn labels_that_look_the_same_are_one_row() {
    let text = "who,what,y\nJos\u{e9} A,x,1\nJose\u{301} A,z,2\nJos\u{e9}\u{a0}A,w,3\nBo,x,4\n";
    let table = try_read(text, &long()).unwrap();
    assert_eq!((table.rows, table.columns()), (2, 3));
}

#[test]
fn classes_that_look_the_same_are_one_and_those_in_another_case_get_a_warning() {
    let kinds = ["\u{e9}lm", "e\u{301}lm", "oak", "Oak"];
    let labels: String = (0..40).map(|i| format!("{}\n", kinds[i % 4])).collect();
    let desk = desk_with_files().with("y.csv", format!("kind\n{labels}"));
    desk.fit("erm plain.csv --targets y.csv --set epochs=2 --out fit").warned(&["`Oak`, `oak`"]);
    let classes = &desk.json("fit/model.json")["preparation"]["targets"][0]["classes"];
    assert_eq!(*classes, serde_json::json!(["Oak", "oak", "\u{e9}lm"]));
}

#[test]
fn group_headings_above_the_names_and_notes_in_any_column_are_skipped() {
    let grouped = try_read("Details,,Values\nuser,film,stars\na,x,1\nb,x,2\n", &Options::default());
    assert_eq!(grouped.unwrap().names, ["stars"]);
    let notes = "kind,a,b\nx,1,2\nx,3,5\nz,4,4\nThis,,\n,goes on,\n";
    assert_eq!(try_read(notes, &Options::default()).unwrap().rows, 3);
}

#[test]
fn a_matrix_with_its_features_and_barcodes_beside_it_is_a_sample() {
    for transpose in [false, true] {
        let options = Options { transpose, ..Options::default() };
        let table = read_case("geo/GSM1_a_matrix.mtx.gz", &options).unwrap();
        assert_eq!((table.rows, table.columns(), table.names[0].as_str()), (50, 30, "G0"));
    }
    let table = read_case("twocol", &Options::default()).unwrap();
    assert_eq!(table.ids.unwrap().get(1), "AAAC1-1");
    let run = desk_with_files().fit("pca twocol --rank 1 --colour types.csv --out fit");
    assert!(run.err.contains("by their ids"), "{}", run.err);
}

#[test]
fn a_gene_has_its_name_with_or_without_antibodies() {
    let desk = desk_with_files();
    desk.fit("pca cite --rank 1 --out genes");
    let [cite, tenx] =
        ["cite", "tenx"].map(|it| printed(&desk.run(&format!("transform genes {it}")).succeeded()));
    assert_eq!(cite, tenx);
    desk.fit("pca cite --rank 1 --features all --out all");
    desk.run("transform all cite").succeeded();
    desk.run("transform all tenx").refused(&["`Antibody Capture`"]);
    desk.fit("pca cite --rank 1 --drop CD4_TotalSeqB");
    desk.fit("pca cite --rank 1 --columns G0,CD4_TotalSeqB --out picked");
    assert_eq!(desk.reported("picked", "columns"), 2.0);
}

#[test]
fn matrix_market_is_read_as_scipy_and_r_mean_it() {
    let table = read_case("onepct.mtx", &Options::default()).unwrap();
    assert_eq!((table.rows, table.columns()), (7, 3));
    let no_zeros = Options { missing: vec!["0".to_owned()], ..Options::default() };
    assert_eq!(
        read_case("z.mtx", &no_zeros).unwrap().storage.triplets().unwrap().1,
        Absent::Missing
    );
    let table = read_case("rna.mtx", &Options::default()).unwrap();
    let (cells, _) = table.storage.triplets().unwrap();
    let missing: Vec<_> =
        cells.iter().filter(|cell| cell.2.is_nan()).map(|cell| (cell.0, cell.1)).collect();
    assert_eq!(missing, [(1, 1)]);
    let twice = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 4\n1 2 4\n";
    read_error(format!("Title\n{twice}"), Unsupported).assert_line(1).assert_mentions("banner");
    let ratings = Options { absent: Some(Absent::Missing), ..Options::default() };
    try_read(twice, &ratings).unwrap_err().assert_kind(DuplicateCell).assert_mentions("(1, 2)");
}

#[test]
fn padded_gzip_is_read_and_double_gzip_is_named() {
    assert_eq!(read_case("padded.csv.gz", &Options::default()).unwrap().rows, 40);
    let members = [gzip("a,b\n1,2\n"), vec![0; 9], gzip("3,4\n")].concat();
    assert_eq!(try_read(members, &Options::default()).unwrap().values(), [1.0, 2.0, 3.0, 4.0]);
    read_error(gzip(gzip("a,b\n1,2\n")), Unsupported).assert_mentions("gzipped twice");
}

#[test]
fn an_encoding_is_guessed_or_given_under_any_usual_name() {
    for (name, encoding, given) in [
        ("Größe der Blätter", encoding_rs::WINDOWS_1252, "latin-1"),
        ("Длина листа растения", encoding_rs::WINDOWS_1251, "cp1251"),
        ("葉の長さと表面の測定", encoding_rs::SHIFT_JIS, "cp932"),
        ("Größe", encoding_rs::UTF_8, "utf-8-sig"),
    ] {
        let text = format!("{name},b\n1,2\n3,4\n");
        for options in [Options::default(), in_encoding(given)] {
            assert_eq!(try_read(encoding.encode(&text).0, &options).unwrap().names[0], name);
        }
    }
    let unmarked: Vec<u8> = "a,b\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    read_error(&unmarked, Unsupported).assert_remedy(Remedy::option_value("encoding", "utf-16le"));
    assert_eq!(try_read(&unmarked, &in_encoding("utf_16_le")).unwrap().values(), [1.0, 2.0]);
}

#[test]
fn a_byte_outside_the_encoding_is_refused_with_its_line() {
    let text = [b"id,a\n".to_vec(), b"x,1\n".repeat(100_000), b"Jos\xE9,2\n".to_vec()].concat();
    let error = try_read(&text, &in_encoding("utf-8")).unwrap_err();
    error.assert_kind(Encoding).assert_line(100_002).assert_remedy(Remedy::option("encoding"));
    assert_eq!(try_read(&text, &Options::default()).unwrap().ids.unwrap().get(100_000), "José");
}

#[test]
fn a_line_that_is_too_long_is_named() {
    for rows in [1, 100_000] {
        let above = [b"a,b\n".to_vec(), b"1,2\n".repeat(rows)].concat();
        let text = [above, vec![b'7'; 65 << 20], b"\n3,4\n".to_vec()].concat();
        read_error(text, TooLarge).assert_line(rows + 2);
    }
}

#[cfg(unix)]
#[test]
fn saving_keeps_a_symbolic_link_and_a_files_permissions() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let desk = desk_with_files().with("private.json", "old");
    desk.fit("pca plain.csv --rank 1 --out fit");
    let model = latentkit::Model::load(desk.path("fit"), &latentkit::Catalogue::default()).unwrap();
    fs::set_permissions(desk.path("private.json"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("private.json", desk.path("latest.json")).unwrap();
    model.save(desk.path("latest.json")).unwrap();
    assert!(desk.path("latest.json").is_symlink());
    assert_eq!(desk.text("private.json"), desk.text("fit/model.json"));
    assert_eq!(
        fs::metadata(desk.path("private.json")).unwrap().permissions().mode() & 0o777,
        0o600
    );
}
