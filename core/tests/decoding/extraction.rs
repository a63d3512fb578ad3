use kdi_core::extract::{self, Edges, ExtractError, Order};
use kdi_core::frame::{Aux, Frame, ShapeError, seal};
use kdi_core::stream::{Block, Decoder, Event};

use crate::support::*;

fn with_block(bytes: &[u8], check: impl FnOnce(Block)) {
    match Decoder::new([0; 4096])
        .unwrap()
        .decode(&mut &*bytes, usize::MAX)
    {
        Some(Event::Frames(block)) if block.bytes() == bytes => check(block),
        other => panic!("not one block: {other:?}"),
    }
}

#[test]
fn channels_are_ordered_by_lane_position_then_channel() {
    with_block(&steady_frames(20, 3).concat(), |block| {
        let code = |channel: usize| (100 * (channel / 32) + channel % 32 + 1) as i16;
        let mut codes = [0; 20 * 96];
        extract::amplifier_i16(&block, Order::Interleaved, &mut codes).unwrap();
        assert!(
            codes
                .iter()
                .enumerate()
                .all(|(at, &value)| value == code(at % 96))
        );
        let mut volts = [0.0; 20 * 96];
        extract::amplifier_f32(&block, Order::ChannelMajor { stride: 20 }, 0.5, &mut volts)
            .unwrap();
        assert!(
            volts
                .iter()
                .enumerate()
                .all(|(at, &value)| value == f32::from(code(at / 20)) / 2.0)
        );

        let mut timestamps = [0; 20];
        extract::timestamps(&block, &mut timestamps).unwrap();
        assert!(
            timestamps
                .into_iter()
                .eq((0..20).map(|index| index * PERIOD))
        );
        let mut aux = [Aux::default(); 60];
        extract::aux(&block, &mut aux).unwrap();
        assert_eq!(
            aux[59],
            Aux {
                temperature: 0x8000 + 233,
                supply: 0x8000 + 234,
                previous_adc: 0x8000 + 200
            }
        );
    });
}

#[test]
fn a_change_of_lanes_ends_a_block() {
    let frame = |index, lane| encoded(at(index * PERIOD), &[rhd_section(&[lane], &[0; 35])]);
    let bytes = [frame(0, 1), frame(1, 1), frame(2, 2)].concat();
    let mut decoder = Decoder::new([0; 136]).unwrap();
    let event = decoder.decode(&mut &bytes[..], 9);
    assert!(matches!(event, Some(Event::Frames(block)) if block.len() == 2));
}

#[test]
fn a_short_array_is_refused_untouched() {
    with_block(&steady_frames(2, 1).concat(), |block| {
        let mut out = [7; 63];
        let mut attempt = |order| extract::amplifier_i16(&block, order, &mut out).unwrap_err();
        assert_eq!(
            attempt(Order::Interleaved),
            ExtractError::BufferTooSmall { needed: 64 }
        );
        assert_eq!(
            attempt(Order::ChannelMajor { stride: 1 }),
            ExtractError::StrideTooSmall { needed: 2 }
        );
        let vast = attempt(Order::ChannelMajor {
            stride: usize::MAX / 2,
        });
        assert_eq!(vast, ExtractError::BufferTooSmall { needed: usize::MAX });
        assert_eq!(out, [7; 63]);
        assert_eq!(
            extract::digital(&block, &mut [0; 2]),
            Err(ShapeError::Missing.into())
        );
    });
}

#[test]
fn digital_words_have_no_bits_past_the_last_line() {
    let mut bytes = encoded(
        at(0),
        &[digital_section(&[0x1000, 0x1001, 0x1011], &[1, 0, 1])],
    );
    bytes[57] = 0xff;
    seal(&mut bytes);
    let frame = Frame::parse(&bytes).unwrap();
    let mut words = [0];
    extract::digital(&frame.into(), &mut words).unwrap();
    assert_eq!((words, frame.adio_dig().unwrap().word()), ([0b101], 0b101));
}

#[test]
fn edges_are_the_same_however_the_words_are_divided() {
    let (words, timestamps) = ([0b01, 0b01, 0b10, 0x8002, 0], [10, 20, 30, 40, 50]);
    let expected = [
        (10, 0, true),
        (30, 0, false),
        (30, 1, true),
        (40, 15, true),
        (50, 1, false),
        (50, 15, false),
    ];
    for cut in 0..=5 {
        let mut head = Edges::new(0, &words[..cut], &timestamps[..cut]);
        let mut edges: Vec<_> = head.by_ref().collect();
        edges.extend(Edges::new(head.levels(), &words[cut..], &timestamps[cut..]));
        assert!(
            edges
                .iter()
                .map(|edge| (edge.timestamp, edge.line, edge.rising))
                .eq(expected)
        );
    }
}
