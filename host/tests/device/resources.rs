//! Allocations, threads and descriptors. Each is counted in a process that does nothing else.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use kdi::{Device, ErrorKind};

use crate::rig::{PATIENCE, Rig, Via, digital, read_to_end, run_alone, samples, wait_until};
use crate::spy::{Spy, frames};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        OWN_ALLOCATIONS.set(OWN_ALLOCATIONS.get() + 1);
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Runs `test` alone against each link, with the board outside its allocator but for `sim`.
fn on_each_link(test: &str, options: &str) {
    thread::scope(|scope| {
        for via in [Via::Sim, Via::Udp, Via::Tcp, Via::Usb5, Via::Usb6] {
            scope.spawn(move || {
                let rig = Rig::new(via, options);
                run_alone(test, |command| {
                    command.env("KDI_TEST_LINK", rig.link());
                    // So that glibc gives back what is freed, and resident memory tells of leaks.
                    command.envs([
                        ("MALLOC_ARENA_MAX", "1"),
                        ("MALLOC_MMAP_THRESHOLD_", "32768"),
                    ]);
                    command.env(
                        "KDI_STANDIN",
                        format!("timing=off,buffer=endless,{options}"),
                    );
                    command.envs(rig.driver_dir().map(|dir| ("KDI_DRIVER_DIR", dir)))
                });
                assert!(!rig.simulator.is_claimed());
            });
        }
    });
}

fn open() -> Device {
    Device::open(&env::var("KDI_TEST_LINK").unwrap()).unwrap()
}

#[test]
fn steady_streaming_allocates_nothing() {
    on_each_link("resources::count_allocations", "drop=0.001,corrupt=0.001");
}

#[test]
#[ignore = "run by the test above"]
fn count_allocations() {
    let device = open();
    let (mut amplifier, mut lines) = (samples(&device, 0xff, None), digital(&device, None));
    let (mut microvolts, mut words) = (vec![0.0; 256 * 100], [0; 4096]);
    let before = ALLOCATIONS.load(Relaxed);
    // Each stream is read to a count of its own, because either may have had a head start.
    for frames in [4500, 9000] {
        while amplifier.totals().frames < frames {
            let chunk = amplifier.read_f32(&mut microvolts, PATIENCE).unwrap();
            assert!(chunk.unwrap().frames > 0);
            amplifier.read_bytes(&mut io::sink(), 50, PATIENCE).unwrap();
            lines.read_digital(&mut words, Duration::ZERO).unwrap();
        }
        while lines.totals().frames < frames {
            let chunk = lines.read_digital(&mut words, PATIENCE).unwrap();
            assert!(chunk.unwrap().frames > 0);
        }
        // A backlog puts more of the buffer to use.
        thread::sleep(Duration::from_millis(150));
    }
    assert_eq!(ALLOCATIONS.load(Relaxed), before);
    assert!(amplifier.totals().lost.total() > 0);
}

#[test]
fn a_read_with_no_timeout_allocates_nothing_even_on_a_dead_stream() {
    let rig = Rig::new(Via::Sim, "speed=1,drop=0.01,corrupt=0.01,wild=0.001");
    let device = rig.open();
    let server = kdi::attach::Server::start(&device, None).unwrap();
    let attached = Device::open(&server.link()).unwrap();
    let mut readers = [samples(&device, 3, None), samples(&attached, 3, None)];
    let mut microvolts = [0.0; 64 * 100];
    let mut poll = |reader: &mut kdi::Reader| reader.read_f32(&mut microvolts, Duration::ZERO);
    let before = OWN_ALLOCATIONS.get();
    for reader in &mut readers {
        wait_until(|| poll(reader).is_ok() && reader.totals().frames > 6000);
    }
    let while_alive = OWN_ALLOCATIONS.get() - before;
    rig.simulator.unplug();
    let before = OWN_ALLOCATIONS.get();
    for reader in &mut readers {
        wait_until(|| poll(reader).is_err());
        assert_eq!(poll(reader).unwrap_err().kind(), ErrorKind::Disconnected);
        assert!(reader.totals().lost.device > 0 && reader.totals().lost.damage > 0);
    }
    assert_eq!((while_alive, OWN_ALLOCATIONS.get() - before), (0, 0));
}

#[test]
fn the_text_of_a_system_error_that_ended_a_stream_needs_no_allocation() {
    let mut spy = Spy::playing([frames(0..50)]);
    (spy.ends_with_script, spy.os_error) = (true, Some(5));
    let (device, _) = spy.open();
    let mut reader = samples(&device, 1, None);
    let (mut codes, mut text) = ([0; 32 * 100], Vec::with_capacity(1000));
    read_to_end(&mut reader).unwrap_err();
    let before = OWN_ALLOCATIONS.get();
    let error = reader.read_i16(&mut codes, Duration::ZERO).unwrap_err();
    write!(text, "{}", kdi::Explained(&error)).unwrap();
    assert_eq!(OWN_ALLOCATIONS.get(), before);
    let expected = format!("cannot read: {}", io::Error::from_raw_os_error(5));
    assert_eq!(String::from_utf8(text).unwrap(), expected);
}

/// `KDI_CYCLES=1000` is the full count.
#[test]
fn opening_acquiring_and_closing_leaks_nothing() {
    on_each_link("resources::count_leaks", "");
}

#[test]
#[ignore = "run by the test above"]
fn count_leaks() {
    let count = |what| fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
    let resident_pages = || {
        let statm = fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse::<usize>().unwrap()
    };
    let cycle = |index: usize| {
        // A leaked lease or board would refuse this.
        let device = open();
        let (mut amplifier, lines) = (samples(&device, 3, None), digital(&device, 10));
        assert_eq!(
            amplifier
                .read_i16(&mut [0; 640], PATIENCE)
                .unwrap()
                .unwrap()
                .frames,
            10
        );
        if index.is_multiple_of(2) {
            drop((amplifier, lines));
        }
        drop(device);
    };
    let before = (count("task"), count("fd"));
    (0..2).for_each(cycle);
    let (pages, heap_bytes) = (resident_pages(), HEAP_BYTES.load(Relaxed));
    (0..env::var("KDI_CYCLES").map_or(6, |count| count.parse().unwrap())).for_each(cycle);
    // A joined thread can take a moment to leave the list.
    for _ in (0..1000).take_while(|_| count("task") != before.0) {
        thread::sleep(Duration::from_millis(5));
    }
    assert_eq!((count("task"), count("fd")), before);
    assert_eq!(HEAP_BYTES.load(Relaxed), heap_bytes);
    // The streams' pages are not on the heap. One leaked in each cycle would be 6 MiB.
    assert!(
        resident_pages() < pages + 512,
        "{pages} to {}",
        resident_pages()
    );
}
