use kdi_core::command::Value::{Integer, Text};
use kdi_core::command::*;

fn framed(body: &str) -> String {
    format!("\x1e{:03x}{body}", body.len())
}

fn answer<'a>(console: &'a str, id: &str) -> Option<&'a str> {
    find_reply(console.as_bytes(), id)
        .reply
        .map(|reply| reply.body())
}

#[test]
fn a_request_line_reaches_the_device_as_it_was_built() {
    let mut line = [0; MAX_LINE_BYTES];
    let args = [
        Text("service"),
        Integer(0),
        Integer(u64::MAX),
        Text("a-B_.9"),
    ];
    let length = write_request("r1", "sys.unlock", args, &mut line).unwrap();
    assert_eq!(
        &line[..length],
        b"kdi r1 sys.unlock service 0 18446744073709551615 a-B_.9\r"
    );

    let received: Vec<u8> = rx_words(&line[..length]).flat_map(RxWord::bytes).collect();
    let request = Request::parse(&received).unwrap();
    assert_eq!((request.id, request.name), ("r1", "sys.unlock"));
    assert!(request.args().eq(args.map(|arg| arg.to_string())));
    let pushes = [
        RxWord {
            data: 0x2069_646b,
            count: 4,
        },
        RxWord {
            data: 0x31,
            count: 1,
        },
    ];
    assert!(rx_words(b"kdi 1").eq(pushes));
}

#[test]
fn text_outside_the_charset_is_refused_before_a_byte_is_written() {
    for bad in [
        "",
        "a b",
        "a\rkv erase",
        "a\n",
        "\x1e",
        "a=b",
        "é",
        "a\0",
        "\"a\"",
    ] {
        let mut out = [0xaa; 64];
        assert_eq!(
            write_request(bad, "n", [], &mut out),
            Err(WriteError::UnsafeId)
        );
        assert_eq!(
            write_request("1", bad, [], &mut out),
            Err(WriteError::UnsafeName)
        );
        let result = write_request("1", "n", [Integer(1), Text(bad)], &mut out);
        assert_eq!(result, Err(WriteError::UnsafeArg { index: 1 }));
        assert_eq!(out, [0xaa; 64]);
    }
}

#[test]
fn a_line_must_fit_the_device_and_the_buffer() {
    let write =
        |length: usize, out: &mut [u8]| write_request("1", &"n".repeat(length - 7), [], out);
    let mut out = [0; 512];
    assert_eq!(
        write(MAX_LINE_BYTES + 1, &mut out),
        Err(WriteError::LineTooLong)
    );
    assert_eq!(
        write(20, &mut out[..19]),
        Err(WriteError::BufferTooSmall { needed: 20 })
    );
    assert_eq!(out, [0; 512]);
    assert_eq!(write(MAX_LINE_BYTES, &mut out), Ok(MAX_LINE_BYTES));
    assert!(Request::parse(&out[..MAX_LINE_BYTES]).is_some());
}

#[test]
fn other_shell_lines_are_not_requests() {
    for line in [
        "",
        "kv id\r",
        "kdi 1\r",
        "kdix 1 a\r",
        "kdi 1 a\rkv id\r",
        "kdi 1 a b=c\r",
    ] {
        assert_eq!(Request::parse(line.as_bytes()), None, "{line:?}");
    }
    assert!(
        Request::parse(b"\nkdi  1 a  b\r\n")
            .unwrap()
            .args()
            .eq(["b"])
    );
}

#[test]
fn console_words_carry_up_to_three_bytes() {
    let mut out = [0; 16];
    assert_eq!(
        pack_tx(b"hello", &mut out),
        Transfer {
            consumed: 5,
            written: 8
        }
    );
    assert_eq!(&out[..8], b"\x03hel\x02lo\0");
    assert_eq!(
        pack_tx(b"hello", &mut out[..7]),
        Transfer {
            consumed: 3,
            written: 4
        }
    );

    let words = b"\x00xyz\x02abc\x04bad\x03def\x01g";
    assert_eq!(
        unpack_tx(words, &mut out),
        Transfer {
            consumed: 16,
            written: 5
        }
    );
    assert_eq!(&out[..5], b"abdef");
    assert_eq!(
        unpack_tx(words, &mut out[..4]),
        Transfer {
            consumed: 12,
            written: 2
        }
    );
}

#[test]
fn a_reply_is_found_in_noise_however_the_reads_fall() {
    let wanted = r#"{"rc":-2,"\u0069d":"4\u0032","err":"b\u0075sy","dna":18446744073709551615}"#;
    let console = [
        "*** Booting ***\r\n\x1e\x1ezz".into(),
        framed(r#"{"id":"41","rc":0,"echo":{"id":"42"}}"#),
        framed(r#"{"id":42,"rc":0}"#),
        framed(r#"{"id":"42","rc":0,}"#),
        "\x1e1e0{\"id\":\"42\",\"rc\":0".into(),
        framed(wanted),
    ]
    .concat();
    for read_size in 1..=console.len() {
        let (mut pending, mut found) = (Vec::new(), Vec::new());
        for read in console.as_bytes().chunks(read_size) {
            pending.extend(read);
            let scan = find_reply(&pending, "42");
            found.extend(scan.reply.map(|reply| reply.body().to_owned()));
            pending.drain(..scan.consumed);
        }
        assert_eq!((found, pending), (vec![wanted.to_owned()], vec![]));
    }
    let reply = find_reply(console.as_bytes(), "42").reply.unwrap();
    assert_eq!(
        (reply.rc(), reply.get("dna").unwrap().as_u64()),
        (Some(-2), Some(u64::MAX))
    );
    assert_eq!(reply.err().unwrap(), "busy");
}

#[test]
fn the_length_is_exactly_three_lowercase_hex_digits() {
    let body = r#"{"id":"1","rc":0,"ok":true}"#;
    assert_eq!(answer(&format!("\x1e01b{body}"), "1"), Some(body));
    for length in ["01B", "+1b", "1b", "001b"] {
        assert_eq!(answer(&format!("\x1e{length}{body}"), "1"), None);
    }
}

#[test]
fn a_reply_without_rc_is_not_a_success() {
    assert_eq!(Reply::parse(br#"{"id":"1"}"#).unwrap().rc(), None);
}

#[test]
fn response_too_large_answers_without_an_id() {
    let body = |bytes: usize| format!(r#"{{"id":"1","x":"{}"}}"#, "x".repeat(bytes - 17));
    let write = |body: &str| {
        let mut out = [0; 512];
        write_reply(body.as_bytes(), &mut out)
            .map(|length| str::from_utf8(&out[..length]).unwrap().to_owned())
    };
    let largest = body(MAX_BODY_BYTES);
    assert_eq!(write(&largest), Ok(framed(&largest)));
    assert_eq!(write("[1]"), Err(WriteError::NotAnObject));

    let overflow = write(&body(MAX_BODY_BYTES + 1)).unwrap();
    assert_eq!(
        answer(&overflow, "1"),
        Some(r#"{"rc":-7,"err":"response_too_large"}"#)
    );
    assert_eq!(
        answer(&(overflow + &framed(&largest)), "1"),
        Some(&*largest)
    );
    assert_eq!(
        answer(
            &framed(r#"{"id":"0","rc":-7,"err":"response_too_large"}"#),
            "1"
        ),
        None
    );
    assert_eq!(answer(&framed(r#"{"rc":-1,"err":"busy"}"#), "1"), None);
}
