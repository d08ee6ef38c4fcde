//! Bundles over HTTP.

use crate::{
    bundles::{INSTALL, exported},
    harness::{server::*, *},
};
use std::sync::Arc;

/// Cuts each answer after `most` bytes of the body.
fn cutting(bundle: Vec<u8>, most: impl Fn(usize) -> usize + Send + 'static, honours_ranges: bool) -> Server {
    Server::start(move |head, number| ranged_response(&bundle, if honours_ranges { head } else { "" }, most(number)))
}

#[test]
fn a_cut_download_resumes_or_is_refused() {
    let world = World::new();
    let bundle = exported(&world);
    let hopeless = cutting(bundle.clone(), |_| 1000, false);
    world.fails(&format!("{INSTALL} {}", hopeless.url), 3, "download-cut");
    world.fails("--store host verify", 4, "absent");

    let resuming = cutting(bundle.clone(), |_| 100_000, true);
    world.ok(&format!("{INSTALL} {}", resuming.url));
    assert_eq!(resuming.requests().len(), bundle.len().div_ceil(100_000));
    let restarting = cutting(bundle, |number| if number < 2 { 5000 << number } else { usize::MAX }, false);
    world.ok(&format!("{INSTALL} {}", restarting.url));
}

#[test]
fn passing_errors_are_retried_and_final_ones_are_not() {
    let world = World::new();
    let bundle = exported(&world);
    let flaky = Server::start(
        move |_, number| if number < 2 { response("503 Busy", "", b"") } else { response("200 OK", "", &bundle) },
    );
    world.ok(&format!("{INSTALL} {}", flaky.url));
    world.fails(&format!("--offline {INSTALL} {}", flaky.url), 1, "offline");
    let missing = Server::files(&world);
    let message = world.fails(&format!("{INSTALL} {}/x?signature=hunter2", missing.url), 1, "network");
    assert!(message.contains("404") && !message.contains("hunter2") && missing.requests().len() == 1, "{message}");
    let circling = Server::start(|_, _| response("302 Found", "location: /again\r\n", b""));
    assert_has(&world.fails(&format!("{INSTALL} {}", circling.url), 1, "network"), "redirects more than");
}

#[test]
fn a_token_stays_with_the_first_origin() {
    let world = World::new();
    let bundle = exported(&world);
    let second = Server::start(move |head, _| {
        if head.starts_with("get /end") {
            response("200 OK", "", &bundle)
        } else {
            response("302 Found", "location: /end\r\n", b"")
        }
    });
    let away = format!("location: {}/middle\r\n", second.url);
    let first = Server::start(move |head, _| {
        response("302 Found", if head.starts_with("get /next") { &away } else { "location: /next\r\n" }, b"")
    });
    succeeds(world.json(&format!("{INSTALL} {}", first.url)).env("GATEWAY_TOKEN", "hunter2\n"));
    let with_token = |server: &Server| {
        server.requests().iter().map(|head| head.contains("authorization: bearer hunter2")).collect::<Vec<_>>()
    };
    assert_eq!((with_token(&first), with_token(&second)), (vec![true; 2], vec![false; 2]));
}

#[test]
fn a_proxy_is_used_and_gets_no_token_in_the_clear() {
    let world = World::new();
    let bundle = exported(&world);
    let proxy = Server::start(move |_, _| response("200 OK", "", &bundle));
    let mut install = world.json(&format!("{INSTALL} http://releases.invalid/sdk.tar.zst"));
    succeeds(install.env("http_proxy", &proxy.url).env("HTTP_PROXY", &proxy.url));
    fails(install.env("GATEWAY_TOKEN", "hunter2"), 2, "usage");
    let direct = Server::files(&world);
    let mut install = world.json(&format!("{INSTALL} {}", direct.url));
    fails(
        install
            .env("http_proxy", &proxy.url)
            .env("HTTP_PROXY", &proxy.url)
            .env("NO_PROXY", "")
            .env("GATEWAY_TOKEN", "hunter2"),
        1,
        "network",
    );
    assert!(matches!(&proxy.requests()[..], [only] if only.starts_with("get http://releases.invalid/sdk.tar.zst")));
}

#[cfg(target_os = "linux")]
/// Serves over TLS. The world gets the certificate's authority as `authority.pem`.
fn secure_server(
    world: &World,
    certificate: rcgen::CertificateParams,
    answer: impl Fn(&str, usize) -> Vec<u8> + Send + 'static,
) -> Server {
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
    world.write("authority.pem", authority.pem());
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = certificate.signed_by(&key, &authority).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = Arc::new(
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key)
            .unwrap(),
    );
    let secure = move |stream| rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream);
    let mut server = Server::wrapped(secure, answer);
    server.url = server.url.replace("http", "https");
    server
}

#[test]
#[cfg(target_os = "linux")]
fn a_certificate_that_cannot_be_accepted_gets_its_remedy_and_no_second_try() {
    let world = World::new();
    let for_name = |name: &str| rcgen::CertificateParams::new([name.into()]).unwrap();
    let mut expired = for_name("127.0.0.1");
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    world.sh("mkdir none; : > none.pem");
    for (certificate, trusted, remedy) in [
        (expired, "authority.pem", "clock"),
        (for_name("releases.invalid"), "authority.pem", "a name that the certificate lists"),
        (for_name("127.0.0.1"), "first.pem", "SSL_CERT_FILE"),
        (for_name("127.0.0.1"), "none.pem", "ca-certificates"),
    ] {
        let server = secure_server(&world, certificate, |_, _| response("200 OK", "", b""));
        world.sh("[ -e first.pem ] || cp authority.pem first.pem");
        let mut list = world.json(&format!("repo list {}", server.url));
        assert_has(&fails(list.env("SSL_CERT_FILE", trusted).env("SSL_CERT_DIR", "none"), 1, "network"), remedy);
        assert!(server.requests().len() <= 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_private_authority_is_trusted_through_ssl_cert_file() {
    let world = World::new();
    let bundle = exported(&world);
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let downgrade = format!("location: {}/\r\n", Server::files(&world).url);
    let server = secure_server(&world, certificate, move |head, _| match head.starts_with("get /down") {
        true => response("302 Found", &downgrade, b""),
        false => response("200 OK", "", &bundle),
    });
    let install = |path: &str| world.json(&format!("{INSTALL} {}/{path}", server.url));
    fails(&mut install(""), 1, "network");
    succeeds(install("").env("SSL_CERT_FILE", "authority.pem"));
    assert_has(&fails(install("down").env("SSL_CERT_FILE", "authority.pem"), 1, "network"), "less secure");
}

#[test]
fn a_later_run_goes_on_from_what_an_earlier_one_left() {
    let world = World::new();
    let bundle = exported(&world);
    let size = bundle.len() as u64;
    let server = Server::start(move |head, number| match number {
        0 => ranged_response(&bundle, head, 400_000),
        1 => response("404 Not Found", "", b""),
        _ => ranged_response(&bundle, head, usize::MAX),
    });
    let install = format!("{INSTALL} {}", server.url);
    world.fails(&install, 3, "download-cut");
    world.ok("--store host gc");
    world.sh("cp -R host spoilt; printf xx | dd of=$(echo spoilt/cache/partial-downloads/*) bs=1 seek=300000 conv=notrunc 2>&1");
    assert_eq!(world.ok(&install)["downloaded_bytes"], size - 400_000 + 1);
    assert_eq!(world.sh("ls host/cache/partial-downloads"), "");
    world.ok(&install.replace("host", "spoilt"));
    assert!(world.ok(&install)["downloaded_bytes"].as_u64().unwrap() <= size);
}

#[test]
fn a_token_takes_the_place_of_a_login_in_the_address() {
    let world = World::new();
    let bundle = exported(&world);
    let server = Server::start(move |_, _| response("200 OK", "", &bundle));
    let address = server.url.replace("://", "://user:password@");
    succeeds(world.json(&format!("{INSTALL} {address}")).env("GATEWAY_TOKEN", "hunter2"));
    let head = &server.requests()[0];
    assert!(head.contains("bearer hunter2") && !head.contains("basic"), "{head}");
}
