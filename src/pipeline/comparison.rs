//! How close two of a user's tables are, as subspaces or as latents.

use latentkit_estimators::words::counted;
use latentkit_estimators::{
    Context, Input, Labels, Matching, Notice, Result, latent_r2, mcc, mcc_spearman,
    principal_angles, subspace_error,
};

use super::frame::Frame;

/// Values by name.
type Measures = Vec<(String, f64)>;

fn require_finite(frame: &Frame<'_>) -> Result<()> {
    frame.refuse_any(
        |y| !y.is_finite(),
        |_| "a missing or infinite cell cannot be compared".to_owned(),
    )
}

pub(crate) fn between_subspaces(
    a: &Frame<'_>,
    b: &Frame<'_>,
    context: &Context,
) -> Result<Measures> {
    [a, b].into_iter().try_for_each(require_finite)?;
    let angles = principal_angles(a.matrix(), b.matrix())?;
    let mut measures = Measures::new();
    match subspace_error(a.matrix(), b.matrix()) {
        Ok(error) => measures.push(("subspace_error".to_owned(), error)),
        Err(error) => context.notify(Notice::Warning(&format!(
            "{error}, so there are angles but no subspace error"
        ))),
    }
    measures.extend(angles.into_iter().zip(1..).map(|(angle, i)| (format!("angle_{i}"), angle)));
    Ok(measures)
}

impl Labels for Frame<'_> {
    fn column(&self, _: Input, index: usize) -> String {
        format!("{}, {}", self.name, Frame::column(self, index))
    }
}

pub(crate) fn between_latents(
    truth: &mut Frame<'_>,
    estimate: &mut Frame<'_>,
    context: &Context,
) -> Result<(Measures, Matching)> {
    let is_scored =
        |&i: &usize| [&*truth, &*estimate].iter().all(|file| !file.matrix().row(i).has_nan());
    let rows: Vec<usize> = (0..truth.all_rows).filter(is_scored).collect();
    if rows.len() < truth.all_rows {
        context.notify(Notice::Warning(&format!(
            "{} with a blank left out",
            counted(truth.all_rows - rows.len(), "row")
        )));
        truth.take_rows(&rows);
        estimate.take_rows(&rows);
    }
    [&*truth, estimate].into_iter().try_for_each(require_finite)?;
    let matching = mcc(truth.matrix(), estimate.matrix()).map_err(|error| error.labelled(truth))?;
    for &j in &matching.constant {
        estimate.caution(
            &format!("{} never varies, so it correlates 0 with everything", estimate.column(j)),
            context,
        );
    }
    let unpaired = truth.sheet.columns() - matching.pairs.len();
    if unpaired > 0 {
        truth.caution(
            &format!("{} without a partner, counted as 0", counted(unpaired, "column")),
            context,
        );
    }
    let mut measures = vec![("mcc".to_owned(), matching.mcc)];
    // It needs rows enough for a regression.
    measures.extend(
        latent_r2(truth.matrix(), estimate.matrix()).ok().map(|r2| ("latent_r2".to_owned(), r2)),
    );
    measures.extend(matching.pairs.iter().map(|&(i, j, correlation)| {
        (format!("correlation {} ~ {}", truth.sheet.names[i], estimate.sheet.names[j]), correlation)
    }));
    measures
        .push(("mcc_spearman".to_owned(), mcc_spearman(truth.matrix(), estimate.matrix())?.mcc));
    Ok((measures, matching))
}
