//! Subgraph tuning: builds each entry with one fusion less or another layout, and keeps what makes it faster.

use std::path::Path;
use std::time::Instant;

use gearsmith_codegen::bank::{Line, Subject, Survey, Switch, Switches};

use super::Tune;
use super::journal::Journal;
use crate::console;
use crate::measure::turns::{self, TO_BE_SURE};
use crate::measure::{GEAR, Harness, Trial};

/// Two programs lie differently in memory, which alone can make a difference of a percent or two.
const REAL: f64 = 1.03;

/// All gears have one graph, so that so many of them speak for the rest.
const MOST_CASES: usize = 8;

/// What the journal has for each entry.
pub fn known(journal: &Journal, survey: &Survey) -> Switches {
    let of =
        |subject: &Subject| Some((subject.name.clone(), Switch::parse_all(&journal.line(&subject.key)?.tuning).ok()?));
    survey.subjects.iter().filter_map(of).filter(|(_, switches)| !switches.is_empty()).collect()
}

impl Tune {
    /// Returns whether it finished.
    pub(super) fn graphs(
        &self,
        journal: &mut Journal,
        plain: &Survey,
        shared: &Path,
        deadline: Instant,
    ) -> anyhow::Result<bool> {
        let surveyed = |switches: &Switches| anyhow::Ok(self.target.builder()?.study(self.study(switches)).survey()?);
        let mut current = None;
        for (round, switch) in Switch::ALL.into_iter().enumerate() {
            let is_due = |subject: &&Subject| {
                !subject.is_deterministic && journal.next_round(&subject.key).is_some_and(|first| first <= round)
            };
            let (due, kept): (Vec<&Subject>, _) =
                (plain.subjects.iter().filter(is_due).collect(), known(journal, plain));
            if due.is_empty() {
                continue;
            } else if Instant::now() > deadline {
                return Ok(false);
            }
            // A switch that is kept already is tried the other way.
            let mut tried = kept.clone();
            for own in due.iter().map(|subject| &subject.name) {
                let own = tried.entry(own.clone()).or_default();
                match own.iter().position(|&known| known == switch) {
                    Some(place) => _ = own.remove(place),
                    None => own.push(switch),
                }
            }
            let before = current.take().map_or_else(|| surveyed(&kept), Ok)?;
            let (after, mut harnesses, mut lines) = (surveyed(&tried)?, None, Vec::new());
            for (index, subject) in
                before.subjects.iter().enumerate().filter(|(_, own)| due.iter().any(|due| due.key == own.key))
            {
                let (mut switches, mut gain) = (&kept, journal.line(&subject.key).map_or(1.0, |line| line.gain));
                if subject.arranged != after.subjects[index].arranged {
                    let start =
                        |switches| anyhow::Ok(Harness::start(&self.target, self.study(switches), Some(shared))?.0);
                    let harnesses = if let Some(harnesses) = &mut harnesses {
                        harnesses
                    } else {
                        harnesses.insert([start(&kept)?, start(&tried)?])
                    };
                    let Some((own, is_better)) = compare(harnesses, index, subject, deadline)? else {
                        return journal.record(lines).map(|()| false);
                    };
                    let (name, tried_now) = (subject.name.escape_debug(), Switch::describe_all(&tried[&subject.name]));
                    console::say(format_args!(
                        "{name} with {tried_now}: {own:.2}×{}",
                        if is_better { ", kept" } else { "" }
                    ));
                    (switches, gain) = if is_better { (&tried, gain * own) } else { (switches, gain) };
                } else if journal.line(&subject.key).is_none() {
                    // An entry that no switch changes needs no line.
                    continue;
                }
                let tuning = Switch::describe_all(switches.get(&subject.name).map_or(&[], Vec::as_slice));
                let resume = Some(round + 1).filter(|&next| next < Switch::ALL.len());
                lines.push((subject.key.clone(), Line::new(subject.name.clone(), tuning, gain, 0.0, resume)));
            }
            journal.record(lines)?;
            current = (known(journal, plain) == kept).then_some(before);
        }
        Ok(true)
    }
}

/// The second program's gain, and whether it is right, faster on the whole and slower in no gear. `None` if the time ran out.
fn compare(
    harnesses: &mut [Harness; 2],
    index: usize,
    subject: &Subject,
    deadline: Instant,
) -> anyhow::Result<Option<(f64, bool)>> {
    let (mut gains, mut wins, mut loses) = (Vec::new(), false, false);
    for case in
        subject.cases.iter().filter(|case| case.gear.is_some()).step_by(subject.cases.len().div_ceil(MOST_CASES).max(1))
    {
        let trial = Trial { index, subject, case };
        if harnesses[0].load(trial, &[])?.is_none() || harnesses[1].load(trial, &[])?.is_none() {
            continue;
        }
        harnesses[0].list::<String>("keep", "")?;
        harnesses[1].list::<String>("adopt", "")?;
        if !harnesses[1].is_right(GEAR, false)? {
            console::say(format_args!("note: {trial}: a graph is passed over, since it changes the results"));
            return Ok(Some((1.0, false)));
        }
        let turn = |side: usize| harnesses[side].list("time", GEAR);
        let Some(times) = turns::race_until(deadline, 2, TO_BE_SURE, turn)? else { return Ok(None) };
        let (before, after) = (&times[0][0], &times[1][0]);
        gains.push(after.gain_over(before));
        (wins, loses) = (wins || after.beats(before, REAL), after.gain_over(before) < 0.99);
        if loses {
            break;
        }
    }
    let gain = turns::geometric_mean(gains.into_iter());
    Ok(Some((gain, wins && !loses && gain >= REAL)))
}
