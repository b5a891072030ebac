//! A plan's shapes, tiled for an NPU as the tiling export tiles a gear's.

use gearsmith_core::{AscendHardware, AscendOperand, AscendTiling, Role, TilingKey};

use super::Plan;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::execute::Work;

impl Plan {
    /// The default hardware has no more cores than the spec allows.
    pub(crate) fn ascend_tiling(
        &self,
        node: usize,
        hardware: Option<AscendHardware>,
    ) -> Result<(TilingKey, AscendTiling)> {
        let (program, name) = (&self.program, self.program.definition.name);
        let Some(step) = program.steps.get(node) else {
            refuse!(Argument, "{name}: there is no node {node}; the last is {}", program.steps.len() - 1);
        };
        let Work::Formula { wiring, tiling, .. } = &step.work else {
            let family = match step.work {
                Work::Contraction(_) => "a contraction",
                Work::Move(_) | Work::View { .. } => "a move",
                _ => "in the tile form",
            };
            refuse!(Argument, "{name}: `{}` is {family}, and has a tiling function of its own", step.node.kind);
        };
        let hardware = hardware.unwrap_or(AscendHardware::DEFAULT.with_cores(program.definition.cores));
        let operands: Vec<_> = (wiring.operands.iter())
            .map(|wire| AscendOperand { dtype: program.spec(wire.value).dtype(), per_row: wire.role == Role::PerRow })
            .collect();
        let tiling = AscendTiling::new(&tiling.geometry(), &wiring.profile, &operands, &hardware)
            .map_err(|cause| Error::new(ErrorKind::Argument, cause).within(name))?;
        Ok((tiling.key(program.keys[0], &operands, &hardware), tiling))
    }
}
