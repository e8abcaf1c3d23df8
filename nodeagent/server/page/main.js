// Ties the agent's answers and the page's controls to its sections.

import { decisionList } from "./decisions.js";
import { diskList } from "./disks.js";
import { h, note, plain, show } from "./dom.js";
import { Feed, NODE } from "./feed.js";
import { imageList } from "./images.js";
import { drawLink, forgetToken } from "./link.js";
import { identity, tiles, warnings } from "./node.js";
import { UsageHistory } from "./plots.js";
import { podList } from "./pods.js";
import { settingList } from "./settings.js";
import { explanation, whyPath } from "./why.js";

const FEW_PODS = 30; // a sample costs the runtime time for each pod, so a full node is asked less often

const $ = (selector) => document.querySelector(selector);
const usage = new UsageHistory();
let lastHeard = null;
let asked = null; // {subject, feed} while the dialog is open
let frame = 0;

const pace = (few, many) => () => ((feeds.pods.data?.pods.length ?? 0) > FEW_PODS ? many : few);
const feeds = {
  status: new Feed("status", pace(3, 10), heard),
  pods: new Feed("pods", pace(2, 4), heard),
  top: new Feed("top", pace(2, 10), sampled),
  events: new Feed("events", pace(3, 10), heard),
  images: new Feed("images", pace(3, 10), heard),
  settings: new Feed("settings", () => 10, heard),
};

function sampled(feed) {
  if (!feed.failure) usage.record(feed.data);
  heard(feed);
}

function heard(feed) {
  if (!feed.failure) lastHeard = Date.now();
  frame ||= requestAnimationFrame(draw);
}

function draw() {
  frame = 0;
  const data = Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, feed.data]));
  drawLink(feeds.pods, lastHeard);
  document.body.classList.toggle("unmeasured", !feeds.pods.cutOff && Boolean(feeds.top.failure));
  if (data.status) {
    document.title = plain(`${data.status.node} · nodeagent`);
    show($("#identity"), identity(data.status));
  }
  show($("#tiles"), tiles(data, usage));
  show($("#warnings"), warnings(data));
  section("#pods", feeds.pods, (pods) => [
    complaint(feeds.top),
    podList(pods, usage, $("#pod-filter").value, $("#pod-order").value),
  ]);
  section("#disks", feeds.status, diskList);
  section("#images", feeds.images, (images) => imageList(images, $("#image-filter").value));
  section("#decisions", feeds.events, (events) => decisionList(events, { onlyWarnings: $("#only-warnings").checked }));
  section("#settings", feeds.settings, (all) => settingList(all, $("#setting-filter").value, $("#with-defaults").checked));
  if (asked) section("#why", asked.feed, (why) => explanation(why, asked.subject, data, usage));
}

function section(selector, feed, content) {
  const waiting = (!feed.failure || feed.cutOff) && note("Waiting for the agent…");
  show($(`${selector} .body`), complaint(feed), feed.data ? content(feed.data) : waiting);
}

function complaint(feed) {
  return feed.failure && !feed.cutOff && h("p.note.bad", feed.failure.message);
}

function openWhy(subject) {
  asked?.feed.stop();
  asked = { subject, feed: new Feed(whyPath(subject), () => 3, heard) };
  show($("#why-title"), [subject.namespace, subject.name].filter(Boolean).join("/"));
  draw();
  $("#why").showModal();
}

$("#why").addEventListener("close", () => {
  if ($("#why").open) return; // opened again before this event came
  asked?.feed.stop();
  asked = null;
});
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-why]");
  if (button) openWhy(JSON.parse(button.dataset.why));
  else if (target === $("#why") || target === $("#close")) $("#why").close(); // the dialog itself is its backdrop
});
document.addEventListener("input", draw);
if (NODE) $("nav").prepend(h("a", { href: "/ui" }, "← Fleet"));
forgetToken();
draw();
