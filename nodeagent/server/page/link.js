// Says whether the page is in touch with the agent.

import { h, show } from "./dom.js";
import { LATE, LATE_SECONDS, NODE } from "./feed.js";
import { timeOfDay } from "./format.js";

const GOES_ON = "The page goes on by itself when it is back.";
const OUTAGES = {
  0: "The page's port does not answer. If 'nodeagent ui' or the lab has ended, run it again for a new address.",
  403: "This browser is no longer let in. Run 'nodeagent ui' for a new address.",
  502: `The agent does not answer. ${GOES_ON}`,
  [LATE]: `The agent has been silent for over ${LATE_SECONDS} s. ${GOES_ON}`,
};

/** `failure` is that of a question which a living agent always answers. */
export function drawLink(failure, lastHeard) {
  const since = lastHeard && ` What you see is from ${timeOfDay(lastHeard)}.`;
  const chip = failure ? h("span.chip.bad", "Offline") : lastHeard && h("span.chip.good", "Live");
  show(document.querySelector("#link"), chip);
  for (const banner of document.querySelectorAll("#outage, #why-outage")) {
    show(banner, failure && h("p", OUTAGES[failure.status] ?? inOwnWords(failure), since));
  }
  document.body.classList.toggle("offline", Boolean(failure));
}

/** A fleet says why one of its nodes cannot answer. */
function inOwnWords({ message }) {
  return `${message.charAt(0).toUpperCase()}${message.slice(1).replace(/\.$/, "")}. ${GOES_ON}`;
}

export function linkToFleet() {
  if (NODE) document.querySelector("nav").prepend(h("a", { href: "/ui" }, "← Fleet"));
}

/** It is spent. */
export function forgetToken() {
  const url = new URL(location);
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}
