//! The manual's commands, examples and links. The README's Rust example is a doctest.

use std::fs;
use std::path::PathBuf;

use crate::Desk;
use crate::common::project_file;

fn page(path: &str) -> String {
    fs::read_to_string(project_file(path)).unwrap()
}

fn code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn the_readme_commands_run_in_order() {
    let (readme, desk) = (page("README.md"), Desk::with(""));
    let lines: Vec<&str> = code_blocks(&readme, "sh\n")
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
            Some((arguments, file)) => desk.write(file, &desk.run(arguments).succeeded().out),
            None => drop(desk.run(arguments).succeeded()),
        }
    }
    assert!(desk.path("results/unequal-noise/figure.svg").exists());
}

#[test]
fn the_example_study_comes_out_as_it_claims() {
    let desk = Desk::with(code_blocks(&page("docs/writing-studies.md"), "toml\n").next().unwrap());
    desk.rows("out", "--only estimator=variance-ignoring");
    assert!(
        desk.records("out/verdicts.csv").iter().all(|line| line["verdict"] == line["expected"])
    );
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
