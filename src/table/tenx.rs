//! Reads a sample as 10x Genomics writes it: a Matrix Market file, with its features and barcodes beside it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use latentkit_estimators::words::{counted, listed, quoted};

use super::cell::decoded;
use super::market;
use super::options::Options;
use super::records::{Records, Separator};
use super::refusal::{Refusal, Result, refuse};
use super::sheet::Sheet;
use super::source::{self, Contents, Text};

const MATRIX: &str = "matrix.mtx";
const FEATURES: [&str; 2] = ["features.tsv", "genes.tsv"];
const BARCODES: &str = "barcodes.tsv";

/// The type of feature that is read where a sample has several.
const GENES: &str = "Gene Expression";

/// The three files of a sample. They may be gzipped, and their names may have a prefix.
pub struct Sample {
    matrix: PathBuf,
    features: PathBuf,
    barcodes: PathBuf,
}

struct Feature {
    id: String,
    symbol: String,
    /// Older samples have genes alone, and do not say so.
    kind: Option<String>,
}

impl Feature {
    fn is_gene(&self) -> bool {
        self.kind.as_deref().is_none_or(|kind| kind == GENES)
    }
}

impl Sample {
    /// The one sample in `folder`.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let names: Vec<String> = fs::read_dir(folder)?
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect();
        let part = |ends: &[&str]| {
            let has_end = |name: &&String| {
                let name = name.trim_end_matches(".gz");
                !name.starts_with('.') && ends.iter().any(|end| name.ends_with(end))
            };
            let found: Vec<&String> = names.iter().filter(has_end).collect();
            let unpacked: HashSet<&str> =
                found.iter().map(|name| name.trim_end_matches(".gz")).collect();
            if unpacked.len() != 1 {
                return refuse(format!(
                    "this is a folder, and has not the one {} of a 10x folder; name a file in it",
                    ends[0]
                ));
            }
            Ok(folder.join(found[0]))
        };
        Ok(Self {
            matrix: part(&[MATRIX])?,
            features: part(&FEATURES)?,
            barcodes: part(&[BARCODES])?,
        })
    }

    /// The sample of the file `matrix`, if features and barcodes with its prefix lie beside it.
    pub fn of_matrix(matrix: &Path) -> Option<Self> {
        let prefix = matrix.file_name()?.to_str()?.trim_end_matches(".gz").strip_suffix(MATRIX)?;
        let part = |ends: &[&str]| {
            ends.iter()
                .flat_map(|end| ["", ".gz"].map(|packed| format!("{prefix}{end}{packed}")))
                .map(|name| matrix.with_file_name(name))
                .find(|path| path.is_file())
        };
        Some(Self {
            matrix: matrix.to_owned(),
            features: part(&FEATURES)?,
            barcodes: part(&[BARCODES])?,
        })
    }

    /// The cells × features, and the features whose type is not to be read.
    pub fn read(&self, options: &Options) -> Result<(Sheet, Vec<usize>)> {
        let mut sheet = read_part(&self.matrix, options, |text| market::read(text, options))?;
        let features = read_part(&self.features, options, |text| lines(text, sheet.rows))?;
        let barcodes = read_part(&self.barcodes, options, |text| lines(text, sheet.columns()))?;
        let feature = |fields: Vec<String>| Feature {
            id: fields[0].clone(),
            symbol: fields.get(1).unwrap_or(&fields[0]).clone(),
            kind: fields.get(2).cloned(),
        };
        let features: Vec<Feature> = features.into_iter().map(feature).collect();
        let kinds: BTreeSet<&str> = features.iter().filter_map(|it| it.kind.as_deref()).collect();
        let chosen = chosen_kinds(&kinds, options)?;
        let is_read: Vec<bool> = features
            .iter()
            .map(|feature| feature.kind.as_deref().is_none_or(|kind| chosen.contains(kind)))
            .collect();
        let unread: Vec<usize> = (0..features.len()).filter(|&j| !is_read[j]).collect();

        sheet.ids = Some(names(&features, &is_read, options).into_iter().collect());
        sheet.names = barcodes.into_iter().map(|mut fields| fields.swap_remove(0)).collect();
        sheet.named = true;
        sheet.transpose();
        sheet.remarks.push("a 10x sample, with the cells as rows".to_owned());
        sheet.feature_types = chosen.iter().map(|&kind| kind.to_owned()).collect();
        if !unread.is_empty() {
            let others: Vec<&str> = kinds.difference(&chosen).copied().collect();
            sheet.remarks.push(format!(
                "{} alone, without {} of {} (`--features`)",
                listed(&sheet.feature_types),
                counted(unread.len(), "feature"),
                listed(&others)
            ));
        }
        Ok((sheet, unread))
    }
}

fn read_part<T>(
    path: &Path,
    options: &Options,
    read: impl FnOnce(Text<'_>) -> Result<T>,
) -> Result<T> {
    let open =
        || match source::open(Box::new(File::open(path)?), None, options.encoding.as_deref())? {
            Contents::Text(text) => read(text),
            _ => refuse("it is not text"),
        };
    let name = path.file_name().unwrap_or_default().display();
    open().map_err(|fault| Refusal(format!("{name}: {}", fault.0)))
}

/// The tab-separated fields of the `count` lines of `text`.
fn lines(text: Text<'_>, count: usize) -> Result<Vec<Vec<String>>> {
    let mut records = Records::new(text.into_stream(0), Separator::Tab, 1);
    let mut lines = Vec::new();
    let mut found = 0;
    while records.advance()?.is_some() {
        let line = decoded(records.take_line());
        found += 1;
        if found <= count {
            lines.push(line.splitn(4, '\t').take(3).map(str::to_owned).collect());
        }
    }
    if found != count {
        return refuse(format!("it has {}, and the matrix has {count}", counted(found, "name")));
    }
    Ok(lines)
}

/// Which of a sample's `kinds` of feature are read.
///
/// Antibody counts are far larger than gene counts and have their own totals, so a fit of both
/// describes the antibodies' depth and little else.
fn chosen_kinds<'a>(kinds: &BTreeSet<&'a str>, options: &Options) -> Result<BTreeSet<&'a str>> {
    let all: Vec<&str> = kinds.iter().copied().collect();
    let are_named = !options.columns.is_empty() || options.expected.is_some();
    if options.features.is_empty() && !are_named && kinds.len() > 1 {
        return match kinds.get(GENES) {
            Some(&genes) => Ok([genes].into()),
            None => refuse(format!(
                "it has features of several types ({}); choose with `--features`",
                listed(&all)
            )),
        };
    }
    let wants_all = options.features.iter().any(|wanted| wanted.eq_ignore_ascii_case("all"));
    if options.features.is_empty() || wants_all || kinds.is_empty() {
        return Ok(kinds.clone());
    }
    let find = |wanted: &String| {
        let found = all.iter().find(|kind| kind.eq_ignore_ascii_case(wanted.trim()));
        found.copied().ok_or_else(|| {
            Refusal(format!(
                "it has no features of the type {}; its types are {}",
                quoted(wanted),
                listed(&all)
            ))
        })
    };
    options.features.iter().map(find).collect()
}

/// Each feature's symbol, with its id after it where the symbol alone would not tell.
///
/// Of the features that share a symbol, a gene that is read has the first claim to it. So a gene's
/// name is the same whether or not antibodies were measured too.
fn names(features: &[Feature], is_read: &[bool], options: &Options) -> Vec<String> {
    let claim = |j: usize| (is_read[j], features[j].is_gene());
    let mut strongest: HashMap<&str, ((bool, bool), usize)> = HashMap::new();
    for (j, feature) in features.iter().enumerate() {
        let (best, count) = strongest.entry(&feature.symbol).or_insert((claim(j), 0));
        if claim(j) > *best {
            *best = claim(j);
            *count = 0;
        }
        *count += usize::from(claim(j) == *best);
    }
    let expected: HashSet<&String> = options.expected.iter().flat_map(|it| &it.names).collect();
    let name = |(j, feature): (usize, &Feature)| {
        let with_id = format!("{} {}", feature.symbol, feature.id);
        let is_alone = strongest[feature.symbol.as_str()] == (claim(j), 1);
        if is_alone && !expected.contains(&with_id) { feature.symbol.clone() } else { with_id }
    };
    features.iter().enumerate().map(name).collect()
}
