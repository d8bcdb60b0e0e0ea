//! The envelope of `model.json`: its format, its version and its checksum.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::core::{Error, ErrorKind, Result};

const FORMAT: &str = "latentkit-model";

/// The version that is written. Every earlier one is read too.
const VERSION: u64 = 3;

const FNV_START: u64 = 0xCBF2_9CE4_8422_2325;

/// A text longer than this is summed a part at a time, since parsed whole it takes four times its size.
const LONG_TEXT: usize = 1 << 16;

fn absorb(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
}

/// FNV-1a over the content, so that spacing, key order and the spelling of numbers do not count.
fn checksum(hash: u64, value: &Value) -> u64 {
    match value {
        Value::Null => absorb(hash, b"n"),
        Value::Bool(truth) => absorb(hash, if *truth { b"t" } else { b"f" }),
        // Adding 0 turns −0 into 0.
        Value::Number(x) => absorb(hash, &(x.as_f64().unwrap_or(0.0) + 0.0).to_le_bytes()),
        Value::String(text) => absorb(absorb(hash, text.as_bytes()), b"\""),
        Value::Array(items) => absorb(items.iter().fold(hash, checksum), b"]"),
        Value::Object(fields) => {
            let sorted: BTreeMap<&String, &Value> = fields.iter().collect();
            absorb(
                sorted
                    .iter()
                    .fold(hash, |hash, (key, value)| checksum(absorb(hash, key.as_bytes()), value)),
                b"}",
            )
        }
    }
}

/// The same, of JSON `text`.
fn checksum_of_text(hash: u64, text: &str) -> serde_json::Result<u64> {
    Ok(match text.as_bytes() {
        [b'[', rest @ ..] if rest.len() > LONG_TEXT => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            absorb(
                items.iter().try_fold(hash, |hash, item| checksum_of_text(hash, item.get()))?,
                b"]",
            )
        }
        [b'{', rest @ ..] if rest.len() > LONG_TEXT => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let field = |hash, (key, value): (&String, &&RawValue)| {
                checksum_of_text(absorb(hash, key.as_bytes()), value.get())
            };
            absorb(fields.iter().try_fold(hash, field)?, b"}")
        }
        _ => checksum(hash, &serde_json::from_str(text)?),
    })
}

fn refusal(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::Saved, detail)
}

/// The refusal of a file that is a model, but not a whole one.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    refusal(format!("the model file is damaged: {cause}"))
}

/// The text of a file with these `contents` and this saved `fit`.
pub fn seal(contents: Value, mut fit: String) -> serde_json::Result<String> {
    let mut head = json!({
        "format": FORMAT,
        "format_version": VERSION,
        "program_version": env!("CARGO_PKG_VERSION"),
    });
    if let Value::Object(fields) = contents {
        fields.into_iter().for_each(|(key, value)| head[key] = value);
    }
    // The file grows around the fit's own text, which may be most of the memory in use.
    let head = head.to_string();
    fit.insert_str(0, &format!("{},\"fit\":", &head[..head.len() - 1]));
    fit.push('}');
    let sum = checksum_of_text(FNV_START, &fit)?;
    fit.replace_range(fit.len() - 1.., &format!(",\"checksum\":\"{sum:016x}\"}}\n"));
    Ok(fit)
}

/// The contents of a file that this release or an earlier one sealed.
pub fn open(bytes: &[u8]) -> Result<Value> {
    let bytes = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes).trim_ascii();
    let not_a_model = || refusal("this is not a model.json written by `latentkit fit`");
    if !bytes.starts_with(b"{") {
        return Err(not_a_model());
    }
    let mut file: Value = serde_json::from_slice(bytes).map_err(damaged)?;
    if file["format"] != FORMAT {
        return Err(not_a_model());
    }
    match file["format_version"].as_u64() {
        Some(1..=VERSION) => {}
        None | Some(0) => return Err(damaged("it has no format version")),
        Some(version) => {
            return Err(refusal(format!(
                "the model has format version {version}, from a newer latentkit; upgrade this one"
            )));
        }
    }
    let stated = file.as_object_mut().and_then(|fields| fields.remove("checksum"));
    if stated.is_some_and(|stated| stated != format!("{:016x}", checksum(FNV_START, &file))) {
        return Err(damaged("it has changed since it was written, as its checksum shows"));
    }

    Ok(file)
}
