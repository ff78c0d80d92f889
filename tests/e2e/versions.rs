//! The compatibility promise. `tests/fixtures` holds components as a release built them: never rebuild those.

use crate::project::*;
use crate::server::Server;

fn fixture() -> Vec<u8> {
    std::fs::read(repository().join("tests/fixtures/contract-0.1.0.wasm")).unwrap()
}

#[test]
fn a_component_of_the_first_contract_works_in_every_role() {
    let (server, project) = (Server::new(|_, _| 200), Project::new());
    let url = &server.url;
    project.write("connectors/old.wasm", fixture());
    project.pipeline(&[
        "source: old\ndecode: old\ntransform: [old]\nsinks:\n  printed: { stdout: {}, encode: old }\n",
        &format!(
            "  sent: {{ old: {{ fault: trespass, target: '{url}' }}, allow: {{ hosts: ['{url}'] }} }}\n"
        ),
    ]);
    assert_eq!(project.run(&["--until-end"]).succeeds().stdout, "\"line 1\"\n\"line 2\"\n\"line 3\"\n");
    assert_eq!(project.summary()["sinks"]["sent"]["written"], 3);
}

#[test]
fn a_component_of_an_unknown_contract_is_refused_with_both_versions() {
    let mut component = fixture();
    for at in memchr::memmem::find_iter(&fixture(), b"@0.1.0") {
        component[at + 3] = b'9';
    }
    let project = Project::with("one\n", &[LINES_SOURCE, "decode: new\n", PRINT]);
    project.write("connectors/new.wasm", component);
    project.run(&[]).exits(2, &["new.wasm", "built for contract 0.9.0, and this host has 0.1.0"]);
}
