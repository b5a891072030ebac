//! A matrix product on a GPU: its operands as batches of matrices that cuBLASLt takes.

use std::ops::Range;
use std::sync::Arc;

use gearsmith_core::contraction::Product;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{DType, Dim, Dims};

use super::cublas::{Matmul, Matrices, Problem};
use super::mover::Mover;
use super::pieces;
use super::stage::{Room, Stage};
use crate::TensorSpec;
use crate::error::{Result, refuse};
use crate::execute::{GpuCall, GpuNode, GpuOp};

/// Some of its kernels number the matrices of a batch in 16 bits.
const MOST_BATCH: usize = 1 << 15;

pub(super) struct ProductOp {
    mover: Mover,
    /// There is none if no term is to be summed.
    call: Option<CublasPlan>,
    room: Room,
}

struct CublasPlan {
    pieces: Vec<Piece>,
    /// `a`, `b` and `y`.
    stages: [Stage; 3],
    /// A row that the library adds to each, and a tensor in the layout of `y`.
    bias: Option<Stage>,
    addend: Option<Stage>,
    workspace: usize,
}

/// One call of the library: some terms of some of the batch.
struct Piece {
    matmul: Arc<Matmul>,
    /// The bytes to its part of `a`, `b` and `y`.
    offsets: [usize; 3],
    /// If not, it adds to what an earlier piece left.
    is_first: bool,
}

impl Piece {
    /// `whole` is the problem that it is a part of.
    fn new(gpu_node: &GpuNode<'_>, whole: &Problem, batch: &Range<usize>, terms: Range<usize>) -> Result<Self> {
        let (mut operands, is_first) = (whole.operands, terms.start == 0);
        let mut offsets = operands.map(|it| batch.start * it.between_matrices);
        for (position, factor) in operands[..2].iter_mut().enumerate() {
            let (length, step) = match (position == 0) == factor.is_transposed {
                true => (&mut factor.lines, factor.between_lines),
                false => (&mut factor.length, 1),
            };
            (*length, offsets[position]) = (terms.len(), offsets[position] + terms.start * step);
        }
        let problem = Problem { operands, batch: batch.len() as i32, has_bias: whole.has_bias && is_first, ..*whole };
        let offsets = [0, 1, 2].map(|position| offsets[position] * operands[position].dtype.size());
        Ok(Self { matmul: Matmul::new(gpu_node.gpu(), gpu_node.session.device(), &problem)?, offsets, is_first })
    }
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
        let keeps_dtype = gpu_node.may_sum_in(dtype) && depth <= gpu_node.most_terms();
        let of_y = y.without_gaps().with_dtype(if keeps_dtype { dtype } else { DType::F32 });
        let (batch, length) = (if sizes.is_one { 1 } else { Dim::product(sizes.batch) }, sizes.columns);
        let y = Matrices {
            dtype: of_y.dtype(),
            lines: y.len() / batch / length,
            length,
            between_lines: length,
            between_matrices: y.len() / batch,
            is_transposed: false,
        };
        let addend = gpu_node.epilogue.and_then(|it| it.addend);
        let cut = |has_bias| {
            let whole = Problem { operands: [a, b, y], batch: 0, has_bias, allow_tf32: gpu_node.definition.allow_tf32 };
            let (gpu_node, terms) = (&*gpu_node, pieces(depth, gpu_node.most_terms()));
            let each = |batch| terms.clone().map(move |terms| Piece::new(gpu_node, &whole, &batch, terms));
            pieces(batch, MOST_BATCH).flat_map(each).collect::<Result<Vec<_>>>()
        };
        let row =
            bias.filter(|(_, bias)| columns.is_some() && bias.shape().last() == Some(&length) && bias.len() == length);
        let (pieces, row, addend) = match (row.map(|_| cut(true)), bias.zip(addend)) {
            (Some(Ok(with_bias)), _) => (with_bias, row, addend),
            (_, None) => (cut(false)?, None, addend.or(bias.map(|bias| bias.0))),
            (_, Some(_)) => refuse!(Device, "cuBLASLt cannot add both"),
        };

        let layouts = [(gpu_node.input(0), of_a), (gpu_node.input(1), of_b), (gpu_node.output(), of_y)];
        let stages = layouts.map(|(value, layout)| room.stage(gpu_node, value, layout));
        let bias = row.map(|(value, spec)| room.stage(gpu_node, value, spec.without_gaps().with_dtype(of_y.dtype())));
        let addend = addend.map(|value| room.stage(gpu_node, value, of_y));
        let workspace = room.take_workspace(pieces.iter().map(|piece| piece.matmul.workspace()).max().unwrap_or(0));
        Ok(Self { mover, call: Some(CublasPlan { pieces, stages, bias, addend, workspace }), room })
    }
}

impl GpuOp for ProductOp {
    fn symbol(&self) -> &'static str {
        "cublaslt_matmul"
    }

    fn scratch(&self) -> usize {
        self.room.0
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        // SAFETY: the descriptors were made for the call's operands, and the stages and the workspace lie in its
        // scratch.
        unsafe {
            let Some(CublasPlan { pieces, stages: [a, b, y], bias, addend, workspace }) = &self.call else {
                return self.mover.fill(&call.output(), call.optional(2).as_ref(), call.stream);
            };
            let enter = |stage: &Stage| stage.enter(&self.mover, call).map(|raw| raw.start);
            let (bias, addend) = (bias.as_ref().map(enter).transpose()?, addend.as_ref().map(enter).transpose()?);
            let starts = [enter(a)?, enter(b)?, y.place(call).start];
            for &Piece { ref matmul, offsets, is_first } in pieces {
                let [a, b, sums] = [0, 1, 2].map(|position| starts[position].wrapping_add(offsets[position]));
                let added =
                    if is_first { [bias, addend.map(|it| it.wrapping_add(offsets[2]))] } else { [None, Some(sums)] };
                let starts = [a, b, sums, Room::workspace(call, *workspace)].map(<*mut u8>::cast);
                matmul.queue(starts, added.map(|it| it.map(<*mut u8>::cast)), call.stream)?;
            }
            y.leave(&self.mover, call)
        }
    }
}
