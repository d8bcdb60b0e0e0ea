//! `latentkit rank`

use super::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn run(_arguments: &Arguments, _estimators: &crate::Catalogue) -> Outcome {
    Err(Failure::Other("`rank` is not available in this version".to_owned()))
}
