//! The command line.

mod compare;
pub(crate) mod failure;
mod fit;
mod psi;
mod rank;
pub(crate) mod terminal;
mod transform;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::Catalogue;
use failure::{Failure, Outcome};

/// Does this estimator recover the latent structure as the data grows?
#[derive(Parser)]
#[command(name = "latentkit", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Fit(Box<fit::Arguments>),
    Transform(Box<transform::Arguments>),
    Rank(Box<rank::Arguments>),
    Compare(Box<compare::Arguments>),
    Psi(Box<psi::Arguments>),
}

/// Runs the command line on this process's arguments.
pub fn run() -> ExitCode {
    let (message, status) = match dispatch(Arguments::parse().command, &Catalogue::default()) {
        Ok(()) | Err(Failure::ClosedPipe) => return ExitCode::SUCCESS,
        Err(Failure::Input(message)) => (message, 2),
        Err(Failure::Other(message)) => (message, 1),
    };
    terminal::note(&format!("error: {message}"));
    ExitCode::from(status)
}

fn dispatch(command: Command, estimators: &Catalogue) -> Outcome {
    match command {
        Command::Fit(arguments) => fit::run(&arguments, estimators),
        Command::Transform(arguments) => transform::run(&arguments, estimators),
        Command::Rank(arguments) => rank::run(&arguments, estimators),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Psi(arguments) => psi::run(&arguments),
    }
}
