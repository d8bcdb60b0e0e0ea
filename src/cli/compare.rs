//! `latentkit compare`

use super::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub(super) struct Arguments {}

pub(super) fn run(_arguments: &Arguments) -> Outcome {
    Err(Failure::Other("`compare` is not available in this version".to_owned()))
}
