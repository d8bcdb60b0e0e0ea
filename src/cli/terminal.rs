//! Results go to standard output; progress, notes and warnings to standard error.
//!
//! Nothing uses `println!`, which panics on a closed pipe.

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use latentkit_estimators::{Context, Notice};

use super::failure::{Failure, Outcome};
use super::remedies::as_flags;

/// A progress bar appears only once the work has taken this long.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);

/// Lets `write` put results on standard output, through a buffer.
pub(crate) fn write_results(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
        _ => Failure::Other(format!("cannot write to standard output: {error}")),
    })
}

/// Prints `text` and a line end to standard output.
pub(crate) fn print(text: &str) -> Outcome {
    write_results(|out| writeln!(out, "{}", printable(text.trim_end())))
}

/// Tells the user something on standard error.
pub(crate) fn note(text: &str) {
    // With standard error gone, there is nobody left to tell.
    drop(writeln!(io::stderr(), "{}", printable(text)));
}

/// Prints a warning on standard error.
pub(crate) fn warn(text: &str) {
    note(&format!("warning: {text}"));
}

/// Replaces control characters, except newline and tab, by U+FFFD, so that a name from a user's
/// file cannot send escape sequences to the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// A bar with the time left, drawn only on a terminal. Clear it with `finish_and_clear`.
pub(crate) fn progress_bar(length: u64, message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent:>3}%  {eta} left")
        .map_or_else(|_| ProgressStyle::default_bar(), |style| style.progress_chars("=> "));
    let bar = ProgressBar::with_draw_target(Some(length), ProgressDrawTarget::stderr_with_hz(5));
    let bar = bar.with_style(style).with_message(message.to_owned());
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(500));
    }
    bar
}

/// Returns a context that prints notes and warnings on standard error, and words their advice in
/// terms of command-line flags.
pub(crate) fn context() -> Context {
    Context::default().with_wording(as_flags).with_notices(|notice| match notice {
        Notice::Warning(text) => warn(text),
        Notice::Note(text) => note(text),
        _ => {}
    })
}

/// Runs `work` under `context`, and shows a bar labelled `activity` if it takes long.
pub(crate) fn with_progress<T>(
    context: &Context,
    activity: &str,
    work: impl FnOnce(&Context) -> T,
) -> T {
    let bar: Arc<OnceLock<ProgressBar>> = Arc::default();
    let shared_bar = Arc::clone(&bar);
    let activity = activity.to_owned();
    let started = Instant::now();
    let result = work(&context.clone().with_progress(move |progress| {
        if progress.limit > 0 && started.elapsed() > PROGRESS_DELAY {
            let bar = shared_bar.get_or_init(|| progress_bar(progress.limit as u64, &activity));
            bar.set_length(progress.limit as u64);
            bar.set_position(progress.iteration as u64);
        }
    }));
    if let Some(bar) = bar.get() {
        bar.finish_and_clear();
    }
    result
}
