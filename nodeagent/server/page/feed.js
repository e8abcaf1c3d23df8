// Asks one route of the agent again and again, but only while the page can be seen.

const API = "/nodeagent/v1";
export const NODE = new URLSearchParams(location.search).get("node"); // set on the page of a fleet's node
const PATIENCE_MS = 35_000;
const LONGEST_RETRY_SECONDS = 3;
export const LATE_SECONDS = 10;
export const LATE = 504;

export class Feed {
  data = null; // the last good answer
  time = null; // when it was given, in seconds on the node's clock, which may differ from the browser's
  failure = null; // {status, message} if the latest attempt failed; status 0 is no answer at all
  #path;
  #pause;
  #changed;
  #isQuick;
  #timer;
  #asking = false;
  #stopped = false;

  /**
   * `path` is under the API unless it begins with a slash. `pause()` gives the seconds from an answer to the next request.
   * A route that `isQuick` waits for nothing, so a late answer counts as a failure until it comes.
   */
  constructor(path, pause, changed, { isQuick = false } = {}) {
    this.#path = path;
    this.#pause = pause;
    this.#changed = changed;
    this.#isQuick = isQuick;
    document.addEventListener("visibilitychange", this.ask);
    this.ask();
  }

  ask = async () => {
    clearTimeout(this.#timer);
    if (this.#asking || this.#stopped || document.hidden) return;
    this.#asking = true;
    const late = this.#isQuick && setTimeout(() => this.#noteLateness(), 1000 * LATE_SECONDS);
    this.failure = await this.#fetch();
    clearTimeout(late);
    this.#asking = false;
    if (this.#stopped) return;
    const pause = Math.min(this.#pause(), this.failure ? LONGEST_RETRY_SECONDS : Infinity);
    this.#timer = setTimeout(this.ask, 1000 * pause);
    this.#changed(this);
  };

  stop() {
    this.#stopped = true;
    document.removeEventListener("visibilitychange", this.ask);
  }

  /** Whether the agent is out of reach, as opposed to unable to answer this one question. */
  get cutOff() {
    return [0, 403, 502].includes(this.failure?.status);
  }

  #noteLateness() {
    this.failure ??= { status: LATE, message: "" };
    this.#changed(this);
  }

  async #fetch() {
    try {
      const url = new URL(this.#path, new URL(`${API}/`, location));
      if (NODE) url.searchParams.set("node", NODE);
      const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
      if (!reply.ok) return { status: reply.status, message: (await reply.text()).trim() };
      this.data = await (reply.headers.get("Content-Type").includes("json") ? reply.json() : reply.text());
      this.time = Date.parse(reply.headers.get("Date")) / 1000;
      return null;
    } catch (error) {
      return { status: 0, message: error.message };
    }
  }
}
