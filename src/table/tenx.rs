//! Reads a single-cell sample as 10x Genomics writes it: a Matrix Market file, with its features
//! and barcodes beside it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use latentkit_estimators::Remedy;
use latentkit_estimators::words::{counted, listed, quoted};

use super::error::ReadErrorKind::{Ambiguous, InvalidOption, Mismatch, Unsupported};
use super::error::{ReadError, Result};
use super::field::to_text;
use super::input::{self, Format, Text};
use super::labelled::{Ids, OwnedTable};
use super::matrix_market;
use super::options::Options;
use super::records::{Records, Separator};

const MATRIX: &str = "matrix.mtx";
const FEATURES: [&str; 2] = ["features.tsv", "genes.tsv"];
const BARCODES: &str = "barcodes.tsv";

/// The type of feature that is read by default where a sample has several.
const GENE_EXPRESSION: &str = "Gene Expression";

/// The three files of a sample. They may be gzipped, and their names may have a prefix.
pub struct Sample {
    matrix: PathBuf,
    features: PathBuf,
    barcodes: PathBuf,
}

struct Feature {
    id: String,
    symbol: String,
    /// Older samples give no type, and have only genes.
    feature_type: Option<String>,
}

impl Feature {
    /// Takes a feature from the fields of its line: the id, and optionally the symbol and the type.
    fn from_fields(fields: Vec<String>) -> Self {
        Self {
            id: fields[0].clone(),
            symbol: fields.get(1).unwrap_or(&fields[0]).clone(),
            feature_type: fields.get(2).cloned(),
        }
    }

    /// Returns whether the feature measures gene expression, as one without a type does.
    fn is_gene(&self) -> bool {
        self.feature_type.as_deref().is_none_or(|name| name == GENE_EXPRESSION)
    }
}

impl Sample {
    /// Finds the files of the sample in `folder`. Fails unless it holds exactly one sample.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let names: Vec<String> = fs::read_dir(folder)?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect();
        let find = |suffixes: &[&str]| {
            let has_suffix = |name: &&String| {
                !name.starts_with('.')
                    && suffixes.iter().any(|suffix| name.trim_end_matches(".gz").ends_with(suffix))
            };
            let matches: Vec<&String> = names.iter().filter(has_suffix).collect();
            // A file beside its gzipped copy counts once.
            let distinct: HashSet<&str> =
                matches.iter().map(|name| name.trim_end_matches(".gz")).collect();
            if distinct.len() != 1 {
                let detail = format!(
                    "this is a folder, but not a 10x folder with exactly one {}; name a file in it",
                    suffixes[0]
                );
                return Err(ReadError::new(Unsupported, detail));
            }
            Ok(folder.join(matches[0]))
        };
        Ok(Self {
            matrix: find(&[MATRIX])?,
            features: find(&FEATURES)?,
            barcodes: find(&[BARCODES])?,
        })
    }

    /// Finds the sample that the file `matrix` belongs to, if features and barcodes with its prefix lie beside it.
    pub fn from_matrix_path(matrix: &Path) -> Option<Self> {
        let prefix = matrix.file_name()?.to_str()?.trim_end_matches(".gz").strip_suffix(MATRIX)?;
        let find = |suffixes: &[&str]| {
            let names = suffixes
                .iter()
                .flat_map(|suffix| [format!("{prefix}{suffix}"), format!("{prefix}{suffix}.gz")]);
            names.map(|name| matrix.with_file_name(name)).find(|path| path.is_file())
        };
        Some(Self {
            matrix: matrix.to_owned(),
            features: find(&FEATURES)?,
            barcodes: find(&[BARCODES])?,
        })
    }

    /// Reads the table of cells × features, with all features. Also returns the positions, in
    /// ascending order, of those whose type is not among the [`wanted_types`], for the caller to
    /// drop.
    pub fn read(&self, options: &Options) -> Result<(OwnedTable, Vec<usize>)> {
        let mut table =
            read_file(&self.matrix, options, |text| matrix_market::read(text, options))?;
        let features = read_file(&self.features, options, |text| read_lines(text, table.rows))?;
        let barcodes =
            read_file(&self.barcodes, options, |text| read_lines(text, table.columns()))?;
        let features: Vec<Feature> = features.into_iter().map(Feature::from_fields).collect();
        let types: BTreeSet<&str> =
            features.iter().filter_map(|feature| feature.feature_type.as_deref()).collect();
        let wanted_types = wanted_types(&types, options)?;
        let has_wanted_type = |feature: &Feature| {
            feature.feature_type.as_deref().is_none_or(|name| wanted_types.contains(name))
        };
        let is_wanted: Vec<bool> = features.iter().map(has_wanted_type).collect();
        let unwanted: Vec<usize> = (0..features.len()).filter(|&j| !is_wanted[j]).collect();

        table.ids = Some(feature_names(&features, &is_wanted, options));
        table.names = barcodes.into_iter().map(|mut fields| fields.swap_remove(0)).collect();
        table.named = true;
        table.transpose();
        table.remarks.push("a 10x sample, with the cells as rows".to_owned());
        table.feature_types = wanted_types.iter().map(|&name| name.to_owned()).collect();
        if !unwanted.is_empty() {
            let other_types: Vec<&str> = types.difference(&wanted_types).copied().collect();
            table.remarks.push(format!(
                "{} alone, without {} of {} (option `features`)",
                listed(&table.feature_types),
                counted(unwanted.len(), "feature"),
                listed(&other_types)
            ));
        }
        Ok((table, unwanted))
    }
}

/// Opens one text file of a sample and passes it to `read`. An error names the file.
fn read_file<T>(
    path: &Path,
    options: &Options,
    read: impl FnOnce(Text<'_>) -> Result<T>,
) -> Result<T> {
    let open_and_read =
        || match input::open(Box::new(File::open(path)?), None, options.encoding.as_deref())? {
            Format::Text(text) => read(text),
            _ => Err(ReadError::new(Unsupported, "it is not text")),
        };
    open_and_read()
        .map_err(|error| error.in_part(path.file_name().unwrap_or_default().to_string_lossy()))
}

/// Returns the first three tab-separated fields of each line. Fails unless there are `expected` lines.
fn read_lines(text: Text<'_>, expected: usize) -> Result<Vec<Vec<String>>> {
    let mut records = Records::new(text.into_stream(0), Separator::Tab, 1);
    let mut lines = Vec::new();
    let mut count = 0;
    while records.advance()?.is_some() {
        let line = to_text(records.take_line());
        count += 1;
        if count <= expected {
            lines.push(line.split('\t').take(3).map(str::to_owned).collect());
        }
    }
    if count != expected {
        return Err(ReadError::new(
            Mismatch,
            format!("it has {}, and the matrix has {expected}", counted(count, "name")),
        ));
    }
    Ok(lines)
}

/// Chooses which of a sample's feature `types` to read.
///
/// The default is gene expression alone, unless columns are selected by name. Antibody counts are far larger than gene
/// counts and have their own totals, so a fit of both describes the antibodies' sequencing depth and little else.
fn wanted_types<'a>(types: &BTreeSet<&'a str>, options: &Options) -> Result<BTreeSet<&'a str>> {
    let type_list = listed(&Vec::from_iter(types));
    let selects_columns = !options.columns.is_empty() || options.expected.is_some();
    if options.features.is_empty() && !selects_columns && types.len() > 1 {
        if !types.contains(GENE_EXPRESSION) {
            let detail = format!("it has features of several types ({type_list})");
            return Err(
                ReadError::new(Ambiguous, detail).with_remedies([Remedy::option("features")])
            );
        }
        return Ok([GENE_EXPRESSION].into());
    }
    let wants_all = options.features.iter().any(|wanted| wanted.eq_ignore_ascii_case("all"));
    if options.features.is_empty() || wants_all || types.is_empty() {
        return Ok(types.clone());
    }
    let find = |wanted: &String| {
        types.iter().copied().find(|name| name.eq_ignore_ascii_case(wanted.trim())).ok_or_else(
            || {
                ReadError::new(
                    InvalidOption,
                    format!(
                        "it has no features of the type {}; its types are {type_list}",
                        quoted(wanted)
                    ),
                )
            },
        )
    };
    options.features.iter().map(find).collect()
}

/// Names each feature by its symbol, followed by its id where the symbol alone would be ambiguous
/// or where a saved model expects that longer name.
///
/// `is_wanted` marks the features that will be kept. Among those that share a symbol, wanted ones
/// rank first, and then genes, and a sole first keeps the plain symbol. So a gene has the same name
/// whether or not antibodies were measured too.
fn feature_names(features: &[Feature], is_wanted: &[bool], options: &Options) -> Ids {
    let precedence = |j: usize| 2 * u8::from(is_wanted[j]) + u8::from(features[j].is_gene());
    // For each symbol, the highest precedence and the number of features that have it.
    let mut leaders: HashMap<&str, (u8, usize)> = HashMap::new();
    for (j, feature) in features.iter().enumerate() {
        let (highest, count) = leaders.entry(&feature.symbol).or_default();
        if precedence(j) > *highest {
            *highest = precedence(j);
            *count = 0;
        }
        *count += usize::from(precedence(j) == *highest);
    }
    let expected: HashSet<&String> = options
        .expected
        .as_ref()
        .map(|expected| expected.names.iter().collect())
        .unwrap_or_default();
    let mut names = Ids::default();
    for (j, feature) in features.iter().enumerate() {
        let with_id = format!("{} {}", feature.symbol, feature.id);
        let is_sole_leader = leaders[feature.symbol.as_str()] == (precedence(j), 1);
        names.push(if is_sole_leader && !expected.contains(&with_id) {
            &feature.symbol
        } else {
            &with_id
        });
    }
    names
}
