//! Rows and columns are matched by their labels or refused. No order or spelling changes a result.

use latentkit::faer::Mat;
use latentkit::{Catalogue, Context, Model, Settings, Source};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::common::assert_close;
use crate::support::{Desk, Simulated, desk_with_files};

const ROWS: usize = 40;

/// A table with labels, as text.
#[derive(Clone)]
struct Labelled {
    ids: Vec<String>,
    names: Vec<String>,
    cells: Vec<Vec<String>>,
}

impl Labelled {
    fn new(names: &[&str], cell: impl Fn(usize, usize) -> String) -> Self {
        Self {
            ids: (0..ROWS).map(|i| (100 + 3 * i).to_string()).collect(),
            names: names.iter().map(|&name| name.to_owned()).collect(),
            cells: (0..ROWS).map(|i| (0..names.len()).map(|j| cell(i, j)).collect()).collect(),
        }
    }

    /// The same table with its rows and columns shuffled, and its ids as another program spells them.
    fn shuffled(&self, rng: &mut ChaCha8Rng) -> Self {
        let [rows, columns] = [ROWS, self.names.len()].map(|count| {
            let mut order: Vec<usize> = (0..count).collect();
            order.shuffle(rng);
            order
        });
        let (before, after) = [("", ""), ("00", ""), ("", ".0")][rng.random_range(0..3)];
        let picked = |row: &Vec<String>| columns.iter().map(|&j| row[j].clone()).collect();
        Self {
            ids: rows.iter().map(|&i| format!("{before}{}{after}", self.ids[i])).collect(),
            names: picked(&self.names),
            cells: rows.iter().map(|&i| picked(&self.cells[i])).collect(),
        }
    }

    /// The same table with one id, every id, one name or every name changed.
    fn relabelled(mut self, choice: usize, rng: &mut ChaCha8Rng) -> Self {
        let labels = if choice % 4 < 2 { &mut self.ids } else { &mut self.names };
        let one = rng.random_range(0..labels.len());
        let changed = if choice.is_multiple_of(2) { &mut labels[one..=one] } else { labels };
        changed.iter_mut().for_each(|label| label.insert(0, 'x'));
        self
    }

    fn csv(&self) -> String {
        let line = |(id, row): (&String, &Vec<String>)| format!("{id},{}\n", row.join(","));
        let rows: String = self.ids.iter().zip(&self.cells).map(line).collect();
        format!(",{}\n{rows}", self.names.join(","))
    }
}

const NAMES: [&str; 4] = ["a", "Größe", "c d", "e"];

fn data() -> Labelled {
    let values = Simulated::easy().values;
    Labelled::new(&NAMES, |i, j| values[(i, j)].to_string())
}

/// The model of `data()` with this `companion`, which is the targets of `erm` or the weights of `wlra`.
fn fit(name: &str, companion: &Labelled) -> latentkit::Result<(Model, Mat<f64>)> {
    let desk = Desk::new().with("data.csv", data().csv()).with("other.csv", companion.csv());
    let source = Source::new(desk.path("data.csv"));
    let (source, settings) = match name {
        "erm" => (
            source.with_targets(desk.path("other.csv"), &[]),
            Settings::default().with("epochs", "3"),
        ),
        _ => (source.with_weights(desk.path("other.csv")), Settings::default().with("ridge", "1")),
    };
    let context = &Context::default().with_threads(1);
    let estimator = Catalogue::default().build(name, &settings)?;
    let prepared = source.prepare(&*estimator, context)?;
    let model = Model::fit(estimator, &prepared, 2, context)?;
    let scores = model.scores(&prepared, context)?;
    Ok((model, scores))
}

fn weights() -> Labelled {
    Labelled::new(&NAMES, |i, j| (1 + (i * 7 + j * j) % 5).to_string())
}

#[test]
fn weights_and_targets_in_any_order_give_one_fit_and_other_labels_are_refused() {
    let classes = Labelled::new(&["kind"], |i, _| ["oak", "ash", "elm"][i * i % 5 % 3].to_owned());
    for (name, companion, choices) in [("wlra", weights(), 4), ("erm", classes, 2)] {
        let (_, wanted) = fit(name, &companion).unwrap();
        for seed in 0..12 {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let shuffled = companion.shuffled(rng);
            assert_eq!(fit(name, &shuffled).unwrap().1, wanted, "{name}, seed {seed}");
            let relabelled = shuffled.relabelled(seed as usize % choices, rng);
            assert!(fit(name, &relabelled).is_err(), "{name}, seed {seed}");
        }
    }
}

#[test]
fn new_rows_in_any_order_get_their_own_scores_and_other_columns_are_refused() {
    let (model, _) = fit("wlra", &weights()).unwrap();
    let score = |rows: &Labelled| {
        let desk = Desk::new().with("new.csv", rows.csv());
        let context = &Context::default().with_threads(1);
        model.scores(&model.prepare(Source::new(desk.path("new.csv")), context)?, context)
    };
    let wanted = score(&data()).unwrap();
    for seed in 0..12 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let shuffled = data().shuffled(rng);
        let row = |i: usize| (shuffled.ids[i].parse::<f64>().unwrap() as usize - 100) / 3;
        let in_its_order = Mat::from_fn(ROWS, 2, |i, a| wanted[(row(i), a)]);
        assert_close(score(&shuffled).unwrap().as_ref(), in_its_order.as_ref(), 1e-12);
        assert!(score(&shuffled.relabelled(2 + seed as usize % 2, rng)).is_err(), "seed {seed}");
    }
}

#[test]
fn a_comparison_matches_rows_by_label_and_by_position_only_beside_row_numbers() {
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let numbered = Labelled { ids: (1..=ROWS).map(|i| i.to_string()).collect(), ..data() };
    let unnamed = Labelled { ids: (1..=ROWS).map(|j| format!("V{j}")).collect(), ..data() };
    let desk = Desk::new()
        .with("unnamed.csv", unnamed.csv())
        .with("a.csv", data().csv())
        .with("shuffled.csv", data().shuffled(rng).csv())
        .with("numbered.csv", numbered.csv())
        .with("ids.csv", format!("id{}", numbered.csv()))
        .with("other.csv", data().relabelled(1, rng).csv());
    for other in ["shuffled.csv", "numbered.csv", "unnamed.csv"] {
        let run = desk.run(&format!("compare subspace a.csv {other}")).succeeded();
        assert!(crate::support::printed(&run)[(0, 0)] < 1e-7, "{other}");
    }
    for other in ["other.csv", "ids.csv"] {
        desk.run(&format!("compare subspace a.csv {other}")).refused(&["ids differ", "`100`"]);
    }
}

#[test]
fn ids_match_however_a_program_spelled_the_number() {
    let desk = desk_with_files();
    for targets in ["padded_y", "float_y"] {
        let run = desk.fit(&format!("erm padded.xlsx --targets {targets}.csv --set epochs=2"));
        assert!(run.err.contains("by their ids"), "{}", run.err);
    }
}

#[test]
fn a_model_stores_the_labels_of_its_classes() {
    let classes = Labelled::new(&["arm"], |i, _| ["control", "case"][i % 2].to_owned());
    let saved = fit("erm", &classes).unwrap().0.to_json().unwrap();
    let model = Model::from_json(saved.as_bytes(), &Catalogue::default()).unwrap();
    assert_eq!(model.targets()[0].classes, ["case", "control"]);
    assert_eq!(model.tasks(), ["arm=control"]);
}
