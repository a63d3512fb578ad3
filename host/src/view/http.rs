//! Decides what an HTTP request gets. Nothing gets anything without the secret.

use std::fmt::Write;

use tungstenite::handshake::derive_accept_key;

/// Browsers send their cookies for every port of localhost, and those of other tools can be large.
pub(super) const MAX_HEAD_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 64;
const LOCAL_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

const SAFETY_HEADERS: &str = "Cache-Control: no-store\r\n\
    Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'\r\n\
    Cross-Origin-Opener-Policy: same-origin\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\n\
    Referrer-Policy: no-referrer\r\n\
    X-Content-Type-Options: nosniff\r\n";

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "index.html",
    "style.css",
    "bar.js",
    "cells.js",
    "channel.js",
    "connection.js",
    "dom.js",
    "format.js",
    "keys.js",
    "labels.js",
    "main.js",
    "overview.js",
    "picture.js",
    "sound.js",
    "state.js",
    "theme.js",
    "tools.js",
    "traces.js",
    "whole.js"
];

#[derive(Debug, PartialEq)]
pub(super) enum Route {
    /// Send this and close.
    Reply(String),
    /// Send this, and speak WebSocket from then on.
    Socket(String),
}

/// `None` if the head is not complete yet. `redeem` says whether a ticket is good, and uses it up.
pub(super) fn route(head: &[u8], secret: &str, redeem: impl FnOnce(&str) -> bool) -> Option<Route> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match request.parse(head) {
        Ok(httparse::Status::Complete(_)) => Some(answer(&request, secret, redeem)),
        Ok(httparse::Status::Partial) if head.len() < MAX_HEAD_BYTES => None,
        Ok(_) | Err(httparse::Error::TooManyHeaders) => Some(refuse(
            "431 Request Header Fields Too Large",
            &format!("A request may have {MAX_HEADERS} headers and {MAX_HEAD_BYTES} bytes."),
        )),
        Err(_) => Some(refuse("400 Bad Request", "This is not an HTTP request.")),
    }
}

fn answer(request: &httparse::Request, secret: &str, redeem: impl FnOnce(&str) -> bool) -> Route {
    // A header that comes twice, or is not text, matches nothing.
    let header = |name: &str| {
        let mut all = (request.headers.iter()).filter(|one| one.name.eq_ignore_ascii_case(name));
        let value = str::from_utf8(all.next()?.value).ok();
        Some(value.filter(|_| all.next().is_none()).unwrap_or("?"))
    };
    // Another site's name that resolves to this machine shows in `Host`, and its pages in `Origin`.
    let host = header("host").filter(|host| is_local(host));
    let origin = header("origin");
    let is_own = |origin: &str| origin.strip_prefix("http://") == host;
    if host.is_none() || !origin.is_none_or(is_own) {
        return refuse(
            "403 Forbidden",
            "Only pages of 127.0.0.1 or localhost are served.",
        );
    } else if request.method != Some("GET") {
        return refuse("405 Method Not Allowed", "Only GET is served.");
    }
    let path = request
        .path
        .and_then(|path| path.split('?').next()?.strip_prefix('/'));
    let path = path.unwrap_or_default();
    let (key, name) = path.split_once('/').unzip();
    let key = key.unwrap_or(path);
    let is_known = is_same_secret(key, secret);
    match name {
        None if is_known || redeem(key) => Route::Reply(response(
            "303 See Other",
            &format!("Location: /{secret}/"),
            "",
        )),
        Some("socket") if is_known => match (origin, header("sec-websocket-key")) {
            (Some(_), Some(key)) => Route::Socket(format!(
                "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                 Sec-WebSocket-Accept: {}\r\n\r\n",
                derive_accept_key(key.as_bytes())
            )),
            _ => refuse("400 Bad Request", "This takes a WebSocket with an Origin."),
        },
        Some(name) if is_known => file(if name.is_empty() { "index.html" } else { name }),
        _ => refuse(
            "403 Forbidden",
            "Open the whole address that kdi printed. It is new at each start.",
        ),
    }
}

/// The port may be any, because a tunnel has its own.
fn is_local(host: &str) -> bool {
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    let name = host.rsplit_once(':').filter(|(_, port)| is_port(port));
    let name = name.map_or(host, |(name, _)| name);
    LOCAL_NAMES
        .iter()
        .any(|local| local.eq_ignore_ascii_case(name))
}

/// Takes the same time wherever they differ.
pub(super) fn is_same_secret(given: &str, secret: &str) -> bool {
    let pairs = given.bytes().zip(secret.bytes());
    let differences = pairs.fold(0, |all, (one, other)| {
        std::hint::black_box(all | (one ^ other))
    });
    given.len() == secret.len() && differences == 0
}

fn file(name: &str) -> Route {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return refuse("404 Not Found", "The page has no such file.");
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "javascript",
        other => other.unwrap_or("plain"),
    };
    let header = format!("Content-Type: text/{kind}; charset=utf-8");
    Route::Reply(response("200 OK", &header, content))
}

pub(super) fn refuse(status: &str, why: &str) -> Route {
    Route::Reply(response(
        status,
        "Content-Type: text/plain; charset=utf-8",
        why,
    ))
}

fn response(status: &str, header: &str, body: &str) -> String {
    let mut text =
        format!("HTTP/1.1 {status}\r\n{header}\r\n{SAFETY_HEADERS}Connection: close\r\n");
    let _ = write!(text, "Content-Length: {}\r\n\r\n{body}", body.len());
    text
}
