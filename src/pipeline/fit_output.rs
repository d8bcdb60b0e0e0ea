//! The result of a fit, and the steps that follow the fit.

use latentkit_estimators::faer::Mat;
use latentkit_estimators::{
    Agreement, Context, Guess, Result, Rotation, StandardErrors, Table, TableRows, Uncertainty,
};

use super::prepared::Prepared;
use crate::model_file::Model;

/// The analyses that a request asks for after the fit.
#[derive(Clone, Copy)]
pub(super) struct Analyses {
    pub rotation: Option<Rotation>,
    pub bootstrap: Option<usize>,
    pub refits: Option<usize>,
}

/// A fitted model with its data.
///
/// It holds only what every caller needs. Scores, tables, standard errors, goodness-of-fit statistics
/// and the [report](Self::report) are computed when they are asked for.
pub struct FitOutput<'a> {
    model: Model,
    data: Prepared<'a>,
    rank_guess: Option<Guess>,
    requested: Analyses,
    uncertainty: Option<Uncertainty>,
    agreement: Option<Agreement>,
}

impl<'a> FitOutput<'a> {
    pub(super) fn new(
        model: Model,
        data: Prepared<'a>,
        rank_guess: Option<Guess>,
        requested: Analyses,
    ) -> Self {
        Self { model, data, rank_guess, requested, uncertainty: None, agreement: None }
    }

    /// Rotates the loadings and the scores, if the request asked for a rotation.
    pub fn rotate(&mut self, context: &Context) -> Result<()> {
        if let Some(rotation) = self.requested.rotation {
            self.model.rotate(rotation, &self.data, context)?;
        }
        Ok(())
    }

    /// Runs the bootstrap, if the request asked for one. Call it after [`rotate`](Self::rotate).
    pub fn resample(&mut self, context: &Context) -> Result<()> {
        if let Some(replicates) = self.requested.bootstrap {
            self.uncertainty = Some(self.model.resample(&self.data, replicates, context)?);
        }
        Ok(())
    }

    /// Fits the data again under other seeds, if the request asked for refits.
    pub fn refit(&mut self, context: &Context) -> Result<()> {
        if let Some(refits) = self.requested.refits {
            self.agreement = Some(self.model.agreement(&self.data, refits, context)?);
        }
        Ok(())
    }

    /// The model, which can be saved and can score new rows.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The data that was fitted.
    pub fn data(&self) -> &Prepared<'a> {
        &self.data
    }

    /// The rank that was guessed and why, unless it was given or equals the number of columns.
    pub fn rank_guess(&self) -> Option<&Guess> {
        self.rank_guess.as_ref()
    }

    /// The result of the bootstrap, once it has run.
    pub fn uncertainty(&self) -> Option<&Uncertainty> {
        self.uncertainty.as_ref()
    }

    /// How well the latents of the refits agree with the fit's, once they have run.
    pub fn agreement(&self) -> Option<&Agreement> {
        self.agreement.as_ref()
    }

    /// Computes the n × k scores of the fitted rows. A row that was left out is NaN.
    pub fn scores(&self, context: &Context) -> Result<Mat<f64>> {
        self.model.scores(&self.data, context)
    }

    /// The standard errors, unless the estimator or the input has none. The first call computes them, and
    /// the figures show them from then on.
    pub fn standard_errors(&self, context: &Context) -> Result<Option<&StandardErrors>> {
        Ok(self.model.compute_error_bars(&self.data, context)?.reported.as_ref())
    }

    /// Computes the tables that need the data: the estimator's own, and the bootstrap's.
    ///
    /// [`Model::matrices`] has the others.
    pub fn tables(&self, context: &Context) -> Result<Vec<Table>> {
        let mut tables = self.model.tables(&self.data, context)?;
        let Some(uncertainty) = &self.uncertainty else { return Ok(tables) };
        let stability = [("stability", uncertainty.stability())];
        tables.push(Table::new("stability", TableRows::Numbered("component"), &stability));
        if let Some((low, high)) = uncertainty.loading_intervals() {
            for (name, limits) in [("loadings_low", low), ("loadings_high", high)] {
                let headings = Table::components(self.model.rank());
                tables.push(Table::from_matrix(
                    name,
                    TableRows::Variables,
                    headings,
                    limits.to_owned(),
                ));
            }
        }
        Ok(tables)
    }

    /// Releases the data, and returns the model with the result of its bootstrap.
    pub fn into_model(self) -> (Model, Option<Uncertainty>) {
        (self.model, self.uncertainty)
    }
}
