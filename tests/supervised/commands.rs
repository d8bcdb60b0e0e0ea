//! `simulate`, `fit --targets` and `transform`, one after another.

use latentkit::{mcc, r2};

use crate::common::{latentkit, read_numbers};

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
