//! Servers as they are: busy, changing, private or endless.

use crate::{
    bundles::{INSTALL, exported},
    harness::{server::*, *},
};
use std::{
    io::Write,
    net::TcpListener,
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

#[test]
fn retry_after_is_obeyed_in_both_forms() {
    let world = World::new();
    let bundle = exported(&world);
    let times: Arc<Mutex<Vec<Instant>>> = Arc::default();
    let seen = times.clone();
    let server = Server::start(move |_, number| {
        seen.lock().unwrap().push(Instant::now());
        // The server's clock is an hour ahead.
        let now = SystemTime::now() + Duration::from_secs(3600);
        let [date, later] = [now, now + Duration::from_secs(1)].map(httpdate::fmt_http_date);
        match number {
            0 => response("429 Slow Down", "retry-after: 1\r\n", b""),
            1 => response("503 Busy", &format!("date: {date}\r\nretry-after: {later}\r\n"), b""),
            _ => response("200 OK", "", &bundle),
        }
    });
    world.ok(&format!("{INSTALL} {}", server.url));
    assert!(times.lock().unwrap().windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_secs(1)));

    let closed = Server::start(|_, _| response("503 Busy", "retry-after: 86400\r\n", b""));
    assert_has(&world.fails(&format!("{INSTALL} {}", closed.url), 1, "network"), "86400 seconds");
}

#[test]
fn a_resume_never_joins_two_versions() {
    for has_tags in [true, false] {
        let world = World::new();
        let pin = world.pinned_sdk();
        let server = Server::start(move |head, number| {
            let (version, body) = if number == 0 { ("old", [b'a'; 1000]) } else { ("new", [b'b'; 1000]) };
            let tag = if has_tags { format!("etag: \"{version}\"\r\n") } else { String::new() };
            if head.contains("\nrange: bytes=500-") && !head.contains("if-range: \"old\"") {
                return response("206 Partial", "content-range: bytes 500-999/1000\r\n", &body[500..]);
            }
            let mut whole = response("200 OK", &tag, &body);
            whole.truncate(whole.len() - if number == 0 { 500 } else { 0 });
            whole
        });
        world.write(
            &pin,
            format!("{}\n[[build.file]]\nsource = \"{}/helper\"\npath = \"helper\"\n", world.read(&pin), server.url),
        );
        world.ok("pin --sdk-rev v1");
        assert_has(&world.read(&pin), &sha256([b'b'; 1000]));
        assert_eq!(server.requests()[1].contains("if-range: \"old\""), has_tags);
    }
}

#[test]
fn a_private_release_comes_through_the_asset_api() {
    let world = World::new();
    let bundle = exported(&world);
    let storage = Server::start(move |_, _| response("200 OK", "", &bundle));
    let location = format!("location: {}/blob\r\n", storage.url);
    let api = Server::start(move |head, _| {
        match (head.contains("bearer hunter2"), head.lines().any(|line| line == "accept: application/octet-stream")) {
            (false, _) => response("404 Not Found", "", b""),
            (true, false) => response("200 OK", "", b"{\"id\": 5}"),
            (true, true) => response("302 Found", &location, b""),
        }
    });
    let mut install = world.json(&format!("{INSTALL} {}/repos/a/b/releases/assets/5", api.url));
    let message = fails(&mut install, 1, "network");
    assert!(
        message.contains("not found") && message.contains("GATEWAY_TOKEN") && !message.contains("PROXY"),
        "{message}"
    );
    succeeds(install.env("GATEWAY_TOKEN", "hunter2"));
    assert!(!storage.requests()[0].contains("hunter2"));
}

#[test]
fn a_token_reaches_sources_and_extra_files_only_at_its_origin() {
    let world = World::new();
    world.tiny_sdk();
    world.write("www/helper", "helper");
    world.sh("git -C upstream archive -o ../www/v1.tar.gz v1; git clone -q --bare upstream www/sdk.git; git -C www/sdk.git update-server-info");
    let root = world.path("www");
    let as_basic = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, "x-access-token:hunter2").to_lowercase();
    let private = Server::start(move |head, _| match head.contains("bearer hunter2") || head.contains(&as_basic) {
        true => file_response(&root, head),
        false => response("401 Unauthorized", "www-authenticate: Basic realm=\"x\"\r\n", b""),
    });
    let public = Server::files(&world);
    let with_token = |args: &str| {
        let mut command = world.json(args);
        command.env("GATEWAY_TOKEN", "hunter2").env("GATEWAY_TOKEN_ORIGIN", &private.url);
        command
    };
    let from_archive = format!("pin --sdk-rev v1 --source {}/v1.tar.gz", private.url);
    assert_has(
        &fails(with_token(&from_archive).env_remove("GATEWAY_TOKEN_ORIGIN"), 1, "network"),
        "GATEWAY_TOKEN_ORIGIN",
    );
    succeeds(&mut with_token(&format!("--project git pin --sdk-rev v1 --source {}/sdk.git", private.url)));
    let pin = path_of(&succeeds(&mut with_token(&from_archive)), "pin");
    let file = |server: &Server, path: &str| {
        format!("[[build.file]]\nsource = \"{}/helper\"\npath = \"{path}\"\n", server.url)
    };
    world.write(&pin, format!("{}\n{}{}", world.read(&pin), file(&public, "a"), file(&private, "b")));
    succeeds(&mut with_token("pin --sdk-rev v1"));
    succeeds(&mut with_token("--store other --sdk-rev v1"));
    assert!(public.requests().iter().all(|head| !head.contains("authorization")) && !public.requests().is_empty());
    assert_eq!(world.sh("grep -rl hunter2 store other manifests git user || true"), "");
}

#[test]
fn plain_http_needs_no_certificates() {
    let world = World::new();
    let bundle = exported(&world);
    let server = Server::start(move |_, _| response("200 OK", "", &bundle));
    world.sh("mkdir none; : > none.pem");
    succeeds(
        world.json(&format!("{INSTALL} {}", server.url)).env("SSL_CERT_FILE", "none.pem").env("SSL_CERT_DIR", "none"),
    );
}

#[test]
fn an_endless_body_ends_with_an_error() {
    let world = World::new();
    let bundle = exported(&world);
    // zstd reads such frames for ever, and gives nothing for them.
    let skipped = [&[0x50, 0x2a, 0x4d, 0x18, 0, 0, 1, 0][..], &[0; 1 << 16]].concat();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = std::io::Read::read(&mut stream, &mut [0; 4096]);
            _ = stream.write_all(&[b"HTTP/1.1 200 OK\r\n\r\n", &bundle[..]].concat());
            while stream.write_all(&skipped).is_ok() {}
        }
    });
    world.fails(&format!("{INSTALL} {url}"), 3, "limit-exceeded");
    world.fails("--store host verify", 4, "absent");
}

#[test]
fn a_page_in_place_of_a_missing_file_counts_as_missing() {
    let world = World::new();
    fleet::init_repository(&world);
    fleet::publish_revision(&world, "1", "");
    let large = [b"<html>".as_slice(), &[0xE9; 3 << 20]].concat();
    for (number, page) in [&b"\n<!doctype html>"[..], b"", b"{\"error\": \"no such key\"}", &large].iter().enumerate() {
        let (root, page) = (world.path("www"), page.to_vec());
        let server = Server::start(move |head, _| match file_response(&root, head) {
            found if found.starts_with(b"HTTP/1.1 200") => found,
            _ => response("200 OK", "", &page),
        });
        let follow = |path: &str| format!("--store {number} update --key root.pub --repo {}{path}", server.url);
        assert_has(&world.fails(&follow("/elsewhere"), 1, "network"), "a page that is not this file");
        assert_eq!(world.ok(&follow(""))["release"], 1);
    }
}

#[test]
fn a_repository_that_was_stored_gzipped_is_read() {
    let world = World::new();
    fleet::init_repository(&world);
    let root = world.path("www");
    let server = Server::start(move |head, _| match std::fs::read(root.join(&head.split(' ').nth(1).unwrap()[1..])) {
        Ok(file) => response("200 OK", "content-encoding: gzip\r\n", &gzip(&file, 6)),
        Err(_) => response("404 Not Found", "", b""),
    });
    let update = format!("update --key root.pub --repo {}", server.url);
    fleet::publish_revision(&world, "1", "");
    assert_eq!(world.ok(&update)["release"], 1);
    fleet::publish_revision(&world, "2", "");
    world.sh("rm www/targets/*.tar.zst");
    assert_eq!(world.ok(&update)["release"], 2);

    world.write("www/metadata/timestamp.json", format!("{{\"signed\"{}", " ".repeat(2 << 20)));
    world.fails(&update, 3, "limit-exceeded");
}

#[test]
fn a_server_that_never_answers_is_asked_twice() {
    let world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let message = world.fails(&format!("repo list http://{}", listener.local_addr().unwrap()), 1, "network");
    assert_has(&message, "too slow: 0 bytes");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 2);
}
