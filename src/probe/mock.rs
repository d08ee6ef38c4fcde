//! A loopback stand-in for the Responses API. It records requests and answers every form of compaction.

use super::transcript::Transcript;
use crate::base::mutex::locked;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Response,
    body::{Bytes, Incoming},
    server::conn::http1,
};
use serde_json::{Value, json};
use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    thread,
};
use tokio::sync::oneshot;

pub(super) const SUMMARY: &str = "PROBE-SUMMARY";
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_REQUESTS: usize = 64;
const FEW_TOKENS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Turn,
    /// A summarising request, a `compaction_trigger` item, or `POST /responses/compact`.
    Compaction,
    /// A turn whose `context_management` has the server compact first.
    CompactingTurn,
}

#[derive(Clone)]
pub(super) struct Request {
    pub(super) kind: Kind,
    pub(super) model: String,
    pub(super) turn_id: Option<Value>,
    pub(super) is_subagent: bool,
    /// The input items, as JSON text.
    pub(super) input: String,
}

/// What the mock does next. A scenario changes it between turns.
#[derive(Default)]
pub(super) struct Script {
    /// This model answers 503.
    pub(super) down: Option<&'static str>,
    /// The item and the usage for the next turn request of the main agent, and of a sub-agent.
    pub(super) next: [Option<(Value, u64)>; 2],
    pub(super) requests: Vec<Request>,
    /// The usage that each was last told, which is how long the chat counts as.
    tokens: [u64; 2],
}

pub(super) struct Mock {
    pub(super) address: SocketAddr,
    script: Arc<Mutex<Script>>,
    _stop: oneshot::Sender<()>,
}

pub(super) fn message(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
}

impl Mock {
    pub(super) fn start(transcript: &Transcript) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let (stop, stopped) = oneshot::channel();
        let mock = Self { address: listener.local_addr()?, script: Arc::default(), _stop: stop };
        let shared = (mock.script.clone(), transcript.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = shared.clone();
                let service =
                    hyper::service::service_fn(move |request| serve(request, shared.0.clone(), shared.1.clone()));
                tokio::spawn(
                    http1::Builder::new()
                        .half_close(true)
                        .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
                );
            }
        });
        thread::Builder::new().spawn(move || runtime.block_on(stopped))?;
        Ok(mock)
    }

    pub(super) fn script(&self) -> MutexGuard<'_, Script> {
        locked(&self.script)
    }

    /// The requests since the last call.
    pub(super) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.script().requests)
    }
}

async fn serve(
    request: hyper::Request<Incoming>,
    script: Arc<Mutex<Script>>,
    transcript: Transcript,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let bytes = Limited::new(body, MAX_BODY_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let (status, content_type, reply) = locked(&script).answer(&head, &body);
    transcript.add("sdk to mock", json!({ "path": head.uri.path(), "model": body["model"], "input": body["input"], "metadata": metadata(&head, &body) }));
    transcript.add("mock", json!({ "status": status, "body": reply }));
    Response::builder().status(status).header("content-type", content_type).body(reply.into())
}

fn metadata(head: &hyper::http::request::Parts, body: &Value) -> Value {
    const NAME: &str = "x-codex-turn-metadata";
    let text = head
        .headers
        .get(NAME)
        .map(|value| value.as_bytes())
        .or_else(|| Some(body["client_metadata"][NAME].as_str()?.as_bytes()));
    text.and_then(|text| serde_json::from_slice(text).ok()).unwrap_or_default()
}

impl Script {
    fn answer(&mut self, head: &hyper::http::request::Parts, body: &Value) -> (u16, &'static str, String) {
        let refusal =
            |status: u16, why: &str| (status, "application/json", json!({ "error": { "message": why } }).to_string());
        let is_endpoint = head.uri.path().ends_with("/responses/compact");
        let Some(model) = body["model"].as_str().filter(|_| is_endpoint || head.uri.path().ends_with("/responses"))
        else {
            return refusal(404, "the mock serves only the Responses API");
        };
        if self.requests.len() >= MAX_REQUESTS {
            return refusal(400, "too many requests for one turn");
        }
        let metadata = metadata(head, body);
        let is_subagent = head.headers.contains_key("x-openai-subagent");
        let agent = usize::from(is_subagent);
        let last = body["input"].as_array().and_then(|items| items.last()).unwrap_or(&Value::Null);
        let is_trigger = last["type"] == "compaction_trigger";
        let asks_for_summary =
            metadata["request_kind"] == "compaction" || last.to_string().contains("CONTEXT CHECKPOINT COMPACTION");
        let mut thresholds = body["context_management"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|rule| rule["compact_threshold"].as_u64());
        let kind = if is_endpoint || is_trigger || asks_for_summary {
            Kind::Compaction
        } else if thresholds.any(|threshold| self.tokens[agent] > threshold) {
            Kind::CompactingTurn
        } else {
            Kind::Turn
        };
        self.requests.push(Request {
            kind,
            model: model.into(),
            turn_id: metadata.get("turn_id").cloned(),
            is_subagent,
            input: body["input"].to_string(),
        });
        if self.down == Some(model) {
            return refusal(503, "this model is down");
        }

        let opaque = json!({ "type": "compaction", "encrypted_content": SUMMARY });
        let (item, tokens) = match kind {
            Kind::Compaction => (if is_endpoint || is_trigger { opaque.clone() } else { message(SUMMARY) }, FEW_TOKENS),
            _ => self.next[agent].take().unwrap_or_else(|| (message("PROBE-REPLY"), FEW_TOKENS)),
        };
        self.tokens[agent] = tokens;
        let usage = json!({ "input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens });
        if is_endpoint {
            return (
                200,
                "application/json",
                json!({ "id": "probe", "object": "response.compaction", "output": [item], "usage": usage }).to_string(),
            );
        }
        let items = (kind == Kind::CompactingTurn).then_some(opaque).into_iter().chain([item]);
        let events = items.map(|item| json!({ "type": "response.output_item.done", "item": item }));
        let events =
            events.chain([json!({ "type": "response.completed", "response": { "id": "probe", "usage": usage } })]);
        (200, "text/event-stream", events.map(|event| format!("data: {event}\n\n")).collect())
    }
}

/// A turn's requests in words, for a message.
pub(super) fn describe(requests: &[Request]) -> String {
    let word = |request: &Request| if request.kind == Kind::Turn { "turn" } else { "compaction" };
    crate::base::wording::list(
        requests.iter().take(8).map(|request| format!("{} with {}", word(request), request.model)),
    )
}
