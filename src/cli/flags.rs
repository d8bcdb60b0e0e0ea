//! The flags that `fit`, `rank`, `transform` and `compare` share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use latentkit_estimators::{
    Absent, Accepts, Catalogue, Context, Domain, Error, ErrorKind, Estimator, Rotation, Settings,
};

use super::failure::{Failure, Outcome};
use super::terminal;
use crate::model_file::Model;
use crate::pipeline::{Counts, Source};
use crate::table::{Decimal, Options, Separator, levels_in};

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
    /// The encoding of text, such as windows-1251, if it is guessed wrongly
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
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
            encoding: self.encoding.clone(),
            ..Options::default()
        }
    }
}

/// The data file, which of its rows and columns count, and their weights.
#[derive(clap::Args)]
pub(crate) struct DataFile {
    /// A table with one observation a row: text (perhaps gzipped), .xlsx, .npy, Matrix Market, a 10x folder, or - for standard input
    #[arg(value_name = "DATA")]
    pub path: PathBuf,
    /// A table of cell weights, of the data's shape
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Leave out the rows that have a missing cell; their scores are blank
    #[arg(long)]
    drop_incomplete: bool,
    /// Take the values as they stand, though they look like a code for missing cells, a covariance matrix or another mistake
    #[arg(long)]
    as_is: bool,
    #[command(flatten)]
    dialect: Dialect,
    /// The sheet of a workbook, by name or position. Any file may be given as FILE#SHEET too
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// DATA has a variable in each row
    #[arg(long)]
    transpose: bool,
    /// DATA has a line for each cell, in these three columns
    #[arg(long, value_name = "ROW,COLUMN,VALUE", value_parser = three_columns, conflicts_with = "id")]
    long: Option<[String; 3]>,
    /// What a cell that is not listed is [default: zero in Matrix Market; under --long missing, unless counts list no zero]
    #[arg(long, value_name = "zero|missing", hide_possible_values = true, value_parser = PossibleValuesParser::new(["zero", "missing"])
        .map(|word| if word == "zero" { Absent::Zero } else { Absent::Missing }))]
    absent: Option<Absent>,
    /// Answers in words from lowest to highest, as in Never,Rarely,Often (repeatable, for several scales)
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    levels: Vec<String>,
    /// The types of feature to read from a 10x sample, or `all` [default: Gene Expression]
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    features: Vec<String>,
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

fn three_columns(text: &str) -> Result<[String; 3], String> {
    let names: Vec<String> = text.split(',').map(str::to_owned).collect();
    names.try_into().map_err(|_| "give three columns, such as user,item,rating".to_owned())
}

impl DataFile {
    pub(crate) fn options(&self) -> Options {
        let (columns, drop) = (self.columns.clone(), self.drop.clone());
        Options {
            skip: self.skip,
            id: self.id.clone(),
            sheet: self.sheet.clone(),
            transpose: self.transpose,
            long: self.long.clone(),
            absent: self.absent,
            levels: self.levels.iter().map(|list| levels_in(list)).collect(),
            features: self.features.clone(),
            columns,
            drop,
            ..self.dialect.options()
        }
    }

    pub(crate) fn source(&self) -> Source<'static> {
        let source = Source::new(&self.path)
            .reading(self.options())
            .drop_incomplete(self.drop_incomplete)
            .as_is(self.as_is);
        self.weights.iter().fold(source, Source::with_weights)
    }
}

/// The estimator, and how it is run.
#[derive(clap::Args)]
pub(crate) struct EstimatorFlags {
    /// The estimator; `latentkit estimators` lists them
    estimator: String,
    /// A setting of the estimator (repeatable); `latentkit estimators NAME` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Divide each column by its standard deviation first
    #[arg(long)]
    standardize: bool,
    /// Scale each row of counts to the same total first, 10000 unless given
    #[arg(long, value_name = "TOTAL", num_args = 0..=1, require_equals = true, default_missing_value = "10000")]
    scale_totals: Option<f64>,
    /// Take log(1 + x) of counts, after any scaling
    #[arg(long)]
    log1p: bool,
    /// Keep the N columns of the greatest variance, after any scaling and logarithm
    #[arg(long, value_name = "N")]
    most_variable: Option<usize>,
    /// A column that says how many times each row counts
    #[arg(long, value_name = "COLUMN")]
    frequencies: Option<String>,
    /// The seed of every random choice
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Threads to use; 0 is all cores. Results do not depend on it
    #[arg(long, value_name = "T", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=1024))]
    threads: u16,
}

/// A flag, whether it was given, and what an estimator must accept for it.
pub(crate) type Demand = (&'static str, bool, fn(Accepts) -> bool);

impl EstimatorFlags {
    /// The estimator with the user's settings. One that cannot meet a demand is refused before any file is read.
    pub(crate) fn build(
        &self,
        estimators: &Catalogue,
        (file, source): (&DataFile, &Source<'_>),
        rotation: Option<Rotation>,
        demands: &[Demand],
    ) -> Outcome<Arc<dyn Estimator>> {
        let (name, mut settings) = (&self.estimator, Settings::default());
        let described = estimators.get(name)?.describe();
        for pair in &self.set {
            let (key, text) = pair.split_once('=').ok_or_else(|| {
                Failure::Input(format!("--set takes KEY=VALUE, and `{pair}` has no ="))
            })?;
            settings = match described.iter().find(|setting| setting.name == key.trim()) {
                Some(setting) => settings.overridden_by(&setting.parse(text)),
                None => settings.with(key.trim(), text),
            };
        }
        let estimator = Model::estimator_for(estimators, (name, &settings), source, rotation)?;
        let own: [Demand; 2] = [
            ("--weights", file.weights.is_some(), |accepts| accepts.weights),
            ("--standardize", self.standardize, |accepts| accepts.domain == Domain::Real),
        ];
        match own
            .iter()
            .chain(demands)
            .find(|(_, given, takes)| *given && !takes(estimator.accepts()))
        {
            Some((flag, _, takes)) => Err(Failure::Input(format!(
                "`{name}` does not take {flag}; these do: {}",
                able(estimators, *takes)
            ))),
            None => Ok(estimator),
        }
    }

    /// The tables of `file`, to be prepared as these flags say.
    pub(crate) fn source(&self, file: &DataFile) -> Source<'static> {
        let counts = Counts {
            total: self.scale_totals,
            log1p: self.log1p,
            most_variable: self.most_variable,
        };
        self.frequencies
            .iter()
            .fold(file.source().counts(counts).standardize(self.standardize), |source, column| {
                source.with_frequencies(column)
            })
    }

    pub(crate) fn context(&self) -> Context {
        terminal::context().with_seed(self.seed).with_threads(self.threads.into())
    }
}

/// The names of the estimators that accept something.
fn able(estimators: &Catalogue, accept: fn(Accepts) -> bool) -> String {
    let able = estimators.iter().filter(|estimator| accept(estimator.accepts()));
    able.map(Estimator::name).collect::<Vec<_>>().join(", ")
}

/// The failure of a fit. Where cells are missing, it names the estimators that take them.
pub(crate) fn failure_to_fit(error: Error, estimators: &Catalogue) -> Failure {
    match (error.kind(), error.into()) {
        (ErrorKind::MissingCells, Failure::Input(message)) => {
            let able = able(estimators, |accepts| accepts.missing);
            Failure::Input(format!("{message}, and these take missing cells: {able}"))
        }
        (_, failure) => failure,
    }
}
