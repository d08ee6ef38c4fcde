//! One WebSocket, from its handshake on. It never blocks.

use crate::base::input::MIB;
use mio::net::UnixStream;
use std::{collections::VecDeque, io, mem};
use tungstenite::{
    Bytes, ClientHandshake, Error, HandshakeError, Message, ServerHandshake, WebSocket,
    handshake::{MidHandshake, server::NoCallback},
    protocol::{
        WebSocketConfig,
        frame::{
            Frame,
            coding::{Data, OpCode},
        },
    },
};

const MESSAGE_LIMIT: usize = 256 * MIB as usize;
/// The SDK takes no larger frame.
const FRAME_SIZE: usize = 16 * MIB as usize;
/// Each of thousands of connections has two.
const BUFFER_SIZE: usize = 8 * 1024;

pub(super) struct Connection {
    stage: Stage,
    unsent: VecDeque<Frame>,
    /// The bytes in `unsent`.
    backlog: usize,
    /// Those of the pongs that the library has buffered.
    pongs: usize,
    is_blocked: bool,
}

enum Stage {
    /// The executor's queue of connections was full.
    Unconnected,
    Accepting(Box<MidHandshake<ServerHandshake<UnixStream, NoCallback>>>),
    Asking(Box<MidHandshake<ClientHandshake<UnixStream>>>),
    Open(Box<WebSocket<UnixStream>>),
    Failed(Error),
}

pub(super) enum Received {
    Text(String),
    /// Something that is no message of the protocol, such as a ping.
    Other,
    Nothing,
    /// With the reason, unless the other side has simply gone.
    End(Option<String>),
}

fn config() -> Option<WebSocketConfig> {
    let limit = Some(MESSAGE_LIMIT);
    let buffers = WebSocketConfig::default().read_buffer_size(BUFFER_SIZE).write_buffer_size(BUFFER_SIZE);
    Some(buffers.max_message_size(limit).max_frame_size(limit))
}

impl Stage {
    fn accepting(step: Result<WebSocket<UnixStream>, HandshakeError<ServerHandshake<UnixStream, NoCallback>>>) -> Self {
        match step {
            Ok(socket) => Self::Open(socket.into()),
            Err(HandshakeError::Interrupted(handshake)) => Self::Accepting(handshake.into()),
            Err(HandshakeError::Failure(error)) => Self::Failed(error),
        }
    }

    fn asking(step: Result<WebSocket<UnixStream>, HandshakeError<ClientHandshake<UnixStream>>>) -> Self {
        match step {
            Ok(socket) => Self::Open(socket.into()),
            Err(HandshakeError::Interrupted(handshake)) => Self::Asking(handshake.into()),
            Err(HandshakeError::Failure(error)) => Self::Failed(error),
        }
    }
}

impl Connection {
    pub(super) fn unconnected() -> Self {
        Self { stage: Stage::Unconnected, unsent: VecDeque::new(), backlog: 0, pongs: 0, is_blocked: false }
    }

    pub(super) fn accept(stream: UnixStream) -> Self {
        Self { stage: Stage::accepting(tungstenite::accept_with_config(stream, config())), ..Self::unconnected() }
    }

    pub(super) fn is_unconnected(&self) -> bool {
        matches!(self.stage, Stage::Unconnected)
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open(_))
    }

    pub(super) fn connect(&mut self, stream: io::Result<UnixStream>) {
        self.stage = match stream {
            Ok(stream) => {
                let step = tungstenite::client::client_with_config("ws://localhost/", stream, config());
                Stage::asking(step.map(|(socket, _)| socket))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Stage::Unconnected,
            Err(error) => Stage::Failed(error.into()),
        };
    }

    pub(super) fn backlog(&self) -> usize {
        self.backlog + self.pongs
    }

    /// Whether the last flush has left something.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// `is_for_an_executor` has a large message go in several frames.
    pub(super) fn queue(&mut self, text: String, is_for_an_executor: bool) {
        let mut rest = Bytes::from(text);
        self.backlog += rest.len();
        let mut kind = Data::Text;
        loop {
            let part = rest.split_to(if is_for_an_executor { rest.len().min(FRAME_SIZE) } else { rest.len() });
            self.unsent.push_back(Frame::message(part, OpCode::Data(kind), rest.is_empty()));
            if rest.is_empty() {
                return;
            }
            kind = Data::Continue;
        }
    }

    /// Sends what the socket takes. A failure shows in [`receive`](Self::receive), after what has yet to be read.
    pub(super) fn flush(&mut self) {
        self.shake_hands();
        let Stage::Open(socket) = &mut self.stage else { return };
        // The library buffers without limit, so it gets more only when it has nothing left.
        let mut outcome = socket.flush();
        while outcome.is_ok()
            && let Some(frame) = self.unsent.pop_front()
        {
            self.backlog -= frame.payload().len();
            outcome = socket.write(Message::Frame(frame));
        }
        self.is_blocked = outcome.and_then(|()| socket.flush()).is_err_and(|error| would_block(&error));
        if !self.is_blocked {
            self.unsent.clear();
            (self.backlog, self.pongs) = (0, 0);
        }
    }

    fn shake_hands(&mut self) {
        self.stage = match mem::replace(&mut self.stage, Stage::Unconnected) {
            Stage::Accepting(handshake) => Stage::accepting(handshake.handshake()),
            Stage::Asking(handshake) => Stage::asking(handshake.handshake().map(|(socket, _)| socket)),
            stage => stage,
        };
    }

    pub(super) fn receive(&mut self) -> Received {
        let socket = match &mut self.stage {
            Stage::Open(socket) => socket,
            Stage::Failed(error) => return Received::End(complaint(error)),
            _ => return Received::Nothing,
        };
        match socket.read() {
            Ok(Message::Text(text)) => Received::Text(text.as_str().into()),
            Ok(Message::Close(_)) => {
                _ = socket.flush();
                Received::End(None)
            }
            Ok(Message::Ping(payload)) => {
                self.pongs += payload.len() + 2;
                Received::Other
            }
            Ok(_) => Received::Other,
            Err(error) if would_block(&error) => Received::Nothing,
            Err(error) => Received::End(complaint(&error)),
        }
    }
}

fn would_block(error: &Error) -> bool {
    matches!(error, Error::Io(error) if error.kind() == io::ErrorKind::WouldBlock)
}

fn complaint(error: &Error) -> Option<String> {
    use tungstenite::error::ProtocolError::{HandshakeIncomplete, ResetWithoutClosingHandshake};
    let has_just_gone = matches!(
        error,
        Error::Io(_) | Error::ConnectionClosed | Error::Protocol(HandshakeIncomplete | ResetWithoutClosingHandshake)
    );
    (!has_just_gone).then(|| error.to_string())
}
