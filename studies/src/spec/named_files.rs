//! Finds the files that a study file names: its scripts, its saved models and its `files`.

use std::fs;
use std::path::Path;

use latentkit_estimators::model_format;

use super::resolver::Resolver;
use crate::design::Cell;
use crate::error::Result;
use crate::models::saved::{MODEL_FILE, model_path};
use crate::source_files::{SourceFile, has_absolute_interpreter};

/// A saved model of an earlier format holds some rows' scores, and is not fit to be shared.
const FIRST_SHAREABLE_MODEL_VERSION: u64 = 3;

impl Resolver<'_> {
    /// The files that a run of these `cells` copies. An entry of `files` that is no file is an error.
    pub(super) fn named_files(&self, cells: &[Cell]) -> Result<Vec<SourceFile>> {
        let file = self.file;
        let folder = self.source.folder.as_deref().unwrap_or(Path::new("."));
        let estimators = file.estimator.iter().chain(&file.reference);
        let scenarios = file.scenario.iter().chain([&file.common]);
        let commands = estimators
            .filter_map(|entry| entry.command.as_ref())
            .chain(scenarios.filter_map(|entry| entry.command.as_ref()))
            .chain(file.metric.iter().map(|entry| &entry.command));
        let mut files: Vec<SourceFile> = Vec::new();
        for command in commands {
            for (position, word) in command.iter().enumerate() {
                let named = SourceFile::new(folder, word, true);
                let is_interpreter = position == 0 && has_absolute_interpreter(command, folder);
                files.extend((named.is_script() && !is_interpreter).then_some(named));
            }
        }

        let mut models: Vec<String> =
            cells.iter().filter_map(|cell| model_path(&cell.model, &cell.parameters)).collect();
        models.sort();
        models.dedup();
        files.extend(models.iter().filter_map(|path| shareable_model(folder, path)));

        for word in &file.files {
            let named = SourceFile::new(folder, word, true);
            if !named.origin.is_file() {
                let fault =
                    format!("`{word}` is not a file; give its path from the study file's folder");
                return Err(self.source.error(&["files"], &fault));
            }
            files.push(named);
        }
        Ok(files)
    }
}

/// The saved model at `path`, which may be its folder, unless it is of an early format.
fn shareable_model(folder: &Path, path: &str) -> Option<SourceFile> {
    let mut model = SourceFile::new(folder, path, false);
    if model.origin.is_dir() {
        model.origin.push(MODEL_FILE);
        model.name = format!("{}/{MODEL_FILE}", model.name).trim_start_matches("./").to_owned();
    }
    let contents = model_format::open(&fs::read(&model.origin).ok()?).ok()?;
    (contents["format_version"].as_u64()? >= FIRST_SHAREABLE_MODEL_VERSION).then_some(model)
}
