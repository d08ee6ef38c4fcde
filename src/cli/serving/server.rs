//! The one thread that moves all messages: it tells the router what happens, and carries out its orders.

use super::{
    event_log::EventLog,
    lines::{Lines, PATIENCE},
    listener::Listener,
    metrics::Metrics,
    staff::Staff,
    websocket::Received,
};
use crate::{
    Lease, Lookup, Result,
    host::router::{ClientId, Line, Order, Router, TICK, Ticket},
};
use mio::{Events, Interest, Poll, Token, Waker, net::UnixListener};
use sd_notify::NotifyState;
use serde_json::json;
use std::{
    io,
    ops::ControlFlow,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

const MAIL: Token = Token(0);
const ARRIVALS: Token = Token(1);
/// For the executor that must run before any client is let in. The router's tickets begin at 1.
const FIRST_TICKET: Ticket = 0;

/// What other threads have to say.
pub(super) enum News {
    Placed(Ticket, Result<Lookup<Lease>>),
    PoolChanged,
    Signal,
}

#[derive(Clone)]
pub(super) struct Mailbox {
    news: mpsc::Sender<News>,
    waker: Arc<Waker>,
}

pub(super) struct Inbox {
    news: mpsc::Receiver<News>,
    poll: Poll,
}

impl Mailbox {
    pub(super) fn new() -> Result<(Self, Inbox)> {
        let poll = Poll::new()?;
        let (news, received) = mpsc::channel();
        Ok((Self { news, waker: Waker::new(poll.registry(), MAIL)?.into() }, Inbox { news: received, poll }))
    }

    pub(super) fn post(&self, news: News) {
        _ = self.news.send(news);
        _ = self.waker.wake();
    }
}

/// The fields are dropped in this order, so a successor gets the socket only once the chats are free.
pub(super) struct Server {
    router: Router,
    lines: Lines,
    arrivals: Option<UnixListener>,
    staff: Staff,
    listener: Listener,
    inbox: Inbox,
    event_log: EventLog,
    next_client: ClientId,
    is_shutting_down: bool,
    finished_at: Option<Instant>,
}

impl Server {
    pub(super) fn new(
        router: Router,
        staff: Staff,
        listener: Listener,
        inbox: Inbox,
        event_log: EventLog,
    ) -> Result<Self> {
        let lines = Lines::new(inbox.poll.registry().try_clone()?, ARRIVALS.0 + 1);
        Ok(Self {
            router,
            lines,
            arrivals: None,
            staff,
            listener,
            inbox,
            event_log,
            next_client: 0,
            is_shutting_down: false,
            finished_at: None,
        })
    }

    /// Serves until it is told to end, unless nothing is installed.
    pub(super) fn run(mut self, mut metrics: Option<Metrics>) -> Result<Lookup<()>> {
        self.staff.place(FIRST_TICKET);
        let mut events = Events::with_capacity(1024);
        let mut next_tick = Instant::now() + TICK;
        while !self.has_finished() {
            let is_idle = self.lines.count_in_line() == 0;
            let wait = if is_idle { next_tick.saturating_duration_since(Instant::now()) } else { Duration::ZERO };
            match self.inbox.poll.poll(&mut events, Some(wait)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => outcome?,
            }
            for event in &events {
                if event.token() == ARRIVALS { self.accept() } else { self.lines.on_event(event) }
            }
            while let Ok(news) = self.inbox.news.try_recv() {
                if let ControlFlow::Break(outcome) = self.on_news(news)? {
                    return Ok(outcome);
                }
                self.obey();
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.tick();
                if let Some(metrics) = metrics.as_mut().filter(|_| self.arrivals.is_some()) {
                    metrics.refresh_if_due(|| self.router.census());
                }
            }
            // One message of each, so that none can keep the others waiting.
            for _ in 0..self.lines.count_in_line() {
                self.receive();
            }
            self.lines.flush();
        }
        Ok(Lookup::Verified(()))
    }

    /// Clients get some time to read their last messages.
    fn has_finished(&mut self) -> bool {
        if !self.router.is_finished() {
            return false;
        }
        let since = self.finished_at.get_or_insert_with(Instant::now);
        !self.lines.is_any_blocked() || since.elapsed() > PATIENCE
    }

    fn on_news(&mut self, news: News) -> Result<ControlFlow<Lookup<()>>> {
        match news {
            News::Placed(FIRST_TICKET, Err(error)) => return Err(error),
            News::Placed(FIRST_TICKET, Ok(Lookup::Absent)) => return Ok(ControlFlow::Break(Lookup::Absent)),
            News::Placed(ticket, answer) => {
                self.staff.on_placed(&mut self.router, ticket, answer);
                if ticket == FIRST_TICKET {
                    self.open()?;
                }
            }
            News::PoolChanged => self.staff.report_to(&mut self.router),
            News::Signal if self.is_shutting_down => return Ok(ControlFlow::Break(Lookup::Verified(()))),
            News::Signal => {
                self.is_shutting_down = true;
                self.event_log.write(json!({ "event": "shutting-down" }));
                _ = sd_notify::notify(&[NotifyState::Stopping]);
                self.router.shut_down();
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn open(&mut self) -> Result<()> {
        let mut arrivals = self.listener.listen()?;
        self.inbox.poll.registry().register(&mut arrivals, ARRIVALS, Interest::READABLE)?;
        self.arrivals = Some(arrivals);
        self.event_log.write(json!({ "event": "listening", "path": self.listener.path.to_string_lossy() }));
        _ = sd_notify::notify(&[NotifyState::Ready]);
        Ok(())
    }

    /// When there are no descriptors left, the others wait for the next tick.
    fn accept(&mut self) {
        while let Some(Ok((stream, _))) = self.arrivals.as_ref().map(UnixListener::accept) {
            self.next_client += 1;
            if self.lines.accept(self.next_client, stream).is_ok() {
                self.router.connected(self.next_client);
            }
        }
    }

    fn tick(&mut self) {
        self.accept();
        for line in self.lines.unconnected() {
            self.connect(line);
        }
        for line in self.lines.slow_clients() {
            self.lines.close(line);
            self.on_closed(line, Some("it does not read its messages".into()));
        }
        self.staff.report_to(&mut self.router);
        self.router.tick();
        self.obey();
    }

    fn receive(&mut self) {
        match self.lines.receive() {
            Some((line, Received::Text(text))) => self.router.received(line, text, &|id| self.staff.standing(id)),
            Some((line, Received::End(reason))) => self.on_closed(line, reason),
            _ => return,
        }
        self.obey();
    }

    fn on_closed(&mut self, line: Line, reason: Option<String>) {
        if let (Line::Client(client), Some(reason)) = (line, reason) {
            self.event_log.write(json!({ "event": "client-dropped", "client": client, "message": reason }));
        }
        self.router.closed(line);
    }

    fn connect(&mut self, line: Line) {
        if let Line::Link(_, executor) | Line::Watch(executor) = line {
            self.lines.connect(line, self.staff.socket(executor));
        }
    }

    fn obey(&mut self) {
        for order in self.router.take_orders() {
            match order {
                Order::Connect(line) => self.connect(line),
                Order::Send(line, text) => self.lines.send(line, text),
                Order::Close(line) => self.lines.close(line),
                Order::Place(ticket) => self.staff.place(ticket),
                Order::Stop(executor) => self.staff.stop(executor),
                Order::Log(event) => self.event_log.write(json!(event)),
            }
        }
    }
}
