//! Lists of chats, of which each executor knows only its part.

use super::{
    ClientId, ExecutorId, Router,
    message::{Call, Fields},
};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub(super) const LOADED_LIST: &str = "thread/loaded/list";

/// One page of the loaded chats. The SDK sorts them by name, and its cursor is the page's last name.
pub(super) struct Gathering {
    awaited: usize,
    limit: usize,
    names: BTreeSet<String>,
    has_more: bool,
    /// It is the answer only if no executor has given a page.
    failure: Option<String>,
    has_a_page: bool,
}

impl Router {
    /// It gives the other executors that must be asked too.
    pub(super) fn begin_gathering(
        &mut self,
        client: ClientId,
        first: ExecutorId,
        call: &Call,
        text: &str,
    ) -> Vec<ExecutorId> {
        let Some(known) = self.clients.get_mut(&client) else { return Vec::new() };
        let links =
            known.links.iter().filter(|(id, link)| **id != first && link.is_greeted && link.closed_at.is_none());
        let others: Vec<ExecutorId> = links.map(|(id, _)| *id).filter(|id| self.executors[id].is_open()).collect();
        if !others.is_empty() && !call.id.is_null() {
            let limit = Fields::of(text).inside("params").value("limit").as_u64();
            let gathering = Gathering {
                awaited: 1 + others.len(),
                limit: limit.map_or(usize::MAX, |limit| limit.max(1) as usize),
                names: BTreeSet::new(),
                has_more: false,
                failure: None,
                has_a_page: false,
            };
            known.gatherings.insert(call.id.to_string(), gathering);
        }
        others
    }

    pub(super) fn gather(&mut self, client: ClientId, call: &Call, reply: String) {
        let Some(known) = self.clients.get_mut(&client) else { return };
        let Some(mut gathering) = known.gatherings.remove(&call.id.to_string()) else {
            return self.tell(client, reply);
        };
        let result = Fields::of(&reply).value("result");
        match result["data"].as_array() {
            Some(names) => {
                gathering.names.extend(names.iter().filter_map(Value::as_str).map(String::from));
                gathering.has_more |= result["nextCursor"].is_string();
                gathering.has_a_page = true;
            }
            None => gathering.failure = Some(reply),
        }
        gathering.awaited -= 1;
        if gathering.awaited > 0 {
            known.gatherings.insert(call.id.to_string(), gathering);
            return;
        }
        let page: Vec<&String> = gathering.names.iter().take(gathering.limit).collect();
        let cursor = page.last().filter(|_| gathering.has_more || gathering.names.len() > page.len());
        let merged = json!({ "id": call.id, "result": { "data": page, "nextCursor": cursor } }).to_string();
        self.tell(client, gathering.failure.filter(|_| !gathering.has_a_page).unwrap_or(merged));
    }

    /// A reply to `thread/list`. Its executor takes the chats of the others for unloaded.
    pub(super) fn with_true_statuses(&self, executor: ExecutorId, reply: &Fields) -> String {
        let mut result = reply.value("result");
        for thread in result.get_mut("data").and_then(Value::as_array_mut).into_iter().flatten() {
            let Some(chat) = thread["id"].as_str() else { continue };
            if let Some(own) = self.executor_of(chat).filter(|own| *own != executor) {
                let running = self.executors[&own].running.get(chat).cloned();
                thread["status"] = running.unwrap_or_else(|| json!({ "type": "idle" }));
            }
        }
        reply.with("result", &result).to_string()
    }
}
