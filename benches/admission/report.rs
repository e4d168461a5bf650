//! Prints figures, and remembers whether any missed its target.

use std::process::ExitCode;

#[derive(Default)]
pub struct Report {
    missed: bool,
}

pub fn figure(name: &str, value: impl std::fmt::Display) {
    println!("{name:58} {value}");
}

impl Report {
    pub fn at_most(&mut self, name: &str, value: f64, unit: &str, bound: f64) {
        self.judge(name, value, unit, value <= bound, &format!("at most {bound}"));
    }

    pub fn at_least(&mut self, name: &str, value: f64, unit: &str, bound: f64) {
        self.judge(name, value, unit, value >= bound, &format!("at least {bound}"));
    }

    fn judge(&mut self, name: &str, value: f64, unit: &str, met: bool, target: &str) {
        self.missed |= !met;
        figure(name, format_args!("{value:.2} {unit}  [{}: {target}]", if met { "met" } else { "MISSED" }));
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(u8::from(self.missed))
    }
}

pub fn percentile(samples: &[f64], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() * percent / 100]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 50)
}

/// The median of some rounds, with their range.
pub fn spread(rounds: &[f64], unit: &str) -> String {
    format!("{:.1} {unit} ({:.1} to {:.1})", median(rounds), percentile(rounds, 0), percentile(rounds, 99))
}
