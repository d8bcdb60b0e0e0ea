//! Figures for papers: a grid of panels with lines, bands and points, and one legend.

mod axis;
mod dashes;
mod draw;
mod parts;
mod pictures;
mod style;

pub(crate) use axis::Axis;
pub use parts::Figure;
pub(crate) use parts::{Mark, Panel, Series};
pub(crate) use pictures::Pictures;
pub(crate) use style::{COLOURS, colour_of};
