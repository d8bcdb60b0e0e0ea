//! The process of an outside program, which answers requests on its standard input and never outlives the run.
//!
//! One thread forwards its standard output and another keeps the end of its standard error, so that
//! the program never blocks on a full pipe and every wait can have a deadline.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use latentkit_estimators::memory::{available, bytes_text};

/// An answer may take this many bytes for each number that was asked for. No f64 prints longer.
const BYTES_PER_NUMBER: usize = 400;

/// An answer may take this many bytes beside its numbers.
const EXTRA_ANSWER_BYTES: usize = 1 << 22;

/// An answer of more numbers than this is also limited to an eighth of the available memory.
const LARGE_ANSWER_NUMBERS: usize = 1 << 20;

const PIPE_BUFFER_BYTES: usize = 1 << 16;

/// The chunks of output that may wait to be received, before the program is made to wait too.
const QUEUED_CHUNKS: usize = 16;

/// The bytes that are kept from the end of the standard error, and the lines of them that a crash reports.
const STDERR_TAIL_BYTES: usize = 600;
const STDERR_TAIL_LINES: usize = 3;

/// How often a wait for an answer looks for a cancellation.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How often a wait looks at a pipe or a thread that should be ready almost at once.
const SHORT_POLL_INTERVAL: Duration = Duration::from_micros(100);

/// How long a program that is ending gets to write its last output.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// These are set to 1, since the study already runs a worker on each core.
const THREAD_VARIABLES: [&str; 4] =
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"];

/// Ends a wait when its time is up or the run is cancelled.
pub(super) struct Deadline<'a> {
    started: Instant,
    timeout: Duration,
    cancel: &'a AtomicBool,
}

impl<'a> Deadline<'a> {
    pub(super) fn after(timeout: Duration, cancel: &'a AtomicBool) -> Self {
        Self { started: Instant::now(), timeout, cancel }
    }

    /// Fails, with the reason, if the wait must end.
    fn check(&self) -> Result<(), String> {
        if self.cancel.load(Ordering::Relaxed) {
            Err("cancelled".to_owned())
        } else if self.started.elapsed() >= self.timeout {
            Err(format!("timeout: no answer within {} s", self.timeout.as_secs_f64()))
        } else {
            Ok(())
        }
    }
}

pub(super) struct Worker {
    child: Child,
    stdin: Option<ChildStdin>,
    /// The forwarding thread holds this lock from when it reads a chunk until it has sent it.
    stdout: Arc<Mutex<Option<ChildStdout>>>,
    /// The standard output, in the chunks that it was read in.
    chunks: Receiver<Vec<u8>>,
    /// The output that has been received, and not yet taken as a line.
    buffer: Vec<u8>,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    /// This thread finishes when the program closes its standard error, which shows that it has ended.
    stderr_reader: thread::JoinHandle<()>,
    is_killed: bool,
}

impl Worker {
    /// Starts `command`, with no shell, in `folder`. A relative path to the program is taken from
    /// `folder`, and each of [`THREAD_VARIABLES`] is set to 1. Two threads are started, which
    /// forward the program's output and keep the end of its standard error.
    pub(super) fn start(command: &[String], folder: Option<&Path>) -> io::Result<Self> {
        let program = Path::new(&command[0]);
        // A relative path is meant from the study file. A bare name is looked up as usual.
        let mut process = match folder {
            Some(folder) if program.components().count() > 1 => Command::new(folder.join(program)),
            _ => Command::new(program),
        };
        process.args(&command[1..]).envs(THREAD_VARIABLES.map(|name| (name, "1")));
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = folder {
            process.current_dir(folder);
        }
        tie_to_this_process(&mut process);
        let mut child = process.spawn()?;

        let (sender, chunks) = sync_channel(QUEUED_CHUNKS);
        let stdout = Arc::new(Mutex::new(child.stdout.take()));
        let shared_stdout = stdout.clone();
        let forward = move || forward_output(&shared_stdout, &sender);
        let stderr = child.stderr.take();
        let stderr_tail = Arc::<Mutex<Vec<u8>>>::default();
        let shared_tail = stderr_tail.clone();
        let read_stderr = move || {
            if let Some(stderr) = stderr {
                keep_tail(stderr, &shared_tail);
            }
        };
        let stderr_reader = thread::Builder::new()
            .spawn(forward)
            .and_then(|_| thread::Builder::new().spawn(read_stderr))
            .inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))?;
        let stdin = child.stdin.take();
        Ok(Self {
            child,
            stdin,
            stdout,
            chunks,
            buffer: Vec::new(),
            stderr_tail,
            stderr_reader,
            is_killed: false,
        })
    }

    /// Sends the first line of a request, and waits until the program has read it, has printed
    /// something or has ended, or until the `deadline`.
    ///
    /// A program reads a new request only after it has finished printing its previous answer. So
    /// any output that is pending after this call is stray, and any that comes later answers this
    /// request.
    pub(super) fn send_first_line(&mut self, line: &str, deadline: &Deadline<'_>) {
        if let Some(stdin) = &mut self.stdin {
            // If this fails the program has ended, which the rest of the request reports.
            drop(stdin.write_all(format!("{line}\n").as_bytes()));
        }
        while self.stdin.as_ref().is_some_and(|stdin| bytes_in_pipe(stdin) > 0)
            && deadline.check().is_ok()
            && !self.stderr_reader.is_finished()
            && !self.has_pending_output(SHORT_POLL_INTERVAL)
        {}
    }

    /// Writes a request with `write`, and returns the lines of the answer before `end`. `expected_numbers`
    /// bounds the size of the answer. After an error the worker is dead.
    pub(super) fn exchange(
        &mut self,
        write: &(dyn Fn(&mut dyn Write) -> io::Result<()> + Sync),
        expected_numbers: usize,
        deadline: &Deadline<'_>,
    ) -> Result<Vec<String>, String> {
        let stdin = self.stdin.take().ok_or("the program is not running")?;
        thread::scope(|scope| {
            // The request has its own thread, since a program that does not read would block the write past any timeout.
            let writer = thread::Builder::new().spawn_scoped(scope, move || {
                let mut writer = BufWriter::with_capacity(PIPE_BUFFER_BYTES, stdin);
                write(&mut writer).ok()?;
                writer.into_inner().ok()
            });
            let writer = writer.map_err(|error| format!("cannot start a thread: {error}"))?;
            let answer = self.read_answer(max_answer_bytes(expected_numbers), deadline);
            while answer.is_ok() && !writer.is_finished() && deadline.check().is_ok() {
                thread::sleep(SHORT_POLL_INTERVAL / 2);
            }
            if answer.is_err() || !writer.is_finished() {
                self.kill();
            }
            self.stdin = writer.join().ok().flatten();
            if answer.is_ok() && self.stdin.is_none() {
                return Err("the program answered without reading the whole request".to_owned());
            }
            answer
        })
    }

    /// Whether the program has unread output other than whitespace, or prints some within `wait`.
    /// The output stays in the buffer.
    pub(super) fn has_pending_output(&mut self, wait: Duration) -> bool {
        let end = Instant::now() + wait;
        loop {
            // Output that is still in the pipe, or with the forwarding thread, is waited for past the end.
            let is_drained = cfg!(not(unix))
                || self.stdout.try_lock().is_ok_and(|stdout| {
                    stdout.as_ref().is_none_or(|pipe| bytes_in_pipe(pipe) == 0)
                });
            let timeout = if is_drained {
                end.saturating_duration_since(Instant::now())
            } else {
                SHORT_POLL_INTERVAL
            };
            match self.chunks.recv_timeout(timeout) {
                _ if !self.buffer.trim_ascii().is_empty() => return true,
                Ok(chunk) => self.buffer.extend(chunk),
                Err(RecvTimeoutError::Timeout) if !is_drained => {}
                Err(_) => return false,
            }
        }
    }

    /// Reads the lines up to `end`, without the blank ones. They may take `max_bytes` in all.
    fn read_answer(
        &mut self,
        max_bytes: usize,
        deadline: &Deadline<'_>,
    ) -> Result<Vec<String>, String> {
        let mut lines = Vec::new();
        let mut bytes_taken = 0;
        // The buffer is known to have no line break before this position.
        let mut searched = 0;
        loop {
            while let Some(offset) = self.buffer[searched..].iter().position(|&byte| byte == b'\n')
            {
                let line: Vec<u8> = self.buffer.drain(..=searched + offset).collect();
                bytes_taken += line.len();
                searched = 0;
                match String::from_utf8_lossy(&line).trim() {
                    "end" => return Ok(lines),
                    "" => {}
                    line => lines.push(line.to_owned()),
                }
            }
            searched = self.buffer.len();
            deadline.check()?;
            if bytes_taken + self.buffer.len() > max_bytes {
                let limit = bytes_text(max_bytes as f64);
                return Err(format!(
                    "malformed answer: it is over {limit}, far more than was asked for"
                ));
            }
            match self.chunks.recv_timeout(CANCEL_POLL_INTERVAL) {
                Ok(chunk) => self.buffer.extend(chunk),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.crash_message()),
            }
        }
    }

    /// Ends a program that has closed its output, and reports its exit status and the end of its standard error.
    fn crash_message(&mut self) -> String {
        let end = Instant::now() + EXIT_GRACE;
        while !self.stderr_reader.is_finished() && Instant::now() < end {
            thread::sleep(Duration::from_millis(1));
        }
        self.kill();
        let status =
            self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let tail = self.stderr_tail.lock().unwrap_or_else(PoisonError::into_inner);
        let tail = String::from_utf8_lossy(&tail);
        let lines: Vec<&str> =
            tail.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last_lines = lines[lines.len().saturating_sub(STDERR_TAIL_LINES)..].join(" | ");
        format!("the program crashed ({status}): {last_lines}")
    }

    /// Kills the program and whatever it started. It does so only once, since after the wait the process
    /// id may be another's.
    fn kill(&mut self) {
        if std::mem::replace(&mut self.is_killed, true) {
            return;
        }
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::KILL,
        );
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Closing the input tells the program to finish, and it gets a moment to do so.
        if self.stdin.take().is_some() {
            drop(self.chunks.recv_timeout(EXIT_GRACE));
        }
        self.kill();
    }
}

/// The size limit of an answer: `BYTES_PER_NUMBER` for each expected number, plus
/// `EXTRA_ANSWER_BYTES`. Above `LARGE_ANSWER_NUMBERS` numbers, the first term is capped at an
/// eighth of the available memory.
fn max_answer_bytes(expected_numbers: usize) -> usize {
    let mut bytes = BYTES_PER_NUMBER.saturating_mul(expected_numbers);
    if expected_numbers > LARGE_ANSWER_NUMBERS {
        bytes = bytes.min(available() as usize / 8);
    }
    bytes + EXTRA_ANSWER_BYTES
}

/// Sends the program's output to `sender` until it ends. It waits for output without holding the lock,
/// so that [`Worker::has_pending_output`] can tell when nothing is in transit.
fn forward_output(stdout: &Mutex<Option<ChildStdout>>, sender: &SyncSender<Vec<u8>>) {
    let lock = || stdout.lock().unwrap_or_else(PoisonError::into_inner);
    let mut buffer = vec![0; PIPE_BUFFER_BYTES];
    #[cfg(unix)]
    let Some(Ok(descriptor)) =
        lock().as_ref().map(|pipe| std::os::fd::AsFd::as_fd(pipe).try_clone_to_owned())
    else {
        return;
    };
    loop {
        #[cfg(unix)]
        wait_until_readable(&descriptor);
        let mut pipe = lock();
        match pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) if sender.send(buffer[..count].to_vec()).is_ok() => {}
            _ => return,
        }
    }
}

#[cfg(unix)]
fn wait_until_readable(pipe: &impl std::os::fd::AsFd) {
    use rustix::event::{PollFd, PollFlags, poll};
    while poll(&mut [PollFd::new(pipe, PollFlags::IN)], None) == Err(rustix::io::Errno::INTR) {}
}

/// The number of unread bytes in a pipe, or 0 where the system does not say.
#[cfg(unix)]
fn bytes_in_pipe(pipe: &impl std::os::fd::AsFd) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

#[cfg(not(unix))]
fn bytes_in_pipe<T>(_: &T) -> u64 {
    0
}

/// Reads `stream` to its end, and keeps its last bytes in `tail`.
fn keep_tail(mut stream: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stream.read(&mut buffer) {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(&buffer[..count]);
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
    }
}

/// Puts the program in its own process group, so that it can be killed with its children. On Linux
/// the kernel also kills it when the thread that started it ends.
#[cfg(unix)]
#[allow(
    unsafe_code,
    reason = "only the kernel can end a hung child after `kill -9`, and it must be asked between \
              fork and exec"
)]
fn tie_to_this_process(process: &mut Command) {
    use std::os::unix::process::CommandExt;
    process.process_group(0);
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        process.pre_exec(|| {
            Ok(rustix::process::set_parent_process_death_signal(Some(
                rustix::process::Signal::KILL,
            ))?)
        });
    }
}

#[cfg(not(unix))]
fn tie_to_this_process(_process: &mut Command) {}
