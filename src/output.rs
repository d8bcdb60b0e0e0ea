//! Writes result files atomically, and checks that their folder holds nothing that would be
//! overwritten.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use latentkit_estimators::faer::MatRef;
use latentkit_estimators::{Error, ErrorKind, Result};
use latentkit_studies::files::{
    TEMPORARY_PREFIX, escape_formula, is_bad_path, is_ignorable_file, number_text,
    write_atomically, write_records,
};

use crate::figure::Figure;

/// A folder for results. Each file in it is written completely or not at all.
pub(crate) struct OutputFolder {
    path: PathBuf,
}

impl OutputFolder {
    /// Opens or creates a folder, and fails unless it is empty, so that no earlier result and no
    /// input can be replaced.
    ///
    /// It also checks that the folder is writable. Call it before the work, to fail early.
    pub(crate) fn claim(path: &Path) -> Result<Self> {
        let failed = |error: io::Error| file_error("write to the folder", path, &error);
        let folder = Self::open(path)?;
        let mut names =
            fs::read_dir(path).map_err(failed)?.flatten().map(|entry| entry.file_name());
        if let Some(name) = names.find(|name| !is_ignorable_file(&name.to_string_lossy())) {
            let detail = format!(
                "{} already contains files ({}), and they will not be replaced; choose a new or empty folder",
                path.display(),
                name.display()
            );
            return Err(Error::new(ErrorKind::Path, detail));
        }
        tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(path).map_err(failed)?;
        Ok(folder)
    }

    /// Opens or creates a folder that may hold files, for results that are derived from others and may be replaced.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)
            .map_err(|error| file_error("write to the folder", path, &error))?;
        Ok(Self { path: path.to_owned() })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the file `name` with the bytes that `fill` produces.
    pub(crate) fn write_with(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.path.join(name);
        write_atomically(&path, fill).map_err(|error| file_error("write", &path, &error))
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.write_with(name, |out| out.write_all(contents.as_ref()))
    }

    /// Writes `stem`.csv: the `header`, and then for each row `i` the text fields `labels(i)`
    /// followed by row `i` of `values`.
    pub(crate) fn write_csv(
        &self,
        stem: &str,
        header: &[impl AsRef<str>],
        labels: impl Fn(usize) -> Vec<String>,
        values: MatRef<'_, f64>,
    ) -> Result<()> {
        self.write_with(&format!("{stem}.csv"), |out| write_csv(out, header, labels, values))
    }

    /// Writes `stem`.svg, `stem`.pdf and `stem`.png.
    pub(crate) fn write_figure(&self, stem: &str, figure: &Figure) -> Result<()> {
        self.write(&format!("{stem}.svg"), figure.svg())?;
        self.write(&format!("{stem}.pdf"), figure.pdf()?)?;
        self.write(&format!("{stem}.png"), figure.png()?)
    }

    /// Writes `stem`.tex, and the points that it reads.
    pub(crate) fn write_pgfplots(&self, stem: &str, figure: &Figure) -> Result<()> {
        let pgfplots = figure.pgfplots(stem)?;
        self.write(&pgfplots.points_name, pgfplots.points)?;
        self.write(&format!("{stem}.tex"), pgfplots.source)
    }
}

/// A chain of symbolic links is followed this far, as Linux does.
const MAX_LINKS: usize = 40;

/// Atomically replaces the file at `path`. If that is a symbolic link, its target is replaced and the link stays.
///
/// A device or a pipe is written to directly.
pub(crate) fn replace_contents(path: &Path, contents: &[u8]) -> io::Result<()> {
    match fs::metadata(path) {
        // A device or a pipe cannot be replaced.
        Ok(metadata) if !metadata.is_file() => return fs::write(path, contents),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut file = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&file) else { break };
        file.pop();
        file.push(target);
    }
    write_atomically(&file, |out| out.write_all(contents))
}

/// Makes the error for a failure to `action` ("read", "write") `path`. Its kind tells a wrong path from a system fault.
pub(crate) fn file_error(action: &str, path: &Path, error: &io::Error) -> Error {
    let kind = if is_bad_path(error) { ErrorKind::Path } else { ErrorKind::System };
    Error::new(kind, format!("cannot {action} {}: {error}", path.display()))
}

/// Writes a CSV table whose row `i` has the text fields `labels(i)`, followed by row `i` of `values`.
///
/// Text is escaped so that a spreadsheet does not take it for a formula. Numbers read back to the same
/// bits, and one that is not finite is left blank.
pub(crate) fn write_csv(
    out: &mut dyn Write,
    header: &[impl AsRef<str>],
    labels: impl Fn(usize) -> Vec<String>,
    values: MatRef<'_, f64>,
) -> io::Result<()> {
    let header = header.iter().map(|name| escape_formula(name.as_ref()).into_owned()).collect();
    let record = |i: usize| {
        let mut fields: Vec<String> =
            labels(i).iter().map(|label| escape_formula(label).into_owned()).collect();
        fields.extend(
            values.row(i).iter().map(|&y| number_text(if y.is_finite() { y } else { f64::NAN })),
        );
        fields
    };
    write_records(out, std::iter::once(header).chain((0..values.nrows()).map(record)))
}
