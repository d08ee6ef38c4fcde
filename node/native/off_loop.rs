//! A few threads for work that blocks. libuv's are left to the host, and they end when there is nothing to do.

use crate::Failure;
use napi::{
    Env,
    bindgen_prelude::{Object, ToNapiValue},
};
use std::{
    collections::VecDeque,
    io,
    panic::{self, AssertUnwindSafe},
    sync::Mutex,
    thread,
};

const MOST_THREADS: usize = 8;

type Job = Box<dyn FnOnce() + Send>;

struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { jobs: VecDeque::new(), threads: 0 });

/// A promise of what `work` gives.
pub fn queued<T: ToNapiValue + Send + 'static>(
    env: &Env,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> napi::Result<Object<'_>> {
    promise(env, work, enqueue)
}

/// For work that may take so long that it must hold up no other.
pub fn alone<T: ToNapiValue + Send + 'static>(
    env: &Env,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> napi::Result<Object<'_>> {
    promise(env, work, |job| thread::Builder::new().spawn(job).map(drop))
}

fn promise<T: ToNapiValue + Send + 'static>(
    env: &Env,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    start: fn(Job) -> io::Result<()>,
) -> napi::Result<Object<'_>> {
    type Resolver<T> = Box<dyn FnOnce(Env) -> napi::Result<T> + Send>;
    let (deferred, promise) = env.create_deferred::<T, Resolver<T>>()?;
    let unstarted = deferred.clone();
    let job = move || match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => deferred.resolve(Box::new(move |_| Ok(outcome?))),
        Err(_) => deferred.reject(napi::Error::from_reason("gateway-install panicked")),
    };
    if let Err(error) = start(Box::new(job)) {
        unstarted.reject(Failure::from(gateway_install::Error::from(error)).into());
    }
    Ok(promise)
}

fn enqueue(job: Job) -> io::Result<()> {
    let mut queue = crate::locked(&QUEUE);
    if queue.threads < MOST_THREADS {
        match thread::Builder::new().name("gateway-node".into()).spawn(work_off) {
            Ok(_) => queue.threads += 1,
            Err(error) if queue.threads == 0 => return Err(error),
            // Those that run will get to it.
            Err(_) => {}
        }
    }
    queue.jobs.push_back(job);
    Ok(())
}

fn work_off() {
    loop {
        let mut queue = crate::locked(&QUEUE);
        let Some(job) = queue.jobs.pop_front() else { return queue.threads -= 1 };
        drop(queue);
        job();
    }
}
