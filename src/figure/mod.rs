//! Figures for papers: a grid of panels with lines, bands and points, and one legend.
//!
//! A [`Figure`] describes what to show. `layout` arranges it on a `canvas`, which is a kuva scene,
//! and `export` has kuva render that as SVG, PDF or PNG.

mod axis;
mod canvas;
mod content;
mod dashes;
mod export;
mod images;
mod layout;
mod plot;
mod style;

pub(crate) use axis::{Axis, Point, min_max};
pub use content::Figure;
pub(crate) use content::{ImageGrid, Mark, Panel, Series};
pub(crate) use style::{COLOURS, GREY, SOLID, estimator_colour};
