//! Keeps a workload's rollout slot up to date, and frees it when the rollout is over or has stalled.

use std::sync::Arc;

use crate::{
    drift::stops,
    model::{index::Index, kind::Key},
    repair::{
        attempts::LastStored,
        context::Context,
        reconciler::{Error, Requeue},
        slots::{self, SlotState},
    },
};

/// Returns when the slot is next to be looked at.
pub async fn renew_or_free_slot(context: &Context, key: &Key, stored: &LastStored) -> Result<Requeue, Error> {
    let Some(slot) = context.budget.ledger().slot(key).cloned() else { return Ok(Requeue::OnChange) };
    let judge = |index: &Index| {
        let workload = index.workload(key).map(Arc::as_ref);
        // Removing the annotation must not cut short the time for which a lowered value is watched.
        let progress = workload.and_then(|workload| stored.progress(&workload.handle));
        slots::judge(&slot, workload, progress.as_ref().map(|progress| &progress.phase), context.timing())
    };
    let mut state = judge(&context.index());
    // A watch can be believed that a rollout goes on, and never that it is over.
    if !matches!(state, SlotState::Busy(_)) {
        let mut live = Index::default();
        state = match context.live.get_into(&mut live, key).await {
            Ok(()) => judge(&live),
            // A workload that cannot be read must not keep its slot from the others for ever.
            Err(_) if slots::has_lapsed(&slot, context.now()) => SlotState::Over,
            Err(error) => return Err(error.into()),
        };
    }
    match state {
        SlotState::InFlight(until) => return Ok(Requeue::At(until)),
        SlotState::Busy(updated) => {
            if *updated != slot {
                context.budget.store(&updated).await?;
            }
            return Ok(Requeue::At(updated.deadline));
        }
        SlotState::Stalled => {
            let stop = stops::after_stall(&context.index(), &context.config, &slot, context.now());
            context.budget.free(key, stop).await?;
        }
        SlotState::Over => context.budget.free(key, None).await?,
    }
    Ok(Requeue::OnChange)
}
