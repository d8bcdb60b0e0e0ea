//! Refuses options with which a figure cannot be drawn.

use std::ops::RangeInclusive;

use latentkit_estimators::words::{counted, quoted, unknown_name};
use latentkit_estimators::{Error, Result};

use super::measure::Measure;
use super::options::{FigureOptions, Scale};
use super::values::Colours;

/// The sizes of text that are allowed, in points.
const FONT_SIZES: RangeInclusive<f64> = 4.0..=36.0;

/// The widest figure, in points: 50 inches, which is a poster.
const MAX_WIDTH: f64 = 3600.0;

/// The ratios of a panel's height to its width that are allowed.
const ASPECTS: RangeInclusive<f64> = 0.1..=4.0;

/// The names in a study that its figure's options can refer to.
pub(crate) struct StudyNames<'a> {
    pub metrics: Vec<&'a str>,
    /// The ids of the estimators.
    pub estimators: Vec<&'a str>,
    pub scenarios: Vec<&'a str>,
    /// The swept parameters and settings.
    pub swept: &'a [String],
    /// The estimands, if they are known before the study runs.
    pub estimands: Option<&'a [String]>,
}

impl StudyNames<'_> {
    /// Whether `label` is an estimator's id, perhaps followed by swept values.
    fn has_estimator(&self, label: &str) -> bool {
        self.estimators.iter().any(|id| label == *id || label.starts_with(&format!("{id}, ")))
    }

    /// Whether `estimand` can be one of the study's, or the family of some.
    fn allows_estimand(&self, estimand: &str) -> bool {
        let family = estimand.split('[').next().unwrap_or_default();
        self.estimands
            .is_none_or(|listed| listed.iter().any(|name| name == estimand || name == family))
    }
}

impl FigureOptions {
    /// Checks the options that name nothing in a study. The error's place is the option at fault.
    pub fn check_style(&self) -> Result<()> {
        let refuse = |key: &str, fault: String| Err(Error::setting(key, fault));
        if !FONT_SIZES.contains(&self.font_points()) {
            let (min, max) = FONT_SIZES.into_inner();
            return refuse("font_size", format!("it must be from {min} to {max} points"));
        }
        if self.aspect.is_some_and(|aspect| !ASPECTS.contains(&aspect)) {
            let (min, max) = ASPECTS.into_inner();
            return refuse(
                "aspect",
                format!("a panel's height must be from {min} to {max} times its width"),
            );
        }
        if let Some(width) = self.width
            && !(self.min_width()..=MAX_WIDTH).contains(&width.points)
        {
            let fault = format!(
                "with text of {} points and {} across, it must be from {:.2}in to {}in",
                self.font_points(),
                counted(self.columns.max(1), "panel"),
                (self.min_width() / 0.72).ceil() / 100.0,
                MAX_WIDTH / 72.0
            );
            return refuse("width", fault);
        }
        for (key, limits, scale) in
            [("x_limits", self.x_limits, self.x_scale), ("y_limits", self.y_limits, self.y_scale)]
        {
            if !are_valid_limits(limits, scale) {
                return refuse(
                    key,
                    "limits must be [low, high], and positive on a log axis".to_owned(),
                );
            }
        }
        match self.latex.values().find(|source| !is_balanced(source)) {
            Some(source) => refuse(
                "latex",
                format!("{} has an unmatched brace or dollar sign, or a comment", quoted(source)),
            ),
            None => Ok(()),
        }
    }

    /// Checks every option against the `names` in the study. The error's place is the option at fault.
    pub(crate) fn check(&self, names: &StudyNames<'_>) -> Result<()> {
        let refuse = |key: &str, fault: &str| Err(Error::setting(key, fault));
        self.check_style()?;
        self.check_quantities(names)?;
        let mut axes = vec!["n", "scenario"];
        axes.extend(names.swept.iter().map(String::as_str));
        let coloured = match &self.colours {
            Some(Colours::ByName(colours)) => colours.keys().collect(),
            _ => Vec::new(),
        };
        let mut curve_scenarios = self.curve.iter().filter_map(|curve| curve.scenario.as_deref());
        if !self.x.is_empty() && !axes.contains(&self.x.as_str()) {
            refuse("x", &unknown_name("axis", &self.x, &axes))
        } else if let Some(id) = self.legend.keys().find(|id| !names.has_estimator(id)) {
            refuse("legend", &unknown_name("estimator", id, &names.estimators))
        } else if let Some(id) =
            self.estimators.iter().find(|id| !names.estimators.contains(&id.as_str()))
        {
            refuse("estimators", &unknown_name("estimator", id, &names.estimators))
        } else if let Some(id) = coloured.iter().find(|id| !names.has_estimator(id)) {
            refuse("colours", &unknown_name("estimator", id, &names.estimators))
        } else if let Some(name) = curve_scenarios.find(|name| !names.scenarios.contains(name)) {
            refuse("curve", &unknown_name("scenario", name, &names.scenarios))
        } else {
            Ok(())
        }
    }

    /// Checks that the metrics, performance measures and estimands to draw are the study's.
    fn check_quantities(&self, names: &StudyNames<'_>) -> Result<()> {
        let mut known = names.metrics.clone();
        known.extend(Measure::ALL.map(Measure::name));
        let of_curves = self.curve.iter().filter_map(|curve| curve.metric.as_ref());
        let drawn = self.metrics.iter().map(|name| ("metrics", name));
        for (key, name) in drawn.chain(of_curves.map(|name| ("curve", name))) {
            if !known.contains(&name.as_str()) {
                return Err(Error::setting(key, unknown_name("metric or measure", name, &known)));
            }
            if !names.metrics.contains(&name.as_str())
                && names.estimands.is_some_and(<[_]>::is_empty)
            {
                let fault = format!(
                    "`{name}` is a measure of estimands, and the study has none; list some in `estimands`"
                );
                return Err(Error::setting(key, fault));
            }
        }
        match self.estimands.iter().find(|estimand| !names.allows_estimand(estimand)) {
            Some(estimand) => Err(Error::setting(
                "estimands",
                unknown_name("estimand", estimand, names.estimands.unwrap_or_default()),
            )),
            None => Ok(()),
        }
    }
}

/// Whether the `limits` of an axis are absent, or are finite and increasing, and positive on a log
/// `scale`.
fn are_valid_limits(limits: Option<(f64, f64)>, scale: Option<Scale>) -> bool {
    let floor = if scale == Some(Scale::Log) { 0.0 } else { f64::MIN };
    limits.is_none_or(|(low, high)| floor < low && low < high && high.is_finite())
}

/// Whether the LaTeX `source` can stand as one argument: its braces and dollar signs pair up, and no
/// comment or last backslash swallows what follows.
fn is_balanced(source: &str) -> bool {
    let mut depth = 0_usize;
    let mut is_in_mathematics = false;
    let mut characters = source.chars();
    while let Some(c) = characters.next() {
        match c {
            '\\' if characters.next().is_none() => return false,
            '%' => return false,
            '}' if depth == 0 => return false,
            '}' => depth -= 1,
            '{' => depth += 1,
            '$' => is_in_mathematics = !is_in_mathematics,
            _ => {}
        }
    }
    depth == 0 && !is_in_mathematics
}
