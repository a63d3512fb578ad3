//! The USB endpoints, by the addresses that the contract publishes.

use std::time::Duration;

use kdi::command::{find_reply, rx_words, unpack_tx};
use kdi::contract::{Register, Stream};
use kdi::frame::Frame;
use kdi::sim::UsbPort;

use crate::board;

fn type_line(usb: &mut UsbPort, line: &str) {
    for word in rx_words(line.as_bytes()) {
        let mut wires = [0; 32];
        (wires[0x0f], wires[0x10]) = (word.data, word.count);
        usb.set_wire_ins(wires).unwrap();
        usb.trigger(0x43, 0).unwrap();
    }
}

fn console_text(usb: &mut UsbPort) -> Vec<u8> {
    let waiting = usb.wire_outs().unwrap()[0x10] as u16;
    let mut words = vec![0xff; (4 * usize::from(waiting)).next_multiple_of(16)];
    usb.read_pipe(0xa1, &mut words).unwrap();
    let mut text = vec![0; words.len()];
    let length = unpack_tx(&words, &mut text).written;
    text[..length].to_vec()
}

#[test]
fn the_console_answers_amid_its_own_chatter_and_has_no_lease() {
    let mut usb = UsbPort::new(&board(""));
    type_line(&mut usb, "help\rkdi 1 sys.claim\rkdi 2 adio.adc 3 1 2\r");
    let text = console_text(&mut usb);
    assert!(text.starts_with(b"\r\n*** "));
    assert_eq!(
        find_reply(&text, "1").reply.unwrap().err().unwrap(),
        "unknown_cmd"
    );
    assert!(
        find_reply(&text, "2")
            .reply
            .unwrap()
            .body()
            .contains(r#""codes":[1700,1701]"#)
    );
}

#[test]
fn a_console_that_nobody_reads_drops_output_and_says_so() {
    let mut usb = UsbPort::new(&board(""));
    type_line(&mut usb, &"kdi 1 sys.hello\r".repeat(10));
    assert_eq!(usb.wire_outs().unwrap()[0x11] & 4, 0);
    type_line(&mut usb, &"kdi 1 sys.hello\r".repeat(20));
    assert_eq!(usb.wire_outs().unwrap()[0x11] & 4, 4);
}

#[test]
fn one_update_sets_every_wire_and_a_read_past_the_data_gives_zeros() {
    let simulator = board("");
    let mut usb = UsbPort::new(&simulator);
    let mut wires = [0; 32];
    (wires[0x11], wires[0x13]) = (0b01, 0x0009_0002);
    usb.set_wire_ins(wires).unwrap();
    assert_eq!(simulator.register(Register::BurstSamples), Some(9));
    simulator.advance(Duration::from_millis(1));
    assert_eq!(usb.wire_outs().unwrap()[0x18], 2 * 88 / 4);
    let mut bytes = [0xff; 208];
    usb.read_pipe(0xa2, &mut bytes).unwrap();
    assert_eq!(
        (&bytes[88..92], &bytes[176..]),
        (&b"KVDF"[..], &[0; 32][..])
    );
    assert_eq!(simulator.runs(Stream::Digital)[0].sent, 2);
}

#[test]
fn a_stall_does_not_take_back_the_bytes_that_were_counted() {
    let simulator = board("");
    let mut usb = UsbPort::new(&simulator);
    let mut wires = [0; 32];
    wires[0x11] = 0b01;
    usb.set_wire_ins(wires).unwrap();
    simulator.advance(Duration::from_millis(1));
    assert!(usb.wire_outs().unwrap()[0x18] >= 2 * 88 / 4);
    simulator.stall(Duration::from_secs(1));
    let mut bytes = [0; 2 * 88];
    usb.read_pipe(0xa2, &mut bytes).unwrap();
    assert!(bytes.chunks(88).all(|frame| Frame::parse(frame).is_ok()));
    assert_eq!(usb.wire_outs().unwrap()[0x18], 0);
}
