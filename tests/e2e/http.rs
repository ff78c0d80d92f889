//! The `http` capability, through a sink that posts what it is given.

use std::collections::HashSet;
use std::time::Duration;

use crate::project::*;
use crate::server::{Answer, Server};

fn posting_to(server: &Server, allow: &str, beside: &str) -> Project {
    Project::with(numbered_lines(6), &[LINES_SOURCE, "sinks:\n", &server.sink("out", allow, beside)])
}

fn redirect(status: u16, location: String) -> Answer {
    Answer { status, location: Some(location), ..Answer::default() }
}

#[test]
fn the_host_adds_credentials_and_reuses_its_connection() {
    for (auth, name, value) in [
        ("basic: { username: etl, password: '${file:key}' }", "authorization", "Basic ZXRsOnMzY3IzdA=="),
        ("header: { name: X-Api-Key, value: 'Token ${file:key}' }", "x-api-key", "Token s3cr3t"),
    ] {
        let server = Server::new(|_, _| 200);
        let project = posting_to(
            &server,
            &format!(", auth: {{ {auth} }}"),
            ", batch: { max_rows: 1 }, limits: { max_in_flight: 1 }",
        );
        project.write("key", "s3cr3t\n");
        project.run(&["--verbose"]).succeeds().never_says("s3cr3t");
        assert_eq!(server.accepted().join("\n") + "\n", numbered_lines(6));
        assert!(server.seen().iter().all(|request| request.headers[name] == value));
        assert!(server.seen().iter().map(|request| request.peer).collect::<HashSet<_>>().len() < 6);
    }
}

#[test]
fn a_refused_write_is_repeated_under_its_token_once_the_secret_has_rotated() {
    let server = Server::new(|_, request| if request.headers["x-api-key"] == "new" { 200 } else { 401 });
    let project = posting_to(&server, ", auth: { header: { name: X-Api-Key, value: '${file:key}' } }", "");
    project.write("key", "old");
    let running = project.start(&[]);
    wait_until("it has tried twice", || server.seen().len() >= 2);
    project.write("key", "new");
    running.finish().exits(0, &["answers 401", "trying again"]);
    assert_eq!(server.accepted().len(), 6);
    let writes: HashSet<_> = server
        .seen()
        .into_iter()
        .map(|seen| (seen.headers["x-token"].clone(), seen.headers["x-ranges"].clone()))
        .collect();
    assert_eq!(Vec::from_iter(writes.into_iter().map(|(_, ranges)| ranges)), ["in.txt:0..6"]);
}

#[test]
fn a_redirect_is_followed_only_within_the_allow_list() {
    let other = Server::new(|_, _| 200);
    let target = other.url.clone();
    let first = Server::new(move |_, request| match request.path.as_str() {
        "/rows" => redirect(307, "/moved".into()),
        _ => redirect(308, target.clone()),
    });
    let auth = "auth: { header: { name: X-Api-Key, value: k } }";
    let project = posting_to(&first, &format!(", {auth}"), "");
    project.run(&[]).exits(1, &[&other.url, "is not allowed"]);
    assert_eq!(first.seen()[1].headers["x-api-key"], "k");
    assert!(other.seen().is_empty());

    let (first, second) = (&first.url, &other.url);
    let sink = format!(
        "sinks: {{ out: {{ http_probe: {{ url: '{first}/rows' }}, allow: {{ hosts: ['{first}', '{second}'], {auth} }} }} }}"
    );
    project.pipeline(&[LINES_SOURCE, &sink]);
    project.run(&[]).succeeds();
    assert_eq!(other.accepted().len(), 6);
    assert!(!other.seen()[0].headers.contains_key("x-api-key"));
}

#[test]
fn a_write_is_not_turned_into_a_get_and_a_loop_ends() {
    let login =
        Server::new(
            |_, request| if request.path == "/rows" { redirect(302, "/login".into()) } else { 200.into() },
        );
    posting_to(&login, "", "").run(&[]).exits(1, &["answers 302"]);
    let endless = Server::new(|_, _| redirect(307, "/again".into()));
    posting_to(&endless, "", "").run(&[]).exits(1, &["redirects more than 5 times"]);
}

#[test]
fn a_connector_cannot_address_another_host_through_a_header() {
    let server = Server::new(|_, _| 200);
    let sink = server.sink("out", "", "").replace("/rows' }", "/rows', headers: { Host: other.example } }");
    Project::with("one\n", &[LINES_SOURCE, "sinks:\n", &sink])
        .run(&[])
        .exits(1, &["only the host may set it"]);
    assert!(server.seen().is_empty());
}

#[test]
fn sizes_are_limited() {
    let server = Server::new(|_, _| Answer { status: 200, body: "x".repeat(2000), ..Answer::default() });
    posting_to(&server, "", ", limits: { max_request: 10B }").run(&[]).exits(1, &["limits.max_request"]);
    assert!(server.seen().is_empty());
    posting_to(&server, "", ", limits: { max_response: 1KiB }").run(&[]).exits(1, &["limits.max_response"]);
}

#[test]
fn waiting_is_limited_by_the_timeout_and_not_by_the_deadline() {
    let server = Server::new(|number, _| {
        std::thread::sleep(Duration::from_millis(if number == 0 { 60_000 } else { 500 }));
        200
    });
    let project = posting_to(&server, "", ", limits: { deadline: 200ms, request_timeout: 3s }");
    project.run(&[]).exits(0, &["limits.request_timeout"]).never_says("deadline");
    assert_eq!(server.accepted().len(), 6);
}
