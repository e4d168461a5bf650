//! The type that kubectl gives a YAML scalar.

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
        match (tag, Self::plain(text)) {
            ("null", same @ Self::Null)
            | ("bool", same @ Self::Flag(_))
            | ("int" | "float", same @ Self::Integer(_))
            | ("float", same @ Self::Float(_)) => Ok(same),
            ("null" | "bool" | "int" | "float", _) => Err(ScalarFault::NotOfItsTag(tag.into())),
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
            Self::Float(float) => float.to_string(),
            Self::Text(text) => Value::String(text).to_string(),
        })
    }

    /// A key is typed first and made text afterwards, so `on` becomes `true` and `010` becomes `8`.
    pub fn into_key(self) -> Result<String, ScalarFault> {
        match self {
            Self::Null => Err(ScalarFault::BadKey),
            Self::Text(text) => Ok(text),

            other => other.into_json(),
        }
    }
}

/// Reads a number as Go does, where a leading zero means octal and underscores are passed over.
fn number(text: &str) -> Option<Scalar> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned.starts_with('0') { 8 } else { 10 }, unsigned),
    };
    match u64::from_str_radix(digits, radix).map(i128::from) {
        Ok(size) => Some(Scalar::Integer(if text.starts_with('-') { -size } else { size })),
        Err(_) => text.parse().ok().filter(|float: &f64| float.is_finite()).map(Scalar::Float),
    }
}
