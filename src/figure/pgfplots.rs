//! Writes a figure's description as pgfplots source, which reads its points from a CSV file.
//!
//! The source is meant to be edited. Each colour and each kind of line is defined once at its top,
//! and each panel is a plain `axis` that is placed beside or below another.

use std::collections::{BTreeMap, HashSet};
use std::f64::consts::FRAC_1_SQRT_2;

use latentkit_estimators::{Error, ErrorKind, Result};
use latentkit_studies::figure_options::Colour;
use latentkit_studies::files::number_text;

use super::content::Figure;
use super::drawing::{Drawing, DrawnPanel};
use super::layout::{DrawnAxis, SLANT};
use super::style::{MARKER_BORDER, Pen, Shape};
use super::text::{FONT_SIZE, LINE_HEIGHT, Label, TITLE_SCALE};
use super::ticks::number_in_latex;
use crate::tex;

/// A figure as LaTeX. The source looks for the points in its own folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pgfplots {
    /// The source, to be `\input` into a document that loads pgfplots.
    pub source: String,
    /// The name of the CSV file that the source reads.
    pub points_name: String,
    /// The contents of that file: a pair of columns for each line, band and set of points.
    pub points: String,
}

impl Figure {
    /// Renders the figure as pgfplots source, for a file that is called `stem`.tex. A figure of images is refused.
    pub fn pgfplots(&self, stem: &str) -> Result<Pgfplots> {
        if self.images.is_some() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "images cannot be written for pgfplots",
            ));
        }
        let drawing = Drawing::new(self);
        let mut writer = Writer {
            drawing: &drawing,
            latex: &self.options.latex,
            colours: Vec::new(),
            pens: Vec::new(),
            columns: Vec::new(),
            column_names: HashSet::new(),
        };
        // The legend goes first, so that its pens are numbered in its order.
        let legend = writer.legend();
        let axes: String =
            drawing.panels.iter().enumerate().map(|(at, panel)| writer.axis(at, panel)).collect();
        let points_name = format!("{}-points.csv", tex::safe_name(stem));
        let mut source = writer.definitions(&points_name, self.options.width.is_some());
        source += "\\noindent\\begin{minipage}{\\figurewidth}\\centering\n";
        if !drawing.title.text.is_empty() {
            let font = writer.font(TITLE_SCALE);
            source += &format!("{{{font} {}\\par}}\\smallskip\n", writer.text(&drawing.title.text));
        }
        source += &format!("\\begin{{tikzpicture}}\n{axes}\\end{{tikzpicture}}\\par\n{legend}");
        if !drawing.caption.text.is_empty() {
            source += &format!("\\smallskip {{}}{}\\par\n", writer.text(&drawing.caption.text));
        }
        source += "\\end{minipage}\\endgroup\n";
        Ok(Pgfplots { source, points_name, points: writer.points() })
    }
}

/// Collects the colours, pens and columns of points that the source refers to as it is written.
struct Writer<'a> {
    drawing: &'a Drawing<'a>,
    /// The texts that the user replaces by LaTeX.
    latex: &'a BTreeMap<String, String>,
    colours: Vec<Colour>,
    /// Each pen with its TikZ options.
    pens: Vec<(Pen, String)>,
    columns: Vec<(String, Vec<f64>)>,
    column_names: HashSet<String>,
}

impl Writer<'_> {
    /// Converts a length in the drawing's units to TeX's big points.
    fn length(&self, units: f64) -> String {
        format!("{}bp", (100.0 * units * self.drawing.unit).round() / 100.0)
    }

    /// Selects the document's font at `scale` times the figure's font size.
    fn font(&self, scale: f64) -> String {
        let [size, leading] =
            [FONT_SIZE, LINE_HEIGHT].map(|units| scale * units * self.drawing.unit);
        let [size, leading] = [size, leading].map(|points| (10.0 * points).round() / 10.0);
        format!("\\fontsize{{{size}}}{{{leading}}}\\selectfont")
    }

    fn text(&self, text: &str) -> String {
        tex::marked_or_escaped(text, self.latex)
    }

    /// Sets `label` in braces, with its line breaks unless the user replaces it.
    fn label(&self, label: &Label) -> String {
        if label.lines.len() == 1
            || (!label.lines.is_empty() && self.latex.contains_key(&label.text))
        {
            return format!("{{{}}}", self.text(&label.text));
        }
        let lines: Vec<String> = label.lines.iter().map(|line| tex::escape(line)).collect();
        format!("{{{}}}", lines.join("\\\\{}"))
    }

    /// The name of `colour`, which the source defines.
    fn colour(&mut self, colour: Colour) -> String {
        let index = self.colours.iter().position(|&known| known == colour).unwrap_or_else(|| {
            self.colours.push(colour);
            self.colours.len() - 1
        });
        format!("colour{}", index + 1)
    }

    /// The name of the TikZ style for `pen`, which the source defines.
    fn pen(&mut self, pen: Pen) -> String {
        let index = self.pens.iter().position(|(known, _)| *known == pen).unwrap_or_else(|| {
            let options = self.pen_options(pen).join(", ");
            self.pens.push((pen, options));
            self.pens.len() - 1
        });
        format!("pen{}", index + 1)
    }

    fn pen_options(&mut self, pen: Pen) -> Vec<String> {
        let colour = self.colour(pen.colour);
        let mut options = vec![format!("color={colour}")];
        if pen.is_area {
            options.push(format!("fill={colour}, fill opacity={}", pen.opacity));
        }
        options.push(match pen.width {
            0.0 if pen.is_area => "draw=none".to_owned(),
            0.0 => "only marks".to_owned(),
            width => format!("line width={}", self.length(width)),
        });
        if !pen.dashes.is_empty() {
            let parts = pen.dashes.iter().zip(["on", "off"].iter().cycle());
            let parts: Vec<_> =
                parts.map(|(&units, state)| format!("{state} {}", self.length(units))).collect();
            options.push(format!("dash pattern={}", parts.join(" ")));
        }
        if let Some(marker) = pen.marker {
            let (name, size, turn) = match marker.shape {
                Shape::Circle => ("*", 1.0, ""),
                Shape::Square => ("square*", FRAC_1_SQRT_2, ""),
                Shape::Diamond => ("square*", FRAC_1_SQRT_2, ", rotate=45"),
                Shape::TriangleUp => ("triangle*", 1.0, ""),
                Shape::TriangleDown => ("triangle*", 1.0, ", rotate=180"),
            };
            let fill = if marker.is_filled { &colour } else { "white" };
            let border = if pen.opacity < 1.0 {
                format!("draw opacity=0, fill opacity={}", pen.opacity)
            } else {
                format!("line width={}", self.length(MARKER_BORDER))
            };
            options.push(format!(
                "mark={name}, mark size={}, mark options={{solid, fill={fill}, {border}{turn}}}",
                self.length(size * marker.radius)
            ));
        }
        options
    }

    /// Sets the legend as a paragraph, so that it wraps in any font.
    fn legend(&mut self) -> String {
        let drawing = self.drawing;
        let mut entries = Vec::new();
        for entry in &drawing.legend {
            let [half, whole] = [0.5, 1.0].map(|part| self.length(part * entry.sample_width));
            let path = match entry.pen {
                Pen { is_area: true, .. } => format!("(0,-{half}) rectangle ({whole},{half})"),
                Pen { width: 0.0, .. } => "plot coordinates {(0,0)}".to_owned(),
                _ => format!("plot[mark indices=2] coordinates {{(0,0) ({half},0) ({whole},0)}}"),
            };
            let pen = self.pen(entry.pen);
            let mut label = self.text(&entry.label.text);
            if entry.label.lines.len() == 1 {
                label = format!("\\mbox{{{label}}}");
            }
            entries.push(format!("\\tikz[baseline=-0.6ex]{{\\draw[{pen}] {path};}}~{label}"));
        }
        if entries.is_empty() { String::new() } else { entries.join("\\quad\n") + "\\par\n" }
    }

    /// Sets the panel that has this `index` as an `axis` with its plots.
    fn axis(&mut self, index: usize, panel: &DrawnPanel) -> String {
        let grid = &self.drawing.grid;
        let row = index / grid.columns;
        let place = if !index.is_multiple_of(grid.columns) {
            format!(", at={{(panel{index}.south east)}}, xshift={}", self.length(grid.between))
        } else if row > 0 {
            let space = self.length(grid.rows[row - 1].1 + grid.rows[row].0);
            let above = index + 1 - grid.columns;
            format!(", at={{(panel{above}.south west)}}, anchor=north west, yshift=-{space}")
        } else {
            String::new()
        };
        let mut source = format!(
            "\\begin{{axis}}[panel, name=panel{}{place}, title={},\n  {},\n  {}]\n",
            index + 1,
            self.label(&panel.frame.title),
            self.axis_options('x', &panel.frame.x),
            self.axis_options('y', &panel.frame.y),
        );
        for layer in &panel.layers {
            let parts = [&panel.frame.title.text, &panel.frame.y.label.text, &layer.name];
            let name = tex::unique_name(&parts.map(String::as_str), &mut self.column_names);
            let (xs, ys) = layer.points.iter().copied().unzip();
            self.columns.extend([(format!("{name}.x"), xs), (format!("{name}.y"), ys)]);
            let (gaps, ending) = if layer.pen.is_area {
                (", unbounded coords=discard", " --cycle")
            } else {
                ("", "")
            };
            let pen = self.pen(layer.pen);
            source += &format!(
                "\\addplot[{pen}{gaps}] table[x={name}.x, y={name}.y] {{\\figurepoints}}{ending};\n"
            );
        }
        for name in &panel.names {
            let [x, y] = [name.point.0, name.point.1].map(number_text);
            let [right, up] = [name.offset.0, name.offset.1].map(|units| self.length(units));
            let colour = self.colour(name.colour);
            let text = self.text(&name.text);
            source += &format!(
                "\\node[text={colour}, xshift={right}, yshift={up}] at (axis cs:{x},{y}) {{{text}}};\n"
            );
        }
        source + "\\end{axis}\n"
    }

    /// The range, the label and the ticks of the axis with this `letter`.
    fn axis_options(&self, letter: char, axis: &DrawnAxis) -> String {
        let (labelled, minor): (Vec<_>, Vec<_>) =
            axis.ticks.iter().partition(|(_, label)| !label.text.is_empty());
        // Twelve digits drop the rounding error of a multiple of the step.
        let rounded = |value: f64| number_text(format!("{value:.11e}").parse().unwrap_or(value));
        let values = |ticks: &[&(f64, Label)]| match ticks {
            [] => "\\empty".to_owned(),
            _ => format!(
                "{{{}}}",
                ticks.iter().map(|(value, _)| rounded(*value)).collect::<Vec<_>>().join(",")
            ),
        };
        let tick_label = |(value, label): &&(f64, Label)| match axis.is_categorical {
            true => self.label(label),
            false => format!("{{{}}}", number_in_latex(*value, &label.text)),
        };
        let labels: Vec<String> =
            labelled.iter().filter(|_| axis.shows_ticks).map(tick_label).collect();
        let mut options = vec![
            format!(
                "{letter}min={}, {letter}max={}",
                rounded(axis.scale.low),
                rounded(axis.scale.high)
            ),
            format!("{letter}label={}", self.label(&axis.label)),
            format!("{letter}tick={}", values(&labelled)),
            // A list of one label would lose its braces without the last comma.
            format!("{letter}ticklabels={{{},}}", labels.join(",")),
        ];
        if axis.scale.is_log {
            options.insert(0, format!("{letter}mode=log"));
        }
        if !minor.is_empty() {
            options.push(format!("minor {letter}tick={}", values(&minor)));
        }
        if axis.is_slanted {
            options.push(format!("{letter}ticklabel style={{rotate={SLANT}, anchor=east}}"));
        }
        options.join(", ")
    }

    /// Opens a group, and defines the sizes, colours and pens. Unless the user `has_chosen_width`,
    /// the figure narrows to fit the line.
    fn definitions(&self, points_name: &str, has_chosen_width: bool) -> String {
        let Drawing { width, grid, .. } = self.drawing;
        let mut width = self.length(*width);
        if !has_chosen_width {
            width = format!("min({width},\\linewidth)");
        }
        let margins = self.length(grid.margins());
        let columns = grid.columns;
        let aspect = grid.plot_height / grid.plot_width;
        let font = self.font(1.0);
        let mut source = format!(
            r"% Needs \usepackage{{pgfplots}}. Use it with \input, and keep {points_name} beside it.
% Edit a copy, since latentkit writes this file again with each report.
\begingroup
\edef\figurefolder{{\ifdefined\CurrentFilePath\ifx\CurrentFilePath\empty\else\CurrentFilePath/\fi\fi}}%
\pgfplotstableread[col sep=comma]{{\figurefolder {points_name}}}\figurepoints
\pgfmathsetlengthmacro\figurewidth{{{width}}}%
\pgfmathsetlengthmacro\panelwidth{{(\figurewidth-{margins})/{columns}}}%
\pgfmathsetlengthmacro\panelheight{{{aspect:.3}*\panelwidth}}%
{font}
\pgfplotsset{{compat=1.16, panel/.style={{
  scale only axis, width=\panelwidth, height=\panelheight, axis lines*=left, tick align=outside,
  major tick length=2.5bp, minor tick length=1.3bp, tick style={{black}}, scaled ticks=false,
  grid=major, grid style={{black!10}}, unbounded coords=jump, filter discard warning=false, clip mode=individual,
  title style={{align=center, inner sep=0pt, yshift=-2bp}}, label style={{align=center, inner sep=1.5bp}},
  tick label style={{align=center, inner sep=1.5bp}}}}}}%
"
        );
        for (index, colour) in self.colours.iter().enumerate() {
            let code = colour.to_string()[1..].to_uppercase();
            source += &format!("\\definecolor{{colour{}}}{{HTML}}{{{code}}}%\n", index + 1);
        }
        for (index, (_, options)) in self.pens.iter().enumerate() {
            source += &format!("\\tikzset{{pen{}/.style={{{options}}}}}%\n", index + 1);
        }
        source
    }

    /// The columns as CSV. Their names need no quotes. `nan` breaks a line, and pads a short column.
    fn points(&self) -> String {
        let names: Vec<&str> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        // pgfplots cannot read an empty file.
        let mut text = if names.is_empty() { "x\nnan".to_owned() } else { names.join(",") } + "\n";
        for row in 0..self.columns.iter().map(|(_, values)| values.len()).max().unwrap_or(0) {
            let field = |(_, values): &(String, Vec<f64>)| {
                tex::number_field(values.get(row).copied().unwrap_or(f64::NAN))
            };
            text += &(self.columns.iter().map(field).collect::<Vec<_>>().join(",") + "\n");
        }
        text
    }
}
