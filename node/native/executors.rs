//! Shared executors and their leases.

use crate::{
    Failure, off_loop,
    registry::{self, NativeRegistry},
    request,
};
use gateway_install::{Executors, Lease, Lookup, Sharing};
use napi::{
    Env,
    bindgen_prelude::{Function, Object},
    threadsafe_function::ThreadsafeFunctionCallMode,
};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::json;
use std::{sync::Arc, time::Duration};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Timing {
    start_timeout_ms: Option<u64>,
    stop_timeout_ms: Option<u64>,
    watch_interval_ms: Option<u64>,
}

#[napi]
pub struct NativeExecutors {
    executors: Arc<Executors>,
}

#[napi]
impl NativeExecutors {
    #[napi(constructor)]
    pub fn new(
        registry: &NativeRegistry,
        expect: String,
        launch: String,
        timing: String,
        listener: Function<String, ()>,
    ) -> napi::Result<Self> {
        // Events alone do not keep a host's process alive.
        let listener = listener.build_threadsafe_function::<String>().weak::<true>().build()?;
        let tell = move |event| _ = listener.call(json!(event).to_string(), ThreadsafeFunctionCallMode::NonBlocking);
        let mut sharing = Sharing::new(request::expect(&expect)?, request::launch(&launch)?).on_event(tell);
        let Timing { start_timeout_ms, stop_timeout_ms, watch_interval_ms } = request::parse(&timing)?;
        if let Some(milliseconds) = start_timeout_ms {
            sharing = sharing.start_timeout(Duration::from_millis(milliseconds));
        }
        if let Some(milliseconds) = stop_timeout_ms {
            sharing = sharing.stop_timeout(Duration::from_millis(milliseconds));
        }
        if let Some(milliseconds) = watch_interval_ms {
            sharing = sharing.watch_interval(Duration::from_millis(milliseconds));
        }
        Ok(Self { executors: Arc::new(Executors::new(registry.registry.clone(), sharing).map_err(Failure::from)?) })
    }

    #[napi]
    pub fn lease<'env>(&self, env: &'env Env, chat: String) -> napi::Result<Object<'env>> {
        let executors = self.executors.clone();
        off_loop(env, move || match executors.lease(&chat)? {
            Lookup::Verified(lease) => Ok(Some(NativeLease { lease: Some(lease) })),
            Lookup::Absent => Ok(None),
        })
    }

    #[napi]
    pub fn set_expect(&self, expect: String) -> napi::Result<()> {
        self.executors.set_expect(request::expect(&expect)?);
        Ok(())
    }

    #[napi]
    pub fn stop(&self, pid: u32) -> bool {
        self.executors.stop(pid)
    }

    #[napi]
    pub fn close<'env>(&self, env: &'env Env) -> napi::Result<Object<'env>> {
        let executors = self.executors.clone();
        off_loop(env, move || {
            executors.close();
            Ok(())
        })
    }
}

#[napi]
pub struct NativeLease {
    lease: Option<Lease>,
}

#[napi]
impl NativeLease {
    #[napi]
    pub fn describe(&self) -> String {
        let describe = |lease: &Lease| json!({ "socket": lease.socket(), "pid": lease.pid(), "generation": registry::describe(lease.generation()) });
        json!(self.lease.as_ref().map(describe)).to_string()
    }

    #[napi]
    pub fn release(&mut self) {
        self.lease = None;
    }
}
