//! The stand-in is as strict and as slow as it claims, or the tests that use it would prove little.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_long, c_ulong};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use libloading::Library;
use tempfile::TempDir;

type Update = extern "C" fn(usize) -> c_int;
type Read = extern "C" fn(usize, c_int, c_long, *mut u8) -> c_long;

/// A folder that holds a copy of this build under the driver's name.
pub fn install(build: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let built = std::env::current_exe().unwrap().with_file_name(build);
    std::fs::copy(built, folder.path().join("libokFrontPanel.so")).unwrap();
    folder
}

struct Driver(Library);

impl Driver {
    fn load(build: &str) -> Self {
        let folder = install(build);
        // SAFETY: the stand-in runs no code when it is loaded.
        Self(unsafe { Library::new(folder.path().join("libokFrontPanel.so")) }.unwrap())
    }

    fn find<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: each caller names the type that the stand-in exports.
        unsafe { self.0.get(name) }.ok().map(|symbol| *symbol)
    }

    fn get<F: Copy>(&self, name: &str) -> F {
        self.find(name).expect(name)
    }

    fn open(&self) -> usize {
        let open: extern "C" fn(usize, *const c_char) -> usize =
            self.get("okFrontPanelDevices_Open");
        open(0, c"".as_ptr())
    }
}

#[test]
fn each_build_has_only_its_own_data_calls() {
    for (build, major) in [("libkdi_standin.so", 6), ("libkdi_standin5.so", 5)] {
        let driver = Driver::load(build);
        let has = |name| driver.find::<extern "C" fn()>(name).is_some();
        assert_eq!(
            driver.get::<extern "C" fn() -> c_int>("okFrontPanel_GetAPIVersionMajor")(),
            major
        );
        assert_eq!(has("okFrontPanel_GetFPGADataPortClassic"), major == 6);
        assert_eq!(has("okFPGADataPortClassic_UpdateWireIns"), major == 6);
        assert_eq!(has("okFrontPanel_UpdateWireIns"), major == 5);
    }
}

#[test]
fn calls_take_their_modelled_time_and_bad_ones_fail() {
    let driver = Driver::load("libkdi_standin5.so");
    let board = driver.open();
    assert_eq!(driver.open(), 0, "a board has one holder");
    let wire_out: extern "C" fn(usize, c_int) -> c_ulong =
        driver.get("okFrontPanel_GetWireOutValue");
    let (update, read): (Update, Read) = (
        driver.get("okFrontPanel_UpdateWireOuts"),
        driver.get("okFrontPanel_ReadFromPipeOut"),
    );
    let mut bytes = vec![0xff; 340_000];
    assert_eq!(wire_out(board, 0x35), 0, "only an update fetches the wires");

    let started = Instant::now();
    assert_eq!(update(board), 0);
    assert_eq!(read(board, 0xa3, 340_000, bytes.as_mut_ptr()), 340_000);
    assert!(started.elapsed() >= Duration::from_micros(250 + 125 + 1000));
    assert_eq!((wire_out(board, 0x35), wire_out(board, 0x3f)), (7, 0));
    assert!(bytes.iter().all(|&byte| byte == 0));

    assert_eq!(read(board, 0xa3, 24, bytes.as_mut_ptr()), -15);
    assert_eq!(read(board, 0x20, 16, bytes.as_mut_ptr()), -9);
    driver.get::<extern "C" fn(usize)>("okFrontPanel_Close")(board);
    assert_eq!(update(board), -8);
}

#[test]
fn calls_that_overlap_fail() {
    let driver = Driver::load("libkdi_standin5.so");
    let (board, update): (_, Update) = (driver.open(), driver.get("okFrontPanel_UpdateWireOuts"));
    let (collided, started) = (AtomicBool::new(false), Instant::now());
    let call = || {
        while !collided.load(Relaxed) && started.elapsed() < Duration::from_secs(60) {
            collided.fetch_or(update(board) == -1, Relaxed);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(call);
        call();
    });
    assert!(collided.into_inner());
}

#[test]
fn flashing_retires_the_data_port() {
    let driver = Driver::load("libkdi_standin.so");
    let (board, mut port) = (driver.open(), 0);
    let data_port: extern "C" fn(usize, *mut usize) -> c_int =
        driver.get("okFrontPanel_GetFPGADataPortClassic");
    let update: Update = driver.get("okFPGADataPortClassic_UpdateWireIns");
    let flash: extern "C" fn(usize, *const u8, c_ulong) -> c_int =
        driver.get("okFrontPanel_ConfigureFPGAFromMemory");
    assert_eq!(
        (data_port(board, &mut port), update(port), update(board)),
        (0, 0, -8)
    );
    assert_eq!((flash(board, b"bits".as_ptr(), 4), update(port)), (0, -8));
    assert_eq!((data_port(board, &mut port), update(port)), (0, 0));
}
