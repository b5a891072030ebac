//! Outputs whose shapes depend on data, and states, from C and from Python.

use gearsmith_test_onnx::Model;

use super::python::interpreter;
use super::{WARNINGS, has, has_gcc};
use crate::Folder;

#[test]
fn outputs_have_their_true_shapes() {
    let folder = Folder::with_fixtures(&["allocating.c", "check.h", "with_allocating.py"]);
    folder.write("places.onnx", Model::parse("input x i32 4; y = NonZero x; output y i64").encode());
    let sums = "input x i32 n; input past i32 held; now = Concat past x axis=0; y = CumSum now 0; output y i32; output now i32";
    folder.write("sums.onnx", Model::parse(sums).encode());
    folder.write(
        "places.toml",
        "model.model.onnx = 'places.onnx'\nmodel.sums = { onnx = 'sums.onnx', state.past = 'now' }",
    );
    folder.gearsmith("build places.toml --out lib").succeeds();
    if has_gcc("allocating from C") {
        folder.execute(&format!("gcc -std=c99 {WARNINGS} allocating.c -Ilib -Llib -lplaces -lm -o places")).succeeds();
        folder.execute("./places").prints("all passed");
    }
    if has(interpreter(), &["-c", "import numpy"], "allocating from Python") {
        folder.python("with_allocating.py").succeeds().says("\nOK");
    }
}
