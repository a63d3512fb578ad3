//! Runs one command: checks it, sends it, and waits for the reply that is its own.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde_json::Value as Json;

use super::{Device, Error, Refusal};
use crate::command::{MAX_LINE_BYTES, Value, write_request};
use crate::contract::{
    ArgError, Capability, Command, CommandInfo, Descriptor, ErrorToken, Register,
};
use crate::link::{Reply, Request};
use crate::threads::lock;

/// With an id of one character, `sys.hello` is 16 bytes: four pushes to the console, not five.
const SHORT_IDS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// A command that may take this long would use up much of a stream's buffer.
const SLOW_MS: u32 = 500;

/// The state of the command channel, which carries one command at a time.
pub(super) struct Caller {
    token: String,
    sent: usize,
    /// The last command was answered. A device answers in order, so no older reply can still come,
    /// and the next command can safely have an id of one character.
    is_in_step: bool,
    pub(super) holds_lease: bool,
}

impl Caller {
    pub(super) fn new() -> Self {
        Self {
            token: format!("{:016x}", RandomState::new().hash_one(std::process::id())),
            sent: 0,
            is_in_step: false,
            holds_lease: false,
        }
    }

    fn next_id(&mut self) -> String {
        self.sent += 1;
        match self.is_in_step {
            true => char::from(SHORT_IDS[self.sent % SHORT_IDS.len()]).into(),
            false => format!("{}-{}", &self.token[..6], self.sent),
        }
    }
}

impl Device {
    /// Runs any command, and gives its whole reply. Streams keep flowing meanwhile.
    ///
    /// Each argument is a bare value, in the declared order, or `NAME=VALUE`. Those of a command
    /// that the descriptor declares are checked before anything is sent. Other commands' arguments
    /// need their names on udp and tcp.
    pub fn call(&self, command: &str, args: &[&str]) -> Result<Reply, Error> {
        if let Some(owner) = self.journal.owner() {
            return owner.call(command, args);
        }
        let descriptor = self.options.descriptor()?;
        let args = arguments(command, descriptor.command(command), args)?;
        self.require(Capability::CommandProtocol)?;
        if command == Command::SysRelease.name() {
            self.prepare_to_release()?;
        }
        let mut caller = lock(&self.caller);
        if let Some(worst_ms @ SLOW_MS..) =
            descriptor.command(command).and_then(|info| info.worst_ms)
        {
            self.deepen_buffers(Duration::from_millis(worst_ms.into()))?;
        }
        let sent = SystemTime::now();
        let mut reply = self.exchange(&mut caller, &descriptor, command, &args);
        // A lease can expire, and the contract does not say when.
        if caller.holds_lease
            && !self.is_released.load(Ordering::SeqCst)
            && reply
                .as_ref()
                .is_err_and(|error| error.is(ErrorToken::NotClaimed))
        {
            log::info!(
                "{}: the lease has lapsed; taking it again",
                self.identity.link
            );
            self.exchange(&mut caller, &descriptor, Command::SysClaim.name(), &[])?;
            reply = self.exchange(&mut caller, &descriptor, command, &args);
        }
        if let Ok(reply) = &reply {
            self.journal.note_command(command, &args, reply, sent);
        }
        match Command::from_name(command) {
            Some(Command::SysClaim) if reply.is_ok() => {
                caller.holds_lease = true;
                self.is_released.store(false, Ordering::SeqCst);
            }
            Some(Command::SysRelease) if reply.is_ok() => caller.holds_lease = false,
            _ => {}
        }
        reply
    }

    /// Lengthens the readers' buffers, since the thread that waits for a slow command may be theirs.
    fn deepen_buffers(&self, extra: Duration) -> Result<(), Error> {
        self.worker.once(move |session| {
            for drain in session.drains.iter().flatten() {
                drain.deepen(extra);
            }
            Ok(())
        })
    }

    fn exchange(
        &self,
        caller: &mut Caller,
        descriptor: &Descriptor,
        command: &str,
        args: &[(String, Value)],
    ) -> Result<Reply, Error> {
        let id = caller.next_id();
        write_request(
            &id,
            command,
            args.iter().map(|arg| arg.1),
            &mut [0; MAX_LINE_BYTES],
        )?;
        let as_json = |(name, value): &(String, Value)| match *value {
            Value::Integer(number) => (name.clone(), number.into()),
            Value::Text(text) => (name.clone(), text.into()),
        };
        let request = Request {
            id,
            name: command.into(),
            args: args.iter().map(as_json).collect(),
            token: Some(caller.token.clone()),
        };
        let declared = descriptor.command(command);
        // An undeclared command gets the deadline of one that declares no `worst_ms`.
        let deadline_ms = declared.unwrap_or(Command::SysHello.info()).deadline_ms();

        log::debug!("{}: sending `{command}`", self.identity.link);
        caller.is_in_step = false;
        let reply = self.await_reply(request, Duration::from_millis(deadline_ms.into()))?;
        caller.is_in_step = reply.contains_key("id");

        let bad_reply = |why| Error::BadReply {
            command: command.into(),
            why,
        };
        if let Some(token) = reply.get("err").and_then(Json::as_str) {
            return Err(Error::Refused(Refusal {
                command: command.into(),
                token: token.into(),
                retryable: descriptor.error(token).is_some_and(|error| error.retryable),
                reply,
            }));
        }
        match reply.get("rc").and_then(Json::as_i64) {
            Some(0) => {}
            Some(rc) => return Err(bad_reply(format!("it fails with rc {rc} but has no `err`"))),
            None => return Err(bad_reply("it has no `rc`".into())),
        }
        // A device that is older than the descriptor need not send every key that it declares.
        let binding = declared.filter(|_| self.identity.contract >= descriptor.version);
        let mut keys = binding.into_iter().flat_map(|info| info.returns.iter());
        match keys.find(|&key| !reply.contains_key(key)) {
            Some(key) => Err(bad_reply(format!("it has no `{key}`"))),
            None => Ok(reply),
        }
    }

    fn await_reply(&self, request: Request, deadline: Duration) -> Result<Reply, Error> {
        let command = request.name.clone();
        let mut is_sent = false;
        let outcome = self.worker.urgently(move |session, waited| {
            if !std::mem::replace(&mut is_sent, true) {
                session.link.send(&request)?;
            }
            let mut replies = 0;
            while let Some(reply) = session.link.receive()? {
                if request.is_answered_by(&reply) {
                    return Ok(Some(Ok(reply)));
                }
                // A flood of other replies must not keep the streams waiting.
                replies += 1;
                if replies == 64 {
                    break;
                }
            }
            Ok((waited > deadline).then(|| {
                let dropped = session.link.read_register(Register::ConsoleTxDrop);
                Err(dropped.is_ok_and(|bit| bit != 0))
            }))
        })?;
        outcome.map_err(|console_dropped| Error::NoReply {
            command,
            waited: deadline,
            console_dropped,
        })
    }
}

/// Names, orders, types and checks a command's arguments.
fn arguments<'a>(
    command: &str,
    declared: Option<&CommandInfo>,
    args: &[&'a str],
) -> Result<Vec<(String, Value<'a>)>, Error> {
    let split = |arg: &&'a str| match arg.split_once('=') {
        Some((name, value)) => (Some(name), value),
        None => (None, *arg),
    };
    let mut given: Vec<_> = args.iter().map(split).collect();
    let words = given.iter().map(|&(_, value)| Value::Text(value));
    write_request("0", command, words, &mut [0; MAX_LINE_BYTES])?;

    let Some(declared) = declared else {
        let guess = |(index, (name, text)): (usize, (Option<&str>, &'a str))| {
            // Leading zeros, as in hex digits, would not survive being a number.
            let number = text
                .parse()
                .ok()
                .filter(|number: &u64| number.to_string() == text);
            let name = name.map_or_else(|| format!("arg{index}"), String::from);
            (name, number.map_or(Value::Text(text), Value::Integer))
        };
        return Ok(given.into_iter().enumerate().map(guess).collect());
    };
    let refuse = |why: &dyn std::fmt::Display| Error::Argument(format!("`{command}`: {why}"));
    let mut checked = Vec::new();
    let mut left_out = None;
    for arg in declared.args.iter() {
        let find = |wanted| given.iter().position(|&(name, _)| name == wanted);
        match (find(Some(arg.name)).or_else(|| find(None)), left_out) {
            // The request line is positional, so it cannot skip an argument.
            (Some(_), Some(earlier)) => return Err(refuse(&ArgError::Missing(earlier))),
            (Some(index), None) => {
                let value = arg.check(Value::Text(given.remove(index).1));
                checked.push((arg.name.into(), value.map_err(|error| refuse(&error))?));
            }
            (None, _) if arg.optional => left_out = Some(arg),
            (None, _) => return Err(refuse(&ArgError::Missing(arg))),
        }
    }
    match given.first() {
        None => Ok(checked),
        Some((Some(name), _)) => Err(refuse(&format!("`{name}` is unknown or given twice"))),
        Some((None, _)) => Err(refuse(&ArgError::TooMany {
            most: declared.args.len(),
        })),
    }
}
