use crate::folder::Folder;

#[test]
fn convert_bins_only_for_json_or_when_asked() {
    let folder = Folder::new();
    folder.write("in.csv", "node_id,time_s\n1,0.0046\n2,0.00125\n");
    let convert = |arguments: &str| {
        let said = folder.kdi(0, &format!("spikes convert {arguments}"));
        let train = folder.train(arguments.split(' ').nth(1).unwrap());
        let times: Vec<_> = train.spikes.iter().map(|spike| spike.time).collect();
        (times, train.units.name(), said.contains("binned"))
    };
    assert_eq!(convert("in.csv a.h5"), (vec![0.00125, 0.0046], "s", false));
    assert_eq!(convert("a.h5 b.json"), (vec![1.0, 4.0], "step", true));
    assert_eq!(
        convert("a.h5 c.h5 --step 500us --sort by_id"),
        (vec![9.0, 2.0], "step", true)
    );
    assert_eq!(convert("c.h5 d.json"), (vec![2.0, 9.0], "step", false));
    assert_eq!(
        convert("d.json e.csv --step 1ms"),
        (vec![1.0, 4.0], "step", true)
    );
    assert_eq!(
        convert("e.csv f.json --step 2ms"),
        (vec![1.0, 4.0], "step", false)
    );
    assert_eq!(
        convert("e.csv g.json --input-step 1ms --step 2ms"),
        (vec![0.0, 2.0], "step", true)
    );
    folder.kdi(2, "spikes convert in.csv h.json --step 1");
    assert!(
        folder
            .kdi(1, "spikes convert in.csv a.h5")
            .contains("exists")
    );
    assert!(
        folder
            .kdi(1, "spikes convert in.csv h.txt")
            .contains(".json, .h5 or .csv")
    );
}

#[test]
fn a_refusal_names_the_flags_that_mend_it() {
    let folder = Folder::new();
    folder.write("in.csv", "node_id,time_step\n1,20000001\n");
    for flags in ["", " --step 2ms"] {
        let said = folder.kdi(1, &format!("spikes convert in.csv out.json{flags}"));
        assert!(said.contains("use --input-step and --step"), "{said}");
    }
    folder.kdi(
        0,
        "spikes convert in.csv out.json --input-step 1ms --step 2ms",
    );
    assert_eq!(folder.train("out.json").spikes[0].time, 1e7);
}

#[test]
fn info_and_plot_show_the_spikes() {
    let folder = Folder::new();
    folder.write(
        "in.csv",
        "node_id,time_ms\n18446744073709551615,4.5\n2,1\n2,3\n",
    );
    let info: serde_json::Value = folder.kdi(0, "spikes info in.csv --json").parse().unwrap();
    assert_eq!((&info["spikes"], &info["nodes"]), (&3.into(), &2.into()));
    assert_eq!(
        (&info["max_node_id"], &info["sum_of_times"]),
        (&u64::MAX.into(), &8.5.into())
    );
    assert!(folder.kdi(0, "spikes info in.csv").contains("1 to 4.5"));

    folder.kdi(0, "spikes plot in.csv out.svg");
    let svg = String::from_utf8(folder.bytes("out.svg")).unwrap();
    assert!(svg.contains("3 spikes on 2 nodes") && svg.contains(&u64::MAX.to_string()));
    for (index, rows) in ["", "1,1\n", "1,-1e308\n2,1e308\n", "1,1e300\n"]
        .iter()
        .enumerate()
    {
        folder.write("odd.csv", format!("node_id,time_ms\n{rows}"));
        folder.kdi(0, &format!("spikes plot odd.csv {index}.png"));
        assert!(
            folder
                .bytes(&format!("{index}.png"))
                .starts_with(b"\x89PNG")
        );
    }
}

#[test]
fn a_table_without_a_header_needs_its_columns_named() {
    let folder = Folder::new();
    folder.write("in.txt", "12.5 7\n");
    assert!(folder.kdi(1, "spikes info in.txt").contains("--columns"));
    assert!(
        folder
            .kdi(2, "spikes info in.txt --columns time,id")
            .contains("units")
    );
    folder.kdi(0, "spikes convert in.txt out.csv --columns time_s,node_id");
    assert_eq!(folder.bytes("out.csv"), b"node_id,time_s\n7,12.5\n");
}

#[test]
fn dense_numbers_the_nodes_from_zero_and_keeps_their_old_ids() {
    let folder = Folder::new();
    folder.write("in.csv", "id,ms\n4000000000,1\n17,2\n4000000000,3\n");
    assert!(
        folder
            .kdi(1, "spikes convert in.csv a.json")
            .contains("--dense")
    );
    folder.kdi(0, "spikes convert in.csv a.json --dense");
    assert!(
        folder
            .train("a.json")
            .spikes
            .iter()
            .map(|spike| spike.node_id)
            .eq([1, 0, 1])
    );
    let map = b"node_id,original_id\n0,17\n1,4000000000\n";
    assert_eq!(folder.bytes("a.json.nodes.csv"), map);

    folder.write("b.json.nodes.csv", "mine");
    folder.kdi(1, "spikes convert in.csv b.json --dense");
    folder.kdi(1, "spikes info b.json");
    assert_eq!(folder.bytes("b.json.nodes.csv"), b"mine");
}
