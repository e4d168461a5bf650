//! Ends the hold that a repair in place has put on a workload's rollout, so that no pod is replaced.

use std::time::Duration;

use http::StatusCode;
use tracing::warn;

use crate::{
    cluster::error::ApiError,
    model::kind::Key,
    repair::{leader::Leader, release::Resumed, turn::Turn},
};

/// A replica that is asked to stop spends this long on ending its holds. The next leader ends the rest.
const FAREWELL: Duration = Duration::from_secs(5);
const FAREWELL_POLL: Duration = Duration::from_millis(200);

/// Resumes a workload's rollout, as far as its controller allows.
pub async fn end_hold(turn: &mut Turn<'_>, key: &Key) -> Result<(), ApiError> {
    let leader = turn.leader;
    match leader.releaser().resume(key, leader.now()).await {
        Ok(Resumed::Done | Resumed::NotPaused) => _ = leader.holding.lock().remove(key),
        Ok(Resumed::AwaitsController) => {}
        Err(error) if error.is(StatusCode::CONFLICT) || error.is(StatusCode::NOT_FOUND) => turn.wake_in(Duration::ZERO),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Ends this replica's holds before it stops.
pub async fn finish_holds(leader: &Leader) {
    let mut turn = Turn::new(leader, &[]);
    let finish = async {
        loop {
            let keys = leader.holding.lock().clone();
            if keys.is_empty() {
                return;
            }
            for key in &keys {
                // Whatever fails is tried again in the next round.
                let _ = end_hold(&mut turn, key).await;
            }
            tokio::time::sleep(FAREWELL_POLL).await;
        }
    };
    if tokio::time::timeout(FAREWELL, finish).await.is_err() {
        warn!("a workload's rollout is still held; the next leader will release it");
    }
}
