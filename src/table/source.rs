//! Recognises what kind of file this is, unpacks it, and turns its bytes into text.

use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::records::{LONGEST_LINE, Stream};
use super::refusal::{Result, refuse};

pub enum Contents<'a> {
    Array(Stream<'a>),
    Zip(Stream<'a>),
    Text(Text<'a>),
}

/// Text whose first lines are at hand. Where it is not UTF-8, a cell is taken as Windows-1252.
pub struct Text<'a> {
    pub head: Vec<u8>,
    /// What follows the head, unless that is the whole file.
    pub rest: Option<Stream<'a>>,
    /// The length of the whole text, roughly.
    pub size: Option<u64>,
    pub remarks: Vec<String>,
    /// Whether it was written out from a workbook.
    pub is_sheet: bool,
}

const HEAD_BYTES: usize = 1 << 18;
const EXPORT: &str =
    "export the table as CSV or .npy, or load it in Python and use the latentkit package";

/// The files of statistics that `infer` does not know.
const SIGNATURES: [(&[u8], &str); 10] = [
    (b"\xD0\xCF\x11\xE0", "an old Excel workbook (.xls)"),
    (b"PAR1\x15", "a Parquet file"),
    (b"ARROW1\0", "an Arrow (Feather) file"),
    (b"\x89HDF", "an HDF5 file"),
    (b"MATLAB ", "a MATLAB file"),
    (b"$FL", "an SPSS file"),
    (b"<stata_dta>", "a Stata file"),
    (b"r\x02\x01", "a Stata file"),
    (b"RDX", "an R data file"),
    (b"X\n\0\0\0", "an R data file"),
];

/// The contents of `input`, which holds `size` bytes if that is known. Text is in `encoding` if that is given.
pub fn open<'a>(
    input: Stream<'a>,
    mut size: Option<u64>,
    encoding: Option<&str>,
) -> Result<Contents<'a>> {
    let ((mut start, mut input), mut remarks) = (peek(input)?, Vec::new());
    if infer::archive::is_gz(&start) {
        ((start, input), size) = (peek(Box::new(Gzip(MultiGzDecoder::new(input))))?, None);
        remarks.push("gzip".to_owned());
    }
    if start.starts_with(b"\x93NUMPY") {
        return Ok(Contents::Array(input));
    } else if infer::archive::is_zip(&start) {
        return Ok(Contents::Zip(input));
    }
    let unknown = |label| {
        refuse(format!(
            "--encoding: `{label}` is not known; give a name such as utf-8, windows-1251 or shift_jis"
        ))
    };
    let given = encoding
        .map(|label| Encoding::for_label(label.as_bytes()).map_or_else(|| unknown(label), Ok))
        .transpose()?;
    let encoding = given.or_else(|| unmarked_utf16(&start));
    remarks.extend(encoding.map(|encoding| format!("read as {}", encoding.name())));
    let mut decoder = DecodeReaderBytesBuilder::new();
    let mut input = decoder
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);

    // The head holds a few dozen lines, or at least three where they are very long.
    let (mut head, mut lines, mut ended) = (Vec::new(), 0, false);
    while !ended
        && ((lines < 30 && head.len() < 16 * HEAD_BYTES)
            || (lines < 3 && head.len() < 2 * LONGEST_LINE))
    {
        let wanted = head.len().max(HEAD_BYTES);
        ended = input.by_ref().take(wanted as u64).read_to_end(&mut head)? < wanted;
        require_table_text(&head[..head.len().min(4096)])?;
        lines = memchr::memchr_iter(b'\n', &head)
            .count()
            .max(memchr::memchr_iter(b'\r', &head).count());
    }
    Ok(Contents::Text(Text {
        head,
        rest: (!ended).then(|| Box::new(input) as Stream<'a>),
        size,
        remarks,
        is_sheet: false,
    }))
}

/// The first bytes of `input`, and all of it.
pub fn peek(mut input: Stream<'_>) -> Result<(Vec<u8>, Stream<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(4096).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

/// A decoder whose errors say what it is.
struct Gzip<'a>(MultiGzDecoder<Stream<'a>>);

impl Read for Gzip<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let fault =
            |error| format!("the gzip file is cut short or damaged, and does not unpack ({error})");
        self.0.read(into).map_err(|error| io::Error::other(fault(error)))
    }
}

/// UTF-16 without a mark shows as a zero in every other byte.
fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let [even, odd] =
        [0, 1].map(|first| start.iter().skip(first).step_by(2).filter(|&&b| b == 0).count());
    let is_unmarked = Encoding::for_bom(start).is_none()
        && even.max(odd) > (start.len() * 3 / 8).max(16 * even.min(odd));
    is_unmarked.then_some(if odd > even { UTF_16LE } else { UTF_16BE })
}

/// A table may open as a signature does (`BMI`, `MZ`), so those count only in bytes that are no text.
fn require_table_text(start: &[u8]) -> Result<()> {
    let controls = start.iter().filter(|&&b| b < 0x20 && !b.is_ascii_whitespace()).count();
    let own = SIGNATURES
        .iter()
        .find(|(bytes, _)| start.starts_with(bytes) && (controls > 0 || !bytes.is_ascii()));
    let is_binary = controls > 2 && controls * 16 > start.len();
    let opening: Vec<u8> =
        start.iter().filter(|b| !b.is_ascii_whitespace()).map(u8::to_ascii_lowercase).collect();
    let opens = |with: &[&str]| with.iter().any(|text| opening.starts_with(text.as_bytes()));
    let what = match (own, infer::get(start).filter(|_| is_binary || opens(&["%pdf", "{\\rtf"]))) {
        (Some((_, what)), _) => (*what).to_owned(),
        (_, Some(kind)) => format!("a .{} file", kind.extension()),
        _ if is_binary => "a binary file, or UTF-32".to_owned(),
        _ if opens(&["<?xml", "<!doctype", "<html", "<table"]) => {
            "an HTML or XML document".to_owned()
        }
        _ if opens(&["{\"", "[{", "[["]) => "JSON".to_owned(),
        _ => return Ok(()),
    };
    refuse(format!("this is {what}, not a table of text; unpack it if it is an archive, {EXPORT}"))
}
