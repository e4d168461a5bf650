//! Logs to standard error, from a thread of its own, so that a slow reader never holds up a review.

mod line;

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

pub use line::Format;
use parking_lot::{Condvar, Mutex};
use tracing::{Event, Subscriber};
use tracing_subscriber::{
    Layer,
    filter::{LevelFilter, Targets},
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

/// Lines are gathered for this long, so that a burst costs one write and not one each.
const GATHER: Duration = Duration::from_millis(20);
/// Beyond this, lines are dropped and counted.
const MAX_PENDING_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Pending {
    text: Vec<u8>,
    dropped: u64,
}

#[derive(Default)]
struct Queue {
    pending: Mutex<Pending>,
    filled: Condvar,
    /// Held while writing, which keeps batches in order. It trades buffers with `pending`.
    writing: Mutex<Pending>,
}

impl Queue {
    fn flush(&self) {
        let mut batch = self.writing.lock();
        std::mem::swap(&mut *batch, &mut *self.pending.lock());
        let _ = io::stderr().write_all(&batch.text);
        batch.text.clear();
        let dropped = std::mem::take(&mut batch.dropped);
        if dropped > 0 {
            tracing::warn!(dropped, "log lines dropped: standard error is not being read fast enough");
        }
    }
}

struct Lines {
    format: Format,
    queue: Arc<Queue>,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let line = line::write(self.format, event);
        let mut pending = self.queue.pending.lock();
        if pending.text.len() + line.len() > MAX_PENDING_BYTES {
            pending.dropped += 1;
        } else {
            pending.text.extend_from_slice(&line);
        }
        self.queue.filled.notify_one();
    }
}

/// Writes what is still pending when it is dropped.
pub struct Log(Arc<Queue>);

impl Drop for Log {
    fn drop(&mut self) {
        // On a thread, so that a reader that has stopped cannot keep the process from ending.
        let (done, wait) = std::sync::mpsc::channel::<()>();
        let queue = self.0.clone();
        std::thread::spawn(move || {
            queue.flush();
            drop(done);
        });
        let _ = wait.recv_timeout(Duration::from_secs(1));
    }
}

pub fn start(format: Format, level: LevelFilter) -> Log {
    let queue = Arc::new(Queue::default());
    let writer = queue.clone();
    std::thread::spawn(move || {
        loop {
            writer.filled.wait_while(&mut writer.pending.lock(), |pending| pending.text.is_empty());
            std::thread::sleep(GATHER);
            writer.flush();
        }
    });
    // Only our own events, at any level: the libraries' quote request and response bodies.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let _ = tracing_subscriber::registry().with(ours).with(Lines { format, queue: queue.clone() }).try_init();
    Log(queue)
}
