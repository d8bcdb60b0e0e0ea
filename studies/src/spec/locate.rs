//! Finds the line of a study file that a mistake is on.

use std::ops::Range;
use std::path::PathBuf;

use toml::de::{DeTable, DeValue};

use crate::error::{StudyError, StudyErrorKind};

/// A study file's text, and where it came from.
#[derive(Clone)]
pub(crate) struct StudyText {
    pub text: String,
    /// Its name in messages.
    pub origin: String,
    /// Where its outside commands run; `None` for the current folder.
    pub folder: Option<PathBuf>,
}

impl StudyText {
    /// The error for a mistake at `path`, a chain of keys and list positions. If the chain breaks off,
    /// the line is that of its last link.
    pub(super) fn error(&self, path: &[&str], message: &str) -> StudyError {
        self.error_in(self.follow(path).0, message)
    }

    /// The error for a mistake at the first of `paths` that is in the file, or else at the last.
    pub(super) fn error_at_first(&self, paths: &[Vec<&str>], message: &str) -> StudyError {
        let found = paths.iter().find(|path| self.follow(path).1).or(paths.last());
        self.error(found.map_or(&[], Vec::as_slice), message)
    }

    pub(super) fn error_in(&self, span: Option<Range<usize>>, message: &str) -> StudyError {
        let before =
            span.map_or(&[][..], |span| &self.text.as_bytes()[..span.start.min(self.text.len())]);
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
        StudyError::new(StudyErrorKind::InvalidStudy, message).at_line(&self.origin, line)
    }

    /// The span of the deepest link of `path` that exists, and whether that is its end.
    fn follow(&self, path: &[&str]) -> (Option<Range<usize>>, bool) {
        let Ok(root) = DeTable::parse(&self.text) else {
            return (None, false);
        };
        let root = DeValue::Table(root.into_inner());
        let (mut value, mut span) = (&root, None);
        for &link in path {
            let next = match value {
                DeValue::Array(items) => {
                    link.parse().ok().and_then(|index: usize| items.get(index))
                }
                _ => value.get(link),
            };
            let Some(next) = next else {
                return (span, false);
            };
            (value, span) = (next.get_ref(), Some(next.span()));
        }
        (span, true)
    }
}
