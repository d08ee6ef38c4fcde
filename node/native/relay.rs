//! The catalog, and the relay of one connection.

use crate::Failure;
use gateway_install::{Catalog, Relay};
use napi_derive::napi;
use serde_json::json;

#[napi]
pub struct NativeCatalog(Catalog);

#[napi]
impl NativeCatalog {
    #[napi(constructor)]
    pub fn new(json: String) -> napi::Result<Self> {
        Ok(Self(Catalog::from_json(json).map_err(Failure::from)?))
    }

    #[napi]
    pub fn relay(&self, capabilities: Vec<String>, is_shared: bool) -> NativeRelay {
        let relay = Relay::new(self.0.clone(), &capabilities);
        NativeRelay(if is_shared { relay.shared() } else { relay })
    }
}

#[napi]
pub struct NativeRelay(Relay);

#[napi]
impl NativeRelay {
    #[napi]
    pub fn host_sent(&mut self, message: String) -> String {
        json!(self.0.host_sent(message.as_bytes())).to_string()
    }

    #[napi]
    pub fn executor_sent(&mut self, message: String) -> String {
        json!(self.0.executor_sent(message.as_bytes())).to_string()
    }

    #[napi]
    pub fn executor_ended(&mut self) -> String {
        json!(self.0.executor_ended()).to_string()
    }

    #[napi]
    pub fn is_holding(&self) -> bool {
        self.0.is_holding()
    }
}
