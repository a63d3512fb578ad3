//! `kdi compress` and `kdi decompress`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use indicatif::DecimalBytes;
use kdi::recording::{self, Input, Sizes};

use crate::{Outcome, part, terminal};

/// Compress a recording or a capture without loss. Every command reads the result.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  kdi compress my-recording smaller\n  kdi compress --replace my-recording"
)]
pub struct CompressArgs {
    /// A recording folder, a capture file, or - for standard input.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A new folder or file, or - to write a capture to standard output.
    #[arg(value_name = "OUT", required_unless_present = "replace")]
    output: Option<PathBuf>,
    /// Compress a recording in its own folder. The original goes once the result has been compared.
    #[arg(long, conflicts_with = "output")]
    replace: bool,
}

/// Give back the plain frames of a compressed recording or capture.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi decompress smaller my-recording")]
pub struct DecompressArgs {
    /// A recording folder, a capture file, or - for standard input.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// A new folder or file, or - to write a capture to standard output.
    #[arg(value_name = "OUT")]
    output: PathBuf,
}

pub fn compress(args: CompressArgs) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.input)?;
    let sizes = match &args.output {
        None => recording::compress_in_place(&input, &mut part::progress(&input)?)?,
        Some(path) if path == Path::new("-") => {
            recording::compress_to_writer(&input, stdout()?, &mut part::progress_bar(&input))?
        }
        Some(path) => recording::compress(&input, path, &mut part::progress(&input)?)?,
    };
    Ok(tell(sizes))
}

pub fn decompress(args: DecompressArgs) -> anyhow::Result<Outcome> {
    let input = Input::open(&args.input)?;
    let sizes = match args.output == Path::new("-") {
        true => {
            recording::decompress_to_writer(&input, stdout()?, &mut part::progress_bar(&input))?
        }
        false => recording::decompress(&input, &args.output, &mut part::progress(&input)?)?,
    };
    Ok(tell(sizes))
}

fn stdout() -> anyhow::Result<impl io::Write + Send> {
    anyhow::ensure!(
        !io::stdout().is_terminal(),
        "these bytes would garble the terminal: redirect them, or name a file"
    );
    Ok(terminal::Stdout::new(terminal::unbuffered_stdout()?))
}

fn tell(sizes: Sizes) -> Outcome {
    terminal::tell(format_args!(
        "{} plain, {} compressed: {:.2} to 1.",
        DecimalBytes(sizes.plain_bytes),
        DecimalBytes(sizes.compressed_bytes),
        sizes.plain_bytes as f64 / sizes.compressed_bytes.max(1) as f64
    ));
    if sizes.lost_bytes > 0 {
        terminal::tell(format_args!(
            "{} of plain bytes are lost, because the input is damaged or cut short. \
             `kdi inspect` says where.",
            DecimalBytes(sizes.lost_bytes)
        ));
    }
    Outcome::damaged_if(sizes.lost_bytes > 0)
}
