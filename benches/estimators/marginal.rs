//! Marginal maximum likelihood, by latent distribution, family and rank.

use criterion::Criterion;

use crate::harness::Case;

const BINARY: &str = "observation = 'bernoulli-logit'\nfactor_sd = [3]\nintercepts = [-1, 0.5]";
const COUNTS: &str = "observation = 'poisson-log'\nrank = 1\nlatent = 'bimodal'";
const NORMAL: &[(&str, &str)] = &[("latent", "normal")];
const LEARNED: &[(&str, &str)] = &[("latent", "learned")];

pub fn bench(criterion: &mut Criterion) {
    let growing = [(100, 10, 1), (10_000, 10, 1), (1_000_000, 10, 1), (10_000, 100, 1)];
    let cases = [
        ("marginal/normal", NORMAL, "rank = 1", &growing[..]),
        ("marginal/normal-rank-2", NORMAL, "rank = 2", &[(2000, 20, 2), (20_000, 20, 2)]),
        ("marginal/normal-rank-3", NORMAL, "rank = 3", &[(2000, 12, 3)]),
        ("marginal/missing", NORMAL, "rank = 1\nmissing = 0.2", &[(10_000, 20, 1)]),
        ("marginal/learned", LEARNED, "rank = 1\nlatent = 'bimodal'", &growing[..]),
        ("marginal/learned-rank-2", LEARNED, "rank = 2\nlatent = 'bimodal'", &[(10_000, 12, 2)]),
    ];
    for (name, settings, lines, shapes) in cases {
        Case { name, settings, scenario: &format!("{BINARY}\n{lines}"), shapes }.bench(criterion);
    }
    let general = [
        ("marginal/ordinal-rank-5", &[("family", "ordinal")], "observation = 'ordinal-logit'"),
        ("marginal/gaussian-rank-5", &[("family", "gaussian")], "missing = 0.1"),
        (
            "marginal/independent-rank-5",
            &[("latent", "independent")],
            "latent = 'skewed'\nobservation = 'bernoulli-logit'",
        ),
    ];
    for (name, settings, lines) in general {
        let scenario = &format!("rank = 5\nsubspace = 'scattered'\nslopes = [1.5, 2]\n{lines}");
        Case { name, settings, scenario, shapes: &[(2000, 25, 5)] }.bench(criterion);
    }
    let wide = "observation = 'poisson-log'\nrank = 5\nsubspace = 'scattered'\nslopes = [0.5, 1]";
    for (name, settings) in [
        ("marginal/laplace-approximation", &[("approximation", "laplace"), ("family", "poisson")]),
        ("marginal/variational", &[("approximation", "variational"), ("family", "poisson")]),
    ] {
        Case { name, settings, scenario: wide, shapes: &[(1000, 400, 5)] }.bench(criterion);
    }
    Case { name: "marginal/poisson", settings: &[], scenario: COUNTS, shapes: &growing[..2] }
        .bench(criterion);
}
