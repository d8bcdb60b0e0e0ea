//! The manual's commands, examples and links. The README's Rust example is a doctest.

use std::fs;
use std::path::PathBuf;

use crate::TestDir;
use crate::common::{project_file, read_json};

fn page(path: &str) -> String {
    fs::read_to_string(project_file(path)).unwrap()
}

fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// Saves the page's study files under the names in their first lines, and runs its commands in order.
fn followed(path: &str) -> TestDir {
    let page = page(path);
    let dir = TestDir::with("");
    for study in code_blocks(&page, "toml\n# ") {
        let (name, text) = study.split_once('\n').unwrap();
        dir.write(name, text);
    }
    let lines: Vec<&str> = code_blocks(&page, "sh\n")
        .flat_map(str::lines)
        .filter(|line| *line != "cargo test")
        .collect();
    assert!(lines.len() > 5);
    for line in lines {
        let arguments = line
            .strip_prefix("latentkit ")
            .or(line.strip_prefix("cargo run --release -- "))
            .unwrap();
        match arguments.split_once(" > ") {
            Some((arguments, file)) => dir.write(file, &dir.run(arguments).succeeded().out),
            None => drop(dir.run(arguments).succeeded()),
        }
    }
    dir
}

#[test]
fn the_readme_commands_run_in_order() {
    assert!(followed("README.md").path("results/unequal-noise/figure.svg").exists());
}

#[test]
fn the_walk_throughs_end_as_they_say() {
    let dir = followed("docs/walk-throughs.md");
    for figure in ["factors/loadings", "factors/item_curves", "glm/scores", "paper/figure"] {
        assert!(dir.path(&format!("{figure}.pdf")).exists(), "{figure}");
    }
    assert_eq!(read_json(&dir.path("ranks/report.json"))["recommended_rank"], 2);
    let error_of = |fit: &str| {
        let printed = dir.run(&format!("compare subspace counts/basis.csv {fit}/basis.csv")).out;
        let value = printed.lines().find_map(|line| line.strip_prefix("subspace_error,"));
        value.unwrap().parse::<f64>().unwrap()
    };
    assert!(error_of("glm") < error_of("logs"));
    let verdicts = dir.records("paper/verdicts.csv");
    assert!(verdicts.len() == 4 && verdicts.iter().all(|line| line["verdict"] == line["expected"]));
    assert!(dir.read("paper/report.html").contains("Weighted low-rank approximations"));
}

#[test]
fn the_commands_for_a_paper_give_the_files_that_its_latex_names() {
    let dir = followed("docs/publishing.md");
    for file in ["intervals/figure.tex", "coverage/figure.pdf", "wide/zipper.tex"] {
        assert!(dir.path(file).exists(), "{file}");
    }
}

#[test]
fn the_list_of_estimators_is_the_commands() {
    let printed = TestDir::with("").run("estimators").succeeded().out;
    assert!(page("docs/choosing.md").contains(&printed), "run `docs/regenerate estimators`");
}

#[test]
fn every_link_leads_somewhere() {
    let listed = |folder: &str| {
        fs::read_dir(project_file(folder)).unwrap().map(|entry| entry.unwrap().path())
    };
    let pages: Vec<PathBuf> =
        listed("docs").chain(listed("docs/methods")).chain([project_file("README.md")]).collect();
    for path in
        pages.iter().filter(|path| path.extension().is_some_and(|extension| extension == "md"))
    {
        let text = fs::read_to_string(path).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let slug = |heading: &str| {
                heading
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has_anchor = || {
                fs::read_to_string(&target).unwrap().lines().any(|line| {
                    line.starts_with('#') && slug(line.trim_start_matches('#')) == anchor
                })
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                path.display()
            );
        }
    }
}
