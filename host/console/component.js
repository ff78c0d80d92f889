// What a component says of itself, and what it asks for.

import { h } from "./dom.js";
import { chips, facts, table } from "./widgets.js";

const CAPABILITIES = new Map([
  ["http", "HTTP requests, to the hosts that a pipeline allows"],
  ["socket", "TCP and TLS streams, to the hosts that a pipeline allows"],
  ["sql", "Postgres connections, to the hosts that a pipeline allows"],
  ["registry", "The schema registry in its own options"],
  ["input", "Ranges of the file that it is reading"],
  ["schemas", "Tags for the pipeline's schemas"],
  ["compress", "The host's compression codecs"],
  ["log", "Lines in the pipeline's log"],
  ["clock", "The time, and pauses"],
  ["wasi", "Clocks and random numbers; no files, sockets or environment"],
]);
const REACH_THE_NETWORK = ["http", "socket", "sql", "registry"];

/** @param {Component} component */
export function componentView({ sha256, capabilities, hosts, reveal, addresses, files, roles }) {
  const asks = facts([
    ["Capabilities", capabilities.length ? capabilities.map(capability) : chips([], "None")],
    ["Hosts", chips(hosts, "None named")],
    ["Secrets it would see", chips(reveal, "None")],
    ["Options with an address", chips(addresses, "None")],
    ["Options with a file", chips(files, "None")],
    ["SHA-256", h("code", {}, sha256)],
  ]);
  const caveat = "Asking grants nothing: it gets only the hosts and secrets that a pipeline allows it.";
  return [
    h("div", { class: "padded" }, h("h3", {}, "What it asks for"), h("p", { class: "muted" }, caveat), asks),
    roles.map((role, index) => roleView(role, index === 0)),
  ];
}

/** @param {string} name */
function capability(name) {
  const chip = h("code", { class: REACH_THE_NETWORK.includes(name) ? "chip warn" : "chip" }, name);
  return h("div", { class: "capability" }, chip, " ", CAPABILITIES.get(name));
}

/** @param {ComponentRole} about @param {boolean} open */
function roleView({ role, name, version, summary, accepts, produces, options }, open) {
  const rows = options.map((option) =>
    h(
      "tr",
      {},
      h("td", {}, h("code", {}, option.name), option.required && h("span", { class: "muted" }, " required")),
      h("td", { class: "wrapped muted" }, option.takes),
      h("td", { class: "wrapped" }, option.description),
    ),
  );
  return h(
    "details",
    { class: "padded role", open },
    h("summary", {}, h("small", {}, role), h("b", {}, ` ${name} ${version} `), summary),
    accepts.length > 0 && h("p", {}, "Accepts ", chips(accepts, "")),
    produces.length > 0 && h("p", {}, "Produces ", chips(produces, "")),
    rows.length > 0 && table(["Option", "Takes", "Meaning"], rows, "options"),
  );
}
