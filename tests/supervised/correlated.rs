//! Correlated latents, scored on rows whose latents are independent.

use latentkit::{Sample, WarningKind};

use crate::{fit_sample, mcc_on, simulate, warns};

const BOX: &str = "latent = 'uniform'\ntasks = 8";
const SPARSE: &str = "latent = 'gaussian'\ntasks = 40\nhead_density = 0.5";

fn correlated(lines: &str) -> Sample {
    simulate(4000, &format!("dim = 4\ndependence = 'equal'\ncorrelation = 0.6\n{lines}"))
}

#[derive(Debug)]
struct Outcome {
    mcc: f64,
    /// Whether the fit warns that its latents are not identified.
    warns: bool,
}

fn outcome(name: &str, sample: &Sample) -> Outcome {
    let fit = fit_sample(name, "epochs=300", sample, 4);
    let mcc = mcc_on(sample.independent().unwrap(), &*fit);
    Outcome { mcc, warns: warns(&*fit, WarningKind::NotIdentified) }
}

#[test]
fn a_box_is_found_by_its_edges_and_a_dense_head_identifies_nothing() {
    let sample = correlated(BOX);
    let support = outcome("erm-support", &sample);
    assert!(support.mcc > 0.97 && !support.warns, "{support:?}");
    let ica = outcome("erm-ica", &sample);
    assert!(ica.mcc < 0.95, "{ica:?}");
    let dense = outcome("erm-sparse", &correlated("latent = 'uniform'\ntasks = 40"));
    assert!(dense.mcc < 0.95 && dense.warns, "{dense:?}");
}

#[test]
fn gaussian_latents_are_found_by_sparse_tasks_and_have_no_box() {
    let sample = correlated(SPARSE);
    let sparse = outcome("erm-sparse", &sample);
    assert!(sparse.mcc > 0.98 && !sparse.warns, "{sparse:?}");
    let support = outcome("erm-support", &sample);
    assert!(support.mcc < 0.95 && support.warns, "{support:?}");
}
