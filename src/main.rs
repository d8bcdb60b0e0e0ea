//! The `latentkit` command.

fn main() -> std::process::ExitCode {
    latentkit::cli::run(&latentkit::Registry::default())
}
