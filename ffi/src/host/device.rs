//! Devices
//!
//! A link is "usb3[:SERIAL]", "udp://HOST:PORT", "tcp://HOST:PORT", "sim[:OPTIONS]" for the
//! simulator, "replay:PATH" for a recording or a capture, or "attach[:DIR]" for the acquisition of
//! another process.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;

use kdi::ReleaseManifest;
use kdi::contract::Capability;
use kdi::device::{self, Device, Error, MisoDelay, Options};

use super::error::explain;
use super::{c_string, close, open};
use crate::boundary::{fill, input, output, string, unused};
use crate::failure::{Failure, Result, call};
use crate::frame::kdi_lane;
use crate::status::*;

/// Bits of kdi_device_info.caps.
pub const KDI_CAP_CLEAN_FRAME: u32 = 1;
pub const KDI_CAP_COMMAND_PROTOCOL: u32 = 2;
pub const KDI_CAP_DDR3: u32 = 4;
pub const KDI_CAP_ADIO: u32 = 8;
pub const KDI_CAP_GROUNDING: u32 = 16;
pub const KDI_CAP_TTL_IN: u32 = 32;
pub const KDI_CAP_SLOT_HEALTH: u32 = 64;
pub const KDI_CAP_FIELD_UPDATE: u32 = 128;
pub const KDI_CAP_RATE_CONTROL: u32 = 256;

same! {
    KDI_CAP_CLEAN_FRAME == Capability::CleanFrame.mask(),
    KDI_CAP_COMMAND_PROTOCOL == Capability::CommandProtocol.mask(),
    KDI_CAP_DDR3 == Capability::Ddr3.mask(),
    KDI_CAP_ADIO == Capability::Adio.mask(),
    KDI_CAP_GROUNDING == Capability::Grounding.mask(),
    KDI_CAP_TTL_IN == Capability::TtlIn.mask(),
    KDI_CAP_SLOT_HEALTH == Capability::SlotHealth.mask(),
    KDI_CAP_FIELD_UPDATE == Capability::FieldUpdate.mask(),
    KDI_CAP_RATE_CONTROL == Capability::RateControl.mask(),
}

pub struct kdi_device {
    pub(super) device: Device,
    link: CString,
    serial: CString,
}

#[repr(C)]
pub struct kdi_options {
    /// The path of a descriptor.json, in place of the built-in table.
    pub descriptor: *const c_char,
    /// The folder of the FrontPanel library, in place of $KDI_DRIVER_DIR.
    pub driver_dir: *const c_char,
    pub reserved: [u64; 6],
}

#[repr(C)]
pub struct kdi_found {
    pub link: *const c_char,
    pub serial: *const c_char,
    pub reserved: [u64; 4],
}

/// The devices that were found, and any errors that may hide others, such as a missing driver.
#[repr(C)]
pub struct kdi_discovery {
    pub devices: *const kdi_found,
    pub device_count: usize,
    pub errors: *const *const c_char,
    pub error_count: usize,
    pub reserved: [u64; 2],
}

/// Its strings last until the device is closed.
#[repr(C)]
pub struct kdi_device_info {
    /// The link that opens it again.
    pub link: *const c_char,
    /// Empty if the link knows none.
    pub serial: *const c_char,
    pub major: u16,
    pub minor: u16,
    pub gateware_sha: u32,
    pub caps: u32,
    /// 0 if the rate is fixed. The true rate is about 1% lower: take it from kdi_stream_layout.
    pub nominal_rate: u32,
    /// The MISO taps of ports A to H, or zeros if the device has none.
    pub miso_taps: [u8; 8],
    pub reserved: [u64; 4],
}

/// A gateware release: either the path of its manifest.json, which has the image beside it, or that
/// file's text and the image.
#[repr(C)]
pub struct kdi_release {
    pub path: *const c_char,
    pub manifest: *const c_char,
    pub image: *const u8,
    pub image_size: usize,
    pub reserved: [u64; 2],
}

#[repr(C)]
pub struct kdi_manifest {
    pub size: u64,
    pub sha256: [u8; 32],
    pub gateware_sha: u32,
    pub major: u16,
    pub minor: u16,
    pub reserved: [u64; 2],
}

/// Lists the boards on USB and the software devices, such as `kdi sim`, without disturbing any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_discover(
    options: Option<&kdi_options>,
    discovery: Option<&mut MaybeUninit<*mut kdi_discovery>>,
) -> kdi_status {
    open(discovery, "discovery", || {
        // SAFETY: each string ends in a NUL.
        let found = device::discover(&unsafe { device_options(options) }?);
        let owned = |text: &str| c_string(text).into_raw().cast_const();
        let devices = found.devices.iter().map(|device| kdi_found {
            link: owned(&device.link),
            serial: owned(&device.serial),
            reserved: [0; _],
        });
        let errors = found.errors.iter().map(|error| owned(&explain(error)));
        Ok(kdi_discovery {
            devices: Box::into_raw(Box::<[_]>::from_iter(devices)).cast(),
            device_count: found.devices.len(),
            errors: Box::into_raw(Box::<[_]>::from_iter(errors)).cast(),
            error_count: found.errors.len(),
            reserved: [0; _],
        })
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_discovery_close(discovery: Option<Box<kdi_discovery>>) {
    close(discovery);
}

/// Opens a device and claims it. KDI_ERR_BUSY means that another program has it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_open(
    link: *const c_char,
    options: Option<&kdi_options>,
    device: Option<&mut MaybeUninit<*mut kdi_device>>,
) -> kdi_status {
    open(device, "device", || {
        // SAFETY: each string ends in a NUL.
        let (link, options) = unsafe { (string(link, "link")?, device_options(options)?) };
        Ok(Device::open_with(link, &options)?.into())
    })
}

/// Checks an image's size, hash and contract against its manifest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_release_verify(
    release: Option<&kdi_release>,
    manifest: Option<&mut MaybeUninit<kdi_manifest>>,
) -> kdi_status {
    call(|| {
        require!(release, manifest);
        // SAFETY: each string ends in a NUL, and a buffer comes with its size.
        let (judged, _) = unsafe { release.get() }?;
        manifest.write(kdi_manifest {
            size: judged.size,
            sha256: judged.sha256,
            gateware_sha: judged.gateware_sha,
            major: judged.contract.major,
            minor: judged.contract.minor,
            reserved: [0; _],
        });
        Ok(())
    })
}

/// Verifies a release, loads it onto a usb3 board, opens the board and checks its gateware_sha.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_flash(
    link: *const c_char,
    release: Option<&kdi_release>,
    options: Option<&kdi_options>,
    device: Option<&mut MaybeUninit<*mut kdi_device>>,
) -> kdi_status {
    open(device, "device", || {
        require!(release);
        // SAFETY: each string ends in a NUL, and a buffer comes with its size.
        let (link, options, (manifest, image)) = unsafe {
            (
                string(link, "link")?,
                device_options(options)?,
                release.get()?,
            )
        };
        Ok(Device::flash(link, &image, &manifest, &options)?.into())
    })
}

/// The same for the bytes of a bare .bit file. They are not verified, so check gateware_sha.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_flash_image(
    link: *const c_char,
    image: *const u8,
    size: usize,
    options: Option<&kdi_options>,
    device: Option<&mut MaybeUninit<*mut kdi_device>>,
) -> kdi_status {
    open(device, "device", || {
        // SAFETY: each string ends in a NUL, and a buffer comes with its size.
        let (link, image, options) = unsafe {
            (
                string(link, "link")?,
                input(image, size, "image")?,
                device_options(options)?,
            )
        };
        Ok(Device::flash_image(link, image, &options)?.into())
    })
}

/// Stops the device's streams, which can still be read to their end, and releases the device.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_close(device: Option<Box<kdi_device>>) {
    close(device);
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_describe(
    device: Option<&kdi_device>,
    info: Option<&mut MaybeUninit<kdi_device_info>>,
) -> kdi_status {
    call(|| {
        require!(device, info);
        let identity = device.device.identity();
        info.write(kdi_device_info {
            link: device.link.as_ptr(),
            serial: device.serial.as_ptr(),
            major: identity.contract.major,
            minor: identity.contract.minor,
            gateware_sha: identity.gateware_sha,
            caps: identity.caps,
            nominal_rate: device.device.nominal_rate().unwrap_or(0),
            miso_taps: device.device.miso_delay().unwrap_or_default(),
            reserved: [0; _],
        });
        Ok(())
    })
}

/// Sets the nominal rate, which is 30000 by default. The samples stream must be stopped.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_set_rate(
    device: Option<&kdi_device>,
    samples_per_second: u32,
) -> kdi_status {
    call(|| {
        require!(device);
        Ok(device.device.set_rate(samples_per_second)?)
    })
}

/// Sets the MISO delay from cable lengths: one for all ports, or one for each of the 8. The delay
/// is adjusted whenever the rate changes. The default is 0.9 m.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_set_cables(
    device: Option<&kdi_device>,
    metres: *const f64,
    count: usize,
) -> kdi_status {
    call(|| {
        require!(device);
        // SAFETY: a buffer comes with its size.
        let lengths = each_port(unsafe { input(metres, count, "metres") }?)?;
        Ok(device.device.set_miso_delay(MisoDelay::Cables(lengths))?)
    })
}

/// Sets the MISO delay directly, as 1 or 8 taps from 0 to 15. They stay the same at any rate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_set_miso_taps(
    device: Option<&kdi_device>,
    taps: *const u8,
    count: usize,
) -> kdi_status {
    call(|| {
        require!(device);
        // SAFETY: a buffer comes with its size.
        let taps = each_port(unsafe { input(taps, count, "taps") }?)?;
        Ok(device.device.set_miso_delay(MisoDelay::Taps(taps))?)
    })
}

/// Reads 0.1 s of samples, and lists the lanes that a wrong MISO delay has put at half scale.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_half_scale(
    device: Option<&kdi_device>,
    out: *mut kdi_lane,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(device, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let lanes = device
            .device
            .half_scale()?
            .map_or(Vec::new(), |fault| fault.lanes);
        fill(lanes.iter().map(|&id| id.into()), out, count)
    })
}

fn each_port<T: Copy>(values: &[T]) -> Result<[T; 8]> {
    match *values {
        [all] => Ok([all; _]),
        _ => (values.try_into()).map_err(|_| Failure::argument("count", "is neither 1 nor 8")),
    }
}

/// # Safety
/// As for [`string`], with each field.
pub(super) unsafe fn device_options(given: Option<&kdi_options>) -> Result<Options> {
    let mut options = Options::default();
    let Some(given) = given else {
        return Ok(options);
    };
    unused(&given.reserved)?;
    if !given.descriptor.is_null() {
        // SAFETY: the caller vouches for the string.
        options = options.with_descriptor(unsafe { string(given.descriptor, "descriptor") }?)?;
    }
    if !given.driver_dir.is_null() {
        // SAFETY: likewise.
        options = options.with_driver_dir(unsafe { string(given.driver_dir, "driver_dir") }?);
    }
    Ok(options)
}

impl kdi_release {
    /// The manifest, and the image that it vouches for.
    ///
    /// # Safety
    /// As for [`string`] and [`input`], with each field.
    unsafe fn get(&self) -> Result<(ReleaseManifest, Vec<u8>)> {
        unused(&self.reserved)?;
        let judged = if self.path.is_null() {
            // SAFETY: the caller vouches for both.
            let (text, image) = unsafe {
                (
                    string(self.manifest, "manifest")?,
                    input(self.image, self.image_size, "image")?,
                )
            };
            ReleaseManifest::parse(text)
                .and_then(|manifest| manifest.judge(image).map(|()| (manifest, image.to_vec())))
        } else if self.manifest.is_null() && self.image.is_null() {
            // SAFETY: the caller vouches for the string.
            ReleaseManifest::load(unsafe { string(self.path, "path") }?)
        } else {
            return Err(Failure::argument(
                "release",
                "has both a path and contents: give one",
            ));
        };
        Ok(judged.map_err(Error::from)?)
    }
}

impl From<Device> for kdi_device {
    fn from(device: Device) -> Self {
        let identity = device.identity();
        Self {
            link: c_string(&identity.link),
            serial: c_string(identity.serial.as_deref().unwrap_or_default()),
            device,
        }
    }
}

impl Drop for kdi_discovery {
    fn drop(&mut self) {
        let devices = std::ptr::slice_from_raw_parts(self.devices, self.device_count);
        let errors = std::ptr::slice_from_raw_parts(self.errors, self.error_count);
        // SAFETY: `kdi_discover` gave up these boxes, and the caller only reads them.
        let (devices, errors) = unsafe {
            (
                Box::from_raw(devices.cast_mut()),
                Box::from_raw(errors.cast_mut()),
            )
        };
        let names = devices.iter().flat_map(|found| [found.link, found.serial]);
        for text in names.chain(errors) {
            // SAFETY: likewise, for the strings.
            drop(unsafe { CString::from_raw(text.cast_mut()) });
        }
    }
}
