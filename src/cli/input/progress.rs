//! A progress bar that appears only once the work has proved slow.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::Context;
use crate::cli::terminal;

const SLOW: Duration = Duration::from_secs(1);

/// Runs `work` under `context`, showing its progress as `doing`.
pub(crate) fn with_progress<T>(
    context: &Context,
    doing: &str,
    work: impl FnOnce(&Context) -> T,
) -> T {
    let bar: Arc<OnceLock<ProgressBar>> = Arc::default();
    let (shown, doing, started) = (Arc::clone(&bar), doing.to_owned(), Instant::now());
    let result = work(&context.clone().with_progress(move |progress| {
        if progress.limit > 0 && started.elapsed() > SLOW {
            let bar = shown.get_or_init(|| terminal::progress_bar(progress.limit as u64, &doing));
            bar.set_length(progress.limit as u64);
            bar.set_position(progress.iteration as u64);
        }
    }));
    if let Some(bar) = bar.get() {
        bar.finish_and_clear();
    }
    result
}
