//! Draws a figure's description as a kuva scene, from the top: the title, the panels or images, the
//! legend and the caption.

use kuva::render::render::Scene;
use kuva::render::render::TextAnchor::{End, Middle, Start};
use latentkit_studies::figure_options::Colour;

use super::axis::Point;
use super::canvas::{BACKGROUND, Canvas, FOREGROUND, Lettering};
use super::drawing::{Drawing, DrawnPanel, LegendEntry, SAMPLE_SPACE};
use super::layers::Layer;
use super::layout::{Frame, Grid, LABEL_SPACE, SLANT, TICK_SPACE};
use super::style::Pen;
use super::text::{FONT_SIZE, LINE_HEIGHT, Label, TITLE_SCALE};

/// The height of capitals and digits above the baseline.
const CAP_HEIGHT: f64 = 0.73 * FONT_SIZE;

/// The space between the entries of the legend.
const ENTRY_SPACE: f64 = 14.0;

const GRID_COLOUR: Colour = Colour([0xe6; 3]);

/// A point this far outside a panel, as a fraction of its size, is on its edge but for rounding.
const EDGE_TOLERANCE: f64 = 1e-9;

pub(super) fn scene(drawing: &Drawing<'_>) -> Scene {
    let Drawing { width, grid, .. } = drawing;
    let mut canvas = Canvas { scene: Scene::new(*width, 0.0) };
    let heading = Lettering { size: TITLE_SCALE * FONT_SIZE, ..Lettering::plain(Middle) };
    canvas.label(&drawing.title, (width / 2.0, LINE_HEIGHT), heading);
    let mut top = TITLE_SCALE * drawing.title.height() + 2.0;
    for (row, (above, below)) in drawing.panels.chunks(grid.columns).zip(&grid.rows) {
        top += above;
        for (column, panel) in row.iter().enumerate() {
            let left = grid.left + column as f64 * (grid.plot_width + grid.between);
            Plot { panel, grid, left, top }.draw(&mut canvas);
        }
        top += grid.plot_height + below;
    }
    if let Some(images) = drawing.images {
        top = images.draw(&mut canvas, top);
    }
    top = draw_legend(&mut canvas, &drawing.legend, top);
    canvas.label(&drawing.caption, (width / 2.0, top + LINE_HEIGHT), Lettering::plain(Middle));
    if !drawing.caption.lines.is_empty() {
        top += drawing.caption.height() + LABEL_SPACE;
    }

    let mut scene = canvas.scene;
    scene.height = (top + 1.0).ceil();
    scene.background_color = Some(BACKGROUND.to_string());
    scene.font_family = Some("DejaVu Sans, Verdana, Arial, sans-serif".to_owned());
    scene
}

/// Draws the `entries` in centred rows from the height `top`, and returns the height at which they end.
fn draw_legend(canvas: &mut Canvas, entries: &[LegendEntry], mut top: f64) -> f64 {
    let page_width = canvas.scene.width;
    let advance =
        |entry: &LegendEntry| entry.sample_width + SAMPLE_SPACE + entry.label.width() + ENTRY_SPACE;
    let row_width = |row: &[LegendEntry]| row.iter().map(advance).sum::<f64>() - ENTRY_SPACE;
    let mut remaining = entries;
    while !remaining.is_empty() {
        let fitting = (1..=remaining.len())
            .take_while(|&count| row_width(&remaining[..count]) <= page_width - 2.0);
        let (row, rest) = remaining.split_at(fitting.last().unwrap_or(1));
        let mut x = (page_width - row_width(row)) / 2.0;
        let y = top + 2.0 + LINE_HEIGHT / 2.0;
        for entry in row {
            let end = x + entry.sample_width;
            if entry.pen.is_area {
                let half = entry.sample_width / 2.0;
                canvas.area(
                    &[(x, y - half), (end, y - half), (end, y + half), (x, y + half)],
                    entry.pen,
                );
            } else {
                canvas.line(&[(x, y), (end, y)], entry.pen);
                canvas.markers(&[(x.midpoint(end), y)], entry.pen);
            }
            canvas.label(
                &entry.label,
                (end + SAMPLE_SPACE, y + CAP_HEIGHT / 2.0),
                Lettering::plain(Start),
            );
            x += advance(entry);
        }
        remaining = rest;
        top += 2.0 + row.iter().map(|entry| entry.label.height()).fold(0.0, f64::max);
    }
    top
}

/// A panel, and the top left corner of its plotting area.
struct Plot<'a> {
    panel: &'a DrawnPanel,
    grid: &'a Grid,
    left: f64,
    top: f64,
}

impl Plot<'_> {
    /// Converts a point of the data to fractions of the two axes.
    fn fractions(&self, (x, y): Point) -> Point {
        let frame = &self.panel.frame;
        (frame.x.scale.fraction(x), frame.y.scale.fraction(y))
    }

    /// Converts fractions of the two axes to page coordinates.
    fn on_page(&self, (x, y): Point) -> Point {
        (self.left + self.grid.plot_width * x, self.top + self.grid.plot_height * (1.0 - y))
    }

    fn draw(&self, canvas: &mut Canvas) {
        let Frame { title, x, y } = &self.panel.frame;
        self.draw_ticks(canvas);
        let corners = [(0.0, 1.0), (0.0, 0.0), (1.0, 0.0)].map(|corner| self.on_page(corner));
        canvas.line(&corners, Pen::line(FOREGROUND, 0.9, &[]));

        let (centre, bottom) = self.on_page((0.5, 0.0));
        let centred = Lettering::plain(Middle);
        canvas.label(title, (centre, self.top - title.height() + LINE_HEIGHT - 6.0), centred);
        let beneath = bottom + TICK_SPACE + x.tick_depth + LABEL_SPACE + CAP_HEIGHT + 1.0;
        canvas.label(&x.label, (centre, beneath), centred);
        let beside = self.left - TICK_SPACE - y.tick_depth - LABEL_SPACE - y.label.height()
            + CAP_HEIGHT
            + 2.0;
        canvas.label(
            &y.label,
            (beside, self.top.midpoint(bottom)),
            Lettering { angle: 90.0, ..centred },
        );

        for layer in &self.panel.layers {
            self.draw_layer(canvas, layer);
        }
        for name in &self.panel.names {
            let (x, y) = self.on_page(self.fractions(name.point));
            let position = (x + name.offset.0, y - name.offset.1 + CAP_HEIGHT / 2.0);
            canvas.label(
                &Label::unbroken(&name.text),
                position,
                Lettering { colour: name.colour, ..centred },
            );
        }
    }

    fn draw_ticks(&self, canvas: &mut Canvas) {
        let Frame { x: x_axis, y: y_axis, .. } = &self.panel.frame;
        for (value, label) in &x_axis.ticks {
            let fraction = x_axis.scale.fraction(*value);
            let (x, y) = self.on_page((fraction, 0.0));
            draw_tick(canvas, label, [self.on_page((fraction, 1.0)), (x, y)], (0.0, 1.0));
            if x_axis.is_slanted {
                let lettering = Lettering { angle: SLANT, ..Lettering::plain(End) };
                canvas.label(
                    label,
                    (x + CAP_HEIGHT / 2.0, y + TICK_SPACE + CAP_HEIGHT / 2.0),
                    lettering,
                );
            } else {
                canvas.label(label, (x, y + TICK_SPACE + CAP_HEIGHT), Lettering::plain(Middle));
            }
        }
        for (value, label) in &y_axis.ticks {
            let fraction = y_axis.scale.fraction(*value);
            let (x, y) = self.on_page((0.0, fraction));
            draw_tick(canvas, label, [self.on_page((1.0, fraction)), (x, y)], (-1.0, 0.0));
            if y_axis.shows_ticks {
                canvas.label(label, (x - TICK_SPACE, y + CAP_HEIGHT / 2.0), Lettering::plain(End));
            }
        }
    }

    /// Draws the part of `layer` that lies in the plotting area.
    fn draw_layer(&self, canvas: &mut Canvas, layer: &Layer) {
        let on_page =
            |points: &[Point]| points.iter().map(|&point| self.on_page(point)).collect::<Vec<_>>();
        let mut points: Vec<Point> =
            layer.points.iter().map(|&point| self.fractions(point)).collect();
        if layer.pen.is_area {
            // A polygon that follows the edge wherever it is outside covers the same part of the panel.
            points.push(points[0]);
            let outline = split_at_edges(&points).into_iter();
            let inside: Vec<Point> =
                outline.map(|(x, y)| (x.clamp(0.0, 1.0), y.clamp(0.0, 1.0))).collect();
            canvas.area(&on_page(&inside), layer.pen);
            return;
        }
        if layer.pen.width > 0.0 {
            for piece in split_at_edges(&points).split(|&point| !is_inside(point)) {
                canvas.line(&on_page(piece), layer.pen);
            }
        }
        points.retain(|&point| is_inside(point));
        canvas.markers(&on_page(&points), layer.pen);
    }
}

/// Whether a point, in fractions of the axes, is in the plotting area. NaN is not.
fn is_inside((x, y): Point) -> bool {
    let range = -EDGE_TOLERANCE..=1.0 + EDGE_TOLERANCE;
    range.contains(&x) && range.contains(&y)
}

/// Adds a point wherever the line through `points` crosses x = 0, x = 1, y = 0 or y = 1.
fn split_at_edges(points: &[Point]) -> Vec<Point> {
    let mut split = points[..1].to_vec();
    for &[(x, y), (next_x, next_y)] in points.array_windows() {
        let crossing = |from: f64, to: f64| [0.0, 1.0].map(|edge| (edge - from) / (to - from));
        let mut steps = [crossing(x, next_x), crossing(y, next_y)].concat();
        steps.retain(|&step| step > 0.0 && step < 1.0);
        steps.sort_by(f64::total_cmp);
        split.extend(steps.iter().map(|step| (x + step * (next_x - x), y + step * (next_y - y))));
        split.push((next_x, next_y));
    }
    split
}

/// Draws a tick mark from the end of `grid_line` in the direction (dx, dy), and the grid line too
/// if the tick is labelled.
fn draw_tick(canvas: &mut Canvas, label: &Label, grid_line: [Point; 2], (dx, dy): Point) {
    let (x, y) = grid_line[1];
    let length = if label.text.is_empty() { 2.0 } else { 4.0 };
    if !label.text.is_empty() {
        canvas.line(&grid_line, Pen::line(GRID_COLOUR, 0.7, &[]));
    }
    canvas.line(&[(x, y), (x + length * dx, y + length * dy)], Pen::line(FOREGROUND, 0.7, &[]));
}
