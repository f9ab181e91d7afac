//! What follows the last field of OPN, ACK and BEG. A module that knows none of it still works.

use zeroize::Zeroizing;

use crate::alarm::AlarmCounts;
use crate::crypto::ecdsa::{POINT_LEN, VerifyingKey};
use crate::group::Grant;
use crate::proof::Credential;
use crate::wire::{
    Body, EXTENSION_ALARMS, EXTENSION_FEATURES, EXTENSION_GROUP, EXTENSION_PER_SITE_GROUP,
    EXTENSION_SIGNED_GROUP, FEATURE_ALARMS, FEATURE_BEG_REQUIRED, FEATURE_DATA_FOLLOWS,
    FEATURE_FRAGMENTS, FEATURE_NUMBERS, FEATURE_QUEUE_TIMES, FEATURE_TABLE_KEPT, FEATURES_OCTETS,
    Fields, GROUP_OCTETS,
};

#[derive(Default)]
pub(crate) struct Extensions {
    /// The sender can number its data messages.
    pub numbers: bool,
    /// OPN only: a data message is right behind it, so the answer should go with that one's.
    pub data_follows: bool,
    /// OPN only: BEG will carry something that the session needs.
    pub beg_required: bool,
    /// The sender takes data messages that state a queue time.
    pub queue_times: bool,
    /// The sender takes control messages in fragments.
    pub fragments: bool,
    /// ACK only: the OPN was a rekey, so `compact-delta` goes on with its tables.
    pub table_kept: bool,
    /// The sender has alarms.
    pub alarms: bool,
    /// From a site that has.
    pub alarm_counts: Option<AlarmCounts>,
    pub grant: Option<Grant>,
}

impl Extensions {
    pub fn append_to(&self, fields: &Body) -> Body {
        let counts = self.alarm_counts.map(|counts| counts.encode());
        // Room for all of it, so that growing leaves no copy of a key behind.
        let room = fields.len() + FEATURES_OCTETS + GROUP_OCTETS + POINT_LEN;
        let room = room + counts.as_ref().map_or(0, |counts| 2 + counts.len());
        let mut body = Zeroizing::new(Vec::with_capacity(room));
        body.extend_from_slice(fields);
        let features = (u8::from(self.numbers) * FEATURE_NUMBERS)
            | (u8::from(self.data_follows) * FEATURE_DATA_FOLLOWS)
            | (u8::from(self.beg_required) * FEATURE_BEG_REQUIRED)
            | (u8::from(self.queue_times) * FEATURE_QUEUE_TIMES)
            | (u8::from(self.fragments) * FEATURE_FRAGMENTS)
            | (u8::from(self.alarms) * FEATURE_ALARMS)
            | (u8::from(self.table_kept) * FEATURE_TABLE_KEPT);
        if features != 0 {
            body.extend([EXTENSION_FEATURES, 1, features]);
        }
        if let Some(counts) = counts {
            body.extend([EXTENSION_ALARMS, counts.len() as u8]);
            body.extend(counts);
        }
        if let Some(Grant { id, epoch_ms, secret, credential }) = &self.grant {
            let (kind, slot, key): (u8, &[u8], &[u8]) = match credential {
                None => (EXTENSION_GROUP, &[], &[]),
                Some(Credential::Slot { index, key }) => {
                    (EXTENSION_PER_SITE_GROUP, std::slice::from_ref(index), &**key)
                }
                Some(Credential::PublicKey(key)) => (EXTENSION_SIGNED_GROUP, &[], &key.point),
            };
            let [_, _, epoch @ ..] = epoch_ms.to_be_bytes();
            body.extend([kind, (GROUP_OCTETS - 2 + slot.len() + key.len()) as u8, *id]);
            body.extend([&epoch[..], &**secret, slot, key].into_iter().flatten());
        }
        body
    }

    /// Skips what it does not know, and stops at what is cut short.
    pub fn decode(fields: &mut Fields) -> Self {
        let mut extensions = Self::default();
        while let Some((kind, mut value)) = next(fields) {
            match kind {
                EXTENSION_FEATURES => {
                    let features = value.u8().unwrap_or_default();
                    extensions.numbers = features & FEATURE_NUMBERS != 0;
                    extensions.data_follows = features & FEATURE_DATA_FOLLOWS != 0;
                    extensions.beg_required = features & FEATURE_BEG_REQUIRED != 0;
                    extensions.queue_times = features & FEATURE_QUEUE_TIMES != 0;
                    extensions.fragments = features & FEATURE_FRAGMENTS != 0;
                    extensions.table_kept = features & FEATURE_TABLE_KEPT != 0;
                    extensions.alarms = features & FEATURE_ALARMS != 0;
                }
                EXTENSION_ALARMS => extensions.alarm_counts = AlarmCounts::decode(&mut value),
                EXTENSION_GROUP | EXTENSION_PER_SITE_GROUP | EXTENSION_SIGNED_GROUP => {
                    extensions.grant = grant(kind, &mut value);
                }
                _ => {}
            }
        }
        extensions
    }
}

fn next<'a>(fields: &mut Fields<'a>) -> Option<(u8, Fields<'a>)> {
    let [kind, len] = fields.array()?;
    let value;
    (value, fields.0) = fields.0.split_at_checked(len.into())?;
    Some((kind, Fields(value)))
}

fn grant(kind: u8, value: &mut Fields) -> Option<Grant> {
    let id = value.u8().filter(|&id| id != 0)?;
    let epoch_ms = value.array::<6>()?.iter().fold(0, |sum, &octet| (sum << 8) | u64::from(octet));
    let secret = value.secret().ok()?;
    let credential = match kind {
        EXTENSION_PER_SITE_GROUP => {
            Some(Credential::Slot { index: value.u8()?, key: value.secret().ok()? })
        }
        EXTENSION_SIGNED_GROUP => Some(Credential::PublicKey(VerifyingKey::new(value.array()?)?)),
        _ => None,
    };
    Some(Grant { id, epoch_ms, secret, credential })
}
