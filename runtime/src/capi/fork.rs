//! Makes `fork` wait until no thread is inside the library. The child has only the thread that forked, so a lock that
//! another held would stay locked for good.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static CALLS: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

unsafe extern "C" {
    safe fn pthread_atfork(prepare: extern "C" fn(), parent: extern "C" fn(), child: extern "C" fn()) -> c_int;
}

/// No fork happens until this is dropped. A thread must not hold two.
pub(super) fn postpone() -> RwLockReadGuard<'static, ()> {
    static REGISTERED: Once = Once::new();
    // It fails only for want of memory, and then a fork simply does not wait.
    REGISTERED.call_once(|| _ = pthread_atfork(close, open, open));
    CALLS.read().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn close() {
    let _ = FORKING.try_with(|held| held.set(CALLS.write().ok()));
}

extern "C" fn open() {
    let _ = FORKING.try_with(Cell::take);
}
