//! Every estimator in the catalogue passes the conformance suite.

use latentkit::{Catalogue, check_conformance};

#[test]
fn every_estimator_conforms() {
    let failures: Vec<String> = Catalogue::default()
        .iter()
        .filter_map(|estimator| check_conformance(estimator).err())
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
