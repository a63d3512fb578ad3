//! liblsl's configuration: the user's own, with two defaults of ours added.
//!
//! Giving liblsl any configuration stops it from reading the user's file, which may keep streams
//! off the network. So that file is found here as liblsl would find it, and passed on whole.

use std::ffi::CString;
use std::path::PathBuf;
use std::{env, fs};

/// Each section, key and value.
const DEFAULTS: [(&str, &str, &str); 2] = [
    // Its own default sets 5 s aside at once, which is 600 MB at 1,024 channels.
    ("tuning", "OutletBufferReserveMs", "50"),
    // Warnings and errors only.
    ("log", "level", "-1"),
];

/// `None` leaves the user's file to liblsl, because it cannot be read as text here.
pub(super) fn content() -> Option<CString> {
    let paths = [
        env::var_os("LSLAPICFG").map(PathBuf::from),
        Some("lsl_api.cfg".into()),
        env::home_dir().map(|home| home.join("lsl_api/lsl_api.cfg")),
        Some("/etc/lsl_api/lsl_api.cfg".into()),
    ];
    let found = paths.into_iter().flatten().find(|path| path.exists());
    let own = found.map_or(Ok(String::new()), fs::read_to_string).ok()?;
    CString::new(with_defaults(&own)).ok()
}

/// liblsl drops the whole configuration if a key comes twice.
fn with_defaults(own: &str) -> String {
    let own = own.trim_start_matches('\u{feff}');
    let has = |key| {
        own.lines()
            .any(|line| line.split('=').next().map(str::trim) == Some(key))
    };
    let missing = DEFAULTS.iter().filter(|(_, key, _)| !has(*key));
    missing.fold(own.to_owned(), |text, (section, key, value)| {
        format!("{text}\n[{section}]\n{key} = {value}\n")
    })
}

#[cfg(test)]
mod tests {
    use super::with_defaults;

    #[test]
    fn the_users_settings_stay_and_win() {
        let own = "[multicast]\r\nResolveScope = machine\r\n[log]\r\n level=4";
        let merged = with_defaults(&format!("\u{feff}{own}"));
        assert_eq!(
            merged,
            format!("{own}\n[tuning]\nOutletBufferReserveMs = 50\n")
        );
    }
}
