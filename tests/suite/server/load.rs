//! A bounded stream of ordinary reviews that must all get the right patch, whatever else is going on.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

use testbed::{Admitted, Server, objects::*};

/// Per client, at least 10 ms apart.
const MAX_REVIEWS: usize = 12_000;

/// Stops the load also when the test panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Runs `fault` while four clients review a reader of the dataset `images`: over HTTP/1.1 and 2,
/// each with a lasting connection and with frequent new ones.
pub fn under_load<T>(server: &Server, fault: impl FnOnce() -> T) -> T {
    let stopped = AtomicBool::new(false);
    let answered = AtomicUsize::new(0);
    let review = review(&reader("app", &["images"]), None);
    let send = |protocol, reviews_per_connection: usize| {
        let mut client = server.authority.client(protocol);
        for sent in (1..=MAX_REVIEWS).take_while(|_| !stopped.load(Relaxed)) {
            let response = client.post(server.url()).body(review.to_string()).send().unwrap();
            assert_eq!(response.status(), 200);
            assert_eq!(
                preferred_keys(&Admitted::read(&review, &response.text().unwrap()).object),
                ["fluid.io/s-ml-images"]
            );
            answered.fetch_add(1, Relaxed);
            if sent % reviews_per_connection == 0 {
                client = server.authority.client(protocol);
            }
            thread::sleep(Duration::from_millis(10));
        }
    };
    thread::scope(|scope| {
        for (protocol, reviews) in [("http/1.1", MAX_REVIEWS), ("http/1.1", 5), ("h2", MAX_REVIEWS), ("h2", 5)] {
            scope.spawn(move || send(protocol, reviews));
        }
        let _stop = Stop(&stopped);
        testbed::eventually("the load is running", || answered.load(Relaxed) >= 20);
        let before = answered.load(Relaxed);
        let result = fault();
        assert!(answered.load(Relaxed) > before, "no review was answered meanwhile");
        result
    })
}
