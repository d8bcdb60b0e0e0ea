//! The manual's commands, examples and links. Its Rust programs are doctests, and pytest runs its Python.

use std::fs;
use std::path::{Path, PathBuf};

use crate::TestDir;
use crate::common::{project_file, read_json};

/// These lines need Cargo. The first is this test suite, and the second has a test in its example.
const CARGO_LINES: [&str; 2] = ["cargo test", "cargo run --release --example own_estimator"];

fn page(path: impl AsRef<Path>) -> String {
    fs::read_to_string(project_file("").join(path)).unwrap()
}

/// The Markdown files directly in `folder`.
fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(project_file(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// Saves the page's study files under the names in their first lines, runs its commands in order, and checks that
/// each study file is valid.
fn follow(path: impl AsRef<Path>) -> TestDir {
    let page = page(path);
    let dir = TestDir::with("");
    let studies: Vec<(&str, &str)> = code_blocks(&page, "toml\n")
        .map(|block| block.strip_prefix("# ").unwrap().split_once('\n').unwrap())
        .collect();
    for (name, text) in &studies {
        dir.write(name, text);
    }
    for line in code_blocks(&page, "sh\n").flat_map(str::lines) {
        if CARGO_LINES.iter().any(|start| line.starts_with(start)) {
            continue;
        }
        let arguments = line
            .strip_prefix("latentkit ")
            .or(line.strip_prefix("cargo run --release -- "))
            .unwrap();
        match arguments.split_once(" > ") {
            Some((arguments, file)) => dir.write(file, &dir.run(arguments).succeeded().out),
            None => drop(dir.run(arguments).succeeded()),
        }
    }
    for (name, _) in studies {
        dir.run(&format!("study show {name}")).succeeded();
    }
    dir
}

/// The subspace error of the fit in the folder `fit`, against the truth in the folder `sample`.
fn subspace_error(dir: &TestDir, sample: &str, fit: &str) -> f64 {
    let printed = dir.run(&format!("compare subspace {sample}/basis.csv {fit}/basis.csv")).out;
    printed.lines().find_map(|line| line.strip_prefix("subspace_error,")).unwrap().parse().unwrap()
}

#[test]
fn the_readme_commands_run_in_order() {
    assert!(follow("README.md").path("results/unequal-noise/figure.svg").exists());
}

#[test]
fn the_questionnaire_has_two_factors() {
    let dir = follow("docs/tutorials/questionnaire.md");
    assert_eq!(read_json(&dir.path("ranks/report.json"))["recommended_rank"], 2);
    assert!(dir.path("factors/item_curves.pdf").exists());
}

#[test]
fn the_poisson_fit_of_the_counts_beats_pca() {
    let dir = follow("docs/tutorials/counts.md");
    assert!(subspace_error(&dir, "counts", "glm") < subspace_error(&dir, "counts", "logs"));
}

#[test]
fn the_tutorial_study_has_the_expected_verdicts() {
    let dir = follow("docs/tutorials/study.md");
    let verdicts = dir.records("results/missing/verdicts.csv");
    assert!(verdicts.len() == 4 && verdicts.iter().all(|line| line["verdict"] == line["expected"]));
    assert!(dir.read("results/missing/report.html").contains("Weighted low-rank approximations"));
}

#[test]
fn the_commands_for_a_paper_give_the_files_that_its_latex_names() {
    let dir = follow("docs/tutorials/paper.md");
    let page = page("docs/tutorials/paper.md");
    let arguments = code_blocks(&page, "latex\n").flat_map(|block| block.split(['{', '}']));
    let files: Vec<&str> = arguments.filter(|argument| argument.contains('/')).collect();
    assert_eq!(files.len(), 4);
    for file in files {
        assert!(dir.path(file).exists(), "{file}");
    }
}

#[test]
fn the_examples_of_all_other_pages_run() {
    for path in ["docs", "docs/methods", "docs/reference"].into_iter().flat_map(pages_in) {
        println!("{}", path.display());
        follow(path);
    }
}

#[test]
fn the_example_of_the_architecture_is_the_tested_one() {
    let architecture = page("docs/architecture.md").replace("\n   ", "\n");
    let example = code_blocks(&architecture, "rust\n").next().unwrap();
    assert!(page("estimators/src/example_estimator.rs").starts_with(example));
}

#[test]
fn the_reference_pages_are_what_the_program_prints() {
    const ADVICE: &str = "run `docs/regenerate reference`";
    let dir = TestDir::with("");
    let assert_listed = |path: &str, arguments: &str| {
        let printed = dir.run(arguments).succeeded().out;
        assert!(page(path).contains(printed.trim_end()), "{arguments}: {ADVICE}");
    };
    let registry = latentkit::Registry::default();
    for estimator in latentkit::Catalogue::default().iter() {
        assert_listed("docs/reference/estimators.md", &format!("estimators {}", estimator.name()));
    }
    for model in registry.models() {
        assert_listed("docs/reference/data-models.md", &format!("models {}", model.name()));
    }
    let commands = page("docs/reference/commands.md");
    let listed: Vec<&str> =
        commands.lines().filter_map(|line| line.strip_prefix("## latentkit")).collect();
    assert!(!listed.is_empty(), "{ADVICE}");
    for command in listed {
        assert_listed("docs/reference/commands.md", &format!("{command} --help"));
    }
}

#[test]
fn every_named_study_has_its_section() {
    let studies = page("docs/studies.md");
    for line in TestDir::with("").run("study list").succeeded().out.lines() {
        let name = line.split_whitespace().next().unwrap();
        assert!(studies.contains(&format!("](figures/{name}.svg)")), "{name}");
    }
}

/// The anchor that GitHub gives a `heading`.
fn anchor_of(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

#[test]
fn every_link_leads_somewhere() {
    let folders = ["", "docs", "docs/methods", "docs/reference", "docs/tutorials"];
    for path in folders.into_iter().flat_map(pages_in) {
        let text = page(&path);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || {
                page(&target).lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                path.display()
            );
        }
    }
}
