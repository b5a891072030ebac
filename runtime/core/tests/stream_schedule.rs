//! Stream schedules of seeded graphs, against the order that follows from their streams and waits alone.

use gearsmith_core::{Liveness, PartKind, Scheduling, StepAccess, StreamSchedule};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Each task writes the value of its number, and reads some of the few before it.
fn tasks() -> impl Strategy<Value = Vec<StepAccess>> {
    let drawn = (0..4usize, 0..8, prop::collection::vec(1..7usize, 0..3));
    prop::collection::vec(drawn, 1..40).prop_map(|drawn| {
        let mut tasks = Vec::<StepAccess>::new();
        for (index, (stream, kind, back)) in drawn.into_iter().enumerate() {
            let reads = back.into_iter().filter_map(|back| index.checked_sub(back)).collect();
            let is_fused = kind == 1 && tasks.last().is_some_and(|last| !last.on_host);
            tasks.push(StepAccess { stream, on_host: kind == 0, is_fused, reads, writes: vec![index] });
        }
        tasks
    })
}

/// For each step, a bit for every step that has ended before it begins.
fn ended(table: &StreamSchedule) -> Vec<u64> {
    let mut ended = Vec::<u64>::new();
    for (index, turn) in table.turns.iter().enumerate() {
        let before = (0..turn.lead).rfind(|&step| table.turns[step].stream == turn.stream);
        let with_its_unit = |step: usize| {
            let unit = (0..index).filter(|&other| table.turns[other].lead == table.turns[step].lead);
            unit.fold(ended[step], |bits, other| bits | 1 << other)
        };
        let direct = table.turns[turn.lead].waits.iter().copied().chain(before);
        ended.push(direct.map(with_its_unit).fold(0, |all, bits| all | bits));
    }
    ended
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_step_follows_what_it_reads_and_shares_no_buffer_with_one_that_may_overlap(tasks in tasks(), overlaps_host: bool) {
        let table = StreamSchedule::new(&tasks, tasks.len(), Scheduling { overlaps_host, ..Scheduling::DEFAULT });
        let (ended, mut lifetimes) = (ended(&table), Liveness::new(tasks.len()));
        let precedes = |earlier: usize, later: usize| ended[later] >> earlier & 1 == 1;
        for (index, (task, turn)) in tasks.iter().zip(&table.turns).enumerate() {
            for &value in &task.reads {
                prop_assert!(precedes(value, index) || table.turns[value].lead == turn.lead);
                lifetimes.read(value, turn);
            }
            lifetimes.write(index, 64, turn);
        }

        let offsets = lifetimes.place(&Default::default(), true, false).offsets;
        for (earlier, later) in (0..tasks.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later))) {
            let mut users = (0..tasks.len()).filter(|&step| step == earlier || tasks[step].reads.contains(&earlier));
            prop_assert!(offsets[earlier] != offsets[later] || users.all(|user| precedes(user, later)));
        }

        prop_assert!(table.parts.iter().flat_map(|part| part.steps.clone()).eq(0..tasks.len()));
        for part in &table.parts {
            let PartKind::OnHost { after } = part.kind else { continue };
            prop_assert!(table.parts.iter().any(|other| other.steps.start == after));
            prop_assert!(table.turns[part.steps.start].waits.iter().all(|&step| step < after));
        }
    }
}
