//! A time of the host in JSON, to the microsecond.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serializer, de, ser};

pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    let time = Timestamp::try_from(*time).map_err(ser::Error::custom)?;
    serializer.collect_str(&format_args!("{time:.6}"))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
    let time: Timestamp = String::deserialize(deserializer)?
        .parse()
        .map_err(|cause| de::Error::custom(format!("a time is not RFC 3339: {cause}")))?;
    // Windows cannot hold every time that RFC 3339 can spell.
    u64::try_from(time.as_microsecond())
        .map(|since_1970| SystemTime::UNIX_EPOCH + Duration::from_micros(since_1970))
        .map_err(|_| de::Error::custom("a time is before 1970"))
}
