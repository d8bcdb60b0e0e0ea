//! A study's rows, and what is computed from them.

mod caveat;
mod floor;
mod measures;
mod performance;
mod rows;
mod summary;
mod tally;
mod verdict;

pub use caveat::Caveat;
pub use performance::{CentredInterval, FamilyPerformance, Performance};
pub use rows::{Key, Results, Row};
pub use summary::{Difference, Summary};
pub use tally::ProblemTally;
pub use verdict::Verdict;
