//! Kubernetes resource quantities, exact to the nano-unit.
//!
//! This type is hand-written because k8s-openapi keeps a quantity as text. A sum must come out exactly as the API
//! server would store it, or a template would look changed and its pods would restart.

use get_size2::GetSize;
use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::json::Text;

const NANOS: i128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The API server caps a quantity with a binary suffix at this value.
const BINARY_CAP: i128 = i64::MAX as i128 * NANOS;
/// Values stay under 10^21, as the API server misprints larger ones for lack of a suffix.
/// That also leaves an `i128` room for a hundred million of them in one sum.
const MAX_NANO_DIGITS: i64 = 30;

/// A quantity, compared by value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, GetSize)]
pub struct Quantity(i128);

/// Each message continues a sentence that begins with the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, GetSize)]
pub enum QuantityError {
    #[error("is not a quantity such as 512Mi, 4G or 250m")]
    Malformed,
    #[error("is too large: quantities stay under 1000E")]
    TooLarge,
}

impl Quantity {
    pub const ZERO: Self = Self(0);

    /// Reads a JSON string or number: custom resources may hold either.
    pub fn from_json(raw: &RawValue) -> Result<Self, QuantityError> {
        serde_json::from_str::<Text>(raw.get()).as_deref().unwrap_or(raw.get()).trim().parse()
    }

    pub const fn mebibytes(count: u32) -> Self {
        Self(((count as i128) << 20) * NANOS)
    }

    pub const fn thousandths(count: u32) -> Self {
        Self(count as i128 * (NANOS / 1000))
    }

    /// Reads a plain number of bytes, or of a unit such as `G` that other programs count in powers of 1,024.
    pub fn in_binary_unit(number: &str, unit: Option<char>) -> Option<Self> {
        let is_plain = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let text = unit.map_or_else(|| number.into(), |unit| format!("{number}{unit}i"));
        if !is_plain || number.is_empty() {
            return None;
        }
        text.parse().ok().map(Self::rounded_up_to_whole)
    }

    /// Returns one of `parts` equal shares. Several are each in whole units.
    pub fn share_of(self, parts: usize) -> Self {
        if parts <= 1 {
            return self;
        }
        Self(self.0 / NANOS / i128::try_from(parts).unwrap_or(1) * NANOS)
    }

    /// Returns whether this could be a size in bytes.
    pub fn is_byte_count(self) -> bool {
        self >= Self::ZERO && self.is_whole()
    }

    /// Rounds as the API server's defaulting does for requests and limits.
    pub fn rounded_up_to_milli(self) -> Self {
        self.rounded_up_to(NANOS / 1000)
    }

    /// Rounds as the kubelet does for memory.
    pub fn rounded_up_to_whole(self) -> Self {
        self.rounded_up_to(NANOS)
    }

    fn rounded_up_to(self, step: i128) -> Self {
        Self(self.0.signum() * (self.0.saturating_abs().saturating_add(step - 1) / step * step))
    }

    pub fn is_whole(self) -> bool {
        self.0 % NANOS == 0
    }

    /// Returns how many whole times a positive amount goes into this one.
    pub fn times(self, each: Self) -> u64 {
        self.0.checked_div(each.0).map_or(u64::MAX, |times| u64::try_from(times.max(0)).unwrap_or(u64::MAX))
    }

    /// Describes an amount of bytes for people. One that would take many digits is rounded, as in `~1.419Gi`.
    pub fn readable(self) -> String {
        let exact = self.to_string();
        let is_short = exact.bytes().filter(u8::is_ascii_digit).count() <= 5;
        if is_short || self < Self::mebibytes(1) {
            exact
        } else {
            format!("~{}", self.capacity_label().trim_end_matches('B'))
        }
    }

    pub fn is_multiple_of(self, unit: Self) -> bool {
        self.0.checked_rem(unit.0) == Some(0)
    }

    /// Reads what [`Self::capacity_label`] writes.
    pub fn from_capacity_label(label: &str) -> Option<Self> {
        label.strip_suffix('B')?.parse().ok().map(Self::rounded_up_to_whole)
    }

    /// Formats bytes to four significant digits, as Fluid writes them in node labels: `1.5GiB`.
    pub fn capacity_label(self) -> String {
        #[expect(clippy::cast_precision_loss, reason = "only four digits are kept")]
        let mut size = (self.0.saturating_add(NANOS - 1) / NANOS) as f64;
        let mut unit = "";
        for next in BINARY.into_iter().chain(["Zi", "Yi"]) {
            if size < 1024.0 {
                break;
            }
            size /= 1024.0;
            unit = next;
        }
        let rounded: f64 = format!("{size:.3e}").parse().unwrap_or(size);
        format!("{rounded}{unit}B")
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, |total, part| total + part)
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let negative = text.starts_with('-');
        let (whole, rest) = split_digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::Malformed);
        }
        let (tens, kibis) = scale(suffix).ok_or(QuantityError::Malformed)?;

        // The digits are kept apart, least significant first, so that no length of input can overflow.
        let digits = whole.bytes().chain(fraction.bytes()).rev();
        let mut digits: Vec<u8> = digits.map(|digit| digit - b'0').collect();
        for _ in 0..kibis {
            multiply_by_1024(&mut digits);
        }
        let places = i64::try_from(fraction.len()).map_err(|_| QuantityError::Malformed)?;
        let nanos = match round_up(&digits, tens + 9 - places) {
            Some(nanos) if kibis == 0 => nanos,
            None if kibis == 0 => return Err(QuantityError::TooLarge),
            nanos => nanos.map_or(BINARY_CAP, |nanos| nanos.min(BINARY_CAP)),
        };
        Ok(Self(if negative { -nanos } else { nanos }))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// Returns the value of a suffix as its powers of 10 and of 1024.
fn scale(suffix: &str) -> Option<(i64, usize)> {
    if let Some((_, tens)) = DECIMAL.iter().zip((-9..).step_by(3)).find(|(s, _)| **s == suffix) {
        return Some((tens, 0));
    }
    if let Some(index) = BINARY.iter().position(|s| *s == suffix) {
        return Some((0, index + 1));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((exponent.into(), 0))
}

fn multiply_by_1024(digits: &mut Vec<u8>) {
    digits.extend([0; 4]);
    let mut carry = 0_u32;
    for digit in digits {
        carry += u32::from(*digit) * 1024;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
}

/// Returns `digits` times ten to the `exponent`, rounded up as Kubernetes does, or `None` if that is too large.
fn round_up(digits: &[u8], exponent: i64) -> Option<i128> {
    let mut value = 0_i128;
    let mut remainder = false;
    for (&digit, place) in digits.iter().zip(exponent..).filter(|(digit, _)| **digit != 0) {
        if place >= MAX_NANO_DIGITS {
            return None;
        }
        match u32::try_from(place) {
            Ok(place) => value += i128::from(digit) * 10_i128.pow(place),
            Err(_) => remainder = true,
        }
    }
    value += i128::from(remainder);
    (i64::from(value.checked_ilog10().unwrap_or(0)) < MAX_NANO_DIGITS).then_some(value)
}

/// Writes the shorter of the binary and decimal spellings. Both are canonical, so Go programs write them back
/// unchanged.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0");
        }
        let decimal = spell(self.0, 1000, DECIMAL[0], &DECIMAL[1..]);
        if self.0 % (1024 * NANOS) == 0 && self.0.abs() <= BINARY_CAP {
            let binary = spell(self.0 / (1024 * NANOS), 1024, BINARY[0], &BINARY[1..]);
            if binary.len() <= decimal.len() + 1 {
                return f.write_str(&binary);
            }
        }
        f.write_str(&decimal)
    }
}

/// Writes `value` with the largest suffix that leaves it whole.
fn spell<'a>(mut value: i128, base: i128, mut suffix: &'a str, larger: &[&'a str]) -> String {
    for next in larger {
        if value % base != 0 {
            break;
        }
        value /= base;
        suffix = next;
    }
    format!("{value}{suffix}")
}

impl<'de> serde::Deserialize<'de> for Quantity {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Box::<RawValue>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn q(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_are_canonical() {
        for (text, canonical) in [
            ("1.5Gi", "1536Mi"),
            ("0.1Gi", "107374182400m"),
            ("11718750Ki", "12G"),
            ("1024", "1Ki"),
            ("1E", "1E"),
            ("1E3", "1k"),
            ("+.5", "500m"),
            ("-1.", "-1"),
            ("0e99999", "0"),
            ("1e-99999", "1n"),
            ("1.0000000001", "1000000001n"),
            ("9Ei", "9223372036854775807"),
        ] {
            assert_eq!(q(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn malformed_and_huge_values_are_refused() {
        for text in ["", "1K", "1GB", "Gi", ".", "1e", "1e1.5", "1 Gi", "--1", "١"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::Malformed), "{text}");
        }
        for text in ["1000E", "1e2147483647", "999999999999999999999.9999999999"] {
            assert_eq!(text.parse::<Quantity>(), Err(QuantityError::TooLarge), "{text}");
        }
    }

    #[test]
    fn capacity_labels_keep_four_digits() {
        for (text, label) in [
            ("0", "0B"),
            ("8Gi", "8GiB"),
            ("1536Mi", "1.5GiB"),
            ("8G", "7.451GiB"),
            ("1023", "1023B"),
            ("1048575", "1024KiB"),
        ] {
            assert_eq!(q(text).capacity_label(), label);
        }
    }

    /// Thousandths of a unit, written out, with the value that integer arithmetic gives them.
    fn spelled() -> impl Strategy<Value = (String, i128)> {
        let units = [("m", 1_000), ("", 1_000_000), ("G", 10_i128.pow(15)), ("e4", 10_i128.pow(10))];
        let binary = [("Ki", 10), ("Gi", 30), ("Ti", 40)].map(|(s, bits)| (s, 1_000_000 << bits));
        let unit = proptest::sample::select([&units[..], &binary[..]].concat());
        (0..1_000_000_000_i128, unit)
            .prop_map(|(n, (suffix, nanos))| (format!("{}.{:03}{suffix}", n / 1000, n % 1000), n * nanos))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn sums_are_exact_and_survive_printing((a, a_nanos) in spelled(), (b, b_nanos) in spelled()) {
            let sum = q(&a) + q(&b);
            prop_assert_eq!(sum.0, a_nanos + b_nanos);
            prop_assert_eq!(q(&sum.to_string()), sum);
        }
    }
}
