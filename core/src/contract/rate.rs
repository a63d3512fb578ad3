//! Sample rates, and the MISO delay that goes with each.

/// The length of the usual headstage cable.
pub const DEFAULT_CABLE_METRES: f64 = 0.9;

/// A sample rate that the device knows.
///
/// Only the entries of [`RATES`] exist, because a device silently runs at its default when sent
/// any other. The nominal rate is a name: the true one is the cadence that the frames declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(all(feature = "defmt", target_os = "none"), derive(defmt::Format))]
pub struct Rate {
    nominal: u32,
    multiply: u8,
    divide: u8,
}

const fn rate(nominal: u32, multiply: u8, divide: u8) -> Rate {
    Rate {
        nominal,
        multiply,
        divide,
    }
}

/// Every rate, ascending. This is Intan's Rhythm table.
pub const RATES: [Rate; 17] = [
    rate(1000, 7, 125),
    rate(1250, 7, 100),
    rate(1500, 21, 250),
    rate(2000, 14, 125),
    rate(2500, 35, 250),
    rate(3000, 21, 125),
    rate(3333, 14, 75),
    rate(4000, 28, 125),
    rate(5000, 7, 25),
    rate(6250, 7, 20),
    rate(8000, 112, 250),
    rate(10000, 14, 25),
    rate(12500, 7, 10),
    rate(15000, 21, 25),
    rate(20000, 28, 25),
    rate(25000, 35, 25),
    Rate::DEFAULT,
];

impl Rate {
    /// 30 kS/s.
    pub const DEFAULT: Self = rate(30000, 42, 25);

    /// The rate with this nominal number of samples a second.
    pub fn from_nominal(samples_per_second: u32) -> Option<Self> {
        RATES
            .into_iter()
            .find(|rate| rate.nominal == samples_per_second)
    }

    /// The rate that this value of `rate_md` selects.
    pub fn from_register(word: u32) -> Option<Self> {
        RATES.into_iter().find(|rate| rate.to_register() == word)
    }

    /// The nominal number of samples a second.
    pub const fn nominal(self) -> u32 {
        self.nominal
    }

    /// The value of `rate_md` that selects this rate.
    pub const fn to_register(self) -> u32 {
        (self.multiply as u32) << 8 | self.divide as u32
    }

    /// The period that a board is expected to declare, as `(tick_num, tick_den)` in lowest terms.
    ///
    /// Both published periods are 81/80 of the nominal one; this assumes the same for the rest.
    pub fn board_period(self) -> (u32, u16) {
        // The nominal period is 5600 D / M ticks.
        let (ticks, frames) = (5670 * u32::from(self.divide), u32::from(self.multiply));
        let common = (1..=frames)
            .rfind(|n| ticks % n == 0 && frames % n == 0)
            .unwrap_or(1);
        (ticks / common, (frames / common) as u16)
    }

    /// Whether frames arriving at `hertz` show that the device took this rate: within 2%.
    pub fn matches(self, hertz: f64) -> bool {
        (hertz / f64::from(self.nominal) - 1.0).abs() <= 0.02
    }

    /// The MISO sampling tap, 1 to 15, that Intan's rule gives for a cable at this rate.
    pub fn miso_delay(self, cable_metres: f64) -> u8 {
        const CABLE_METRES_PER_SECOND: f64 = 0.555 * 299_792_458.0;
        const FIXED_SECONDS: f64 = 19e-9;
        const TAPS_PER_SAMPLE: f64 = 2800.0;
        let round_trip = 2.0 * cable_metres / CABLE_METRES_PER_SECOND + FIXED_SECONDS;
        ((round_trip * TAPS_PER_SAMPLE * f64::from(self.nominal) + 1.5) as u8).clamp(1, 15)
    }
}

impl Default for Rate {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// The value of `miso_delay` for the taps of ports A to H, or `None` if one is above 15.
pub fn miso_delay_word(taps: [u8; 8]) -> Option<u32> {
    taps.iter().try_rfold(0, |word, &tap| {
        (tap < 16).then_some(word << 4 | u32::from(tap))
    })
}
