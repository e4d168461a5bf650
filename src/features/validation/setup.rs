//! What keeps Fluid from setting a runtime up, or from starting its workers, though it accepts the object.

use crate::model::fluid::dataset;
use crate::model::fluid::runtimes::kind::RuntimeKind;
use crate::model::fluid::runtimes::runtime::Runtime;
use crate::model::index::Index;
use crate::model::kind::{Key, Kind};
use crate::model::text::{Message, message};
use crate::rules::reason::Reason;
use crate::rules::verdict::Note;

pub fn faults(index: &Index, key: &Key, runtime: &Runtime) -> Option<Note> {
    let Kind::Runtime(kind) = key.kind else { return None };
    match obstacle(index, key, kind) {
        Some(obstacle) => Some(Note::new(Reason::WillNotWork, message!("Fluid will never set up {key}: {obstacle}"))),
        None => no_workers(key, kind, runtime),
    }
}

fn obstacle(index: &Index, key: &Key, kind: RuntimeKind) -> Option<Message> {
    // A name that is still to be generated ends in a dash.
    if let Some(flaw) = dataset::name_flaw(key.name.trim_end_matches('-')) {
        return Some(flaw.into());
    }
    let dataset = index.dataset(key)?;
    if let Some(bound) = dataset.binding.kind().filter(|bound| *bound != kind) {
        return Some(message!("its Dataset already has another runtime, of the kind {}", bound.traits().name));
    }
    let mount = dataset.misnamed_mount.as_ref().filter(|_| kind.mounts_local_paths())?;
    Some(message!(
        "its Dataset's mount name {mount} becomes a volume's, so it may have only lower-case letters, digits and dashes"
    ))
}

fn no_workers(key: &Key, kind: RuntimeKind, runtime: &Runtime) -> Option<Note> {
    let engine = runtime.engine().filter(|engine| !engine.workers_disabled && kind != RuntimeKind::Thin)?;
    if engine.replicas.unwrap_or_default() == 0 && engine.worker_replicas > Some(0) {
        let message = message!("{key} will have no workers: Fluid disregards worker.replicas, so set spec.replicas");
        return Some(Note::new(Reason::WillNotWork, message));
    }
    let message = message!("{key} will have no workers until it has spec.replicas, which defaults to 0");
    engine.replicas.is_none().then(|| Note::new(Reason::EditForecast, message))
}
