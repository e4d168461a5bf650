//! Reads the few fields of an object that penstock needs, without building a tree of the rest.
//!
//! A *view* is a struct that names some fields, borrows their text and skips everything else.
//! The views of pods and workloads are in [`view`]. The skimming reader behind [`parse_skimming`]
//! is private to this module, and nothing outside depends on how it works.

mod compare;
mod items;
mod read;
mod scan;
mod skim;
mod values;
pub mod view;

pub use compare::{same_except, text_without};
pub use items::ItemSplitter;
pub use read::{Unreadable, parse, parse_skimming, parse_spec};
pub use values::{List, Map, Sourced, Text};
