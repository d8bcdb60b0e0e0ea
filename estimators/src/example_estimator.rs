//! PCA whose variances are shrunk: the loadings are the leading eigenvectors times the roots of the shrunk eigenvalues.

use faer::Mat;

use crate::core::{
    Context, Data, Error, Estimator, Fit, Offers, Remedy, Report, Result, Stop, Stored,
    declared_settings, settings, typed_fit,
};
use crate::numerics::linalg;
use crate::papers;
use crate::subspace::SubspaceFit;

settings! {
    /// PCA with a constant subtracted from each variance.
    pub struct ShrunkPca {
        /// The amount subtracted, as a fraction of the largest variance.
        shrinkage: f64 = 0.01 => 0.0..=1.0,
    }
}

// Gives `ShrunkPca::fit` and `fit_with`, which return a `SubspaceFit` and not a `Box<dyn Fit>`.
typed_fit!(ShrunkPca => SubspaceFit);

impl Estimator for ShrunkPca {
    declared_settings!();

    fn name(&self) -> &str {
        "shrunk-pca"
    }

    fn summary(&self) -> &str {
        "principal components with shrunk variances"
    }

    fn assumes(&self) -> &str {
        "Additive noise of equal variance in every column."
    }

    fn citation(&self) -> &str {
        papers::PEARSON
    }

    fn offers(&self) -> Offers {
        Offers::DECODE
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, _: &Context) -> Result<Box<dyn Fit>> {
        let (n, d) = data.shape();
        let means = data.centre(true);
        let centred = Mat::from_fn(n, d, |i, j| data.cell(i, j) - means[j]);
        let svd = linalg::thin_svd(centred.transpose())?;
        let variance = |a: usize| svd.values[a].powi(2) / n as f64;
        let shrunk = |a: usize| variance(a) - self.shrinkage * variance(0);
        if rank > svd.values.len() || shrunk(rank - 1) <= 0.0 {
            let remedies = [Remedy::decrease("shrinkage"), Remedy::LowerRank];
            return Err(Error::rank("a component is shrunk to nothing").with_remedies(remedies));
        }
        let loadings = Mat::from_fn(d, rank, |j, a| svd.left[(j, a)] * shrunk(a).sqrt());
        let report = Report::new(None, Stop::Exact, 0);
        Ok(Box::new(SubspaceFit::new(loadings, report)?.with_intercepts(means)?))
    }

    fn load(&self, saved: &str) -> Result<Box<dyn Fit>> {
        SubspaceFit::load(saved)
    }
}

#[test]
fn the_example_passes_the_conformance_checks() {
    crate::conformance::check_conformance(&ShrunkPca::default()).unwrap();
}
