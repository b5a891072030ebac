//! A plan's shapes, tiled for an NPU as the tiling export tiles a gear's.

use gearsmith_core::{AscendHardware, AscendOperand, AscendTiling, Role, TilingKey};

use super::Plan;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::execute::{TileWork, Work};

impl Plan {
    /// The key, the blocks and the struct's bytes. The default hardware has no more cores than the spec allows.
    pub(crate) fn ascend_tiling(
        &self,
        node: usize,
        hardware: Option<AscendHardware>,
    ) -> Result<(TilingKey, u32, Vec<u8>)> {
        let (program, name) = (&self.program, self.program.definition.name);
        let Some(step) = program.steps.get(node) else {
            refuse!(Argument, "{name}: there is no node {node}; the last is {}", program.steps.len() - 1);
        };
        let hardware = hardware.unwrap_or(AscendHardware::DEFAULT.with_cores(program.definition.cores));
        let refusal = |cause| Error::new(ErrorKind::Argument, cause).within(name);
        let (wiring, tiling) = match &step.work {
            Work::Formula { wiring, tiling, .. } => (wiring, tiling),
            Work::Tiles(TileWork { kernels, operands, rows, .. }) => {
                hardware.check().map_err(refusal)?;
                let (blocks, bytes) =
                    kernels[0].for_ascend(&TileWork::shapes(operands, &program.values), *rows, &hardware);
                let specs = operands.iter().flatten().map(|&value| program.spec(value));
                return Ok((
                    hardware.key_of_tiles(program.keys[0], specs.map(|it| (it.dtype(), it.shape()))),
                    blocks,
                    bytes,
                ));
            }
            work => {
                let family = if matches!(work, Work::Contraction(_)) { "a contraction" } else { "a move" };
                refuse!(Argument, "{name}: `{}` is {family}, which is tiled for the CPU alone", step.node.kind);
            }
        };
        let operands: Vec<_> = (wiring.operands.iter())
            .map(|wire| AscendOperand { dtype: program.spec(wire.value).dtype(), per_row: wire.role == Role::PerRow })
            .collect();
        let tiling = AscendTiling::new(&tiling.geometry(), &wiring.profile, &operands, &hardware).map_err(refusal)?;
        let bytes =
            tiling.fields().into_iter().flat_map(|(_, width, value)| value.to_le_bytes().into_iter().take(width));
        Ok((tiling.key(program.keys[0], &operands, &hardware), tiling.blocks, bytes.collect()))
    }
}
