//! Draws zipper plots (Morris, White and Crowther 2019), which show how intervals miss the truth.
//!
//! A panel stacks the intervals of one estimator in one condition, each less its true value. They
//! are ranked by how near they come to missing, so those that miss are at the top. The zip opens at
//! the coverage, and to one side if the estimator is biased.

use std::collections::BTreeSet;

use latentkit_studies::figure_options::{Colour, NOMINAL_COVERAGE};
use latentkit_studies::{CentredInterval, Key};

use super::arrangement::{KeyLabels, StudyReport};
use crate::figure::{Axis, Figure, GREY, Mark, Panel, Series};
use crate::text::grouped_digits;

/// With more panels than this, only each scenario's largest sample size is drawn.
const MAX_PANELS_FOR_ALL_SIZES: usize = 12;
const MAX_PANELS: usize = 24;
const MAX_COLUMNS: usize = 4;

/// The ratio of height to width of a panel that has half the page.
const WIDE_ASPECT: f64 = 0.55;

/// More intervals than this would merge on paper. They are thinned evenly by rank.
const MAX_INTERVALS: usize = 200;

/// The axis reaches at most this many times as far as the ends of nine in ten intervals do, so that a
/// few very long ones do not hide the rest.
const MAX_REACH: f64 = 3.0;

/// A light and a dark colour, which also differ when they are printed in grey.
const COVERS: Colour = Colour([0x6b, 0xb8, 0xe6]);
const MISSES: Colour = Colour([0x99, 0x11, 0x22]);

/// The intervals of one estimator in one condition, with its key and sample size.
type IntervalSet<'a> = (Key<'a>, usize, Vec<CentredInterval>);

/// Plots the intervals for each estimand or family that is drawn. Returns `None` if there are none.
pub(super) fn figure(report: &StudyReport<'_>) -> Option<Figure> {
    let subjects = report.drawn_subjects().into_iter().take(MAX_PANELS);
    let mut by_subject: Vec<(&str, Vec<IntervalSet<'_>>)> =
        subjects.map(|subject| (subject, report.results.intervals(subject))).collect();
    for (_, sets) in &mut by_subject {
        sets.retain(|(key, ..)| report.options.draws_estimator(key.estimator));
    }
    let count = |all: &[(&str, Vec<IntervalSet<'_>>)]| {
        all.iter().map(|(_, sets)| sets.len()).sum::<usize>()
    };
    if count(&by_subject) > MAX_PANELS_FOR_ALL_SIZES {
        by_subject.iter_mut().for_each(|(_, sets)| keep_largest_sizes(sets));
    }
    let total = count(&by_subject);
    let columns = estimators_per_condition(report, by_subject.iter().map(|(_, sets)| &sets[..]));
    let mut panels = Vec::new();
    let mut is_thinned = false;
    for (subject, sets) in &mut by_subject {
        sets.truncate(MAX_PANELS - panels.len());
        for (key, n, intervals) in sets.iter() {
            // The estimators of one condition share their axis, so that their lengths can be compared.
            let KeyLabels { scenario, estimator } = report.labels(*key);
            let peers = sets
                .iter()
                .filter(|(other, size, _)| size == n && report.labels(*other).scenario == scenario);
            let reach =
                peers.map(|(.., intervals)| reach(intervals)).fold(f64::MIN_POSITIVE, f64::max);
            let x = Axis::linear(&format!("{subject} minus the true value")).overridden(
                None,
                Some((-reach, reach)),
                None,
            );
            let title = format!("{estimator}: {scenario}, n = {}", grouped_digits(*n));
            panels.push(panel(title, x, intervals));
            is_thinned |= intervals.len() > MAX_INTERVALS;
        }
    }
    // Two panels across would be needlessly tall.
    let aspect = (columns == 2).then_some(WIDE_ASPECT);
    let figure = Figure { columns, aspect, ..Figure::new(&report.design.title, panels) }
        .note("Each line is a 95% interval. The intervals are ranked by how close they come to missing the true value.")
        .note("If the coverage is nominal, only the intervals above the dotted line miss it.")
        .note_if(is_thinned, format!("A panel shows at most {MAX_INTERVALS} evenly spaced ranks."))
        .note_limit(MAX_PANELS, total, "panels");
    (total > 0).then_some(figure)
}

/// The number of estimators that every condition has, if they make a row of panels, and otherwise 0.
fn estimators_per_condition<'s>(
    report: &StudyReport<'_>,
    subjects: impl Iterator<Item = &'s [IntervalSet<'s>]>,
) -> usize {
    let condition = |(key, n, _): &IntervalSet<'_>| (report.labels(*key).scenario, *n);
    let rows = subjects.flat_map(|sets| sets.chunk_by(|a, b| condition(a) == condition(b)));
    let lengths: BTreeSet<usize> = rows.map(<[_]>::len).collect();
    let common = lengths.first().copied().filter(|_| lengths.len() == 1);
    common.filter(|length| (2..=MAX_COLUMNS).contains(length)).unwrap_or(0)
}

/// Keeps only the largest sample size of each estimator in each scenario.
fn keep_largest_sizes(sets: &mut Vec<IntervalSet<'_>>) {
    let sizes: Vec<(Key<'_>, usize)> = sets.iter().map(|&(key, n, _)| (key, n)).collect();
    sets.retain(|(key, n, _)| !sizes.iter().any(|(other, size)| other == key && size > n));
}

/// How far from the truth the axis should reach to show the `intervals`.
fn reach(intervals: &[CentredInterval]) -> f64 {
    let mut ends: Vec<f64> =
        intervals.iter().map(|one| one.low.abs().max(one.high.abs())).collect();
    ends.sort_by(f64::total_cmp);
    let furthest = ends[ends.len() - 1].min(MAX_REACH * ends[ends.len() * 9 / 10]);
    if furthest > 0.0 { 1.03 * furthest } else { 1.0 }
}

fn covers(interval: &CentredInterval) -> bool {
    (interval.low..=interval.high).contains(&0.0)
}

/// The distance from the estimate to the truth, relative to that from the estimate to the end of the
/// interval on the same side. For a Wald interval it is |z| / 1.96.
fn nearness_to_missing(&CentredInterval { error, low, high }: &CentredInterval) -> f64 {
    let side = if error > 0.0 { error - low } else { high - error };
    error.abs() / side.max(f64::MIN_POSITIVE)
}

fn panel(title: String, x: Axis, intervals: &[CentredInterval]) -> Panel {
    let mut ranked = intervals.to_vec();
    ranked.sort_by(|a, b| {
        covers(b).cmp(&covers(a)).then(nearness_to_missing(a).total_cmp(&nearness_to_missing(b)))
    });
    let segments = |style, colour, label| Series {
        colour: Some(colour),
        ..Series::new(Mark::Segments, style, []).with_label(label)
    };
    let mut covering = segments(0, COVERS, "covers the truth");
    let mut missing = segments(1, MISSES, "misses it");
    let shown = ranked.len().min(MAX_INTERVALS);
    for line in 0..shown {
        let centile = (line as f64 + 0.5) / shown as f64;
        let interval = &ranked[(centile * ranked.len() as f64) as usize];
        let series = if covers(interval) { &mut covering } else { &mut missing };
        series.points.extend([interval.low, interval.high].map(|end| (end, 100.0 * centile)));
    }
    let truth = Series::new(Mark::Vertical, GREY, [(0.0, 0.0)]);
    let nominal = Series::new(Mark::Horizontal, GREY, [(0.0, 100.0 * NOMINAL_COVERAGE)]);
    let y = Axis::linear("centile").overridden(None, Some((0.0, 100.0)), None);
    Panel::new(title, x, y, vec![covering, missing, truth, nominal])
}
