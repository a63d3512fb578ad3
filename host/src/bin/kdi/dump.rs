//! `kdi dump`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use kdi::Progress;
use kdi::recording::Input;
use kdi::vectors::JsonLines;

use crate::{Outcome, part, terminal};

/// Print every valid frame as one line of JSON.
///
/// The keys are those of `frame` in golden_frame.json, and values are as on the wire. A recording
/// gives its samples stream and then its digital stream.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi dump vectors/capture.kdi | head -n 1")]
pub struct Args {
    /// A recording folder, a capture file, or - for standard input.
    #[arg(value_name = "FILE")]
    input: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.input)?;
    let mut lines = JsonLines::new(terminal::Stdout::new(io::stdout().lock()));
    let mut bar = part::progress_bar(&input);
    // A bar would be drawn over the frames if they too go to the terminal.
    let progress: Progress = match io::stdout().is_terminal() {
        true => &mut kdi::unwatched,
        false => &mut bar,
    };
    let report = input.survey(progress, &mut |block| {
        let mut frames = block.frames().filter(|_| !terminal::is_stdout_closed());
        frames.try_for_each(|frame| lines.write(&frame))?;
        // The next frames from a pipe may be long in coming.
        if !input.is_seekable() {
            lines.flush()?;
        }
        Ok(())
    });
    drop(bar);
    lines.flush()?;
    let report = report?;
    if report.samples().frames == 0 {
        terminal::tell("no frame was valid");
    }
    Ok(part::verdict(report.verdict))
}
