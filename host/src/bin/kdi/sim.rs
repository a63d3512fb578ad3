//! `kdi sim`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kdi::Lanes;
use kdi::link::discovery_dir;
use kdi::sim::{Server, SimOptions, Simulator};

use crate::{Outcome, terminal};

/// Serve a simulated instrument over udp and tcp, until Ctrl-C.
///
/// It prints one link string for each socket, and announces itself to `kdi list`. With neither
/// --udp nor --tcp it serves both on free loopback ports. To use the simulator without a server,
/// give any subcommand `--device sim`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi sim --udp 127.0.0.1:5005 seed=3,drop=0.001")]
pub struct Args {
    /// The board and its faults, such as `seed=3,drop=100+5` [default: a healthy board]
    #[arg(long_help = format!("The board and its faults, joined by commas:\n{}", SimOptions::help()))]
    #[arg(value_parser = |text: &str| text.parse::<SimOptions>().map(Box::new))]
    options: Option<Box<SimOptions>>,
    /// Serve udp on this IP address and port. Port 0 takes a free one.
    #[arg(long, value_name = "ADDR")]
    udp: Option<SocketAddr>,
    /// Serve tcp on this IP address and port. Port 0 takes a free one.
    #[arg(long, value_name = "ADDR")]
    tcp: Option<SocketAddr>,
    /// Serve nothing, but write what the board emits to a new folder, to check a host against.
    #[arg(long, value_name = "DIR", requires = "frames", conflicts_with_all = ["udp", "tcp"])]
    truth: Option<PathBuf>,
    /// The number of sample frames that --truth covers, up to a million.
    #[arg(long, requires = "truth", value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    frames: Option<u32>,
    /// The lanes that --truth covers, as `kdi record` takes them [default: auto]
    #[arg(long, value_name = "auto|all|MASK", requires = "truth")]
    lanes: Option<Lanes>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let simulator = Simulator::new(*args.options.unwrap_or_default());
    if let (Some(folder), Some(frames)) = (args.truth, args.frames) {
        let lanes = match args.lanes.unwrap_or_default() {
            Lanes::Auto => None,
            Lanes::All => Some(u32::MAX),
            Lanes::Mask(mask) => Some(mask),
        };
        simulator.write_truth(&folder, lanes, frames.into())?;
        return Ok(Outcome::Clean);
    }

    let interrupted = terminal::catch_interrupt()?;
    let loopback = Some(SocketAddr::from(([127, 0, 0, 1], 0)));
    let (udp, tcp) = match (args.udp, args.tcp) {
        (None, None) => (loopback, loopback),
        chosen => chosen,
    };
    let udp = udp.map(|address| Server::udp(&simulator, address));
    let tcp = tcp.map(|address| Server::tcp(&simulator, address));
    let mut servers = udp.into_iter().chain(tcp).collect::<Result<Vec<_>, _>>()?;
    for server in &mut servers {
        server.announce(&discovery_dir())?;
        terminal::print(server.link_name())?;
    }
    terminal::tell("Serving a simulated instrument. Press Ctrl-C to stop.");
    while !interrupted.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(Outcome::Clean)
}
