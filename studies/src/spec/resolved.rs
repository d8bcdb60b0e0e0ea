//! A design, with the live objects that carry it out.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use latentkit_estimators::{Accepts, Estimator, Settings};

use crate::design::Design;
use crate::models::DataModel;

/// An outside estimator, as the study file describes it.
#[derive(Clone)]
pub(crate) struct CommandSpec {
    pub id: String,
    pub command: Vec<String>,
    pub folder: Option<PathBuf>,
    pub timeout: Duration,
    pub accepts: Accepts,
    pub settings: Settings,
}

/// What makes an arm's fits.
#[derive(Clone)]
pub(crate) enum Fitter {
    Linked(Arc<dyn Estimator>),
    Command(CommandSpec),
}

/// The live objects behind one cell of the design.
pub(crate) struct Parts {
    pub model: Arc<dyn DataModel>,
    pub fitters: Vec<Fitter>,
}

pub(crate) struct Resolved {
    pub design: Design,
    /// One for each cell.
    pub parts: Vec<Parts>,
    pub reference: Option<Fitter>,
}
