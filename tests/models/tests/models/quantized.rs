//! Quantised models, and models that the build quantises.

use gearsmith::DType::F32;
use gearsmith::{Tensor, Weights};
use gearsmith_codegen::Backend;
use gearsmith_model_tests::models::*;
use gearsmith_test_onnx::{Array, Model};
use gearsmith_test_support::{cpu, tensors};

use crate::numbers::{call, error};
use crate::{ENCODER, Folder, UNET, array, assert_has, sessions, text};

const QUANTIZED: &str = include_str!("../../specs/quantized.txt");
const DYNAMIC: &str = "input x f32 n 32; integers w i8 32 20; weight scales 20; weight bias 20
    q,s,z = DynamicQuantizeLinear x; sums = MatMulInteger q w z; f = Cast sums to=1
    both = Mul s scales; scaled = Mul f both; y = Add scaled bias; output y f32";

#[test]
fn a_quantised_model_gives_exactly_what_its_nodes_say() {
    let (model, mut random) = (Model::parse(QUANTIZED), fastrand::Rng::with_seed(3));
    for (batch, side) in [(1, 1), (2, 9), (5, 14)] {
        // Ties, and values past both ends.
        let mut floats = |shape: &[usize]| tensors::from_fn(F32, shape, |_| f32::from(random.i16(-400..400)) / 256.0);
        let picks = Tensor::from_slice(&[8i64, -9, 3, 0, -1][..batch], [batch]).unwrap();
        let inputs = [floats(&[batch, 3, side, side]), floats(&[batch, 70]), picks];
        let reference = model.evaluate(&inputs.each_ref().map(array));
        for session in sessions() {
            for (name, ours) in quantized::ENTRY.outputs().zip(call(&quantized::ENTRY, session, &inputs)) {
                assert_eq!(array(&ours), reference[name], "`{name}` on {session:?}");
            }
        }
    }
}

#[test]
fn its_contractions_read_integers_and_requantise_in_their_epilogues() {
    let folder = Folder::new(QUANTIZED);
    let kinds = folder.kinds("");
    assert_has(&kinds, &["quantize conv2d +mul_quantize conv2d +mul_quantize_mul_quantize conv2d"]);
    let explained = folder.builder("").backends([Backend::Cpu, Backend::Cuda]).explain(None).unwrap();
    let formats = ["of int8, widened to bf16 on a GPU", "of int8 with zero points", "of int4 in groups of 32"];
    assert_has(&explained, &formats);
    assert_eq!(explained.matches("weight table").count(), 1, "{explained}");
    assert!(!explained.contains("part of the code\n  source stem"), "{explained}");
}

#[test]
fn a_replacement_takes_effect_everywhere_or_is_refused() {
    let (model, entry) = (Model::parse(QUANTIZED), &quantized::ENTRY);
    let head = &model.constants.iter().find(|it| it.0 == "head").unwrap().1.values;
    let [same, other] = [1.0, 0.5].map(|factor| tensors::from_fn(F32, &[70, 33], |at| factor * head[at] as f32));
    let pack = |head: &Tensor| Weights::pack(entry, &[("head.dequantized", head.view())]);
    assert_has(&pack(&other).unwrap_err().to_string(), &["part of the library's code"]);
    let [image, rows] = [&[1, 3, 2, 2][..], &[1, 70]].map(|shape| tensors::random(F32, shape, 1));
    let inputs = [image, rows, Tensor::from_slice(&[0i64], [1]).unwrap()];
    let [before, after] = [cpu::best(), &cpu::best().with_weights(&pack(&same).unwrap())]
        .map(|session| Vec::from_iter(call(entry, session, &inputs).iter().map(array)));
    assert_eq!(before, after);

    assert!(!Folder::new(DYNAMIC).explain("").contains("source scales"));
    let shared = "input x f32 n 32; integers w i8 32 20; weight gains 20; d = DequantizeLinear w 0.5
        p = MatMul x d; y = Mul p gains; z = Add y gains; output z f32";
    let explained = Folder::new(shared).explain("");
    assert!(explained.lines().any(|line| line.contains("gains") && line.contains("part of the code")), "{explained}");
}

#[test]
fn a_quantised_table_keeps_both_its_dtype_and_its_integers() {
    let table = "input ids i64 n; integers w i8 40 32; d = DequantizeLinear w 0.3; h = Cast d to=10
        y = Gather h ids; output y f16";
    assert_has(&Folder::new(table).explain(""), &["of int8"]);
}

#[test]
fn quantize_spares_exact_sums() {
    let (model, mut random) = (Model::parse(include_str!("../../specs/sums.txt")), fastrand::Rng::with_seed(4));
    let [x, zeros] = [600, 3].map(|count| Vec::from_iter((0..count).map(|_| random.u8(..))));
    let w = &model.constants[0].1;
    let term = |at: &[usize], k| (f64::from(x[at[0] * 200 + k]) - f64::from(zeros[at[0]])) * w.values[k * 64 + at[1]];
    let reference = Array::from_fn(&[3, 64], |at| (0..200).map(|k| term(at, k)).sum());
    let inputs = [Tensor::from_slice(&x, [3, 200]).unwrap(), Tensor::from_slice(&zeros, [3]).unwrap()];
    for sessions in cpu::instruction_sets() {
        assert_eq!(array(&call(&sums::ENTRY, &sessions.single, &inputs)[0]), reference);
    }
}

#[test]
fn a_model_keeps_its_quantize_in_a_graph() {
    let graph = "quantize = 'int4'\ngroup_size = 64\n[graph.g]\ninputs.x = [5, 64]
        nodes = [{ kind = 'm', inputs = ['x'], outputs = ['y'] }]\noutputs = ['y']";
    let folder = Folder::new("input x f32 n 64; weight w 64 64; y = MatMul x w; output y f32");
    assert_has(&folder.builder(graph).explain(Some("g")).unwrap(), &["of int4 in groups of 64"]);
}

#[test]
fn a_dynamic_product_takes_in_its_scales_and_its_bias() {
    let kinds = Folder::new(DYNAMIC).kinds("");
    assert!(kinds.ends_with(" quantize matmul"), "{kinds}");
}

#[test]
fn the_build_rounds_a_model_within_the_bound() {
    let image = vec![tensors::random(F32, &[1, 3, 8, 12], 3)];
    for (entry, model, inputs) in [(&in_int8::ENTRY, ENCODER, text(3, 16)), (&unet_in_int8::ENTRY, UNET, image)] {
        let reference = Model::parse(model).evaluate(&inputs.iter().map(array).collect::<Vec<_>>());
        for session in sessions() {
            let (name, ours) = entry.outputs().zip(call(entry, session, &inputs)).next().unwrap();
            let error = error(&ours, &reference[name]);
            assert!((1e-4..5e-2).contains(&error), "`{name}` is off by {error:e} on {session:?}");
        }
    }
}

#[test]
fn whole_numbers_and_listed_types_stay_floats_and_a_tied_table_is_stored_once() {
    let tied = "input ids i64 n; weight words 4096 64; x = Gather words ids; t = Transpose words perm=[1,0]
        y = MatMul x t; output y f32";
    let folder = Folder::new(tied);
    let explained = folder.explain("quantize = 'int4'");
    assert_eq!(explained.matches("  weight ").count(), 1, "{explained}");
    assert_has(&explained, &["in panels of int8 in groups of 64, balanced"]);

    let lists = r#"{"black-list": {"to-add": ["MatMul"]}}"#;
    let kept =
        Folder::new(ENCODER).write("lists.json", lists).explain("quantize = 'int8'\nmodify_mixlist = 'lists.json'");
    let whole = Folder::new("input x f32 n 64; integers w f32 64 64; y = MatMul x w; output y f32");
    for explained in [kept, whole.explain("quantize = 'int8'"), whole.explain("precision_mode = 'enforce_fp16'")] {
        assert!(explained.contains("in panels") && !explained.contains("of int"), "{explained}");
    }
}

#[test]
fn what_does_not_fit_is_named() {
    for (nodes, message) in [
        ("y = DequantizeLinear w scales axis=0", "`scales` [5, 1] does not fit `w` [4, 5]"),
        ("y = DequantizeLinear w scales axis=2", "axis 2 is out of range for rank 2"),
        ("y = DequantizeLinear x 1.0", "`x` is f32, where only integers of up to 32 bits are supported"),
        ("y = com.microsoft::Attention x scales num_heads=1", "`x` has shape [n, 4], where only rank 3"),
        ("y = MatMulInteger x w", "`x` is f32, where only i8 and u8 are supported"),
        ("y = com.microsoft::MatMulNBits x b scales K=4 N=5 bits=3 block_size=16", "`bits` cannot be 3"),
        (
            "y = com.microsoft::MatMulNBits x b scales K=40 N=5 block_size=16",
            "`b` [5, 8] cannot hold [5, 40] integers of 4 bits",
        ),
    ] {
        let model =
            format!("input x f32 n 4; integers w i8 4 5; integers b u8 5 8; weight scales 5; {nodes}; output y f32");
        assert_has(&Folder::new(&model).error(""), &[message]);
    }
    let folder = Folder::new(ENCODER);
    assert_has(&folder.error("calibration = 'samples'"), &["`calibration` needs `quantize`"]);
    assert_has(
        &folder.error("quantize = 'int8'\ncalibration = 'samples'"),
        &["`gearsmith calibrate` with the same options finds them"],
    );
    assert_has(&folder.error("quantize = 'int8'\ngroup_size = 24"), &["`24` is not a value of `group_size`"]);
}

#[test]
fn a_cast_to_16_bits_after_dequantising_is_kept() {
    let model = "input x u8 1 2 4 4; typed zero u8 0; real = DequantizeLinear x 1000.37 zero; half = Cast real to=10
        wide = Cast half to=1; y = MaxPool wide kernel_shape=[2,2]; output y f32";
    assert_has(&Folder::new(model).explain(""), &["half: f16["]);
}
