//! Sockets connect only to servers that the sandbox itself runs.

use super::{Answer, Broker, Caller};
use crate::base::mutex::locked;
use rustix::io::Errno;
use socket2::{Domain, Socket, Type};
use std::{
    io,
    net::{IpAddr, SocketAddr, TcpStream},
    os::unix::net::UnixStream,
};

/// A socket's type shares its argument with flags.
const TYPE_BITS: i32 = 0xf;
/// The column of /proc/net/tcp that says this.
const LISTENING: &str = "0A";

/// A pair is connected for good, unless it is of datagrams, which can be sent to any address.
pub(super) fn pair(domain: i32, kind: i32) -> io::Result<Answer> {
    match (domain, kind & TYPE_BITS) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => Ok(Answer::Proceed),
        _ => Err(Errno::ACCESS.into()),
    }
}

impl Broker {
    pub(super) fn socket(&self, caller: &Caller, domain: i32, kind: i32, protocol: i32) -> io::Result<Answer> {
        let is_internet = matches!(domain, libc::AF_INET | libc::AF_INET6);
        if self.allows_network {
            // Connections are not watched then, so there must be no way to the machine's Unix sockets.
            return if is_internet || domain == libc::AF_NETLINK {
                Ok(Answer::Proceed)
            } else {
                Err(Errno::ACCESS.into())
            };
        }
        if kind & TYPE_BITS != libc::SOCK_STREAM {
            return Err(Errno::ACCESS.into());
        }
        if domain == libc::AF_UNIX {
            return Ok(Answer::Proceed);
        }
        if !is_internet || !matches!(protocol, 0 | libc::IPPROTO_TCP) {
            return Err(Errno::ACCESS.into());
        }
        let socket = Socket::new(Domain::from(domain), Type::STREAM, None)?;
        // Without a capability this can't be undone, so no other machine reaches a server in the sandbox.
        socket.bind_device(Some(b"lo"))?;
        locked(&self.own_sockets).insert(rustix::fs::fstat(&socket)?.st_ino);
        caller.give(socket, None, kind).map(Answer::Done)
    }

    /// Makes the connection here, and puts it in the place of the caller's socket.
    pub(super) fn connect(&self, caller: &Caller, descriptor: u32, address: u64, length: usize) -> io::Result<Answer> {
        let flags = caller.flags_of(descriptor)?;
        let bytes = caller.thread().read(address, length.min(size_of::<libc::sockaddr_storage>()))?;
        let (family, rest) = bytes.split_first_chunk().ok_or(Errno::INVAL)?;
        let connection: Socket = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNIX => self.connect_by_path(caller, rest)?.into(),
            family => self.connect_by_port(internet_address(family, rest).ok_or(Errno::AFNOSUPPORT)?)?.into(),
        };
        caller.give(connection, Some(descriptor), flags)?;
        Ok(Answer::Done(0))
    }

    fn connect_by_path(&self, caller: &Caller, name: &[u8]) -> io::Result<UnixStream> {
        // An abstract name starts with a zero, and so leads to the working directory, which is no socket.
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        let socket = caller.open_path(libc::AT_FDCWD, name, true)?;
        UnixStream::connect(self.own_file(&socket)?)
    }

    fn connect_by_port(&self, server: SocketAddr) -> io::Result<TcpStream> {
        let host = server.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(Errno::NETUNREACH.into());
        }
        let listeners = listeners_on(server.port());
        let own = locked(&self.own_sockets);
        if listeners.is_empty() || !listeners.iter().all(|inode| own.contains(inode)) {
            return Err(Errno::CONNREFUSED.into());
        }
        drop(own);
        TcpStream::connect(server)
    }
}

/// Reads what follows the family in a `sockaddr_in` or a `sockaddr_in6`.
fn internet_address(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let host = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*port)))
}

/// The inodes of all sockets on this machine that listen on a port.
fn listeners_on(port: u16) -> Vec<u64> {
    let ending = format!(":{port:04X}");
    let inode = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if local.ends_with(&ending) => inode.parse().ok(),
        _ => None,
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(inode).collect()
}
