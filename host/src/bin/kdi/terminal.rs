//! What every subcommand shares on the terminal: messages, JSON, progress and Ctrl-C.

mod interrupt;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use interrupt::{catch_interrupt, has_hung_up};

/// Escapes control characters, so that text from a file or a device cannot drive the terminal.
pub fn printable(text: impl Display) -> String {
    let mut safe = String::new();
    for character in text.to_string().chars() {
        if character.is_control() && character != '\n' {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Standard output that drops what it is given once its reader has gone, as after `| head`. The
/// work goes on to its verdict, so a closed pipe never changes an exit code.
pub struct Stdout<W> {
    writer: Option<W>,
}

impl<W: Write> Stdout<W> {
    pub fn new(writer: W) -> Self {
        Self {
            writer: Some(writer),
        }
    }

    fn attempt<T>(
        &mut self,
        dropped: T,
        act: impl FnOnce(&mut W) -> io::Result<T>,
    ) -> io::Result<T> {
        match self.writer.as_mut().map(act) {
            Some(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.writer = None;
                IS_STDOUT_CLOSED.store(true, Ordering::Relaxed);
                Ok(dropped)
            }
            done => done.unwrap_or(Ok(dropped)),
        }
    }
}

impl<W: Write> Write for Stdout<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(bytes.len(), |writer| writer.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt((), W::flush)
    }
}

/// Standard output without its line buffer, which would search the samples for line feeds.
pub fn unbuffered_stdout() -> io::Result<File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    handle.map(File::from)
}

static IS_STDOUT_CLOSED: AtomicBool = AtomicBool::new(false);

/// Whether making more output is wasted work.
pub fn is_stdout_closed() -> bool {
    IS_STDOUT_CLOSED.load(Ordering::Relaxed)
}

/// Prints a result on stdout.
pub fn print(text: impl Display) -> io::Result<()> {
    writeln!(Stdout::new(io::stdout()), "{}", printable(text))
}

/// Prints a result on stdout as one JSON document.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(
        Stdout::new(io::stdout()),
        "{}",
        serde_json::to_string_pretty(value)?
    )?)
}

/// Prints a remark on stderr. If that fails there is nobody left to tell.
pub fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Prints something that the user should act on.
pub fn warn(text: impl Display) {
    tell(format_args!("warning: {text}"));
}

/// A bar over `total_bytes` of input, drawn only when stderr is a terminal and cleared on drop.
pub fn progress(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{wide_bar} {bytes}/{total_bytes} {eta}",
        ),
        None => (
            ProgressBar::no_length(),
            "{spinner} {bytes} {bytes_per_sec}",
        ),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are fixed");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
