//! FastICA under each contrast and algorithm.

use criterion::Criterion;

use crate::harness::Case;

const SCENARIO: &str = "model = 'sources'\nlatent = 'laplace'";
const ONE_START: (&str, &str) = ("starts", "1");

pub fn bench(criterion: &mut Criterion) {
    let shapes = [(100, 5, 5), (10_000, 32, 32), (100_000, 32, 32), (1_000_000, 8, 8)];
    Case { name: "fastica", settings: &[ONE_START], scenario: SCENARIO, shapes: &shapes }
        .bench(criterion);
    for (name, setting) in [
        ("fastica/logcosh", ("contrast", "logcosh")),
        ("fastica/deflation", ("algorithm", "deflation")),
        ("fastica/exp", ("contrast", "exp")),
        ("fastica/cube", ("contrast", "cube")),
    ] {
        Case { name, settings: &[ONE_START, setting], scenario: SCENARIO, shapes: &shapes[1..2] }
            .bench(criterion);
    }
    Case {
        name: "fastica/half-gaussian",
        settings: &[ONE_START],
        scenario: &format!("{SCENARIO}\ngaussian_sources = 8"),
        shapes: &[(5000, 16, 16)],
    }
    .bench(criterion);
}
