//! Each refusal names its operand and its cause, and comes before any write.

use std::fmt::Debug;

use gearsmith::Approximate::Tanh;
use gearsmith::DType::{self, BF16, F16, F32};
use gearsmith::ErrorKind::{self, Argument, Bounds, NoGear, Overlap, Shape, Workspace};
use gearsmith::{InPlace, Plan, Result, Session, Tensor, TensorSpec, View, ViewMut};
use gearsmith_tests::machine::best;
use gearsmith_tests::{Buffer, Layout, maps, rows, tensors};

#[track_caller]
pub fn refused(result: Result<impl Debug>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (kind, message));
}

fn spec(dtype: DType, shape: &[usize]) -> TensorSpec {
    TensorSpec::new(dtype, shape).unwrap()
}

fn output(dtype: DType, shape: &[usize]) -> Buffer {
    Buffer::output(spec(dtype, shape), &Layout::Aligned)
}

/// A plan for `geglu`, and its input.
fn geglu() -> (Plan, Tensor) {
    let x = tensors::random(F32, &[4, 12], 0);
    (rows::geglu::plan(best(), x.spec(), -1, Tanh).unwrap(), x)
}

#[test]
fn an_odd_split_axis() {
    let plan = rows::geglu::plan(best(), spec(F32, &[7, 4]), 0, Tanh);
    refused(plan, Shape, "geglu: `x` is split in halves along dim 0, but that dim is odd: 7");
}

#[test]
fn a_dim_out_of_range() {
    for dim in [2, -3, i64::MAX, i64::MIN] {
        let message = format!("softmax: `dim` is {dim}, out of range for `x` of rank 2: expected -2 to 1");
        refused(rows::softmax::plan(best(), spec(F32, &[3, 4]), dim), Shape, &message);
    }
}

#[test]
fn a_scalar_input() {
    let x = View::new(&[1.0f32], []).unwrap();
    refused(rows::softmax(x, -1), Shape, "softmax: `x` is a scalar, but needs at least one dim");
}

#[test]
fn a_rank_over_eight() {
    refused(View::new(&[1.0f32], [1; 9]), Shape, "shape [1, 1, 1, 1, 1, 1, 1, 1, 1] has rank 9, over the limit of 8");
}

#[test]
fn a_slice_shorter_than_its_shape() {
    let mut data = [0.0f32; 11];
    refused(View::new(&data, [3, 4]), Shape, "shape [3, 4] has 12 elements, but the slice has 11");
    refused(ViewMut::new(&mut data, [3, 4]), Shape, "shape [3, 4] has 12 elements, but the slice has 11");
    let message = "f32[3, 2] with strides [-5, 1] spans 12 elements, but the slice has 11";
    refused(View::strided(&data, [3, 2], [-5, 1]), Shape, message);
}

#[test]
fn a_shape_whose_size_overflows() {
    let message = "shape [4294967296, 4294967296] has more elements than memory can hold";
    refused(View::new::<f32>(&[], [1 << 32, 1 << 32]), Shape, message);
}

#[test]
fn a_dtype_other_than_declared() {
    let plan = rows::ff_gate::plan(best(), spec(BF16, &[2, 77, 64]));
    refused(plan, ErrorKind::DType, "ff_gate: `x` is bf16, but the declared dtypes are [f32, f16]");
    let plan = rows::rms_norm::plan(best(), spec(BF16, &[1, 40]), spec(BF16, &[40]));
    refused(plan, ErrorKind::DType, "rms_norm: `gamma` is bf16, but is declared as f32");
    let plan = maps::add::plan(best(), spec(F32, &[4]), spec(BF16, &[4]));
    refused(plan, ErrorKind::DType, "add: `b` is bf16, but `a` is f32, and they must agree");
}

#[test]
fn a_shape_other_than_declared() {
    let plan = rows::scores::plan(best(), spec(F32, &[1, 3, 77, 77]));
    refused(plan, Shape, "scores: `x` has shape [1, 3, 77, 77], but is declared as [batch, 2, seq, seq]");
    let plan = rows::rms_norm::plan(best(), spec(F32, &[1, 40]), spec(F32, &[8]));
    refused(plan, Shape, "rms_norm: `width` is 40 in dim 1 of `x`, but 8 in dim 0 of `gamma`");
    let plan = maps::add::plan(best(), spec(F32, &[3, 4]), spec(F32, &[3]));
    refused(plan, Shape, "add: `b` has shape [3], which does not broadcast to [3, 4]");
}

#[test]
fn a_dim_beyond_its_bounds() {
    for width in [0, 20_001] {
        let message = format!("ranges: dim 1 of `x` is {width}, outside the bounds 1~20000 of `width`");
        refused(rows::ranges::plan(best(), spec(F32, &[1, width])), Bounds, &message);
    }
}

#[test]
fn a_miss_where_there_is_no_fallback() {
    let nearest = "batch=8, seq=77; batch=8, seq=128; batch=1, seq=77";
    let message = format!("scores: no gear matches batch=7, seq=80; the nearest are {nearest}");
    refused(rows::scores::plan(best(), spec(F32, &[7, 2, 80, 80])), NoGear, &message);
}

#[test]
fn a_second_output_of_the_wrong_shape_or_dtype() {
    let (plan, x) = geglu();
    let wrong = [
        (output(F32, &[4, 12]), Shape, "geglu: output `gelu` has shape [4, 12], but the plan has [4, 6]"),
        (output(F32, &[6, 4]), Shape, "geglu: output `gelu` has shape [6, 4], but the plan has [4, 6]"),
        (output(F16, &[4, 6]), ErrorKind::DType, "geglu: output `gelu` is f16, but the plan has f32"),
    ];
    for (mut gelu, kind, message) in wrong {
        let mut out = output(F32, &[4, 6]);
        refused(plan.run(&x, (out.view_mut(), gelu.view_mut()), &mut plan.workspace()), kind, message);
        assert!(out.is_untouched() && gelu.is_untouched());
    }
}

#[test]
fn an_input_other_than_planned() {
    let ((plan, _), [mut out, mut gelu]) = (geglu(), [(); 2].map(|_| output(F32, &[4, 6])));
    let run = plan.run(&tensors::random(F32, &[12, 4], 0), (out.view_mut(), gelu.view_mut()), &mut plan.workspace());
    refused(run, Shape, "geglu: input `x` has shape [12, 4], but the plan has [4, 12]");
    assert!(out.is_untouched() && gelu.is_untouched());
}

#[test]
fn too_few_operands_or_attributes() {
    let ((plan, x), mut out) = (geglu(), output(F32, &[4, 6]));
    let run = plan.run(&x, out.view_mut(), &mut plan.workspace());
    refused(run, Argument, "geglu: it has 2 outputs (out, gelu), but the run got 1");
    assert!(out.is_untouched());

    let plan = |attributes| rows::softmax::ENTRY.plan(best(), &[Some(x.spec())], attributes);
    refused(plan(&[]), Argument, "softmax: it takes 1 attribute (dim), but got 0");
    refused(plan(&[1.0.into()]), Argument, "softmax: `dim` is a float, but must be an integer");
}

#[test]
fn a_short_workspace() {
    let (x, mut y) = (tensors::random(F32, &[64, 200], 0), output(F32, &[64, 200]));
    let plan = rows::block::plan(best(), x.spec()).unwrap();
    let (has, needs) = (plan.workspace_size() - 1, plan.workspace_size());
    let message = format!("block: the workspace has {has} bytes, but this call needs {needs}");
    refused(plan.run(&x, y.view_mut(), &mut vec![0u8; has]), Workspace, &message);
    refused(plan.run(&x, y.view_mut(), &mut gearsmith::Workspace::new(has)), Workspace, &message);
    assert!(y.is_untouched());
}

#[test]
fn an_output_that_overlaps_itself() {
    let ((plan, x), mut out) = (geglu(), output(F32, &[4, 6]));
    for strides in [[0, 1], [5, 1], [1, 1]] {
        let mut gelu = Buffer::output(out.spec(), &Layout::Strides(strides.to_vec()));
        let message = format!("geglu: output `gelu` overlaps itself: f32[4, 6] with strides {strides:?}");
        refused(plan.run(&x, (out.view_mut(), gelu.view_mut()), &mut plan.workspace()), Overlap, &message);
        assert!(out.is_untouched() && gelu.is_untouched());
    }
}

#[test]
fn outputs_that_overlap_an_input_or_each_other() {
    const IN_PLACE: &str = "in place, the output of a map or row operator lies element for element on an input that nothing reads afterwards, \
                            in a graph with one stream";
    let (plan, x) = geglu();
    let places = [
        ([47, 100], format!("geglu: output `out` partly overlaps input `x`: {IN_PLACE}")),
        ([100, 0], format!("geglu: output `gelu` partly overlaps input `x`: {IN_PLACE}")),
        ([48, 71], "geglu: output `gelu` overlaps output `out`".to_owned()),
    ];
    for (starts, message) in places {
        let mut memory = [1.0f32; 124];
        let first = memory.as_mut_ptr();
        // SAFETY: each tensor lies within `memory`, which only this run uses.
        let run = unsafe {
            let outputs = starts.map(|at| ViewMut::from_raw_parts(first.add(at).cast(), spec(F32, &[4, 6])).unwrap());
            plan.run(View::from_raw_parts(first.cast(), x.spec()).unwrap(), outputs, &mut plan.workspace())
        };
        refused(run, Overlap, &message);
        assert_eq!(memory, [1.0; 124]);
    }
}

#[test]
fn in_place_on_an_input_that_is_only_borrowed() {
    let (plan, x) = geglu();
    let run = plan.run(&x, (InPlace(0), InPlace(0)), &mut plan.workspace());
    refused(run, Argument, "geglu: `out` is to be written over `x`, which must then be a `ViewMut`");
}

#[test]
fn a_session_without_threads() {
    refused(Session::builder().threads(0).build(), ErrorKind::Session, "a session has 1 to 1024 threads, not 0");
}
