//! Recognises what kind of file this is, and turns UTF-16 into UTF-8.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::refusal::{Result, refuse};

pub type Stream<'a> = Box<dyn Read + 'a>;

pub enum Contents<'a> {
    Array(Stream<'a>),
    Text(Text<'a>),
}

/// Text whose first lines are at hand. It is UTF-8 or Windows-1252, which each cell settles for itself.
pub struct Text<'a> {
    pub head: Vec<u8>,
    /// What follows the head, unless that is the whole file.
    pub rest: Option<Stream<'a>>,
    /// The length of the whole text, roughly.
    pub size: Option<u64>,
}

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// The most bytes in one record.
pub const LONGEST_LINE: usize = 64 << 20;

const HEAD_BYTES: usize = 1 << 18;

const WORKBOOK: &str = "save the sheet as CSV (File > Save As) and give that file";
const UNPACK: &str = "unpack it first, or pipe it in and give `-` as the file";
const EXPORT: &str = "export the table as CSV or .npy and give that file";

const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"\xD0\xCF\x11\xE0", "an Excel workbook (.xls) or another Office file", WORKBOOK),
    (b"\x1F\x8B", "a gzip file (R's .rds and .RData are too)", UNPACK),
    (b"BZh91AY", "a bzip2 file", UNPACK),
    (b"\xFD7zXZ", "an xz file", UNPACK),
    (b"\x28\xB5\x2F\xFD", "a zstd file", UNPACK),
    (b"7z\xBC\xAF", "a 7-Zip archive", UNPACK),
    (b"PAR1\x15", "a Parquet file", EXPORT),
    (b"ARROW1\0", "an Arrow (Feather) file", EXPORT),
    (b"\x89HDF", "an HDF5 file", EXPORT),
    (b"MATLAB 5.0 MAT", "a MATLAB file", EXPORT),
    (b"MATLAB 7.3 MAT", "a MATLAB file", EXPORT),
    (b"$FL2", "an SPSS file", EXPORT),
    (b"$FL3", "an SPSS file", EXPORT),
    (b"<stata_dta>", "a Stata file", EXPORT),
    (b"RDX3\n", "an R data file", EXPORT),
    (b"SQLite format", "an SQLite database", EXPORT),
    (b"\x80\x04\x95", "a Python pickle", EXPORT),
    (b"\x80\x05\x95", "a Python pickle", EXPORT),
    (b"%PDF-", "a PDF document", EXPORT),
    (b"\x89PNG", "a PNG image", EXPORT),
    (b"\xFF\xD8\xFF", "a JPEG image", EXPORT),
    (b"{\\rtf", "a rich-text document", "save it as plain text"),
    (b"\xFF\xFE\0\0", "UTF-32 text", "save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32 text", "save it as UTF-8"),
];

pub fn open(mut input: Stream<'_>, mut size: Option<u64>) -> Result<Contents<'_>> {
    let mut start = Vec::new();
    input.by_ref().take(4096).read_to_end(&mut start)?;
    if start.starts_with(MAGIC) {
        return Ok(Contents::Array(Box::new(Cursor::new(start).chain(input))));
    }
    if let Some((what, remedy)) = known_format(&start) {
        return refuse(format!("this is {what}, not a table of text; {remedy}"));
    }
    let (encoding, mark) = Encoding::for_bom(&start).unwrap_or((unmarked_encoding(&start), 0));
    let mut input: Stream<'_> = Box::new(Cursor::new(start.split_off(mark)).chain(input));
    if encoding != UTF_8 {
        let decoder = encoding.new_decoder_without_bom_handling();
        input = Box::new(Transcoded { input, decoder: Some(decoder), ready: Cursor::default() });
        size = size.map(|bytes| bytes / 2);
    }
    let mut head = Vec::new();
    let mut ended = false;
    while !ended && needs_more(&head) {
        let wanted = head.len().max(HEAD_BYTES);
        ended = input.by_ref().take(wanted as u64).read_to_end(&mut head)? < wanted;
        require_table_text(&head)?;
    }
    Ok(Contents::Text(Text { head, rest: (!ended).then_some(input), size }))
}

/// The head holds a few dozen lines, or at least three where they are very long.
fn needs_more(head: &[u8]) -> bool {
    let count = |end: u8| memchr::memchr_iter(end, head).count();
    let lines = count(b'\n').max(count(b'\r'));
    (lines < 30 && head.len() < 16 * HEAD_BYTES) || (lines < 3 && head.len() < 2 * LONGEST_LINE)
}

fn known_format(start: &[u8]) -> Option<(&'static str, &'static str)> {
    if start.starts_with(b"PK\x03\x04") {
        let holds = |name: &str| memchr::memmem::find(start, name.as_bytes()).is_some();
        return Some(if holds(".npy") {
            ("a NumPy archive (.npz)", "save one array with numpy.save")
        } else if ["xl/", "[Content_Types]", "docProps/", "opendocument"].into_iter().any(holds) {
            ("a workbook (.xlsx or .ods)", WORKBOOK)
        } else {
            ("a zip archive or a workbook (.xlsx)", "unpack it, or save the sheet as CSV")
        });
    }
    let known = SIGNATURES.iter().find(|(signature, ..)| start.starts_with(signature));
    known.map(|&(_, what, remedy)| (what, remedy))
}

/// UTF-16 without a mark shows as a zero in every other byte.
fn unmarked_encoding(start: &[u8]) -> &'static Encoding {
    let zeros = |first: usize| start.iter().skip(first).step_by(2).filter(|&&b| b == 0).count();
    let (even, odd, most) = (zeros(0), zeros(1), start.len() * 3 / 8);
    match (even > most, odd > most) {
        (false, true) if even * 16 < odd => UTF_16LE,
        (true, false) if odd * 16 < even => UTF_16BE,
        _ => UTF_8,
    }
}

fn require_table_text(head: &[u8]) -> Result<()> {
    let start = &head[..head.len().min(4096)];
    let controls = start.iter().filter(|&&b| b < 0x20 && !b.is_ascii_whitespace()).count();
    if controls > 2 && controls * 16 > start.len() {
        return refuse(format!("this is a binary file, not a table of text; {EXPORT}"));
    }
    let opening: Vec<u8> =
        start.iter().filter(|b| !b.is_ascii_whitespace()).map(u8::to_ascii_lowercase).collect();
    let opens = |with: &[&str]| with.iter().any(|text| opening.starts_with(text.as_bytes()));
    if opens(&["<?xml", "<!doctype", "<html", "<table"]) {
        return refuse(format!("this is an HTML or XML document, not a table of text; {EXPORT}"));
    }
    if opens(&["{\"", "[{", "[["]) {
        return refuse(format!("this is JSON, not a table of text; {EXPORT}"));
    }
    Ok(())
}

struct Transcoded<'a> {
    input: Stream<'a>,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
}

impl Read for Transcoded<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.ready.read(into)?;
            let (0, Some(decoder), false) = (count, &mut self.decoder, into.is_empty()) else {
                return Ok(count);
            };
            let mut raw = Vec::new();
            let ended = self.input.by_ref().take(1 << 16).read_to_end(&mut raw)? == 0;
            // Two bytes become at most three, so the text always has room.
            let mut text = String::with_capacity(2 * raw.len() + 16);
            let _ = decoder.decode_to_string(&raw, &mut text, ended);
            self.ready = Cursor::new(text.into_bytes());
            if ended {
                self.decoder = None;
            }
        }
    }
}
