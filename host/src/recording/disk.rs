//! How much a recording's disk can still take.

use std::fs::File;
use std::path::Path;

const LARGEST_FAT32_FILE: u64 = u32::MAX as u64;
const FAT32_LIMIT: &str = "one file on this FAT32 disk holds 4.29 GB";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Space {
    pub(super) free_bytes: u64,
    pub(super) is_fat32: bool,
}

/// The bytes that a recording takes: in all, and in its largest file.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) all: f64,
    pub(super) largest: f64,
}

impl Space {
    /// Of the disk that holds `file`, which is in `folder`. Some file systems do not tell.
    pub(super) fn of(folder: &Path, file: &File) -> Option<Self> {
        system::space(folder, file)
    }

    /// How long a recording can go on at `per_second`, when its largest file has `written` bytes.
    /// Also whether it is the size of that file that ends it.
    pub(super) fn seconds_left(self, per_second: Usage, written: u64) -> (f64, bool) {
        let on_disk = self.free_bytes as f64 / per_second.all;
        let in_file = LARGEST_FAT32_FILE.saturating_sub(written) as f64 / per_second.largest;
        match self.is_fat32 && in_file < on_disk {
            true => (in_file, true),
            false => (on_disk, false),
        }
    }

    /// Says when the size of one file will end a recording, if that comes before a full disk.
    pub(super) fn warning(self, per_second: Usage) -> Option<String> {
        let (left, is_file_limit) = self.seconds_left(per_second, 0);
        is_file_limit.then(|| {
            format!(
                "{FAT32_LIMIT}, so the recording will end after {:.0} s",
                left.floor()
            )
        })
    }

    /// Says why `seconds` do not fit, if they do not.
    pub(super) fn refusal(self, per_second: Usage, seconds: f64) -> Option<String> {
        let (left, is_file_limit) = self.seconds_left(per_second, 0);
        let needed = seconds * per_second.all / 1e9;
        let why = match is_file_limit {
            true => FAT32_LIMIT.into(),
            false => format!("the disk has {:.2} GB free", self.free_bytes as f64 / 1e9),
        };
        (seconds > left).then(|| {
            format!(
                "{seconds} s need {needed:.2} GB, but {why}, which is enough for {:.0} s: record \
                 less, or to another disk",
                left.floor()
            )
        })
    }
}

#[cfg(unix)]
mod system {
    use super::*;

    pub(super) fn space(_folder: &Path, file: &File) -> Option<Space> {
        let disk = rustix::fs::fstatvfs(file)
            .ok()
            .filter(|disk| disk.f_blocks > 0)?;
        Some(Space {
            free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
            is_fat32: is_fat32(file),
        })
    }

    #[cfg(target_os = "linux")]
    fn is_fat32(file: &File) -> bool {
        const MSDOS_SUPER_MAGIC: rustix::fs::FsWord = 0x4d44;
        rustix::fs::fstatfs(file).is_ok_and(|disk| disk.f_type == MSDOS_SUPER_MAGIC)
    }

    #[cfg(target_os = "macos")]
    fn is_fat32(file: &File) -> bool {
        let name = rustix::fs::fstatfs(file).map(|disk| disk.f_fstypename.map(|one| one as u8));
        name.is_ok_and(|name| name.starts_with(b"msdos"))
    }

    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    fn is_fat32(_file: &File) -> bool {
        false
    }
}

#[cfg(windows)]
#[allow(unsafe_code)]
mod system {
    use std::ffi::c_void;
    use std::os::windows::ffi::OsStrExt;
    use std::os::windows::io::AsRawHandle;
    use std::ptr::null_mut;

    use super::*;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetDiskFreeSpaceExW(
            folder: *const u16,
            free: *mut u64,
            all: *mut u64,
            all_free: *mut u64,
        ) -> i32;
        fn GetVolumeInformationByHandleW(
            file: *mut c_void,
            volume: *mut u16,
            volume_size: u32,
            serial: *mut u32,
            longest_name: *mut u32,
            flags: *mut u32,
            format: *mut u16,
            format_size: u32,
        ) -> i32;
    }

    pub(super) fn space(folder: &Path, file: &File) -> Option<Space> {
        let folder = Vec::from_iter(folder.join("").as_os_str().encode_wide().chain([0]));
        let (mut free_bytes, mut format) = (0, [0; 32]);
        // SAFETY: the name ends in a NUL, the handle is open, and each output is null or has the
        // size given. A failed call leaves `format` empty.
        let is_known = unsafe {
            let (file, none) = (file.as_raw_handle(), null_mut());
            GetVolumeInformationByHandleW(
                file,
                null_mut(),
                0,
                none,
                none,
                none,
                format.as_mut_ptr(),
                32,
            );
            GetDiskFreeSpaceExW(folder.as_ptr(), &mut free_bytes, null_mut(), null_mut()) != 0
        };
        is_known.then(|| Space {
            free_bytes,
            is_fat32: String::from_utf16_lossy(&format).starts_with("FAT"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL_LANES: Usage = Usage {
        all: 72.5e6,
        largest: 70e6,
    };

    #[test]
    fn fat32_ends_a_recording_at_its_largest_file_however_much_is_free() {
        let fat32 = Space {
            free_bytes: 1 << 40,
            is_fat32: true,
        };
        assert_eq!(fat32.refusal(ALL_LANES, 61.0), None);
        let refusal = fat32.refusal(ALL_LANES, 62.0).unwrap();
        assert!(
            refusal.contains("FAT32") && refusal.contains("enough for 61 s"),
            "{refusal}"
        );
        assert_eq!(
            fat32.seconds_left(ALL_LANES, LARGEST_FAT32_FILE - 70_000_000),
            (1.0, true)
        );

        let small = Space {
            free_bytes: 725_000_000,
            ..fat32
        };
        assert!(
            small
                .refusal(ALL_LANES, 11.0)
                .unwrap()
                .contains("0.72 GB free")
        );
        assert_eq!(
            Space {
                is_fat32: false,
                ..fat32
            }
            .refusal(ALL_LANES, 3600.0),
            None
        );
    }
}
