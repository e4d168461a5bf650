//! The remote side of a JuiceFS volume: Redis for its metadata, and an S3 server behind a link of limited speed.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use crate::nodes::setting;
use crate::{Cluster, Process, free_port, run};

/// The nodes reach the control plane's side of their bridge at this address.
pub const METADATA_URL: &str = "redis://10.1.0.1:6379/1";
pub const BUCKET_URL: &str = "http://10.1.0.1:9000/bucket";
pub const VOLUME: &str = "volume";
/// This is both the access key and the secret key.
pub const KEY: &str = "penstock-tests";

pub struct Source {
    pub redis: Process,
    _s3: Process,
    link: Arc<Mutex<Link>>,
}

/// All that is read from the bucket shares one link.
struct Link {
    bytes: u64,
    bytes_per_second: Option<u32>,
    free_at: Instant,
}

impl Source {
    pub fn start(cluster: &Cluster) -> Self {
        let program = |name| Command::new(format!("{}/bin/{name}", setting("PENSTOCK_STORES")));
        let mut redis = program("redis-server");
        redis.args(["--bind", "10.1.0.1", "--protected-mode", "no", "--save", ""]);
        let mut redis = Process::start(&mut redis, cluster.path("redis.log"));
        redis.until("Redis listens", || TcpStream::connect("10.1.0.1:6379").is_ok());

        let address = format!("127.0.0.1:{}", free_port());
        fs::create_dir_all(cluster.path("s3/bucket")).unwrap();
        let mut s3 = program("rclone");
        s3.args(["serve", "s3", "--addr", &address, "--auth-key", &format!("{KEY},{KEY}"), "--etag-hash", ""]);
        let mut s3 = Process::start(s3.arg(cluster.path("s3")), cluster.path("s3.log"));
        s3.until("the S3 server listens", || TcpStream::connect(&address).is_ok());

        let link = Arc::new(Mutex::new(Link { bytes: 0, bytes_per_second: None, free_at: Instant::now() }));
        relay(TcpListener::bind("10.1.0.1:9000").unwrap(), address, link.clone());
        let storage = ["--storage", "minio", "--bucket", BUCKET_URL, "--access-key", KEY, "--secret-key", KEY];
        run(juicefs().arg("format").args(storage).args([METADATA_URL, VOLUME]), "").exits(0);
        Self { redis, _s3: s3, link }
    }

    /// Copies a folder's files into a folder of the volume.
    pub fn upload(&self, folder: &Path, name: &str) {
        let mut sync = juicefs();
        sync.env(VOLUME, METADATA_URL).arg("sync").arg(folder.join("")).arg(format!("jfs://{VOLUME}/{name}/"));
        run(&mut sync, "").exits(0);
    }

    pub fn bytes_read(&self) -> u64 {
        self.link.lock().unwrap().bytes
    }

    pub fn throttle(&self, bytes_per_second: Option<u32>) {
        self.link.lock().unwrap().bytes_per_second = bytes_per_second;
    }
}

fn juicefs() -> Command {
    Command::new(setting("PENSTOCK_PROGRAMS") + "/juicefs")
}

fn relay(listener: TcpListener, target: String, link: Arc<Mutex<Link>>) {
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&target) else { continue };
            let mut from_client = client.try_clone().unwrap();
            let mut to_server = server.try_clone().unwrap();
            thread::spawn(move || {
                let _ = io::copy(&mut from_client, &mut to_server);
                to_server.shutdown(Shutdown::Both)
            });
            let link = link.clone();
            thread::spawn(move || download(server, client, &link));
        }
    });
}

fn download(mut server: TcpStream, mut client: TcpStream, link: &Mutex<Link>) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while let length @ 1.. = server.read(&mut buffer)? {
        let arrives_at = {
            let mut link = link.lock().unwrap();
            link.bytes += length as u64;
            let time = link.bytes_per_second.map(|speed| Duration::from_secs(length as u64) / speed);
            link.free_at = link.free_at.max(Instant::now()) + time.unwrap_or_default();
            link.free_at
        };
        thread::sleep(arrives_at.saturating_duration_since(Instant::now()));
        client.write_all(&buffer[..length])?;
    }
    client.shutdown(Shutdown::Both)
}
