//! "Device" memory. The library knows its allocations, so it can refuse to free or to overrun what is not there.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Acl;
use crate::Device;
use crate::capi::pointers::result;
use crate::capi::status::{Failure, Outcome, invalid};
use crate::memory::Memory;

/// By address.
pub(super) struct Allocations(Mutex<BTreeMap<usize, Memory>>);

impl Allocations {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Refuses `bytes` that leave the allocation which `anchor` lies in. Other memory is the caller's affair.
    pub fn check(&self, what: &str, anchor: usize, bytes: Range<usize>) -> Outcome {
        let allocations = self.lock();
        let held = allocations.range(..=anchor).next_back().map(|(&start, memory)| start..start + memory.len());
        match held.filter(|held| held.contains(&anchor)) {
            Some(held) if bytes.start < held.start || bytes.end > held.end => {
                invalid!("{what} reaches outside its allocation of {} bytes", held.len())
            }
            _ => Ok(()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, Memory>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Acl {
    pub unsafe fn allocate(&self, address: *mut *mut u8, size: usize, _policy: i32) -> Outcome {
        // SAFETY: the C program passes NULL or a place for an address.
        let address = unsafe { result(address, "devPtr") }?.write(std::ptr::null_mut());
        // Even an empty allocation needs an address of its own.
        let memory = Memory::zeroed(Device::Cpu, size.max(1))?;
        *address = memory.start();
        self.allocations.lock().insert(address.addr(), memory);
        Ok(())
    }

    pub fn free(&self, address: *mut u8) -> Outcome {
        self.wait();
        let mut allocations = self.allocations.lock();
        if allocations.remove(&address.addr()).is_none() {
            invalid!("{address:p} has been freed, or is not from aclrtMalloc");
        }
        if allocations.is_empty() {
            // An emptied map keeps a node, which a leak check would report.
            *allocations = BTreeMap::new();
        }
        Ok(())
    }

    pub unsafe fn copy(&self, to: *mut u8, room: usize, from: *const u8, count: usize, kind: i32) -> Outcome {
        if !(0..=4).contains(&kind) {
            invalid!("{kind} is no aclrtMemcpyKind");
        }
        if count > room {
            invalid!("`count` is {count}, but `destMax` is {room}");
        }
        if count == 0 {
            return Ok(());
        }
        for (name, address) in [("`dst`", to.addr()), ("`src`", from.addr())] {
            if address == 0 {
                return Err(Failure::null(name));
            }
            self.allocations.check(name, address, address..address.saturating_add(count))?;
        }
        self.wait();
        // SAFETY: the C program passes `count` bytes on each side, and no queued work uses them any more.
        unsafe { to.copy_from(from, count) };
        Ok(())
    }
}
