//! Compresses and decompresses whole streams on all cores.

use std::io::{self, Read, Write};
use std::ops::AddAssign;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use super::super::ANCHOR;
use super::codec::BlockEncoder;
use super::header::{Chain, Header};
use super::scan::Tail;
use super::sequential::{Piece, Pieces};
use super::writer::{PREVIEW_BYTES, block_end, bytes_wanted, write_block, write_end_mark};
use crate::error::Error;
use crate::pages::prefer_large_pages;
use crate::progress::{self, Progress};
use crate::threads::{cores, lock, with_helpers};

/// Reading and writing are done in turn, and cannot feed more threads than this.
const MAX_THREADS: usize = 16;

/// The sizes of what was compressed or decompressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sizes {
    /// The bytes of the streams as they were received.
    pub plain_bytes: u64,
    /// Their bytes when compressed.
    pub compressed_bytes: u64,
    /// The plain bytes that a compressed input has lost, because it is damaged or cut short.
    pub lost_bytes: u64,
}

impl AddAssign for Sizes {
    fn add_assign(&mut self, other: Self) {
        self.plain_bytes += other.plain_bytes;
        self.compressed_bytes += other.compressed_bytes;
        self.lost_bytes = self.lost_bytes.saturating_add(other.lost_bytes);
    }
}

/// A reader or a writer, and what its errors become.
type Named<'a, T> = (T, &'a (dyn Fn(io::Error) -> Error + Sync));

pub(crate) fn compress(
    (mut source, reading): Named<impl Read + Send>,
    (mut out, writing): Named<impl Write + Send>,
    progress: Progress,
) -> Result<Sizes, Error> {
    #[derive(Default)]
    struct Work {
        plain: Vec<u8>,
        encoder: BlockEncoder,
        sizes: Header,
    }
    let (mut chain, mut left_over) = (Chain::default(), Vec::new());
    let mut fill = |plain: &mut Vec<u8>, len: usize| {
        if plain.capacity() < len {
            plain.reserve_exact(len - plain.len());
            prefer_large_pages(plain);
        }
        let lacking = (len - plain.len()) as u64;
        source
            .by_ref()
            .take(lacking)
            .read_to_end(plain)
            .map_err(reading)
            .map(|_| plain.len() == len)
    };
    let read = |work: &mut Work| {
        work.plain.clone_from(&left_over);
        left_over.clear();
        if fill(&mut work.plain, PREVIEW_BYTES)? {
            let wanted = bytes_wanted(&work.plain);
            let end = match fill(&mut work.plain, wanted)? {
                true => block_end(&work.plain),
                false => work.plain.len().min(wanted - ANCHOR.len()),
            };
            left_over.extend(work.plain.drain(end..));
        }
        Ok(!work.plain.is_empty())
    };
    let write = |work: &mut Work| {
        write_block(&mut out, &mut chain, &mut work.encoder, work.sizes).map_err(writing)?;
        Ok(chain.offset)
    };
    in_order(
        read,
        |work| work.sizes = work.encoder.encode(&work.plain),
        write,
        progress,
    )?;
    write_end_mark(&mut out, &mut chain)
        .and_then(|()| out.flush())
        .map_err(writing)?;
    Ok(Sizes {
        plain_bytes: chain.offset,
        compressed_bytes: chain.position,
        lost_bytes: 0,
    })
}

pub(crate) fn decompress(
    (source, reading): Named<impl Read + Send>,
    tail: Tail,
    (mut out, writing): Named<impl Write + Send>,
    progress: Progress,
) -> Result<Sizes, Error> {
    let (mut pieces, mut sizes) = (
        Pieces::new(source, tail).map_err(reading)?,
        Sizes::default(),
    );
    let write = |piece: &mut Piece| {
        out.write_all(piece.plain()).map_err(writing)?;
        sizes.plain_bytes += piece.plain().len() as u64;
        sizes.lost_bytes += piece.lost_bytes();
        Ok(sizes.plain_bytes)
    };
    in_order(
        |piece| pieces.next(piece).map_err(reading),
        Piece::decode,
        write,
        progress,
    )?;
    out.flush().map_err(writing)?;
    Ok(Sizes {
        compressed_bytes: pieces.bytes_read(),
        ..sizes
    })
}

/// Each thread reads some work, does it, and writes it when all that was read earlier is written.
/// `read` gives `false` at the end, and `write` gives the progress so far.
fn in_order<W: Default>(
    read: impl FnMut(&mut W) -> Result<bool, Error> + Send,
    work: impl Fn(&mut W) + Sync,
    write: impl FnMut(&mut W) -> Result<u64, Error> + Send,
    progress: Progress,
) -> Result<(), Error> {
    // Each has the number of the next turn. The reader's is `None` after the end.
    let (reader, writer) = (Mutex::new((read, Some(0u64))), Mutex::new((write, 0u64)));
    let (turn_taken, has_failed, done) =
        (Condvar::new(), AtomicBool::new(false), AtomicU64::new(0));
    let run = |progress: Progress| -> Result<(), Error> {
        // However this thread fails, the others must not wait for its turn.
        let mut alarm = OnDrop(Some(|| {
            let _writer = writer.lock();
            has_failed.store(true, Ordering::Relaxed);
            turn_taken.notify_all();
        }));
        let mut own = W::default();
        while !has_failed.load(Ordering::Relaxed) {
            let mut reader = lock(&reader);
            let Some(turn) = reader.1.take() else { break };
            if !reader.0(&mut own)? {
                break;
            }
            reader.1 = Some(turn + 1);
            drop(reader);
            work(&mut own);
            let writer = lock(&writer);
            let writer = turn_taken.wait_while(writer, |writer| {
                writer.1 != turn && !has_failed.load(Ordering::Relaxed)
            });
            let mut writer = writer.unwrap_or_else(PoisonError::into_inner);
            if writer.1 == turn {
                done.store(writer.0(&mut own)?, Ordering::Relaxed);
                writer.1 += 1;
                turn_taken.notify_all();
            }
            drop(writer);
            progress::report(progress, done.load(Ordering::Relaxed))?;
        }
        alarm.0 = None;
        Ok(())
    };
    let (helpers, help) = (cores().min(MAX_THREADS) - 1, || {
        run(&mut progress::unwatched)
    });
    let results = with_helpers("kdi-codec", helpers, help, || run(progress));
    results.into_iter().collect::<Result<(), _>>()?;
    progress::report(progress, done.into_inner())
}

struct OnDrop<F: FnMut()>(Option<F>);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|action| action());
    }
}
