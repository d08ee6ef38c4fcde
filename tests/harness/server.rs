//! Loopback servers: plain HTTP with any misbehaviour, and a sparse crate registry on top of it.

use super::{World, package, sha256};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

pub struct Server {
    pub url: String,
    /// Each request's head, in lower case.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the request's head and its number, and gives the bytes to send.
    pub fn start(answer: impl Fn(&str, usize) -> Vec<u8> + Send + 'static) -> Self {
        Self::wrapped(|stream| stream, answer)
    }

    pub fn wrapped<S: Read + Write>(
        wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static,
        answer: impl Fn(&str, usize) -> Vec<u8> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let mut stream = wrap(stream);
                let lines: Vec<String> = BufReader::new(&mut stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let head = lines.join("\n").to_lowercase();
                requests.lock().unwrap().push(head.clone());
                _ = stream.write_all(&answer(&head, number)).and_then(|()| stream.flush());
            }
        });
        server
    }

    /// Serves the files below `www` in the world.
    pub fn files(world: &World) -> Self {
        let root = world.path("www");
        Self::start(move |head, _| file_response(&root, head))
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    /// Makes this server the world's mirror of the default registry.
    pub fn mirror(world: &World) -> Self {
        let server = Self::files(world);
        world.write(
            "www/config.json",
            json!({ "dl": format!("{}/{{crate}}-{{version}}.crate", server.url) }).to_string(),
        );
        world.write(
            world.cargo_home.join("config.toml"),
            format!(
                "[source.crates-io]\nreplace-with = \"mirror\"\n[source.mirror]\nregistry = \"sparse+{}/\"\n",
                server.url
            ),
        );
        server
    }
}

/// Serves `body` with ranges, and cuts each answer after `most` bytes of the body.
pub fn ranged_response(body: &[u8], head: &str, most: usize) -> Vec<u8> {
    let from: Option<usize> =
        head.split_once("\nrange: bytes=").map(|(_, range)| range.split('-').next().unwrap().parse().unwrap());
    let part = &body[from.unwrap_or(0)..];
    let mut whole = match from {
        Some(from) => response(
            "206 Partial Content",
            &format!("content-range: bytes {from}-{}/{}\r\n", body.len() - 1, body.len()),
            part,
        ),
        None => response("200 OK", "", part),
    };
    whole.truncate(whole.len() - part.len().saturating_sub(most));
    whole
}

/// Heads are in lower case, and git asks for one name that is not.
pub fn file_response(root: &std::path::Path, head: &str) -> Vec<u8> {
    let path = head.split([' ', '?']).nth(1).unwrap_or("/")[1..].replace("/head", "/HEAD");
    match std::fs::read(root.join(path)) {
        Ok(body) => response("200 OK", "", &body),
        Err(_) => response("404 Not Found", "", b""),
    }
}

pub fn response(status: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len()).as_bytes(),
        body,
    ]
    .concat()
}

/// One entry of a tar, written without the checks that the `tar` crate makes on names.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub kind: tar::EntryType,
    pub mode: u32,
    /// Or a link's target.
    pub content: Vec<u8>,
}

impl Member {
    pub fn file(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self { name: name.into(), kind: tar::EntryType::Regular, mode: 0o644, content: content.as_ref().into() }
    }

    pub fn link(name: &str, target: &str) -> Self {
        Self { kind: tar::EntryType::Symlink, ..Self::file(name, target) }
    }
}

pub fn tar_of(members: &[Member]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for Member { name, kind, mode, content } in members {
        let mut header = tar::Header::new_gnu();
        let is_link = kind.is_symlink() || kind.is_hard_link();
        header.set_entry_type(*kind);
        header.set_mode(*mode);
        header.set_size(if is_link { 0 } else { content.len() as u64 });
        header.set_link_name_literal(if is_link { &content[..] } else { b"" }).unwrap();
        if name.len() >= 100 {
            tar.append_data(&mut header, name, &content[..]).unwrap();
            continue;
        }
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_cksum();
        tar.append(&header, if is_link { b"" } else { &content[..] }).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8], level: u32) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Adds a crate to the world's registry. `optional` names a dependency behind a feature.
pub fn publish(world: &World, name: &str, version: &str, files: &[(&str, &str)], optional: Option<&str>) {
    let extra = optional
        .map(|other| format!("[dependencies]\n{other} = {{ version = \"1\", optional = true }}\n"))
        .unwrap_or_default();
    let manifest = package(name, version) + &extra;
    let members: Vec<Member> = [("Cargo.toml", &*manifest)]
        .iter()
        .chain(files)
        .map(|(path, text)| Member::file(&format!("{name}-{version}/{path}"), text))
        .collect();
    let archive = gzip(&tar_of(&members), 6);
    let deps: Vec<_> = optional.iter().map(|other| json!({ "name": other, "req": "^1", "features": [], "optional": true, "default_features": true, "kind": "normal" })).collect();
    let row = json!({ "name": name, "vers": version, "deps": deps, "cksum": sha256(&archive), "features": {}, "yanked": false });
    let index = format!("www/{}/{}/{name}", &name[..2], &name[2..4]);
    world.write(&index, format!("{}{row}\n", std::fs::read_to_string(world.path(&index)).unwrap_or_default()));
    world.write(format!("www/{name}-{version}.crate"), archive);
}
