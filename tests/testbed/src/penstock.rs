//! `penstock serve`, seen from outside.

use std::{
    ffi::{OsStr, OsString},
    fs,
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Authority, Process, eventually, free_port};

/// A server that is not running: its ports, files and flags, which outlast a restart.
pub struct Server {
    binary: PathBuf,
    flags: Vec<OsString>,
    pub port: u16,
    pub admin_port: u16,
    pub authority: Arc<Authority>,
    pub folder: TempDir,
}

impl Server {
    pub fn new(binary: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::default();
        authority.issue().mount(folder.path());
        Self {
            binary: binary.into(),
            flags: Vec::new(),
            port: free_port(),
            admin_port: free_port(),
            authority: authority.into(),
            folder,
        }
    }

    pub fn flag(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        self.flags.extend([flag.into(), value.as_ref().into()]);
        self
    }

    /// Passes `flag` a file that holds `text`.
    pub fn file(self, flag: &str, text: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join(format!("{}.yaml", flag.trim_start_matches('-')));
        fs::write(&path, text).unwrap();
        self.flag(flag, path)
    }

    pub fn objects(self, objects: &[Value]) -> Self {
        self.file("--objects", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}/mutate", self.port)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(&self.folder).args(["serve", "--tls-cert", "tls.crt", "--tls-key", "tls.key"]);
        command.args([
            format!("--listen=127.0.0.1:{}", self.port),
            format!("--admin-listen=127.0.0.1:{}", self.admin_port),
        ]);
        command.args(&self.flags);
        command
    }

    /// Returns once it is listening, which may be before it is ready.
    pub fn spawn(self, command: &mut Command) -> Penstock {
        let process = Process::start(command, self.folder.path().join("penstock.log"));
        let mut penstock = Penstock { process, client: self.authority.client("http/1.1"), server: self };
        penstock.wait_for("/healthz");
        penstock
    }

    pub fn start(self) -> Penstock {
        let mut command = self.command();
        let mut penstock = self.spawn(&mut command);
        penstock.wait_for("/readyz");
        penstock
    }
}

pub struct Penstock {
    pub process: Process,
    pub client: reqwest::blocking::Client,
    pub server: Server,
}

/// A review's response, and the object with its patch applied.
#[derive(Debug)]
pub struct Admitted {
    pub response: Value,
    pub patch: Vec<Value>,
    pub object: Value,
}

impl Admitted {
    /// Panics on a reply that the API server would not take.
    pub fn read(review: &Value, reply: &str) -> Self {
        let response = serde_json::from_str::<Value>(reply).unwrap()["response"].take();
        assert_eq!(response["uid"], review["request"]["uid"]);
        let patch = response["patch"].as_str().map_or(b"[]".into(), |patch| BASE64_STANDARD.decode(patch).unwrap());
        let mut object = review["request"]["object"].clone();
        let applied = json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap());
        assert!(applied.is_ok(), "{applied:?} from {}", String::from_utf8_lossy(&patch));
        Self { response, patch: serde_json::from_slice(&patch).unwrap(), object }
    }

    pub fn allowed(&self) -> bool {
        self.response["allowed"] == true
    }

    /// The audit annotation of a reason, or an empty string.
    pub fn reason(&self, code: &str) -> &str {
        self.response["auditAnnotations"][code].as_str().unwrap_or_default()
    }

    pub fn warnings(&self) -> Vec<String> {
        serde_json::from_value(self.response["warnings"].clone()).unwrap_or_default()
    }
}

fn fetch(client: &reqwest::blocking::Client, port: u16, path: &str) -> Option<(u16, String)> {
    let response = client.get(format!("http://127.0.0.1:{port}{path}")).send().ok()?;
    Some((response.status().as_u16(), response.text().ok()?))
}

impl Penstock {
    pub fn wait_for(&mut self, path: &str) {
        let client = &self.client;
        let port = self.server.admin_port;
        self.process.until(&format!("penstock answers {path}"), || {
            fetch(client, port, path).is_some_and(|reply| reply.0 == 200)
        });
    }

    /// The status and body of a path on the admin port.
    pub fn admin(&self, path: &str) -> (u16, String) {
        fetch(&self.client, self.server.admin_port, path).unwrap()
    }

    /// The sum of the series whose name and labels start with `prefix`.
    pub fn measure(&self, prefix: &str) -> f64 {
        let text = self.admin("/metrics").1;
        text.lines()
            .filter(|line| line.starts_with(prefix))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// [`Self::measure`], for whole numbers.
    pub fn metric(&self, prefix: &str) -> u64 {
        self.measure(prefix).abs().to_string().parse().unwrap()
    }

    /// Makes a change, and returns once a reconciler has run because of it and the loop has nothing left to do.
    /// Without this, a test that nothing happens would pass with a stalled loop.
    #[track_caller]
    pub fn reconciles<T>(&self, reconciler: &str, change: impl FnOnce() -> T) -> T {
        let runs = || self.metric(&format!("penstock_reconciles_total{{reconciler=\"{reconciler}\""));
        let is_idle = || self.metric("penstock_queue_depth") == 0;
        eventually("the loop is idle", is_idle);
        let before = runs();
        let changed = change();
        eventually("the loop has seen the change", || runs() > before && is_idle());
        changed
    }

    pub fn post(&self, query: &str, body: impl Into<reqwest::blocking::Body>) -> (u16, String) {
        let response = self
            .client
            .post(self.server.url() + query)
            .header("content-type", "application/json")
            .body(body)
            .send()
            .unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    #[track_caller]
    pub fn review(&self, review: &Value) -> Admitted {
        let (status, reply) = self.post("", review.to_string());
        assert_eq!(status, 200, "{reply}");
        Admitted::read(review, &reply)
    }

    #[track_caller]
    pub fn admit(&self, object: &Value) -> Admitted {
        self.review(&crate::objects::review(object, None))
    }

    /// SIGKILL. The result can be started again on the same ports.
    pub fn kill(self) -> Server {
        self.server
    }
}
