//! The envelope of `model.json`: its format, its version and its checksum.

use serde_json::{Value, json};

use crate::interface::{Error, ErrorKind, Result};

const FORMAT: &str = "latentkit-model";

/// Raised only when an older program would misread the file. Every earlier version stays readable.
const VERSION: u64 = 1;

/// FNV-1a over the content, so that spacing, key order and the spelling of numbers do not count.
fn checksum(value: &Value) -> String {
    fn absorb(hash: u64, bytes: &[u8]) -> u64 {
        bytes
            .iter()
            .fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
    }
    fn walk(hash: u64, value: &Value) -> u64 {
        match value {
            Value::Null => absorb(hash, b"n"),
            Value::Bool(truth) => absorb(hash, if *truth { b"t" } else { b"f" }),
            // Adding 0 turns −0 into 0.
            Value::Number(x) => absorb(hash, &(x.as_f64().unwrap_or(0.0) + 0.0).to_le_bytes()),
            Value::String(text) => absorb(absorb(hash, text.as_bytes()), b"\""),
            Value::Array(items) => absorb(items.iter().fold(hash, walk), b"]"),
            Value::Object(fields) => {
                let mut keys: Vec<&String> = fields.keys().collect();
                keys.sort();
                let field = |hash, key: &&String| walk(absorb(hash, key.as_bytes()), &fields[*key]);
                absorb(keys.iter().fold(hash, field), b"}")
            }
        }
    }
    format!("{:016x}", walk(0xCBF2_9CE4_8422_2325, value))
}

fn refusal(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::Saved, detail)
}

/// The refusal of a file that is a model, but not a whole one.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    refusal(format!("the model file is damaged: {cause}"))
}

/// The text of a file with these `contents`.
pub fn seal(contents: Value) -> String {
    let mut file = json!({ "format": FORMAT, "format_version": VERSION, "program_version": env!("CARGO_PKG_VERSION") });
    if let Value::Object(fields) = contents {
        fields.into_iter().for_each(|(key, value)| file[key] = value);
    }
    file["checksum"] = checksum(&file).into();
    format!("{file}\n")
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
                "the model has format version {version}, from a newer latentkit; this one reads up to version {VERSION}, so upgrade it"
            )));
        }
    }
    let stated = file.as_object_mut().and_then(|fields| fields.remove("checksum"));
    if stated.is_some_and(|stated| stated != checksum(&file)) {
        return Err(damaged("it has changed since it was written, as its checksum shows"));
    }

    Ok(file)
}
