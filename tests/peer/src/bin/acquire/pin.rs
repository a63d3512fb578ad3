//! The time from a call of `adio_dout` to the pin, while both streams run.

use std::time::Duration;

use kdi::device::Options;
use kdi::{Device, Lanes, Settings, Stream};
use kdi_peer::standin::StandIn;

use crate::row;

pub fn pin(scale: f64) {
    for lanes in [32, 1] {
        let standin = StandIn::new("");
        let options = Options::default().with_driver_dir(standin.folder());
        let device = Device::open_with("usb3", &options).unwrap();
        let settings = Settings {
            lanes: Lanes::Mask(u32::MAX >> (32 - lanes)),
            ..Settings::default()
        };
        let _digital = device.start(Stream::Digital, &settings).unwrap();
        let mut samples = device.start(Stream::Samples, &settings).unwrap();
        let handle = samples.handle();
        let mut delays: Vec<f64> = std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut codes = vec![0; 300 * 32 * lanes];
                while samples
                    .read_i16(&mut codes, Duration::from_secs(5))
                    .unwrap()
                    .is_some()
                {}
            });
            let delay = |call: u64| {
                // The calls fall at every phase of the device thread's cycle.
                std::thread::sleep(Duration::from_micros(5000 + call * 737 % 5000));
                let called = standin.peek(c"timebase");
                device.adio_dout(0, call as u8 % 2).unwrap();
                (standin.peek(c"driven_at") - called) as f64 / 1e5
            };
            let delays = (0..(300.0 * scale) as u64).map(delay).collect();
            handle.stop();
            delays
        });
        delays.sort_by(f64::total_cmp);
        let [p50, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
        row(
            format!(
                "from `adio_dout` to the pin, {} channels: p50 / p99",
                32 * lanes
            ),
            [format!("{p50:.2} / {p99:.2} ms"), "none".into()],
            "3 ms",
            p50 < 3.0,
        );
    }
}
