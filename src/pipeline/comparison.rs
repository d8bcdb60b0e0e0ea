//! Compares two of a user's tables, as subspaces or as sets of latents.

use latentkit_estimators::words::counted;
use latentkit_estimators::{
    Context, Input, Labels, Matching, Notice, Result, latent_r2, mcc, mcc_spearman,
    principal_angles, subspace_error,
};

use super::frame::Frame;

/// The name and the value of each measure.
type Measures = Vec<(String, f64)>;

impl Labels for Frame<'_> {
    /// Names a column in a message, by its table and its own name or number.
    fn column(&self, _: Input, index: usize) -> String {
        format!("{}, {}", self.name, self.describe_column(index))
    }
}

/// Fails on the first cell that is missing or infinite.
fn require_finite(frame: &Frame<'_>) -> Result<()> {
    let problem = |_| "a missing or infinite cell cannot be compared".to_owned();
    frame.refuse_any(|y| !y.is_finite(), problem)
}

/// Computes the principal angles between the column spans of `a` and `b`, and the subspace error,
/// which is the sine of the largest. If that error is undefined, it is left out with a warning.
pub(crate) fn compare_subspaces(
    a: &Frame<'_>,
    b: &Frame<'_>,
    context: &Context,
) -> Result<Measures> {
    require_finite(a)?;
    require_finite(b)?;
    let angles = principal_angles(a.matrix(), b.matrix())?;
    let mut measures = Measures::new();
    match subspace_error(a.matrix(), b.matrix()) {
        Ok(value) => measures.push(("subspace_error".to_owned(), value)),
        Err(error) => {
            let text = format!("{error}, so there are angles but no subspace error");
            context.notify(Notice::Warning(&text));
        }
    }
    for (i, angle) in angles.into_iter().enumerate() {
        measures.push((format!("angle_{}", i + 1), angle));
    }
    Ok(measures)
}

/// Computes the mean correlation coefficient (MCC), which is the mean absolute correlation of the
/// true and the estimated latents under the best one-to-one matching of the columns.
///
/// The measures are the MCC, the R² of a regression between the two sets, each pair's correlation
/// and the MCC of Spearman's correlations. The matching is returned too. Rows with a missing cell
/// are first dropped from both tables, with a warning.
pub(crate) fn compare_latents(
    truth: &mut Frame<'_>,
    estimate: &mut Frame<'_>,
    context: &Context,
) -> Result<(Measures, Matching)> {
    let is_complete =
        |&i: &usize| !truth.matrix().row(i).has_nan() && !estimate.matrix().row(i).has_nan();
    let rows: Vec<usize> = (0..truth.file_rows).filter(is_complete).collect();
    if rows.len() < truth.file_rows {
        let dropped = counted(truth.file_rows - rows.len(), "row");
        context.notify(Notice::Warning(&format!("{dropped} with a missing value left out")));
        truth.take_rows(&rows);
        estimate.take_rows(&rows);
    }
    require_finite(truth)?;
    require_finite(estimate)?;

    let matching = mcc(truth.matrix(), estimate.matrix()).map_err(|error| error.labelled(truth))?;
    for &j in &matching.constant {
        let column = estimate.describe_column(j);
        estimate
            .warn(&format!("{column} is constant, so its correlations are reported as 0"), context);
    }
    let unpaired = truth.shape().1 - matching.pairs.len();
    if unpaired > 0 {
        let columns = counted(unpaired, "column");
        truth.warn(&format!("{columns} without a match, counted as a correlation of 0"), context);
    }

    let mut measures = vec![("mcc".to_owned(), matching.mcc)];
    // R² is left out if there are too few rows for its regression.
    if let Ok(r2) = latent_r2(truth.matrix(), estimate.matrix()) {
        measures.push(("latent_r2".to_owned(), r2));
    }
    for &(i, j, correlation) in &matching.pairs {
        let name = format!("correlation {} ~ {}", truth.names()[i], estimate.names()[j]);
        measures.push((name, correlation));
    }
    let by_ranks = mcc_spearman(truth.matrix(), estimate.matrix())?;
    measures.push(("mcc_spearman".to_owned(), by_ranks.mcc));
    Ok((measures, matching))
}
