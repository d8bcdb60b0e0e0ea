//! Writes a model to a file, and reads one back.

use std::fs;
use std::path::Path;

use latentkit_estimators::{Catalogue, Error, Result, memory};

use crate::model_file::Model;
use crate::output::{file_error, replace_contents};

/// Parsed JSON takes about this many bytes for each byte of its text.
const PARSED_BYTES_PER_BYTE: f64 = 8.0;

impl Model {
    /// Writes the model to `path` atomically. A symbolic link and a file's permissions are kept.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let json = self.to_json()?;
        replace_contents(path, json.as_bytes()).map_err(|error| file_error("write", path, &error))
    }

    /// Reads a saved model, or the `model.json` in the folder `path`.
    pub fn load(path: impl AsRef<Path>, estimators: &Catalogue) -> Result<Self> {
        let path = path.as_ref();
        let path = if path.is_dir() { &path.join("model.json") } else { path };
        let unreadable = |error| file_error("read", path, &error);
        let with_path =
            |error: Error| Error::new(error.kind(), format!("{}: {error}", path.display()));

        let size = fs::metadata(path).map_err(unreadable)?.len();
        memory::require(PARSED_BYTES_PER_BYTE * size as f64, || "reading it as a model".to_owned())
            .map_err(with_path)?;
        let bytes = fs::read(path).map_err(unreadable)?;
        Self::from_json(&bytes, estimators).map_err(with_path)
    }
}
