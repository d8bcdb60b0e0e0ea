//! `model.json`: stored samples reload for ever, and damaged files are refused.

use std::collections::BTreeSet;
use std::fs;

use latentkit::{Catalogue, Domain, ErrorKind, Model};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::common::{assert_close, project_file, read_json, read_numbers};
use crate::support::{Desk, printed};

fn stored(name: &str) -> Vec<u8> {
    fs::read(project_file(&format!("tests/formats/models/{name}"))).unwrap()
}

fn sample_names() -> Vec<String> {
    let files = fs::read_dir(project_file("tests/formats/models")).unwrap();
    let names = files.filter_map(|file| {
        Some(file.ok()?.file_name().to_str()?.strip_suffix(".json")?.to_owned())
    });
    names.collect::<BTreeSet<String>>().into_iter().collect()
}

#[test]
fn every_estimator_reloads_to_the_same_bits() {
    let desk = Desk::new().with("data.csv", stored("data.csv"));
    for estimator in Catalogue::default().iter() {
        let name = estimator.name();
        let accepts = estimator.accepts();
        let input = match accepts.domain {
            _ if accepts.targets => "--columns x1:x2 --targets data.csv --target-columns y1:y2",
            _ if accepts.largest.is_some() => "--columns b1:b6 --rank 1",
            Domain::Binary => "--columns b1:b6 --rank 1",
            Domain::Counts => "--columns n1:n6 --rank 1",
            _ => "--columns x1:x6 --rank 2 --standardize",
        };
        desk.fit(&format!("{name} data.csv {input} --out {name}"));
        let again = desk.run(&format!("transform {name}/model.json data.csv")).succeeded();
        assert_eq!(again.out, desk.text(&format!("{name}/scores.csv")), "{name}");
    }
}

#[test]
fn every_estimator_has_a_stored_sample_that_still_gives_its_scores() {
    let mut covered = BTreeSet::new();
    for name in sample_names() {
        let desk = Desk::new()
            .with("model.json", stored(&format!("{name}.json")))
            .with("rows.csv", stored("rows.csv"));
        let scores = printed(&desk.run("transform model.json rows.csv").succeeded());
        let wanted =
            read_numbers(&project_file(&format!("tests/formats/models/{name}.scores.csv")), 1);
        // The last digits differ between CPUs, and the networks compute in f32.
        assert_close(scores.as_ref(), wanted.as_ref(), 1e-4 * wanted.norm_max());
        covered
            .insert(read_json(&desk.path("model.json"))["estimator"].as_str().unwrap().to_owned());
    }
    for estimator in Catalogue::default().iter() {
        assert!(
            covered.contains(estimator.name()),
            "add a sample of {}; see tests/formats/models/README.md",
            estimator.name()
        );
    }
}

#[test]
fn a_damaged_or_newer_file_is_refused() {
    let model = String::from_utf8(stored("pca.json")).unwrap();
    let unchecked = model.replace("checksum", "ignored");
    let faults = [
        (model[..model.len() / 2].to_owned(), "damaged"),
        (model.replacen("0.", "1.", 2), "checksum"),
        (model.replace("\"format_version\":1", "\"format_version\":99"), "newer latentkit"),
        (unchecked.replace("\"pca\"", "\"future\""), "newer latentkit"),
        (unchecked.replace("\"x1\",", ""), "do not fit together"),
        ("{\"estimator\": \"pca\"}".to_owned(), "not a model"),
        ("a,b\n1,2\n".to_owned(), "not a model"),
    ];
    // All have one kind, so only the message tells the user which it is.
    for (text, cause) in faults {
        let error = Model::from_json(text.as_bytes(), &Catalogue::default()).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Saved);
        let desk = Desk::new().with("model.json", text).with("rows.csv", stored("rows.csv"));
        desk.run("transform model.json rows.csv").refused(&["model.json", cause]);
    }
}

#[test]
fn laying_the_file_out_differently_is_no_damage() {
    let model: serde_json::Value = serde_json::from_slice(&stored("pca.json")).unwrap();
    let pretty = format!("\u{FEFF}{model:#}").replace('\n', "\r\n");
    assert!(Model::from_json(pretty.as_bytes(), &Catalogue::default()).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_changed_byte_is_refused_or_changes_nothing(
        name in prop::sample::select(sample_names()),
        at in any::<prop::sample::Index>(),
        byte in prop::sample::select(&b"0179-.e,:[]{}\"x "[..]),
    ) {
        let saved = |bytes: &[u8]| Model::from_json(bytes, &Catalogue::default()).and_then(|model| model.to_json());
        let mut bytes = stored(&format!("{name}.json"));
        let original = saved(&bytes).unwrap();
        let at = at.index(bytes.len());
        bytes[at] = byte;
        prop_assert!(saved(&bytes).ok().is_none_or(|changed| changed == original));
    }
}
