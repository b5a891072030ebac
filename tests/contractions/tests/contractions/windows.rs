use gearsmith::DType::F32;
use gearsmith::Entry;
use gearsmith_contraction_tests::written;
use gearsmith_test_support::{FLOATS, Layout, cpu, tensors};
use toml::Value;

use crate::call::{Call, Draw, drawn, sizes};
use crate::reference::{Array, Slide, convolve, greatest, pool, relu};

/// An image that a drawn window fits.
struct Image {
    shape: Vec<usize>,
    axes: [Slide; 2],
    is_nhwc: bool,
}

impl Image {
    fn new(draw: &mut Draw, attrs: &Value, channels: usize, least: usize) -> Self {
        let [kernel, strides, dilations] = ["kernel_shape", "strides", "dilations"].map(|name| sizes(&attrs[name]));
        let [down, across] = [0, 1].map(|axis| {
            let ceil_mode =
                attrs.get("ceil_mode").is_some_and(|it| it.as_bool().unwrap()) && attrs.get("pads").is_some();
            let mut slide =
                Slide { taps: kernel[axis], stride: strides[axis], dilation: dilations[axis], pads: [0; 2], ceil_mode };
            let size = slide.span().max(least) + draw.random.usize(..12);
            let same = ((size.div_ceil(slide.stride) - 1) * slide.stride + slide.span()).saturating_sub(size);
            slide.pads = match attrs.get("auto_pad").and_then(Value::as_str) {
                Some("SAME_UPPER") => [same / 2, same - same / 2],
                Some(_) => [same - same / 2, same / 2],
                None => [axis, axis + 2].map(|side| sizes(&attrs["pads"])[side]),
            };
            (size, slide)
        });
        let (batch, is_nhwc) = (draw.random.usize(1..=2), attrs["layout"].as_str() == Some("NHWC"));
        let shape =
            if is_nhwc { vec![batch, down.0, across.0, channels] } else { vec![batch, channels, down.0, across.0] };
        Self { shape, axes: [down.1, across.1], is_nhwc }
    }

    /// Applies a reference for NCHW.
    fn apply(&self, x: &Array, reference: impl Fn(&Array) -> Array) -> Array {
        if self.is_nhwc { reference(&x.permuted(&[0, 3, 1, 2])).permuted(&[0, 2, 3, 1]) } else { reference(x) }
    }
}

fn rounds(prefix: &str, count: usize) -> impl Iterator<Item = (usize, &'static Entry, Value)> {
    let entries = drawn(prefix).into_iter().enumerate().step_by(if cpu::is_quick() { 3 } else { 1 });
    entries.flat_map(move |(index, (entry, table))| {
        Draw::rounds(count).map(move |round| (index + round, entry, table.clone()))
    })
}

#[test]
fn convolutions_with_any_window() {
    let mut draw = Draw::new(11);
    convolutions(&mut draw, "conv", None);
    draw.reached(&["conv_depthwise", "conv_direct", "conv_pointwise", "conv_winograd"]);
}

#[test]
fn convolutions_in_int8_with_a_nan_in_every_third_image() {
    convolutions(&mut Draw::new(15), "rounded_conv", Some(crate::rounded::INT8));
}

fn convolutions(draw: &mut Draw, prefix: &str, bound: Option<f64>) {
    for (round, entry, table) in rounds(prefix, 3) {
        let (dtype, attrs) = (FLOATS[round % 3], &table["attrs"]);
        let w = draw.second(&table, "w", dtype);
        let (filters, channels) = (w.shape()[0], w.shape()[1] * attrs["groups"].as_integer().unwrap() as usize);
        let image = Image::new(draw, attrs, channels, if w.shape()[2..] == [3, 3] { 8 } else { 1 });
        let (x, bias) = (draw.tensor(dtype, &image.shape), draw.random.bool().then(|| draw.tensor(dtype, &[filters])));
        let (weights, biases) =
            (Array::from(&w), bias.as_ref().map(|bias| Array::from(bias).reshaped(&[filters, 1, 1])));
        let operands = if entry.weights().len() == 1 { [Some(x), bias, Some(w)] } else { [Some(x), Some(w), bias] };
        let mut call = Call { bound, ..Call::new(entry, operands) };
        if bound.is_some() && dtype == F32 {
            call.elements(0)[0] = f32::NAN;
        }
        let sums = image.apply(&call.array(0), |x| convolve(x, &weights, image.axes).plus(biases.as_ref()));
        draw.verify(&call, &if attrs["activation"].as_str() == Some("relu") { sums.map(relu) } else { sums });
    }
}

#[test]
fn pooling_with_any_window() {
    let mut draw = Draw::new(12);
    for (round, entry, table) in rounds("pool", 6) {
        let channels = draw.size(80);
        let image = Image::new(&mut draw, &table["attrs"], channels, 1);
        let call = Call::new(entry, [Some(draw.tensor(FLOATS[round % 3], &image.shape))]);
        let fold = |pixels: &[f64], taps: usize| match (table["kind"].as_str(), table["attrs"].get("count_include_pad"))
        {
            (Some("max_pool"), _) => greatest(pixels),
            (_, Some(_)) => pixels.iter().sum::<f64>() / taps as f64,
            (_, None) => pixels.iter().sum::<f64>() / pixels.len() as f64,
        };
        draw.verify(&call, &image.apply(&call.array(0), |x| pool(x, image.axes, fold)));
    }
}

#[test]
fn images_of_several_bands() {
    let mut draw = Draw::new(13);
    let shapes: [[&[usize]; 2]; 3] =
        [[&[1, 3, 70, 300], &[5, 3, 3, 3]], [&[1, 32, 37, 26], &[33, 32, 3, 3]], [&[1, 32, 3, 210], &[32, 32, 3, 3]]];
    for shapes in &shapes[..if cpu::is_quick() { 1 } else { 3 }] {
        let call = draw.floats(&written::conv::ENTRY, shapes);
        draw.verify(&call, &convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1)));
    }
    let call = draw.floats(&written::conv_in_groups::ENTRY, &[&[2, 2, 90, 70], &[2, 1, 2, 3]]);
    let axes = [2, 3].map(|taps| Slide { dilation: 2, ..Slide::plain(taps, 1, 0)[0] });
    draw.verify(&call, &convolve(&call.array(0), &call.array(1), axes));
}

#[test]
fn what_is_not_finite_reaches_only_its_own_windows() {
    let mut draw = Draw::new(14);
    for value in [f32::NAN, f32::INFINITY] {
        let mut call = draw.floats(&written::conv::ENTRY, &[&[2, 32, 12, 12], &[32, 32, 3, 3]]);
        call.elements(0)[5 * 12 + 6] = value;
        draw.verify(&call, &convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1)));
    }
    draw.reached(&["conv_winograd"]);
}

/// The transforms of pixels that share a large mean cancel.
#[test]
fn winograd_stays_within_the_bound_on_deep_and_on_flat_images() {
    let mut draw = Draw::new(15);
    for (channels, mean) in [(640, 0.0), (64, 100.0)].into_iter().skip(cpu::is_quick().into()) {
        let mut call = draw.floats(&written::conv::ENTRY, &[&[1, channels, 12, 12], &[32, channels, 3, 3]]);
        call.elements(0).iter_mut().for_each(|pixel| *pixel += mean - 0.1);
        call.elements(1).iter_mut().for_each(|weight| *weight -= 0.1);
        draw.verify(&call, &convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1)));
    }
}

#[test]
fn gears_by_batch_and_by_image_size() {
    let mut draw = Draw::new(16);
    for (batch, gear) in [(1, Some(1)), (3, Some(2)), (2, None), (0, None)] {
        let call = draw.floats(&written::geared_conv::ENTRY, &[&[batch, 8, 9, 9], &[20, 8, 3, 3]]);
        draw.verify(&call, &convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1)));
        assert_eq!(call.plan(cpu::best()).unwrap().key().gear(), gear);
    }
    for (size, gear) in [([7, 7], Some(1)), ([3, 9], Some(2)), ([4, 1], None)] {
        let call = draw.floats(&written::global_mean::ENTRY, &[&[1, size[0], size[1], 5]]);
        let image = Image { shape: Vec::new(), axes: size.map(|taps| Slide::plain(taps, 1, 0)[0]), is_nhwc: true };
        let mean = |pixels: &[f64], taps| pixels.iter().sum::<f64>() / taps as f64;
        draw.verify(&call, &image.apply(&call.array(0), |x| pool(x, image.axes, mean)));
        assert_eq!(call.plan(cpu::best()).unwrap().key().gear(), gear);
    }
}

#[test]
fn the_greatest_of_a_plane_may_be_nan() {
    let x =
        tensors::from_fn(F32, &[2, 3, 5, 7], |index| if index == 40 { f32::NAN } else { (index as f32).sin() - 2.0 });
    let call = Call::new(&written::global_max::ENTRY, [Some(x)]);
    let axes = [5, 7].map(|taps| Slide::plain(taps, 1, 0)[0]);
    Draw::new(17).verify(&call, &pool(&call.array(0), axes, |pixels, _| greatest(pixels)));
}

#[test]
fn an_image_of_only_padding_or_without_channels_gives_zeros() {
    let mut draw = Draw::new(18);
    for shapes in [[&[1, 2, 0, 4][..], &[3, 2, 1, 2]], [&[1, 2, 3, 0], &[3, 2, 2, 2]], [&[1, 0, 3, 3], &[3, 0, 3, 3]]] {
        let call = draw.floats(&written::conv::ENTRY, &shapes);
        let [height, width] = [2, 3].map(|dim| shapes[0][dim] + 3 - shapes[1][dim]);
        draw.verify(&call, &Array::from_fn(&[1, 3, height, width], |_| 0.0));
    }
}

/// With only a central tap, no output of some tiles shows the pixel that spoils them.
#[test]
fn a_large_pixel_reaches_only_its_own_windows() {
    let mut draw = Draw::new(19);
    for (place, is_masked) in [(5, false), (8, false), (4, true), (7, true)] {
        let mut call = draw.floats(&written::conv::ENTRY, &[&[1, 16, 16, 16], &[20, 16, 3, 3]]);
        (0..16).for_each(|channel| call.elements(0)[channel * 256 + place * 17] = 1e9);
        let masked = call.elements(1).iter_mut().enumerate().filter(|(at, _)| is_masked && at % 9 != 4);
        masked.for_each(|(_, weight)| *weight = 0.0);
        let expected = convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1));
        draw.verify(&call, &expected);
        for sessions in cpu::instruction_sets() {
            let ours = tensors::values(&call.run(&sessions.threaded, &mut || Layout::Aligned).0);
            let small = ours.iter().zip(&expected.data).filter(|(_, expected)| expected.abs() < 1e3);
            assert!(
                small.clone().count() > 4000 && small.clone().all(|(ours, expected)| (ours - expected).abs() < 1e-3)
            );
        }
    }
    draw.reached(&["conv_winograd"]);
}

#[test]
fn a_mean_that_is_a_whole_number_is_exact() {
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..20 {
        let mut pixels: Vec<f32> = (0..49).map(|_| random.u8(..).into()).collect();
        pixels[0] += 49.0 * 200.0 - pixels.iter().sum::<f32>();
        let call =
            Call::new(&written::global_mean::ENTRY, [Some(tensors::from_fn(F32, &[1, 7, 7, 5], |at| pixels[at / 5]))]);
        assert_eq!(tensors::values(&call.result()), [200.0; 5]);
    }
}
