//! A matrix product on a GPU: its operands as batches of matrices that cuBLASLt takes.

use gearsmith_core::contraction::Product;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{DType, Dim, Dims};

use super::cublas::{Matmul, Matrices, Problem};
use super::mover::Mover;
use super::stage::{Room, Stage};
use crate::TensorSpec;
use crate::error::{Result, refuse};
use crate::execute::{GpuCall, GpuNode, GpuOp};

pub(super) struct ProductOp {
    mover: Mover,
    /// There is none if no term is to be summed.
    call: Option<CublasPlan>,
    room: Room,
}

struct CublasPlan {
    matmul: Matmul,
    /// `a`, `b` and `y`.
    stages: [Stage; 3],
    /// A bias that the library adds. Any other is copied to `y` first.
    bias: Option<Stage>,
    workspace: usize,
}

/// The sizes of a product. A vector counts as one row or one column.
struct Sizes<'a> {
    batch: &'a [usize],
    rows: usize,
    columns: usize,
    depth: usize,
    /// Whether all share one `b`, and so are one product with more rows.
    is_one: bool,
}

/// The batch dims of a factor, the dim that it keeps and its depth, as [`Product::left`] gives them.
type Parts<'a, T> = Option<(&'a [T], Option<&'a T>, &'a T)>;

impl Sizes<'_> {
    /// A factor as matrices, if its strides allow.
    fn matrices(&self, product: &Product, spec: &TensorSpec, is_left: bool) -> Option<Matrices> {
        fn parts<'a, T>(product: &Product, dims: &'a [T], is_left: bool) -> Parts<'a, T> {
            if is_left { product.left(dims) } else { product.right(dims) }
        }
        let (own_batch, ..) = parts(product, spec.shape(), is_left)?;
        let (of_batch, of_kept, &of_depth) = parts(product, spec.strides(), is_left)?;
        let (_, mut strides) = Rearrangement::Expand.apply(own_batch, of_batch, &[], self.batch)?;
        strides.push(of_kept.copied().unwrap_or(0));

        let (count, kept) = (Dim::product(self.batch), if is_left { self.rows } else { self.columns });
        let merged = if self.is_one && is_left { [1, count * kept] } else { [count, kept] };
        let shape: Dims = self.batch.iter().copied().chain([kept]).collect();
        let (_, strides) = Rearrangement::Reshape.apply(&shape, &strides, &[], &merged)?;
        let (kept, depth) = ((merged[1], strides[1]), (self.depth, of_depth));
        let (down, across) = if is_left { (kept, depth) } else { (depth, kept) };

        let between_matrices = usize::try_from(strides[0]).ok()?;
        let lying = |(lines, between): (usize, isize), (length, along): (usize, isize), is_transposed| {
            let between_lines = if lines == 1 { length } else { usize::try_from(between).ok()? };
            let matrices =
                Matrices { dtype: spec.dtype(), lines, length, between_lines, between_matrices, is_transposed };
            ((along == 1 || length == 1) && between_lines >= length).then_some(matrices)
        };
        lying(down, across, false).or_else(|| lying(across, down, true))
    }

    /// A factor as it lies, or else without gaps, or else repeated over the batch.
    fn layout(&self, product: &Product, own: TensorSpec, is_left: bool) -> Result<(TensorSpec, Matrices)> {
        let matrix = &own.shape()[own.shape().len().saturating_sub(2)..];
        let repeated = TensorSpec::new(own.dtype(), [self.batch, matrix].concat());
        let mut layouts = [own, own.without_gaps()].into_iter().chain(repeated);
        match layouts.find_map(|layout| Some((layout, self.matrices(product, &layout, is_left)?))) {
            Some(found) => Ok(found),
            None => refuse!(Shape, "{own} is too large to repeat over the batch"),
        }
    }
}

impl ProductOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, product: &Product) -> Result<Self> {
        let (mover, mut room, dtype) = (Mover::new(gpu_node)?, Room::default(), gpu_node.dtype_of_factors());
        let ([a, b], y) =
            ([0, 1].map(|position| gpu_node.spec(gpu_node.input(position))), gpu_node.spec(gpu_node.output()));
        let Some(((left, rows, &depth), (right, columns, _))) = product.left(a.shape()).zip(product.right(b.shape()))
        else {
            unreachable!("inference refuses scalars")
        };
        if y.is_empty() || depth == 0 {
            return Ok(Self { mover, call: None, room });
        }
        let mut sizes = Sizes {
            batch: &y.shape()[..left.len().max(right.len())],
            rows: rows.map_or(1, |&rows| rows),
            columns: columns.map_or(1, |&columns| columns),
            depth,
            is_one: Dim::product(right) == 1,
        };
        let converted =
            |spec: TensorSpec| if spec.dtype() == dtype { spec } else { spec.without_gaps().with_dtype(dtype) };
        sizes.is_one &= sizes.layout(product, converted(a), true).is_ok();
        let ((of_a, a), (of_b, b)) =
            (sizes.layout(product, converted(a), true)?, sizes.layout(product, converted(b), false)?);

        let bias = gpu_node.optional(2).map(|value| (value, gpu_node.spec(value)));
        let of_y = y.without_gaps().with_dtype(if gpu_node.may_sum_in(dtype) { dtype } else { DType::F32 });
        let (batch, length) = (if sizes.is_one { 1 } else { Dim::product(sizes.batch) }, sizes.columns);
        let y = Matrices {
            dtype: of_y.dtype(),
            lines: y.len() / batch / length,
            length,
            between_lines: length,
            between_matrices: y.len() / batch,
            is_transposed: false,
        };
        let Ok(batch) = batch.try_into() else { refuse!(Shape, "cuBLASLt cannot take a batch of {batch} products") };
        let matmul = |has_bias| {
            let problem = Problem { operands: [a, b, y], batch, has_bias, allow_tf32: gpu_node.definition.allow_tf32 };
            Matmul::new(gpu_node.gpu(), gpu_node.session.device(), &problem)
        };
        let row =
            bias.filter(|(_, bias)| columns.is_some() && bias.shape().last() == Some(&length) && bias.len() == length);
        let (matmul, row) = match row.map(|_| matmul(true)) {
            Some(Ok(with_bias)) => (with_bias, row),
            _ => (matmul(false)?, None),
        };

        let layouts = [(gpu_node.input(0), of_a), (gpu_node.input(1), of_b), (gpu_node.output(), of_y)];
        let stages = layouts.map(|(value, layout)| room.stage(gpu_node, value, layout));
        let bias = row.map(|(value, spec)| room.stage(gpu_node, value, spec.without_gaps().with_dtype(of_y.dtype())));
        let workspace = room.take_workspace(matmul.workspace());
        Ok(Self { mover, call: Some(CublasPlan { matmul, stages, bias, workspace }), room })
    }
}

impl GpuOp for ProductOp {
    fn symbol(&self) -> &'static str {
        "cublaslt_matmul"
    }

    fn scratch(&self) -> usize {
        self.room.0
    }

    fn calls_a_library(&self) -> bool {
        self.call.is_some()
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let (mover, addend) = (&self.mover, call.optional(2));
        // SAFETY: the descriptors were made for the call's operands, and the stages and the workspace lie in its
        // scratch.
        unsafe {
            let Some(CublasPlan { matmul, stages: [a, b, y], bias, workspace }) = &self.call else {
                return mover.fill(&call.output(), addend.as_ref(), call.stream);
            };
            let (sums, adds) = (y.place(call), addend.is_some() && bias.is_none());
            if adds {
                mover.fill(&sums, addend.as_ref(), call.stream)?;
            }
            let bias = bias.map(|bias| bias.enter(mover, call)).transpose()?.map(|bias| bias.start.cast());
            let starts = [
                a.enter(mover, call)?.start,
                b.enter(mover, call)?.start,
                sums.start,
                Room::workspace(call, *workspace),
            ];
            matmul.queue(starts.map(<*mut u8>::cast), (bias, adds), call.stream)?;
            y.leave(mover, call)
        }
    }
}
