//! Figures to a journal's specification, and those of inference studies and of fits.

use latentkit::StudyErrorKind::InvalidStudy;
use latentkit::{Registry, Results, RunOptions, Settings, Study, StudyReport};
use serde_json::Value;

use crate::{SMALL, TestDir, expect_error, line_of, number};

const INTERVALS: &str = "version = 1\nname = 'i'\nsizes = [60, 120]\nreplicates = 8\nestimands = ['loadings']\n\
    estimator = [{ name = 'pca', bootstrap = 19 }]\n\
    scenario = [{ name = 's', dim = 4, rank = 1, subspace = 'ramp', noise_sd = 2 }]\n";

fn run(study: &str) -> Results {
    Study::parse(study, &Registry::default()).unwrap().run(&RunOptions::default()).unwrap()
}

/// What the renderers are given for the figure of `results`, with these (key, text) `changes`.
fn description(results: &Results, changes: &[(&str, &str)]) -> Value {
    let changes = changes.iter().fold(Settings::default(), |all, (key, text)| all.with(key, text));
    let figure = StudyReport::with_figure(results, &changes).unwrap().figure();
    serde_json::from_str(&figure.description()).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn legend_colours(description: &Value) -> Vec<&str> {
    list(&description["legend"])
        .iter()
        .map(|entry| entry["pen"]["colour"].as_str().unwrap())
        .collect()
}

#[test]
fn a_figure_has_the_size_the_texts_and_the_colours_that_are_asked_for() {
    let options = "[figure]\nwidth = '3.3in'\nfont_size = 9\ntitle = false\ncaption = 'Mine'\ncolours = { pca = 'navy' }";
    let results = run(&format!("{SMALL}{options}"));
    let figure = StudyReport::new(&results).figure();
    assert!(figure.svg().contains("width=\"237.60pt\""));
    // The width of a PNG is at byte 16, and here has 300 pixels to the inch.
    let pixels = u32::from_be_bytes(figure.png().unwrap()[16..20].try_into().unwrap());
    assert!(pixels.abs_diff(990) <= 1, "{pixels}");

    let drawn = description(&results, &[]);
    assert!((12.0 * drawn["unit"].as_f64().unwrap() - 9.0).abs() < 1e-9);
    assert!(drawn["title"]["text"] == "" && drawn["caption"]["text"] == "Mine");
    assert_eq!(legend_colours(&drawn)[0], "#000080");
    let grey = description(&results, &[("grayscale", "true")]);
    let greys = legend_colours(&grey);
    assert!(
        greys[0] != greys[1]
            && greys.iter().all(|code| code[1..3] == code[3..5] && code[3..5] == code[5..])
    );

    let with_dots = description(&results, &[("replicates", "true")]);
    let dots =
        list(&with_dots["panels"][0]["layers"]).iter().find(|layer| layer["name"] == "pca dots");
    assert_eq!(list(&dots.unwrap()["points"]).len(), 3 * 4);
}

#[test]
fn what_cannot_be_drawn_is_refused_with_its_line_before_any_replicate() {
    for option in [
        "width = 3.3",
        "width = '0.2in'",
        "width = '1e9cm'",
        "font_size = 0",
        "aspect = -1",
        "colours = ['blurple']",
        "colours = { nobody = 'red' }",
        "metrics = ['covrage']",
        "metrics = ['coverage']",
        "latex = { pca = '$x' }",
    ] {
        let study = format!("{SMALL}[figure]\n{option}");
        let error = expect_error(Study::parse(&study, &Registry::default()), InvalidStudy);
        assert_eq!(line_of(&error), Some(study.lines().count()), "{option}");
    }
}

#[test]
fn a_curve_that_another_covers_is_drawn_wider() {
    let results = run(&SMALL.replace("name = \"variance-ignoring\"", "name = 'pca'\nid = 'twin'"));
    let drawn = description(&results, &[]);
    let width = |name: &str| {
        let layer = list(&drawn["panels"][0]["layers"]).iter().find(|layer| layer["name"] == name);
        layer.unwrap()["pen"]["width"].as_f64().unwrap()
    };
    assert!(width("pca") > 2.0 * width("twin"));
}

#[test]
fn text_stays_text_in_pgfplots_unless_it_is_marked_as_latex() {
    let options = r"[figure]
legend = { pca = '\input{x} 5% $' }
latex = { plain = '$\Sigma = I$' }";
    let results = run(&format!("{SMALL}{options}"));
    let source = StudyReport::new(&results).figure().pgfplots("figure").unwrap().source;
    assert!(
        source.contains(r"\textbackslash{}input\{x\} 5\% \$") && !source.contains(r"\input{x}")
    );
    assert!(source.contains(r"title={$\Sigma = I$}"));
}

#[test]
fn coverage_and_the_zipper_plot_show_the_stored_intervals() {
    let dir = TestDir::with(&format!("{INTERVALS}[figure]\nmetrics = ['coverage']"));
    dir.rows("out", "");
    let estimates = dir.records("out/estimates.csv");
    let covered = |n: &str| {
        let lines = estimates.iter().filter(|line| line["n"] == n);
        lines
            .filter(|line| {
                (number(line, "low")..=number(line, "high")).contains(&number(line, "truth"))
            })
            .count()
    };
    let families = dir.records("out/families.csv");
    let coverage = families.iter().filter(|line| line["measure"] == "coverage");
    let points = dir.records("out/figure-points.csv");
    assert_eq!(coverage.clone().count(), 2);
    for (line, point) in coverage.zip(&points) {
        assert!((number(line, "value") - covered(&line["n"]) as f64 / 32.0).abs() < 1e-12);
        assert!(line["fits"] == "8" && line["estimands"] == "4");
        assert_eq!(point["s.coverage-of-loadings.pca.y"], line["value"]);
    }
    let zipper = dir.records("out/zipper-points.csv");
    let ends = zipper.iter().filter(|line| line["pca-s-n-60.centile.covers-the-truth.x"] != "nan");
    assert_eq!(ends.count(), 2 * covered("60"));
}

#[test]
fn a_small_table_gets_a_biplot_and_one_component_a_histogram() {
    let dir = TestDir::with("");
    dir.write(
        "rows.csv",
        "id,length,width,mass\nash,1,2,3\nelm,2,1,5\nfir,3,5,1\noak,4,4,9\nyew,1,7,2\n",
    );
    dir.run("fit pca rows.csv --rank 2 --out two").succeeded();
    let biplot = dir.read("two/biplot.svg");
    assert!([">oak<", ">mass<"].iter().all(|name| biplot.contains(name)));
    dir.run("fit pca rows.csv --rank 1 --out one").succeeded();
    assert!(dir.read("one/scores.svg").contains(">rows<") && !dir.path("one/biplot.svg").exists());
}

const TWO_METRICS: &str = "version = 1\nname = 't'\nsizes = [60, 120, 240]\nreplicates = 3\n\
    metrics = ['subspace_error', 'frobenius_error']\nscenario = [{ name = 's' }]\n\
    estimator = [{ name = 'pca' }, { name = 'wlra' }]\n";

#[test]
fn a_figure_can_leave_estimators_out_and_its_label_names_only_the_first_metric() {
    let drawn =
        description(&run(TWO_METRICS), &[("estimators", "pca"), ("y_label", "mine")]).to_string();
    assert!(drawn.contains("pca") && !drawn.contains("wlra"));
    assert!(
        drawn.contains("mine") && drawn.contains("Frobenius") && !drawn.contains("subspace error")
    );
}

#[test]
fn the_latex_table_has_only_the_chosen_metrics_and_sizes() {
    for across in [false, true] {
        let options = format!(
            "[table]\nmetrics = ['frobenius_error']\nverdicts = false\nsizes = [60, 240]\nestimators_across = {across}"
        );
        let dir = TestDir::with(&format!("{TWO_METRICS}{options}"));
        dir.rows("out", "");
        let table = dir.read("out/table.tex");
        assert!(table.contains("Frobenius") && table.contains("n = 240"), "{table}");
        assert!(
            ["subspace error", "verdict", "n = 120"].iter().all(|text| !table.contains(text)),
            "{table}"
        );
    }
}

#[test]
fn a_biplot_of_many_columns_names_those_with_the_largest_loadings() {
    let dir = TestDir::with("");
    // The columns' scales grow from left to right.
    let line = |cell: &dyn Fn(usize) -> String| (1..=60).map(cell).collect::<Vec<_>>().join(",");
    let mut text = line(&|j| format!("species{j}"));
    for i in 0..20 {
        let phase = f64::from(i);
        text += &format!("\n{}", line(&|j| (j as f64 * (phase + j as f64).sin()).to_string()));
    }
    dir.write("rows.csv", &text);
    dir.run("fit pca rows.csv --rank 2 --out fit").succeeded();
    let biplot = dir.read("fit/biplot.svg");
    assert_eq!(biplot.matches(">species").count(), 40);
    assert!(biplot.contains(">species60<") && !biplot.contains(">species1<"));
}
