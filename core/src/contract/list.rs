//! The short lists inside a command, which take no room of their own.

use core::fmt;

use crate::command::{Json, Text};

/// An item that can be read from one element or member of a JSON list.
pub trait Item<'a>: Copy {
    /// `key` is present when the list is an object.
    fn read(key: Option<Text<'a>>, value: Json<'a>) -> Option<Self>;
}

/// A name: an array's string, or an object's key.
impl<'a> Item<'a> for &'a str {
    fn read(key: Option<Text<'a>>, value: Json<'a>) -> Option<Self> {
        key.or(value.as_text())?.as_word()
    }
}

/// A list that borrows the built-in table or the descriptor's own text, so it has no limit.
#[derive(Clone, Copy)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct List<'a, T> {
    table: &'a [T],
    json: Json<'a>,
}

impl<'a, T: Item<'a>> List<'a, T> {
    pub(super) const fn of(table: &'a [T]) -> Self {
        Self {
            table,
            json: Json::NULL,
        }
    }

    /// The items of a built-in list, without the code that reads a parsed one.
    pub(crate) const fn table(&self) -> &'a [T] {
        self.table
    }

    /// Reads every item once, so that iterating cannot fail later. An absent list is empty.
    pub(super) fn read(json: Option<Json<'a>>) -> Option<Self> {
        let Some(json) = json else {
            return Some(Self::of(&[]));
        };
        let is_valid = (json.is_array() || json.is_object())
            && json
                .children()
                .all(|(key, value)| T::read(key, value).is_some());
        is_valid.then_some(Self { table: &[], json })
    }

    /// The items, in declared order.
    pub fn iter(&self) -> impl Iterator<Item = T> + Clone + use<'a, T> {
        let parsed = self
            .json
            .children()
            .filter_map(|(key, value)| T::read(key, value));
        self.table.iter().copied().chain(parsed)
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}

impl<'a, T: Item<'a> + PartialEq> PartialEq for List<'a, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<'a, T: Item<'a> + Eq> Eq for List<'a, T> {}

impl<'a, T: Item<'a> + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
