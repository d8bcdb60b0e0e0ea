//! Files that are written whole or not at all, and text that is safe in them.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// How the names of files still being written begin.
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
        unless_unsupported(temporary.as_file().set_permissions(replaced.permissions()))?;
    }
    let mut writer = BufWriter::with_capacity(1 << 16, temporary.as_file());
    fill(&mut writer)?;
    unless_unsupported(writer.into_inner()?.sync_all())?;
    temporary.persist(path)?;
    Ok(())
}

/// Some network drives cannot be told to flush, and what was written stands all the same.
pub(crate) fn unless_unsupported(flushed: io::Result<()>) -> io::Result<()> {
    #[cfg(unix)]
    let refusals =
        [rustix::io::Errno::NOTSUP, rustix::io::Errno::NOTTY].map(|code| Some(code.raw_os_error()));
    #[cfg(not(unix))]
    let refusals: [Option<i32>; 0] = [];
    match flushed {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput)
                || refusals.contains(&error.raw_os_error()) =>
        {
            Ok(())
        }
        other => other,
    }
}

/// Whether a folder that holds only files like `name` is empty to its owner.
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

/// Whether `text` is written behind an apostrophe: if it looks like a formula, or like one already so written.
pub fn needs_apostrophe(text: &str) -> bool {
    looks_like_formula(text.trim_start_matches('\''))
}

/// `text` as a CSV field that stays text in a spreadsheet: what looks like a formula gets an apostrophe.
pub fn escape_formula(text: &str) -> Cow<'_, str> {
    if needs_apostrophe(text) { format!("'{text}").into() } else { text.into() }
}

/// The text that [`escape_formula`] made `field` of.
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

/// Writes CSV records whose fields are ready as they are.
pub fn write_records(
    out: &mut dyn Write,
    records: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for record in records {
        writer.write_record(record).map_err(|error| match error.into_kind() {
            // Kept as it is, so that a closed pipe or a full disk is still known as one.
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
