//! The `latentkit` command.

/// A study takes and frees a large matrix in every replicate. The system allocator pays the kernel for
/// each of its pages anew, which was a quarter of a study's time; this one keeps them.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    latentkit::cli::run(&latentkit::Registry::default())
}
