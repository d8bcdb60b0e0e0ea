//! Chooses a rank, and perhaps a ridge, for prepared data.

use latentkit_estimators::{
    Context, CrossValidation, Data, Dimensionality, Estimator, Guess, Recommendation, Result,
    Selection, Warning,
};

use super::prepared::Prepared;

/// This many factors are looked for, unless more ranks are asked for.
const MOST_FACTORS: usize = 40;

/// Held-out loss is measured for at least this many ranks,
const LEAST_TRIED: usize = 4;

/// and for this many beyond what the eigenvalues suggest.
const TRIED_BEYOND: usize = 2;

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
    /// The ranks, unless only a ridge was to be chosen.
    pub ranks: Option<RankComparison>,
    /// The ridges by held-out loss.
    pub ridges: Option<Selection>,
    /// The settings that were taken from all the rows, and held in every fold.
    pub guesses: Vec<Guess>,
    /// What the data shows against the comparison.
    pub warnings: Vec<Warning>,
}

/// The recommended rank, and the evidence of every criterion.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RankComparison {
    /// The rank to use.
    pub recommendation: Recommendation,
    /// The ranks by their loss on held-out cells.
    pub held_out: Selection,
    /// The factors among the eigenvalues.
    pub dimensionality: Dimensionality,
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
            let guesses = estimator.guesses(data);
            let settled = estimator.with_guesses(&guesses)?;
            let estimator = settled.as_deref().unwrap_or(estimator);
            let mut choice = RankChoice { ranks: None, ridges: None, guesses, warnings };
            if self.rank.is_none() {
                choice.ranks = Some(self.compare_ranks(&validation, estimator, data, context)?);
            }
            if let Some(ridges) = &self.ridges {
                let recommended =
                    choice.ranks.as_ref().map(|ranks| ranks.recommendation.rank.max(1));
                let rank = self.rank.or(recommended).unwrap_or(1);
                choice.ridges = Some(validation.ridges(estimator, data, rank, ridges, context)?);
            }
            Ok(choice)
        })
    }

    fn compare_ranks(
        &self,
        validation: &CrossValidation,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<RankComparison> {
        let most = self.max_rank.unwrap_or(0).max(MOST_FACTORS);
        let dimensionality = Dimensionality::new(estimator, data, most, context)?;
        let suggested = dimensionality.major_factors();
        let search = match self.max_rank {
            Some(rank) => validation.clone().through_rank(rank).patience(0),
            // A sparse table can have dozens of factors, and each of its fits is long.
            None if data.sparse().is_some() => validation.clone().through_rank(LEAST_TRIED),
            None => validation.clone().through_rank(LEAST_TRIED.max(suggested + TRIED_BEYOND)),
        };
        let held_out = search.ranks(estimator, data, context)?;
        let mut recommendation = dimensionality.recommendation(&held_out);
        if self.max_rank.is_some() || held_out.refusal().is_some() {
            recommendation.rank = recommendation.rank.min(held_out.candidates().len() - 1);
        }
        Ok(RankComparison { recommendation, held_out, dimensionality })
    }
}
