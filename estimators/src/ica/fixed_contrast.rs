//! The starts of FastICA under a fixed contrast, and the escape from false solutions.

use faer::Mat;

use super::contrast::Negentropy;
use super::diagnosis::{are_decisive, doubtful_pairs, weak_sources};
use super::fastica::FastIca;
use super::fit::Separation;
use super::sample::Sample;
use super::unmixing::{Convergence, IcaAlgorithm, Unmixing, random_rotation};
use super::{fixed_point, pairs};
use crate::core::{Report, Result, Stop};
use crate::numerics::multistart::{BestRun, LowestObjective, Multistart, TieBreak};

/// The default tolerance, near the limit of double precision.
const TOLERANCE: f64 = 1e-14;

/// How often one start may turn pairs of its components and iterate again.
const ESCAPES: usize = 4;

const STARTS: usize = 5;

/// Where a sample is enough to separate the sources, so many starts that agree make more pointless.
const AGREEING_STARTS: usize = 3;

impl FastIca {
    /// Finds the rotation with the highest contrast.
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

    /// Runs the starts. Under `starts=auto`, a symmetric fit stops after the first if its sources are
    /// clearly separated, or if the next starts find the same solution on a subsample.
    fn run_starts(&self, negentropy: &Negentropy<'_>) -> Result<BestRun<Unmixing>> {
        let Negentropy { white, context, .. } = *negentropy;
        let may_stop_early = self.starts.0.is_none() && self.algorithm == IcaAlgorithm::Symmetric;
        let mut starts = self.starts.0.unwrap_or(STARTS);

        let sample = Sample::new(white, 0, context);
        let directions = self.first_directions(negentropy, sample.as_ref(), 0)?;
        let mut first = self.resume(negentropy, directions, 0)?;
        let z_scores = negentropy.z_scores(&first);
        if may_stop_early
            && first.stop.is_ok()
            && are_decisive(&z_scores)
            && doubtful_pairs(white, first.directions.as_ref(), &z_scores).is_empty()
        {
            starts = 1;
        } else {
            first = self.escape(negentropy, first)?;
        }
        if let Some(sample) = sample
            && may_stop_early
            && first.stop.is_ok()
            && starts > 1
            && sample.confirms(negentropy, &first, 1..AGREEING_STARTS)?
        {
            let rows = sample.white().rows().ncols();
            return Ok(BestRun::confirmed_on_subsample(first, AGREEING_STARTS, rows));
        }

        let mut search = Multistart::new(LowestObjective {
            margin: |best: &Unmixing| self.agreement(negentropy, best),
            tie_break: TieBreak::LowestConverged,
        });
        search.extend([Ok(first)])?;
        let solve = |start: usize, best: Option<&Unmixing>| {
            let known = best.filter(|best| may_stop_early && best.stop.is_ok());
            let negentropy = negentropy.knowing(known);
            let sample = Sample::new(white, start, context);
            let directions = self.first_directions(&negentropy, sample.as_ref(), start)?;
            self.escape(&negentropy, self.resume(&negentropy, directions, 0)?)
        };
        search.run_until(1..starts, solve, |_| false)?;
        search.finish()
    }

    fn fixed_tolerance(&self) -> f64 {
        self.tolerance.0.unwrap_or(TOLERANCE)
    }

    fn iterate(
        &self,
        negentropy: &Negentropy<'_>,
        from: Mat<f64>,
        limits: Convergence,
    ) -> Result<Unmixing> {
        match self.algorithm {
            IcaAlgorithm::Symmetric if Sample::size(negentropy.white).is_some() => {
                // The last iteration is always in double precision.
                let early = Convergence { iterations: limits.iterations - 1, ..limits };
                let near = fixed_point::approach(negentropy, from, early)?;
                fixed_point::symmetric(negentropy, (near.directions, near.iterations), limits)
            }
            IcaAlgorithm::Symmetric => fixed_point::symmetric(negentropy, (from, 0), limits),
            IcaAlgorithm::Deflation => fixed_point::deflation(negentropy, from, limits),
        }
    }

    /// A random rotation, after its first iterations on the `sample` if there is one.
    fn first_directions(
        &self,
        negentropy: &Negentropy<'_>,
        sample: Option<&Sample>,
        start: usize,
    ) -> Result<Mat<f64>> {
        let random = random_rotation(negentropy.white.rows().nrows(), start, negentropy.context);
        let Some(sample) = sample else { return Ok(random) };
        let limits = Convergence { change: 1e-3, iterations: self.max_iterations.min(20) };
        let negentropy = sample.negentropy(negentropy);
        Ok(sample.to_all(&match self.algorithm {
            IcaAlgorithm::Symmetric => {
                fixed_point::approach(&negentropy, random, limits)?.directions
            }
            IcaAlgorithm::Deflation => {
                fixed_point::deflation(&negentropy, random, limits)?.directions
            }
        }))
    }

    /// Iterates from `directions`, after so many iterations have been `spent`.
    fn resume(
        &self,
        negentropy: &Negentropy<'_>,
        directions: Mat<f64>,
        spent: usize,
    ) -> Result<Unmixing> {
        let limits =
            Convergence { change: self.fixed_tolerance(), iterations: self.max_iterations - spent };
        let rotation = self.iterate(negentropy, directions, limits)?;
        Ok(Unmixing { iterations: spent + rotation.iterations, ..rotation })
    }

    /// Iterates again for as long as turning pairs of the `rotation` by 45° gains contrast.
    fn escape(&self, negentropy: &Negentropy<'_>, mut rotation: Unmixing) -> Result<Unmixing> {
        for _ in 0..ESCAPES {
            if negentropy.joined_by(rotation.directions.as_ref()).is_some() {
                break;
            }
            let Some(turned) = pairs::improve(negentropy, &rotation) else { break };
            if rotation.iterations >= self.max_iterations {
                // Known to be false, with no iterations left to mend it.
                rotation.stop = Stop::IterationLimit;
                break;
            }
            let next = self.resume(negentropy, turned, rotation.iterations)?;
            if next.contrast() <= rotation.contrast() {
                break;
            }
            rotation = next;
        }
        Ok(rotation)
    }

    /// Contrasts this close belong to one solution.
    fn agreement(&self, negentropy: &Negentropy<'_>, best: &Unmixing) -> f64 {
        let numerical = (100.0 * self.fixed_tolerance()).clamp(1e-9, 1e-2) * best.contrast();
        match self.algorithm {
            IcaAlgorithm::Symmetric => numerical,
            // The same sources found in another order differ by sampling error.
            IcaAlgorithm::Deflation => numerical + negentropy.noise,
        }
    }
}
