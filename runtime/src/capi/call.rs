//! A call as C makes it, by name or by position, put in the order that its entry declares.

use std::ffi::c_char;

use super::Library;
use super::executor::Executor;
use super::pointers::{list, reference, text};
use super::status::{Failure, Outcome, invalid};
use super::tensor::{CShape, CTensor};
use crate::signature::names;
use crate::{Approximate, Attribute, Entry, Input, Plan, Session, Tensor, View};

/// `GearsmithSetting`.
#[repr(C)]
pub struct CSetting {
    name: *const c_char,
    value: *const c_char,
}

/// `GearsmithOperand`.
#[repr(C)]
pub struct COperand {
    name: *const c_char,
    tensor: *const CTensor,
}

/// `GearsmithCall`.
#[repr(C)]
pub struct CCall {
    entry: *const c_char,
    inputs: *const COperand,
    input_count: usize,
    outputs: *const COperand,
    output_count: usize,
    attributes: *const CSetting,
    attribute_count: usize,
}

/// A call without its outputs.
pub(super) struct Request {
    pub entry: &'static Entry,
    /// NULL where one is left out.
    inputs: Vec<*const CTensor>,
    attributes: Vec<Attribute>,
}

impl Request {
    pub unsafe fn by_name(Library { entries, required, .. }: &Library, call: *const CCall) -> Outcome<Self> {
        // SAFETY: the C program passes NULL or a whole call, whose names end in NUL and whose lists have their counts.
        unsafe {
            let call = reference(call, "call")?;
            let entry = entry(entries, call.entry)?;
            let name = entry.name();
            let inputs = entry.arrange("input", entry.inputs(), operands(call.inputs, call.input_count, "inputs")?)?;
            let is_missing = |(index, _): &(usize, &str)| inputs[*index].is_none() && !entry.is_optional(*index);
            if let Some((_, input)) = entry.inputs().enumerate().find(is_missing) {
                invalid!("{name}: input `{input}` is missing");
            }
            let given = settings(call.attributes, call.attribute_count, "attributes")?;
            let attributes = entry.parse_attributes(given.iter().copied())?;
            let is_unset = |it: &&(&str, &str)| it.0 == name && given.iter().all(|(given, _)| *given != it.1);
            if let Some((_, attribute)) = required.iter().find(is_unset) {
                invalid!("{name}: attribute `{attribute}` is missing, and the spec gives it no value");
            }
            Ok(Self { entry, inputs: inputs.into_iter().map(Option::unwrap_or_default).collect(), attributes })
        }
    }

    pub fn by_position(entry: &'static Entry, inputs: &[*const CTensor], attributes: &[Attribute]) -> Outcome<Self> {
        let attributes = entry.attributes().zip(attributes).map(|(declared, &given)| from_number(declared, given));
        let attributes = attributes.collect::<Outcome<_>>().map_err(|failure| failure.within(entry.name()))?;
        Ok(Self { entry, inputs: inputs.into(), attributes })
    }

    /// The outputs of the call that it was read from.
    pub unsafe fn outputs(&self, call: *const CCall) -> Outcome<Vec<*const CTensor>> {
        // SAFETY: `call` is NULL or a whole call, whose list of outputs has its count.
        let given = unsafe { reference(call, "call").and_then(|it| operands(it.outputs, it.output_count, "outputs")) }?;
        let outputs = self.entry.arrange("output", self.entry.outputs(), given)?;
        let output = |(name, output): (&str, Option<_>)| match output {
            Some(output) => Ok(output),
            None => invalid!("{}: output `{name}` is missing", self.entry.name()),
        };
        self.entry.outputs().zip(outputs).map(output).collect()
    }

    /// Goes by the inputs' layouts, and ignores their addresses.
    pub unsafe fn plan(&self, session: &Session) -> Outcome<Plan> {
        // SAFETY: the inputs are the C program's tensors, whose shapes and strides can be read.
        let specs = unsafe { self.each_input(|tensor| tensor.spec()) }?;
        Ok(self.entry.plan(session, &specs, &self.attributes)?)
    }

    /// The plan, if the entry has `count` outputs.
    pub unsafe fn plan_outputs(&self, session: &Session, count: usize) -> Outcome<Plan> {
        if count != self.entry.outputs().len() {
            invalid!("{}: it has {}, but `count` is {count}", self.entry.name(), names("output", self.entry.outputs()));
        }
        // SAFETY: `plan` needs the same of the inputs.
        unsafe { self.plan(session) }
    }

    pub unsafe fn executor(&self, session: &Session, outputs: &[*const CTensor]) -> Outcome<Executor> {
        // SAFETY: the operands are the C program's tensors, and it keeps their memory while the executor lives.
        unsafe {
            let inputs = self.each_input(|tensor| tensor.view())?;
            let output = |(name, &tensor)| self.read("output", name, tensor, |tensor| tensor.view());
            let outputs = self.entry.outputs().zip(outputs).map(output).collect::<Outcome<_>>()?;
            Executor::new(self.entry, session, inputs, &self.attributes, outputs)
        }
    }

    /// Runs, and then copies each output to the tensor that `place` gives for it.
    pub unsafe fn call_into(&self, session: &Session, place: impl Fn(usize, &CShape) -> *const CTensor) -> Outcome {
        // SAFETY: the operands are the C program's tensors.
        unsafe { self.deliver(&self.plan(session)?.call(&mut self.views()?[..])?, place) }
    }

    pub unsafe fn views<'a>(&self) -> Outcome<Vec<Input<'a>>> {
        // SAFETY: the inputs are the C program's tensors, and it keeps their memory during the call.
        Ok(unsafe { self.each_input(|tensor| tensor.view()) }?.into_iter().map(Input::from).collect())
    }

    pub unsafe fn deliver(&self, results: &[Tensor], place: impl Fn(usize, &CShape) -> *const CTensor) -> Outcome {
        // SAFETY: `place` gives the C program's tensors, and each that gets a copy has the shape of its result.
        unsafe {
            for (index, (name, result)) in self.entry.outputs().zip(results).enumerate() {
                let to = self.read("output", name, place(index, &CShape::of(result.spec())), |tensor| tensor.view())?;
                let (given, own) = (to.spec().without_gaps(), result.spec());
                if given != own || to.raw.overlaps_itself() {
                    invalid!("{}: output `{name}` is {}, but the result is {own}", self.entry.name(), to.spec());
                }
                result.raw().copy_to(&to.raw)?;
            }
        }
        Ok(())
    }

    unsafe fn each_input<T>(&self, read: impl Fn(&CTensor) -> Outcome<T>) -> Outcome<Vec<Option<T>>> {
        let input = |(index, (name, &tensor)): (usize, (&str, &*const CTensor))| {
            let is_left_out = tensor.is_null() && self.entry.is_optional(index);
            // SAFETY: `tensor` is an input as the C program passed it.
            (!is_left_out).then(|| unsafe { self.read("input", name, tensor, &read) }).transpose()
        };
        self.entry.inputs().zip(&self.inputs).enumerate().map(input).collect()
    }

    unsafe fn read<T>(
        &self,
        noun: &str,
        name: &str,
        tensor: *const CTensor,
        read: impl Fn(&CTensor) -> Outcome<T>,
    ) -> Outcome<T> {
        let place = format_args!("{}: {noun} `{name}`", self.entry.name());
        // SAFETY: the C program passes NULL or a tensor that outlives the call.
        read(unsafe { tensor.as_ref() }.ok_or_else(|| Failure::null(place))?).map_err(|failure| failure.within(place))
    }
}

/// C passes the form of GELU as CANN does.
pub(super) fn from_number((name, declared): (&str, Attribute), given: Attribute) -> Outcome<Attribute> {
    match (declared, given) {
        (Attribute::Approximate(_), Attribute::Int(0)) => Ok(Approximate::Erf.into()),
        (Attribute::Approximate(_), Attribute::Int(1)) => Ok(Approximate::Tanh.into()),
        (Attribute::Approximate(_), _) => invalid!("`{name}` is {given}, but must be 0 for erf or 1 for tanh"),
        _ => Ok(given),
    }
}

pub(super) unsafe fn settings<'a>(
    first: *const CSetting,
    count: usize,
    name: &str,
) -> Outcome<Vec<(&'a str, &'a str)>> {
    // SAFETY: the C program passes `count` settings, whose texts end in NUL.
    unsafe {
        let read = |it: &CSetting| Ok((text(it.name, "a setting's name")?, text(it.value, "a setting's value")?));
        list(first, count, name)?.iter().map(read).collect()
    }
}

pub(super) unsafe fn operands<'a>(
    first: *const COperand,
    count: usize,
    name: &str,
) -> Outcome<Vec<(&'a str, *const CTensor)>> {
    // SAFETY: the C program passes `count` operands, whose names end in NUL.
    unsafe { list(first, count, name)?.iter().map(|it| Ok((text(it.name, "an operand's name")?, it.tensor))).collect() }
}

pub(super) unsafe fn entry(entries: &[&'static Entry], name: *const c_char) -> Outcome<&'static Entry> {
    // SAFETY: the C program passes NULL or a name that ends in NUL.
    let name = unsafe { text(name, "the entry's name") }?;
    let Some(entry) = entries.iter().find(|entry| entry.name() == name) else {
        let known: Vec<&str> = entries.iter().map(|entry| entry.name()).collect();
        invalid!("the library has no entry `{name}`; it has `{}`", known.join("`, `"));
    };
    Ok(entry)
}

pub(super) unsafe fn views<'a>(given: *const COperand, count: usize, what: &str) -> Outcome<Vec<(&'a str, View<'a>)>> {
    let view = |(name, tensor)| {
        // SAFETY: the C program passes NULL or a tensor, and keeps its memory during the call.
        let view = unsafe { reference::<CTensor>(tensor, name)?.view() };
        Ok((name, view.map_err(|failure| failure.within(format_args!("`{name}`")))?))
    };
    // SAFETY: the C program passes `count` operands.
    unsafe { operands(given, count, what) }?.into_iter().map(view).collect()
}
