//! The `latentkit` command.

use latentkit::cli::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> std::process::ExitCode {
    Allocator::serve_command();
    latentkit::cli::run(&latentkit::Registry::default())
}
