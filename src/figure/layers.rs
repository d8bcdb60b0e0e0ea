//! Reduces the series of a panel to layers: lists of points, each with the pen that draws it.

use latentkit_studies::figure_options::{Colour, Colours};
use serde::Serialize;

use super::axis::{Point, Scale};
use super::content::{Figure, Mark, Panel, Series};
use super::palette::{COLOURS, distinct_colours, greys};
use super::style::{DOTS, GREY, Marker, Pen, Shape, dashes_of, marker_of};

/// Stands between two points of a layer that no line joins.
const BREAK: Point = (f64::NAN, f64::NAN);

/// A point further than this many lengths of an axis beyond its ends is moved in. It is invisible
/// either way, and TeX cannot hold its position.
const MAX_OVERSHOOT: f64 = 8.0;

/// Two points coincide if they are closer than this fraction of each axis.
const COINCIDENCE: f64 = 0.015;

/// For each curve that lies on top of it, a curve's line gets this much wider, and its markers'
/// radius this much longer.
const EXTRA_WIDTH: f64 = 1.7;
const EXTRA_RADIUS: f64 = 2.1;

/// The most curves on top of one that are allowed for.
const MAX_DEPTH: usize = 4;

const BAND_OPACITY: f64 = 0.18;

/// Points in the coordinates of the data, which the renderer clips to the panel.
#[derive(Serialize)]
pub(super) struct Layer {
    /// What the points are, such as `pca band`.
    pub name: String,
    pub pen: Pen,
    /// A point that is NaN breaks the line.
    pub points: Vec<Point>,
}

/// Turns series into pens, with the colours that the user's options ask for.
pub(super) struct Inks {
    /// Each colour of the figure, with the one that replaces it.
    replacements: Vec<(Colour, Colour)>,
}

impl Inks {
    /// A list of `colours` replaces the figure's own in the order of their styles, and `grayscale`
    /// then replaces them by greys. The grey of reference lines stays.
    pub(super) fn new(figure: &Figure) -> Self {
        let mut series: Vec<&Series> =
            figure.panels.iter().flat_map(|panel| &panel.series).collect();
        series.retain(|series| series.colour() != COLOURS[GREY] || !series.label.is_empty());
        series.sort_by_key(|series| (series.label.is_empty(), series.style));
        let mut own: Vec<Colour> = Vec::new();
        for colour in series.into_iter().map(Series::colour) {
            own.extend((!own.contains(&colour)).then_some(colour));
        }
        let mut shown = own.clone();
        if let Some(Colours::InOrder(list)) = &figure.options.colours {
            let chosen: Vec<_> = (0..own.len()).map(|index| list.get(index).copied()).collect();
            shown = distinct_colours(&chosen, &own.iter().copied().map(Some).collect::<Vec<_>>());
        }
        if figure.options.grayscale {
            shown = greys(&shown);
        }
        Self { replacements: own.into_iter().zip(shown).collect() }
    }

    /// The colour that is drawn in place of `own`.
    pub(super) fn colour(&self, own: Colour) -> Colour {
        self.replacements.iter().find(|(from, _)| *from == own).map_or(own, |&(_, to)| to)
    }

    /// The pen for the points of `series`.
    pub(super) fn pen(&self, series: &Series) -> Pen {
        let colour = self.colour(series.colour());
        let curve = Pen::line(colour, 1.4, dashes_of(series.style));
        let marker = Some(marker_of(series.style));
        let dot = Marker { shape: Shape::Circle, radius: 1.6, is_filled: true };
        match series.mark {
            Mark::LineAndMarkers => Pen { marker, ..curve },
            Mark::Line => curve,
            Mark::Markers => Pen { marker, ..Pen::line(colour, 0.0, &[]) },
            Mark::Dots => Pen { marker: Some(dot), opacity: 0.45, ..Pen::line(colour, 0.0, &[]) },
            Mark::Trace => Pen::line(colour, 0.6, &[]),
            Mark::Segments => Pen::line(colour, 0.8, &[]),
            Mark::Area => Pen { width: 1.0, ..Pen::area(colour, 0.3) },
            Mark::Horizontal | Mark::Vertical | Mark::Dotted => Pen::line(colour, 1.2, DOTS),
        }
    }
}

/// A panel with the ranges of its axes.
#[derive(Clone, Copy)]
pub(super) struct ScaledPanel<'a> {
    pub panel: &'a Panel,
    pub x: Scale,
    pub y: Scale,
}

impl<'a> ScaledPanel<'a> {
    pub(super) fn new(panel: &'a Panel) -> Self {
        let x = Scale::new(&panel.x, panel.x_values());
        let y = Scale::new(&panel.y, panel.y_values());
        Self { panel, x, y }
    }

    /// The layers from the back to the front. All bands come first, so that none covers a line.
    pub(super) fn layers(self, inks: &Inks) -> Vec<Layer> {
        let series = &self.panel.series;
        let mut all: Vec<Layer> = series.iter().map(|series| self.band(series, inks)).collect();
        for (series, depth) in series.iter().zip(self.depths()) {
            let mut pen = inks.pen(series);
            pen.width += EXTRA_WIDTH * depth as f64;
            if let Some(marker) = &mut pen.marker {
                marker.radius += EXTRA_RADIUS * depth as f64;
            }
            let kind = match series.mark {
                Mark::Horizontal | Mark::Vertical | Mark::Dotted => "reference",
                Mark::Dots => "dots",
                Mark::Trace => "trace",
                _ => "",
            };
            all.push(Layer { name: self.name(series, kind), pen, points: self.points(series) });
        }

        // Neighbours that are drawn alike become one layer, so that a renderer has few to draw.
        let mut layers: Vec<Layer> = Vec::new();
        for layer in all.into_iter().filter(|layer| !layer.points.is_empty()) {
            match layers.last_mut() {
                Some(last)
                    if last.pen == layer.pen && last.name == layer.name && !last.pen.is_area =>
                {
                    last.points.push(BREAK);
                    last.points.extend(layer.points);
                }
                _ => layers.push(layer),
            }
        }
        layers
    }

    /// Names a layer of this `kind` after `series`, or else after a labelled series of the same style.
    fn name(self, series: &Series, kind: &str) -> String {
        let same_style = self.panel.series.iter().filter(|other| other.style == series.style);
        let labelled = [series].into_iter().chain(same_style).find(|one| !one.label.is_empty());
        format!("{} {kind}", labelled.map_or("", |one| &one.label)).trim().to_owned()
    }

    /// For each series, the number of curves that are stacked on top of it because they coincide.
    pub(super) fn depths(self) -> Vec<usize> {
        let series = &self.panel.series;
        let mut depths = vec![0; series.len()];
        let curves: Vec<usize> =
            (0..series.len()).filter(|&index| series[index].mark == Mark::LineAndMarkers).collect();
        for (position, &lower) in curves.iter().enumerate().rev() {
            let above = curves[position + 1..].iter();
            let covering = above.filter(|&&upper| self.hides(&series[upper], &series[lower]));
            let depth = covering.map(|&upper| depths[upper] + 1).max().unwrap_or(0);
            depths[lower] = depth.min(MAX_DEPTH);
        }
        depths
    }

    /// Whether more than half of the points of `lower` coincide with points of `upper`.
    fn hides(self, upper: &Series, lower: &Series) -> bool {
        let is_close =
            |scale: Scale, a, b| (scale.fraction(a) - scale.fraction(b)).abs() < COINCIDENCE;
        let is_hidden = |&&(x, y): &&Point| {
            upper.points.iter().any(|&(u, v)| is_close(self.x, x, u) && is_close(self.y, y, v))
        };
        let points = self.points(lower);
        2 * points.iter().filter(is_hidden).count() > points.len()
    }

    /// The points of `series` that the axes can show, or the two ends of a reference line.
    fn points(self, series: &Series) -> Vec<Point> {
        let points = match (series.mark, series.points.first()) {
            (Mark::Horizontal, Some(&(_, y))) => vec![(self.x.low, y), (self.x.high, y)],
            (Mark::Vertical, Some(&(x, _))) => vec![(x, self.y.low), (x, self.y.high)],
            _ => series.points.clone(),
        };
        let shown = |&(x, y): &Point| {
            let can_show = self.panel.x.can_show(x) && self.panel.y.can_show(y);
            can_show.then(|| (self.x.clamp(x, MAX_OVERSHOOT), self.y.clamp(y, MAX_OVERSHOOT)))
        };
        if series.mark == Mark::Segments {
            let ends = |pair: &[Point]| Some([shown(&pair[0])?, shown(pair.get(1)?)?, BREAK]);
            points.chunks(2).filter_map(ends).flatten().collect()
        } else {
            points.iter().filter_map(shown).collect()
        }
    }

    /// The band of `series` as a shaded area. It becomes error bars if the series has only markers,
    /// or if the band has only one point.
    fn band(self, series: &Series, inks: &Inks) -> Layer {
        let mut bars = Vec::new();
        for &(x, low, high) in &series.band {
            if self.panel.x.can_show(x) && self.panel.y.can_show(high) && low.is_finite() {
                let x = self.x.clamp(x, MAX_OVERSHOOT);
                bars.push([high, low].map(|y| (x, self.y.clamp(y, MAX_OVERSHOOT))));
            }
        }
        let colour = inks.colour(series.colour());
        if series.mark == Mark::Markers || bars.len() < 2 {
            let points = bars.iter().flat_map(|&[upper, lower]| [upper, lower, BREAK]).collect();
            Layer { name: self.name(series, "bars"), pen: Pen::line(colour, 1.0, &[]), points }
        } else {
            let upper_edge = bars.iter().map(|&[upper, _]| upper);
            let lower_edge = bars.iter().map(|&[_, lower]| lower);
            let points = upper_edge.chain(lower_edge.rev()).collect();
            Layer { name: self.name(series, "band"), pen: Pen::area(colour, BAND_OPACITY), points }
        }
    }
}
