//! A loopback TCP proxy that can go silent, as a dropped NAT entry does.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

pub struct Proxy {
    pub port: u16,
    silent: Arc<AtomicBool>,
    stopped: Arc<AtomicBool>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), silent: Arc::default(), stopped: Arc::default() };
        let silent = proxy.silent.clone();
        let stopped = proxy.stopped.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !stopped.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let from = from.try_clone().unwrap();
                    let to = to.try_clone().unwrap();
                    let silent = silent.clone();
                    thread::spawn(move || relay(from, to, &silent));
                }
            }
        });
        proxy
    }

    /// A connection that carries anything while this is on never carries anything again.
    pub fn set_silent(&self, silent: bool) {
        self.silent.store(silent, SeqCst);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, silent: &AtomicBool) {
    let _ = to.set_nodelay(true);
    let mut buffer = [0; 16384];
    let mut lost = false;
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        lost |= silent.load(SeqCst);
        if !lost && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if !lost {
        let _ = to.shutdown(Shutdown::Write);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stopped.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
