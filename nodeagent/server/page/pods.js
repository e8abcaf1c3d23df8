// The table of pods.

import { h, note, table, whyButton } from "./dom.js";
import { fitting } from "./filter.js";
import { count, seconds, span } from "./format.js";
import { CPU, MEMORY } from "./plots.js";

const MOST_ROWS = 250;
const ON_ITS_WAY = /^(Running|Pending|ContainerCreating|PodInitializing|Terminating|Init:\d+\/\d+)$/;
const URGENCY = ["bad", "warn", "good", "idle"];
const STEADY_SECONDS = 600; // a run this long clears a container's back-off

/** Gives `sinceRestart` to the pods that came back too lately to be trusted. */
export function noteRestarts(pods, now) {
  for (const pod of pods) {
    const since = now - seconds(pod.lastRestart);
    if (since < STEADY_SECONDS) pod.sinceRestart = since;
  }
}

export function tone(pod) {
  if (pod.foreign || pod.status === "Completed") return "idle";
  if (isReady(pod)) return "sinceRestart" in pod ? "warn" : "good";
  return ON_ITS_WAY.test(pod.status) ? "warn" : "bad";
}

export function urgency(pod) {
  return URGENCY.indexOf(tone(pod));
}

function isReady(pod) {
  return pod.status === "Running" && pod.readyContainers === pod.containers;
}

export function podList({ pods }, history, filter, order, inCluster) {
  const advice = inCluster ? "Those that are bound to this node appear here." : "Put a manifest in the directory that staticPodPath names, and it appears here.";
  if (!pods.length) return note(`No pods. ${advice}`);
  const latest = (pod, measure) => history.of(pod.uid).at(-1)?.[measure.use] ?? -1;
  const rank = {
    trouble: urgency,
    name: () => 0, // as the agent lists them
    cpu: (pod) => -latest(pod, CPU),
    memory: (pod) => -latest(pod, MEMORY),
  }[order];
  const shown = fitting(pods, filter, searchable).toSorted((a, b) => rank(a) - rank(b));
  if (!shown.length) return note("No pod matches the filter.");
  const rows = shown.slice(0, MOST_ROWS).map((pod) => row(pod, history));
  return [
    table(["Pod", "Status", "CPU", "Memory"], rows),
    shown.length > MOST_ROWS && note(`${shown.length - MOST_ROWS} more; the filter finds them.`),
  ];
}

function searchable(pod) {
  const unready = tone(pod) !== "idle" && !isReady(pod);
  const kinds = [unready && "Not ready", tone(pod) === "bad" && "failing"];
  return [`${pod.namespace}/${pod.name}`, statusWord(pod), podFacts(pod), pod.status, pod.message, pod.podIP, kinds];
}

export function statusWord(pod) {
  if (pod.status !== "Running" || tone(pod) !== "warn") return pod.status;
  return isReady(pod) ? "Restarted" : "Not ready";
}

export function statusChip(pod) {
  return h(`span.chip.${tone(pod)}`, statusWord(pod));
}

export function podFacts(pod) {
  const ready = pod.foreign ? "foreign" : `${pod.readyContainers}/${pod.containers} ready`;
  const lately = "sinceRestart" in pod ? `, last ${span(pod.sinceRestart)} ago` : "";
  return [ready, pod.restarts && count(pod.restarts, "restart") + lately];
}

/** A line breaks between facts, not within one. */
export function factLine(...facts) {
  return facts.flat().filter(Boolean).map((fact, index) => [index > 0 && " · ", h("span.fact", fact)]);
}

function row(pod, history) {
  const points = history.of(pod.uid);
  const usage = (measure) => {
    const figure = h("span.figure", measure.text(points.at(-1)?.[measure.use]));
    return h("td", h("div.usage", h("span.label", measure.title), history.plot(points, measure), figure));
  };
  return h(
    "tr",
    { "data-key": pod.uid },
    h("td", whyButton({ ...pod, kind: "Pod" }, pod.name), h("small", factLine(pod.namespace, podFacts(pod)))),
    h("td", { title: pod.message }, statusChip(pod)),
    usage(CPU),
    usage(MEMORY),
  );
}
