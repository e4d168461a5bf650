//! The values that the rules reason about. Nothing here does I/O or reads a clock.
//!
//! [`kubernetes`], [`fluid`] and [`kueue`] hold what those projects define, and [`gang`] what YuniKorn does.
//! [`index`] is the cluster as penstock knows it, and an [`edit::Edit`] is a change to one object.
//! [`stored`] has the annotations that outlast a release.

pub mod edit;
pub mod fluid;
pub mod gang;
pub mod index;
pub mod kind;
pub mod kubernetes;
pub mod kueue;
pub mod opt_in;
pub mod stored;
pub mod text;
pub mod wants;
pub mod well_known;
