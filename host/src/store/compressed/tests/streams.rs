//! Seeded streams with all that a link or a newer device can bring.

use fastrand::Rng;

use crate::frame::{self, Cadence, Flags, Header, Kind, SectionSpec, TIMESTAMP_MODULUS, Values};

/// Makes frames of one shape.
pub struct Maker {
    rng: Rng,
    lanes: Vec<u16>,
    has_lines: bool,
    has_unknown_kind: bool,
    cadence: Cadence,
    jitter: u64,
    /// The amplitude of each channel's noise, whether it wanders, and its last value.
    channels: Vec<(i32, bool, i16)>,
    aux_noise: u16,
    levels: u16,
    header: Header,
    frames: u64,
}

impl Maker {
    /// Steady frames of neural-looking samples, or of digital levels if there are no lanes.
    pub fn plain(seed: u64, lanes: u16) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            lanes: (0..lanes).collect(),
            has_lines: lanes == 0,
            has_unknown_kind: false,
            cadence: Cadence::new(10_000, 3).unwrap(),
            jitter: 0,
            channels: vec![(40, true, 0); usize::from(lanes) * 32],
            aux_noise: 0,
            levels: 0,
            header: Header::default(),
            frames: 0,
        }
    }

    fn any(rng: &mut Rng) -> Self {
        let lanes = [0, 1, 1, 2, 3, 5][rng.usize(..6)];
        let mut maker = Self::plain(rng.u64(..), lanes);
        maker.has_lines |= rng.u8(..4) == 0;
        maker.has_unknown_kind = rng.u8(..4) == 0;
        maker.cadence =
            Cadence::new(rng.u32(1000..200_000), [1, 3, 7, 300][rng.usize(..4)]).unwrap();
        maker.jitter = [0, 0, 1, 500][rng.usize(..4)];
        maker.aux_noise = [0, 3, 60_000][rng.usize(..3)];
        maker.header.timestamp = [rng.u64(..1 << 40), TIMESTAMP_MODULUS - 100_000][rng.usize(..2)];
        maker.header.run_id = rng.u16(..);
        for channel in &mut maker.channels {
            *channel = (
                rng.i32(..).rem_euclid(1 << 15) >> rng.u32(..17),
                rng.bool(),
                rng.i16(..),
            );
        }
        maker
    }

    pub fn toggle(&mut self, line: u32) {
        self.levels ^= 1 << line;
    }

    pub fn add(&mut self, count: usize, out: &mut Vec<u8>) {
        let (lanes, rng) = (self.lanes.len(), &mut self.rng);
        let (mut codes, mut frame) = (vec![0; lanes * 35], vec![0; 4096]);
        let line_ids = Vec::from_iter(0x1000..0x1010);
        for _ in 0..count {
            codes.fill_with(|| rng.u16(..=self.aux_noise).wrapping_add(777));
            let shared = rng.i32(-64..=64);
            for (index, (noise, wanders, last)) in self.channels.iter_mut().enumerate() {
                let spike = if rng.u16(..2000) == 0 {
                    rng.i32(..) >> rng.u32(16..28)
                } else {
                    0
                };
                let step =
                    rng.i32(-*noise..=*noise) + *noise * shared / 64 + spike * noise.signum();
                let value = last.wrapping_add(step as i16);
                *last = if *wanders { value } else { *last };
                codes[(index % 32 + 1) * lanes + index / 32] = value as u16 ^ 0x8000;
            }
            let bits = Vec::from_iter((0..16).map(|line| (self.levels >> line & 1) as u8));
            let novel = [rng.u32(..9), self.frames as u32, 5];
            let sections = [
                (
                    self.has_unknown_kind,
                    Kind(0x77),
                    &[9][..],
                    3,
                    Values::U32(&novel),
                ),
                (
                    lanes > 0,
                    Kind::RHD_MATRIX,
                    &self.lanes,
                    35,
                    Values::U16(&codes),
                ),
                (
                    self.has_lines,
                    Kind::ADIO_DIG,
                    &line_ids,
                    1,
                    Values::Bits(&bits),
                ),
            ];
            let cadence = self.cadence;
            let sections = sections.into_iter().filter(|section| section.0);
            let sections = sections.map(|(_, kind, lane_ids, rows, values)| SectionSpec {
                kind,
                lane_ids,
                rows,
                cadence,
                values,
            });
            let ticks = self.frames * u64::from(cadence.tick_num()) / u64::from(cadence.tick_den());
            let timestamp =
                (self.header.timestamp + ticks + rng.u64(..=self.jitter)) % TIMESTAMP_MODULUS;
            let len = frame::encode(
                &Header {
                    timestamp,
                    ..self.header
                },
                sections,
                &mut frame,
            )
            .unwrap();
            out.extend(&frame[..len]);
            (self.frames, self.header.flags) = (self.frames + 1, Flags::NONE);
        }
    }
}

pub fn noise(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Stretches of frames of a few shapes, with every kind of damage between and inside them.
pub fn unruly(seed: u64, stretches: usize) -> Vec<u8> {
    let (rng, mut out) = (&mut Rng::with_seed(seed), Vec::new());
    let mut makers = [Maker::any(rng), Maker::any(rng)];
    for _ in 0..stretches {
        let maker = &mut makers[usize::from(rng.u8(..4) == 0)];
        let start = out.len();
        maker.add(1 + (rng.usize(..1000) >> rng.u32(..8)), &mut out);
        let inside = rng.usize(start..out.len());
        match rng.u8(..13) {
            0 => out[inside] ^= 1 << rng.u8(..8),
            1 => out.truncate(inside),
            2 => out.truncate(out.len() - rng.usize(1..4)),
            3 => out.extend(noise(&mut rng.fork(), rng.usize(..3000))),
            4 => out.extend(b"KVDF\x02\0\0\0\0\0\0\0\0\0\0\0\0\x10\0\0"),
            5 => maker.frames += rng.u64(..100_000),
            6 => maker.header.flags = Flags(rng.u16(..8)),
            7 => maker.header.run_id = rng.u16(..),
            8 => maker.header.timestamp = rng.u64(..TIMESTAMP_MODULUS),
            9 => maker.toggle(rng.u32(..16)),
            10 => *maker = Maker::any(rng),
            // A frame whose CRC holds, and that is of another format or breaks a rule.
            11 => {
                let start = out.len();
                maker.add(1, &mut out);
                out[start + [4, 7][rng.usize(..2)]] = 0x55;
                frame::seal(&mut out[start..]);
            }
            _ => {}
        }
    }
    out
}
