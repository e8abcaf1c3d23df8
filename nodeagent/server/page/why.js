// What `nodeagent why` says of a pod, an image, a manifest or the node, with a pod's plots at full size.

import { decisionList } from "./decisions.js";
import { h, whyButton } from "./dom.js";
import { span, timeOfDay } from "./format.js";
import { CPU, MEMORY, peakOf } from "./plots.js";
import { factLine, podFacts, statusChip } from "./pods.js";

export function whyPath({ kind, uid, name }) {
  return kind === "Node" ? "why" : `why?${new URLSearchParams({ name: uid || name })}`;
}

/** `why` is null until it has answered. Unless it `isCurrent`, nobody stands behind what it promises. */
export function explanation(why, isCurrent, subject, { pods, events }, history) {
  const pod = pods?.pods.find((each) => each.uid === subject.uid);
  const points = history.of(subject.uid);
  const own = events?.events.filter((event) => subject.uid && event.subject.uid === subject.uid) ?? [];
  return [
    pod && h("p", { "data-key": "status" }, statusChip(pod), " ", h("span.faint", factLine(podFacts(pod), pod.podIP))),
    why && (why.findings?.length ? nodeFindings(why, isCurrent) : finding(why, isCurrent)),
    points.length > 0 && h("div.pair", [CPU, MEMORY].map((measure) => usage(history, points, measure))),
    own.length > 0 && part("Decisions", "", decisionList({ events: own }, { named: false })),
  ];
}

function finding({ summary, next, nextAt, evidence }, isCurrent) {
  const quoted = (lines) => h("pre", lines.map((line, index) => [index > 0 && "\n", line]));
  return [
    h("p.cause", { "data-key": "cause" }, summary),
    isCurrent && next && part("Next", nextAt && `, at ${timeOfDay(nextAt)}`, h("p", next)),
    evidence.map(({ label, lines }) => part(label, "", quoted(lines))),
  ];
}

function nodeFindings({ cause, summary, findings }, isCurrent) {
  const chip = (each) => h("p", h(`span.chip.${each.severity === "error" ? "bad" : "warn"}`, each.cause));
  return [
    cause === "Healthy" && h("p.cause", { "data-key": "cause" }, summary),
    findings.map((each) => h("div.finding", { "data-key": each.cause }, chip(each), finding(each, isCurrent))),
  ];
}

/** A changed manifest makes a new pod. `before` are the pods of when the question was put. */
export function successorLink(subject, before, { pods, manifests }) {
  const lasting = pods.filter((pod) => pod.status !== "Terminating");
  const isFile = subject.kind === "File";
  if (isFile ? manifests.some((each) => each.rejected && each.file === subject.name) : subject.kind !== "Pod") return null;
  if (lasting.some((pod) => pod.uid === subject.uid)) return null;
  const file = isFile ? subject.name : before.find((pod) => pod.uid === subject.uid)?.manifest;
  const isNew = (pod) => isFile || !before.some((old) => old.uid === pod.uid);
  const heir =
    lasting.find((pod) => pod.namespace === subject.namespace && pod.name === subject.name) ??
    lasting.find((pod) => file && pod.manifest === file && isNew(pod));
  const words = isFile ? "The manifest is accepted now. Its pod: " : "A new pod has taken its place: ";
  return heir && h("p.successor", { "data-key": "successor" }, words, whyButton({ ...heir, kind: "Pod" }, heir.name), " ", statusChip(heir));
}

function part(title, aside, content) {
  return h("div", { "data-key": title }, h("h3", title, aside), content);
}

function usage(history, points, measure) {
  const now = points.at(-1);
  const limit = now[measure.limit] ? `; limit ${measure.text(now[measure.limit])}` : "";
  return h(
    "figure",
    h("div.between", h("h3", measure.title), h("b", measure.text(now[measure.use]))),
    history.plot(points, measure),
    h("small", `peak ${measure.text(peakOf(points, measure))} in ${span(history.span)}${limit}`),
  );
}
