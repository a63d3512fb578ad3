//! The command channel: a request line pushed four bytes at a time, and a reply found among
//! whatever else the console prints.

use std::collections::VecDeque;
use std::mem;

use super::port::DataPort;
use crate::command::{ConsoleStatus, MAX_LINE_BYTES, RxWord, find_reply, rx_words, unpack_tx};
use crate::contract;
use crate::link::{LinkError, Reply, Request};

pub(super) struct Console {
    endpoints: contract::Console,
    id: String,
    unsent: VecDeque<RxWord>,
    /// The status is from a poll that no step has used yet.
    is_fresh: bool,
    words: Vec<u8>,
    text: Vec<u8>,
}

impl Console {
    pub(super) fn new(endpoints: contract::Console) -> Self {
        Self {
            endpoints,
            id: String::new(),
            unsent: VecDeque::new(),
            is_fresh: false,
            words: Vec::new(),
            text: Vec::new(),
        }
    }

    pub(super) fn note_poll(&mut self) {
        self.is_fresh = true;
    }

    pub(super) fn queue(&mut self, request: &Request) -> Result<(), LinkError> {
        let mut line = [0; MAX_LINE_BYTES];
        let length = request.write_line(&mut line)?;
        self.id.clone_from(&request.id);
        self.unsent = rx_words(&line[..length]).collect();
        Ok(())
    }

    /// Reads what the device has printed, then sends more of the request or looks for its reply.
    /// Each word sent takes two round trips, during which no stream is read.
    pub(super) fn step(
        &mut self,
        port: &DataPort,
        most_words: usize,
    ) -> Result<Option<Reply>, LinkError> {
        if !mem::take(&mut self.is_fresh) {
            return Ok(None);
        }
        let status = ConsoleStatus::from_register(port.wire_out(self.endpoints.status));
        self.read(port, status.tx_words)?;
        if !self.unsent.is_empty() {
            // Nothing printed before the whole request has gone can be its answer.
            self.text.clear();
            if status.tx_words < u16::MAX {
                self.push(port, status.rx_free.into(), most_words)?;
            }
            return Ok(None);
        }
        let scan = find_reply(&self.text, &self.id);
        let reply = scan
            .reply
            .and_then(|reply| serde_json::from_str(reply.body()).ok());
        self.text.drain(..scan.consumed);
        Ok(reply)
    }

    /// Pushes what the device has room for.
    fn push(&mut self, port: &DataPort, mut free: u32, most_words: usize) -> Result<(), LinkError> {
        for _ in 0..most_words {
            let Some(word) = self.unsent.pop_front_if(|word| word.count <= free) else {
                break;
            };
            free -= word.count;
            port.set_wire_in(self.endpoints.rx_data, word.data)?;
            port.set_wire_in(self.endpoints.rx_count, word.count)?;
            port.update_wire_ins()?;
            port.trigger(self.endpoints.rx_push)?;
        }
        Ok(())
    }

    fn read(&mut self, port: &DataPort, tx_words: u16) -> Result<(), LinkError> {
        if tx_words == 0 {
            return Ok(());
        }
        // The padding reads as words that carry nothing.
        let length = (usize::from(tx_words) * 4).next_multiple_of(port.alignment);
        self.words.resize(length, 0);
        let read = port.read_pipe(self.endpoints.tx_pipe, &mut self.words)?;
        let known = self.text.len();
        self.text.resize(known + read, 0);
        let written = unpack_tx(&self.words[..read], &mut self.text[known..]).written;
        self.text.truncate(known + written);
        Ok(())
    }
}
