//! `kdi conform`.

use std::path::PathBuf;

use anyhow::Context;
use kdi::vectors::{self, Case, CaseKind};

use crate::{Outcome, terminal};

/// Run the decoder on a bundle of test vectors, and print each case. Any failure exits 1.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kdi conform vectors")]
pub struct Args {
    /// The folder that holds golden_frame.json.
    dir: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let cases = vectors::conform(&args.dir)
        .with_context(|| format!("cannot run the vectors in {}", args.dir.display()))?;
    let mut report: Vec<String> = cases.iter().map(line).collect();
    let passed = |kind| {
        cases
            .iter()
            .filter(|case| case.kind == kind && case.failure.is_none())
            .count()
    };
    let failed = cases.iter().filter(|case| case.failure.is_some()).count();
    let counts = [CaseKind::Frame, CaseKind::Stream, CaseKind::Negative].map(|kind| {
        let count = passed(kind);
        format!(
            "{count} {}{}",
            noun(kind),
            if count == 1 { "" } else { "s" }
        )
    });
    report.push(format!("passed {}", counts.join(", ")));
    // A closed pipe must not turn a failure into success.
    let printed = terminal::print(report.join("\n"));
    anyhow::ensure!(failed == 0, "{failed} of {} cases failed", cases.len());
    printed?;
    Ok(Outcome::Clean)
}

fn noun(kind: CaseKind) -> &'static str {
    match kind {
        CaseKind::Frame => "frame",
        CaseKind::Stream => "stream",
        CaseKind::Negative => "negative",
    }
}

fn line(case: &Case) -> String {
    let (kind, name) = (noun(case.kind), case.name.escape_debug());
    match &case.failure {
        None => format!("ok    {kind:8} {name}"),
        Some(failure) => format!("FAIL  {kind:8} {name}: {}", failure.replace('\n', "\\n")),
    }
}
