//! The envelope of `model.json`: its format, its version and its checksum.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::core::{Error, ErrorKind, Result};

const FORMAT: &str = "latentkit-model";

/// The version that is written. Every earlier one is read too.
const VERSION: u64 = 3;

/// The constants of the 64-bit FNV-1a hash.
const FNV_OFFSET_BASIS: u64 = 0xCBF2_9CE4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01B3;

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A text longer than this is hashed one part at a time, since parsed at once it takes four times its size.
const LONG_TEXT: usize = 1 << 16;

/// Continues an FNV-1a `hash` over `bytes`.
fn hash_bytes(hash: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME))
}

/// Continues `hash` over the content of `value`, so that spacing, key order and the spelling of numbers do not count.
fn checksum(hash: u64, value: &Value) -> u64 {
    match value {
        Value::Null => hash_bytes(hash, b"n"),
        Value::Bool(truth) => hash_bytes(hash, if *truth { b"t" } else { b"f" }),
        // Adding 0 turns −0 into 0.
        Value::Number(x) => hash_bytes(hash, &(x.as_f64().unwrap_or(0.0) + 0.0).to_le_bytes()),
        Value::String(text) => hash_bytes(hash_bytes(hash, text.as_bytes()), b"\""),
        Value::Array(items) => hash_bytes(items.iter().fold(hash, checksum), b"]"),
        Value::Object(fields) => {
            let sorted: BTreeMap<&String, &Value> = fields.iter().collect();
            let mut hash = hash;
            for (key, value) in sorted {
                hash = checksum(hash_bytes(hash, key.as_bytes()), value);
            }
            hash_bytes(hash, b"}")
        }
    }
}

/// Computes the same [`checksum`] from JSON `text`, without parsing a long text all at once.
fn checksum_of_text(mut hash: u64, text: &str) -> serde_json::Result<u64> {
    match text.as_bytes() {
        [b'[', rest @ ..] if rest.len() > LONG_TEXT => {
            for item in serde_json::from_str::<Vec<&RawValue>>(text)? {
                hash = checksum_of_text(hash, item.get())?;
            }
            Ok(hash_bytes(hash, b"]"))
        }
        [b'{', rest @ ..] if rest.len() > LONG_TEXT => {
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text)? {
                hash = checksum_of_text(hash_bytes(hash, key.as_bytes()), value.get())?;
            }
            Ok(hash_bytes(hash, b"}"))
        }
        _ => Ok(checksum(hash, &serde_json::from_str(text)?)),
    }
}

fn load_error(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::Saved, detail)
}

/// The error for a file that is a model, but is damaged.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    load_error(format!("the model file is damaged: {cause}"))
}

/// Returns the text of a model file, which is one JSON object. It holds the format and its version,
/// the fields of the object `contents`, the JSON text `fit` under the key `fit`, and a checksum of
/// all those.
pub fn seal(contents: Value, mut fit: String) -> serde_json::Result<String> {
    let mut head = json!({
        "format": FORMAT,
        "format_version": VERSION,
        "program_version": env!("CARGO_PKG_VERSION"),
    });
    if let Value::Object(fields) = contents {
        for (key, value) in fields {
            head[key] = value;
        }
    }
    // The file grows around the fit's own text, which may be most of the memory in use.
    let head = head.to_string();
    fit.insert_str(0, &format!("{},\"fit\":", &head[..head.len() - 1]));
    fit.push('}');
    let sum = checksum_of_text(FNV_OFFSET_BASIS, &fit)?;
    fit.replace_range(fit.len() - 1.., &format!(",\"checksum\":\"{sum:016x}\"}}\n"));
    Ok(fit)
}

/// Checks the format and the version of a model file, and its checksum if it has one. Returns its
/// JSON object without the checksum.
pub fn open(bytes: &[u8]) -> Result<Value> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii();
    let not_a_model = || load_error("this is not a model.json written by `latentkit fit`");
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
            return Err(load_error(format!(
                "the model has format version {version}, from a newer latentkit; upgrade this one"
            )));
        }
    }
    let stated = file.as_object_mut().and_then(|fields| fields.remove("checksum"));
    if stated.is_some_and(|stated| stated != format!("{:016x}", checksum(FNV_OFFSET_BASIS, &file)))
    {
        return Err(damaged("it has changed since it was written, as its checksum shows"));
    }

    Ok(file)
}
