//! Finds out why a device cannot be opened, and measures one that can.

mod measure;

use serde::Serialize;

use crate::device::{Device, Error, Options};
use crate::error::explain;
use crate::link::usb3::{self, BusBoard, Driver};
use crate::link::{LinkError, LinkName};
pub use measure::measure;

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, in a word or two.
    pub check: &'static str,
    /// How it went.
    #[serde(rename = "verdict")]
    pub grade: Grade,
    /// What was seen and, if it is a fault, its remedy.
    pub detail: String,
}

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    /// As it should be.
    Ok,
    /// It works, within a limit that the user should know of.
    Warning,
    /// It does not work.
    Failed,
}

impl Finding {
    fn new(check: &'static str, grade: Grade, detail: impl Into<String>) -> Self {
        let detail = detail.into();
        Self {
            check,
            grade,
            detail,
        }
    }

    fn failure(check: &'static str, error: impl Into<Error>) -> Self {
        let error: Error = error.into();
        Self::new(check, Grade::Failed, explain(&error))
    }
}

/// Checks each step on the way to a device, reports each finding, and opens the device if it can.
///
/// For usb3 that is the USB bus and the driver first, since either may be at fault alone.
pub fn diagnose(link: &str, options: &Options, mut report: impl FnMut(Finding)) -> Option<Device> {
    if let Ok(LinkName::Usb3(serial)) = LinkName::parse(link) {
        let driver = Driver::load(options.driver_dirs());
        let is_listed = driver
            .as_ref()
            .is_ok_and(|driver| !driver.serials().is_empty());
        report(judge_bus(usb3::scan_bus(), serial, is_listed));
        match driver {
            Ok(Driver { major, path, .. }) => {
                let detail = format!("FrontPanel {major} from {}", path.display());
                report(Finding::new("driver", Grade::Ok, detail));
            }
            Err(error) => {
                report(Finding::failure("driver", error));
                return None;
            }
        }
    }
    let opened = Device::open_with(link, options);
    let device = opened
        .map_err(|error| report(Finding::failure("device", error)))
        .ok()?;
    let identity = device.identity();
    let detail = format!(
        "{} runs gateware {:08x}, contract {}",
        identity.link, identity.gateware_sha, identity.contract
    );
    report(Finding::new("device", Grade::Ok, detail));
    Some(device)
}

/// `is_listed` says that the driver has a board, which is enough whatever the bus shows.
fn judge_bus(bus: std::io::Result<Vec<BusBoard>>, serial: &str, is_listed: bool) -> Finding {
    let finding = |grade, detail: &str| Finding::new("usb", grade, detail);
    let mut boards = match bus {
        Ok(boards) => boards,
        Err(error) => {
            let detail = format!("the USB bus cannot be read ({error}), so no board shows on it");
            return finding(Grade::Warning, &detail);
        }
    };
    let is_other = |found: &String| !serial.is_empty() && !found.eq_ignore_ascii_case(serial);
    boards.retain(|board| !board.serial.as_ref().is_some_and(is_other));
    if boards.is_empty() && is_listed {
        finding(
            Grade::Warning,
            "only the driver sees a board, so its link speed is unknown",
        )
    } else if boards.is_empty() {
        Finding::failure("usb", LinkError::NoBoard)
    } else if boards.iter().all(|board| board.is_forbidden) {
        Finding::failure("usb", LinkError::NoPermission)
    } else if boards.iter().any(|board| board.is_slow) {
        let detail = "the board is on a USB2 link, too slow for all 32 lanes; use a USB3 port and cable, with no hub";
        finding(Grade::Warning, detail)
    } else {
        finding(Grade::Ok, "the board is on a USB3 link")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_of_the_bus_has_its_own_remedy() {
        let board = |serial: &str, is_forbidden: bool, is_slow| BusBoard {
            serial: (!is_forbidden).then(|| serial.into()),
            is_forbidden,
            is_slow,
        };
        let (fast, slow) = (board("FAST", false, false), board("SLOW", false, true));
        for (boards, serial, is_listed, grade, words) in [
            (vec![], "", false, Grade::Failed, "check its USB cable"),
            (vec![], "", true, Grade::Warning, "only the driver"),
            (
                vec![board("", true, false)],
                "",
                false,
                Grade::Failed,
                "uaccess",
            ),
            (vec![slow.clone()], "", true, Grade::Warning, "USB2"),
            (vec![slow, fast], "fast", true, Grade::Ok, "USB3"),
        ] {
            let finding = judge_bus(Ok(boards), serial, is_listed);
            assert_eq!(finding.grade, grade);
            assert!(finding.detail.contains(words), "{finding:?}");
        }
    }
}
