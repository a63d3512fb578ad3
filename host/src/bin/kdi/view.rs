//! `kdi view`, and the options of its page.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{env, thread};

use kdi::attach::Server;
use kdi::recording::{Meta, RecordOptions, Recording};
use kdi::view::{Finished, RecordControl, ViewOptions, Viewer};

use crate::device_args::DeviceArgs;
use crate::meta::parse_pair;
use crate::part::parse_time;
use crate::setup_args::SetupArgs;
use crate::{Outcome, terminal};

const PRE_ROLL: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Show a device or a recording in a browser.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kdi view --device sim --ttl 0\n  kdi view my-recording")]
pub struct Args {
    /// A recording or a capture. Without it, the device is shown live.
    #[arg(value_name = "DIR", conflicts_with_all = ["DeviceArgs", "SetupArgs", "pre", "compress", "meta"])]
    #[cfg_attr(feature = "lsl", arg(conflicts_with = "LslArgs"))]
    recording: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    setup: SetupArgs,
    /// The longest pre-roll that the page can ask for. This much is kept in memory [default: 5s, or
    /// none when attached].
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pre: Option<Duration>,
    /// Compress the recordings that the page starts, without loss.
    #[arg(long)]
    compress: bool,
    /// Give those recordings metadata, as `kdi meta` does. It can be repeated.
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    meta: Vec<(String, String)>,
    #[command(flatten)]
    page: PageArgs,
    #[cfg(feature = "lsl")]
    #[command(flatten)]
    lsl: crate::outlet::LslArgs,
}

#[derive(clap::Args)]
pub struct PageArgs {
    /// Only print the page's address, and open no browser.
    #[arg(long)]
    no_open: bool,
    /// Serve the page on this port of 127.0.0.1 [default: a free one].
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

impl PageArgs {
    pub fn listen(&self) -> Result<kdi::view::Port, kdi::Error> {
        kdi::view::Port::bind(self.port.unwrap_or(0))
    }

    /// Prints the address and opens it. Without a browser the address can still be used.
    pub fn announce(&self, viewer: &Viewer) {
        let _ = terminal::print(viewer.address());
        if !self.no_open
            && let Err(error) = viewer.open_browser()
        {
            terminal::warn(format_args!(
                "{}. Open the address yourself.",
                kdi::explain(&error)
            ));
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    match &args.recording {
        Some(path) => show_recording(path, &args.page),
        None => show_device(&args),
    }
}

fn show_recording(path: &Path, page: &PageArgs) -> anyhow::Result<Outcome> {
    let port = page.listen()?;
    let bar = terminal::progress(None);
    let mut progress = |bytes| {
        bar.set_position(bytes);
        ControlFlow::Continue(())
    };
    let recording = Recording::open_with(path, &mut progress)?;
    let is_clean = recording.summary_with(&mut progress)?.is_clean();
    let viewer = Viewer::of_recording(recording, port, &mut progress)?;
    drop(bar);
    let interrupted = terminal::catch_interrupt()?;
    page.announce(&viewer);
    terminal::tell(format_args!("Showing {}. Ctrl-C ends it.", path.display()));
    while !interrupted.load(Ordering::Relaxed) {
        thread::sleep(LOOK_EVERY);
    }
    Ok(Outcome::damaged_if(!is_clean))
}

fn show_device(args: &Args) -> anyhow::Result<Outcome> {
    let interrupted = terminal::catch_interrupt()?;
    let (port, probe, lanes) = (args.page.listen()?, args.setup.probe()?, args.setup.lanes);
    #[cfg(feature = "lsl")]
    let mut publishing = args.lsl.load(lanes)?;
    let mut meta = Meta::default();
    for (key, value) in &args.meta {
        meta.set(key, value)?;
    }
    let device = Arc::new(args.device.open()?);
    args.setup.apply(&device)?;
    let control = RecordControl {
        parent: env::current_dir()?,
        options: RecordOptions {
            lanes,
            ttl_slots: args.setup.ttl_slots(),
            probe: probe.clone(),
            compress: args.compress,
            meta,
            ..RecordOptions::default()
        },
        // An attached viewer's pre-roll takes the other program's memory, so it must be asked for.
        max_pre_roll: args.pre.unwrap_or(if device.is_attached() {
            Duration::ZERO
        } else {
            PRE_ROLL
        }),
    };
    let options = ViewOptions {
        lanes,
        probe,
        record: Some(control),
    };
    let mut viewer = Viewer::of_device(&device, port, options)?;
    #[cfg(feature = "lsl")]
    publishing.start(&device)?;
    let offer = (!device.is_attached())
        .then(|| Server::start(&device, None))
        .and_then(|offer| {
            let warn =
                |error: &_| terminal::warn(format_args!("no other process can attach: {error}"));
            offer.inspect_err(warn).ok()
        });
    args.page.announce(&viewer);
    terminal::tell(format_args!(
        "Showing {}. Ctrl-C ends it.",
        device.identity().link
    ));

    let (mut tally, mut folder, mut has_ended) = (Tally::default(), None, false);
    while !interrupted.load(Ordering::Relaxed) {
        thread::sleep(LOOK_EVERY);
        tally.report(viewer.finished());
        if let now = viewer.recording_folder()
            && now != folder
        {
            folder = now;
            offer
                .iter()
                .for_each(|offer| offer.set_folder(folder.as_deref()));
            folder.iter().for_each(|folder| {
                terminal::tell(format_args!("Recording to {}.", folder.display()))
            });
        }
        #[cfg(feature = "lsl")]
        publishing.news().into_iter().for_each(terminal::tell);
        if viewer.has_ended() && !std::mem::replace(&mut has_ended, true) {
            terminal::tell("The device's stream has ended. The page still shows its last seconds.");
        }
    }
    let closed = viewer.close();
    tally.report(viewer.finished());
    closed?;
    anyhow::ensure!(!tally.has_failed, "a recording failed");
    Ok(Outcome::damaged_if(tally.is_damaged))
}

/// How the recordings that pages started have ended.
#[derive(Default)]
struct Tally {
    is_damaged: bool,
    has_failed: bool,
}

impl Tally {
    fn report(&mut self, recordings: Vec<Finished>) {
        for Finished { folder, report, .. } in recordings {
            match report {
                Ok(report) => {
                    self.is_damaged |= report.is_damaged();
                    let _ = terminal::print(format_args!(
                        "{:<10} {}\n{report}",
                        "recording",
                        folder.display()
                    ));
                }
                Err(error) => {
                    self.has_failed = true;
                    terminal::tell(format_args!(
                        "kdi: {}: {}",
                        folder.display(),
                        kdi::explain(&error)
                    ));
                }
            }
        }
    }
}
