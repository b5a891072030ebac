//! Images whose settings come with each call, from C and from Python.

use gearsmith_test_onnx::Model;

use super::python::interpreter;
use super::{WARNINGS, has, has_gcc};
use crate::Folder;

#[test]
fn c_and_python_describe_an_image_alike() {
    let folder = Folder::with_fixtures(&["images.c", "check.h", "with_images.py", "pyproject.toml"]);
    folder.write("shown.onnx", Model::parse("input image f32 n 3 1 3; y = Identity image; output y f32").encode());
    folder.write("aipp.cfg", "aipp_op { aipp_mode: dynamic max_src_image_size: 12 }");
    folder.gearsmith("build --model shown.onnx --insert_op_conf aipp.cfg --out lib").succeeds();
    if has_gcc("images from C") {
        folder.execute(&format!("gcc -std=c99 {WARNINGS} images.c -Ilib -Llib -lshown -lm -o images")).succeeds();
        folder.execute("./images").prints("all passed");
    }
    if has(interpreter(), &["-c", "import numpy, mypy, ruff"], "images from Python") {
        folder.python("with_images.py").succeeds().says("\nOK");
        for line in ["-m ruff check .", "-m ruff format --diff .", "-m mypy ."] {
            folder.python(line).succeeds();
        }
    }
}
