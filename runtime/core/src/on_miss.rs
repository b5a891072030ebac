//! What becomes of a call that matches no gear.

/// What an entry does with a shape that matches none of its gears. Nothing is ever padded to fit one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OnMiss {
    /// Runs it, with a schedule chosen when the call is planned.
    Fallback,
    /// Refuses it.
    Error,
}
