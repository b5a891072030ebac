//! What a loop holds from one turn to the next. Each turn is a stage or several, so this lies outside the workspace.

use gearsmith_core::Dims;

use crate::error::{Error, ErrorKind, Result, refuse};
use crate::tensor::Raw;
use crate::{Session, TensorSpec};

/// The values that are carried, and then those that are gathered.
#[derive(Default)]
pub(super) struct Held {
    slots: Vec<Slot>,
    turns: u64,
}

#[derive(Default)]
struct Slot {
    /// `None` until it is written.
    spec: Option<TensorSpec>,
    /// Its elements, aligned for any dtype.
    words: Vec<u64>,
}

impl Held {
    /// Counts a turn that is about to begin.
    pub fn begin_turn(&mut self, session: &Session) -> Result<()> {
        self.turns += 1;
        if self.turns > session.loop_limit() {
            refuse!(Shape, "it has not ended after {} turns, the session's `loop_limit`", session.loop_limit());
        }
        Ok(())
    }

    /// Replaces the first slots, and appends the last `gathered` values to the others along their first dim.
    ///
    /// # Safety
    /// The values may be read.
    pub unsafe fn take(&mut self, values: &[Raw], gathered: usize, session: &Session) -> Result<()> {
        self.slots.resize_with(values.len(), Slot::default);
        self.slots[..values.len() - gathered].iter_mut().for_each(|slot| slot.spec = None);
        let kept = self.slots.iter().filter_map(|slot| slot.spec);
        let bytes =
            kept.chain(values.iter().map(|value| value.spec)).map(|spec| spec.bytes()).fold(0, usize::saturating_add);
        if let Some(budget) = session.memory_budget().filter(|&budget| bytes > budget) {
            refuse!(Memory, "it holds {bytes} bytes between its turns, over the session's `memory_budget` of {budget}");
        }
        // SAFETY: the caller vouches that the values are valid and have been written.
        self.slots.iter_mut().zip(values).try_for_each(|(slot, value)| unsafe { slot.append(value) })
    }

    pub fn shape(&self, slot: usize) -> Option<Dims> {
        Some(self.slots.get(slot)?.spec?.shape().iter().copied().collect())
    }

    /// # Safety
    /// `to` has the slot's dtype and shape, and may be written.
    pub unsafe fn copy_to(&self, slot: usize, to: &Raw) -> Result<()> {
        let Some(Slot { spec: Some(spec), words }) = self.slots.get(slot) else { return Ok(()) };
        // SAFETY: the words have the elements of that layout, and are only read.
        unsafe { Raw::new(*spec, words.as_ptr().cast_mut().cast()).copy_to(to) }
    }
}

impl Slot {
    unsafe fn append(&mut self, value: &Raw) -> Result<()> {
        let (mut whole, before) = (value.spec.without_gaps(), self.spec.as_ref().map_or(0, TensorSpec::bytes));
        if let Some(own) = self.spec {
            let mut shape: Dims = own.shape().iter().copied().collect();
            if shape[1..] != whole.shape()[1..] {
                let [first, later] = [&own, &whole].map(|spec| gearsmith_core::Listed(&spec.shape()[1..]));
                refuse!(Shape, "its turns give results of shapes {first} and {later}, which cannot be stacked");
            }
            shape[0] += whole.shape()[0];
            whole = TensorSpec::new(own.dtype(), shape)?;
        }
        let count = whole.bytes().div_ceil(size_of::<u64>());
        let lacking = |_| Error::new(ErrorKind::Memory, format_args!("there is no memory for its result {whole}"));
        self.words.try_reserve(count.saturating_sub(self.words.len())).map_err(lacking)?;
        self.words.resize(count, 0);
        self.spec = Some(whole);
        let end = self.words.as_mut_ptr().cast::<u8>().wrapping_add(before);
        // SAFETY: the words have room for the value after the earlier ones.
        unsafe { value.copy_to(&Raw::new(value.spec.without_gaps(), end)) }
    }
}
