//! A loopback stand-in for the Responses API.

mod script;

pub(super) use script::{FEW_TOKENS, Kind, Output, Request, SUMMARY, describe, message};

use super::transcript::Transcript;
use crate::base::mutex::locked;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Response,
    body::{Bytes, Incoming},
    server::conn::http1,
};
use script::{Script, metadata};
use serde_json::{Value, json};
use std::{
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
    thread,
};
use tokio::sync::oneshot;

const MAX_BODY_BYTES: usize = 1 << 20;

pub(super) struct Mock {
    pub(super) address: SocketAddr,
    script: Arc<Mutex<Script>>,
    _stop: oneshot::Sender<()>,
}

impl Mock {
    pub(super) fn start(transcript: &Transcript) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let (stop, stopped) = oneshot::channel();
        let mock = Self { address: listener.local_addr()?, script: Arc::default(), _stop: stop };
        let shared = (mock.script.clone(), transcript.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = shared.clone();
                let service =
                    hyper::service::service_fn(move |request| serve(request, shared.0.clone(), shared.1.clone()));
                tokio::spawn(
                    http1::Builder::new()
                        .half_close(true)
                        .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
                );
            }
        });
        thread::Builder::new().spawn(move || runtime.block_on(stopped))?;
        Ok(mock)
    }

    pub(super) fn script(&self) -> MutexGuard<'_, Script> {
        locked(&self.script)
    }

    /// The requests since the last call.
    pub(super) fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.script().requests)
    }
}

async fn serve(
    request: hyper::Request<Incoming>,
    script: Arc<Mutex<Script>>,
    transcript: Transcript,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let bytes = Limited::new(body, MAX_BODY_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let reply = locked(&script).answer(&head, &body);
    let mut seen = json!({ "path": head.uri.path(), "model": body["model"], "input": body["input"] });
    seen["metadata"] = metadata(&head, &body);
    transcript.add("sdk to mock", seen);
    transcript.add("mock", json!({ "status": reply.status, "body": reply.body }));
    Response::builder().status(reply.status).header("content-type", reply.content_type).body(reply.body.into())
}
