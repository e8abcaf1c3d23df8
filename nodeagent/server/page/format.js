// Figures as people read them. One that was not measured is a dash.

const NOTHING = "–";
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const TIME = new Intl.DateTimeFormat([], CLOCK); // made once: a search formats thousands
const DAY_AND_TIME = new Intl.DateTimeFormat([], { ...CLOCK, month: "short", day: "numeric" });
const SPANS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

export function bytes(amount) {
  if (amount == null) return NOTHING;
  const power = Math.min(Math.floor(Math.log2(Math.max(amount, 1)) / 10), UNITS.length - 1);
  const scaled = amount / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)}\u00a0${UNITS[power]}`;
}

export function millicores(amount) {
  return amount == null ? NOTHING : `${Math.round(amount)}m`;
}

/** The two largest units: 3m20s, 2d4h. */
export function span(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const first = SPANS.findIndex(([, size]) => whole >= size);
  if (first < 0) return "0s";
  const [[unit, size], [nextUnit, nextSize] = ["", 1]] = SPANS.slice(first);
  const rest = Math.floor((whole % size) / nextSize);
  return `${Math.floor(whole / size)}${unit}${rest ? rest + nextUnit : ""}`;
}

export function seconds(time) {
  return Date.parse(time) / 1000;
}

export function timeOfDay(time) {
  const moment = new Date(time);
  const today = moment.toDateString() === new Date().toDateString();
  return (today ? TIME : DAY_AND_TIME).format(moment);
}

export function count(amount, noun) {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

export function problem({ source, line, field, message }) {
  return [line ? `${source}:${line}` : source, field, message].filter(Boolean).join(": ");
}
