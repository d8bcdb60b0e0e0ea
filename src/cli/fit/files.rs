//! The tables that `fit` writes.

use super::Results;
use crate::cli::failure::Outcome;
use crate::cli::input::{component_names, headed};
use crate::faer::{Mat, MatRef};
use crate::output::{OutputFolder, write_csv};
use crate::{Table, TableRows};

/// Writes `name`.csv, with its rows labelled as what they stand for.
fn write(
    folder: &OutputFolder,
    results: &Results<'_>,
    (name, rows): (&str, &TableRows),
    columns: &[String],
    values: MatRef<'_, f64>,
) -> Outcome {
    let inputs = results.inputs;
    let named =
        |names: &[String], i: usize| names.get(i).cloned().unwrap_or_else(|| (i + 1).to_string());
    let variable = |j: usize| named(&inputs.preparation.variables, j);
    let finite = Mat::from_fn(values.nrows(), values.ncols(), |i, j| match values[(i, j)] {
        value if value.is_finite() => value,
        _ => f64::NAN,
    });
    folder.write_with(&format!("{name}.csv"), |out| {
        let mut labelled = |headings: &[&str], labels: &dyn Fn(usize) -> Vec<String>| {
            write_csv(out, &headed(headings, columns), labels, finite.as_ref())
        };
        match rows {
            TableRows::Observations => {
                inputs.write_rows(out, columns, inputs.by_file_row(finite).as_ref())
            }
            TableRows::Variables => labelled(&["variable"], &|j| vec![variable(j)]),
            TableRows::Tasks => labelled(&["task"], &|t| vec![named(&inputs.preparation.tasks, t)]),
            TableRows::Cells(cells) => labelled(&[inputs.row_heading(), "variable"], &|at| {
                let (i, j) = cells[at];
                vec![inputs.values.id(inputs.values.origin(i)), variable(j)]
            }),
            TableRows::Numbered(heading) => labelled(&[heading], &|i| vec![named(&[], i)]),
            _ => labelled(&["number"], &|i| vec![named(&[], i)]),
        }
    })
}

/// Writes the model, the basis, the loadings and the scores. Returns the scores of the rows fitted.
pub(super) fn write_fit(folder: &OutputFolder, results: &Results<'_>) -> Outcome<Mat<f64>> {
    let (model, inputs) = (&results.model, results.inputs);
    folder.write("model.json", model.to_json()?)?;
    let components = component_names(model.description.rank);
    let rotation = model.description.rotation.as_ref();
    let by_variable = [
        ("basis", model.fit.basis()),
        ("loadings", results.loadings()),
        ("unrotated_loadings", rotation.and(model.fit.loadings())),
    ];
    for (name, values) in by_variable {
        if let Some(values) = values {
            write(folder, results, (name, &TableRows::Variables), &components, values)?;
        }
    }
    if let Some(rotation) = rotation {
        let table = ("factor_correlations", &TableRows::Numbered("component"));
        write(folder, results, table, &components, rotation.correlations().as_ref())?;
    }
    if results.data.is_covariance() {
        return Ok(Mat::new());
    }
    let scores = model.scores(&results.data).map_err(|error| inputs.failure(&error))?;
    write(folder, results, ("scores", &TableRows::Observations), &components, scores.as_ref())?;
    Ok(scores)
}

/// Writes whatever else the estimator gives, and returns it.
pub(super) fn write_tables(folder: &OutputFolder, results: &Results<'_>) -> Outcome<Vec<Table>> {
    let tables =
        results.model.fit.tables(&results.data).map_err(|error| results.inputs.failure(&error))?;
    for table in &tables {
        write(folder, results, (&table.name, &table.rows), &table.columns, table.values.as_ref())?;
    }
    Ok(tables)
}

pub(super) fn write_fitted(folder: &OutputFolder, results: &Results<'_>) -> Outcome {
    let (inputs, observed) = (results.inputs, results.data.values());
    let (rows, variables) = (&TableRows::Observations, &inputs.preparation.variables);
    let mut values = results.model.fitted(&results.data).map_err(|error| inputs.failure(&error))?;
    write(folder, results, ("fitted", rows), variables, values.as_ref())?;
    let cells = (0..values.ncols()).flat_map(|j| (0..observed.nrows()).map(move |i| (i, j)));
    for (i, j) in cells.filter(|&cell| !observed[cell].is_nan()) {
        values[(i, j)] = inputs.preparation.restore_observed(j, observed[(i, j)]);
    }
    write(folder, results, ("filled", rows), variables, values.as_ref())
}

pub(super) fn write_bootstrap(folder: &OutputFolder, results: &Results<'_>) -> Outcome {
    let Some(uncertainty) = results.uncertainty() else { return Ok(()) };
    let stability =
        MatRef::from_column_major_slice(uncertainty.stability(), uncertainty.stability().len(), 1);
    let table = ("stability", &TableRows::Numbered("component"));
    write(folder, results, table, &["stability".to_owned()], stability)?;
    let (Some(loadings), Some((low, high))) = (results.loadings(), uncertainty.loading_intervals())
    else {
        return Ok(());
    };
    let (d, k) = loadings.shape();
    let values = Mat::from_fn(d * k, 3, |at, part| [loadings, low, high][part][(at % d, at / d)]);
    let labels = |at: usize| {
        vec![results.inputs.preparation.variables[at % d].clone(), (at / d + 1).to_string()]
    };
    let header = ["variable", "component", "loading", "low", "high"];
    folder
        .write_with("loading_intervals.csv", |out| write_csv(out, &header, labels, values.as_ref()))
}
