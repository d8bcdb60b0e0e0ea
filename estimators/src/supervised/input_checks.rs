//! Checks that the inputs and the targets are able to identify the latents.

use faer::MatRef;

use super::examples::{Examples, Task};
use super::scaling::standardise;
use crate::core::{Context, Data, Error, Input, Place, Remedy, Report, Result, WarningKind};
use crate::numerics::linalg;
use crate::second_moment::Spectrum;

/// An eigenvalue below this fraction of the largest is rounding error at the precision of f32.
pub(super) const RANK_TOLERANCE: f64 = 1e-11;

/// Counts the `eigenvalues`, given in descending order, that are above rounding error.
pub(super) fn count_nonzero(eigenvalues: &[f64]) -> usize {
    eigenvalues.iter().filter(|&&value| value > RANK_TOLERANCE * eigenvalues[0]).count()
}

/// The numerical rank of the standardised `values`, capped at `limit` and at the number of rows
/// less 1.
pub(super) fn numerical_rank(
    values: MatRef<'_, f64>,
    limit: usize,
    context: &Context,
) -> Result<usize> {
    let limit = limit.min(values.nrows() - 1);
    let standardised = standardise(values)?;
    if standardised.norm_max() == 0.0 {
        return Ok(0);
    }
    let centre = vec![0.0; values.ncols()];
    let spectrum = Spectrum::compute(standardised.as_ref(), &centre, limit, context)?;
    Ok(count_nonzero(&spectrum.squares[..limit]))
}

/// Refuses a `rank` above the numerical rank of the training `rows`.
pub(super) fn require_rank(rows: MatRef<'_, f64>, rank: usize, context: &Context) -> Result<()> {
    let found = numerical_rank(rows, rank, context)?;
    if found < rank {
        let n = rows.nrows();
        let detail = format!(
            "the {n} training rows vary in only {found} direction(s), and rank {rank} was \
                requested"
        );
        return Err(Error::rank(detail).with_numerical_rank(found));
    }
    Ok(())
}

/// Returns an error that names the constant or collinear columns, if there are any, since an
/// invertible encoder needs inputs of full rank.
pub(super) fn require_full_rank(standardised: MatRef<'_, f64>) -> Result<()> {
    // A column takes part in a collinearity if its projection on the null space is longer than this.
    const MIN_PROJECTION: f64 = 1e-3;
    let constant = Data::new(standardised)?.constant_columns();
    if !constant.is_empty() {
        let detail = "the training rows never vary here, and an invertible encoder needs every \
                column to vary";
        return Err(Error::data(detail)
            .at(Place::columns(constant))
            .with_remedy(Remedy::DropColumns));
    }
    let gram = linalg::product(standardised.transpose(), standardised);
    let linalg::Eigen { values, vectors } = linalg::symmetric_eigen(gram.as_ref())?;
    let d = values.len();
    let rank = count_nonzero(&values);
    if rank < d {
        let null_space = vectors.subcols(rank, d - rank);
        let collinear = (0..d).filter(|&j| null_space.row(j).norm_l2() > MIN_PROJECTION);
        let detail = format!(
            "these are collinear, so the data varies in only {rank} of {d} directions; drop {} of them",
            d - rank
        );
        return Err(Error::data(detail).at(Place::columns(collinear)));
    }
    Ok(())
}

/// Warns of the columns that are constant in the `training` rows.
pub(super) fn warn_of_constant_columns(
    training: MatRef<'_, f64>,
    report: &mut Report,
) -> Result<()> {
    let constant = Data::new(training)?.constant_columns();
    if !constant.is_empty() {
        let detail = "the training rows never vary here, so nothing is learned from it";
        report.warn(WarningKind::ConstantColumns, Place::columns(constant), detail);
    }
    Ok(())
}

/// Under `Task::Auto`, records whether regression or classification was chosen, and warns of
/// regression targets that look like class codes. Under any `task`, warns if fewer than `rank`
/// target columns are linearly independent, which is too few to identify the latents.
pub(super) fn warn_of_targets(
    data: &Data<'_>,
    task: Task,
    examples: &Examples,
    rank: usize,
    report: &mut Report,
    context: &Context,
) -> Result<()> {
    report.guesses.extend(task.guesses(data));
    let targets = examples.targets.as_ref();
    let tasks = examples.tasks();
    if task == Task::Auto && !examples.is_classification {
        let coded: Vec<usize> =
            (0..tasks).filter(|&j| looks_like_class_codes(targets, j)).collect();
        if !coded.is_empty() {
            report.warn_with_remedies(
                WarningKind::Input,
                Place::Columns(Input::Targets, coded),
                "these look like class labels, and were fitted by regression",
                [Remedy::ReadAsClasses, Remedy::set("task", "regression")],
            );
        }
    }
    let target_rank = numerical_rank(targets, rank.min(tasks), context)?;
    if target_rank < rank {
        let independent = if target_rank < tasks { " linearly independent" } else { "" };
        let detail = format!(
            "{target_rank}{independent} task(s) for {rank} latents: the identification theory needs \
             as many tasks as latents, so it does not cover this fit"
        );
        report.warn(WarningKind::OutsideTheory, Place::Whole, detail);
    }
    Ok(())
}

/// Whether a target has only a few distinct values, all of them integers. The limit is one value for
/// every ten rows, but at least 6 and at most 30.
fn looks_like_class_codes(targets: MatRef<'_, f64>, task: usize) -> bool {
    let max_classes = (targets.nrows() / 10).clamp(6, 30);
    let mut classes = Vec::new();
    targets.col(task).iter().all(|&y| {
        if !classes.contains(&y) {
            classes.push(y);
        }
        y.fract() == 0.0 && classes.len() <= max_classes
    })
}
