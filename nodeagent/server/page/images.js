// Images on a timeline: idle since when, and when the maximum age takes them.

import { h, note, table, whyButton } from "./dom.js";
import { fitting } from "./filter.js";
import { bytes, count, seconds, span } from "./format.js";

const MOST_ROWS = 250;
const NOW = 50; // percent along the timeline
const COLLECTABLE = ["Unused", "TooYoung", "Expired"];
const SHORT_ID = 12;

export function imageList(report, filter) {
  if (!report.images.length) return note("No images.");
  const searchable = (image) => [image.id, image.names, image.reason, bytes(image.sizeBytes), fate(image)];
  const shown = fitting(report.images, filter, searchable)
    .toSorted((a, b) => isKept(a) - isKept(b) || (a.expiresInSeconds ?? 0) - (b.expiresInSeconds ?? 0));
  if (!shown.length) return note("No image on the node matches the filter.");
  const idle = (image) => Math.max(0, seconds(report.time) - seconds(image.lastUsed ?? image.firstSeen));
  const reach = shown
    .filter((image) => !isKept(image))
    .reduce((most, image) => Math.max(most, idle(image), image.expiresInSeconds ?? 0), report.maximumAgeSeconds || 60);
  const rows = shown.slice(0, MOST_ROWS).map((image) => row(image, idle(image), reach));
  const list = table(["Image", "Size.number", "Timeline.timeline", "Goes"], rows);
  const axis = h("div.between", h("span", `−${span(reach)}`), h("span", "now"), h("span", `+${span(reach)}`));
  list.querySelector("th.timeline").replaceChildren(axis);
  return [list, note(summary(report, shown.length - rows.length))];
}

function isKept(image) {
  return !COLLECTABLE.includes(image.state);
}

function summary({ images, maximumAgeSeconds, observeOnly }, hidden) {
  return [
    hidden > 0 && `${hidden} more; the filter finds them.`,
    `${count(images.length, "image")}.`,
    maximumAgeSeconds
      ? `One that is unused for ${span(maximumAgeSeconds)} is removed; sooner if the disk reaches its high threshold.`
      : "imageMaximumGCAge is off, so unused ones are removed only at the disk's high threshold, longest unused first.",
    observeOnly && "This agent only observes, so it removes nothing.",
  ].filter(Boolean).join(" ");
}

function row(image, idle, reach) {
  const name = image.names[0] ?? image.id.split(":").at(-1).slice(0, SHORT_ID);
  return h(
    "tr",
    { "data-key": `${image.id} ${image.handler}` },
    h("td", whyButton({ kind: "Image", name, uid: image.id }, name), h("small", image.reason)),
    h("td.number", bytes(image.sizeBytes)),
    h("td.timeline", timeline(image, idle, reach)),
    h("td", fate(image)),
  );
}

function fate(image) {
  if (isKept(image)) return h("span.chip.good", "stays");
  if (image.state === "Expired") return h("span.chip.bad", "now");
  const left = image.expiresInSeconds;
  return left == null ? h("span.chip.idle", "for space") : h("span.chip.warn", `in ${span(left)}`);
}

function timeline(image, idle, reach) {
  const place = (offset) => Math.max(0, NOW + (NOW * offset) / reach);
  const bar = (kind, from, to) => h(`rect.${kind}`, { x: `${from}%`, width: `${to - from}%`, y: 7, height: 8, rx: 2 });
  const onward = (kind) => h(`line.onward.${kind}`, { x1: `${NOW}%`, x2: "100%", y1: 11, y2: 11 });
  const end = place(image.expiresInSeconds ?? 0);
  const past = isKept(image) ? bar("kept", place(-idle), NOW) : bar("unused", place(-idle), NOW);
  const future = isKept(image)
    ? [onward("kept"), h("circle.kept", { cx: `${NOW}%`, cy: 11, r: 4 })]
    : image.expiresInSeconds == null
      ? onward("unused")
      : [bar("left", NOW, end), h("circle.removal", { cx: `${end}%`, cy: 11, r: 5 })];
  return h("svg", { "aria-hidden": true }, h("line.now", { x1: `${NOW}%`, x2: `${NOW}%`, y1: -12, y2: 34 }), past, future);
}
