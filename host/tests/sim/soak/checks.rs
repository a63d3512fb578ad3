//! Compares what each reader, recording and mark got with the simulator's own account.

use std::time::Duration;

use kdi::contract::Stream;
use kdi::frame::Cadence;
use kdi::recording::{RecordOptions, Recorder, Recording, Slice};
use kdi::sim::Run;

use super::{MOST_FRAMES, RATE, Soak, Watch};

const PATIENCE: Duration = Duration::from_secs(60);
/// Slots 0 to 3 are inputs.
const INPUTS: u16 = 0x00ff;

impl Soak {
    /// Reads one chunk and checks it. False once the stream has ended.
    pub(super) fn read(&mut self, watch: &mut Watch) -> bool {
        let (frames, mut levels) = (self.random.usize(1..=MOST_FRAMES), [0; MOST_FRAMES]);
        let chunk = match watch.stream {
            Stream::Samples => watch
                .reader
                .read_i16(&mut self.codes[..frames * 1024], PATIENCE),
            Stream::Digital => watch.reader.read_digital(&mut levels[..frames], PATIENCE),
        };
        let Some(chunk) = chunk.unwrap() else {
            return false;
        };
        assert!(
            chunk.frames > 0 || chunk.lost.total() > 0,
            "the stream went silent"
        );
        if watch.first.is_none() {
            watch.next = number_of(chunk.timestamp, &watch.run, chunk.cadence);
            watch.first = Some(watch.next);
        }
        let first = watch.next + chunk.lost.total();
        watch.next = first + chunk.frames as u64;
        let (num, den) = (
            u64::from(chunk.cadence.tick_num()),
            u64::from(chunk.cadence.tick_den()),
        );
        let tick = |frame| watch.run.first_tick + frame * num / den;
        let truth = self.simulator.truth();
        let is_exact = match watch.stream {
            Stream::Samples => {
                self.codes[..chunk.frames * 1024] == truth.amplifiers(u32::MAX, first..watch.next)
            }
            Stream::Digital => (first..watch.next)
                .zip(levels)
                .all(|(frame, word)| word == truth.ttl_levels(tick(frame)) & INPUTS),
        };
        let is_on_time = chunk.frames == 0 || chunk.timestamp == tick(first) % (1 << 48);
        assert!(
            is_exact && is_on_time,
            "{} frame {first} of {:?}: {chunk:?}",
            watch.stream,
            watch.run
        );
        watch.tick = tick(watch.next);
        watch.long_drops += u64::from(chunk.continuity.words_dropped && chunk.lost.total() > 1);
        true
    }

    /// Stops a run, and compares the host's account of it with the device's.
    pub(super) fn finish(&mut self, mut watch: Watch) {
        let visitors = self.visitors.extract_if(.., |visitor| {
            visitor.stream == watch.stream || visitor.is_attached
        });
        for visitor in Vec::from_iter(visitors) {
            self.leave(visitor);
        }
        // An attached reader fetches ahead, which moves virtual time on and may fill this buffer.
        let now = self.simulator.timebase().unwrap();
        while watch.tick < now {
            assert!(self.read(&mut watch));
        }
        watch.reader.handle().stop();
        while self.read(&mut watch) {}
        let (totals, run) = (
            watch.reader.totals(),
            *self.simulator.runs(watch.stream).last().unwrap(),
        );
        let context = format!("{}: {totals:?} against {run:?}", watch.stream);
        assert_eq!(totals.frames + totals.lost.total(), watch.next, "{context}");
        assert_eq!(
            run.made,
            run.dropped + run.sent,
            "the stop flushed frames; {context}"
        );
        let unseen = run.made.checked_sub(watch.next).expect(&context);
        let is_dropped = |frame| self.simulator.truth().is_lost(watch.stream, frame);
        assert!((watch.next..run.made).all(is_dropped), "{context}");
        assert_eq!(totals.overrun, run.dropped > 0, "{context}");
        if totals.lost.host == 0 {
            let lost = totals.lost.total() + unseen;
            assert_eq!(lost, run.dropped + run.corrupted, "{context}");
            let blamed = totals.lost.damage..=totals.lost.damage + watch.long_drops;
            assert!(blamed.contains(&run.corrupted), "{context}");
        }
        let tally = &mut self.tallies[watch.stream as usize];
        tally.runs += 1;
        tally.made += run.made;
        tally.exact += totals.frames;
        tally.lost += totals.lost;
        tally.flagged_at_stop += unseen;
    }

    /// Ends a visit, which must account for every frame from its first until now.
    pub(super) fn leave(&mut self, mut watch: Watch) {
        let run = |soak: &Self, stream| *soak.simulator.runs(stream).last().unwrap();
        let due = run(self, watch.stream).made;
        watch.reader.handle().stop();
        while self.read(&mut watch) {}
        let (totals, run) = (watch.reader.totals(), run(self, watch.stream));
        let context = format!(
            "{}: {totals:?} until {} of {due} in {run:?}",
            watch.stream, watch.next
        );
        let covered = watch.next - watch.first.unwrap();
        assert!(
            totals.frames + totals.lost.total() == covered && watch.next <= run.made,
            "{context}"
        );
        // After its last frame, only bytes can be counted, and the device's drops have none.
        let unseen = due.saturating_sub(watch.next);
        assert!(
            unseen <= run.dropped
                && (unseen == 0
                    || totals.overrun
                    || totals.lost.host > 0
                    || (watch.next..due)
                        .all(|frame| self.simulator.truth().is_lost(watch.stream, frame))),
            "{context}"
        );
        let tally = &mut self.visits[usize::from(watch.is_attached)];
        tally.runs += 1;
        tally.made += covered + unseen;
        tally.exact += totals.frames;
        tally.lost += totals.lost;
        tally.flagged_at_stop += unseen;
    }

    /// Makes a compressed recording of the running streams, with a mark, and checks all of it.
    pub(super) fn record(&mut self, run: &Run, seconds: f64) {
        let folder = tempfile::tempdir().unwrap();
        let options = RecordOptions {
            seconds: Some(seconds),
            compress: true,
            ..RecordOptions::default()
        };
        let recorder = Recorder::start(&self.device, &folder, &options).unwrap();
        // On virtual time it may be over already.
        let mark = recorder.mark("soak").ok();
        assert!(recorder.wait(PATIENCE));
        let (lost, report) = (recorder.status().lost, recorder.finish().unwrap());
        assert!(
            mark.is_none_or(|mark| report.marks.iter().any(|kept| kept.mark.tick == mark.tick))
        );

        let recording = Recording::open(&folder).unwrap();
        let [segment] = recording.segments() else {
            panic!("{:?}", recording.segments());
        };
        let first = number_of(segment.first_tick as u64, run, segment.cadence);
        let (truth, mut filled) = (self.simulator.truth(), 0);
        for start in (0..segment.samples).step_by(MOST_FRAMES) {
            let end = segment.samples.min(start + MOST_FRAMES as u64);
            let gaps = recording
                .read(&Slice::of(start..end), &mut self.codes)
                .unwrap();
            let expected = truth.amplifiers(u32::MAX, first + start..first + end);
            for (sample, (row, expected)) in
                (start..).zip(self.codes.chunks(1024).zip(expected.chunks(1024)))
            {
                let is_gap = gaps.iter().any(|gap| gap.contains(&sample));
                assert_eq!(is_gap, truth.is_lost(Stream::Samples, first + sample));
                assert!(is_gap || row == expected, "sample {sample}");
                filled += u64::from(is_gap);
            }
        }
        let (exact, counted) = (segment.samples - filled, report.verdict.lost_frames);
        assert_eq!(
            (exact + counted, lost.host),
            ((seconds * RATE).ceil() as u64, 0)
        );
        let tally = &mut self.visits[2];
        tally.runs += 1;
        tally.made += exact + counted;
        tally.exact += exact;
        tally.lost.device += counted;
    }

    /// Marks from both sides, and finds each mark on both sides, in order and at its time.
    pub(super) fn mark(&mut self) {
        let mut cursors = [0; 2];
        let sides = [&self.device, &self.attached];
        for (side, cursor) in sides.iter().zip(&mut cursors) {
            side.marks_since(cursor);
        }
        let made = sides.map(|side| side.mark(&format!("mark {}", self.marks)).unwrap().tick);
        let now = self.simulator.timebase().unwrap();
        assert!(
            made.iter()
                .all(|tick| now.wrapping_sub(*tick) % (1 << 48) < 500_000_000)
        );
        for (side, cursor) in sides.iter().zip(&mut cursors) {
            assert!(
                side.marks_since(cursor)
                    .iter()
                    .map(|mark| mark.tick)
                    .eq(made)
            );
        }
        self.marks += 2;
    }
}

/// The number in its run of the frame with this timestamp.
fn number_of(timestamp: u64, run: &Run, cadence: Cadence) -> u64 {
    cadence.periods(timestamp.wrapping_sub(run.first_tick) % (1 << 48))
}
