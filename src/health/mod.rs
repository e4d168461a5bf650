//! Whether a dataset can be read from a node.

pub mod fuse;
