//! Where intermediate tensors lie in the workspace.

use crate::Turn;

/// When each value is in use, and which are views of others.
pub struct Liveness(Vec<Life>);

#[derive(Clone, Copy)]
struct Life {
    /// The value whose buffer it lies in, and how many bytes into that.
    home: (usize, isize),
    bytes: usize,
    first: usize,
    last: usize,
}

/// The offset and the room of each value, and the size of the whole, which saturates.
#[derive(Clone, Default)]
pub struct Arena {
    pub offsets: Vec<usize>,
    pub rooms: Vec<usize>,
    pub bytes: usize,
}

impl Arena {
    /// Each buffer begins on a multiple of this, and a guard zone is as long.
    pub const ALIGN: usize = 64;
}

impl Liveness {
    /// So many values, none of which has a buffer yet.
    pub fn new(values: usize) -> Self {
        Self((0..values).map(|value| Life { home: (value, 0), bytes: 0, first: 0, last: 0 }).collect())
    }

    /// Gives a value a buffer. Writes and reads must be listed in step order.
    pub fn write(&mut self, value: usize, bytes: usize, turn: &Turn) {
        self.0[value] = Life { home: (value, 0), bytes, first: turn.lead, last: turn.until };
    }

    pub fn view(&mut self, value: usize, of: usize, offset: isize) {
        let (home, before) = self.0[of].home;
        self.0[value].home = (home, before + offset);
    }

    pub fn read(&mut self, value: usize, turn: &Turn) {
        let home = self.0[value].home.0;
        self.0[home].last = turn.until.max(self.0[home].last);
    }

    /// Keeps a value for the steps of a later stage.
    pub fn keep(&mut self, value: usize) {
        let home = self.0[value].home.0;
        self.0[home].last = usize::MAX;
    }

    /// The first and the last step of a value that has a buffer of its own.
    pub fn steps(&self, value: usize) -> Option<(usize, usize)> {
        let Life { bytes, first, last, .. } = self.0[value];
        (bytes > 0).then_some((first, last))
    }

    /// Gives each buffer the lowest offset that is free during its steps, or for good without `reuse`. With `guards`
    /// there is a zone on each side of it. All lie behind the buffers of the stages `before`.
    pub fn place(&self, before: &Arena, reuse: bool, guards: bool) -> Arena {
        struct Live {
            start: usize,
            end: usize,
            last: usize,
        }
        let zone = if guards { Arena::ALIGN } else { 0 };
        let mut order: Vec<usize> = (0..self.0.len()).filter(|&value| self.0[value].bytes > 0).collect();
        order.sort_by_key(|&value| self.0[value].first);
        let (mut live, mut starts, mut total) = (Vec::<Live>::new(), before.offsets.clone(), before.bytes);
        starts.resize(self.0.len(), 0);
        for value in order {
            let Life { bytes, first, last, .. } = self.0[value];
            let bytes = bytes.saturating_add(2 * zone).checked_next_multiple_of(Arena::ALIGN).unwrap_or(usize::MAX);
            let (mut start, mut index) = (if reuse { before.bytes } else { total }, 0);
            live.retain(|other| reuse && other.last >= first);
            while let Some(other) = live.get(index).filter(|other| other.start < start.saturating_add(bytes)) {
                (start, index) = (other.end, index + 1);
            }
            let end = start.saturating_add(bytes);
            live.insert(index, Live { start, end, last });
            (starts[value], total) = (start.saturating_add(zone), total.max(end));
        }
        let offsets = self.0.iter().map(|life| starts[life.home.0].wrapping_add_signed(life.home.1)).collect();
        Arena { offsets, rooms: self.0.iter().map(|life| life.bytes).collect(), bytes: total }
    }
}
