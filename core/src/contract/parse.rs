//! Reads `descriptor.json`.
//!
//! serde-json-core recurses without a limit through values that it skips, passes over malformed
//! ones, and cannot say where it failed. So [`Json`] checks the text first and finds each field, and
//! serde reads that.

use core::fmt;
use core::mem::MaybeUninit;

use heapless::Vec;
use serde::Deserialize;

use super::{
    CapabilityInfo, CommandInfo, Console, Descriptor, Endpoint, EndpointKind, ErrorInfo, List,
    MAX_ENTRIES, Register, RegisterInfo, StreamInfo, Version,
};
use crate::command::{Json, JsonError, MAX_JSON_DEPTH, decimal, is_word};

/// The largest descriptor that is read.
pub const MAX_DESCRIPTOR_BYTES: usize = 1 << 20;

/// Why a descriptor was refused, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct DescriptorError {
    /// What is wrong.
    pub problem: Problem,
    /// The byte at which the offending value starts.
    pub offset: usize,
}

/// What is wrong with a descriptor. The strings name the key concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub enum Problem {
    /// It is larger than [`MAX_DESCRIPTOR_BYTES`].
    TooLarge,
    /// It nests deeper than [`MAX_JSON_DEPTH`].
    TooDeep,
    /// It is not UTF-8 JSON.
    NotJson,
    /// A required key is absent.
    Missing(&'static str),
    /// A value has the wrong type or form.
    Invalid(&'static str),
    /// A key or a name occurs twice.
    Duplicate(&'static str),
    /// A list has more entries than a [`Descriptor`] holds.
    TooMany(&'static str),
    /// It describes another major version.
    Unsupported(Version),
}

impl fmt::Display for DescriptorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.offset;
        f.write_str("the descriptor ")?;
        match self.problem {
            Problem::TooLarge => write!(f, "is larger than {MAX_DESCRIPTOR_BYTES} bytes"),
            Problem::TooDeep => write!(f, "nests over {MAX_JSON_DEPTH} deep at byte {at}"),
            Problem::NotJson => write!(f, "is not UTF-8 JSON at byte {at}"),
            Problem::Missing(key) => write!(f, "lacks `{key}` in the object at byte {at}"),
            Problem::Invalid(key) => write!(f, "has a malformed value in `{key}` at byte {at}"),
            Problem::Duplicate(key) => write!(f, "repeats a name in `{key}` at byte {at}"),
            Problem::TooMany(key) => write!(f, "has too many entries in `{key}` at byte {at}"),
            Problem::Unsupported(version) => {
                let ours = Version::CURRENT.major;
                return write!(
                    f,
                    "is for contract {version}; this library reads only {ours}.x"
                );
            }
        }?;
        f.write_str("; use the descriptor.json of a contract release, unedited")
    }
}

impl core::error::Error for DescriptorError {}

type Result<T> = core::result::Result<T, DescriptorError>;

impl<'a> Descriptor<'a> {
    const EMPTY: Self = Self {
        version: Version::CURRENT,
        vendor: "",
        compatible: "",
        board_id: None,
        ready_timeout_ms: 0,
        read_alignment: 0,
        console: None,
        capabilities: Vec::new(),
        registers: Vec::new(),
        streams: Vec::new(),
        errors: Vec::new(),
        commands: Vec::new(),
    };

    /// Reads a `descriptor.json` of any 0.x contract. What a newer minor adds is passed over.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut descriptor = Self::EMPTY;
        read(bytes, Some(&mut descriptor)).map(|()| descriptor)
    }

    /// Like [`parse`](Self::parse), for firmware whose stack has no room for a descriptor. It reads
    /// the text twice, so that a failure leaves `place` as it was.
    pub fn parse_into<'p>(
        bytes: &'a [u8],
        place: &'p mut MaybeUninit<Self>,
    ) -> Result<&'p mut Self> {
        read(bytes, None)?;
        let descriptor = Self::clear(place);
        read(bytes, Some(descriptor)).map(|()| descriptor)
    }

    /// Out of line, so that a copy on the stack could at worst last as long as this call.
    #[inline(never)]
    fn clear(place: &mut MaybeUninit<Self>) -> &mut Self {
        place.write(Self::EMPTY)
    }
}

/// Where the facts go. Without a place they are only checked.
type Out<'o, T> = Option<&'o mut T>;

// Each part is read out of line, so that firmware's stack holds one of them at a time.
#[inline(never)]
fn read<'a>(bytes: &'a [u8], mut out: Out<Descriptor<'a>>) -> Result<()> {
    let root = Node::root(bytes)?;
    let usb3 = read_identity(root, out.as_deref_mut())?;
    read_capabilities(root, out.as_mut().map(|out| &mut out.capabilities))?;
    let bindings = Node::within(usb3, "reg")?;
    read_registers(root, bindings, out.as_mut().map(|out| &mut out.registers))?;
    read_streams(root, usb3, out.as_mut().map(|out| &mut out.streams))?;
    read_errors(root, out.as_mut().map(|out| &mut out.errors))?;
    read_commands(root, out.map(|out| &mut out.commands))
}

/// Reads all but the lists, and returns the usb3 binding.
#[inline(never)]
fn read_identity<'a>(root: Node<'a>, out: Out<Descriptor<'a>>) -> Result<Option<Node<'a>>> {
    let kdi = root.require("kdi")?;
    let version = Version::parse(kdi.read()?).ok_or(kdi.invalid())?;
    if !version.is_supported() {
        return Err(kdi.error(Problem::Unsupported(version)));
    }
    root.require("cap_gates")?.object()?;
    root.require("host_errors")?.object()?;
    let device = root.require("device")?;
    let usb3 = root.require("bindings")?.find("usb3")?;
    let vendor = device.require("vendor")?.read()?;
    let compatible = device.require("compatible")?.read()?;
    let board_id = device.find("board_id")?.map(Node::read).transpose()?;
    let ready_timeout_ms = root.require("ready_timeout_ms")?.read()?;
    let read_alignment = usb3.map_or(Ok(1), read_alignment)?;
    let console = Node::within(usb3, "message")?.map(console).transpose()?;
    if let Some(out) = out {
        (out.version, out.vendor, out.compatible) = (version, vendor, compatible);
        (out.board_id, out.ready_timeout_ms) = (board_id, ready_timeout_ms);
        (out.read_alignment, out.console) = (read_alignment, console);
    }
    Ok(usb3)
}

#[inline(never)]
fn read_capabilities<'a, const N: usize>(
    root: Node<'a>,
    out: Out<Vec<CapabilityInfo<'a>, N>>,
) -> Result<()> {
    let mut entries = Entries::new(root, out);
    for (bit, node) in root.require("caps")?.object()?.children() {
        let bit = decimal(bit).filter(|bit| *bit < 32).ok_or(node.invalid())? as u8;
        let name = node.read()?;
        entries.add(node, name, CapabilityInfo { name, bit })?;
    }
    Ok(())
}

#[inline(never)]
fn read_registers<'a>(
    root: Node<'a>,
    bindings: Option<Node<'a>>,
    out: Out<Vec<RegisterInfo<'a>, MAX_ENTRIES>>,
) -> Result<()> {
    let mut entries = Entries::new(root, out);
    for list in ["identity_registers", "fastpath_registers"] {
        for (_, node) in root.array_at(list)?.children() {
            let (name, access) = (
                node.require("name")?.read()?,
                node.require("access")?.read()?,
            );
            let binding = Node::binding(bindings, name)?;
            let endpoint = match binding.map(|node| node.endpoint(|kind| !kind.is_pipe())) {
                // A newer minor may bind a register of its own in a new way.
                Some(Err(_)) if Register::from_name(name).is_none() => None,
                endpoint => endpoint.transpose()?,
            };
            let register = RegisterInfo {
                name,
                access,
                endpoint,
            };
            entries.add(node, name, register)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn read_streams<'a, const N: usize>(
    root: Node<'a>,
    usb3: Option<Node<'a>>,
    out: Out<Vec<StreamInfo<'a>, N>>,
) -> Result<()> {
    let mut entries = Entries::new(root, out);
    let (streams, bindings) = (root.require("streams")?, Node::within(usb3, "stream")?);
    for (name, node) in streams.object()?.children() {
        let is_implemented: bool = node.require("implemented")?.read()?;
        if !is_implemented || node.require("direction")?.read::<&str>()? != "from_device" {
            continue;
        }
        let registers = node.require("registers")?;
        let pipe = Node::binding(bindings, name)?;
        let stream = StreamInfo {
            name,
            run: registers.require("run")?.read()?,
            burst: registers.require("burst")?.read()?,
            status: registers.require("status")?.read()?,
            lanes: registers.optional("lanes")?,
            max_frame_bytes: node.require("max_frame_bytes")?.read()?,
            endpoint: pipe
                .map(|pipe| pipe.endpoint(EndpointKind::is_pipe))
                .transpose()?,
        };
        entries.add(node, name, stream)?;
    }
    Ok(())
}

#[inline(never)]
fn read_errors<'a>(root: Node<'a>, out: Out<Vec<ErrorInfo<'a>, MAX_ENTRIES>>) -> Result<()> {
    let mut entries = Entries::new(root, out);
    for (name, node) in root.require("errors")?.object()?.children() {
        let retryable = node.require("retryable")?.read()?;
        entries.add(node, name, ErrorInfo { name, retryable })?;
    }
    Ok(())
}

#[inline(never)]
fn read_commands<'a>(root: Node<'a>, out: Out<Vec<CommandInfo<'a>, MAX_ENTRIES>>) -> Result<()> {
    let mut entries = Entries::new(root, out);
    for (_, node) in root.array_at("commands")?.children() {
        let command = CommandInfo {
            name: node.require("name")?.read()?,
            tier: node.optional("tier")?.unwrap_or("public"),
            safety: node.require("safety")?.read()?,
            worst_ms: node.optional("worst_ms")?,
            args: node.list("args")?,
            returns: node.list("returns")?,
        };
        entries.add(node, command.name, command)?;
    }
    Ok(())
}

/// One list, as it is read.
struct Entries<'o, 'a, T, const N: usize> {
    text: &'a str,
    /// Where each name so far begins in the text, which takes half the room of a `&str`.
    name_offsets: Vec<u32, N>,
    out: Out<'o, Vec<T, N>>,
}

impl<'o, 'a, T, const N: usize> Entries<'o, 'a, T, N> {
    fn new(root: Node<'a>, out: Out<'o, Vec<T, N>>) -> Self {
        Self {
            text: root.json.as_raw(),
            name_offsets: Vec::new(),
            out,
        }
    }

    /// Adds the entry that `node` describes. Its name must be new, and fit for the wire.
    fn add(&mut self, node: Node, name: &'a str, entry: T) -> Result<()> {
        if !is_word(name) {
            return Err(node.invalid());
        }
        let is_same = |&offset: &u32| {
            let other = self.text.get(offset as usize..).unwrap_or_default();
            other
                .strip_prefix(name)
                .is_some_and(|rest| rest.starts_with('"'))
        };
        if self.name_offsets.iter().any(is_same) {
            return Err(node.error(Problem::Duplicate(node.key)));
        }
        let offset = name.as_ptr().addr() - self.text.as_ptr().addr();
        let fits = self.name_offsets.push(offset as u32).is_ok()
            && self.out.as_mut().is_none_or(|out| out.push(entry).is_ok());
        match fits {
            true => Ok(()),
            false => Err(node.error(Problem::TooMany(node.key))),
        }
    }
}

fn read_alignment(usb3: Node<'_>) -> Result<u32> {
    let node = usb3.require("read_alignment")?;
    let bytes: u32 = node.read()?;
    // Pipes carry 32-bit words, and hosts round reads up to this.
    let is_usable = (4..=1 << 16).contains(&bytes) && bytes.is_multiple_of(4);
    if is_usable {
        Ok(bytes)
    } else {
        Err(node.invalid())
    }
}

fn console(message: Node<'_>) -> Result<Console> {
    let endpoints = message.require("endpoints")?;
    let wire = |key, wanted| endpoints.require(key)?.endpoint(|kind| kind == wanted);
    Ok(Console {
        status: wire("status", EndpointKind::WireOut)?,
        tx_pipe: endpoints
            .require("tx_pipe")?
            .endpoint(EndpointKind::is_pipe)?,
        rx_data: wire("rx_data", EndpointKind::WireIn)?,
        rx_count: wire("rx_count", EndpointKind::WireIn)?,
        rx_push: wire("rx_push", EndpointKind::TriggerIn)?,
    })
}

/// A value, with what an error about it needs: the nearest known key and the file's address.
#[derive(Clone, Copy)]
struct Node<'a> {
    json: Json<'a>,
    key: &'static str,
    origin: usize,
}

impl<'a> Node<'a> {
    fn root(bytes: &'a [u8]) -> Result<Self> {
        let refuse = |problem, offset| DescriptorError { problem, offset };
        if bytes.len() > MAX_DESCRIPTOR_BYTES {
            return Err(refuse(Problem::TooLarge, MAX_DESCRIPTOR_BYTES));
        }
        // A C caller's buffer often includes its terminator.
        let ended = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        let text = ended.strip_prefix("\u{feff}".as_bytes()).unwrap_or(ended);
        let skipped = ended.len() - text.len();
        let json = Json::parse(text).map_err(|error| match error {
            JsonError::Malformed { offset } => refuse(Problem::NotJson, skipped + offset),
            JsonError::TooDeep { offset } => refuse(Problem::TooDeep, skipped + offset),
        })?;
        Ok(Self {
            json,
            key: "the top level",
            origin: bytes.as_ptr().addr(),
        })
    }

    fn error(self, problem: Problem) -> DescriptorError {
        DescriptorError {
            problem,
            offset: self.json.as_raw().as_ptr().addr() - self.origin,
        }
    }

    fn invalid(self) -> DescriptorError {
        self.error(Problem::Invalid(self.key))
    }

    fn object(self) -> Result<Self> {
        if self.json.is_object() {
            Ok(self)
        } else {
            Err(self.invalid())
        }
    }

    fn array_at(self, key: &'static str) -> Result<Self> {
        let node = self.require(key)?;
        if node.json.is_array() {
            Ok(node)
        } else {
            Err(node.invalid())
        }
    }

    /// An object's members, or an array's elements with empty keys.
    fn children(self) -> impl Iterator<Item = (&'a str, Self)> {
        let children = self.json.children();
        children.map(move |(key, json)| (key.map_or("", |key| key.as_raw()), Self { json, ..self }))
    }

    fn member(self, name: &str) -> Result<Option<Self>> {
        let mut matches = self
            .object()?
            .json
            .members()
            .filter(|(key, _)| *key == name);
        let mut next = || matches.next().map(|(_, json)| Self { json, ..self });
        match (next(), next()) {
            (_, Some(second)) => Err(second.error(Problem::Duplicate(self.key))),
            (first, None) => Ok(first),
        }
    }

    fn binding(bindings: Option<Self>, name: &str) -> Result<Option<Self>> {
        bindings.map_or(Ok(None), |bindings| bindings.member(name))
    }

    fn within(parent: Option<Self>, key: &'static str) -> Result<Option<Self>> {
        parent.map_or(Ok(None), |parent| parent.find(key))
    }

    fn find(self, key: &'static str) -> Result<Option<Self>> {
        Ok(self.member(key)?.map(|node| Self { key, ..node }))
    }

    fn require(self, key: &'static str) -> Result<Self> {
        self.find(key)?.ok_or(self.error(Problem::Missing(key)))
    }

    fn read<T: Deserialize<'a>>(self) -> Result<T> {
        let (value, _) =
            serde_json_core::from_str(self.json.as_raw()).map_err(|_| self.invalid())?;
        Ok(value)
    }

    /// The value of a key that may be absent or null.
    fn optional<T: Deserialize<'a>>(self, key: &'static str) -> Result<Option<T>> {
        self.find(key)?.map_or(Ok(None), Self::read)
    }

    fn list<T: super::list::Item<'a>>(self, key: &'static str) -> Result<List<'a, T>> {
        let node = self.find(key)?;
        List::read(node.map(|node| node.json)).ok_or(node.unwrap_or(self).invalid())
    }

    fn endpoint(self, suits: impl Fn(EndpointKind) -> bool) -> Result<Endpoint> {
        Endpoint::parse(self.read()?)
            .filter(|endpoint| suits(endpoint.kind))
            .ok_or(self.invalid())
    }
}
