//! Neurodata Without Borders, in HDF5.

mod deflate;
mod general;
mod matrix;
mod objects;
mod series;
mod tables;

use std::path::Path;

use rust_hdf5::{H5Group, Hdf5Error};

use super::{Exported, Job};
use crate::error::Error;
use crate::hdf5::{self, Attributes};
use crate::output::Output;
use crate::progress::Progress;
use objects::{folder, typed_group};
use series::Series;

pub(super) fn write(job: &Job, path: &Path, progress: Progress) -> Result<Exported, Error> {
    let meta = job.input.meta()?;
    let mut output = Output::default();
    let file = hdf5::create(&output.file_by_name(path)?)?;
    let root = file.root_group();
    let home = match job.is_decimated() {
        true => lfp_group(&root)?,
        false => folder(&root, "acquisition")?,
    };
    let mut series = Series::new(folder(&root, "acquisition")?, home, job.filtering());
    let mut exported = job.run(&mut series, progress)?;

    general::write_session(&root, &job.start_time(&exported.summary)?, &meta)?;
    general::write_device(&root, job.input.metadata())?;
    general::write_electrodes(&root, series.close()?, job.probe.as_ref(), &meta)?;
    series.link_electrodes()?;
    tables::write(
        &root,
        &exported.summary,
        &exported.marks,
        job.is_decimated(),
    )?;
    file.close_no_sync()?;
    output.commit()?;

    exported.paths = vec![path.to_owned(); exported.summary.segments.len()];
    exported.advice.extend(general::advice(&meta));
    if job.input.metadata().is_none() {
        let advice =
            "a bare capture has no date, so the session starts when its file was last written";
        exported.advice.push(advice.into());
    }
    Ok(exported)
}

fn lfp_group(root: &H5Group) -> Result<H5Group, Hdf5Error> {
    let module = typed_group(&folder(root, "processing")?, "ecephys", "ProcessingModule")?;
    module.set_text("description", "The amplifier channels at a lower rate")?;
    typed_group(&module, "LFP", "LFP")
}
