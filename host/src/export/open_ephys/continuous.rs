//! The continuous streams: the amplifiers, and any auxiliary channels.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::npy::Npy;
use super::{AMPLIFIER, AUXILIARY, Place, ReaderClock};
use crate::error::Error;
use crate::export::{Writer, split_columns};
use crate::frame::RhdMatrix;
use crate::signal::{Samples, Segment, Signal};

/// The format has no offset, so an unsigned auxiliary code must fit a signed one: it loses its last bit.
pub(super) const AUXILIARY_DIVISOR: u16 = 2;

pub(super) struct Streams<'a> {
    root: &'a Path,
    places: Vec<Place>,
    last: Option<Segment>,
    open: Vec<Stream>,
    picked: Vec<i16>,
}

impl<'a> Streams<'a> {
    pub(super) fn new(root: &'a Path) -> Self {
        Self {
            root,
            places: Vec::new(),
            last: None,
            open: Vec::new(),
            picked: Vec::new(),
        }
    }

    /// Gives the place of each segment.
    pub(super) fn finish(self) -> io::Result<Vec<Place>> {
        self.open.into_iter().try_for_each(Stream::finish)?;
        Ok(self.places)
    }
}

impl Writer for Streams<'_> {
    fn begin(&mut self, signal: &Signal) -> Result<(), Error> {
        self.open.drain(..).try_for_each(Stream::finish)?;
        let segment = &signal.segment;
        let is_alike = (self.last.replace(segment.clone()))
            .is_some_and(|old| old.cadence == segment.cadence && old.lanes == segment.lanes);
        let experiments = self.places.last().map_or(0, |place| place.experiment);
        let place = Place {
            experiment: experiments + usize::from(!is_alike),
            recording: segment.index + 1,
        };
        self.places.push(place);
        let folder = self.root.join(place.folder()).join("continuous");
        self.open
            .push(Stream::create(&folder.join(place.stream(AMPLIFIER)))?);
        if !split_columns(&signal.channels).1.is_empty() {
            self.open
                .push(Stream::create(&folder.join(place.stream(AUXILIARY)))?);
        }
        Ok(())
    }

    fn rows(&mut self, samples: &Samples) -> Result<(), Error> {
        let [amplifier, auxiliary] = &mut self.open[..] else {
            return Ok(self.open[0].append(samples, samples.codes())?);
        };
        let channels = &samples.signal().channels;
        let amplifiers = split_columns(channels).0.len();
        let rows = || samples.codes().chunks_exact(channels.len());
        self.picked.clear();
        rows().for_each(|row| self.picked.extend_from_slice(&row[..amplifiers]));
        amplifier.append(samples, &self.picked)?;

        let halved = |&code: &i16| {
            let unsigned = i16::from_le(code).cast_unsigned() ^ RhdMatrix::MIDPOINT;
            (unsigned / AUXILIARY_DIVISOR).cast_signed().to_le()
        };
        self.picked.clear();
        rows().for_each(|row| self.picked.extend(row[amplifiers..].iter().map(halved)));
        Ok(auxiliary.append(samples, &self.picked)?)
    }
}

struct Stream {
    codes: BufWriter<File>,
    sample_numbers: Npy,
    timestamps: Npy,
}

impl Stream {
    fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        Ok(Self {
            // Only the auxiliary stream's short writes are gathered.
            codes: BufWriter::with_capacity(
                64 << 10,
                File::create_new(folder.join("continuous.dat"))?,
            ),
            sample_numbers: Npy::create(&folder.join("sample_numbers.npy"), "<i8")?,
            timestamps: Npy::create(&folder.join("timestamps.npy"), "<f8")?,
        })
    }

    /// Appends `codes` at the times of `samples`.
    fn append(&mut self, samples: &Samples, codes: &[i16]) -> io::Result<()> {
        let clock = ReaderClock::of(&samples.signal().segment);
        let first = clock.first_number.saturating_add(samples.first());
        for (row, &tick) in (0..).zip(samples.ticks()) {
            (self.sample_numbers).push(&first.saturating_add(row).to_le_bytes())?;
            self.timestamps.push(&clock.of_tick(tick).to_le_bytes())?;
        }
        self.codes.write_all(bytemuck::cast_slice(codes))
    }

    fn finish(mut self) -> io::Result<()> {
        self.codes.flush()?;
        self.sample_numbers.finish()?;
        self.timestamps.finish()
    }
}
