//! Compiles the test specs. Attributes and the shapes of weights are fixed at build time, so they are drawn here.

#[path = "../cuda/build_spec.rs"]
mod build_spec;

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use build_spec::write;
use fastrand::Rng;

const DTYPES: &str = "dtypes = ['f32', 'f16', 'bf16']";

fn main() -> Result<(), Box<dyn Error>> {
    let (out, mut random, mut drawn) =
        (PathBuf::from(env::var("OUT_DIR")?), Rng::with_seed(6), String::from("options.cuda_arch = 'sm_90'\n[op]\n"));
    for index in 0..40 {
        writeln!(drawn, "conv{index} = {{ kind = 'conv2d', {DTYPES}, {} }}", convolution(&mut random, index))?;
    }
    for index in 0..16 {
        writeln!(drawn, "pool{index} = {{ {DTYPES}, inputs.x = 'any', {} }}", pooling(&mut random, index))?;
        writeln!(drawn, "matmul{index} = {{ kind = 'matmul', {DTYPES}, {} }}", product(&mut random, index))?;
    }
    let precisions = [
        "quantize = 'int8'",
        "precision_mode = 'enforce_fp16'",
        "quantize = 'int4'",
        "quantize = 'int8', group_size = 16",
    ];
    for index in 0..8 {
        let (depth, columns, transposed) = (random.usize(32..=900), random.usize(48..=100), random.bool());
        let shape = [&[2][..index / 6], &if transposed { [columns, depth] } else { [depth, columns] }].concat();
        let inputs = format!("inputs.a = [2, 'm', {depth}], inputs.bias.optional = true, weights.b.shape = {shape:?}");
        let precision = precisions[index % 4];
        writeln!(
            drawn,
            "rounded_matmul{index} = {{ kind = 'matmul', {inputs}, attrs.transpose_b = {transposed}, {precision} }}"
        )?;
    }
    for index in [5, 2, 3, 10, 17, 15] {
        writeln!(
            drawn,
            "rounded_conv{index} = {{ kind = 'conv2d', {DTYPES}, {}, quantize = 'int8' }}",
            convolution(&mut random, index)
        )?;
    }
    write(&out.join("drawn.toml"), drawn)?;
    write_sparse(&out)?;

    for (name, shape) in [("w", [40, 21]), ("filters", [6, 2 * 3 * 3]), ("gamma", [1, 21]), ("wide", [40, 50])] {
        let dims = if name == "filters" { "(6, 2, 3, 3)".into() } else { format!("({}, {})", shape[0], shape[1]) };
        write(&out.join(format!("{name}.npy")), npy(&dims, (0..shape[0] * shape[1]).map(sine)))?;
    }
    let stored = fs::read_to_string("specs/stored.toml")?;
    println!("cargo::rerun-if-changed=specs/stored.toml");
    write(&out.join("embedded.toml"), &stored)?;
    write(&out.join("external.toml"), format!("{stored}external_weight = true\nprecision_mode = 'enforce_fp16'"))?;

    gearsmith_codegen::Builder::new("specs/formats.toml").build_script()?;
    write(&out.join("halves.toml"), fs::read("../formats/v1_halves/halves.toml")?)?;
    gearsmith_codegen::Builder::new(out.join("halves.toml")).build_script()?;
    let made = ["drawn", "embedded", "external", "sparse"].map(|name| out.join(format!("{name}.toml")));
    build_spec::build(&[&["specs/written.toml".into()], &made[..]].concat())
}

/// Pairs of entries for the same 2:4 weights, of which only the first is stored so. Their file is compressed.
fn write_sparse(out: &Path) -> Result<(), Box<dyn Error>> {
    let (mut spec, mut random) =
        (String::from("options = { cuda_arch = 'sm_90', enable_compress_weight = true }\n[op]\n"), Rng::with_seed(7));
    let (product, convolution) = (
        "kind = 'matmul', inputs.a = 'any', attrs.transpose_b = true, weights.b",
        "kind = 'conv2d', inputs.x = 'any', weights.w",
    );
    let (floats, int8, int16) = ("none", "int8", "enforce_fp16");
    let cases: [(_, &[usize], _); 7] = [
        (product, &[70, 260], floats),
        (product, &[17, 6], floats),
        (product, &[70, 260], int8),
        (product, &[50, 34], int8),
        (product, &[70, 260], int16),
        (convolution, &[20, 12, 2, 3], floats),
        (convolution, &[20, 12, 2, 3], int8),
    ];
    for (index, (keys, shape, precision)) in cases.into_iter().enumerate() {
        let (taps, terms): (usize, _) = (shape[2..].iter().product(), shape[1]);
        // Each four terms keep two, or fewer.
        let kept =
            Vec::from_iter((0..shape[0] * terms * taps).map(|_| [0, 1, 3, 5, 6, 8, 9, 10, 12][random.usize(..9)]));
        let values = (0..kept.len())
            .map(|at| sine(at) * f32::from(1u8 & kept[at - at / taps % terms % 4 * taps] >> (at / taps % terms % 4)));
        write(
            &out.join(format!("sparse{index}.npy")),
            npy(&format!("{shape:?}").replace('[', "(").replace(']', ")"), values),
        )?;
        let key = if precision == int16 { "precision_mode" } else { "quantize" };
        for (name, is_on) in [("sparse", true), ("dense", false)] {
            writeln!(
                spec,
                "{name}{index} = {{ {keys} = 'sparse{index}.npy', {key} = '{precision}', sparsity = {is_on} }}"
            )?;
        }
    }
    Ok(write(&out.join("sparse.toml"), spec)?)
}

fn sine(index: usize) -> f32 {
    (index as f64).sin() as f32
}

fn npy(shape: &str, values: impl Iterator<Item = f32>) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}"));
    b"\x93NUMPY\x01\x00\x76\x00"
        .iter()
        .copied()
        .chain(header.bytes())
        .chain(values.flat_map(f32::to_le_bytes))
        .collect()
}

/// The second operand: an input, or a weight in one of the dtypes.
fn second(name: &str, shape: &[usize], index: usize) -> String {
    match index % 4 {
        0 => format!("inputs.{name} = {shape:?}"),
        dtype => format!("weights.{name} = {{ shape = {shape:?}, dtype = '{}' }}", ["f32", "f16", "bf16"][dtype - 1]),
    }
}

fn window(random: &mut Rng, kernel: [usize; 2], is_plain: bool, most_padding: impl Fn(usize) -> usize) -> String {
    let mut pair = |most: usize| [(); 2].map(|()| if is_plain { 1 } else { random.usize(1..=most) });
    let (strides, dilations, layout) = (pair(3), pair(2), ["NCHW", "NHWC"][random.usize(..2)]);
    let padding = match random.usize(..6) {
        0 => "auto_pad = 'SAME_UPPER'".into(),
        1 => "auto_pad = 'SAME_LOWER'".into(),
        2 => "pads = [0, 0, 0, 0]".into(),
        _ => format!("pads = {:?}", [0, 1, 0, 1].map(|axis| random.usize(..=most_padding(kernel[axis])))),
    };
    format!(
        "kernel_shape = {kernel:?}, strides = {strides:?}, dilations = {dilations:?}, layout = '{layout}', {padding}"
    )
}

/// Five kinds in turn: any, depthwise, 1×1, wide enough for Winograd, and with the three channels of a picture.
fn convolution(random: &mut Rng, index: usize) -> String {
    let any = [random.usize(1..=4), random.usize(1..=5)];
    let (groups, channels, filters, kernel) = match index % 5 {
        0 => (random.usize(1..=3), random.usize(1..=60), random.usize(1..=40), any),
        1 => (random.usize(2..=70), 1, 1, if index.is_multiple_of(2) { [3, 3] } else { any }),
        2 => (random.usize(1..=2), random.usize(1..=500), random.usize(1..=80), [1, 1]),
        3 => (1 + index / 30, random.usize(32..=72), random.usize(32..=72), [3, 3]),
        _ => (1, 3, 16 * random.usize(1..=4), [7, 7]),
    };
    let window = window(random, kernel, index % 5 == 3, |taps| if taps == 1 { index % 3 / 2 } else { taps });
    let activation = ["none", "relu"][index / 5 % 2];
    let w = second("w", &[groups * filters, channels, kernel[0], kernel[1]], index);
    format!(
        "inputs.x = 'any', inputs.bias.optional = true, {w}, attrs = {{ {window}, groups = {groups}, activation = '{activation}' }}"
    )
}

fn pooling(random: &mut Rng, index: usize) -> String {
    let kernel = [random.usize(1..=4), random.usize(2..=5)];
    let (window, ceil_mode) = (window(random, kernel, false, |taps| taps / 2), random.bool());
    let (kind, more) =
        [("max_pool", ""), ("average_pool", ""), ("average_pool", ", count_include_pad = true")][index % 3];
    format!("kind = '{kind}', attrs = {{ {window}, ceil_mode = {ceil_mode}{more} }}")
}

fn product(random: &mut Rng, index: usize) -> String {
    let (depth, columns, transposed) = (random.usize(1..=900), random.usize(1..=200), random.bool());
    let shape =
        [&[2][..usize::from(index > 12)], &if transposed { [columns, depth] } else { [depth, columns] }].concat();
    let b = second("b", &shape, index);
    format!("inputs.a = [2, 'm', {depth}], gears.m = [1, 4, 77], {b}, attrs.transpose_b = {transposed}")
}
