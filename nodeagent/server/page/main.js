// Ties the agent's answers and the page's controls to its sections.

import { decisionList, removalList } from "./decisions.js";
import { diskList } from "./disks.js";
import { h, note, plain, show } from "./dom.js";
import { Feed } from "./feed.js";
import { imageList } from "./images.js";
import { drawLink, forgetToken, linkToFleet } from "./link.js";
import { identity, tiles, warnings } from "./node.js";
import { UsageHistory } from "./plots.js";
import { noteRestarts, podList } from "./pods.js";
import { settingList } from "./settings.js";
import { explanation, successorLink, whyPath } from "./why.js";

const DRAG_PIXELS = 5;
const FEW_PODS = 30; // a sample costs the runtime time for each pod, so a full node is asked less often

const $ = (selector) => document.querySelector(selector);
const usage = new UsageHistory();
let lastHeard = null;
let asked = null; // {subject, before, feed} while the dialog is open
let pressed = null; // the latest press of the pointer
let warned = null; // the warnings of the latest status
let frame = 0;

const pace = (few, many) => () => ((feeds.pods.data?.pods.length ?? 0) > FEW_PODS ? many : few);
const feeds = {
  status: new Feed("status", pace(3, 10), reported),
  pods: new Feed("pods", pace(2, 4), listed, { isQuick: true }),
  top: new Feed("top", pace(2, 10), sampled),
  events: new Feed("events", pace(3, 10), heard),
  images: new Feed("images", pace(3, 10), heard),
  diagnosis: new Feed("why", pace(3, 10), heard),
  settings: new Feed("settings", () => 10, heard),
};

/** The settings tell which warnings are a reload's, so they must not lag behind those. */
function reported(feed) {
  const before = warned;
  warned = JSON.stringify(feed.data?.warnings);
  if (before && warned !== before) feeds.settings.ask();
  heard(feed);
}

function listed(feed) {
  if (!feed.failure) noteRestarts(feed.data.pods, feed.time);
  heard(feed);
}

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
  const offline = Boolean(feeds.pods.failure);
  const blind = !offline && Boolean(data.status?.runtime.error);
  drawLink(feeds.pods.failure, lastHeard);
  document.body.classList.toggle("blind", blind);
  document.body.classList.toggle("unmeasured", !offline && !blind && Boolean(feeds.top.failure));
  if (data.status) {
    document.title = plain(`${data.status.node} · nodeagent`);
    show($("#identity"), identity(data.status));
  }
  show($("#tiles"), tiles(data, usage));
  show($("#warnings"), warnings(data));
  section("#pods", feeds.pods, (pods) => [
    blind ? h("p.note.bad", "The runtime does not answer, so these are the pods as it last showed them.") : complaint(feeds.top),
    podList(pods, usage, $("#pod-filter").value, $("#pod-order").value, data.status?.cluster),
  ]);
  section("#disks", feeds.status, diskList);
  section("#images", feeds.images, (images) => imageList(images, $("#image-filter").value));
  show($("#removals"), data.events && removalList(data.events, $("#image-filter").value));
  section("#decisions", feeds.events, (events) =>
    decisionList(events, { filter: $("#decision-filter").value, onlyWarnings: $("#only-warnings").checked }),
  );
  section("#settings", feeds.settings, (all) => settingList(all, $("#setting-filter").value, $("#with-defaults").checked));
  if (asked) drawWhy(asked, data, offline);
}

function section(selector, feed, content) {
  fill(selector, feed, feed.data ? content(feed.data) : waiting(feed));
}

/** What is left of an earlier answer is greyed. */
function fill(selector, feed, ...content) {
  const trouble = complaint(feed);
  $(selector).classList.toggle("stale", Boolean(trouble));
  show($(`${selector} .body`), trouble, content);
}

function waiting(feed) {
  return !complaint(feed) && note("Waiting for the agent…");
}

function complaint(feed) {
  return feed.failure && !feed.cutOff && !feeds.pods.failure && h("p.note.bad", { "data-key": "failure" }, feed.failure.message);
}

function drawWhy({ subject, before, feed }, data, offline) {
  fill(
    "#why",
    feed,
    data.pods && successorLink(subject, before, data.pods),
    !feed.data && waiting(feed),
    explanation(feed.data, !offline && !feed.failure, subject, data, usage),
  );
}

function openWhy(subject) {
  asked?.feed.stop();
  asked = { subject, before: feeds.pods.data?.pods ?? [], feed: new Feed(whyPath(subject), () => 3, heard) };
  show($("#why-title"), [subject.namespace, subject.name].filter(Boolean).join("/"));
  draw();
  if ($("#why").open) $("#close").focus();
  else $("#why").showModal();
}

/** The end of a drag is a click too. One by the keyboard has no `detail`. */
function endsDrag({ detail, clientX, clientY }) {
  return detail > 0 && pressed && Math.hypot(clientX - pressed.clientX, clientY - pressed.clientY) > DRAG_PIXELS;
}

/** The dialog itself is its backdrop. The second half of a double click on a name lands there too. */
function dismisses(click) {
  const onBackdrop = click.target === $("#why") && pressed?.target === click.target;
  return click.target === $("#close") || (onBackdrop && click.detail === 1 && !endsDrag(click));
}

$("#why").addEventListener("close", () => {
  if ($("#why").open) return; // opened again before this event came
  asked?.feed.stop();
  asked = null;
});
document.addEventListener("pointerdown", (event) => (pressed = event));
document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-why]");
  const selects = endsDrag(event) && !getSelection().isCollapsed;
  if (button && !selects) openWhy(JSON.parse(button.dataset.why));
  else if (dismisses(event)) $("#why").close();
});
document.addEventListener("input", draw);
linkToFleet();
forgetToken();
draw();
