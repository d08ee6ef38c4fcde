//! All connections, and whose turn it is to be read. Nothing is read for a receiver that has too much waiting.

use super::websocket::{Connection, Received};
use crate::{
    base::input::MIB,
    host::router::{ClientId, ExecutorId, Line},
};
use mio::{Interest, Registry, Token, net::UnixStream};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    io,
    path::Path,
    time::{Duration, Instant},
};

/// With this much unsent, whatever would add to it is left unread.
const MAX_BACKLOG: usize = 4 * MIB as usize;
/// A client that stays so far behind for this long is dropped.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

struct Entry {
    connection: Connection,
    token: Token,
    is_in_line: bool,
    /// What is left to read is bounded then.
    has_peer_closed: bool,
    behind_since: Option<Instant>,
}

pub(super) struct Lines {
    registry: Registry,
    entries: BTreeMap<Line, Entry>,
    by_token: HashMap<Token, Line>,
    next_token: usize,
    /// Those that may have something to read.
    in_line: VecDeque<Line>,
    paused: BTreeSet<Line>,
    unflushed: BTreeSet<Line>,
}

impl Lines {
    /// Its tokens are `first_token` and above.
    pub(super) fn new(registry: Registry, first_token: usize) -> Self {
        Self {
            registry,
            entries: BTreeMap::new(),
            by_token: HashMap::new(),
            next_token: first_token,
            in_line: VecDeque::new(),
            paused: BTreeSet::new(),
            unflushed: BTreeSet::new(),
        }
    }

    fn add(&mut self, line: Line, connection: Connection) {
        let token = Token(self.next_token);
        self.next_token += 1;
        self.by_token.insert(token, line);
        self.entries
            .insert(line, Entry { connection, token, is_in_line: false, has_peer_closed: false, behind_since: None });
        self.put_in_line(line);
    }

    pub(super) fn accept(&mut self, client: ClientId, mut stream: UnixStream) -> io::Result<()> {
        self.registry.register(&mut stream, Token(self.next_token), Interest::READABLE | Interest::WRITABLE)?;
        self.add(Line::Client(client), Connection::accept(stream));
        Ok(())
    }

    /// `socket` is `None` for an executor that has gone.
    pub(super) fn connect(&mut self, line: Line, socket: Option<&Path>) {
        if !self.entries.contains_key(&line) {
            self.add(line, Connection::unconnected());
        }
        let Some(entry) = self.entries.get_mut(&line) else { return };
        let stream = socket.ok_or(io::ErrorKind::NotFound.into()).and_then(UnixStream::connect);
        entry.connection.connect(stream.and_then(|mut stream| {
            self.registry.register(&mut stream, entry.token, Interest::READABLE | Interest::WRITABLE)?;
            Ok(stream)
        }));
        self.put_in_line(line);
    }

    pub(super) fn unconnected(&self) -> Vec<Line> {
        self.entries.iter().filter(|(_, entry)| entry.connection.is_unconnected()).map(|(line, _)| *line).collect()
    }

    pub(super) fn send(&mut self, line: Line, text: String) {
        if let Some(entry) = self.entries.get_mut(&line) {
            entry.connection.queue(text, !matches!(line, Line::Client(_)));
            self.unflushed.insert(line);
        }
    }

    pub(super) fn close(&mut self, line: Line) {
        if let Some(mut entry) = self.entries.remove(&line) {
            entry.connection.flush();
            self.by_token.remove(&entry.token);
        }
    }

    pub(super) fn on_event(&mut self, event: &mio::event::Event) {
        let Some(&line) = self.by_token.get(&event.token()) else { return };
        self.unflushed.insert(line);
        self.entries.entry(line).and_modify(|entry| entry.has_peer_closed |= event.is_read_closed());
        if event.is_readable() || event.is_read_closed() || event.is_error() {
            self.put_in_line(line);
        }
    }

    fn put_in_line(&mut self, line: Line) {
        if let Some(entry) = self.entries.get_mut(&line).filter(|entry| !entry.is_in_line) {
            entry.is_in_line = true;
            self.in_line.push_back(line);
        }
    }

    pub(super) fn flush(&mut self) {
        while let Some(line) = self.unflushed.pop_first() {
            let Some(entry) = self.entries.get_mut(&line) else { continue };
            let was_open = entry.connection.is_open();
            entry.connection.flush();
            let is_behind = entry.connection.backlog() > MAX_BACKLOG;
            entry.behind_since = is_behind.then(|| entry.behind_since.unwrap_or_else(Instant::now));
            // A handshake may have read a first message, or have failed.
            if !was_open {
                self.put_in_line(line);
            }
        }
        for line in self.paused.iter().copied().filter(|line| !self.must_pause(*line)).collect::<Vec<_>>() {
            self.paused.remove(&line);
            self.put_in_line(line);
        }
    }

    fn must_pause(&self, line: Line) -> bool {
        let is_full = |entry: &Entry| entry.connection.backlog() > MAX_BACKLOG;
        let is_client_full = |client| self.entries.get(&Line::Client(client)).is_some_and(is_full);
        match line {
            _ if self.entries.get(&line).is_none_or(|entry| entry.has_peer_closed) => false,
            Line::Client(client) => {
                let mut links = self.entries.range(Line::Link(client, 0)..=Line::Link(client, ExecutorId::MAX));
                is_client_full(client) || links.any(|(_, link)| is_full(link))
            }
            Line::Link(client, _) => is_client_full(client),
            Line::Watch(_) => false,
        }
    }

    pub(super) fn is_any_blocked(&self) -> bool {
        self.entries.values().any(|entry| entry.connection.is_blocked())
    }

    pub(super) fn count_in_line(&self) -> usize {
        self.in_line.len()
    }

    /// Reads one message of the connection whose turn it is.
    pub(super) fn receive(&mut self) -> Option<(Line, Received)> {
        let line = self.in_line.pop_front()?;
        let must_pause = self.must_pause(line);
        let entry = self.entries.get_mut(&line)?;
        entry.is_in_line = false;
        if must_pause {
            self.paused.insert(line);
            return None;
        }
        let received = entry.connection.receive();
        match received {
            Received::Text(_) => self.put_in_line(line),
            Received::Other => {
                self.unflushed.insert(line);
                self.put_in_line(line);
            }
            Received::End(_) => self.close(line),
            Received::Nothing => {}
        }
        Some((line, received))
    }

    pub(super) fn slow_clients(&self) -> Vec<Line> {
        let clients = self.entries.range(Line::Client(0)..=Line::Client(ClientId::MAX));
        let is_slow = |entry: &Entry| entry.behind_since.is_some_and(|since| since.elapsed() > PATIENCE);
        clients.filter(|(_, entry)| is_slow(entry)).map(|(line, _)| *line).collect()
    }
}
