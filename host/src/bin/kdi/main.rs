//! The `kdi` command: one module a subcommand, each a thin layer over the library.

mod beside;
mod cmd;
mod compress;
mod conform;
mod device_args;
mod doctor;
mod dump;
mod export;
mod flash;
mod info;
mod inspect;
mod list;
mod logging;
mod mark;
mod meta;
#[cfg(feature = "lsl")]
mod outlet;
mod part;
mod plot;
mod record;
mod setup_args;
#[cfg(feature = "sim")]
mod sim;
mod spikes;
mod terminal;
mod verify;
#[cfg(feature = "view")]
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Record, inspect and export data from Keyvast's neural acquisition instrument.
#[derive(Parser)]
#[command(
    name = "kdi",
    version,
    after_help = "Exit codes: 0 clean, 1 error, 2 usage, 3 finished but data was lost or damaged."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log binding, retries, stalls and loss on stderr. Twice adds each command.
    #[arg(long, short, global = true, action = clap::ArgAction::Count, display_order = 1000)]
    verbose: u8,
}

#[derive(clap::Subcommand)]
enum Command {
    Record(record::Args),
    #[cfg(feature = "view")]
    View(view::Args),
    Mark(mark::MarkArgs),
    Stop(mark::StopArgs),
    Meta(meta::Args),
    Inspect(inspect::Args),
    Export(export::Args),
    Plot(plot::Args),
    Spikes(spikes::Args),
    Compress(compress::CompressArgs),
    Decompress(compress::DecompressArgs),
    Dump(dump::Args),
    List(list::Args),
    Info(info::Args),
    Cmd(cmd::Args),
    Doctor(doctor::Args),
    Flash(flash::Args),
    Verify(verify::Args),
    Conform(conform::Args),
    #[cfg(feature = "sim")]
    Sim(sim::Args),
    /// Print a completion script for a shell.
    #[command(
        after_help = "Example:\n  kdi completions bash > ~/.local/share/bash-completion/completions/kdi"
    )]
    Completions {
        /// The shell that will load the script.
        shell: clap_complete::Shell,
    },
}

/// How a subcommand that ran to its end found the data.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Clean,
    Damaged,
}

impl Outcome {
    fn damaged_if(damaged: bool) -> Self {
        if damaged { Self::Damaged } else { Self::Clean }
    }
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Record(args) => record::run(args),
        #[cfg(feature = "view")]
        Command::View(args) => view::run(args),
        Command::Mark(args) => mark::mark(args),
        Command::Stop(args) => mark::stop(args),
        Command::Meta(args) => meta::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Export(args) => export::run(args),
        Command::Plot(args) => plot::run(args),
        Command::Spikes(args) => spikes::run(args),
        Command::Compress(args) => compress::compress(args),
        Command::Decompress(args) => compress::decompress(args),
        Command::Dump(args) => dump::run(args),
        Command::List(args) => list::run(args),
        Command::Info(args) => info::run(args),
        Command::Cmd(args) => cmd::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Flash(args) => flash::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Conform(args) => conform::run(args),
        #[cfg(feature = "sim")]
        Command::Sim(args) => sim::run(args),
        Command::Completions { shell } => {
            // The generator panics on a failed write, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kdi", &mut script);
            terminal::Stdout::new(io::stdout()).write_all(&script)?;
            Ok(Outcome::Clean)
        }
    }
}

/// With its signal blocked, a limit on the size of files is a failed write like any other. Threads
/// inherit that, so it must come first.
fn survive_file_size_limit() {
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::from(nix::sys::signal::SIGXFSZ).thread_block();
}

fn main() -> ExitCode {
    survive_file_size_limit();
    let cli = Cli::parse();
    logging::start(cli.verbose);
    match run(cli.command) {
        Ok(Outcome::Clean) => ExitCode::SUCCESS,
        Ok(Outcome::Damaged) => ExitCode::from(3),
        Err(error) => {
            terminal::tell(format_args!("kdi: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
