//! A field unit's server: it answers each request, and a repeated one the same way.

use sspp::management::KeyChoice;
use sspp::{Address, CryptoError, Endpoint, Instant};

use super::tasks::{STORAGE_GRACE, Tasks};
use super::text::{FarStatus, Request, Response};
use crate::engine::change::{Change, Verdict};
use crate::engine::inventory::FarInventory;
use crate::engine::line::ManagementMessage;
use crate::keys::{Done, KeyOutcome, Work};

struct Owed {
    master: Address,
    request: Option<Request>,
    response: Response,
    from: Instant,
    /// It goes to the outbox, and needs no turn for that.
    is_fragmented: bool,
}

#[derive(Default)]
pub struct Server {
    /// The request that the keeper is working on, whose that is, and its ticket.
    at_work: Option<((Address, Request), u64)>,
    /// The last that it finished, and whose that was.
    finished: Option<((Address, Request), Response)>,
    owed: Option<Owed>,
}

impl Server {
    pub fn take_request(
        &mut self,
        (master, key): (Address, KeyChoice),
        (status, inventory): (FarStatus, FarInventory),
        tasks: &mut Tasks,
        endpoint: &mut Endpoint,
        now: Instant,
    ) {
        let request = Request::decode(endpoint.payload());
        let mut work_on = |request, work| match self.finished {
            Some((finished, response)) if finished == (master, request) => response,
            _ if self.at_work.is_some() => Response::Pending,
            _ => {
                if matches!(request, Request::Propose(_)) {
                    endpoint.set_next_key(master, None);
                }
                (self.at_work, self.finished) =
                    (Some(((master, request), tasks.push(master, work))), None);
                Response::Pending
            }
        };
        let response = match (request, key) {
            (Some(Request::Ping), KeyChoice::Current) => Response::Pong,
            (Some(Request::Status), KeyChoice::Current) => Response::Status(status),
            (Some(Request::Inventory), KeyChoice::Current) => Response::Inventory(inventory),
            (Some(request @ Request::Propose(proposal)), KeyChoice::Current) => {
                work_on(request, Work::Offer(proposal))
            }
            (Some(Request::Commit), KeyChoice::Next) => work_on(Request::Commit, Work::Commit),
            (Some(Request::Commit), KeyChoice::Current) => Response::Committed,
            (Some(request @ Request::Enrol(enrolment)), KeyChoice::Current) => {
                work_on(request, Work::Enrol(enrolment))
            }
            (Some(Request::Revoke), KeyChoice::Current) => work_on(Request::Revoke, Work::Revoke),
            (Some(Request::Change(_)), KeyChoice::Current) => Response::Pending,
            _ => Response::Unknown,
        };
        let from = if response == Response::Pending { now + STORAGE_GRACE } else { now };
        self.owed = Some(Owed { master, request, response, from, is_fragmented: false });
    }

    /// The request that has just been taken, if it is for a change of settings.
    pub fn asked_change(&self) -> Option<Change> {
        match self.owed.as_ref().filter(|owed| owed.response == Response::Pending)?.request? {
            Request::Change(change) => Some(change),
            _ => None,
        }
    }

    /// `verdict` is asked for only if its response is still owed.
    pub fn answer_change(
        &mut self,
        change: Change,
        verdict: impl FnOnce() -> Option<Verdict>,
        now: Instant,
    ) {
        let verdict = (self.asked_change() == Some(change)).then(verdict).flatten();
        if let Some((owed, verdict)) = self.owed.as_mut().zip(verdict) {
            (owed.response, owed.from) = (Response::Changed(verdict), now);
        }
    }

    pub fn owes_response(&self) -> bool {
        self.owed.is_some()
    }

    /// These master units' keys have changed.
    pub fn forget(&mut self, masters: &[Address]) {
        self.finished.take_if(|_| !masters.is_empty());
        self.owed.take_if(|owed| masters.contains(&owed.master));
        self.at_work.take_if(|((master, _), _)| masters.contains(master));
    }

    /// Of the request that has just been taken.
    pub fn set_fragmented(&mut self, is_fragmented: bool) {
        self.owed.iter_mut().for_each(|owed| owed.is_fragmented = is_fragmented);
    }

    /// When a response is to go to the outbox.
    pub fn spread_at(&self) -> Option<Instant> {
        self.owed.as_ref().filter(|owed| owed.is_fragmented).map(|owed| owed.from)
    }

    pub fn take_outcome(&mut self, outcome: KeyOutcome, endpoint: &mut Endpoint, now: Instant) {
        let KeyOutcome { task, result, .. } = outcome;
        let response = match result {
            Ok(Done::Offered { share, next }) => {
                endpoint.set_next_key(task.peer, Some(next));
                Response::Offer(share)
            }
            Ok(Done::Committed) => {
                endpoint.promote_next_key(task.peer);
                Response::Committed
            }
            Ok(Done::OtherMaster { enrolled, .. }) => {
                enrolled.map_or(Response::Revoked, Response::Enrolled)
            }
            Ok(_) => return,
            Err(fault) => Response::Failed(fault),
        };
        let Some(((_, request), _)) = self.at_work.take_if(|(_, ticket)| *ticket == task.ticket)
        else {
            return;
        };
        self.finished = Some(((task.peer, request), response));
        let is_for_it =
            |owed: &&mut Owed| (owed.master, owed.request) == (task.peer, Some(request));
        if let Some(owed) = self.owed.as_mut().filter(is_for_it) {
            (owed.response, owed.from) = (response, now);
        }
    }

    pub fn next_message(&self) -> Option<ManagementMessage> {
        self.owed.as_ref().filter(|owed| !owed.is_fragmented).map(|owed| ManagementMessage {
            peer: owed.master,
            control: None,
            from: owed.from,
            storage_time: Default::default(),
            is_probe: false,
        })
    }

    pub fn write(
        &mut self,
        endpoint: &mut Endpoint,
        now: Instant,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        let Some(Owed { master, response, .. }) = self.owed.take() else { return Ok(()) };
        endpoint.send_response(master, &response.encode(), now, line).map(drop)
    }

    /// Its turn has passed.
    pub fn drop_response(&mut self) {
        self.owed.take_if(|owed| !owed.is_fragmented);
    }
}
