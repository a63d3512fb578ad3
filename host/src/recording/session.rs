//! The work of a recorder's threads: one copies both streams to their files, one syncs them.
//!
//! The device's thread fills the host's buffer meanwhile, so a slow write or sync loses nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, panic, thread};

use super::findings::Findings;
use super::folder::Folder;
use super::track::Track;
use super::{End, Ending, Metadata, Report};
use crate::acquire::{Reader, StreamHandle};
use crate::contract::Stream;
use crate::error::{Error, explain};
use crate::frame::{TICKS_PER_SECOND, ticks_between};

/// Samples are written at least this often, which bounds what a killed process loses.
const WRITE_EVERY: Duration = Duration::from_millis(50);
/// The rest between syncs. With the sync itself it bounds what a power cut loses.
const SYNC_EVERY: Duration = Duration::from_millis(250);

/// What a recorder shares with its threads.
pub(super) struct Shared {
    pub(super) samples: StreamHandle,
    pub(super) digital: StreamHandle,
    pub(super) bytes: AtomicU64,
}

impl Shared {
    /// The digital stream stops last, so that it covers every sample.
    pub(super) fn stop(&self) {
        self.samples.stop();
        self.digital.stop();
    }
}

pub(super) struct Session {
    pub(super) folder: Folder,
    pub(super) metadata: Metadata,
    pub(super) samples: Reader,
    pub(super) digital: Reader,
    pub(super) shared: Arc<Shared>,
}

impl Session {
    pub(super) fn run(self) -> Result<Report, Error> {
        let (mut folder, mut metadata, shared) = (self.folder, self.metadata, &*self.shared);
        let mut samples = Track::new(self.samples, Stream::Samples, &folder);
        let mut digital = Track::new(self.digital, Stream::Digital, &folder);
        let synced = thread::scope(|scope| {
            let (copying, copied) = mpsc::channel();
            let syncer = thread::Builder::new()
                .name("kdi-sync".into())
                .spawn_scoped(scope, || keep_syncing(&folder, copied, shared))
                .map_err(cannot_spawn)?;
            if let Some(seconds) = metadata.settings.seconds {
                limit(&mut samples, &mut digital, seconds);
            }
            copy(&mut samples, &mut digital, shared);
            drop(copying);
            syncer
                .join()
                .unwrap_or_else(|bug| panic::resume_unwind(bug))
        });
        let failure = samples.error.take().or(digital.error.take());
        let (samples, digital) = (samples.close(), digital.close());
        let failure = failure.or(synced.err()).or(folder.sync().err());

        metadata.end = Some(End {
            error: failure.as_ref().map(|error| explain(error)),
            samples: samples.totals,
            digital: digital.totals,
        });
        let described = folder.describe(&metadata);
        folder.unlock();
        let files = [&samples, &digital].map(|one| (one.totals.bytes, one.counters));
        let totals = [Some(samples.totals), Some(digital.totals)];
        let findings = Findings::new(samples.index, Some(digital.index), totals, Ending::Closed);
        let report = Report::new(Some(metadata), findings, &files);
        match failure.or(described.err()) {
            Some(cause) => Err(cause.context(format_args!(
                "the recording ended early, with {:.3} s kept in {}",
                report.samples().duration_seconds,
                folder.path().display()
            ))),
            None => Ok(report),
        }
    }
}

pub(super) fn cannot_spawn(cause: io::Error) -> Error {
    Error::from(cause).context("cannot start the recorder's thread")
}

/// Ends the samples after `seconds`, and the digital stream, which began earlier, along with them.
fn limit<'a>(samples: &mut Track<'a>, digital: &mut Track<'a>, seconds: f64) {
    let frames = samples.frames_in(seconds);
    samples.reader.limit(frames);
    let first = [&mut *samples, digital].map(|track| track.copy(1, Duration::ZERO));
    let (lead_ticks, lost) = match first {
        [Some(sample), Some(level)] => (
            ticks_between(level.timestamp, sample.timestamp),
            level.lost.total(),
        ),
        _ => (0, 0),
    };
    let seconds = frames as f64 / samples.rate_hz() + lead_ticks as f64 / TICKS_PER_SECOND as f64;
    digital
        .reader
        .limit(digital.frames_in(seconds).saturating_add(lost));
}

/// One thread serves both streams, and waits for only one. Were it to wait for each, a link on
/// virtual time would run ahead for one and overflow the other.
fn copy<'a>(samples: &mut Track<'a>, digital: &mut Track<'a>, shared: &Shared) {
    while !(samples.has_ended && digital.has_ended) {
        let awaited = if samples.has_ended {
            &mut *digital
        } else {
            &mut *samples
        };
        awaited.copy(
            awaited.frames_in(WRITE_EVERY.as_secs_f64()) as usize,
            WRITE_EVERY,
        );
        while digital
            .copy(usize::MAX, Duration::ZERO)
            .is_some_and(|chunk| chunk.frames > 0)
        {}
        shared
            .bytes
            .store(samples.bytes() + digital.bytes(), Ordering::Relaxed);
        if samples.error.is_some() || digital.error.is_some() {
            shared.stop();
        }
    }
}

fn keep_syncing(folder: &Folder, copied: Receiver<()>, shared: &Shared) -> Result<(), Error> {
    while copied.recv_timeout(SYNC_EVERY) == Err(RecvTimeoutError::Timeout) {
        folder.sync().inspect_err(|_| shared.stop())?;
    }
    Ok(())
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::acquire::Lanes;
    use crate::device::Device;
    use crate::recording::{RecordOptions, start};

    /// Records 2 s of four lanes, with the disk taking nothing for the first `stall` seconds.
    fn record_after_stall(stall: u64, buffer: Duration) -> Report {
        let folder = tempfile::tempdir().unwrap();
        let device = Device::open("sim:speed=max").unwrap();
        let options = RecordOptions {
            seconds: Some(2.0),
            lanes: Lanes::Mask(0xf),
            buffer,
            ..RecordOptions::default()
        };
        let session = start::begin(&device, folder.path(), &options).unwrap();
        device.wait(Duration::from_secs(stall)).unwrap();
        let report = session.run().unwrap();
        assert_eq!(
            report.samples().frames + report.samples().lost_frames,
            59_260
        );
        report
    }

    #[test]
    fn a_stalled_disk_loses_nothing() {
        assert!(!record_after_stall(5, RecordOptions::default().buffer).is_damaged());
    }

    #[test]
    fn a_stall_longer_than_the_buffer_is_counted_against_the_host() {
        for stall in [1, 3] {
            let report = record_after_stall(stall, Duration::ZERO);
            let (recording, samples) = (report.recording.unwrap(), report.samples);
            assert!(samples.lost_frames > 0);
            assert_eq!(
                recording.end.unwrap().samples.host_dropped_frames,
                samples.lost_frames
            );
        }
    }
}
