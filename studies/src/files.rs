//! Atomic writes, and the text of CSV fields.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// The prefix of the name of a file that is still being written.
pub const TEMPORARY_PREFIX: &str = ".unfinished-";

/// Writes `path` through a temporary file beside it, so that it is never seen half written.
pub fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    // Temporary files are private by default, and results should follow the umask.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let temporary = builder.prefix(TEMPORARY_PREFIX).tempfile_in(folder)?;
    // A file that its owner made private stays so, and is so before anything is written.
    if let Some(replaced) = path.symlink_metadata().ok().filter(|found| found.is_file())
        && replaced.permissions() != temporary.as_file().metadata()?.permissions()
    {
        ignore_unsupported(temporary.as_file().set_permissions(replaced.permissions()))?;
    }
    let mut writer = BufWriter::with_capacity(1 << 16, temporary.as_file());
    fill(&mut writer)?;
    ignore_unsupported(writer.into_inner()?.sync_all())?;
    temporary.persist(path)?;
    Ok(())
}

/// Treats an operation that the file system does not support as a success. Some network drives cannot
/// sync or change permissions, and what was written stands all the same.
pub(crate) fn ignore_unsupported(result: io::Result<()>) -> io::Result<()> {
    #[cfg(unix)]
    let unsupported_codes =
        [rustix::io::Errno::NOTSUP, rustix::io::Errno::NOTTY].map(|code| Some(code.raw_os_error()));
    #[cfg(not(unix))]
    let unsupported_codes: [Option<i32>; 0] = [];
    match result {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
                || unsupported_codes.contains(&error.raw_os_error()) =>
        {
            Ok(())
        }
        other => other,
    }
}

/// Whether `name` is a temporary file or one that a file manager leaves, so that a folder with only such
/// files counts as empty.
pub fn is_ignorable_file(name: &str) -> bool {
    name.starts_with(TEMPORARY_PREFIX)
        || name.starts_with("._")
        || [".DS_Store", "Thumbs.db", "desktop.ini"].contains(&name)
}

/// Whether a spreadsheet would take `text` for a formula.
pub fn looks_like_formula(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && !text.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Whether `text`, after any leading apostrophes, looks like a spreadsheet formula and so must be
/// escaped.
pub fn needs_apostrophe(text: &str) -> bool {
    looks_like_formula(text.trim_start_matches('\''))
}

/// Escapes `text` with a leading apostrophe if a spreadsheet would otherwise evaluate it.
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    if needs_apostrophe(text) { format!("'{text}").into() } else { text.into() }
}

/// The inverse of [`escape_formula`].
pub(crate) fn unescape_formula(field: &str) -> &str {
    field.strip_prefix('\'').filter(|rest| needs_apostrophe(rest)).unwrap_or(field)
}

/// The shortest text that reads back to the same bits. NaN is a blank.
pub fn number_text(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => String::new(),
        size if size == 0.0 || (1e-5..1e16).contains(&size) => value.to_string(),
        _ => format!("{value:e}"),
    }
}

/// A CSV file whose records are made as it is written.
pub struct CsvFile<'a> {
    /// The file's name, with its extension.
    pub name: &'static str,
    records: Box<dyn Iterator<Item = Vec<String>> + 'a>,
}

impl<'a> CsvFile<'a> {
    /// The file `name`, with this `header` and then these `records`.
    pub fn new(
        name: &'static str,
        header: Vec<String>,
        records: impl Iterator<Item = Vec<String>> + 'a,
    ) -> Self {
        Self { name, records: Box::new([header].into_iter().chain(records)) }
    }

    /// Writes the file's contents to `out`.
    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        write_records(out, self.records)
    }
}

/// Writes CSV records. It quotes fields as needed, and does not escape formulas.
pub fn write_records(
    out: &mut dyn Write,
    records: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for record in records {
        writer.write_record(record).map_err(|error| match error.into_kind() {
            // The error is passed on, so that a closed pipe or a full disk is still known as one.
            csv::ErrorKind::Io(error) => error,
            _ => io::Error::other("the records differ in length"),
        })?;
    }
    writer.flush()
}

/// Whether the fault lies with the path that the user gave, and not with the machine.
pub fn is_bad_path(error: &io::Error) -> bool {
    use io::ErrorKind as Kind;
    matches!(
        error.kind(),
        Kind::NotFound
            | Kind::PermissionDenied
            | Kind::AlreadyExists
            | Kind::NotADirectory
            | Kind::IsADirectory
            | Kind::ReadOnlyFilesystem
            | Kind::InvalidData
            | Kind::InvalidFilename
    )
}
