// The settings in force, each with the place that set it.

import { contains, h, note, table } from "./dom.js";

export function settingList({ fields, files, withheld }, filter, withDefaults) {
  const shown = fields
    .filter((each) => (filter.trim() ? contains(filter, each.field, each.origin) : withDefaults || isChosen(each)))
    .sort((a, b) => isChosen(b) - isChosen(a));
  const nothing = filter.trim() ? "No setting matches." : "Every setting has its default.";
  return [
    shown.length ? table(["Setting", "Value", "Set by"], shown.map(row)) : note(nothing),
    note(
      files.length ? `Read, in this order: ${files.join(", ")}.` : "No file was read.",
      withheld.length > 0 && ` Set, but not shown because it can hold a secret: ${withheld.join(", ")}.`,
    ),
  ];
}

function isChosen({ origin, overrode }) {
  return origin !== "default" || overrode.length > 0;
}

function spelt(value) {
  return value == null ? "not set" : value && typeof value === "string" ? value : JSON.stringify(value);
}

function row(setting) {
  const { field, value, origin, overrode, actedOn } = setting;
  const lost = overrode.map((each) => h("small", `overrode ${spelt(each.value)} (${each.origin})`));
  return h(
    "tr",
    { "data-key": field },
    h("td", field, isChosen(setting) && !actedOn && [" ", h("span.chip.warn", "not acted on")]),
    h("td", h("code", spelt(value))),
    h(`td.${isChosen(setting) ? "" : "faint"}`, origin, setting.note && h("small", setting.note), lost),
  );
}
