//! Changes to a study as written.

/// Changes to a study as written. Each field is an option of the same name in the command line and in Python.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Overrides {
    /// Use the study's small version.
    pub quick: bool,
    /// The sample sizes of every scenario.
    pub sizes: Option<Vec<usize>>,
    /// The replicates of every scenario.
    pub replicates: Option<usize>,
    /// The (column, value) pairs of the rows to keep. A column given twice keeps both values.
    pub only: Vec<(String, String)>,
    /// The seed that all others derive from.
    pub seed: Option<u64>,
    /// Store every estimate of each fit, and not only those of true values.
    pub keep_estimates: bool,
}

impl Overrides {
    /// The command-line arguments that run `study` with these changes. A manifest stores them. They
    /// include `--allow-commands` if `allow_commands` is set.
    #[doc(hidden)]
    pub fn command(&self, study: &str, allow_commands: bool) -> Vec<String> {
        let mut words = ["study", "run", study].map(str::to_owned).to_vec();
        words.extend(self.quick.then(|| "--quick".to_owned()));
        if let Some(sizes) = &self.sizes {
            let sizes: Vec<String> = sizes.iter().map(usize::to_string).collect();
            words.extend(["--sizes".to_owned(), sizes.join(",")]);
        }
        if let Some(replicates) = self.replicates {
            words.extend(["--replicates".to_owned(), replicates.to_string()]);
        }
        if let Some(seed) = self.seed {
            words.extend(["--seed".to_owned(), seed.to_string()]);
        }
        for (column, value) in &self.only {
            words.extend(["--only".to_owned(), format!("{column}={value}")]);
        }
        words.extend(self.keep_estimates.then(|| "--keep-estimates".to_owned()));
        words.extend(allow_commands.then(|| "--allow-commands".to_owned()));
        words
    }

    /// Whether `only` filters on `column`.
    pub(super) fn filters_on(&self, column: &str) -> bool {
        self.only.iter().any(|(name, _)| name == column)
    }
}
