//! What the mock's model answers. It records requests, and knows every form of compaction.

use hyper::http::request::Parts;
use serde_json::{Value, json};

pub(in crate::probe) const SUMMARY: &str = "PROBE-SUMMARY";
const MAX_REQUESTS: usize = 64;
pub(in crate::probe) const FEW_TOKENS: u64 = 100;
const SUMMARY_PROMPT: &str = "CONTEXT CHECKPOINT COMPACTION";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::probe) enum Kind {
    Turn,
    /// A summarising request, a `compaction_trigger` item, or `POST /responses/compact`.
    Compaction,
    /// A turn whose `context_management` has the server compact first.
    CompactingTurn,
}

#[derive(Clone)]
pub(in crate::probe) struct Request {
    pub(in crate::probe) kind: Kind,
    pub(in crate::probe) model: String,
    pub(in crate::probe) turn_id: Option<Value>,
    pub(in crate::probe) is_subagent: bool,
    /// The input items, as JSON text.
    pub(in crate::probe) input: String,
}

/// What the mock does next. A scenario changes it between turns.
#[derive(Default)]
pub(in crate::probe) struct Script {
    /// This model answers 503.
    pub(in crate::probe) down: Option<&'static str>,
    pub(in crate::probe) main: Agent,
    pub(in crate::probe) subagent: Agent,
    pub(in crate::probe) requests: Vec<Request>,
}

#[derive(Default)]
pub(in crate::probe) struct Agent {
    /// The answer to its next turn request.
    pub(in crate::probe) next: Option<Output>,
    /// The usage that it was last told, which is how long its chat counts as.
    tokens: u64,
}

/// What the model says, and the usage that it reports.
pub(in crate::probe) struct Output {
    pub(in crate::probe) item: Value,
    pub(in crate::probe) tokens: u64,
}

pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) content_type: &'static str,
    pub(super) body: String,
}

impl Reply {
    fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json", body: body.to_string() }
    }

    fn refusal(status: u16, why: &str) -> Self {
        Self::json(status, &json!({ "error": { "message": why } }))
    }

    fn stream(items: Vec<Value>, usage: &Value) -> Self {
        let mut events: Vec<Value> =
            items.into_iter().map(|item| json!({ "type": "response.output_item.done", "item": item })).collect();
        events.push(json!({ "type": "response.completed", "response": { "id": "probe", "usage": usage } }));
        let body = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        Self { status: 200, content_type: "text/event-stream", body }
    }
}

/// What a request asks for, and in which of the protocol's ways.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Turn,
    TurnPastThreshold,
    Summary,
    Trigger,
    Endpoint,
}

impl Form {
    /// `tokens` is how long the chat counts as.
    fn of(head: &Parts, body: &Value, tokens: u64) -> Self {
        let last = body["input"].as_array().and_then(|items| items.last()).unwrap_or(&Value::Null);
        let rules = body["context_management"].as_array().into_iter().flatten();
        let mut thresholds = rules.filter_map(|rule| rule["compact_threshold"].as_u64());
        if head.uri.path().ends_with("/responses/compact") {
            Self::Endpoint
        } else if last["type"] == "compaction_trigger" {
            Self::Trigger
        } else if metadata(head, body)["request_kind"] == "compaction" || last.to_string().contains(SUMMARY_PROMPT) {
            Self::Summary
        } else if thresholds.any(|threshold| tokens > threshold) {
            Self::TurnPastThreshold
        } else {
            Self::Turn
        }
    }

    fn kind(self) -> Kind {
        match self {
            Self::Turn => Kind::Turn,
            Self::TurnPastThreshold => Kind::CompactingTurn,
            Self::Summary | Self::Trigger | Self::Endpoint => Kind::Compaction,
        }
    }
}

pub(in crate::probe) fn message(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
}

pub(super) fn metadata(head: &Parts, body: &Value) -> Value {
    const NAME: &str = "x-codex-turn-metadata";
    let text = head
        .headers
        .get(NAME)
        .map(|value| value.as_bytes())
        .or_else(|| Some(body["client_metadata"][NAME].as_str()?.as_bytes()));
    text.and_then(|text| serde_json::from_slice(text).ok()).unwrap_or_default()
}

impl Script {
    pub(super) fn answer(&mut self, head: &Parts, body: &Value) -> Reply {
        let is_served = ["/responses", "/responses/compact"].iter().any(|path| head.uri.path().ends_with(path));
        let (true, Some(model)) = (is_served, body["model"].as_str()) else {
            return Reply::refusal(404, "the mock serves only the Responses API");
        };
        if self.requests.len() >= MAX_REQUESTS {
            return Reply::refusal(400, "too many requests for one turn");
        }
        let is_subagent = head.headers.contains_key("x-openai-subagent");
        let agent = if is_subagent { &mut self.subagent } else { &mut self.main };
        let form = Form::of(head, body, agent.tokens);
        self.requests.push(Request {
            kind: form.kind(),
            model: model.into(),
            turn_id: metadata(head, body).get("turn_id").cloned(),
            is_subagent,
            input: body["input"].to_string(),
        });
        if self.down == Some(model) {
            return Reply::refusal(503, "this model is down");
        }
        agent.reply(form)
    }
}

impl Agent {
    fn reply(&mut self, form: Form) -> Reply {
        let opaque = json!({ "type": "compaction", "encrypted_content": SUMMARY });
        let short = |item: Value| Output { item, tokens: FEW_TOKENS };
        let Output { item, tokens } = match form {
            Form::Endpoint | Form::Trigger => short(opaque.clone()),
            Form::Summary => short(message(SUMMARY)),
            Form::Turn | Form::TurnPastThreshold => self.next.take().unwrap_or_else(|| short(message("PROBE-REPLY"))),
        };
        self.tokens = tokens;
        let usage = json!({ "input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens });
        match form {
            Form::Endpoint => Reply::json(
                200,
                &json!({ "id": "probe", "object": "response.compaction", "output": [item], "usage": usage }),
            ),
            Form::TurnPastThreshold => Reply::stream(vec![opaque, item], &usage),
            Form::Turn | Form::Summary | Form::Trigger => Reply::stream(vec![item], &usage),
        }
    }
}

/// A turn's requests in words, for a message.
pub(in crate::probe) fn describe(requests: &[Request]) -> String {
    let word = |request: &Request| if request.kind == Kind::Turn { "turn" } else { "compaction" };
    crate::base::wording::list(
        requests.iter().take(8).map(|request| format!("{} with {}", word(request), request.model)),
    )
}
