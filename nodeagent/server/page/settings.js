// The settings in force, each with the place that set it.

import { h, note, table } from "./dom.js";
import { fitting } from "./filter.js";

export function settingList(answer, filter, withDefaults) {
  const { files, withheld, refused = [] } = answer;
  const searching = Boolean(filter.trim());
  const all = settings(answer);
  const shown = searching ? found(all, filter) : all.filter((each) => withDefaults || rank(each) > 0);
  const rows = shown.toSorted((a, b) => rank(b) - rank(a)).map((each) => row(each, searching));
  return [
    refused.length > 0 &&
      h("p.note.bad", "The last reload was refused. These are the values in force, with their lines as they were before."),
    rows.length ? table(["Setting", "Value", "Set by"], rows) : note(searching ? "No setting matches." : "Every setting has its default."),
    note(
      files.length ? `Read, in this order: ${files.join(", ")}.` : "No file was read.",
      withheld.length > 0 && ` Set, but not shown because it can hold a secret: ${withheld.join(", ")}.`,
    ),
  ];
}

/** A flag may be pasted as the command line takes it: with a value, and with underscores. */
function found(all, filter) {
  const flag = filter.match(/^\s*(--[\w-]+)/)?.[1].replaceAll("_", "-");
  const exact = all.filter((each) => flag && each.flag === flag);
  return exact.length ? exact : fitting(all, flag ?? filter, (each) => [each.field, row(each, true)]);
}

/** Every setting, set or not, with its flag and what a restart would make of it. A map has one for each key. */
function settings({ fields, withheld, flags = {}, needsRestart }) {
  const unset = (field) => ({ field, value: null, origin: "default", overrode: [] });
  return Object.entries(flags).flatMap(([name, flag]) => {
    const held = needsRestart?.fields.includes(name);
    if (withheld.includes(name)) return { ...unset(name), value: "set, but not shown", origin: "", actedOn: true, flag, held };
    const own = (entries = []) =>
      new Map(entries.filter(({ field }) => `${field}.`.startsWith(`${name}.`)).map((each) => [each.field, each]));
    const [inForce, written] = [own(fields), own(needsRestart?.written)];
    const keys = [...new Set([...inForce.keys(), ...written.keys()])];
    return (keys.length ? keys : [name]).map((key) => {
      const [now, next] = [inForce.get(key) ?? unset(key), written.get(key) ?? unset(key)];
      const changes = held && (keys.length < 2 || spelt(now.value) !== spelt(next.value));
      return { ...now, flag, held: changes, next: changes && written.size > 0 && next };
    });
  });
}

function isChosen({ origin, overrode }) {
  return origin !== "default" || overrode.length > 0;
}

function rank(setting) {
  return setting.held ? 2 : Number(isChosen(setting));
}

function spelt(value) {
  return value == null ? "not set" : value && typeof value === "string" ? value : JSON.stringify(value);
}

function row(setting, withFlag) {
  const { field, flag, value, origin, overrode, actedOn, held, next } = setting;
  const marks = [held && "needs a restart", isChosen(setting) && !actedOn && "not acted on"].filter(Boolean);
  const name = field.split(/(?<=\.)/).map((part) => [part, h("wbr")]);
  const lost = overrode.map((each) => h("small", `overrode ${spelt(each.value)} (${each.origin})`));
  return h(
    "tr",
    { "data-key": field },
    h("td", name, marks.map((mark) => [" ", h("span.chip.warn", mark)]), withFlag && flag && flag !== field && h("small", flag)),
    h("td", h("code", spelt(value))),
    h(
      `td.${isChosen(setting) ? "" : "faint"}`,
      origin,
      setting.note && h("small", setting.note),
      lost,
      next && h("small.warn", `after a restart: ${spelt(next.value)} (${next.origin})`),
    ),
  );
}
