//! A probe file. What is accepted has one site a channel, and keeps its sites when it is rewired.
#![no_main]

use kdi::signal::{Channel, Origin, Probe, Scale};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let Ok(probe) = Probe::parse(bytes) else {
        return;
    };
    let mut columns = Vec::new();
    for site in probe.sites() {
        assert_eq!(probe.site(site.lane, site.channel), Some(site));
        assert!(site.position.iter().all(|axis| axis.is_finite()));
        let origin = Origin::Amplifier(site.channel as u8);
        columns.push(Channel::new(site.lane, origin, Scale::RHD2000));
    }
    let rewired = Probe::parse(probe.to_json_for(&columns).as_bytes()).unwrap();
    let positions = |probe: &Probe| Vec::from_iter(probe.sites().iter().map(|site| site.position));
    assert_eq!(positions(&rewired), positions(&probe));
});
