//! The control plane's processes. Without a kubelet, pods are scheduled and never run.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Authority, Process, Ran, free_port, objects, run, tool};

pub(crate) const ADMIN_TOKEN: &str = "admin";
const SERVICE_ACCOUNT: &str = "system:serviceaccount:penstock-system:penstock";

pub struct Cluster {
    others: Vec<Process>,
    api_server: Option<Process>,
    etcd: Process,
    etcd_port: u16,
    pub port: u16,
    pub(crate) client: reqwest::blocking::Client,
    flags: Vec<String>,
    folder: TempDir,
}

impl Cluster {
    /// etcd and the API server, with the namespace `ml` and no CRDs. `flags` go to the API server.
    pub fn bare(flags: &[&str]) -> Self {
        Self::on_port(free_port(), flags)
    }

    pub fn on_port(port: u16, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let authority = Authority::default();
        authority.issue().mount(folder.path());
        // Everything that penstock asks of the API server, for tests that count its requests.
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "users": [SERVICE_ACCOUNT]}]});
        let tokens = format!("{ADMIN_TOKEN},admin,1,system:masters\n");
        for (name, text) in [("ca.crt", authority.pem()), ("audit.json", audit.to_string()), ("tokens.csv", tokens)] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let etcd_port = free_port();
        let peer = format!("http://127.0.0.1:{}", free_port());
        let url = format!("http://127.0.0.1:{etcd_port}");
        let mut etcd = tool("etcd");
        etcd.current_dir(&folder).args([
            "--listen-client-urls",
            &url,
            "--advertise-client-urls",
            &url,
            "--listen-peer-urls",
            &peer,
        ]);
        etcd.args(["--initial-advertise-peer-urls", &peer, "--initial-cluster", &format!("default={peer}")]);
        let mut cluster = Self {
            others: Vec::new(),
            api_server: None,
            etcd: Process::start(&mut etcd, folder.path().join("etcd.log")),
            etcd_port,
            port,
            client: authority.client("h2"),
            flags: flags.iter().map(ToString::to_string).collect(),
            folder,
        };
        cluster.kubeconfig("admin", ADMIN_TOKEN, cluster.port);
        cluster.start_api_server();
        cluster.add_namespace("ml");
        cluster
    }

    /// A control plane with the CRDs installed.
    pub fn start() -> Self {
        let cluster = Self::bare(&[]);
        cluster.install_crds(&crate::Crds::from_environment());
        cluster
    }

    pub fn start_api_server(&mut self) {
        let port = self.port;
        self.api_server = Some(self.api_server_on(port));
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Runs `act` against an API server on another port, where penstock cannot see it happen.
    pub fn out_of_sight(&mut self, act: impl FnOnce(&Self)) {
        let usual = std::mem::replace(&mut self.port, free_port());
        self.start_api_server();
        act(self);
        self.stop_api_server();
        self.port = usual;
    }

    fn api_server_on(&self, port: u16) -> Process {
        let mut command = tool("kube-apiserver");
        command.current_dir(&self.folder).args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            &format!("--secure-port={port}"),
            &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port),
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            // Fluid's FUSE clients are.
            "--allow-privileged",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
        ]);
        let mut process = Process::start(command.args(&self.flags), self.path("kube-apiserver.log"));
        let ready = || self.try_request("GET", "/readyz", None).is_ok_and(|reply| reply.status == 200);
        process.until("the API server is ready", ready);
        process
    }

    /// The garbage collector, and the controllers named.
    pub fn start_controllers(&mut self, more: &[&str]) {
        let controllers = format!("--controllers=garbage-collector-controller,{}", more.join(","));
        let trusted = format!("--root-ca-file={}", self.path("ca.crt").display());
        self.start_component("kube-controller-manager", &[controllers.trim_end_matches(','), &trusted]);
    }

    pub fn start_scheduler(&mut self) {
        self.start_component("kube-scheduler", &[]);
    }

    fn start_component(&mut self, name: &str, flags: &[&str]) {
        let mut command = tool(name);
        command
            .args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"])
            .arg(self.admin_kubeconfig())
            .args(flags);
        self.others.push(Process::start(&mut command, self.path(&format!("{name}.log"))));
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.api_server.iter().chain([&self.etcd]).chain(&self.others).map(Process::id).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.path("admin.kubeconfig")
    }

    /// The administrator's kubeconfig, for a client that reaches the API server at another address.
    pub fn kubeconfig_at(&self, host: &str) -> PathBuf {
        let path = self.path(&format!("{host}.kubeconfig"));
        fs::write(&path, fs::read_to_string(self.admin_kubeconfig()).unwrap().replace("127.0.0.1", host)).unwrap();
        path
    }

    pub(crate) fn kubeconfig(&self, user: &str, token: &str, port: u16) -> PathBuf {
        let cluster =
            json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.path("ca.crt")});
        let config = json!({"apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "ml"}}]});
        let path = self.path(&format!("{user}.kubeconfig"));
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// The kubeconfig of a new ServiceAccount in `ml`, who may do there what these RBAC rules allow.
    pub fn tenant(&self, name: &str, rules: &Value) -> PathBuf {
        let rbac = |kind, rest| objects::object("rbac.authorization.k8s.io/v1", kind, name, &rest);
        self.create(&objects::object("v1", "ServiceAccount", name, &json!({})));
        self.create(&rbac("Role", json!({"rules": rules})));
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": "ml"}]);
        self.create(&rbac("RoleBinding", json!({"roleRef": {"kind": "Role", "name": name}, "subjects": subjects})));
        self.kubeconfig(name, &self.token("ml", name), self.port)
    }

    pub(crate) fn token(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 86400}});
        self.request("POST", &path, Some(("json", &request))).ok()["status"]["token"].as_str().unwrap().into()
    }

    pub fn kubectl(&self, args: &[&str], input: &str) -> Ran {
        let mut command = tool("kubectl");
        command.env("KUBECONFIG", self.admin_kubeconfig()).env("KUBECACHEDIR", self.path("kubectl-cache"));
        run(command.args(args), input)
    }

    /// The pods, Events and last log lines of a namespace, for a test that has failed.
    pub fn describe(&self, namespace: &str) -> String {
        let objects = self.kubectl(&["get", "pods,events", "-o", "wide", "-n", namespace], "").stdout;
        let logs = ["logs", "--selector=!nothing", "--all-containers", "--prefix", "--tail=8", "--ignore-errors"];
        objects + &self.kubectl(&[&logs[..], &["-n", namespace]].concat(), "").stdout
    }

    /// The sum of the series of one of the API server's own counters that have all these labels.
    pub fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let text = self.kubectl(&["get", "--raw", "/metrics"], "").exits(0).stdout;
        text.lines()
            .filter(|line| line.starts_with(name) && labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum()
    }

    /// Adds the ServiceAccount that pods need, too.
    pub fn add_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.apply(
            &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}),
        );
    }

    /// The verb, resource and status of each request that penstock has made, from the audit log.
    pub fn requests_by_penstock(&self) -> Vec<(String, String, u64)> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap_or_default();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let summary = |event: Value| {
            (
                text(&event["verb"]),
                text(&event["objectRef"]["resource"]),
                event["responseStatus"]["code"].as_u64().unwrap_or(0),
            )
        };
        events.map(summary).collect()
    }

    /// How many times penstock has tried `verb` on `resource`.
    pub fn count_requests(&self, verb: &str, resource: &str) -> usize {
        self.requests_by_penstock().iter().filter(|request| request.0 == verb && request.1 == resource).count()
    }
}
