//! Changes to a study as written.

/// Changes to a study as written: the command line's `--quick`, `--sizes`, `--replicates`, `--only` and `--seed`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overrides {
    /// Use the study's small version.
    pub quick: bool,
    /// The sample sizes of every scenario.
    pub sizes: Option<Vec<usize>>,
    /// The replicates of every scenario.
    pub replicates: Option<usize>,
    /// (column, value) pairs to keep. A column given twice keeps both values.
    pub only: Vec<(String, String)>,
    /// The seed.
    pub seed: Option<u64>,
    /// Store every estimate of each fit, and not only those of true values.
    pub keep_estimates: bool,
}

impl Overrides {
    /// The words after the program's name that run `study` with these changes.
    #[doc(hidden)]
    pub fn command(&self, study: &str, allow_commands: bool) -> Vec<String> {
        let Self { quick, sizes, replicates, only, seed, keep_estimates } = self;
        let listed =
            |sizes: &Vec<usize>| sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        let valued = [
            ("--sizes", sizes.as_ref().map(listed)),
            ("--replicates", replicates.map(|count| count.to_string())),
            ("--seed", seed.map(|seed| seed.to_string())),
        ];
        let filters =
            only.iter().map(|(column, value)| ("--only", Some(format!("{column}={value}"))));
        let valued = valued.into_iter().chain(filters);
        let mut words = ["study", "run", study].map(str::to_owned).to_vec();
        words.extend(quick.then(|| "--quick".to_owned()));
        words.extend(valued.filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten());
        words.extend(keep_estimates.then(|| "--keep-estimates".to_owned()));
        words.extend(allow_commands.then(|| "--allow-commands".to_owned()));
        words
    }
}
