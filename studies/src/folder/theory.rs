//! `theory.json`, which keeps a run's theory so that a report needs neither the data models nor the estimators.

use std::path::Path;
use std::{fs, io};

use crate::error::{Result, StudyError, StudyErrorKind};
use crate::files::write_atomically;
use crate::theory_record::CellTheory;

const THEORY_FILE: &str = "theory.json";

/// The theory in `folder`, which is empty if its run has none.
pub(super) fn read(folder: &Path) -> Result<Vec<CellTheory>> {
    let path = folder.join(THEORY_FILE);
    match fs::read(&path) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| {
            let fault = format!(
                "is damaged: {error}; delete it and repeat the run's command, which writes \
                    it again"
            );
            StudyError::about_path(StudyErrorKind::Unreadable, &path, &fault)
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(StudyError::io("read", &path, &error)),
    }
}

/// Replaces the theory in `folder` by that of these `cells`, or removes it if there are none.
pub(super) fn write(folder: &Path, cells: &[CellTheory]) -> Result<()> {
    let path = folder.join(THEORY_FILE);
    let outcome = match cells {
        [] if path.exists() => fs::remove_file(&path),
        [] => Ok(()),
        _ => write_atomically(&path, |out| {
            serde_json::to_writer(&mut *out, cells)?;
            writeln!(out)
        }),
    };
    outcome.map_err(|error| StudyError::io("write", &path, &error))
}
