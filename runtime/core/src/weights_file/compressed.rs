//! Version 3 of a weights file, which is one of version 2 in compressed blocks.
//!
//! Its header has the length of that file in place of the index's start, and the checksum of all that follows in place
//! of the index's. A block begins with three words of 4 bytes: its length when expanded, its length here, and a width.
//! With a width of 0 it is as it was. Otherwise it is a Deflate stream of the first byte of each element of that width,
//! then the second, and so on: exponents then lie together, and compress well.

use std::ops::Range;

use super::{BLOCK, COMPRESSED, HEADER, check_header, checksum, header};

const WORDS: usize = 3 * size_of::<u32>();

pub struct Block<'a> {
    pub expanded: usize,
    width: usize,
    stored: &'a [u8],
}

/// `tensors` are the parts of the file to compress, in order, each with the width of its elements.
pub fn compress(file: &[u8], tensors: &[(Range<usize>, usize)], deflate: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (mut all, mut done) = (vec![0; HEADER], 0);
    for (tensor, width) in tensors.iter().cloned().chain([(file.len()..file.len(), 0)]) {
        for (bytes, width) in [(&file[done..tensor.start], 0), (&file[tensor.clone()], width)] {
            for block in bytes.chunks(BLOCK) {
                let planes =
                    || Vec::from_iter((0..width).flat_map(|first| block[first..].iter().step_by(width)).copied());
                let smaller = (width > 0).then(|| deflate(&planes())).filter(|stream| stream.len() < block.len());
                let (stored, width) = smaller.as_ref().map_or((block, 0), |stream| (stream, width));
                all.extend([block.len(), stored.len(), width].map(|word| (word as u32).to_le_bytes()).as_flattened());
                all.extend(stored);
            }
        }
        done = tensor.end;
    }
    let numbers = [COMPRESSED, all.len() as u64, file.len() as u64, checksum(&all[HEADER..]), 0];
    all[..HEADER].copy_from_slice(&header(numbers));
    all
}

/// `None` if the file is not compressed.
pub fn blocks(file: &[u8]) -> Result<Option<Vec<Block<'_>>>, String> {
    let [COMPRESSED, _, length, sum, zero] = check_header(file, file.len() as u64)? else { return Ok(None) };
    let (mut rest, mut blocks) = (&file[HEADER..], Vec::new());
    while let Some((words, after)) = rest.split_first_chunk::<WORDS>() {
        let [expanded, bytes, width] = [0, 1, 2].map(|word| u32::from_le_bytes(words.as_chunks().0[word]) as usize);
        // Deflate gains no more than that.
        let is_sound = expanded <= BLOCK.min(bytes.saturating_mul(1032)) && expanded % width.max(1) == 0;
        let Some((stored, after)) = after.split_at_checked(bytes).filter(|_| is_sound) else { break };
        blocks.push(Block { expanded, width, stored });
        rest = after;
    }
    let is_whole = rest.is_empty() && blocks.iter().map(|block| block.expanded as u64).sum::<u64>() == length;
    if is_whole && zero == 0 && checksum(&file[HEADER..]) == sum {
        return Ok(Some(blocks));
    }
    Err("it is damaged: its compressed blocks are wrong".into())
}

impl Block<'_> {
    /// Returns whether it fills `to`. So does `inflate`, of a stream.
    pub fn expand(&self, to: &mut [u8], inflate: impl Fn(&[u8], &mut [u8]) -> bool) -> bool {
        if self.width == 0 {
            return (self.stored.len() == to.len()).then(|| to.copy_from_slice(self.stored)).is_some();
        }
        let mut planes = vec![0; to.len()];
        let is_whole = inflate(self.stored, &mut planes);
        for (first, plane) in planes.chunks((to.len() / self.width).max(1)).enumerate() {
            to.chunks_exact_mut(self.width).zip(plane).for_each(|(element, &byte)| element[first] = byte);
        }
        is_whole
    }
}
