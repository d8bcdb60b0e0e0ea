//! `latentkit compare`.

use crate::support::{Desk, printed};

#[test]
fn angles_keep_their_digits() {
    let desk = Desk::new().with_cases(&["angle_small", "angle_deficient"]);
    let compare = |name: &str| {
        desk.run(&format!(
            "compare subspace {name}.csv {name}.csv --columns-a a1,a2 --columns-b b1,b2"
        ))
    };
    let run = compare("angle_small").succeeded();
    assert!(run.out.starts_with("metric,value\nsubspace_error,"));
    for (found, wanted) in printed(&run).col(0).iter().zip([1e-10, 1e-12, 1e-10]) {
        assert!((found / wanted - 1.0).abs() < 1e-3, "{found}");
    }
    compare("angle_deficient").refused(&["rank 1"]);
}

#[test]
fn bases_are_matched_by_variable() {
    let desk = Desk::new()
        .with("a.csv", "variable,c1\nheight,1\nweight,0\n")
        .with("b.csv", "variable,c1\nweight,3\nheight,4\n")
        .with("c.csv", "variable,c1\nheight,4\nage,3\n")
        .with("d.csv", "variable,c1\nheight,4\nweight,\n");
    assert!(
        (printed(&desk.run("compare subspace a.csv b.csv").succeeded())[(0, 0)] - 0.6).abs()
            < 1e-15
    );
    desk.run("compare subspace a.csv c.csv").refused(&["`weight`"]);
    desk.run("compare subspace a.csv d.csv").refused(&["d.csv: line 3"]);
}

#[test]
fn mcc_assigns_exactly_and_names_a_dead_column() {
    let desk = Desk::new().with_cases(&["mcc_greedy", "mcc_constant"]);
    let compare = |name: &str, a: &str, b: &str| {
        desk.run(&format!("compare mcc {name}.csv {name}.csv --columns-a {a} --columns-b {b}"))
    };
    let run = compare("mcc_greedy", "z1,z2", "h1,h2").succeeded();
    assert!((printed(&run)[(0, 0)] - 0.625).abs() < 1e-9 && run.out.contains("z1 ~ h2"));
    let run = compare("mcc_constant", "z1,z2", "h1,h2").succeeded();
    assert!((printed(&run)[(0, 0)] - 0.5).abs() < 1e-9 && run.err.contains("`h2` is constant"));
    compare("mcc_constant", "h1,h2", "z1,z2").refused(&["`h2`"]);
}

#[test]
fn mcc_leaves_out_unscored_rows() {
    let desk = Desk::new()
        .with("a.csv", "z\n1\n9\n2\n4\n")
        .with("b.csv", "row,c1\n1,-2\n2,\n3,-4\n4,-8\n");
    let run = desk.run("compare mcc a.csv b.csv").succeeded();
    assert!(
        (printed(&run)[(0, 0)] - 1.0).abs() < 1e-15
            && run.err.contains("1 row with a missing value")
    );
}
