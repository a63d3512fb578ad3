//! The udp and tcp servers, through bare sockets on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::time::Duration;

use kdi::link::wire;
use kdi::sim::Server;
use serde_json::{Value, json};

use crate::board;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

pub fn udp_client(address: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind(any_port()).unwrap();
    socket.connect(address).unwrap();
    socket.set_read_timeout(PATIENCE).unwrap();
    socket
}

fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut reply = vec![0; 1 << 16];
    let length = socket.recv(&mut reply).unwrap();
    reply[..length].to_vec()
}

pub fn ask(socket: &UdpSocket, request: impl ToString) -> Value {
    socket.send(request.to_string().as_bytes()).unwrap();
    serde_json::from_slice(&receive(socket)).unwrap()
}

fn tcp_client(server: &Server) -> TcpStream {
    let socket = TcpStream::connect(server.address()).unwrap();
    socket.set_read_timeout(PATIENCE).unwrap();
    socket
}

#[test]
fn both_servers_share_one_board_and_only_udp_clamps_a_read() {
    let simulator = board("");
    let udp = Server::udp(&simulator, any_port()).unwrap();
    let tcp = Server::tcp(&simulator, any_port()).unwrap();
    let socket = udp_client(udp.address());
    let start = json!({"op": "reg_write", "name": "run_digital", "value": 1});
    assert_eq!(ask(&socket, start), json!({"ok": true}));
    simulator.advance(Duration::from_millis(100));

    let read = json!({"op": "stream_read", "name": "digital", "max_bytes": u64::MAX}).to_string();
    socket.send(read.as_bytes()).unwrap();
    let first = receive(&socket);
    let (mut stream, mut rest) = (tcp_client(&tcp), Vec::new());
    wire::write_message(&mut stream, read.as_bytes()).unwrap();
    wire::read_message(&mut stream, &mut rest, 1 << 20).unwrap();
    assert_eq!(
        (first[0], first.len(), rest[0]),
        (1, wire::MAX_DATAGRAM_BYTES, 1)
    );
    assert_eq!(first.len() + rest.len() - 2, 3001 * 88);
}

#[test]
fn a_bad_request_gets_a_token_and_the_server_goes_on() {
    let server = Server::udp(&board(""), any_port()).unwrap();
    let socket = udp_client(server.address());
    for (request, token) in [
        ("not json", "bad_args"),
        (&"[".repeat(60_000), "bad_args"),
        (r#"{"op":"reg_read","name":"nope"}"#, "no_such_register"),
        (
            r#"{"op":"stream_read","name":"to_device","max_bytes":16}"#,
            "no_such_register",
        ),
        (
            r#"{"op":"reg_write","name":"caps","value":1}"#,
            "ro_register",
        ),
    ] {
        assert_eq!(ask(&socket, request), json!({"err": token}));
    }
    assert_eq!(ask(&socket, json!({"op": "discover"}))["kdi"], "0.7");
}

#[test]
fn a_slow_command_does_not_hold_up_other_udp_requests() {
    let simulator = board("unlock=6s");
    let server = Server::udp(&simulator, any_port()).unwrap();
    let socket = udp_client(server.address());
    socket
        .send(br#"{"op":"message","req":{"id":"9","name":"sys.unlock"}}"#)
        .unwrap();
    assert_eq!(
        ask(&socket, r#"{"op":"reg_read","name":"contract_version"}"#),
        json!({"value": 7})
    );
    simulator.advance(Duration::from_secs(6));
    assert_eq!(
        serde_json::from_slice::<Value>(&receive(&socket)).unwrap()["resp"]["id"],
        "9"
    );
}

#[test]
fn tcp_hangs_up_on_an_oversized_message_and_when_the_server_is_dropped() {
    let server = Server::tcp(&board(""), any_port()).unwrap();
    let (mut idle, mut greedy) = (tcp_client(&server), tcp_client(&server));
    greedy.write_all(&[0xff; 4]).unwrap();
    assert_eq!(greedy.read(&mut [0]).unwrap(), 0);
    drop(server);
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
}
