//! A scratch folder in which to run the command.

use std::fs;
use std::process::Command;

use kdi::spikes::{SpikeFile, SpikeTrain};
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Runs `kdi`, checks its exit code and returns all that it printed.
    #[track_caller]
    pub fn kdi(&self, code: i32, arguments: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kdi"));
        let output = command
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn train(&self, name: &str) -> SpikeTrain {
        SpikeFile::open(self.0.path().join(name), None)
            .unwrap()
            .train
    }
}
