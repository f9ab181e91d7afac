//! Promise 5: no key and counter pair is used twice, by any unit, in any of its lives.
//!
//! In CTR the keystream is the ciphertext xor the plaintext. Each of the sender's last frames is
//! tried as the plaintext: a wrong guess gives noise, which matches nothing. In suite 2 a repeat
//! shows as equal ciphertext, since polls repeat. A control message's keys come from its nonce.

use std::collections::{HashMap, VecDeque};

use sspp::{BLOCK_LEN, Suite};

use crate::wiretap::Message;
use crate::world::breach::{Checker, Verdict};
use crate::world::frames::{Form, Frame};
use crate::world::line::Line;

/// Of each block. The shortest payload has no more.
const SAMPLE_LEN: usize = 6;

pub struct Keystreams<'a> {
    line: &'a Line,
    /// The message and the block that each came from.
    seen: HashMap<[u8; SAMPLE_LEN], (u64, usize)>,
    serial: u64,
}

impl<'a> Keystreams<'a> {
    pub fn new(line: &'a Line) -> Self {
        Self { line, seen: HashMap::new(), serial: 0 }
    }

    pub fn samples(&self) -> u64 {
        self.seen.len() as u64
    }

    pub fn note_message(&mut self, message: &Message, recent: &VecDeque<Frame>) -> Verdict {
        self.serial += 1;
        let body = message.body();
        match (message.is_data(), self.line.suite) {
            (false, _) => self.note_blocks(message.nonce()),
            (true, Suite::Cleartext | Suite::DangerUnkeyed) => Ok(()),
            (true, Suite::Pe) => self.note_blocks(body),
            (true, suite) => {
                let forms = Form::all_in(suite, self.line.protocol);
                for mut guess in
                    recent.iter().flat_map(|f| forms.iter().map(|&form| f.payload(form)))
                {
                    if guess.len() == body.len() || !message.is_whole {
                        guess.truncate(body.len());
                        guess.iter_mut().zip(body).for_each(|(octet, sent)| *octet ^= sent);
                        self.note_blocks(&guess)?;
                    }
                }
                Ok(())
            }
        }
    }

    fn note_blocks(&mut self, blocks: &[u8]) -> Verdict {
        for (index, sample) in blocks.chunks(BLOCK_LEN).filter_map(<[u8]>::first_chunk).enumerate()
        {
            let here = (self.serial, index);
            let first = *self.seen.entry(*sample).or_insert(here);
            Checker::Keystream.require(
                first == here,
                format_args!("{sample:02x?} is in both {first:?} and {here:?} (message, block)"),
            )?;
        }
        Ok(())
    }
}
