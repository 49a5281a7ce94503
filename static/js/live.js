// Keeps a page current over its WebSocket, and says so when it cannot.
//
// A view puts `live_url` in its context. The server then pushes elements marked hx-swap-oob="outerMorph", which are
// merged into those with the same id. Give an id to anything that holds a field, the focus or a scroll position.
// Any other page of a project has a socket too, for the inbox's count and to know when the server is away (data-away).
// An update leaves alone what the reader has typed, ticked, opened or closed.
//
//   data-follow     on a scrolling element: stay at its end while the reader is there
//   data-title      on any element: the tab's title, where an update can change it
//   data-in-place   on a link, a GET form or an ancestor: load the same page with another query, without reloading
//   transom:updated is fired on the document after every update; transom.visit(url) is what data-in-place calls
//   From transom:visiting until transom:visited, the root element has data-visiting
(() => {
  const SILENCE_MS = 40_000; // The server sends a heartbeat every 15 s.
  const GRACE_MS = 1_500; // A reconnection quicker than this is not worth an alarm.
  const SIGNED_OUT = 4401;
  const root = document.documentElement;
  const firstTitle = document.title;
  let heardAt = Date.now();
  let staleTimer, retryTimer, visiting, destination;
  let followers = [];

  htmx.config.ws = {
    // The extension gives up on some close codes and pauses in background tabs, so reconnecting is done here.
    reconnect: false,
    pauseOnBackground: false,
  };

  function announce(state, label, notice) {
    if (root.dataset.live === state || !document.getElementById("live-status")) return;
    root.dataset.live = state;
    document.getElementById("live-status").textContent = label;
    Object.assign(document.getElementById("stale-notice"), { hidden: !notice, textContent: notice ?? "" });
    showTitle();
  }

  function showTitle() {
    const waiting = Number(document.getElementById("inbox-count")?.textContent);
    const stale = ["stale", "ended"].includes(root.dataset.live);
    const named = document.querySelector("[data-title]")?.dataset.title;
    const title = named ? `${named} · Transom` : firstTitle;
    document.title = `${waiting ? `(${waiting}) ` : ""}${stale ? "Not live · " : ""}${title}`;
  }

  function goStale() {
    root.dataset.away = "";
    const since = new Date(heardAt).toLocaleTimeString();
    announce("stale", "Not live", `Not live. This is how things stood at ${since}. Reconnecting…`);
  }

  function connect(url) {
    const old = document.getElementById("live");
    if (!old) return;
    clearTimeout(retryTimer);
    const fresh = Object.assign(document.createElement("div"), { id: "live", hidden: true });
    fresh.setAttribute("hx-ws:connect", url ?? old.getAttribute("hx-ws:connect"));
    fresh.setAttribute("hx-swap", "none");
    old.replaceWith(fresh);
    old._htmx?.ws?.connection?.socket?.close();
    htmx.process(fresh);
    expectWithin(SILENCE_MS);
  }

  function expectWithin(delay) {
    clearTimeout(retryTimer);
    retryTimer = setTimeout(() => {
      goStale();
      connect();
    }, delay);
  }

  let failures = 0;
  document.addEventListener("htmx:ws:close", ({ detail }) => {
    if (detail.reason !== "closed") return;
    clearTimeout(retryTimer);
    if (detail.code === SIGNED_OUT) {
      announce("ended", "Signed out", "Not live: you were signed out, or lost access. Reload the page to sign in.");
      return;
    }
    root.dataset.away = "";
    staleTimer ??= setTimeout(goStale, GRACE_MS);
    retryTimer = setTimeout(connect, Math.min(5_000, 250 * 2 ** failures++) * (0.75 + Math.random() / 2));
  });

  // An open socket proves nothing: the page is live once the server has spoken.
  document.addEventListener("htmx:ws:after:message:incoming", () => {
    heardAt = Date.now();
    failures = 0;
    delete root.dataset.away;
    staleTimer = clearTimeout(staleTimer);
    announce("live", "Live");
    expectWithin(SILENCE_MS);
  });
  if (document.getElementById("live")) expectWithin(SILENCE_MS);
  addEventListener("online", () => connect());
  addEventListener("offline", () => document.getElementById("live") && goStale());
  addEventListener("pageshow", (event) => event.persisted && connect());

  // Chromium 156 crashes when moveBefore moves a field together with its datalist, as a merge may.
  const { moveBefore } = Element.prototype;
  Element.prototype.moveBefore = function (node, next) {
    if (moveBefore && !node.matches("datalist, [list]") && !node.querySelector("datalist, [list]")) return moveBefore.call(this, node, next);
    const focused = document.activeElement;
    this.insertBefore(node, next);
    if (node.contains(focused)) focused.focus({ preventScroll: true });
  };

  function edited(field) {
    if (field instanceof HTMLSelectElement) return field === document.activeElement || "edited" in field.dataset;
    if (field.type === "checkbox" || field.type === "radio") return field.checked !== field.defaultChecked;
    return field.type !== "hidden" && field.value !== field.defaultValue;
  }

  htmx.registerExtension("undisturbed", {
    htmx_before_morph_node(old, { newNode }) {
      if (old instanceof HTMLDetailsElement || old instanceof HTMLDialogElement) newNode.toggleAttribute("open", old.open);
      return !(old.matches("input, textarea, select") && edited(old));
    },
    htmx_config_request(_, { ctx }) {
      ctx.request.headers["X-CSRFToken"] = document.querySelector('meta[name="csrf-token"]').content;
    },
  });
  document.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLSelectElement && !target.closest("[data-in-place]")) target.dataset.edited = "";
  });

  const atEnd = (element) => element.scrollHeight - element.scrollTop - element.clientHeight < 8;
  const following = () => [...document.querySelectorAll("[data-follow]")];
  const toEnd = (element) => (element.scrollTop = element.scrollHeight);
  document.addEventListener("htmx:before:swap", () => (followers = following().filter(atEnd)));
  document.addEventListener("htmx:finally:swap", ({ detail }) => {
    followers.filter((element) => "follow" in element.dataset).forEach(toEnd);
    showTitle();
    document.dispatchEvent(new CustomEvent("transom:updated", { detail: { visited: Boolean(detail.ctx.visited) } }));
  });
  following().forEach(toEnd);
  showTitle();

  async function visit(url, { history: entry = "push" } = {}) {
    visiting?.abort();
    const { signal } = (visiting = new AbortController());
    destination = new URL(url, location.href).href;
    root.dataset.visiting = "";
    document.dispatchEvent(new CustomEvent("transom:visiting"));
    let page;
    try {
      const response = await fetch(url, { signal });
      if (!response.ok || response.redirected) return transom.whenBack(() => location.assign(url));
      page = new DOMParser().parseFromString(await response.text(), "text/html");
    } catch {
      if (!signal.aborted) transom.whenBack(() => location.assign(url));
      return;
    }
    if (entry) history[`${entry}State`](null, "", url);
    shown = location.search;
    destination = null;
    connect(page.getElementById("live")?.getAttribute("hx-ws:connect"));
    const target = document.getElementById("main");
    const text = page.getElementById("main").innerHTML;
    await htmx.swap({ sourceElement: target, target, swap: "innerMorph", text, visited: true });
    for (const { id, value } of page.querySelectorAll("form[data-in-place] :is(input, select)[id]")) {
      const field = document.getElementById(id);
      // The reader may have typed on while the page was being fetched.
      if (!entry || field !== document.activeElement) field.value = value;
    }
    if (!signal.aborted) delete root.dataset.visiting;
    document.dispatchEvent(new CustomEvent("transom:visited"));
  }

  addEventListener("pagehide", () => delete root.dataset.visiting);

  let shown = location.search;
  addEventListener("popstate", () => {
    if (location.search !== shown) visit(location.href, { history: null });
  });

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    if (!link?.closest("[data-in-place]") || link.getAttribute("href").startsWith("#")) return;
    const url = new URL(link.getAttribute("href"), location.href);
    if (url.origin !== location.origin || url.pathname !== location.pathname) return;
    event.preventDefault();
    visit(url.href.replace(/\?$/, ""));
  });

  document.addEventListener("submit", (event) => {
    const form = event.target;
    if (form.method === "post") {
      // Pushed fragments are shared between viewers, so their forms carry no token.
      if (form.elements.csrfmiddlewaretoken || new URL(form.getAttribute("action") ?? "", location.href).origin !== location.origin) return;
      const value = document.querySelector('meta[name="csrf-token"]').content;
      form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "csrfmiddlewaretoken", value }));
    } else if (form.matches("[data-in-place]")) {
      event.preventDefault();
      const fields = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
      const url = `${location.pathname}?${new URLSearchParams(fields)}`.replace(/\?$/, "");
      // Typing on refines the search that is shown. Its first letter is a step that Back can undo.
      const { type, name } = document.activeElement;
      visit(url, { history: type === "search" && new URLSearchParams(location.search).has(name) ? "replace" : "push" });
    }
  }, true);

  window.transom = { visit, destination: () => destination ?? location.href };
})();
