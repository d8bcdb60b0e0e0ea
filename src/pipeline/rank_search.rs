//! Chooses a rank, and perhaps a ridge, for prepared data.

use std::ops::RangeInclusive;

use latentkit_estimators::{
    Context, CrossValidation, Data, Dimensionality, Estimator, Guess, Recommendation, Remedy,
    Result, Selection, Warning,
};

use super::prepared::{Concurrency, Prepared};
use super::validation::{conflict, require_in_range};

/// Parallel analysis looks at this many eigenvalues, unless more ranks are asked for.
const MAX_FACTORS: usize = 40;

/// Cross-validation tries at least this many ranks.
const MIN_RANKS_TRIED: usize = 4;

/// Cross-validation tries this many ranks beyond the one that the eigenvalues suggest.
const EXTRA_RANKS_TRIED: usize = 2;

const DEFAULT_FOLDS: usize = 5;
const ALLOWED_FOLDS: RangeInclusive<u32> = 2..=100;
const ALLOWED_MAX_RANK: RangeInclusive<u32> = 1..=65_535;

/// Which ranks and ridges to compare by their loss on held-out cells.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RankSearch {
    /// Try exactly the ranks up to this. If it is unset, the search ends once two more ranks bring no gain.
    pub max_rank: Option<usize>,
    /// The number of folds of rows, which is 5 if it is unset.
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
    /// The comparison of ranks, unless only a ridge was to be chosen.
    pub ranks: Option<RankComparison>,
    /// The comparison of ridges by held-out loss, if one was asked for.
    pub ridges: Option<Selection>,
    /// The settings that were guessed from all the rows, and held fixed in every fold.
    pub guesses: Vec<Guess>,
    /// Signs that the data breaks the assumptions of cross-validation.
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
    /// The number of factors that the eigenvalues show.
    pub dimensionality: Dimensionality,
}

impl RankSearch {
    /// Refuses numbers that are out of range and options that contradict each other.
    pub(super) fn validate(&self) -> Result<()> {
        require_in_range("the number of folds", self.folds, ALLOWED_FOLDS)?;
        require_in_range("the highest rank to try", self.max_rank, ALLOWED_MAX_RANK)?;
        if self.rank.is_some() && self.ridges.is_none() {
            let error = conflict("at a fixed rank only a ridge can be chosen", &["rank"]);
            return Err(error.with_remedy(Remedy::option("choose_ridge")));
        }
        if self.rank.is_some() && self.max_rank.is_some() {
            return Err(conflict("at a fixed rank no ranks are compared", &["rank", "max_rank"]));
        }
        Ok(())
    }

    /// Recommends a rank for `estimator` on `prepared`, unless the rank is fixed. If ridge
    /// penalties were asked for, it then cross-validates them at that rank, or at 1 if that is 0.
    ///
    /// Settings that the estimator guesses are guessed once from all rows, and held fixed in the
    /// folds.
    pub(super) fn run(
        &self,
        estimator: &dyn Estimator,
        prepared: &Prepared<'_>,
        context: &Context,
    ) -> Result<RankChoice> {
        let resolved = estimator.for_columns(prepared.variables())?;
        let estimator = resolved.as_deref().unwrap_or(estimator);
        let folds = self.folds.unwrap_or(DEFAULT_FOLDS);
        let threads = context.threads();
        let concurrency = Concurrency { fits: threads.min(folds), data_copies: threads + 1 };
        prepared.require_memory(
            estimator,
            self.rank.or(self.max_rank).unwrap_or(MIN_RANKS_TRIED),
            concurrency,
        )?;

        let validation = CrossValidation::default().folds(folds);
        prepared.with_data(|data| {
            validation.check(estimator, data)?;
            let warnings = Vec::from_iter(prepared.row_order_warning(None, data, true));
            let guesses = estimator.guesses(data);
            let with_guesses = estimator.with_guesses(&guesses)?;
            let estimator = with_guesses.as_deref().unwrap_or(estimator);

            let mut choice = RankChoice { ranks: None, ridges: None, guesses, warnings };
            let rank = match self.rank {
                Some(rank) => rank,
                None => {
                    let ranks = self.compare_ranks(&validation, estimator, data, context)?;
                    choice.ranks.insert(ranks).recommendation.rank.max(1)
                }
            };
            if let Some(ridges) = &self.ridges {
                choice.ridges = Some(validation.ridges(estimator, data, rank, ridges, context)?);
            }
            Ok(choice)
        })
    }

    /// Estimates the number of factors by parallel analysis, cross-validates the ranks from 0 up,
    /// and recommends one from both results.
    ///
    /// With `max_rank`, the ranks up to it are tried. Otherwise the search goes at least to
    /// [`MIN_RANKS_TRIED`], and for dense data to the estimated number of major factors plus
    /// [`EXTRA_RANKS_TRIED`], and continues while the held-out loss falls.
    fn compare_ranks(
        &self,
        validation: &CrossValidation,
        estimator: &dyn Estimator,
        data: &Data<'_>,
        context: &Context,
    ) -> Result<RankComparison> {
        let max_factors = self.max_rank.unwrap_or(0).max(MAX_FACTORS);
        let dimensionality = Dimensionality::new(estimator, data, max_factors, context)?;
        let validation = validation.clone();
        let search = match self.max_rank {
            Some(rank) => validation.through_rank(rank).patience(0),
            // A sparse table can have dozens of factors, and each of its fits is slow.
            None if data.sparse().is_some() => validation.through_rank(MIN_RANKS_TRIED),
            None => {
                let rank = dimensionality.major_factors() + EXTRA_RANKS_TRIED;
                validation.through_rank(rank.max(MIN_RANKS_TRIED))
            }
        };
        let held_out = search.ranks(estimator, data, context)?;
        let mut recommendation = dimensionality.recommendation(&held_out);
        // Never recommend a rank that the user excluded, or that the estimator refused.
        if self.max_rank.is_some() || held_out.refusal().is_some() {
            recommendation.rank = recommendation.rank.min(held_out.candidates().len() - 1);
        }
        Ok(RankComparison { recommendation, held_out, dimensionality })
    }
}
