//! The channels' health as text.

use super::ChannelReport;

/// The most channels that are listed as needing a look. The table has them all.
const LISTED: usize = 32;
/// Hum from this amplitude on is worth a look, in microvolts.
const NOTABLE_HUM: f64 = 100.0;

/// A count, then the channels that need a look, then every channel.
pub(crate) fn channel_table(channels: &[ChannelReport]) -> String {
    if channels.is_empty() {
        return "No frame has a single amplifier section, so no channel was measured.".into();
    }
    let width = channels
        .iter()
        .map(|one| one.name.len())
        .fold(7, usize::max);
    let titles = [
        "RMS µV",
        "mean µV",
        "min µV",
        "max µV",
        "noise µV",
        "50 Hz µV",
        "60 Hz µV",
        "spikes/s",
    ];
    let titles = format!(
        "{:width$}{}",
        "channel",
        titles.map(|title| format!("{title:>10}")).concat()
    );
    let row = |one: &ChannelReport| {
        let always = [
            one.rms_microvolts,
            one.mean_microvolts,
            one.min_microvolts,
            one.max_microvolts,
        ];
        let others = [
            one.noise_microvolts,
            one.hum_50_microvolts,
            one.hum_60_microvolts,
            one.spike_rate_hz,
        ];
        let values = always
            .map(Some)
            .into_iter()
            .chain(others)
            .map(|value| match value {
                Some(value) => format!("{value:10.2}"),
                None => format!("{:>10}", "-"),
            });
        let flags = one.flags().map(|flag| format!("  {flag}"));
        format!(
            "{:width$}{}",
            one.name,
            String::from_iter(values.chain(flags))
        )
    };
    let counts = ["flat", "saturated", "noisy", "half_scale"].map(|flag| {
        let flagged = channels
            .iter()
            .filter(|one| one.flags().any(|set| set == flag));
        format!("{} {flag}", flagged.count())
    });
    let mut lines = vec![format!(
        "{} channels: {}",
        channels.len(),
        counts.join(", ")
    )];
    lines.extend(hum(
        50,
        channels.iter().filter_map(|one| one.hum_50_microvolts),
    ));
    lines.extend(hum(
        60,
        channels.iter().filter_map(|one| one.hum_60_microvolts),
    ));

    let flagged = Vec::from_iter(channels.iter().filter(|one| one.flags().next().is_some()));
    if !flagged.is_empty() {
        lines.extend(["\nThese need a look:".into(), titles.clone()]);
        lines.extend(flagged.iter().take(LISTED).map(|one| row(one)));
    }
    if flagged.len() > LISTED {
        lines.push(format!("and {} more", flagged.len() - LISTED));
    }
    lines.extend(["\nAll channels:".into(), titles]);
    lines.extend(channels.iter().map(row));
    lines.join("\n")
}

fn hum(hz: u32, amplitudes: impl Iterator<Item = f64>) -> Option<String> {
    let notable = Vec::from_iter(amplitudes.filter(|&amplitude| amplitude >= NOTABLE_HUM));
    let (count, most) = (notable.len(), notable.into_iter().reduce(f64::max)?);
    Some(format!(
        "Hum at {hz} Hz is from {NOTABLE_HUM} to {most:.0} µV on {count} of them."
    ))
}
