//! Prints the library's log on stderr.

use std::time::Instant;

use log::{LevelFilter, Log, Metadata, Record};

use crate::terminal;

struct Stderr {
    began: Instant,
}

/// `verbosity` is how often `-v` was given.
pub fn start(verbosity: u8) {
    log::set_max_level(match verbosity {
        0 => return,
        1 => LevelFilter::Info,
        _ => LevelFilter::Debug,
    });
    let began = Instant::now();
    log::set_logger(Box::leak(Box::new(Stderr { began }))).expect("only main sets a logger");
}

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("kdi")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let (seconds, level) = (self.began.elapsed().as_secs_f64(), record.level());
            let text = record.args().to_string().replace('\n', " ");
            terminal::tell(format_args!("[{seconds:8.3} s {level:<5}] {text}"));
        }
    }

    fn flush(&self) {}
}
