//! The scores of rows under a low-rank fit.

use faer::{Mat, MatRef};

use super::dense::{Loss, RowStatus, SolverUnits, Tiles, Tiling};
use super::factorisation::Factorisation;
use super::posterior::CellDistribution;
use super::regularisation::has_missing_cells;
use super::shared::ColumnParameters;
use crate::core::{Absent, Accepts, Context, Data, Error, Fitted, Offset, Result, Sparse, blocks};
use crate::likelihood::Family;
use crate::numerics::linalg;
use crate::numerics::regression::Regression;
use crate::subspace::LEAST_PIVOT;

/// A sparse table is written out for the dense solver in blocks of about so many cells.
const BLOCK_CELLS: usize = 1 << 19;

/// Rows solved under a model.
pub(super) struct Solved {
    /// Finite even in rows that have none worth showing.
    scores: Mat<f64>,
    statuses: Vec<RowStatus>,
    /// The rows' offsets, or their intercepts.
    pub terms: Option<Vec<f64>>,
}

/// What holds a row's scores in.
#[derive(Clone, Copy)]
pub(super) enum Penalty {
    /// The ridge of the objective, under which scores and loadings have the same size.
    Objective,
    /// This ridge, on scores of variance 1.
    Prior(f64),
}

impl Solved {
    /// The m × k scores, blank unless they are determined and finite.
    pub(super) fn scores(mut self) -> Mat<f64> {
        for (i, _) in self.statuses.iter().enumerate().filter(|(_, s)| **s != RowStatus::Scored) {
            self.scores.row_mut(i).fill(f64::NAN);
        }
        self.scores
    }
}

/// The rows that lack a cell, or have one of weight 0.
fn incomplete_rows(rows: &Data<'_>) -> Vec<usize> {
    let (n, d) = rows.shape();
    let mut counts = vec![0; n];
    rows.for_each_cell(&vec![true; d], |i, _, _, weight| counts[i] += usize::from(weight > 0.0));
    (0..n).filter(|&i| counts[i] < d).collect()
}

impl Factorisation {
    /// Calls `solve` with the penalty that each of the `rows` is due.
    pub(super) fn solve_shrunk(
        &self,
        rows: &Data<'_>,
        solve: impl Fn(Penalty) -> Result<Solved>,
    ) -> Result<Solved> {
        let Some(shrinkage) = &self.shrinkage else { return solve(Penalty::Objective) };
        let Some(score_ridge) = shrinkage.score_ridge else { return solve(Penalty::Objective) };
        let weight = rows.weights().map_or(1.0, |_| shrinkage.posterior.weight_unit);
        let prior = Penalty::Prior(weight * score_ridge);
        if shrinkage.covers_complete_rows {
            return solve(prior);
        }
        let mut solved = solve(Penalty::Objective)?;
        if has_missing_cells(rows) {
            let shrunk = solve(prior)?;
            for i in incomplete_rows(rows) {
                solved.scores.row_mut(i).copy_from(shrunk.scores.row(i));
                solved.statuses[i] = shrunk.statuses[i];
            }
        }
        Ok(solved)
    }

    /// The fitted values of `rows`, if posterior means have a part in them. Those are moved by `shift`.
    ///
    /// `unshrunk` gives the values of the rows that the posterior does not cover.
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
            let offsets = self.check(Some(family), rows, context)?;
            rows.permit_dense("the posterior means", 8.0, context)?;
            return Ok(Some(shrinkage.posterior.predictive_means(rows, offsets, context).into()));
        }
        self.check(None, rows, context)?;
        if rows.thin() == Some(Absent::Zero) || !shrinkage.covers_complete_rows {
            rows.permit_dense("the posterior means", 6.0, context)?;
        }
        let means = shrinkage.posterior.signal_means(rows, shift, context);
        if shrinkage.covers_complete_rows {
            return Ok(Some(means));
        }
        let mut fitted = unshrunk()?;
        for i in incomplete_rows(rows) {
            (0..rows.columns()).for_each(|j| fitted[(i, j)] = means.cell(i, j));
        }
        Ok(Some(fitted.into()))
    }

    fn ridge_of(&self, penalty: Penalty) -> f64 {
        match penalty {
            Penalty::Objective => self.ridge,
            Penalty::Prior(ridge) => ridge,
        }
    }

    /// Finds the best scores of `rows` under `loss`, which is in the solver's units. Without a `family` the noise is additive.
    pub(super) fn solve(
        &self,
        family: Option<Family>,
        loss: &dyn Loss,
        penalty: Penalty,
        rows: &Data<'_>,
        context: &Context,
    ) -> Result<Solved> {
        let offsets = self.check(family, rows, context)?;
        let Some(table) = rows.sparse() else {
            return Ok(self.solve_dense(family, loss, penalty, rows, offsets, context));
        };
        let (n, d) = rows.shape();
        let solve_block = |block: std::ops::Range<usize>| {
            context.checkpoint(block.start, n)?;
            let cells = table.write_out(block.clone());
            let own = Data::new(MatRef::from_row_major_slice(&cells, block.len(), d))?;
            let own = rows.weights().iter().try_fold(own, |own, all| {
                own.with_weights(all.subrows(block.start, block.len()))
            })?;
            let offsets = offsets.as_ref().map(|all| all[block].to_vec());
            Ok(self.solve_dense(
                family,
                loss,
                penalty,
                &own,
                offsets,
                &context.clone().with_threads(1),
            ))
        };
        let height = (BLOCK_CELLS / d).max(1).next_multiple_of(16);
        let solved = context
            .map(blocks(0..n, height), solve_block)
            .into_iter()
            .collect::<Result<Vec<Solved>>>()?;
        Ok(Solved {
            scores: Mat::from_fn(n, self.basis.ncols(), |i, a| {
                solved[i / height].scores[(i % height, a)]
            }),
            statuses: solved.into_iter().flat_map(|block| block.statuses).collect(),
            terms: offsets,
        })
    }

    /// Refuses `rows` that this fit cannot score, and returns their offsets.
    fn check(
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
        match self.column_shares.is_empty() || rows.offsets().is_some() {
            true => self.offset.resolve(rows),
            false => Ok(Some(Offset::log_totals(rows, &self.column_shares))),
        }
    }

    /// The scores of `rows` under squared error, with their intercepts if the fit has those, from their listed cells.
    pub(super) fn regress(
        &self,
        penalty: Penalty,
        rows: &Data<'_>,
        context: &Context,
    ) -> Result<Solved> {
        self.check(None, rows, context)?;
        let ridge = self.ridge_of(penalty);
        let ((d, k), table): (_, Sparse<'_>) = (self.basis.shape(), rows.listed());
        // Every column of the design has length 1, so that one threshold suits them all.
        let lengths = self.loadings.col_iter().map(|column| column.norm_l2());
        let own = self.row_intercepts.map(|own| ((d as f64).sqrt(), own.ridge));
        let (lengths, ridges): (Vec<f64>, Vec<f64>) =
            lengths.map(|length| (length, ridge)).chain(own).unzip();
        let per_length = |length: &f64| if *length > 0.0 { length.recip() } else { 0.0 };
        let penalty = |(ridge, length): (&f64, &f64)| {
            (0.5 * ridge / length.powi(2).max(f64::MIN_POSITIVE)).min(f64::MAX)
        };
        let penalties: Vec<f64> = ridges.iter().zip(&lengths).map(penalty).collect();
        let design = Mat::from_fn(d, lengths.len(), |j, a| {
            if a < k { self.basis[(j, a)] } else { lengths[a].recip() }
        });
        let lightest =
            table.weights().map_or(1.0, |all| all.iter().copied().fold(f64::INFINITY, f64::min));
        let least_pivot = if ridge > 0.0 { 0.0 } else { LEAST_PIVOT * lightest };
        let regression = Regression {
            design: design.as_ref(),
            intercepts: &self.intercepts,
            penalties: &penalties,
            least_pivot,
        };
        let solved = regression.solve(&table, context);
        let mut scores = linalg::scale_columns(
            solved.as_ref(),
            &lengths.iter().map(per_length).collect::<Vec<f64>>(),
        );
        let terms = own.map(|_| scores.col_as_slice(k).to_vec());
        scores.truncate(rows.rows(), k);
        let status = |u: &f64| if u.is_nan() { RowStatus::Undetermined } else { RowStatus::Scored };
        Ok(Solved { statuses: scores.col_as_slice(0).iter().map(status).collect(), scores, terms })
    }

    fn solve_dense(
        &self,
        family: Option<Family>,
        loss: &dyn Loss,
        penalty: Penalty,
        rows: &Data<'_>,
        offsets: Option<Vec<f64>>,
        context: &Context,
    ) -> Solved {
        let k = self.basis.ncols();
        let discrete = family.is_some();
        let tiling = Tiling {
            discrete,
            offsets: offsets.as_deref(),
            ..Tiling::new(k, self.ridge_of(penalty))
        };
        let mut tiles = Tiles::new(rows, tiling, context);

        let units = SolverUnits { centre: Vec::new(), scale: self.scale(), degree: self.degree };
        let mut intercepts = self.intercepts.clone();
        if !discrete {
            tiles.standardise(&self.intercepts, self.scale(), context);
            intercepts.fill(0.0);
        }
        // Only a ridge cares how the loadings are scaled.
        let lengths: Vec<f64> = self.loadings.col_iter().map(|column| column.norm_l2()).collect();
        let (loadings, to_scores) = if let Penalty::Prior(_) = penalty {
            (
                linalg::scale_columns(self.loadings.as_ref(), &vec![self.scale().recip(); k]),
                vec![1.0; k],
            )
        } else if self.ridge > 0.0 {
            let root = self.scale().sqrt();
            (linalg::scale_columns(self.loadings.as_ref(), &vec![root.recip(); k]), vec![root; k])
        } else {
            let per_length = |&length: &f64| if length > 0.0 { self.scale() / length } else { 0.0 };
            (self.basis.clone(), lengths.iter().map(per_length).collect())
        };
        // The solver's units divide a ridge by the square of the scores' unit, which under a prior is 1 and not √scale.
        let ridge = match penalty {
            Penalty::Objective => self.ridge,
            Penalty::Prior(ridge) => ridge / self.scale(),
        };
        let problem = units.problem(&tiles, (k, false), ridge, context);
        let scored = problem.score(loss, &ColumnParameters { loadings, intercepts });
        Solved {
            scores: linalg::scale_columns(scored.gather(&tiles.positions).as_ref(), &to_scores),
            statuses: tiles.positions.iter().map(|&at| scored.statuses[at]).collect(),
            terms: offsets,
        }
    }

    /// `mean` of each cell of X, and blanks in the rows whose scores are undetermined.
    pub(super) fn fitted(&self, solved: &Solved, mean: impl Fn(f64) -> f64) -> Mat<f64> {
        let mut fitted = linalg::product(solved.scores.as_ref(), self.loadings.transpose());
        for (j, intercept) in self.intercepts.iter().enumerate() {
            for (i, x) in fitted.col_as_slice_mut(j).iter_mut().enumerate() {
                let offset = solved.terms.as_ref().map_or(0.0, |terms| terms[i]);
                let is_known = solved.statuses[i] != RowStatus::Undetermined;
                *x = if is_known { mean(*x + intercept + offset) } else { f64::NAN };
            }
        }
        fitted
    }

    /// The same as [`fitted`](Self::fitted), a cell at a time.
    pub(super) fn factored(
        &self,
        mut solved: Solved,
        mean: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Fitted {
        for (i, _) in
            solved.statuses.iter().enumerate().filter(|(_, s)| **s == RowStatus::Undetermined)
        {
            solved.scores.row_mut(i).fill(f64::NAN);
        }
        let known = move |x: f64| if x.is_nan() { x } else { mean(x) };
        Fitted::factored(
            (&solved.scores, solved.terms.as_deref()),
            (&self.loadings, &self.intercepts),
            known,
        )
    }
}
