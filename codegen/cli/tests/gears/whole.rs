//! Whole command lines and configs, with the numbers of inputs, the sizes and the slips of those that deploy models.

use serde_json::{Value, json};

use crate::{config, flags};

fn gears<T, const N: usize>(values: [T; N], gear: impl Fn(T) -> Value) -> Value {
    json!({"gears": values.map(gear).to_vec()})
}

#[test]
fn a_gears_values_go_to_the_open_dims_in_written_order() {
    let speech =
        |[a, b, c, d]: [u32; 4]| json!({"pcm": [1, a, 64], "rate": [1], "keep": [1, b, c], "at": [d], "top": [5]});
    flags("--input_shape=pcm:1,-1,64;rate:1;keep:1,-1,-1;at:-1;top:5 --input_format=ND")
        .and("--dynamic_dims=900,7,225,50625;300,7,75,5625;48000,9,75,1;")
        .gives(gears([[900, 7, 225, 50625], [300, 7, 75, 5625], [48000, 9, 75, 1]], speech));

    let decoder = |[n, new, all, past]: [u32; 4]| {
        let cache = [20, n, 2, past, 96];
        json!({"ids": [n, new], "seen": [n, all], "turn": [3, n, new], "cache": cache})
    };
    let expected = gears([[1, 48, 48, 0], [1, 1, 641, 640], [6, 1, 321, 320]], decoder);
    let shape = "ids:-1,-1;seen:-1,-1;turn:3,-1,-1;cache:20,-1,2,-1,96";
    let dims = "1,48,1,48,1,48,1,0;1,1,1,641,1,1,1,640;6,1,6,321,6,1,6,320";
    for file in [
        format!("# 解码器\n[acl_build_options]\ninput_format='ND'\ninput_shape=\"{shape}\"\nge.dynamicDims=\"{dims}\""),
        format!("[ge_graph_options]\nge.inputShape={shape}\nge.dynamicDims={dims}\n"),
    ] {
        config(file).gives(expected.clone());
    }
}

#[test]
fn batches_and_image_sizes_reach_every_input() {
    flags("--input_shape=frame:-1,3,352,608;anchors:9,2;crop:-1,4 --dynamic_batch_size=3,12,6 --input_format=NCHW")
        .gives(gears([3, 12, 6], |n| json!({"frame": [n, 3, 352, 608], "anchors": [9, 2], "crop": [n, 4]})));

    let sizes = [[181, 333], [540, 960], [333, 181]];
    flags("--input_shape=rgb: 2, 3, -1, -1;depth:2,1,-1,-1 --dynamic_image_size=181,333;540,960;333,181")
        .gives(gears(sizes, |[h, w]| json!({"rgb": [2, 3, h, w], "depth": [2, 1, h, w]})));
    flags("--framework=3 --input_shape=page:1,-1,-1,1 --dynamic_image_size=181,333;540,960;333,181")
        .gives(gears(sizes, |[h, w]| json!({"page": [1, h, w, 1]})));
    flags("--input_shape=strip:-1,1,40,-1;gain: --dynamic_dims=1,160;1,480;5,160")
        .gives(gears([[1, 160], [1, 480], [5, 160]], |[n, w]| json!({"strip": [n, 1, 40, w], "gain": []})));
}

#[test]
fn converters_configs() {
    config("[ascend_context]\ninput_format=NHWC\ninput_shape=scan:[1,-1,-1,3]\ndynamic_dims=[12000,840],[56,56]\n")
        .gives(gears([[12000, 840], [56, 56]], |[h, w]| json!({"scan": [1, h, w, 3]})));
    config("[ascend_context]\ninput_shape=a:[-1,3,90,90];b:[-1,1,720,720]\ndynamic_dims=[2~4],[10];[2~4],[10]\n")
        .gives(gears([2, 3, 4, 10], |n| json!({"a": [n, 3, 90, 90], "b": [n, 1, 720, 720]})));
    config("[ascend_context]\ninput_shape=\"onnx::Mul_7:[30,1,640]\"\n")
        .gives(json!({"gears": [{"onnx::Mul_7": [30, 1, 640]}]}));
}

#[test]
fn options_beside_the_shapes_leave_the_gears_alone() {
    let file = "\
[acl_init_options]
ge.exec.precision_mode = force_fp32

[acl_build_options]
input_format = ND
input_shape = \"patches:-1,1176\"
ge.dynamicDims = \"196;3136\"

[ascend_context]
plugin_custom_ops=All
";
    config(file).gives(gears([196, 3136], |n| json!({"patches": [n, 1176]})));
}

#[test]
fn ranges_for_the_fallback() {
    let expected = json!({"ranges": {"wave": [[1, 24], [400, 90000]], "valid": [[1, 24]]}});
    flags("--input_shape=wave:1~24,400~90000; valid:1~24").gives(expected.clone());
    flags("--input_shape_range=wave:[1~24,400~90000];valid:[1~24] --input_format=ND").gives(expected.clone());
    assert_eq!(
        flags("--input_shape=wave:[1~24,400~90000];valid:[1~24]").is_quirk("brackets in `input_shape`"),
        expected
    );
}

#[test]
fn slips_are_named() {
    for (line, message) in [
        (
            "--input_shape=photo:-1,-1,-1,3 --dynamic_batch_size=2,6",
            "with `dynamic_batch_size` only the first dim may be -1",
        ),
        (
            "--input_shape=photo:-1,3,-1,-1 --dynamic_image_size=90,90;180,180",
            "with `dynamic_image_size` exactly H and W must be -1",
        ),
        ("--dynamic_batch_size=2,6,18", "`dynamic_batch_size` needs `input_shape`"),
        (
            "--input_shape=q:-1,-1;k:2,-1,16;bias:-1,-1,-1 --dynamic_dims=1,8,8,1,8;2,9,9,2,9",
            "gear 1 has 5 values, but `input_shape` has 6 dynamic dims",
        ),
    ] {
        flags(line).fails(message);
    }
}
