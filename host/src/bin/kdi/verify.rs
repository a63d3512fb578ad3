//! `kdi verify`.

use std::path::PathBuf;

use anyhow::Context;

use crate::{Outcome, terminal};

/// Check the files beside a gateware release's or a contract bundle's manifest.
///
/// Each must be in the manifest's folder, with the declared size and SHA-256. Any failure exits 1.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi verify gateware/manifest.json")]
pub struct Args {
    /// A manifest.json, or the folder that holds it.
    manifest: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let checks = kdi::manifest::verify(&args.manifest)
        .with_context(|| format!("cannot verify {}", args.manifest.display()))?;
    let (total, mut failed) = (checks.len(), 0);
    let mut report = Vec::new();
    for check in checks {
        let file = check.artifact;
        report.push(match check.result {
            Ok(()) => format!("ok    {} ({} bytes)", file.name.escape_debug(), file.size),
            Err(error) => {
                failed += 1;
                format!("FAIL  {:#}", anyhow::Error::new(error))
            }
        });
    }
    // A closed pipe must not turn a failure into success.
    let printed = terminal::print(report.join("\n"));
    anyhow::ensure!(failed == 0, "{failed} of {total} files failed");
    printed?;
    Ok(Outcome::Clean)
}
