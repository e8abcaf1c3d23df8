// The table of pods.

import { contains, h, note, table, whyButton } from "./dom.js";
import { count } from "./format.js";
import { CPU, MEMORY } from "./plots.js";

const MOST_ROWS = 250;
const ON_ITS_WAY = /^(Running|Pending|ContainerCreating|PodInitializing|Terminating|Init:\d+\/\d+)$/;
const URGENCY = ["bad", "warn", "good", "idle"];

export function tone(pod) {
  if (pod.foreign || pod.status === "Completed") return "idle";
  if (pod.status === "Running" && pod.readyContainers === pod.containers) return "good";
  return ON_ITS_WAY.test(pod.status) ? "warn" : "bad";
}

export function podList({ pods }, history, filter, order) {
  if (!pods.length) return note("No pods. Put a manifest in the folder that staticPodPath names, and it appears here.");
  const latest = (pod, measure) => history.of(pod.uid).at(-1)?.[measure.use] ?? -1;
  const rank = {
    trouble: (pod) => URGENCY.indexOf(tone(pod)),
    name: () => 0, // as the agent lists them
    cpu: (pod) => -latest(pod, CPU),
    memory: (pod) => -latest(pod, MEMORY),
  }[order];
  const shown = pods
    .filter((pod) => contains(filter, `${pod.namespace}/${pod.name}`, pod.status))
    .sort((a, b) => rank(a) - rank(b));
  if (!shown.length) return note("No pod matches the filter.");
  const rows = shown.slice(0, MOST_ROWS).map((pod) => row(pod, history));
  return [
    table(["Pod", "Status", "CPU", "Memory"], rows),
    shown.length > MOST_ROWS && note(`${shown.length - MOST_ROWS} more; the filter finds them.`),
  ];
}

export function statusChip(pod) {
  return h(`span.chip.${tone(pod)}`, pod.status === "Running" && tone(pod) === "warn" ? "Not ready" : pod.status);
}

export function podFacts(pod) {
  const ready = pod.foreign ? "foreign" : `${pod.readyContainers}/${pod.containers} ready`;
  return [ready, pod.restarts && count(pod.restarts, "restart")].filter(Boolean).join(" · ");
}

function row(pod, history) {
  const points = history.of(pod.uid);
  const usage = (measure) => {
    const figure = h("span.figure", measure.text(points.at(-1)?.[measure.use]));
    return h("td", h("div.usage", history.plot(points, measure), figure));
  };
  return h(
    "tr",
    { "data-key": pod.uid },
    h("td", whyButton({ ...pod, kind: "Pod" }, pod.name), h("small", `${pod.namespace} · ${podFacts(pod)}`)),
    h("td", { title: pod.message }, statusChip(pod)),
    usage(CPU),
    usage(MEMORY),
  );
}
