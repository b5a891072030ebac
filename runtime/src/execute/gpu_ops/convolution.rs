//! A convolution on a GPU: its operands in the one dtype and layout that cuDNN takes, and in pieces if it is too large.

use std::ops::Range;
use std::sync::Arc;

use gearsmith_core::contraction::{Convolution, Window};
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Alignment, DType, Dim};

use super::cudnn::{Forward, Id, Problem};
use super::mover::Mover;
use super::pieces;
use super::stage::{Room, Stage};
use crate::TensorSpec;
use crate::error::{Result, refuse};
use crate::execute::{GpuCall, GpuNode, GpuOp};
use crate::tensor::Raw;

/// cuDNN numbers the elements of a tensor in 32 bits.
const MOST_ELEMENTS: usize = i32::MAX as usize;

pub(super) struct ConvolutionOp {
    window: &'static Window,
    mover: Mover,
    /// There is none if no term is to be summed.
    call: Option<CudnnPlan>,
    room: Room,
}

struct CudnnPlan {
    pieces: Vec<Piece>,
    x: Image,
    w: Stage,
    y: Stage,
    /// What cuDNN adds. Any other bias is copied to `y` first.
    added: Vec<(Id, Stage)>,
    starts_from_bias: bool,
    /// The places for a piece of `x`, `w` and `y` that has gaps or is unaligned.
    spares: [usize; 3],
    workspace: usize,
}

enum Image {
    Staged(Stage),
    /// cuDNN pads both ends alike, so other padding is done in the scratch: the layout, its place, and the top and left.
    Padded(TensorSpec, usize, [usize; 2]),
}

/// One call of the library.
struct Piece {
    problem: Problem,
    forward: Arc<Forward>,
    /// Its part of the first two dims of `x`, `w` and `y`.
    parts: [[Range<usize>; 2]; 3],
}

/// Cuts a convolution by images, and where its sums are too long by groups and by their channels.
fn cut(gpu_node: &GpuNode<'_>, whole: &Problem) -> Result<Vec<Piece>> {
    let ([x, w, y], mut all) = (whole.shapes, Vec::new());
    let most_images = (MOST_ELEMENTS / Dim::product(&x[1..]).max(Dim::product(&y[1..]))).max(1);
    let most_channels = (gpu_node.most_terms() / (w[2] * w[3])).max(1);
    let groups = if w[1] > most_channels { x[1] / w[1] } else { 1 };
    for (images, group) in pieces(x[0], most_images).flat_map(|it| (0..groups).map(move |group| (it.clone(), group))) {
        for channels in pieces(w[1], most_channels) {
            let (first, filters) = (group * w[1], group * w[0] / groups..(group + 1) * w[0] / groups);
            let of_x = if w[1] > most_channels { first + channels.start..first + channels.end } else { 0..x[1] };
            let mut problem = Problem { adds_to_y: whole.adds_to_y || channels.start > 0, ..*whole };
            let parts = [[images.clone(), of_x], [filters.clone(), channels], [images.clone(), filters]];
            for (shape, [outer, inner]) in problem.shapes.iter_mut().zip(&parts) {
                [shape[0], shape[1]] = [outer.len(), inner.len()];
            }
            if problem != *whole && (whole.has_bias || whole.has_addend || whole.relu) {
                refuse!(Device, "a convolution in pieces has no epilogue");
            }
            all.push(Piece {
                problem,
                forward: Forward::new(gpu_node.gpu(), gpu_node.session.device(), &problem)?,
                parts,
            });
        }
    }
    Ok(all)
}

impl ConvolutionOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, Convolution { window, .. }: &'static Convolution) -> Result<Self> {
        let (mover, mut room, of_factors) = (Mover::new(gpu_node)?, Room::default(), gpu_node.dtype_of_factors());
        let [x, w, y] = [gpu_node.input(0), gpu_node.input(1), gpu_node.output()].map(|value| gpu_node.spec(value));
        if y.is_empty() || w.is_empty() || x.is_empty() {
            return Ok(Self { window, mover, call: None, room });
        }
        let keeps_dtype = gpu_node.may_sum_in(of_factors) && w.len() / w.shape()[0] <= gpu_node.most_terms();
        let (dtype, channels_last) = (
            if keeps_dtype { of_factors } else { DType::F32 },
            window.channels_last || gpu_node.definition.prefer_nhwc,
        );
        let layout = |shape: &[usize], is_nchw: bool| {
            TensorSpec::new(dtype, shape).map(|spec| if channels_last && is_nchw { spec.channels_last() } else { spec })
        };
        let [batch, channels, height, width] = window.image(x.shape());
        let [down, across] = [(0, height), (1, width)].map(|(axis, size)| window.pads(axis, size, w.shape()[2 + axis]));
        let (image, pads, x) = if down[0] == down[1] && across[0] == across[1] {
            let stage = room.stage(gpu_node, gpu_node.input(0), layout(x.shape(), !window.channels_last)?);
            ([batch, channels, height, width], [down[0], across[0]], Image::Staged(stage))
        } else {
            let padded = [batch, channels, height + down[0] + down[1], width + across[0] + across[1]];
            let spec = layout(&padded, true)?;
            (padded, [0; 2], Image::Padded(spec, room.take(spec.bytes()), [down[0], across[0]]))
        };

        let (bias, (addend, relu)) =
            (gpu_node.optional(2), gpu_node.epilogue.map_or((None, false), |it| (it.addend, it.relu)));
        let fused = Problem {
            dtype,
            shapes: [image, [0, 1, 2, 3].map(|dim| w.shape()[dim]), window.image(y.shape())],
            channels_last,
            pads,
            strides: window.strides,
            dilations: window.dilations,
            adds_to_y: false,
            has_addend: addend.is_some(),
            has_bias: bias.is_some(),
            relu,
            // TF32 has every value of 16 bits.
            allow_tf32: gpu_node.definition.allow_tf32 || of_factors != DType::F32,
        };
        let (pieces, fused_bias) = match cut(gpu_node, &fused) {
            Err(_) if bias.is_some() && gpu_node.epilogue.is_none() => {
                (cut(gpu_node, &Problem { adds_to_y: true, has_bias: false, ..fused })?, None)
            }
            pieces => (pieces?, bias),
        };

        let (of_y, of_bias) = (layout(y.shape(), !window.channels_last)?, layout(&w.shape()[..1], false)?);
        let added = [(Id::Addend, addend, of_y), (Id::Bias, fused_bias, of_bias)];
        let added = added
            .into_iter()
            .filter_map(|(id, value, layout)| Some((id, room.stage(gpu_node, value?, layout))))
            .collect();
        let (w, y) = (
            room.stage(gpu_node, gpu_node.input(1), layout(w.shape(), true)?),
            room.stage(gpu_node, gpu_node.output(), of_y),
        );
        // The first piece is the largest.
        let spare =
            |shape: [usize; 4]| room.take(if pieces.len() > 1 { Dim::product(&shape) * dtype.size() } else { 0 });
        let spares = pieces[0].problem.shapes.map(spare);
        let workspace = room.take_workspace(pieces.iter().map(|piece| piece.forward.workspace).max().unwrap_or(0));
        let plan = CudnnPlan { pieces, x, w, y, added, starts_from_bias: bias != fused_bias, spares, workspace };
        Ok(Self { window, mover, call: Some(plan), room })
    }

    /// An image with its dims in the order NCHW.
    fn planes(&self, image: Raw) -> Result<Raw> {
        let (shape, strides) = (self.window.image(image.spec.shape()), self.window.image(image.spec.strides()));
        Ok(Raw { spec: TensorSpec::strided(image.spec.dtype(), shape, strides)?, ..image })
    }

    /// Copies the bias to each pixel of an image, or else zeros.
    ///
    /// # Safety
    /// As for [`GpuOp::queue`], and the image is the call's output or its stage.
    unsafe fn spread_bias(&self, image: Raw, call: &GpuCall<'_>) -> Result<()> {
        let bias = call.optional(2).and_then(|bias| bias.seen(Rearrangement::Reshape, &[], &[bias.spec.len(), 1, 1]));
        // SAFETY: the bias has a value for each channel.
        unsafe { self.mover.fill(&self.planes(image)?, bias.as_ref(), call.stream) }
    }

    /// # Safety
    /// As for [`GpuOp::queue`].
    unsafe fn enter(&self, image: &Image, call: &GpuCall<'_>) -> Result<Raw> {
        // SAFETY, throughout: the image is the call's input, and the plan gave its copy room in the call's scratch.
        let (padded, [top, left]) = match *image {
            Image::Staged(stage) => return self.planes(unsafe { stage.enter(&self.mover, call) }?),
            Image::Padded(spec, at, before) => (Raw::new(spec, call.scratch.wrapping_add(at)), before),
        };
        let x = self.planes(call.input(0))?;
        let [height, width] = [2, 3].map(|dim| x.spec.shape()[dim]);
        unsafe {
            self.mover.fill(&padded, None, call.stream)?;
            self.mover.fill(&padded.slice(2, top..top + height).slice(3, left..left + width), Some(&x), call.stream)?;
        }
        Ok(padded)
    }
}

impl GpuOp for ConvolutionOp {
    fn symbol(&self) -> &'static str {
        "cudnn_convolution"
    }

    fn scratch(&self) -> usize {
        self.room.0
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        // SAFETY: the descriptors were made for the call's operands, and the stages, the spares and the workspace lie
        // in its scratch.
        unsafe {
            let (mover, Some(plan)) = (&self.mover, &self.call) else { return self.spread_bias(call.output(), call) };
            let wholes = [self.enter(&plan.x, call)?, plan.w.enter(mover, call)?, self.planes(plan.y.place(call))?];
            if plan.starts_from_bias {
                self.spread_bias(plan.y.place(call), call)?;
            }
            let copy = |to: &Raw, from: &Raw| {
                if to.start == from.start { Ok(()) } else { mover.fill(to, Some(from), call.stream) }
            };
            for Piece { problem, forward, parts } in &plan.pieces {
                let (mut operands, mut result) = (Vec::new(), None);
                for (position, id) in [Id::X, Id::W, Id::Y].into_iter().enumerate() {
                    let ([outer, inner], layout) = (parts[position].clone(), problem.layout(problem.shapes[position])?);
                    let own = wholes[position].slice(0, outer).slice(1, inner);
                    let fits = own.spec == layout && own.start.addr().is_multiple_of(Alignment::BYTES);
                    let place =
                        if fits { own } else { Raw::new(layout, call.scratch.wrapping_add(plan.spares[position])) };
                    if position < 2 || problem.adds_to_y {
                        copy(&place, &own)?;
                    }
                    operands.push((id, place.start));
                    result = Some((own, place));
                }
                for (id, stage) in &plan.added {
                    operands.push((*id, stage.enter(mover, call)?.start));
                }
                forward.queue(&operands, Room::workspace(call, plan.workspace), call.stream)?;
                result.map_or(Ok(()), |(own, place)| copy(&own, &place))?;
            }
            plan.y.leave(mover, call)
        }
    }
}
