//! Several streams on the CPU. They go in waves, each on the threads that are idle, and no thread waits for a step.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrayvec::ArrayVec;
use gearsmith_core::{StreamSchedule, limits};

use crate::Session;
use crate::error::Result;
use crate::threads::Threads;

const MOST_STREAMS: usize = limits::STREAM_LABELS + 1;

/// The first step of each stream that has not ended.
struct Progress<'a> {
    stream_schedule: &'a StreamSchedule,
    next: [AtomicUsize; MOST_STREAMS],
}

impl Progress<'_> {
    fn go_on(&self, stream: usize, from: usize) {
        let turns = &self.stream_schedule.turns;
        let next = (from..turns.len()).find(|&step| turns[step].stream == stream);
        self.next[stream].store(next.unwrap_or(turns.len()), Release);
    }

    /// The next step of a stream, if all that it waits for have ended.
    fn ready(&self, stream: usize) -> Option<usize> {
        let (turns, step) = (&self.stream_schedule.turns, self.next[stream].load(Acquire));
        let has_ended = |&other: &usize| self.next[turns[other].stream].load(Acquire) > other;
        turns.get(step)?.waits.iter().all(has_ended).then_some(step)
    }
}

/// Runs every step, or as far as a failure.
pub(super) fn run(
    session: &Session,
    stream_schedule: &StreamSchedule,
    step: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<()> {
    let (progress, failure) = (Progress { stream_schedule, next: Default::default() }, OnceLock::new());
    (0..stream_schedule.streams).for_each(|stream| progress.go_on(stream, 0));
    while failure.get().is_none() {
        let is_ready = |&stream: &usize| progress.ready(stream).is_some();
        let ready: ArrayVec<usize, MOST_STREAMS> = (0..stream_schedule.streams).filter(is_ready).collect();
        if ready.is_empty() {
            return Ok(());
        }
        // A wave ends once a thread has nothing to do, or once a stream that ran alone may have company.
        let is_over = AtomicBool::new(false);
        session.split(ready.len(), &|part, parts| {
            for &stream in ready.iter().rev().skip(part).step_by(parts) {
                while let Some(index) = progress.ready(stream) {
                    if let Err(error) = step(index) {
                        drop(failure.set(error));
                        break;
                    }
                    progress.go_on(stream, index + 1);
                    if is_over.load(Relaxed) || (ready.len() == 1 && stream_schedule.turns[index].is_awaited) {
                        break;
                    }
                }
            }
            is_over.store(true, Relaxed);
        });
    }
    failure.into_inner().map_or(Ok(()), Err)
}
