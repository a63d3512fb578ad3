//! Whatever else lies in a recording's folder: marks, metadata, a probe, the user's own files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::super::Input;
use super::in_place::is_stream_draft;
use crate::contract::Stream;
use crate::error::{Error, ErrorKind};
use crate::progress::{self, Progress};
use crate::store::{LOCK_FILE, METADATA_FILE, Packing, index_path};

/// Copying can be cancelled after each piece of this size.
const PIECE_BYTES: u64 = 16 << 20;

/// Paths from the recording's folder. A folder comes before what is in it.
#[derive(Default)]
pub(super) struct Companions {
    root: PathBuf,
    folders: Vec<PathBuf>,
    /// A link to a file counts as that file, since the copy may go to another disk.
    files: Vec<PathBuf>,
    links: Vec<PathBuf>,
}

/// All that a copy of the recording with this packing takes over unchanged.
pub(super) fn list(input: &Input, packing: Packing) -> Result<Companions, Error> {
    let root = input.path().join(".");
    let mut own = vec![PathBuf::from(METADATA_FILE), LOCK_FILE.into()];
    for stream in Stream::ALL {
        let name = input.packing().unwrap_or(packing).file_name(stream);
        own.extend([name.into(), index_path(name.as_ref())]);
    }
    let mut found = Companions {
        root,
        folders: vec![PathBuf::new()],
        ..Companions::default()
    };
    let mut listed = 0;
    while let Some(folder) = found.folders.get(listed).cloned() {
        let path = found.root.join(&folder);
        for entry in fs::read_dir(&path).map_err(Error::reading(&path))? {
            let entry = entry.map_err(Error::reading(&path))?;
            let kind = entry.file_type().map_err(Error::reading(&entry.path()))?;
            let name = folder.join(entry.file_name());
            if own.contains(&name) || is_stream_draft(&name) {
                continue;
            } else if Stream::ALL
                .iter()
                .any(|&stream| name == Path::new(packing.file_name(stream)))
            {
                return Err(in_the_way(&input.path().join(name)));
            } else if kind.is_dir() {
                found.folders.push(name);
            } else if entry.path().is_file() {
                found.files.push(name);
            } else if kind.is_symlink() {
                found.links.push(name);
            }
        }
        listed += 1;
    }
    Ok(found)
}

pub(super) fn in_the_way(path: &Path) -> Error {
    let why = format_args!(
        "{} has the name of a stream, but is not the one that {METADATA_FILE} describes: move it \
         away or, if compressing in place was interrupted, do that again",
        path.display()
    );
    Error::new(ErrorKind::Io, why)
}

impl Companions {
    pub(super) fn copy_files(&self, to: &Path, progress: Progress) -> Result<(), Error> {
        for name in &self.folders {
            let new = to.join(name);
            fs::create_dir_all(&new).map_err(Error::writing(&new))?;
            if let Ok(folder) = File::open(&new) {
                share_permissions(&self.root.join(name), &folder);
            }
        }
        for name in &self.files {
            let (old, new) = (self.root.join(name), to.join(name));
            let source = File::open(&old).map_err(Error::reading(&old))?;
            let mut copy = File::create_new(&new).map_err(Error::writing(&new))?;
            share_permissions(&old, &copy);
            while io::copy(&mut (&source).take(PIECE_BYTES), &mut copy)
                .map_err(Error::writing(&new))?
                > 0
            {
                progress::report(progress, 0)?;
            }
            let _ = source
                .metadata()
                .and_then(|found| copy.set_modified(found.modified()?));
        }
        Ok(())
    }

    /// These come last, because syncing a draft would follow them.
    pub(super) fn copy_links(&self, to: &Path) -> Result<(), Error> {
        #[cfg(unix)]
        use std::os::unix::fs::symlink;
        #[cfg(windows)]
        use std::os::windows::fs::symlink_dir as symlink;

        self.links.iter().try_for_each(|name| {
            let (old, new) = (self.root.join(name), to.join(name));
            symlink(fs::read_link(&old).map_err(Error::reading(&old))?, &new)
                .map_err(Error::writing(&new))
        })
    }
}

/// Keeps a copy as private as its original, where the disk knows permissions. Its owner may always
/// write to it.
pub(super) fn share_permissions(original: &Path, copy: &File) {
    #[cfg(unix)]
    if let Some(found) = fs::metadata(original)
        .ok()
        .filter(|found| found.is_file() || found.is_dir())
    {
        use std::os::unix::fs::PermissionsExt;
        let _ = copy.set_permissions(fs::Permissions::from_mode(
            found.permissions().mode() & 0o2777 | 0o600,
        ));
    }
    #[cfg(not(unix))]
    let _ = (original, copy);
}
