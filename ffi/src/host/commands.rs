//! Commands
//!
//! Arguments are checked before anything is sent, and streams keep flowing meanwhile. A slot is 0
//! to 7.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use kdi::device::{ChannelMode, Error, I2cSegment, Tier};
use kdi::link::Reply;

use super::device::kdi_device;
use crate::boundary::{fill, fill_string, output, string, strings};
use crate::command::KDI_MAX_REPLY_BYTES;
use crate::failure::{Failure, Result, call};
use crate::json::kdi_text;
use crate::status::*;

/// The mode of a channel of the analogue and digital I/O (ADIO).
/// Only an input shows on its digital line.
pub const KDI_MODE_OFF: u8 = 0;
pub const KDI_MODE_IN: u8 = 1;
pub const KDI_MODE_OUT: u8 = 2;
pub const KDI_MODE_ADC: u8 = 3;
pub const KDI_MODE_DAC: u8 = 4;
/// For kdi_device_boards, in place of a slot.
pub const KDI_MAIN_BUS: u8 = 255;
/// The tiers of commands that kdi_device_unlock can open.
pub const KDI_TIER_SERVICE: u8 = 1;
pub const KDI_TIER_FACTORY: u8 = 2;

#[repr(C)]
pub struct kdi_hello {
    pub board_id: u32,
    pub proto: u32,
    pub cmdset: [c_char; 64],
    pub contract: [c_char; 64],
    /// The git hashes of the firmware and the gateware.
    pub fw: [c_char; 64],
    pub gw: [c_char; 64],
    /// Joined by commas. Contract 0.4 leaves it empty.
    pub tiers: [c_char; 64],
    pub reserved: [u64; 8],
}

#[repr(C)]
pub struct kdi_board {
    pub serial: [c_char; 64],
    /// Its EEPROM's I2C address.
    pub addr: u8,
    pub reserved: [u8; 15],
}

#[repr(C)]
#[derive(Default)]
pub struct kdi_power {
    /// Bit n is set if slot n holds a module.
    pub present: u8,
    /// From power_status: 1 if the rails are checked again from time to time.
    pub reverify: u8,
    /// From power_up: 1 if every rail came up.
    pub ok: u8,
    pub reserved: [u8; 13],
}

#[repr(C)]
pub struct kdi_conversion {
    pub code: u16,
    pub valid: u16,
}

/// Signs grant with Ed25519, writes the 64 bytes to signature and returns 0. Anything else fails.
pub type kdi_signer = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        grant: *const u8,
        size: usize,
        signature: *mut u8,
        capacity: usize,
    ) -> i32,
>;

/// Runs any command. Each argument is a value or "NAME=VALUE". The reply's JSON goes to out with a
/// NUL, also after KDI_ERR_REFUSED, and reply points to it. out must hold KDI_MAX_REPLY_BYTES.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_call(
    device: Option<&kdi_device>,
    name: *const c_char,
    args: *const *const c_char,
    arg_count: usize,
    out: *mut c_char,
    capacity: usize,
    reply: Option<&mut MaybeUninit<kdi_text>>,
) -> kdi_status {
    call(|| {
        require!(device, reply);
        // SAFETY: each string ends in a NUL, and each buffer comes with its size.
        let (name, args, room) = unsafe {
            (
                string(name, "name")?,
                strings(args, arg_count, "args")?,
                output(out, capacity, "out")?,
            )
        };
        if capacity < KDI_MAX_REPLY_BYTES {
            return Err(Failure::capacity(KDI_MAX_REPLY_BYTES));
        }
        let mut give = |body: Reply| {
            let json = serde_json::Value::Object(body).to_string();
            fill_string(json.chars(), room)?;
            reply.write(kdi_text {
                data: out,
                size: json.len(),
            });
            Ok(())
        };
        match device.device.call(name, &Vec::from_iter(args)) {
            Ok(body) => give(body),
            Err(error) => {
                if let Error::Refused(refusal) = &error {
                    give(refusal.reply.clone())?;
                }
                Err(error.into())
            }
        }
    })
}

/// Gets a challenge, has it signed and unlocks a KDI_TIER_*, which takes a board about 7 s.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_unlock(
    device: Option<&kdi_device>,
    tier: u8,
    sign: kdi_signer,
    context: *mut c_void,
) -> kdi_status {
    call(|| {
        require!(device, sign);
        let tier = match tier {
            KDI_TIER_SERVICE => Tier::Service,
            KDI_TIER_FACTORY => Tier::Factory,
            _ => return Err(Failure::argument("tier", "is no KDI_TIER_* value")),
        };
        Ok(device.device.unlock(tier, |grant| {
            let mut signature = [0; 64];
            let (out, capacity) = (signature.as_mut_ptr(), signature.len());
            // SAFETY: the caller vouches for its function, and each buffer goes with its size.
            match unsafe { sign(context, grant.as_ptr(), grant.len(), out, capacity) } {
                0 => Ok(signature),
                code => Err(format!("the callback returned {code}").into()),
            }
        })?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_hello(
    device: Option<&kdi_device>,
    hello: Option<&mut MaybeUninit<kdi_hello>>,
) -> kdi_status {
    call(|| {
        require!(device, hello);
        let reply = device.device.hello()?;
        hello.write(kdi_hello {
            board_id: reply.board_id,
            proto: reply.proto.into(),
            cmdset: field(&reply.cmdset)?,
            contract: field(&reply.kdi)?,
            fw: field(&reply.fw)?,
            gw: field(&reply.gw)?,
            tiers: field(&reply.tiers.unwrap_or_default())?,
            reserved: [0; _],
        });
        Ok(())
    })
}

/// The boards on a slot's I2C bus.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_boards(
    device: Option<&kdi_device>,
    slot: u8,
    out: *mut kdi_board,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(device, count);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let boards = device.device.boards(match slot {
            KDI_MAIN_BUS => I2cSegment::Main,
            _ => I2cSegment::Slot(slot),
        })?;
        let serials = boards.iter().map(|board| field(&board.serial));
        let serials = serials.collect::<Result<Vec<_>>>()?;
        let boards = boards.iter().zip(serials).map(|(board, serial)| kdi_board {
            serial,
            addr: board.addr,
            reserved: [0; _],
        });
        fill(boards, out, count)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_power_status(
    device: Option<&kdi_device>,
    power: Option<&mut MaybeUninit<kdi_power>>,
) -> kdi_status {
    call(|| {
        require!(device, power);
        let reply = device.device.power_status()?;
        power.write(kdi_power {
            present: reply.present,
            reverify: reply.reverify.into(),
            ..kdi_power::default()
        });
        Ok(())
    })
}

/// Turns the modules' power on. It is safe to repeat.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_power_up(
    device: Option<&kdi_device>,
    power: Option<&mut MaybeUninit<kdi_power>>,
) -> kdi_status {
    call(|| {
        require!(device, power);
        let reply = device.device.power_up()?;
        power.write(kdi_power {
            present: reply.present,
            ok: reply.ok.into(),
            ..kdi_power::default()
        });
        Ok(())
    })
}

/// Gives each of a slot's two channels a KDI_MODE_*.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_adio_mode(
    device: Option<&kdi_device>,
    slot: u8,
    ch1: u8,
    ch2: u8,
) -> kdi_status {
    call(|| {
        require!(device);
        device
            .device
            .adio_mode(slot, mode(ch1, "ch1")?, mode(ch2, "ch2")?)?;
        Ok(())
    })
}

/// 1 connects a slot's two channels to each other, as a loopback. 0 connects them to their jacks.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_adio_fb(device: Option<&kdi_device>, slot: u8, on: u8) -> kdi_status {
    call(|| {
        require!(device);
        device.device.adio_fb(slot, on != 0)?;
        Ok(())
    })
}

/// Drives a slot's outputs, and reads back the levels on its pins. In both, bit 0 is its first line.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_device_adio_dout(
    device: Option<&kdi_device>,
    slot: u8,
    levels: u8,
    pads: Option<&mut MaybeUninit<u8>>,
) -> kdi_status {
    call(|| {
        require!(device, pads);
        pads.write(device.device.adio_dout(slot, levels)?.din);
        Ok(())
    })
}

/// Fills out with 1 to 16 conversions from channel 0 or 1 of a slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_device_adio_adc(
    device: Option<&kdi_device>,
    slot: u8,
    channel: u8,
    out: *mut kdi_conversion,
    count: usize,
) -> kdi_status {
    call(|| {
        require!(device);
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, count, "out") }?;
        let adc = device
            .device
            .adio_adc(slot, channel, count.try_into().unwrap_or(u8::MAX))?;
        if adc.codes.len() != count || adc.valid.len() != count {
            let cause = format!("the device did not give the {count} conversions asked for");
            return Err(Failure::new(KDI_ERR_MALFORMED, cause));
        }
        for (slot, (code, valid)) in out.iter_mut().zip(adc.codes.into_iter().zip(adc.valid)) {
            *slot = kdi_conversion {
                code,
                valid: valid.into(),
            };
        }
        Ok(())
    })
}

fn mode(mode: u8, name: &str) -> Result<ChannelMode> {
    Ok(match mode {
        KDI_MODE_OFF => ChannelMode::Off,
        KDI_MODE_IN => ChannelMode::In,
        KDI_MODE_OUT => ChannelMode::Out,
        KDI_MODE_ADC => ChannelMode::Adc,
        KDI_MODE_DAC => ChannelMode::Dac,
        _ => return Err(Failure::argument(name, "is no KDI_MODE_* value")),
    })
}

/// A string of a reply. One that does not fit is an error, never cut short.
fn field<const N: usize>(text: &str) -> Result<[c_char; N]> {
    let mut field = [0; N];
    fill_string(text.chars(), &mut field).map_err(|_| {
        let cause = format!("the reply's {text:?} does not fit its field: use kdi_device_call");
        Failure::new(KDI_ERR_MALFORMED, cause)
    })?;
    Ok(field)
}
