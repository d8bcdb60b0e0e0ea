//! FastICA.
//!
//! Model: y = b + As, with independent sources s of which at most one is Gaussian. Objective: minus the
//! contrast Σₐ |E G(sₐ) − E G(ν)|, over rotations of the whitened data; ν is standard normal. It is
//! consistent, up to the order, sign and scale of the sources, when G tells all but one of them from a
//! Gaussian. Two Gaussian sources can be rotated freely, and no amount of data separates them.

use faer::Mat;

use super::contrast::{IcaContrast, Negentropy};
use super::fit::FastIcaFit;
use super::sample::Sample;
use super::unmixing::{Convergence, Unmixing};
use super::whitening::White;
use super::{fixed_point, pairs};
use crate::interface::{
    Auto, COUNT, Context, Data, Method, POSITIVE, Place, Report, Result, Size, Stop, WarningKind,
    choices, estimator, papers, settings,
};
use crate::numerics::linalg;

choices! {
    /// How [`FastIca`] keeps its directions orthogonal.
    #[derive(Default)]
    pub enum IcaAlgorithm {
        /// All directions move together, and none is favoured.
        #[default]
        Symmetric,
        /// One direction at a time; the errors of the first pass on to the later ones.
        Deflation,
    }
}

settings! {
    /// Independent component analysis by the FastICA fixed-point iteration.
    ///
    /// ```
    /// # use latentkit_estimators::{Data, FastIca, Fit, faer::{Mat, mat}, mcc};
    /// let sources = Mat::from_fn(35, 2, |i, a| (i % [5, 7][a]) as f64);
    /// let mixed = &sources * mat![[1.0, 2.0], [1.0, -1.0]];
    /// let data = Data::new(mixed.as_ref())?;
    /// let found = FastIca::default().fit(&data, 2)?.transform(&data)?;
    /// assert!(mcc(sources.as_ref(), found.as_ref())?.mcc > 0.9999);
    /// # Ok::<(), latentkit_estimators::Error>(())
    /// ```
    pub struct FastIca {
        /// `symmetric` updates all components together; `deflation` finds them one at a time.
        algorithm: IcaAlgorithm = IcaAlgorithm::Symmetric,
        /// The measure of non-Gaussianity: `logcosh`, `exp` or `cube`.
        contrast: IcaContrast = IcaContrast::Logcosh,
        /// Random starts. The one with the highest contrast is kept. `auto` is 5, cut short where they agree.
        starts: Auto<usize> [usize] = Auto(None) => COUNT,
        /// Converged when 1 − |cosine| between each direction and its update is no larger.
        tolerance: f64 = 1e-14 => POSITIVE,
        /// The most iterations of one start, or under deflation of one component.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

estimator!(FastIca => FastIcaFit);

/// How often one start may turn pairs of its components and iterate again.
const ESCAPES: usize = 4;

const STARTS: usize = 5;

/// Where a sample is enough to separate the sources, so many starts that agree make more pointless.
const AGREEING_STARTS: usize = 3;

/// A direction this much smaller than the largest may be the rounding of a printed table.
const PRINT_ROUNDING: f64 = 3e-5;

impl Method for FastIca {
    type Fit = FastIcaFit;

    const NAME: &'static str = "fastica";
    const SUMMARY: &'static str = "independent components by the FastICA fixed-point iteration";
    const ASSUMES: &'static str = "A linear mixture of independent sources, at most one of them Gaussian; consistent then, up to order, sign and scale.";
    const CITATION: &'static str = papers::FIXED_POINT_ICA;

    fn extra_memory(&self, size: Size) -> f64 {
        // Whitening decomposes the correlations in full, and keeps several matrices of their vectors.
        let directions = size.rows.min(size.columns) as f64;
        8.0 * directions * (6.0 * size.columns as f64 + 8.0 * directions)
    }

    fn run(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<FastIcaFit> {
        let white = White::of(data, rank, context)?;
        let negentropy = Negentropy::new(&white, self.contrast, context);

        let first = Sample::of(&negentropy, 0);
        let mut best = self.solve_from(&negentropy, first.as_ref(), 0)?;
        let is_thrifty = self.starts.0.is_none() && self.algorithm == IcaAlgorithm::Symmetric;
        let others = (1..AGREEING_STARTS).map(|start| random_rotation(rank, start, context));
        let is_confirmed = match first.filter(|_| is_thrifty && best.stop.is_ok()) {
            Some(sample) => sample.confirms(&negentropy, &best, others)?,
            None => false,
        };
        let mut contrasts = vec![best.contrast(); if is_confirmed { AGREEING_STARTS } else { 1 }];
        for start in 1..if is_confirmed { 0 } else { self.starts.0.unwrap_or(STARTS) } {
            let known = Some(&best).filter(|best| is_thrifty && best.stop.is_ok());
            let sample = Sample::of(&negentropy, start);
            let other = self.solve_from(&negentropy.knowing(known), sample.as_ref(), start)?;
            contrasts.push(other.contrast());
            let gain = other.contrast() - best.contrast();
            let tied = gain.abs() <= self.agreement(&negentropy, &best);
            let better = match (tied, other.stop.is_ok(), best.stop.is_ok()) {
                (true, new, old) if new != old => new,
                _ => gain > 0.0,
            };
            if better {
                best = other;
            }
        }

        let mut report = Report::new(-best.contrast(), best.stop, best.iterations)
            .with_last_change(best.change, self.tolerance);
        let level = best.contrast() - self.agreement(&negentropy, &best);
        report.starts = contrasts.len();
        if let Some(rows) = Sample::size(&white).filter(|_| is_confirmed) {
            report.record("screening_rows", rows as f64);
        }
        report.starts_agreeing = contrasts.iter().filter(|&&contrast| contrast >= level).count();
        report.record("contrast", best.contrast());
        report.record("variance_explained", white.variance_explained);

        let mut order: Vec<usize> = (0..rank).collect();
        order.sort_by(|&a, &b| best.excess[b].abs().total_cmp(&best.excess[a].abs()));
        let directions = Mat::from_fn(rank, rank, |j, a| best.directions[(j, order[a])]);
        let excess: Vec<f64> = order.iter().map(|&a| best.excess[a]).collect();
        diagnose(&mut report, data, &negentropy, &excess);

        let mut mixing = linalg::product(white.colourer.as_ref(), directions.as_ref());
        let signs = linalg::fix_signs(&mut mixing);
        let directions = linalg::scale_columns(directions.as_ref(), &signs);
        Ok(FastIcaFit {
            report,
            intercepts: data.centre(true),
            unmixing: linalg::product(directions.transpose(), white.whitener.transpose()),
            basis: linalg::orthonormalise(mixing.as_ref()),
            mixing,
            excess,
            standard_error: negentropy.noise,
        })
    }
}

impl FastIca {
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

    /// Iterates from a random rotation, and again for as long as turning pairs by 45° gains contrast.
    fn solve_from(
        &self,
        negentropy: &Negentropy<'_>,
        sample: Option<&Sample>,
        start: usize,
    ) -> Result<Unmixing> {
        let iterate = |directions: Mat<f64>, spent: usize| -> Result<Unmixing> {
            let limits =
                Convergence { change: self.tolerance, iterations: self.max_iterations - spent };
            let rotation = self.iterate(negentropy, directions, limits)?;
            Ok(Unmixing { iterations: spent + rotation.iterations, ..rotation })
        };
        let mut rotation = iterate(self.first_directions(negentropy, sample, start)?, 0)?;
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
            let next = iterate(turned, rotation.iterations)?;
            if next.contrast() <= rotation.contrast() {
                break;
            }
            rotation = next;
        }
        Ok(rotation)
    }

    /// Contrasts this close belong to one solution.
    fn agreement(&self, negentropy: &Negentropy<'_>, best: &Unmixing) -> f64 {
        let numerical = (100.0 * self.tolerance).clamp(1e-9, 1e-2) * best.contrast();
        match self.algorithm {
            IcaAlgorithm::Symmetric => numerical,
            // The same sources found in another order differ by sampling error.
            IcaAlgorithm::Deflation => numerical + negentropy.noise,
        }
    }
}

fn random_rotation(k: usize, start: usize, context: &Context) -> Mat<f64> {
    linalg::orthonormalise(linalg::random_normal(k, k, &mut context.rng(start as u64)).as_ref())
}

/// Warns of whatever makes the components doubtful. `excess` descends in size.
fn diagnose(report: &mut Report, data: &Data<'_>, negentropy: &Negentropy<'_>, excess: &[f64]) {
    let constant = data.constant_columns();
    if !constant.is_empty() {
        let detail = "the values never vary, so they take no part in any component";
        report.warn(WarningKind::ConstantColumns, Place::columns(constant), detail);
    }
    let sizes = &negentropy.white.sizes;
    if let Some(first) = sizes.iter().position(|&size| size < PRINT_ROUNDING) {
        let detail = format!(
            "direction {} of the scaled data is only {:.1e} times the size of the largest and may be \
             rounding, which whitening turns into a component; if so, ask for rank {first}",
            first + 1,
            sizes[first]
        );
        report.warn(WarningKind::NearlySingular, Place::Whole, detail);
    }

    let is_wide = data.columns() > data.rows();
    let hint = if is_wide {
        "; there are more columns than rows, so if each row is a channel, give `--transpose`"
    } else {
        ""
    };
    // The search over k directions finds a few standard errors of contrast even in Gaussian data.
    let k = excess.len();
    let chance = (3.0 + (2.0 * k as f64).sqrt()) * negentropy.noise;
    let clear = excess.iter().filter(|excess| excess.abs() > chance).count();
    if k - clear >= 2 {
        let detail = format!(
            "components {} to {k} look Gaussian to this contrast at this sample size, so their rotation may be arbitrary{hint}",
            clear + 1
        );
        report.warn(WarningKind::GaussianSources, Place::Whole, detail);
    } else if is_wide {
        report.warn(WarningKind::Input, Place::Whole, &hint[2..]);
    } else if report.stop.is_ok() && report.starts > 2 && report.starts_agreeing == 1 {
        let detail = format!(
            "only one of {} starts reached the best contrast; more `starts` may find a better one",
            report.starts
        );
        report.warn(WarningKind::LocalMinima, Place::Whole, detail);
    }
}
