//! Decides how many threads an adaptive session uses.
//!
//! A step waits for its slowest thread, so a core that is shared with a busy neighbour can cost more than it adds.
//! Nothing but latency tells whether it does. So the governor now and then tries a narrower or a wider split, and keeps
//! it if calls get quicker. Lasting slowness brings the next trial forward, and each trial in vain puts it off.

/// The least time in calls, and the least calls, that make a window.
const WINDOW: (u64, u32) = (40_000_000, 4);
/// So many windows make a verdict, which a passing hiccup does not.
const SPAN: usize = 3;
/// The most windows between two trials: on all threads, and on fewer.
const PATIENCE: [u32; 2] = [256, 32];

pub(super) struct Governor {
    threads: usize,
    width: usize,
    /// The nanoseconds of this window's calls, those of the quickest ever of their shapes, and their number.
    window: (u64, u64, u32),
    /// The ratio of those two times in each of the last windows at this width.
    recent: Vec<f64>,
    /// The least verdict since the last trial.
    usual: f64,
    /// While on trial, the width before and its verdict.
    trial: Option<(usize, f64)>,
    tries_wider: bool,
    /// Windows until the next trial, and until the one after that if it is in vain.
    wait: u32,
    patience: u32,
}

impl Governor {
    pub fn new(threads: usize) -> Self {
        let (window, recent, usual) = ((0, 0, 0), Vec::with_capacity(SPAN), f64::INFINITY);
        Self { threads, width: threads, window, recent, usual, trial: None, tries_wider: false, wait: 4, patience: 16 }
    }

    /// Takes the nanoseconds of a call and the least of its shape, and returns the width for the next.
    pub fn observe(&mut self, time: u64, least: u64) -> usize {
        self.window = (self.window.0 + time, self.window.1 + least, self.window.2 + 1);
        if self.window.0 >= WINDOW.0 && self.window.2 >= WINDOW.1 {
            let (time, least, _) = std::mem::take(&mut self.window);
            self.recent.drain(..self.recent.len() / SPAN);
            self.recent.push(time as f64 / least.max(1) as f64);
            self.decide();
        }
        self.width
    }

    fn decide(&mut self) {
        let verdict = self.recent.iter().sum::<f64>() / self.recent.len() as f64;
        let is_whole = self.recent.len() == SPAN;
        match self.trial {
            Some((before, theirs)) if is_whole || verdict > 1.25 * theirs => {
                // A tie goes to more threads.
                if verdict < theirs * if self.width > before { 1.0 } else { 0.95 } {
                    (self.wait, self.patience) = (8, 16);
                } else {
                    (self.width, self.tries_wider) = (before, !self.tries_wider);
                    self.wait = self.patience.min(PATIENCE[usize::from(before < self.threads)]);
                    self.patience = 2 * self.wait;
                }
                self.restart(None);
            }
            None if is_whole => {
                (self.usual, self.wait) = (self.usual.min(verdict), self.wait.saturating_sub(1));
                let has_degraded = self.recent.iter().all(|&window| window > 1.25 * self.usual);
                if has_degraded || self.wait == 0 {
                    self.tries_wider =
                        self.width == 1 || (self.tries_wider && !has_degraded && self.width < self.threads);
                    self.restart(Some((self.width, verdict)));
                    let step = self.width.div_ceil(4);
                    self.width = if self.tries_wider { self.threads.min(self.width + step) } else { self.width - step };
                }
            }
            _ => {}
        }
    }

    fn restart(&mut self, trial: Option<(usize, f64)>) {
        (self.trial, self.usual) = (trial, f64::INFINITY);
        self.recent.clear();
    }
}
