//! The files that report a study, a fit and a choice of rank.

use std::fs;

use crate::{SMALL, TestDir, number};

#[test]
fn report_writes_the_same_files_again_from_the_rows_alone() {
    let dir = TestDir::with(SMALL);
    let printed = dir.run("study run study.toml --out out").succeeded().out;
    let derived = [
        "summary.csv",
        "verdicts.csv",
        "differences.csv",
        "wide.csv",
        "figure.svg",
        "figure.pdf",
        "figure.png",
        "table.tex",
        "report.html",
    ];
    let read = || derived.map(|name| fs::read(dir.path("out").join(name)).unwrap());
    let before = read();
    assert!(before[5].starts_with(b"%PDF") && before[6].starts_with(b"\x89PNG"));
    for name in derived.iter().chain(&["timings.csv"]) {
        fs::remove_file(dir.path("out").join(name)).unwrap();
    }
    assert_eq!(dir.run("study report out").succeeded().out, printed);
    assert!(read() == before);
}

#[test]
fn names_stay_text_in_every_format() {
    let name = r"a_b 5% & <i>$x$ #{~^\}";
    let dir = TestDir::with(&SMALL.replace("\"plain\"", &format!("'{name}'")));
    dir.rows("out", "");
    assert_eq!(dir.records("out/summary.csv")[0]["scenario"], name);
    let escaped = r"a\_b 5\% \& \textless{}i\textgreater{}\$x\$ \#\{\textasciitilde{}\textasciicircum{}\textbackslash{}\}";
    assert!(dir.read("out/table.tex").contains(escaped));
    for file in ["out/figure.svg", "out/report.html"] {
        let text = dir.read(file);
        assert!(text.contains("a_b 5% &amp; &lt;i&gt;$x$") && !text.contains("<i>$x"), "{file}");
    }
    assert!(
        dir.read("out/wide.csv")
            .starts_with("n,a-b-5-i-x.pca.subspace-error.mean,a-b-5-i-x.pca.subspace-error.mcse,")
    );
}

#[test]
fn markup_in_the_title_the_claim_and_the_study_file_is_shown_as_text() {
    let header = "title = '<script>a</script>'\nclaim = '<b>{{ 7 * 6 }}'\n# </pre><img>\n";
    let dir = TestDir::with(&format!("{header}{SMALL}"));
    dir.rows("out", "");
    let page = dir.read("out/report.html");
    assert!(page.contains("<h1>&lt;script&gt;a"));
    assert!(page.contains("<p>&lt;b&gt;{{ 7 * 6 }}</p>"));
    for tag in ["<script", "<b>", "<img"] {
        assert!(!page.contains(tag), "{tag}");
    }
}

#[test]
fn the_wide_file_has_a_row_for_each_point_of_the_axis() {
    let dir = TestDir::with(SMALL);
    dir.rows("out", "--sizes 80");
    let wide = dir.records("out/wide.csv");
    assert_eq!(wide.iter().map(|row| &*row["dim"]).collect::<Vec<_>>(), ["8", "10", "12"]);
    assert_eq!(wide[1]["plain.pca.subspace-error.mean"], dir.records("out/summary.csv")[0]["mean"]);
    assert_eq!(wide[0]["plain.pca.subspace-error.mean"], "nan");
}

#[test]
fn a_negative_value_keeps_its_sign_in_a_wide_name() {
    let dir = TestDir::with(&SMALL.replace("dim = [8, 12]", "intercepts = [-2, 2]"));
    dir.rows("out", "");
    let wide = dir.read("out/wide.csv");
    assert!(
        ["m2", "2"]
            .iter()
            .all(|value| wide
                .contains(&format!(",swept-intercepts-{value}.pca.subspace-error.mean")))
    );
}

#[test]
fn the_report_needs_no_other_file_and_gives_the_command() {
    let dir = TestDir::with(SMALL);
    let run = dir.run("study run study.toml --out out --replicates 3 --threads 2").succeeded();
    let report = dir.read("out/report.html");
    assert!(
        report.contains("<pre>latentkit study run study.toml --replicates 3</pre>")
            && report.contains("<svg")
    );
    assert!(["src=", "href=", "<script"].iter().all(|link| !report.contains(link)));
    assert!(!run.out.contains('\x1b') && !run.err.contains('\x1b'));
}

#[test]
fn a_line_break_in_a_label_is_a_space() {
    let figure =
        "[figure]\nlegend = { pca = \"plain\\n\\nPCA\" }\ny_label = \"the\\r\\nerror\"\n[common]";
    let dir = TestDir::with(&SMALL.replace("[common]", figure));
    let printed = dir.run("study run study.toml --out out").succeeded().out;
    for text in [printed, dir.read("out/table.tex"), dir.read("out/figure.svg")] {
        assert!(text.contains("plain PCA"), "{text}");
    }
    assert!(dir.read("out/figure.svg").contains("the error"));
}

/// Both estimators need the same trained network, which is nearly all of their work.
#[test]
fn a_network_that_two_estimators_share_is_charged_to_both() {
    let dir = TestDir::with(
        "version = 1\nname = 't'\nsizes = [500]\nreplicates = 3\nmetrics = ['mcc']\n\
         estimator = [{ name = 'erm-pca', settings = { epochs = 100 } }, { name = 'erm', settings = { epochs = 100 } }]\n\
         scenario = [{ name = 's', model = 'supervised', dim = 3 }]",
    );
    dir.rows("out", "--threads 1");
    let timings = dir.records("out/timings.csv");
    // Both times hold one and the same measurement, so a slow machine does not change their ratio.
    let ratios =
        timings.chunks(2).map(|pair| number(&pair[1], "seconds") / number(&pair[0], "seconds"));
    assert!(ratios.fold(0.0, f64::max) > 0.5);
    assert!(dir.read("out/time.svg").contains("each."));
}

#[test]
fn the_reports_of_a_fit_and_of_a_rank_name_the_file_without_its_folder() {
    let dir = TestDir::with("");
    dir.write("rows.csv", "a,b,c\n1,2,3\n2,1,5\n,,\n3,5,1\n4,4,9\n1,7,2\n6,1,1\n2,2,8\n9,3,3\n");
    let folder = dir.0.path().file_name().unwrap().to_str().unwrap();
    for (command, out) in [("fit pca --rank 1", "fit"), ("rank pca", "rank")] {
        let mut command = dir.command(&format!("{command} --out {out}"));
        crate::common::finish(command.arg(dir.path("rows.csv"))).succeeded();
        let report = dir.read(&format!("{out}/report.json"));
        assert!(report.contains("\"rows.csv: 9 rows") && !report.contains(folder), "{report}");
    }
}
