//! A questionnaire with columns of several families, through every command.

use latentkit::faer::Mat;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::common::assert_close;
use crate::support::{Desk, printed};

const FAMILIES: &str = "--set family=ordinal,age:gaussian,rare:bernoulli";

/// Twelve ratings from −2 to 2 on two factors, an age, and an answer that only one row gives.
fn desk() -> Desk {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut text = (1..=12).map(|j| format!("q{j},")).collect::<String>() + "age,rare\n";
    for i in 0..300 {
        let [first, second, noise]: [f64; 3] = [(); 3].map(|()| rng.sample(StandardNormal));
        for j in 0..12 {
            let rating = ([first, second][j % 2] + rng.sample::<f64, _>(StandardNormal))
                .round()
                .clamp(-2.0, 2.0);
            text += &if (i + j) % 41 == 0 { ",".to_owned() } else { format!("{},", rating + 0.0) };
        }
        text += &format!("{:.1},{}\n", 40.0 + 6.0 * first + 8.0 * noise, u8::from(i == 7));
    }
    Desk::new().with("survey.csv", text)
}

#[test]
fn mixed_columns_are_fitted_rotated_resampled_saved_and_drawn_from() {
    let desk = desk();
    let settings = format!("{FAMILIES} --set latent=normal");
    desk.run(&format!(
        "fit marginal survey.csv --rank 2 {settings} --rotate oblimin --bootstrap 20 --out fit"
    ))
    .succeeded();
    assert!(desk.text("fit/thresholds.csv").starts_with("variable,d1,d2,d3,d4\nq1,"));
    assert!(
        desk.text("fit/residual_pairs.csv")
            .starts_with("variable,other,observed,implied,residual,rows\n")
    );
    assert!(desk.text("fit/item_curves.svg").contains("q12"));
    assert!((desk.numbers("fit/noise_variances.csv")[(12, 0)] / 64.0 - 1.0).abs() < 0.25);
    assert_eq!(desk.json("fit/report.json")["bootstrap"]["failed"], 0);
    let loadings = desk.numbers("fit/standardized_loadings.csv");
    assert!((0..12).all(|j| loadings[(j, 0)].max(loadings[(j, 1)]) > 0.5
        && loadings[(j, 0)].min(loadings[(j, 1)]) < 0.2));

    let scores: Mat<f64> = printed(&desk.run("transform fit survey.csv").succeeded());
    assert_close(scores.as_ref(), desk.numbers("fit/scores.csv").as_ref(), 1e-12);

    let study = "version = 1\nname = 'like-mine'\nsizes = [2000]\nreplicates = 2\n\
        [[estimator]]\nname = 'marginal'\nsettings = { family = 'by-column', latent = 'normal' }\n\
        [[scenario]]\nname = 'saved'\nmodel = 'saved'\nfile = 'fit/model.json'\n";
    let desk = desk.with("study.toml", study);
    desk.run("study run study.toml --out study").succeeded();
    assert_eq!(desk.text("study/replicates.csv").matches(",converged").count(), 2);
}

#[test]
fn the_rank_of_mixed_columns_is_found() {
    let desk = desk();
    let found = desk
        .run(&format!(
            "rank marginal survey.csv --max-rank 3 --folds 3 {FAMILIES} --set latent=normal"
        ))
        .succeeded();
    assert!(found.out.contains("Recommended rank: 2"), "{}", found.out);
}

#[test]
fn a_list_of_families_that_does_not_fit_the_table_is_refused() {
    let desk = desk();
    let fit = |families: &str| {
        desk.run(&format!("fit marginal survey.csv --rank 1 --set family={families}"))
    };
    fit("ordinal,agee:gaussian").refused(&["agee", "age"]);
    fit("ordinal,age:gausian").refused(&["gausian", "gaussian"]);
    fit("ordinal,gaussian,age:laplace").refused(&["at most one entry may have no column name"]);
    fit("age:gaussian,age:laplace").refused(&["twice"]);
    fit("ordinal,age:poisson").refused(&["age", "`poisson`"]);
}
