//! The folder that a command writes its results to.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use latentkit_studies::internal::{
    UNFINISHED, number_text, spreadsheet_text, write_records, write_whole,
};

use crate::cli::failure::{Failure, Outcome};
use crate::faer::MatRef;
use crate::figure::Figure;

/// A folder for results. Its files are written whole or not at all.
pub(crate) struct OutputFolder {
    path: PathBuf,
}

impl OutputFolder {
    /// Takes a new or empty folder, so that no earlier result and no input can be replaced.
    ///
    /// Call it before the work, to fail early.
    pub(crate) fn claim(path: &Path) -> Outcome<Self> {
        let failed = |error: io::Error| Failure::file("write to the folder", path, &error);
        fs::create_dir_all(path).map_err(failed)?;
        let mut names =
            fs::read_dir(path).map_err(failed)?.flatten().map(|entry| entry.file_name());
        if let Some(name) = names.find(|name| !name.to_string_lossy().starts_with(UNFINISHED)) {
            return Err(Failure::Input(format!(
                "{} already holds files ({}), and they will not be replaced; give --out a new or empty folder",
                path.display(),
                name.display()
            )));
        }
        tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(path).map_err(failed)?;
        Ok(Self::existing(path))
    }

    /// The folder at `path`, for files that are derived from its others and may be written again.
    pub(crate) fn existing(path: &Path) -> Self {
        Self { path: path.to_owned() }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write_with(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Outcome {
        let path = self.path.join(name);
        write_whole(&path, fill).map_err(|error| Failure::file("write", &path, &error))
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Outcome {
        self.write_with(name, |out| out.write_all(contents.as_ref()))
    }

    /// Writes `stem`.svg, `stem`.pdf and `stem`.png.
    pub(crate) fn write_figure(&self, stem: &str, figure: &Figure) -> Outcome {
        let drawing = figure.draw();
        let failed = |cause: String| Failure::Other(format!("cannot draw {stem}: {cause}"));
        self.write(&format!("{stem}.svg"), drawing.svg())?;
        self.write(&format!("{stem}.pdf"), drawing.pdf().map_err(failed)?)?;
        self.write(&format!("{stem}.png"), drawing.png().map_err(failed)?)
    }
}

/// Writes CSV with `header`, and for each row of `values` its `labels` and then its numbers.
///
/// Text stays text in a spreadsheet, numbers read back to the same bits, and NaN is a blank.
pub(crate) fn write_csv(
    out: &mut dyn Write,
    header: &[impl AsRef<str>],
    labels: impl Fn(usize) -> Vec<String>,
    values: MatRef<'_, f64>,
) -> io::Result<()> {
    let text = |field: &str| spreadsheet_text(field).into_owned();
    let record = |i: usize| {
        labels(i)
            .iter()
            .map(|label| text(label))
            .chain(values.row(i).iter().copied().map(number_text))
            .collect()
    };
    write_records(
        out,
        [header.iter().map(|name| text(name.as_ref())).collect()]
            .into_iter()
            .chain((0..values.nrows()).map(record)),
    )
}
