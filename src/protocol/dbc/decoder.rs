//! Decodes whole frames by a DBC, for tools that want every signal of every frame.

use super::{Dbc, Message};
use crate::ids::RxId;
use crate::protocol::can::{Router, Selector};
use crate::protocol::layout::Page;
use crate::protocol::wire::CanId;

/// A DBC's messages, each with its signals sorted by page and made into a `T`.
pub struct Decoder<'d, T> {
    router: Router,
    messages: Vec<Pages<'d, T>>,
}

/// One message of a [`Decoder`].
pub struct Pages<'d, T> {
    /// Its position in the DBC's messages.
    pub index: usize,
    /// The message.
    pub message: &'d Message,
    pages: Vec<Vec<T>>,
}

impl<'d, T> Decoder<'d, T> {
    /// `by_pgn` takes the file as J1939 whatever it says. `prepare` makes what the caller needs of each signal.
    pub fn new(dbc: &'d Dbc, by_pgn: bool, mut prepare: impl FnMut(&'d Message, &'d super::Signal) -> T) -> Self {
        let mut routes = Vec::new();
        let pages = |(index, message): (usize, &'d Message)| {
            let selector = if by_pgn { message.selector_by_pgn() } else { message.selector() };
            routes.extend([Selector::Exact(message.id), selector].map(|selector| (selector, RxId::at(index))));
            let mut pages: Vec<Vec<T>> = (0..message.layout.page_count()).map(|_| Vec::new()).collect();
            message.signals.iter().for_each(|signal| pages[signal.page.index()].push(prepare(message, signal)));
            Pages { index, message, pages }
        };
        let messages = dbc.messages.iter().enumerate().map(pages).collect();
        Self { router: routes.into_iter().collect(), messages }
    }

    /// The message of this very id, else the nearest by PGN.
    #[inline]
    pub fn find(&self, id: CanId) -> Option<&Pages<'d, T>> {
        self.messages.get(self.router.route(id).next()?.index())
    }
}

impl<T> Pages<'_, T> {
    /// Visits the signals that a payload holds: first those that are always there, then each page's.
    #[inline]
    pub fn for_each_signal(&self, payload: &[u8], mut visit: impl FnMut(&T)) {
        let signals = |page: Page| self.pages.get(page.index()).map_or(&[][..], Vec::as_slice);
        self.message.layout.for_each_page(payload, |page| signals(page).iter().for_each(&mut visit));
    }
}
