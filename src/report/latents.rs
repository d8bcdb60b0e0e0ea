//! Pictures of simulated truth: true against matched latents, and a sample's images.

use latentkit_estimators::Matching;
use latentkit_estimators::faer::MatRef;

use crate::figure::{Axis, Figure, Mark, Panel, Pictures, Series};

const MOST_LATENTS: usize = 12;
const MOST_POINTS: usize = 2000;

/// The rows and columns of a sample of images.
const SHOWN: (usize, usize) = (4, 7);

/// Each true latent against its partner. The names are those of the two matrices' columns.
pub(crate) fn matched(
    (truth, estimate): (MatRef<'_, f64>, MatRef<'_, f64>),
    names: (&[String], &[String]),
    matching: &Matching,
) -> Figure {
    let (stride, pairs) = (truth.nrows().div_ceil(MOST_POINTS), matching.pairs.len());
    let panel = |&(i, j, correlation): &(usize, usize, f64)| Panel {
        title: format!("correlation {correlation:.3}"),
        x: Axis::linear(&names.0[i]),
        y: Axis::linear(&names.1[j]),
        series: vec![Series {
            style: 1,
            mark: Mark::Dots,
            points: (0..truth.nrows())
                .step_by(stride)
                .map(|row| (truth[(row, i)], estimate[(row, j)]))
                .collect(),
            ..Series::default()
        }],
        ..Panel::default()
    };
    let notes = [
        (stride > 1).then(|| format!("One row in {stride} is drawn.")),
        (pairs > MOST_LATENTS).then(|| format!("The first {MOST_LATENTS} of {pairs} latents.")),
    ];
    Figure {
        title: format!("True against matched latents: MCC {:.3}", matching.mcc),
        note: notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
        panels: matching.pairs.iter().take(MOST_LATENTS).map(panel).collect(),
        ..Figure::default()
    }
}

/// The first `rows`, as images of this `width`.
pub(crate) fn images(rows: MatRef<'_, f64>, width: usize) -> Figure {
    let shown = rows.row_iter().take(SHOWN.0 * SHOWN.1).map(|row| row.iter().copied().collect());
    let shown: Vec<Vec<f64>> = shown.collect();
    let lines = shown.chunks(SHOWN.1).map(|line| (String::new(), line.to_vec())).collect();
    Figure {
        title: format!("The first {} rows", shown.len()),
        pictures: Some(Pictures { width, rows: lines }),
        ..Figure::default()
    }
}
