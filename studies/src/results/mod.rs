//! A study's rows, and what is computed from them.

mod caveat;
mod performance;
mod rows;
mod summary;
mod verdict;

pub use caveat::Caveat;
pub use performance::Performance;
pub(crate) use rows::{Kept, Outcome, Outcomes};
pub use rows::{Key, ProblemTally, Results, Row, Status};
pub use summary::{Difference, Summary};
pub use verdict::Verdict;
