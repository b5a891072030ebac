use std::sync::Barrier;
use std::thread;

use gearsmith::DType::F32;
use gearsmith::{Binding, Plan, Session, Tensor, Workspace};
use gearsmith_tests::tensors::identical;
use gearsmith_tests::{Layout, machine, sweep};

const CALLERS: usize = 6;

#[test]
fn sessions_and_plans_cross_threads() {
    fn crosses<T: Send + Sync>() {}
    crosses::<(Session, Plan, Binding, Workspace, Tensor, gearsmith::Error)>();
}

#[test]
fn many_callers_share_a_session_and_its_plans() {
    let session = machine::session(machine::best().isa(), 4);
    let cases =
        [[1001, 77, 1], [1, 100_001, 1], [3, 16, 1], [2, 1100, 40]].map(|size| sweep::sized("softmax", F32, size));
    let plans = cases.each_ref().map(|case| case.plan(&session));
    let expected = cases.each_ref().map(|case| case.run(&session, &Layout::Aligned, &Layout::Aligned).outputs);

    let (start, rounds) = (Barrier::new(CALLERS), if machine::is_quick() { 4 } else { 100 });
    let call = |caller: usize| {
        start.wait();
        for index in (caller..caller + rounds).map(|round| round % cases.len()) {
            let case = &cases[index];
            let plan = if caller.is_multiple_of(2) { plans[index].clone() } else { case.plan(&session) };
            assert!(identical(&plan.call(&case.inputs[0]).unwrap(), &expected[index]), "{case}");
        }
    };
    thread::scope(|scope| (0..CALLERS).for_each(|caller| drop(scope.spawn(move || call(caller)))));
}

#[test]
fn a_plan_outlives_its_session() {
    let case = sweep::sized("softmax", F32, [1001, 77, 1]);
    let plan = case.plan(&machine::session(machine::best().isa(), 2));
    case.check(&plan.call(&case.inputs[0]).unwrap());
}
