use kdi::spikes::Format::Csv;
use kdi::spikes::{FileError, ReadOptions, Sorting, SpikeFile, SpikeTrain, Units};

use crate::{assert_refused, read, train, written};

fn two_spikes() -> SpikeTrain {
    train(Units::Milliseconds, &[(3, 1.5), (40, 2.0)])
}

fn open(name: &str, text: &str, columns: Option<&str>) -> Result<SpikeTrain, FileError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    let mut options = ReadOptions::default();
    options.columns = columns.map(|names| names.parse().unwrap());
    Ok(SpikeFile::open_with(path, &options)?.train)
}

#[test]
fn csv_keeps_every_bit() {
    let mut random = fastrand::Rng::with_seed(2);
    let spikes = (0..1000).map(|_| (random.u64(..), f64::from_bits(random.u64(..))));
    let spikes: Vec<_> = spikes.filter(|spike| spike.1.is_finite()).collect();
    for units in [
        Units::Steps(None),
        Units::Seconds,
        Units::Milliseconds,
        Units::Microseconds,
    ] {
        let original = train(units, &spikes);
        assert_eq!(
            read(written(&original, Csv, Sorting::None), Csv).train,
            original
        );
    }
}

#[test]
fn csv_is_read_as_people_save_it() {
    for text in [
        "node_id,time_ms\n3,1.5\n40,2\n",
        "\u{feff}Node ID;Time (ms)\r\n3;1.5\r\n;\r\n40;2",
        "Mouse 7, day 2\n\n\"time_ms\"\t\"note\"\t\"gid\"\n1.5\t\"a\tb\"\t3\n2\t\t40\n",
        "# node_id, time_ms\n3.000000000000000000e+00, 1.5e+00\n40.0, 2\n",
        "node_id,time_ms,note\r3,1.5,5\" deep\r40,2,\r",
        ",node_id,time_ms,\n0,3,1.5,\n1,40,2,\n",
        "# time_ms node_id unit\n1.50 3 1\n2.00 40 2\n# the end\n",
        "# time_ms,node_id\n1.5 3\n2 40\n",
        "% time_ms node_id\n1.5,3\n2,40\n",
        "#,node_id,time_ms\n#1,3,1.5\n#2,40,2\n",
        "Spike times, by node\nnode_id;time_ms\n3;1,500\n40;2\n",
        "node_id\ttime_ms\n3\t1,500\n40\t2,0\n",
        "gid,time_ms\n3,1.5\ngid,time_ms\n40,2\n",
        "\"A\ntitle\"\nid,\"time\n(ms)\",note\n3,1.5,\"a\n7,8,\"\"b\"\"\"\n40,2,\n",
        "timestamps population node_ids\n1.5 cortex 3\n2 cortex 40\n",
    ] {
        assert_eq!(read(text, Csv).train, two_spikes(), "{text}");
    }
}

#[test]
fn doubtful_csv_names_the_cause() {
    for (text, words) in [
        ("3,1.5\n", "no header"),
        ("node_id,time\n3,1.5\n", "does not name its units"),
        ("node_id,time_ms,time_s\n3,1,1\n", "more than one column"),
        ("node_id,time_ms\n3,1\n3,1,5\n", "line 3: 3 fields"),
        (
            "title\nid\tms\n3\t999\n3\t1,500\n",
            "line 4: the comma in the time \"1,500\"",
        ),
        ("id;ms\n3;1,5\n3;1.500\n", "line 3: with \"1.500\""),
        ("id;ms\n1.000;1,5\n", "both points and commas"),
        ("id;ms\n1,000;1\n", "the node id \"1,000\""),
        ("# my time_ms node_id\n1 3\n", "line 2: 2 fields under 3"),
        ("id,ms\n1,1\n#N/A,2\n", "line 3: the node id"),
        (
            "id,ms,note\n1,1,\"a\n2,2,\"b\"\n",
            "line 2: a field opens with a quote",
        ),
        ("id,ms,note\n1,1,\"a\nb\"\nx,2,\n", "line 4: the node id"),
        (
            "node_id,time_ms\r\n1,1\r\n\r\n-3,1\r\n",
            "line 4: the node id \"-3\"",
        ),
        ("node_id,time_ms\n3,inf\n", "not a finite number"),
        ("node_id,time_ms\n3\n", "line 2: the time \"\""),
        ("node_id,time_ms\n\"3,1\n4,2\n", "line 2"),
    ] {
        assert_refused(text, Csv, words);
    }
    let late = format!("{}node_id,time_ms\n", "\n".repeat(1000));
    assert_refused("1".repeat(1 << 20), Csv, "longer than 65536 bytes");
    assert_refused(late, Csv, "no header");
}

#[test]
fn several_populations_need_a_choice() {
    let text = "timestamps population node_ids\n1 b 3\n2 a 4\n";
    assert_refused(text, Csv, r#"["a", "b"]"#);
    let file = SpikeFile::from_bytes(text.as_bytes(), Csv, Some("a")).unwrap();
    assert_eq!(file.train, train(Units::Milliseconds, &[(4, 2.0)]));
    assert!(file.units_assumed);
}

#[test]
fn the_tables_of_simulators_are_read_by_their_own_rules() {
    for (name, text) in [
        (
            "nest3.dat",
            "# NEST version: 3.6\n# Backend 2\nsender\ttime_ms\n3\t1.500\n40\t2.000\n",
        ),
        ("nest2.GDF", "3\t1.500\t\n40\t2.000\t\n"),
        ("named.gdf", "time_ms gid\n1.5 3\n2 40\n"),
        ("out.dat", "/scatter\n1.5\t3\n2 40\n"),
    ] {
        assert_eq!(open(name, text, None).unwrap(), two_spikes(), "{name}");
    }
    assert_eq!(open("silent.gdf", "", None).unwrap().spikes, []);
    assert!(open("voltages.gdf", "3 1.5 -70\n", None).is_err());
    assert!(open("unknown.dat", "3 1.5\n", None).is_err());
}

#[test]
fn named_columns_stand_for_a_header() {
    for (text, columns) in [
        ("1.5 3\n2 40\n", "time_ms,node_id"),
        ("Mouse 7\n# 1 2\n\n3;1,5\n40;2\n", "id,ms"),
        ("1,5 3\n2 40\n", "time_ms node_id"),
        ("cell,when\n3,1.5\n40,2\n", "node_id,time_ms"),
        ("node_id,time\n3,1.5\n40,2\n", "node_id,time_ms"),
        ("a,3,9,1.5\nb,40,9,2\n", "label,node_id,,time_ms"),
    ] {
        assert_eq!(
            open("a.txt", text, Some(columns)).unwrap(),
            two_spikes(),
            "{text}"
        );
    }
    for text in [
        "1.5 3 7\n2 40\n",
        "1.5 3\n2 40 7\n",
        "words\n",
        "1.5,\n2,40\n",
    ] {
        assert!(
            open("a.txt", text, Some("time_ms,node_id")).is_err(),
            "{text}"
        );
    }
    assert!(open("a.json", "{}", Some("time_ms,node_id")).is_err());
}

#[test]
fn a_micro_sign_from_an_older_code_page_is_not_dropped() {
    let file = read(b"node_id,time (\xb5s)\n3,1\n", Csv);
    assert_eq!(file.train.units, Units::Microseconds);
}

#[test]
fn any_mix_of_separators_quotes_marks_and_endings_gives_the_same_spikes() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let separator = random
            .choice([",", ";", "\t", "|", " ", "  ", ", "])
            .unwrap();
        let ending = random.choice(["\n", "\r\n", "\r"]).unwrap();
        let mark = random.choice([".", ","]).unwrap();
        let mut order = [0, 1, 2];
        random.shuffle(&mut order);
        let spikes = (0..random.usize(..5)).map(|_| (random.u64(..99), random.u16(..).into()));
        let spikes = Vec::from_iter(spikes.map(|(id, time): (_, f64)| (id, time / 4.0)));
        let mut rows = vec![["node_id", "time_ms", "note"].map(String::from)];
        for (id, time) in &spikes {
            let note = random
                .choice(["a", "1\n2", "x\"\n\"", "7,8;9 1", "#1"])
                .unwrap();
            rows.push([
                id.to_string(),
                time.to_string().replace('.', mark),
                note.into(),
            ]);
        }
        let lines = rows.iter().map(|row| {
            let fields = order.map(|column| match &row[column] {
                field if field.contains(['\n', ',']) || random.bool() => {
                    format!("\"{}\"", field.replace('"', "\"\""))
                }
                field => field.clone(),
            });
            fields.join(separator) + "\n"
        });
        let text = String::from_iter(lines).replace('\n', ending);
        let file = SpikeFile::from_bytes(text.as_bytes(), Csv, None);
        let found = file
            .unwrap_or_else(|error| panic!("{text:?}: {error}"))
            .train;
        assert_eq!(found, train(Units::Milliseconds, &spikes), "{text:?}");
    }
}
