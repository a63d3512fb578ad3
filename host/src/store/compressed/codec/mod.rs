//! The body of one block: any plain bytes, as [sets](set) of valid frames and the rest.

mod columns;
mod fields;
mod lane;
mod pair_codes;
mod residuals;
mod rows;
mod set;
#[cfg(test)]
mod tests;
mod vector;

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

pub use fields::Fields;
use fields::put_number;
use lane::CHANNELS;
pub use set::MAX_FRAMES;
use set::{
    DecodeFrames, DecodeSamples, DecodeTimestamp, EncodeSet, FoundSet, Set, SetDecoder, SetEncoder,
    Shape,
};
use vector::Vectors;

use super::header::{HEADER_BYTES, Header};
use crate::extract::Order;
use crate::pages::prefer_large_pages;
use crate::stream::{Block, Decoder, Event, HOST_CARRY_BYTES};

/// Fewer frames than this take less room as they are.
pub const MIN_FRAMES: usize = 16;
const MAX_SETS: usize = 127;

/// Encodes one block after another, in buffers that it keeps.
#[derive(Default)]
pub struct BlockEncoder {
    vectors: Vectors,
    /// The last block, with room for its header at the front.
    pub block: Vec<u8>,
    lanes: Vec<u8>,
    carry: Vec<u8>,
    sets: SetEncoder,
    decoder: BlockDecoder,
}

impl BlockEncoder {
    /// Makes a block that has been seen to give `plain` back. The header lacks its place and links.
    pub fn encode(&mut self, plain: &[u8]) -> Header {
        self.encode_by(Self::encode_unchecked, plain)
    }

    /// Even a panic in `codec` or in the check only means that `plain` is stored as it is.
    fn encode_by(&mut self, codec: fn(&mut Self, &[u8]) -> Header, plain: &[u8]) -> Header {
        let attempt = AssertUnwindSafe(|| {
            let header = codec(self, plain);
            self.keep_if_right(header, plain)
        });
        panic::catch_unwind(attempt).unwrap_or_else(|_| {
            *self = Self::default();
            self.write(&[], plain)
        })
    }

    /// Stores `plain` as it is, unless the last block is smaller and decodes to it.
    fn keep_if_right(&mut self, header: Header, plain: &[u8]) -> Header {
        let (body, mut same_bytes) = (&self.block[HEADER_BYTES..], 0);
        let compare = &mut |at: usize, bytes: &[u8]| {
            if plain[at..].starts_with(bytes) {
                same_bytes += bytes.len();
            }
        };
        let is_right = body.len() <= plain.len()
            && Header::parse(&header.to_bytes()).is_some()
            && self
                .decoder
                .decode_in_parts(header, body, compare)
                .is_some()
            && same_bytes == plain.len();
        if is_right {
            header
        } else {
            self.write(&[], plain)
        }
    }

    fn encode_unchecked(&mut self, plain: &[u8]) -> Header {
        let sets = self.find_sets(plain);
        self.write(&sets, plain)
    }

    pub fn find_sets(&mut self, plain: &[u8]) -> Vec<FoundSet> {
        find_sets(plain, room_for(&mut self.carry, HOST_CARRY_BYTES))
    }

    /// Makes a block of these sets, and of the rest as it is.
    pub fn write(&mut self, sets: &[FoundSet], plain: &[u8]) -> Header {
        let (head, lanes) = (&mut self.block, &mut self.lanes);
        head.clear();
        head.resize(HEADER_BYTES, 0);
        lanes.clear();
        put_number(head, sets.len());
        let mut runs: Vec<Range<usize>> = Vec::new();
        for set in sets {
            let encoder = &mut self.sets;
            self.vectors.run(EncodeSet {
                encoder,
                set,
                plain,
                head,
                lanes,
            });
            runs.extend(set.runs());
        }
        for rest in between(runs, plain.len()).unwrap_or_default() {
            head.extend(&plain[rest]);
        }
        let head = &self.block[HEADER_BYTES..];
        let header = Header {
            plain_bytes: plain.len() as u32,
            body_bytes: (head.len() + self.lanes.len()) as u32,
            head_bytes: head.len() as u32,
            head_crc: crc32fast::hash(head),
            ..Header::default()
        };
        self.block.extend(&self.lanes);
        header
    }
}

fn find_sets(plain: &[u8], carry: &mut [u8]) -> Vec<FoundSet> {
    let (mut sets, mut end) = (Vec::new(), 0);
    let mut take = |event: Event| {
        if let Event::Frames(block) = event {
            add_to_sets(&mut sets, block, &mut end);
        }
    };
    if let Ok(mut decoder) = Decoder::new(carry) {
        let mut unread = plain;
        while let Some(event) = decoder.decode(&mut unread, usize::MAX) {
            take(event);
        }
        while let Some(event) = decoder.finish() {
            take(event);
        }
    }
    sets.retain(|set| set.starts.len() >= MIN_FRAMES);
    sets
}

/// `end` is where the last frame that was taken ends.
fn add_to_sets(sets: &mut Vec<FoundSet>, block: Block, end: &mut usize) {
    let shape = Shape::of(block.first());
    let (size, offset) = (shape.frame_bytes, block.offset() as usize);
    // A frame can begin inside the CRC of one that was cut short.
    let mut frames = usize::from(offset < *end)..block.len();
    while !frames.is_empty() {
        let has_room = |set: &FoundSet| set.shape == shape && set.starts.len() < MAX_FRAMES;
        let Some(set) = sets.iter_mut().rfind(|set| has_room(set)) else {
            if sets.len() == MAX_SETS {
                return;
            }
            let ticks_over = block
                .first()
                .cadence()
                .map_or(1, |cadence| cadence.tick_den());
            let step_period = ticks_over.try_into().unwrap_or(1);
            sets.push(FoundSet {
                shape,
                step_period,
                starts: Vec::new(),
            });
            continue;
        };
        let taken = frames.start..frames.end.min(frames.start + MAX_FRAMES - set.starts.len());
        (frames.start, *end) = (taken.end, offset + taken.end * size);
        set.starts.extend(taken.map(|frame| offset + frame * size));
    }
}

/// What `runs` leave of `0..len`, or `None` if they overlap.
fn between(mut runs: Vec<Range<usize>>, len: usize) -> Option<Vec<Range<usize>>> {
    runs.sort_by_key(|run| run.start);
    runs.push(len..len);
    let mut end = 0;
    let before = |run: Range<usize>| {
        let start = std::mem::replace(&mut end, run.end);
        (start <= run.start).then_some(start..run.start)
    };
    runs.into_iter().map(before).collect()
}

/// The part of a body that comes before the lanes.
struct Head<'a> {
    sets: Vec<Set<'a>>,
    /// The bytes that are in no set.
    rest: Fields<'a>,
}

impl<'a> Head<'a> {
    fn parse(header: Header, head: &'a [u8]) -> Option<Self> {
        (crc32fast::hash(head) == header.head_crc).then_some(())?;
        let (mut fields, mut lanes_end) = (Fields(head), 0);
        let count = fields.number().filter(|&count| count <= MAX_SETS)?;
        let parse = |_| Set::parse(&mut fields, header.plain_bytes as usize, &mut lanes_end);
        let sets = (0..count).map(parse).collect::<Option<_>>()?;
        (lanes_end == (header.body_bytes - header.head_bytes) as usize)
            .then_some(Self { sets, rest: fields })
    }
}

/// The set that holds the first frame of a request, and its frames that follow each other from it.
fn set_of<'a>(
    (header, head): (Header, &'a [u8]),
    request: SampleRequest,
) -> Option<(Set<'a>, Range<usize>)> {
    let sets = Head::parse(header, head)?.sets.into_iter();
    sets.filter(|set| set.shape.frame_bytes == request.frame_bytes)
        .find_map(|set| {
            set.frames_from(request.offset as usize)
                .map(|run| (set, run))
        })
}

/// Frames that lie side by side in a stream, and what is wanted of them.
#[derive(Clone, Copy)]
pub struct SampleRequest<'a> {
    /// Where the first begins in the plain bytes.
    pub offset: u64,
    pub frame_bytes: usize,
    pub frames: usize,
    /// Indices of amplifier channels, in the order wanted.
    pub channels: &'a [usize],
    pub order: Order,
}

/// Decodes one block after another, in buffers that it keeps. `None` means that a block is damaged.
#[derive(Default)]
pub struct BlockDecoder {
    vectors: Vectors,
    sets: SetDecoder,
    lanes: Vec<u8>,
}

impl BlockDecoder {
    /// Fills `plain`, which is as long as the header says, with zeros if the block is damaged.
    pub fn decode(&mut self, header: Header, body: &[u8], plain: &mut [u8]) -> Option<()> {
        let copy =
            &mut |at: usize, bytes: &[u8]| plain[at..at + bytes.len()].copy_from_slice(bytes);
        let decoded = self.decode_in_parts(header, body, copy);
        if decoded.is_none() {
            plain.fill(0);
        }
        decoded
    }

    /// Gives `take` each plain byte once, with its place, in parts that are still in the cache.
    fn decode_in_parts(
        &mut self,
        header: Header,
        body: &[u8],
        take: &mut dyn FnMut(usize, &[u8]),
    ) -> Option<()> {
        let (head, all_lanes) = body.split_at_checked(header.head_bytes as usize)?;
        let Head { sets, mut rest } = Head::parse(header, head)?;
        let runs = sets
            .iter()
            .flat_map(|set| set.runs.iter().cloned())
            .collect();
        for place in between(runs, header.plain_bytes as usize)? {
            take(place.start, rest.bytes(place.len())?);
        }
        for set in &sets {
            let lanes = set
                .lanes
                .iter()
                .map(|lane| lane.checked(all_lanes.get(lane.bytes.clone())?));
            let lanes = &lanes.collect::<Option<Vec<_>>>()?;
            self.vectors.run(DecodeFrames {
                decoder: &mut self.sets,
                set,
                lanes,
                take,
            })?;
        }
        rest.0.is_empty().then_some(())
    }

    /// The timestamp of the first frame that [`Self::decode_samples`] would give.
    pub fn first_timestamp(
        &mut self,
        head: (Header, &[u8]),
        request: SampleRequest,
    ) -> Option<u64> {
        let (set, run) = &set_of(head, request)?;
        self.vectors.run(DecodeTimestamp {
            decoder: &mut self.sets,
            set,
            frame: run.start,
        })
    }

    /// Gives `take` the first of the samples that are asked for, with their indices in an array,
    /// and counts their frames. Here the request's offset counts from the block's first byte.
    ///
    /// `read` fills a buffer from a place after the head. Only the lanes in question are read.
    pub fn decode_samples(
        &mut self,
        head: (Header, &[u8]),
        request: SampleRequest,
        read: &dyn Fn(usize, &mut [u8]) -> Option<()>,
        take: &mut dyn FnMut(usize, &[i16]),
    ) -> Option<usize> {
        let (set, run) = &set_of(head, request)?;
        let frames = run.start..run.end.min(run.start + request.frames);

        let mut positions =
            Vec::from_iter(request.channels.iter().map(|channel| channel / CHANNELS));
        positions.sort_unstable();
        positions.dedup();
        let among_those = |channel: &usize| {
            positions.partition_point(|&lane| lane < channel / CHANNELS) * CHANNELS
                + channel % CHANNELS
        };
        let channels = &Vec::from_iter(request.channels.iter().map(among_those));
        let places = positions.iter().map(|&position| set.lanes.get(position));
        let places = places.collect::<Option<Vec<_>>>()?;

        let mut room = room_for(
            &mut self.lanes,
            places.iter().map(|place| place.bytes.len()).sum(),
        );
        let read_lane = |place: &&set::LanePlace| {
            let bytes = room.split_off_mut(..place.bytes.len())?;
            read(place.bytes.start, bytes)?;
            place.checked(bytes)
        };
        let lanes = &places.iter().map(read_lane).collect::<Option<Vec<_>>>()?;
        let (count, decoder, order) = (frames.len(), &mut self.sets, request.order);
        self.vectors.run(DecodeSamples {
            decoder,
            set,
            lanes,
            channels,
            frames,
            order,
            take,
        })?;
        Some(count)
    }
}

/// The start of a buffer that is kept, with whatever it held.
pub fn room_for(buffer: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    if buffer.len() < bytes {
        // Fresh zeros cost nothing until they are used, so there is room to spare.
        *buffer = vec![0; bytes + bytes / 4];
        prefer_large_pages(buffer);
    }
    &mut buffer[..bytes]
}
