//! Finds the line of a study file that a mistake is on.
//!
//! A place in the file is given as a *key path*: table keys and array indices from the root, such as
//! `["estimator", "0", "name"]`.

use std::path::PathBuf;

use toml::de::{DeTable, DeValue};

use crate::error::{StudyError, StudyErrorKind};

/// A study file's text, and where it came from.
#[derive(Clone)]
pub(crate) struct StudyText {
    pub text: String,
    /// The file's name in messages.
    pub origin: String,
    /// The folder where its outside programs run, or `None` for the current one.
    pub folder: Option<PathBuf>,
}

impl StudyText {
    /// The error for a mistake at `path`. If the file lacks that key, the line is that of its nearest ancestor.
    pub(super) fn error(&self, path: &[&str], message: &str) -> StudyError {
        let offset = self.offsets_along(path).last().copied().unwrap_or(0);
        self.error_at_offset(offset, message)
    }

    /// The error for a mistake at the first of `paths` that is in the file, or else at the last of them.
    pub(super) fn error_at_first(&self, paths: &[Vec<&str>], message: &str) -> StudyError {
        let exists = |path: &&Vec<&str>| self.offsets_along(path).len() == path.len();
        let path = paths.iter().find(exists).or(paths.last());
        self.error(path.map_or(&[], Vec::as_slice), message)
    }

    /// The error for a mistake at the byte `offset` of the text.
    pub(super) fn error_at_offset(&self, offset: usize, message: &str) -> StudyError {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        StudyError::new(StudyErrorKind::InvalidStudy, message).at_line(&self.origin, line)
    }

    /// The byte offset of the value at each step of `path`, for as many steps as exist in the file.
    fn offsets_along(&self, path: &[&str]) -> Vec<usize> {
        let mut offsets = Vec::new();
        let Ok(root) = DeTable::parse(&self.text) else { return offsets };
        let root = DeValue::Table(root.into_inner());
        let mut value = &root;
        for &key in path {
            let child = match value {
                DeValue::Array(items) => key.parse().ok().and_then(|index: usize| items.get(index)),
                _ => value.get(key),
            };
            let Some(child) = child else { break };
            offsets.push(child.span().start);
            value = child.get_ref();
        }
        offsets
    }
}
