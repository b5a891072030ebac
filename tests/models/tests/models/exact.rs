//! Inputs on which a rewrite, a fast path or a shortcut in the arithmetic of shapes would change the result.

use gearsmith::DType::{Bool, F32};
use gearsmith::{Double, Entry, ErrorKind, Tensor};
use gearsmith_codegen::Builder;
use gearsmith_model_tests::exact::*;
use gearsmith_test_support::{cpu, tensors};

use crate::numbers::{call, plan};
use crate::{Folder, array, assert_has, sessions};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

/// The values repeat until the tensor is full.
fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    tensors::from_fn(F32, shape, |at| values[at % values.len()])
}

fn truths(values: [u8; 4]) -> Tensor {
    tensors::from_fn(Bool, &[2, 2], |at| values[at].into())
}

/// Each named output must have exactly this shape and these values, on every back end.
#[track_caller]
fn expect(entry: &'static Entry, inputs: &[Tensor], outputs: &[(&str, &[usize], &[f32])]) {
    for session in sessions() {
        let results = call(entry, session, inputs);
        for &(name, shape, values) in outputs {
            let ours = array(&results[entry.outputs().position(|own| own == name).unwrap()]);
            let wanted = (name, shape, tensors::values(&floats(shape, values)));
            // As text, a NaN equals itself.
            assert_eq!(format!("{:?}", (name, ours.shape, ours.values)), format!("{wanted:?}"), "on {session:?}");
        }
    }
}

#[test]
fn a_result_that_a_float_can_hold_is_exact_and_each_node_rounds() {
    let inputs = [
        floats(&[4], &[10.0, 2.0, 7.0, 81.0]),
        floats(&[4], &[1.0, 16.0, 8.0, 0.25]),
        Tensor::from_slice(&[25i64, 1369], [2]).unwrap(),
        floats(&[4], &[0.3, 1.0004, 2049.0, 70000.0]),
        // Its lines have sums that 7 does not divide.
        tensors::from_fn(F32, &[1, 1, 7, 7], |at| [22.0, 71.0, 54.0, 0.0][(at / 7).min(3)] * f32::from(at % 7 == 0)),
    ];
    expect(
        &rounding::ENTRY,
        &inputs,
        &[
            ("powers", &[4], &[10.0, 65536.0, 5764801.0, 3.0]),
            ("roots", &[2], &[5.0, 37.0]),
            ("nothing", &[4], &[0.0]),
            ("halved", &[4], &[1229.0 / 4096.0, 1.0, 2048.0, INF]),
            ("sign", &[4], &[INF]),
            ("pooled", &[1, 1, 1, 1], &[3.0]),
            ("mean", &[1, 1, 1, 1], &[3.0]),
        ],
    );
}

#[test]
fn windows_meet_only_their_own_pixels_and_taps() {
    let inputs = |width| {
        let (dot, taps) = (floats(&[1, 1, 2, 2], &[1.0, INF, 2.0, 3.0]), floats(&[1, 1, 1, 2], &[1.0, INF]));
        [floats(&[1, 16, 8, 8], &[7.0]), dot, taps, tensors::from_fn(F32, &[1, 1, 2, width], |at| at as f32)]
    };
    expect(
        &windows::ENTRY,
        &inputs(2),
        &[
            ("counts", &[1, 16, 6, 6], &[7.0 * 16.0 * 9.0]),
            ("spread", &[1, 1, 2, 5], &[1.0, 1.0, INF, INF, INF, 2.0, 2.0, 5.0, 3.0, 3.0]),
            ("by_infinity", &[1, 1, 2, 3], &[1.0, INF, INF]),
            ("peak", &[1, 1, 1, 1], &[3.0]),
            ("blended", &[1, 1, 2, 4], &[f32::NAN, INF, INF, INF, 2.0, 2.5, 3.0, 3.0]),
        ],
    );
    // As an `f32`, 1.3 times 20 is 26, but times 90 it is less than 117.
    for (width, new) in [(20, 26), (90, 116)] {
        // Each 13th place lies in the middle between two pixels, and takes the first. In `f32` only place 71 lies past
        // the middle, as in ONNX Runtime.
        let nearest = |at: usize| (at / new * width + (20 * (at % new) + 9) / 26 + usize::from(at % new == 71)) as f32;
        let pixels = Vec::from_iter((0..2 * new).map(nearest));
        expect(&windows::ENTRY, &inputs(width), &[("resized", &[1, 1, 2, new], &pixels)]);
    }
}

#[test]
fn a_sum_that_is_rounded_or_compared_keeps_its_order() {
    let model = |last: &str| {
        format!(
            "input x f32 1 16 12 12; ones = Expand 1.0 [16,16,3,3]; sums = Conv x ones; tenths = Mul sums 0.1
            y = {last} tenths; output y f32"
        )
    };
    let [plain, decided] = ["Relu", "Floor"].map(|last| Folder::new(&model(last)));
    assert_eq!([plain.kinds(""), decided.kinds("")], ["conv2d +relu", "conv2d +mul_floor"]);
    assert_has(&plain.explain(""), &["conv_winograd"]);
    assert_has(&decided.explain(""), &["conv_direct"]);

    for (activation, path) in [("relu", "conv_winograd"), ("floor", "conv_direct")] {
        let inputs = "inputs = { x = [1, 16, 12, 12], w = [16, 16, 3, 3] }";
        let spec =
            plain.write("op.toml", format!("[op.c]\nkind = 'conv2d'\n{inputs}\nattrs.activation = '{activation}'"));
        assert_has(&Builder::new(spec.0.path().join("op.toml")).explain(None).unwrap(), &[path]);
    }
}

#[test]
fn fused_attention_gives_what_its_nodes_give() {
    let inputs = |[q, k, v]: [[f32; 2]; 3], seen, mask: &[f32]| {
        let [q, k, v] = [q, k, v].map(|values| floats(&[1, 1, 2, 1], &values));
        [q, k, v, truths(seen), floats(&[mask.len() / 4, 1, 2, 2], mask)]
    };
    let (entry, shape) = (&attention::ENTRY, &[1, 1, 2, 1][..]);
    for key in [INF, NAN, 1e35] {
        let inputs = inputs([[1.0; 2], [0.0, key], [4.0, 8.0]], [1, 0, 1, 0], &[0.0; 4]);
        expect(entry, &inputs, &[("replaced", shape, &[4.0]), ("guarded", shape, &[4.0])]);
    }

    // The second query sees no key.
    let unseen = |v| inputs([[0.0; 2], [0.0; 2], v], [1, 1, 0, 0], &[0.0, 0.0, -INF, -INF]);
    let outputs = [("replaced", shape, &[6.0][..]), ("plain", shape, &[6.0, NAN]), ("guarded", shape, &[6.0, 0.0])];
    expect(entry, &unseen([4.0, 8.0]), &outputs);
    expect(entry, &unseen([4.0, INF]), &[("guarded", shape, &[INF, NAN])]);
    let lost = inputs([[NAN, 0.0], [0.0; 2], [4.0, 8.0]], [1; 4], &[0.0; 4]);
    expect(entry, &lost, &[("plain", shape, &[NAN, 6.0]), ("guarded", shape, &[0.0, 6.0])]);

    let wider = inputs([[0.0; 2], [0.0; 2], [4.0, 8.0]], [1; 4], &[0.0, 0.0, 0.0, -INF, -INF, 0.0, 0.0, 0.0]);
    expect(entry, &wider, &[("plain", &[2, 1, 2, 1], &[6.0, 4.0, 8.0, 6.0])]);
    let kernels = plan(entry, cpu::best(), &wider).kernels().filter(|kernel| kernel.starts_with("attention")).count();
    assert_eq!(kernels, 4);

    for session in sessions() {
        let capped = &call(entry, session, &inputs([[1.0, -2.0], [1.0, INF], [0.0, 1.0]], [1; 4], &[0.0; 4]))[3];
        for (got, q) in tensors::values(capped).into_iter().zip([1.0f64, -2.0]) {
            let expected = 1.0 / (1.0 + (3.0 * ((q / 2.0).tanh() - q.signum())).exp());
            assert!((got - expected).abs() < 1e-6, "{got}, not {expected}, on {session:?}");
        }
    }
}

#[test]
fn the_attention_operator_keeps_a_nan_and_gives_zeros_for_no_keys() {
    let shape = &[1, 1, 2, 1][..];
    let inputs = [floats(shape, &[NAN]), floats(shape, &[2.0]), truths([1, 1, 0, 0])];
    expect(&operator::ENTRY, &inputs, &[("fused", shape, &[NAN, 0.0]), ("capped", shape, &[NAN, 0.0])]);
    assert!(plan(&operator::ENTRY, cpu::best(), &inputs).kernels().any(|kernel| kernel.starts_with("attention")));
}

#[test]
fn sizes_wrap_and_may_be_zero() {
    let inputs = |rows, others| [floats(&[rows, 3], &[1.0]), floats(&[others, 3], &[2.0]), floats(&[3, 1, 1], &[1.0])];
    let outputs = [("wrapped", &[1][..], &[-1.0][..]), ("turned", &[3, 3], &[1.0]), ("squeezed", &[3], &[1.0])];
    expect(&sizes::ENTRY, &inputs(3, 1), &outputs);
    expect(&sizes::ENTRY, &inputs(0, 1), &[("widened", &[0, 3], &[]), ("turned", &[0, 3], &[])]);

    // Only the shape of the sum is read.
    assert_has(&refusal(&sizes::ENTRY, &inputs(2, 3)), &["does not broadcast"]);
}

fn refusal(entry: &'static Entry, inputs: &[Tensor]) -> String {
    let specs: Vec<_> = inputs.iter().map(|input| Some(input.spec())).collect();
    let refusal = entry.plan(cpu::best(), &specs, &[]).map(drop).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Shape);
    refusal.to_string()
}

#[test]
fn what_the_build_cannot_prove_is_checked_by_each_plan() {
    let inputs =
        |[a, b, c, d, e]: [usize; 5]| [&[a][..], &[b, 2], &[c], &[d], &[e, 2], &[1, 1]].map(|it| floats(it, &[1.0]));
    expect(
        &conditions::ENTRY,
        &inputs([5, 1, 3, 2, 4]),
        &[("filled", &[1], &[1.0]), ("projected", &[2, 4, 1], &[1.0])],
    );
    for (sizes, message) in [
        ([7, 1, 3, 2, 4], "node `head,tail_node` (require): its parts come to 5, but the dim that it splits is 7"),
        ([5, 2, 3, 2, 4], "node `line_node` (reshape): `squeezed` has shape [2, 2], which cannot be reshaped to [2]"),
        ([5, 1, 1, 2, 4], "node `filled_node` (require): a dim cannot be -1"),
        ([5, 1, 3, 3, 4], "a size on the way to its shape is 3000000021, but its type is exact only to 2147483647"),
        ([5, 1, 3, 2, 0], "node `turned_node` (require): a computed size is 0, which ONNX takes for the old dim"),
    ] {
        assert_has(&refusal(&conditions::ENTRY, &inputs(sizes)), &[message]);
    }
    let split = Folder::new("input x f32 n; a,b = Split x [2,3]; output a f32");
    assert_has(&split.error("gears.n = [5, 7]"), &["gear 2 (n=7), node `a,b_node` (Split): its parts come to 5"]);
}

#[test]
fn a_function_has_its_own_overload_and_opset() {
    let shape = &[1, 2, 2][..];
    let outputs = [("y", shape, &[3.0][..]), ("z", shape, &[3.0]), ("quarters", shape, &[0.25])];
    expect(&functions::ENTRY, &[floats(shape, &[-3.0])], &outputs);
    expect(&functions::ENTRY, &[floats(shape, &[3.0])], &[("y", shape, &[-3.0]), ("z", shape, &[3.0])]);

    let calling = |overload| {
        Folder::new(&format!("function old 5 b = Neg a; input x f32 2; y = own::F:{overload} x; output y f32"))
    };
    assert_has(&calling("old").error(""), &["node `y_node` (F): its function has opset 5"]);
    assert_has(&calling("new").error(""), &["the model has no function with its overload `new`"]);
}

#[test]
fn an_output_must_have_the_dtype_that_it_is_declared_with() {
    let model = Folder::new("input x f32 2; y = Neg x; output y i64");
    assert_has(&model.error(""), &["the model's output `y` is declared as i64, but its node gives f32"]);
}

#[test]
fn doubles_and_unsigned_integers_keep_all_their_bits() {
    let (x, big) = ([0.1f64, -0.7, 1.0 + 1e-9, 0.3, 0.2, -0.4], [u64::MAX, 5, 1 << 63, 70_000, (1 << 63) + 1, 9]);
    let inputs = [Tensor::from_slice(&x.map(Double), [2, 3]).unwrap(), Tensor::from_slice(&big, [2, 3]).unwrap()];
    let weight = |row: usize, column: usize| (0..3).map(|at| x[3 * row + at] * x[3 * column + at]).sum::<f64>().exp();
    let y = [0, 1, 2, 3].map(|at| weight(at / 2, at % 2) / (weight(at / 2, 0) + weight(at / 2, 1)));
    for session in sessions() {
        let outputs = call(&gearsmith_model_tests::exact::wide::ENTRY, session, &inputs);
        assert!(outputs[0].as_slice::<Double>().unwrap().iter().zip(y).all(|(ours, own)| (ours.0 - own).abs() < 1e-15));
        assert_eq!(outputs[1].as_slice::<f32>().unwrap(), x.map(|value| value as f32));
        assert_eq!(outputs[2].as_slice::<u64>().unwrap(), big.map(|value| value / 2));
        assert_eq!(outputs[3].as_slice::<i64>().unwrap(), [0, 1]);
        assert_eq!(outputs[4].as_slice::<u16>().unwrap(), [0, 3, 1, 4, 2, 5].map(|at| big[at] as u16));
    }
}
