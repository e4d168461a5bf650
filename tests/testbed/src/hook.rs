//! Someone else's webhook, which gives every object the same patch.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};

use crate::Authority;

/// It stops accepting after this many connections, so that it cannot outgrow its test.
const MAX_CONNECTIONS: usize = 64;

/// Serves the patch on loopback. Returns a registration for the creation of pods, with this name.
pub fn patching_webhook(name: &str, patch: &Value) -> Value {
    let authority = Authority::default();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let pair = authority.issue();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let chain = vec![CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap()];
    let builder =
        ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    let tls = Arc::new(builder.with_no_client_auth().with_single_cert(chain, key).unwrap());
    let patch = BASE64_STANDARD.encode(patch.to_string());
    thread::spawn(move || {
        for socket in listener.incoming().flatten().take(MAX_CONNECTIONS) {
            let stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
            let patch = patch.clone();
            thread::spawn(move || serve(BufReader::new(stream), &patch));
        }
    });
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": name},
        "webhooks": [{"name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority.pem())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]}]})
}

fn serve(mut stream: BufReader<StreamOwned<ServerConnection, TcpStream>>, patch: &str) -> io::Result<()> {
    loop {
        let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some(length) = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()) else {
            return Ok(());
        };
        let review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
        let response =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let body =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
        let reply = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}
