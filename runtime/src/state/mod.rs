//! What a model keeps from one call to the next: the caches of a decoder, or the memory of a recurrent layer.

mod buffer;
mod step;

use std::fmt;

use crate::definition::StateSlot;
use crate::error::{Result, refuse};
use crate::{DType, Device, Entry, Input, Inputs, Session, Tensor, View};
use buffer::Buffer;
use step::Stepper;

/// The tensors that an entry's `state` names, for one conversation or one batch of them.
///
/// It starts empty, or as zeros where it does not grow, and its first call sets the size of the batch. States are
/// independent of each other, so each thread may have its own on one session.
pub struct State {
    entry: &'static Entry,
    session: Session,
    capacity: usize,
    dtype: Option<DType>,
    /// One for each slot, after the first call that succeeds.
    buffers: Vec<Buffer>,
    stepper: Stepper,
}

impl Entry {
    /// A new state for this entry, whose caches hold at most `capacity` tokens. It takes memory only as they come.
    pub fn state(&'static self, session: &Session, capacity: usize) -> Result<State> {
        if !self.has_state() {
            refuse!(Argument, "{}: it has no state; `state` in its spec gives it one", self.name());
        }
        let (session, buffers, stepper) = (session.clone(), Vec::new(), Stepper::default());
        Ok(State { entry: self, session, capacity, dtype: None, buffers, stepper })
    }

    /// For generated code, which knows the number of operands.
    #[doc(hidden)]
    pub fn call_with<const INPUTS: usize, const OUTPUTS: usize>(
        &'static self,
        inputs: &[Option<View<'_>>; INPUTS],
        state: &mut State,
    ) -> Result<[Tensor; OUTPUTS]> {
        state.run_entry(self, *inputs)?;
        Ok(std::array::from_fn(|index| std::mem::replace(&mut state.stepper.outputs[index], Tensor::NONE)))
    }
}

impl State {
    /// Stores the caches of attention as `F32`, `F16`, `BF16`, or `I8` with a scale for each head of each token. Any
    /// other tensor keeps the model's dtype, and a cache that cannot be bytes is `F16`. The state must be new.
    pub fn with_dtype(self, dtype: DType) -> Result<Self> {
        let name = self.entry.name();
        match dtype {
            _ if !self.buffers.is_empty() => refuse!(Argument, "{name}: only a new state can be given a dtype"),
            _ if self.session.device() != Device::Cpu => {
                refuse!(Device, "{name}: a GPU keeps a state as the model has it")
            }
            _ if dtype != DType::F32 && self.slots().iter().all(|slot| slot.least_bits.is_none()) => {
                refuse!(
                    DType,
                    "{name}: no tensor of its state is read by fused attention alone, so none can be {dtype}"
                )
            }
            DType::F32 | DType::F16 | DType::BF16 | DType::I8 => Ok(Self { dtype: Some(dtype), ..self }),
            _ => refuse!(DType, "{name}: a cache can be f32, f16, bf16 or i8, but not {dtype}"),
        }
    }

    /// Runs its entry on the inputs that are left to the caller, and goes on from there in the next call. After an error
    /// it holds what it did before.
    ///
    /// A call that differs from the last only in the length of the caches allocates nothing.
    pub fn run<'i>(&mut self, inputs: impl Inputs<'i>) -> Result<&[Tensor]> {
        self.run_entry(self.entry, inputs)
    }

    /// The same for another entry whose state has the same names, such as one that takes the prompt.
    pub fn run_entry<'i>(&mut self, entry: &'static Entry, inputs: impl Inputs<'i>) -> Result<&[Tensor]> {
        self.run_then::<crate::Error>(entry, inputs.into_list().as_mut(), |_| Ok(()))?;
        Ok(&self.stepper.outputs)
    }

    /// The call counts only if `deliver` takes its outputs.
    pub(crate) fn run_then<E: From<crate::Error>>(
        &mut self,
        entry: &'static Entry,
        inputs: &[Input<'_>],
        deliver: impl FnOnce(&[Tensor]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut new = Vec::new();
        self.step(entry, inputs, &mut new).map_err(|error| error.within(entry.name()))?;
        deliver(&self.stepper.outputs)?;
        self.buffers.append(&mut new);
        self.stepper.commit(&mut self.buffers);
        Ok(())
    }

    /// Has its later calls use these threads and weights.
    #[cfg(feature = "capi")]
    pub(crate) fn move_to(&mut self, session: &Session) -> Result<()> {
        if session.device() != self.session.device() {
            refuse!(Device, "the state is on {}, but the session on {}", self.session.device(), session.device());
        }
        if !self.session.is(session) {
            (self.session, self.stepper) = (session.clone(), Stepper::default());
        }
        Ok(())
    }

    /// The tokens that its caches hold. It is 0 if nothing in it grows.
    pub fn len(&self) -> usize {
        let lengths = self.slots().iter().zip(&self.buffers).filter_map(|(slot, it)| Some(it.shape[slot.axis?]));
        lengths.max().unwrap_or(0)
    }

    /// Whether that is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The most tokens that its caches can hold.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The bytes of what it holds.
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(Buffer::bytes).sum()
    }

    /// Forgets all but the first `length` tokens. What was written once stays. It is an error if some tensor is
    /// replaced by each call, since its earlier values are gone.
    pub fn truncate(&mut self, length: usize) -> Result<()> {
        let (name, held) = (self.entry.name(), self.len());
        if length > held {
            refuse!(Argument, "{name}: the state holds {held} tokens, so it cannot be truncated to {length}");
        }
        if let Some(slot) = self.slots().iter().find(|slot| slot.appended.is_empty() && !slot.is_written_once) {
            let slot = slot.name;
            refuse!(
                Argument,
                "{name}: each call replaces `{slot}`, so the state cannot go back; keep a clone, or reset it"
            );
        }
        let is_behind = |(slot, it): &(&StateSlot, &Buffer)| slot.axis.is_some_and(|axis| it.shape[axis] < held);
        if let Some((slot, _)) =
            self.slots().iter().zip(&self.buffers).find(is_behind).filter(|_| 0 < length && length < held)
        {
            refuse!(
                Argument,
                "{name}: `{}` has fewer than {held} tokens, so it is unknown which of them to keep",
                slot.name
            );
        }
        for (slot, buffer) in self.slots().iter().zip(&mut self.buffers) {
            slot.axis.inspect(|&axis| buffer.shape[axis] = length.min(buffer.shape[axis]));
        }
        Ok(())
    }

    /// Makes it as it was new, and frees its memory.
    pub fn reset(&mut self) {
        (self.buffers, self.stepper) = Default::default();
    }

    /// An independent state that holds the same.
    pub fn try_clone(&self) -> Result<Self> {
        let buffers = self.buffers.iter().map(|it| it.copied(&self.session, it.layout())).collect::<Result<_>>()?;
        Ok(Self { session: self.session.clone(), buffers, stepper: Stepper::default(), ..*self })
    }

    fn slots(&self) -> &'static [StateSlot] {
        self.entry.definition().slots()
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("State");
        out.field("entry", &self.entry.name()).field("len", &self.len()).field("capacity", &self.capacity).finish()
    }
}
