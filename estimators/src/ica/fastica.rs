//! FastICA.
//!
//! Model: y = b + As, with independent sources s of which at most one is Gaussian. Two Gaussian sources
//! can be rotated freely, and no amount of data separates them.
//!
//! Under a fixed contrast G the objective is −Σₐ |E G(sₐ) − E G(ν)|, over rotations of the whitened
//! data; ν is standard normal. It is consistent, up to the order, sign and scale of the sources, when G
//! tells all but one of them from a Gaussian. The adaptive contrast estimates each source's density
//! instead, and minimises the sources' mutual information.

use super::adaptive;
use super::contrast::{IcaContrast, Negentropy};
use super::fit::FastIcaFit;
use super::influence::Equations;
use super::unmixing::IcaAlgorithm;
use super::whitening::Whitened;
use crate::core::{
    Accepts, Auto, COUNT, Context, Data, Estimator, Fit, Offers, POSITIVE, Result, Settings, Size,
    Stored, declared_settings, settings, typed_fit,
};
use crate::papers;

settings! {
    /// Independent component analysis by FastICA, with a contrast that adapts to each source by default.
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
        /// How the components are found. `symmetric` updates all of them together, and `deflation`
        /// finds them one at a time. With `contrast=adaptive`, the result of either is then
        /// refined.
        algorithm: IcaAlgorithm = IcaAlgorithm::Symmetric,
        /// The measure of non-Gaussianity that is maximised. `adaptive` estimates the density of
        /// each source from the data. `logcosh`, `exp` and `cube` are the fixed contrast functions
        /// of FastICA.
        contrast: IcaContrast = IcaContrast::Adaptive,
        /// Whether the initial reduction by PCA uses the correlations instead of the covariances.
        /// If true, the columns' units do not matter. It applies only when the rank is below the
        /// number of columns. `auto` is true with `contrast=adaptive`, and false otherwise.
        correlation as Correlation: Auto<bool> = Auto(None),
        /// The number of starting points, of which the best fit is kept. `auto` adds starting
        /// points until the sources are clearly separated or the results agree.
        starts: Auto<usize> = Auto(None) => COUNT,
        /// The fit has converged when θ²/2 is at most this value, where θ is the angle by which a
        /// step turns the components. `auto` is 1e-11 with `contrast=adaptive`, and 1e-14
        /// otherwise.
        tolerance: Auto<f64> = Auto(None) => POSITIVE,
        /// The maximum number of iterations from each starting point. With `algorithm=deflation`,
        /// the limit applies to each component.
        max_iterations as IterationLimit: usize = 2000 => 1..,
    }
}

typed_fit!(FastIca => FastIcaFit);

impl FastIca {
    /// Whether whitening keeps the principal components of the correlations. By default a fixed
    /// contrast does not, since the published algorithm works in the data's own units.
    fn uses_correlations(&self) -> bool {
        self.correlation.0.unwrap_or(self.contrast == IcaContrast::Adaptive)
    }
}

impl Estimator for FastIca {
    declared_settings!();

    fn name(&self) -> &str {
        "fastica"
    }

    fn summary(&self) -> &str {
        "independent components by FastICA, with an adaptive or a fixed contrast"
    }

    fn assumes(&self) -> &str {
        "It assumes a linear mixture of independent sources, of which at most one is \
            Gaussian. It is then consistent, up to the order, sign and scale of the sources."
    }

    fn citation(&self) -> &str {
        papers::FIXED_POINT_ICA
    }

    fn added_settings(&self) -> Settings {
        Settings::default().with("correlation", "false")
    }

    fn accepts(&self) -> Accepts {
        Accepts::default().with_any_units(self.uses_correlations())
    }

    fn defaults_to_full_rank(&self) -> bool {
        true
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn memory(&self, size: Size) -> f64 {
        // Whitening decomposes the correlations in full, and keeps several matrices of their vectors.
        let directions = size.rows.min(size.columns) as f64;
        size.baseline_memory(self.accepts())
            + 8.0 * directions * (6.0 * size.columns as f64 + 8.0 * directions)
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        let whitened = Whitened::new(data, rank, self.uses_correlations(), context)?;
        let separation = match self.contrast.nonlinearity() {
            Some(fixed) => self.search_rotations(&Negentropy::new(&whitened, fixed, context))?,
            None => {
                let settings = adaptive::SearchSettings {
                    algorithm: self.algorithm,
                    starts: self.starts.0,
                    tolerance: self.tolerance.0,
                    max_iterations: self.max_iterations,
                };
                adaptive::search(&settings, &whitened, context)?
            }
        };
        let equations = Equations {
            contrast: self.contrast,
            algorithm: self.algorithm,
            correlation: self.uses_correlations(),
        };
        Ok(Box::new(FastIcaFit::new(separation, equations, &whitened, data)))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        FastIcaFit::load(saved)
    }
}
