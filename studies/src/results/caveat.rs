//! Why a verdict should not be taken at its word.

use latentkit_estimators::words::{listed, significant};

use super::rows::{Status, Track};
use crate::conclusion::Conclusion;

/// If more than this share of a size's fits failed, the others may be the easy ones.
const MOST_FAILED: f64 = 0.05;

/// An error above this share of its greatest value has hardly begun to fall.
const NEAR_THE_TOP: f64 = 0.8;

impl Track<'_> {
    fn failed(self, n: usize) -> usize {
        self.at(n).filter(|(_, status)| *status == Status::Failed).count()
    }

    pub(super) fn rests_on_survivors(self, sizes: &[usize]) -> bool {
        sizes.iter().any(|&n| self.failed(n) as f64 > MOST_FAILED * self.at(n).count() as f64)
    }

    /// The caveats of a `conclusion` that was drawn at these `sizes`, at the largest of which the mean error is `last`.
    pub(super) fn caveat(
        self,
        conclusion: Conclusion,
        limit: Option<f64>,
        sizes: &[usize],
        last: f64,
    ) -> String {
        let (cell, fits) =
            (&self.results.design().cells[self.cell], || sizes.iter().flat_map(|&n| self.fits(n)));
        let (all, failed) = (fits().count(), sizes.iter().map(|&n| self.failed(n)).sum::<usize>());
        let unconverged =
            fits().filter(|outcome| matches!(outcome.trouble(), Some(Status::Stopped(_)))).count();
        let warned = fits()
            .filter(|outcome| outcome.trouble().is_none() && !outcome.warnings.is_empty())
            .count();
        let (least, greatest) = self.metric().range;
        let too_small = match (conclusion, limit) {
            (Conclusion::Converging, Some(limit)) if limit > 0.0 => {
                Some(format!("the error will level off at {}", significant(limit, 3)))
            }
            (Conclusion::Plateau | Conclusion::Worsening, Some(limit))
                if last > 1.5 * limit + 0.01 =>
            {
                Some(format!("the error will fall to {}", significant(limit, 3)))
            }
            (Conclusion::Plateau, None) if last > NEAR_THE_TOP * (greatest - least) => {
                Some("the error is still near its greatest, and may yet fall".to_owned())
            }
            (Conclusion::Plateau, Some(limit)) if last > NEAR_THE_TOP && limit < last - 0.05 => {
                Some(format!("the error will fall to {}", significant(limit, 3)))
            }
            _ => None,
        };
        let caveats = [
            (!cell.idle.is_empty())
                .then(|| format!("{} had no effect on the data", listed(&cell.idle))),
            (failed > 0).then(|| {
                format!("{failed} of {all} fits failed, and the slope is that of the others")
            }),
            (2 * unconverged > all)
                .then(|| format!("{unconverged} of {all} fits did not converge")),
            (2 * warned > all).then(|| format!("{warned} of {all} fits gave a warning")),
            too_small.map(|what| format!("{what}: these sizes are too small to show it")),
        ];
        caveats.into_iter().flatten().collect::<Vec<String>>().join("; ")
    }
}
