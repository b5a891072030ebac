//! What a call costs apart from its kernel.

use std::hint::black_box;

use anyhow::Result;
use bench_kernels::dispatch::scores;
use gearsmith::{DType, Session, Tensor, TensorSpec};

use crate::Options;
use crate::call::Call;
use crate::cases::Case;
use crate::markdown::{self, number, target};
use crate::timing::{median, turn};

const PLAN_NANOSECONDS: f64 = 100.0;

pub fn run(options: &Options) -> Result<()> {
    let session = options.session(1)?;
    let nanoseconds = |turn: &mut dyn FnMut() -> f64| median(&Vec::from_iter((0..options.turns).map(|_| turn()))) * 1e3;
    let plan = |spec| scores::plan(&session, black_box(spec)).expect("it is a gear");

    let spec = |case: Case| TensorSpec::new(DType::F32, [case.shapes[0][0], case.shapes[0][1], 16]);
    let mut specs = Case::per_gear(&scores::ENTRY).map(spec).collect::<Result<Vec<_>, _>>()?;
    let (gears, last) = (specs.len(), specs[specs.len() - 1]);
    fastrand::Rng::with_seed(0).shuffle(&mut specs);
    let mut shuffled = specs.iter().cycle();
    let one_gear = nanoseconds(&mut || turn(|| plan(last)));
    let all_gears = nanoseconds(&mut || turn(|| shuffled.next().copied().map(plan)));

    let mut call = Call::new(&session, &Case::new(&scores::ENTRY, &[1, 1, 16]), DType::F32)?;
    let mut binding = call.plan.bind([Tensor::zeros(DType::F32, [1, 1, 16])?])?;
    let monitored = Session::builder().threads(1).monitor(true).build()?;
    let (x, mut y) = (Tensor::zeros(DType::F32, [1, 1, 16])?, Tensor::zeros(DType::F32, [1, 1, 16])?);
    let mut whole = |session| {
        turn(|| scores::plan(session, x.spec()).and_then(|plan| plan.run(x.view(), y.view_mut(), &mut [0_u8; 0][..])))
    };
    let monitoring = nanoseconds(&mut || whole(&monitored) - whole(&session));
    let rows = [
        ("Plan, on the last gear", one_gear),
        ("Plan, on all gears in random order", all_gears),
        ("Run of softmax 1×1×16", nanoseconds(&mut || call.turn())),
        ("Replay of it", nanoseconds(&mut || turn(|| binding.replay()))),
        ("The one-line call, which allocates", nanoseconds(&mut || turn(|| scores(call.inputs[0].view())))),
        ("What a monitor adds to a plan and a run", monitoring),
    ];

    println!("\n## dispatch: {gears} gears");
    markdown::table(&["Step", "ns"], &rows.map(|(step, time)| vec![step.to_owned(), number(time)]));
    let slower = one_gear.max(all_gears);
    target(slower < PLAN_NANOSECONDS, format!("plan on a gear hit in under {PLAN_NANOSECONDS} ns"), number(slower));
    target(monitoring < 50.0, "monitoring in under 50 ns a call", number(monitoring));
    Ok(())
}
