//! Correlated latents, scored on rows whose latents are independent.

use latentkit::{Fit, Sample, WarningKind};

use crate::{fit_sample, mcc_on, simulate, warns};

const BOX: &str = "latent = 'uniform'\ntasks = 8";
const SPARSE: &str = "latent = 'gaussian'\ntasks = 40\nhead_density = 0.5";

fn correlated(lines: &str) -> Sample {
    simulate(4000, &format!("dim = 4\ndependence = 'equal'\ncorrelation = 0.6\n{lines}"))
}

/// The MCC, and whether the fit doubts that it has found the latents.
fn outcome(name: &str, sample: &Sample) -> (f64, bool) {
    let fit: Box<dyn Fit> = fit_sample(name, "epochs=300", sample, 4);
    (mcc_on(sample.independent().unwrap(), &*fit), warns(&*fit, WarningKind::NotIdentified))
}

#[test]
fn a_box_is_found_by_its_edges_and_a_dense_head_is_no_guide() {
    let sample = correlated(BOX);
    let (support, ica) = (outcome("erm-support", &sample), outcome("erm-ica", &sample));
    assert!(support.0 > 0.97 && !support.1 && ica.0 < 0.95, "{support:?} {ica:?}");
    let dense = outcome("erm-sparse", &correlated("latent = 'uniform'\ntasks = 40"));
    assert!(dense.0 < 0.95 && dense.1, "{dense:?}");
}

#[test]
fn gaussian_latents_are_found_by_sparse_tasks_and_have_no_box() {
    let sample = correlated(SPARSE);
    let (sparse, support) = (outcome("erm-sparse", &sample), outcome("erm-support", &sample));
    assert!(sparse.0 > 0.98 && !sparse.1, "{sparse:?}");
    assert!(support.0 < 0.95 && support.1, "{support:?}");
}
