//! The vendor's crate, as an outside client, binds, commands and reads our simulator.

use std::time::Duration;

use kdi::sim::{Server, Simulator, sign_grant};
use kdi_peer::standin::StandIn;
use vendor::{Acquisition, Aux, Cap, ChMode, Commands, Device, Kind, Lease, SegBoards, Stream};

/// Time passes only with the client's requests, so a loaded machine changes nothing.
const BOARD: &str =
    "speed=max,buffer=endless,seed=9,sha=0badcafe,slots=0x0f,rate_fail=1,drop=100+5";
const PATIENCE: Duration = Duration::from_secs(30);

fn simulator() -> Simulator {
    Simulator::new(BOARD.parse().unwrap())
}

#[test]
fn over_udp() {
    let simulator = simulator();
    let server = Server::udp(&simulator, ([127, 0, 0, 1], 0).into()).unwrap();
    let mut device = Device::connect_udp(server.address(), PATIENCE).unwrap();
    assert_eq!(device.lease(), Lease::Held);
    exercise(&mut device);
    device.close().unwrap();
    assert!(!simulator.is_claimed());
}

#[test]
fn through_the_stand_in() {
    let standin = StandIn::new(BOARD);
    let mut device = Device::open_usb3("", Some(standin.folder())).unwrap();
    assert_eq!(device.lease(), Lease::Unsupported);
    exercise(&mut device);
    assert_eq!(standin.peek(c"miso_delay"), 0x8765_4321);
}

fn exercise(device: &mut Device) {
    assert_eq!((device.kdi(), device.gateware_sha()), ((0, 7), 0x0bad_cafe));
    assert!(device.caps().has(Cap::CleanFrame));
    command(device);
    device.set_rate(42, 25).unwrap();
    device.set_miso_delay([1, 2, 3, 4, 5, 6, 7, 8]).unwrap();
    read_both_streams(device);
}

fn command(device: &mut Device) {
    assert_eq!(device.sys_hello().unwrap().gw, "0badcafe");
    assert_eq!(device.power_status().unwrap().present, 0x0f);
    assert!(device.power_up().unwrap().ok);
    assert_eq!(
        device.id_boards(SegBoards::Slot2).unwrap().boards[0].serial,
        "SIM0000001-2"
    );
    assert_eq!(
        device.adio_mode(0, ChMode::In, ChMode::Adc).unwrap().slot,
        0
    );
    assert_eq!(device.adio_adc(0, 1, Some(16)).unwrap().valid, [true; 16]);
    assert_eq!(
        device.adio_mode(1, ChMode::Out, ChMode::Off).unwrap().slot,
        1
    );
    assert_eq!(device.adio_fb(1, 1).unwrap().fb, 1);
    assert_eq!(device.adio_dout(1, 1).unwrap().din, 3);
    let Err(vendor::Error::Device(refusal)) = device.adio_fb(7, 1) else {
        panic!("slot 7 is empty");
    };
    assert_eq!(refusal.err, Some(vendor::DeviceErr::NotPresent));
    assert!(device.unlock_with("service", |_| [1; 64]).is_err());
    assert!(device.unlock_with("factory", sign_grant).unwrap().ok());
    assert_eq!(
        device
            .raw_cmd("sim.tier", &[])
            .unwrap()
            .get("tier")
            .unwrap(),
        "factory"
    );
}

fn read_both_streams(device: &mut Device) {
    const LANES: [usize; 3] = [0, 5, 31];
    let twin = simulator();
    let truth = twin.truth();
    let acquisition = || Acquisition {
        lanes: LANES.iter().map(|lane| 1 << lane).sum(),
        burst: None,
    };
    let streams = [Stream::Samples, Stream::Digital].map(|stream| (stream, acquisition()));
    let mut reader = device.start_multi(&streams).unwrap();
    let (mut frame, mut high) = (0, 0);
    while frame < 2000 || high < 300 {
        let (stream, record) = reader.next(PATIENCE).unwrap().unwrap();
        if stream == Stream::Digital {
            let lines = record.block(Kind::AdioDig).unwrap().unwrap();
            let level = truth.ttl_levels(record.timestamp()) & 1 == 1;
            assert_eq!(
                (lines.level(0, 0x1000), lines.level(0, 0x1001)),
                (Some(level), Some(false))
            );
            high += u32::from(level);
            continue;
        }
        assert_eq!(record.first_of_run(), frame == 0);
        assert_eq!(record.lost_before(), if frame == 100 { 5 } else { 0 });
        frame += record.lost_before();
        let block = record.block(Kind::RhdMatrix).unwrap().unwrap();
        assert!(block.lanes().eq([0x00, 0x11, 0x73]) && block.cadence() == (3375, 1));
        let matrix = truth.matrix(frame);
        for (id, lane) in block.lanes().zip(LANES) {
            let codes = (0..32).map(|channel| block.amplifier(channel, id).unwrap());
            let expected = truth.amplifiers(1 << lane, frame..frame + 1);
            assert!(
                codes
                    .map(|code| (i32::from(code) - 32768) as i16)
                    .eq(expected)
            );
            assert_eq!(block.aux(Aux::Supply, id), Some(matrix[34][lane]));
        }
        frame += 1;
    }
    for stream in [Stream::Samples, Stream::Digital] {
        let stats = reader.stats(stream).unwrap();
        assert_eq!((stats.bad_frames, stats.resync_bytes), (0, 0));
    }
    reader.stop().unwrap();
}
