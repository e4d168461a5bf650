//! The request half of an AdmissionReview, borrowed from the body.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::templates;
use crate::json::view::{Meta, Object, Spec};
use crate::json::{self, Text, Unreadable};
use crate::model::fluid::keys;
use crate::model::kind::{self, Kind};
use crate::model::text::{self, MAX_NAME_BYTES};
use crate::model::well_known;
use crate::rules::case::{Sender, Shape};

pub const API_VERSION: &str = "admission.k8s.io/v1";

/// The message may quote the body, so it goes back to the sender and never into a log.
#[derive(Debug, thiserror::Error)]
#[error("the body is not an AdmissionReview: {0}")]
pub struct BadReview(#[from] ReviewFault);

#[derive(Debug, thiserror::Error)]
enum ReviewFault {
    #[error(transparent)]
    NotText(#[from] std::str::Utf8Error),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("apiVersion must be {API_VERSION}")]
    Version,
    #[error("kind must be AdmissionReview")]
    OtherKind,
    #[error("request.uid is empty")]
    NoUid,
}

pub struct Review<'a> {
    pub request: ReviewRequest<'a>,
    /// This field kept the objects from being read. The request then has none.
    pub unreadable: Option<String>,
    text: &'a str,
}

/// The operations that a rule may act on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Other,
}

/// What a log line may say of a request: names, and never contents.
pub struct Identity<'a> {
    pub uid: &'a str,
    pub operation: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub dry_run: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a, O: Deserialize<'de>"), expecting = "a JSON object")]
struct Envelope<'a, O> {
    api_version: Text<'a>,
    kind: Text<'a>,
    request: ReviewRequest<'a, O>,
}

/// A review's `request`. Its objects are boxed, since serde copies a view at each level that it returns through.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a, O: Deserialize<'de>"), expecting = "a JSON object")]
pub struct ReviewRequest<'a, O = Box<Object<'a>>> {
    pub uid: Text<'a>,
    #[serde(default)]
    kind: GroupKind<'a>,
    #[serde(default)]
    operation: Text<'a>,
    #[serde(default)]
    sub_resource: Text<'a>,
    #[serde(default)]
    name: Text<'a>,
    #[serde(default)]
    namespace: Text<'a>,
    dry_run: Option<bool>,
    user_info: Option<UserInfo<'a>>,
    options: Option<WriteOptions<'a>>,
    object: Option<O>,
    old_object: Option<O>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a JSON object")]
struct GroupKind<'a> {
    group: Text<'a>,
    kind: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct UserInfo<'a> {
    username: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct WriteOptions<'a> {
    field_manager: Text<'a>,
}

/// The text of a review's object, and of the one that it would replace.
pub struct RawObjects<'a> {
    pub object: &'a RawValue,
    pub stored: Option<&'a RawValue>,
}

impl<'a> ReviewRequest<'a> {
    /// Anyone can name penstock's field manager, and gains only what a person's edit of the same workload has.
    pub fn sender(&self) -> Sender {
        if self.options.as_ref().is_some_and(|options| options.field_manager == *well_known::FIELD_MANAGER) {
            Sender::Penstock
        } else if self.user_info.as_ref().is_some_and(|user| user.username.starts_with("system:serviceaccount:")) {
            Sender::Controller
        } else {
            Sender::Person
        }
    }

    /// Returns the kind, if this is a write to a runtime or a class.
    pub fn edited_kind(&self) -> Option<Kind> {
        if !self.kind.group.ends_with("fluid.io") || !self.is_write() {
            return None;
        }
        Kind::named(&self.kind.group, &self.kind.kind)
            .filter(|kind| matches!(kind, Kind::Runtime(_) | Kind::Class | Kind::DataLoad))
    }

    fn is_write(&self) -> bool {
        self.sub_resource.is_empty() && self.operation() != Operation::Other
    }

    pub fn writes_kueue_workload(&self) -> bool {
        self.kind.kind == *Kind::KueueWorkload.name()
            && self.kind.group == *Kind::KueueWorkload.group()
            && self.is_write()
    }

    /// Returns whether this is a write to something that has a pod template, and is no part of a cache.
    pub fn writes_templates(&self) -> bool {
        let has_templates = templates::is_known_kind(&self.kind.group, &self.kind.kind);
        has_templates && self.is_write() && self.meta().is_some_and(|meta| meta.label(keys::RUNTIME_NAME).is_none())
    }

    pub fn operation(&self) -> Operation {
        match &*self.operation {
            "CREATE" => Operation::Create,
            "UPDATE" => Operation::Update,
            _ => Operation::Other,
        }
    }

    /// Returns `None` for a request that no rule acts on.
    pub fn shape(&self) -> Option<Shape> {
        if !self.sub_resource.is_empty() {
            return None;
        }
        let shape = Shape::from_kind(&self.kind.group, &self.kind.kind)?;
        matches!((self.operation(), shape), (Operation::Create, _) | (Operation::Update, Shape::Workload(_)))
            .then_some(shape)
    }

    pub fn meta(&self) -> Option<&Meta<'a>> {
        self.object.as_ref()?.metadata.as_ref()
    }

    pub fn spec(&self) -> Option<&Spec<'a>> {
        self.object.as_ref()?.spec.as_ref()
    }

    pub fn stored_spec(&self) -> Option<&Spec<'a>> {
        self.old_object.as_ref()?.spec.as_ref()
    }

    /// Prefers the request's own namespace, since a new object may not carry one.
    pub fn namespace(&self) -> &str {
        match self.meta() {
            Some(meta) if self.namespace.is_empty() => &meta.namespace,
            _ => &self.namespace,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }

    pub fn identity(&self) -> Identity<'_> {
        let own_name = self.meta().map(|meta| if meta.name.is_empty() { &meta.generate_name } else { &meta.name });
        let name = if self.name.is_empty() { own_name.unwrap_or(&self.name) } else { &self.name };
        let [uid, operation, kind, namespace, name] =
            [&self.uid, &self.operation, &self.kind.kind, self.namespace(), name]
                .map(|word| text::cut(word, MAX_NAME_BYTES));
        Identity { uid, operation, kind, namespace, name, dry_run: self.is_dry_run() }
    }
}

impl<'a> Review<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self, BadReview> {
        Ok(Self::try_read(body)?)
    }

    fn try_read(body: &'a [u8]) -> Result<Self, ReviewFault> {
        let text = str::from_utf8(body)?;
        let (Envelope { api_version, kind, request }, unreadable) = match json::parse(text) {
            Ok(envelope) => (envelope, None),
            // A sound review of an odd object still deserves an answer.
            Err(error) => {
                let field = error.field().strip_prefix("request.").unwrap_or(error.field());
                (without_objects(text)?, Some(field.to_owned()))
            }
        };
        if api_version != *API_VERSION {
            return Err(ReviewFault::Version);
        }
        if kind != *"AdmissionReview" {
            return Err(ReviewFault::OtherKind);
        }
        if request.uid.is_empty() {
            return Err(ReviewFault::NoUid);
        }
        Ok(Self { request, unreadable, text })
    }

    /// Reads the review again, for the kinds that have no view of their own.
    pub fn raw_objects(&self) -> Option<RawObjects<'a>> {
        let request = json::parse::<Envelope<&RawValue>>(self.text).ok()?.request;
        Some(RawObjects { object: request.object?, stored: request.old_object })
    }
}

fn without_objects(text: &str) -> Result<Envelope<'_, Box<Object<'_>>>, Unreadable> {
    let Envelope { api_version, kind, request } = json::parse::<Envelope<IgnoredAny>>(text)?;
    let request = ReviewRequest {
        uid: request.uid,
        kind: request.kind,
        operation: request.operation,
        sub_resource: request.sub_resource,
        name: request.name,
        namespace: request.namespace,
        dry_run: request.dry_run,
        user_info: request.user_info,
        options: request.options,
        object: None,
        old_object: None,
    };
    Ok(Envelope { api_version, kind, request })
}

/// Builds the review that an API server would send for a dry run of creating `object`.
pub fn dry_run_of(object: &Value) -> Value {
    let group = kind::group_of(object["apiVersion"].as_str().unwrap_or_default());
    json!({
        "apiVersion": API_VERSION,
        "kind": "AdmissionReview",
        "request": {
            "uid": "dry-run",
            "operation": "CREATE",
            "dryRun": true,
            "kind": {"group": group, "kind": object["kind"]},
            "object": object,
        },
    })
}
