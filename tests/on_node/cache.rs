//! A stand-in for a cache: a StatefulSet of shells, each with some data in a tmpfs.

use serde_json::{Value, json};
use testbed::{Cluster, eventually, objects::*};

use testbed::nodes::{is_ready, name_of};

/// Each pod writes its data once. When told to, it takes some memory for a moment, crashes a number of times, or
/// fills the rest of its tier. It dies if what it runs is killed.
const SCRIPT: &str =
    "trap exit TERM; [ -e /dev/shm/data ] || head -c 2000000 /dev/urandom >/dev/shm/data; touch /loaded
until [ -e /fill ]; do
  for crash in /dev/shm/crash-*; do [ ! -e $crash ] || { rm $crash; exit 1; }; done
  [ ! -e /take ] || { dd if=/dev/zero of=/dev/null bs=$(cat /take) count=1 || exit 137; mv /take /took; }
  sleep 0.2
done
dd if=/dev/zero of=/dev/shm/rest bs=1M; [ $? = 137 ] && exit 137
touch /full; sleep 9999 & wait";

pub struct Cache<'a> {
    cluster: &'a Cluster,
    pub workload: Value,
    replicas: usize,
}

impl<'a> Cache<'a> {
    /// Runs a workload that has a tmpfs at `/dev/shm`.
    pub fn start(cluster: &'a Cluster, mut workload: Value, replicas: usize) -> Self {
        merge(&mut workload["spec"], &json!({"replicas": replicas, "podManagementPolicy": "Parallel"}));
        let spec = &mut workload["spec"]["template"]["spec"];
        spec["terminationGracePeriodSeconds"] = 1.into();
        merge(&mut spec["containers"][0], &json!({"image": "localhost/shell:1", "command": ["/bin/sh", "-c", SCRIPT]}));
        let cache = Self { cluster, workload: cluster.create(&workload), replicas };
        eventually("the cache has its data", || {
            cache.is_up() && cache.in_each("test -e /loaded && echo yes").iter().all(|said| said == "yes\n")
        });
        cache
    }

    /// Runs a CacheRuntime whose workers have `limit`, with a tier of 64Mi on top.
    pub fn of_runtime(cluster: &'a Cluster, name: &str, limit: &str, replicas: usize) -> Self {
        cluster.create(&cache_runtime(name, &tiered(limit, "64Mi")));
        Self::start(cluster, workload("StatefulSet", name, "worker", &json!({})), replicas)
    }

    /// Runs one pod of a runtime that has no class. Its tmpfs has no size of its own, so the runtime's quota counts.
    pub fn of_engine(cluster: &'a Cluster, runtime: &Value, pod: &Value) -> Self {
        let set = engine_workload(runtime, pod);
        let mut set = with_tmpfs(set, "0");
        set["spec"]["template"]["spec"]["volumes"][0]["emptyDir"] = json!({"medium": "Memory"});
        Self::start(cluster, set, 1)
    }

    pub fn stored(&self) -> Value {
        self.cluster.get(&self.workload)
    }

    pub fn pods(&self) -> Vec<Value> {
        let get = |ordinal| self.cluster.get(&pod(&format!("{}-{ordinal}", name_of(&self.workload))));
        (0..self.replicas).map(get).collect()
    }

    pub fn is_up(&self) -> bool {
        self.pods().iter().all(|pod| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null())
    }

    /// Returns whether the kubelet has given every pod this memory limit.
    pub fn runs_with(&self, limit: &str) -> bool {
        self.pods().iter().all(|pod| pod["status"]["containerStatuses"][0]["resources"]["limits"]["memory"] == limit)
    }

    /// Runs a command in each pod, and returns what each printed.
    pub fn in_each(&self, command: &str) -> Vec<String> {
        let exec =
            |pod: &Value| self.cluster.kubectl(&["exec", name_of(pod), "--", "/bin/sh", "-c", command], "").stdout;
        self.pods().iter().map(exec).collect()
    }

    pub fn uids(&self) -> Vec<Value> {
        self.pods().iter().map(|pod| pod["metadata"]["uid"].clone()).collect()
    }

    /// Returns all that a restart would change: each pod's uid, its count of restarts and its data.
    pub fn warmth(&self) -> Value {
        let sums = self.in_each("md5sum /dev/shm/data");
        assert!(sums.iter().all(|sum| sum.contains("/dev/shm/data")), "{sums:?}");
        let restarts: Vec<_> =
            self.pods().iter().map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].clone()).collect();
        json!([self.uids(), restarts, sums])
    }

    pub fn has_converged(&self) -> bool {
        self.stored()["metadata"]["annotations"]["penstock.dev/repair"]
            .as_str()
            .is_some_and(|text| text.contains("Converged"))
    }

    /// Has the first pod take this much memory, such as `110M`. Returns whether that ended its container.
    pub fn dies_when_it_takes(&self, size: &str) -> bool {
        let container = || self.pods()[0]["status"]["containerStatuses"][0].take();
        let exec = |command: &str| {
            self.cluster.kubectl(&["exec", name_of(&self.pods()[0]), "--", "/bin/sh", "-c", command], "").stdout
        };
        let restarts = container()["restartCount"].take();
        let has_died = || container()["restartCount"] != restarts || container()["state"]["running"].is_null();
        exec(&format!("rm -f /took; echo {size} >/asked; mv /asked /take"));
        eventually("it has taken the memory, or died", || has_died() || exec("ls /took") == "/took\n");
        has_died()
    }

    /// Fills the first pod's tier. Returns whether that got it OOM-killed.
    pub fn dies_when_filled(&self) -> bool {
        self.in_each("touch /fill");
        let is_killed = || {
            self.pods()[0]["status"]["containerStatuses"]
                .to_string()
                .to_lowercase()
                .replace('-', "")
                .contains("oomkilled")
        };
        eventually("the tier is full, or the pod is killed", || {
            is_killed() || self.in_each("ls /full")[0] == "/full\n"
        });
        is_killed()
    }
}

impl Drop for Cache<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.cluster.kubectl(&["get", "pods,events", "-A"], "").stdout);
        }
        self.cluster.delete(&self.workload);
    }
}
