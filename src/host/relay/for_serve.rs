//! What `serve` needs of its relays, several of which can have one chat.

use super::{
    Catalog, Relay,
    chat::{Selection, Stage},
};

impl Relay {
    /// It leaves the client's capabilities alone. So the caller must send the relay's own `thread/settings/update` on
    /// a connection with the experimental API, and tell it what others select.
    pub(crate) fn among_others(catalog: Catalog, capabilities: &[String]) -> Self {
        let mut relay = Self::new(catalog, capabilities);
        relay.rules.needs_experimental_api = false;
        relay
    }

    pub(crate) fn holds(&self, chat: &str) -> bool {
        self.chats.get(chat).is_some_and(|chat| chat.hold.is_some())
    }

    pub(crate) fn selection(&self, chat: &str) -> Option<Selection> {
        self.chats.get(chat).filter(|chat| chat.stage != Stage::Opening).map(|chat| chat.selected.clone())
    }

    pub(crate) fn adopt_selection(&mut self, chat: &str, selection: Selection) {
        if let Some(chat) = self.chats.get_mut(chat) {
            chat.agree(selection);
        }
    }
}
