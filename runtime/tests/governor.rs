//! The adaptive mode's decisions, on made-up latencies.

#[path = "../src/monitor/governor.rs"]
mod governor;

use governor::Governor;

struct Machine {
    governor: Governor,
    width: usize,
    least: u64,
}

impl Machine {
    fn new(threads: usize) -> Self {
        Self { governor: Governor::new(threads), width: threads, least: u64::MAX }
    }

    /// Calls for so many seconds, given the microseconds of a call at a width. Returns the mean of those, and of the width.
    fn run(&mut self, seconds: f64, micros: impl Fn(usize) -> u64) -> (f64, f64) {
        let (mut spent, mut widths, mut calls) = (0.0, 0.0, 0);
        while spent < seconds * 1e6 {
            let time = micros(self.width) * (950 + calls * 37 % 100);
            (spent, widths, calls) = (spent + time as f64 / 1e3, widths + self.width as f64, calls + 1);
            self.least = self.least.min(time);
            self.width = self.governor.observe(time, self.least);
        }
        (spent / calls as f64, widths / calls as f64)
    }
}

fn quiet(width: usize) -> u64 {
    2400 / width as u64
}

/// A step on more threads than there are free cores waits for one that is not running.
fn with_free_cores(free: usize) -> impl Fn(usize) -> u64 {
    move |width| if width <= free { quiet(width) } else { 2 * quiet(free) }
}

#[test]
fn on_a_quiet_machine_trials_cost_under_a_percent() {
    for threads in [2, 8] {
        let (micros, _) = Machine::new(threads).run(60.0, quiet);
        assert!(micros < 1.01 * quiet(threads) as f64, "{micros}");
    }
}

#[test]
fn it_narrows_beside_a_busy_neighbour_and_widens_when_that_is_gone() {
    for (threads, free) in [(2, 1), (8, 6)] {
        let mut machine = Machine::new(threads);
        machine.run(30.0, quiet);
        machine.run(0.5, with_free_cores(free));
        let (micros, _) = machine.run(20.0, with_free_cores(free));
        assert!(micros < 1.05 * quiet(free) as f64, "{micros}");
        machine.run(4.0, quiet);
        assert!(machine.run(10.0, quiet).1 > 0.98 * threads as f64);
    }
}

#[test]
fn it_needs_no_quiet_start() {
    let mut machine = Machine::new(2);
    machine.run(1.0, with_free_cores(1));
    assert!(machine.run(10.0, with_free_cores(1)).1 < 1.05);
}

#[test]
fn a_hiccup_changes_nothing() {
    let mut machine = Machine::new(2);
    machine.run(30.0, quiet);
    machine.run(0.04, |_| 20_000);
    assert_eq!(machine.run(0.5, quiet).1, 2.0);
}
