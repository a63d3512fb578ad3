//! The files of marks and of clock pairs: one JSON object a line, only ever appended to.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind};
use crate::signal::MAX_MARK_BYTES;

/// JSON spells a control character in six bytes.
const MAX_LINE_BYTES: u64 = 8 * MAX_MARK_BYTES as u64;

/// One moment on both clocks. With a text, it is a mark.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub run_id: u16,
    pub tick: u64,
    #[serde(with = "crate::signal::rfc3339")]
    pub time: SystemTime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// Visits the entries of the file at `path`, if there is one. A last line that a crash cut short,
/// or that is still being written, is passed over.
pub(super) fn read(path: Option<PathBuf>, mut visit: impl FnMut(Entry)) -> Result<(), Error> {
    let Some(path) = path else {
        return Ok(());
    };
    let mut file = BufReader::new(File::open(&path).map_err(Error::reading(&path))?);
    let mut line = Vec::new();
    for number in 1_u64.. {
        line.clear();
        let read = (&mut file)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line);
        let is_last = read.map_err(Error::reading(&path))? < MAX_LINE_BYTES as usize
            && !line.ends_with(b"\n");
        let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        match serde_json::from_slice(json) {
            Ok(entry) => visit(entry),
            Err(_) if is_last => break,
            Err(_) if line.ends_with(b"\n") && json.trim_ascii().is_empty() => {}
            Err(cause) => {
                let why = format!(
                    "line {number} of {} is damaged: mend or remove that line",
                    path.display()
                );
                return Err(Error::new(ErrorKind::Protocol, why).caused_by(cause));
            }
        }
    }
    Ok(())
}
