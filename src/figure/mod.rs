//! Figures for papers: a grid of panels with lines, bands and points, and one legend.
//!
//! A [`Figure`] says what to show. `drawing` resolves it into one description that has every range,
//! tick, colour and position. Three renderers draw that description and decide nothing themselves:
//! `scene` for SVG, PDF and PNG, `pgfplots` for LaTeX, and the Python package for Matplotlib.

mod annotations;
mod axis;
mod canvas;
mod content;
mod dashes;
mod drawing;
mod export;
mod images;
mod layers;
mod layout;
mod palette;
mod pgfplots;
mod scene;
mod style;
mod text;
mod ticks;

pub(crate) use axis::{Axis, Point, min_max};
pub use content::Figure;
pub(crate) use content::{Annotation, ImageGrid, Mark, Panel, Series};
pub(crate) use palette::{COLOURS, distinct_colours, estimator_colour};
pub use pgfplots::Pgfplots;
pub(crate) use style::{GREY, SOLID};
