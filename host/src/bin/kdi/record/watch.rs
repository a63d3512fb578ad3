//! The status line of a running recording, and what is said when something goes wrong.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};
use kdi::Device;
use kdi::acquire::Layout;
use kdi::attach::Server;
use kdi::frame::RhdMatrix;
use kdi::recording::{Recorder, Status};

use crate::terminal;

const STATUS_EVERY: Duration = Duration::from_millis(100);
/// The user is told if the recording does not grow for this long.
const SILENCE: Duration = Duration::from_secs(2);
/// The user is told if the disk will be full this soon.
const LAST_SECONDS: f64 = 300.0;

/// Shows the status line and tells of trouble at once. It returns when the recording has ended.
pub fn watch(
    recorder: &Recorder,
    device: &Device,
    server: Option<&Server>,
    interrupted: &AtomicBool,
    mut other_news: impl FnMut() -> Option<String>,
) {
    let style = ProgressStyle::with_template("{wide_msg}").expect("the template is fixed");
    let line = ProgressBar::no_length()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let trigger = recorder.settings().trigger_line;
    if let Some(number) = trigger {
        terminal::tell(format_args!("Waiting for a rising edge on line {number}."));
    }
    let mut notices = Notices {
        recorder,
        link: &device.identity().link,
        is_waiting: trigger.is_some(),
        frames: 0,
        last_frame: Instant::now(),
        warnings: 0,
        told_loss: false,
        told_silence: false,
        told_disk: false,
    };
    let (mut is_over, mut is_stopping) = (false, false);
    let mut folder = recorder.folder();
    loop {
        if mem::replace(&mut folder, recorder.folder()) != folder {
            server.inspect(|server| server.set_folder(Some(&folder)));
            line.suspend(|| {
                terminal::tell(format_args!("The folder is now {}.", folder.display()))
            });
        }
        let status = recorder.status();
        for news in notices
            .news(&status, is_over)
            .into_iter()
            .chain(other_news())
        {
            line.suspend(|| terminal::tell(news));
        }
        if is_over {
            return;
        }
        line.set_message(status_line(&status, recorder.layout()));
        if interrupted.load(Ordering::Relaxed) && !mem::replace(&mut is_stopping, true) {
            if terminal::has_hung_up() {
                terminal::tell(
                    "The terminal has closed, which ends the recording. Start it with nohup to prevent that.",
                );
            }
            recorder.stop();
        }
        is_over = recorder.wait(STATUS_EVERY);
    }
}

/// What the user has been told, so that each thing is said once.
struct Notices<'a> {
    recorder: &'a Recorder,
    link: &'a str,
    is_waiting: bool,
    frames: u64,
    last_frame: Instant,
    warnings: usize,
    told_loss: bool,
    told_silence: bool,
    told_disk: bool,
}

impl Notices<'_> {
    fn news(&mut self, status: &Status, is_over: bool) -> Vec<String> {
        let warnings = self.recorder.warnings().split_off(self.warnings);
        self.warnings += warnings.len();
        let mut news = Vec::from_iter(warnings.iter().map(|text| format!("warning: {text}")));
        if self.is_waiting && !status.is_waiting {
            (self.is_waiting, self.told_loss) = (false, false);
            news.push("Triggered.".into());
        }

        let to_go = self
            .recorder
            .settings()
            .seconds
            .map_or(f64::INFINITY, |all| all - status.seconds);
        let expects_frames = !(status.is_waiting || is_over || to_go <= 0.0);
        let was_paused = status.host_pause_seconds.is_some();
        if mem::replace(&mut self.frames, status.frames) < status.frames
            || !expects_frames
            || was_paused
        {
            (self.last_frame, self.told_silence) = (Instant::now(), false);
        } else if self.last_frame.elapsed() > SILENCE && !mem::replace(&mut self.told_silence, true)
        {
            let seconds = status.seconds;
            news.push(format!(
                "Nothing new since {seconds:.1} s: waiting for the device or the disk."
            ));
        }
        if let Some(left) = status
            .disk_seconds_left
            .filter(|&left| left < LAST_SECONDS.min(to_go))
            && !mem::replace(&mut self.told_disk, true)
        {
            news.push(format!(
                "warning: the disk has room for only {} more",
                rough(left)
            ));
        }
        if !status.is_clean && !mem::replace(&mut self.told_loss, true) {
            news.push(loss_warning(status, self.recorder.layout(), self.link));
        }
        news
    }
}

fn status_line(status: &Status, layout: &Layout) -> String {
    let loss = match (status.is_clean, status.lost.total()) {
        (true, _) => "no loss".into(),
        (false, 0) => "DATA LOST".into(),
        (false, frames) => format!("{frames} FRAMES LOST"),
    };
    let time = match status.is_waiting {
        true => "waiting".into(),
        false => format!("{:.1} s", status.seconds),
    };
    let disk = status
        .disk_seconds_left
        .map(|left| format!("  disk {} left", rough(left)));
    // A narrow terminal cuts the end off, so what matters least is there.
    format!(
        "{time}  {loss}  {}{}  {} TTL edges  buffer {:.0}%  {:.1} MB/s  {:.0} Hz",
        DecimalBytes(status.bytes),
        disk.unwrap_or_default(),
        status.ttl_edges,
        status.buffer_fill * 100.0,
        status.link_bytes_per_second / 1e6,
        layout.cadence.rate_hz(),
    )
}

fn rough(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{:.0} s", seconds.floor()),
        ..7200.0 => format!("{:.0} min", (seconds / 60.0).floor()),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

fn loss_warning(status: &Status, layout: &Layout, link: &str) -> String {
    if link.starts_with("replay:") {
        return "The recording that is replayed is not whole, so its copy will not be either."
            .into();
    }
    let is_networked = link.starts_with("udp:") || link.starts_with("tcp:");
    let rate = layout.cadence.rate_hz();
    let needed = layout.frame_bytes as f64 * rate;
    let carried = status.link_bytes_per_second.min(needed);
    let when = match status.is_waiting {
        true => "Data lost while waiting.".into(),
        false => format!("Data lost by {:.1} s.", status.seconds),
    };
    // Both streams lose frames in a pause, and the digital one at about 30 kHz.
    let explains = |pause: &f64| status.lost.total() as f64 <= 2.0 * pause * (rate + 30e3);
    if let Some(pause) = status
        .host_pause_seconds
        .filter(explains)
        .filter(|_| status.lost.damage == 0)
    {
        return format!(
            "{when} This computer paused the recorder for {pause:.1} s, as Ctrl-Z, sleep or heavy load do, which was longer than the buffers hold."
        );
    }
    if status.lost.host > 0 {
        return format!(
            "{when} The disk is not keeping up: use a faster one, a longer --buffer or fewer --lanes."
        );
    }
    let fits = |&lanes: &u16| RhdMatrix::frame_bytes(lanes) as f64 * rate <= carried;
    let lanes = (1..=32).take_while(fits).count();
    // Early on, the average throughput is too rough to blame the link for a few frames.
    let is_rare = (1..=status.frames / 100).contains(&status.lost.total());
    let path = if is_networked { "network" } else { "cable" };
    let advice = if status.lost.damage > 0 && status.lost.device == 0 {
        format!("Frames are arriving damaged: check the {path}.")
    } else if is_rare || carried >= 0.9 * needed {
        "That may be a passing fault. If the loss goes on, choose fewer --lanes or a lower --rate."
            .into()
    } else if lanes == 0 {
        format!(
            "That is too little for one lane: check the device and its {path}, or lower the --rate."
        )
    } else {
        format!("That is enough for {lanes} of the lanes: choose fewer --lanes or a lower --rate.")
    };
    format!(
        "{when} The link has sustained {:.1} MB/s of the {:.1} MB/s needed. {advice}",
        carried / 1e6,
        needed / 1e6
    )
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use kdi::recording::RecordOptions;

    use super::*;

    #[test]
    fn the_status_line_has_the_time_left_on_the_disk_and_the_edges() {
        let (folder, device) = (
            tempfile::tempdir().unwrap(),
            Device::open("sim:speed=max").unwrap(),
        );
        let options = RecordOptions {
            seconds: Some(0.01),
            ..RecordOptions::default()
        };
        let recorder = Recorder::start(&device, &folder, &options).unwrap();
        let mut status = recorder.status();
        (status.disk_seconds_left, status.ttl_edges) = (Some(659.0), 12);
        let line = status_line(&status, recorder.layout());
        assert!(line.contains("disk 10 min left  12 TTL edges"), "{line}");
    }
}
