//! Chooses a rank, and perhaps a ridge, for prepared data.

use latentkit_estimators::{
    Context, CrossValidation, Estimator, Guess, ParallelAnalysis, Result, Selection, Warning,
};

use super::prepared::Prepared;

/// Parallel analysis looks at this many eigenvalues, unless more ranks are asked for.
const EIGENVALUES: usize = 40;

/// The search covers at least so many ranks, and two beyond what parallel analysis suggests.
const LEAST_TRIED: usize = 4;

/// Which ranks and ridges to compare by their loss on held-out cells.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RankSearch {
    /// Try exactly the ranks up to this. Unset, the search ends once two more ranks bring no gain.
    pub max_rank: Option<usize>,
    /// The number of folds of rows. Unset, 5.
    pub folds: Option<usize>,
    /// Also choose among these ridges, or from a grid if the list is empty.
    pub ridges: Option<Vec<f64>>,
    /// Choose the ridge at this rank, and compare no ranks.
    pub rank: Option<usize>,
}

/// What a [`RankSearch`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RankChoice {
    /// The ranks by held-out loss, and parallel analysis beside them.
    pub ranks: Option<(Selection, ParallelAnalysis)>,
    /// The ridges by held-out loss.
    pub ridges: Option<Selection>,
    /// The settings that were taken from all the rows, and held in every fold.
    pub guesses: Vec<Guess>,
    /// What the data shows against the comparison.
    pub warnings: Vec<Warning>,
}

impl RankSearch {
    /// Compares the candidates of `estimator` on `data`.
    pub fn run(
        &self,
        estimator: &dyn Estimator,
        data: &Prepared<'_>,
        context: &Context,
    ) -> Result<RankChoice> {
        let for_columns = estimator.for_columns(data.variables())?;
        let estimator = for_columns.as_deref().unwrap_or(estimator);
        let (folds, threads) = (self.folds.unwrap_or(5), context.threads());
        let rank = self.max_rank.unwrap_or(LEAST_TRIED);
        data.require_memory(estimator, rank, (threads.min(folds), threads + 1))?;
        let validation = CrossValidation::default().folds(folds);
        let prepared = data;
        prepared.with(|data| {
            validation.check(estimator, data)?;
            let warnings = prepared.row_order_warning(None, data, true).into_iter().collect();
            let mut choice = RankChoice {
                ranks: None,
                ridges: None,
                guesses: estimator.guesses(data),
                warnings,
            };
            if self.rank.is_none() {
                let parallel = ParallelAnalysis::new(data, rank.max(EIGENVALUES), context)?;
                let search = match self.max_rank {
                    Some(rank) => validation.clone().through_rank(rank).patience(0),
                    // Rows with very different totals give a sparse table dozens of eigenvalues above chance.
                    None if data.sparse().is_some() => validation.clone().through_rank(LEAST_TRIED),
                    None => validation.clone().through_rank(LEAST_TRIED.max(parallel.rank() + 2)),
                };
                choice.ranks = Some((search.ranks(estimator, data, context)?, parallel));
            }
            if let Some(ridges) = &self.ridges {
                let recommended =
                    choice.ranks.as_ref().map(|(ranks, _)| ranks.recommended().rank.max(1));
                let rank = self.rank.or(recommended).unwrap_or(1);
                choice.ridges = Some(validation.ridges(estimator, data, rank, ridges, context)?);
            }
            Ok(choice)
        })
    }
}
