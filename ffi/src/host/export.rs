//! Exports
//!
//! An export never overwrites, and appears only once it is complete. Lost frames keep their places.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use kdi::export::{self, Format, Options};
use kdi::recording::Input;

use super::compress::{kdi_watcher, watch};
use super::recording::kdi_verdict;
use super::source::{kdi_source_options, part};
use crate::boundary::{string, unused};
use crate::failure::{Failure, Result, call};
use crate::status::*;

/// The default is what the output's extension names (.nwb, .raw or .csv), or else Open Ephys.
pub const KDI_EXPORT_OPEN_EPHYS: u32 = 1;
pub const KDI_EXPORT_NWB: u32 = 2;
pub const KDI_EXPORT_RAW: u32 = 3;
pub const KDI_EXPORT_CSV: u32 = 4;

#[repr(C)]
pub struct kdi_export_settings {
    /// A KDI_EXPORT_*.
    pub format: u32,
    /// 1 to add the three auxiliary rows of each lane that has a chosen channel.
    pub aux: u32,
    pub reserved: [u64; 4],
}

/// input is a recording's folder or a capture. options choose the channels, the time and the
/// filters. settings, options and watcher may be NULL. Loss is not an error: see the verdict.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_export(
    input: *const c_char,
    output: *const c_char,
    settings: Option<&kdi_export_settings>,
    options: Option<&kdi_source_options>,
    watcher: Option<&kdi_watcher>,
    verdict: Option<&mut MaybeUninit<kdi_verdict>>,
) -> kdi_status {
    call(|| {
        require!(verdict);
        // SAFETY: strings end in a NUL.
        let (input, output, part) = unsafe {
            (
                string(input, "input")?,
                string(output, "output")?,
                part(options)?,
            )
        };
        let options = Options {
            format: settings.map_or(Ok(Format::ByExtension), kdi_export_settings::format)?,
            part,
            aux: settings.is_some_and(|settings| settings.aux != 0),
        };
        let exported = watch(watcher, |progress| {
            Ok(export::to_path(
                &Input::open(input)?,
                output,
                &options,
                progress,
            )?)
        })?;
        verdict.write(exported.summary.verdict.into());
        Ok(())
    })
}

impl kdi_export_settings {
    fn format(&self) -> Result<Format> {
        unused(&self.reserved)?;
        Ok(match self.format {
            0 => Format::ByExtension,
            KDI_EXPORT_OPEN_EPHYS => Format::OpenEphys,
            KDI_EXPORT_NWB => Format::Nwb,
            KDI_EXPORT_RAW => Format::Raw,
            KDI_EXPORT_CSV => Format::Csv,
            _ => return Err(Failure::argument("format", "is not a KDI_EXPORT_*")),
        })
    }
}
