//! Ends a run in good order on Ctrl-C or termination, and then lets the signal end the process.
//!
//! A shell stops a loop or a script only if the command died of the signal. An exit status, whatever
//! it is, tells the shell that the command dealt with it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

use crate::cli::terminal;

/// How long an interrupted run gets to end by itself.
const GRACE_PERIOD: Duration = Duration::from_millis(600);

/// The number of the signal that has arrived, or 0.
#[derive(Clone, Default)]
pub(super) struct Interruption(Arc<AtomicUsize>);

impl Interruption {
    /// Installs the signal handlers. The first signal sets `cancel`. A second one, or the end of the grace
    /// period, ends the process at once.
    pub(super) fn watch(cancel: &Arc<AtomicBool>) -> Self {
        let interruption = Self::default();
        for signal in [SIGINT, SIGTERM] {
            // Without a handler the signal still ends the process, and the journal still holds.
            drop(flag::register_conditional_default(signal, cancel.clone()));
            drop(flag::register_usize(signal, interruption.0.clone(), signal as usize));
            drop(flag::register(signal, cancel.clone()));
        }
        let watched = interruption.clone();
        let watchdog = move || {
            while watched.signal().is_none() {
                thread::sleep(GRACE_PERIOD / 10);
            }
            thread::sleep(GRACE_PERIOD);
            watched.end_if_signalled(None);
        };
        drop(thread::Builder::new().spawn(watchdog));
        interruption
    }

    /// The number of the signal that has arrived, if any has.
    fn signal(&self) -> Option<i32> {
        Some(self.0.load(Ordering::Relaxed) as i32).filter(|&signal| signal != 0)
    }

    /// If a signal has arrived, prints the run's own `message` or a default one, and lets the signal end the process.
    pub(super) fn end_if_signalled(&self, message: Option<&str>) {
        if let Some(signal) = self.signal() {
            let default =
                "interrupted; run the same command again to resume from the saved results";
            terminal::note(&format!("error: {}", message.unwrap_or(default)));
            drop(low_level::emulate_default_handler(signal));
        }
    }
}
