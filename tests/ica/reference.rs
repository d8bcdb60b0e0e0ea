//! FastICA as Hyvärinen (1999) states it, against which the tuned solver is checked.

use latentkit::faer::Mat;
use latentkit::{FastIca, IcaContrast, mcc};

use crate::common::case;
use crate::{fit, sources};

/// The derivative g of a contrast, and g′.
type Derivatives = fn(f64) -> [f64; 2];

/// The matrix with orthonormal columns that is nearest to `matrix`.
fn polar_factor(matrix: &Mat<f64>) -> Mat<f64> {
    let svd = matrix.thin_svd().unwrap();
    svd.U() * svd.V().transpose()
}

/// The sources of symmetric FastICA, after 100 iterations from the identity.
fn reference_sources(y: &Mat<f64>, derivatives: Derivatives) -> Mat<f64> {
    let (n, k) = y.shape();
    let centred = Mat::from_fn(n, k, |i, j| y[(i, j)] - y.col(j).sum() / n as f64);
    let z = polar_factor(&centred) * (n as f64).sqrt();
    let mut w = Mat::<f64>::identity(k, k);
    for _ in 0..100 {
        let s = &z * &w;
        // w ← E z g(w·z) − E g′(w·z) w
        let update = Mat::from_fn(k, k, |j, a| {
            let term = |i: usize| {
                let [g, g_prime] = derivatives(s[(i, a)]);
                z[(i, j)] * g - g_prime * w[(j, a)]
            };
            (0..n).map(term).sum::<f64>() / n as f64
        });
        w = polar_factor(&update);
    }
    z * w
}

#[test]
fn each_fixed_contrast_gives_the_sources_of_the_reference() {
    let y = case("ica_base");
    let contrasts: [(IcaContrast, Derivatives); 3] = [
        (IcaContrast::Logcosh, |s| [s.tanh(), 1.0 - s.tanh().powi(2)]),
        (IcaContrast::Exp, |s| [s, 1.0 - s * s].map(|factor| factor * (-0.5 * s * s).exp())),
        (IcaContrast::Cube, |s| [s.powi(3), 3.0 * s * s]),
    ];
    for (contrast, derivatives) in contrasts {
        let found = fit(&FastIca::default().contrast(contrast), &y, 3, 0).unwrap();
        let expected = reference_sources(&y, derivatives);
        let agreement = mcc(expected.as_ref(), sources(&found, &y).as_ref()).unwrap().mcc;
        assert!(agreement > 1.0 - 1e-10, "{contrast:?}: {agreement}");
    }
}
