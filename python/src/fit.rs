//! Runs the pipeline of a fit.

use latentkit::faer::Mat;
use latentkit::{Context, ErrorKind, FitOutput, Guess, Notice, Source};
use pyo3::prelude::*;

use crate::arrays::{Array, optional_array};
use crate::catalogue::ESTIMATORS;
use crate::failure::{Failure, Outcome, detached};
use crate::input::{Rows, RowsView};
use crate::job::Job;
use crate::model::Model;
use crate::remedies::{as_keywords, parameter_name};
use crate::request::Request;

/// The most cells that a model keeps a copy of: a megabyte where the fit is a single pass that the
/// copy would slow down, and otherwise 128 megabytes.
fn max_copied_cells(request: &Request) -> usize {
    let estimator = ESTIMATORS.get(&request.estimator);
    if estimator.is_ok_and(|estimator| estimator.accepts().covariance) { 1 << 17 } else { 1 << 24 }
}

/// The result of a fit. Python gets it as a dictionary.
#[derive(IntoPyObject)]
pub(crate) struct Fitted<'py> {
    model: Model,
    /// The kind and the text of each warning. A guessed rank has the kind `guess`.
    warnings: Vec<(&'static str, String)>,
    scores: Option<Array<'py>>,
}

/// What a fit hands to Python at once, beside its model.
struct Immediate {
    warnings: Vec<(&'static str, String)>,
    scores: Option<Mat<f64>>,
}

/// Fits `rows` as the `request` says, and also returns their scores if `wants_scores` is set.
///
/// Dense input is copied where that is cheap, so that the model can compute its report and its tables
/// of results on demand. Other input is read in place and may change after the call, so those are
/// computed at once.
#[pyfunction]
pub(crate) fn fit<'py>(
    py: Python<'py>,
    job: &Job,
    request: Request,
    rows: Rows<'py>,
    wants_scores: bool,
) -> PyResult<Fitted<'py>> {
    let rows = rows.view()?;
    let (model, Immediate { warnings, scores }) = detached(py, || {
        let context = &job.context().with_seed(request.seed);
        if let Some(source) = rows.copied_source(max_copied_cells(&request))? {
            let output = run(&request, source, &rows, context)?;
            let immediate = immediate_results(&output, wants_scores, context)?;
            Ok((Model::keeping_data(output), immediate))
        } else {
            let output = run(&request, rows.borrowed_source()?, &rows, context)?;
            let immediate = immediate_results(&output, wants_scores, context)?;
            Ok((Model::releasing_data(output, context)?, immediate))
        }
    })?;
    Ok(Fitted { model, warnings, scores: optional_array(py, scores.as_ref().map(Mat::as_ref))? })
}

/// Runs the library's pipeline on the `source` that was made of `rows`.
fn run<'a>(
    request: &Request,
    source: Source<'a>,
    rows: &RowsView<'_>,
    context: &Context,
) -> Outcome<FitOutput<'a>> {
    request.fit(source)?.run(&ESTIMATORS, context).map_err(|error| match error.kind() {
        // This is how scikit-learn's own estimators begin the message, and its checks look for it.
        ErrorKind::Rank => Failure::input(format!(
            "n_components={} with n_features={}: {}",
            request.rank.map_or("None".to_owned(), |rank| rank.to_string()),
            rows.columns(),
            error.worded(&as_keywords)
        )),
        _ => error.into(),
    })
}

/// Collects the warnings of a fit, with one for each unset parameter whose value was guessed from
/// the data. It computes the scores too if `wants_scores` is set.
fn immediate_results(
    output: &FitOutput<'_>,
    wants_scores: bool,
    context: &Context,
) -> Outcome<Immediate> {
    let mut warnings = Vec::new();
    if let Some(Guess { value, reason, .. }) = output.rank_guess() {
        let mut text = format!("n_components is unset, so it is {value}, {reason}");
        if output.model().tasks().is_empty() {
            text += "; `choose_rank` helps to choose it";
        }
        warnings.push(("guess", text));
    }
    // A setting that the data decides is no cause for concern, so it is logged.
    for Guess { setting, value, reason, .. } in &output.model().unrotated().report().guesses {
        let parameter = parameter_name(setting);
        let note = format!("{parameter} is unset, and was chosen as {value}: {reason}");
        context.notify(Notice::Note(&note));
    }
    warnings.extend(output.warnings().into_iter().map(|(kind, text)| (kind.name(), text)));
    let scores = if wants_scores { Some(output.scores(context)?) } else { None };
    Ok(Immediate { warnings, scores })
}
