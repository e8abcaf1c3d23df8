// Each disk against its thresholds: those of image GC above the bar, those of eviction below it.

import { h, note } from "./dom.js";
import { bytes } from "./format.js";

export function diskList({ filesystems, pressure }) {
  if (!filesystems.disks.length) return note(`The disks cannot be measured: ${filesystems.reason}`);
  const disks = [...Map.groupBy(filesystems.disks, (disk) => disk.mountpoint)].map(([mountpoint, roles]) => {
    const here = pressure.signals.filter((each) => each.mountpoint === mountpoint);
    const signals = (ending) => here.filter((each) => each.signal.endsWith(ending));
    const marks = [...collectionMarks(roles), ...evictionMarks(signals(".available"))];
    return card(roles, marks, evictionMarks(signals(".inodesFree")));
  });
  return [disks, note(`Layout: ${filesystems.layout}. ${filesystems.reason}`)];
}

function collectionMarks(roles) {
  const disk = roles.find((each) => each.gcHighPercent != null);
  if (!disk) return [];
  const passed = used(disk.availableBytes, disk.capacityBytes) >= disk.gcHighPercent;
  return [
    { kind: "low", at: disk.gcLowPercent, text: "Image GC frees down to here" },
    { kind: "high", at: disk.gcHighPercent, text: "Image GC starts", passed },
  ];
}

/** Every threshold, since the banner may name any. Signals that repeat one another share a mark. */
function evictionMarks(signals) {
  const all = signals.flatMap(({ signal, capacity, thresholds }) =>
    thresholds.map(({ kind, amount, value, state }) => ({
      kind,
      at: Math.max(0, Math.round(100 - (100 * amount) / capacity)),
      text: `${kind === "hard" ? "Hard" : "Soft"} eviction`,
      rule: `${signal} < ${value}`,
      passed: state !== "Clear",
    })),
  );
  const alike = Map.groupBy(all, ({ kind, at, passed }) => `${kind} ${at} ${passed}`);
  return [...alike.values()].map((marks) => ({ ...marks[0], rules: marks.map((mark) => mark.rule) }));
}

function byPlace(a, b) {
  return a.at - b.at;
}

/** Rounded up, as image collection does. */
function used(free, total) {
  return total ? 100 - Math.floor((100 * Math.min(free, total)) / total) : 0;
}

function card(roles, marks, inodeMarks) {
  const [disk] = roles;
  const full = used(disk.availableBytes, disk.capacityBytes);
  const passed = marks.filter((mark) => mark.passed);
  const state = passed.some((mark) => mark.rule) ? "bad" : passed.length ? "warn" : "";
  return h(
    "div.disk",
    { "data-key": disk.mountpoint },
    h("div.between", h("h3", disk.mountpoint), h(`b.${state}`, `${full}% full`)),
    h(
      "div.between.faint",
      h("span", roles.map((each) => each.role).join(", ")),
      h("span", `${bytes(disk.availableBytes)} free of ${bytes(disk.capacityBytes)}`),
    ),
    h(
      "svg.gauge",
      { "aria-hidden": true },
      h("rect.track", { y: 10, width: "100%", height: 12, rx: 4 }),
      h(`rect.fill.${state}`, { y: 10, width: `${full}%`, height: 12, rx: 4 }),
      marks.map(pin),
    ),
    h("ul.marks", marks.toSorted(byPlace).map(legend)),
    disk.inodes > 0 && h(`small.${inodeMarks.some((mark) => mark.passed) ? "bad" : ""}`, `Inodes ${used(disk.inodesFree, disk.inodes)}% used`),
    h("ul.marks", inodeMarks.toSorted(byPlace).map(legend)),
  );
}

function pin({ kind, at, rule }) {
  const [x, head] = [`${at}%`, rule ? 28 : 4];
  return [h(`line.pin.${kind}`, { x1: x, x2: x, y1: head, y2: rule ? 10 : 22 }), h(`circle.pin.${kind}`, { cx: x, cy: head, r: 3 })];
}

function legend({ kind, at, text, rules = [], passed }) {
  const reached = () => passed && h("b.bad", " reached");
  return h(
    "li",
    h(`i.pin.${kind}`),
    h("span.figure", `${at}%`),
    h("span", text, rules.length ? rules.map((rule) => [" ", h("span.fact", h("span.faint", rule), reached())]) : reached()),
  );
}
