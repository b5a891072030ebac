//! A convolution on a GPU: its operands in the one dtype and layout that cuDNN takes, and the bias after it.

use gearsmith_core::contraction::{Convolution, Window};
use gearsmith_core::moves::Rearrangement;

use super::cudnn::{Forward, Problem};
use super::mover::{Mover, Moving, Op};
use super::stage::{Room, Stage};
use crate::TensorSpec;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp};
use crate::tensor::Raw;

pub(super) struct ConvolutionOp {
    window: &'static Window,
    mover: Mover,
    /// There is none if no term is to be summed.
    call: Option<CudnnPlan>,
    room: Room,
}

struct CudnnPlan {
    forward: Forward,
    x: Image,
    w: Stage,
    sums: Sums,
    workspace: usize,
}

enum Image {
    Staged(Stage),
    /// cuDNN pads both ends alike, so other padding is done in the scratch: the layout, its place, and the top and left.
    Padded(TensorSpec, usize, [usize; 2]),
}

enum Sums {
    Staged(Stage),
    /// Their layout and their place in the scratch, and the bias.
    BeforeBias(TensorSpec, usize, Stage),
}

impl ConvolutionOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, Convolution { window, groups, .. }: &'static Convolution) -> Result<Self> {
        let (mover, mut room, dtype) = (Mover::new(gpu_node)?, Room::default(), gpu_node.dtype_of_factors());
        let [x, w, y] = [gpu_node.input(0), gpu_node.input(1), gpu_node.output()].map(|value| gpu_node.spec(value));
        if y.is_empty() || w.is_empty() || x.is_empty() {
            return Ok(Self { window, mover, call: None, room });
        }
        let channels_last = window.channels_last || gpu_node.definition.prefer_nhwc;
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

        let problem = Problem {
            dtype,
            channels_last,
            shapes: [image, [0, 1, 2, 3].map(|dim| w.shape()[dim]), window.image(y.shape())],
            pads,
            strides: window.strides,
            dilations: window.dilations,
            groups: *groups,
            allow_tf32: gpu_node.definition.allow_tf32,
        };
        let (forward, of_sums) = (
            Forward::new(gpu_node.gpu(), gpu_node.session.device(), &problem)?,
            layout(y.shape(), !window.channels_last)?,
        );
        let sums = match gpu_node.optional(2) {
            Some(bias) => {
                let own = gpu_node.spec(bias).without_gaps();
                let bias =
                    room.stage(gpu_node, bias, if gpu_node.may_sum_in(dtype) { own.with_dtype(dtype) } else { own });
                Sums::BeforeBias(of_sums, room.take(of_sums.bytes()), bias)
            }
            None => Sums::Staged(room.stage(gpu_node, gpu_node.output(), of_sums)),
        };
        let (w, workspace) =
            (room.stage(gpu_node, gpu_node.input(1), layout(w.shape(), true)?), room.take_workspace(forward.workspace));
        Ok(Self { window, mover, call: Some(CudnnPlan { forward, x, w, sums, workspace }), room })
    }

    /// The bias, so that it broadcasts to the output.
    fn per_channel(&self, bias: Raw) -> Raw {
        let as_planes = || bias.seen(Rearrangement::Reshape, &[], &[bias.spec.len(), 1, 1]);
        (!self.window.channels_last).then(as_planes).flatten().unwrap_or(bias)
    }

    /// # Safety
    /// As for [`GpuOp::queue`].
    unsafe fn enter(&self, image: &Image, call: &GpuCall<'_>) -> Result<Raw> {
        // SAFETY, throughout: the image is the call's input, and the plan gave its copy room in the call's scratch.
        let (padded, [top, left]) = match *image {
            Image::Staged(stage) => return unsafe { stage.enter(&self.mover, call) },
            Image::Padded(spec, at, before) => (Raw::new(spec, call.scratch.wrapping_add(at)), before),
        };
        let x = call.input(0);
        let shape @ [.., height, width] = self.window.image(x.spec.shape());
        let x = Raw { spec: TensorSpec::strided(x.spec.dtype(), shape, self.window.image(x.spec.strides()))?, ..x };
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

    fn calls_a_library(&self) -> bool {
        self.call.is_some()
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let (mover, y) = (&self.mover, call.output());
        // SAFETY: the descriptors were made for the call's operands, and the stages and the workspace lie in its
        // scratch.
        unsafe {
            let Some(CudnnPlan { forward, x, w, sums, workspace }) = &self.call else {
                return mover.fill(&y, call.optional(2).map(|bias| self.per_channel(bias)).as_ref(), call.stream);
            };
            let place = match *sums {
                Sums::Staged(stage) => stage.place(call),
                Sums::BeforeBias(spec, at, _) => Raw::new(spec, call.scratch.wrapping_add(at)),
            };
            let starts = [
                self.enter(x, call)?.start,
                w.enter(mover, call)?.start,
                place.start,
                Room::workspace(call, *workspace),
            ];
            forward.queue(starts.map(<*mut u8>::cast), call.stream)?;
            match sums {
                Sums::Staged(stage) => stage.leave(mover, call),
                Sums::BeforeBias(.., bias) => {
                    let bias = self.per_channel(bias.enter(mover, call)?);
                    mover.launch(Moving::over(Op::Add, [&y, &place, &bias], None), call.stream)
                }
            }
        }
    }
}
