//! The supervised estimators.

use criterion::Criterion;

use crate::harness::Case;

const REGRESSION: &str = "model = 'supervised'";
const CLASSIFICATION: &str = "model = 'supervised'\ntask = 'classification'";
const GROWING: [(usize, usize, usize); 4] =
    [(625, 16, 16), (6250, 16, 16), (62_500, 16, 16), (6250, 50, 50)];

/// A fixed amount of training, so that the times show the cost of an epoch.
const FEW_EPOCHS: &[(&str, &str)] = &[("epochs", "20")];
const TWO_LAYERS: &[(&str, &str)] = &[("epochs", "5"), ("depth", "2"), ("starts", "1")];

pub fn bench(criterion: &mut Criterion) {
    let paper_size = &GROWING[1..2];
    for (name, settings, scenario, shapes) in [
        ("erm", FEW_EPOCHS, REGRESSION, &GROWING[..]),
        ("erm/classification", FEW_EPOCHS, CLASSIFICATION, paper_size),
        ("erm-pca", FEW_EPOCHS, REGRESSION, paper_size),
        ("erm-ica", FEW_EPOCHS, REGRESSION, paper_size),
        ("erm-ica/whole", &[], REGRESSION, paper_size),
        ("ic-erm", TWO_LAYERS, REGRESSION, &GROWING[..]),
        ("ic-erm/classification", TWO_LAYERS, CLASSIFICATION, paper_size),
        ("ic-erm/whole", &[], REGRESSION, paper_size),
    ] {
        Case { name, settings, scenario, shapes }.bench(criterion);
    }
}
