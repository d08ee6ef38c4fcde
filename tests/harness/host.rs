//! A host with shared executors, which run `listener.c`.

use super::World;
use gateway_install::{Code, Event, Executors, Expect, Launch, Lease, Lookup, Registry, Sharing, Store};
use serde_json::Value;
use std::{
    io::Read,
    os::unix::net::UnixStream,
    sync::{Mutex, mpsc},
    time::Duration,
};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn adopt_listener(world: &World, revision: &str) -> Value {
    adopt_listener_that(world, revision, "")
}

pub fn adopt_listener_that(world: &World, revision: &str, mode: &str) -> Value {
    let defines = format!("#define REVISION \"{revision}\"\n#define MODE \"{mode}\"\n");
    world.adopt_c(revision, &(defines + include_str!("listener.c")))
}

pub struct Host {
    pub executors: Executors,
    events: Mutex<mpsc::Receiver<Event>>,
}

impl Host {
    pub fn new(world: &World, mode: &str) -> Self {
        Self::with(world, Launch::new().args(["{socket}", mode]), |sharing| sharing)
    }

    pub fn with(world: &World, launch: Launch, adjust: impl FnOnce(Sharing) -> Sharing) -> Self {
        let (tell, events) = mpsc::channel();
        let sharing = Sharing::new(Expect::new(), launch)
            .watch_interval(Duration::from_millis(10))
            .start_timeout(PATIENCE)
            .stop_timeout(Duration::from_millis(200))
            .settle_time(Duration::ZERO)
            .on_event(move |event| _ = tell.send(event));
        let registry = Registry::new(Store::new(world.path("store")));
        Self { executors: Executors::new(registry, adjust(sharing)).unwrap(), events: events.into() }
    }

    pub fn lease(&self, chat: &str) -> Lease {
        let Lookup::Verified(lease) = self.executors.lease(chat).unwrap() else { panic!("absent") };
        lease
    }

    /// The revision that the chat's executor tells.
    pub fn ask(&self, chat: &str) -> String {
        answer(&self.lease(chat))
    }

    pub fn refusal(&self, chat: &str) -> Code {
        self.executors.lease(chat).unwrap_err().code()
    }

    /// Passes over events until one has that name.
    pub fn wait_for(&self, name: &str) -> Value {
        let events = self.events.lock().unwrap();
        let next = || Some(serde_json::json!(events.recv_timeout(PATIENCE).expect(name)));
        std::iter::from_fn(next).find(|event| event["event"] == name).unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.executors.close();
    }
}

pub fn answer(lease: &Lease) -> String {
    let mut said = String::new();
    UnixStream::connect(lease.socket()).unwrap().read_to_string(&mut said).unwrap();
    said
}
