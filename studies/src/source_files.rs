//! The files that a study is made of, of which its folder keeps copies in `source`.
//!
//! A file keeps its path if that lies under the study file's folder. Any other keeps only its name,
//! and the copy of the study file then refers to it by that name.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::redaction::{SEPARATORS, is_redacted};

/// The subfolder of a run's folder that holds the copies.
pub(crate) const SOURCE_FOLDER: &str = "source";

/// The name of the study file's copy.
pub(crate) const STUDY_FILE: &str = "study.toml";

/// The extensions of scripts, in lower case. Any other file that a command names may be private data.
const SCRIPT_EXTENSIONS: [&str; 12] =
    ["bash", "do", "jl", "js", "lua", "m", "pl", "py", "r", "rb", "sh", "stan"];

/// A file to copy.
#[derive(Clone, Debug)]
pub(crate) struct SourceFile {
    /// Its path under `source`, with `/` between the parts.
    pub name: String,
    pub origin: PathBuf,
    /// Whether it is copied only if the study's commands are allowed. A study file that is not trusted
    /// could otherwise put any of its user's files in a folder that gets shared.
    pub needs_trust: bool,
}

/// The code that a front end's own estimators, data models and metrics consist of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The text of each of the user's functions and classes.
    pub code: Vec<String>,
    /// The version of the interpreter, and of each package that they use.
    pub packages: BTreeMap<String, String>,
    /// The files that define them, each after the path that its copy should have.
    #[serde(skip)]
    pub scripts: Vec<(String, PathBuf)>,
}

impl SourceFile {
    /// The file that `word` names, relative to the study file's `folder`.
    pub(crate) fn new(folder: &Path, word: &str, needs_trust: bool) -> Self {
        let name = plain_path(word).unwrap_or_else(|| last_part(word).to_owned());
        Self { name, origin: folder.join(word), needs_trust }
    }

    /// Whether the file exists, and has the extension of a script or starts with `#!`.
    pub(crate) fn is_script(&self) -> bool {
        let extension = self.origin.extension().unwrap_or_default().to_ascii_lowercase();
        let has_shebang = || {
            let mut start = [0; 2];
            File::open(&self.origin).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && start == *b"#!"
        };
        self.origin.is_file()
            && (SCRIPT_EXTENSIONS.iter().any(|known| extension == *known) || has_shebang())
    }
}

/// Whether `command`, run in `folder`, starts with the absolute path of an interpreter. A program that takes a
/// script is an interpreter, even if it is a script itself, as the launchers of virtual environments are.
pub(crate) fn has_absolute_interpreter(command: &[String], folder: &Path) -> bool {
    command.split_first().is_some_and(|(program, arguments)| {
        Path::new(program).is_absolute()
            && arguments.iter().any(|word| SourceFile::new(folder, word, true).is_script())
    })
}

/// Sorts the `files` by name, and keeps each once. If different files have one name, none of them is
/// kept, so that a repeat finds a file missing and never runs the wrong one.
pub(crate) fn with_distinct_names(mut files: Vec<SourceFile>) -> Vec<SourceFile> {
    files.retain(|file| file.name != STUDY_FILE && plain_path(&file.name).is_some());
    files.sort_by(|a, b| a.name.cmp(&b.name));
    let real_path = |file: &SourceFile| file.origin.canonicalize().ok();
    let groups = files.chunk_by(|a, b| a.name == b.name);
    groups
        .filter(|group| group.iter().all(|file| real_path(file) == real_path(&group[0])))
        .map(|group| group[0].clone())
        .collect()
}

/// Writes `path` with `/` between its parts, unless it is empty or may lead out of its folder.
pub(crate) fn plain_path(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(part) => parts.push(part.to_str()?),
            Component::CurDir => {}
            _ => return None,
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}

fn last_part(path: &str) -> &str {
    path.trim_end_matches(SEPARATORS).rsplit(SEPARATORS).next().unwrap_or_default()
}

/// The form of a stored `word` that works in `source`, which holds these `copies`.
///
/// An absolute path has lost its folders, and becomes the name alone. So does a path out of the study
/// file's folder, if it was copied. A name that `is_program` is looked up as usual unless it was copied.
pub(crate) fn portable_word(word: &str, is_program: bool, copies: &[String]) -> String {
    let name = last_part(word);
    let is_copied = copies.iter().any(|copy| Path::new(copy).starts_with(name) && !name.is_empty());
    if !(is_redacted(word) || is_copied && plain_path(word).is_none()) {
        word.to_owned()
    } else if is_program && is_copied {
        format!("./{name}")
    } else {
        name.to_owned()
    }
}

/// The stored `text` of a study file, with each [`portable_word`] in its commands and its `file` keys.
pub(crate) fn portable_text(text: &str, copies: &[String]) -> String {
    let mut text = text.to_owned();
    let mut pending =
        vec![(String::new(), 0, toml::Value::Table(text.parse().unwrap_or_default()))];
    while let Some((key, position, value)) = pending.pop() {
        match value {
            toml::Value::Table(table) => {
                pending.extend(table.into_iter().map(|(key, value)| (key, 0, value)));
            }
            toml::Value::Array(items) => {
                pending
                    .extend(items.into_iter().zip(0..).map(|(item, at)| (key.clone(), at, item)));
            }
            toml::Value::String(word) if ["command", "file", "files"].contains(&&*key) => {
                let portable = portable_word(&word, key == "command" && position == 0, copies);
                for quote in ['"', '\''] {
                    let quoted = |word: &str| format!("{quote}{word}{quote}");
                    text = text.replace(&quoted(&word), &quoted(&portable));
                }
            }
            _ => {}
        }
    }
    text
}
