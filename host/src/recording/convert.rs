//! Compresses and decompresses recordings and captures.

mod companions;
mod in_place;

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::path::Path;

pub use in_place::compress_in_place;

use super::{Ending, Input};
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::output::{Output, check_free};
use crate::progress::Progress;
use crate::store::compressed::{self, SequentialReader, Sizes, Tail};
use crate::store::{METADATA_FILE, Metadata, Packing, StreamFile, load_index, save_index};
use crate::timeline::Index;

/// Writes a compressed copy of a recording or a capture, on all cores. Every byte can be had back.
///
/// `output` becomes a folder or a file, as the input is, and is never overwritten. All else in a
/// recording's folder comes along.
///
/// ```
/// # let capture = concat!(env!("CARGO_MANIFEST_DIR"), "/../vectors/capture.kdi");
/// # let folder = tempfile::tempdir()?;
/// # let (small, again) = (folder.path().join("small.kdz"), folder.path().join("again.kdi"));
/// use kdi::recording::{Input, compress, decompress};
///
/// let sizes = compress(&Input::open(capture)?, &small, &mut kdi::unwatched)?;
/// assert!(sizes.compressed_bytes < sizes.plain_bytes);
/// decompress(&Input::open(&small)?, &again, &mut kdi::unwatched)?;
/// assert_eq!(std::fs::read(again)?, std::fs::read(capture)?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn compress(
    input: &Input,
    output: impl AsRef<Path>,
    progress: Progress,
) -> Result<Sizes, Error> {
    to_path(input, Packing::Compressed, output.as_ref(), progress)
}

/// Undoes [`compress`]. Blocks that are damaged or missing become zeros, and are counted.
pub fn decompress(
    input: &Input,
    output: impl AsRef<Path>,
    progress: Progress,
) -> Result<Sizes, Error> {
    to_path(input, Packing::Plain, output.as_ref(), progress)
}

/// Like [`compress`], from a capture to any writer.
pub fn compress_to_writer(
    input: &Input,
    writer: impl Write + Send,
    progress: Progress,
) -> Result<Sizes, Error> {
    to_writer(input, Packing::Compressed, writer, progress)
}

/// Like [`decompress`], from a capture to any writer.
pub fn decompress_to_writer(
    input: &Input,
    writer: impl Write + Send,
    progress: Progress,
) -> Result<Sizes, Error> {
    to_writer(input, Packing::Plain, writer, progress)
}

fn to_writer(
    input: &Input,
    packing: Packing,
    mut writer: impl Write + Send,
    progress: Progress,
) -> Result<Sizes, Error> {
    if input.metadata().is_some() {
        return Err(Error::argument(format_args!(
            "{} is a recording, which is several files: name a folder for it, or name one of its \
             streams as a capture",
            input.path().display()
        )));
    }
    convert(
        (input, Stream::Samples),
        packing,
        (&mut writer, "the output".as_ref()),
        progress,
    )
}

fn to_path(
    input: &Input,
    packing: Packing,
    path: &Path,
    progress: Progress,
) -> Result<Sizes, Error> {
    let mut output = Output::default();
    if input.metadata().is_none() {
        let mut file = output.file(path)?;
        companions::share_permissions(input.path(), &file);
        let sizes = convert(
            (input, Stream::Samples),
            packing,
            (&mut file, path),
            progress,
        )?;
        drop(file);
        return output.commit().map(|()| sizes);
    }

    check_free(path)?;
    check_ended(input)?;
    let companions = companions::list(input, packing)?;
    let draft = output.folder(path)?;
    companions.copy_files(&draft, progress)?;
    let mut total = Sizes::default();
    for stream in Stream::ALL {
        let (name, old) = (packing.file_name(stream), input.file(stream)?);
        let (named, drafted) = (&path.join(name), &draft.join(name));
        let mut file = File::create_new(drafted).map_err(Error::writing(named))?;
        companions::share_permissions(old.path(), &file);
        let progress = &mut |done| progress(total.plain_bytes + done);
        let sizes = convert((input, stream), packing, (&mut file, named), progress)?;
        drop(file);
        // An index does not know of blocks that have gone bad since it was made.
        keep_index(load_index(&old).filter(|_| sizes.lost_bytes == 0), drafted);
        total += sizes;
    }
    let described = File::create_new(draft.join(METADATA_FILE));
    write_metadata(
        input,
        packing,
        described.map_err(Error::writing(path))?,
        path,
    )?;
    output.commit()?;
    companions.copy_links(path).map(|()| total)
}

fn check_ended(input: &Input) -> Result<(), Error> {
    let why = format_args!(
        "{} is still being recorded: wait until it has ended",
        input.path().display()
    );
    match input.ending() {
        Ending::Growing => Err(Error::new(ErrorKind::Busy, why)),
        _ => Ok(()),
    }
}

/// An index counts in plain bytes, so it holds for a stream however that is packed.
fn keep_index(index: Option<Index>, stream: &Path) {
    if let Some(index) = index {
        save_index(
            stream,
            &index,
            fs::metadata(stream).and_then(|found| found.modified()).ok(),
        );
    }
}

/// Copies `recording.json` with its new version, to a file that is meant for `folder`.
fn write_metadata(
    input: &Input,
    packing: Packing,
    mut file: File,
    folder: &Path,
) -> Result<(), Error> {
    companions::share_permissions(&input.path().join(METADATA_FILE), &file);
    let text = Metadata::text_for(input.path(), packing)?;
    file.write_all(&text)
        .map_err(Error::writing(&folder.join(METADATA_FILE)))
}

/// Writes one stream with a packing. What is compressed already is compressed anew.
fn convert(
    (input, stream): (&Input, Stream),
    packing: Packing,
    (out, out_name): (&mut (dyn Write + Send), &Path),
    progress: Progress,
) -> Result<Sizes, Error> {
    let file = input
        .is_seekable()
        .then(|| input.file(stream))
        .transpose()?;
    let name = file.as_deref().map_or(input.path(), StreamFile::path);
    let (reading, writing) = (&Error::reading(name), &Error::writing(out_name));
    let (found, source): (_, Box<dyn Read + Send>) = match &file {
        Some(file) => (file.packing(), Box::new(File::open(name).map_err(reading)?)),
        None => {
            let (mut pipe, mut first_bytes) = (input.pipe()?, Vec::new());
            let found = loop {
                match compressed::sniff(&mut pipe, &mut first_bytes) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    found => break found.map_err(reading)?,
                }
            };
            (found, Box::new(Cursor::new(first_bytes).chain(pipe)))
        }
    };
    let tail = input.metadata().map_or(Tail::Marked, |_| Tail::Open);
    let mut sizes = match (found, packing) {
        (Packing::Plain, Packing::Plain) => {
            let why = format_args!(
                "{} is not compressed, and can be read as it is",
                name.display()
            );
            return Err(Error::argument(why));
        }
        (Packing::Plain, Packing::Compressed) => {
            return compressed::compress((source, reading), (out, writing), progress);
        }
        (Packing::Compressed, Packing::Plain) => {
            compressed::decompress((source, reading), tail, (out, writing), progress)?
        }
        (Packing::Compressed, Packing::Compressed) => {
            let mut plain = SequentialReader::new(source, tail).map_err(reading)?;
            let sizes = compressed::compress((&mut plain, reading), (out, writing), progress)?;
            Sizes {
                lost_bytes: plain.lost_bytes(),
                ..sizes
            }
        }
    };
    let recorded = input.totals(stream).map_or(0, |totals| totals.bytes);
    sizes.lost_bytes = sizes
        .lost_bytes
        .saturating_add(recorded.saturating_sub(sizes.plain_bytes));
    Ok(sizes)
}
