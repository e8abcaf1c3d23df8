// The top of the page: who the node is, how it fares, and its warnings.

import { h } from "./dom.js";
import { bytes, count, problem, span, timeOfDay } from "./format.js";
import { CPU, MEMORY } from "./plots.js";
import { tone } from "./pods.js";

const MODES = { observe: "observing only", simulate: "simulated" };
const MOST_DOTS = 120;

export function identity(status) {
  const { runtime } = status;
  const facts = [
    `nodeagent ${status.version}`,
    runtime.name && `${runtime.name} ${runtime.version}`,
    `cgroup v${status.cgroupVersion}, ${status.cgroupDriver}`,
  ];
  return [
    h("h1", status.node),
    MODES[status.mode] && h("span.chip.warn", MODES[status.mode]),
    h("span.faint", facts.filter(Boolean).join(" · ")),
  ];
}

export function tiles({ status, pods }, history) {
  const now = history.node.at(-1);
  const cores = now && `of ${count(now.cpuCapacityMillicores / 1000, "core")}`;
  return [
    status && healthTile(status),
    status && pods && podsTile(status.pods, pods.pods),
    usageTile(history, CPU, cores),
    usageTile(history, MEMORY, now && `of ${bytes(now.memoryCapacityBytes)}`),
  ];
}

export function warnings({ status, pods, images }) {
  const manifests = pods?.manifests ?? [];
  const problems = (rejected) => manifests.filter((m) => m.rejected === rejected).flatMap((m) => m.problems);
  const clears = (condition) => condition.clearsAt && `Clears at ${timeOfDay(condition.clearsAt)}.`;
  const lines = [
    status?.runtime.error && line("bad", "Runtime", status.runtime.error),
    ...(status?.pressure.conditions ?? []).map((each) => line("bad", each.type, each.message, clears(each))),
    ...(status?.cluster?.failures ?? []).map((each) => line("bad", "Cluster", each)),
    ...problems(true).map((each) => line("bad", "Rejected", problem(each), each.remedy)),
    ...[...(status?.warnings ?? []), ...problems(false)].map((each) => line("warn", "Warning", problem(each), each.remedy)),
    ...(images?.warnings ?? []).map((each) => line("warn", "Images", each)),
  ].filter(Boolean);
  return lines.length > 0 && h("ul", { tabindex: 0, "aria-label": "Warnings" }, lines);
}

export function line(kind, label, message, remedy) {
  return h("li", h(`span.chip.${kind}`, label), h("span", message, remedy && h("span.faint", " — ", remedy)));
}

export function tile(title, figure, aside, ...detail) {
  return h("div.tile", { "data-key": title }, h("h2", title), h("p", figure, " ", h("span.aside.faint", aside)), detail);
}

function healthTile({ runtime, pressure, cluster }) {
  const calm = (type) => !pressure.conditions.some((condition) => condition.type === type);
  const checks = [
    ["Runtime", !runtime.error, "No runtime"],
    ["Network", runtime.networkReady, "No pod network"],
    ["Memory", calm("MemoryPressure"), "Memory pressure"],
    ["Disk", calm("DiskPressure"), "Disk pressure"],
    ["PIDs", calm("PIDPressure"), "PID pressure"],
    ...(cluster ? [["Cluster", cluster.registered && !cluster.failures.length, "Cluster trouble"]] : []),
  ];
  const worst = checks.find(([, fine]) => !fine);
  const marks = checks.map(([name, fine]) => h("span", h(fine ? "span.good" : "span.bad", fine ? "✓" : "✕"), " ", name));
  return tile("Node", worst ? h("b.bad", worst[2]) : h("b", "Healthy"), "", h("div.checks", marks));
}

function podsTile(counts, pods) {
  const aside = `of ${counts.total} ready${counts.foreign ? `, ${counts.foreign} foreign` : ""}`;
  const dots = pods.slice(0, MOST_DOTS).map((pod) => h(`i.${tone(pod)}`, { title: `${pod.name}: ${pod.status}` }));
  return tile("Pods", h("b", counts.ready), aside, h(`div.dots.${pods.length > 24 ? "many" : ""}`, { "aria-hidden": true }, dots));
}

function usageTile(history, measure, capacity) {
  const figure = h("b", measure.text(history.node.at(-1)?.[measure.use]));
  const window = h("span.window.faint", `last ${span(history.span)}`);
  return tile(measure.title, figure, capacity, window, history.plot(history.node, measure));
}
