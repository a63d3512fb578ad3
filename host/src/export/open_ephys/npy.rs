//! One-dimensional NumPy files, written before their length is known.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

/// Room for any 64-bit length, and the multiple of 64 that the format asks for.
const HEADER_BYTES: usize = 128;

pub(super) struct Npy {
    file: BufWriter<File>,
    dtype: String,
    length: u64,
}

impl Npy {
    pub(super) fn create(path: &Path, dtype: &str) -> io::Result<Self> {
        let mut file = BufWriter::with_capacity(64 << 10, File::create_new(path)?);
        file.write_all(&[0; HEADER_BYTES])?;
        Ok(Self {
            file,
            dtype: dtype.into(),
            length: 0,
        })
    }

    #[inline]
    pub(super) fn push(&mut self, element: &[u8]) -> io::Result<()> {
        self.length += 1;
        self.file.write_all(element)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(&header(&self.dtype, self.length))?;
        self.file.flush()
    }
}

fn header(dtype: &str, length: u64) -> Vec<u8> {
    let mut header = b"\x93NUMPY\x01\x00".to_vec();
    header.extend(((HEADER_BYTES - header.len() - 2) as u16).to_le_bytes());
    let fields = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({length},), }}");
    header.extend(fields.bytes());
    header.resize(HEADER_BYTES - 1, b' ');
    header.push(b'\n');
    header
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_header_holds_any_64_bit_length() {
        let header = super::header("<i8", u64::MAX);
        assert_eq!(header[8..10], [118, 0]);
        let text = str::from_utf8(&header[10..]).unwrap();
        assert!(
            text.trim_end().ends_with("(18446744073709551615,), }"),
            "{text}"
        );
    }
}
