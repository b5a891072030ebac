//! Where intermediate tensors lie in the workspace.

/// A buffer that is in use from step `first` through step `last`.
#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

/// Gives each buffer the lowest offset, a multiple of `align`, that is free during its steps.
///
/// The buffers come in the order of their first steps. Returns the offsets and the size of the whole, which
/// saturates.
pub fn place(buffers: &[Buffer], align: usize) -> (Vec<usize>, usize) {
    struct Live {
        start: usize,
        end: usize,
        last: usize,
    }
    let mut live: Vec<Live> = Vec::new();
    let mut total = 0;
    let offsets = buffers.iter().map(|buffer| {
        live.retain(|other| other.last >= buffer.first);
        let bytes = buffer.bytes.checked_next_multiple_of(align).unwrap_or(usize::MAX);
        let (mut start, mut index) = (0usize, 0);
        while let Some(other) = live.get(index).filter(|other| other.start < start.saturating_add(bytes)) {
            (start, index) = (other.end, index + 1);
        }
        let end = start.saturating_add(bytes);
        live.insert(index, Live { start, end, last: buffer.last });
        total = total.max(end);
        start
    });
    (offsets.collect(), total)
}
