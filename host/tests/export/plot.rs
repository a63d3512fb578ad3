//! What a picture shows, read back from its pixels.

use std::fs::File;
use std::io::BufReader;

use kdi::plot::{self, MAX_CHANNELS};
use kdi::recording::Part;

use crate::support::*;

/// The time axis, in pixels.
const LEFT: usize = 76;
const COLUMNS: usize = 1100;

type Picture = Vec<Vec<[u8; 3]>>;

fn picture(saved: &Saved, part: &Part) -> Picture {
    plot::to_path(&saved.input, saved.path("out.png"), part, &mut unwatched).unwrap();
    let file = BufReader::new(File::open(saved.path("out.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let line = reader.next_frame(&mut bytes).unwrap().line_size;
    bytes
        .chunks(line)
        .map(|row| row.as_chunks().0.to_vec())
        .collect()
}

/// The columns of the time axis in which a row has this colour.
fn columns(row: &[[u8; 3]], colour: [u8; 3]) -> Vec<usize> {
    (0..COLUMNS)
        .filter(|column| row[LEFT + column] == colour)
        .collect()
}

/// 11 s of silence, but for one sample of channel 70 at 7.005 s and a gap from 2 to 2.5 s.
fn spike_and_gap() -> Stream {
    let spike = |tick, channel| {
        if (tick, channel) == (7_005 * MS, 70) {
            1_000
        } else {
            0
        }
    };
    let mut stream = Stream::at(0);
    stream
        .lanes(0..3)
        .signal(2_000, spike)
        .lose(500)
        .signal(8_500, spike);
    stream
}

#[test]
fn one_sample_survives_in_a_long_trace_and_gaps_and_ttl_are_in_their_places() {
    let mut digital = Stream::at(0);
    digital.levels(9_000, 0).levels(1, 8).levels(1_999, 0);
    let rows = picture(
        &Saved::recording(&spike_and_gap(), &digital),
        &choosing("70", all()),
    );
    assert_eq!(columns(&rows[60], [24, 78, 140]), [700]);
    let shaded = columns(&rows[60], [252, 216, 212]);
    assert_eq!((shaded[0], shaded.len()), (200, 50));
    assert_eq!(columns(&rows[258], [20, 120, 70]), [900]);
}

#[test]
fn many_channels_become_a_heat_map_in_which_one_sample_survives() {
    let rows = picture(&Saved::capture(&spike_and_gap()), &all());
    let quiet = |channel: usize| columns(&rows[40 + 6 * channel + 3], [12, 14, 48]);
    assert_eq!(quiet(69).len(), COLUMNS - 50);
    assert!(quiet(70).len() == COLUMNS - 51 && !quiet(70).contains(&700));
}

#[test]
fn the_scale_bar_is_true_to_the_trace() {
    let steps = |tick, _| if tick / MS % 10 == 5 { 400 } else { 0 };
    let saved = Saved::recording(Stream::at(0).signal(20, steps), &Stream::at(0));
    plot::to_path(
        &saved.input,
        saved.path("out.SVG"),
        &choosing("0", all()),
        &mut unwatched,
    )
    .unwrap();
    let svg = saved.text("out.SVG");
    // The 100 µV steps rise 100 pixels from the row's middle at 140.
    assert!(svg.contains(".5,40.0 ") && svg.contains(".5,140.0 "));
    assert!(svg.contains(r#"width="2" height="50""#) && svg.contains(">50 µV<"));
}

#[test]
fn an_unknown_extension_and_too_many_channels_are_refused() {
    let mut stream = Stream::at(0);
    let saved = Saved::capture(
        stream
            .lanes(0..MAX_CHANNELS as u16 / 32)
            .samples(1)
            .lanes([99])
            .samples(1),
    );
    let refused = |name| plot::to_path(&saved.input, saved.path(name), &all(), &mut unwatched);
    assert_refused(refused("out.jpg"), "end it in .png or .svg");
    assert_refused(refused("out.png"), "at most 2048 channels");
    assert!(saved.outputs().is_empty());
}
