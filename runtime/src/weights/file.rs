//! A library's weights file in memory, where every byte of it has been checked.

use std::fs::File;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use arrayvec::ArrayVec;
use gearsmith_core::weights_file::{self, HEADER, Offsets};
use memmap2::{Mmap, MmapMut};

use super::derived::{Derived, OF_EMBEDDED};
use crate::definition::WeightsFile;
use crate::error::{Error, ErrorKind, Result, refuse};

/// What a thread reads at once: a huge page.
const PIECE: usize = 2 << 20;

pub(crate) struct Loaded {
    bytes: Mmap,
    offsets: Offsets,
    derived: Derived,
}

/// A file that is loaded or embedded.
#[derive(Clone, Copy)]
pub(super) struct Contents<'a> {
    library: &'static WeightsFile,
    bytes: &'a [u8],
    offsets: &'a Offsets,
    pub derived: &'a Derived,
}

impl Loaded {
    /// Copies the file, so that nothing that later happens to it matters.
    pub fn read(library: &WeightsFile, path: &Path) -> Result<Self> {
        let (file, length) = open(path)?;
        let mut bytes = allocate(length)?;
        let read = |(index, piece): (usize, &mut [u8])| read_at(&file, piece, index * PIECE);
        in_parallel(bytes.chunks_mut(PIECE).enumerate(), length, read)
            .into_iter()
            .try_for_each(|done| done.map_err(unreadable))?;
        Self::checked(library, bytes.make_read_only().map_err(unreadable)?)
    }

    /// # Safety
    /// Nothing writes to the file or truncates it while the result lives.
    pub unsafe fn map(library: &WeightsFile, path: &Path) -> Result<Self> {
        // SAFETY: the caller keeps the file's bytes as they are for the life of the mapping.
        Self::checked(library, unsafe { Mmap::map(&open(path)?.0) }.map_err(unreadable)?)
    }

    pub fn copy(library: &WeightsFile, given: &[u8]) -> Result<Self> {
        weights_file::check_header(given, given.len() as u64).map_err(unreadable)?;
        let mut bytes = allocate(given.len())?;
        in_parallel(bytes.chunks_mut(PIECE).zip(given.chunks(PIECE)), given.len(), |(to, from)| {
            to.copy_from_slice(from)
        });
        Self::checked(library, bytes.make_read_only().map_err(unreadable)?)
    }

    fn checked(library: &WeightsFile, bytes: Mmap) -> Result<Self> {
        let bytes = expanded(&bytes)?.unwrap_or(bytes);
        Ok(Self { offsets: check(library, &bytes)?, bytes, derived: Derived::new() })
    }

    pub(super) fn contents(&self, library: &'static WeightsFile) -> Contents<'_> {
        Contents { library, bytes: &self.bytes, offsets: &self.offsets, derived: &self.derived }
    }
}

impl<'a> Contents<'a> {
    /// The file that a library embeds, if any. It is checked when first asked for.
    pub fn embedded(library: &'static WeightsFile) -> Result<Option<Self>> {
        let Some(bytes) = library.embedded.map(|aligned| &aligned.0) else { return Ok(None) };
        let open = || expanded(bytes).and_then(|own| Ok((check(library, own.as_deref().unwrap_or(bytes))?, own)));
        match library.opened.get_or_init(open) {
            Ok((offsets, own)) => {
                Ok(Some(Self { library, bytes: own.as_deref().unwrap_or(bytes), offsets, derived: &OF_EMBEDDED }))
            }
            Err(error) => Err(error.clone().within(format_args!("cannot use the embedded `{}`", library.name))),
        }
    }

    /// Those of a need for integers, if the file is of a version that has it as floats.
    pub fn floats(self, need: usize) -> Option<&'a [u8]> {
        let bytes = self.library.needs[need].as_floats.filter(|_| weights_file::lacks_integers(self.bytes))?;
        Some(&self.bytes[self.offsets[need]?..][..bytes])
    }

    /// The bytes of one of the library's needs.
    pub fn tensor(self, need: usize) -> Option<&'a [u8]> {
        Some(&self.bytes[self.offsets[need]?..][..self.library.needs[need].bytes])
    }
}

/// The file and its length, if its header is right.
fn open(path: &Path) -> Result<(File, usize)> {
    // Opening a pipe might never end.
    match path.metadata().map_err(unreadable)? {
        metadata if metadata.is_dir() => refuse!(Weights, "it is a folder"),
        metadata if !metadata.is_file() => refuse!(Weights, "it is not a file"),
        _ => {}
    }
    let file = File::open(path).map_err(unreadable)?;
    let length = file.metadata().map_err(unreadable)?.len();
    let start = &mut [0; HEADER][..length.min(HEADER as u64) as usize];
    read_at(&file, start, 0).map_err(unreadable)?;
    weights_file::check_header(start, length).map_err(unreadable)?;
    Ok((file, length.try_into().map_err(unreadable)?))
}

fn check(library: &WeightsFile, bytes: &[u8]) -> Result<Offsets> {
    let checksums = |blocks: &[&[u8]]| in_parallel(blocks.iter().copied(), bytes.len(), weights_file::checksum);
    weights_file::open(bytes, library.needs, &checksums).map_err(unreadable)
}

/// The file that a compressed one holds.
#[cfg(feature = "compression")]
fn expanded(file: &[u8]) -> Result<Option<Mmap>> {
    let Some(blocks) = weights_file::compressed::blocks(file).map_err(unreadable)? else { return Ok(None) };
    let length = blocks.iter().map(|block| block.expanded).sum();
    let mut bytes = allocate(length)?;
    let mut rest = &mut bytes[..];
    let places = blocks.iter().map_while(|block| Some((block, rest.split_off_mut(..block.expanded)?)));
    let inflate = |stream: &[u8], to: &mut [u8]| {
        miniz_oxide::inflate::decompress_slice_iter_to_slice(to, [stream].into_iter(), false, true) == Ok(to.len())
    };
    if in_parallel(places, length, |(block, to)| block.expand(to, inflate)).contains(&false) {
        refuse!(Weights, "it is damaged: a compressed block is wrong");
    }
    bytes.make_read_only().map(Some).map_err(unreadable)
}

#[cfg(not(feature = "compression"))]
fn expanded(_: &[u8]) -> Result<Option<Mmap>> {
    Ok(None)
}

/// Pages that nothing has touched, so that the threads which fill them also share the faults.
fn allocate(length: usize) -> Result<MmapMut> {
    let Ok(bytes) = MmapMut::map_anon(length) else { refuse!(Memory, "cannot allocate {length} bytes") };
    // Without huge pages, loading only takes longer.
    #[cfg(target_os = "linux")]
    let _ = bytes.advise(memmap2::Advice::HugePage);
    Ok(bytes)
}

/// Maps `items` in order, on as many threads as `bytes` of work are worth.
fn in_parallel<T, R: Send>(
    items: impl Iterator<Item = T> + Send,
    bytes: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    const MOST_THREADS: usize = 8;
    let worth = (bytes / (2 * PIECE)).min(MOST_THREADS);
    let threads = if worth > 1 { thread::available_parallelism().map_or(1, |cores| cores.get().min(worth)) } else { 1 };
    let items = Mutex::new(items.enumerate());
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let serve = || std::iter::from_fn(&next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    // A scope would leave a handle of the caller's thread allocated, which a C program's leak check reports.
    // SAFETY: each helper is joined below, before anything that it borrows is dropped, even if the work panics.
    let spawn = |_| unsafe { thread::Builder::new().spawn_unchecked(serve) };
    // The work of a thread that cannot start falls to the others.
    let helpers: ArrayVec<_, MOST_THREADS> = (1..threads).flat_map(spawn).collect();
    let own = panic::catch_unwind(AssertUnwindSafe(serve));
    let shares: Vec<_> = helpers.into_iter().map(JoinHandle::join).chain([own]).collect();
    let mut results: Vec<_> =
        shares.into_iter().flat_map(|share| share.unwrap_or_else(|payload| panic::resume_unwind(payload))).collect();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: usize) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset as u64)
}

#[cfg(not(unix))]
fn read_at(mut file: &File, bytes: &mut [u8], offset: usize) -> io::Result<()> {
    static POSITION: Mutex<()> = Mutex::new(());
    let _position = POSITION.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset as u64)).and_then(|_| io::Read::read_exact(&mut file, bytes))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Weights, cause)
}
