//! The flags that `fit`, `rank`, `transform` and `compare` share.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use latentkit_estimators::{Absent, Catalogue, Context, Settings};

use super::failure::{Failure, Outcome};
use super::terminal;
use crate::pipeline::{Counts, Source};
use crate::table::{Decimal, Options, Separator, levels_in};

/// The dialect of a text file.
#[derive(clap::Args)]
#[command(next_help_heading = "File format (detected automatically unless given)")]
pub(super) struct Dialect {
    /// The field separator: comma, semicolon, tab, bar or space
    #[arg(long, value_name = "NAME", value_parser = parse_separator)]
    separator: Option<Separator>,
    /// The decimal mark that the numbers use
    #[arg(long, value_name = "MARK", value_parser = PossibleValuesParser::new(["point", "comma"])
        .map(|mark| if mark == "point" { Decimal::Point } else { Decimal::Comma }))]
    decimal: Option<Decimal>,
    /// Whether the table has a header line with the names of the columns
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// An additional code for a missing value, such as -99. Repeat the option to give several codes
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    missing: Vec<String>,
    /// The text encoding of the file, such as windows-1251
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

/// Finds a separator by its name or by its character. `\t` is a tab.
fn parse_separator(text: &str) -> Result<Separator, String> {
    let text = if text == "\\t" { "\t" } else { text };
    let is_named = |known: &Separator| text == known.name() || text.as_bytes() == [known.byte()];
    let found = Separator::ALL.into_iter().find(is_named);
    found.ok_or_else(|| "the choices are comma, semicolon, tab, bar and space".to_owned())
}

impl Dialect {
    /// The reader's options for these flags.
    pub(super) fn options(&self) -> Options {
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
pub(super) struct DataFlags {
    /// The data, with one observation in each row. It can be delimited text such as CSV (which may
    /// be gzipped), an .xlsx workbook, a .npy array, a Matrix Market file or a 10x Genomics folder.
    /// Give - to read standard input
    #[arg(value_name = "DATA")]
    pub path: PathBuf,
    /// A table of the same shape as the data, with a weight for each cell
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Exclude every row that has a missing value. The scores of these rows are left blank
    #[arg(long)]
    drop_incomplete: bool,
    /// Skip the checks for likely mistakes, such as values that look like a missing-value code or
    /// data that looks like a covariance matrix
    #[arg(long)]
    as_is: bool,
    #[command(flatten)]
    dialect: Dialect,
    /// The sheet to read from a workbook, by name or position. You can also name the sheet of any
    /// input file by writing FILE#SHEET
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Read DATA with one variable in each row and one observation in each column
    #[arg(long)]
    transpose: bool,
    /// Read DATA in long format, with one line for each cell. Name the three columns that give the
    /// cell's row, its column and its value
    #[arg(long, value_name = "ROW,COLUMN,VALUE", value_parser = parse_long_columns, conflicts_with = "id")]
    long: Option<[String; 3]>,
    /// Whether a cell that the file does not list is zero or missing. In a Matrix Market file, the
    /// default is zero. With --long, the default is missing, unless a count model finds no 0 in the
    /// file, or a binary model finds only ones
    #[arg(long, value_name = "zero|missing", hide_possible_values = true, value_parser = PossibleValuesParser::new(["zero", "missing"])
        .map(|word| if word == "zero" { Absent::Zero } else { Absent::Missing }))]
    absent: Option<Absent>,
    /// The order of answers that are given in words, from lowest to highest, as in
    /// Never,Rarely,Often. Repeat the option if the items use several response scales
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    levels: Vec<String>,
    /// The feature types to read from a 10x Genomics sample, or `all` [default: Gene Expression]
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    features: Vec<String>,
    /// Skip the first N lines of DATA
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// The column that identifies the rows, or `none` if there is no such column. By default, it is
    /// detected from the file
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// Use only these columns, given as names, positions or ranges, as in age,x1:x9,12
    #[arg(long, value_name = "LIST")]
    columns: Vec<String>,
    /// Exclude these columns, given as names, positions or ranges
    #[arg(long, value_name = "LIST")]
    drop: Vec<String>,
}

/// Splits the argument of `--long` into its three column names.
fn parse_long_columns(text: &str) -> Result<[String; 3], String> {
    let names: Vec<String> = text.split(',').map(str::to_owned).collect();
    names.try_into().map_err(|_| "give three columns, such as user,item,rating".to_owned())
}

impl DataFlags {
    /// The reader's options for these flags.
    pub(super) fn options(&self) -> Options {
        Options {
            skip: self.skip,
            id: self.id.clone(),
            sheet: self.sheet.clone(),
            transpose: self.transpose,
            long: self.long.clone(),
            absent: self.absent,
            levels: self.levels.iter().map(|list| levels_in(list)).collect(),
            features: self.features.clone(),
            columns: self.columns.clone(),
            drop: self.drop.clone(),
            ..self.dialect.options()
        }
    }

    /// The data and its weights, to be read as these flags say.
    pub(super) fn source(&self) -> Source<'static> {
        let source = Source::new(&self.path)
            .reading(self.options())
            .drop_incomplete(self.drop_incomplete)
            .as_is(self.as_is);
        match &self.weights {
            Some(path) => source.with_weights(path),
            None => source,
        }
    }
}

/// The estimator with its settings, the preprocessing of its data, and the seed.
#[derive(clap::Args)]
pub(super) struct EstimatorFlags {
    /// The name of the estimator. `latentkit estimators` lists the names
    #[arg(value_name = "ESTIMATOR")]
    pub name: String,
    /// Change a setting of the estimator. Repeat the option to change several. `latentkit
    /// estimators NAME` lists the settings and their defaults
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Divide each column by its standard deviation before fitting
    #[arg(long)]
    standardize: bool,
    /// Scale each row of counts to the same total before fitting. The total is 10000 unless you
    /// give another, as in --scale-totals=5000
    #[arg(long, value_name = "TOTAL", num_args = 0..=1, require_equals = true, default_missing_value = "10000")]
    scale_totals: Option<f64>,
    /// Replace each count x by log(1 + x). This is done after --scale-totals
    #[arg(long)]
    log1p: bool,
    /// Keep only the N columns with the largest variance. The variances are computed after
    /// --scale-totals and --log1p
    #[arg(long, value_name = "N")]
    most_variable: Option<usize>,
    /// A column of frequency weights, which says how many times each row counts
    #[arg(long, value_name = "COLUMN")]
    frequencies: Option<String>,
    /// The seed for all random numbers
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    threads: Threads,
}

impl EstimatorFlags {
    /// Parses the `--set` flags, each according to the type of its setting.
    pub(super) fn settings(&self, estimators: &Catalogue) -> Outcome<Settings> {
        let described = estimators.get(&self.name)?.describe();
        let mut settings = Settings::default();
        for pair in &self.set {
            let Some((key, text)) = pair.split_once('=') else {
                return Err(Failure::Input(format!(
                    "--set takes KEY=VALUE, and `{pair}` has no ="
                )));
            };
            settings = match described.iter().find(|setting| setting.name == key.trim()) {
                Some(setting) => settings.overridden_by(&setting.parse(text)),
                // The library refuses an unknown key, and suggests the nearest one.
                None => settings.with(key.trim(), text),
            };
        }
        Ok(settings)
    }

    /// The tables that `data` names, to be prepared as these flags say.
    pub(super) fn source(&self, data: &DataFlags) -> Source<'static> {
        let counts = Counts {
            total: self.scale_totals,
            log1p: self.log1p,
            most_variable: self.most_variable,
        };
        let source = data.source().counts(counts).standardize(self.standardize);
        match &self.frequencies {
            Some(column) => source.with_frequencies(column),
            None => source,
        }
    }

    /// A context for the terminal, with the seed and the threads of these flags.
    pub(super) fn context(&self) -> Context {
        self.threads.context().with_seed(self.seed)
    }
}

/// The flag for the number of threads.
#[derive(clap::Args)]
pub(super) struct Threads {
    /// The number of threads to use; 0 means all cores. The results do not depend on it
    #[arg(long, value_name = "T", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=1024))]
    threads: u16,
}

impl Threads {
    /// A context for the terminal, with this number of threads.
    pub(super) fn context(&self) -> Context {
        terminal::context().with_threads(self.threads.into())
    }
}
