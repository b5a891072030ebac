//! Reads version 1. Bytes 40 to 47 are the XXH64 of all bytes from 64 on. The tensors are followed by a line for each,
//! as in `"w": f32[24, 20] as [1, 2, 24, 16] at 64`, which names no entry. Equal tensors are there once, under the name
//! of the first.

use xxhash_rust::xxh64::xxh64;

use super::{HEADER, Need, Offsets, extent};
use crate::{DType, Listed, Packing};

struct Line<'a> {
    /// With its quotes.
    name: &'a str,
    /// The dtype and the shape.
    declared: &'a str,
    in_panels: bool,
    offset: usize,
    bytes: usize,
}

pub(super) fn open(file: &[u8], checksum: u64, needs: &[Need<'_>]) -> Result<Offsets, String> {
    if xxh64(&file[HEADER..], 0) != checksum {
        return Err("it is damaged: its checksum is wrong".into());
    }
    let lines = index(file).ok_or("it is damaged: its index is wrong")?;
    let distinct = || needs.iter().enumerate().filter(|(index, need)| need.first == Some(*index));
    // Filters that the library needs in another form, as a `ConvTranspose`'s may be, have no line for that reason.
    let are_all_read = lines.iter().all(|line| !line.in_panels || distinct().any(|(_, need)| line.could_hold(need)));
    let offset = |first: usize| {
        let need = &needs[first];
        let alike: Vec<&Line<'_>> = lines.iter().filter(|line| line.could_hold(need)).collect();
        let named: Vec<&&Line<'_>> = alike.iter().filter(|line| line.is_named(need)).collect();
        let peers = || distinct().filter(|(_, peer)| (peer.dtype, peer.shape) == (need.dtype, need.shape));
        let namesakes: Vec<usize> = peers()
            .filter(|(_, peer)| {
                stem(peer.name) == stem(need.name) && (peer.format == Packing::PLAIN) == (need.format == Packing::PLAIN)
            })
            .map(|(index, _)| index)
            .collect();
        // Tensors of one name are in the order of their entries. One that has no line was equal to another.
        match alike[..] {
            _ if named.len() == namesakes.len() => Ok(named[namesakes.partition_point(|&index| index < first)].offset),
            [only] if are_all_read && peers().any(|(_, peer)| peer.format == need.format && only.is_named(peer)) => {
                Ok(only.offset)
            }
            _ => Err(format!(
                "it is of version 1, and has no tensor that is certain to be weight `{}` of `{}`; write it again with `build --weights-only`",
                need.name, need.entry
            )),
        }
    };
    needs.iter().map(|need| need.first.map(offset).transpose()).collect()
}

/// The last line says where the last tensor ends, and so where the first line begins.
fn index(file: &[u8]) -> Option<Vec<Line<'_>>> {
    let end = String::from_utf8_lossy(&file[file.len().saturating_sub(512)..]);
    let last = Line::parse(end.trim_end())?;
    let (tensors, index) = file.split_at_checked(extent(last.offset, last.bytes)?.end)?;
    let is_inside = |line: &Line<'_>| {
        line.offset.is_multiple_of(HEADER) && extent(line.offset, line.bytes).is_some_and(|it| it.end <= tensors.len())
    };
    str::from_utf8(index).ok()?.lines().map(|line| Line::parse(line).filter(is_inside)).collect()
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (line, offset) = line.rsplit_once("] at ")?;
        let (line, form) = line.rsplit_once(" as [")?;
        let (name, declared) = line.rsplit_once(": ").unwrap_or(("", line));
        let size = DType::from_name(declared.split_once('[')?.0)?.size();
        let bytes = form.split(", ").try_fold(size, |bytes, dim| bytes.checked_mul(dim.parse().ok()?))?;
        Some(Self { name, declared, in_panels: !form.ends_with(", 1"), offset: offset.parse().ok()?, bytes })
    }

    fn could_hold(&self, need: &Need<'_>) -> bool {
        (self.bytes, self.in_panels) == (need.as_floats.unwrap_or(need.bytes), need.format != Packing::PLAIN)
            && self.declared == format!("{}{}", need.dtype, Listed(need.shape))
    }

    fn is_named(&self, need: &Need<'_>) -> bool {
        let quoted = format!("{:?}", need.name);
        stem(self.name.trim_matches('"')) == stem(quoted.trim_matches('"'))
    }
}

/// Weights without a name are `constant.N`, where the number also counts constants that depend on the importer's version.
fn stem(name: &str) -> &str {
    let numbered = name.rsplit_once('.').filter(|(_, number)| number.parse::<usize>().is_ok());
    numbered.map(|(stem, _)| stem).filter(|stem| stem.ends_with("constant")).unwrap_or(name)
}
