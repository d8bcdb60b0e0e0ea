//! Renders a figure as SVG, PDF or PNG, each at the figure's size on paper.

use std::collections::BTreeSet;

use kuva::backend::pdf::{PageSize, PdfBackend};
use kuva::backend::raster::RasterBackend;
use kuva::backend::svg::SvgBackend;
use latentkit_estimators::{Error, ErrorKind, Result};

use super::content::Figure;
use super::dashes::split_dashes;
use super::drawing::Drawing;
use super::scene::scene;

/// The pixels of the PNG for each point on paper: 300 to the inch.
const PIXELS_PER_POINT: f64 = 300.0 / 72.0;

/// A larger PNG gets a lower resolution, which bounds its memory.
const MAX_PIXELS: f64 = 12e6;

const METRES_PER_POINT: f64 = 0.0254 / 72.0;

/// The bytes of a PNG's signature and of its first chunk, the header.
const PNG_HEADER_LENGTH: usize = 33;

impl Figure {
    /// Renders the figure as SVG.
    pub fn svg(&self) -> String {
        let drawing = Drawing::new(self);
        let scene = scene(&drawing);
        let document = SvgBackend::new().render_scene(&scene);
        // kuva gives the size in pixels, between these two attributes of the root.
        let (Some(start), Some(end)) = (document.find(" width="), document.find(" font-family="))
        else {
            return document;
        };
        format!(
            "{} width=\"{:.2}pt\" height=\"{:.2}pt\" viewBox=\"0 0 {:.2} {}\"{}",
            &document[..start],
            drawing.unit * scene.width,
            drawing.unit * scene.height,
            scene.width,
            scene.height,
            &document[end..]
        )
    }

    /// Renders the figure as PDF.
    pub fn pdf(&self) -> Result<Vec<u8>> {
        let drawing = Drawing::new(self);
        let scene = scene(&drawing);
        let size = PageSize::points(drawing.unit * scene.width, drawing.unit * scene.height);
        PdfBackend::new().with_page_size(size).render_scenes(&[scene]).map_err(render_error)
    }

    /// Renders the figure as PNG, at 300 pixels to the inch unless it is very large.
    pub fn png(&self) -> Result<Vec<u8>> {
        let drawing = Drawing::new(self);
        let mut scene = scene(&drawing);
        scene.elements = scene.elements.into_iter().flat_map(split_dashes).collect();
        let max_scale = (MAX_PIXELS / (scene.width * scene.height)).sqrt();
        let scale = (PIXELS_PER_POINT * drawing.unit).min(max_scale);
        let backend = RasterBackend::new().with_scale(scale as f32);
        let mut png = backend.render_scene(&scene).map_err(render_error)?;
        let chunk = resolution_chunk((scale / drawing.unit / METRES_PER_POINT).round() as u32);
        png.splice(PNG_HEADER_LENGTH..PNG_HEADER_LENGTH, chunk);
        Ok(png)
    }

    /// The description that every renderer draws, as JSON. The Python package draws it with Matplotlib.
    #[doc(hidden)]
    pub fn description(&self) -> String {
        serde_json::to_string(&Drawing::new(self)).unwrap_or_default()
    }

    /// Returns a warning if the figure has characters that the font of the PDF and the PNG lacks.
    pub fn font_warning(&self) -> Option<String> {
        let missing: BTreeSet<char> =
            self.texts().concat().chars().filter(|&c| !is_in_font(c)).collect();
        let examples: String = missing.iter().take(12).collect();
        (!missing.is_empty()).then(|| format!(
            "the font DejaVu Sans cannot display {examples}, so the PNG shows boxes in their place; so does the PDF, unless a system font has these characters; the SVG depends on the viewer's fonts"
        ))
    }

    /// Every text that the figure shows, other than numbers.
    pub(crate) fn texts(&self) -> Vec<String> {
        Drawing::new(self).texts().into_iter().map(str::to_owned).collect()
    }
}

/// The `pHYs` chunk of a PNG, which tells LaTeX and word processors the image's size on paper.
fn resolution_chunk(pixels_per_metre: u32) -> Vec<u8> {
    let density = pixels_per_metre.to_be_bytes();
    // The last byte says that the unit is the metre.
    let data = [&density[..], &density, &[1]].concat();
    let named = [b"pHYs", &data[..]].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&named);
    [&(data.len() as u32).to_be_bytes()[..], &named, &checksum.sum().to_be_bytes()].concat()
}

/// Returns whether DejaVu Sans has `c`: Latin, Greek, Cyrillic, Armenian, Georgian, punctuation and common symbols.
fn is_in_font(c: char) -> bool {
    matches!(u32::from(c), 0..=0x58A | 0x10A0..=0x10FC | 0x1D00..=0x22FF | 0x2500..=0x26B8)
}

fn render_error(cause: String) -> Error {
    Error::new(ErrorKind::System, format!("cannot draw the figure: {cause}"))
}
