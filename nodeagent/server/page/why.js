// What `nodeagent why` says of one pod or image, with a pod's plots at full size.

import { decisionList } from "./decisions.js";
import { h } from "./dom.js";
import { span, timeOfDay } from "./format.js";
import { CPU, MEMORY, peakOf } from "./plots.js";
import { podFacts, statusChip } from "./pods.js";

export function whyPath({ uid, name }) {
  return `why?${new URLSearchParams({ name: uid || name })}`;
}

export function explanation(why, subject, { pods, events }, history) {
  const pod = pods?.pods.find((each) => each.uid === subject.uid);
  const points = history.of(subject.uid);
  const own = events?.events.filter((event) => subject.uid && event.subject.uid === subject.uid) ?? [];
  return [
    pod && h("p", statusChip(pod), " ", h("span.faint", [podFacts(pod), pod.podIP].filter(Boolean).join(" · "))),
    h("p.cause", why.summary),
    why.next && part(why.nextAt ? `Next, at ${timeOfDay(why.nextAt)}` : "Next", h("p", why.next)),
    why.evidence.map(({ label, lines }) => part(label, h("pre", lines.join("\n")))),
    points.length > 0 && h("div.pair", [CPU, MEMORY].map((measure) => usage(history, points, measure))),
    own.length > 0 && part("Decisions", decisionList({ events: own }, { named: false })),
  ];
}

function part(title, ...content) {
  return h("div", h("h3", title), content);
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
