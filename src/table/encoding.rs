//! Finds the encoding of a text, and converts it to UTF-8.

use std::io::{Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::error::{ReadError, Result};
use super::records::Stream;

/// This many bytes at the start of a text are searched for lines that are not ASCII.
const SEARCHED_BYTES: usize = 8 << 20;

/// At most this many bytes of those lines go to the detector, which is far slower than the reader.
const SAMPLED_BYTES: usize = 1 << 16;

/// Python's names for encodings, without punctuation, and their names in the WHATWG Encoding Standard.
const ALIASES: [(&str, &str); 9] = [
    ("utf8sig", "utf-8"),
    ("utf8bom", "utf-8"),
    ("utf16le", "utf-16le"),
    ("utf16be", "utf-16be"),
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("macroman", "macintosh"),
];

/// Looks an encoding up by its standard name or by Python's.
pub fn from_label(label: &str) -> Result<&'static Encoding> {
    let compact = label.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let alias = ALIASES
        .iter()
        .find(|(name, _)| *name == compact)
        .map_or(&*compact, |(_, standard)| standard);
    for candidate in [label, &label.replace('_', "-"), alias] {
        if let Some(encoding) = Encoding::for_label_no_replacement(candidate.as_bytes()) {
            return Ok(encoding);
        }
    }
    let detail = format!(
        "the encoding `{label}` is not known (known ones include utf-8, windows-1251 and shift_jis)"
    );
    Err(ReadError::invalid_option("encoding", detail))
}

/// Returns the likeliest encoding of `input`, and a stream that still yields all of it.
pub fn guess(mut input: Stream<'_>) -> Result<(&'static Encoding, Stream<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(SEARCHED_BYTES as u64).read_to_end(&mut start)?;
    let ascii_length = Encoding::ascii_valid_up_to(&start);
    let line_start =
        memchr::memrchr2(b'\n', b'\r', &start[..ascii_length]).map_or(0, |end| end + 1);
    let lines = start[line_start..].split_inclusive(|&byte| byte == b'\n' || byte == b'\r');
    let sample: Vec<u8> =
        lines.filter(|line| !line.is_ascii()).flatten().copied().take(SAMPLED_BYTES).collect();
    let is_complete = start.len() < SEARCHED_BYTES && sample.len() < SAMPLED_BYTES;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, is_complete);
    Ok((detector.guess(None, Utf8Detection::Allow), Box::new(Cursor::new(start).chain(input))))
}

/// Converts `input` to UTF-8. A byte-order mark overrides the `encoding`.
///
/// UTF-8 passes through unchecked, so that the record reader can report an invalid byte with its line.
pub fn decode<'a>(input: Stream<'a>, encoding: &'static Encoding) -> Stream<'a> {
    Box::new(
        DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding).filter(|&encoding| encoding != UTF_8))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input),
    )
}
