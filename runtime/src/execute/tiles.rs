//! A step in the tile form.

use gearsmith_core::limits;

use super::{Addresses, Program, scalars};
use crate::Session;
use crate::definition::{Node, ShapeRule};
use crate::threads::Threads;
use crate::tile::{TileCall, TileKernel};

#[derive(Clone, Copy)]
pub(crate) struct TileWork {
    /// The aligned and the unaligned one.
    pub kernels: [&'static TileKernel; 2],
    /// Those that its tiles divide.
    pub rows: usize,
    pub threads: usize,
}

impl TileWork {
    /// # Safety
    /// The addresses are those of the node's inputs and outputs on the host, and contiguous. The inputs are initialised.
    pub unsafe fn run(
        &self,
        (program, node): (&Program, &Node),
        (session, arguments): (&Session, &[f32]),
        addresses: Addresses,
        alignment: usize,
    ) {
        let mut sizes = [0; limits::ATTRIBUTES];
        if let ShapeRule::Patterns { sizes: settings, .. } = node.shapes {
            let given = settings.iter().map(|(_, setting)| setting.get(&program.arguments).int() as usize);
            sizes.iter_mut().zip(given).for_each(|(size, given)| *size = given);
        }
        let shapes = node.inputs.iter().chain(node.outputs).map(|port| program.spec(port.0).shape()).collect();
        let (scalars, cores) = (scalars(node, arguments), program.definition.cores);
        let call = TileCall { addresses, shapes, scalars, sizes, rows: self.rows, cores, isa: session.isa() };
        // SAFETY: `call` has the operands that these kernels were chosen for, and each part takes other rows.
        session.split(self.threads, &|part, parts| unsafe { self.kernels[alignment].run(&call, part, parts) });
    }
}
