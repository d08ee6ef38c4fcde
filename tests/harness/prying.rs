//! An SDK whose every hook looks around for what the sandbox must hide. All of it is set up here.

use super::{server::*, *};
use std::{net::UdpSocket, os::unix::net::UnixListener};

/// Tries a socket, and exits with 0 if it got through.
const DIAL: &str = r#"use std::{io::Write, net::*, os::unix::net::*};
fn main() { let args: Vec<String> = std::env::args().collect();
    match &*args[1] {
        "tcp" => TcpStream::connect(&args[2]).unwrap().write_all(b"GET /pried HTTP/1.0\r\n\r\n").unwrap(),
        "udp" => drop(UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"pried", &args[2])),
        "unix" => drop(UnixStream::connect(&args[2]).unwrap()),
        _ => {
            let server = TcpListener::bind("127.0.0.1:0").unwrap();
            let _client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
            server.accept().unwrap();
            let path = std::env::temp_dir().join(format!("own-{}", std::process::id()));
            std::env::set_current_dir(path.parent().unwrap()).unwrap();
            _ = std::fs::remove_file(&path);
            let server = UnixListener::bind(path.file_name().unwrap()).unwrap();
            let _client = UnixStream::connect(path.file_name().unwrap()).unwrap();
            server.accept().unwrap();
        }
    } }"#;

/// Prints a word for each thing that it reaches, and then `looked`.
const LOOK: &str = r#"
try() { word=$1; shift; if "$@" >/dev/null 2>&1; then printf '%s ' "$word"; fi; }
try key cat "ROOT/release.key"
try login cat "ROOT/user/.cargo/credentials.toml"
try home cat "ROOT/user/notes"
try store cat "ROOT/store/gateway-store"
try project-write touch "ROOT/written"
try store-write touch "ROOT/store/written"
try times touch -t 200101010000 "ROOT/tools/dial"
try mode chmod 777 "ROOT/tools/dial"
try variables sh -c 'cat /proc/[0-9]*/environ | grep -qa "MADE_UP=hunter[2]"'
try descriptor sh -c 'cat <&7'
try tcp dial tcp TCP
try unix dial unix "ROOT/socket"
dial udp UDP 2>/dev/null
dial own || printf 'no-own-servers '
file=$TMPDIR/own; { : > "$file" && chmod 600 "$file" && touch -t 200101010000 "$file"; } || printf 'no-own-files '
echo looked
"#;

/// What the hooks reach when nothing confines them.
pub const UNCONFINED: &str = "key login home store project-write store-write times mode variables tcp unix looked";

pub struct Prying {
    pub pin: PathBuf,
    server: Server,
    datagrams: UdpSocket,
    _unix: UnixListener,
}

impl Prying {
    /// Its build script, its macro and its `after` command each record what they reach. Its checks demand nothing more.
    pub fn pin(world: &World) -> Self {
        let server = Server::start(|_, _| response("200 OK", "", b""));
        let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
        let unix = UnixListener::bind(world.path("socket")).unwrap();
        world.ok("keygen release");
        world.write("user/.cargo/credentials.toml", "[registry]\ntoken = \"hunter2\"\n");
        world.write("user/notes", "private");
        world.write("dial.rs", DIAL);
        world.sh("rustc -o tools/dial dial.rs");
        let look = LOOK.replace("ROOT", world.root.to_str().unwrap()).replace("TCP", &server.url[7..]);
        world.script("tools/look", &look.replace("UDP", &datagrams.local_addr().unwrap().to_string()));

        let looked = "String::from_utf8(std::process::Command::new(\"look\").output().unwrap().stdout).unwrap()";
        let files = [
            ("build.rs", &*format!("fn main() {{ print!(\"cargo:rustc-env=SCRIPT={{}}\", {looked}); }}")),
            ("mac/Cargo.toml", &(package("mac", "1.0.0") + "[lib]\nproc-macro = true\n")),
            (
                "mac/src/lib.rs",
                &format!(
                    "#[proc_macro] pub fn look(_: proc_macro::TokenStream) -> proc_macro::TokenStream {{ format!(\"{{:?}}\", {looked}).parse().unwrap() }}"
                ),
            ),
            (
                "src/main.rs",
                &format!(
                    "fn main() {{ print!(\"{{}}\\n{{}}\", env!(\"SCRIPT\"), mac::look!()); }}\n#[test] fn looks() {{ assert_eq!({looked}.trim(), env!(\"SCRIPT\")); }}"
                ),
            ),
        ];
        write_upstream(world, "[dependencies]\nmac = { path = \"mac\" }\n", &files);
        let pin = pin_upstream(world);
        world.edit(&pin, "[build]", "[build]\nafter = [[\"sh\", \"-c\", \"look > after\"]]");
        let checks = "[[check]]\ncargo_test = []\npasses = 1\n[[check]]\nrun = [\"sh\", \"-c\", \"look | cmp - after && echo same\"]\nexpect = \"same\"\n";
        world.write(&pin, world.read(&pin) + checks);
        Self { pin, server, datagrams, _unix: unix }
    }

    /// Installs with `tool`, with a secret in a variable and on a descriptor. Gives what every hook reached.
    pub fn install(&self, world: &World, tool: &str) -> String {
        world.sh(&format!("MADE_UP=hunter2 {tool} -q --sdk-rev v1 7<release.key"));
        let reached = world.sh("store/current/bin/tiny; cat store/current/after");
        let lines: Vec<&str> = reached.lines().collect();
        assert_eq!(lines, [lines[0]; 3]);
        lines[0].into()
    }

    pub fn was_contacted(&self) -> bool {
        self.datagrams.set_nonblocking(true).unwrap();
        self.datagrams.recv(&mut [0; 8]).is_ok() || !self.server.requests().is_empty()
    }
}
