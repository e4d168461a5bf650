//! The server: protocols, keys, bad requests, logs and the flags that stop a start.

pub mod faults;
pub mod load;
pub mod tenants;

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::KeyPair;
use rustls::{ClientConnection, StreamOwned};
use serde_json::{Value, json};
use testbed::{Admitted, Pair, Server, eventually, objects::*, run};

use crate::{BINARY, penstock, serving};

pub fn connect(server: &Server) -> StreamOwned<ClientConnection, TcpStream> {
    let tls =
        ClientConnection::new(server.authority.client_config("http/1.1"), "127.0.0.1".try_into().unwrap()).unwrap();
    let socket = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(40))).unwrap();
    StreamOwned::new(tls, socket)
}

pub fn request_head(length: usize) -> String {
    format!("POST /mutate HTTP/1.1\r\nHost: penstock\r\nContent-Length: {length}\r\n\r\n")
}

pub fn status_line(stream: impl std::io::Read) -> String {
    BufReader::new(stream).lines().next().and_then(Result::ok).unwrap_or_default()
}

#[test]
fn the_demo_shows_a_change_and_a_reason_for_each_rule() {
    let demo = run(penstock(&["demo"]).current_dir("/"), "").exits(0);
    let sections: Vec<_> = demo.stdout.split("\n\n").skip(1).collect();
    for (section, change) in sections.iter().zip([
        "memory: 9728Mi",
        "key: fluid.io/s-ml-corpus",
        "key: fluid.io/s-ml-demo",
        "name: etl-driver",
        "memory: 2Gi",
        "memory: 12Gi",
    ]) {
        assert!(
            section.lines().any(|line| line.starts_with("  +") && line.contains(change)) && section.contains("why: "),
            "{section}"
        );
    }
    assert_eq!(sections.len(), 6);
}

#[test]
fn reviews_are_answered_over_both_versions_of_http() {
    let penstock = serving(&cached("images"), &json!({}));
    let review = review(&reader("app", &["images"]), None);
    for (protocol, version) in [("http/1.1", "HTTP/1.1"), ("h2", "HTTP/2.0")] {
        let response = penstock
            .server
            .authority
            .client(protocol)
            .post(penstock.server.url())
            .body(review.to_string())
            .send()
            .unwrap();
        assert_eq!(format!("{:?}", response.version()), version);
        assert_eq!(
            preferred_keys(&Admitted::read(&review, &response.text().unwrap()).object),
            ["fluid.io/s-ml-images"]
        );
    }
    assert_eq!(penstock.metric(r#"penstock_admission_reviews_total{outcome="patched"}"#), 2);
    assert_eq!(penstock.metric("penstock_admission_duration_seconds_count"), 2);
}

/// The key inside a PKCS#8 wrapper, which is PKCS#1 for RSA and SEC1 for ECDSA.
fn unwrapped(key: &KeyPair, label: &str) -> String {
    /// A DER element's contents, and what follows it.
    fn element(der: &[u8]) -> (&[u8], &[u8]) {
        let (length, rest) = match der[1] {
            short @ ..0x80 => (usize::from(short), &der[2..]),
            long => {
                let (digits, rest) = der[2..].split_at(usize::from(long & 0x7f));
                (digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)), rest)
            }
        };
        rest.split_at(length)
    }
    let after_version = element(element(key.serialized_der()).0).1;
    let inner = element(element(after_version).1).0;
    format!(
        "-----BEGIN {label} PRIVATE KEY-----\n{}\n-----END {label} PRIVATE KEY-----\n",
        BASE64_STANDARD.encode(inner)
    )
}

#[test]
fn every_key_format_of_cert_manager_loads_with_a_chain() {
    let [rsa, ecdsa, ed25519] = [&rcgen::PKCS_RSA_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ED25519]
        .map(|kind| KeyPair::generate_for(kind).unwrap());
    for (key, pem) in [
        (&rsa, unwrapped(&rsa, "RSA")),
        (&ecdsa, unwrapped(&ecdsa, "EC")),
        (&rsa, rsa.serialize_pem()),
        (&ecdsa, ecdsa.serialize_pem()),
        (&ed25519, ed25519.serialize_pem()),
    ] {
        let server = Server::new(BINARY).objects(&[]);
        let intermediate = server.authority.intermediate();
        Pair { certificate: intermediate.issue_with(key, |_| {}).certificate + &intermediate.pem(), key: pem }
            .mount(server.folder.path());
        assert!(server.start().admit(&pod("app")).allowed());
    }
}

#[test]
fn a_body_that_is_not_a_review_gets_a_400_that_says_why() {
    let penstock = serving(&[], &json!({}));
    let changed = |patch: Value| with(review(&pod("app"), None), &patch).to_string().into_bytes();
    for (body, why) in [
        (Vec::new(), "EOF"),
        (b"\xff\xfe".into(), "utf-8"),
        (b"7".into(), "expected a JSON object"),
        ("[".repeat(1 << 20).into(), "not an AdmissionReview"),
        (changed(json!({"request": null})), "missing field `request`"),
        (changed(json!({"request": {"uid": ""}})), "request.uid is empty"),
        (changed(json!({"request": {"dryRun": "yes"}})), "request.dryRun"),
        (changed(json!({"kind": "Pod"})), "kind must be AdmissionReview"),
        (changed(json!({"apiVersion": "v9"})), "apiVersion must be"),
    ] {
        let (status, message) = penstock.post("", body);
        assert!(status == 400 && message.contains(why), "{status} {message}");
    }
}

#[test]
fn deep_nesting_and_endless_lists_are_answered() {
    let penstock = serving(&[class("capped", "2Gi"), cache_runtime("demo", &json!({}))], &json!({}));
    let marked = |limit| with(worker("demo", limit), &json!({"spec": {"template": {"deep": "DEEP"}}}));
    let nested = |core: &str| format!("{}{core}{}", "[".repeat(200_000), "]".repeat(200_000));
    let review = review(&marked("1Gi"), Some(&marked("1Gi")));
    let body = review.to_string().replacen("\"DEEP\"", &nested("1"), 1).replacen("\"DEEP\"", &nested("2"), 1);
    assert_eq!(memory_limit(&Admitted::read(&review, &penstock.post("", body).1).object), "2Gi");

    let endless = penstock.admit(&with(opted_in(pod("app")), &json!({"spec": {"volumes": vec![json!({}); 100_000]}})));
    assert!(endless.allowed() && endless.reason("unreadable").contains("object.spec.volumes"), "{}", endless.response);
}

#[test]
fn the_size_limit_is_16_mib_and_is_enforced_before_the_body_arrives() {
    let penstock = serving(&[], &json!({}));
    let padded = |length: usize| {
        let mut body = review(&pod("app"), None).to_string().into_bytes();
        body.resize(length, b' ');
        body
    };
    assert_eq!(penstock.post("", padded(16 << 20)).0, 200);

    let mut promised = connect(&penstock.server);
    promised.write_all(request_head(1 << 40).as_bytes()).unwrap();
    assert!(status_line(promised).contains("413"));

    // A client that sends everything before it reads, with and without saying how much.
    let body = padded((16 << 20) + 1);
    let chunked =
        format!("POST /mutate HTTP/1.1\r\nHost: penstock\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n", body.len());
    for head in [request_head(body.len()), chunked] {
        let mut stream = connect(&penstock.server);
        stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
        assert!(status_line(stream).contains("413"));
    }
}

#[test]
fn logs_name_objects_and_reasons_and_never_hold_contents() {
    for format in ["text", "json"] {
        let penstock =
            Server::new(BINARY).objects(&[]).flag("--log-format", format).flag("--log-level", "trace").start();
        let secret = json!({"metadata": {"annotations": {"note": "hunter2"}}, "spec": {"hostname": "hunter2"}});
        penstock.admit(&with(pod("app"), &json!({"spec": {"containers": "hunter2"}})));
        penstock.post("", r#"{"request": "hunter2"}"#);
        penstock.admit(&pod("two\nlines \"quoted\""));
        penstock.admit(&with(reader("last", &["hunter2"]), &secret));
        eventually("the last review is logged", || penstock.process.log().contains("dataset-unknown"));
        let log = penstock.process.log();
        assert!(!log.contains("hunter2") && log.contains("\"last\""), "{log}");
        assert!(log.contains(r#""two\nlines \"quoted\"""#), "{log}");
        assert_eq!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), format == "json");
    }
}

#[test]
fn a_bad_flag_or_certificate_stops_the_start_and_is_named() {
    let start = |server: &Server| run(&mut server.command(), "").exits(2);
    let server = || Server::new(BINARY).objects(&[]);
    start(&server().flag("--log-format", "xml")).says("--log-format");
    start(&server().flag("--shutdown-delay", "soon")).says("--shutdown-delay");
    start(&server().flag("--config", "absent.yaml")).says("--config absent.yaml");
    start(&Server::new(BINARY).flag("--kubeconfig", "absent")).says("--kubeconfig absent");

    let taken = server();
    let _holder = TcpListener::bind(("127.0.0.1", taken.admin_port)).unwrap();
    start(&taken).says("--admin-listen 127.0.0.1:");

    let server = server();
    let good = server.authority.issue();
    let other = server.authority.issue();
    for (pair, why) in [
        (Pair { key: other.key, ..good.clone() }, "--tls-key tls.key: it is not the key of --tls-cert tls.crt"),
        (Pair { key: good.certificate.clone(), ..good.clone() }, "--tls-key tls.key: it does not hold"),
        (Pair { certificate: good.certificate[..200].into(), ..good }, "--tls-cert tls.crt: it does not hold"),
    ] {
        pair.mount(server.folder.path());
        start(&server).says(why);
    }
    fs::remove_file(server.folder.path().join("tls.crt")).unwrap();
    start(&server).says("--tls-cert tls.crt: No such file");
}
