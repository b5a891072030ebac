//! The flat and the bracket notation.

use serde_json::json;

use crate::{Gears, config, flags};

fn context(shape: &str, dims: &str) -> Gears {
    config(format!("[ascend_context]\ninput_shape={shape}\ndynamic_dims={dims}\n"))
}

fn many_gears(count: usize) -> Gears {
    let sizes: Vec<String> = (1..=count).map(|size| size.to_string()).collect();
    flags(&format!("--input_shape=x:-1 --dynamic_dims={}", sizes.join(";")))
}

#[test]
fn flat_gears() {
    flags("--input_shape=a/b:0: 2, -1; eps: ;c::d:-1 --dynamic_dims=9,1;3,0;").gives(
        json!({"gears": [{"a/b:0": [2, 9], "eps": [], "c::d": [1]}, {"a/b:0": [2, 3], "eps": [], "c::d": [0]}]}),
    );
    flags("--input_shape=x:-1,5;y:7;z:-1 --dynamic_batch_size=4,2")
        .gives(json!({"gears": [{"x": [4, 5], "y": [7], "z": [4]}, {"x": [2, 5], "y": [7], "z": [2]}]}));
    flags("--input_shape=x:1,3,-1,-1 --dynamic_image_size=6,7;8,9")
        .gives(json!({"gears": [{"x": [1, 3, 6, 7]}, {"x": [1, 3, 8, 9]}]}));
    for format in ["--input_format=nhwc", "--framework=3", "--fmk=TF"] {
        flags("--input_shape=x:1,-1,-1,3 --dynamic_image_size=6,7;8,9")
            .and(format)
            .gives(json!({"gears": [{"x": [1, 6, 7, 3]}, {"x": [1, 8, 9, 3]}]}));
    }
    flags(r#"--input_shape=say "\图":2"#).gives(json!({"gears": [{r#"say "\图""#: [2]}]}));
    flags("--input_shape=“x:2”").gives(json!({"gears": [{"x": [2]}]}));
}

#[test]
fn ranges() {
    flags("--input_shape=x:2~5,-1,3,4~-1").gives(json!({"ranges": {"x": [[2, 5], [0, null], [3, 3], [4, null]]}}));
    for nameless in ["--input_shape=2~5;-1", "--input_shape_range=[2~5],[-1]"] {
        flags(nameless).gives(json!({"ranges": {"0": [[2, 5]], "1": [[0, null]]}}));
    }
    flags("--input_shape=x:2;y:-1,3 --input_shape_range=y:[1~8,3]")
        .gives(json!({"ranges": {"x": [[2, 2]], "y": [[1, 8], [3, 3]]}}));
}

#[test]
fn bracket_gears() {
    context("x:[1,3,-1,-1]", "[1~2,5~6], [9,9]").gives(json!({"gears": [
        {"x": [1, 3, 1, 5]}, {"x": [1, 3, 1, 6]}, {"x": [1, 3, 2, 5]}, {"x": [1, 3, 2, 6]}, {"x": [1, 3, 9, 9]},
    ]}));
    context("x:[-1,1,1,1];s:[2];y:[-1,2,2,2]", "[3~4];[3],[4]").gives(json!({"gears": [
        {"x": [3, 1, 1, 1], "s": [2], "y": [3, 2, 2, 2]}, {"x": [4, 1, 1, 1], "s": [2], "y": [4, 2, 2, 2]},
    ]}));
}

#[test]
fn a_message_shows_the_place_the_cause_and_the_way_out() {
    let expected = "\
error: gear 2 has 3 values, but `input_shape` has 2 dynamic dims
 --> <command line>:1:22
  |
1 | --dynamic_dims=64,64;96,96,4
  |                      ^^^^^^^
  |
  = help: give one value for each -1, in order: x[2], x[3]
";
    assert_eq!(flags("--input_shape=x:2,4,-1,-1 --dynamic_dims=64,64;96,96,4").run(&[]).stderr, expected);
}

#[test]
fn faults_in_shapes() {
    let cases = [
        ("", "`input_shape` lists no inputs"),
        (":1", "an input's name is missing"),
        ("x:1,,2", "a number is missing here"),
        ("x:1.5", "`1.5` is not a whole number"),
        ("x:-2", "`-2` is negative"),
        ("x:8~2", "the range `8~2` runs backwards"),
        ("x:1;x:2", "the input `x` is listed twice"),
        ("x:1;2", "this input has no name, but others have"),
        ("x:1,1,1,1,1,1,1,1,1", "this shape has 9 dims, but the limit is 8"),
        ("x:99999999999999999999", "`99999999999999999999` is too large"),
        ("x:2000000000,2000000000,4", "`x` has too many elements"),
        ("x:-1,3 --input_shape_range=x:[1~2]", "`x` has 1 dim here, but 2 in `input_shape`"),
        ("x:-1,3 --input_shape_range=x:[1~2,4]", "this dim is `4` here, but `3` in `input_shape`"),
        ("x:1 --input_format=", "a value of `input_format` is missing"),
        ("x:1 --input_format=NCWH", "`NCWH` is not a value of `input_format`"),
    ];
    for (line, message) in cases {
        flags(&format!("--input_shape={line}")).fails(message);
    }
}

#[test]
fn faults_in_gears() {
    let cases = [
        ("x:-1 --dynamic_dims=", "`dynamic_dims` lists no gears"),
        ("x:-1 --dynamic_dims=1;2;01", "gear 3 is a duplicate of gear 1"),
        ("x:-1 --dynamic_dims=1~4;8", "`1~4` is a range, but a gear has exact sizes"),
        ("x:-1 --dynamic_dims=1;2 --dynamic_batch_size=1,2", "`dynamic_dims` and `dynamic_batch_size` exclude"),
        ("x:4 --dynamic_dims=1;2", "`dynamic_dims` gives gears, but no dim of `input_shape` is -1"),
        ("x:-1,1~4 --dynamic_dims=1;2", "the range `1~4` does not mix with `dynamic_dims`"),
        ("x:-1 --dynamic_dims=1;2 --input_shape_range=x:[1~2]", "`input_shape_range` does not mix"),
        ("x:1,-1 --dynamic_batch_size=1,2", "with `dynamic_batch_size` only the first dim may be -1"),
        ("x:3,-1,-1 --dynamic_image_size=1,1;2,2", "`dynamic_image_size` needs 4 dims, but `x` has 3"),
        ("x:1,-1,-1,3 --dynamic_image_size=1,1;2,2", "with `dynamic_image_size` exactly H and W must be -1"),
        ("x:1,3,-1,-1 --dynamic_image_size=1,1;2", "gear 2 has 1 value, but an image size has 2"),
    ];
    for (line, message) in cases {
        flags(&format!("--input_shape={line}")).fails(message);
    }
    flags("--dynamic_image_size=1,1;2,2").fails("`dynamic_image_size` needs `input_shape`");
    many_gears(257).fails("this makes 257 gears, but the limit is 256");
}

#[test]
fn faults_in_brackets() {
    let cases = [
        ("[1,1],[2,2", "`[2,2` does not start with a pair of brackets"),
        ("[1,1],[2]", "gear 2 has 1 value, but an input has 2 dynamic dims"),
        ("[1~3,1],[2,1]", "gear 4 is a duplicate of gear 2"),
        ("[1~,1]", "the range `1~` has no upper end"),
        ("[1~1000,1~1000000]", "this makes 1000000000 gears, but the limit is 256"),
        ("[1~2000000000,1~2000000000,1~2000000000]", "this makes too many gears"),
        ("[1,1];[2,2]", "these gears differ from those of the first input"),
        ("[1~2,1];[1~2,1]", "there are 2 groups of gears for 1 dynamic input"),
    ];
    for (dims, message) in cases {
        context("x:[1,3,-1,-1]", dims).fails(message);
    }
    context("x:[-1,1,1,1];y:[1,1,-1,-1]", "[1~2];[1~2]").fails("`y` has 2 dynamic dims, but `x` has 1");
}

#[test]
fn what_only_strict_reading_refuses() {
    let two_gears = json!({"gears": [{"x": [1]}, {"x": [2]}]});
    let spellings = [
        ("x:-1 --dynamic_dims=1; 2", "white space in a gear list"),
        ("x:-1 --dynamic_dims=1；2", "`；`, which is not ASCII"),
        ("x:-1 --dynamic_dims=[1],[2]", "gears in brackets outside `[ascend_context]`"),
        ("x:-1 --dynamic_batch_size=1;2", "`;` between batch sizes"),
        ("x:[-1] --dynamic_dims=1;2", "brackets in `input_shape`"),
        ("x:-1; --dynamic_dims=1;2", "a trailing or doubled `;` in `input_shape`"),
    ];
    for (line, what) in spellings {
        assert_eq!(flags(&format!("--input_shape={line}")).is_quirk(what), two_gears);
    }
    assert_eq!(context("x:[-1]", "[1],[2]").is_quirk("gears in brackets for an input of rank 1"), two_gears);
    assert_eq!(context("x:[-1]", "1;2").is_quirk("gears without brackets"), two_gears);
    context("x:-1,1,1,1", "[1],[2]").is_quirk("a shape without brackets");
    context("x:[-1,1,1,1];y:[-1,1,1,1]", "[1],[2]").is_quirk("1 group of gears for 2 dynamic inputs");
    flags("--input_shape=x:-1 --dynamic_dims=1").is_quirk("a list with only one gear");
    flags("--input_shape=x:-1 --dynamic_batch_size=1,2049").is_quirk("a batch size outside 1 to 2048");
    flags("--input_shape=x:-1;s: --dynamic_batch_size=1,2").is_quirk("a scalar beside `dynamic_batch_size`");
    flags("--input_shape=x:1,3,-1,-1 --dynamic_image_size=1,1;2,2 --input_format=ND")
        .is_quirk("`dynamic_image_size` with the format ND");
}

#[test]
fn the_strict_gear_limit_follows_the_chip() {
    let count = |gears: Gears| gears.run(&["--strict"]).json()["gears"].as_array().unwrap().len();
    assert_eq!(count(many_gears(100)), 100);
    many_gears(101).is_quirk("more than 100 gears, and this list has 101");
    assert_eq!(count(many_gears(256).and("--soc_version=Ascend950")), 256);
}
