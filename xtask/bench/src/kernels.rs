//! The kernels that the benchmarks time.

gearsmith::include_spec!("specs/bench.toml");
gearsmith::include_spec!("specs/bench_contractions.toml");
gearsmith::include_spec!("specs/bench_dispatch.toml");
gearsmith::include_spec!("specs/bench_fallback.toml");
gearsmith::include_spec!("specs/bench_short.toml");
include!(concat!(env!("OUT_DIR"), "/gpu_cases.rs"));
