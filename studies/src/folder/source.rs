//! Writes the `source` of a run's folder: its study file, and copies of the files that this names.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Result, StudyError};
use crate::files::{ignore_unsupported, write_atomically};
use crate::manifest::Manifest;
use crate::redaction::without_folders;
use crate::source_files::{SOURCE_FOLDER, STUDY_FILE, SourceFile, portable_text};

/// Writes the study file of `manifest` and copies the `files`. If the run was started from these very
/// copies, they are left as their user wrote them.
pub(super) fn write(folder: &Path, manifest: &Manifest, files: &[SourceFile]) -> Result<()> {
    let path = prepare_place(folder, STUDY_FILE)?;
    if !fs::read_to_string(&path).is_ok_and(|text| without_folders(&text) == manifest.source) {
        let text = portable_text(&manifest.source, &manifest.files);
        write_atomically(&path, |out| out.write_all(text.as_bytes()))
            .map_err(|error| StudyError::io("write", &path, &error))?;
    }
    for SourceFile { name, origin, .. } in files {
        let path = prepare_place(folder, name)?;
        let mut original =
            File::open(origin).map_err(|error| StudyError::io("read", origin, &error))?;
        if path.canonicalize().ok() != origin.canonicalize().ok() {
            copy(&mut original, &path).map_err(|error| StudyError::io("write", &path, &error))?;
        }
    }
    Ok(())
}

/// The copies that `folder` holds of the files in its `manifest`. A link to a file elsewhere is none.
pub(super) fn copies_in(folder: &Path, manifest: &Manifest) -> Vec<SourceFile> {
    let Ok(folder) = folder.canonicalize() else { return Vec::new() };
    let source = folder.join(SOURCE_FOLDER);
    let is_inside = |file: &SourceFile| {
        file.origin.canonicalize().is_ok_and(|path| path.starts_with(&source) && path.is_file())
    };
    manifest
        .files
        .iter()
        .map(|name| SourceFile::new(&source, name, false))
        .filter(is_inside)
        .collect()
}

/// Copies `original` with its permissions, so that a script stays executable.
fn copy(original: &mut File, path: &Path) -> io::Result<()> {
    write_atomically(path, |out| io::copy(original, out).map(drop))?;
    ignore_unsupported(fs::set_permissions(path, original.metadata()?.permissions()))
}

/// Creates the folders that lead to the copy called `name`, and returns its path. A folder may come from
/// someone else, so a link among them is refused, and nothing is written outside it.
fn prepare_place(folder: &Path, name: &str) -> Result<PathBuf> {
    let mut path = folder.join(SOURCE_FOLDER);
    for part in name.split('/') {
        if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::create_dir(&path)
                .map_err(|error| StudyError::io("create the folder", &path, &error))?;
        }
        path.push(part);
    }
    Ok(path)
}
