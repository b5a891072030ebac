//! Branches, loops, sizes from data, and the steps that a GPU leaves to the host. `tests/differential` has each operator.

use gearsmith::DType::F32;
use gearsmith::{Device, ErrorKind, Input, Output, Session, Tensor};
use gearsmith_model_tests::exact::{collatz, counted, per_gear, phase, recurrent, roots, stages};
use gearsmith_test_onnx::Model;
use gearsmith_test_support::{Buffer, Counting, Layout, cpu, tensors};

use crate::numbers::{bind, bits, call, error, plan, try_call};
use crate::{Folder, array, assert_has, sessions};

fn branching(rows: usize, negates: bool) -> [Tensor; 2] {
    [tensors::random(F32, &[rows, 4], rows as u64), Tensor::from_slice(&[negates], [0; 0]).unwrap()]
}

#[test]
fn each_call_takes_its_own_branch_and_sizes() {
    for (rows, negates) in [(3, true), (3, false), (200, false), (0, true), (3, true)] {
        let (inputs, taken) = (branching(rows, negates), if negates { "Neg x" } else { "MatMul x w" });
        let plain = Model::parse(&format!("input x f32 n 4; weight w 4 4; y = {taken}; z = Relu y"));
        let z = &plain.evaluate(&[array(&inputs[0])])["z"];
        let places = (0..z.values.len()).filter(|&at| z.values[at] > 0.0);
        let places = Vec::from_iter(places.clone().map(|at| (at / 4) as f64).chain(places.map(|at| (at % 4) as f64)));
        for session in sessions() {
            let outputs = call(&stages::ENTRY, session, &inputs);
            assert_eq!((outputs[0].shape(), &array(&outputs[0]).values), (&[2, places.len() / 2][..], &places));
            assert!(rows == 0 || error(&outputs[1], z) < 1e-6, "on {session:?}");
            let mut binding = bind(&stages::ENTRY, session, &inputs);
            binding.replay().unwrap();
            assert_eq!(bits(binding.outputs()), bits(&outputs));
        }
        let (plan, strided) =
            (plan(&stages::ENTRY, cpu::best(), &inputs), Buffer::input(&inputs[0], &Layout::STRIDED[0]));
        assert_eq!(array(&plan.call([strided.view(), inputs[1].view()]).unwrap()[0]).values, places);
    }
}

#[test]
fn a_replay_allocates_nothing_for_sizes_that_it_has_met() {
    let (inputs, session) = (branching(50, true), &cpu::instruction_sets()[0].single);
    let mut binding = bind(&stages::ENTRY, session, &inputs);
    let allocations = [true, false, true, false].map(|negates| {
        binding.input_mut("negates").unwrap()[0] = negates;
        let count = Counting::allocations(|| binding.replay().unwrap());
        assert_eq!(bits(binding.outputs()), bits(&call(&stages::ENTRY, session, &branching(50, negates))));
        count
    });
    assert_eq!(allocations[2..], [0, 0]);
}

#[test]
fn a_plan_for_given_inputs_runs_on_the_callers_outputs() {
    let (inputs, session) = (branching(7, false), cpu::best());
    let (views, expected) =
        (inputs.each_ref().map(|it| Input::from(it.view())), call(&stages::ENTRY, session, &inputs));
    let plan = plan(&stages::ENTRY, session, &inputs).for_inputs(&views, Default::default()).unwrap();
    let mut outputs = Vec::from_iter(plan.outputs().map(|spec| Tensor::zeros(spec.dtype(), spec.shape()).unwrap()));
    let mut written = Vec::from_iter(outputs.iter_mut().map(|it| Output::from(it.view_mut())));
    plan.run(&mut { views }[..], &mut written[..], &mut plan.workspace()).unwrap();
    assert_eq!(bits(&outputs), bits(&expected));
}

#[test]
fn such_a_plan_does_not_run_on_the_callers_outputs() {
    let (inputs, session) = (branching(3, true), cpu::best());
    let (plan, mut outputs) = (plan(&stages::ENTRY, session, &inputs), call(&stages::ENTRY, session, &inputs));
    assert!(plan.depends_on_data());
    assert_eq!(plan.outputs().next().unwrap().shape(), [2, 0]);
    let mut inputs = Vec::from_iter(inputs.iter().map(|it| Input::from(it.view())));
    let mut outputs = Vec::from_iter(outputs.iter_mut().map(|it| Output::from(it.view_mut())));
    let refusal = plan.run(&mut inputs[..], &mut outputs[..], &mut plan.workspace()).unwrap_err();
    assert_has(&refusal.to_string(), &["stages: its shapes or branches depend on the data"]);
}

#[test]
fn a_size_that_follows_from_shapes_through_floats_is_known_to_the_plan() {
    for (count, side) in [(9, 3), (24, 4), (1, 1), (9, 3)] {
        let x = [tensors::random(F32, &[count], 1)];
        for session in sessions() {
            let (plan, mut binding) = (plan(&roots::ENTRY, session, &x), bind(&roots::ENTRY, session, &x));
            assert!(!plan.depends_on_data());
            assert_eq!(plan.outputs().next().unwrap().shape(), [side, side]);
            binding.replay().unwrap();
            let y = binding.outputs()[0].to(Device::Cpu).unwrap();
            assert_eq!(array(&y).values, array(&x[0]).values[..side * side]);
        }
    }
}

#[test]
fn what_only_the_gears_decide_is_imported_for_each() {
    for [n, m] in [[2, 3], [2, 9], [5, 4], [2, 1]] {
        let x = [tensors::random(F32, &[n, m], 1)];
        let given = x[0].as_slice::<f32>().unwrap();
        let y = Vec::from_iter((0..n * m).map(|at| given[at] + given[(n - 1) * m + at % m]));
        for session in sessions() {
            assert!(!plan(&per_gear::ENTRY, session, &x).depends_on_data());
            let outputs = call(&per_gear::ENTRY, session, &x);
            assert_eq!((outputs[0].shape(), outputs[0].as_slice::<f32>().unwrap()), (&[n, m][..], &y[..]));
            assert_eq!(outputs[1].as_slice::<i64>().unwrap(), [n as i64]);
        }
    }
    let missed = per_gear::ENTRY.plan(cpu::best(), &[Some(tensors::random(F32, &[3, 3], 1).spec())], &[]);
    assert_eq!(missed.unwrap_err().kind(), ErrorKind::NoGear);
    let folder = Folder::new(include_str!("../../specs/exact/per_gear.txt"));
    assert_has(
        &folder.warnings("gears.n = [1, 4]"),
        &["is imported for each gear, and so has no fallback", "`rows_node`"],
    );
    assert_has(&folder.warnings(&format!("gears.n = {:?}", Vec::from_iter(1..25))), &["is imported for each gear"]);
    assert_has(&folder.error("gears.n = [2, 0]"), &["gear 2 (n=0), node `last_node`: a sequence of 0 has no place -1"]);
    assert_has(&folder.error("gears.m = [1, 4]"), &["node `rows_node` (SplitToSequence): the dim that it splits"]);
}

fn count(size: i64) -> [Tensor; 1] {
    [Tensor::from_slice(&[size], [1]).unwrap()]
}

#[test]
fn a_size_that_cannot_be_is_an_error() {
    let session = Session::builder().memory_budget(1 << 20).build().unwrap();
    let refusal = |session, size| try_call(&counted::ENTRY, session, &count(size)).unwrap_err();
    assert_eq!(refusal(&session, 1 << 20).kind(), ErrorKind::Memory);
    assert_eq!(refusal(cpu::best(), i64::MAX).kind(), ErrorKind::Memory);
    assert_has(&refusal(&session, -3).to_string(), &["node `y_node`", "a dim cannot be -3"]);
    assert_eq!(call(&counted::ENTRY, &session, &count(7))[0].shape(), [7]);
}

fn starting(start: i64) -> [Tensor; 2] {
    [Tensor::from_slice(&[start], [0; 0]).unwrap(), tensors::random(F32, &[5, 4], 3)]
}

#[test]
fn a_loop_runs_for_as_long_as_its_data_says() {
    let turn = Model::parse("input x f32 n 4; weight w 4 4; product = MatMul x w; y = Tanh product");
    for start in [6, 1, 27, 2] {
        let next = |&n: &i64| (n != 1).then_some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
        let all = Vec::from_iter(std::iter::successors(Some(start), next).skip(1).map(|n| n as f64));
        let y = all.iter().fold(array(&starting(start)[1]), |x, _| turn.evaluate(&[x]).remove("y").unwrap());
        for session in sessions() {
            let outputs = call(&collatz::ENTRY, session, &starting(start));
            assert_eq!((outputs[0].shape(), &array(&outputs[0]).values), (&[all.len()][..], &all));
            assert!(all.len() > 9 || error(&outputs[1], &y) < 1e-5, "from {start} on {session:?}");
        }
    }
}

#[test]
fn a_loop_ends_at_its_limits() {
    let refusal = |option, value, start| {
        let session = Session::builder().option(option, value).unwrap().build().unwrap();
        try_call(&collatz::ENTRY, &session, &starting(start)).err().map(|error| error.to_string())
    };
    assert_eq!(refusal("loop_limit", "8", 6), None);
    assert_has(
        &refusal("loop_limit", "7", 6).unwrap(),
        &["`last,y,all_node`", "not ended after 7 turns, the session's `loop_limit`"],
    );
    assert_has(
        &refusal("memory_budget", "64KiB", 0).unwrap(),
        &["between its turns, over the session's `memory_budget`"],
    );
    assert_has(
        &refusal("threads", "1", 871).unwrap(),
        &["a dim of its output is 178, but `bounds` allows at most 120"],
    );
}

#[test]
fn random_numbers_are_normal_and_follow_the_seed() {
    let seeded = |seed| Session::builder().seed(seed).build().unwrap();
    let (session, draw) = (seeded(1), |session: &Session| bits(&call(&counted::ENTRY, session, &count(9))));
    let first = draw(&session);
    assert!(first == draw(&seeded(1)) && first != draw(&seeded(2)) && first != draw(&session));
    for session in sessions() {
        let [a, b] = [0, 1].map(|output| array(&call(&counted::ENTRY, session, &count(20_000))[output]).values);
        let mean = |term: &dyn Fn(usize) -> f64| (0..a.len()).map(term).sum::<f64>() / a.len() as f64;
        let errors = [mean(&|at| a[at]), mean(&|at| a[at] * b[at]), mean(&|at| b[at] * b[at]) - 1.0];
        assert!(errors.iter().all(|error| error.abs() < 0.05), "{errors:?}");
        assert!((mean(&|at| (a[at].abs() < 1.0).into()) - 0.683).abs() < 0.02);
    }
}

#[test]
fn a_recurrent_layer_is_right_and_threads_change_no_bit() {
    let (model, inputs) =
        (Model::parse(include_str!("../../specs/exact/recurrent.txt")), [tensors::random(F32, &[3, 131, 3], 1)]);
    let (x, [w, r]) = (array(&inputs[0]), [0, 1].map(|at| &model.constants[at].1.values));
    let mut expected = array(&Tensor::zeros(F32, [3, 1, 131, 40]).unwrap());
    for (row, unit) in (0..3 * 131).flat_map(|row| (0..40).map(move |unit| (row, unit))) {
        let before = |term| usize::checked_sub(row, 131).map_or(0.0, |row| expected.values[row * 40 + term]);
        let given: f64 = (0..3).map(|term| w[unit * 3 + term] * x.values[row * 3 + term]).sum();
        expected.values[row * 40 + unit] =
            (given + (0..40).map(|term| r[unit * 40 + term] * before(term)).sum::<f64>()).tanh();
    }
    sessions().for_each(|it| assert!(error(&call(&recurrent::ENTRY, it, &inputs)[0], &expected) < 1e-6, "on {it:?}"));
    for sessions in cpu::instruction_sets() {
        let [alone, threaded] = [&sessions.single, &sessions.threaded].map(|it| call(&recurrent::ENTRY, it, &inputs));
        assert_eq!((alone[0].device(), bits(&alone)), (Device::Cpu, bits(&threaded)));
    }
}

#[test]
fn a_branch_that_cannot_be_built_is_left_out_with_a_note() {
    let model = |other: &str| {
        format!("input x f32 3 1; input c bool; y = If c then_branch={{Neg,x}} else_branch={other}; output y f32")
    };
    let notes = |other| Folder::new(&model(other)).warnings("");
    assert_has(&notes("{Squeeze,x}"), &["takes its `else_branch` is refused, because its results have another rank"]);
    assert_has(&notes("{MatMul,x,x}"), &["takes its `else_branch` is refused, because of its node `else_branch_node`"]);
    assert_has(
        &Folder::new(&model("{Thing,x}")).error(""),
        &["`else_branch_node` (Thing): this operator is not supported"],
    );
}

#[test]
fn the_report_groups_by_operator_and_looks_into_what_was_not_imported() {
    let chain = String::from_iter((0..9).map(|at| format!("x{} = Thing x{at}\n", at + 1)));
    let model =
        format!("input x0 f32 3; {chain} y = If x9 then_branch={{Other,x0}} else_branch={{Neg,x0}}; output y f32");
    let report = Folder::new(&model).error("");
    assert_has(&report, &["nodes `x1_node`, `x2_node`, `x3_node` and 6 more (Thing)", "`then_branch_node` (Other)"]);
}

#[test]
fn an_initializer_that_is_an_input_may_be_fed() {
    let folder = Folder::new("input x f32 4; input w f32 4; weight w 4; y = Add x w; output y f32");
    assert!(folder.explain("").contains("weight w") && !folder.explain("inputs.w = [4]").contains("weight w"));
}

#[test]
fn a_real_sum_of_a_spectrum_has_the_phase_of_pytorch() {
    let x = [Tensor::from_slice(&[-4.0f32, 1.0, 0.0, 2.0], [1, 4, 1]).unwrap()];
    let least = f32::MIN_POSITIVE.into();
    for session in sessions() {
        assert_eq!(array(&call(&phase::ENTRY, session, &x)[0]).values, [-1.0, least, -4.0, 1.0, -7.0, least]);
    }
}

#[test]
fn a_product_after_a_loop_does_not_join_one_inside_it() {
    let model = "input x f32 4 4; input turns i64; weight k 4 4
        in turn input i i64; in turn input goes bool; in turn input s f32 4 4
        in turn p = MatMul k s; in turn p1 = Softmax p; in turn p2 = MatMul p1 p1; in turn p3 = Softmax p2
        in turn next = MatMul p3 p; in turn still = Identity goes; in turn output still bool; in turn output next f32
        t = Softmax x; q = Add t x; looped = Loop turns _ q body=@turn
        after = MatMul k t; y = Concat looped after axis=0; output y f32";
    let kinds = Folder::new(model).kinds("");
    assert!(kinds.split_once("loop_end").is_some_and(|(_, after)| after.contains("matmul")), "{kinds}");
}
