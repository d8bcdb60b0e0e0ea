//! An outside program that answers requests on its standard input, and never outlives the run.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use latentkit_estimators::memory::{available, bytes_text};

/// An answer may take this many bytes for each number that was asked for, and this many beside.
const ANSWER_BYTES: (usize, usize) = (400, 1 << 22);

/// Bytes kept from the end of the program's standard error.
const ERROR_TAIL: usize = 600;

/// How often a wait looks for a cancellation.
const GLANCE: Duration = Duration::from_millis(50);

/// How long a program that closed its output gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(500);

pub(super) struct Worker {
    child: Child,
    input: Option<ChildStdin>,
    /// Its output, in the pieces that it was read in.
    output: Receiver<Vec<u8>>,
    /// What has been read beyond the last whole line.
    unread: Vec<u8>,
    errors: Arc<Mutex<Vec<u8>>>,
    error_reader: thread::JoinHandle<()>,
    killed: bool,
    /// Its output, which is locked from when the forwarding thread reads until it has passed that on.
    source: Arc<Mutex<Option<ChildStdout>>>,
}

impl Worker {
    /// Starts `command`, with no shell, in `folder`.
    pub(super) fn start(command: &[String], folder: Option<&Path>) -> io::Result<Self> {
        let program = Path::new(&command[0]);
        // A relative path is meant from the study file; a bare name is looked up as usual.
        let from_folder =
            folder.filter(|_| program.components().count() > 1).map(|folder| folder.join(program));
        let mut process = Command::new(from_folder.as_deref().unwrap_or(program));
        process
            .args(&command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if let Some(folder) = folder {
            process.current_dir(folder);
        }
        // The study already runs a worker on each core.
        for variable in
            ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
        {
            process.env(variable, "1");
        }
        tie_to_this_process(&mut process);
        let mut child = process.spawn()?;

        let (sender, pieces) = sync_channel(16);
        let errors = Arc::<Mutex<Vec<u8>>>::default();
        let (input, output, error_output, tail) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take(), errors.clone());
        let source = Arc::new(Mutex::new(output));
        let forwarded = source.clone();
        let readers =
            thread::Builder::new().spawn(move || forward(&forwarded, &sender)).and_then(|_| {
                thread::Builder::new().spawn(move || {
                    if let Some(output) = error_output {
                        keep_tail(output, &tail);
                    }
                })
            });
        let error_reader =
            readers.inspect_err(|_| drop(child.kill().and_then(|()| child.wait())))?;
        Ok(Self {
            child,
            input,
            output: pieces,
            unread: Vec::new(),
            errors,
            error_reader,
            killed: false,
            source,
        })
    }

    /// Sends a request for this many `numbers`, and returns the lines of the answer before `end`. After an error the worker is dead.
    pub(super) fn ask(
        &mut self,
        request: &(dyn Fn(&mut dyn Write) -> io::Result<()> + Sync),
        numbers: usize,
        timeout: Duration,
        cancel: &AtomicBool,
    ) -> Result<Vec<String>, String> {
        let input = self.input.take().ok_or("the program is not running")?;
        thread::scope(|scope| {
            // On its own thread, since a program that does not read would block the write past any timeout.
            let writer = thread::Builder::new().spawn_scoped(scope, move || {
                let mut writer = BufWriter::with_capacity(1 << 16, input);
                request(&mut writer).ok().and_then(|()| writer.into_inner().ok())
            });
            let writer = writer.map_err(|error| format!("cannot start a thread: {error}"))?;
            let deadline = Instant::now() + timeout;
            let answer = self.listen(
                ANSWER_BYTES.0.saturating_mul(numbers).min(if numbers > 1 << 20 {
                    available() as usize / 8
                } else {
                    usize::MAX
                }) + ANSWER_BYTES.1,
                (deadline, timeout),
                cancel,
            );
            while answer.is_ok()
                && !writer.is_finished()
                && Instant::now() < deadline
                && !cancel.load(Ordering::Relaxed)
            {
                thread::sleep(Duration::from_micros(50));
            }
            if answer.is_err() || !writer.is_finished() {
                self.kill();
            }
            self.input = writer.join().ok().flatten();
            answer.and_then(|lines| {
                if self.input.is_some() {
                    Ok(lines)
                } else {
                    Err("the program answered without reading the whole request".to_owned())
                }
            })
        })
    }

    /// Whether the program has printed anything but blanks that is not yet taken, or does so within `patience`.
    pub(super) fn has_spoken(&mut self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        loop {
            let is_idle = cfg!(not(unix))
                || self
                    .source
                    .try_lock()
                    .is_ok_and(|output| output.iter().all(|output| waiting(output) == 0));
            let wait = if is_idle {
                deadline.saturating_duration_since(Instant::now())
            } else {
                Duration::from_micros(100)
            };
            match self.output.recv_timeout(wait) {
                _ if !self.unread.trim_ascii().is_empty() => return true,
                Ok(piece) => self.unread.extend(piece),
                Err(RecvTimeoutError::Timeout) if !is_idle => {}
                Err(_) => return false,
            }
        }
    }

    /// Sends the first line of a request, and refuses any output from before the program reads it.
    ///
    /// A program reads on only when it has printed all that it had to say, so what comes later answers this request.
    pub(super) fn open_request(
        &mut self,
        kind: &str,
        timeout: Duration,
        cancel: &AtomicBool,
    ) -> Result<(), String> {
        let deadline = Instant::now() + timeout;
        // If this fails the program has ended, which the rest of the request reports.
        drop(self.input.as_mut().map(|input| input.write_all(format!("{kind}\n").as_bytes())));
        while self.input.iter().any(|input| waiting(input) > 0)
            && Instant::now() < deadline
            && !cancel.load(Ordering::Relaxed)
            && !self.error_reader.is_finished()
            && !self.has_spoken(Duration::from_micros(100))
        {}
        if self.has_spoken(Duration::ZERO) {
            Err("malformed answer: the program printed a stray answer before this request"
                .to_owned())
        } else {
            Ok(())
        }
    }

    /// The lines up to `end`, which may take `most` bytes in all.
    fn listen(
        &mut self,
        most: usize,
        (deadline, timeout): (Instant, Duration),
        cancel: &AtomicBool,
    ) -> Result<Vec<String>, String> {
        let (mut answer, mut taken, mut searched) = (Vec::new(), 0, 0);
        loop {
            if let Some(at) = self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=searched + at).collect();
                (taken, searched) = (taken + line.len(), 0);
                match String::from_utf8_lossy(&line).trim() {
                    "end" => return Ok(answer),
                    "" => {}
                    line => answer.push(line.to_owned()),
                }
                continue;
            }
            searched = self.unread.len();
            if cancel.load(Ordering::Relaxed) {
                return Err("cancelled".to_owned());
            } else if Instant::now() >= deadline {
                return Err(format!("timeout: no answer within {} s", timeout.as_secs_f64()));
            } else if taken + searched > most {
                return Err(format!(
                    "malformed answer: it is over {}, far more than was asked for",
                    bytes_text(most as f64)
                ));
            }
            match self.output.recv_timeout(GLANCE) {
                Ok(piece) => self.unread.extend(piece),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(self.crash_message()),
            }
        }
    }

    /// How the program ended, and the last thing it wrote to standard error.
    fn crash_message(&mut self) -> String {
        let patience = Instant::now() + LAST_WORDS;
        while !self.error_reader.is_finished() && Instant::now() < patience {
            thread::sleep(Duration::from_millis(1));
        }
        self.kill();
        let status =
            self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let errors =
            String::from_utf8_lossy(&self.errors.lock().unwrap_or_else(PoisonError::into_inner))
                .into_owned();
        let lines: Vec<&str> =
            errors.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        format!(
            "the program crashed ({status}): {}",
            lines[lines.len().saturating_sub(3)..].join(" | ")
        )
    }

    /// Ends the program and whatever it started. Only once: after the wait, its id may be another's.
    fn kill(&mut self) {
        if std::mem::replace(&mut self.killed, true) {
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
        // Closed input tells the program to finish, and it gets a moment to tidy up.
        if self.input.take().is_some() {
            drop(self.output.recv_timeout(LAST_WORDS));
        }
        self.kill();
    }
}

/// Passes on what the program prints. It waits without the lock, so that [`Worker::has_spoken`] need not.
fn forward(source: &Mutex<Option<ChildStdout>>, sender: &SyncSender<Vec<u8>>) {
    let (lock, mut buffer) =
        (|| source.lock().unwrap_or_else(PoisonError::into_inner), vec![0; 1 << 16]);
    #[cfg(unix)]
    let Some(Ok(watched)) =
        lock().as_ref().map(|output| std::os::fd::AsFd::as_fd(output).try_clone_to_owned())
    else {
        return;
    };
    loop {
        #[cfg(unix)]
        while rustix::event::poll(
            &mut [rustix::event::PollFd::new(&watched, rustix::event::PollFlags::IN)],
            None,
        ) == Err(rustix::io::Errno::INTR)
        {}
        let mut output = lock();
        match output.as_mut().map(|output| output.read(&mut buffer)) {
            Some(Ok(count @ 1..)) if sender.send(buffer[..count].to_vec()).is_ok() => {}
            _ => return,
        }
    }
}

/// The bytes that wait in a pipe, or 0 where the system does not say.
#[cfg(unix)]
fn waiting(pipe: &impl std::os::fd::AsFd) -> u64 {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0)
}

#[cfg(not(unix))]
fn waiting<T>(_: &T) -> u64 {
    0
}

fn keep_tail(mut output: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = output.read(&mut buffer) {
        let mut tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend_from_slice(&buffer[..count]);
        let surplus = tail.len().saturating_sub(ERROR_TAIL);
        tail.drain(..surplus);
    }
}

/// Gives the program a process group to be killed by, and on Linux has it die with this process.
#[cfg(unix)]
#[allow(
    unsafe_code,
    reason = "only the kernel can end a hung child after `kill -9`, and it must be asked between fork and exec"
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
