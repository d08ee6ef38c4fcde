//! Shared executors and their leases. JavaScript knows a request, and then its lease, by a number.

use crate::{
    Failure, locked, off_loop,
    registry::{self, NativeRegistry},
    request,
};
use gateway_install::{Executors, Lease, Lookup, Sharing};
use napi::{
    Env,
    bindgen_prelude::{Function, Object},
    threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking,
};
use napi_derive::napi;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    collections::{HashMap, VecDeque},
    ffi::OsString,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

/// So that thousands of answers at once do not hold the event loop.
const ANSWERS_AT_A_TIME: usize = 250;
/// An event loop that is busy for longer leaves an executor with the variables that were last read.
const PATIENCE_WITH_THE_LOOP: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Timing {
    start_timeout_ms: Option<u64>,
    stop_timeout_ms: Option<u64>,
    settle_time_ms: Option<u64>,
    watch_interval_ms: Option<u64>,
}

impl Timing {
    fn apply_to(self, sharing: Sharing) -> Sharing {
        let set = |sharing, setter: fn(Sharing, Duration) -> Sharing, milliseconds: Option<u64>| match milliseconds {
            Some(milliseconds) => setter(sharing, Duration::from_millis(milliseconds)),
            None => sharing,
        };
        let sharing = set(sharing, Sharing::start_timeout, self.start_timeout_ms);
        let sharing = set(sharing, Sharing::stop_timeout, self.stop_timeout_ms);
        let sharing = set(sharing, Sharing::settle_time, self.settle_time_ms);
        set(sharing, Sharing::watch_interval, self.watch_interval_ms)
    }
}

struct Mailbox {
    answers: Mutex<VecDeque<(i64, gateway_install::Result<Lookup<Lease>>)>>,
    /// Has JavaScript call `take`.
    ring: Box<dyn Fn() + Send + Sync>,
}

#[napi]
pub struct NativeExecutors {
    executors: Arc<Executors>,
    mailbox: Arc<Mailbox>,
    leases: HashMap<i64, Lease>,
}

/// Only the thread of the event loop can read `process.env`.
fn variable_source(
    read: &Function<(), String>,
    first: request::Variables,
) -> napi::Result<impl Fn() -> Vec<(OsString, OsString)> + use<>> {
    let read = read.build_threadsafe_function::<()>().weak::<true>().build()?;
    let last = Mutex::new(first);
    Ok(move || {
        let (reply, answer) = mpsc::channel();
        read.call_with_return_value((), NonBlocking, move |json, _| {
            _ = reply.send(json.ok());
            Ok(())
        });
        let fresh = answer.recv_timeout(PATIENCE_WITH_THE_LOOP).ok().flatten();
        let mut last = locked(&last);
        if let Some(Ok(fresh)) = fresh.map(|json| request::parse(&json)) {
            *last = fresh;
        }
        last.iter().map(|(name, value)| (name.into(), value.into())).collect()
    })
}

#[napi]
impl NativeExecutors {
    /// None of the callbacks keeps a host's process alive.
    #[napi(constructor)]
    pub fn new(
        registry: &NativeRegistry,
        expect: String,
        launch: String,
        timing: String,
        read_variables: Function<(), String>,
        listener: Function<String, ()>,
        on_answers: Function<(), ()>,
    ) -> napi::Result<Self> {
        let listener = listener.build_threadsafe_function::<String>().weak::<true>().build()?;
        let on_answers = on_answers.build_threadsafe_function::<()>().weak::<true>().build()?;
        let variables: request::Variables = request::parse(&read_variables.call(())?)?;
        let sharing = Sharing::new(request::expect(&expect)?, request::launch(&launch)?.host_variables(&variables))
            .host_variables(variable_source(&read_variables, variables)?)
            .on_event(move |event| _ = listener.call(json!(event).to_string(), NonBlocking));
        let sharing = request::parse::<Timing>(&timing)?.apply_to(sharing);
        let mailbox =
            Mailbox { answers: Mutex::default(), ring: Box::new(move || _ = on_answers.call((), NonBlocking)) };
        let executors = Executors::new(registry.registry.clone(), sharing).map_err(Failure::from)?;
        Ok(Self { executors: Arc::new(executors), mailbox: Arc::new(mailbox), leases: HashMap::new() })
    }

    /// True if there are answers to take.
    #[napi]
    pub fn lease(&self, number: i64, chat: String) -> bool {
        let (mailbox, caller) = (self.mailbox.clone(), thread::current().id());
        self.executors.lease_then(&chat, move |answer| {
            let mut answers = locked(&mailbox.answers);
            answers.push_back((number, answer));
            if answers.len() == 1 && thread::current().id() != caller {
                (mailbox.ring)();
            }
        });
        !locked(&self.mailbox.answers).is_empty()
    }

    /// Some of the answers, each as its number and then a socket, an error or null. No ring comes for the rest.
    #[napi]
    pub fn take(&mut self) -> String {
        let mut answers = locked(&self.mailbox.answers);
        let count = answers.len().min(ANSWERS_AT_A_TIME);
        let describe = |(number, answer)| match answer {
            Ok(Lookup::Verified(lease)) => json!([number, self.leases.entry(number).or_insert(lease).socket()]),
            Ok(Lookup::Absent) => json!([number, null]),
            Err(error) => json!([number, Failure::from(error).0]),
        };
        let taken: Vec<Value> = answers.drain(..count).map(describe).collect();
        json!({ "answers": taken, "hasMore": !answers.is_empty() }).to_string()
    }

    #[napi]
    pub fn describe(&self, number: i64) -> String {
        let describe = |lease: &Lease| json!({ "socket": lease.socket(), "pid": lease.pid(), "generation": registry::describe(lease.generation()) });
        json!(self.leases.get(&number).map(describe)).to_string()
    }

    #[napi]
    pub fn release(&mut self, number: i64) {
        self.leases.remove(&number);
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
        off_loop::alone(env, move || {
            executors.close();
            Ok(())
        })
    }
}
