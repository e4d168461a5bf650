//! What can be wrong with a file, and where.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use crate::config::error::ConfigError;
use crate::json::Unreadable;

/// A place in a file.
#[derive(Clone, Debug)]
pub struct Origin {
    file: Arc<str>,
    line: Option<u64>,
}

impl Origin {
    /// Names a text that has no path, such as one inside a ConfigMap.
    pub fn named(name: &str) -> Self {
        Self { file: name.into(), line: None }
    }

    pub fn from_path(path: &Path) -> Self {
        if path == "-" { Self::named("standard input") } else { Self::named(&path.display().to_string()) }
    }

    /// Line 0 means that the line is unknown.
    pub fn at(&self, line: impl TryInto<u64>) -> Self {
        Self { file: self.file.clone(), line: line.try_into().ok().filter(|line| *line > 0) }
    }

    pub fn error(&self, fault: impl Into<FileFault>) -> FileError {
        FileError { origin: self.clone(), fault: Box::new(fault.into()) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {fault}")]
pub struct FileError {
    origin: Origin,
    fault: Box<FileFault>,
}

impl FileError {
    /// Returns whether a parser gave up, and no more is known of why.
    pub(super) fn is_syntax(&self) -> bool {
        matches!(*self.fault, FileFault::Syntax(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FileFault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the folder has no .yaml, .yml or .json file")]
    NoManifests,
    #[error("standard input can be read only once")]
    StdinAgain,
    #[error("it is empty")]
    Empty,
    #[error("it is larger than the limit of {mebibytes} MiB")]
    TooLarge { mebibytes: u64 },
    #[error("this is not valid {0}; save the file as UTF-8")]
    Encoding(&'static str),
    #[error("it holds a NUL, as UTF-16 without a byte order mark does; save the file as UTF-8")]
    Nul,
    /// The parser's own words.
    #[error("{0}")]
    Syntax(String),
    #[error("it has {0}, as text from a web page often does; type a plain one in its place")]
    Lookalike(String),
    #[error("this is a Markdown code fence; remove it, and the one at the end")]
    CodeFence,
    #[error("JSON has no comments; remove this one, or write YAML")]
    JsonComment,
    #[error("it is nested too deeply")]
    TooDeep,
    #[error("its aliases expand beyond the limit")]
    AliasBomb,
    #[error("an alias is inside its own anchor")]
    AliasInItself,
    #[error("<< needs a mapping, or a list of mappings")]
    BadMerge,
    #[error("duplicate key {0:?}")]
    RepeatedKey(String),
    #[error(transparent)]
    Scalar(#[from] ScalarFault),
    #[error(
        "this is Helm's own output, and no manifest; use `helm template`, and keep from the first --- on: sed -n '/^---/,$p'"
    )]
    HelmChatter,
    #[error("these are not finished manifests; build them first: {command} | penstock preview -f -")]
    Unfinished { command: String },
    #[error("expected one document, and this is a second")]
    SecondDocument,
    #[error("this is not a Kubernetes object: it has no {0}")]
    NotAnObject(&'static str),
    #[error("{0:?} is not a kind; check its spelling and case")]
    NotAKind(String),
    #[error("{title}: {fault}")]
    InObject { title: String, fault: ObjectFault },
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A key is unknown or missing, or its value has the wrong type.
    #[error(transparent)]
    Shape(#[from] serde_path_to_error::Error<serde_json::Error>),
    /// The fault is in a text that this document embeds.
    #[error(transparent)]
    Embedded(#[from] FileError),
    #[error("plugins.{0}: expected serverful or serverless, then withDataset or withoutDataset")]
    UnknownPluginList(String),
    #[error("pluginConfig has nothing for NodeAffinityWithCache, but has {0:?}, which is not a listed plugin")]
    StrayPluginConfig(String),
}

impl FileFault {
    /// Takes a parser's message without its position, which the origin already gives.
    pub(super) fn syntax(message: &str) -> Self {
        Self::Syntax(message.split_once(" at line ").map_or(message, |(cause, _)| cause).into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ObjectFault {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("{field}.{cause}")]
    UnreadableTemplate { field: String, cause: Unreadable },
    #[error("items is not a list")]
    ItemsNotAList,
    #[error("it has no {0}")]
    Lacks(String),
    #[error("its name and namespace may hold only lower-case letters, digits, - and, in the name, dots")]
    BadName,
    #[error("it needs a name and a valid spec.runtimeClassName")]
    NoClass,
}

/// What keeps a YAML scalar from becoming JSON. kubectl refuses the same.
#[derive(Debug, thiserror::Error)]
pub enum ScalarFault {
    #[error("this is not a finite number; quote it if it is text")]
    NotFinite,
    #[error("this value is not a valid !!{0}")]
    NotOfItsTag(String),
    #[error("a key is null, a list or a mapping; a template such as {{{{ name }}}} must be rendered first")]
    BadKey,
}
