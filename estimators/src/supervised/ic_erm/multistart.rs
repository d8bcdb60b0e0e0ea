//! The choice among training runs: over the random starts, and over the kinds of layer within a start.
//!
//! A run grows an invertible encoder from one kind of nonlinear layer: smooth leaky ReLUs
//! (`Bends`), monotone curves or affine couplings. Runs are compared by their objective on the
//! validation rows. Rows are dequantised by adding noise to their latents, so that discrete latents
//! have a density.
//!
//! A start has *failed* if its latents are dependent, or if the labels are not linear in them. Under
//! `starts=auto` other kinds of start then follow.
//!
//! Those starts are tried in this order, for as long as the best run has failed.
//!
//! 1. A start through normal scores corrects latents that are independent, but are not those of the
//!    labels.
//! 2. A start with more weight on the labels helps if they were too weak to move the first layers.
//! 3. A start with other random numbers can escape a poor local minimum.

use super::dependence::pairwise_hsic;
use super::diagnostics::are_dependent;
use super::growth::{Growth, Run, quick_ica};
use super::lack_of_fit::LackOfFit;
use super::model::InvertibleModel;
use super::normal_scores::ADDED_LAYERS;
use super::settings::{EncoderLayer, IcErm};
use crate::core::{Context, Error, ErrorKind, Result};
use crate::numerics::multistart::{BestRun, LocalMinimum, LowestObjective, Multistart, TieBreak};
use crate::supervised::affine::Affine;
use crate::supervised::examples::Examples;

/// If this many layers of smooth leaky ReLUs are needed, they fit the mixing poorly, and the other
/// kinds of layer are tried too.
const POOR_FIT_DEPTH: usize = 4;

/// The runs with the other kinds of layer are numbered from here, beyond the numbers of the starts.
/// Each start has three: one for curves, one for couplings, and a second try of the better.
const FIRST_ALTERNATIVE_RUN: usize = 10_000;
const ALTERNATIVES_PER_START: usize = 3;

/// The runs of the restarts are numbered from here, two for each, beyond those of the other kinds of layer.
const FIRST_RESTART_RUN: usize = 20_000;

/// The factor on the labels' weight while an encoder is grown for them first. On a hidden rotation with
/// one task, 5 frees the runs that are stuck, and 25 leaves the latents too dependent.
const LABEL_EMPHASIS: f64 = 5.0;

/// What `starts=auto` tries after a failed start.
#[derive(Clone, Copy)]
enum Restart {
    /// Grow without the labels, and then let them rotate the latents' normal scores.
    NormalScores,
    /// Grow with more weight on the labels, and then go on at their own weight.
    LabelsFirst,
    /// Start as before, with other random numbers.
    Afresh,
}

/// A run with its validation objective, on rows that it shares with the runs it is compared with.
pub(super) struct ScoredRun {
    pub run: Run,
    objective: f64,
}

impl LocalMinimum for ScoredRun {
    fn objective(&self) -> f64 {
        self.objective
    }

    /// Whether more layers had stopped helping before the depth limit, and each layer was trained
    /// for enough steps to show that.
    fn has_converged(&self) -> bool {
        !self.run.hit_depth_limit && !self.run.has_too_few_steps
    }
}

/// Trains every start on inputs whitened by FastICA and on standardised targets. Returns the one
/// with the lowest validation objective, with both transformations folded into its model so that it
/// works in the units of `examples`.
pub(super) fn best_start(
    settings: &IcErm,
    examples: &Examples,
    context: &Context,
) -> Result<BestRun<ScoredRun>> {
    let ica = quick_ica(examples.training(&examples.inputs), context)?;
    let whitening = Affine::from_centre(ica.unmixing(), ica.intercepts());
    let target_scaling = examples.target_scaling()?;
    let whitened = Examples {
        inputs: whitening.apply(examples.inputs.as_ref()),
        targets: target_scaling.apply(examples.targets.as_ref()),
        ..*examples
    };
    let search = Search { settings, examples: &whitened, context };
    let runs = context.map(0..settings.first_starts(), |start| search.run_start(start));
    let mut scored = search.score(runs.into_iter().collect::<Result<_>>()?)?;
    if settings.starts.0.is_none() {
        scored = search.restart_while_failed(scored)?;
    }

    let margin = |_: &ScoredRun| search.margin();
    let mut starts = Multistart::new(LowestObjective { margin, tie_break: TieBreak::Lowest });
    starts.extend(scored.into_iter().map(Ok))?;
    let mut best = starts.finish()?;
    let InvertibleModel { encoder, head, .. } = &mut best.run.run.model;
    encoder.layers[0] = whitening.then(&encoder.layers[0]);
    head.map = head.map.rescale_outputs(|task| target_scaling.column_inverse(task));
    Ok(best)
}

/// The settings and the whitened examples, which all runs share.
struct Search<'a> {
    settings: &'a IcErm,
    examples: &'a Examples,
    context: &'a Context,
}

impl Search<'_> {
    /// Prepares the training run with the number `run`, which selects its random stream.
    fn growth(&self, run: usize) -> Growth<'_> {
        Growth::new(self.settings, self.examples, run, self.context)
    }

    /// The difference below which two objectives count as equal: `tolerance` times the number of
    /// latents.
    fn margin(&self) -> f64 {
        self.settings.tolerance * self.examples.inputs.ncols() as f64
    }

    /// Runs one start with the kind of layer in the settings.
    ///
    /// Under `layer=auto` it grows smooth leaky ReLU layers first. It also tries monotone curves
    /// and couplings if the depth is unset, at least `POOR_FIT_DEPTH` layers were kept, and there
    /// are two or more latents, none of them discrete. If one of those kinds wins, it is run once
    /// more and the better run is kept. This rule is the project's own heuristic.
    fn run_start(&self, start: usize) -> Result<Run> {
        let is_auto = self.settings.layer == EncoderLayer::Auto;
        let layer = if is_auto { EncoderLayer::Bends } else { self.settings.layer };
        let first = self.growth(start).run(layer, &[])?;
        let first = first.ok_or_else(|| Error::numerical("the search found no encoder"))?;
        let tries_alternatives = is_auto
            && self.settings.depth.is_none()
            && self.examples.inputs.ncols() >= 2
            && first.model.encoder.depth() >= POOR_FIT_DEPTH
            // On discrete latents, flexible layers would gain by reshaping the dequantisation noise.
            && !first.has_discrete_latents;
        if !tries_alternatives {
            return Ok(first);
        }
        let baseline = first.validation_history.clone();
        let try_layer = |layer: EncoderLayer, alternative: usize| {
            let number = FIRST_ALTERNATIVE_RUN + ALTERNATIVES_PER_START * start + alternative;
            none_if_diverged(self.growth(number).run(layer, &baseline))
        };
        let layers = [EncoderLayer::Curves, EncoderLayer::Couplings];
        let alternatives = self.context.map(0..layers.len(), |i| try_layer(layers[i], i));
        let best = self.keep_unless_beaten(first, alternatives)?;
        if best.layer == EncoderLayer::Bends {
            return Ok(best);
        }
        // About one in eight runs with flexible layers ends in a poor minimum, so they get a second.
        let second_try = try_layer(best.layer, layers.len());
        self.keep_unless_beaten(best, vec![second_try])
    }

    /// Adds one restart after another to the `scored` runs, for as long as the best of them has failed.
    fn restart_while_failed(&self, mut scored: Vec<ScoredRun>) -> Result<Vec<ScoredRun>> {
        // Stages that are too short fail from any start.
        if scored[0].run.has_too_few_steps || !self.has_failed(&scored[0].run)? {
            return Ok(scored);
        }
        for restart in [Restart::NormalScores, Restart::LabelsFirst, Restart::Afresh] {
            let Some(run) = none_if_diverged(self.restart(restart, &scored[0].run))? else {
                continue;
            };
            scored = self.score(scored.into_iter().map(|it| it.run).chain([run]).collect())?;
            let latest = &scored[scored.len() - 1];
            let is_best = scored.iter().all(|other| latest.objective <= other.objective);
            if is_best && !self.has_failed(&latest.run)? {
                break;
            }
        }
        Ok(scored)
    }

    /// Whether the latents of `run` are dependent, or the labels that it was trained on are not linear in them.
    fn has_failed(&self, run: &Run) -> Result<bool> {
        let Self { settings, examples, context } = *self;
        let latents = run.model.encoder.encode(examples.inputs.as_ref());
        let held_out = examples.validation(&latents);
        Ok(are_dependent(&pairwise_hsic(held_out)?, held_out.nrows())
            || (settings.labels && LackOfFit::test(&latents, examples, context)?.is_clear()))
    }

    /// The run of this `restart`, or `None` if it does not suit the settings or the `first` run's latents.
    fn restart(&self, restart: Restart, first: &Run) -> Result<Option<Run>> {
        let Self { settings, examples, context } = *self;
        let layer = match settings.layer {
            EncoderLayer::Auto => EncoderLayer::Bends,
            layer => layer,
        };
        let number = FIRST_RESTART_RUN + 2 * restart as usize;
        let prepare = |changed: IcErm| {
            let changed = IcErm { single_task: false, ..changed };
            Growth::new(&changed, examples, number, context).run(layer, &[])
        };
        let mut growth = self.growth(number + 1);
        let can_rotate = layer == EncoderLayer::Bends
            && settings.depth.is_none()
            && settings.max_depth > ADDED_LAYERS
            && examples.inputs.ncols() >= 2
            && !first.has_discrete_latents;
        let start = match restart {
            Restart::Afresh => return self.run_start(settings.first_starts() + 1).map(Some),
            Restart::NormalScores if settings.labels && can_rotate => {
                let max_depth = settings.max_depth - ADDED_LAYERS;
                let unlabelled = prepare(IcErm { labels: false, max_depth, ..settings.clone() })?;
                unlabelled.map(|run| growth.rotate_normal_scores(run.model)).transpose()?
            }
            Restart::LabelsFirst if settings.labels => {
                let lambda = settings.lambda / LABEL_EMPHASIS;
                prepare(IcErm { lambda, ..settings.clone() })?.map(|run| run.model)
            }
            _ => None,
        };
        start.map_or(Ok(None), |start| growth.run_from(start, layer, &[]))
    }

    /// Returns the best of the `challengers` if its validation objective is below the `incumbent`'s
    /// by more than the margin, and otherwise the incumbent. A challenger that was abandoned is
    /// `None`.
    fn keep_unless_beaten(
        &self,
        incumbent: Run,
        challengers: Vec<Result<Option<Run>>>,
    ) -> Result<Run> {
        let mut runs = vec![incumbent];
        for challenger in challengers {
            runs.extend(challenger?);
        }
        let mut scored = self.score(runs)?;
        let mut best = scored.remove(0);
        best.objective -= self.margin();
        for challenger in scored {
            if challenger.objective < best.objective {
                best = challenger;
            }
        }
        Ok(best.run)
    }

    /// Computes the validation objectives of `runs`, all on the same dequantised rows. A single run
    /// has nothing to be compared with, and gets 0.
    fn score(&self, runs: Vec<Run>) -> Result<Vec<ScoredRun>> {
        if runs.len() == 1 {
            return Ok(runs.into_iter().map(|run| ScoredRun { run, objective: 0.0 }).collect());
        }
        let mut evaluator = self.growth(self.settings.first_starts());
        let rows = evaluator.dequantised_rows(&runs[0].model.encoder)?;
        let score = |run: Run| {
            Ok(ScoredRun { objective: evaluator.validation_objective(&run.model, &rows)?, run })
        };
        runs.into_iter().map(score).collect()
    }
}

/// Takes a run that diverges as one that has simply lost the comparison.
fn none_if_diverged(run: Result<Option<Run>>) -> Result<Option<Run>> {
    match run {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::Setting | ErrorKind::Numerical | ErrorKind::Data
            ) =>
        {
            Ok(None)
        }
        result => result,
    }
}
