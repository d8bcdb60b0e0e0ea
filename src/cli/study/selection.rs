//! The arguments that say which study, and which part of it.

use std::path::{Path, PathBuf};

use latentkit_studies::{Overrides, Registry, Study};

use crate::cli::failure::Outcome;

#[derive(clap::Args)]
pub(crate) struct StudyChoice {
    /// The name of a built-in study (see `latentkit study list`), a study file, or the folder of an
    /// earlier run
    #[arg(value_name = "NAME|FILE.toml|DIR")]
    study: PathBuf,
    /// Use the study's reduced version, which runs in seconds
    #[arg(long)]
    pub quick: bool,
    /// The sample sizes. By default, the study's own sizes are used
    #[arg(long, value_name = "N,N,...", value_delimiter = ',', value_parser = parse_count)]
    sizes: Option<Vec<usize>>,
    /// The number of replicates. By default, the study's own number is used
    #[arg(long, value_name = "R", value_parser = parse_count)]
    replicates: Option<usize>,
    /// Keep only the part of the study in which COLUMN of replicates.csv equals VALUE, as in
    /// scenario=cosine. Repeat the option with the same column to keep several values
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = parse_filter)]
    only: Vec<(String, String)>,
    /// The random seed. By default, the study's own seed is used
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Allow the study to run the external programs named in its file. Use this only with a study
    /// file that you trust
    #[arg(long)]
    pub allow_commands: bool,
    /// Assume that your programs and their inputs have not changed since the stored results were
    /// computed, if latentkit cannot verify this
    #[arg(long)]
    pub assume_unchanged: bool,
    /// Store each fit's loadings, basis and other estimates in estimates.csv
    #[arg(long)]
    keep_estimates: bool,
}

/// Parses a whole number, which may also be written as `1_000_000` or `1e6`.
pub(crate) fn parse_count(text: &str) -> Result<usize, String> {
    let number = text.trim().replace('_', "").parse().ok();
    let count =
        number.filter(|number: &f64| number.fract() == 0.0 && (0.0..=1e15).contains(number));
    count.map(|number| number as usize).ok_or_else(|| "a whole number is needed".to_owned())
}

/// Parses `COLUMN=VALUE`.
pub(crate) fn parse_filter(text: &str) -> Result<(String, String), String> {
    let (column, value) =
        text.split_once('=').ok_or("write it as COLUMN=VALUE, such as scenario=cosine")?;
    Ok((column.to_owned(), value.to_owned()))
}

/// Loads the named study or the study file that `study` stands for.
pub(crate) fn load(study: &Path, registry: &Registry) -> Outcome<Study> {
    Ok(if Study::is_file(study) {
        Study::read(study, registry)
    } else {
        Study::named(&study.to_string_lossy(), registry)
    }?)
}

impl StudyChoice {
    /// Collects the flags that replace or restrict what the study file says.
    fn overrides(&self) -> Overrides {
        let mut overrides = Overrides::default();
        overrides.quick = self.quick;
        overrides.sizes.clone_from(&self.sizes);
        overrides.replicates = self.replicates;
        overrides.only.clone_from(&self.only);
        overrides.seed = self.seed;
        overrides.keep_estimates = self.keep_estimates;
        overrides
    }

    /// Loads the study, and applies the overrides.
    pub(super) fn study(&self, registry: &Registry) -> Outcome<Study> {
        Ok(load(&self.study, registry)?.with(&self.overrides())?)
    }

    /// The arguments that run this selection from the current folder.
    pub(super) fn command(&self) -> Vec<String> {
        self.overrides().command(&self.study.to_string_lossy(), self.allow_commands)
    }

    /// The arguments that run this selection, with a study file given by its absolute path.
    pub(super) fn command_from_any_folder(&self) -> Vec<String> {
        match std::path::absolute(&self.study) {
            Ok(path) if Study::is_file(&self.study) => {
                self.overrides().command(&path.to_string_lossy(), self.allow_commands)
            }
            _ => self.command(),
        }
    }
}
