//! Turns the bytes of a text into UTF-8.

use std::io::{Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::records::Stream;
use super::refusal::{Refusal, Result};

/// The encoding is guessed from the lines among so many bytes that are not ASCII, ...
const SEARCHED_BYTES: usize = 8 << 20;

/// ... of which this many bytes are plenty. The detector is far slower than the reader.
const SAMPLED_BYTES: usize = 1 << 16;

/// Python's names for encodings, in letters and digits alone, where the Encoding Standard has others.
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

/// The encoding that a user calls `label`.
pub fn named(label: &str) -> Result<&'static Encoding> {
    let bare = label.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let alias =
        ALIASES.iter().find(|(name, _)| *name == bare).map_or(&*bare, |(_, standard)| standard);
    [label, &label.replace('_', "-"), alias]
        .into_iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            Refusal(format!(
                "--encoding: `{label}` is not known; give a name such as utf-8, windows-1251 or shift_jis"
            ))
        })
}

/// The likeliest encoding of `input`, and all of it.
pub fn guess(mut input: Stream<'_>) -> Result<(&'static Encoding, Stream<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(SEARCHED_BYTES as u64).read_to_end(&mut start)?;
    let ascii = Encoding::ascii_valid_up_to(&start);
    let first_line = memchr::memrchr2(b'\n', b'\r', &start[..ascii]).map_or(0, |end| end + 1);
    let lines = start[first_line..].split_inclusive(|&byte| byte == b'\n' || byte == b'\r');
    let sample: Vec<u8> =
        lines.filter(|line| !line.is_ascii()).flatten().copied().take(SAMPLED_BYTES).collect();
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, start.len() < SEARCHED_BYTES && sample.len() < SAMPLED_BYTES);
    Ok((detector.guess(None, Utf8Detection::Allow), Box::new(Cursor::new(start).chain(input))))
}

/// `input` as UTF-8. A byte-order mark overrides the `encoding`.
///
/// What claims to be UTF-8 passes unchanged, so that a bad byte is refused with its line.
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
