//! `latentkit fit`

use super::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn run(_arguments: &Arguments, _estimators: &crate::Catalogue) -> Outcome {
    Err(Failure::Other("`fit` is not available in this version".to_owned()))
}
