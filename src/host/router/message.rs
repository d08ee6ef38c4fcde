//! The parts of a JSON-RPC message that routing needs. The rest keeps its text.

use super::ExecutorId;
use crate::host::relay::methods::{Kind, Opening};
use serde::Serialize;
use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;

/// The id of the `initialize` that we repeat for a client, and of the watch's requests.
pub(super) const OWN_ID: &str = "gateway-install/serve";
/// The parameters that name something which lives on one connection, such as a process.
const HANDLES: [&str; 6] = ["processId", "processHandle", "watchId", "sessionId", "subscriptionId", "loginId"];

/// A JSON object, read one level deep.
#[derive(Default, Serialize)]
pub(super) struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> Fields<'a> {
    /// What is no object has no fields.
    pub(super) fn of(text: &'a str) -> Self {
        Self(serde_json::from_str(text).unwrap_or_default())
    }

    pub(super) fn inside(&self, name: &str) -> Self {
        self.0.get(name).map(|raw| Self::of(raw.get())).unwrap_or_default()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn value(&self, name: &str) -> Value {
        self.0.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// The object's text, with another value for one field.
    pub(super) fn with(&self, name: &str, value: &impl Serialize) -> Box<RawValue> {
        let raw = serde_json::value::to_raw_value(value).expect("it is JSON");
        let mut fields: BTreeMap<&str, &RawValue> = self.0.iter().map(|(name, raw)| (&**name, *raw)).collect();
        fields.insert(name, &raw);
        serde_json::value::to_raw_value(&fields).expect("it is JSON")
    }

    pub(super) fn handle(&self) -> Option<String> {
        HANDLES.iter().find_map(|name| Some(format!("{name} {}", self.text(name)?)))
    }
}

/// A client's request or notification.
#[derive(Clone, Debug)]
pub(super) struct Call {
    /// Null for a notification.
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) chat: Option<String>,
    pub(super) handle: Option<String>,
    /// The id of an earlier request that it cancels.
    pub(super) cancels: Value,
    pub(super) may_start_turn: bool,
}

impl Call {
    pub(super) fn of(fields: &Fields) -> Option<Self> {
        let method = fields.text("method")?;
        let params = fields.inside("params");
        let kind = Kind::of_request(&method, |name| params.value(name));
        Some(Self {
            id: fields.value("id"),
            chat: params.text("threadId"),
            handle: params.handle(),
            cancels: params.value("requestId"),
            may_start_turn: kind.is_some_and(Kind::may_start_turn),
            method,
        })
    }

    /// Whether somebody waits for its reply.
    pub(super) fn is_request(&self) -> bool {
        !self.id.is_null() && self.id != OWN_ID
    }

    pub(super) fn opening(&self) -> Option<Opening> {
        Opening::of(&self.method)
    }

    /// The chat that it would subscribe to.
    pub(super) fn resumed_chat(&self) -> Option<&str> {
        self.chat.as_deref().filter(|_| self.is_request() && self.opening() == Some(Opening::Resume))
    }
}

/// Each executor counts its requests from 0. A client sees those ids with the executor's number in the upper bits.
pub(super) fn outer_id(executor: ExecutorId, id: &Value) -> Value {
    // JavaScript's numbers have 53 bits.
    match id.as_u64().filter(|number| *number < 1 << 32 && executor < 1 << 21) {
        Some(number) => (u64::from(executor) << 32 | number).into(),
        None => format!("{executor}:{id}").into(),
    }
}

pub(super) fn inner_id(id: &Value) -> Option<(ExecutorId, Value)> {
    if let Some(number) = id.as_u64() {
        return Some(((number >> 32) as u32, (number as u32).into()));
    }
    let (executor, inner) = id.as_str()?.split_once(':')?;
    Some((executor.parse().ok()?, serde_json::from_str(inner).ok()?))
}

#[test]
fn an_id_leads_back_to_its_executor() {
    use proptest::prelude::*;
    let ids =
        prop_oneof![(0..9_u64).prop_map(Value::from), any::<i64>().prop_map(Value::from), ".*".prop_map(Value::from)];
    proptest!(crate::seeded(500), |(executor in prop_oneof![0..3_u32, any::<u32>()], id in ids)| {
        prop_assert_eq!(inner_id(&outer_id(executor, &id)), Some((executor, id)));
    });
}
