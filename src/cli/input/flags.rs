//! The flags that `fit`, `rank`, `transform` and `compare` share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};

use crate::cli::failure::{Failure, Outcome};
use crate::table::{Decimal, Options, Separator};
use crate::{Catalogue, Context, Estimator, Settings};

/// How a text file is laid out.
#[derive(clap::Args)]
#[command(next_help_heading = "Reading (guessed unless given)")]
pub(crate) struct Dialect {
    /// What stands between fields: comma, semicolon, tab, bar or space
    #[arg(long, value_name = "NAME", value_parser = separator)]
    separator: Option<Separator>,
    /// The decimal mark
    #[arg(long, value_name = "MARK", value_parser = PossibleValuesParser::new(["point", "comma"])
        .map(|mark| if mark == "point" { Decimal::Point } else { Decimal::Comma }))]
    decimal: Option<Decimal>,
    /// Whether the columns have names
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// Another spelling of a missing cell, such as -99 (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
}

fn separator(text: &str) -> Result<Separator, String> {
    let text = if text == "\\t" { "\t" } else { text };
    let is_named = |known: &Separator| text == known.name() || text.as_bytes() == [known.byte()];
    let found = Separator::ALL.into_iter().find(is_named);
    found.ok_or_else(|| "the choices are comma, semicolon, tab, bar and space".to_owned())
}

impl Dialect {
    pub(crate) fn options(&self) -> Options {
        Options {
            separator: self.separator,
            decimal: self.decimal,
            header: self.header,
            missing: self.missing.clone(),
            ..Options::default()
        }
    }
}

/// The data file, which of its rows and columns count, and their weights.
#[derive(clap::Args)]
pub(crate) struct DataFile {
    /// A table with one observation a row: delimited text, a .npy array, or - for standard input
    #[arg(value_name = "DATA")]
    pub path: PathBuf,
    /// A table of cell weights, of the data's shape
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,
    /// Leave out the rows that have a missing cell; their scores are blank
    #[arg(long)]
    pub drop_incomplete: bool,
    #[command(flatten)]
    pub dialect: Dialect,
    /// Pass over the first N lines of DATA
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// The column that labels the rows, or `none` to take no column for an id
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// Use only these columns: names, positions and ranges, as in age,x1:x9,12
    #[arg(long, value_name = "LIST")]
    columns: Vec<String>,
    /// Leave out these columns
    #[arg(long, value_name = "LIST")]
    drop: Vec<String>,
}

impl DataFile {
    pub(crate) fn options(&self) -> Options {
        Options {
            skip: self.skip,
            id: self.id.clone(),
            columns: self.columns.clone(),
            drop: self.drop.clone(),
            ..self.dialect.options()
        }
    }
}

/// The labels of a supervised fit.
#[derive(clap::Args, Default)]
pub(crate) struct TargetFile {
    /// A table of labels, one column a task, for the supervised estimators
    #[arg(long = "targets", id = "targets", value_name = "FILE")]
    pub path: Option<PathBuf>,
    /// Use only these columns of the targets. They are left out of DATA if it is the same file
    #[arg(
        long = "target-columns",
        id = "target_columns",
        value_name = "LIST",
        requires = "targets"
    )]
    pub columns: Vec<String>,
}

/// The estimator, and how it is run.
#[derive(clap::Args)]
pub(crate) struct Method {
    /// The estimator; `latentkit estimators` lists them
    estimator: String,
    /// A setting of the estimator (repeatable); `latentkit estimators NAME` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Divide each column by its standard deviation first
    #[arg(long)]
    pub standardize: bool,
    /// The seed of every random choice
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Threads to use; 0 is all cores. Results do not depend on it
    #[arg(long, value_name = "T", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=1024))]
    threads: u16,
}

impl Method {
    /// The estimator with the user's settings. `implied` ones are true, where it has them and none is given.
    pub(crate) fn build(
        &self,
        estimators: &Catalogue,
        implied: &[&str],
    ) -> Outcome<Arc<dyn Estimator>> {
        let known = estimators.get(&self.estimator)?.settings();
        let implied = implied.iter().copied().chain(self.standardize.then_some("correlation"));
        let implied = implied.filter(|name| known.get(name).is_some());
        let mut settings = implied.fold(Settings::default(), |all, name| all.with(name, "true"));
        for pair in &self.set {
            let (name, value) = pair.split_once('=').ok_or_else(|| {
                Failure::Input(format!("--set takes KEY=VALUE, and `{pair}` has no ="))
            })?;
            settings = match name.trim() {
                // A column's name is text even where it looks like a number.
                "offset" => settings.with("offset", &serde_json::Value::from(value).to_string()),
                name => settings.with(name, value.trim()),
            };
        }
        Ok(estimators.build(&self.estimator, &settings)?)
    }

    pub(crate) fn context(&self) -> Context {
        Context::default().with_seed(self.seed).with_threads(self.threads.into())
    }

    /// How many fits may be held in memory at once.
    pub(crate) fn workers(&self) -> usize {
        match self.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads.into(),
        }
    }
}
