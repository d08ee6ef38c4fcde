//! What is known of one client, and of its connection to each executor.

use super::{ExecutorId, Ticks, lists::Gathering, message::Call};
use crate::Relay;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

/// The notifications that tell when a turn, a subscription or a handle has ended.
const NEEDED: [&str; 6] = [
    "turn/started",
    "turn/completed",
    "thread/status/changed",
    "serverRequest/resolved",
    "process/exited",
    "account/login/completed",
];

#[derive(Default)]
pub(super) struct Client {
    pub(super) greeting: Greeting,
    pub(super) links: BTreeMap<ExecutorId, Link>,
    /// By the JSON of their requests' ids.
    pub(super) gatherings: HashMap<String, Gathering>,
    /// The count and the size of its calls that wait in the router.
    pub(super) waiting: (usize, usize),
    /// The notifications that it has opted out of, and that we need.
    pub(super) hidden: Vec<String>,
    /// Its links stay until the turns that it asked for have been granted.
    pub(super) has_left: bool,
}

/// How far its `initialize` has come. Each has that request's parameters.
#[derive(Default)]
pub(super) enum Greeting {
    #[default]
    None,
    Sent(Value),
    Accepted(Value),
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) relay: Option<Relay>,
    pub(super) is_greeted: bool,
    pub(super) closed_at: Option<Ticks>,
    /// The client's requests that have no reply yet, oldest first. It may use an id twice.
    pub(super) open: VecDeque<Call>,
    pub(super) subscribed: BTreeSet<String>,
    /// The turn that the client has last seen begin and not end, by its chat.
    pub(super) turns: BTreeMap<String, Value>,
    /// The executor's requests that are not resolved: their chats, by the JSON of the ids that the client saw.
    pub(super) questions: BTreeMap<String, String>,
    /// Processes, watches and the like, once for each request that has opened one or may.
    pub(super) handles: Vec<String>,
}

impl Client {
    /// Takes the parameters of its `initialize`. It gives those for executors, if they must differ.
    pub(super) fn begin_greeting(&mut self, mut params: Value) -> Option<Value> {
        self.hidden.clear();
        if let Some(Value::Array(unwanted)) = params.pointer_mut("/capabilities/optOutNotificationMethods") {
            let needed = unwanted.extract_if(.., |name| NEEDED.iter().any(|needed| name == needed));
            self.hidden.extend(needed.filter_map(|name| name.as_str().map(String::from)));
        }
        self.greeting = Greeting::Sent(params.clone());
        (!self.hidden.is_empty()).then_some(params)
    }

    pub(super) fn has_opted_out_of(&self, method: &str) -> bool {
        let Greeting::Accepted(params) = &self.greeting else { return false };
        let unwanted = params["capabilities"]["optOutNotificationMethods"].as_array();
        unwanted.is_some_and(|names| names.iter().any(|name| name == method))
            || self.hidden.iter().any(|name| name == method)
    }

    /// The executor on which the thing lives that `call` names.
    pub(super) fn executor_with_handle(&self, call: &Call) -> Option<ExecutorId> {
        let has_it = |link: &Link| {
            call.handle.as_ref().is_some_and(|handle| link.handles.contains(handle))
                || (!call.cancels.is_null() && link.awaits(&call.cancels))
        };
        self.links.iter().find(|(_, link)| has_it(link)).map(|(executor, _)| *executor)
    }
}

impl Link {
    pub(super) fn note_sent(&mut self, call: Call) {
        if opens_handle(&call.method) {
            self.handles.extend(call.handle.clone());
        }
        self.open.push_back(call);
    }

    pub(super) fn awaits(&self, id: &Value) -> bool {
        self.open.iter().any(|call| call.id == *id)
    }

    pub(super) fn take_open(&mut self, id: &Value) -> Option<Call> {
        self.open.remove(self.open.iter().position(|call| call.id == *id)?)
    }

    pub(super) fn release(&mut self, handle: &str) {
        if let Some(place) = self.handles.iter().position(|own| own == handle) {
            self.handles.swap_remove(place);
        }
    }

    pub(super) fn note_reply(&mut self, call: &Call, has_succeeded: bool) {
        let is_over = match &*call.method {
            "command/exec"
            | "fs/unwatch"
            | "fuzzyFileSearch/sessionStop"
            | "mcpServer/event/stream/stop"
            | "account/login/cancel" => true,
            method => opens_handle(method) && !has_succeeded,
        };
        if let Some(handle) = call.handle.as_ref().filter(|_| is_over) {
            self.release(handle);
        }
    }
}

fn opens_handle(method: &str) -> bool {
    matches!(
        method,
        "command/exec" | "process/spawn" | "fs/watch" | "fuzzyFileSearch/sessionStart" | "mcpServer/event/stream/start"
    )
}
