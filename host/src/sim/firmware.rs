//! The firmware: every published command, the lease and the unlock.

use std::time::Duration;

use ed25519_compact::{KeyPair, Seed, Signature};
use serde_json::{Value as Json, json};

use super::board::Board;
use super::pins::{Pins, set_slot};
use super::truth::mix;
use crate::command::Value;
use crate::contract::{BUILT_IN, Capability, Command, ErrorToken};
use crate::link::{Reply, Request};

const UNLOCK_IDLE: Duration = Duration::from_secs(300);
/// A lease can be taken over after this long without a write, a read of a stream or a command.
const LEASE_IDLE: Duration = Duration::from_secs(30);
/// Every published command is public, so this one exists to show that an unlock took.
const SERVICE_COMMAND: &str = "sim.tier";

/// Signs an unlock grant with the key that every simulated board trusts. The key is no secret.
pub fn sign_grant(grant: &[u8]) -> [u8; 64] {
    *key_pair().sk.sign(grant, None)
}

fn key_pair() -> KeyPair {
    KeyPair::from_seed(Seed::new(*b"libkdi simulator, not a real key"))
}

#[derive(Default)]
pub struct Firmware {
    pub pins: Pins,
    /// The timebase at the last `adio.dout`.
    pub driven_at: Option<u64>,
    pub dropped_output: bool,
    pub lease_holder: Option<String>,
    pub holder_seen: Duration,
    challenges: u64,
    nonce: Option<u32>,
    tier: Option<String>,
    last_command: Duration,
}

/// A reply, and when the firmware will have it ready.
pub struct Pending {
    pub reply: Reply,
    pub due: Duration,
    /// The console dropped its end.
    pub cut_short: bool,
}

/// A token, and the keys that go with it.
struct Denial(ErrorToken, Json);

impl From<ErrorToken> for Denial {
    fn from(token: ErrorToken) -> Self {
        Self(token, json!({}))
    }
}

/// A command's arguments, checked against its declaration and in its order.
struct Args<'a>(Vec<Value<'a>>);

impl<'a> Args<'a> {
    /// `by_name` is the udp and tcp form, where an integer must be a JSON number.
    fn check(command: Command, request: &'a Request, by_name: bool) -> Option<Self> {
        let (mut values, mut used) = (Vec::new(), 0);
        for (position, arg) in command.info().args.iter().enumerate() {
            let given = match by_name {
                true => request.args.iter().find(|(name, _)| name == arg.name),
                false => request.args.get(position),
            };
            used += usize::from(given.is_some());
            let value = match given {
                Some((_, Json::String(text))) => Value::Text(text),
                Some((_, other)) => Value::Integer(other.as_u64()?),
                None => Value::Integer(arg.default?),
            };
            values.push(
                arg.check(value)
                    .ok()
                    .filter(|typed| !by_name || *typed == value)?,
            );
        }
        (used == request.args.len()).then_some(Self(values))
    }

    fn number(&self, position: usize) -> u64 {
        match self.0[position] {
            Value::Integer(number) => number,
            Value::Text(_) => unreachable!("declared as an integer"),
        }
    }

    fn text(&self, position: usize) -> String {
        self.0[position].to_string()
    }
}

impl Board {
    /// Runs a command. The console has no lease, and takes arguments by position.
    pub fn execute(&mut self, request: &Request, on_console: bool) -> Pending {
        let mut reply = Reply::from_iter([("id".into(), request.id.clone().into())]);
        let fields = match self.dispatch(request, on_console) {
            Ok(returns) => {
                reply.insert("rc".into(), 0.into());
                returns
            }
            Err(Denial(token, details)) => {
                reply.extend([
                    ("rc".into(), (-1).into()),
                    ("err".into(), token.name().into()),
                ]);
                details
            }
        };
        reply.extend(fields.as_object().cloned().unwrap_or_default());
        if self.options.is_newer() {
            reply.insert("added_later".into(), json!({"by": ["a newer minor"]}));
        }
        self.advance(self.now);
        // Losing the lease's reply would only keep a host from opening the device.
        let command = Command::from_name(&request.name);
        let cut_short = self.options.console_drops > 0 && command != Some(Command::SysClaim);
        self.options.console_drops -= u32::from(cut_short);
        self.firmware.dropped_output |= cut_short;
        let due = match command {
            Some(Command::SysUnlock) => self.now.saturating_add(self.options.unlock),
            _ => self.now,
        };
        Pending {
            reply,
            due,
            cut_short,
        }
    }

    fn dispatch(&mut self, request: &Request, on_console: bool) -> Result<Json, Denial> {
        let idle = self.now - std::mem::replace(&mut self.firmware.last_command, self.now);
        self.firmware.tier.take_if(|_| idle >= UNLOCK_IDLE);
        if !self.is_ready() {
            return Err(ErrorToken::NotReady.into());
        }
        if request.name == SERVICE_COMMAND {
            let tier = self.firmware.tier.as_ref().ok_or(ErrorToken::TierLocked)?;
            return Ok(json!({"tier": tier}));
        }
        let has_lease = self.options.lease && !on_console;
        let command = Command::from_name(&request.name)
            .filter(|&command| self.implements(command, has_lease))
            .ok_or(ErrorToken::UnknownCmd)?;
        let args = Args::check(command, request, !on_console).ok_or(ErrorToken::BadArgs)?;
        let is_holder = request.token.is_some() && request.token == self.firmware.lease_holder;
        if is_holder {
            self.firmware.holder_seen = self.now;
        }
        let present = self.options.slots * u8::from(self.has_headstage_power());
        match command {
            Command::SysClaim => self.claim(request, is_holder),
            Command::SysRelease => {
                self.firmware.lease_holder.take_if(|_| is_holder);
                Ok(json!({"ok": true}))
            }
            _ if has_lease && !is_holder && !command.info().is_read_only() => {
                Err(ErrorToken::NotClaimed.into())
            }
            Command::SysChallenge => {
                self.firmware.challenges += 1;
                let nonce = mix(self.options.seed, self.firmware.challenges) as u32;
                self.firmware.nonce = Some(nonce);
                Ok(json!({"nonce": nonce, "dna": self.options.dna}))
            }
            Command::SysUnlock => (self.unlock(&args))
                .map_err(|why| Denial(ErrorToken::TierLocked, json!({"why": why}))),
            Command::SysHello => Ok(self.hello()),
            Command::IdBoards => Ok(self.boards(&args.text(0))),
            Command::PowerStatus => Ok(json!({"present": present, "reverify": true})),
            Command::PowerUp => Ok(json!({"ok": true, "present": present})),
            Command::AdioMode | Command::AdioFb | Command::AdioDout | Command::AdioAdc => {
                Ok(self.adio(command, &args)?)
            }
        }
    }

    fn implements(&self, command: Command, has_lease: bool) -> bool {
        use Command::*;
        let options = &self.options;
        options.has(Capability::CommandProtocol)
            && match command {
                SysClaim | SysRelease => has_lease,
                SysChallenge | SysUnlock | IdBoards | AdioFb | AdioDout if options.is_early() => {
                    false
                }
                AdioMode | AdioFb | AdioDout | AdioAdc => options.has(Capability::Adio),
                PowerStatus => options.has(Capability::SlotHealth),
                _ => true,
            }
    }

    fn claim(&mut self, request: &Request, is_holder: bool) -> Result<Json, Denial> {
        let token = request.token.clone().ok_or(ErrorToken::BadArgs)?;
        let firmware = &mut self.firmware;
        let left = LEASE_IDLE.saturating_sub(self.now - firmware.holder_seen);
        if firmware.lease_holder.is_some() && !left.is_zero() && !is_holder {
            return Err(Denial(
                ErrorToken::Busy,
                json!({"lapses_in_ms": left.as_millis() as u64}),
            ));
        }
        (firmware.lease_holder, firmware.holder_seen) = (Some(token), self.now);
        Ok(json!({"ok": true}))
    }

    fn unlock(&mut self, args: &Args) -> Result<Json, &'static str> {
        let (tier, nonce, dna) = (args.text(0), args.number(1), args.number(2));
        if u64::from(self.firmware.nonce.take().ok_or("no_challenge")?) != nonce {
            return Err("bad_nonce");
        }
        if dna != self.options.dna && dna != 0 {
            return Err("bad_dna");
        }
        let mut signature = [0; 64];
        hex::decode_to_slice(args.text(3), &mut signature).or(Err("bad_sig"))?;
        let grant = format!(r#"{{"dna":{dna},"nonce":{nonce},"tier":"{tier}"}}"#);
        (key_pair().pk.verify(grant, &Signature::new(signature))).or(Err("bad_sig"))?;
        Ok(json!({"ok": true, "tier": self.firmware.tier.insert(tier)}))
    }

    fn hello(&self) -> Json {
        let (version, sha) = (
            self.options.version.to_string(),
            format!("{:08x}", self.options.sha),
        );
        let mut hello = json!({
            "proto": 1, "cmdset": version, "kdi": version, "board_id": BUILT_IN.board_id,
            "fw": sha, "gw": sha,
        });
        if !self.options.is_early() {
            hello["tiers"] = "public,service,factory".into();
        }
        hello
    }

    fn boards(&self, segment: &str) -> Json {
        let serial = &self.options.serial;
        match segment
            .strip_prefix("slot")
            .and_then(|slot| slot.parse::<u8>().ok())
        {
            Some(slot) if self.options.slots >> slot & 1 == 0 => json!({"boards": []}),
            Some(slot) => json!({"boards": [{"addr": 0x51, "serial": format!("{serial}-{slot}")}]}),
            None => json!({"boards": [{"addr": 0x50, "serial": serial}]}),
        }
    }

    fn adio(&mut self, command: Command, args: &Args) -> Result<Json, ErrorToken> {
        let slot = args.number(0);
        let is_present = self.options.slots >> slot & 1 == 1;
        if command == Command::AdioDout {
            self.firmware.driven_at = self.timebase();
        }
        let pins = &mut self.firmware.pins;
        match command {
            Command::AdioDout if is_present || args.number(1) == 0 => {
                set_slot(&mut pins.driven_high, slot, args.number(1) as u16);
                let pads = pins.pads() >> (2 * slot) & 3;
                Ok(json!({"slot": slot, "dout": args.number(1), "din": pads}))
            }
            Command::AdioAdc => {
                let (channel, count) = (args.number(1), args.number(2));
                let line = 2 * slot + channel;
                let codes: Vec<u64> = (0..count).map(|index| 1000 + 100 * line + index).collect();
                let valid = vec![pins.converters >> line & 1 == 1; codes.len()];
                Ok(json!({"slot": slot, "ch": channel, "codes": codes, "valid": valid}))
            }
            _ if !is_present => Err(ErrorToken::NotPresent),
            Command::AdioFb => {
                set_slot(&mut pins.tied, slot, 3 * args.number(1) as u16);
                Ok(json!({"slot": slot, "fb": args.number(1)}))
            }
            _ => {
                let modes = [args.text(1), args.text(2)];
                let bits = |mode| u16::from(modes[0] == mode) | u16::from(modes[1] == mode) << 1;
                set_slot(&mut pins.inputs, slot, bits("in"));
                set_slot(&mut pins.outputs, slot, bits("out"));
                set_slot(&mut pins.converters, slot, bits("adc"));
                // The contract does not publish this word's layout.
                let word = bits("in") | bits("out") << 2 | bits("adc") << 4 | bits("dac") << 6;
                Ok(json!({"slot": slot, "ch_mode": word}))
            }
        }
    }
}
