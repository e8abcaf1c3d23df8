// What the relay serves in the place of a page that it cannot get. It waits for that page.

import { show } from "./dom.js";
import { Feed } from "./feed.js";
import { drawLink, forgetToken, linkToFleet } from "./link.js";

new Feed("/ui", () => 2, ({ failure }) => {
  if (!failure) return location.reload();
  drawLink(failure, null);
  show(document.querySelector("#reason"), failure.status === 502 && failure.message);
});
linkToFleet();
forgetToken();
