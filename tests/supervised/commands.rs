//! `simulate`, `fit --targets` and `transform`, one after another.

use latentkit::{mcc, r2};

use crate::common::{latentkit, read_json, read_numbers};

#[test]
fn a_saved_fit_gives_latents_and_labels_for_new_rows() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| latentkit(folder.path(), line.split(' ')).succeeded().out;
    let read = |name: &str, labels: usize| read_numbers(&folder.path().join(name), labels);
    let study = "version = 1\nname = 'small'\n[[estimator]]\nname = 'erm'\n\
                 [[scenario]]\nname = 'small'\nmodel = 'supervised'\ndim = 4\ntasks = 8\nlatent = 'uniform'";
    std::fs::write(folder.path().join("small.toml"), study).unwrap();
    // The true mixing does not change with n, and the rows do.
    run("simulate small.toml --n 2000 --out old");
    run("simulate small.toml --n 500 --out new");
    for name in ["erm-ica", "ic-erm"] {
        run(&format!(
            "fit {name} old/data.csv --targets old/targets.csv --out {name} --no-figures"
        ));
        assert_eq!(read(&format!("{name}/head.csv"), 1).shape(), (8, 5));
        let output = |options: &str| {
            let table = run(&format!("transform {name}/model.json new/data.csv{options}"));
            std::fs::write(folder.path().join("output.csv"), table).unwrap();
            read("output.csv", 1)
        };
        assert!(mcc(read("new/latents.csv", 0).as_ref(), output("").as_ref()).unwrap().mcc > 0.95);
        assert!(
            r2(read("new/targets.csv", 0).as_ref(), output(" --predict").as_ref()).unwrap() > 0.95
        );
    }
}

#[test]
fn images_are_drawn_walked_through_refitted_and_compared() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| latentkit(folder.path(), line.split(' '));
    let study = "version = 1\nname = 'small'\n[[estimator]]\nname = 'erm'\n\
                 [[scenario]]\nname = 'small'\nmodel = 'sprites'\nside = 6";
    std::fs::write(folder.path().join("small.toml"), study).unwrap();
    run("simulate small.toml --n 400 --out drawn").succeeded();
    let fit = "fit ic-erm drawn/data.csv --targets drawn/targets.csv --rank 4 --set autoencoder_steps=50 \
               --set autoencoder_starts=1 --set depth=0 --set epochs=5";
    run(&format!("{fit} --image 5 --out no")).refused(&["--image", "36 columns"]);
    run(&format!("{fit} --image 6 --refits 2 --out fit")).succeeded();
    assert_eq!(read_json(&folder.path().join("fit/report.json"))["agreement"]["refits"], 2);
    run("compare mcc drawn/latents.csv fit/scores.csv --out matched").succeeded();
    for figure in ["drawn/images", "fit/walk", "matched/matched"] {
        assert!(folder.path().join(format!("{figure}.svg")).is_file(), "{figure}");
    }
}
