//! The library's own way from a table to a model and a report, and the hooks of an outside estimator.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use latentkit::*;

use crate::common::assert_close;
use crate::support::{Desk, Simulated, csv, printed};

fn names(order: &[usize]) -> Vec<String> {
    order.iter().map(|j| format!("x{}", j + 1)).collect()
}

#[test]
fn a_model_made_in_the_library_is_the_command_lines_and_opens_there() {
    let values = Simulated::easy().values;
    let desk = Desk::new().with("a.csv", csv(values.as_ref()));
    desk.fit("pca a.csv --rank 2 --standardize --rotate oblimin --bootstrap 20 --out cli");

    let estimators = Catalogue::default();
    let context = &Context::default();
    let pca = estimators.get("pca").unwrap();
    let data = Source::new(desk.path("a.csv")).standardize(true).prepare(&*pca, context).unwrap();
    let mut model = Model::fit(pca, &data, 2, context).unwrap();
    model.rotate(Rotation::Oblimin, &data, context).unwrap();
    assert_eq!(model.agreement(&data, 2, context).unwrap_err().kind(), ErrorKind::Setting);
    model.save(desk.path("model.json")).unwrap();
    let scores = printed(&desk.run("transform model.json a.csv").succeeded());
    assert_close(scores.as_ref(), desk.numbers("cli/scores.csv").as_ref(), 1e-12);

    let loaded = Model::load(desk.path("model.json"), &estimators).unwrap();
    let uncertainty = loaded.resample(&data, 20, context).unwrap();
    FitReport::new(&loaded, &data, Some(&uncertainty)).write(desk.path("lib"), context).unwrap();
    let intervals = |folder: &str| desk.numbers(&format!("{folder}/loading_intervals.csv"));
    assert_close(intervals("lib").as_ref(), intervals("cli").as_ref(), 1e-12);

    let reversed = Frame::new(values.reverse_cols()).with_names(names(&[7, 6, 5, 4, 3, 2, 1, 0]));
    let rows = loaded.prepare(Source::new(reversed.unwrap()), context).unwrap();
    assert_eq!(loaded.scores(&rows, context).unwrap(), scores);
    let raw = Source::new(desk.path("a.csv")).prepare(&Pca::default(), context).unwrap();
    assert_eq!(loaded.scores(&raw, context).unwrap_err().kind(), ErrorKind::Data);
}

#[test]
fn guesses_reach_the_listener_and_errors_name_the_files_lines() {
    let desk = Desk::new().with("a.csv", "Title\na;b\n1,5;2\n3;\n4;7\n");
    let heard = Arc::new(Mutex::new(String::new()));
    let shared = heard.clone();
    let context = &Context::default()
        .with_notices(move |notice| *shared.lock().unwrap() += &format!("{notice:?}"));
    let data = Source::new(desk.path("a.csv")).prepare(&Pca::default(), context).unwrap();
    assert!(heard.lock().unwrap().contains("decimal comma"));
    let error =
        Model::fit(Arc::new(latentkit::FastIca::default()), &data, 1, context).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::MissingCells);
    assert!(error.to_string().starts_with("line 4, column `b`"), "{error}");
}

#[test]
fn a_study_is_reported_without_the_command_line() {
    let text = "version = 1\nname = 's'\nsizes = [20, 40]\nreplicates = 3\nestimator = [{ name = 'pca' }]\nscenario = [{ name = 'a' }]";
    let desk = Desk::new().with("s.toml", text);
    let results = Study::parse(text, &Registry::default()).unwrap().run(&RunOptions::default());
    StudyReport::new(&results.unwrap()).write(desk.path("lib")).unwrap();
    desk.run("study run s.toml --out cli").succeeded();
    for file in ["summary.csv", "table.tex", "figure.svg"] {
        assert_eq!(desk.text(&format!("lib/{file}")), desk.text(&format!("cli/{file}")));
    }
}

/// `wlra` under another name, with its ridge called `name`.
#[derive(Clone, Copy)]
struct Renamed {
    name: &'static str,
    role: Option<Role>,
    value: f64,
}

impl Estimator for Renamed {
    fn name(&self) -> &str {
        "renamed"
    }

    fn estimate(&self, data: &Data<'_>, rank: usize, context: &Context) -> Result<Box<dyn Fit>> {
        Wlra::default().ridge(self.value).estimate(data, rank, context)
    }

    fn settings(&self) -> Settings {
        Settings::default().with_value(self.name, self.value)
    }

    fn describe(&self) -> Vec<Setting> {
        let mut described = Setting::inferred(&self.settings());
        described[0].role = self.role;
        described
    }

    fn configured(&self, settings: &Settings) -> Result<Box<dyn Estimator>> {
        Ok(Box::new(Self { value: settings.value(self.name).unwrap(), ..*self }))
    }

    fn joint_likelihood(&self) -> Option<Observation> {
        Some(Observation::Gaussian(1.0))
    }
}

#[test]
fn an_outside_estimator_gets_ridges_and_limits_through_its_hooks() {
    let values = Simulated::easy().values;
    let data = Data::new(values.as_ref()).unwrap();
    let losses = |estimator: &dyn Estimator| {
        let found = CrossValidation::default().ridges(
            estimator,
            &data,
            2,
            &[1.0, 30.0],
            &Context::default(),
        );
        found.map(|found| found.candidates().iter().map(|c| c.loss).collect::<Vec<f64>>())
    };
    let renamed = |name, role| Renamed { name, role, value: 0.0 };
    assert_eq!(losses(&renamed("lambda", Some(Role::Ridge))), losses(&Wlra::default()));
    assert!(losses(&renamed("ridge", None)).is_err());
    let mistyped = Catalogue::default().with(renamed("centre", Some(Role::Intercept)));
    let refusal = mistyped.build("renamed", &Settings::default()).err().unwrap();
    assert_eq!(refusal.kind(), ErrorKind::Setting);

    let model = Registry::default()
        .model("low-rank", &Settings::default().with("noise_sd", "0.2,2"))
        .unwrap();
    let limit = model.limit(&renamed("lambda", Some(Role::Ridge)));
    assert!(limit > Some(0.01) && limit == model.limit(&Pca::default()));
}

#[test]
fn scoring_runs_under_the_context_that_it_is_given() {
    let values = Simulated::new(1, (200, 8, 1), Domain::Binary, |_| 0.0).values;
    let data = Data::new(values.as_ref()).unwrap();
    let cancelled = Context::default().with_cancellation(Arc::new(AtomicBool::new(true)));
    for name in ["marginal", "logistic", "wlra", "mixture"] {
        let fit = Catalogue::default().get(name).unwrap().fit(&data, 1).unwrap();
        assert_eq!(fit.scores(&data, &cancelled).unwrap_err().kind(), ErrorKind::Cancelled);
    }
}
