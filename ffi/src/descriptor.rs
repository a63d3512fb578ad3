//! Descriptors
//!
//! The facts of one contract version. Entries are found by name, and kdi_descriptor_name lists them.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use kdi_core::command::Value;
use kdi_core::contract::{
    Access, Arg, ArgType, BUILT_IN, Descriptor, Endpoint, EndpointKind, List, RegisterInfo,
};

use crate::boundary::{Hidden, fill_string, input, output, string, strings};
use crate::failure::{Failure, Result, call};
use crate::json::kdi_text;
use crate::status::*;

/// The lists of kdi_descriptor_name.
pub const KDI_LIST_CAPABILITIES: u32 = 1;
pub const KDI_LIST_REGISTERS: u32 = 2;
pub const KDI_LIST_STREAMS: u32 = 3;
pub const KDI_LIST_ERRORS: u32 = 4;
pub const KDI_LIST_COMMANDS: u32 = 5;
/// Values of kdi_endpoint.kind, which is 0 where there is no endpoint.
pub const KDI_ENDPOINT_WIRE_IN: u8 = 1;
pub const KDI_ENDPOINT_WIRE_OUT: u8 = 2;
pub const KDI_ENDPOINT_TRIGGER_IN: u8 = 3;
pub const KDI_ENDPOINT_PIPE_OUT: u8 = 4;
pub const KDI_ENDPOINT_BLOCK_PIPE_OUT: u8 = 5;
/// Values of kdi_argument.type, which is 0 for one that this library does not know.
pub const KDI_ARGUMENT_INTEGER: u8 = 1;
pub const KDI_ARGUMENT_ENUM: u8 = 2;
pub const KDI_ARGUMENT_HEX: u8 = 3;

/// A FrontPanel endpoint on usb3, or the field of one that has width bits from bit shift up.
#[repr(C)]
#[derive(Default)]
pub struct kdi_endpoint {
    pub kind: u8,
    pub address: u8,
    pub shift: u8,
    pub width: u8,
}

/// It points into the JSON that it was parsed from, which must outlive it.
#[repr(C)]
pub struct kdi_descriptor {
    pub vendor: kdi_text,
    pub compatible: kdi_text,
    pub major: u16,
    pub minor: u16,
    /// 0 if it is not given.
    pub board_id: u32,
    pub ready_timeout_ms: u32,
    pub read_alignment: u32,
    /// The endpoints of the console, which carries commands on usb3.
    pub status: kdi_endpoint,
    pub tx_pipe: kdi_endpoint,
    pub rx_data: kdi_endpoint,
    pub rx_count: kdi_endpoint,
    pub rx_push: kdi_endpoint,
    pub reserved: [u32; 7],
    pub opaque: MaybeUninit<[usize; 2048]>,
}

#[repr(C)]
pub struct kdi_register_info {
    pub name: kdi_text,
    pub endpoint: kdi_endpoint,
    pub readable: u8,
    pub writable: u8,
    pub reserved: [u16; 5],
}

#[repr(C)]
pub struct kdi_stream_info {
    pub run: kdi_register_info,
    pub burst: kdi_register_info,
    pub status: kdi_register_info,
    /// Its name is empty if the stream's lanes cannot be chosen.
    pub lanes: kdi_register_info,
    pub pipe: kdi_endpoint,
    /// A hint for sizing reads, never a test of validity.
    pub max_frame_bytes: u32,
    pub reserved: [u32; 4],
}

/// A list for kdi_words_at.
#[repr(C)]
pub struct kdi_words {
    pub count: usize,
    pub opaque: MaybeUninit<[usize; 7]>,
}

#[repr(C)]
pub struct kdi_command_info {
    pub tier: kdi_text,
    pub safety: kdi_text,
    /// The keys of a successful reply.
    pub returns: kdi_words,
    pub arguments: usize,
    /// The longest that the device takes (0 if not given), and how long a host should wait.
    pub worst_ms: u32,
    pub deadline_ms: u32,
    pub reserved: [u32; 4],
}

#[repr(C)]
pub struct kdi_argument {
    pub name: kdi_text,
    /// The words of an enum.
    pub choices: kdi_words,
    /// The range of an integer, and what the device takes for an optional one that is left out.
    pub min: u64,
    pub max: u64,
    pub fallback: u64,
    /// The length in bytes of a hex argument, or 0 for any length.
    pub hex_bytes: u32,
    pub r#type: u8,
    pub optional: u8,
    pub reserved: [u16; 5],
}

/// The descriptor of contract 0.7, which is built in.
#[unsafe(no_mangle)]
pub extern "C" fn kdi_descriptor_built_in(
    descriptor: Option<&mut MaybeUninit<kdi_descriptor>>,
) -> kdi_status {
    call(|| {
        require!(descriptor);
        let copy = |place: &mut MaybeUninit<Descriptor>| {
            // SAFETY: a descriptor owns nothing, so a copy of its bytes is a clone.
            unsafe { place.as_mut_ptr().copy_from_nonoverlapping(&BUILT_IN, 1) };
            Ok(())
        };
        // SAFETY: the copy is whole.
        unsafe { describe(descriptor, copy) }
    })
}

/// Reads a descriptor.json of any 0.x contract. offset may be NULL, and is set on
/// KDI_ERR_MALFORMED to the byte at fault.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_parse(
    json: *const u8,
    size: usize,
    descriptor: Option<&mut MaybeUninit<kdi_descriptor>>,
    offset: Option<&mut MaybeUninit<usize>>,
) -> kdi_status {
    call(|| {
        require!(descriptor);
        // SAFETY: a buffer comes with its size.
        let json = unsafe { input(json, size, "json") }?;
        let parse = |place: &mut _| {
            let parsed = Descriptor::parse_into(json, place);
            if let (Err(error), Some(offset)) = (&parsed, offset) {
                offset.write(error.offset);
            }
            Ok(parsed.map(drop)?)
        };
        // SAFETY: `parse_into` writes a whole descriptor, or nothing.
        unsafe { describe(descriptor, parse) }
    })
}

/// The name of an entry in a KDI_LIST_*, with a NUL, or KDI_END after the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_name(
    descriptor: Option<&kdi_descriptor>,
    list: u32,
    index: usize,
    out: *mut c_char,
    capacity: usize,
) -> kdi_status {
    call(|| {
        require!(descriptor);
        let facts = descriptor.get()?;
        // SAFETY: a buffer comes with its size.
        let out = unsafe { output(out, capacity, "out") }?;
        let name = match list {
            KDI_LIST_CAPABILITIES => facts.capabilities().get(index).map(|entry| entry.name),
            KDI_LIST_REGISTERS => facts.registers().get(index).map(|entry| entry.name),
            KDI_LIST_STREAMS => facts.streams().get(index).map(|entry| entry.name),
            KDI_LIST_ERRORS => facts.errors().get(index).map(|entry| entry.name),
            KDI_LIST_COMMANDS => facts.commands().get(index).map(|entry| entry.name),
            _ => return Err(Failure::argument("list", "is no KDI_LIST_* value")),
        };
        fill_string(name.ok_or(Failure::END)?.chars(), out)
    })
}

/// A capability's bit of the caps register.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_capability(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    mask: Option<&mut MaybeUninit<u32>>,
) -> kdi_status {
    call(|| {
        require!(mask);
        // SAFETY: a string ends in a NUL.
        let (_, found) = unsafe { look_up(descriptor, name, Descriptor::capability) }?;
        mask.write(1u32.unbounded_shl(found.bit.into()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_register(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    info: Option<&mut MaybeUninit<kdi_register_info>>,
) -> kdi_status {
    call(|| {
        require!(info);
        // SAFETY: a string ends in a NUL.
        let (_, found) = unsafe { look_up(descriptor, name, Descriptor::register) }?;
        info.write(Some(found).into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_stream(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    info: Option<&mut MaybeUninit<kdi_stream_info>>,
) -> kdi_status {
    call(|| {
        require!(info);
        // SAFETY: a string ends in a NUL.
        let (facts, stream) = unsafe { look_up(descriptor, name, Descriptor::stream) }?;
        info.write(kdi_stream_info {
            run: facts.register(stream.run).into(),
            burst: facts.register(stream.burst).into(),
            status: facts.register(stream.status).into(),
            lanes: stream.lanes.and_then(|name| facts.register(name)).into(),
            pipe: stream.endpoint.into(),
            max_frame_bytes: stream.max_frame_bytes,
            reserved: [0; _],
        });
        Ok(())
    })
}

/// Whether a request that was refused with this token may succeed later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_error(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    retryable: Option<&mut MaybeUninit<u8>>,
) -> kdi_status {
    call(|| {
        require!(retryable);
        // SAFETY: a string ends in a NUL.
        let (_, found) = unsafe { look_up(descriptor, name, Descriptor::error) }?;
        retryable.write(found.retryable.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_command(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    info: Option<&mut MaybeUninit<kdi_command_info>>,
) -> kdi_status {
    call(|| {
        require!(info);
        // SAFETY: a string ends in a NUL.
        let (_, command) = unsafe { look_up(descriptor, name, Descriptor::command) }?;
        info.write(kdi_command_info {
            tier: command.tier.into(),
            safety: command.safety.into(),
            returns: Some(command.returns).into(),
            arguments: command.args.len(),
            worst_ms: command.worst_ms.unwrap_or(0),
            deadline_ms: command.deadline_ms(),
            reserved: [0; _],
        });
        Ok(())
    })
}

/// One argument of the named command.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_argument(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    index: usize,
    argument: Option<&mut MaybeUninit<kdi_argument>>,
) -> kdi_status {
    call(|| {
        require!(argument);
        // SAFETY: a string ends in a NUL.
        let (_, command) = unsafe { look_up(descriptor, name, Descriptor::command) }?;
        let found = command.args.iter().nth(index);
        argument.write(
            found
                .ok_or_else(|| Failure::not_found("argument", index))?
                .into(),
        );
        Ok(())
    })
}

/// Checks the number, types and ranges of arguments for the named command.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kdi_descriptor_check(
    descriptor: Option<&kdi_descriptor>,
    name: *const c_char,
    args: *const *const c_char,
    arg_count: usize,
) -> kdi_status {
    call(|| {
        // SAFETY: a string ends in a NUL.
        let (_, command) = unsafe { look_up(descriptor, name, Descriptor::command) }?;
        // SAFETY: likewise, and a buffer comes with its size.
        let args = unsafe { strings(args, arg_count, "args") }?;
        Ok(command.check(args.map(Value::Text))?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn kdi_words_at(
    words: Option<&kdi_words>,
    index: usize,
    word: Option<&mut MaybeUninit<kdi_text>>,
) -> kdi_status {
    call(|| {
        require!(words, word);
        let list = Words::reveal(&words.opaque)?;
        let found = list.and_then(|list| list.iter().nth(index));
        word.write(
            found
                .ok_or_else(|| Failure::not_found("word", index))?
                .into(),
        );
        Ok(())
    })
}

/// # Safety
/// As for [`string`].
unsafe fn look_up<'a, T>(
    descriptor: Option<&'a kdi_descriptor>,
    name: *const c_char,
    find: impl FnOnce(&'a Descriptor<'a>, &str) -> Option<&'a T>,
) -> Result<(&'a Descriptor<'a>, &'a T)> {
    require!(descriptor);
    // SAFETY: the caller vouches for the string.
    let (facts, name) = (descriptor.get()?, unsafe { string(name, "name") }?);
    let absent = || Failure::not_found("such entry in the descriptor:", format_args!("{name:?}"));
    Ok((facts, find(facts, name).ok_or_else(absent)?))
}

/// Builds the descriptor where it will stay, because firmware's stack has no room for a copy.
///
/// # Safety
/// As for [`Hidden::build_in`].
unsafe fn describe<'a>(
    out: &mut MaybeUninit<kdi_descriptor>,
    build: impl FnOnce(&mut MaybeUninit<Descriptor<'a>>) -> Result,
) -> Result {
    let out = out.as_mut_ptr();
    // SAFETY: each field is within `out`, and none is read before it is written.
    unsafe {
        Descriptor::build_in(&mut (*out).opaque, build)?;
        let facts = Descriptor::reveal(&(*out).opaque)?;
        let console = facts.console;
        (*out).vendor = facts.vendor.into();
        (*out).compatible = facts.compatible.into();
        (*out).major = facts.version.major;
        (*out).minor = facts.version.minor;
        (*out).board_id = facts.board_id.unwrap_or(0);
        (*out).ready_timeout_ms = facts.ready_timeout_ms;
        (*out).read_alignment = facts.read_alignment;
        (*out).status = console.map(|console| console.status).into();
        (*out).tx_pipe = console.map(|console| console.tx_pipe).into();
        (*out).rx_data = console.map(|console| console.rx_data).into();
        (*out).rx_count = console.map(|console| console.rx_count).into();
        (*out).rx_push = console.map(|console| console.rx_push).into();
        (*out).reserved = [0; _];
    }
    Ok(())
}

impl kdi_descriptor {
    pub(crate) fn get(&self) -> Result<&Descriptor<'_>> {
        Descriptor::reveal(&self.opaque)
    }
}

impl Hidden for Descriptor<'_> {
    const TAG: u32 = u32::from_le_bytes(*b"kdsc");
}

type Words<'a> = Option<List<'a, &'a str>>;

impl Hidden for Words<'_> {
    const TAG: u32 = u32::from_le_bytes(*b"kwrd");
}

impl From<Words<'_>> for kdi_words {
    fn from(list: Words) -> Self {
        Self {
            count: list.map_or(0, |list| list.len()),
            opaque: list.hidden(),
        }
    }
}

impl From<Option<Endpoint>> for kdi_endpoint {
    fn from(endpoint: Option<Endpoint>) -> Self {
        endpoint.map_or_else(Self::default, |endpoint| Self {
            kind: match endpoint.kind {
                EndpointKind::WireIn => KDI_ENDPOINT_WIRE_IN,
                EndpointKind::WireOut => KDI_ENDPOINT_WIRE_OUT,
                EndpointKind::TriggerIn => KDI_ENDPOINT_TRIGGER_IN,
                EndpointKind::PipeOut => KDI_ENDPOINT_PIPE_OUT,
                EndpointKind::BlockPipeOut => KDI_ENDPOINT_BLOCK_PIPE_OUT,
            },
            address: endpoint.address,
            shift: endpoint.shift,
            width: endpoint.width,
        })
    }
}

impl From<Option<&RegisterInfo<'_>>> for kdi_register_info {
    fn from(info: Option<&RegisterInfo>) -> Self {
        let is_not = |access| info.is_some_and(|info| info.access != access).into();
        Self {
            name: info.map_or("", |info| info.name).into(),
            endpoint: info.and_then(|info| info.endpoint).into(),
            readable: is_not(Access::WriteOnly),
            writable: is_not(Access::ReadOnly),
            reserved: [0; _],
        }
    }
}

impl From<Arg<'_>> for kdi_argument {
    fn from(arg: Arg) -> Self {
        let (r#type, min, max, choices, hex_bytes) = match arg.kind {
            ArgType::Integer { min, max } => (KDI_ARGUMENT_INTEGER, min, max, None, None),
            ArgType::Enum(words) => (KDI_ARGUMENT_ENUM, 0, 0, Some(words), None),
            ArgType::Hex { bytes } => (KDI_ARGUMENT_HEX, 0, 0, None, bytes),
            ArgType::Other(_) => (0, 0, 0, None, None),
        };
        Self {
            name: arg.name.into(),
            choices: choices.into(),
            min,
            max,
            fallback: arg.default.unwrap_or(0),
            hex_bytes: hex_bytes.unwrap_or(0),
            r#type,
            optional: arg.optional.into(),
            reserved: [0; _],
        }
    }
}
