//! One edit of a component, with the words that explain it.

use crate::model::kubernetes::quantity::Quantity;
use crate::model::kubernetes::resources::{MEMORY, Side};
use crate::{
    model::{edit::SpecEdit, text::Message},
    rules::{difference::Difference, reason::Reason, verdict::Note},
};

/// This explains a change of spelling alone.
pub const RESPELLED: &str = "the stored spelling, so that no pod restarts";

/// An edit, and the difference that it puts right.
#[derive(Clone, Debug)]
pub struct Change {
    pub edit: SpecEdit,
    pub reason: Reason,
    pub difference: Difference,
}

impl Change {
    /// Returns the memory request or limit that it sets, if it sets that one.
    pub fn memory(&self, wanted: Side) -> Option<Quantity> {
        match &self.edit {
            SpecEdit::SetResource { side, name, amount, .. } if *side == wanted && name == MEMORY => {
                amount.as_ref()?.value()
            }
            _ => None,
        }
    }

    pub fn note(&self) -> Note {
        let overrules = self.difference.is.is_some() && self.reason != Reason::SpellingKept;
        Note { reason: self.reason, message: Message::new(&self.difference), overrules }
    }
}
