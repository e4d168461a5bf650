//! Label selector strings, in the grammar of `kubectl -l`.
//!
//! The parser is hand-written because kube's `Selector` can print this grammar, but cannot parse it.

use std::collections::BTreeSet;
use std::iter::Peekable;
use std::str::FromStr;

use super::names::{is_label_key, is_label_value};

/// Requirements that must all hold. Two selectors are equal when they differ only in order or spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(BTreeSet<(String, Test)>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Exists,
    Absent,
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Above(i64),
    Below(i64),
}

#[derive(Debug, thiserror::Error)]
#[error("expected {expected}, found {found}")]
pub struct SelectorError {
    expected: &'static str,
    found: String,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Tests the labels that `label` looks up. As in Kubernetes, an empty selector matches everything.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = label(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(set) => value.is_some_and(|value| set.contains(value)),
                Test::NotIn(set) => !value.is_some_and(|value| set.contains(value)),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut parser = Parser(tokens(text).peekable());
        let mut requirements = BTreeSet::new();
        let mut more = parser.0.peek().is_some();
        while more {
            requirements.insert(parser.requirement()?);
            more = parser.eat(",");
        }
        match parser.0.next() {
            None => Ok(Self(requirements)),
            extra => Err(unexpected("a comma or the end", extra)),
        }
    }
}

const SYMBOLS: [char; 7] = ['!', '=', '(', ')', ',', '<', '>'];
const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(SPACES);
        let length = match text.find(|c| SYMBOLS.contains(&c) || SPACES.contains(&c)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(0) => 1,
            end => end.unwrap_or(text.len()),
        };
        let token;
        (token, text) = text.split_at(length);
        (!token.is_empty()).then_some(token)
    })
}

fn unexpected(expected: &'static str, found: Option<&str>) -> SelectorError {
    let found = found.map_or_else(|| "the end".into(), |token| format!("{token:?}"));
    SelectorError { expected, found }
}

struct Parser<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = &'a str>> Parser<I> {
    fn eat(&mut self, symbol: &str) -> bool {
        self.0.next_if(|token| *token == symbol).is_some()
    }

    fn requirement(&mut self) -> Result<(String, Test), SelectorError> {
        let negated = self.eat("!");
        let key = match self.0.next() {
            Some(key) if is_label_key(key) => key.to_owned(),
            other => return Err(unexpected("a label key", other)),
        };
        if negated {
            return Ok((key, Test::Absent));
        }
        let test = match self.0.next_if(|token| *token != ",") {
            None => Test::Exists,
            Some("=" | "==") => Test::In([self.value()?].into()),
            Some("!=") => Test::NotIn([self.value()?].into()),
            Some("in") => Test::In(self.values()?),
            Some("notin") => Test::NotIn(self.values()?),
            Some(">") => Test::Above(self.integer()?),
            Some("<") => Test::Below(self.integer()?),
            other => return Err(unexpected("one of = == != in notin < >", other)),
        };
        Ok((key, test))
    }

    /// A value may be empty, in which case there is no token for it.
    fn value(&mut self) -> Result<String, SelectorError> {
        match self.0.next_if(|token| !token.starts_with(SYMBOLS)) {
            Some(value) if !is_label_value(value) => Err(unexpected("a label value", Some(value))),
            value => Ok(value.unwrap_or_default().to_owned()),
        }
    }

    fn integer(&mut self) -> Result<i64, SelectorError> {
        let value = self.value()?;
        value.parse().map_err(|_| unexpected("an integer", Some(&value)))
    }

    fn values(&mut self) -> Result<BTreeSet<String>, SelectorError> {
        if !self.eat("(") {
            return Err(unexpected("an opening parenthesis", self.0.next()));
        }
        let mut values = BTreeSet::new();
        loop {
            values.insert(self.value()?);
            match self.0.next() {
                Some(",") => {}
                Some(")") => return Ok(values),
                other => return Err(unexpected("a comma or a closing parenthesis", other)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let labels = [("pool", "gpu"), ("cores", "8"), ("blank", ""), ("in", "notin")];
        let label = |key: &str| labels.iter().find(|(k, _)| *k == key).map(|(_, v)| *v);
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(label);
        for text in [
            "",
            "pool",
            "!zone",
            "pool=gpu",
            "pool == gpu",
            "zone!=a",
            "pool in (a, gpu)",
            "zone notin (a)",
            "cores>7,cores<9",
            "blank=",
            "blank in ()",
            "blank in (a,)",
            "in in (notin)",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in ["zone", "!pool", "pool!=gpu", "zone=", "pool>1", "cores>8", "pool,zone", "pool notin(gpu)"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn errors_name_the_token() {
        for (text, message) in [
            ("a,", "expected a label key, found the end"),
            ("a in b", "expected an opening parenthesis, found \"b\""),
            ("!a=b", "expected a comma or the end, found \"=\""),
            ("a>x", "expected an integer, found \"x\""),
            ("a=b/c", "expected a label value, found \"b/c\""),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap_err().to_string(), message);
        }
    }
}
