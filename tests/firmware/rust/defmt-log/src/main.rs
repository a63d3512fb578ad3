//! `defmt-log FIRMWARE LOG` prints each message of a binary defmt log.

use std::error::Error;
use std::{env, fs};

use defmt_decoder::{DecodeError, Table};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = env::args_os().skip(1).collect();
    let [firmware, log] = paths.as_slice() else {
        return Err("usage: defmt-log FIRMWARE LOG".into());
    };
    let table = Table::parse(&fs::read(firmware)?)?.ok_or("the firmware does not use defmt")?;
    let mut decoder = table.new_stream_decoder();
    decoder.received(&fs::read(log)?);
    loop {
        match decoder.decode() {
            Ok(message) => println!("{}", message.display(false)),
            Err(DecodeError::UnexpectedEof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}
