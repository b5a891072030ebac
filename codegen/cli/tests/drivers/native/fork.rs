//! `fork`, while another thread is inside a library.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use gearsmith::__private::capi::guard;

#[test]
fn a_child_inherits_no_unfinished_call_and_can_make_its_own() {
    static HAS_ENDED: AtomicBool = AtomicBool::new(false);
    let has_begun = Barrier::new(2);
    let call = || {
        has_begun.wait();
        // A fork that did not wait would happen now.
        thread::sleep(Duration::from_millis(100));
        HAS_ENDED.store(true, Ordering::SeqCst);
        Ok(())
    };
    let in_child = || match (HAS_ENDED.load(Ordering::SeqCst), guard(|| Ok(()))) {
        (true, 0) => Ok(()),
        _ => Err(io::ErrorKind::Other.into()),
    };
    thread::scope(|scope| {
        scope.spawn(|| guard(call));
        has_begun.wait();
        // SAFETY: the child neither allocates nor waits for another thread.
        let status = unsafe { Command::new("true").pre_exec(in_child).status() };
        assert!(status.unwrap().success());
    });
}
