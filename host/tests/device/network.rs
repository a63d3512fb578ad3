//! udp and tcp against a device whose replies go astray.

use std::collections::HashMap;
use std::io::Write;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use kdi::Device;
use kdi::device::{Error, ErrorKind, Options};
use kdi::link::MAX_READ_BYTES;
use kdi::link::wire::{self, Operation};
use kdi::sim::Simulator;

use crate::rig::{PATIENCE, Rig, Via, message, samples, settings, verify};

/// Runs `test` against a udp device. `fate` says how often each reply is sent at once, and how
/// often it is sent late: just before the reply to the next request.
fn over_udp(
    mut fate: impl FnMut(&Operation, &[u8]) -> (usize, usize) + Send,
    test: impl FnOnce(&Simulator, &str) + Send,
) {
    let simulator = Simulator::new("".parse().unwrap());
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .set_read_timeout(Some(Duration::from_millis(20)))
        .unwrap();
    let link = format!("udp://{}", socket.local_addr().unwrap());
    thread::scope(|scope| {
        let testing = scope.spawn(|| test(&simulator, &link));
        let (mut request, mut late) = ([0; 2048], Vec::new());
        while !testing.is_finished() {
            let Ok((length, host)) = socket.recv_from(&mut request) else {
                continue;
            };
            let reply = simulator.answer(&request[..length]).unwrap();
            let (now, later) = fate(&serde_json::from_slice(&request[..length]).unwrap(), &reply);
            late.extend(vec![(reply.clone(), host); now]);
            for (reply, host) in std::mem::replace(&mut late, vec![(reply, host); later]) {
                // The host may have closed that port.
                let _ = socket.send_to(&reply, host);
            }
        }
    });
}

#[test]
fn a_duplicated_udp_reply_is_not_the_answer_to_the_next_request() {
    over_udp(
        |_, _| (2, 1),
        |simulator, link| {
            let device = Device::open(link).unwrap();
            assert_eq!(device.gateware_sha(), 0x51b0_a2d0);
            let mut reader = samples(&device, 3, 3000);
            assert_eq!(device.adio_adc(1, 0, 1).unwrap().codes, [1200]);
            verify(simulator, &mut reader, 3).unwrap();
            assert!(reader.totals().is_clean());
        },
    );
}

#[test]
fn a_late_udp_reply_is_asked_for_again_and_not_taken_for_the_next_register() {
    let mut is_first = true;
    let fate = move |operation: &Operation, _: &[u8]| match operation {
        Operation::RegRead { name } if name == "caps" && std::mem::take(&mut is_first) => (0, 2),
        _ => (1, 0),
    };
    over_udp(fate, |_, link| {
        let device = Device::open(link).unwrap();
        assert_eq!(
            (device.identity().caps, device.gateware_sha()),
            (0x17f, 0x51b0_a2d0)
        );
    });
}

#[test]
fn a_lost_stream_datagram_is_a_counted_gap() {
    let mut with_data = 0;
    let fate = move |operation: &Operation, reply: &[u8]| {
        let has_data = matches!(operation, Operation::StreamRead { .. }) && reply.len() > 1;
        with_data += usize::from(has_data);
        (usize::from(!(has_data && with_data == 2)), 0)
    };
    over_udp(fate, |simulator, link| {
        let device = Device::open(link).unwrap();
        let mut reader = samples(&device, 1, 20_000);
        verify(simulator, &mut reader, 1).unwrap();
        let totals = reader.totals();
        assert!(totals.lost.device > 0 && totals.frames + totals.lost.total() == 20_000);
    });
}

/// The frames that a capture of one lane loses over udp.
fn lost_over_udp(options: &str) -> u64 {
    let rig = Rig::new(Via::Udp, options);
    let device = rig.open();
    let mut reader = samples(&device, 1, 20_000);
    rig.verify(&mut reader, 1).unwrap();
    let totals = reader.totals();
    assert_eq!(totals.frames + totals.lost.total(), 20_000);
    totals.lost.total()
}

#[test]
fn a_lost_status_reply_is_asked_for_again_before_the_buffer_fills() {
    // The buffer holds half a second.
    assert_eq!(
        lost_over_udp("buffer=2000000,lose_status=5+3,delay_status=20+1,delay_by=2s"),
        0
    );
}

#[test]
fn a_late_stream_datagram_is_still_used() {
    assert_eq!(lost_over_udp("delay_data=3+2,delay_by=30ms"), 0);
}

#[test]
fn a_lost_stream_datagram_costs_only_the_frames_that_it_held() {
    let lost = lost_over_udp("buffer=2000000,lose_data=3+1");
    assert!(
        (1..=wire::MAX_DATAGRAM_BYTES as u64 / 136 + 2).contains(&lost),
        "{lost}"
    );
}

#[test]
fn a_lost_network_device_is_not_told_to_check_its_cable() {
    for via in [Via::Udp, Via::Tcp] {
        let mut rig = Rig::new(via, "");
        let device = rig.open();
        rig.hang_up();
        let error = device.set_rate(1000).unwrap_err();
        let text = message(&error);
        assert_eq!(error.kind(), ErrorKind::Disconnected, "{text}");
        assert!(
            text.contains("network") && !text.contains("cable"),
            "{text}"
        );
    }
}

/// Runs `test` against a tcp device whose `answer` writes each reply as it likes.
fn over_tcp<T>(
    answer: impl FnMut(&Operation, Vec<u8>, &mut TcpStream) + Send + 'static,
    test: impl FnOnce(&str) -> T,
) -> T {
    let simulator = Simulator::new("".parse().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (answer, is_over) = (
        Arc::new(Mutex::new(answer)),
        Arc::new(AtomicBool::new(false)),
    );
    let is_still_on = {
        let is_over = is_over.clone();
        move |_: &TcpStream| !is_over.load(Ordering::Relaxed)
    };
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take_while(is_still_on) {
            let (simulator, answer) = (simulator.clone(), answer.clone());
            stream.set_nodelay(true).unwrap();
            thread::spawn(move || {
                let mut request = Vec::new();
                while wire::read_message(&mut stream, &mut request, 2048).is_ok() {
                    let reply = simulator.answer(&request).unwrap();
                    answer.lock().unwrap()(
                        &serde_json::from_slice(&request).unwrap(),
                        reply,
                        &mut stream,
                    );
                }
            });
        }
    });
    let result = test(&format!("tcp://{address}"));
    is_over.store(true, Ordering::Relaxed);
    TcpStream::connect(address).unwrap();
    result
}

fn framed(reply: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    wire::write_message(&mut bytes, reply).unwrap();
    bytes
}

#[test]
#[ignore = "waits out a real deadline"]
fn a_duplicated_or_late_tcp_reply_is_not_the_answer_to_another_request() {
    let mut withheld: Option<Option<(Vec<u8>, TcpStream)>> = None;
    let answer = move |operation: &Operation, reply: Vec<u8>, stream: &mut TcpStream| {
        if let Some((late, mut stream)) = withheld.as_mut().and_then(Option::take) {
            let _ = stream.write_all(&late);
        }
        if matches!(operation, Operation::RegRead { name } if name == "caps") && withheld.is_none()
        {
            withheld = Some(Some((
                framed(br#"{"value":0}"#),
                stream.try_clone().unwrap(),
            )));
        } else {
            stream.write_all(&framed(&reply).repeat(2)).unwrap();
        }
    };
    over_tcp(answer, |link| {
        let device = Device::open(link).unwrap();
        assert_eq!(
            (device.identity().caps, device.gateware_sha()),
            (0x17f, 0x51b0_a2d0)
        );
        assert_eq!(device.power_status().unwrap().present, 0xff);
    });
}

/// Binds, commands and captures, and checks each answer.
fn exercise(link: &str) {
    let device = Device::open(link).unwrap();
    assert_eq!(
        (device.identity().caps, device.gateware_sha()),
        (0x17f, 0x51b0_a2d0)
    );
    for _ in 0..2 {
        assert_eq!(device.power_status().unwrap().present, 0xff);
    }
    let mut reader = samples(&device, 3, 3000);
    verify(&Simulator::new("".parse().unwrap()), &mut reader, 3).unwrap();
    assert!(reader.totals().frames == 3000 && reader.totals().is_clean());
}

#[test]
fn a_tcp_reply_repeated_after_the_next_request_is_not_its_answer() {
    let mut last = HashMap::new();
    let answer = move |_: &Operation, reply: Vec<u8>, stream: &mut TcpStream| {
        let repeat = last.insert(stream.peer_addr().unwrap(), framed(&reply));
        let _ = stream.write_all(&[repeat.unwrap_or_default(), framed(&reply)].concat());
    };
    over_tcp(answer, exercise);
}

#[test]
fn a_key_that_belongs_to_another_kind_of_reply_is_ignored() {
    let answer = |operation: &Operation, mut reply: Vec<u8>, stream: &mut TcpStream| {
        if matches!(
            operation,
            Operation::RegWrite { .. } | Operation::Message { .. }
        ) {
            reply = [br#"{"value":0,"#, &reply[1..]].concat();
        }
        stream.write_all(&framed(&reply)).unwrap();
    };
    over_tcp(answer, exercise);
}

#[test]
fn a_device_that_clamps_its_replies_to_one_packet_is_still_drained() {
    let answer = |operation: &Operation, mut reply: Vec<u8>, stream: &mut TcpStream| {
        if let Operation::StreamRead { max_bytes, .. } = *operation {
            reply = vec![wire::STREAM_DATA; 1 + max_bytes.min(1400) as usize];
        }
        stream.write_all(&framed(&reply)).unwrap();
    };
    let read = over_tcp(answer, |link| {
        let mut link = Options::default().open_link(link).unwrap();
        link.read_stream(kdi::Stream::Samples, &mut vec![0; MAX_READ_BYTES])
    });
    assert_eq!(read.unwrap(), Some(MAX_READ_BYTES / 1400 * 1400));
}

/// The error when every stream read is answered with `bytes`, after which the device hangs up.
fn stream_error(bytes: Vec<u8>) -> Error {
    let answer =
        move |operation: &Operation, reply: Vec<u8>, stream: &mut TcpStream| match operation {
            Operation::StreamRead { .. } => {
                let _ = stream.write_all(&bytes);
                let _ = stream.shutdown(std::net::Shutdown::Write);
            }
            _ => stream.write_all(&framed(&reply)).unwrap(),
        };
    over_tcp(answer, |link| {
        let device = Device::open(link).unwrap();
        let reader = device.start(kdi::Stream::Samples, &settings(1, None));
        reader
            .and_then(|mut reader| reader.read_frames(1, PATIENCE, |_| {}))
            .unwrap_err()
    })
}

#[test]
fn a_reply_is_bounded_and_must_be_whole_and_of_the_right_kind() {
    let endless = stream_error(u32::MAX.to_be_bytes().to_vec());
    assert!(
        endless.kind() == ErrorKind::Protocol && endless.to_string().contains("over the limit")
    );
    assert_eq!(
        stream_error(framed(&[1; 300])[..200].to_vec()).token(),
        Some("host_short_read")
    );
    assert_eq!(
        stream_error(framed(br#"{"err":"not_ready"}"#)).token(),
        Some("not_ready")
    );
    let (deep, long) = (
        [b'['; 60_000].to_vec(),
        [b"{}", &[b' '; 70_000][..]].concat(),
    );
    for reply in [
        br#"{"value":1}"#.to_vec(),
        b"".to_vec(),
        b"\xff".to_vec(),
        deep,
        long,
    ] {
        assert_eq!(stream_error(framed(&reply)).kind(), ErrorKind::Protocol);
    }
}
