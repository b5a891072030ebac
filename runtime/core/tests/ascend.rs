//! The Ascend tiler, judged by walking its tiles as the manual tells a kernel to.

use gearsmith_core::{AscendHardware, AscendOperand, AscendTiling, DType, Geometry, Profile};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
struct Case {
    geometry: Geometry,
    profile: Profile,
    operands: Vec<AscendOperand>,
    hardware: AscendHardware,
}

/// The ranges of `[outer, axis, inner]` that one unit has in a tile.
type Part = [std::ops::Range<u64>; 3];

impl Case {
    fn new(shape: [usize; 3], reduces: bool, operands: Vec<AscendOperand>, hardware: AscendHardware) -> Self {
        let [outer, axis, inner] = shape;
        let profile = Profile {
            reduces,
            kept: reduces.into(),
            cost: 1,
            traffic: 1,
            inputs: 1,
            pack: 1,
            only_rows: false,
            scans: false,
            has_index: false,
            deterministic: false,
        };
        Self { geometry: Geometry { inner, ..Geometry::rows(outer, axis) }, profile, operands, hardware }
    }

    fn tiling(&self) -> Result<AscendTiling, String> {
        AscendTiling::new(&self.geometry, &self.profile, &self.operands, &self.hardware)
    }

    /// The bytes that a tile takes, counted stretch by stretch.
    fn bytes(&self, tile: &[Part]) -> u64 {
        let pad = |count: u64, size: usize| (count * size as u64).next_multiple_of(self.hardware.block_bytes.into());
        let count = |range: &std::ops::Range<u64>| range.end - range.start;
        let bytes = |size, per_row: bool| -> u64 {
            match (self.geometry.inner > 1, per_row) {
                (true, true) => tile.iter().map(|[.., inner]| pad(count(inner), size)).sum(),
                (true, false) => tile.iter().map(|[_, axis, inner]| count(axis) * pad(count(inner), size)).sum(),
                (false, false) if self.geometry.axis != 1 => tile.iter().map(|part| pad(count(&part[1]), size)).sum(),
                (false, _) => pad(tile.len() as u64, size),
            }
        };
        let queued = self.operands.iter().map(|operand| bytes(operand.dtype.size(), operand.per_row));
        let widened = self.operands.iter().filter(|operand| operand.dtype != DType::F32);
        queued.sum::<u64>() * u64::from(self.hardware.buffers)
            + widened.map(|operand| bytes(4, operand.per_row)).sum::<u64>()
            + bytes(4, false) * (1 + self.profile.kept as u64)
    }
}

/// The tiles of one block.
fn tiles(tiling: &AscendTiling, block: u32) -> Vec<Vec<Part>> {
    let start = |block: u32| u64::from(block) * tiling.units_per_block + u64::from(block.min(tiling.longer_blocks));
    let (width, tile) = (u64::from(tiling.width), u64::from(tiling.tile));
    let (strips, spans) = (tiling.inner.div_ceil(width), tiling.axis.div_ceil(tiling.span).max(1));
    let part = |unit: u64, offset: u64| {
        let (row, from, column) = (unit / strips / spans, unit / strips % spans * tiling.span, unit % strips * width);
        let end = tiling.axis.min(from + tiling.span);
        [row..row + 1, end.min(from + offset)..end.min(from + offset + tile), column..tiling.inner.min(column + width)]
    };
    let units: Vec<u64> = (start(block)..start(block + 1)).collect();
    let walk = |batch: &[u64]| -> Vec<Vec<Part>> {
        let offsets = (0..tiling.span).step_by(tile as usize);
        offsets.map(|offset| batch.iter().map(|&unit| part(unit, offset)).collect()).collect()
    };
    units.chunks(tiling.batch as usize).flat_map(walk).collect()
}

fn cases() -> impl Strategy<Value = Case> {
    let shape = prop_oneof![
        (0..200usize, 0..70usize, Just(1usize)),
        (0..40usize, 0..3000usize, Just(1usize)),
        (1..4usize, 1..40_000usize, Just(1usize)),
        (0..5usize, 0..200usize, 0..90usize),
    ];
    let operand = (prop::sample::select(vec![DType::F16, DType::BF16, DType::F32]), prop::bool::weighted(0.2));
    let hardware = (1..50u32, 8_192..300_000u32, 2..8u32, 1..4u32).prop_map(|(cores, local_bytes, block, buffers)| {
        AscendHardware { cores, local_bytes, block_bytes: 1 << block, buffers }
    });
    (shape, prop::collection::vec(operand, 1..6), any::<bool>(), hardware).prop_map(
        |((outer, axis, inner), operands, reduces, hardware)| {
            let operands = operands.into_iter().map(|(dtype, per_row)| AscendOperand { dtype, per_row }).collect();
            Case::new([outer, axis, inner], reduces || inner != 1, operands, hardware)
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn tiles_cover_every_element_once(case in cases()) {
        let tiling = case.tiling().unwrap();
        let mut visits = vec![0u8; case.geometry.elements()];
        for [outer, axis, inner] in (0..tiling.blocks).flat_map(|block| tiles(&tiling, block)).flatten() {
            for along in axis {
                let start = (outer.start * tiling.axis + along) * tiling.inner;
                inner.clone().for_each(|column| visits[(start + column) as usize] += 1);
            }
        }
        prop_assert!(visits.iter().all(|&count| count == 1), "{tiling:?}");
    }

    #[test]
    fn tiles_fit_the_buffer_and_are_cut_on_blocks(case in cases()) {
        let tiling = case.tiling().unwrap();
        prop_assert!(tiling.local_bytes <= case.hardware.local_bytes);
        for tile in (0..tiling.blocks).flat_map(|block| tiles(&tiling, block)) {
            prop_assert!(case.bytes(&tile) <= tiling.local_bytes.into(), "{tiling:?}");
            for [_, axis, inner] in tile.iter().filter(|part| !part[1].is_empty()) {
                let start = if tiling.inner > 1 { inner.start } else { axis.start };
                let on_block = |size: usize| (start * size as u64).is_multiple_of(case.hardware.block_bytes.into());
                prop_assert!(case.operands.iter().all(|operand| on_block(operand.dtype.size())), "{tiling:?}");
            }
        }
    }

    #[test]
    fn cores_get_even_shares(case in cases()) {
        let (tiling, cores) = (case.tiling().unwrap(), u64::from(case.hardware.cores));
        prop_assert_eq!(u64::from(tiling.blocks), tiling.units.clamp(1, cores));
        let elements = |part: &Part| part.iter().map(|range| range.end - range.start).product::<u64>();
        let load = |block| tiles(&tiling, block).iter().flatten().map(elements).sum::<u64>();
        let most = (0..tiling.blocks).map(load).max().unwrap();
        prop_assert!(most <= tiling.units.div_ceil(cores) * tiling.span * u64::from(tiling.width), "{tiling:?}");

        // A map can be cut anywhere, so even one row keeps the cores busy, but for rounding to blocks.
        let even = (case.geometry.elements() as u64).div_ceil(cores);
        let block = u64::from(case.hardware.block_bytes);
        prop_assert!(case.profile.reduces || most <= 2 * (even + block), "{tiling:?}");
    }
}

fn gate(shape: [usize; 3], hardware: AscendHardware) -> Result<AscendTiling, String> {
    Case::new(shape, false, vec![AscendOperand { dtype: DType::F16, per_row: false }; 4], hardware).tiling()
}

#[test]
fn the_paths_are_those_of_cann() {
    let path = |shape| gate(shape, AscendHardware::DEFAULT).unwrap().path();
    assert_eq!([path([154, 1280, 1]), path([4096, 1, 1]), path([64, 100_000, 1])], [1, 2, 3]);
}

#[test]
fn the_largest_shapes_do_not_overflow() {
    let most = isize::MAX as usize / 16;
    for shape in [[1, most, 1], [most, 1, 1], [1 << 29, 1 << 29, 1]] {
        let tiling = gate(shape, AscendHardware { local_bytes: u32::MAX, ..AscendHardware::DEFAULT }).unwrap();
        assert_eq!(tiling.units_per_block * 32 + u64::from(tiling.longer_blocks), tiling.units);
        assert!(tiling.units * tiling.span >= (shape[0] * shape[1]) as u64);
    }
}

#[test]
fn impossible_hardware_is_refused() {
    let refusal = |hardware| gate([2, 64, 1], hardware).unwrap_err();
    let default = AscendHardware::DEFAULT;
    assert_eq!(
        refusal(AscendHardware { local_bytes: 500, ..default }),
        "the smallest tile takes 576 bytes, but the local buffer has 500"
    );
    assert!(refusal(AscendHardware { block_bytes: 48, ..default }).contains("a power of two"));
    assert!(refusal(AscendHardware { cores: 0, ..default }).contains("at least one core"));
}
