//! `kdi dump`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use kdi::recording::{Input, Reader};
use kdi::stream::Event;
use kdi::vectors::JsonLines;

use crate::{Outcome, terminal};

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
    let mut lines = JsonLines::new(io::stdout().lock());
    let (mut frames, mut damaged) = (0, false);
    for mut reader in [input.samples()?].into_iter().chain(input.digital()?) {
        let result = dump(&mut reader, &mut lines);
        lines.flush()?;
        result?;
        let counters = reader.counters();
        frames += counters.frames;
        if counters.any_damage() {
            damaged = true;
            terminal::tell(format_args!(
                "{} has gaps or damage (frames lost: {}, rejected: {}); `kdi inspect` says where",
                reader.name(),
                counters.lost_frames,
                counters.rejected.iter().sum::<u64>(),
            ));
        }
    }
    if !damaged && input.has_recorded_loss() {
        damaged = true;
        terminal::tell("frames were lost while recording; `kdi inspect` says more");
    }
    if frames == 0 {
        terminal::tell("no frame was valid");
    }
    Ok(Outcome::damaged_if(damaged || frames == 0))
}

fn dump(reader: &mut Reader, lines: &mut JsonLines<impl Write>) -> anyhow::Result<()> {
    // A bar would be drawn over the frames if they too go to the terminal.
    if !io::stdout().is_terminal() {
        let bar = terminal::progress(reader.size());
        reader.on_progress(move |read| bar.set_position(read));
    }
    while let Some(event) = reader.next_event(usize::MAX)? {
        if let Event::Frames(block) = event {
            block.frames().try_for_each(|frame| lines.write(&frame))?;
        }
    }
    // Dropping the bar clears it before anything else is said.
    reader.on_progress(|_| {});
    Ok(())
}
