//! A request of the host's, with its own text. The order of keys can matter, as in an output schema.

use serde_json::{Value, value::RawValue};
use std::{collections::BTreeMap, ops::Deref};

type Fields<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Debug)]
pub(super) struct Request {
    value: Value,
    pub(super) text: String,
}

impl Request {
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let text = str::from_utf8(message).ok()?.trim_end();
        let value: Value = serde_json::from_str(text).ok()?;
        value["params"].is_object().then(|| Self { value, text: text.into() })
    }

    /// The other parameters keep their text.
    pub(super) fn with_param(&self, name: &str, value: &Value) -> Option<Self> {
        let value = serde_json::value::to_raw_value(value).ok()?;
        let mut fields: Fields = serde_json::from_str(&self.text).ok()?;
        let mut params: Fields = serde_json::from_str(fields.get("params")?.get()).ok()?;
        params.insert(name.into(), &value);
        let params = serde_json::value::to_raw_value(&params).ok()?;
        fields.insert("params".into(), &params);
        Self::parse(&serde_json::to_vec(&fields).ok()?)
    }
}

impl Deref for Request {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}
