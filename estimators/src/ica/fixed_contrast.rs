//! FastICA under a fixed contrast: its starts, and the escape from spurious solutions.
//!
//! The contrast is Σ |E G(y) − E G(ν)| over the sources y, for a fixed function G and a standard
//! normal ν. A spurious solution is a fixed point at which two estimates are the sum and the
//! difference of two true sources.

use faer::Mat;

use super::contrast::Negentropy;
use super::diagnostics::{are_clearly_non_gaussian, unseparated_pairs, weak_sources};
use super::fastica::FastIca;
use super::separation::Separation;
use super::subsample::Subsample;
use super::unmixing::{IcaAlgorithm, StoppingRule, Unmixing, random_rotation};
use super::{fixed_point, saddle_points};
use crate::core::{Report, Result, Stop};
use crate::numerics::multistart::{BestRun, LowestObjective, Multistart, TieBreak};

/// The default tolerance, near the limit of double precision.
const TOLERANCE: f64 = 1e-14;

/// The most times that one start may rotate pairs of its components and iterate again.
const MAX_ESCAPES: usize = 4;

/// The number of starts under `starts=auto`.
const STARTS: usize = 5;

/// The search ends if this many starts agree on the subsample.
const AGREEING_STARTS: usize = 3;

/// The iterations on the subsample only have to reach a solution's basin of attraction.
const WARM_UP: StoppingRule = StoppingRule { tolerance: 1e-3, max_iterations: 20 };

impl FastIca {
    /// Finds the rotation of the whitened data with the highest contrast over all starts. Returns
    /// it with the report, and with each source's z-score against a Gaussian.
    pub(super) fn search_rotations(&self, negentropy: &Negentropy<'_>) -> Result<Separation> {
        let best = self.run_starts(negentropy)?;
        let mut report = Report::new(-best.run.contrast(), best.run.stop, best.run.iterations)
            .with_last_change(best.run.change, self.fixed_tolerance());
        best.record_starts(&mut report);
        let z_scores = negentropy.z_scores(&best.run);
        Ok(Separation {
            report,
            looks_gaussian: weak_sources(&z_scores),
            z_scores,
            patterns: best.run.directions.clone(),
            directions: best.run.directions,
            excess: best.run.excess,
        })
    }

    /// Runs the starts, and returns the best. Under `starts=auto`, a symmetric fit stops after a
    /// first start that converged in two cases: if all of its sources but one are clearly not
    /// Gaussian and no pair is dependent, or if the next starts find the same solution on a
    /// subsample.
    fn run_starts(&self, negentropy: &Negentropy<'_>) -> Result<BestRun<Unmixing>> {
        let Negentropy { whitened, context, .. } = *negentropy;
        let may_stop_early = self.starts.0.is_none() && self.algorithm == IcaAlgorithm::Symmetric;
        let mut starts = self.starts.0.unwrap_or(STARTS);

        let subsample = Subsample::new(whitened, 0, context);
        let directions = self.starting_directions(negentropy, subsample.as_ref(), 0)?;
        let mut first = self.resume(negentropy, directions, 0)?;
        let z_scores = negentropy.z_scores(&first);
        if may_stop_early
            && first.stop.is_ok()
            && are_clearly_non_gaussian(&z_scores)
            && unseparated_pairs(whitened, first.directions.as_ref(), &z_scores).is_empty()
        {
            starts = 1;
        } else {
            first = self.escape_spurious_solutions(negentropy, first)?;
        }
        if let Some(subsample) = subsample
            && may_stop_early
            && first.stop.is_ok()
            && starts > 1
            && subsample.confirms(negentropy, &first, 1..AGREEING_STARTS)?
        {
            let rows = subsample.whitened().rows().ncols();
            return Ok(BestRun::confirmed_on_subsample(first, AGREEING_STARTS, rows));
        }

        let mut search = Multistart::new(LowestObjective {
            margin: |best: &Unmixing| self.agreement_margin(negentropy, best),
            tie_break: TieBreak::LowestConverged,
        });
        search.extend([Ok(first)])?;
        let solve = |start: usize, best: Option<&Unmixing>| {
            let known = best.filter(|best| may_stop_early && best.stop.is_ok());
            let negentropy = negentropy.with_known_solution(known);
            let subsample = Subsample::new(whitened, start, context);
            let directions = self.starting_directions(&negentropy, subsample.as_ref(), start)?;
            self.escape_spurious_solutions(&negentropy, self.resume(&negentropy, directions, 0)?)
        };
        search.run_until(1..starts, solve, |_| false)?;
        search.finish()
    }

    /// The setting `tolerance`, or under `auto` the default for a fixed contrast.
    fn fixed_tolerance(&self) -> f64 {
        self.tolerance.0.unwrap_or(TOLERANCE)
    }

    /// Runs the chosen algorithm's fixed-point iteration `from` these directions. The
    /// symmetric algorithm begins in single precision.
    fn iterate(
        &self,
        negentropy: &Negentropy<'_>,
        from: Mat<f64>,
        limits: StoppingRule,
    ) -> Result<Unmixing> {
        match self.algorithm {
            IcaAlgorithm::Symmetric => {
                // The last iteration is always in double precision.
                let early = StoppingRule { max_iterations: limits.max_iterations - 1, ..limits };
                let near = fixed_point::symmetric_single_precision(negentropy, from, early)?;
                fixed_point::symmetric(negentropy, near.directions, near.iterations, limits)
            }

            IcaAlgorithm::Deflation => fixed_point::deflation(negentropy, from, limits),
        }
    }

    /// The random rotation of this `start`, after a few iterations on the subsample if there is
    /// one.
    fn starting_directions(
        &self,
        negentropy: &Negentropy<'_>,
        subsample: Option<&Subsample>,
        start: usize,
    ) -> Result<Mat<f64>> {
        let random = random_rotation(negentropy.whitened.rows().nrows(), start, negentropy.context);
        let Some(subsample) = subsample else { return Ok(random) };
        let limits = StoppingRule {
            max_iterations: self.max_iterations.min(WARM_UP.max_iterations),
            ..WARM_UP
        };
        let negentropy = subsample.negentropy(negentropy);
        Ok(subsample.to_full_data(&match self.algorithm {
            IcaAlgorithm::Symmetric => {
                fixed_point::symmetric_single_precision(&negentropy, random, limits)?.directions
            }
            IcaAlgorithm::Deflation => {
                fixed_point::deflation(&negentropy, random, limits)?.directions
            }
        }))
    }

    /// Iterates from `directions` to the tolerance, for at most `max_iterations` −
    /// `iterations_used` iterations. The result's count includes `iterations_used`.
    fn resume(
        &self,
        negentropy: &Negentropy<'_>,
        directions: Mat<f64>,
        iterations_used: usize,
    ) -> Result<Unmixing> {
        let limits = StoppingRule {
            tolerance: self.fixed_tolerance(),
            max_iterations: self.max_iterations - iterations_used,
        };
        let rotation = self.iterate(negentropy, directions, limits)?;
        Ok(Unmixing { iterations: iterations_used + rotation.iterations, ..rotation })
    }

    /// Rotates pairs of sources by 45° and iterates again, for as long as that raises the contrast
    /// and at most `MAX_ESCAPES` times. A solution that an earlier start found is left as it is. If
    /// a pair should be rotated but no iterations remain, the stop reason becomes `IterationLimit`.
    fn escape_spurious_solutions(
        &self,
        negentropy: &Negentropy<'_>,
        mut rotation: Unmixing,
    ) -> Result<Unmixing> {
        for _ in 0..MAX_ESCAPES {
            if negentropy.known_solution_near(rotation.directions.as_ref()).is_some() {
                break;
            }
            let Some(rotated) = saddle_points::rotate_mixed_pairs(negentropy, &rotation) else {
                break;
            };
            if rotation.iterations >= self.max_iterations {
                // The solution is known to be spurious, and no iterations are left to correct it.
                rotation.stop = Stop::IterationLimit;
                break;
            }
            let next = self.resume(negentropy, rotated, rotation.iterations)?;
            if next.contrast() <= rotation.contrast() {
                break;
            }
            rotation = next;
        }
        Ok(rotation)
    }

    /// The largest difference from the `best` contrast at which another start has found the same
    /// solution.
    fn agreement_margin(&self, negentropy: &Negentropy<'_>, best: &Unmixing) -> f64 {
        // The margin follows the tolerance, but stays above rounding and below 1% of the contrast.
        let numerical = (100.0 * self.fixed_tolerance()).clamp(1e-9, 1e-2) * best.contrast();
        match self.algorithm {
            IcaAlgorithm::Symmetric => numerical,
            // The same sources found in another order differ by sampling error.
            IcaAlgorithm::Deflation => numerical + negentropy.standard_error,
        }
    }
}
