//! The setting `family`, and the family that it means for each column of some data.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::families::{Family, MarginalFamily};
use crate::interface::{
    Accepts, ColumnEntry, Data, Domain, Error, Guess, Input, Result, SettingKind, SettingType,
    require_cells,
};

/// Up to this many whole numbers are taken for the levels of a rating scale.
const MOST_GUESSED_LEVELS: f64 = 11.0;

/// One family for all columns, one for each in turn, or entries that name their columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub(crate) struct Families(Vec<(Option<String>, MarginalFamily)>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a family, or a list of them")]
enum Written {
    Text(String),
    List(Vec<String>),
}

impl TryFrom<Written> for Families {
    type Error = serde::de::value::Error;

    fn try_from(written: Written) -> std::result::Result<Self, Self::Error> {
        let entry = |text: &str| {
            let ColumnEntry { column, value } = ColumnEntry::of(text);
            Ok((column.map(str::to_owned), MarginalFamily::deserialize(value.into_deserializer())?))
        };
        let entries: std::result::Result<_, _> = match &written {
            Written::Text(text) => text.split(',').map(entry).collect(),
            Written::List(list) => list.iter().map(String::as_str).map(entry).collect(),
        };
        entries.map(Self)
    }
}

impl From<Families> for Written {
    fn from(families: Families) -> Self {
        let entry = |(name, family): &(Option<String>, MarginalFamily)| {
            name.iter().fold(family.name(), |word, name| format!("{name}:{word}"))
        };
        match families.single() {
            Some(family) => Self::Text(family.name()),
            None => Self::List(families.0.iter().map(entry).collect()),
        }
    }
}

impl From<MarginalFamily> for Families {
    fn from(family: MarginalFamily) -> Self {
        Self::each([family])
    }
}

impl SettingType for Families {
    fn kind() -> SettingKind {
        let list = SettingKind::List(SettingKind::Text.into());
        SettingKind::Either([MarginalFamily::kind(), list].into())
    }
}

impl Families {
    pub(super) fn each(families: impl IntoIterator<Item = MarginalFamily>) -> Self {
        Self(families.into_iter().map(|family| (None, family)).collect())
    }

    /// The word for all columns, if that is what was given.
    pub(super) fn single(&self) -> Option<MarginalFamily> {
        if let [(None, family)] = self.0[..] { Some(family) } else { None }
    }

    /// What any data must be. Columns of different families are checked one by one later.
    pub(super) fn accepts(&self) -> Accepts {
        match self.single() {
            Some(MarginalFamily::Auto) => Accepts {
                advice: "; for other values set `family`, to `ordinal`, `gaussian` or `by-column` for example",
                ..Family::Poisson.accepts()
            },
            family => family.unwrap_or(MarginalFamily::ByColumn).accepts(),
        }
    }

    /// Each column's family in `data`, which the setting [`accepts`](Self::accepts), and the guess if one was made.
    pub(super) fn of(
        &self,
        data: &Data<'_>,
        has_offsets: bool,
    ) -> Result<(Vec<MarginalFamily>, Option<Guess>)> {
        let d = data.columns();
        if self.single() == Some(MarginalFamily::Auto) {
            let (family, reason) = binary_or_counts(data, has_offsets)?;
            return Ok((vec![family; d], Some(Guess::new("family", family, reason))));
        } else if self.0.iter().any(|entry| entry.0.is_some()) {
            let detail = "these columns have no names; give one family for each, in their order";
            return Err(Error::setting("family", detail));
        } else if ![1, d].contains(&self.0.len()) {
            let detail = format!("{} families were given for {d} columns", self.0.len());
            return Err(Error::setting("family", detail));
        }
        let given = |j: usize| self.0[j % self.0.len()].1;
        let family = |j: usize| if given(j).is_open() { by_values(data, j) } else { given(j) };
        let families: Vec<MarginalFamily> = (0..d).map(family).collect();
        if has_offsets && !families.iter().any(|family| family.accepts().offsets) {
            return Err(Error::setting(
                "offset",
                "offsets belong to the Poisson family, and the negative binomial",
            ));
        }
        let guess = (0..d).any(|j| given(j).is_open()).then(|| {
            let count = if families.iter().all(|&family| family == families[0]) { 1 } else { d };
            let words: Vec<String> = families[..count].iter().map(|family| family.name()).collect();
            let reason = format!(
                "0 and 1 are binary, whole numbers that span up to {MOST_GUESSED_LEVELS} levels are ordinal, \
                 other counts are negative binomial, and the rest is Gaussian"
            );
            Guess::new("family", words.join(","), reason)
        });
        Ok((families, guess))
    }
}

/// The one family of counts that are left to `auto`, and why.
fn binary_or_counts(data: &Data<'_>, has_offsets: bool) -> Result<(MarginalFamily, &'static str)> {
    let within = |low: f64, high: f64| {
        data.summaries().iter().all(|column| low <= column.min && column.max <= high)
    };
    if has_offsets {
        return Ok((
            MarginalFamily::Poisson,
            "there are offsets (`negative-binomial` takes them too)",
        ));
    } else if within(0.0, 1.0) {
        return Ok((MarginalFamily::Bernoulli, "every value is 0 or 1"));
    } else if within(1.0, 2.0) {
        let complaint = "is in data that holds only 1 and 2; recode binary answers as 0 and 1, or set `family=poisson` if they are counts";
        require_cells(Input::Values, data.values(), |y| y != 2.0, complaint)?;
    }
    let reason = match within(0.0, MOST_GUESSED_LEVELS - 1.0) {
        true => {
            "some values are above 1 (ratings want `ordinal`, and overdispersed counts `negative-binomial`)"
        }
        false => "some values are above 1 (overdispersed counts want `negative-binomial`)",
    };
    Ok((MarginalFamily::Poisson, reason))
}

fn by_values(data: &Data<'_>, j: usize) -> MarginalFamily {
    let (column, cells) = (data.summaries()[j], data.values().col(j));
    let are = |domain: Domain| cells.iter().all(|&y| domain.holds(y));
    let are_whole = cells.iter().all(|y| y.is_nan() || y.fract() == 0.0);
    match () {
        () if are(Domain::Binary) => MarginalFamily::Bernoulli,
        () if are_whole && column.max - column.min < MOST_GUESSED_LEVELS => MarginalFamily::Ordinal,
        () if are(Domain::Counts) => MarginalFamily::NegativeBinomial,
        () => MarginalFamily::Gaussian,
    }
}
