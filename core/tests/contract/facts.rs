use kdi_core::command::Value::{self, Integer, Text};
use kdi_core::contract::*;

#[test]
fn each_enum_indexes_its_rows_of_the_built_in_table() {
    for register in Register::ALL {
        assert_eq!(&BUILT_IN.registers()[register as usize], register.info());
        assert_eq!(Register::from_name(register.name()), Some(register));
    }
    assert_eq!(BUILT_IN.command("adio.adc"), Some(Command::AdioAdc.info()));
    assert_eq!(Capability::RateControl.mask(), 0x100);
    assert_eq!(Stream::Digital.info().run, "run_digital");
    assert_eq!(ErrorToken::from_name("too_hot"), None);
}

#[test]
fn a_field_write_keeps_its_neighbours() {
    let field = Endpoint::parse("wirein:0x13[19:4]").unwrap();
    assert_eq!(field.insert(u32::MAX, 0x1234), Some(0xfff1_234f));
    assert_eq!(field.extract(0xfff1_234f), 0x1234);
    assert_eq!(field.insert(0, 0x1_0000), None);
    let word = Endpoint::parse("wirein:0x12").unwrap();
    assert_eq!(word.insert(5, u32::MAX), Some(u32::MAX));
}

#[test]
fn endpoints_read_back_from_their_text() {
    for text in [
        "wireout:0x35",
        "triggerin:0x40.0",
        "wirein:0x13[31:16]",
        "okBTPipeOut:0xa3",
    ] {
        assert_eq!(Endpoint::parse(text).unwrap().to_string(), text);
    }
    let fields = [
        "",
        "0x",
        "17",
        "0x100",
        "0x+1",
        "0x1.",
        "0x1.32",
        "0x1.+1",
        "0x1[3:4]",
        "0x1[32:0]",
        "0x1[3:0",
        "0x1 ",
    ];
    for field in fields {
        assert_eq!(Endpoint::parse(&format!("wirein:{field}")), None, "{field}");
    }
    assert_eq!(Endpoint::parse("okPipeOut:0xa3.1"), None);
}

#[test]
fn a_version_register_of_zero_is_not_kdi() {
    assert_eq!(Version::from_register(0), None);
    assert_eq!(Version::from_register(7), Some(Version::CURRENT));
    assert!(Version::parse("0.99").unwrap().is_supported());
    assert!(!Version::from_register(0x1_0007).unwrap().is_supported());
    for text in ["", "7", "0.7.0", "+0.7", "0.65536", "v0.7"] {
        assert_eq!(Version::parse(text), None, "{text}");
    }
}

#[test]
fn each_rate_is_what_its_clock_pair_gives() {
    for rate in RATES {
        let [_, _, multiply, divide] = rate.to_register().to_be_bytes().map(u64::from);
        assert_eq!(
            100_000_000 * multiply / divide / 5600,
            u64::from(rate.nominal())
        );
        assert_eq!(Rate::from_register(rate.to_register()), Some(rate));
        let (ticks, frames) = rate.board_period();
        let hertz = 1e8 * f64::from(frames) / f64::from(ticks);
        assert!(
            RATES
                .iter()
                .filter(|other| other.matches(hertz))
                .eq([&rate])
        );
    }
    assert_eq!(Rate::DEFAULT.board_period(), (3375, 1));
    assert_eq!(
        Rate::from_nominal(1000).unwrap().board_period(),
        (101_250, 1)
    );
    assert_eq!(Rate::from_nominal(44_100), None);
}

#[test]
fn the_miso_delay_follows_cable_and_rate() {
    let taps =
        [DEFAULT_CABLE_METRES, 0.0, 3.0, 100.0].map(|metres| Rate::DEFAULT.miso_delay(metres));
    assert_eq!(taps, [4, 3, 6, 15]);
    assert_eq!(RATES[0].miso_delay(DEFAULT_CABLE_METRES), 1);
    assert_eq!(
        miso_delay_word([1, 2, 3, 4, 5, 6, 7, 15]),
        Some(0xf765_4321)
    );
    assert_eq!(miso_delay_word([16; 8]), None);
}

#[test]
fn a_deadline_is_twice_the_worst_time_and_at_least_four_seconds() {
    let commands = [Command::SysHello, Command::PowerUp, Command::SysUnlock];
    assert_eq!(
        commands.map(|command| command.info().deadline_ms()),
        [4000, 4000, 20_000]
    );
}

#[test]
fn arguments_are_checked_for_number_type_and_range() {
    let check = |command: Command, values: &[Value]| {
        command
            .info()
            .check(values.iter().copied())
            .err()
            .map(|error| error.to_string())
    };
    let adc = |values: &[Value]| check(Command::AdioAdc, values).unwrap_or_default();
    assert_eq!(adc(&[Integer(7), Text("1")]), "");
    assert_eq!(adc(&[Integer(7), Integer(1), Integer(16)]), "");
    assert_eq!(
        adc(&[Integer(8), Integer(1)]),
        "`slot` must be an integer from 0 to 7"
    );
    assert_eq!(adc(&[Integer(0); 3]), "`n` must be an integer from 1 to 16");
    assert_eq!(adc(&[Text("-1")]), "`slot` must be an integer from 0 to 7");
    assert_eq!(
        adc(&[Integer(0)]),
        "`ch` is missing: give an integer from 0 to 1"
    );
    assert_eq!(
        adc(&[Integer(1); 4]),
        "too many arguments: it takes at most 3"
    );
    let mode = check(Command::AdioMode, &[Integer(0), Text("in"), Text("IN")]);
    assert_eq!(mode.unwrap(), "`ch2` must be one of off, in, out, adc, dac");

    let unlock = |dna, signature: &str| {
        check(
            Command::SysUnlock,
            &[Text("factory"), Integer(1), Text(dna), Text(signature)],
        )
    };
    assert_eq!(unlock("18446744073709551615", &"aB".repeat(64)), None);
    assert!(
        unlock("18446744073709551616", &"aB".repeat(64))
            .unwrap()
            .contains("`dna`")
    );
    assert_eq!(
        unlock("0", &"ab".repeat(63)).unwrap(),
        "`sig` must be 128 hex digits"
    );
    assert!(unlock("0", &"ag".repeat(64)).is_some());
}
