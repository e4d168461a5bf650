//! Reads the few fields of an object that penstock needs, without building a tree of the rest.
//!
//! A *view* is a struct that names some fields, borrows their text and skips everything else.
//! The views of pods and workloads are in [`view`]. They are hand-written, since a typed Kubernetes object drops
//! the fields that it does not know, and the spelling of its quantities.

mod compare;
mod items;
mod read;
mod values;
pub mod view;

pub use compare::{printed_length, same_except, text_without};
pub use items::ItemSplitter;
pub use read::{Unreadable, drop_nulls, parse, parse_spec};
pub use values::{List, Map, Sourced, Text};
