// The top of the page: who the node is, how it fares, and its warnings.

import { h, whyButton } from "./dom.js";
import { bytes, count, problem, span, timeOfDay } from "./format.js";
import { CPU, MEMORY } from "./plots.js";
import { statusWord, tone, urgency } from "./pods.js";

const MODES = { observe: "observing only", simulate: "simulated" };
const MOST_DOTS = 120;
const SIGNS = new Map([[true, ["span.good", "✓"]], [false, ["span.bad", "✕"]], [null, ["span.idle", "?"]]]);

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

export function tiles({ status, pods, diagnosis }, history) {
  const now = history.node.at(-1);
  const cores = now && `of ${count(now.cpuCapacityMillicores / 1000, "core")}`;
  return [
    status && healthTile(status, diagnosis),
    status && pods && podsTile(status.pods, pods.pods),
    usageTile(history, CPU, cores),
    usageTile(history, MEMORY, now && `of ${bytes(now.memoryCapacityBytes)}`),
  ];
}

export function warnings({ status, pods, images, settings }) {
  const manifests = pods?.manifests ?? [];
  const problems = manifests.filter((each) => !each.rejected).flatMap((each) => each.problems);
  const clears = (condition) => condition.clearsAt && `Clears at ${timeOfDay(condition.clearsAt)}.`;
  const refused = settings?.refused ?? [];
  const restart = settings?.needsRestart ? [settings.needsRestart.problem] : [];
  const ofReload = new Set([...refused, ...restart].map(problem));
  const others = (status?.warnings ?? []).filter((each) => !ofReload.has(problem(each)));
  const lines = [
    status?.runtime.error && line("bad", "Runtime", status.runtime.error),
    ...(status?.pressure.conditions ?? []).map((each) => line("bad", each.type, each.message, clears(each))),
    ...(status?.cluster?.failures ?? []).map((each) => line("bad", "Cluster", each)),
    ...refused.map((each) => line("bad", "Reload refused", problem(each), each.remedy)),
    ...manifests.filter((each) => each.rejected).flatMap(rejection),
    ...restart.map((each) => line("warn", "Restart needed", problem(each), each.remedy)),
    ...[...others, ...problems].map((each) => line("warn", "Warning", problem(each), each.remedy)),
    ...(images?.warnings ?? []).map((each) => line("warn", "Images", each)),
  ].filter(Boolean);
  return lines.length > 0 && h("ul", { tabindex: 0, "aria-label": "Warnings" }, lines);
}

function rejection({ file, problems }) {
  return problems.map((each) => {
    const text = problem(each);
    const message = text.startsWith(file) ? [whyButton({ kind: "File", name: file }, file), text.slice(file.length)] : text;
    return line("bad", "Rejected", message, each.remedy);
  });
}

export function line(kind, label, message, remedy) {
  return h("li", h(`span.chip.${kind}`, label), h("span", message, remedy && h("span.faint", " — ", remedy)));
}

export function tile(title, figure, aside, ...detail) {
  return h("div.tile", { "data-key": title }, h("h2", title), h("p", figure, " ", h("span.aside.faint", aside)), detail);
}

/** A check is true, false, or null if it cannot be made. */
function healthTile({ node, runtime, pressure, filesystems, cluster }, diagnosis) {
  const calm = (type) => !pressure.conditions.some((condition) => condition.type === type);
  const checks = [
    ["Runtime", !runtime.error, "No runtime"],
    ["Network", runtime.error ? null : runtime.networkReady, "No pod network"],
    ["Memory", calm("MemoryPressure"), "Memory pressure"],
    ["Disk", calm("DiskPressure") && (filesystems.disks.length > 0 || null), "Disk pressure"],
    ["PIDs", calm("PIDPressure"), "PID pressure"],
    ...(cluster ? [["Cluster", cluster.registered && !cluster.failures.length, "Cluster trouble"]] : []),
  ];
  const worst = checks.find(([, fine]) => fine === false);
  const marks = checks.map(([name, fine]) => h("span", h(...SIGNS.get(fine)), " ", name));
  const why = h("span.window", whyButton({ kind: "Node", name: node }, "Diagnose"));
  const [figure, aside] = worst ? [h("b.bad", worst[2])] : verdict(diagnosis);
  return tile("Node", figure, aside, why, h("div.checks", marks));
}

/** Much can be wrong that none of the checks covers, so only `why node` may call the node healthy. */
function verdict(diagnosis) {
  if (!diagnosis) return [h("b", "–")];
  if (diagnosis.cause === "Healthy") return [h("b", "Healthy")];
  const errors = diagnosis.findings.filter((each) => each.severity === "error");
  return [h("b.bad", count(errors.length, "problem")), diagnosis.summary];
}

function podsTile(counts, pods) {
  const failing = pods.filter((pod) => tone(pod) === "bad").length;
  const restarted = pods.filter((pod) => statusWord(pod) === "Restarted").length;
  const aside = [
    `of ${counts.total} ready`,
    failing > 0 && [", ", h("span.bad", `${failing} failing`)],
    restarted > 0 && [", ", h("span.warn", `${restarted} restarted`)],
    counts.foreign > 0 && `, ${counts.foreign} foreign`,
  ];
  const worstFirst = pods.toSorted((a, b) => urgency(a) - urgency(b));
  const dots = worstFirst.slice(0, MOST_DOTS).map((pod) => h(`i.${tone(pod)}`, { title: `${pod.name}: ${statusWord(pod)}` }));
  const more = pods.length > MOST_DOTS && h("small", `+${pods.length - MOST_DOTS}`);
  return tile("Pods", h("b", counts.ready), aside, h(`div.dots.${pods.length > 24 ? "many" : ""}`, { "aria-hidden": true }, dots, more));
}

function usageTile(history, measure, capacity) {
  const figure = h("b", measure.text(history.node.at(-1)?.[measure.use]));
  const window = h("span.window.faint", `last ${span(history.span)}`);
  return tile(measure.title, figure, capacity, window, history.plot(history.node, measure));
}
