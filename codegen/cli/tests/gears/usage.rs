//! Spellings of flags, the plain listing and exit statuses.

use std::io;

use serde_json::json;

use crate::{command, flags, run};

#[test]
fn spellings_of_flags() {
    let expected = json!({"gears": [{"x": [1]}, {"x": [2]}]});
    flags("--input-shape=x:-1 --dynamic-batch-size=1,2 --on-miss=fallback").gives(expected.clone());
    flags("--model=m.onnx --framework=5 --output=m --input_shape=x:-1 --dynamic_dims=1;2 --soc_version=Ascend310P3")
        .gives(expected.clone());
    let lite = "--fmk=ONNX --modelFile=m.onnx --outputFile=m --optimize=ascend_oriented --inputShape=x:-1";
    assert_eq!(flags(lite).run(&["--ge.dynamicDims", "1;2"]).json(), expected);
}

#[test]
fn plain_listing() {
    let gears = run(command().args(["--input_shape", "-1,3;2", "--dynamic_dims", "1;8"]));
    assert_eq!(gears.stdout, "gear 1: 0 [1, 3]  1 [2]\ngear 2: 0 [8, 3]  1 [2]\n");
    let ranges = run(command().arg("--input_shape=x:1~8,3,-1"));
    assert_eq!(ranges.stdout, "no gears; the fallback takes these ranges:\nx [1~8, 3, 0~]\n");
}

#[test]
fn wrong_usage_is_status_2() {
    let cases: [(&[&str], &str); 3] = [
        (&["--json"], "required arguments were not provided"),
        (&["--input_shap=x:1"], "unexpected argument '--input_shap'"),
        (&["--config"], "a value is required"),
    ];
    for (arguments, message) in cases {
        assert_eq!(run(command().args(arguments)).says(message).status, Some(2));
    }
}

#[test]
fn a_missing_file_is_status_1() {
    assert_eq!(flags("--configFile=absent.ini").run(&[]).says("error: cannot read `absent.ini`: ").status, Some(1));
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let closed = || io::pipe().unwrap().1;
    for (shape, status) in [("--input_shape=x:1;", 0), ("--input_shape=x:y", 1)] {
        assert_eq!(run(command().arg(shape).stdout(closed()).stderr(closed())).status, Some(status));
    }
}
