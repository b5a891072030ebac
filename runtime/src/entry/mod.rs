//! An entry of a spec, and its dispatch: from a call to a gear, a variant and a plan.

mod explain;
mod gears;
mod info;
mod named;
mod programs;
mod setup;
mod warm_up;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gearsmith_core::OnMiss;

use crate::definition::{Definition, Variant};
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::execute::Program;
use crate::measure::Trial;
use crate::monitor::{Monitor, Slot};
use crate::plan::{Linked, Shared};
use crate::signature::Call;
use crate::{Attribute, DType, Device, Input, Plan, Session, Tensor, TensorSpec, TilingKey, View, Weights};
use gears::GearIndex;
pub use info::{Dimension, Info, TensorInfo};
use programs::Programs;
pub use warm_up::GearSpeed;

/// A compiled operator or graph. Each generated module has one, as `ENTRY`.
///
/// The functions generated beside it take named arguments and are the usual way in. These methods take lists, for
/// callers that learn of an entry at run time.
pub struct Entry {
    definition: &'static Definition,
    linked: Linked,
    tables: OnceLock<Tables>,
    misses: AtomicU64,
}

/// What dispatch builds at the first plan.
struct Tables {
    index: GearIndex,
    hits: Vec<AtomicU64>,
    /// With a slot for each pair of variants, those of the CPU first.
    programs: Programs,
}

/// How many plans an entry has been asked for, by outcome. A plan that is run again is not counted again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Plans that matched a gear.
    pub hits: u64,
    /// Plans that matched none, whether they took the fallback or were refused.
    pub misses: u64,
    /// The hits of each gear, in written order.
    pub hits_by_gear: Vec<u64>,
}

impl Entry {
    #[doc(hidden)]
    pub const fn new(definition: &'static Definition) -> Self {
        Self { definition, linked: Linked::of(definition), tables: OnceLock::new(), misses: AtomicU64::new(0) }
    }

    #[doc(hidden)]
    pub fn definition(&self) -> &'static Definition {
        self.definition
    }

    /// Checks a call, finds its gear and key, and works out its output shapes and workspace.
    ///
    /// `inputs` and `attributes` are in the order of [`Entry::inputs`] and [`Entry::attributes`]; `None` leaves out an
    /// optional input.
    pub fn plan(
        &'static self,
        session: &Session,
        inputs: &[Option<TensorSpec>],
        attributes: &[Attribute],
    ) -> Result<Plan> {
        if self.has_state() {
            return self.refuse_without_state();
        }
        self.plan_whole(session, inputs, attributes)
    }

    /// The same, with the tensors of any state among the inputs and the outputs.
    #[doc(hidden)]
    #[inline]
    pub fn plan_whole(
        &'static self,
        session: &Session,
        inputs: &[Option<TensorSpec>],
        attributes: &[Attribute],
    ) -> Result<Plan> {
        let program = self.program(Call { definition: self.definition, inputs, arguments: attributes }, session);
        let plan = program
            .and_then(|(program, slot)| Plan::new(session, program, self.linked, attributes, slot, Trial::default()));
        plan.map_err(|error| error.within(self.name()))
    }

    /// [`Entry::plan`] with changes, which nothing counts or keeps.
    #[doc(hidden)]
    pub fn plan_trial(
        &'static self,
        session: &Session,
        inputs: &[Option<TensorSpec>],
        attributes: &[Attribute],
        trial: Trial<'_>,
    ) -> Result<Plan> {
        let (definition, session) = (self.definition, &session.unmonitored());
        let call = Call { definition, inputs, arguments: attributes };
        let dtype = call.check()?;
        // An entry whose dims are all fixed has one gear, which leaves nothing for a fallback.
        let gear = self.gear_of(&call).filter(|_| !trial.takes_fallback || definition.geared.is_empty());
        let pair = self.pair(&call, gear, dtype);
        let Some([aligned, unaligned, ..]) = definition.variants_on(session.device()).get(2 * pair..) else {
            refuse!(NoGear, "it has no fallback on {}", session.device());
        };
        let (dtype, variants) = (definition.dtypes[dtype], [aligned, unaligned]);
        let program = Program::new(&call, session, dtype, variants, trial.tunings, !trial.keeps_products_apart)?;
        Plan::new(session, Shared::Own(program.into()), self.linked, attributes, Slot::default(), trial)
    }

    /// Plans, allocates the outputs and runs: on [`Session::global`], or on the GPU that an input is on.
    pub fn call(&'static self, inputs: &[Option<View<'_>>], attributes: &[Attribute]) -> Result<Vec<Tensor>> {
        let specs: Vec<_> = inputs.iter().map(|input| input.map(|view| view.spec())).collect();
        let mut inputs: Vec<_> = inputs.iter().map(|&input| input.into()).collect();
        self.plan_globally(&inputs, &specs, attributes, None)?.call(&mut inputs[..])
    }

    /// [`Entry::call`], for generated code that knows the number of operands, and may have weights that were packed
    /// at run time.
    #[doc(hidden)]
    #[inline]
    pub fn call_for<const INPUTS: usize, const OUTPUTS: usize>(
        &'static self,
        inputs: &[Option<View<'_>>; INPUTS],
        attributes: &[Attribute],
        weights: Option<&Weights>,
    ) -> Result<[Tensor; OUTPUTS]> {
        let specs = inputs.each_ref().map(|input| input.as_ref().map(View::spec));
        let (mut inputs, mut outputs) = (inputs.map(Input::from), [Tensor::NONE; OUTPUTS]);
        self.plan_globally(&inputs, &specs, attributes, weights)?.call_into(&mut inputs, &mut outputs)?;
        Ok(outputs)
    }

    fn plan_globally(
        &'static self,
        inputs: &[Input<'_>],
        specs: &[Option<TensorSpec>],
        attributes: &[Attribute],
        weights: Option<&Weights>,
    ) -> Result<Plan> {
        let session =
            Session::global_on(inputs.iter().map(Input::device).find(|&it| it != Device::Cpu).unwrap_or_default())?;
        match weights {
            Some(weights) => self.plan(&session.with_weights(weights), specs, attributes),
            None => self.plan(session, specs, attributes),
        }
    }

    #[inline]
    fn program(&'static self, call: Call<'_>, session: &Session) -> Result<(Shared, Slot)> {
        let (definition, device) = (self.definition, session.device());
        let (dtype, pair, slot) = self.dispatch(&call, session, session.monitor())?;
        let make = || Program::new(&call, session, dtype, self.variants(pair, device), &[], true);
        let place = pair + if device == Device::Cpu { 0 } else { definition.variants.len() / 2 };
        Ok((self.tables().programs.get(place, &call, session, &make)?, slot))
    }

    pub(crate) fn variants(&self, pair: usize, device: Device) -> [&'static Variant; 2] {
        [0, 1].map(|alignment| &self.definition.variants_on(device)[2 * pair + alignment])
    }

    /// Checks a call and counts it. Returns its dtype, its pair of variants, and its place in the monitor.
    #[inline(always)]
    pub(crate) fn dispatch(
        &self,
        call: &Call<'_>,
        session: &Session,
        monitor: Option<&Monitor>,
    ) -> Result<(DType, usize, Slot)> {
        let (definition, tables) = (self.definition, self.tables());
        let (dtype, device) = (call.check()?, session.device());
        if !self.runs_on(device) {
            return self.refuse_device(device);
        }
        let gear = self.gear_of(call);
        gear.map_or(&self.misses, |gear| &tables.hits[gear]).fetch_add(1, Relaxed);
        let slot = monitor.map(|monitor| monitor.slot(call, gear.is_none())).unwrap_or_default();
        if gear.is_none() && definition.on_miss == OnMiss::Error {
            monitor.inspect(|monitor| _ = monitor.count(slot));
            let values: Vec<usize> = call.geared().map(Option::unwrap_or_default).collect();
            return Err(Error::new(ErrorKind::NoGear, gears::miss(definition, &values)));
        }
        Ok((definition.dtypes[dtype], self.pair(call, gear, dtype), slot))
    }

    #[inline]
    fn gear_of(&self, call: &Call<'_>) -> Option<usize> {
        self.tables().index.find(call.geared())
    }

    /// Which pair of variants serves a call.
    #[inline]
    fn pair(&self, call: &Call<'_>, gear: Option<usize>, dtype: usize) -> usize {
        let row = gear.unwrap_or(self.definition.gears.len()) * self.definition.dtypes.len() + dtype;
        (row << self.definition.choices.len()) + call.choice()
    }

    #[cold]
    fn refuse_device<T>(&self, device: Device) -> Result<T> {
        match device {
            Device::Cpu => refuse!(Device, "it was built without the back end `cpu`"),
            Device::Cuda(_) => refuse!(Device, "it was built without the back end `cuda`, which {device} needs"),
        }
    }

    #[cold]
    fn refuse_without_state<T>(&self) -> Result<T> {
        refuse!(
            Argument,
            "{}: it has a state, so a call needs one: `State::run` in Rust, `CallWithState` in C, `run(…, state=…)` in Python",
            self.name()
        )
    }

    /// Whether its calls need a [`State`](crate::State).
    pub fn has_state(&self) -> bool {
        self.definition.state.is_some()
    }

    #[cfg(feature = "capi")]
    pub(crate) fn is_optional(&self, input: usize) -> bool {
        self.definition.own_inputs().nth(input).is_some_and(|value| value.optional)
    }

    /// Whether it has kernels for this kind of device.
    pub fn runs_on(&self, device: Device) -> bool {
        !self.definition.variants_on(device).is_empty()
    }

    fn tables(&self) -> &Tables {
        self.tables.get_or_init(|| Tables {
            index: GearIndex::new(self.definition),
            hits: self.definition.gears.iter().map(|_| AtomicU64::new(0)).collect(),
            programs: Programs::new((self.definition.variants.len() + self.definition.cuda_variants.len()) / 2),
        })
    }

    /// Its name, as the spec spells it.
    pub fn name(&self) -> &'static str {
        self.definition.name
    }

    /// The names of its inputs, in order.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &'static str> + use<> {
        self.definition.own_inputs().map(|value| value.name)
    }

    /// The names of its outputs, in order.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &'static str> + use<> {
        self.definition.own_outputs().map(|value| value.name)
    }

    /// The names of its weights, in order, and then of those that a model's were folded from. One that is stored in two
    /// forms is there twice.
    pub fn weights(&self) -> impl ExactSizeIterator<Item = &'static str> + use<> {
        let sources = self.definition.sources().filter(|source| source.fixed.is_none()).map(|source| source.name);
        self.definition.weight_values().iter().map(|value| value.name).chain(sources).collect::<Vec<_>>().into_iter()
    }

    /// The attributes that each call passes, in order, each with its value in the spec or else a value of its kind.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = (&'static str, Attribute)> + use<> {
        self.definition.arguments.iter().copied()
    }

    /// The dtypes that it was built for.
    pub fn dtypes(&self) -> &'static [DType] {
        self.definition.dtypes
    }

    /// Its gears in written order, each as `batch=1, seq=2~16`. That of a static shape is empty.
    pub fn gears(&self) -> impl ExactSizeIterator<Item = String> + use<> {
        let definition = self.definition;
        definition.gears.iter().map(move |gear| gears::describe(definition, gear))
    }

    /// The keys of its variants for a device. The last digit is 0 where the path is chosen for each shape.
    pub fn keys(&self, device: Device) -> impl ExactSizeIterator<Item = TilingKey> + use<> {
        self.definition.variants_on(device).iter().map(|variant| variant.key)
    }

    /// Its gear hits and misses so far, in this process.
    pub fn stats(&self) -> Stats {
        let hits_by_gear: Vec<u64> = self.tables().hits.iter().map(|hits| hits.load(Relaxed)).collect();
        Stats { hits: hits_by_gear.iter().sum(), misses: self.misses.load(Relaxed), hits_by_gear }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("name", &self.name()).finish_non_exhaustive()
    }
}
