//! Keeps absolute paths, which name a user and a machine's layout, out of the files that get shared.

use serde_json::Value;

use crate::hash::StableHash;

const QUOTES: [char; 3] = ['"', '\'', '`'];

pub(crate) const SEPARATORS: [char; 2] = ['/', '\\'];

/// Replaces the folder of each absolute path in `text` by `…`.
pub(crate) fn without_folders(text: &str) -> String {
    replace_folders(text, &|_| "…".to_owned())
}

/// Replaces the folder of each absolute path in the strings of `value` by a short hash, so that
/// values which differed still differ.
pub(crate) fn hash_folders(value: &mut Value) {
    let hashed = |folder: &str| format!("…{}", &StableHash::new().text(folder).hexadecimal()[..8]);
    match value {
        Value::String(text) => {
            *text = match split_path(text) {
                Some((folder, name)) => hashed(folder) + name,
                None => replace_folders(text, &hashed),
            }
        }
        Value::Array(items) => items.iter_mut().for_each(hash_folders),
        Value::Object(fields) => fields.values_mut().for_each(hash_folders),
        _ => {}
    }
}

/// Whether `word` is a path whose folders were replaced by either of the functions above.
pub(crate) fn is_redacted(word: &str) -> bool {
    let rest = word.strip_prefix('…').unwrap_or_default();
    rest.trim_start_matches(|c: char| c.is_ascii_hexdigit()).starts_with(SEPARATORS)
}

/// Returns the last component of `word` if it is an absolute path, and otherwise redacts any path within it.
pub(crate) fn file_name(word: &str) -> String {
    split_path(word).map_or_else(|| without_folders(word), |(_, name)| name[1..].to_owned())
}

/// Splits `path` before its last separator, if it is absolute on Unix or on Windows and has a folder below the root.
fn split_path(path: &str) -> Option<(&str, &str)> {
    let root_length = match path.as_bytes() {
        [b'/', next, ..] if !next.is_ascii_whitespace() => 1,
        [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => 3,
        _ => return None,
    };
    let last = path.rfind(SEPARATORS).filter(|&last| last > root_length)?;
    Some(path.split_at(last))
}

/// Replaces the folder of each absolute path in `text` by the `replacement` for that folder.
///
/// A path in running text starts a word. It ends at its closing quote, or else at the end of the word.
fn replace_folders(text: &str, replacement: &dyn Fn(&str) -> String) -> String {
    let is_delimiter = |c: char| c.is_whitespace() || QUOTES.contains(&c) || "=,([<".contains(c);
    let mut result = String::new();
    let mut rest = text;
    let mut last_delimiter = ' ';
    while !rest.is_empty() {
        let word_end = rest.find(is_delimiter).unwrap_or(rest.len());
        let quote_end =
            QUOTES.contains(&last_delimiter).then(|| rest.find([last_delimiter, '\n'])).flatten();
        if let Some((folder, _)) = split_path(&rest[..quote_end.unwrap_or(word_end)]) {
            result += &replacement(folder);
            rest = &rest[folder.len()..];
        }
        let end = rest.find(is_delimiter).unwrap_or(rest.len());
        let Some(delimiter) = rest[end..].chars().next() else { break };
        let (word, after) = rest.split_at(end + delimiter.len_utf8());
        result += word;
        rest = after;
        last_delimiter = delimiter;
    }
    result + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absolute_paths_lose_their_folders_and_other_text_stays() {
        for (text, wanted) in [
            (r#"File "/home/a b/é/fit.py", line 3"#, r#"File "…/fit.py", line 3"#),
            ("open(/srv/a/x.csv) --in=/srv/y: no", "open(…/x.csv) --in=…/y: no"),
            (r"can't read 'C:\Users\a\x.R'", r"can't read '…\x.R'"),
        ] {
            assert_eq!(without_folders(text), wanted);
        }
        for text in ["km/h and/or 1 / 2 / 3", "https://example.org/a/b", "./a/b ../c/d '/'", ""] {
            assert_eq!(without_folders(text), text);
        }
    }

    #[test]
    fn paths_in_different_folders_stay_different() {
        let mut paths = serde_json::json!(["/srv/a b/x.csv", "/srv/a c/x.csv"]);
        hash_folders(&mut paths);
        assert!(paths[0] != paths[1] && !paths.to_string().contains("srv"), "{paths}");
    }
}
