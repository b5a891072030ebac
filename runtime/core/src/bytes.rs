//! Amounts of memory as users write them.

/// Reads a number of bytes, KiB, MiB or GiB, in any letter case.
pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let with_unit =
        |(unit, shift): (&str, u32)| text.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(1 << shift);
    [("kib", 10), ("mib", 20), ("gib", 30), ("", 0)].into_iter().find_map(with_unit)
}
