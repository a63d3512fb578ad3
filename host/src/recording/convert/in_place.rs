//! Compresses a recording in its own folder, so that it is whole wherever the process dies.
//!
//! 1. Each stream is compressed to a draft, synced, read back, compared, and given its name.
//! 2. `recording.json` is replaced in one step. Only that makes readers take the new streams.
//! 3. The plain streams are removed.
//!
//! A second run finds out how far the first came, and compares again before it removes anything.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::super::Input;
use super::companions::{in_the_way, share_permissions};
use super::{check_ended, convert, keep_index, write_metadata};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::output::{Output, sync, sync_names};
use crate::progress::{self, Progress};
use crate::store::compressed::{self, Sizes, Tail};
use crate::store::{METADATA_FILE, Packing, StreamFile, load_index};

const METADATA_DRAFT: &str = "recording.json.partial";

/// Replaces a recording's streams by compressed ones. It needs room for both meanwhile.
///
/// The originals are removed only when the result has been synced, read back and compared with
/// them. If it is killed or fails, the recording opens as before, and another call finishes the job.
/// A recording that is compressed already is decoded, and its damaged bytes are counted.
pub fn compress_in_place(input: &Input, progress: Progress) -> Result<Sizes, Error> {
    let folder = &input.path().join(".");
    let Some(packing) = input.packing() else {
        let why = format_args!(
            "{} is a capture, and only a recording's folder is compressed in place: compress it to \
             another file",
            input.path().display()
        );
        return Err(Error::argument(why));
    };
    check_ended(input)?;
    remove_drafts(folder)?;
    let (mut total, mut replaced) = (Sizes::default(), Vec::new());
    for stream in Stream::ALL {
        let [plain, packed] = [Packing::Plain, Packing::Compressed]
            .map(|one| input.path().join(one.file_name(stream)));
        let (current, before) = (input.file(stream)?, total.plain_bytes);
        let progress = &mut |done| progress(before + done);
        if packing == Packing::Plain && packed.symlink_metadata().is_err() {
            write_and_compare((input, stream), &current, &packed, progress)?;
            replaced.push((load_index(&current), plain, packed.clone()));
        } else if plain.exists() {
            if !decodes_to(
                &packed,
                &StreamFile::open(&plain, Some(Packing::Plain))?,
                progress,
            )? {
                return Err(in_the_way(if packing == Packing::Plain {
                    &packed
                } else {
                    &plain
                }));
            }
            replaced.push((load_index(&current), plain, packed.clone()));
        } else {
            let nowhere = (&mut io::sink() as _, packed.as_path());
            let lost = convert((input, stream), Packing::Plain, nowhere, progress)?.lost_bytes;
            total.lost_bytes = total.lost_bytes.saturating_add(lost);
        }
        total.plain_bytes += current.size()?;
        total.compressed_bytes += fs::metadata(&packed)
            .map_err(Error::reading(&packed))?
            .len();
    }

    if packing == Packing::Plain {
        let (draft, path) = (folder.join(METADATA_DRAFT), folder.join(METADATA_FILE));
        let file = File::create(&draft).map_err(Error::writing(&draft))?;
        write_metadata(input, Packing::Compressed, file.try_clone()?, folder)?;
        sync(&file).map_err(Error::writing(&draft))?;
        drop(file);
        sync_names(folder);
        fs::rename(draft, &path).map_err(Error::writing(&path))?;
    }
    sync_names(folder);
    for (index, plain, packed) in replaced {
        keep_index(index, &packed);
        fs::remove_file(&plain).map_err(Error::writing(&plain))?;
    }
    sync_names(folder);
    Ok(total)
}

/// Whether this name in a recording's folder is a draft of a compressed stream.
pub(super) fn is_stream_draft(name: &Path) -> bool {
    let stream_name = |stream| Some(Packing::Compressed.file_name(stream).as_ref());
    let without_random_part = Path::new(name.file_stem().unwrap_or_default()).file_stem();
    name.iter().count() == 1
        && name.extension() == Some("partial".as_ref())
        && Stream::ALL.map(stream_name).contains(&without_random_part)
}

/// A killed run leaves a draft that may be half as large as the recording.
fn remove_drafts(folder: &Path) -> Result<(), Error> {
    let entries = fs::read_dir(folder)
        .map_err(Error::reading(folder))?
        .flatten();
    for draft in entries.filter(|entry| is_stream_draft(entry.file_name().as_ref())) {
        let _ = fs::remove_file(draft.path());
    }
    Ok(())
}

fn write_and_compare(
    source: (&Input, Stream),
    plain: &StreamFile,
    path: &Path,
    progress: Progress,
) -> Result<(), Error> {
    let mut output = Output::default();
    let draft = output.file_by_name(path)?;
    let mut file = File::options()
        .write(true)
        .open(&draft)
        .map_err(Error::writing(path))?;
    share_permissions(plain.path(), &file);
    // Writing and comparing are each half of the work.
    let sizes = convert(
        source,
        Packing::Compressed,
        (&mut file, path),
        &mut |done| progress(done / 2),
    )?;
    drop(file);
    if !decodes_to(&draft, plain, &mut |done| {
        progress((sizes.plain_bytes + done) / 2)
    })? {
        let why = format_args!(
            "{} did not read back as it was written, so the original was kept: check the disk",
            path.display()
        );
        return Err(Error::new(ErrorKind::Io, why));
    }
    output.commit()
}

/// Whether what is on the disk at `packed` gives every byte of `plain`, and no more.
fn decodes_to(packed: &Path, plain: &StreamFile, progress: Progress) -> Result<bool, Error> {
    let writable = File::options().read(true).write(true).open(packed);
    let file = writable.map_err(Error::writing(packed))?;
    sync(&file).map_err(Error::writing(packed))?;
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed);

    progress::report(progress, 0)?;
    let mut comparison = Comparison {
        plain,
        offset: 0,
        buffer: vec![0; 256 << 10],
        is_same: true,
    };
    let (reading, comparing) = (&Error::reading(packed), &Error::from);
    let sizes = compressed::decompress(
        (file, reading),
        Tail::Marked,
        (&mut comparison, comparing),
        progress,
    )?;
    Ok(comparison.is_same && sizes.lost_bytes == 0 && sizes.plain_bytes == plain.size()?)
}

/// Compares what it is given with a stream.
struct Comparison<'a> {
    plain: &'a StreamFile,
    offset: u64,
    buffer: Vec<u8>,
    is_same: bool,
}

impl io::Write for Comparison<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().min(self.buffer.len());
        let read = self.plain.read_at(self.offset, &mut self.buffer[..len]);
        self.is_same &= self.buffer[..read.map_err(io::Error::other)?] == bytes[..len];
        self.offset += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
