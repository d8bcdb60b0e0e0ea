//! Plots the evidence for a rank or a ridge: a scree plot, and the held-out loss.

use latentkit_estimators::{Candidate, Selection};

use super::table::{rank_rows, tuned_value};
use crate::figure::{Axis, Figure, Mark, Panel, Series};
use crate::pipeline::{RankChoice, RankComparison};

/// Plots a scree plot and the held-out loss by rank if ranks were compared, and the held-out loss
/// by ridge if ridges were. `estimator` is the name in the title.
pub(super) fn figure(choice: &RankChoice, estimator: &str) -> Figure {
    let omits_candidates =
        |selection: &Selection| plotted_candidates(selection).len() < selection.candidates().len();
    let mut panels = Vec::new();
    let mut has_omissions = false;
    if let Some(ranks) = &choice.ranks {
        let recommended = ranks.recommendation.rank;
        let axis = Axis::integers("rank", recommended.max(ranks.held_out.candidates().len() - 1));
        panels.push(scree_panel(ranks));
        panels.push(loss_panel(&ranks.held_out, "rank", axis, recommended as f64));
        has_omissions |= omits_candidates(&ranks.held_out);
    }
    if let Some(ridges) = &choice.ridges {
        panels.push(loss_panel(
            ridges,
            "ridge",
            Axis::log("ridge"),
            tuned_value(ridges.recommended()),
        ));
        has_omissions |= omits_candidates(ridges);
    }
    Figure {
        columns: panels.len(),
        ..Figure::new(format!("Model selection for {estimator}"), panels)
    }
    .note("The band is ±1 standard error of the excess over the minimum loss, paired by row.")
    .note_if(has_omissions, "Losses more than three times as large as the first are not drawn.")
}

/// Plots the eigenvalues against the thresholds of parallel analysis.
fn scree_panel(ranks: &RankComparison) -> Panel {
    let rows = rank_rows(ranks);
    let eigenvalues = rows[1..].iter().map(|row| (row.rank as f64, row.eigenvalue));
    let thresholds = rows[1..].iter().map(|row| (row.rank as f64, row.threshold));
    let series = vec![
        Series::new(Mark::LineAndMarkers, 1, eigenvalues).with_label("observed"),
        Series::new(Mark::LineAndMarkers, 2, thresholds).with_label("by chance, 95th percentile"),
        recommendation_line(ranks.recommendation.rank as f64),
    ];
    let title =
        format!("Eigenvalues of the {}", ranks.dimensionality.parallel_analysis().association());
    Panel::new(
        title,
        Axis::integers("rank", rows.len() - 1),
        Axis::linear("eigenvalue").including(0.0, 0.0),
        series,
    )
}

/// Plots the held-out loss against the `parameter` that `selection` varies, on the axis `x`, with a
/// vertical line at the `recommended` value.
///
/// The band is ±1 standard error of the excess over the least loss. The loss has a log axis if it
/// is positive and somewhere exceeds ten times that of the recommended candidate.
fn loss_panel(selection: &Selection, parameter: &str, x: Axis, recommended: f64) -> Panel {
    let candidates = plotted_candidates(selection);
    let mut losses = Series::new(Mark::LineAndMarkers, 0, []).with_label("held-out loss");
    for &candidate in &candidates {
        let Candidate { loss, excess_standard_error: error, .. } = *candidate;
        losses.points.push((tuned_value(candidate), loss));
        losses.band.push((tuned_value(candidate), loss - error, loss + error));
    }
    let spans_decade = candidates.iter().all(|candidate| candidate.loss > 0.0)
        && candidates.iter().any(|candidate| candidate.loss > 10.0 * selection.recommended().loss);
    let y = if spans_decade { Axis::log("loss per cell") } else { Axis::linear("loss per cell") };
    Panel::new(
        format!("Held-out loss by {parameter}"),
        x,
        y,
        vec![losses, recommendation_line(recommended)],
    )
}

/// Returns the candidates whose loss is finite and at most L + 2|L|, where L is the loss of the
/// first candidate. A far larger loss would hide the minimum.
fn plotted_candidates(selection: &Selection) -> Vec<&Candidate> {
    let first = selection.candidates()[0].loss;
    let limit = first + 2.0 * first.abs();
    selection
        .candidates()
        .iter()
        .filter(|candidate| candidate.loss.is_finite() && candidate.loss <= limit)
        .collect()
}

fn recommendation_line(x: f64) -> Series {
    Series::new(Mark::Vertical, 3, [(x, 0.0)]).with_label("recommended")
}
