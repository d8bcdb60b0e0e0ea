//! The command line, which a crate with its own estimators or data models can offer too.

mod allocator;
mod compare;
mod describe;
mod failure;
mod fit;
mod flags;
mod psi;
mod rank;
mod remedies;
mod simulate;
mod study;
mod terminal;
mod transform;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use latentkit_studies::Registry;

#[doc(hidden)]
pub use allocator::Allocator;
use failure::{Failure, Outcome};

/// Does this estimator recover the latent structure as the data grows?
#[derive(Parser)]
#[command(name = "latentkit", version, max_term_width = 100)]
#[command(after_help = "Examples:
  latentkit study list
  latentkit study run unequal-noise
  latentkit fit variance-ignoring survey.csv --rank 3 --rotate oblimin

The exit status is 0 on success (even with warnings), 2 for invalid arguments or input, and 1 for any other failure.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Plan, run and report simulation studies
    #[command(subcommand)]
    Study(study::Command),
    Simulate(simulate::Arguments),
    /// List the estimators, or show the assumptions, accepted data and settings of one
    #[command(
        after_help = "Examples:\n  latentkit estimators\n  latentkit estimators variance-ignoring"
    )]
    Estimators {
        /// The estimator to describe in full. Without it, all estimators are listed
        name: Option<String>,
    },
    /// List the data models that a study can simulate from, or show the parameters of one
    #[command(after_help = "Examples:\n  latentkit models\n  latentkit models low-rank")]
    Models {
        /// The data model to describe in full. Without it, all data models are listed
        name: Option<String>,
    },
    Fit(Box<fit::Arguments>),
    Transform(Box<transform::Arguments>),
    Rank(Box<rank::Arguments>),
    Compare(Box<compare::Arguments>),
    Psi(Box<psi::Arguments>),
    /// Print a script that enables tab completion in a shell
    #[command(
        after_help = "Examples:\n  source <(latentkit completions bash)\n  latentkit completions fish > ~/.config/fish/completions/latentkit.fish"
    )]
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

/// Runs the command line on this process's arguments, with the estimators and data models of `registry`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     latentkit::cli::run(&latentkit::Registry::default())
/// }
/// ```
pub fn run(registry: &Registry) -> ExitCode {
    ExitCode::from(execute(Arguments::parse().command, registry, &[]))
}

/// Runs the command line on these `arguments` inside another program, and returns the exit status.
///
/// `launcher` is the command that starts that program, which Slurm's scripts call. Help and a mistake in the arguments end the process.
#[doc(hidden)]
pub fn run_as(launcher: &[String], arguments: Vec<OsString>, registry: &Registry) -> u8 {
    Allocator::serve_command();
    let parsed = Arguments::parse_from(["latentkit".into()].into_iter().chain(arguments));
    execute(parsed.command, registry, launcher)
}

/// Runs `command`, prints any error, and returns the exit status. `launcher` is as in [`run_as`],
/// and is empty if this program is the executable itself.
fn execute(command: Command, registry: &Registry, launcher: &[String]) -> u8 {
    let (message, status) = match dispatch(command, registry, launcher) {
        Ok(()) | Err(Failure::ClosedPipe) => return 0,
        Err(Failure::Input(message)) => (message, 2),
        Err(Failure::Other(message)) => (message, 1),
    };
    terminal::note(&format!("error: {message}"));
    status
}

/// Runs the subcommand that `command` names. `launcher` is as in [`execute`].
fn dispatch(command: Command, registry: &Registry, launcher: &[String]) -> Outcome {
    let estimators = registry.estimators();
    match command {
        Command::Study(command) => study::run(command, registry, launcher),
        Command::Simulate(arguments) => simulate::run(&arguments, registry),
        Command::Estimators { name } => describe::estimators(name.as_deref(), estimators),
        Command::Models { name } => describe::models(name.as_deref(), registry),
        Command::Fit(arguments) => fit::run(&arguments, estimators),
        Command::Transform(arguments) => transform::run(&arguments, estimators),
        Command::Rank(arguments) => rank::run(&arguments, estimators),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Psi(arguments) => psi::run(&arguments),
        Command::Completions { shell } => {
            // The script goes into memory first, since the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "latentkit", &mut script);
            terminal::write_results(|out| out.write_all(&script))
        }
    }
}
