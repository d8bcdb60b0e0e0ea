//! Draws text, lines and markers on a kuva scene, in page coordinates, where y grows downwards.

use kuva::render::render::{PathData, Primitive, Scene, TextAnchor};
use latentkit_studies::figure_options::Colour;

use super::axis::Point;
use super::style::{MARKER_BORDER, Pen};
use super::text::{FONT_SIZE, LINE_HEIGHT, Label};

pub(super) const FOREGROUND: Colour = Colour([0x22; 3]);
pub(super) const BACKGROUND: Colour = Colour([0xff; 3]);

/// How a piece of text is set.
#[derive(Clone, Copy)]
pub(super) struct Lettering {
    /// Whether the text starts, is centred or ends at its position.
    pub anchor: TextAnchor,
    pub size: f64,
    /// The angle by which it is turned anticlockwise, in degrees.
    pub angle: f64,
    pub colour: Colour,
}

impl Lettering {
    pub(super) fn plain(anchor: TextAnchor) -> Self {
        Self { anchor, size: FONT_SIZE, angle: 0.0, colour: FOREGROUND }
    }
}

pub(super) struct Canvas {
    pub scene: Scene,
}

impl Canvas {
    /// Draws one line of plain text with its baseline at `position`.
    pub(super) fn text(&mut self, text: &str, position: Point, anchor: TextAnchor) {
        self.label(&Label::unbroken(text), position, Lettering::plain(anchor));
    }

    /// Draws the lines of `label`, with the baseline of the first at (x, y).
    pub(super) fn label(&mut self, label: &Label, (x, y): Point, lettering: Lettering) {
        let Lettering { anchor, size, angle, colour } = lettering;
        let (sine, cosine) = angle.to_radians().sin_cos();
        for (index, line) in label.lines.iter().enumerate() {
            let advance = index as f64 * LINE_HEIGHT * size / FONT_SIZE;
            self.scene.add(Primitive::Text {
                x: x + advance * sine,
                y: y + advance * cosine,
                // kuva reads $…$ as mathematics.
                content: line.replace('$', "\\$"),
                size: size.round() as u32,
                anchor,
                rotate: (angle != 0.0).then_some(-angle),
                bold: false,
                color: Some(colour.to_string().as_str().into()),
            });
        }
    }

    /// Draws the line of `pen` through `points`, if it has one.
    pub(super) fn line(&mut self, points: &[Point], pen: Pen) {
        if points.len() > 1 && pen.width > 0.0 {
            let lengths: Vec<String> = pen.dashes.iter().map(f64::to_string).collect();
            self.scene.add(Primitive::PolyLine {
                points: points.to_vec(),
                stroke: pen.colour.to_string().as_str().into(),
                stroke_width: pen.width,
                stroke_dasharray: (!lengths.is_empty()).then(|| lengths.join(" ")),
            });
        }
    }

    /// Fills the polygon with these `corners`, and draws the line of `pen` around it.
    pub(super) fn area(&mut self, corners: &[Point], pen: Pen) {
        self.polygon(corners, pen.colour, None, Some(pen.opacity));
        self.line(&[corners, &corners[..1]].concat(), pen);
    }

    /// Draws the marker of `pen`, if it has one, on each of the `points`.
    pub(super) fn markers(&mut self, points: &[Point], pen: Pen) {
        let Some(marker) = pen.marker else { return };
        if pen.opacity < 1.0 {
            self.scene.add(Primitive::CircleBatch {
                cx: points.iter().map(|&(x, _)| x).collect(),
                cy: points.iter().map(|&(_, y)| y).collect(),
                r: marker.radius,
                fill: pen.colour.to_string().as_str().into(),
                fill_opacity: Some(pen.opacity),
                stroke: None,
                stroke_width: None,
            });
            return;
        }
        let fill = if marker.is_filled { pen.colour } else { BACKGROUND };
        for &point in points {
            self.polygon(&marker.outline(point), fill, Some(pen.colour), None);
        }
    }

    /// Draws a filled polygon, with a border if `border` gives its colour. It is opaque unless
    /// `opacity` is given.
    fn polygon(
        &mut self,
        corners: &[Point],
        fill: Colour,
        border: Option<Colour>,
        opacity: Option<f64>,
    ) {
        let corners: Vec<String> = corners.iter().map(|(x, y)| format!("{x:.2} {y:.2}")).collect();
        self.scene.add(Primitive::Path(Box::new(PathData {
            d: format!("M {} Z", corners.join(" L ")),
            fill: Some(fill.to_string().as_str().into()),
            stroke: border.map_or("none".to_owned(), String::from).as_str().into(),
            stroke_width: if border.is_some() { MARKER_BORDER } else { 0.0 },
            opacity,
            stroke_dasharray: None,
        })));
    }
}
