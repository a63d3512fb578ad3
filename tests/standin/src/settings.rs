//! The stand-in's own options. All others go to the simulator's parser.

use kdi::sim::SimOptions;

pub struct Settings {
    pub boards: u8,
    /// Another process has the boards open.
    pub busy: bool,
    /// The boards have no bitstream until they are configured.
    pub blank: bool,
    pub timed: bool,
    /// Closing a board prints the counters, for a benchmark that runs the host as a process.
    pub report: bool,
    flashed: String,
    simulator: String,
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut settings = Self {
            boards: 1,
            busy: false,
            blank: false,
            timed: true,
            report: false,
            flashed: String::new(),
            simulator: "buffer=deep".into(),
        };
        for option in text.split(',').map(str::trim) {
            match option.split_once('=').unwrap_or((option, "")) {
                ("boards", count) => {
                    settings.boards = count.parse().map_err(|why| format!("{option}: {why}"))?;
                }
                ("busy", "") => settings.busy = true,
                ("blank", "") => settings.blank = true,
                ("report", "") => settings.report = true,
                ("timing", "off") => settings.timed = false,
                ("flashed_sha", sha) => settings.flashed = format!("sha={sha}"),
                _ => settings.simulator.extend([",", option]),
            }
        }
        settings.options(0, true)?;
        Ok(settings)
    }

    /// The simulator options of one board, at power-on or after it was configured.
    pub fn options(&self, board: usize, flashed: bool) -> Result<SimOptions, String> {
        let mut text = self.simulator.clone();
        if board > 0 {
            text += &format!(",serial=SIM{:07}", board + 1);
        }
        if flashed {
            text.extend([",", &self.flashed]);
        }
        text.parse().map_err(|error| format!("{error}"))
    }
}
