//! What standard USB requests can tell about boards, which explains why the driver cannot have one.
//! The interface is never claimed.

use std::io;

use crate::link::LinkError;

/// A board as the USB bus shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BusBoard {
    pub(crate) serial: Option<String>,
    pub(crate) is_forbidden: bool,
    /// It is attached at USB 2 speed or less.
    pub(crate) is_slow: bool,
}

#[cfg(not(feature = "rusb"))]
pub(crate) fn scan_bus() -> io::Result<Vec<BusBoard>> {
    Err(io::Error::other("this build lacks the `rusb` feature"))
}

#[cfg(feature = "rusb")]
pub(crate) fn scan_bus() -> io::Result<Vec<BusBoard>> {
    use rusb::UsbContext;

    const OPAL_KELLY: u16 = 0x151f;

    let devices = rusb::Context::new().and_then(|context| context.devices());
    let devices = devices.map_err(io::Error::other)?;
    let boards = devices.iter().filter_map(|device| {
        let descriptor = device.device_descriptor().ok()?;
        if descriptor.vendor_id() != OPAL_KELLY {
            return None;
        }
        let handle = device.open();
        Some(BusBoard {
            // Windows denies access to a board that another program has open.
            is_forbidden: !cfg!(windows) && matches!(handle, Err(rusb::Error::Access)),
            serial: handle
                .and_then(|handle| handle.read_serial_number_string_ascii(&descriptor))
                .ok(),
            is_slow: matches!(
                device.speed(),
                rusb::Speed::Low | rusb::Speed::Full | rusb::Speed::High
            ),
        })
    });
    Ok(boards.collect())
}

/// Why the driver cannot open the board with this serial, or any board if it is empty. `None` if the
/// bus shows no reason, or libusb does not work.
pub(super) fn explain_absence(serial: &str) -> Option<LinkError> {
    explain(serial, &scan_bus().ok()?)
}

fn explain(serial: &str, boards: &[BusBoard]) -> Option<LinkError> {
    let is_wanted = |found: &str| serial.is_empty() || found.eq_ignore_ascii_case(serial);
    let mut readable = boards.iter().filter_map(|board| board.serial.as_deref());
    if let Some(found) = readable.find(|found| is_wanted(found)) {
        Some(LinkError::InUse(found.into()))
    } else if boards.iter().any(|board| board.is_forbidden) {
        Some(LinkError::NoPermission)
    } else {
        (serial.is_empty() && !boards.is_empty()).then(|| LinkError::InUse("on USB".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bus_tells_no_board_from_no_permission_and_a_board_in_use() {
        let board = |serial: Option<&str>, is_forbidden| BusBoard {
            serial: serial.map(Into::into),
            is_forbidden,
            is_slow: false,
        };
        let both = [board(Some("A1"), false), board(None, true)];
        assert!(explain("", &[]).is_none());
        assert!(explain("B2", &both[..1]).is_none());
        assert!(matches!(explain("a1", &both), Some(LinkError::InUse(serial)) if serial == "A1"));
        assert!(matches!(
            explain("B2", &both),
            Some(LinkError::NoPermission)
        ));
        assert!(matches!(
            explain("", &both[1..]),
            Some(LinkError::NoPermission)
        ));
        assert!(matches!(
            explain("", &[board(None, false)]),
            Some(LinkError::InUse(_))
        ));
    }
}
