//! Counts the frames that reach a device with a gap that Modbus RTU forbids.

use std::time::Duration;

use sspp::Instant;
use sspp_appliance::serial::SerialFormat;

pub(super) struct Gaps {
    /// From one stop bit to the next: a character, and a silence of 1.5.
    max_spacing: Duration,
    /// Of the request's latest octet and the response's, in this poll.
    heard_at: [Option<Instant>; 2],
    has_gap: [bool; 2],
    pub frames: usize,
}

impl Gaps {
    pub fn new(format: SerialFormat) -> Self {
        let max_spacing = format.character_time() * 5 / 2;
        Self { max_spacing, heard_at: [None; 2], has_gap: [false; 2], frames: 0 }
    }

    pub fn begin_poll(&mut self) {
        (self.heard_at, self.has_gap) = Default::default();
    }

    /// However long a silence is, it counts: the rest of the frame has come after it.
    pub fn hear(&mut self, is_response: bool, at: Instant) {
        let frame = usize::from(is_response);
        let spacing = self.heard_at[frame].replace(at).map(|previous| at.since(previous));
        if spacing > Some(self.max_spacing) && !self.has_gap[frame] {
            self.has_gap[frame] = true;
            self.frames += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_counts_once_if_any_silence_in_it_is_over_the_limit() {
        let format = SerialFormat::new_8n1(1200);
        let (mut gaps, mut now) = (Gaps::new(format), Instant::ORIGIN);
        let counts = [[9.0, 0.0, 1.4], [9.0, 1.6, 1.6], [9.0, 0.0, 100.0]].map(|silences| {
            gaps.begin_poll();
            for silence in silences {
                now = now + format.character_time().mul_f64(1.0 + silence);
                gaps.hear(true, now);
            }
            gaps.frames
        });
        assert_eq!(counts, [0, 1, 2]);
    }
}
