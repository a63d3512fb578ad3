//! A device's check of a request against the built-in table.

use super::{ArgType, Command, ErrorToken};
use crate::command::Value;

/// The most arguments that a published command takes.
pub const MAX_ARGS: usize = 4;

/// A request for a published command, with arguments that suit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct CheckedRequest {
    /// The command.
    pub command: Command,
    /// For each declared argument in order: an integer's value, or its default if it was left out;
    /// the index of an enum's word among its choices; and 0 for hex, which stays in the request.
    pub numbers: [u64; MAX_ARGS],
}

/// Checks a request's name and arguments. The error is the token to refuse it with: `unknown_cmd`
/// or `bad_args`.
pub fn check_request<'a>(
    name: &str,
    args: impl IntoIterator<Item = &'a str>,
) -> Result<CheckedRequest, ErrorToken> {
    let command = Command::from_name(name).ok_or(ErrorToken::UnknownCmd)?;
    let (mut words, mut numbers) = (args.into_iter(), [0; MAX_ARGS]);
    for (arg, number) in command.info().args.table().iter().zip(&mut numbers) {
        let found = match (words.next().map(|word| arg.check(word.into())), arg.kind) {
            (Some(Ok(Value::Integer(integer))), _) => Some(integer),
            (Some(Ok(Value::Text(word))), ArgType::Enum(choices)) => {
                let index = choices.table().iter().position(|&choice| choice == word);
                index.map(|index| index as u64)
            }
            (Some(Ok(Value::Text(_))), _) => Some(0),
            (Some(Err(_)), _) => None,
            (None, _) => arg.optional.then_some(arg.default.unwrap_or(0)),
        };
        *number = found.ok_or(ErrorToken::BadArgs)?;
    }
    match words.next() {
        Some(_) => Err(ErrorToken::BadArgs),
        None => Ok(CheckedRequest { command, numbers }),
    }
}

const _: () = {
    let mut index = 0;
    while index < Command::COUNT {
        assert!(Command::ALL[index].info().args.table().len() <= MAX_ARGS);
        index += 1;
    }
};
