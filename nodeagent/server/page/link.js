// Says whether the page is in touch with the agent.

import { h, show } from "./dom.js";
import { timeOfDay } from "./format.js";

const OUTAGES = {
  0: "The page's port does not answer. If 'nodeagent ui' or the lab has ended, run it again for a new address.",
  403: "This browser is no longer let in. Run 'nodeagent ui' for a new address.",
  502: "The agent does not answer. The page goes on by itself when it is back.",
};

export function drawLink({ cutOff, failure }, lastHeard) {
  const since = lastHeard && ` What you see is from ${timeOfDay(lastHeard)}.`;
  const chip = cutOff ? h("span.chip.bad", "Offline") : lastHeard && h("span.chip.good", "Live");
  show(document.querySelector("#link"), chip);
  show(document.querySelector("#outage"), cutOff && h("p", OUTAGES[failure.status], since));
  document.body.classList.toggle("stale", cutOff);
}

/** It is spent. */
export function forgetToken() {
  const url = new URL(location);
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
}
