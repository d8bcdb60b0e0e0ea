//! Arranges a figure on the page, from the top: the title, the panels or images, the legend and the notes.
//!
//! Each function that draws a part takes the height at which it starts, and returns the height at which it ends.

use kuva::render::render::{Scene, TextAnchor};
use kuva::render::render_utils::wrap_text;

use super::canvas::{BACKGROUND, Canvas, LABEL_SIZE, SMALL_SIZE, characters_within, text_width};
use super::content::{Figure, ImageGrid, Mark, Panel, Series};
use super::plot::{
    BOTTOM_MARGIN, LEFT_MARGIN, Plot, RIGHT_MARGIN, TITLE_LINE_HEIGHT, TOP_MARGIN, title_lines,
};

const TITLE_SIZE: u32 = 15;
const LEGEND_LINE_HEIGHT: f64 = 20.0;

/// The height that each category on a vertical axis needs.
const CATEGORY_HEIGHT: f64 = 14.5;

/// Draws the whole figure as a kuva scene.
pub(super) fn lay_out(figure: &Figure) -> Scene {
    let grid = Grid::new(figure);
    let width =
        figure.images.as_ref().map_or(grid.columns as f64 * grid.cell_width, ImageGrid::page_width);
    let mut canvas = Canvas { scene: Scene::new(width, 0.0) };
    let mut top = draw_centred(&mut canvas, &figure.title, TITLE_SIZE, 6.0);
    for row in figure.panels.chunks(grid.columns) {
        top = grid.draw_row(&mut canvas, row, top);
    }
    if let Some(images) = &figure.images {
        top = images.draw(&mut canvas, top);
    }
    top = draw_legend(&mut canvas, &figure.panels, top);
    top = draw_centred(&mut canvas, &figure.notes.join(" "), SMALL_SIZE, top);

    let mut scene = canvas.scene;
    scene.height = (top + 8.0).ceil();
    scene.background_color = Some(BACKGROUND.to_owned());
    scene.font_family = Some("DejaVu Sans, Verdana, Arial, sans-serif".to_owned());
    scene
}

/// The grid of equal cells, each of which holds a panel with its margins.
struct Grid {
    columns: usize,
    cell_width: f64,
    cell_height: f64,
    left_margin: f64,
}

impl Grid {
    /// Chooses the number of columns, and a cell size that leaves room for the labels of categories.
    fn new(figure: &Figure) -> Self {
        let count = figure.panels.len().max(1);
        let columns = match figure.columns {
            _ if figure.is_stacked => 1,
            0 if count == 4 => 2,
            0 => count.min(3),
            chosen => chosen.min(count),
        };
        let (default_width, mut cell_height): (f64, f64) = match columns {
            _ if figure.is_stacked => (900.0, 140.0),
            1 => (520.0, 360.0),
            _ => (320.0, 270.0),
        };
        let mut left_margin = LEFT_MARGIN;
        let mut needed_width = default_width;
        for Panel { x, y, .. } in &figure.panels {
            // Labels on the vertical axis get a line each, and a margin as wide as the longest.
            cell_height = cell_height
                .max(TOP_MARGIN + BOTTOM_MARGIN + CATEGORY_HEIGHT * y.fixed_ticks.len() as f64);
            for (_, label) in &y.fixed_ticks {
                left_margin = left_margin.max(text_width(label, SMALL_SIZE) + 12.0);
            }
            // Labels on the horizontal axis can wrap, so each gets the width of the longest word.
            if !x.is_log() {
                let words =
                    x.fixed_ticks.iter().flat_map(|(_, label)| label.split_inclusive(['-', ' ']));
                let widest = words.map(|word| text_width(word, SMALL_SIZE)).fold(0.0, f64::max);
                needed_width = needed_width
                    .max(LEFT_MARGIN + RIGHT_MARGIN + x.fixed_ticks.len() as f64 * widest);
            }
        }
        let cell_width = needed_width.min(1.5 * default_width).ceil() + left_margin - LEFT_MARGIN;
        Self { columns, cell_width, cell_height, left_margin }
    }

    /// Draws one row of panels, moved down as far as their longest title needs.
    fn draw_row(&self, canvas: &mut Canvas, panels: &[Panel], mut top: f64) -> f64 {
        let width = self.cell_width - self.left_margin - RIGHT_MARGIN;
        let height = self.cell_height - TOP_MARGIN - BOTTOM_MARGIN;
        let lines = panels.iter().map(|panel| title_lines(panel, width).len()).max().unwrap_or(1);
        top += TITLE_LINE_HEIGHT * lines.saturating_sub(1) as f64;
        for (column, panel) in panels.iter().enumerate() {
            let top_left = (column as f64 * self.cell_width + self.left_margin, top + TOP_MARGIN);
            Plot::new(panel, top_left, width, height).draw(canvas);
        }
        top + self.cell_height
    }
}

/// Draws each distinct label once beside a sample of its series, in centred rows. Reference lines come last.
fn draw_legend(canvas: &mut Canvas, panels: &[Panel], mut top: f64) -> f64 {
    let mut entries: Vec<&Series> = Vec::new();
    for series in panels.iter().flat_map(|panel| &panel.series) {
        if !series.label.is_empty() && entries.iter().all(|entry| entry.label != series.label) {
            entries.push(series);
        }
    }
    entries.sort_by_key(|series| {
        (matches!(series.mark, Mark::Horizontal | Mark::Vertical), series.style)
    });

    let page_width = canvas.scene.width;
    let row_width = |row: &[&Series]| row.iter().map(|series| entry_width(series)).sum::<f64>();
    let mut remaining = entries.as_slice();
    while !remaining.is_empty() {
        let fitting =
            (1..=remaining.len()).take_while(|&count| row_width(&remaining[..count]) <= page_width);
        let (row, rest) = remaining.split_at(fitting.last().unwrap_or(1));
        let mut x = ((page_width - row_width(row)) / 2.0).max(0.0) + 8.0;
        let y = top + LEGEND_LINE_HEIGHT / 2.0;
        for series in row {
            let end = x + sample_width(series);
            canvas.series(series, &[(x, y), (end, y)], &[(x.midpoint(end), y)]);
            canvas.text(&series.label, (end + 6.0, y + 4.0), LABEL_SIZE, TextAnchor::Start);
            x += entry_width(series);
        }
        remaining = rest;
        top += LEGEND_LINE_HEIGHT;
    }
    top
}

/// Returns the width of the marker or the piece of line that stands for `series` in the legend.
fn sample_width(series: &Series) -> f64 {
    if matches!(series.mark, Mark::Markers | Mark::Dots) { 10.0 } else { 32.0 }
}

/// Estimates the width of a legend entry with its spacing. Capitals and plus signs are a quarter wider than average.
fn entry_width(series: &Series) -> f64 {
    let wide_characters = series.label.replace(|c: char| !c.is_uppercase() && c != '+', "");
    sample_width(series)
        + 22.0
        + text_width(&series.label, LABEL_SIZE)
        + 0.25 * text_width(&wide_characters, LABEL_SIZE)
}

/// Draws `text` centred and wrapped to the page.
fn draw_centred(canvas: &mut Canvas, text: &str, size: u32, mut top: f64) -> f64 {
    let page_width = canvas.scene.width;
    for line in wrap_text(text, characters_within(page_width, size)) {
        top += 1.4 * f64::from(size);
        canvas.text(&line, (page_width / 2.0, top - 4.0), size, TextAnchor::Middle);
    }
    top
}
