//! A step in the tile form.

use arrayvec::ArrayVec;
use gearsmith_core::{DType, limits};

use super::{Addresses, Program, scalars};
use crate::definition::{Node, ShapeRule};
use crate::error::{Result, refuse};
use crate::threads::Threads;
use crate::tile::{TileCall, TileKernel};
use crate::{Session, TensorSpec};

#[derive(Clone)]
pub(crate) struct TileWork {
    /// The aligned and the unaligned one.
    pub kernels: [&'static TileKernel; 2],
    /// The value of each of the function's inputs that is present, and then of each output.
    pub operands: Vec<Option<usize>>,
    /// Those that its tiles divide.
    pub rows: usize,
    pub threads: usize,
}

impl TileWork {
    /// An absent operand has no dims.
    pub fn shapes<'a>(
        operands: &[Option<usize>],
        values: &'a [Option<TensorSpec>],
    ) -> ArrayVec<&'a [usize], { limits::OPERANDS }> {
        operands
            .iter()
            .map(|value| value.and_then(|value| values[value].as_ref()).map_or(&[][..], TensorSpec::shape))
            .collect()
    }

    /// # Safety
    /// The addresses are those of the operands that are present, on the host, and contiguous. The inputs are initialised.
    pub unsafe fn run(
        &self,
        (program, node): (&Program, &Node),
        (session, arguments): (&Session, &[f32]),
        addresses: Addresses,
        alignment: usize,
    ) -> Result<()> {
        let mut sizes = [0; limits::ATTRIBUTES];
        if let ShapeRule::Patterns { sizes: settings, .. } = node.shapes {
            let given = settings.iter().map(|(_, setting)| setting.get(&program.arguments).int() as usize);
            sizes.iter_mut().zip(given).for_each(|(size, given)| *size = given);
        }
        let (shapes, mut present) = (Self::shapes(&self.operands, &program.values), addresses.into_iter());
        let addresses: ArrayVec<_, _> = self.operands.iter().map(|value| value.and_then(|_| present.next())).collect();
        for (value, start) in self.operands.iter().zip(&addresses).take(self.operands.len() - node.outputs.len()) {
            let Some((value, start)) = value.zip(*start).filter(|it| program.spec(it.0).dtype() == DType::Bool) else {
                continue;
            };
            // SAFETY: the input is contiguous, and initialised.
            let byte = |index: usize| unsafe { *start.0.add(index) };
            if (0..program.spec(value).len()).fold(0, |bits, index| bits | byte(index)) > 1 {
                refuse!(
                    DType,
                    "`{}` has a byte that is neither 0 nor 1, which is no `bool` to Rust",
                    program.definition.values[value].name
                );
            }
        }
        let (scalars, cores) = (scalars(node, arguments), program.definition.cores);
        let call = TileCall { addresses, shapes, scalars, sizes, rows: self.rows, cores, isa: session.isa() };
        // SAFETY: `call` has the operands that these kernels were chosen for, and each part takes other rows.
        session.split(self.threads, &|part, parts| unsafe { self.kernels[alignment].run(&call, part, parts) });
        Ok(())
    }
}
