//! Lays a figure out as a kuva scene, which kuva renders as SVG, PDF or PNG.

use std::collections::BTreeSet;

use kuva::backend::pdf::PdfBackend;
use kuva::backend::raster::RasterBackend;
use kuva::backend::svg::SvgBackend;
use kuva::render::render::{PathData, Primitive, Scene, TextAnchor};
use kuva::render::render_utils::wrap_text;
use latentkit_estimators::{Error, ErrorKind, Result};

use super::axis::Axis;
use super::dashes;
use super::parts::{Figure, Mark, Panel, Series};
use super::pictures::Pictures;
use super::style::Style;

type Point = (f64, f64);

const LEFT: f64 = 62.0;
const RIGHT: f64 = 14.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 46.0;
const LINE_HEIGHT: f64 = 20.0;
const TITLE_LINE: f64 = 15.0;
const NAME_LINE: f64 = 14.5;
const TEXT_SIZE: u32 = 12;
const INK: &str = "#222222";
const PNG_SCALE: f32 = 2.0;
const DOTTED: &str = "1.5 2.5";

/// The mean width of a character of DejaVu Sans, per unit of size, rounded up.
const CHARACTER_WIDTH: f64 = 0.58;

struct Drawing(Scene);

fn undrawn(cause: String) -> Error {
    Error::new(ErrorKind::System, format!("cannot draw the figure: {cause}"))
}

impl Figure {
    /// The figure as SVG.
    pub fn svg(&self) -> String {
        SvgBackend::new().render_scene(&self.draw().0)
    }

    /// The figure as PDF.
    pub fn pdf(&self) -> Result<Vec<u8>> {
        PdfBackend::new().render_scene(&self.draw().0).map_err(undrawn)
    }

    /// The figure as PNG.
    pub fn png(&self) -> Result<Vec<u8>> {
        let mut scene = self.draw().0;
        scene.elements = scene.elements.into_iter().flat_map(dashes::cut).collect();
        RasterBackend::new().with_scale(PNG_SCALE).render_scene(&scene).map_err(undrawn)
    }

    /// A warning of the characters that the font of the PDF and the PNG lacks, if there are any.
    pub fn font_warning(&self) -> Option<String> {
        // Latin, Greek, Cyrillic, Armenian, Georgian, punctuation, and the usual symbols of mathematics.
        let is_covered = |c: &char| matches!(u32::from(*c), 0..=0x58A | 0x10A0..=0x10FC | 0x1D00..=0x22FF | 0x2500..=0x26B8);
        let texts = self.draw().0.elements.into_iter().filter_map(|element| {
            if let Primitive::Text { content, .. } = element { Some(content) } else { None }
        });
        let lacking: BTreeSet<char> =
            texts.collect::<String>().chars().filter(|c| !is_covered(c)).collect();
        let shown: String = lacking.iter().take(12).collect();
        (!shown.is_empty()).then(|| format!("the font DejaVu Sans cannot set {shown}, so the PNG shows boxes there, as the PDF does unless a system font has them; the SVG leaves them to its viewer"))
    }

    fn draw(&self) -> Drawing {
        let count = self.panels.len().max(1);
        let columns = match (self.columns, count) {
            _ if self.is_strips => 1,
            (0, 4) => 2,
            (0, _) => count.min(3),
            (columns, _) => columns.min(count),
        };
        let (cell_width, cell_height): Point = match columns {
            _ if self.is_strips => (900.0, 140.0),
            1 => (520.0, 360.0),
            _ => (320.0, 270.0),
        };
        // Names up the side get a line each, and the room that the longest needs.
        let names = || self.panels.iter().map(|panel| panel.y.names());
        let longest =
            names().flatten().map(|(_, name)| text_width(name, 11) + 12.0).fold(0.0, f64::max);
        let (left, lines) = (LEFT.max(longest), names().map(<[_]>::len).max().unwrap_or(0) as f64);
        // Names along the bottom get the room of their longest word, up to half a panel more.
        let along = self.panels.iter().filter(|panel| !panel.x.is_log()).map(|panel| {
            let words =
                panel.x.names().iter().flat_map(|(_, name)| name.split_inclusive(['-', ' ']));
            let widest = words.map(|word| text_width(word, 11)).fold(0.0, f64::max);
            LEFT + RIGHT + panel.x.names().len() as f64 * widest
        });
        let cell_width = along.fold(cell_width, f64::max).min(1.5 * cell_width).ceil();
        let (cell_width, cell_height) =
            (cell_width + left - LEFT, cell_height.max(TOP + BOTTOM + NAME_LINE * lines));
        let width =
            self.pictures.as_ref().map_or(columns as f64 * cell_width, Pictures::page_width);

        let mut drawing = Drawing(Scene::new(width, 0.0));
        let mut top = drawing.centred_lines(&self.title, 15, 6.0);
        for row in self.panels.chunks(columns) {
            let title_lines =
                row.iter().map(|panel| title_lines(panel, cell_width - left - RIGHT).len());
            top += TITLE_LINE * title_lines.max().unwrap_or(1).saturating_sub(1) as f64;
            for (column, panel) in row.iter().enumerate() {
                let corner = (column as f64 * cell_width + left, top + TOP);
                drawing.panel(
                    panel,
                    &Viewport::new(
                        panel,
                        corner,
                        (cell_width - left - RIGHT, cell_height - TOP - BOTTOM),
                    ),
                );
            }
            top += cell_height;
        }
        if let Some(pictures) = &self.pictures {
            drawing.0.elements.extend(pictures.pixels(top));
            for (row, (label, _)) in pictures.rows.iter().enumerate() {
                drawing.text(label, Pictures::label_at(row, top), TEXT_SIZE, TextAnchor::End, None);
            }
            top = Pictures::top_of(pictures.rows.len(), top);
        }
        top = drawing.legend(self, top);
        drawing.0.height = (drawing.centred_lines(&self.note, 11, top) + 8.0).ceil();
        drawing.0.background_color = Some("#ffffff".to_owned());
        drawing.0.font_family = Some("DejaVu Sans, Verdana, Arial, sans-serif".to_owned());
        drawing
    }
}

/// Where a panel's data falls on the page.
struct Viewport<'a> {
    corner: Point,
    size: Point,
    x: (&'a Axis, (f64, f64)),
    y: (&'a Axis, (f64, f64)),
}

impl<'a> Viewport<'a> {
    fn new(panel: &'a Panel, corner: Point, size: Point) -> Self {
        let placed = panel.series.iter().filter(|series| series.mark != Mark::Level);
        let x = panel.x.span(placed.flat_map(|series| &series.points).map(|point| point.0));
        let y = panel.y.span(panel.heights());
        Self { corner, size, x: (&panel.x, x), y: (&panel.y, y) }
    }

    fn share((axis, (low, high)): (&Axis, (f64, f64)), value: f64) -> f64 {
        let share = if axis.is_log() {
            (value.max(low) / low).ln() / (high / low).ln()
        } else {
            (value - low) / (high - low)
        };
        share.clamp(0.0, 1.0)
    }

    fn place(&self, (x, y): Point) -> Point {
        (
            self.corner.0 + self.size.0 * Self::share(self.x, x),
            self.corner.1 + self.size.1 * (1.0 - Self::share(self.y, y)),
        )
    }

    fn can_show(&self, (x, y): Point) -> bool {
        let is_within = |(axis, (low, high)): (&Axis, (f64, f64)), value: f64| {
            axis.can_show(value) && (low..=high).contains(&value)
        };
        is_within(self.x, x) && is_within(self.y, y)
    }
}

fn text_width(text: &str, size: u32) -> f64 {
    text.chars().count() as f64 * CHARACTER_WIDTH * f64::from(size)
}

/// The panel's title, wrapped to a frame of this `width`.
fn title_lines(panel: &Panel, width: f64) -> Vec<String> {
    wrap_text(&panel.title, ((width + 2.0 * RIGHT) / text_width("x", TEXT_SIZE)) as usize)
}

/// `text`, cut short with an ellipsis if it is wider than `room`.
fn fitted(text: &str, size: u32, room: f64) -> String {
    let most = (room / text_width("x", size)) as usize;
    if text.chars().count() <= most {
        text.to_owned()
    } else {
        text.chars().take(most.saturating_sub(1)).chain(['…']).collect()
    }
}

impl Drawing {
    fn panel(&mut self, panel: &Panel, view: &Viewport<'_>) {
        let ((left, top), (width, height)) = (view.corner, view.size);
        let (right, bottom) = (left + width, top + height);
        let x_ticks = panel.x.ticks(view.x.1);
        let room =
            width / x_ticks.iter().filter(|(_, label)| !label.is_empty()).count().max(1) as f64;
        let mut caption_at = bottom + 35.0;
        for (at, label) in x_ticks {
            let (x, room) = (view.place((at, view.y.1.0)).0, room.max(40.0) + 4.0);
            self.tick(&label, [(x, top), (x, bottom)], (0.0, 1.0));
            let wrap_at = label.find(['-', ' ']).filter(|_| text_width(&label, 11) > room);
            let (first, second) = label.split_at(wrap_at.map_or(label.len(), |at| at + 1));
            for (line, drop) in [(first, 17.0), (second, 29.0)] {
                self.text(
                    &fitted(line, 11, room + 4.0),
                    (x, bottom + drop),
                    11,
                    TextAnchor::Middle,
                    None,
                );
            }
            if !second.is_empty() {
                caption_at = bottom + 43.0;
            }
        }
        for (at, label) in panel.y.ticks(view.y.1) {
            let y = view.place((view.x.1.0, at)).1;
            self.tick(&label, [(right, y), (left, y)], (-1.0, 0.0));
            self.text(
                &if panel.y.names().is_empty() { fitted(&label, 11, LEFT - 8.0) } else { label },
                (left - 7.0, y + 4.0),
                11,
                TextAnchor::End,
                None,
            );
        }
        self.line(&[(left, top), (left, bottom), (right, bottom)], INK, 0.9, None);
        let middle = left + width / 2.0;
        for (above, line) in title_lines(panel, width).iter().rev().enumerate() {
            self.text(
                line,
                (middle, top - 8.0 - TITLE_LINE * above as f64),
                TEXT_SIZE,
                TextAnchor::Middle,
                None,
            );
        }
        self.text(panel.x.label(), (middle, caption_at), TEXT_SIZE, TextAnchor::Middle, None);
        self.text(
            panel.y.label(),
            (left - 46.0, top + height / 2.0),
            TEXT_SIZE,
            TextAnchor::Middle,
            Some(-90.0),
        );

        panel.series.iter().for_each(|series| self.band(series, view));
        for series in &panel.series {
            let placed = |point: &Point| view.place(*point);
            let points: Vec<Point> = match (series.mark, series.points.first()) {
                (Mark::Level, Some(&(_, y))) if panel.y.can_show(y) => {
                    [(view.x.1.0, y), (view.x.1.1, y)].iter().map(placed).collect()
                }
                (Mark::Vertical, Some(&(x, _))) if panel.x.can_show(x) => {
                    [(x, view.y.1.0), (x, view.y.1.1)].iter().map(placed).collect()
                }
                _ => series
                    .points
                    .iter()
                    .filter(|point| view.can_show(**point))
                    .map(placed)
                    .collect(),
            };
            self.marks(series, &points, &points);
        }
        for (x, y, label) in panel.labels.iter().filter(|(x, y, _)| view.can_show((*x, *y))) {
            let ((x, y), label) = (view.place((*x, *y)), fitted(label, 9, width / 2.0));
            let (x, anchor) = if x + 6.0 + text_width(&label, 9) < right + RIGHT {
                (x + 6.0, TextAnchor::Start)
            } else {
                (x - 6.0, TextAnchor::End)
            };
            self.text(&label, (x, y + 3.0), 9, anchor, None);
        }
    }

    /// A grid line `across` the panel if the tick has a label, and a mark that points `outward` from its end.
    fn tick(&mut self, label: &str, across: [Point; 2], outward: Point) {
        let (end, length) = (across[1], if label.is_empty() { 2.0 } else { 4.5 });
        if !label.is_empty() {
            self.line(&across, "#e6e6e6", 0.7, None);
        }
        self.line(&[end, (end.0 + length * outward.0, end.1 + length * outward.1)], INK, 0.7, None);
    }

    fn band(&mut self, series: &Series, view: &Viewport<'_>) {
        let shown = series.band.iter().filter(|&&(x, low, high)| {
            view.can_show((x, view.y.1.1)) && view.y.0.can_show(high) && low.is_finite()
        });
        let bars: Vec<[Point; 2]> =
            shown.map(|&(x, low, high)| [view.place((x, high)), view.place((x, low))]).collect();
        let colour = series.colour();
        // A band around one point has no width.
        if series.mark == Mark::Markers || bars.len() < 2 {
            bars.iter().for_each(|bar| self.line(bar, colour, 1.0, None));
        } else {
            let (upper, lower) = (bars.iter().map(|bar| bar[0]), bars.iter().map(|bar| bar[1]));
            let outline: Vec<Point> = upper.chain(lower.rev()).collect();
            self.polygon(&outline, colour, ("none", 0.0), Some(0.18));
        }
    }

    /// Draws `series` with its line through `path` and its markers on `points`.
    fn marks(&mut self, series: &Series, path: &[Point], points: &[Point]) {
        let style = Style(series.style);
        match series.mark {
            Mark::LineAndMarkers | Mark::Line => {
                self.line(path, series.colour(), 1.5, style.dashes())
            }
            Mark::Trace => self.line(path, series.colour(), 0.6, None),
            Mark::Level | Mark::Vertical | Mark::Dotted => {
                self.line(path, series.colour(), 1.2, Some(DOTTED))
            }
            Mark::Dots => self.0.add(Primitive::CircleBatch {
                cx: points.iter().map(|point| point.0).collect(),
                cy: points.iter().map(|point| point.1).collect(),
                r: 1.8,
                fill: series.colour().into(),
                fill_opacity: Some(0.5),
                stroke: None,
                stroke_width: None,
            }),
            Mark::Markers => {}
        }
        if matches!(series.mark, Mark::LineAndMarkers | Mark::Markers) {
            for (corners, is_filled) in points.iter().map(|&point| style.marker(point)) {
                self.polygon(
                    &corners,
                    if is_filled { series.colour() } else { "#ffffff" },
                    (series.colour(), 1.1),
                    None,
                );
            }
        }
    }

    /// Draws each label once, in centred rows from `top`, and returns where they end.
    fn legend(&mut self, figure: &Figure, mut top: f64) -> f64 {
        let sample = |series: &Series| match series.mark {
            Mark::Markers | Mark::Dots => 10.0,
            _ => 32.0,
        };
        let mut entries: Vec<&Series> = Vec::new();
        for series in figure.panels.iter().flat_map(|panel| &panel.series) {
            if !series.label.is_empty() && entries.iter().all(|entry| entry.label != series.label) {
                entries.push(series);
            }
        }
        entries.sort_by_key(|series| {
            (matches!(series.mark, Mark::Level | Mark::Vertical), series.style)
        });
        let width = |series: &&Series| {
            let capitals = series.label.replace(|c: char| !c.is_uppercase() && c != '+', "");
            sample(series)
                + 22.0
                + text_width(&series.label, TEXT_SIZE)
                + 0.25 * text_width(&capitals, TEXT_SIZE)
        };
        let mut rest = entries.as_slice();
        while !rest.is_empty() {
            let total = |count: usize| rest[..count].iter().map(width).sum::<f64>();
            let count = (1..=rest.len())
                .take_while(|&count| total(count) <= self.0.width)
                .last()
                .unwrap_or(1);
            let (mut x, y) =
                (((self.0.width - total(count)) / 2.0).max(0.0) + 8.0, top + LINE_HEIGHT / 2.0);
            for series in &rest[..count] {
                let end = x + sample(series);
                self.marks(series, &[(x, y), (end, y)], &[(x.midpoint(end), y)]);
                self.text(&series.label, (end + 6.0, y + 4.0), TEXT_SIZE, TextAnchor::Start, None);
                x += width(series);
            }
            (rest, top) = (&rest[count..], top + LINE_HEIGHT);
        }
        top
    }

    /// Draws `text` wrapped and centred from `top`, and returns where it ends.
    fn centred_lines(&mut self, text: &str, size: u32, mut top: f64) -> f64 {
        for line in wrap_text(text, (self.0.width / text_width("x", size)) as usize) {
            top += 1.4 * f64::from(size);
            self.text(&line, (self.0.width / 2.0, top - 4.0), size, TextAnchor::Middle, None);
        }
        top
    }

    fn text(
        &mut self,
        text: &str,
        (x, y): Point,
        size: u32,
        anchor: TextAnchor,
        rotate: Option<f64>,
    ) {
        // XML forbids control characters, and kuva reads $…$ as mathematics.
        let content = text
            .replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
            .replace('$', "\\$");
        if !content.is_empty() {
            self.0.add(Primitive::Text {
                x,
                y,
                content,
                size,
                anchor,
                rotate,
                bold: false,
                color: Some(INK.into()),
            });
        }
    }

    fn line(&mut self, points: &[Point], colour: &str, width: f64, dashes: Option<&str>) {
        if points.len() > 1 {
            self.0.add(Primitive::PolyLine {
                points: points.to_vec(),
                stroke: colour.into(),
                stroke_width: width,
                stroke_dasharray: dashes.map(str::to_owned),
            });
        }
    }

    fn polygon(
        &mut self,
        corners: &[Point],
        fill: &str,
        (stroke, stroke_width): (&str, f64),
        opacity: Option<f64>,
    ) {
        let corners: Vec<String> = corners.iter().map(|(x, y)| format!("{x:.2} {y:.2}")).collect();
        let d = format!("M {} Z", corners.join(" L "));
        self.0.add(Primitive::Path(Box::new(PathData {
            d,
            fill: Some(fill.into()),
            stroke: stroke.into(),
            stroke_width,
            opacity,
            stroke_dasharray: None,
        })));
    }
}
