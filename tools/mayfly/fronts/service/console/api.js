// The console's only way to the service, and the address of the page that is showing.
import { fill } from "./dom.js";

/** What the service sent. /openapi.json has its shapes. @typedef {any} Json */

const TOKEN_KEY = "mayfly-token";
const PATIENCE_MS = 30_000;

export class Refusal extends Error {
  /** @param {number} status 0 if the service was not reached @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = {
  token: () => sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY),
  /** @param {string} token @param {boolean} lasts beyond this tab */
  begin: (token, lasts) => (lasts ? localStorage : sessionStorage).setItem(TOKEN_KEY, token),
  /** @param {string} why */
  end(why) {
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN_KEY);
    dispatchEvent(new CustomEvent("signedout", { detail: why }));
  },
};

let clockOffset = 0;
/** The time on the service's clock, which a phone's may differ from. */
export const now = () => Date.now() + clockOffset;

/** @param {string} text */
const showConnection = (text) => {
  const banner = document.getElementById("connection");
  if (banner && banner.textContent !== text) fill(banner, text);
};

/** @param {string} path @param {Record<string, string | null | undefined>} query */
export function withQuery(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => value ? [[name, value]] : []);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** One visit to an address such as #/jobs/ID?tenant=acme. Its requests end when it does. */
export class Visit {
  #controller = new AbortController();
  /** Who is signed in, from /v1/me. @type {Json} */
  me;

  /** @param {string} hash */
  constructor(hash) {
    const [, page = "", id = "", query] = /^#\/(\w*)(?:\/([\w-]+))?(?:\?(.*))?$/.exec(hash) ?? [];
    this.page = page;
    this.id = id;
    this.query = Object.fromEntries(new URLSearchParams(query));
    this.tenant = /^[\w.-]+$/.test(this.query.tenant ?? "") ? this.query.tenant : "";
  }

  get isOver() { return this.#controller.signal.aborted; }

  end() { this.#controller.abort(); }

  /** @param {string} path @param {Record<string, string | null | undefined>} query */
  link(path, query = {}) { return withQuery(`#/${path}`, { tenant: this.tenant, ...query }); }

  /** @param {string} path @param {Record<string, string | null | undefined>} query */
  go(path, query = {}) {
    const address = this.link(path, query);
    if (address === location.hash) dispatchEvent(new Event("hashchange"));
    else location.hash = address;
  }

  /** Returns once the reply's headers have come.
   * @param {string} method @param {string} path @param {Json} [body] @param {string} [token] */
  async send(method, path, body, token) {
    const headers = { Authorization: `Bearer ${token ?? session.token()}`,
      ...this.tenant && !token && { "Mayfly-Tenant": this.tenant } };
    const late = new AbortController();
    const timer = method === "GET" ? setTimeout(() => late.abort(), PATIENCE_MS) : undefined;
    let reply;
    try {
      reply = await fetch(`..${path}`, { method, headers, body: JSON.stringify(body),
        signal: AbortSignal.any([this.#controller.signal, late.signal]) });
    } catch {
      throw new Refusal(0, "The service cannot be reached.");
    } finally {
      clearTimeout(timer);
    }
    clockOffset = Date.parse(reply.headers.get("Date") ?? "") - Date.now() || 0;
    if (reply.ok) return reply;
    const said = (await reply.json().catch(() => null))?.error?.message;
    if (reply.status === 401 && !token) session.end("Your token has expired or was revoked.");
    throw new Refusal(said ? reply.status : 0,
      said ? `${said[0].toUpperCase()}${said.slice(1)}.` : "The service cannot be reached.");
  }

  /** @param {string} method @param {string} path @param {Json} [body] @returns {Promise<Json>} */
  async call(method, path, body) {
    const reply = await this.send(method, path, body);
    return reply.status === 204 ? null : reply.json();
  }

  /** @param {string} path @param {Record<string, string | null | undefined>} query */
  get(path, query = {}) { return this.call("GET", withQuery(path, query)); }

  /** Calls `load` every `ms` until it returns true, and for as long as the service is away.
   * @param {number} ms @param {() => Promise<boolean | void>} load
   * @param {(refusal: Refusal) => void} onRefusal for one that asking again would not mend */
  async repeat(ms, load, onRefusal) {
    for (let isDone = false; !isDone && !this.isOver;) {
      try {
        isDone = await load() === true;
        showConnection("");
      } catch (error) {
        if (this.isOver) return;
        const isRefusal = error instanceof Refusal && error.status > 0;
        if (isRefusal && error.status < 500 && error.status !== 429) return onRefusal(error);
        showConnection(`${isRefusal ? error.message : "The service cannot be reached."} ` +
          "What you see may be out of date. Trying again…");
      }
      if (!isDone) await new Promise((resolve) => setTimeout(resolve, ms));
    }
  }

  /** Yields each server-sent event. EventSource would need the token in the URL.
   * @param {string} path @returns {AsyncGenerator<[string, Json]>} */
  async* events(path) {
    const reader = (await this.send("GET", path)).body?.pipeThrough(new TextDecoderStream())
      .getReader();
    let name = "", unfinished = "";
    for (let piece; (piece = await reader?.read())?.value;) {
      const lines = piece.value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      for (const each of lines) {
        if (each.startsWith("event: ")) name = each.slice("event: ".length);
        if (each.startsWith("data: ")) yield [name, JSON.parse(each.slice("data: ".length))];
      }
    }
  }
}

/** For `repeat`: shows the refusal in an element.
 * @param {Element} parent */
export const showIn = (parent) => (/** @type {Refusal} */ refusal) => {
  const words = document.createElement("p");
  words.className = "notice";
  fill(words, refusal.message);
  fill(parent, words);
};
