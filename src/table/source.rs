//! Recognises what kind of file this is, unpacks it, and turns its bytes into text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::GzDecoder;

use super::encoding;
use super::records::{LONGEST_LINE, Stream, too_long};
use super::refusal::{Result, refuse};

pub enum Contents<'a> {
    Array(Stream<'a>),
    Zip(Stream<'a>),
    Text(Text<'a>),
}

/// Text in UTF-8 whose first lines are at hand.
pub struct Text<'a> {
    pub head: Vec<u8>,
    /// What follows the head, unless that is the whole file.
    pub rest: Option<Stream<'a>>,
    /// The length of the whole text, roughly.
    pub size: Option<u64>,
    pub remarks: Vec<String>,
    pub cautions: Vec<String>,
    /// Whether it was written out from a workbook.
    pub is_sheet: bool,
}

impl<'a> Text<'a> {
    /// The whole text, without its first `skipped` bytes.
    pub fn into_stream(self, skipped: usize) -> Stream<'a> {
        let mut head = Cursor::new(self.head);
        head.set_position(skipped as u64);
        match self.rest {
            Some(rest) => Box::new(head.chain(rest)),
            None => Box::new(head),
        }
    }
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
    let (mut start, mut input) = peek(input)?;
    let mut remarks = Vec::new();
    if infer::archive::is_gz(&start) {
        (start, input) = peek(Box::new(Gzip(Some(GzDecoder::new(BufReader::new(input))))))?;
        size = None;
        remarks.push("gzip".to_owned());
        if infer::archive::is_gz(&start) {
            return refuse("this file was gzipped twice; unpack it once with gunzip");
        }
    }
    if start.starts_with(b"\x93NUMPY") {
        return Ok(Contents::Array(input));
    } else if infer::archive::is_zip(&start) {
        return Ok(Contents::Zip(input));
    }
    let mut cautions = Vec::new();
    let encoding = match (encoding.map(encoding::named).transpose()?, Encoding::for_bom(&start)) {
        (_, Some((marked, _))) => marked,
        (Some(given), None) => {
            remarks.push(format!("read as {}", given.name()));
            given
        }
        (None, None) => {
            require_table_text(&start)?;
            let guessed;
            (guessed, input) = encoding::guess(input)?;
            if guessed != UTF_8 {
                cautions.push(format!(
                    "it is not UTF-8, and is read as {}; if names look wrong, give `--encoding`",
                    guessed.name()
                ));
            }
            guessed
        }
    };
    let mut input = encoding::decode(input, encoding);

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
    require_short_lines(&head)?;
    let rest = (!ended).then_some(input);
    Ok(Contents::Text(Text { head, rest, size, remarks, cautions, is_sheet: false }))
}

fn require_short_lines(head: &[u8]) -> Result<()> {
    if head.len() <= LONGEST_LINE {
        return Ok(());
    }
    let end = if head.contains(&b'\n') { b'\n' } else { b'\r' };
    match head.split(|&byte| byte == end).position(|line| line.len() > LONGEST_LINE) {
        Some(at) => refuse(too_long(at + 1)),
        None => Ok(()),
    }
}

/// The first bytes of `input`, and all of it.
pub fn peek(mut input: Stream<'_>) -> Result<(Vec<u8>, Stream<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(4096).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

/// Unpacks one gzip member after another, and passes over the zeros that tar and tapes pad them with.
struct Gzip<'a>(Option<GzDecoder<BufReader<Stream<'a>>>>);

impl Read for Gzip<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let fault = |error| {
            io::Error::other(format!(
                "the gzip file is cut short or damaged, and does not unpack ({error})"
            ))
        };
        while let Some(member) = &mut self.0 {
            let count = member.read(into).map_err(fault)?;
            if count > 0 || into.is_empty() {
                return Ok(count);
            }
            let packed = member.get_mut();
            while packed.fill_buf()?.first() == Some(&0) {
                packed.consume(1);
            }
            let has_more = !packed.fill_buf()?.is_empty();
            self.0 =
                self.0.take().filter(|_| has_more).map(|done| GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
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
        _ if is_binary => {
            return refuse(format!(
                "this is a binary file, UTF-32, or UTF-16 without a byte-order mark; for the last give `--encoding utf-16le` or `utf-16be`, and otherwise {EXPORT}"
            ));
        }
        _ if opens(&["<?xml", "<!doctype", "<html", "<table"]) => {
            "an HTML or XML document".to_owned()
        }
        _ if opens(&["{\"", "[{", "[["]) => "JSON".to_owned(),
        _ => return Ok(()),
    };
    refuse(format!("this is {what}, not a table of text; unpack it if it is an archive, {EXPORT}"))
}
