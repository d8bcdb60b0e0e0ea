//! The setting `family`, and the family that it means for each column of some data.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::core::{
    Accepts, ColumnEntry, ColumnKind, Data, Domain, Error, Guess, IntoSetting, Offset, Result,
    SettingKind, SettingType, TableKind,
};
use crate::likelihood::MarginalFamily;

/// One family for all columns, one for each in turn, or entries that name their columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredFamilies", into = "StoredFamilies")]
pub struct Families(Vec<(Option<String>, MarginalFamily)>);

/// The setting as files and the command line spell it. Its entries are `family` or `column:family`,
/// in a list or separated by commas.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a family, or a list of them")]
enum StoredFamilies {
    Text(String),
    List(Vec<String>),
}

impl TryFrom<StoredFamilies> for Families {
    type Error = serde::de::value::Error;

    fn try_from(stored: StoredFamilies) -> std::result::Result<Self, Self::Error> {
        let entry = |text: &str| {
            let ColumnEntry { column, value } = ColumnEntry::parse(text);
            Ok((column.map(str::to_owned), MarginalFamily::deserialize(value.into_deserializer())?))
        };
        let entries: std::result::Result<_, _> = match &stored {
            StoredFamilies::Text(text) => text.split(',').map(entry).collect(),
            StoredFamilies::List(list) => list.iter().map(String::as_str).map(entry).collect(),
        };
        entries.map(Self)
    }
}

impl From<Families> for StoredFamilies {
    fn from(families: Families) -> Self {
        let entry = |(column, family): &(Option<String>, MarginalFamily)| match column {
            Some(column) => format!("{column}:{}", family.name()),
            None => family.name(),
        };
        match families.single() {
            Some(family) => Self::Text(family.name()),
            None => Self::List(families.0.iter().map(entry).collect()),
        }
    }
}

impl IntoSetting<Families> for MarginalFamily {
    fn into_setting(self) -> Families {
        Families::each([self])
    }
}

impl SettingType for Families {
    fn kind() -> SettingKind {
        let list = SettingKind::List(SettingKind::Text.into());
        SettingKind::Either([MarginalFamily::kind(), list].into())
    }
}

impl Families {
    /// The setting that gives each column in turn one of these `families`.
    pub(super) fn each(families: impl IntoIterator<Item = MarginalFamily>) -> Self {
        Self(families.into_iter().map(|family| (None, family)).collect())
    }

    /// The family for all columns, if the setting gives just one.
    pub(super) fn single(&self) -> Option<MarginalFamily> {
        if let [(None, family)] = self.0[..] { Some(family) } else { None }
    }

    /// What the whole table must satisfy. Columns of different families are checked one by one later.
    pub(super) fn accepts(&self) -> Accepts {
        self.single().unwrap_or(MarginalFamily::ByColumn).accepts()
    }

    /// Proposes a family for each column of `data`: the one that the setting gives, or for `auto` and
    /// `by-column` the one that the column's values and the `offset` suggest. Under `auto` it also marks
    /// the alternatives for counts that pilot fits must decide.
    ///
    /// Refuses entries that still name their columns, a list of the wrong length, and offsets without any
    /// column of counts.
    pub(super) fn propose(&self, data: &Data<'_>, offset: &Offset) -> Result<FamilyProposal> {
        let d = data.columns();
        if self.0.iter().any(|entry| entry.0.is_some()) {
            let detail = "these columns have no names; give one family for each, in their order";
            return Err(Error::setting("family", detail));
        } else if ![1, d].contains(&self.0.len()) {
            let detail = format!("{} families were given for {d} columns", self.0.len());
            return Err(Error::setting("family", detail));
        }
        let mut families: Vec<MarginalFamily> =
            (0..d).map(|j| self.0[j % self.0.len()].1).collect();
        let has_offsets = *offset != Offset::None;
        let is_auto = self.single() == Some(MarginalFamily::Auto);
        let mut reason = None;
        let mut may_be_ordinal = false;
        if is_auto && offsets_imply_counts(data, offset) {
            families.fill(MarginalFamily::NegativeBinomial);
            reason = Some("offsets were given, and they apply only to counts");
        } else if families.iter().any(|family| family.is_automatic()) {
            for (j, family) in families.iter_mut().enumerate().filter(|(_, it)| it.is_automatic()) {
                *family = family_by_kind(data, j);
            }
            reason = Some(reason_for(data.classification().kind()));
            may_be_ordinal = is_auto && !has_offsets && data.classification().may_be_ordinal();
        }
        if has_offsets && !families.iter().any(|family| family.accepts().offsets) {
            return Err(Error::setting(
                "offset",
                "offsets apply only to the Poisson and negative binomial families",
            ));
        }
        let may_be_poisson = is_auto && families.contains(&MarginalFamily::NegativeBinomial);
        let may_be_gaussian = is_auto
            && !has_offsets
            && data.classification().kind() == TableKind::Counts
            && (0..d).all(|j| is_clear_of_zero(data, j));
        Ok(FamilyProposal { families, may_be_poisson, may_be_ordinal, may_be_gaussian, reason })
    }
}

/// A family for each column, and the alternatives that a comparison of likelihoods has still to decide.
/// Until then counts are negative binomial.
#[derive(Clone)]
pub(super) struct FamilyProposal {
    pub families: Vec<MarginalFamily>,
    /// Whether the counts may be Poisson.
    pub may_be_poisson: bool,
    /// Whether the counts may be ratings, and so ordinal.
    pub may_be_ordinal: bool,
    /// Whether the counts may be test scores, and so Gaussian.
    pub may_be_gaussian: bool,
    /// Why the data suggests these families, if the setting left any open.
    reason: Option<&'static str>,
}

impl FamilyProposal {
    /// The proposal for the `kept` columns alone.
    pub(super) fn select(&self, kept: &[usize]) -> Self {
        let families: Vec<_> = kept.iter().map(|&j| self.families[j]).collect();
        let has_counts = families.contains(&MarginalFamily::NegativeBinomial);
        Self { families, may_be_poisson: self.may_be_poisson && has_counts, ..*self }
    }

    /// The proposal that gives the counts this `family`, for this `reason`.
    /// The `may_be_*` flags are unchanged.
    pub(super) fn with_counts_as(&self, family: MarginalFamily, reason: &'static str) -> Self {
        let replaced = |&old| if old == MarginalFamily::NegativeBinomial { family } else { old };
        Self {
            families: self.families.iter().map(replaced).collect(),
            reason: Some(reason),
            ..*self
        }
    }

    /// The record of the value that was chosen for the setting `family`, with its reason. It lists all
    /// columns of `data`, of which this proposal covers the `kept` ones, or one family if all are the same.
    /// `None` if the user gave every family.
    ///
    /// `kept` is ascending and not empty. A dropped column is listed with the first kept family if
    /// that can hold its value, and otherwise as Gaussian.
    pub(super) fn guess(&self, data: &Data<'_>, kept: &[usize]) -> Option<Guess> {
        let reason = self.reason?;
        // A constant column is left out under any family that can hold its value.
        let usual = self.families[0];
        let family = |j: usize| match kept.binary_search(&j) {
            Ok(place) => self.families[place],
            Err(_) if usual.accepts().domain.holds(data.summaries()[j].max) => usual,
            Err(_) => MarginalFamily::Gaussian,
        };
        let mut families: Vec<MarginalFamily> = (0..data.columns()).map(family).collect();
        if families.iter().all(|&family| family == usual) {
            families.truncate(1);
        }
        let words: Vec<String> = families.into_iter().map(MarginalFamily::name).collect();
        Some(Guess::new("family", words.join(","), reason))
    }
}

/// Whether the `offset` implies that every column is a count. All values must be valid counts, and the
/// offset must be the row totals, or else be given although no column was classified as counts.
fn offsets_imply_counts(data: &Data<'_>, offset: &Offset) -> bool {
    let may_be_for_all = match offset {
        Offset::None => false,
        Offset::RowTotals => true,
        _ => !data.classification().columns().contains(&ColumnKind::Counts),
    };
    may_be_for_all && data.require_values(|y| Domain::Counts.holds(y), "").is_ok()
}

/// Whether the standard deviation of column `j` is at most the size of its mean, so that a normal
/// distribution may suit its counts.
fn is_clear_of_zero(data: &Data<'_>, j: usize) -> bool {
    let summary = data.summaries()[j];
    let observed = (0..data.rows()).map(|i| data.cell(i, j)).filter(|y| !y.is_nan());
    let squares: f64 = observed.map(|y| (y - summary.mean).powi(2)).sum();
    squares <= summary.observed as f64 * summary.mean.powi(2)
}

/// The family that the classification of the table suggests for column `j`.
fn family_by_kind(data: &Data<'_>, j: usize) -> MarginalFamily {
    let classification = data.classification();
    match classification.columns()[j] {
        ColumnKind::Binary if classification.levels(j) == Some(&[0.0, 1.0]) => {
            MarginalFamily::Bernoulli
        }
        ColumnKind::Binary if classification.kind() == TableKind::Binary => MarginalFamily::Binary,
        // Among ratings, two values are what the sample happens to have of a longer scale.
        ColumnKind::Binary | ColumnKind::Ordinal => MarginalFamily::Ordinal,
        ColumnKind::Counts => MarginalFamily::NegativeBinomial,
        ColumnKind::Continuous => MarginalFamily::Gaussian,
    }
}

/// The reason that a guess gives for the families of a table of this `kind`.
fn reason_for(kind: TableKind) -> &'static str {
    match kind {
        TableKind::Binary => "every column has two values",
        TableKind::Ordinal => "every column has a few ordered values",
        TableKind::Counts => "the columns contain counts",
        TableKind::Continuous => "the columns contain measurements or scores",
        TableKind::Mixed => "the columns are of several kinds",
    }
}
