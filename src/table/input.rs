//! Decompresses a file, detects its format, and decodes it if it is text.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8};
use flate2::bufread::GzDecoder;
use latentkit_estimators::{Remedy, Warning};

use super::encoding;
use super::error::ReadErrorKind::Unsupported;
use super::error::{ReadError, Result, guess_warning};
use super::records::{MAX_LINE_BYTES, Stream, count_line_ends, line_too_long};

/// The format is detected from this many bytes at the start.
const SIGNATURE_BYTES: usize = 4096;

/// The head of a text is read in blocks of at least this size.
const HEAD_BLOCK_BYTES: usize = 1 << 18;

const EXPORT_ADVICE: &str =
    "export the table as CSV or .npy, or load it in Python and use the latentkit package";

/// The signatures of statistical file formats that the crate `infer` does not know.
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

/// The decompressed contents of a file, by format.
pub enum Format<'a> {
    Npy(Stream<'a>),
    /// A zip archive, which may be a workbook.
    Zip(Stream<'a>),
    Text(Text<'a>),
}

/// Text in UTF-8, whose first lines are buffered so that they can be inspected.
#[derive(Default)]
pub struct Text<'a> {
    pub head: Vec<u8>,
    /// The text after the head, unless the head is the whole file.
    pub rest: Option<Stream<'a>>,
    /// The approximate length of the whole text in bytes, if it is known.
    pub size: Option<u64>,
    pub remarks: Vec<String>,
    pub warnings: Vec<Warning>,
    pub is_from_workbook: bool,
}

impl<'a> Text<'a> {
    /// Buffers more of the text, until the head holds the table's first lines below `skipped` others.
    ///
    /// It aims at 30 lines or 4 MiB of them, and at three lines where they are very long.
    pub fn buffer_lines_after(&mut self, skipped: usize) -> Result<()> {
        // The length of the head when it last held nothing but skipped lines.
        let mut skipped_bytes = 0;
        while let Some(rest) = &mut self.rest {
            let line_ends = count_line_ends(&self.head);
            if line_ends < skipped {
                skipped_bytes = self.head.len();
            }
            let lines = line_ends.saturating_sub(skipped);
            let bytes = self.head.len() - skipped_bytes;
            if (lines >= 30 || bytes >= 16 * HEAD_BLOCK_BYTES)
                && (lines >= 3 || bytes >= 2 * MAX_LINE_BYTES)
            {
                break;
            }
            let block = self.head.len().max(HEAD_BLOCK_BYTES);
            if rest.take(block as u64).read_to_end(&mut self.head)? < block {
                self.rest = None;
            }
            require_plain_text(&self.head[..self.head.len().min(SIGNATURE_BYTES)])?;
            self.require_short_lines()?;
        }
        Ok(())
    }

    /// Refuses a head with a line of more than [`MAX_LINE_BYTES`].
    fn require_short_lines(&self) -> Result<()> {
        if self.head.len() <= MAX_LINE_BYTES {
            return Ok(());
        }
        let line_end = if self.head.contains(&b'\n') { b'\n' } else { b'\r' };
        let mut lines = self.head.split(|&byte| byte == line_end);
        match lines.position(|line| line.len() > MAX_LINE_BYTES) {
            Some(index) => Err(line_too_long(index + 1)),
            None => Ok(()),
        }
    }

    /// Returns the whole text from the byte `offset` on.
    pub fn into_stream(self, offset: usize) -> Stream<'a> {
        let mut head = Cursor::new(self.head);
        head.set_position(offset as u64);
        match self.rest {
            Some(rest) => Box::new(head.chain(rest)),
            None => Box::new(head),
        }
    }
}

/// Decompresses `input` if it is gzipped, and detects its format. It holds `size` bytes, if that is
/// known. Binary formats other than .npy and zip are an error.
///
/// Text is decoded to UTF-8. Its encoding comes from its byte-order mark, or else from `encoding`,
/// or else is guessed.
pub fn open<'a>(
    input: Stream<'a>,
    mut size: Option<u64>,
    encoding: Option<&str>,
) -> Result<Format<'a>> {
    let (mut start, mut input) = peek(input)?;
    let mut remarks = Vec::new();
    if infer::archive::is_gz(&start) {
        (start, input) = peek(Box::new(GzipMembers(Some(GzDecoder::new(BufReader::new(input))))))?;
        size = None;
        remarks.push("gzip".to_owned());
        if infer::archive::is_gz(&start) {
            return Err(ReadError::new(
                Unsupported,
                "this file was gzipped twice; unpack it once with gunzip",
            ));
        }
    }
    if start.starts_with(b"\x93NUMPY") {
        return Ok(Format::Npy(input));
    } else if infer::archive::is_zip(&start) {
        return Ok(Format::Zip(input));
    }

    let mut warnings = Vec::new();
    let given = encoding.map(encoding::from_label).transpose()?;
    let encoding = if let Some((marked, _)) = Encoding::for_bom(&start) {
        marked
    } else if let Some(given) = given {
        remarks.push(format!("read as {}", given.name()));
        given
    } else {
        require_plain_text(&start)?;
        let guessed;
        (guessed, input) = encoding::guess(input)?;
        if guessed != UTF_8 {
            let detail = format!(
                "it is not UTF-8, and is read as {}, so names may look wrong",
                guessed.name()
            );
            warnings.push(guess_warning(detail, Remedy::option("encoding")));
        }
        guessed
    };
    let rest = Some(encoding::decode(input, encoding));
    let mut text = Text { rest, size, remarks, warnings, ..Text::default() };
    text.buffer_lines_after(0)?;
    Ok(Format::Text(text))
}

/// Returns a copy of the first bytes of `input`, and a stream that still yields all of it.
pub fn peek(mut input: Stream<'_>) -> Result<(Vec<u8>, Stream<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(SIGNATURE_BYTES as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

/// Decompresses one gzip member after another. Unlike `MultiGzDecoder`, it skips the zeros that tar pads them with.
struct GzipMembers<'a>(Option<GzDecoder<BufReader<Stream<'a>>>>);

impl Read for GzipMembers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer).map_err(|error| {
                io::Error::other(format!(
                    "the gzip file is cut short or damaged, and does not unpack ({error})"
                ))
            })?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let compressed = member.get_mut();
            while compressed.fill_buf()?.first() == Some(&0) {
                compressed.consume(1);
            }
            if compressed.fill_buf()?.is_empty() {
                self.0 = None;
            }
            self.0 = self.0.take().map(|finished| GzDecoder::new(finished.into_inner()));
        }
        Ok(0)
    }
}

/// Fails, naming the format if possible, unless the `start` of a file looks like plain text.
///
/// A header may begin as a signature does (`BMI`, `MZ`), so an ASCII signature counts only among control bytes.
fn require_plain_text(start: &[u8]) -> Result<()> {
    let control_bytes =
        start.iter().filter(|&&byte| byte < 0x20 && !byte.is_ascii_whitespace()).count();
    let is_binary = control_bytes > 2 && control_bytes * 16 > start.len();
    let signature = SIGNATURES
        .iter()
        .find(|(bytes, _)| start.starts_with(bytes) && (control_bytes > 0 || !bytes.is_ascii()));
    let compact: Vec<u8> = start
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace())
        .map(u8::to_ascii_lowercase)
        .collect();
    let starts_with_any =
        |prefixes: &[&str]| prefixes.iter().any(|prefix| compact.starts_with(prefix.as_bytes()));
    let format = if let Some((_, name)) = signature {
        (*name).to_owned()
    } else if let Some(kind) = infer::get(start)
        && (is_binary || starts_with_any(&["%pdf", "{\\rtf"]))
    {
        format!("a .{} file", kind.extension())
    } else if is_binary {
        let detail = format!(
            "this is a binary file or UTF-32 ({EXPORT_ADVICE}), or it is UTF-16 without a byte-order mark"
        );
        let remedies = ["utf-16le", "utf-16be"].map(|name| Remedy::option_value("encoding", name));
        return Err(ReadError::new(Unsupported, detail).with_remedies(remedies));
    } else if starts_with_any(&["<?xml", "<!doctype", "<html", "<table"]) {
        "an HTML or XML document".to_owned()
    } else if starts_with_any(&["{\"", "[{", "[["]) {
        "JSON".to_owned()
    } else {
        return Ok(());
    };
    let detail = format!(
        "this is {format}, not a table of text; unpack it if it is an archive, {EXPORT_ADVICE}"
    );
    Err(ReadError::new(Unsupported, detail))
}
