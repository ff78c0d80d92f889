// What a tenant uses, against what it may.

import { get } from "./api.js";
import { h, patch, svg } from "./dom.js";
import { bytes, compact, count, moment } from "./format.js";
import { poll } from "./poll.js";
import { chips, empty, facts, figureCell, figureHeading, panel, table } from "./widgets.js";

const HOURS_SHOWN = 48;

/** @type {[Resource, string, (value: number) => string][]} */
const RESOURCES = [
  ["memory_bytes", "Memory", bytes],
  ["pipelines", "Pipelines", count],
  ["cpu_cores", "Cores", compact],
  ["connections", "Connections", count],
  ["disk_bytes", "Disk", bytes],
  ["bytes_per_second", "Throughput", (value) => `${bytes(value)}/s`],
  ["compile_seconds_per_hour", "Compiling, per hour", (value) => `${compact(value)} s`],
];

/** @param {Tenant} tenant */
function uses(tenant) {
  return RESOURCES.map(([resource, label, format]) => {
    const used = resource === "pipelines" ? tenant.pipelines : tenant.used[resource];
    const quota = tenant.quotas[resource];
    if (quota === null) return { label, share: 0, text: `${format(used)}, no cap` };
    return { label, share: used && Math.min(used / quota, 1), text: `${format(used)} of ${format(quota)}` };
  });
}

/** @param {{ label: string, share: number, text: string }} use */
function meter({ label, share, text }) {
  const percent = Math.round(share * 100);
  const tone = share >= 0.95 ? "bad" : share >= 0.8 ? "warn" : "";
  return h(
    "div",
    { class: "meter", role: "meter", "aria-label": label, "aria-valuenow": percent, "aria-valuetext": text },
    h("div", { class: "spread" }, h("span", { class: "muted" }, label), h("span", {}, text)),
    svg("svg", { class: tone }, svg("rect", { width: `${share * 100}%`, height: "100%" })),
  );
}

/** The two that are nearest to their caps. @param {Tenant} tenant */
export function tightestQuotas(tenant) {
  const all = uses(tenant);
  const tightest = all.toSorted((a, b) => b.share - a.share).slice(0, 2);
  return all.filter((use) => tightest.includes(use)).map(meter);
}

/** @param {Visit} visit @param {string} path */
export function quotasTab({ signal }, path) {
  const meters = h("div", { class: "meters" });
  const settings = h("div", { class: "padded" });
  const hours = h("div");
  poll(signal, 2000, async () => {
    /** @type {Tenant} */
    const tenant = await get(path, signal);
    patch(meters, uses(tenant).map(meter));
    patch(settings, policy(tenant));
  });
  const usage = `${path}/usage?limit=${HOURS_SHOWN}`;
  poll(signal, 15000, async () => patch(hours, usageTable(await get(usage, signal))));
  return [
    panel("Quota use", h("span", { class: "muted" }, "The highest of any replica"), meters),
    panel("Policy", null, settings),
    panel("Use by the hour", h("span", { class: "muted" }, "All replicas together"), hours),
  ];
}

/** @param {Tenant} tenant */
function policy({ quotas, network }) {
  return facts([
    ["CPU weight", count(quotas.cpu_weight)],
    ["Public addresses", network.public ? "Allowed" : "Refused"],
    ["Also allowed", chips(network.allow, "Nothing")],
    ["Denied", chips(network.deny, "Nothing")],
  ]);
}

/** @param {Usage[]} usage */
function usageTable(usage) {
  if (!usage.length) return empty("Nothing has been metered yet.");
  const headings = ["Records read", "Records written", "Bytes read", "CPU", "Compiling", "Memory"];
  const rows = usage.map((hour) =>
    h(
      "tr",
      { "data-key": hour.hour },
      h("td", {}, moment(hour.hour).slice(0, -":00".length)),
      figureCell(count(hour.records_read)),
      figureCell(count(hour.records_written)),
      figureCell(bytes(hour.bytes_read)),
      figureCell(`${compact(hour.cpu_seconds)} s`),
      figureCell(`${compact(hour.compile_seconds)} s`),
      figureCell(`${compact(hour.memory_mib_seconds / 3600)} MiB·h`),
    ),
  );
  return table(["Hour", ...headings.map(figureHeading)], rows);
}
