/// What tiling arithmetic knows of a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hardware {
    /// The most cores that a tiling may count on. A call uses no more than its session has.
    pub cores: usize,
    /// The fast memory of one core.
    pub local_bytes: usize,
    /// The unit in which memory moves.
    pub block_bytes: usize,
    /// `f32` lanes of a vector.
    pub lanes: usize,
    /// The shared cache. Outputs that outgrow it are written past it.
    pub cache_bytes: usize,
}

impl Hardware {
    /// Any CPU. The build does not know the machine, and every instruction set is given 16 lanes.
    pub const CPU: Self =
        Self { cores: 1024, local_bytes: 32 << 10, block_bytes: 64, lanes: 16, cache_bytes: 24 << 20 };

    /// The same with at most this many cores.
    pub const fn with_cores(self, cores: usize) -> Self {
        Self { cores: if cores < self.cores { cores } else { self.cores }, ..self }
    }
}
