//! The library, for Node. Values cross as JSON, and `index.cjs` gives them their shape.

mod executors;
mod registry;
mod relay;
mod request;

use napi::{
    Env,
    bindgen_prelude::{Object, ToNapiValue},
};

/// An error as JSON, with the manual's code.
struct Failure(String);

impl Failure {
    fn usage(message: impl ToString) -> Self {
        Self(
            serde_json::json!({ "code": "usage", "message": message.to_string(), "hint": "See the package's types." })
                .to_string(),
        )
    }
}

impl From<gateway_install::Error> for Failure {
    fn from(error: gateway_install::Error) -> Self {
        Self(
            serde_json::json!({ "code": error.code().as_str(), "message": error.to_string(), "hint": error.hint() })
                .to_string(),
        )
    }
}

impl From<Failure> for napi::Error {
    fn from(Failure(json): Failure) -> Self {
        Self::from_reason(json)
    }
}

/// A promise of what `work` gives. It gets a thread of its own, since it may block for longer than libuv's few should.
fn off_loop<T: ToNapiValue + Send + 'static>(
    env: &Env,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> napi::Result<Object<'_>> {
    type Resolver<T> = Box<dyn FnOnce(Env) -> napi::Result<T> + Send>;
    let (deferred, promise) = env.create_deferred::<T, Resolver<T>>()?;
    std::thread::Builder::new().spawn(move || {
        let outcome = work();
        deferred.resolve(Box::new(move |_| Ok(outcome?)));
    })?;
    Ok(promise)
}
