//! A request of the host's, with its own text. The order of keys can matter, as in an output schema.

use super::{Action, chat::Selection, methods::Kind};
use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;

/// With this parameter, a host asks for a compaction that the tokenizer guard expects to fail.
pub(super) const ANYWAY: &str = "compactAnyway";

type Fields<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Debug)]
pub(super) struct Request {
    value: Value,
    text: String,
    pub(super) course: Course,
    pub(super) compacts_anyway: bool,
}

/// What has happened to a request so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Course {
    /// It is the message that the caller has just given.
    AsItCame,
    Rewritten,
    Held,
}

impl Request {
    /// `None` for what the SDK can't take for a request with parameters either.
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let text = str::from_utf8(message).ok()?.trim_end();
        let value = serde_json::from_str(text).ok().filter(|value: &Value| value["params"].is_object())?;
        let mut request = Self { value, text: text.into(), course: Course::AsItCame, compacts_anyway: false };
        if let Some(wish) = request.params().get(ANYWAY) {
            request.compacts_anyway = *wish == true;
            request.set_param(ANYWAY, None);
        }
        Some(request)
    }

    pub(super) fn id(&self) -> &Value {
        &self.value["id"]
    }

    pub(super) fn method(&self) -> &str {
        self.value["method"].as_str().unwrap_or_default()
    }

    pub(super) fn params(&self) -> &Value {
        &self.value["params"]
    }

    pub(super) fn chat(&self) -> &str {
        self.params()["threadId"].as_str().unwrap_or_default()
    }

    pub(super) fn kind(&self) -> Kind {
        Kind::of_request(self.method(), |name| self.params()[name].clone()).unwrap_or(Kind::InOrder)
    }

    /// In other requests, `model` means something else.
    pub(super) fn can_select(&self) -> bool {
        self.method() == "turn/start" || matches!(self.kind(), Kind::Selection | Kind::SelectionForTurn)
    }

    /// The model and the level that it names. The level's inner `None` names the model's default.
    fn named(&self) -> (Option<&str>, Option<Option<&str>>) {
        let params = self.params();
        // A collaboration mode replaces both.
        match &params["collaborationMode"]["settings"] {
            _ if !self.can_select() => (None, None),
            Value::Null => (params["model"].as_str(), params["effort"].as_str().map(Some)),
            mode => (mode["model"].as_str(), Some(mode["reasoning_effort"].as_str())),
        }
    }

    pub(super) fn names_level(&self) -> bool {
        self.named().1.is_some()
    }

    pub(super) fn selection_over(&self, earlier: &Selection) -> Selection {
        let (model, level) = self.named();
        Selection {
            model: model.unwrap_or(&earlier.model).into(),
            level: level.unwrap_or(earlier.level.as_deref()).map(Into::into),
        }
    }

    /// `None` removes it. The other parameters keep their text.
    pub(super) fn set_param(&mut self, name: &str, value: Option<Value>) {
        const PARSED: &str = "it was parsed as an object before";
        let raw = value.as_ref().map(|value| serde_json::value::to_raw_value(value).expect("it is JSON"));
        let mut fields: Fields = serde_json::from_str(&self.text).expect(PARSED);
        let mut params: Fields = serde_json::from_str(fields["params"].get()).expect(PARSED);
        params.remove(name);
        params.extend(raw.as_deref().map(|raw| (name.into(), raw)));
        let params = serde_json::value::to_raw_value(&params).expect("it is JSON");
        fields.insert("params".into(), &params);
        self.text = serde_json::to_string(&fields).expect("it is JSON");
        self.value["params"][name] = value.unwrap_or_default();
        if self.course == Course::AsItCame {
            self.course = Course::Rewritten;
        }
    }

    pub(super) fn into_action(self) -> Action {
        if self.course == Course::AsItCame { Action::PassOn } else { Action::ToExecutor(self.text) }
    }
}
