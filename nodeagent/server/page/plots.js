// The history of CPU and memory, which only the browser keeps, and its plots.

import { h } from "./dom.js";
import { bytes, millicores, seconds } from "./format.js";

const LONGEST_SECONDS = 600;
const SHORTEST_SECONDS = 30;
const GAP_SECONDS = 30; // the line breaks where nothing was sampled for this long
const SIZE = 100;

// `floor` is the least height of a plot, so that an idle pod's noise stays flat.
export const CPU = { name: "cpu", title: "CPU", use: "cpuMillicores", limit: "cpuLimitMillicores", floor: 20, text: millicores };
export const MEMORY = { name: "memory", title: "Memory", use: "memoryBytes", limit: "memoryLimitBytes", floor: 4 << 20, text: bytes };

export class UsageHistory {
  node = []; // {time, cpuMillicores, memoryBytes, ...}, oldest first
  #pods = new Map(); // the same, by UID

  record(top) {
    const time = seconds(top.time);
    if (time === this.node.at(-1)?.time) return;
    const recent = (point) => point.time < time && point.time >= time - LONGEST_SECONDS;
    const extended = (points = [], use) => [...points.filter(recent), { ...use, containers: null, time }];
    this.node = extended(this.node, top.node);
    // A pod that has stopped keeps its curve for a while: that is when people look for it.
    const uses = new Map(top.pods.map((pod) => [pod.uid, pod]));
    for (const uid of new Set([...this.#pods.keys(), ...uses.keys()])) {
      const points = extended(this.#pods.get(uid), uses.get(uid));
      if (points.some((point) => point.uid)) this.#pods.set(uid, points);
      else this.#pods.delete(uid);
    }
  }

  of(uid) {
    return this.#pods.get(uid) ?? [];
  }

  /** The seconds that every plot spans. */
  get span() {
    return Math.max(SHORTEST_SECONDS, this.node.length && this.node.at(-1).time - this.node[0].time);
  }

  /** From zero to a little above the peak. A limit that fits in is drawn as a dashed line. */
  plot(points, measure) {
    const known = points.filter((point) => point[measure.use] != null);
    const peak = peakOf(points, measure);
    const limit = points.at(-1)?.[measure.limit];
    const showsLimit = limit > 0 && limit <= 2 * peak;
    const top = 1.15 * Math.max(measure.floor, peak, showsLimit ? limit : 0);
    const x = (point) => (SIZE * (1 - (this.node.at(-1).time - point.time) / this.span)).toFixed(1);
    const y = (amount) => (SIZE * (1 - amount / top)).toFixed(1);
    const shapes = stretches(known).map((stretch) => {
      const line = stretch.map((point) => `${x(point)} ${y(point[measure.use])}`).join("L");
      return [
        h("path.area", { d: `M${x(stretch[0])} ${SIZE}L${line}V${SIZE}Z` }),
        h("path.curve", { d: `M${line}h0` }),
      ];
    });
    const label = `${measure.title}, peak ${measure.text(peak)}`;
    return h(
      `svg.plot.${measure.name}`,
      { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      h("path.base", { d: `M0 ${SIZE}H${SIZE}` }),
      shapes,
      showsLimit && h("path.limit", { d: `M0 ${y(limit)}H${SIZE}` }),
    );
  }
}

export function peakOf(points, measure) {
  return Math.max(0, ...points.map((point) => point[measure.use] ?? 0));
}

function stretches(points) {
  const all = [];
  for (const [index, point] of points.entries()) {
    if (!index || point.time - points[index - 1].time > GAP_SECONDS) all.push([]);
    all.at(-1).push(point);
  }
  return all;
}
