//! Times Gearsmith, the copy or the FMA peak, and the peers in turns, so that a change in the machine's speed meets all alike.

use anyhow::{Context, Result};
use gearsmith::{DType, Session, Tensor};

use crate::call::Call;
use crate::cases::{Case, Group};
use crate::peer::{Library, Peer, Turn};
use crate::standings::{Standings, Times};
use crate::timing::median;
use crate::{Options, markdown};

pub fn run(options: &Options, groups: &[Group]) -> Result<()> {
    for &threads in options.threads.iter().filter(|_| !groups.is_empty()) {
        println!("\n## Operators on {}\n", markdown::threads(threads));
        let session = options.session(threads)?;
        let mut peers = start_peers(options, groups, &session);
        let runs = groups.iter().flat_map(|group| options.dtype.iter().map(move |dtype| (group, dtype)));
        for (group, &dtype) in runs.filter(|(group, dtype)| group.cases[0].entry.dtypes().contains(dtype)) {
            let enters = |peer: &&mut Peer| group.peers.contains(&peer.library) && peer.library.takes(dtype);
            let mut peers: Vec<&mut Peer> = peers.iter_mut().filter(enters).collect();
            let race = |case| race(options, &session, case, dtype, &mut peers);
            let cases = group.cases.iter().map(race).collect::<Result<_>>()?;
            Standings { group, dtype, threads, peers: peers.iter().map(|peer| peer.library).collect(), cases }.print();
        }
    }
    Ok(())
}

fn start_peers(options: &Options, groups: &[Group], session: &Session) -> Vec<Peer> {
    let wanted = |library: &Library| {
        let has_work = groups.iter().any(|group| group.peers.contains(library));
        !options.no_peers && has_work && options.dtype.iter().any(|&dtype| library.takes(dtype))
    };
    let start = |library: Library| {
        let peer = Peer::start(library, session.threads(), session.isa());
        match &peer {
            Ok(peer) => println!("- {} {}", library.name(), peer.version),
            Err(error) => println!("- {} is **skipped**: {error:#}", library.name()),
        }
        peer.ok()
    };
    Library::ALL.iter().copied().filter(wanted).filter_map(start).collect()
}

fn race(options: &Options, session: &Session, case: &Case, dtype: DType, peers: &mut [&mut Peer]) -> Result<Times> {
    let mut call = Call::new(session, case, dtype)?;
    let mut copied = Tensor::zeros(dtype, &case.shapes[0])?;
    for peer in peers.iter_mut() {
        let (folder, library) = (tempfile::tempdir()?, peer.library.name());
        peer.prepare(case, &call, folder.path()).with_context(|| format!("{library} on {} in {dtype}", case.name))?;
    }

    let (mut ours, mut limit, mut theirs) = (Vec::new(), Vec::new(), vec![Vec::new(); peers.len()]);
    for _ in 0..options.turns {
        ours.push(call.turn());
        limit.push(if case.products > 0 {
            case.products as f64 / gearsmith::measure::peak(session, 32).expect("it only counts") * 1e6
        } else {
            call.copy_turn(&mut copied)
        });
        for (peer, turns) in peers.iter_mut().zip(&mut theirs) {
            turns.push(peer.turn().context(peer.library.name())?);
        }
    }
    let typical = |turns: &Vec<Turn>| {
        let (whole, empty): (Vec<f64>, Vec<f64>) = turns.iter().map(|turn| (turn.whole, turn.empty)).unzip();
        Turn { whole: median(&whole), empty: median(&empty) }
    };
    let peers = theirs.iter().map(typical).collect();
    Ok(Times { case: case.name.clone(), key: call.plan.key(), ours: median(&ours), limit: median(&limit), peers })
}
