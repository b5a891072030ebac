//! What C holds in place of our objects. A handle is a number that is looked up, so a stale or foreign one is an error.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::status::{Failure, Outcome};
use crate::Stream;

/// A pointer to an opaque struct, as far as C knows.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*const ());

impl Handle {
    pub const NULL: Self = Self(std::ptr::null());

    pub(super) fn is_null(self) -> bool {
        self.0.is_null()
    }
}

/// The live objects of one kind. A call that is using one keeps it alive, even if another thread destroys the handle.
pub(super) struct Handles<T> {
    noun: &'static str,
    table: RwLock<Table>,
    kind: PhantomData<fn() -> T>,
}

/// Not generic, since each kind of map would add 10 KB to every library.
struct Table {
    live: BTreeMap<usize, Arc<dyn Any + Send + Sync>>,
    last: Option<usize>,
}

impl<T: Any + Send + Sync> Handles<T> {
    pub const fn new(noun: &'static str) -> Self {
        Self { noun, table: RwLock::new(Table { live: BTreeMap::new(), last: None }), kind: PhantomData }
    }

    pub fn insert(&self, object: T) -> Handle {
        let mut table = self.write();
        // Each table counts from a random odd number, so that no two share a handle and none is NULL.
        let first = || RandomState::new().hash_one(std::ptr::from_ref(self)) as usize | 1;
        let number = table.last.map_or_else(first, |last| last.wrapping_add(2));
        table.last = Some(number);
        table.live.insert(number, Arc::new(object));
        Handle(std::ptr::without_provenance(number))
    }

    pub fn get(&self, handle: Handle) -> Outcome<Arc<T>> {
        self.read().live.get(&handle.0.addr()).cloned().map(Self::typed).ok_or_else(|| self.unknown(handle))
    }

    /// As `get`, where NULL is allowed.
    pub fn optional(&self, handle: Handle) -> Outcome<Option<Arc<T>>> {
        (!handle.is_null()).then(|| self.get(handle)).transpose()
    }

    /// Ends a handle, unless it is NULL.
    pub fn remove(&self, handle: Handle) -> Outcome<Option<Arc<T>>> {
        if handle.is_null() {
            return Ok(None);
        }
        let mut table = self.write();
        let object = table.live.remove(&handle.0.addr()).ok_or_else(|| self.unknown(handle))?;
        if table.live.is_empty() {
            // An emptied map keeps a node, which a leak check would report.
            table.live = BTreeMap::new();
        }
        Ok(Some(Self::typed(object)))
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.read().live.values().cloned().map(Self::typed).collect()
    }

    pub fn clear(&self) {
        // Dropping may wait for work, so it comes after the lock.
        let live = std::mem::take(&mut self.write().live);
        drop(live);
    }

    fn typed(object: Arc<dyn Any + Send + Sync>) -> Arc<T> {
        object.downcast().expect("a table holds objects of one kind")
    }

    #[cold]
    fn unknown(&self, handle: Handle) -> Failure {
        match handle.is_null() {
            true => Failure::null(format_args!("the {}", self.noun)),
            false => {
                Failure::invalid(format_args!("the {} no longer exists, or is not one of this library's", self.noun))
            }
        }
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Both wait for the stream's work and report a failure in it. NULL has no work.
impl Handles<Stream> {
    pub fn synchronize(&self, stream: Handle) -> Outcome {
        Ok(self.optional(stream)?.map_or(Ok(()), |stream| stream.synchronize())?)
    }

    pub fn destroy(&self, stream: Handle) -> Outcome {
        Ok(self.remove(stream)?.map_or(Ok(()), |stream| stream.synchronize())?)
    }
}
