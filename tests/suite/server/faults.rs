//! The server under load while its certificate changes, it is told to stop, or clients misbehave.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use serde_json::json;
use testbed::{Installation, Pair, Penstock, Server, eventually, objects::*, throughout};

use crate::server::load::under_load;
use crate::server::{connect, request_head, status_line};
use crate::{BINARY, serving};

fn served_certificate(server: &Server) -> Vec<u8> {
    let mut stream = connect(server);
    stream.conn.complete_io(&mut stream.sock).unwrap();
    stream.conn.peer_certificates().unwrap()[0].to_vec()
}

fn assert_within_the_charts_memory_limit(penstock: &Penstock) {
    let chart = testbed::yaml(&Installation::template(&json!({})).exits(0).stdout);
    let limit = memory_limit(chart.iter().find(|object| object["kind"] == "Deployment").unwrap());
    let peak = testbed::memory_mib(penstock.process.id(), "VmHWM");
    let limit = limit.strip_suffix("Mi").unwrap().parse::<f64>().unwrap();
    println!("peak memory: {peak:.0} MiB");
    assert!(peak < limit, "{peak} MiB");
}

#[test]
fn a_rotated_certificate_is_served_within_ten_seconds_and_a_bad_pair_never_is() {
    let penstock = serving(&cached("images"), &json!({}));
    let server = &penstock.server;
    let folder = penstock.server.folder.path();
    under_load(server, || {
        let first = served_certificate(server);
        let next = server.authority.issue();
        for (rejected, bad) in (1..).zip([
            Pair { certificate: next.certificate[..300].into(), ..next.clone() },
            Pair { key: next.key[..80].into(), ..next.clone() },
            Pair { key: server.authority.issue().key, ..next.clone() },
        ]) {
            bad.mount(folder);
            eventually("the pair is rejected", || {
                penstock.metric(r#"penstock_certificate_reloads_total{result="rejected"}"#) >= rejected
            });
            assert_eq!(served_certificate(server), first);
        }
        fs::remove_file(folder.join("..data")).unwrap();
        throughout(2, "the last good pair is served", || served_certificate(server) == first);

        let swapped = Instant::now();
        next.mount(folder);
        eventually("the new certificate is served", || served_certificate(server) != first);
        assert!(swapped.elapsed() < Duration::from_secs(10));
    });
    assert!(penstock.process.log().contains("it is not the key of"));
}

#[test]
fn on_sigterm_it_goes_unready_serves_on_and_answers_what_is_in_flight() {
    let mut penstock = Server::new(BINARY).objects(&cached("images")).flag("--shutdown-delay", "6s").start();
    let body = review(&reader("app", &["images"]), None).to_string();
    let mut idle = connect(&penstock.server);
    idle.flush().unwrap();
    let mut in_flight = under_load(&penstock.server, || {
        penstock.process.terminate();
        eventually("it is unready", || penstock.admin("/readyz").0 == 503);
        throughout(2, "it is alive", || penstock.admin("/healthz").0 == 200);
        let mut stream = connect(&penstock.server);
        stream.write_all((request_head(body.len()) + &body[..100]).as_bytes()).unwrap();
        stream
    });
    eventually("it stops accepting", || TcpStream::connect(("127.0.0.1", penstock.server.port)).is_err());
    assert!(penstock.process.exit_status().is_none());
    in_flight.write_all(&body.as_bytes()[100..]).unwrap();
    assert!(status_line(in_flight).contains("200"));
    eventually("it exits", || penstock.process.exit_status().is_some());
    assert!(penstock.process.exit_status().unwrap().success() && !penstock.process.log().contains("gave up"));
}

#[test]
fn slow_idle_and_mute_clients_are_cut_off_and_crowd_nobody_out() {
    let penstock = serving(&cached("images"), &json!({}));
    let server = &penstock.server;
    under_load(server, || {
        let plain = |bytes: &[u8]| {
            let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
            stream.write_all(bytes).unwrap();
            stream
        };
        let secure = |text: &str| {
            let mut stream = connect(server);
            stream.write_all(text.as_bytes()).unwrap();
            stream
        };
        // More than the server keeps, each stopping before or inside its handshake.
        let pace = |index: usize| thread::sleep(Duration::from_millis(u64::from(index.is_multiple_of(2)) * 4));
        let mute: Vec<_> = (0..1200)
            .inspect(|index| pace(*index))
            .map(|index| plain(&b"\x16\x03\x01\x02\x00\x01"[..index % 7]))
            .collect();
        let half_headers: Vec<_> = (0..50).map(|_| secure("POST /mutate HTTP/1.1\r\nHost: pen")).collect();
        let half_bodies: Vec<_> = (0..200).map(|_| secure(&(request_head(65_000) + &" ".repeat(64_000)))).collect();

        assert!(half_bodies.into_iter().all(|stream| status_line(stream).contains("408")));
        assert!(half_headers.into_iter().all(|stream| status_line(stream).is_empty()));
        for mut stream in mute {
            let ended = stream.read(&mut [0]).map_err(|error| error.kind());
            assert!(matches!(ended, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{ended:?}");
        }
    });
    for cause in ["evicted", "idle"] {
        assert!(penstock.metric(&format!("penstock_connections_dropped_total{{cause=\"{cause}\"")) > 0, "{cause}");
    }
    assert_within_the_charts_memory_limit(&penstock);
}

#[test]
fn a_client_that_is_still_sending_after_the_time_limit_gets_its_408_and_no_reset() {
    let penstock = serving(&[], &json!({}));
    let body = vec![b' '; 16 << 20];
    let mut stream = connect(&penstock.server);
    stream.write_all(request_head(body.len()).as_bytes()).unwrap();
    eventually("the body is overdue", || penstock.process.log().contains("did not arrive"));
    stream.write_all(&body).unwrap();
    assert!(status_line(stream).contains("408"));
}

#[test]
fn a_body_that_is_only_promised_crowds_out_no_large_review() {
    let penstock = serving(&cached("images"), &json!({}));
    let promise = |_| {
        let mut stream = connect(&penstock.server);
        stream.write_all((request_head(16 << 20) + "{").as_bytes()).unwrap();
        stream
    };
    let _promises: Vec<_> = (0..8).map(promise).collect();
    eventually("each first byte has arrived", || penstock.metric("penstock_admission_bytes_in_flight") >= 8);
    let padding = json!({"metadata": {"annotations": {"padding": "x".repeat(200_000)}}});
    assert!(!penstock.admit(&with(reader("large", &["images"]), &padding)).patch.is_empty());
    assert_eq!(penstock.metric("penstock_admission_bytes_in_flight"), 8);
}

#[test]
fn two_hundred_huge_reviews_at_once_are_answered_or_refused_within_the_memory_limit() {
    let penstock = serving(&cached("images"), &json!({}));
    let padding = json!({"metadata": {"annotations": {"padding": "x".repeat((16 << 20) - 2000)}}});
    let body: &'static str = review(&with(reader("huge", &["images"]), &padding), None).to_string().leak();
    let server = &penstock.server;
    for protocol in ["http/1.1", "h2"] {
        let shared_client = server.authority.client(protocol);
        let all_connected = Barrier::new(200);
        let send = || {
            // HTTP/2 senders share a connection. The others get a client each, so that each keeps its own.
            let client = if protocol == "h2" { shared_client.clone() } else { server.authority.client(protocol) };
            // Each connects before the flood, which would otherwise starve a handshake past its time limit.
            let connected = client.get(server.url()).send().map(drop);
            all_connected.wait();
            // A panic before the barrier would leave the other senders waiting for ever.
            connected.unwrap();
            client.post(server.url()).timeout(Duration::from_mins(2)).body(body).send().unwrap().status().as_u16()
        };
        let statuses: Vec<_> = under_load(server, || {
            thread::scope(|scope| {
                let senders: Vec<_> = (0..200).map(|_| scope.spawn(send)).collect();
                senders.into_iter().map(|sender| sender.join().unwrap()).collect()
            })
        });
        let count = |status| statuses.iter().filter(|found| **found == status).count();
        // On a busy machine a body may also take too long to arrive.
        assert!(count(200) > 0 && count(429) > 0 && count(200) + count(429) + count(408) == 200, "{statuses:?}");
    }
    eventually("the budget is free again", || penstock.metric("penstock_admission_bytes_in_flight") == 0);
    assert_within_the_charts_memory_limit(&penstock);
}

#[test]
fn a_log_that_nobody_reads_does_not_hold_up_reviews() {
    let server = Server::new(BINARY).objects(&[]);
    let mut child = server.command().stderr(std::process::Stdio::piped()).spawn().unwrap();
    let client = server.authority.client("http/1.1");
    let body = review(&opted_in(pod(&"n".repeat(10_000))), None).to_string();
    let send = || client.post(server.url()).body(body.clone()).send().is_ok_and(|response| response.status() == 200);
    let started = (0..300).any(|_| {
        send() || {
            thread::sleep(Duration::from_millis(100));
            false
        }
    });
    let all_answered = started && (0..400).all(|_| send());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(all_answered);
}
