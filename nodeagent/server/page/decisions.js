// The agent's journal, latest first.

import { h, note, whyButton } from "./dom.js";
import { timeOfDay } from "./format.js";

const MOST_ROWS = 100;

export function decisionList({ events }, { onlyWarnings = false, named = true }) {
  const shown = events.filter((event) => !onlyWarnings || event.type === "Warning");
  if (!shown.length) return note(onlyWarnings ? "No warnings." : "Nothing has been decided yet.");
  return [
    h("ol.events", shown.slice(-MOST_ROWS).reverse().map((event) => entry(event, named))),
    shown.length > MOST_ROWS && note(`'nodeagent events' lists ${shown.length - MOST_ROWS} earlier ones.`),
  ];
}

function entry({ type, subject, reason, message, lastTime, count }, named) {
  const explainable = subject.kind === "Pod" || subject.kind === "Image";
  return h(
    `li.${type === "Warning" ? "warning" : ""}`,
    { "data-key": JSON.stringify([subject, reason, message]) },
    h("time.faint", { datetime: lastTime }, timeOfDay(lastTime)),
    h("b", reason),
    count > 1 && h("span.faint", ` ×${count}`),
    " ",
    named && (explainable ? whyButton(subject, subject.name) : h("span.faint", subject.name)),
    h("p", message),
  );
}
