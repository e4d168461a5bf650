//! The object under review.

use crate::{
    json::{
        self,
        view::{Meta, Spec},
    },
    model::kind::Kind,
};

/// The kinds of object that some rule acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Pod,
    Workload(Kind),
    /// Only the `owner-pod` label applies to it.
    Ownable,
}

impl Shape {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("", "Pod") => Some(Self::Pod),
            ("", "ConfigMap" | "Secret" | "Service" | "PersistentVolumeClaim") => Some(Self::Ownable),
            _ => Kind::workload(group, kind).map(Self::Workload),
        }
    }
}

/// Who makes a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    Person,
    /// This is any service account, such as Fluid's.
    Controller,
    /// The repair loop.
    Penstock,
}

/// An object as someone asks to store it.
pub struct Subject<'a> {
    pub shape: Shape,
    pub sender: Sender,
    pub is_dry_run: bool,
    pub namespace: &'a str,
    pub meta: &'a Meta<'a>,
    pub spec: &'a Spec<'a>,
    /// An update also has the spec that it would replace.
    pub stored: Option<&'a Spec<'a>>,
}

impl<'a> Subject<'a> {
    /// Presents a pod that is already stored, for the loop or a command to ask the rules about.
    pub fn stored_pod(meta: &'a Meta<'a>, spec: &'a Spec<'a>) -> Self {
        let namespace = &meta.namespace;
        Self { shape: Shape::Pod, sender: Sender::Penstock, is_dry_run: false, namespace, meta, spec, stored: None }
    }

    /// Returns whether this is an update that leaves a workload's template as it is, apart from the path `except`.
    pub fn keeps_template_except(&self, except: &[&str]) -> bool {
        let templates = self.spec.template.zip(self.stored.and_then(|stored| stored.template));
        templates.is_some_and(|(new, stored)| json::same_except(new, stored, except))
    }

    pub fn keeps_template(&self) -> bool {
        self.keeps_template_except(&[])
    }
}
