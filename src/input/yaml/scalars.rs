//! The type that kubectl gives a YAML scalar.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::input::error::ScalarFault;

/// A scalar with its type.
#[derive(Clone)]
pub enum Scalar {
    Null,
    Flag(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// Types a scalar that has no quotes and no tag. What is too large for a number, such as `8e45671`, is text.
    pub fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Flag(true),
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Flag(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            _ => number(text).unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    /// Types a scalar that has one of YAML's own tags, such as `int` for `!!int`.
    pub fn tagged(tag: &str, text: &str) -> Result<Self, ScalarFault> {
        let mismatch = || ScalarFault::NotOfItsTag(tag.into());
        match (tag, Self::plain(text)) {
            ("null", same @ Self::Null)
            | ("bool", same @ Self::Flag(_))
            | ("int" | "float", same @ Self::Integer(_))
            | ("float", same @ Self::Float(_)) => Ok(same),
            ("null" | "bool" | "int" | "float", _) => Err(mismatch()),
            ("binary", _) => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| mismatch())?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into()))
            }
            _ => Ok(Self::Text(text.into())),
        }
    }

    /// A float that is whole is written as an integer, so that `replicas: 2.0` is one.
    pub fn into_json(self) -> Result<String, ScalarFault> {
        Ok(match self {
            Self::Null => "null".into(),
            Self::Flag(flag) => flag.to_string(),
            Self::Integer(integer) => integer.to_string(),
            Self::Float(float) if !float.is_finite() => return Err(ScalarFault::NotFinite),
            Self::Float(0.0) => "0".into(),
            Self::Float(float) if (1e-6..1e21).contains(&float.abs()) => float.to_string(),
            Self::Float(float) => format!("{float:e}"),
            Self::Text(text) => Value::String(text).to_string(),
        })
    }

    /// A key is typed first and made text afterwards, so `on` becomes `true` and `010` becomes `8`.
    pub fn into_key(self) -> Result<String, ScalarFault> {
        match self {
            Self::Null => Err(ScalarFault::BadKey),
            Self::Text(text) => Ok(text),
            Self::Float(float) => Ok(float_key(float)),
            other => other.into_json(),
        }
    }
}

fn number(text: &str) -> Option<Scalar> {
    let digits = match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' => text.replace('_', ""),
        // Here an underscore counts only between two digits.
        b'.' if text.split('_').collect::<Vec<_>>().windows(2).all(digits_meet) => text.replace('_', ""),
        _ => return None,
    };
    let float = || digits.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float);
    integer(&digits).map(Scalar::Integer).or_else(float)
}

fn digits_meet(parts: &[&str]) -> bool {
    parts[0].ends_with(|c: char| c.is_ascii_digit()) && parts[1].starts_with(|c: char| c.is_ascii_digit())
}

/// Reads an integer as Go does, where a leading zero means octal.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    if digits.starts_with(['+', '-']) {
        return text.strip_prefix("0b").and_then(|signed| i64::from_str_radix(signed, 2).ok()).map(i128::from);
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') { -size } else { size };
    (text == unsigned || i64::try_from(value).is_ok()).then_some(value)
}

/// Writes a float as Go's `%g` does, at 32 bits.
fn float_key(float: f64) -> String {
    #[expect(clippy::cast_possible_truncation, reason = "kubectl loses the same digits")]
    let short = float as f32;
    let scientific = format!("{short:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..=5)) => short.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => scientific.to_lowercase().replace("inf", ".inf").replace("nan", ".nan"),
    }
}
