//! A field unit's half: it answers each order, and a repeated one the same way.

use sspp::orders::{KeyChoice, Mail};
use sspp::{Address, CryptoError, Endpoint, Instant};

use super::text::{FarStatus, Order, Report};
use super::{Duty, STORAGE_GRACE, Tasks};
use crate::keys::{Done, KeyOutcome, Work};

struct Owed {
    master: Address,
    order: Option<Order>,
    report: Report,
    from: Instant,
}

#[derive(Default)]
pub(super) struct Obeyer {
    /// The order that the keeper is working on, and its ticket.
    at_work: Option<(Order, u64)>,
    /// The last that it finished.
    finished: Option<(Order, Report)>,
    owed: Option<Owed>,
}

impl Obeyer {
    pub fn take_order(
        &mut self,
        mail: &Mail,
        status: Option<FarStatus>,
        (tasks, endpoint): (&mut Tasks, &mut Endpoint),
        now: Instant,
    ) {
        let (master, order) = (mail.peer, Order::decode(&mail.text));
        let mut work_on = |order, work| match self.finished {
            Some((finished, report)) if finished == order => report,
            _ if self.at_work.is_some() => Report::Pending,
            _ => {
                if order != Order::Commit {
                    endpoint.set_next_key(master, None);
                }
                (self.at_work, self.finished) = (Some((order, tasks.push(master, work))), None);
                Report::Pending
            }
        };
        let report = match (order, mail.key) {
            (Some(Order::Ping), KeyChoice::Current) => Report::Pong,
            (Some(Order::Status), KeyChoice::Current) => {
                status.map_or(Report::Unknown, Report::Status)
            }
            (Some(order @ Order::Propose(proposal)), KeyChoice::Current) => {
                work_on(order, Work::Offer(proposal))
            }
            (Some(Order::Commit), KeyChoice::Next) => work_on(Order::Commit, Work::Commit),
            (Some(Order::Commit), KeyChoice::Current) => Report::Committed,
            _ => Report::Unknown,
        };
        let from = if report == Report::Pending { now + STORAGE_GRACE } else { now };
        self.owed = Some(Owed { master, order, report, from });
    }

    pub fn take_outcome(&mut self, outcome: KeyOutcome, endpoint: &mut Endpoint, now: Instant) {
        let KeyOutcome { task, result, .. } = outcome;
        let report = match result {
            Ok(Done::Offered { share, next }) => {
                endpoint.set_next_key(task.peer, Some(next));
                Report::Offer(share)
            }
            Ok(Done::Committed) => {
                endpoint.promote_next_key(task.peer);
                Report::Committed
            }
            Ok(_) => return,
            Err(fault) => Report::Failed(fault),
        };
        let Some((order, _)) = self.at_work.take_if(|(_, ticket)| *ticket == task.ticket) else {
            return;
        };
        self.finished = Some((order, report));
        if let Some(owed) = self.owed.as_mut().filter(|owed| owed.order == Some(order)) {
            (owed.report, owed.from) = (report, now);
        }
    }

    pub fn duty(&self) -> Option<Duty> {
        self.owed.as_ref().map(|owed| Duty {
            peer: owed.master,
            control: None,
            from: owed.from,
            may_store: false,
        })
    }

    pub fn write(
        &mut self,
        endpoint: &mut Endpoint,
        line: &mut Vec<u8>,
    ) -> Result<(), CryptoError> {
        let Some(Owed { master, report, .. }) = self.owed.take() else { return Ok(()) };
        endpoint.send_report(master, &report.encode(), line).map(drop)
    }

    pub fn drop_report(&mut self) {
        self.owed = None;
    }
}
