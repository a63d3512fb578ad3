//! What only usb3 has: the driver, several boards, flashing and the cost of a round trip.

use std::path::Path;
use std::{env, fs};

use kdi::contract::{Register, Stream};
use kdi::device::{Error, ErrorKind, Options};
use kdi::doctor::{Grade, diagnose};
use kdi::link::MAX_READ_BYTES;
use kdi::{Device, ReleaseManifest};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::rig::{StandIn, Via, digital, driver_file, message, run_alone, samples, settings};

pub const IMAGE: &[u8] = b"not a real bitstream";
const IMAGE_NAME: &str = "keyvast-v0.16.0-kdi0.5.bit";

fn manifest(contract: &str) -> String {
    let sha256 = hex::encode(Sha256::digest(IMAGE));
    let fields = json!({
        "file": IMAGE_NAME, "size": IMAGE.len(), "sha256": sha256, "contract": contract, "gateware_sha": "7467bbf3",
    });
    fields.to_string()
}

pub fn write_release(dir: &Path) {
    fs::write(dir.join("manifest.json"), manifest("0.5")).unwrap();
    fs::write(dir.join(IMAGE_NAME), IMAGE).unwrap();
}

#[test]
fn the_calls_in_keyvasts_release_notes_work_as_written() {
    let standin = StandIn::new(Via::Usb6, "");
    write_release(standin.dir());
    run_alone("usb::release_notes", |command| {
        let command = command
            .current_dir(standin.dir())
            .env("KDI_DRIVER_DIR", standin.dir());
        command.env("KDI_STANDIN", "blank,gateware=0.5,flashed_sha=7467bbf3")
    });
}

#[test]
#[ignore = "needs the folder and the driver that the test above gives it"]
fn release_notes() -> Result<(), Box<dyn std::error::Error>> {
    let release = kdi::ReleaseManifest::parse(&std::fs::read_to_string("manifest.json")?)?;
    let board = kdi::Device::open_usb3_from_manifest("", &std::fs::read(IMAGE_NAME)?, &release)?;
    assert_eq!(format!("{:08x}", board.gateware_sha()), "7467bbf3");
    Ok(())
}

#[test]
fn a_wrong_image_never_reaches_the_board_and_a_wrong_result_is_caught() {
    for via in [Via::Usb5, Via::Usb6] {
        let standin = StandIn::new(via, "blank,flashed_sha=12345678");
        let flash = |link, image, contract| {
            let manifest = ReleaseManifest::parse(&manifest(contract))?;
            Device::flash(link, image, &manifest, &standin.options())
        };
        for (image, contract) in [
            (&IMAGE[1..], "0.5"),
            (b"NOT a real bitstream", "0.5"),
            (IMAGE, "1.0"),
        ] {
            assert_eq!(
                flash("usb3", image, contract).unwrap_err().kind(),
                ErrorKind::Manifest
            );
        }
        assert_eq!(
            flash("sim", IMAGE, "0.5").unwrap_err().kind(),
            ErrorKind::Argument
        );
        assert_eq!(standin.bitstream_bytes(), 0);
        let flashed = flash("usb3", IMAGE, "0.5");
        assert!(matches!(
            flashed,
            Err(Error::WrongGateware {
                expected: 0x7467_bbf3,
                found: 0x1234_5678
            })
        ));
        assert_eq!(standin.bitstream_bytes(), IMAGE.len() as u64);
    }
}

#[test]
fn flashing_waits_for_the_headstages_power() {
    let standin = StandIn::new(
        Via::Usb6,
        "blank,flashed_sha=7467bbf3,power=1200ms,dead=0xfffffff0",
    );
    let manifest = ReleaseManifest::parse(&manifest("0.7")).unwrap();
    let device = Device::flash("usb3", IMAGE, &manifest, &standin.options()).unwrap();
    assert_eq!(device.live_lanes().unwrap(), 0xf);
}

#[test]
fn the_driver_is_found_under_keyvasts_name_too() {
    let standin = StandIn::new(Via::Usb6, "");
    let name = format!(
        "{}kdi_driver{}",
        env::consts::DLL_PREFIX,
        env::consts::DLL_SUFFIX
    );
    fs::rename(driver_file(standin.dir()), standin.dir().join(name)).unwrap();
    Device::open_with("usb3", &standin.options()).unwrap();
}

/// How long `adio.dout` takes to reach the pin by the link's model, and whether frames were lost.
fn drive_a_pin(buffer: &str) -> (u64, bool) {
    let standin = StandIn::new(Via::Usb6, &format!("speed=max,buffer={buffer}"));
    let mut link = standin.options().open_link("usb3").unwrap();
    for (register, value) in [
        (Register::RateApply, 1),
        (Register::LanesSamples, 1),
        (Register::RunSamples, 1),
    ] {
        link.write_register(register, value).unwrap();
    }
    let mut bytes = vec![0; MAX_READ_BYTES];
    if buffer == "deep" {
        (0..20).for_each(|_| link.poll().unwrap());
    }
    link.poll().unwrap();
    link.read_stream(Stream::Samples, &mut bytes).unwrap();
    let request = json!({"id": "a", "name": "adio.dout", "args": {"a": 0, "b": 1}});
    let called = standin.tick("timebase").unwrap();
    link.send(&serde_json::from_value(request).unwrap())
        .unwrap();
    while standin.tick("driven_at").is_none() {
        assert!(standin.round_trips() < 1000, "the pin was never driven");
        link.poll().unwrap();
        link.receive().unwrap();
        link.read_stream(Stream::Samples, &mut bytes).unwrap();
        link.receive().unwrap();
    }
    let micros = (standin.tick("driven_at").unwrap() - called) / 100;
    (micros, standin.peek(Register::Overflow) == Some(1))
}

#[test]
fn a_command_goes_out_whole_only_if_the_buffer_can_spare_the_time() {
    let (micros, overran) = drive_a_pin("deep");
    assert!(micros < 2300 && !overran, "{micros} µs");
    let (micros, _) = drive_a_pin("shallow");
    assert!(micros > 3500, "{micros} µs");
}

#[test]
fn the_first_start_shows_the_link_that_the_buffers_are_deep() {
    let standin = StandIn::new(Via::Usb6, "speed=max,buffer=deep");
    let device = Device::open_with("usb3", &standin.options()).unwrap();
    let _readers = (digital(&device, None), samples(&device, 1, None));
    let delay = |_| {
        let called = standin.tick("timebase").unwrap();
        device.adio_dout(0, 1).unwrap();
        standin.tick("driven_at").unwrap() - called
    };
    // A word at a time would take 4 ms. The device's clock moves only with the link's calls.
    assert!((0..20).map(delay).min().unwrap() < 300_000);
}

#[test]
fn several_boards_need_a_serial() {
    let standin = StandIn::new(Via::Usb6, "boards=2");
    let open = |link| Device::open_with(link, &standin.options());
    assert!(message(&open("usb3").unwrap_err()).ends_with("usb3:SIM0000001, usb3:SIM0000002"));
    assert_eq!(
        open("usb3:sim0000002").unwrap().identity().link,
        "usb3:SIM0000002"
    );
    assert!(message(&open("usb3:OTHER").unwrap_err()).contains("lists SIM0000001, SIM0000002"));
}

#[test]
fn hello_takes_eleven_round_trips() {
    for via in [Via::Usb5, Via::Usb6] {
        let standin = StandIn::new(via, "");
        let device = Device::open_with("usb3", &standin.options()).unwrap();
        for _ in 0..60 {
            let before = standin.round_trips();
            device.hello().unwrap();
            assert_eq!(standin.round_trips() - before, 11);
        }
    }
}

#[test]
fn a_field_write_keeps_the_field_beside_it() {
    let standin = StandIn::new(Via::Usb6, "");
    let mut link = standin.options().open_link("usb3").unwrap();
    let fields = [
        Register::RunSamples,
        Register::RunDigital,
        Register::BurstSamples,
        Register::BurstDigital,
    ];
    for (field, value) in fields.into_iter().zip([1, 1, 60_000, 50_000]).rev() {
        link.write_register(field, value).unwrap();
    }
    assert_eq!(
        fields.map(|field| standin.peek(field).unwrap()),
        [1, 1, 60_000, 50_000]
    );
    link.write_register(Register::RunDigital, 0).unwrap();
    assert_eq!(
        fields.map(|field| standin.peek(field).unwrap()),
        [1, 0, 60_000, 50_000]
    );
}

#[test]
#[ignore = "waits out a real deadline"]
fn a_reply_cut_short_on_the_console_is_explained_and_the_next_is_found() {
    let standin = StandIn::new(Via::Usb6, "console_drop=1");
    let device = Device::open_with("usb3", &standin.options()).unwrap();
    assert!(matches!(
        device.hello(),
        Err(Error::NoReply {
            console_dropped: true,
            ..
        })
    ));
    assert_eq!(device.power_status().unwrap().present, 0xff);
}

fn failures(options: &Options) -> String {
    let mut failures = String::new();
    let device = diagnose("usb3", options, |finding| {
        if finding.grade == Grade::Failed && finding.check != "usb" {
            failures += &finding.detail;
        }
    });
    assert_eq!(device.is_some(), failures.is_empty());
    failures
}

#[test]
fn the_doctor_tells_the_states_of_a_board_apart() {
    for (options, remedy) in [
        ("boards=0", "no board is connected; check its USB cable"),
        ("busy", "is in use; close the other program"),
        ("blank", "runs no bitstream"),
        (
            "gateware=0.0",
            "not KDI; load a KDI release with `kdi flash`",
        ),
    ] {
        let found = failures(&StandIn::new(Via::Usb5, options).options());
        assert!(found.contains(remedy), "{options}: {found}");
    }
    assert_eq!(failures(&StandIn::new(Via::Usb6, "").options()), "");
}

#[test]
#[cfg(target_os = "linux")]
fn the_doctor_tells_a_missing_a_broken_and_an_old_driver_apart() {
    let built = fs::read(driver_file(StandIn::new(Via::Usb5, "").dir())).unwrap();
    let renaming = |old: &[u8], new: &[u8]| {
        let mut library = built.clone();
        for at in Vec::from_iter(memchr::memmem::find_iter(&built, old)) {
            library[at..at + new.len()].copy_from_slice(new);
        }
        library
    };
    for (library, words) in [
        (None, ["driver is missing", "KDI_DRIVER_DIR"]),
        (Some(b"text".to_vec()), ["is broken", "too short"]),
        (
            Some(renaming(b"libgcc_s.so.1", b"libabsent")),
            ["is broken", "libabsent"],
        ),
        (
            Some(renaming(b"okFrontPanel_ReadFromPipeOut", b"no")),
            ["is broken", "ReadFromPipeOut"],
        ),
        (
            Some(renaming(b"okFrontPanel_GetAPIVersionMajor", b"no")),
            ["5.0 or older", "libokFrontPanel.so"],
        ),
    ] {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        if let Some(library) = &library {
            fs::write(driver_file(dir.path()), library).unwrap();
        }
        let found = failures(&Options::default().with_driver_dir(dir.path()));
        assert!(words.iter().all(|word| found.contains(word)), "{found}");
    }
}

/// Keyvast's descriptor of one version, after `edit`, as options for the stand-in.
fn published(version: &str, standin: &StandIn, edit: impl FnOnce(String) -> String) -> Options {
    let shared = env::var("KDI_SHARED").expect("KDI_SHARED names the folder of Keyvast's files");
    let text = fs::read_to_string(format!("{shared}/kdi-{version}/descriptor.json")).unwrap();
    let path = standin.dir().join("descriptor.json");
    fs::write(&path, edit(text)).unwrap();
    standin.options().with_descriptor(path).unwrap()
}

#[test]
#[ignore = "reads $KDI_SHARED"]
fn published_descriptors_decide_the_endpoints() {
    let standin = StandIn::new(Via::Usb6, "");
    let open = |version, edit: fn(String) -> String| {
        Device::open_with("usb3", &published(version, &standin, edit))
    };

    let block_pipe = open("0.7", |text| {
        text.replace("okPipeOut:0xa3", "okBTPipeOut:0xa3")
    })
    .unwrap();
    // The stand-in's pipe is a plain one, as the board's is, so it refuses a block read.
    let refused = block_pipe.start(Stream::Samples, &settings(7, None));
    assert!(message(&refused.unwrap_err()).contains("ReadFromBlockPipeOut failed with code -9"));
    drop(block_pipe);

    let moved = open("0.7", |text| {
        text.replace("wireout:0x37", "wireout:0x35[2:1]")
    });
    assert_eq!(moved.unwrap().gateware_sha(), 3);
    assert!(matches!(
        open("0.7", |text| text.replace("wireout:0x35", "wireout:0x3f")),
        Err(Error::NotKdi)
    ));

    let standin = StandIn::new(Via::Usb6, "gateware=0.4");
    let old = Device::open_with("usb3", &published("0.4", &standin, |text| text)).unwrap();
    old.start(Stream::Samples, &settings(1, 10)).unwrap();
    assert_eq!((old.miso_delay(), old.hello().unwrap().tiers), (None, None));
}
