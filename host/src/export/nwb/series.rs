//! The time series of an NWB file: one for the amplifiers of each segment, and three for `aux`.

use std::collections::HashMap;

use rust_hdf5::{H5Group, Hdf5Error};

use super::general::ELECTRODES;
use super::matrix::Matrix;
use super::objects::{set_type, typed_group};
use crate::error::Error;
use crate::export::{Writer, split_columns};
use crate::hdf5::{self, Attributes};
use crate::signal::{Channel, Origin, Samples, Signal};

const AUXILIARIES: [(Origin, &str, &str); 3] = [
    (Origin::Aux, "AuxiliaryInput", "The auxiliary ADC"),
    (
        Origin::Temperature,
        "TemperatureSensor",
        "The temperature sensor's voltage",
    ),
    (Origin::Supply, "SupplyVoltage", "The supply voltage"),
];

pub(super) struct Series {
    acquisition: H5Group,
    /// Where the amplifiers go.
    home: H5Group,
    filtering: Option<String>,
    /// The rows of the electrodes table: the amplifier channels of all segments.
    electrodes: Vec<Channel>,
    rows_by_name: HashMap<String, i64>,
    /// The path of each segment's series in `home`, and its columns' rows in that table.
    regions: Vec<(String, Vec<i64>)>,
    open: Vec<OpenSeries>,
    picked: Vec<i16>,
}

struct OpenSeries {
    matrix: Matrix,
    /// Its first column, whose scale all share.
    channel: Channel,
    /// Its columns, unless they are the first of each row.
    columns: Option<Vec<usize>>,
}

impl Series {
    pub(super) fn new(acquisition: H5Group, home: H5Group, filtering: Option<String>) -> Self {
        Self {
            acquisition,
            home,
            filtering,
            electrodes: Vec::new(),
            rows_by_name: HashMap::new(),
            regions: Vec::new(),
            open: Vec::new(),
            picked: Vec::new(),
        }
    }

    fn open(&mut self, signal: &Signal) -> Result<(), Hdf5Error> {
        let segment = &signal.segment;
        let numbered = |name: &str| match segment.index {
            0 => name.to_owned(),
            index => format!("{name}{}", index + 1),
        };
        let start = |parent, name: &str, of_type, description: &str| {
            let group = typed_group(parent, name, of_type)?;
            group.set_text("description", description)?;
            let time = group
                .new_dataset::<f64>()
                .scalar()
                .create("starting_time")?;
            time.write_raw(&[segment.start_seconds()])?;
            time.set_number("rate", segment.rate_hz())?;
            time.set_text("unit", "seconds").map(|()| group)
        };

        let amplifiers = split_columns(&signal.channels).0;
        let cause = segment.cause.map(|cause| format!(", after {cause}"));
        let about = format!("The amplifier channels{}", cause.unwrap_or_default());
        let name = numbered("ElectricalSeries");
        let group = start(&self.home, &name, "ElectricalSeries", &about)?;
        if let Some(filtering) = &self.filtering {
            group.set_text("filtering", filtering)?;
        }
        self.open.push(OpenSeries {
            matrix: Matrix::new(group, amplifiers.len()),
            channel: amplifiers[0],
            columns: None,
        });
        let rows = amplifiers.iter().map(|channel| {
            *self.rows_by_name.entry(channel.name()).or_insert_with(|| {
                self.electrodes.push(*channel);
                self.electrodes.len() as i64 - 1
            })
        });
        self.regions.push((name, rows.collect()));

        for (origin, name, about) in AUXILIARIES {
            let all = signal.channels.iter().enumerate();
            let (columns, channels): (Vec<_>, Vec<&Channel>) =
                all.filter(|(_, one)| one.origin == origin).unzip();
            if let Some(&&channel) = channels.first() {
                let names = Vec::from_iter(channels.iter().map(|channel| channel.name()));
                let about = format!("{about}. The columns are {}", names.join(", "));
                let group = start(&self.acquisition, &numbered(name), "TimeSeries", &about)?;
                self.open.push(OpenSeries {
                    matrix: Matrix::new(group, columns.len()),
                    channel,
                    columns: Some(columns),
                });
            }
        }
        Ok(())
    }

    /// Ends the last segment, and gives the rows that the electrodes table needs.
    pub(super) fn close(&mut self) -> Result<&[Channel], Hdf5Error> {
        for OpenSeries {
            matrix, channel, ..
        } in self.open.drain(..)
        {
            let (data, volts) = (matrix.finish()?, channel.microvolts_per_code / 1e6);
            data.set_text("unit", "volts")?;
            data.set_number("conversion", volts)?;
            data.set_number("offset", f64::from(channel.zero_offset()) * volts)?;
            data.set_number("resolution", volts)?;
        }
        Ok(&self.electrodes)
    }

    /// Points each series at its electrodes, once their table is written.
    pub(super) fn link_electrodes(self) -> Result<(), Hdf5Error> {
        for (name, rows) in &self.regions {
            let region = hdf5::list(&self.home.group(name)?, "electrodes", rows)?;
            set_type(&region, "DynamicTableRegion")?;
            region.set_text("description", "The electrode of each column")?;
            let table = region.new_attr::<u64>().create("table")?;
            table.write_object_references(&[ELECTRODES])?;
        }
        Ok(())
    }
}

impl Writer for Series {
    fn begin(&mut self, signal: &Signal) -> Result<(), Error> {
        self.close()?;
        Ok(self.open(signal)?)
    }

    fn rows(&mut self, samples: &Samples) -> Result<(), Error> {
        let (codes, width) = (samples.codes(), samples.signal().channels.len());
        for series in &mut self.open {
            let Some(columns) = &series.columns else {
                series.matrix.push(codes, width)?;
                continue;
            };
            self.picked.clear();
            for row in codes.chunks_exact(width) {
                self.picked
                    .extend(columns.iter().map(|&column| row[column]));
            }
            series.matrix.push(&self.picked, columns.len())?;
        }
        Ok(())
    }
}
