//! Queues the parts of a stream schedule on a GPU: node by node or as graphs, on several streams, and around the host's steps.

use std::ops::Range;
use std::sync::Arc;

use gearsmith_core::{Part, PartKind, StreamSchedule};

use super::{Fault, Program, Work};
use crate::cuda::{Gpu, Handle};
use crate::error::Result;

/// Queues a step on a stream.
pub(super) type Queue<'a> = dyn Fn(usize, Handle) -> Result<()> + 'a;

/// What a program needs of the driver beside the caller's stream. For one stream and no graphs, that is nothing.
pub(crate) struct GpuQueue {
    gpu: &'static dyn Gpu,
    /// Every stream of the stream schedule but the first, which is the caller's.
    streams: Vec<Handle>,
    /// By step: its end if it is awaited, or for one on the host, the point at which it may begin.
    events: Vec<Option<Handle>>,
    /// The event by which the other streams begin after the caller's, and end before it goes on.
    junction: Option<Handle>,
    /// By part, once it has been recorded.
    graphs: Vec<Option<Handle>>,
    /// How often it has been asked to record, while that has not succeeded.
    requests: Option<u64>,
    pub fault: Option<Arc<Fault>>,
}

impl GpuQueue {
    /// `fault` is asked only if a step can fail.
    pub fn new(gpu: &'static dyn Gpu, program: &Program, fault: impl FnOnce() -> Result<Arc<Fault>>) -> Result<Self> {
        let can_fail = program.steps.iter().any(|step| match &step.work {
            Work::GpuOp(gpu_op) => gpu_op.can_fail(),
            Work::Cuda(work) => work.wiring.profile.only_rows,
            _ => false,
        });
        let (StreamSchedule { streams, turns, parts }, fault) =
            (&program.stream_schedule, can_fail.then(fault).transpose()?);
        let mut gpu_queue = Self {
            gpu,
            streams: Vec::new(),
            events: Vec::new(),
            junction: None,
            graphs: Vec::new(),
            requests: Some(0),
            fault,
        };
        if *streams > 1 {
            gpu_queue.junction = Some(gpu.create_event()?);
            (1..*streams).try_for_each(|_| gpu.create_stream().map(|stream| gpu_queue.streams.push(stream)))?;
            for Part { steps, kind } in parts {
                for turn in &turns[steps.clone()] {
                    let is_needed = turn.is_awaited || matches!(kind, PartKind::OnHost { .. });
                    gpu_queue.events.push(is_needed.then(|| gpu.create_event()).transpose()?);
                }
            }
        }
        Ok(gpu_queue)
    }

    pub fn is_recorded(&self) -> bool {
        self.requests.is_none()
    }

    /// Makes a graph of each part that is to be one, and runs nothing. Another thread can spoil that, and the steps then
    /// run one by one. It tries again at the second request, the fourth, the eighth and so on.
    pub(super) fn record(&mut self, stream_schedule: &StreamSchedule, queue: &Queue<'_>) {
        self.requests = self.requests.map(|requests| requests + 1);
        if !self.requests.is_some_and(u64::is_power_of_two) {
            return;
        }
        self.graphs.resize(stream_schedule.parts.len(), None);
        for (index, part) in stream_schedule.parts.iter().enumerate() {
            if part.kind == PartKind::Recorded && self.graphs[index].is_none() {
                // SAFETY: the stream is the recording's.
                let steps = |stream| unsafe { self.queue_steps(stream_schedule, part.steps.clone(), stream, queue) };
                let Ok(graph) = self.gpu.record(&steps) else { return };
                self.graphs[index] = Some(graph);
            }
        }
        self.requests = None;
    }

    /// Queues it all, so that it ends before any later work of `main`. It waits only for the steps on the host.
    ///
    /// # Safety
    /// `main` is a stream of this GPU, and the GPU queue is for this stream schedule.
    pub(super) unsafe fn queue(&self, stream_schedule: &StreamSchedule, main: Handle, queue: &Queue<'_>) -> Result<()> {
        // SAFETY, throughout: `main` and the queue's own streams, events and graphs all belong to this GPU.
        // A graph cannot be launched into the caller's own, but its steps can.
        let graphs =
            if self.graphs.is_empty() || unsafe { self.gpu.is_recording(main) }? { &[] } else { &self.graphs[..] };
        for (index, Part { steps, kind }) in stream_schedule.parts.iter().enumerate() {
            let is_freed = |later: &&Part| later.kind == PartKind::OnHost { after: steps.start };
            for later in stream_schedule.parts[index..].iter().filter(|_| !self.events.is_empty()).filter(is_freed) {
                unsafe { self.gpu.signal(self.event(later.steps.start), main) }?;
            }
            match (kind, graphs.get(index)) {
                (_, Some(&Some(graph))) => unsafe { self.gpu.replay(graph, main) }?,
                (PartKind::OnHost { .. }, _) => {
                    let own = self.stream(stream_schedule.turns[steps.start].stream, main);
                    if own != main {
                        unsafe { self.gpu.await_event(own, self.event(steps.start)) }?;
                    }
                    queue(steps.start, own)?;
                }
                _ => unsafe { self.queue_steps(stream_schedule, steps.clone(), main, queue) }?,
            }
        }
        Ok(())
    }

    /// The other streams part from `main` before the steps and meet it after them, even if one fails.
    unsafe fn queue_steps(
        &self,
        StreamSchedule { turns, .. }: &StreamSchedule,
        mut steps: Range<usize>,
        main: Handle,
        queue: &Queue<'_>,
    ) -> Result<()> {
        let (gpu, Some(junction)) = (self.gpu, self.junction) else { return steps.try_for_each(|it| queue(it, main)) };
        let is_used = |&stream: &usize| turns[steps.clone()].iter().any(|turn| turn.stream == stream);
        let others = || (1..=self.streams.len()).filter(is_used).map(|stream| self.stream(stream, main));
        // SAFETY, throughout: the streams and the events belong to this GPU, and live as long as the queue.
        let follow = |later, earlier| unsafe { gpu.signal(junction, earlier).and(gpu.await_event(later, junction)) };
        others().try_for_each(|other| follow(other, main))?;
        let queued = steps.clone().try_for_each(|step| {
            let (turn, stream) = (&turns[step], self.stream(turns[step].stream, main));
            let mut within = turn.waits.iter().filter(|&earlier| steps.contains(earlier));
            within.try_for_each(|&earlier| unsafe { gpu.await_event(stream, self.event(earlier)) })?;
            queue(step, stream)?;
            if turn.is_awaited { unsafe { gpu.signal(self.event(step), stream) } } else { Ok(()) }
        });
        others().map(|other| follow(main, other)).fold(queued, Result::and)
    }

    fn stream(&self, number: usize, main: Handle) -> Handle {
        number.checked_sub(1).map_or(main, |other| self.streams[other])
    }

    fn event(&self, step: usize) -> Handle {
        self.events[step].expect("each step that needs an event has one")
    }

    /// The first failure of a step since the last time. The work must have ended.
    pub fn check(&self) -> Result<()> {
        self.fault.as_deref().map_or(Ok(()), Fault::take)
    }
}

/// The driver keeps each of these until the work that uses it has ended.
impl Drop for GpuQueue {
    fn drop(&mut self) {
        // SAFETY: this queue made each of these handles, and nothing uses them after it is dropped.
        unsafe {
            self.graphs.iter().flatten().for_each(|&graph| self.gpu.destroy_graph(graph));
            self.events.iter().chain([&self.junction]).flatten().for_each(|&event| self.gpu.destroy_event(event));
            self.streams.iter().for_each(|&stream| self.gpu.destroy_stream(stream));
        }
    }
}
