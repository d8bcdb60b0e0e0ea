//! The scores of rows under a low-rank fit.
//!
//! The fit is X = offsets + 1bᵀ + UVᵀ, and a row's scores u are found with the loadings V and the
//! intercepts b fixed. A fit with shrinkage also has a Bayesian model with a standard normal prior on u.
//! That applies to all rows, or only to incomplete ones if the fit was made on complete data.

use faer::{Mat, MatRef};

use super::dense::{Loss, RowStatus, SolverUnits, Tiles, TilingOptions};
use super::factorisation::Factorisation;
use super::imputation::has_missing_cells;
use super::posterior::CellDistribution;
use super::shared::ColumnParameters;
use crate::core::{Absent, Accepts, Context, Data, Error, Fitted, Offset, Result, blocks};
use crate::likelihood::Family;
use crate::numerics::lanes::LANES;
use crate::numerics::linalg;
use crate::numerics::regression::Regression;
use crate::subspace::MIN_SCORING_PIVOT;

/// A sparse table is converted to dense matrices for scoring, in blocks of about this many cells.
const BLOCK_CELLS: usize = 1 << 19;

/// The scores of some rows under a fitted model.
pub(super) struct SolvedRows {
    /// The scores, which are finite even where a row's status says that they mean nothing.
    scores: Mat<f64>,
    statuses: Vec<RowStatus>,
    /// The rows' offsets, or their intercepts.
    pub row_terms: Option<Vec<f64>>,
}

/// The penalty on a row's scores.
#[derive(Clone, Copy)]
pub(super) enum ScorePenalty {
    /// The ridge of the objective, under which scores and loadings have the same size.
    Objective,
    /// This ridge, on scores of variance 1.
    Prior(f64),
}

impl SolvedRows {
    /// Returns the m × k scores, with NaN unless they are determined and finite.
    pub(super) fn scores(mut self) -> Mat<f64> {
        self.blank_rows(|status| status != RowStatus::Scored);
        self.scores
    }

    /// Sets the scores to NaN in the rows whose status `is_blank`.
    fn blank_rows(&mut self, is_blank: impl Fn(RowStatus) -> bool) {
        for (mut scores, &status) in self.scores.row_iter_mut().zip(&self.statuses) {
            if is_blank(status) {
                scores.fill(f64::NAN);
            }
        }
    }
}

/// Lists the rows that lack a cell, or have one of weight 0.
fn incomplete_rows(rows: &Data<'_>) -> Vec<usize> {
    let (n, d) = rows.shape();
    let mut counts = vec![0; n];
    rows.for_each_cell(&vec![true; d], |i, _, _, weight| counts[i] += usize::from(weight > 0.0));
    (0..n).filter(|&i| counts[i] < d).collect()
}

impl Factorisation {
    /// Scores `rows` by calling `solve`, with [`ScorePenalty::Prior`] for the rows that the fit's
    /// shrinkage applies to and with [`ScorePenalty::Objective`] for the others. If the shrinkage has no
    /// `score_ridge`, all rows get the latter.
    pub(super) fn solve_with_shrinkage(
        &self,
        rows: &Data<'_>,
        solve: impl Fn(ScorePenalty) -> Result<SolvedRows>,
    ) -> Result<SolvedRows> {
        let Some(shrinkage) = &self.shrinkage else { return solve(ScorePenalty::Objective) };
        let Some(score_ridge) = shrinkage.score_ridge else {
            return solve(ScorePenalty::Objective);
        };
        let weight = rows.weights().map_or(1.0, |_| shrinkage.posterior.weight_unit);
        let prior = ScorePenalty::Prior(weight * score_ridge);
        if shrinkage.covers_complete_rows {
            return solve(prior);
        }
        let mut solved = solve(ScorePenalty::Objective)?;
        if has_missing_cells(rows) {
            let shrunk = solve(prior)?;
            for i in incomplete_rows(rows) {
                solved.scores.row_mut(i).copy_from(shrunk.scores.row(i));
                solved.statuses[i] = shrunk.statuses[i];
            }
        }
        Ok(solved)
    }

    /// Returns the fitted values of `rows`, with posterior means in the rows that the fit's shrinkage
    /// applies to. Returns `None` if it applies to none of them.
    ///
    /// `unshrunk` computes the fitted values at the ordinary scores, which the other rows keep. Under
    /// additive noise, `shift` is added to the posterior means.
    pub(super) fn posterior_means(
        &self,
        rows: &Data<'_>,
        shift: f64,
        unshrunk: impl FnOnce() -> Result<Mat<f64>>,
        context: &Context,
    ) -> Result<Option<Fitted>> {
        let applies = self
            .shrinkage
            .as_ref()
            .filter(|shrinkage| shrinkage.covers_complete_rows || has_missing_cells(rows));
        let Some(shrinkage) = applies else { return Ok(None) };
        if let CellDistribution::Column(family) = shrinkage.posterior.likelihood {
            let offsets = self.check_rows(Some(family), rows, context)?;
            rows.require_dense_memory("the posterior means", 8.0, context)?;
            return Ok(Some(shrinkage.posterior.predictive_means(rows, offsets, context).into()));
        }
        self.check_rows(None, rows, context)?;
        if rows.sparse_fill() == Some(Absent::Zero) || !shrinkage.covers_complete_rows {
            rows.require_dense_memory("the posterior means", 6.0, context)?;
        }
        let means = shrinkage.posterior.signal_means(rows, shift, context);
        if shrinkage.covers_complete_rows {
            return Ok(Some(means));
        }
        let mut fitted = unshrunk()?;
        for i in incomplete_rows(rows) {
            for j in 0..rows.columns() {
                fitted[(i, j)] = means.cell(i, j);
            }
        }
        Ok(Some(fitted.into()))
    }

    /// Returns the ridge that `penalty` puts on the scores.
    fn score_ridge(&self, penalty: ScorePenalty) -> f64 {
        match penalty {
            ScorePenalty::Objective => self.ridge,
            ScorePenalty::Prior(ridge) => ridge,
        }
    }

    /// Finds the best scores of `rows` under `loss`, which is in the solver's units. Without a `family` the
    /// noise is additive.
    pub(super) fn solve(
        &self,
        family: Option<Family>,
        loss: &dyn Loss,
        penalty: ScorePenalty,
        rows: &Data<'_>,
        context: &Context,
    ) -> Result<SolvedRows> {
        let offsets = self.check_rows(family, rows, context)?;
        let Some(table) = rows.sparse() else {
            return Ok(self.solve_dense(family, loss, penalty, rows, offsets, context));
        };
        let (n, d) = rows.shape();
        let solve_block = |block: std::ops::Range<usize>| {
            context.checkpoint(block.start, n)?;
            let cells = table.dense_rows(block.clone());
            let mut dense = Data::new(MatRef::from_row_major_slice(&cells, block.len(), d))?;
            if let Some(weights) = rows.weights() {
                dense = dense.with_weights(weights.subrows(block.start, block.len()))?;
            }
            let offsets = offsets.as_ref().map(|offsets| offsets[block].to_vec());
            let one_thread = context.clone().with_threads(1);
            Ok(self.solve_dense(family, loss, penalty, &dense, offsets, &one_thread))
        };
        let height = (BLOCK_CELLS / d).max(1).next_multiple_of(LANES);
        let solved = context.map(blocks(0..n, height), solve_block);
        let solved = solved.into_iter().collect::<Result<Vec<SolvedRows>>>()?;
        Ok(SolvedRows {
            scores: Mat::from_fn(n, self.basis.ncols(), |i, a| {
                solved[i / height].scores[(i % height, a)]
            }),
            statuses: solved.into_iter().flat_map(|block| block.statuses).collect(),
            row_terms: offsets,
        })
    }

    /// Returns the offsets of `rows`, if the fit has any. It is an error if the rows have the wrong
    /// number of columns, values outside the domain of the `family`, or offsets where the fit had none.
    fn check_rows(
        &self,
        family: Option<Family>,
        rows: &Data<'_>,
        context: &Context,
    ) -> Result<Option<Vec<f64>>> {
        let accepts = family.map_or(Accepts::default().with_missing(), Family::accepts);
        accepts.with_sparse().check_new_rows(rows, self.basis.nrows())?;
        if rows.offsets().is_some() && self.offset == Offset::None {
            return Err(Error::unsupported("these rows have offsets, and the fit had none"));
        }
        context.checkpoint(0, 0)?;
        if self.column_shares.is_empty() || rows.offsets().is_some() {
            self.offset.resolve(rows)
        } else {
            Ok(Some(Offset::log_totals(rows, &self.column_shares)))
        }
    }

    /// Finds the least-squares scores of `rows`, and their intercepts if the fit has those, by a ridge
    /// regression on each row's listed cells.
    pub(super) fn solve_by_regression(
        &self,
        penalty: ScorePenalty,
        rows: &Data<'_>,
        context: &Context,
    ) -> Result<SolvedRows> {
        self.check_rows(None, rows, context)?;
        let ridge = self.score_ridge(penalty);
        let (d, k) = self.basis.shape();
        let table = rows.to_sparse();
        // Every column of the design has length 1, so that one threshold suits them all.
        let mut lengths: Vec<f64> =
            self.loadings.col_iter().map(|column| column.norm_l2()).collect();
        let mut ridges = vec![ridge; k];
        if let Some(row_intercepts) = self.row_intercepts {
            lengths.push((d as f64).sqrt());
            ridges.push(row_intercepts.ridge);
        }
        let per_length = |length: &f64| if *length > 0.0 { length.recip() } else { 0.0 };
        let scaled_ridge = |(ridge, length): (&f64, &f64)| {
            (0.5 * ridge / length.powi(2).max(f64::MIN_POSITIVE)).min(f64::MAX)
        };
        let penalties: Vec<f64> = ridges.iter().zip(&lengths).map(scaled_ridge).collect();
        let design = Mat::from_fn(d, lengths.len(), |j, a| {
            if a < k { self.basis[(j, a)] } else { lengths[a].recip() }
        });
        let lightest =
            table.weights().map_or(1.0, |all| all.iter().copied().fold(f64::INFINITY, f64::min));
        let min_pivot = if ridge > 0.0 { 0.0 } else { MIN_SCORING_PIVOT * lightest };
        let regression = Regression {
            design: design.as_ref(),
            intercepts: &self.intercepts,
            penalties: &penalties,
            min_pivot,
        };
        let solved = regression.solve(&table, context);
        let mut scores = linalg::scale_columns(
            solved.as_ref(),
            &lengths.iter().map(per_length).collect::<Vec<f64>>(),
        );
        let row_terms = self.row_intercepts.map(|_| scores.col_as_slice(k).to_vec());
        scores.truncate(rows.rows(), k);
        let status = |u: &f64| if u.is_nan() { RowStatus::Undetermined } else { RowStatus::Scored };
        Ok(SolvedRows {
            statuses: scores.col_as_slice(0).iter().map(status).collect(),
            scores,
            row_terms,
        })
    }

    /// Scores dense `rows` that have been checked, by converting them and the model to the solver's units.
    fn solve_dense(
        &self,
        family: Option<Family>,
        loss: &dyn Loss,
        penalty: ScorePenalty,
        rows: &Data<'_>,
        offsets: Option<Vec<f64>>,
        context: &Context,
    ) -> SolvedRows {
        let k = self.basis.ncols();
        let is_discrete = family.is_some();
        let options = TilingOptions {
            merges_equal_rows: is_discrete,
            offsets: offsets.as_deref(),
            ..TilingOptions::new(k, self.score_ridge(penalty))
        };
        let mut tiles = Tiles::new(rows, options, context);

        let units = SolverUnits { centre: Vec::new(), scale: self.scale, degree: self.degree };
        let mut intercepts = self.intercepts.clone();
        if !is_discrete {
            tiles.standardise(&self.intercepts, self.scale, context);
            intercepts.fill(0.0);
        }
        // Only a ridge cares how the loadings are scaled.
        let divided_by =
            |divisor: f64| linalg::scale_columns(self.loadings.as_ref(), &vec![divisor.recip(); k]);
        let (loadings, to_scores) = match penalty {
            ScorePenalty::Prior(_) => (divided_by(self.scale), vec![1.0; k]),
            ScorePenalty::Objective if self.ridge > 0.0 => {
                (divided_by(self.scale.sqrt()), vec![self.scale.sqrt(); k])
            }
            ScorePenalty::Objective => {
                let lengths = self.loadings.col_iter().map(|column| column.norm_l2());
                let to_scores =
                    lengths.map(|length| if length > 0.0 { self.scale / length } else { 0.0 });
                (self.basis.clone(), to_scores.collect())
            }
        };
        // The solver's units divide a ridge by the square of the scores' unit, which under a prior is 1 and not √scale.
        let ridge = match penalty {
            ScorePenalty::Objective => self.ridge,
            ScorePenalty::Prior(ridge) => ridge / self.scale,
        };
        let problem = units.problem(&tiles, k, false, ridge, context);
        let scored = problem.score(loss, &ColumnParameters { loadings, intercepts });
        SolvedRows {
            scores: linalg::scale_columns(scored.gather(&tiles.positions).as_ref(), &to_scores),
            statuses: tiles.positions.iter().map(|&at| scored.statuses[at]).collect(),
            row_terms: offsets,
        }
    }

    /// Applies `mean` to each cell of X, and gives NaN in the rows whose scores are undetermined.
    pub(super) fn fitted_matrix(&self, solved: &SolvedRows, mean: impl Fn(f64) -> f64) -> Mat<f64> {
        let mut fitted = linalg::product(solved.scores.as_ref(), self.loadings.transpose());
        for (j, intercept) in self.intercepts.iter().enumerate() {
            for (i, x) in fitted.col_as_slice_mut(j).iter_mut().enumerate() {
                let offset = solved.row_terms.as_ref().map_or(0.0, |terms| terms[i]);
                let is_known = solved.statuses[i] != RowStatus::Undetermined;
                *x = if is_known { mean(*x + intercept + offset) } else { f64::NAN };
            }
        }
        fitted
    }

    /// Returns the same values as [`fitted_matrix`](Self::fitted_matrix) in factored form, which computes a
    /// cell when it is asked for.
    pub(super) fn fitted_factors(
        &self,
        mut solved: SolvedRows,
        mean: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Fitted {
        solved.blank_rows(|status| status == RowStatus::Undetermined);
        let known = move |x: f64| if x.is_nan() { x } else { mean(x) };
        Fitted::from_factors(
            &solved.scores,
            solved.row_terms.as_deref(),
            &self.loadings,
            &self.intercepts,
            known,
        )
    }
}
