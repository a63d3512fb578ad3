//! Reading from an event loop: the notifier, and reads that never wait.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use kdi::Reader;

use crate::rig::{PATIENCE, samples};
use crate::spy::Spy;

fn poll(reader: &mut Reader, frames: usize) -> Option<usize> {
    let chunk = reader.read_frames(frames, Duration::ZERO, |_| {}).unwrap();
    chunk.map(|chunk| chunk.frames)
}

#[test]
fn a_read_with_no_timeout_does_not_wait_for_a_link_that_hangs() {
    let ((hung, has_hung), (release, released)) = (mpsc::channel(), mpsc::channel());
    let mut spy = Spy::new("");
    spy.on_reply = Box::new(move |reply| {
        hung.send(()).unwrap();
        released
            .recv_timeout(PATIENCE)
            .expect("a read waited for the link");
        vec![reply]
    });
    let (device, _) = spy.open();
    let (mut endless, mut capture) = (samples(&device, 1, None), samples(&device, 1, 100));
    device.wait(Duration::from_millis(20)).unwrap();
    thread::scope(|scope| {
        let command = scope.spawn(|| device.hello());
        has_hung.recv().unwrap();
        let waiting = endless.waiting_frames() as usize;
        assert_eq!(poll(&mut endless, usize::MAX), Some(waiting));
        assert_eq!(poll(&mut endless, 1), Some(0));
        assert_eq!(
            (poll(&mut capture, 999), poll(&mut capture, 999)),
            (Some(100), None)
        );
        release.send(()).unwrap();
        command.join().unwrap().unwrap();
    });
}

#[test]
#[cfg(feature = "view")]
fn a_viewer_lets_the_device_rest_between_polls() {
    use kdi::view::{Port, ViewOptions, Viewer};

    use crate::rig::wait_until;
    use crate::spy::Step;

    let spy = Spy::new("dead=0xfffffffe");
    let (simulator, (device, log)) = (spy.simulator.clone(), spy.open());
    let port = Port::bind(0).unwrap();
    let _viewer = Viewer::of_device(&device.into(), port, ViewOptions::default()).unwrap();
    // A long read proves that the device's buffers are deep.
    simulator.advance(Duration::from_millis(50));
    log.take();
    let mut rests = Vec::new();
    wait_until(|| {
        rests.extend(log.take().into_iter().filter_map(|step| match step {
            Step::Advance(rest) => Some(rest),
            _ => None,
        }));
        rests.len() > 400
    });
    let shortest = rests[200..].iter().min().unwrap();
    assert!(*shortest > Duration::from_millis(2), "{shortest:?}");
}

#[test]
#[cfg(unix)]
#[allow(unsafe_code)]
fn the_notifier_is_raised_while_enough_frames_wait_and_at_the_end() {
    use std::os::fd::AsRawFd;

    use crate::spy::frames;

    let (device, _) = Spy::playing([frames(0..2), frames(2..25)]).open();
    let mut reader = samples(&device, 1, None);
    let notifier = reader.notifier(10).unwrap();
    let is_raised_within = |time: Duration| {
        let mut watched = libc::pollfd {
            fd: notifier.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: it is given one entry.
        unsafe { libc::poll(&mut watched, 1, time.as_millis() as i32) == 1 }
    };
    let is_raised = || is_raised_within(Duration::ZERO);
    assert!(is_raised_within(PATIENCE));
    for (left, is_enough) in [(15, true), (5, false)] {
        assert_eq!(poll(&mut reader, 10), Some(10));
        assert_eq!((reader.waiting_frames(), is_raised()), (left, is_enough));
    }
    reader.handle().cancel();
    assert!(is_raised() && reader.read_frames(1, Duration::ZERO, |_| {}).is_err() && !is_raised());
    reader.handle().stop();
    assert!(is_raised() && poll(&mut reader, 10) == Some(5));
    crate::rig::wait_until(|| poll(&mut reader, 10).is_none());
    assert!(is_raised());
}
