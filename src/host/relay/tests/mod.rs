//! The relay between a scripted host and a scripted executor.

mod interleaving;
mod openings;
mod rules;

use crate::{Action, Catalog, Relay, RelayEvent};
use serde_json::{Value, json};

fn catalog() -> Catalog {
    let levels = |names: &[&str]| names.iter().map(|name| json!({ "effort": name })).collect::<Value>();
    let models = json!({ "models": [
        { "slug": "gpt-large", "context_window": 1_000_000 },
        { "slug": "gpt-small", "context_window": 10_000, "default_reasoning_level": "medium",
          "supported_reasoning_levels": levels(&["low", "medium", "high"]) },
        { "slug": "gpt-hashed", "context_window": 10_000, "comp_hash": "1" },
        { "slug": "gpt-hashed-large", "context_window": 1_000_000, "comp_hash": "1" },
        { "slug": "gpt-alien", "context_window": 1_000_000, "comp_hash": "2" },
        { "slug": "claude-large", "context_window": 1_000_000, "effective_context_window_percent": 90 },
        { "slug": "other", "context_window": 1_000_000, "tokenizer_family": "not a word" },
        { "slug": "renamed", "context_window": 1_000_000, "tokenizer_family": "Anthropic" },
        { "slug": "claude-unknown" },
    ] });
    Catalog::from_json(format!("\u{feff}{models}\r\n")).unwrap()
}

/// Where the actions for one message lead.
#[derive(Debug, Default)]
struct Routed {
    to_executor: Vec<Value>,
    to_host: Vec<Value>,
    events: Vec<RelayEvent>,
}

fn route(actions: Vec<Action>, message: Value, is_from_host: bool) -> Routed {
    let mut routed = Routed::default();
    for action in actions {
        match action {
            Action::PassOn if is_from_host => routed.to_executor.push(message.clone()),
            Action::PassOn => routed.to_host.push(message.clone()),
            Action::ToExecutor(text) => routed.to_executor.push(serde_json::from_str(&text).unwrap()),
            Action::ToHost(text) => routed.to_host.push(serde_json::from_str(&text).unwrap()),
            Action::Log(event) => routed.events.push(event),
        }
    }
    routed
}

fn host(relay: &mut Relay, message: Value) -> Routed {
    route(relay.host_sent(message.to_string().as_bytes()), message, true)
}

fn executor(relay: &mut Relay, message: Value) -> Routed {
    route(relay.executor_sent(message.to_string().as_bytes()), message, false)
}

fn notification(chat: &str, method: &str, mut params: Value) -> Value {
    params["threadId"] = chat.into();
    json!({ "method": method, "params": params })
}

fn request(id: u64, chat: &str, method: &str, params: Value) -> Value {
    let mut request = notification(chat, method, params);
    request["id"] = id.into();
    request
}

fn usage(chat: &str, tokens: u64) -> Value {
    let counts = json!({ "last": { "totalTokens": tokens }, "total": { "totalTokens": 50_000_000 } });
    notification(chat, "thread/tokenUsage/updated", json!({ "tokenUsage": counts }))
}

fn turn(chat: &str, method: &str, id: &str, status: &str) -> Value {
    notification(chat, method, json!({ "turn": { "id": id, "status": status } }))
}

fn compaction(chat: &str, method: &str, turn: &str) -> Value {
    notification(chat, method, json!({ "turnId": turn, "item": { "type": "contextCompaction" } }))
}

fn open(relay: &mut Relay, chat: &str, method: &str, model: &str, level: Option<&str>) {
    host(relay, json!({ "id": 0, "method": method, "params": {} }));
    executor(
        relay,
        json!({ "id": 0, "result": { "thread": { "id": chat }, "model": model, "reasoningEffort": level } }),
    );
}

const CHAT: &str = "chat";

fn stock() -> Relay {
    Relay::new(catalog(), &[])
}

fn patched() -> Relay {
    Relay::new(catalog(), &["selected-model-compaction".into()])
}

fn with_chat(mut relay: Relay, model: &str, tokens: u64) -> Relay {
    open(&mut relay, CHAT, "thread/start", model, None);
    executor(&mut relay, usage(CHAT, tokens));
    relay
}

fn full_chat() -> Relay {
    with_chat(stock(), "gpt-large", 9000)
}

fn say(relay: &mut Relay, model: &str) -> Routed {
    host(relay, request(1, CHAT, "turn/start", json!({ "model": model, "input": ["hello"] })))
}

fn answer(relay: &mut Relay, asked: &Routed) -> Routed {
    executor(relay, json!({ "id": asked.to_executor[0]["id"], "result": {} }))
}

/// The methods sent to the executor, then the codes of the errors sent to the host.
fn outcome(routed: &Routed) -> String {
    let methods = routed.to_executor.iter().filter_map(|message| message["method"].as_str());
    let codes = routed.to_host.iter().filter_map(|message| message["error"]["data"]["code"].as_str());
    methods.chain(codes).collect::<Vec<_>>().join(" ")
}
