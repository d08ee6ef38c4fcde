//! The library, for Node. Values cross as JSON, and `index.cjs` gives them their shape.

mod executors;
mod off_loop;
mod registry;
mod relay;
mod request;

use serde_json::{Value, json};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// An error as JSON, with the manual's code.
struct Failure(Value);

impl Failure {
    fn usage(message: impl ToString) -> Self {
        Self(json!({ "code": "usage", "message": message.to_string(), "hint": "See the package's types." }))
    }
}

impl From<gateway_install::Error> for Failure {
    fn from(error: gateway_install::Error) -> Self {
        Self(json!({ "code": error.code().as_str(), "message": error.to_string(), "hint": error.hint() }))
    }
}

impl From<Failure> for napi::Error {
    fn from(Failure(json): Failure) -> Self {
        Self::from_reason(json.to_string())
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
