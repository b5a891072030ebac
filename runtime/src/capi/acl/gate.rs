//! The functions of `aclnnop/aclnn_geglu.h`.

use super::Acl;
use crate::capi::call::from_number;
use crate::capi::executor::Executor;
use crate::capi::handles::Handle;
use crate::capi::library::first_phase;
use crate::capi::status::{Failure, Outcome, invalid};
use crate::{Approximate, Attribute, View};

const ATTRIBUTES: [&str; 3] = ["dim", "approximate", "activate_left"];

/// An entry that is a GeGLU with both outputs.
pub struct Gate {
    /// Its position in the library.
    pub entry: usize,
    /// `dim`, `approximate` and `activate_left` as aclnn's numbers, where the spec has fixed them.
    pub fixed: [Option<i64>; 3],
}

#[expect(clippy::too_many_arguments, reason = "they are those of the C functions")]
impl Acl {
    pub unsafe fn plan_right(
        &self,
        x: Handle,
        dim: i64,
        approximate: i64,
        out: Handle,
        gelu: Handle,
        size: *mut u64,
        executor: *mut Handle,
    ) -> Outcome {
        // SAFETY: `plan` needs the same of these pointers.
        unsafe { self.plan(x, dim, approximate, false, out, gelu, size, executor) }
    }

    pub unsafe fn plan(
        &self,
        x: Handle,
        dim: i64,
        approximate: i64,
        activate_left: bool,
        out: Handle,
        gelu: Handle,
        size: *mut u64,
        executor: *mut Handle,
    ) -> Outcome {
        let tensors = [("`self`", x), ("`out`", out), ("`outGelu`", gelu)];
        // SAFETY: the C program passes places for the two results, and keeps the tensors' memory while the executor
        // lives.
        unsafe {
            first_phase(&self.executors, size, executor, || self.executor(tensors, dim, approximate, activate_left))
        }
    }

    /// Consumes the executor, unless it refuses to run.
    pub unsafe fn run(&self, workspace: *mut u8, size: u64, executor: Handle, stream: Handle) -> Outcome {
        // SAFETY: the C program keeps the workspace and the tensors' memory until the stream has run the executor.
        unsafe { self.executors.get(executor)?.run(workspace, size, self.streams.optional(stream)?.as_deref()) }?;
        self.executors.remove(executor).map(drop)
    }

    /// That of the first gate which takes the call.
    unsafe fn executor(
        &self,
        tensors: [(&str, Handle); 3],
        dim: i64,
        approximate: i64,
        left: bool,
    ) -> Outcome<Executor> {
        if let Some((name, _)) = tensors.iter().find(|(_, tensor)| tensor.is_null()) {
            return Err(Failure::null(name));
        }
        // SAFETY: the C program keeps the tensors' memory while the executor lives.
        let [x, out, gelu] = tensors.map(|(name, tensor)| unsafe { self.view(tensor) }.map_err(|it| it.within(name)));
        let (x, out, gelu, session) = (x?, out?, gelu?, self.session()?);
        let form = from_number((ATTRIBUTES[1], Approximate::Tanh.into()), approximate.into())?;
        let given: [Attribute; 3] = [dim.into(), form, left.into()];

        let mut refusal = None;
        for gate in self.gates.iter().filter(|gate| gate.takes(&x, [dim, approximate, left.into()])) {
            let entry = self.library.entries[gate.entry];
            let value = |(name, _)| ATTRIBUTES.iter().zip(given).find(|(known, _)| **known == name).map(|it| it.1);
            let attributes: Vec<Attribute> = entry.attributes().filter_map(value).collect();
            let outputs = entry.outputs().map(|name| if name == "out" { out } else { gelu }).collect();
            // SAFETY: the views are of that memory.
            match unsafe { Executor::new(entry, &session, vec![Some(x)], &attributes, outputs) } {
                Ok(executor) => return Ok(executor),
                Err(failure) => refusal = refusal.or(Some(failure)),
            }
        }
        match refusal {
            Some(failure) => Err(failure),
            None => invalid!("no entry was built for dim={dim}, approximate={form}, activate_left={left}"),
        }
    }
}

impl Gate {
    fn takes(&self, x: &View<'_>, [dim, approximate, left]: [i64; 3]) -> bool {
        let from_start = |dim: i64| if dim < 0 { dim + x.shape().len() as i64 } else { dim };
        let has_dim = self.fixed[0].is_none_or(|fixed| from_start(fixed) == from_start(dim) && from_start(dim) >= 0);
        has_dim
            && self.fixed[1].is_none_or(|fixed| fixed == approximate)
            && self.fixed[2].is_none_or(|fixed| fixed == left)
    }
}
