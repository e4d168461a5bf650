//! The Prometheus registry. Each part of the program declares its own series through it.

use prometheus::core::Collector;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

/// A registry whose series all begin with `penstock_`.
#[derive(Clone, Default)]
pub struct Metrics(Registry);

fn opts(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("penstock")
}

impl Metrics {
    pub fn counters(&self, name: &'static str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.register(IntCounterVec::new(opts(name, help), labels))
    }

    pub fn gauge(&self, name: &'static str, help: &str) -> IntGauge {
        self.register(IntGauge::with_opts(opts(name, help)))
    }

    pub fn gauges(&self, name: &'static str, help: &str, labels: &[&str]) -> IntGaugeVec {
        self.register(IntGaugeVec::new(opts(name, help), labels))
    }

    pub fn float_gauges(&self, name: &'static str, help: &str, labels: &[&str]) -> GaugeVec {
        self.register(GaugeVec::new(opts(name, help), labels))
    }

    pub fn histogram(&self, name: &'static str, help: &str, buckets: &[f64]) -> Histogram {
        self.register(Histogram::with_opts(HistogramOpts::from(opts(name, help)).buckets(buckets.into())))
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.0.gather()).unwrap_or_default()
    }

    fn register<C: Collector + Clone + 'static>(&self, collector: prometheus::Result<C>) -> C {
        let registered =
            collector.and_then(|collector| self.0.register(Box::new(collector.clone())).map(|()| collector));
        registered.expect("metric names are distinct, valid constants")
    }
}

/// Converts a count for a gauge.
pub fn level(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
