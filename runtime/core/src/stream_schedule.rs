//! The order of a graph's steps: which wait for which across streams, and which run as one recorded unit.

use std::ops::Range;

/// The options that bear on a [`StreamSchedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scheduling {
    /// Whether a step on the host waits only for those that it reads.
    pub overlaps_host: bool,
    /// The fewest steps with which a part between host steps is recorded. With `None`, nothing is.
    pub least_part: Option<usize>,
    /// The same for a graph that is one part.
    pub least_graph: usize,
}

/// What a stream schedule needs to know of a step.
#[derive(Debug)]
pub struct StepAccess {
    pub stream: usize,
    /// Whether it runs on the host, in a graph that runs on a GPU.
    pub on_host: bool,
    /// Whether it runs inside the step before it.
    pub is_fused: bool,
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
}

/// To run the steps one by one in their order is always right too.
#[derive(Clone, Debug, Default)]
pub struct StreamSchedule {
    /// Steps that overlap on the host have the last.
    pub streams: usize,
    /// One per step.
    pub turns: Vec<Turn>,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub stream: usize,
    /// The step that it runs in: itself, unless it is fused.
    pub lead: usize,
    /// Steps of other streams that must end before it begins. None follows from the others.
    pub waits: Vec<usize>,
    /// Whether a step waits for it.
    pub is_awaited: bool,
    /// The last step that may begin before it has ended. Its buffers are in use until then.
    pub until: usize,
}

/// Neighbouring steps on the device, whose streams begin and end together; or one step on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub steps: Range<usize>,
    pub kind: PartKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    Recorded,
    NodeByNode,
    /// It may begin once the steps before this one have ended.
    OnHost {
        after: usize,
    },
}

impl Scheduling {
    pub const DEFAULT: Self = Self { overlaps_host: false, least_part: Some(4), least_graph: 0 };
}

impl StreamSchedule {
    /// Each task comes after those that write what it reads, which are values below `values`.
    pub fn new(tasks: &[StepAccess], values: usize, scheduling: Scheduling) -> Self {
        let on_device = tasks.iter().filter(|task| !task.on_host).map(|task| task.stream + 1).max().unwrap_or(1);
        let overlaps = scheduling.overlaps_host && tasks.iter().any(|task| task.on_host);
        let (mut turns, mut writers) = (Vec::<Turn>::with_capacity(tasks.len()), vec![None; values]);
        for (index, task) in tasks.iter().enumerate() {
            let (lead, stream) = match turns.last() {
                Some(last) if task.is_fused => (last.lead, last.stream),
                _ if task.on_host => (index, if overlaps { on_device } else { 0 }),
                _ => (index, task.stream),
            };
            turns.push(Turn { stream, lead, waits: Vec::new(), is_awaited: false, until: index });
            let sources = task.reads.iter().filter_map(|&value| writers[value]);
            let elsewhere: Vec<usize> = sources.filter(|&source: &usize| turns[source].stream != stream).collect();
            turns[lead].waits.extend(elsewhere);
            task.writes.iter().for_each(|&value| writers[value] = Some(lead));
        }
        let mut table = Self { streams: on_device + usize::from(overlaps), turns, parts: Vec::new() };
        if table.streams > 1 {
            table.settle_waits();
        }
        table.cut(tasks, overlaps, scheduling);
        table
    }

    /// Drops the waits that others imply, and finds how long each step may be running.
    fn settle_waits(&mut self) {
        // For each step and stream, the steps before this number on that stream are known to end no later than it does.
        let mut clocks: Vec<Vec<usize>> = Vec::with_capacity(self.turns.len());
        let mut by_stream = vec![Vec::new(); self.streams];
        for (index, Turn { stream, waits, .. }) in self.turns.iter_mut().enumerate() {
            let before = by_stream[*stream].last();
            let mut clock = before.map_or_else(|| vec![0; by_stream.len()], |&step: &usize| clocks[step].clone());
            waits.sort_unstable();
            waits.reverse();
            waits.retain(|&step| {
                let is_news = clocks[step].iter().zip(&clock).any(|(theirs, ours)| theirs > ours);
                clock.iter_mut().zip(&clocks[step]).for_each(|(ours, theirs)| *ours = *theirs.max(ours));
                is_news
            });
            clock[*stream] = index + 1;
            clocks.push(clock);
            by_stream[*stream].push(index);
        }
        for index in 0..self.turns.len() {
            let Turn { stream, lead, .. } = self.turns[index];
            let last_unordered = |steps: &Vec<usize>| {
                steps[..steps.partition_point(|&step| clocks[step][stream] <= lead)].last().copied()
            };
            self.turns[index].until = by_stream.iter().filter_map(last_unordered).fold(index, usize::max);
            self.turns[index].waits.clone().into_iter().for_each(|step| self.turns[step].is_awaited = true);
        }
    }

    fn cut(&mut self, tasks: &[StepAccess], overlaps: bool, Scheduling { least_part, least_graph, .. }: Scheduling) {
        let end_of = |step: usize| step + 1 + tasks[step + 1..].iter().take_while(|task| task.is_fused).count();
        let after = |step: usize| match overlaps {
            true => self.turns[step].waits.first().map_or(0, |&last| end_of(last)),
            false => step,
        };
        let on_host = (0..tasks.len()).filter(|&step| tasks[step].on_host);
        let mut cuts: Vec<usize> = on_host.flat_map(|step| [after(step), step, step + 1]).collect();
        cuts.extend([0, tasks.len()]);
        cuts.sort_unstable();
        cuts.dedup();
        let least = least_part.map(|least| if cuts.len() == 2 { least_graph } else { least });
        let part = |steps: Range<usize>| {
            let kind = match least {
                _ if tasks[steps.start].on_host => PartKind::OnHost { after: after(steps.start) },
                Some(least) if steps.len() >= least => PartKind::Recorded,
                _ => PartKind::NodeByNode,
            };
            Part { steps, kind }
        };
        self.parts = cuts.windows(2).map(|pair| part(pair[0]..pair[1])).collect();
    }
}
