//! The executors that the router knows. One lease on each keeps the pool from stopping it.

use super::server::{Mailbox, News};
use crate::{
    Code, Error, Executors, Lease, Lookup, Result,
    host::router::{Description, ExecutorId, Router, Standing, Ticket},
};
use std::{collections::BTreeMap, path::Path};

pub(super) struct Staff {
    pool: Executors,
    leases: BTreeMap<ExecutorId, Lease>,
    next_id: ExecutorId,
    mailbox: Mailbox,
}

impl Staff {
    pub(super) fn new(pool: Executors, mailbox: Mailbox) -> Self {
        Self { pool, leases: BTreeMap::new(), next_id: 0, mailbox }
    }

    pub(super) fn place(&self, ticket: Ticket) {
        let mailbox = self.mailbox.clone();
        self.pool.lease_for_a_new_chat(move |answer| mailbox.post(News::Placed(ticket, answer)));
    }

    pub(super) fn on_placed(&mut self, router: &mut Router, ticket: Ticket, answer: Result<Lookup<Lease>>) {
        let executor = answer.and_then(|found| match found {
            Lookup::Verified(lease) => Ok(self.enrol(router, lease)),
            Lookup::Absent => Err(Error::new(Code::Absent, "nothing is installed")),
        });
        router.placed(ticket, executor);
    }

    fn enrol(&mut self, router: &mut Router, lease: Lease) -> ExecutorId {
        if let Some((id, _)) = self.leases.iter().find(|(_, known)| known.socket() == lease.socket()) {
            return *id;
        }
        let id = self.next_id;
        self.next_id += 1;
        let artifact = lease.generation().artifact();
        let description = Description {
            generation: lease.generation().id().to_string(),
            sdk_rev: artifact.sdk_rev().into(),
            sha256: artifact.sha256().to_string(),
            capabilities: artifact.capabilities().into(),
            pid: lease.pid(),
        };
        router.started(id, description);
        self.leases.insert(id, lease);
        id
    }

    pub(super) fn standing(&self, id: ExecutorId) -> Standing {
        match self.leases.get(&id).filter(|lease| !lease.is_void()) {
            None => Standing::Gone,
            Some(lease) if lease.is_revoked() => Standing::Revoked,
            Some(lease) if lease.is_draining() => Standing::Draining,
            Some(_) => Standing::Serving,
        }
    }

    pub(super) fn report_to(&mut self, router: &mut Router) {
        for id in self.leases.keys().copied().collect::<Vec<_>>() {
            let standing = self.standing(id);
            router.set_standing(id, standing);
            if standing == Standing::Gone {
                self.leases.remove(&id);
            }
        }
    }

    pub(super) fn socket(&self, id: ExecutorId) -> Option<&Path> {
        self.leases.get(&id).map(Lease::socket)
    }

    pub(super) fn stop(&self, id: ExecutorId) {
        if let Some(lease) = self.leases.get(&id) {
            self.pool.stop(lease.pid());
        }
    }
}

impl Drop for Staff {
    /// Those that are left have no work, or the operator has said not to wait for it.
    fn drop(&mut self) {
        self.pool.close_at_once();
    }
}
