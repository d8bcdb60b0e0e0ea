//! ERM, then the least parallelepiped that holds the representation (after Ahuja et al., 2023).
//!
//! Model: as in ERM, with latents that may be correlated, but whose support is a box: each takes its
//! whole range, whatever the others are. With h the white representation, it minimises over W
//!
//! ```text
//! Σᵢ log range(wᵢ·h) − log |det W|
//! ```
//!
//! which is the logarithm of the parallelepiped's volume. The latents are Wh.

use faer::MatRef;
use pulp::Simd;

use super::axes;
use super::fit::ErmFit;
use super::settings::ErmSupport;
use super::training::STREAM;
use super::white::White;
use crate::core::{
    Accepts, Context, Data, Estimator, Fit, Guess, Place, Report, Result, Size, Stored,
    WarningKind, declared_settings, typed_fit,
};
use crate::numerics::linalg;
use crate::papers;
use crate::simd;
use crate::supervised::head::mean;

typed_fit!(ErmSupport => ErmFit);

/// How sharp the range is, in turn. At the last it rests on the rows within about a fifteenth of a
/// standard deviation of each end, which is about the network's error.
const SHARPNESS: [&[f64]; 1] = [&[2.0, 5.0, 15.0]];

/// Independent uniform latents would put about this many rows in each cell of a pair's grid.
const ROWS_A_CELL: f64 = 50.0;
const FINEST_GRID: usize = 10;

/// A box with less than this share of its cells occupied has empty corners.
const FILLED: f64 = 0.9;

/// A latent has no edge if the outer tenths of its range have less than this of its mean density.
/// A uniform one has 1, and a Gaussian about 0.05.
const EDGE: f64 = 0.15;

impl Estimator for ErmSupport {
    declared_settings!();

    fn name(&self) -> &str {
        "erm-support"
    }

    fn summary(&self) -> &str {
        "erm, then the basis in which the rows fill the smallest box"
    }

    fn assumes(&self) -> &str {
        "As erm, with bounded latents whose support is a box, however they are correlated inside it. With as many tasks as latents it recovers them up to order and scale."
    }

    fn citation(&self) -> &str {
        papers::INDEPENDENT_SUPPORT
    }

    fn shared_stream(&self) -> Option<&str> {
        STREAM
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_targets()
    }

    fn memory(&self, size: Size) -> f64 {
        size.baseline_memory(self.accepts()) + self.network().training_memory(size)
    }

    fn guesses(&self, data: &Data<'_>) -> Vec<Guess> {
        self.task.guessed(data)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let trained = self.network().trained(data, rank, context)?;
        let (white, mut report) = (White::of(&trained)?, trained.report.clone());
        let values = white.values();
        let rows = trained.examples.for_training(&values);
        let axes = axes::least(rows, (log_range, &SHARPNESS), self.starts, context)?;
        report.add_step("the search for the smallest box", axes.stop);
        (report.starts, report.starts_agreeing) = (self.starts, axes.agreeing);
        let latents = linalg::product(rows, axes.directions.as_ref());
        check_corners(latents.as_ref(), &mut report);
        check_edges(latents.as_ref(), &mut report);
        Ok(Box::new(ErmFit::oblique(
            &trained,
            white,
            axes.directions.transpose(),
            report,
            context,
        )?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        ErmFit::load(saved)
    }
}

/// The logarithm of the range of `values`, each end being a log-mean-exp of this `sharpness`.
#[pulp::with_simd(log_range = simd::arch())]
#[inline(always)]
pub(super) fn log_range_with<S: Simd>(_: S, values: &mut [f64], sharpness: f64) -> f64 {
    let (least, most) = ends(values.iter());
    let mut weights = [vec![0.0; values.len()], vec![0.0; values.len()]];
    let [low, high] = &mut weights;
    for ((value, low), high) in values.iter().zip(low.iter_mut()).zip(high.iter_mut()) {
        *low = simd::exp::<S>(sharpness * (least - value));
        *high = simd::exp::<S>(sharpness * (value - most));
    }
    let (lows, highs, count) =
        (low.iter().sum::<f64>(), high.iter().sum::<f64>(), values.len() as f64);
    let range = most - least + (lows * highs / (count * count)).ln() / sharpness;
    let (per_low, per_high) = ((lows * range).recip(), (highs * range).recip());
    for ((value, low), high) in values.iter_mut().zip(low).zip(high) {
        *value = *high * per_high - *low * per_low;
    }
    range.ln()
}

#[inline(always)]
fn ends<'a>(values: impl Iterator<Item = &'a f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)))
}

/// Records how well the `latents` fill their box, and warns if they do not.
///
/// Each pair's box is cut into a grid, and the share of its cells that hold a row is averaged. Strips
/// that one latent alone leaves empty, as a discrete one does, are not counted.
fn check_corners(latents: MatRef<'_, f64>, report: &mut Report) {
    let (n, rank) = latents.shape();
    let grid = ((n as f64 / ROWS_A_CELL).sqrt() as usize).clamp(2, FINEST_GRID);
    let strips = latents.col_iter().map(|latent| {
        let (least, most) = ends(latent.iter());
        let strip = |value: &f64| ((value - least) / (most - least) * grid as f64) as usize;
        latent.iter().map(|value| strip(value).min(grid - 1)).collect()
    });
    let strips: Vec<Vec<usize>> = strips.collect();
    let occupied = |a: usize, b: usize| {
        let mut cells = vec![false; grid * grid];
        strips[a].iter().zip(&strips[b]).for_each(|(i, j)| cells[i * grid + j] = true);
        cells.iter().filter(|&&cell| cell).count() as f64
    };
    let alone: Vec<f64> = (0..rank).map(|a| occupied(a, a)).collect();
    let pairs = (0..rank).flat_map(|b| (0..b).map(move |a| (a, b)));
    let shares: Vec<f64> = pairs.map(|(a, b)| occupied(a, b) / (alone[a] * alone[b])).collect();
    if shares.is_empty() {
        return;
    }
    let fill = shares.iter().sum::<f64>() / shares.len() as f64;
    report.record("box_fill", fill);
    if fill < FILLED {
        let detail = format!(
            "the latents fill only {:.0}% of their box, pair by pair, so its edges do not fix them; \
             they may be so correlated that the corners are empty",
            100.0 * fill
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}

/// Records the density of the `latents` at the ends of their ranges, and warns if several fade out there.
///
/// Such latents can still fill their box, which the search has drawn tight around them.
fn check_edges(latents: MatRef<'_, f64>, report: &mut Report) {
    let densities = latents.col_iter().map(|latent| {
        let (least, most) = ends(latent.iter());
        let inner = least + 0.1 * (most - least)..most - 0.1 * (most - least);
        let outer = latent.iter().filter(|value| !inner.contains(value)).count();
        outer as f64 / (0.2 * latents.nrows() as f64)
    });
    let densities: Vec<f64> = densities.collect();
    report.record("edge_density", mean(&densities));
    let faded = densities.iter().filter(|&&density| density < EDGE).count();
    if faded > 1 {
        let detail = format!(
            "{faded} of the {} latents fade out and have no edge, so no box fixes them; they may be unbounded",
            densities.len()
        );
        report.warn(WarningKind::NotIdentified, Place::Whole, detail);
    }
}
