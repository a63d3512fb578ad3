use kdi_core::command::{Json, JsonError, MAX_JSON_DEPTH};

#[test]
fn the_grammar_is_serde_jsons() {
    let pieces =
        r#"{ } [ ] , : "a" "a": " \ \u00e9 \ud83d \ude00 \n \x 0 1 - . e+ true null nul é"#;
    let pieces: Vec<_> = pieces.split(' ').chain([" ", "\n", "\x1e"]).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..100_000 {
        let inner: String = (0..rng.usize(..5))
            .map(|_| *rng.choice(&pieces).unwrap())
            .collect();
        let (open, close) = rng
            .choice([("", ""), ("[", "]"), ("\"", "\""), ("{\"k\":[{", "}]}")])
            .unwrap();
        let text = format!("{open}{inner}{close}");
        let theirs = serde_json::from_str::<serde_json::Value>(&text).ok();
        let ours = Json::parse(text.as_bytes()).ok();
        assert_eq!(ours.is_some(), theirs.is_some(), "{text}");
        if let (Some(ours), Some(theirs)) = (ours, theirs) {
            assert_eq!(
                ours.as_text().map(|text| text.to_string()).as_deref(),
                theirs.as_str()
            );
            assert_eq!(
                ours.elements().count(),
                theirs.as_array().map_or(0, Vec::len)
            );
            assert_eq!(ours.as_u64(), theirs.as_u64());
            accepted += 1;
        }
    }
    assert!(accepted > 10_000);
}

#[test]
fn integers_keep_all_their_bits() {
    let json = |text: &'static str| Json::parse(text.as_bytes()).unwrap();
    assert_eq!(json("18446744073709551615").as_u64(), Some(u64::MAX));
    assert_eq!(json("18446744073709551616").as_u64(), None);
    assert_eq!(json("-9223372036854775808").as_i64(), Some(i64::MIN));
    assert_eq!(json("9223372036854775808").as_i64(), None);
    assert_eq!(json("1.0").as_u64(), None);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: u32| r#"{"a":"#.repeat(depth as usize) + "1" + &"}".repeat(depth as usize);
    assert!(Json::parse(nested(MAX_JSON_DEPTH).as_bytes()).is_ok());
    let offset = 5 * MAX_JSON_DEPTH as usize;
    assert_eq!(
        Json::parse(nested(MAX_JSON_DEPTH + 1).as_bytes()),
        Err(JsonError::TooDeep { offset })
    );
}
