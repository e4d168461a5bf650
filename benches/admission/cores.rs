//! Gives the control plane one core and the servers another, as separate machines would.

use std::process::Command;

pub struct Cores {
    allowed: String,
}

fn taskset(scope: &[&str], cores: &str, id: &str) {
    testbed::run(Command::new("taskset").args(scope).args(["--cpu-list", "--pid", cores, id]), "").exits(0);
}

impl Cores {
    /// The calling thread goes with the servers, and this process's other threads with the control plane.
    pub fn split(servers: &[u32], control_plane: &[u32]) -> Self {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let cores = Self {
            allowed: status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().into(),
        };
        let first = cores.allowed.split([',', '-']).next().unwrap();
        for (core, processes) in
            [(first, servers), (cores.last(), control_plane), (cores.last(), &[std::process::id()])]
        {
            for process in processes {
                taskset(&["--all-tasks"], core, &process.to_string());
            }
        }
        taskset(&[], first, &this_thread());
        cores
    }

    fn last(&self) -> &str {
        self.allowed.rsplit([',', '-']).next().unwrap()
    }

    pub fn join_control_plane(&self) {
        taskset(&[], self.last(), &this_thread());
    }
}

fn this_thread() -> String {
    std::fs::read_link("/proc/thread-self").unwrap().file_name().unwrap().to_string_lossy().into()
}

impl Drop for Cores {
    fn drop(&mut self) {
        taskset(&["--all-tasks"], &self.allowed, &std::process::id().to_string());
    }
}
