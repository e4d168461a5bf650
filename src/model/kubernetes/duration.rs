//! Durations as users write them in flags, keys and annotations.

use std::time::Duration;

use jiff::SignedDuration;

/// Reads a duration such as `90s` or `1h30m`, from zero to a day.
pub fn parse(text: &str) -> Option<Duration> {
    let duration = Duration::try_from(text.parse::<SignedDuration>().ok()?).ok()?;
    (duration <= Duration::from_hours(24)).then_some(duration)
}
