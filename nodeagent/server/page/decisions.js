// The agent's journal, latest first.

import { h, note, whyButton } from "./dom.js";
import { fitting } from "./filter.js";
import { timeOfDay } from "./format.js";

const MOST_ROWS = 100;

/** Each word of `filter` must be there, in any order. */
export function decisionList({ events }, { filter = "", onlyWarnings = false, named = true }) {
  const ofType = events.filter((event) => !onlyWarnings || event.type === "Warning");
  const shown = fitting(ofType, filter.split(/\s+/), searchable);
  if (!ofType.length) return note(onlyWarnings ? "No warnings." : "Nothing has been decided yet.");
  if (!shown.length) return note(`None of the ${ofType.length} that the agent keeps matches. Its log has earlier ones.`);
  return [
    h("ol.events", shown.slice(-MOST_ROWS).reverse().map((event) => entry(event, named))),
    shown.length > MOST_ROWS && note(`${shown.length - MOST_ROWS} earlier ones; the search of decisions finds them.`),
  ];
}

export function removalList({ events }, filter) {
  const removals = events.filter((event) => event.reason === "ImageRemoved");
  const shown = fitting(removals, filter, searchable);
  return shown.length > 0 && [h("h3", "Recently removed"), decisionList({ events: shown }, {})];
}

function searchable({ type, subject, reason, message, lastTime }) {
  const { kind, namespace = "", name = "", container, uid } = subject;
  return [type, kind, `${namespace}/${name}`, container, kind === "Image" && uid, reason, message, timeOfDay(lastTime)];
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
