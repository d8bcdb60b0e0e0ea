//! Divides a study's *units*, each a simulated data set with its fits, among the tasks of a cluster
//! job.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::design::{Design, Unit};
use crate::error::{Result, StudyError, StudyErrorKind};

const MAX_SHARDS: usize = 100_000;

/// Part `index` of `count`, counted from 0 and written `index/count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    index: usize,
    count: usize,
}

impl Shard {
    /// Part `index` of `count`.
    pub fn new(index: usize, count: usize) -> Result<Self> {
        if index >= count || count > MAX_SHARDS {
            return Err(StudyError::new(
                StudyErrorKind::InvalidOption,
                format!(
                    "there is no shard {index}/{count}: shards are numbered from 0 to N − \
                        1, and N is at most {MAX_SHARDS}"
                ),
            ));
        }
        Ok(Self { index, count })
    }

    /// Which part this is, from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// How many parts there are.
    pub fn count(self) -> usize {
        self.count
    }

    /// This shard's units, in the order of the results.
    ///
    /// This is longest-processing-time scheduling: in descending order of cost, each unit goes to the least
    /// loaded shard. Replicates of one cell cost the same, so they are spread evenly even where the cost
    /// model is poor.
    pub(crate) fn units(self, design: &Design) -> Vec<Unit> {
        let mut units = design.units();
        units.sort_by_key(|&unit| Reverse(design.cost(unit)));
        let mut loads: BinaryHeap<Reverse<(u64, usize)>> =
            (0..self.count).map(|shard| Reverse((0, shard))).collect();
        units.retain(|&unit| {
            let Reverse((load, shard)) = loads.pop().unwrap_or_default();
            loads.push(Reverse((load.saturating_add(design.cost(unit)), shard)));
            shard == self.index
        });
        units.sort_unstable();
        units
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl FromStr for Shard {
    type Err = StudyError;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index), Ok(count))) => Self::new(index, count),
            _ => Err(StudyError::new(
                StudyErrorKind::InvalidOption,
                format!("a shard is written I/N, such as 0/4, and not `{text}`"),
            )),
        }
    }
}

impl TryFrom<String> for Shard {
    type Error = StudyError;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}
