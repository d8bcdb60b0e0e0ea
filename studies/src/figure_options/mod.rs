//! How a study is drawn and tabulated. None of it changes a row.

mod checks;
mod measure;
mod options;
mod values;

pub(crate) use checks::StudyNames;
pub use measure::{Measure, NOMINAL_COVERAGE};
pub(crate) use options::on_one_line;
pub use options::{FigureOptions, Overlay, Scale, TableOptions};
pub use values::{Colour, Colours, FontSize, Length, Wording};
