//! The runs of a fit: its starts, the kinds of layer that each tries, and the choice among them.

use super::model::InvertibleModel;
use super::search::{DepthSearch, Found, quick_ica};
use super::settings::{EncoderLayer, IcErm};
use crate::core::{Context, Error, ErrorKind, Result};
use crate::supervised::affine::Affine;
use crate::supervised::examples::Examples;

/// Bends that undo a mixing in fewer layers than this suit it, and no other kind is tried.
const STRAINED: usize = 4;

/// The runs of other kinds take the streams from here, past those of the starts.
const OTHER_STREAMS: usize = 10_000;

/// The best of the starts, in the units of `examples`, and how many starts did as well.
pub(super) fn best(
    settings: &IcErm,
    examples: &Examples,
    context: &Context,
) -> Result<(Found, usize)> {
    let ica = quick_ica(examples.for_training(&examples.inputs), context)?;
    let whitening = Affine::about(ica.unmixing(), ica.intercepts());
    let target_scaling = examples.target_scaling(1.0)?;
    let white = examples.with(
        whitening.apply(examples.inputs.as_ref()),
        target_scaling.apply(examples.targets.as_ref()),
    );
    let runs = Runs { settings, white: &white, context };
    let starts = context.map(0..settings.starts, |start| runs.of_best_kind(start));
    let mut starts = starts.into_iter().collect::<Result<Vec<Found>>>()?;

    let scores = runs.scores(&starts)?;
    let chosen = least(&scores);
    let agreeing = scores.iter().filter(|&&score| score <= scores[chosen] + runs.margin()).count();
    let mut found = starts.swap_remove(chosen);
    let InvertibleModel { encoder, head, .. } = &mut found.model;
    encoder.layers[0] = whitening.then(&encoder.layers[0]);
    head.map = head.map.then_each(|task| target_scaling.undoing(task));
    Ok((found, agreeing))
}

fn least(scores: &[f64]) -> usize {
    (0..scores.len()).min_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0)
}

/// What the runs share: whitened inputs and standardised targets.
struct Runs<'a> {
    settings: &'a IcErm,
    white: &'a Examples,
    context: &'a Context,
}

impl Runs<'_> {
    fn search(&self, stream: usize) -> DepthSearch<'_> {
        DepthSearch::new(self.settings, self.white, stream, self.context)
    }

    /// Scores nearer than this count as equal.
    fn margin(&self) -> f64 {
        self.settings.tolerance * self.white.inputs.ncols() as f64
    }

    /// One start. Under `auto` it grows bends, and races the other kinds against them if they are strained.
    fn of_best_kind(&self, start: usize) -> Result<Found> {
        let Self { settings, white, context } = self;
        let is_auto = settings.layer == EncoderLayer::Auto;
        let first = self
            .search(start)
            .run(if is_auto { EncoderLayer::Bends } else { settings.layer }, &[])?;
        let first = first.ok_or_else(|| Error::numerical("the search found no encoder"))?;
        // Flexible layers would gain on discrete latents by reshaping the added noise.
        let is_strained = first.model.encoder.depth() >= STRAINED && !first.is_discrete;
        if !is_auto || !is_strained || settings.depth.is_some() || white.inputs.ncols() < 2 {
            return Ok(first);
        }
        let rival = first.scores.clone();
        let race = |(layer, lane): (EncoderLayer, usize)| {
            match self.search(OTHER_STREAMS + 3 * start + lane).run(layer, &rival) {
                // A run that overflows has lost.
                Err(error) if error.kind() == ErrorKind::Setting => Ok(None),
                result => result,
            }
        };
        let others = context.map([(EncoderLayer::Curves, 0), (EncoderLayer::Couplings, 1)], race);
        let best = self.winner(first, others)?;
        match best.layer {
            EncoderLayer::Bends => Ok(best),
            // About one run in eight of these ends in a poor minimum, so they get a second.
            layer => self.winner(best, vec![race((layer, 2))]),
        }
    }

    /// The best of the `others` if it is clearly better than the `holder`, and else the holder.
    fn winner(&self, holder: Found, others: Vec<Result<Option<Found>>>) -> Result<Found> {
        let others = others.into_iter().collect::<Result<Vec<_>>>()?;
        let mut runs: Vec<Found> =
            [holder].into_iter().chain(others.into_iter().flatten()).collect();
        let mut scores = self.scores(&runs)?;
        scores[0] -= self.margin();
        Ok(runs.swap_remove(least(&scores)))
    }

    /// The validation objectives of `runs`, all on the same jittered rows. A lone run needs none, and gets 0.
    fn scores(&self, runs: &[Found]) -> Result<Vec<f64>> {
        if runs.len() == 1 {
            return Ok(vec![0.0]);
        }
        let mut judge = self.search(self.settings.starts);
        let rows = judge.jittered(&runs[0].model.encoder)?;
        runs.iter().map(|run| judge.score(&run.model, &rows)).collect()
    }
}
