//! A study's rows, and what is computed from them.

mod rows;
mod summary;
mod verdict;

pub use rows::{Key, Results, Row, Status, Trouble};
pub(crate) use rows::{Outcome, Outcomes};
pub use summary::{Difference, Summary};
pub use verdict::Verdict;
