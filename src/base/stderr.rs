//! Reads a child's stderr so that the child never blocks, and keeps the end, where the cause of a failure is.

use super::mutex::locked;
use std::{
    collections::VecDeque,
    io::{ErrorKind, Read},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

/// The child has ended, but a child of its own may keep the stream open.
const PATIENCE: Duration = Duration::from_millis(50);

pub(crate) struct Stderr {
    kept: Arc<Mutex<VecDeque<u8>>>,
    /// It closes with the stream.
    open: mpsc::Receiver<()>,
}

impl Stderr {
    pub(crate) fn drain(stream: Option<impl Read + Send + 'static>, most: usize) -> Self {
        let (is_open, open) = mpsc::channel();
        let kept: Arc<Mutex<VecDeque<u8>>> = Arc::default();
        let filled = kept.clone();
        let read = move || {
            let Some(mut stream) = stream else { return };
            let mut block = [0; 4096];
            loop {
                let count = match stream.read(&mut block) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return drop(is_open),
                    Ok(count) => count,
                };
                let mut kept = locked(&filled);
                kept.extend(&block[..count]);
                let excess = kept.len().saturating_sub(most);
                kept.drain(..excess);
            }
        };
        _ = thread::Builder::new().name("gateway-stderr".into()).spawn(read);
        Self { kept, open }
    }

    /// For when the child has ended.
    pub(crate) fn last(self) -> String {
        _ = self.open.recv_timeout(PATIENCE);
        String::from_utf8_lossy(locked(&self.kept).make_contiguous()).trim_end().to_owned()
    }
}
