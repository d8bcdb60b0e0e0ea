//! Renders a figure as SVG, PDF or PNG.

use std::collections::BTreeSet;

use kuva::backend::pdf::PdfBackend;
use kuva::backend::raster::RasterBackend;
use kuva::backend::svg::SvgBackend;
use kuva::render::render::Primitive;
use latentkit_estimators::{Error, ErrorKind, Result};

use super::content::Figure;
use super::dashes::split_dashes;
use super::layout::lay_out;

/// The pixels of the PNG for each unit of the page.
const PNG_SCALE: f32 = 2.0;

impl Figure {
    /// Renders the figure as SVG.
    pub fn svg(&self) -> String {
        SvgBackend::new().render_scene(&lay_out(self))
    }

    /// Renders the figure as PDF.
    pub fn pdf(&self) -> Result<Vec<u8>> {
        PdfBackend::new().render_scene(&lay_out(self)).map_err(render_error)
    }

    /// Renders the figure as PNG.
    pub fn png(&self) -> Result<Vec<u8>> {
        let mut scene = lay_out(self);
        scene.elements = scene.elements.into_iter().flat_map(split_dashes).collect();
        RasterBackend::new().with_scale(PNG_SCALE).render_scene(&scene).map_err(render_error)
    }

    /// Returns a warning if the figure has characters that the font of the PDF and the PNG lacks.
    pub fn font_warning(&self) -> Option<String> {
        let mut missing = BTreeSet::new();
        for element in lay_out(self).elements {
            if let Primitive::Text { content, .. } = element {
                missing.extend(content.chars().filter(|&c| !is_in_font(c)));
            }
        }
        let examples: String = missing.iter().take(12).collect();
        (!missing.is_empty()).then(|| format!(
            "the font DejaVu Sans cannot set {examples}, so the PNG shows boxes there, as the PDF does unless a \
             system font has them; the SVG leaves them to its viewer"
        ))
    }
}

/// Returns whether DejaVu Sans has `c`: Latin, Greek, Cyrillic, Armenian, Georgian, punctuation and common symbols.
fn is_in_font(c: char) -> bool {
    matches!(u32::from(c), 0..=0x58A | 0x10A0..=0x10FC | 0x1D00..=0x22FF | 0x2500..=0x26B8)
}

fn render_error(cause: String) -> Error {
    Error::new(ErrorKind::System, format!("cannot draw the figure: {cause}"))
}
