//! Fitting, and choosing a rank.

use std::path::PathBuf;

use latentkit::faer::Mat;
use latentkit::{
    Context, FitReport, Prepared, RankReport, RankSearch, Table, TableRows, Uncertainty,
};
use pyo3::prelude::*;

use crate::arrays::{Array, Labelled, labelled, optional_array};
use crate::job::{Job, Outcome, detached};
use crate::model::Model;
use crate::request::{Recipe, Rows};

/// The model, `report.json`, the warnings by kind, the tables, and the scores if they were asked for.
type Fitted<'py> = (Model, String, Vec<(String, String)>, Vec<Labelled<'py>>, Option<Array<'py>>);

fn tables(
    model: &latentkit::Model,
    data: &Prepared<'_>,
    uncertainty: Option<&Uncertainty>,
    context: &Context,
) -> Outcome<Vec<Table>> {
    let mut tables = model.tables(data, context)?;
    if let Some(uncertainty) = uncertainty {
        let stability = [("stability", uncertainty.stability())];
        tables.push(Table::new("stability", TableRows::Numbered("component"), &stability));
        let intervals = uncertainty.loading_intervals().into_iter();
        let ends =
            intervals.flat_map(|(low, high)| [("loadings_low", low), ("loadings_high", high)]);
        tables.extend(ends.map(|(name, end)| {
            Table::from_matrix(
                name,
                TableRows::Variables,
                Table::components(model.rank()),
                end.to_owned(),
            )
        }));
    }
    Ok(tables)
}

#[pyfunction]
pub(crate) fn fit<'py>(
    py: Python<'py>,
    job: &Job,
    recipe: Recipe,
    rows: Rows<'py>,
    wants_scores: bool,
) -> PyResult<Fitted<'py>> {
    let source = rows.lend()?;
    let (model, report, warnings, tables, scores) = detached(py, || {
        let context = &job.context().with_seed(recipe.seed);
        let (estimator, source) = recipe.apply(source()?)?;
        let data = &source.prepare(&*estimator, context)?;
        let mut model = match recipe.rank {
            Some(rank) => latentkit::Model::fit(estimator, data, rank, context)?,
            None => latentkit::Model::fit_every_direction(&estimator, data, context)?,
        };
        recipe
            .rotation()?
            .iter()
            .try_for_each(|&rotation| model.rotate(rotation, data, context))?;
        let uncertainty =
            recipe.bootstrap.map(|count| model.resample(data, count, context)).transpose()?;
        let agreement =
            recipe.refits.map(|count| model.agreement(data, count, context)).transpose()?;
        let report =
            FitReport::new(&model, data, uncertainty.as_ref()).with_agreement(agreement.as_ref());
        let by_kind = report.warnings_by_kind().into_iter();
        let warnings = by_kind.map(|(kind, text)| (format!("{kind:?}"), text)).collect();
        let (report, tables) =
            (report.json(), tables(&model, data, uncertainty.as_ref(), context)?);
        let scores = wants_scores.then(|| model.scores(data, context)).transpose()?;
        Ok((Model(model, uncertainty), report, warnings, tables, scores))
    })?;
    let tables = tables.into_iter().map(|table| labelled(py, table)).collect::<PyResult<_>>()?;
    Ok((model, report, warnings, tables, optional_array(py, scores.as_ref().map(Mat::as_ref))?))
}

/// Writes the choice to `folder`, and returns its summary and its warnings.
#[pyfunction]
pub(crate) fn choose_rank(
    py: Python<'_>,
    job: &Job,
    request: (Recipe, Rows<'_>),
    candidates: (Option<usize>, usize, Option<Vec<f64>>),
    folder: PathBuf,
) -> PyResult<(String, Vec<String>)> {
    let ((recipe, rows), (max_rank, folds, ridges)) = (request, candidates);
    let (source, mut search) = (rows.lend()?, RankSearch::default());
    (search.max_rank, search.folds, search.ridges) = (max_rank, Some(folds), ridges);
    detached(py, || {
        let context = &job.context().with_seed(recipe.seed);
        let (estimator, source) = recipe.apply(source()?)?;
        let data = &source.prepare(&*estimator, context)?;
        let choice = search.run(&*estimator, data, context)?;
        let report = RankReport::new(&choice, &*estimator, data);
        report.write(folder)?;
        Ok((report.text(), report.warnings()))
    })
}
