// The page of a whole fleet. Each node leads to its own.

import { h, note, plain, show, table } from "./dom.js";
import { Feed } from "./feed.js";
import { fitting } from "./filter.js";
import { count, problem, timeOfDay } from "./format.js";
import { drawLink, forgetToken } from "./link.js";
import { line, tile } from "./node.js";

const MOST_ROWS = 200;
const MANY_NODES = 500; // asked less often, since the answer costs the nodes time
const TONES = ["bad", "warn", "good"];

const $ = (selector) => document.querySelector(selector);
const sum = (nodes, figure) => nodes.reduce((total, node) => total + figure(node), 0);
const pageOf = (node) => `/ui?${new URLSearchParams({ node: node.name })}`;
const troubles = (node) => [node.state !== "running" && node.state, !node.ready && "NotReady", ...node.pressure].filter(Boolean);
const tone = (node) => (node.state !== "running" || !node.ready ? "bad" : node.pressure.length ? "warn" : "good");
const verdicts = (node) => (troubles(node).length ? troubles(node) : ["Ready"]);

let lastHeard = null;
const feed = new Feed("fleet", () => (feed.data?.nodes.length > MANY_NODES ? 5 : 2), heard, { isQuick: true });

function heard() {
  if (!feed.failure) lastHeard = Date.now();
  draw();
}

function draw() {
  drawLink(feed.failure, lastHeard);
  if (!feed.data) return;
  const { name, version, shard, nodes, warnings } = feed.data;
  document.title = plain(`${name} · nodeagent fleet`);
  const facts = [`nodeagent ${version}`, shard && `shard ${shard}`].filter(Boolean).join(" · ");
  show($("#identity"), h("h1", name), h("span.chip.warn", "simulated fleet"), h("span.faint", facts));
  show($("#tiles"), tiles(nodes));
  const lines = warnings.map((each) => line("warn", "Warning", problem(each), each.remedy));
  show($("#warnings"), lines.length > 0 && h("ul", { tabindex: 0, "aria-label": "Warnings" }, lines));
  show($("#map .body"), nodes.length ? map(nodes) : note("The fleet has no nodes."));
  show($("#nodes .body"), list(nodes, $("#node-filter").value));
}

function tiles(nodes) {
  const figure = (amount, kind) => h(amount ? `b.${kind}` : "b", amount);
  return [
    tile("Nodes", h("b", sum(nodes, (node) => node.ready)), `of ${nodes.length} ready`),
    tile("Pods", h("b", sum(nodes, (node) => node.readyPods)), `of ${sum(nodes, (node) => node.pods)} ready`),
    tile("Stopped or cut off", figure(sum(nodes, (node) => node.state !== "running"), "bad")),
    tile("Under pressure", figure(sum(nodes, (node) => node.pressure.length > 0), "warn")),
  ];
}

/** The list below has the same links, for the keyboard. */
function map(nodes) {
  const places = Map.groupBy(nodes, (node) => [node.group, node.zone].filter(Boolean).join(" · "));
  const dot = (node) => h(`a.${tone(node)}`, { href: pageOf(node), tabindex: -1, title: `${node.name}: ${verdicts(node).join(", ")}` });
  return [...places].map(([place, members]) =>
    h("div.place", { "data-key": place }, h("h3", place, " ", h("span.faint", count(members.length, "node"))), h("div.dots", members.map(dot))),
  );
}

function list(nodes, filter) {
  const shown = fitting(nodes, filter, (node) => [node.name, node.group, node.zone, verdicts(node), node.problem, `${node.readyPods}/${node.pods}`]);
  const worstFirst = shown.toSorted((one, other) => TONES.indexOf(tone(one)) - TONES.indexOf(tone(other)));
  const rows = worstFirst.slice(0, MOST_ROWS).map(row);
  if (!rows.length) return note("No node matches.");
  const more = shown.length > MOST_ROWS && note(`Use the filter to find the other ${shown.length - MOST_ROWS}.`);
  return [table(["Node", "Zone", "Status", "Pods.number"], rows), more];
}

function row(node) {
  const chips = verdicts(node).map((verdict) => [h(`span.chip.${tone(node)}`, verdict), " "]);
  return h(
    "tr",
    { "data-key": node.name },
    h("td", h("a.name", { href: pageOf(node) }, node.name)),
    h("td", h("span.label", "Zone "), node.zone || "–"),
    h("td", chips, h("small", node.problem || (node.until && `until ${timeOfDay(node.until)}`))),
    h("td.number", h("span.label", "Pods "), `${node.readyPods}/${node.pods}`),
  );
}

document.addEventListener("input", draw);
forgetToken();
