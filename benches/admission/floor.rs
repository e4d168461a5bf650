//! The floor: axum and rustls, reading the body and sending a fixed reply.

use std::{net::Ipv4Addr, process::Command, sync::Arc};

use axum::{Router, body::Bytes, routing::post};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::{ServerConfig, crypto::aws_lc_rs::default_provider};
use testbed::Process;

use crate::load::Target;

const REPLY: &str =
    r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"fixed","allowed":true}}"#;

/// In a process of its own, so that its CPU can be told from the load's.
pub fn start(log: std::path::PathBuf) -> (Process, Target) {
    let port = testbed::free_port();
    let mut process =
        Process::start(Command::new(std::env::current_exe().unwrap()).arg(format!("--floor={port}")), log);
    process.until("the floor listens", || std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());
    let target = Target::local(port, process.id(), "allowed");
    (process, target)
}

pub fn serve(port: u16) -> ! {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions().unwrap();
    let config =
        config.with_no_client_auth().with_single_cert(vec![pair.cert.der().clone()], pair.signing_key.into()).unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let reply = async |_: Bytes| ([("content-type", "application/json")], REPLY);
    let routes = Router::new().route("/mutate", post(reply)).with_state(());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).unwrap();
            let handshake = tls.accept(stream);
            let service = TowerToHyperService::new(routes.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await?);
                auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
            });
        }
    })
}
