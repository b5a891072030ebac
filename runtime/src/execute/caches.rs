//! The values that lie in the tensors of a state: its inputs, what is appended to them, and views of either.

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{DType, Few, Move};

use super::Work;
use super::planner::Planner;
use crate::TensorSpec;
use crate::definition::{Definition, Node};
use crate::error::{Result, refuse};

/// It is empty in a program that is not a state's.
#[derive(Clone, Default)]
pub(crate) struct Caches {
    /// For each slot, the whole of its buffer.
    pub rooms: Vec<TensorSpec>,
    homes: Vec<Option<Home>>,
}

#[derive(Clone, Copy)]
struct Home {
    slot: usize,
    input: usize,
    /// Whether the value begins as the slot does, and has its strides.
    is_whole: bool,
}

impl Caches {
    pub fn new(definition: &Definition, rooms: Vec<TensorSpec>) -> Self {
        let mut homes = vec![None; definition.values.len()];
        for (slot, input) in definition.slots().iter().enumerate().filter_map(|(at, it)| Some((at, it.input?))) {
            homes[input] = Some(Home { slot, input, is_whole: true });
        }
        Self { rooms, homes }
    }

    /// The input in whose buffer a value lies.
    #[inline]
    pub fn home(&self, value: usize) -> Option<usize> {
        self.homes.get(value)?.map(|home| home.input)
    }
}

impl Planner<'_> {
    /// Leaves the output of a move in the cache that it reads, if it can be there. A view is then no work, and any other
    /// move gets a size of 1, which tells it that its first input is in place.
    pub fn place_in_cache(
        &mut self,
        node: &Node,
        viewed: Option<(Rearrangement, usize)>,
        sizes: &mut Few,
    ) -> Result<Option<Work>> {
        let (Some(input), Some(own)) = (viewed.map(|it| it.1).or(node.inputs.first().map(|it| it.0)), node.as_move())
        else {
            return Ok(None);
        };
        let Some(home) = self.caches.homes.get(input).copied().flatten().filter(|_| own.reads() > 0) else {
            return Ok(None);
        };
        let (slot, room, output) =
            (&self.definition.slots()[home.slot], self.caches.rooms[home.slot], node.outputs[0].0);
        let (result, converts) = (self.spec(output), self.declared_dtype(input) != self.declared_dtype(output));
        let is_whole = home.is_whole && viewed.is_none_or(|(view, _)| view == Rearrangement::Cast);
        let may = !converts && (self.definition.is_intermediate(output) || (is_whole && slot.output == Some(output)));
        // Both sides of an `If` may be computed ahead of it, and only one can lie behind the input.
        let is_taken = |&other: &usize| other != input && self.caches.home(other).is_some();
        let is_free = self.caches.home(output).is_some() || !slot.appended.iter().any(is_taken);
        let follows = matches!(own, Move::Concat { .. }) || slot.appended.contains(&input);
        let placed = match viewed {
            _ if !may => None,
            Some((view, _)) => self.spec(input).rearranged(view, sizes, result.shape()),
            None if is_whole && is_free && follows && slot.appended.contains(&output) => {
                sizes.push(1);
                Some((TensorSpec::strided(room.dtype(), result.shape(), room.strides())?, 0))
            }
            None => None,
        };
        let Some((spec, offset)) = placed else {
            if room.dtype() == DType::I8 && self.declared_dtype(input).is_float() {
                refuse!(DType, "it would copy `{}`, which a cache of i8 cannot be; make the state with f16", slot.name);
            }
            self.caches.homes[output] = None;
            return Ok(None);
        };
        (self.values[output], self.caches.homes[output]) = (Some(spec), Some(Home { is_whole, ..home }));
        Ok(viewed.map(|_| Work::View { of: input, offset }))
    }
}
