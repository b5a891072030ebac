//! Models that take camera bytes, against a plain reference.

use fastrand::Rng;
use gearsmith::PixelFormat::{Bgr, Bgrx, Grey, Nv12, Nv21, Rgb, Rgbx, Xbgr, Xrgb};
use gearsmith::{DType, Entry, ErrorKind, ImageSettings, Input, Tensor};
use gearsmith_model_tests::models::*;
use gearsmith_test_onnx::{Array, Model};
use gearsmith_test_support::{Buffer, Layout, cpu};

use crate::numbers::{bits, call, error, plan, try_call};
use crate::{Folder, array, assert_has, sessions};

const STEM: &str = include_str!("../../specs/stem.txt");

/// One channel of a source pixel, after the colour matrix.
fn colour(bytes: &[u8], settings: &ImageSettings, [y, x]: [usize; 2], channel: usize) -> f64 {
    let [height, width] = settings.size.map(|side| side as usize);
    let (at, pair) = (y * width + x, (height + y / 2) * width + x / 2 * 2);
    let places = match settings.format {
        Grey => [at; 3],
        Rgb => [0, 1, 2].map(|byte| 3 * at + byte),
        Bgr => [2, 1, 0].map(|byte| 3 * at + byte),
        Rgbx => [0, 1, 2].map(|byte| 4 * at + byte),
        Bgrx => [2, 1, 0].map(|byte| 4 * at + byte),
        Xrgb => [1, 2, 3].map(|byte| 4 * at + byte),
        Xbgr => [3, 2, 1].map(|byte| 4 * at + byte),
        Nv12 => [at, pair, pair + 1],
        _ => [at, pair + 1, pair],
    };
    let term = |j: usize| {
        i32::from(settings.matrix[channel][j]) * (i32::from(bytes[places[j]]) - i32::from(settings.input_bias[j]))
    };
    ((((0..3).map(term).sum::<i32>() + 128) >> 8) + i32::from(settings.output_bias[channel])).clamp(0, 255).into()
}

/// In NCHW.
fn reference(bytes: &Tensor, settings: &[ImageSettings], size: [usize; 2]) -> Array {
    let (images, all) = (bytes.shape()[0], bytes.as_slice::<u8>().unwrap());
    Array::from_fn(&[images, 3, size[0], size[1]], |at| {
        let (bytes, own) = (&all[at[0] * all.len() / images..], &settings[at[0] % settings.len()]);
        let taps = |axis: usize| {
            let [before, after, first, count] =
                [own.padding[axis], own.padding[2 + axis], own.crop[axis], own.crop[2 + axis]].map(f64::from);
            let (inside, place) = (size[axis] as f64 - before - after, at[2 + axis] as f64 - before);
            let count = if count == 0.0 { f64::from(own.size[axis]) - first } else { count };
            let centre = first + ((place + 0.5) * count / inside - 0.5).clamp(0.0, count - 1.0);
            (0.0..inside)
                .contains(&place)
                .then_some([(centre.floor(), 1.0 - centre.fract()), (centre.ceil(), centre.fract())])
        };
        let Some((lines, pixels)) = taps(0).zip(taps(1)) else { return own.padding_value.into() };
        let shares = lines
            .into_iter()
            .flat_map(|(y, a)| pixels.map(|(x, b)| a * b * colour(bytes, own, [y as usize, x as usize], at[1])));
        (shares.sum::<f64>() - f64::from(own.mean[at[1]])) * f64::from(own.scale[at[1]])
    })
}

fn noise(random: &mut Rng, shape: &[usize]) -> Tensor {
    Tensor::from_slice(&Vec::from_iter((0..shape.iter().product()).map(|_| random.u8(..))), shape).unwrap()
}

/// Without `resizes` it has only the integer steps, and padding.
fn drawn(random: &mut Rng, result: [usize; 2], resizes: bool) -> ImageSettings {
    let format = random.choice([Grey, Rgb, Bgr, Rgbx, Bgrx, Xrgb, Xbgr, Nv12, Nv21]).unwrap();
    let mut settings = ImageSettings { padding_value: -2.5, ..ImageSettings::new(format, 0, 0) };
    for (axis, side) in result.map(|side| side as u32).into_iter().enumerate() {
        let [before, after] = [(); 2].map(|()| random.u32(..side.div_ceil(3)));
        let (first, count) = (random.u32(..4), if resizes { random.u32(1..=2 * side) } else { side - before - after });
        (settings.padding[axis], settings.padding[2 + axis]) = (before, after);
        (settings.crop[axis], settings.crop[2 + axis]) = (first, count);
        settings.size[axis] = (first + count + random.u32(..3)).next_multiple_of(2);
    }
    if let most @ 1.. = random.choice([0, 300, i16::MAX]).unwrap() {
        settings.matrix = [(); 3].map(|()| [(); 3].map(|()| random.i16(-most..=most)));
        [settings.input_bias, settings.output_bias] = [(); 2].map(|()| [(); 3].map(|()| random.u8(..)));
    }
    if resizes {
        [settings.mean, settings.scale] = [255.0, 0.02].map(|most| [(); 3].map(|()| random.f32() * most));
    }
    settings
}

fn per_call(random: &mut Rng, settings: &[ImageSettings], [height, width]: [usize; 2]) -> [Tensor; 3] {
    let most = settings.iter().map(|own| 4 * own.size[0] * own.size[1]).max().unwrap() as usize;
    let rows = Vec::from_iter(settings.iter().flat_map(ImageSettings::to_bytes));
    [
        noise(random, &[settings.len(), most]),
        Tensor::from_slice(&rows, [settings.len(), ImageSettings::BYTES]).unwrap(),
        Tensor::zeros(DType::U8, [0, height, width]).unwrap(),
    ]
}

#[test]
fn each_image_follows_its_own_settings() {
    let mut random = Rng::with_seed(1);
    for round in 0..40 {
        let (size, resizes) =
            ([random.usize(1..12), random.usize(1..if round < 32 { 40 } else { 700 })], round % 2 == 1);
        let settings = Vec::from_iter((0..1 + round % 3).map(|_| drawn(&mut random, size, resizes)));
        let inputs = per_call(&mut random, &settings, size);
        let expected = reference(&inputs[0], &settings, size);
        for session in sessions() {
            let ours = &call(&shown::ENTRY, session, &inputs)[0];
            assert!(error(ours, &expected) <= if resizes { 1e-6 } else { 0.0 }, "{settings:?} on {session:?}");
        }
    }
}

#[test]
fn settings_that_leave_the_image_are_an_error() {
    let sound = ImageSettings::new(Nv12, 4, 6);
    for (settings, message) in [
        (ImageSettings { crop: [0, 2, 0, 5], ..sound }, "the crop reaches to 7, but the width is 6"),
        (ImageSettings { crop: [u32::MAX, 0, 2, 0], ..sound }, "the crop reaches to 4294967297, but the height is 4"),
        (ImageSettings { padding: [1, 0, 2, 0], ..sound }, "the padding leaves nothing of the model's height of 3"),
        (ImageSettings { size: [3, 6], ..sound }, "it has 3×6 pixels, but nv12 has an even height and width"),
        (ImageSettings { size: [40, 6], ..sound }, "40×6 pixels of nv12 take 360 bytes, but it has 96"),
    ] {
        let mut inputs = per_call(&mut Rng::with_seed(2), &[sound, settings], [3, 5]);
        inputs[0] = Tensor::zeros(DType::U8, [2, 96]).unwrap();
        assert_has(&try_call(&shown::ENTRY, cpu::best(), &inputs).unwrap_err().to_string(), &["image 1: ", message]);
        sessions()
            .for_each(|it| assert_eq!(try_call(&shown::ENTRY, it, &inputs).unwrap_err().kind(), ErrorKind::Index));
    }
}

#[test]
fn image_gears_are_the_sizes_of_the_source() {
    for (size @ [height, width], gear) in [([4, 6], Some(1)), ([10, 18], Some(2)), ([2, 2], None)] {
        let settings = ImageSettings {
            matrix: [[298, 516, 0], [298, -100, -208], [298, 0, 409]],
            mean: [104.0, 117.0, 123.5],
            scale: [0.5, 1.0, 1.0],
            ..ImageSettings::new(Nv21, height as u32, width as u32)
        };
        let inputs = [noise(&mut Rng::with_seed(3), &[1, height * 3 / 2, width, 1])];
        assert_eq!(plan(&camera::ENTRY, cpu::best(), &inputs).key().gear(), gear);
        for session in sessions() {
            assert_eq!(array(&call(&camera::ENTRY, session, &inputs)[0]), reference(&inputs[0], &[settings], size));
        }
    }
}

/// Of a model that stores no image of floats: its first convolution makes its own pixels, or reads bytes.
#[track_caller]
fn check(entry: &'static Entry, model: &str, shape: &[usize], settings: ImageSettings, bound: f64) {
    let inputs = [noise(&mut Rng::with_seed(4), shape)];
    let expected = &Model::parse(model).evaluate(&[reference(&inputs[0], &[settings], [20, 300])])["y"];
    sessions().for_each(|it| assert!(error(&call(entry, it, &inputs)[0], expected) <= bound, "on {it:?}"));
    let (plan, plain) = (plan(entry, cpu::best(), &inputs), bits(&call(entry, cpu::best(), &inputs)));
    let first = &plan.costs()[0];
    assert!(first.kernel == "pixels" && (first.operations > 0 || first.bytes == 2 * shape[0] * 20 * 300 * 3));
    for layout in &Layout::STRIDED {
        let buffer = Buffer::input(&inputs[0], layout);
        assert_eq!(bits(&plan.call(&mut [Input::from(buffer.view())][..]).unwrap()), plain);
    }
}

#[test]
fn the_first_convolution_reads_the_bytes() {
    let framed = ImageSettings {
        crop: [3, 7, 17, 295],
        padding: [1, 4, 2, 1],
        padding_value: -1.5,
        matrix: [[66, 129, 25], [-38, -74, 112], [112, -94, -18]],
        output_bias: [16, 128, 128],
        ..ImageSettings::new(Xrgb, 24, 320)
    };
    check(&framed::ENTRY, STEM, &[3, 24, 320, 4], framed, 1e-5);
    for (images, height, width) in [(2, 90, 160), (1, 8, 1000)] {
        let resized = ImageSettings {
            matrix: [[298, 541, 0], [298, -55, -136], [298, 0, 459]],
            mean: [127.5; 3],
            scale: [64.0, 32.0, 16.0].map(f32::recip),
            ..ImageSettings::new(Nv12, height as u32, width as u32)
        };
        check(&resized::ENTRY, STEM, &[images, height * 3 / 2, width, 1], resized, 1e-5);
    }
    let bytes = ImageSettings { mean: [120.25; 3], scale: [1.0 / 32.0; 3], ..ImageSettings::new(Bgr, 20, 300) };
    check(&byte_stem::ENTRY, include_str!("../../specs/byte_stem.txt"), &[2, 20, 300, 3], bytes, 0.0);
}

#[test]
fn a_config_reads_as_people_save_it() {
    let (folder, clean) = (Folder::new(STEM), include_str!("../../specs/framed.cfg"));
    let explain = |config: &[u8]| folder.write("a.cfg", config).builder("insert_op_conf = 'a.cfg'").snapshot().unwrap();
    let utf16 = Vec::from_iter(format!("\u{FEFF}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [
        format!("\u{FEFF}{}", clean.replace('\n', "\r\n")).as_bytes(),
        clean.replace('\n', " # 裁剪\n\t").replace(": ", " :\t").replace("true", "True").as_bytes(),
        clean.replace("aipp_op {", "aipp_op:\n<").replace('}', ">;").replace("-1.5", "-1.5f").as_bytes(),
        clean.replace(": ", "：").as_bytes(),
        &[b"# \xB2\xC3\xBC\xF4\n", clean.as_bytes()].concat(),
        &utf16,
    ] {
        assert_eq!(explain(saved), explain(clean.as_bytes()));
    }
    folder.write("a.cfg", clean.replace(": ", "："));
    assert_has(&folder.warnings("insert_op_conf = 'a.cfg'"), &["`：`, which is not ASCII", "a.cfg:2:14"]);
}

#[test]
fn a_fault_in_the_settings_is_named_at_its_place() {
    let folder = Folder::new(STEM);
    let block = |keys: &str| format!("aipp_op {{ aipp_mode: static input_format: RGB888_U8\n{keys} }}");
    for (config, message) in [
        (block("") + "\njunk", "`junk` is followed by neither `:` nor `{`"),
        (block("crop: true crop: false"), "`crop` is"),
        (block("mean_chn_0: 1.5"), "a whole number from 0 to 255"),
        (block("csc_swich: true"), "did you mean `csc_switch`?"),
        (block("src_image_size_w: 64"), "has a width of 300, but its preprocessing gives 64"),
        (block("crop: true load_start_pos_h: 4"), "the crop reaches to 24, but the height is 20"),
        (block("related_input_rank: 1"), "there is no input 1"),
        (block("").repeat(2), "has its preprocessing already"),
        (block("").replace("RGB888", "YUYV"), "`YUV420SP_U8`"),
        (block("").replace("static", "dynamic"), "this block needs `max_src_image_size`"),
        (block("").replace('}', ""), "this is never closed with `}`"),
        ("# nothing".into(), "has no `aipp_op"),
    ] {
        assert_has(&folder.write("a.cfg", config).error("insert_op_conf = 'a.cfg'"), &[message, "a.cfg:"]);
    }
    for (keys, message) in [
        ("image = { format = 'nv13' }", "did you mean `nv12`?"),
        ("image = { mean = 1 }", "nothing says what the bytes of `image` are"),
        ("image = { format = 'rgb', std = 0 }", "`std` must be a number other than 0"),
        ("image = { format = 'rgb', crop = [1, 2] }", "`crop` must be [top, left, height, width]"),
        ("image = { format = 'nv12', size = [9, 8], resize = true }", "NV12 has an even height and width"),
        ("image = { per_call = true, mean = 1 }", "`mean`"),
        ("picture = { format = 'rgb' }", "there is no input `picture`"),
    ] {
        assert_has(&folder.error(&format!("images.{keys}")), &[message, "spec.toml:3"]);
    }
}
