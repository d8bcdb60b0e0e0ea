//! Runs the pipeline that chooses a rank.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::arrays::{ResultTable, result_tables};
use crate::catalogue::ESTIMATORS;
use crate::failure::detached;
use crate::figure::Figure;
use crate::input::Rows;
use crate::job::Job;
use crate::request::Request;

/// `latentkit.rank._Search`
#[derive(FromPyObject)]
pub(crate) struct Search {
    max_rank: Option<usize>,
    folds: Option<usize>,
    ridges: Option<Vec<f64>>,
    out: Option<PathBuf>,
}

/// The fields of `latentkit.RankChoice` that are not tables, and the warnings. Python gets a dictionary.
#[derive(IntoPyObject)]
pub(crate) struct Choice {
    recommended: Option<usize>,
    held_out: Option<usize>,
    parsimonious: Option<usize>,
    parallel_analysis: Option<usize>,
    ridge: Option<f64>,
    figure: Figure,
    text: String,
    warnings: Vec<String>,
}

/// Compares ranks, and perhaps ridges, on `rows`. It returns the choice and its tables, and writes files only if asked.
#[pyfunction]
pub(crate) fn choose_rank<'py>(
    py: Python<'py>,
    job: &Job,
    request: Request,
    rows: Rows<'py>,
    search: Search,
) -> PyResult<(Choice, Vec<ResultTable<'py>>)> {
    let rows = rows.view()?;
    let (choice, tables) = detached(py, || {
        let context = &job.context().with_seed(request.seed);
        let mut request = request.choose_rank(rows.borrowed_source()?);
        request.search.max_rank = search.max_rank;
        request.search.folds = search.folds;
        request.search.ridges = search.ridges;
        let output = request.run(&ESTIMATORS, context)?;

        let report = output.report();
        if let Some(folder) = search.out {
            report.write(folder)?;
        }
        let ranks = output.choice.ranks.as_ref();
        let choice = Choice {
            recommended: ranks.map(|ranks| ranks.recommendation.rank),
            held_out: ranks.map(|ranks| ranks.held_out.recommended().rank),
            parsimonious: ranks.map(|ranks| ranks.held_out.parsimonious().rank),
            parallel_analysis: ranks.map(|ranks| ranks.dimensionality.parallel_analysis().rank()),
            ridge: output.choice.ridges.as_ref().and_then(|ridges| ridges.recommended().ridge),
            figure: Figure(report.figure()),
            text: report.text(),
            warnings: report.warnings(),
        };
        Ok((choice, report.tables()))
    })?;
    Ok((choice, result_tables(py, &tables)?))
}
