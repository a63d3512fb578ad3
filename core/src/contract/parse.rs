//! Reads `descriptor.json`.
//!
//! serde-json-core has no depth limit, passes over malformed values that it skips, and cannot say
//! where it failed. So [`Json`] checks the text first and finds each record, and serde reads that.

use core::fmt;

use heapless::Vec;
use serde::Deserialize;

use super::{
    Access, CapabilityInfo, CommandInfo, Console, Descriptor, Endpoint, EndpointKind, ErrorInfo,
    List, Register, RegisterInfo, StreamInfo, Version,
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
    /// Reads a `descriptor.json` of any 0.x contract. What a newer minor adds is passed over.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let root = Node::root(bytes)?;
        let kdi = root.require("kdi")?;
        let version = Version::parse(kdi.read()?).ok_or(kdi.invalid())?;
        if !version.is_supported() {
            return Err(kdi.error(Problem::Unsupported(version)));
        }
        root.require("cap_gates")?.object()?;
        root.require("host_errors")?.object()?;
        let device = root.require("device")?;
        let usb3 = root.require("bindings")?.find("usb3")?;
        let in_usb3 = |key| usb3.map_or(Ok(None), |usb3| usb3.find(key));

        let mut descriptor = Self {
            version,
            vendor: device.require("vendor")?.read()?,
            compatible: device.require("compatible")?.read()?,
            board_id: device.find("board_id")?.map(Node::read).transpose()?,
            ready_timeout_ms: root.require("ready_timeout_ms")?.read()?,
            read_alignment: usb3.map_or(Ok(1), read_alignment)?,
            console: in_usb3("message")?.map(console).transpose()?,
            capabilities: Vec::new(),
            registers: Vec::new(),
            streams: Vec::new(),
            errors: Vec::new(),
            commands: Vec::new(),
        };
        descriptor.add_capabilities(root.require("caps")?)?;
        for list in ["identity_registers", "fastpath_registers"] {
            descriptor.add_registers(root.require(list)?, in_usb3("reg")?)?;
        }
        descriptor.add_streams(root.require("streams")?, in_usb3("stream")?)?;
        descriptor.add_errors(root.require("errors")?)?;
        descriptor.add_commands(root.require("commands")?)?;
        Ok(descriptor)
    }

    fn add_capabilities(&mut self, caps: Node<'a>) -> Result<()> {
        for (bit, node) in caps.object()?.children() {
            let bit = decimal(bit).filter(|bit| *bit < 32).ok_or(node.invalid())? as u8;
            let name = node.read()?;
            node.add(
                &mut self.capabilities,
                CapabilityInfo { name, bit },
                |entry| entry.name,
            )?;
        }
        Ok(())
    }

    fn add_registers(&mut self, list: Node<'a>, bindings: Option<Node<'a>>) -> Result<()> {
        #[derive(Deserialize)]
        struct Record<'a> {
            name: &'a str,
            access: Access,
        }
        for (_, node) in list.array()?.children() {
            let Record { name, access } = node.read()?;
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
            node.add(&mut self.registers, register, |entry| entry.name)?;
        }
        Ok(())
    }

    fn add_streams(&mut self, streams: Node<'a>, bindings: Option<Node<'a>>) -> Result<()> {
        #[derive(Deserialize)]
        struct Registers<'a> {
            run: &'a str,
            burst: &'a str,
            status: &'a str,
            lanes: Option<&'a str>,
        }
        for (name, node) in streams.object()?.children() {
            let is_implemented: bool = node.require("implemented")?.read()?;
            if !is_implemented || node.require("direction")?.read::<&str>()? != "from_device" {
                continue;
            }
            let Registers {
                run,
                burst,
                status,
                lanes,
            } = node.require("registers")?.read()?;
            let pipe = Node::binding(bindings, name)?;
            let stream = StreamInfo {
                name,
                run,
                burst,
                status,
                lanes,
                max_frame_bytes: node.require("max_frame_bytes")?.read()?,
                endpoint: pipe
                    .map(|pipe| pipe.endpoint(EndpointKind::is_pipe))
                    .transpose()?,
            };
            node.add(&mut self.streams, stream, |entry| entry.name)?;
        }
        Ok(())
    }

    fn add_errors(&mut self, errors: Node<'a>) -> Result<()> {
        for (name, node) in errors.object()?.children() {
            let retryable = node.require("retryable")?.read()?;
            node.add(&mut self.errors, ErrorInfo { name, retryable }, |entry| {
                entry.name
            })?;
        }
        Ok(())
    }

    fn add_commands(&mut self, commands: Node<'a>) -> Result<()> {
        #[derive(Deserialize)]
        struct Record<'a> {
            name: &'a str,
            tier: Option<&'a str>,
            safety: &'a str,
            worst_ms: Option<u32>,
        }
        for (_, node) in commands.array()?.children() {
            let Record {
                name,
                tier,
                safety,
                worst_ms,
            } = node.read()?;
            let command = CommandInfo {
                name,
                tier: tier.unwrap_or("public"),
                safety,
                worst_ms,
                args: node.list("args")?,
                returns: node.list("returns")?,
            };
            node.add(&mut self.commands, command, |entry| entry.name)?;
        }
        Ok(())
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

    fn array(self) -> Result<Self> {
        if self.json.is_array() {
            Ok(self)
        } else {
            Err(self.invalid())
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

    fn list<T: super::list::Item<'a>>(self, key: &'static str) -> Result<List<'a, T>> {
        let node = self.find(key)?;
        List::read(node.map(|node| node.json)).ok_or(node.unwrap_or(self).invalid())
    }

    fn endpoint(self, suits: impl Fn(EndpointKind) -> bool) -> Result<Endpoint> {
        Endpoint::parse(self.read()?)
            .filter(|endpoint| suits(endpoint.kind))
            .ok_or(self.invalid())
    }

    /// Adds the entry that this value describes. Its name must be new, and fit for the wire.
    fn add<T, const N: usize>(
        self,
        entries: &mut Vec<T, N>,
        entry: T,
        name: fn(&T) -> &'a str,
    ) -> Result<()> {
        if !is_word(name(&entry)) {
            return Err(self.invalid());
        }
        if entries.iter().any(|other| name(other) == name(&entry)) {
            return Err(self.error(Problem::Duplicate(self.key)));
        }
        entries
            .push(entry)
            .map_err(|_| self.error(Problem::TooMany(self.key)))
    }
}
