//! Convolution and pooling: a window that slides over an image, with the attributes of ONNX.

use super::{Packing, Stripes, WeightFormat};
use crate::DimOp::{Add, Div, Min, Mul, Sub};
use crate::{Dim, Dims, Listed, Operand};

/// Each pair is for the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub padding: Padding,
    /// Whether a last window may reach past the padding.
    pub ceil_mode: bool,
    /// Whether the dims of an image are NHWC, not NCHW.
    pub channels_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// Top, left, bottom, right.
    Explicit([usize; 4]),
    /// As much as leaves one output per stride, with any odd one at the end.
    SameUpper,
    /// The same with the odd one at the start.
    SameLower,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Convolution {
    pub window: Window,
    pub groups: usize,
    /// The size that the weights are said to have.
    pub kernel: Option<[usize; 2]>,
    /// Whether it must add up the products as they are written, which is exact for small integers.
    pub direct: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pooling {
    pub window: Window,
    pub kernel: [usize; 2],
    pub statistic: Statistic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Max,
    /// Over the pixels of the image.
    Mean,
    /// Over those of the image and its padding.
    PaddedMean,
}

impl Window {
    /// Whether a pad is as large as a window of this kernel, so that some windows would see no pixel.
    pub fn pads_cover(&self, kernel: [usize; 2]) -> bool {
        let covers = |(side, pad): (usize, usize)| pad >= self.span(side % 2, kernel[side % 2]);
        matches!(self.padding, Padding::Explicit(pads) if pads.into_iter().enumerate().any(covers))
    }

    /// The shape or the strides of an image, in the order NCHW.
    pub fn image<T: Clone>(&self, dims: &[T]) -> [T; 4] {
        if self.channels_last { [0, 3, 1, 2] } else { [0, 1, 2, 3] }.map(|dim| dims[dim].clone())
    }

    /// How many pixels a window covers along an axis, gaps included.
    pub fn span(&self, axis: usize, kernel: usize) -> usize {
        kernel.saturating_sub(1).saturating_mul(self.dilations[axis]).saturating_add(1)
    }

    /// The padding before and after an axis.
    pub fn pads(&self, axis: usize, input: usize, kernel: usize) -> [usize; 2] {
        let stride = self.strides[axis];
        let last = input.div_ceil(stride).saturating_sub(1) * stride;
        let total = last.saturating_add(self.span(axis, kernel)).saturating_sub(input);
        match self.padding {
            Padding::Explicit(pads) => [pads[axis], pads[axis + 2]],
            Padding::SameUpper => [total / 2, total.div_ceil(2)],
            Padding::SameLower => [total.div_ceil(2), total / 2],
        }
    }

    fn infer<D: Dim>(&self, x: &Operand<'_, D>, channels: D, kernel: [D; 2]) -> Result<Dims<D>, String> {
        let [batch, _, height, width] = self.image(x.shape);
        let (height, width) = (self.output(x, 0, &height, &kernel[0])?, self.output(x, 1, &width, &kernel[1])?);
        let dims = if self.channels_last { [batch, height, width, channels] } else { [batch, channels, height, width] };
        Ok(dims.into_iter().collect())
    }

    fn output<D: Dim>(&self, x: &Operand<'_, D>, axis: usize, input: &D, kernel: &D) -> Result<D, String> {
        let (stride, name) = (self.strides[axis], ["height", "width"][axis]);
        let with = |dim: &D, op, number| dim.apply(op, &D::constant(number));
        let starts_within = |before: usize| with(&with(input, Add, before + stride - 1), Div, stride);
        if kernel.known() == Some(0) {
            return Err(format!("the window has a {name} of 0"));
        }
        let Padding::Explicit(pads) = self.padding else { return Ok(starts_within(0)) };
        let padding = pads[axis] + pads[axis + 2];
        let span = with(&with(&with(kernel, Sub, 1), Mul, self.dilations[axis]), Add, 1);
        let overhang = if self.ceil_mode { stride - 1 } else { 0 };
        if span.known().zip(input.known()).is_some_and(|(span, input)| span > input + padding + overhang) {
            let (x, padded) = (x.name, with(input, Add, padding));
            return Err(format!(
                "the window is larger than `{x}`: its {name} is {span}, but {padded} with the padding"
            ));
        }
        let slack = padding + stride + overhang;
        let room = match span.known() {
            // So that a window which keeps the size is seen to.
            Some(span) if span <= slack => with(input, Add, slack - span),
            _ => with(input, Add, slack).apply(Sub, &span),
        };
        let windows = with(&room, Div, stride);
        Ok(if self.ceil_mode { windows.apply(Min, &starts_within(pads[axis])) } else { windows })
    }

    fn channels<D: Dim>(&self, x: &Operand<'_, D>) -> Result<D, String> {
        x.check_rank(4, if self.channels_last { "[N, H, W, C]" } else { "[N, C, H, W]" })?;
        Ok(self.image(x.shape)[1].clone())
    }
}

impl Convolution {
    /// Whether, with weights of this shape, each output channel sees only the input channel of its own number.
    pub fn is_depthwise(&self, weights: &[usize]) -> bool {
        weights[1] == 1 && weights[0] == self.groups && self.groups > 1
    }

    /// Whether the path `Winograd` is right for it, however slow.
    pub(crate) fn may_use_winograd(&self, weights: &[usize], output: &[usize]) -> bool {
        let (window, [_, _, height, width]) = (&self.window, self.window.image(output));
        let is_plain = ([weights[2], weights[3]], window.strides, window.dilations) == ([3; 2], [1; 2], [1; 2]);
        is_plain && !self.direct && weights[1] >= 8 && height.min(width) >= 3
    }

    pub(super) fn infer<D: Dim>(&self, inputs: &[Operand<'_, D>]) -> Result<Dims<D>, String> {
        let (x, w, groups) = (&inputs[0], &inputs[1], self.groups);
        let channels = self.window.channels(x)?;
        w.check_rank(4, "[filters, channels / groups, height, width]")?;
        for (count, what, name) in [(&channels, "channels", x.name), (&w.shape[0], "filters", w.name)] {
            if count.known().is_some_and(|count| count % groups != 0) {
                return Err(format!("`groups` is {groups}, which does not divide the {count} {what} of `{name}`"));
            }
        }
        let (each, kernel) = (channels.apply(Div, &D::constant(groups)), [w.shape[2].clone(), w.shape[3].clone()]);
        if each.differs(&w.shape[1]) {
            let grouped = if groups > 1 { format!(" in each of {groups} groups") } else { String::new() };
            let (has, takes) = (format!("`{}` has {each} channels{grouped}", x.name), &w.shape[1]);
            return Err(format!("{has}, but `{}` {} takes {takes}", w.name, Listed(w.shape)));
        }
        if let Some(said) = self.kernel.filter(|said| (0..2).any(|axis| kernel[axis].differs(&D::constant(said[axis]))))
        {
            return Err(format!("`kernel_shape` is {}, but `{}` has shape {}", Listed(&said), w.name, Listed(w.shape)));
        }
        if let Some(bias) = inputs.get(2).filter(|bias| !matches!(bias.shape, [count] if !count.differs(&w.shape[0]))) {
            let (name, given) = (bias.name, Listed(bias.shape));
            return Err(format!("`{name}` has shape {given}, but `{}` has {} filters", w.name, w.shape[0]));
        }
        self.window.infer(x, w.shape[0].clone(), kernel)
    }

    /// Without gaps, a line of the window is one run of terms in an image whose channels lie innermost.
    pub(super) fn stripes(&self, weights: &[usize], format: WeightFormat) -> Stripes {
        match self.window.dilations[1] {
            1 => Stripes::of_windows(format, weights[2], weights[3] * weights[1]),
            _ => Stripes::of_windows(format, weights[2] * weights[3], weights[1]),
        }
    }

    /// A depthwise convolution has its channels along the lanes, and so is one group.
    pub(super) fn packing(&self, shape: &[usize], strides: &[isize], format: Option<WeightFormat>) -> Option<Packing> {
        let &[filters, _, _, _] = shape else { return None };
        let groups = if self.is_depthwise(shape) { 1 } else { self.groups };
        let (each, depth) = (filters / groups, [2, 3, 1].map(|dim| (shape[dim], strides[dim])));
        let stripes = format.map(|format| self.stripes(shape, format));
        Some(Packing::in_panels([(groups, each as isize * strides[0])], (each, strides[0]), depth, stripes))
    }
}

impl Pooling {
    pub(super) fn infer<D: Dim>(&self, x: &Operand<'_, D>) -> Result<Dims<D>, String> {
        self.window.infer(x, self.window.channels(x)?, self.kernel.map(D::constant))
    }
}
